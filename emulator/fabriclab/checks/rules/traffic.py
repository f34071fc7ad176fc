"""`reachable`, `unreachable` and `split`. Each covers every address of its source and of its destination."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from ipaddress import ip_address, ip_network

from ...analysis.endpoints import DerivedEndpoint, traffic_endpoints
from ...analysis.forwarding.fib import FibEntry
from ...analysis.forwarding.flow import Disposition, Dispositions, Flow, Hop, Reason
from ...analysis.forwarding.paths import follow, path_to
from ...analysis.forwarding.prefixes import parse_address, parse_network
from ...analysis.frr.down_sessions import DownSessions
from ...analysis.intent.addresses import host_addresses, is_management, kernel_addresses, parse_addresses
from ...analysis.targets import is_pattern, matching
from ...common.text import listed, percent
from ...model.expectation import Reach, Split
from ...model.fabric import NodeKind, Port
from ...model.kernel import MANAGEMENT_INTERFACE
from ...model.result import Finding, Severity, Trace
from ..context import CannotJudge, StepContext
from .scope import Case, Question, Scope, Violation

_FLOWS_KEPT = 1024
_ROUNDING = 1e-9
# A node that has the address answers, even where the address is meant to be another's.
_ARRIVALS = (Reason.DELIVERED, Reason.MISDELIVERED)
# Routing delivered the traffic, but the lab has no host at that address.
_UNANSWERED = (Reason.NO_NEIGHBOR, Reason.LEFT_LAB)


class AccidentalLosses:
    """Finds traffic that is lost to a gap in the lab, such as a missing host, and not stopped by routing policy."""

    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._down = DownSessions(context.snapshot, context.baseline, context.sessions)

    def explain(self, disposition: Disposition, address: str) -> str | None:
        node, conditions = disposition.node, self._context.snapshot.conditions
        if disposition.reason in (Reason.NO_ROUTE, Reason.LEFT_LAB) and (
            router := self._unused_gateway(disposition, address)
        ):
            return f"{node} has no route through {router}, so its traffic for {address} never comes to a router"
        match disposition.reason:
            case Reason.NO_NEIGHBOR:
                unanswered = "neighbour discovery" if ":" in address else "ARP"
                return f"{node} routes the traffic for {address} on, and only unanswered {unanswered} stops it"
            case Reason.LEFT_LAB if not self._leaves_by_management(node, address):
                return f"nothing stops the traffic: {disposition.detail}"
            case Reason.LINK_DOWN if not (conditions.down or conditions.powered_off):
                return f"routing takes the traffic to {node}, where it is lost only because {disposition.detail}"
            case Reason.NO_ROUTE | Reason.DISCARD_ROUTE if not self._is_discarded_by_hand(disposition, address):
                obstacle = self._down.before_address(node, address)
                return obstacle and f"{obstacle}, so {node} could learn no route to {address}"
        return None

    def _unused_gateway(self, disposition: Disposition, address: str) -> str | None:
        """A router on the subnet of a host that has no gateway at all in the address's family."""
        host, fabric, forwarding = disposition.node, self._context.intent.fabric, self._context.forwarding
        if fabric.nodes[host].kind is not NodeKind.HOST:
            return None
        state, version = self._context.snapshot.nodes[host], ip_address(address).version
        hops = (
            hop
            for table in state.kernel.tables.values()
            for prefix, group in table.routes()
            if (":" in prefix) == (version == 6)
            for hop in group.hops
        )
        if any(hop.gateway and not is_management(Port(host, hop.interface), fabric) for hop in hops):
            return None
        routers = (
            each.node
            for interface, own in kernel_addresses(host, state, fabric)
            if own.version == version
            for each in forwarding.layer2.segment(host, interface).neighbors
            if fabric.nodes[each.node].kind is NodeKind.ROUTER
            for held in parse_addresses(forwarding.interfaces[each.node][each.interface].addresses)
            if held.ip in own.network
        )
        return next(routers, None)

    def _is_discarded_by_hand(self, disposition: Disposition, address: str) -> bool:
        """Whether a discard route drops the traffic, and would still do so if the route were learned."""
        origin = self._down.originated_for(address)
        is_discard = disposition.reason is Reason.DISCARD_ROUTE
        return is_discard and origin is not None and ip_network(disposition.detail).prefixlen >= origin.prefixlen

    def _leaves_by_management(self, node: str, address: str) -> bool:
        """Whether the traffic takes the container's management route, which counts as having no route."""
        forwarding = self._context.forwarding
        route = forwarding.fibs[node].look_up(forwarding.plan.tree.class_of(ip_address(address)), "", frozenset())
        return isinstance(route, FibEntry) and all(hop.interface == MANAGEMENT_INTERFACE for hop in route.group.hops)


