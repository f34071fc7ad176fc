"""Running a step's recorded BGP routes through the policies that they met, for the entries that FRR does not count.

A match is certain only where the route is known to have met the policy, and where the result agrees with what FRR
advertised and counted. A list is blind where some route that met it is not known.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

from ...common.forks import spread
from ...model.bgp import BgpPath, BgpState
from ...model.fabric import Fabric, NodeKind
from ...model.recording import Snapshot
from ..frr.config import FrrConfig, Statement, aliases_of, shown_name, without_aliases
from ..frr.policy import Clause, PolicyResult, PolicyRoute, apply_filters, apply_route_map, neighbor_line
from ..frr.policy_lists import (
    ACCESS_LISTS,
    AS_PATH_LIST,
    COMMUNITY_LIST,
    LARGE_COMMUNITY_LIST,
    PREFIX_LISTS,
    PolicyList,
)
from ..frr.routers import router_of
from ..frr.sessions import Session, sessions
from .counters import Proof
from .entries import ROUTE_MAP, Key, Name, PolicyUse, key_of, policy_use

_Network = IPv4Network | IPv6Network

_FILTERS = ("distribute-list", "prefix-list", "filter-list", "route-map")
_BY_PREFIX = (*PREFIX_LISTS.values(), *ACCESS_LISTS.values())
_KEPT_BACK = {"no-export", "no-advertise", "local-AS", "llgr-stale"}
_DELETIONS = {
    "comm-list": (COMMUNITY_LIST, "communities"),
    "large-comm-list": (LARGE_COMMUNITY_LIST, "large_communities"),
}
_COMMUNITIES = frozenset({"communities", "large_communities", "extended_communities"})
_REWRITES_AS_PATH = ("local-as", "remove-private-AS", "as-override", "attribute-unchanged", "route-server-client")
_BYPASSES_POLICY = ("advertise-map", "unsuppress-map")
_CHOOSES_ROUTES = (*_BYPASSES_POLICY, "addpath-tx-all-paths", "addpath-tx-bestpath-per-AS", "addpath-tx-best-selected")


@dataclass
class Replayed(Proof):
    blind: set[Name] = field(default_factory=set)


def is_replayed(line: Statement) -> bool:
    """Whether the routes that meet the policy at this line are recorded."""
    in_bgp = line.within("router", "bgp") and not line.vrf and line.family[1:] in ((), ("unicast",))
    return in_bgp and line.starts("neighbor") and line.words[2] in (*_FILTERS, "advertise-map")


class Known(NamedTuple):
    """What is known of a router's policy before its routes are looked at."""

    counted: Proof
    """What bgpd's counters prove."""
    wanted: set[Name]
    """The route-maps and lists that are still in question."""
    misread: set[Name]
    """Those that FRR may not apply as they are written."""


def replay(
    fabric: Fabric, snapshot: Snapshot, baseline: Snapshot, known: Mapping[str, Known], only: Mapping[str, set[str]]
) -> dict[str, Replayed]:
    """A router in `only` has just those prefixes looked at. Its other routes have been, in an earlier step."""
    return _Step(fabric, snapshot, baseline, known, only).replay()


class _PrefixClasses(dict[str, object]):
    """Prefixes that some lists cannot tell apart have equal values here, so one of them stands for all."""

    def __init__(self, lists: Iterable[PolicyList]) -> None:
        self._lists = list(lists)

    def __missing__(self, prefix: str) -> object:
        answers = (each.answer(prefix).entry for each in self._lists)
        return self.setdefault(prefix, (":" in prefix, *(entry and entry.sequence for entry in answers)))


@lru_cache(maxsize=1 << 10)
def _prefix_classes(policy: PolicyUse, names: frozenset[Name]) -> _PrefixClasses:
    return _PrefixClasses(policy.lists[name] for name in sorted(names) if name[0] in _BY_PREFIX)


@lru_cache(maxsize=1 << 10)
def _as_path_classes(policy: PolicyUse, names: frozenset[Name]) -> Callable[[str], object]:
    """The same for AS paths."""
    lists = [policy.lists[name] for name in sorted(names) if name[0] == AS_PATH_LIST]
    return cache(lambda as_path: tuple((entry := each.answer(as_path).entry) and entry.sequence for each in lists))


@dataclass(frozen=True, eq=False)
class _Filters:
    """A neighbour's policy for one family and direction. Neighbours with the same policy share one."""

    neighbor: str
    way: str
    version: int
    names: frozenset[Name]
    classes: _PrefixClasses
    as_path_class: Callable[[str], object] | None
    """None if no list reads the AS path."""
    results: dict[object, PolicyResult]


