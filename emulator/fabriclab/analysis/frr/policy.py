"""Route-maps and a neighbour's filters, evaluated as bgpd evaluates them.

A clause that this module does not know makes the answer unknown, unless another clause of its entry has already
failed. A `set` that it does not know makes the attributes that it may change unknown.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache, reduce
from typing import Any

from .config import CACHED_CONFIGS, FrrConfig, Statement, Words, community_number, parse_asn
from .policy_lists import (
    ACCESS_LISTS,
    AS_PATH_LIST,
    COMMUNITY_LIST,
    EXTENDED_COMMUNITY_LIST,
    LARGE_COMMUNITY_LIST,
    PREFIX_LISTS,
    ListEntry,
    PolicyList,
    policy_lists,
    written_communities,
)

_MOST_CALLS = 10
_LARGEST = 2**32 - 1
_COMMUNITY_KINDS = {
    "community": (COMMUNITY_LIST, "communities"),
    "large-community": (LARGE_COMMUNITY_LIST, "large_communities"),
    "extcommunity": (EXTENDED_COMMUNITY_LIST, "extended_communities"),
}
_DELETIONS = {"comm-list": "community", "large-comm-list": "large-community", "extended-comm-list": "extcommunity"}
_NUMBERS = {"metric": "med", "local-preference": "local_preference", "weight": "weight", "tag": "tag"}
_SET_ATTRIBUTES = {
    **_NUMBERS,
    **{word: attribute for word, (_, attribute) in _COMMUNITY_KINDS.items()},
    **{word: _COMMUNITY_KINDS[kind][1] for word, kind in _DELETIONS.items()},
    "as-path": "as_path",
    "origin": "origin",
    "ip": "next_hop",
    "ipv6": "next_hop",
}
# No clause that is known here reads what these set.
_UNREAD_SETS = {
    "aggregator", "aigp-metric", "atomic-aggregate", "distance", "label-index", "metric-type", "originator-id", "src",
    "sr-te", "table", "evpn", "l3vpn", "ipv4", "min-metric", "max-metric",
}  # fmt: skip
_FAMILIES = {"ip": 4, "ipv6": 6}
_EVPN_TYPES = {
    word: number
    for number, name in enumerate(("ead", "macip", "multicast", "es", "prefix"), 1)
    for word in (name, str(number))
}


@dataclass(frozen=True)
class PolicyRoute:
    """A route as a policy sees it."""

    prefix: str
    as_path: str = ""
    """As FRR shows it: `(65001) 65010 {65020,65030}`."""
    communities: frozenset[str] = frozenset()
    """The well-known ones have FRR's names."""
    large_communities: frozenset[str] = frozenset()
    extended_communities: frozenset[str] = frozenset()
    origin: str = "igp"
    med: int | None = None
    local_preference: int | None = None
    weight: int = 0
    tag: int = 0
    next_hop: str | None = None
    """None if it is not known, as are the next three."""
    protocol: str | None = None
    """Where this router got it: `bgp`, `connected`, `static`, `ospf` and so on."""
    interface: str | None = None
    peer: tuple[str, ...] | None = None
    """The names of the neighbour that it came from: its address or interface, and its peer group."""
    type: int | None = None
    """The type of an EVPN route."""
    vni: frozenset[str] = frozenset()
    """The VNIs that an EVPN route carries."""
    unknown: frozenset[str] = frozenset()
    """The attributes whose values here mean nothing."""

    @property
    def version(self) -> int:
        return 6 if ":" in self.prefix else 4


@dataclass
class MapEntry:
    """One numbered entry of a route-map. A later clause replaces an earlier one of its type."""

    statement: Statement
    name: str
    sequence: int
    permits: bool
    matches: dict[Words, Statement] = field(default_factory=dict)
    sets: dict[Words, Statement] = field(default_factory=dict)
    call: Statement | None = None
    onward: Statement | None = None
    """Its `on-match` or `continue` line."""


@dataclass(frozen=True)
class Clause:
    """A `match` line, or a neighbour's list, with its answer for one route."""

    statement: Statement
    matched: bool | None
    attribute: str = ""
    """The attribute of `PolicyRoute` that it reads."""
    list_name: tuple[str, str] | None = None
    """The kind and name of the list that it uses."""
    policy_list: PolicyList | None = None
    """None if it uses no list, or one that is not defined."""
    entry: ListEntry | None = None
    """The list's entry that decided."""

    @property
    def is_undefined(self) -> bool:
        return self.list_name is not None and self.policy_list is None


@dataclass(frozen=True)
class TriedEntry:
    entry: MapEntry
    matched: bool | None
    clauses: tuple[Clause, ...]