@dataclass
class _Traffic:
    prefix: str
    address: str
    """One address that represents its address class within the prefix."""
    flow: Flow
    origin: Hop

    @property
    def shares(self) -> Dispositions:
        return self.flow.dispositions(self.origin)

    @cached_property
    def trace(self) -> Trace:
        return follow(self.flow, self.origin)

    def share_of(self, *reasons: Reason) -> float:
        return sum(share for disposition, share in self.shares.items() if disposition.reason in reasons)


class TrafficRule:
    def __init__(self, scope: Scope, rule: Reach | Split) -> None:
        self._scope, self._context, self._rule = scope, scope.context, rule
        self._flow = lru_cache(_FLOWS_KEPT)(self._context.forwarding.flow)
        self._prefixes_of = cache(partial(_prefixes_of, self._context))
        self._accidental = AccidentalLosses(self._context)
        self._is_excused = cache(self._has_lost_owner)

    def cases(self) -> Iterator[Case]:
        """Every matching source with every matching destination, but for a node with itself."""
        scope, rule = self._scope, self._rule
        homes = {each.name: each.node for each in self._context.intent.endpoints or ()}
        homes = {name: name for name in scope.fabric.nodes} | homes
        sources = self._ends(rule.source, {name: name for name in scope.fabric.nodes})
        is_named = is_pattern(rule.destination) or rule.destination in homes
        has_pattern = is_pattern(rule.source) or is_pattern(rule.destination)
        for destination in self._ends(rule.destination, homes) if is_named else [rule.destination]:
            for source in sources:
                if has_pattern and homes.get(destination) == source:
                    continue
                if self._keeps_an_owner(source, destination):
                    yield Case(source, partial(self._judge, source, destination), destination)

    def _ends(self, pattern: str, homes: dict[str, str]) -> list[str]:
        scope, names = self._scope, matching(pattern, homes)
        if is_pattern(pattern):
            names = [name for name in names if scope.kind(homes[name]) is not NodeKind.BRIDGE]
        return [name for name in names if not (scope.excuses(pattern, self._rule) and scope.is_gone(homes[name]))]

    @cached_property
    def _is_under_fault(self) -> bool:
        """Whether this is a standing rule, met here under other faults than at the baseline."""
        now, start = self._scope.conditions, self._context.baseline.conditions
        faults = ((each.powered_off, each.down, each.drops, each.crashed) for each in (now, start))
        return self._rule.always and len(set(faults)) > 1

    def _keeps_an_owner(self, source: str, destination: str) -> bool:
        if not self._is_under_fault:
            return True
        try:
            return bool(self._traffic(source, destination))
        except CannotJudge:
            return True

    def _has_lost_owner(self, address: str) -> bool:
        """Whether a fault has removed every node that had the address, or else the longest prefix around it."""
        parsed, scope = parse_address(address), self._scope
        for length in range(parsed.max_prefixlen, -1, -1):
            prefix = str(ip_network((parsed, length), strict=False))
            if owners := self._owners.get(prefix):
                return all(scope.is_gone(node) or scope.is_unplugged(node, prefix) for node in owners)
            if scope.sources(prefix) and not scope.has_lost_origin(prefix):
                break
        return False

    @cached_property
    def _owners(self) -> dict[str, set[str]]:
        context = self._context
        owned = [(each.node, prefix) for each in context.endpoints for prefix in each.prefixes]
        owned += ((name, prefix) for name in context.baseline.nodes for prefix in _addresses_of(context, name))
        owned += ((each.injector, each.prefix) for each in context.baseline.conditions.announcements)
        owners: dict[str, set[str]] = {}
        for node, prefix in owned:
            owners.setdefault(str(parse_network(prefix)), set()).add(node)
        return owners

    def _judge(self, source: str, destination: str) -> Violation | None:
        rule = self._rule
        if isinstance(rule, Split):
            return self._split(rule, source, destination)
        if source in self._scope.conditions.powered_off:
            message = f"{source} should reach {destination}, but is powered off"
            off = Violation(Finding("expected-reachable", Severity.FAILURE, (source,), message))
            return off if rule.reachable else None
        traffic = self._traffic(source, destination)
        violation = (_lost if rule.reachable else _arrived)(source, destination, traffic)
        if not violation:
            _require_modelled(traffic)
        # The baseline has shown that policy stops the traffic. A fault may well stop it sooner.
        if not violation and not rule.reachable and not self._is_under_fault:
            self._require_stopped(source, traffic)
        return violation

    def _require_stopped(self, source: str, traffic: list[_Traffic]) -> None:
        for each in traffic:
            for disposition in each.shares:
                if accident := self._accidental.explain(disposition, each.address):
                    raise CannotJudge(accident)
        if self._scope.kind(source) is NodeKind.HOST:
            families = {":" in prefix for prefix in (*self._prefixes_of(source), *_addresses_of(self._context, source))}
            if families.isdisjoint(":" in each.address for each in traffic):
                raise CannotJudge(f"{source} has no address from which to send to {traffic[0].address}")

    def _split(self, rule: Split, source: str, destination: str) -> Violation | None:
        traffic, scope = self._traffic(source, destination), self._scope
        _require_modelled(traffic)
        # A node that is named outright keeps its own share, whichever pattern also matches it.
        shares = {
            node: rule.shares[pattern]
            for pattern in sorted(rule.shares, key=is_pattern, reverse=True)
            for node in matching(pattern, scope.fabric.nodes)
            if not (scope.excuses(pattern, rule) and scope.is_gone(node))
        }
        if not shares:
            raise CannotJudge("no node is left whose share is given")
        if skewed := [
            (each, wrong) for each in traffic if (wrong := _wrong_shares(shares, rule.tolerance, each.trace))
        ]:
            first, wrong = skewed[0]
            message = f"of the traffic from {source} to {first.address}, {listed(wrong.values())}"
            prefixes = _prefixes([each for each, _ in skewed])
            finding = Finding("expected-split", Severity.FAILURE, (source, *wrong), message, prefixes=prefixes)
            carriers = tuple(node for node, share in first.trace.nodes.items() if share)
            bypassed = (node for node in wrong if node not in carriers)
            return Violation(finding, tuple(Question(node, first.address, carriers=carriers) for node in bypassed))
        if not any(each.trace.links for each in traffic):
            raise CannotJudge(f"no traffic to {destination} leaves {source}")
        for each in traffic:
            if not any(disposition.reason in (*_ARRIVALS, *_UNANSWERED) for disposition in each.shares):
                raise CannotJudge(f"none of the traffic from {source} to {each.address} arrives")
        return None

    def _traffic(self, source: str, destination: str) -> list[_Traffic]:
        if source not in self._context.snapshot.nodes:
            raise CannotJudge(f"{source} is off or was not observed")
        try:
            prefixes = [str(ip_network(destination, strict=False))]
        except ValueError:
            families = {":" in prefix for prefix in self._prefixes_of(source)} or {False, True}
            prefixes = [prefix for prefix in self._prefixes_of(destination) if (":" in prefix) in families]
        if not prefixes:
            raise CannotJudge(f"{destination} has no address in a family that {source} has")
        forwarding = self._context.forwarding
        return [
            _Traffic(prefix, address, flow, forwarding.origin(source))
            for prefix in prefixes
            for address, flow in forwarding.flows(source, prefix, self._flow)
            if not (self._is_under_fault and self._is_excused(address))
        ]