@lru_cache(maxsize=1 << 8)
def _results_of(_policy: object) -> dict[object, PolicyResult]:
    """Routers and steps with an equal policy share its results. So only names and numbers in them may be read."""
    return {}


@lru_cache(maxsize=1 << 15)
def _filter_lines(config: FrrConfig, neighbor: str, version: int, way: str) -> tuple[Statement, ...]:
    return tuple(line for word in _FILTERS if (line := neighbor_line(config, neighbor, version, word, way)))


class _Router:
    def __init__(self, config: str, bgp: BgpState, known: Known, only: set[str] | None) -> None:
        self.policy, self.bgp, self.known, self.only = policy_use(config), bgp, known, only
        self.paths = bgp.paths if only is None else {each: bgp.paths[each] for each in sorted(only & bgp.paths.keys())}
        self.config = self.policy.config
        self.found = Replayed()
        self._filters: dict[object, _Filters] = {}
        self.filters = cache(self._filters_of)
        self._noted: dict[object, PolicyResult] = {}
        """A result's identity is in the key, so the result has to stay."""
        self._routes: dict[object, PolicyRoute] = {}
        self.sets_as_path = bool(self.config.find("set", "as-path"))

    def setting(self, neighbor: str, version: int, keywords: Iterable[str]) -> bool:
        own = self.config.neighbors.get(neighbor, ())
        wanted = set(keywords)
        return any(line.words[2] in wanted and (not line.family or line.ip_version == version) for line in own)

    def _filters_of(self, neighbor: str, version: int, way: str) -> _Filters:
        lines = _filter_lines(self.config, neighbor, version, way)
        if (key := (way, version, *(line.words[2:] for line in lines))) not in self._filters:
            names = frozenset(name for line in lines for name in self.policy.reach.get(line, ()))
            as_paths = _as_path_classes(self.policy, names) if any(kind == AS_PATH_LIST for kind, _ in names) else None
            results = _results_of((key, self.policy.behaviour(names)))
            self._filters[key] = _Filters(neighbor, way, version, names, self.classes(names), as_paths, results)
        return self._filters[key]

    def route(self, path: BgpPath) -> PolicyRoute:
        """The path as a policy sees it, without its prefix. Equal routes are one object."""
        details = path.details
        key = path.as_path, path.communities, path.extended_communities, path.origin, path.med, path.local_preference
        if (key, details) not in self._routes:
            shown = without_aliases(path.communities, aliases_of(self.config))
            large = frozenset(each for each in shown if each.count(":") == 2)
            as_path = (details and details.as_path) or " ".join(map(str, path.as_path))
            self._routes[key, details] = PolicyRoute(
                "", as_path, frozenset(shown - large), large, frozenset(path.extended_communities), path.origin,
                path.med, path.local_preference, tag=details.tag if details else 0, unknown=frozenset({"weight"}),
            )  # fmt: skip
        return self._routes[key, details]

    @cached_property
    def best(self) -> dict[str, tuple[BgpPath, PolicyRoute]]:
        paths = ((prefix, path) for prefix, own in self.paths.items() for path in own if path.best)
        return {prefix: (path, self.route(path)) for prefix, path in paths}

    def classes(self, names: frozenset[Name]) -> _PrefixClasses:
        return _prefix_classes(self.policy, names)

    def apply(self, filters: _Filters, prefix: str, route: PolicyRoute) -> PolicyResult:
        """Routes that the policy cannot tell apart share a result. So its route may have another's AS path."""
        attributes = route.communities, route.large_communities, route.extended_communities, route.origin, route.med
        as_path = route.as_path if self.sets_as_path else filters.as_path_class and filters.as_path_class(route.as_path)
        key = filters.classes[prefix], as_path, attributes, route.local_preference, route.tag, route.unknown
        if key not in filters.results:
            own = replace(route, prefix=prefix)
            filters.results[key] = apply_filters(self.config, filters.neighbor, filters.way, own)
        return filters.results[key]

    def is_proven(self, result: PolicyResult) -> bool:
        return (id(result), True) in self._noted

    def note(self, result: PolicyResult, route: PolicyRoute, names: frozenset[Name], certain: bool) -> None:
        """Keep the entries that decided something for a route."""
        if (key := (id(result), certain)) in self._noted:
            return
        self._noted[key] = result
        matched = {key_of(each.entry) for each in result.tried if each.matched}
        misread = not names.isdisjoint(self.known.misread)
        certain = certain and matched <= self.known.counted.possible and not misread
        if result.permitted is None or misread:
            self.found.blind |= names
        self._keep(matched, certain)
        self._keep(_deciding(result.lists), certain)
        for tried in result.tried:
            for clause in tried.clauses:
                others = {each.matched for each in tried.clauses if each is not clause}
                if False not in others:
                    self._keep(_deciding([clause]), certain and None not in others)
        self._note_deletions(result, route, certain)

    def _note_deletions(self, result: PolicyResult, route: PolicyRoute, certain: bool) -> None:
        changed = set(route.unknown)
        for line, attribute in result.sets:
            if len(line.words) > 2 and line.words[1].endswith("comm-list"):
                kind, _ = _DELETIONS.get(line.words[1], ("", ""))
                deleting = self.policy.lists.get((kind, line.words[2]))
                answers = [deleting.answer_for_one(each) for each in getattr(route, attribute)] if deleting else []
                known = (each.entry for each in answers if each.permitted is not None)
                keys = {Key(kind, line.words[2], entry.sequence) for entry in known if entry}
                self._keep(keys, certain and attribute not in changed)
                if not kind or attribute in changed or any(each.permitted is None for each in answers):
                    self.found.blind.update(name for name in self.policy.lists if name[1] == line.words[2])
            changed.add(attribute)

    def _keep(self, keys: Iterable[Key], certain: bool) -> None:
        keys = set(keys)
        self.found.add(Proof(keys if certain else set(), keys))

    def is_suppressed(self, prefix: str) -> bool:
        """Whether an aggregate may keep the prefix back."""
        if not self._summaries:
            return False
        own = ip_network(prefix)
        return any(each != own and each.version == own.version and each.overlaps(own) for each in self._summaries)

    @cached_property
    def _summaries(self) -> list[_Network]:
        lines = self.config.bgp.find("aggregate-address")
        words = (line.words[1:3] for line in lines if {"summary-only", "suppress-map"} & {*line.words})
        return [network for each in words if (network := _network(each))]


