"""A config's route-map entries and list entries: what uses each, and in which file it was written."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from ...model.errors import Origin
from ...model.topology import FilePart, origin_at
from ..frr.config import CACHED_CONFIGS, FrrConfig, Statement, Words, parse_config
from ..frr.policy import MapEntry, route_maps
from ..frr.policy_lists import ACCESS_LISTS, PREFIX_LISTS, ListEntry, policy_lists
from ..frr.references import references

ROUTE_MAP = "route-map"
_OURS = "FABRICLAB-"

Name = tuple[str, str]
"""The kind and the name of a route-map or a list."""


class Key(NamedTuple):
    """Names one entry of a config."""

    kind: str
    name: str
    sequence: int


@dataclass(frozen=True)
class Use:
    """A line that names a route-map or a list."""

    statement: Statement
    entry: MapEntry | None
    """The route-map entry that it is in. None for a line that attaches a policy to something."""

    @property
    def is_match(self) -> bool:
        return self.entry is not None and self.statement.starts("match")


def key_of(entry: MapEntry) -> Key:
    return Key(ROUTE_MAP, entry.name, entry.sequence)


class PolicyUse:
    """The route-maps and lists of one config, and how they are connected."""

    def __init__(self, config: FrrConfig) -> None:
        self.config = config
        self.maps = route_maps(config)
        self.lists = policy_lists(config)
        self.entries: dict[Key, MapEntry | ListEntry] = {
            **{key_of(entry): entry for name, own in self.maps.items() if not name.startswith(_OURS) for entry in own},
            **{Key(*name, entry.sequence): entry for name, own in self.lists.items() for entry in own.entries},
        }
        kinds = {key.kind for key in self.entries}
        self.counted_kinds = [kind for kind in (ROUTE_MAP, *PREFIX_LISTS.values()) if kind in kinds]
        """The kinds of entry that it has, and that FRR counts."""

    @cached_property
    def uses(self) -> dict[Name, list[Use]]:
        """A line of a form that is not known here counts as a use of whatever it may name."""
        uses: dict[Name, list[Use]] = {name: [] for name in (*((ROUTE_MAP, name) for name in self.maps), *self.lists)}
        by_word: dict[str, list[Name]] = {}
        for name in uses:
            by_word.setdefault(name[1], []).append(name)
        known: dict[int, list[Name]] = {}
        for reference in references(self.config):
            known.setdefault(reference.statement.line, []).append((reference.kind, reference.name))
        for use in self._lines():
            line = use.statement
            guessed = (name for word in line.words[1:] for name in by_word.get(word, ()) if _may_name(line, *name))
            for name in dict.fromkeys(known.get(line.line) or guessed):
                if name in uses:
                    uses[name].append(use)
        return uses

    def _lines(self) -> Iterator[Use]:
        for entry in (entry for own in self.maps.values() for entry in own):
            yield from (
                Use(line, entry) for line in (*entry.matches.values(), *entry.sets.values(), entry.call) if line
            )
        defining = {tuple(kind.split()) for kind, _ in self.lists}
        for line in self.config.statements:
            is_other = line.words[0] in ("no", "banner") or {"description", "remark"} & {*line.words[:4]}
            if not (is_other or line.within(ROUTE_MAP) or any(line.words[:length] in defining for length in (1, 2, 3))):
                yield Use(line, None)

    @cached_property
    def attachments(self) -> dict[Name, list[Statement]]:
        """For each route-map and list, the lines that put it to work, directly or through route-maps."""
        found: dict[Name, list[Statement]] = {name: [] for name in self.uses}
        for line, names in self.reach.items():
            for name in names:
                found[name].append(line)
        return found

    @cached_property
    def reach(self) -> dict[Statement, frozenset[Name]]:
        """For each line that attaches a policy, every route-map and list that a route may meet there."""
        found: dict[Statement, frozenset[Name]] = {}
        for name, uses in self.uses.items():
            for line in (use.statement for use in uses if not use.entry):
                found[line] = found.get(line, frozenset()) | self._below[name]
        return found

    @cached_property
    def _below(self) -> dict[Name, frozenset[Name]]:
        """Each route-map or list, with all that it depends on."""
        named: dict[Name, set[Name]] = {name: set() for name in self.uses}
        for name, uses in self.uses.items():
            for entry in filter(None, (use.entry for use in uses)):
                named[ROUTE_MAP, entry.name].add(name)
        below = {}
        for top in named:
            seen, waiting = {top}, [top]
            while waiting:
                new = named[waiting.pop()] - seen
                seen |= new
                waiting += new
            below[top] = frozenset(seen)
        return below

    def guards_logins(self, name: Name) -> bool:
        """Whether a list only says who may reach the vty. No route is meant to meet it."""
        return bool(lines := self.attachments[name]) and all("access-class" in line.words for line in lines)

    @cached_property
    def is_used_outside_bgp(self) -> bool:
        return any(not line.within("router", "bgp") for line in self.reach)

    @cached_property
    def _texts(self) -> dict[Name, tuple[object, ...]]:
        maps = {(ROUTE_MAP, name): tuple(map(_whole_entry, own)) for name, own in self.maps.items()}
        return maps | {name: tuple(map(_meaning, own.entries)) for name, own in self.lists.items()}

    def _definition(self, names: frozenset[Name]) -> object:
        return frozenset((name, self._texts[name]) for name in names)

    def behaviour(self, names: frozenset[Name]) -> object:
        """A value that is equal for two configs only if these route-maps and lists treat every route alike."""
        entries = (entry for kind, name in sorted(names) if kind == ROUTE_MAP for entry in self.maps[name])
        return self._definition(names), tuple(tuple(entry.sets) for entry in entries)

    def edited_route_maps(self, after: "PolicyUse") -> frozenset[str]:
        """Those that both configs have, and that differ in themselves or in a list or route-map that they use."""
        both = ((ROUTE_MAP, name) for name in self.maps.keys() & after.maps.keys())
        return frozenset(
            name[1] for name in both if self._definition(self._below[name]) != after._definition(after._below[name])
        )

    @cached_property
    def contexts(self) -> dict[Name, frozenset[object]]:
        """Where each route-map and list works, in a form that is equal for equal policies of two configs."""
        whole = {line: (line.block, line.family, line.words, self._definition(own)) for line, own in self.reach.items()}
        return {name: frozenset(whole[line] for line in lines) for name, lines in self.attachments.items()}


def _may_name(line: Statement, kind: str, name: str) -> bool:
    """A number, and the name of a neighbour or an interface, stand in many lines that are about something else."""
    is_access_list = kind in ACCESS_LISTS.values()
    if kind == ROUTE_MAP:
        return any(word.endswith("map") for word in line.words)
    if line.starts("match") and line.within(ROUTE_MAP):
        return is_access_list and line.words[2:] in (("next-hop", name), ("route-source", name))
    if line.starts("distance") or any("list" in word or word == "access-class" for word in line.words):
        return True
    elsewhere = line.words == line.block or line.starts("hostname") or line.block[:2] == ("router", "bgp")
    is_for_prefixes = is_access_list or kind in PREFIX_LISTS.values()
    return is_for_prefixes and not (name.isdecimal() or elsewhere or line.within(ROUTE_MAP))


def _meaning(entry: MapEntry | ListEntry) -> object:
    """What decides which routes an entry matches, and whether it permits them."""
    if isinstance(entry, ListEntry):
        return entry.sequence, entry.permits, entry.value
    return entry.sequence, entry.permits, frozenset(line.words for line in entry.matches.values())


def _whole_entry(entry: MapEntry) -> object:
    others: set[Words] = {line.words for line in (*entry.sets.values(), entry.call, entry.onward) if line}
    return _meaning(entry), frozenset(others)


@lru_cache(maxsize=CACHED_CONFIGS)
def policy_use(text: str) -> PolicyUse:
    return PolicyUse(parse_config(text))


class Place(NamedTuple):
    part: FilePart
    line: int
    text: str
    written: str = ""
    """The user's text, where the entry is a translation."""

    def at_origin(self, origins: tuple[Origin, ...]) -> "Place":
        part, origin = self.part, origin_at(origins, self.line + self.part.start - 1)
        if not origin or part.start > 1:
            return self
        # A switch's other files lie beside its main one.
        beside = posixpath.relpath(origin.file, posixpath.dirname(part.source) or ".")
        tracked = part.repository_path and posixpath.normpath(posixpath.join(part.repository_path, "..", beside))
        return Place(FilePart(1, origin.file, tracked), origin.line, self.text, origin.text)


def places(text: str, parts: tuple[FilePart, ...]) -> tuple[dict[Key, Place], frozenset[object]]:
    """Where each entry was written, and a value that differs between two versions of the first file.

    An entry belongs to the first part after which it reads as it does in the end. So a running config that repeats an
    entry does not move it, and lines that a step appends to an entry make it another one.
    """
    lines, whole = text.split("\n"), policy_use(text)
    heads = [*(policy_use("\n".join(lines[: part.start - 1])) for part in parts[1:]), whole]
    found: dict[Key, Place] = {}
    for part, head in zip(parts, heads, strict=True):
        for key, entry in head.entries.items():
            if key not in found and key in whole.entries and _meaning(entry) == _meaning(whole.entries[key]):
                clauses = entry.matches.values() if isinstance(entry, MapEntry) else ()
                own = (each.line for each in (entry.statement, *clauses) if each.line >= part.start)
                found[key] = Place(part, min(own, default=part.start) - part.start + 1, entry.statement.text)
    return found, frozenset((key, each.statement.line, _meaning(each)) for key, each in heads[0].entries.items())