def _lost(source: str, destination: str, traffic: list[_Traffic]) -> Violation | None:
    if not (losing := [each for each in traffic if any(end.lost and share for end, share in each.shares.items())]):
        return None
    address, ends = losing[0].address, {end: share for end, share in losing[0].shares.items() if end.lost}
    lost, dropping = sum(ends.values()), dict.fromkeys(end.node for end in ends if end.reason is not Reason.LOOPED)
    where = f"is dropped at {listed(dropping)}" if dropping else "loops"
    finding = Finding(
        "expected-reachable",
        Severity.FAILURE,
        (source, *(node for node in dropping if node != source)),
        f"{source} should reach {destination}, but {percent(lost)} of its traffic to {address} {where}",
        prefixes=_prefixes(losing),
        share=lost,
    )
    return Violation(finding, tuple(Question(node, address, is_traffic=True) for node in dropping))


def _arrived(source: str, destination: str, traffic: list[_Traffic]) -> Violation | None:
    if not (leaks := [each for each in traffic if each.share_of(*_ARRIVALS) > 0]):
        return None
    first, share = leaks[0], leaks[0].share_of(*_ARRIVALS)
    arrives = f"{percent(share)} of its traffic to {first.address} arrives"
    finding = Finding(
        "expected-unreachable",
        Severity.FAILURE,
        (source,),
        f"{source} should not reach {destination}, but {arrives}",
        path_to(first.flow, first.origin, next(end for end in first.shares if end.reason in _ARRIVALS)),
        prefixes=_prefixes(leaks),
        share=share,
    )
    return Violation(finding)