def _network(words: tuple[str, ...]) -> _Network | None:
    try:
        return ip_network(words[0] if "/" in words[0] else "/".join(words), strict=False)
    except ValueError:
        return None


def _deciding(clauses: Iterable[Clause]) -> Iterator[Key]:
    for clause in clauses:
        if clause.list_name and clause.entry and clause.matched is not None:
            yield Key(*clause.list_name, clause.entry.sequence)


class _Step:
    def __init__(
        self,
        fabric: Fabric,
        snapshot: Snapshot,
        baseline: Snapshot,
        known: Mapping[str, Known],
        only: Mapping[str, set[str]],
    ) -> None:
        self._fabric, self._snapshot, self._known = fabric, snapshot, known
        self._sessions: dict[str, dict[str, Session]] = {}
        for each in sessions(fabric, snapshot, baseline):
            self._sessions.setdefault(each.node, {})[each.neighbor.name] = each
        # What is new at a router may be how it treats the routes that its neighbours have always sent.
        senders = {each.peer for node, own in self._sessions.items() if node not in only for each in own.values()}
        self._only = {node: prefixes for node, prefixes in only.items() if node not in senders}
        self._router = cache(self._read)
        self._after_policy = cache(self._outbound_results)

    def _read(self, node: str) -> _Router | None:
        state = router_of(self._snapshot, node)
        known = self._known.get(node) or Known(Proof(), set(), set())
        return _Router(state.config, state.bgp, known, self._only.get(node)) if state and state.bgp else None

    def replay(self) -> dict[str, Replayed]:
        nodes = [node for node, known in self._known.items() if known.wanted]
        return {node: found for node, found in zip(nodes, spread(self._replay_at, nodes), strict=True) if found}

    def _replay_at(self, node: str) -> Replayed | None:
        if not (router := self._router(node)):
            return None
        names = self._known[node].wanted
        self._own_routes(router, names)
        for session in self._sessions.get(node, {}).values():
            for version in session.neighbor.negotiated if session.neighbor.established else ():
                self._session(router, session, version, names)
        return router.found

    def _session(self, router: _Router, session: Session, version: int, wanted: set[Name]) -> None:
        name = session.neighbor.name
        if name not in router.config.neighbors:  # A dynamic neighbour has its peer group's settings.
            groups = {line.words[-1] for line in router.config.bgp.find("bgp", "listen", "range")}
            lines = (line for line in router.policy.reach if line.starts("neighbor") and line.words[1] in groups)
            router.found.blind.update(each for line in lines for each in router.policy.reach[line])
            return
        if (filters := router.filters(name, version, "out")).names & wanted:
            self._outbound(router, session, filters)
        if (filters := router.filters(name, version, "in")).names & wanted:
            self._inbound(router, session, filters)
        line = neighbor_line(router.config, name, version, "advertise-map")
        if line and (names := router.policy.reach.get(line, frozenset())) & wanted:
            self._scan(router, line, names, version)

    def _own_routes(self, router: _Router, wanted: set[Name]) -> None:
        """Of the routes that a router originates through a route-map, only those that it permitted are recorded."""
        for version in (4, 6):
            lines = [line for line in router.config.bgp.find("redistribute") if line.ip_version == version]
            names = router.policy.reach.get(lines[0], frozenset()) if len(lines) == 1 else frozenset()
            for prefix, paths in router.paths.items() if names & wanted and router.bgp.has_details else ():
                if (":" in prefix) == (version == 6) and any(map(_is_redistributed, paths)):
                    unknown = frozenset({"med", "tag"})
                    route = PolicyRoute(prefix, origin="incomplete", protocol=lines[0].words[1], unknown=unknown)
                    result = apply_route_map(router.config, lines[0].after(ROUTE_MAP) or "", route)
                    router.note(result, route, names, certain=bool(result.permitted))

    def _scan(self, router: _Router, line: Statement, names: frozenset[Name], version: int) -> None:
        """Conditional advertisement runs the whole table through its two route-maps."""
        classes = router.classes(names)
        paths = ((prefix, router.route(path)) for prefix, own in router.paths.items() for path in own)
        distinct = {(classes[prefix], route): prefix for prefix, route in paths if (":" in prefix) == (version == 6)}
        for (_, route), prefix in distinct.items():
            for name in line.words[3::2]:
                result = apply_route_map(router.config, name, replace(route, prefix=prefix))
                router.note(result, route, names, certain=True)

    def _outbound_results(self, router: _Router, filters: _Filters) -> dict[str, PolicyResult]:
        own = ((prefix, route) for prefix, (_, route) in router.best.items())
        is_ipv6 = filters.version == 6
        return {prefix: router.apply(filters, prefix, route) for prefix, route in own if (":" in prefix) == is_ipv6}

    def _outbound(self, router: _Router, session: Session, filters: _Filters) -> None:
        name, internal = session.neighbor.name, session.neighbor.remote_asn == router.bgp.asn
        if special := router.setting(name, filters.version, _CHOOSES_ROUTES):
            router.found.blind |= filters.names
        advertised = set(router.bgp.advertised.get(name, ()))
        held_back = router.setting(name, filters.version, ("sender-as-path-loop-detection", "local-role", "soo"))
        for prefix, result in self._after_policy(router, filters).items():
            if router.is_proven(result):
                continue
            path, route = router.best[prefix]
            if prefix in advertised:
                certain = bool(result.permitted)
            else:
                # Several rules can keep a route back before the policy is asked.
                source = self._sessions[session.node].get(path.neighbor or "")
                from_inside = internal and source is not None and source.neighbor.remote_asn == router.bgp.asn
                certain = result.permitted is False and not (
                    held_back
                    or from_inside
                    or route.communities & _KEPT_BACK
                    or router.is_suppressed(prefix)
                    or path.neighbor == name
                )
            is_default = prefix.endswith("/0") and router.setting(name, filters.version, ["default-originate"])
            router.note(result, route, filters.names, certain and not special and not is_default)

    def _inbound(self, router: _Router, session: Session, filters: _Filters) -> None:
        routes, complete = self._received(router, session, filters)
        if not complete:
            router.found.blind |= filters.names
        name, version = session.neighbor.name, filters.version
        may_loop = router.setting(name, version, ("allowas-in",))
        internal = session.neighbor.remote_asn == router.bgp.asn
        own_asn, held = str(router.bgp.asn), router.bgp.paths
        for prefix, route in routes:
            accepted = any(path.neighbor == name and not path.is_imported for path in held.get(prefix, ()))
            # bgpd drops a route that has looped before it asks any policy.
            looped = _has_looped(own_asn, route.as_path)
            if looped and not may_loop and "as_path" not in route.unknown:
                continue
            result = router.apply(filters, prefix, route)
            met = accepted or not (looped or internal or "as_path" in route.unknown)
            agrees = result.permitted is None or result.permitted == accepted
            router.note(result, route, filters.names, certain=met and agrees)

    def _received(
        self, router: _Router, session: Session, filters: _Filters
    ) -> tuple[list[tuple[str, PolicyRoute]], bool]:
        """One of each kind of route that arrives on a session, and whether those are all."""
        is_ipv6, node = filters.version == 6, self._fabric.nodes.get(session.peer or "")
        rewritten = router.setting(session.neighbor.name, filters.version, ["local-as"])
        if node and node.kind is NodeKind.INJECTOR and (sent := list(self._announced(session, rewritten))):
            return [(prefix, route) for prefix, route in sent if (":" in prefix) == is_ipv6], True
        sender = self._router(session.peer) if session.peer and session.mirror and not session.peer_vrf else None
        if not sender or not session.mirror or session.mirror.name not in sender.config.neighbors:
            announced = {each.injector for each in self._snapshot.conditions.announcements}
            return [], bool(node and node.kind is NodeKind.INJECTOR and node.name in announced)
        name, version = session.mirror.name, filters.version
        outbound = sender.filters(name, version, "out")
        if sender.setting(name, version, _BYPASSES_POLICY) or outbound.names & sender.known.misread:
            return [], False
        results = self._after_policy(sender, outbound)
        listed = sender.bgp.advertised.get(name, ())
        listed = listed if sender.only is None else tuple(filter(sender.only.__contains__, listed))
        prefixes = [each for each in listed if (":" in each) == is_ipv6]
        defaults = sender.setting(name, version, ["default-originate"])
        known = [each for each in prefixes if each in results and not (defaults and each.endswith("/0"))]
        as_paths = {
            prefix: (results[prefix].route if sender.sets_as_path else sender.best[prefix][1]).as_path
            for prefix in known
        }
        own_asn, kinds = str(router.bgp.asn), {}
        for prefix, as_path in as_paths.items():
            # To a policy that reads no AS path, paths differ only in whether they have looped.
            path_kind = as_path if filters.as_path_class else _has_looped(own_asn, as_path)
            kinds[id(results[prefix]), path_kind, filters.classes[prefix]] = prefix
        on_wire = _Wire(sender, name, version, session, self._snapshot, rewritten)
        routes = [
            (prefix, on_wire(results[prefix].route, as_paths[prefix]))
            for prefix in kinds.values()
            if results[prefix].permitted
        ]
        whole = len(known) == len(prefixes) and len(routes) == len(kinds)
        return routes, whole and not sender.setting(name, version, _CHOOSES_ROUTES)

    def _announced(self, session: Session, rewritten: bool) -> Iterator[tuple[str, PolicyRoute]]:
        for each in self._snapshot.conditions.announcements:
            if each.injector == session.peer and each.to in (None, session.node):
                large = frozenset(value for value in each.communities if value.count(":") == 2)
                standard = frozenset(map(shown_name, {*each.communities} - large))
                as_path = " ".join(map(str, (session.neighbor.remote_asn, *each.as_path)))
                unknown = frozenset({"as_path"} if rewritten else ())
                yield each.prefix, PolicyRoute("", as_path, standard, large, unknown=unknown)


