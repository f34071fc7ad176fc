"""Rules about EVPN routes: type-5 routes by their prefix, and type-2 routes by the host's address."""

from collections.abc import Iterator

from ...analysis.explain.evpn import prefix_of, routes_traffic
from ...analysis.explain.scopes import internal_name
from ...analysis.frr.config import aliases_of, shown_name, without_aliases
from ...analysis.frr.routers import bgp_of, config_of, router_of
from ...analysis.frr.sessions import Session
from ...analysis.targets import is_pattern, matching
from ...common.prefix_range import parse_range
from ...common.text import listed
from ...model.evpn import EvpnPath, EvpnRoute
from ...model.expectation import Advertises, HasRoute
from ...model.result import Finding, Severity
from ..causes.overlay import Overlay
from ..context import CannotJudge
from .scope import Question, Scope, Violation, differences

_NARROW = "if only the unicast routes are meant, add `family: unicast`"


def evpn_sessions(scope: Scope, node: str, peer: str | None = None) -> list[Session]:
    own = scope.context.sessions[node].values() if peer is None else scope.sessions_of(node).get(peer, [])
    return [each for each in own if any(end and end.evpn_activated for end in (each.neighbor, each.mirror))]


def why_no_evpn(scope: Scope, node: str, peer: str | None = None) -> str | None:
    """That a route is absent says nothing about policy if no session has ever been able to carry it."""
    sessions, before = evpn_sessions(scope, node, peer), bgp_of(scope.context.baseline, node)
    names = {each.neighbor.name for each in sessions}
    ends = (*(each.neighbor for each in sessions), *(before.neighbors if before else ()))
    if any(each.name in names and each.established and each.evpn_negotiated for each in ends):
        return None
    return f"{node} has no working EVPN session{f' with {peer}' if peer else ''}"


def require_evpn_up(scope: Scope, node: str, peer: str | None = None) -> None:
    if reason := why_no_evpn(scope, node, peer):
        raise CannotJudge(f"{reason}, so no route could pass")


def require_recorded(scope: Scope, node: str) -> None:
    if is_unrecorded(scope, node):
        raise CannotJudge("EVPN and BGP in VRFs were not recorded by the release that stored this run")


def is_unrecorded(scope: Scope, node: str) -> bool:
    router, config = router_of(scope.context.snapshot, node), config_of(scope.context.snapshot, node)
    return bool(router and not router.covers_vrfs and (config.evpn.statements or config.instances.keys() - {""}))