def _wrong_shares(shares: dict[str, float], tolerance: float, trace: Trace) -> dict[str, str]:
    return {
        node: f"{node} carries {percent(trace.nodes.get(node, 0))} in place of {percent(share)}"
        for node, share in shares.items()
        if abs(trace.nodes.get(node, 0) - share) > tolerance + _ROUNDING
    }


def _prefixes(traffic: list[_Traffic]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.prefix for each in traffic))


def _prefixes_of(context: StepContext, name: str) -> list[str]:
    """The prefixes that a name means: an endpoint's, or else a node's endpoints', or else the node's addresses."""
    candidates = traffic_endpoints(context.intent, context.endpoints)
    named = [each for each in candidates if each.name == name] or [each for each in candidates if each.node == name]
    prefixes, own = [prefix for endpoint in named for prefix in endpoint.prefixes], _addresses_of(context, name)
    if any(isinstance(each, DerivedEndpoint) for each in named):
        # A router originates its racks' subnets, but its name means only its own addresses in them.
        return [each for each in own if any(_holds(prefix, each) for prefix in prefixes)] or prefixes
    return prefixes or own


def _holds(prefix: str, address: str) -> bool:
    network = ip_network(prefix)
    return network.prefixlen > 0 and ip_network(address).network_address in network


def _addresses_of(context: StepContext, name: str) -> list[str]:
    state = context.baseline.nodes.get(name)
    addresses = host_addresses(name, state, context.intent.fabric) if state else []
    return [str(ip_network(address.ip)) for address in addresses]


def _require_modelled(traffic: list[_Traffic]) -> None:
    for each in traffic:
        if share := each.share_of(Reason.UNKNOWN):
            raise CannotJudge(f"{percent(share)} of the traffic to {each.address} meets something not modelled")