class Ending(StrEnum):
    NO_POLICY = "no-policy"
    ENTRY = "entry"
    """The last entry that matched decided."""
    NO_MATCH = "no-match"
    """The route fell off the end of a route-map, which denies it."""
    UNDEFINED = "undefined"
    """The route-map is not defined, which denies everything."""
    LIST = "list"
    """A neighbour's prefix-list, distribute-list or filter-list denied it."""
    ENDLESS_CALLS = "endless-calls"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class PolicyResult:
    permitted: bool | None
    """None if that is unknown."""
    route: PolicyRoute
    """The route after all the `set` lines."""
    ending: Ending = Ending.NO_POLICY
    applied_by: Statement | None = None
    """The line that attaches the policy that decided."""
    map_name: str = ""
    """The route-map that decided, which may be a called one."""
    calls: tuple[Statement, ...] = ()
    """The `call` lines that led to that route-map."""
    tried: tuple[TriedEntry, ...] = ()
    """Every entry that was tried, in order, in all the route-maps."""
    lists: tuple[Clause, ...] = ()
    """The neighbour's lists that were tried, in order."""
    sets: tuple[tuple[Statement, str], ...] = ()
    """Each `set` line that was applied, and the attribute that it sets."""


@lru_cache(maxsize=CACHED_CONFIGS)
def route_maps(config: FrrConfig) -> dict[str, list[MapEntry]]:
    """The entries of each route-map, in the order of their sequence numbers."""
    found: dict[str, dict[int, MapEntry]] = {}
    for line in config.statements:
        if not line.within("route-map") or len(line.block) != 4 or not line.block[3].isdecimal():
            continue
        name, sequence, permits = line.block[1], int(line.block[3]), line.block[2] == "permit"
        entry = found.setdefault(name, {}).setdefault(sequence, MapEntry(line, name, sequence, permits))
        if line.words == line.block and entry.permits != permits:
            entry.statement, entry.permits = line, permits
        elif line.words[0] in ("match", "set") and len(line.words) > 1:
            (entry.matches if line.words[0] == "match" else entry.sets)[_clause_type(line.words[1:])] = line
        elif line.starts("call") and len(line.words) == 2:
            entry.call = line
        elif line.words[0] in ("on-match", "continue"):
            entry.onward = line
    return {name: [own[number] for number in sorted(own)] for name, own in found.items()}


def _clause_type(words: Words) -> Words:
    if words[0] in _FAMILIES:
        return words[:3] if {"prefix-list", "prefix-len", "type", "global", "local"} & {*words[2:3]} else words[:2]
    named = words[1:2] in (("prepend",), ("exclude",), ("replace",), ("rt",), ("soo",), ("bandwidth",))
    return words[:2] if named or words[0] == "evpn" else words[:1]


def apply_route_map(config: FrrConfig, name: str, route: PolicyRoute, by: Statement | None = None) -> PolicyResult:
    return _Run(config, route, by).through(name, ())


def neighbor_line(config: FrrConfig, neighbor: str, version: int, keyword: str, way: str = "") -> Statement | None:
    """A neighbour's setting for one family's unicast routes: its own line, or else its peer group's.

    A neighbour from a listen range has no lines of its own, and goes by the name of its peer group.
    """
    lines = config.neighbors.get(neighbor) or reversed(config.bgp.find("neighbor", neighbor))
    for line in (each for each in lines if len(each.words) > 2):
        unicast = line.family[1:] in ((), ("unicast",))
        if line.words[2] == keyword and line.ip_version == version and unicast and way in ("", line.words[-1]):
            return None if _is_overridden(config, neighbor, line) else line
    return None


def _is_overridden(config: FrrConfig, neighbor: str, line: Statement) -> bool:
    """Whether the neighbour turns off a flag that it has from its peer group."""
    return (
        line.words[1] != neighbor
        and line.words[-1] not in ("in", "out")
        and any(
            each.ip_version == line.ip_version and each.line > line.line
            for each in config.bgp.find("no", "neighbor", neighbor, line.words[2])
        )
    )


def apply_filters(
    config: FrrConfig, neighbor: str, way: str, route: PolicyRoute, *, map_keyword: str = "route-map"
) -> PolicyResult:
    """A neighbour's lists and then its route-map, `in` or `out`. A suppressed route meets `unsuppress-map` instead."""
    lists: list[Clause] = []
    for keyword, kind, attribute in (
        ("distribute-list", ACCESS_LISTS[route.version], "prefix"),
        ("prefix-list", PREFIX_LISTS[route.version], "prefix"),
        ("filter-list", AS_PATH_LIST, "as_path"),
    ):
        if (line := neighbor_line(config, neighbor, route.version, keyword, way)) and len(line.words) == 5:
            lists.append(clause := _by_list(config, line, kind, line.words[3], route, attribute))
            if not clause.matched:
                ending = Ending.UNKNOWN if clause.matched is None else Ending.LIST
                return PolicyResult(clause.matched, route, ending, line, lists=tuple(lists))
    line = neighbor_line(config, neighbor, route.version, map_keyword, way if map_keyword == "route-map" else "")
    if not line or len(line.words) < 4:
        return PolicyResult(True, route, lists=tuple(lists))
    return replace(apply_route_map(config, line.words[3], route, line), lists=tuple(lists))