class _Wire:
    """What a sender makes of a route after its outbound policy."""

    def __init__(
        self, sender: _Router, neighbor: str, version: int, session: Session, snapshot: Snapshot, rewritten: bool
    ) -> None:
        config, now = sender.config, snapshot.conditions
        external = session.mirror is not None and session.mirror.remote_asn != sender.bgp.asn
        self._first = str(sender.bgp.asn) if external else ""
        self._unknown = {"tag", "weight", "med", "local_preference"} if external else {"tag", "weight"}
        if rewritten or sender.setting(neighbor, version, _REWRITES_AS_PATH) or config.bgp.find("bgp", "confederation"):
            self._unknown.add("as_path")
        if any("send-community" in line.words for line in config.bgp.find("no", "neighbor")):
            self._unknown |= _COMMUNITIES
        drained = session.peer in now.drained_nodes or config.find("bgp", "graceful-shutdown")
        self._added = {"graceful-shutdown"} if drained else set()
        if sender.setting(neighbor, version, ["graceful-shutdown"]):
            self._unknown.add("communities")

    def __call__(self, route: PolicyRoute, as_path: str) -> PolicyRoute:
        return PolicyRoute(
            "", f"{self._first} {as_path}".strip(), route.communities | self._added, route.large_communities,
            route.extended_communities, route.origin, route.med, route.local_preference,
            unknown=route.unknown | self._unknown,
        )  # fmt: skip


def _has_looped(asn: str, as_path: str) -> bool:
    return asn in as_path and asn in re.findall(r"[\d.]+", as_path)


def _is_redistributed(path: BgpPath) -> bool:
    return path.neighbor is None and not (
        path.aggregate or path.is_imported or (path.details and path.details.from_network)
    )
