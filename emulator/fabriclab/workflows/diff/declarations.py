"""Changes that the user expects: `KIND [NAME|PREFIX]...`."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import ip_network

from ...common.text import suggestion
from ...model.diff import ROUTE_KINDS, Change, Kind
from ...model.errors import InputError, Location
from .route_changes import covers
from .step_changes import scenario_of

_KINDS = {kind.value: (kind,) for kind in Kind} | {"routes": ROUTE_KINDS}


@dataclass(frozen=True)
class Declaration:
    text: str
    kinds: tuple[Kind, ...]
    names: tuple[str, ...]
    prefixes: tuple[str, ...]

    def matches(self, change: Change, origin: tuple[str, ...]) -> bool:
        code = (change.finding.code,) if change.finding else ()
        subjects = origin, change.nodes, tuple(map(scenario_of, change.steps)), code
        return (
            change.kind in self.kinds
            and (not self.names or any(names and self._has_names(names) for names in subjects))
            and (not self.prefixes or (bool(change.prefixes) and self._has_prefixes(change.prefixes)))
        )

    def _has_names(self, names: Iterable[str]) -> bool:
        return all(any(fnmatchcase(name, pattern) for pattern in self.names) for name in names)

    def _has_prefixes(self, prefixes: Iterable[str]) -> bool:
        return all(any(covers(outer, prefix) for outer in self.prefixes) for prefix in prefixes)


def parse_declaration(text: str) -> Declaration:
    location = Location(f"--expect {text!r}")
    kind, *words = text.replace(",", " ").split() or [""]
    if kind not in _KINDS:
        raise InputError(f"{kind!r} is not a kind of change; {suggestion(kind, _KINDS)}", location)
    prefixes = tuple(word for word in words if "/" in word)
    for prefix in prefixes:
        try:
            ip_network(prefix)
        except ValueError as error:
            raise InputError(str(error), location) from error
    return Declaration(text, _KINDS[kind], tuple(word for word in words if "/" not in word), prefixes)