class _Run:
    """One route on its way through a route-map, and through those that it calls."""

    def __init__(self, config: FrrConfig, route: PolicyRoute, applied_by: Statement | None) -> None:
        self._config, self._route, self._applied_by = config, route, applied_by
        self._tried: list[TriedEntry] = []
        self._sets: list[tuple[Statement, str]] = []

    def through(self, name: str, calls: tuple[Statement, ...]) -> PolicyResult:
        def end(permitted: bool | None, ending: Ending) -> PolicyResult:
            tried, sets = tuple(self._tried), tuple(self._sets)
            return PolicyResult(permitted, self._route, ending, self._applied_by, name, calls, tried, (), sets)

        maps = route_maps(self._config)
        if name not in maps or len(calls) > _MOST_CALLS:
            return end(False, Ending.ENDLESS_CALLS if name in maps else Ending.UNDEFINED)
        skip_below, last_matched = 0, False
        for entry in maps[name]:
            if entry.sequence < skip_below:
                continue
            matched = self._try(entry)
            if matched is None:
                return end(None, Ending.UNKNOWN)
            if not (last_matched := matched):
                continue
            if not entry.permits:
                return end(False, Ending.ENTRY)
            self._apply_sets(entry)
            # A call of a route-map that is not defined is skipped.
            if entry.call and entry.call.words[1] in maps:
                called = self.through(entry.call.words[1], (*calls, entry.call))
                if not called.permitted:
                    return called
            if not entry.onward:
                break
            skip_below = int(entry.onward.words[-1]) if entry.onward.words[-1].isdecimal() else 0
        return end(last_matched, Ending.ENTRY if last_matched else Ending.NO_MATCH)

    def _try(self, entry: MapEntry) -> bool | None:
        clauses = tuple(_match(self._config, line, self._route) for line in entry.matches.values())
        answers = {clause.matched for clause in clauses}
        matched = False if False in answers else None if None in answers else True
        self._tried.append(TriedEntry(entry, matched, clauses))
        return matched

    def _apply_sets(self, entry: MapEntry) -> None:
        lines = [line for line in entry.sets.values() if _attributes_set(line)]
        sets = [(line, attribute) for line in lines for attribute in _attributes_set(line)]
        self._sets += sets
        before, self._route = self._route, reduce(self._with_set, lines, self._route)
        # FRR may apply two lines for one attribute in either order, depending on how the config was loaded.
        if len(attributes := {attribute for _, attribute in sets}) < len(sets):
            other = reduce(self._with_set, reversed(lines), before)
            unsure = {name for name in attributes if getattr(other, name) != getattr(self._route, name)}
            self._route = replace(self._route, unknown=self._route.unknown | other.unknown | unsure)

    def _with_set(self, route: PolicyRoute, line: Statement) -> PolicyRoute:
        attributes = _attributes_set(line)
        try:
            value, from_scratch = _new_value(self._config, line.words[1:], route)
        except (ValueError, IndexError):
            return replace(route, unknown=route.unknown.union(attributes))
        unknown = route.unknown.difference(attributes) if from_scratch else route.unknown
        return replace(route, unknown=unknown, **{attributes[0]: value})


def _attributes_set(line: Statement) -> list[str]:
    word = line.words[1]
    if word in _UNREAD_SETS or line.words[1:3] == ("extcommunity", "bandwidth"):
        return []
    return [_SET_ATTRIBUTES[word]] if word in _SET_ATTRIBUTES else sorted(set(_SET_ATTRIBUTES.values()))


def _new_value(config: FrrConfig, words: Words, route: PolicyRoute) -> tuple[Any, bool]:
    """What a `set` line makes of its attribute, and whether the old value has no part in that."""
    match words:
        case (word, number) if word in _NUMBERS:
            old = getattr(route, _NUMBERS[word])
            if number[0] not in "+-":
                return int(number), True
            if old is None and word == "local-preference":  # Releases differ on what they start from.
                raise ValueError(words)
            return min(max((old or 0) + int(number), 0), _LARGEST), False
        case ("origin", "igp" | "egp" | "incomplete" as origin):
            return origin, True
        case ("community" | "large-community" | "extcommunity", "none"):
            return frozenset(), True
        case ("extcommunity", *values):
            return route.extended_communities | written_communities(EXTENDED_COMMUNITY_LIST, tuple(values)), False
        case ("community" | "large-community" as word, *values):
            kind, attribute = _COMMUNITY_KINDS[word]
            new = written_communities(kind, tuple(value for value in values if value != "additive"))
            return (getattr(route, attribute) | new, False) if "additive" in values else (new, True)
        case ("comm-list" | "large-comm-list" as word, name, "delete"):
            kind, attribute = _COMMUNITY_KINDS[_DELETIONS[word]]
            return frozenset(_kept(policy_lists(config).get((kind, name)), getattr(route, attribute))), False
        case ("as-path", verb, *values) if route.as_path.replace(" ", "").isdecimal() or not route.as_path:
            return " ".join(_new_as_path(route.as_path.split(), verb, values)), False
        case ("ip", "next-hop", address) | ("ipv6", "next-hop", "global", address) if {".", ":"} & {*address}:
            return address, True
    raise ValueError(words)


