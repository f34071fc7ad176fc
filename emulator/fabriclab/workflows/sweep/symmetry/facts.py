"""A lab as a set of facts about symbols. A renaming of the symbols that keeps the set is a symmetry."""

from collections.abc import Hashable, Iterable
from ipaddress import ip_interface
from typing import Literal, NamedTuple

from ....model.fabric import Port

Kind = Literal["node", "port", "domain", "endpoint", "label", "group", "asn", "prefix"]


class Symbol(NamedTuple):
    """Something that may be renamed, to another of its kind. An address is a prefix of full length."""

    kind: Kind
    name: str


Fact = tuple[Hashable, ...]
"""Whatever in it is not a `Symbol` must stay as it is."""

Renaming = dict[Symbol, Symbol]
"""Only what it moves."""


class NotUnderstood(Exception):
    """Text that might tell any two routes or neighbours apart, for all that we know."""


class FactSet:
    def __init__(self, facts: Iterable[Fact]) -> None:
        self.facts = dict.fromkeys(facts)
        self.about: dict[Symbol, list[Fact]] = {}
        for fact in self.facts:
            for word in fact:
                if type(word) is Symbol:
                    self.about.setdefault(word, []).append(fact)

    def kept_by(self, renaming: Renaming) -> bool:
        """Whether it is one to one, keeps kinds, and turns every fact into a fact."""
        return (
            renaming.keys() == set(renaming.values())
            and all(old.kind == new.kind for old, new in renaming.items())
            and all(
                tuple(renaming.get(word, word) if type(word) is Symbol else word for word in fact) in self.facts
                for symbol in renaming
                for fact in self.about.get(symbol, ())
            )
        )


def node(name: str) -> Symbol:
    return Symbol("node", name)


def port(end: Port) -> Symbol:
    return Symbol("port", str(end))


def prefix(text: str) -> Symbol:
    return Symbol("prefix", str(ip_interface(text).network))


def addresses(text: str) -> tuple[Symbol, Symbol]:
    """Both that 10.0.0.1/24 stands for. Raises ValueError for other text."""
    return prefix(text.partition("/")[0]), prefix(text)


def pinned(symbol: Symbol) -> Fact:
    return "pinned", symbol, symbol.name


def group(name: str, about: Fact, members: Iterable[Symbol]) -> list[Fact]:
    """A set without a name of its own, and what is said about it. `name` only has to be unique."""
    symbol = Symbol("group", name)
    return [(*about, symbol), *(("member", symbol, member) for member in members)]