class EvpnRule:
    """One router's EVPN routes that match a rule's prefix and VRF."""

    def __init__(self, scope: Scope, rule: HasRoute | Advertises, node: str) -> None:
        self._scope, self._rule, self._node = scope, rule, node
        self._tables = scope.context.shared(Overlay).tables
        self._what = f"an EVPN route to {rule.prefix}" + (f" of VRF {rule.vrf}" if rule.vrf else "")

    def _routes(self) -> list[EvpnRoute]:
        scope, rule, node = self._scope, self._rule, self._node
        scope.require_bgp(node)
        require_recorded(scope, node)
        held = self._tables.by_prefix(node)
        routes = [each for prefix in scope.select(rule.prefix)(filter(None, held)) for each in held[prefix]]
        vrfs = [internal_name(each) for each in scope.known_vrfs(rule.vrf)] if rule.vrf else None
        routes = [each for each in routes if routes_traffic(each)]
        own = [each for each in routes if vrfs is None or any(self._tables.is_of(node, each, vrf) for vrf in vrfs)]
        for route in routes if not own and not rule.present else ():
            if route.rd not in self._tables.makers:
                raise CannotJudge(f"no router of the lab has the RD of {self._name(route)}, so its VRF is unknown")
        return own

    def has_lost_its_routes(self) -> bool:
        """Whether a standing rule has nothing left to demand, because faults removed every route that it matched."""
        scope, rule = self._scope, self._rule
        if not (rule.always and rule.present) or scope.context.is_baseline:
            return False
        before = scope.evpn_before
        held = before.by_prefix(self._node)
        routes = [each for prefix in scope.select(rule.prefix)(filter(None, held)) for each in held[prefix]]
        vrfs = [internal_name(each) for each in matching(rule.vrf, scope.vrf_names)] if rule.vrf else None
        routes = [each for each in routes if vrfs is None or any(before.is_of(self._node, each, vrf) for vrf in vrfs)]
        makers = [(name, vni.vrf, prefix_of(each)) for each in routes for name, vni in before.makers.get(each.rd, ())]
        return bool(makers) and all(scope.has_lost_in(*each) for each in makers)

    def has_routes(self) -> Violation | None:
        rule, node = self._rule, self._node
        assert isinstance(rule, HasRoute)
        routes = [each for each in self._routes() if any(path.neighbor or not rule.learned for path in each.paths)]
        if not routes:
            return self._broken(f"{node} should have {self._what}, and has none", [], self._why_missing(node))
        for route in routes:
            for via in self._senders(rule.via) if rule.via else [None]:
                compared = [list(self._differences(path, via)) for path in route.paths if path.valid]
                if all(compared):
                    nearest: list[str] = min(compared, key=len, default=["no usable next hop"])
                    message = (
                        f"{node} has no path to {self._name(route)} as expected: the nearest has {listed(nearest)}"
                    )
                    return self._broken(message, [route])
        return None

    def lacks_routes(self) -> Violation | None:
        rule, node = self._rule, self._node
        assert isinstance(rule, HasRoute)
        senders = self._senders(rule.via) if rule.via else [None]
        found = [
            (route, path)
            for route in self._routes()
            for path in route.paths
            if (path.neighbor or not rule.learned) and any(not any(self._differences(path, via)) for via in senders)
        ]
        if not found:
            for via in senders if rule.is_evpn else ():
                require_evpn_up(self._scope, node, via)
            return None
        route, path = found[0]
        has = f"has {self._name(route)} from {self._sender(path)}"
        return self._broken(f"{node} should not have a route to {rule.prefix}, but {has}", [each for each, _ in found])

    def sends(self, peer: str) -> Violation | None:
        sent = self._sent(peer)
        if not sent:
            message = f"{self._node} should advertise {self._what} to {peer}, but does not"
            return self._broken(message, [], self._why_missing(peer), peer)
        for route in sent:
            if different := self._as_sent(route):
                message = f"{self._node} advertises {self._name(route)} to {peer} with {listed(different)}"
                return self._broken(message, [route], peer=peer)
        return None

    def withholds(self, peer: str) -> Violation | None:
        if not (sent := [route for route in self._sent(peer) if not self._as_sent(route)]):
            require_evpn_up(self._scope, self._node, peer)
            return None
        message = f"{self._node} should not advertise {self._rule.prefix} to {peer}, but sends {self._name(sent[0])}"
        return self._broken(message, sent, peer=peer)

    def _sent(self, peer: str) -> list[EvpnRoute]:
        names = {each.neighbor.name for each in evpn_sessions(self._scope, self._node, peer)}
        return [route for route in self._routes() if not names.isdisjoint(route.sent_to)]

    def _as_sent(self, route: EvpnRoute) -> list[str]:
        """Updates of this family are not captured, so only what leaves as the router holds it can be judged."""
        rule, config = self._rule, config_of(self._scope.context.snapshot, self._node)
        if rule.names_attributes:
            raise CannotJudge(f"{self._node} sends {self._name(route)}, whose attributes are not captured; {_NARROW}")
        has_map = any(line.words[2:3] == ("route-map",) and line.words[-1] == "out" for line in config.evpn.statements)
        rewrites = (*config.find("set", "extcommunity"), *config.find("set", "extended-comm-list"))
        changing = [line for line in rewrites if has_map and line.words[2:3] not in (("bandwidth",), ("soo",))]
        changing += (line for line in config.evpn.find("no", "neighbor") if "send-community" in line.words)
        if rule.route_targets and changing:
            raise CannotJudge(f"`{changing[0].text}` may change the route targets that {self._node} sends")
        return list(self._marks(max(route.paths, key=lambda path: path.best)))

    def _senders(self, via: str) -> list[str]:
        scope, node = self._scope, self._node
        if not is_pattern(via):
            return [via]
        peers = matching(via, sorted({each.peer for each in evpn_sessions(scope, node) if each.peer}))
        return [peer for peer in peers if not scope.is_cut_from(node, peer, None)] or [via]

    def _sender(self, path: EvpnPath) -> str:
        session = self._scope.context.sessions[self._node].get(path.neighbor or "")
        return (session.peer or session.neighbor.name) if session else self._node

    def _marks(self, path: EvpnPath) -> Iterator[str]:
        rule = self._rule
        if missing := [each for each in rule.route_targets if each not in path.route_targets]:
            yield f"no route target {listed(missing)} (it has {listed(path.route_targets) or 'none'})"
        if rule.vni is not None and rule.vni not in path.vnis:
            if not path.vnis:
                raise CannotJudge(f"FRR does not show the VNI of {self._node}'s EVPN route")
            yield f"VNI {listed(path.vnis)}, not {rule.vni}"

    def _differences(self, path: EvpnPath, via: str | None) -> Iterator[str]:
        rule = self._rule
        if rule.med is not None or rule.local_preference is not None:
            raise CannotJudge(f"the MED and local preference of EVPN routes are not recorded; {_NARROW}")
        yield from differences(("neighbour", via, self._sender(path)), ("AS path", rule.as_path, path.as_path))
        yield from self._marks(path)
        held = without_aliases(path.communities, aliases_of(config_of(self._scope.context.snapshot, self._node)))
        if missing := [each for each in rule.communities if shown_name(each) not in held]:
            yield f"no community {listed(missing)}"
        yield from self._scope.bandwidth_differences(rule, path.bandwidth)
        if rule.max_as_path_length is not None and len(path.as_path) > rule.max_as_path_length:
            yield f"an AS path of length {len(path.as_path)}, over the limit of {rule.max_as_path_length}"

    def _name(self, route: EvpnRoute) -> str:
        vrfs = (f", VRF {vni.vrf}" for _, vni in self._tables.makers.get(route.rd, ()) if vni.vrf)
        return f"{prefix_of(route)} (EVPN type {route.type}, RD {route.rd}{next(vrfs, '')})"

    def _why_missing(self, node: str) -> tuple[Question, ...]:
        rule = self._rule
        is_one = parse_range(rule.prefix).is_exact and not is_pattern(rule.vrf or "")
        return (Question(node, rule.prefix, tenant=rule.vrf and internal_name(rule.vrf), in_evpn=True),) * is_one

    def _broken(
        self, message: str, routes: list[EvpnRoute], asked: tuple[Question, ...] = (), peer: str | None = None
    ) -> Violation:
        rule = self._rule
        codes = ("expected-not-advertised", "expected-advertised") if peer else ("expected-no-route", "expected-route")
        prefixes = tuple(dict.fromkeys(map(prefix_of, routes))) or (str(parse_range(rule.prefix).network),)
        nodes, advice = (self._node, *filter(None, [peer])), None if rule.present or rule.is_evpn else _NARROW
        return Violation(
            Finding(codes[rule.present], Severity.FAILURE, nodes, message, advice=advice, prefixes=prefixes), asked
        )