def _kept(deleting: PolicyList | None, communities: frozenset[str]) -> Iterator[str]:
    for community in communities:
        deleted = deleting.answer_for_one(community).permitted if deleting else False
        if deleted is None:
            raise ValueError(community)
        if not deleted:
            yield community


def _new_as_path(asns: list[str], verb: str, values: list[str]) -> list[str]:
    if verb == "prepend" and values[0] == "last-as":
        return asns[:1] * int(values[1]) + asns
    named = [str(asn) for value in values if (asn := parse_asn(value)) is not None]
    if verb == "exclude" and values == ["all"]:
        return []
    if len(named) != len(values) or verb not in ("prepend", "exclude"):
        raise ValueError(values)
    return named + asns if verb == "prepend" else [asn for asn in asns if asn not in named]


def _match(config: FrrConfig, line: Statement, route: PolicyRoute) -> Clause:
    def by_value(attribute: str, matched: bool, known: object = True) -> Clause:
        return Clause(line, matched if known and attribute not in route.unknown else None, attribute)

    match line.words[1:]:
        case ("evpn", "route-type", name) if route.type and name in _EVPN_TYPES:
            return by_value("type", route.type == _EVPN_TYPES[name])
        case ("evpn", "vni", number) if route.type in (2, 5):
            return by_value("vni", number in route.vni, route.vni)
        case ("ip" | "ipv6", "address", "prefix-list", _) if route.type in (1, 3, 4):  # Such a route has no prefix.
            return by_value("type", False)
        case ("ip" | "ipv6" as family, "address", "prefix-list", name):
            return _by_list(config, line, PREFIX_LISTS[_FAMILIES[family]], name, route, "prefix")
        case ("ip" | "ipv6" as family, "address", name):
            return _by_list(config, line, ACCESS_LISTS[_FAMILIES[family]], name, route, "prefix")
        case ("ip", "next-hop", "prefix-list", name) if route.version == 4:
            return _by_list(config, line, PREFIX_LISTS[4], name, route, "next_hop")
        case ("as-path", name):
            return _by_list(config, line, AS_PATH_LIST, name, route, "as_path")
        case (word, name, *mode) if word in _COMMUNITY_KINDS and mode in ([], ["exact-match"], ["any"]):
            kind, attribute = _COMMUNITY_KINDS[word]
            return _by_list(config, line, kind, name, route, attribute, "".join(mode))
        case ("metric", "0"):  # FRR refuses this line, and some releases do not say which line they refused.
            return Clause(line, None)
        case ("metric" | "local-preference" | "tag" as word, number) if number.isdecimal():
            value = getattr(route, _NUMBERS[word])
            return by_value(_NUMBERS[word], (value or 0) == int(number), value is not None or word == "metric")
        case ("origin", origin):
            return by_value("origin", route.origin == origin)
        case ("source-protocol", protocol):
            return by_value("protocol", route.protocol == protocol, route.protocol)
        case ("interface", interface):
            return by_value("interface", route.interface == interface, route.interface)
        case ("peer", name) if name != "local":
            return by_value("peer", name in (route.peer or ()), route.peer)
    return Clause(line, None)


def _by_list(
    config: FrrConfig, line: Statement, kind: str, name: str, route: PolicyRoute, attribute: str, mode: str = ""
) -> Clause:
    found, subject = policy_lists(config).get((kind, name)), getattr(route, attribute)
    if not found:
        return Clause(line, False, attribute, (kind, name))
    if attribute in route.unknown or subject is None or (mode == "any" and not subject):
        return Clause(line, None, attribute, (kind, name), found)
    if mode == "any":
        in_order = sorted(subject, key=lambda each: [part.zfill(10) for part in community_number(each).split(":")])
        answers = [found.answer_for_one(each) for each in in_order]
        answer = next((each for each in answers if each.entry), answers[0])
    else:
        answer = found.answer(f"{subject}/32" if attribute == "next_hop" else subject, mode)
    return Clause(line, answer.permitted, attribute, (kind, name), found, answer.entry)
