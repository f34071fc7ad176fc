"""Expectations about where traffic goes: from every address of the source, to every address of the destination."""

from ipaddress import ip_address, ip_network
from typing import NamedTuple

from ..analysis.endpoints import DerivedEndpoint, traffic_endpoints
from ..analysis.forwarding.fib import FibEntry
from ..analysis.forwarding.flow import Disposition, Dispositions, Reason, follow
from ..analysis.frr.down_sessions import DownSessions
from ..analysis.intent.addresses import host_addresses, is_management, kernel_addresses, parse_addresses
from ..common.text import listed, percent
from ..model.expectation import Reach, Split
from ..model.fabric import NodeKind, Port
from ..model.kernel import MANAGEMENT_INTERFACE
from ..model.result import Finding, Severity, Trace
from .base import CannotJudge, StepContext
from .causes.missing_route import explain

_ROUNDING = 1e-9
# A node that has the address answers, even where the address is meant to be another's.
_ARRIVALS = (Reason.DELIVERED, Reason.MISDELIVERED)
# Routing has done its part, and the lab has nobody there.
_UNANSWERED = (Reason.NO_NEIGHBOR, Reason.LEFT_LAB)


class Accidents:
    """Losses that keep traffic from its destination in this lab, and would not in the network that it stands for."""

    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._down = DownSessions(context.snapshot, context.baseline, context.sessions)

    def explain(self, outcome: Disposition, address: str) -> str | None:
        conditions = self._context.snapshot.conditions
        if outcome.reason in (Reason.NO_ROUTE, Reason.LEFT_LAB) and (router := self._unused_gateway(outcome, address)):
            return f"{outcome.node} has no route through {router}, so its traffic for {address} never comes to a router"
        match outcome.reason:
            case Reason.NO_NEIGHBOR:
                unanswered = "neighbour discovery" if ":" in address else "ARP"
                return f"{outcome.node} routes the traffic for {address} on, and only unanswered {unanswered} stops it"
            case Reason.LEFT_LAB if not self._leaves_by_management(outcome.node, address):
                return f"nothing stops the traffic: {outcome.detail}"
            case Reason.LINK_DOWN if not (conditions.down or conditions.powered_off):
                return f"routing takes the traffic to {outcome.node}, where it is lost only because {outcome.detail}"
            case Reason.NO_ROUTE | Reason.DISCARD_ROUTE if not self._is_discarded_by_hand(outcome, address):
                obstacle = self._down.before_address(outcome.node, address)
                return obstacle and f"{obstacle}, so {outcome.node} could learn no route to {address}"
        return None

    def _unused_gateway(self, outcome: Disposition, address: str) -> str | None:
        """A router on the subnet of a host that has no gateway at all in the address's family."""
        host, fabric, forwarding = outcome.node, self._context.intent.fabric, self._context.forwarding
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

    def _is_discarded_by_hand(self, outcome: Disposition, address: str) -> bool:
        """By a discard route that a learned one would not override."""
        origin = self._down.originated_for(address)
        is_discard = outcome.reason is Reason.DISCARD_ROUTE
        return is_discard and origin is not None and ip_network(outcome.detail).prefixlen >= origin.prefixlen

    def _leaves_by_management(self, node: str, address: str) -> bool:
        """A container's default route, which stands for having none."""
        forwarding = self._context.forwarding
        route = forwarding.fibs[node].look_up(forwarding.plan.tree.class_of(ip_address(address)), "", frozenset())
        return isinstance(route, FibEntry) and all(hop.interface == MANAGEMENT_INTERFACE for hop in route.group.hops)


class _Traffic(NamedTuple):
    prefix: str
    address: str
    """It stands for its class of addresses in the prefix."""
    fate: Dispositions
    trace: Trace


def reach(context: StepContext, wanted: Reach) -> Finding | None:
    if wanted.source in context.snapshot.conditions.powered_off:
        message = f"{wanted.source} should reach {wanted.destination}, but is powered off"
        return Finding("expected-reachable", Severity.FAILURE, (wanted.source,), message) if wanted.reachable else None
    traffic = _traffic(context, wanted.source, wanted.destination)
    finding = _lost(context, wanted, traffic) if wanted.reachable else _arrived(wanted, traffic)
    if not finding:
        _require_modelled(traffic)
    if not finding and not wanted.reachable:
        _require_stopped(context, wanted.source, traffic)
    return finding


def _require_stopped(context: StepContext, source: str, traffic: list[_Traffic]) -> None:
    accidents = Accidents(context)
    for each in traffic:
        for outcome in each.fate:
            if accident := accidents.explain(outcome, each.address):
                raise CannotJudge(accident)
    families = {":" in prefix for prefix in (*_prefixes_of(context, source), *_addresses_of(context, source))}
    if context.intent.fabric.nodes[source].kind is NodeKind.HOST and families.isdisjoint(
        ":" in each.address for each in traffic
    ):
        raise CannotJudge(f"{source} has no address from which to send to {traffic[0].address}")


def split(context: StepContext, wanted: Split) -> Finding | None:
    traffic = _traffic(context, wanted.source, wanted.destination)
    _require_modelled(traffic)
    if skewed := [(each, wrong) for each in traffic if (wrong := _wrong_shares(wanted, each.trace))]:
        first, wrong = skewed[0]
        message = f"of the traffic from {wanted.source} to {first.address}, {listed(wrong.values())}"
        prefixes = _prefixes([each for each, _ in skewed])
        return Finding("expected-split", Severity.FAILURE, (wanted.source, *wrong), message, prefixes=prefixes)
    if not any(each.trace.links for each in traffic):
        raise CannotJudge(f"no traffic to {wanted.destination} leaves {wanted.source}")
    for each in traffic:
        if not any(outcome.reason in (*_ARRIVALS, *_UNANSWERED) for outcome in each.fate):
            raise CannotJudge(f"none of the traffic from {wanted.source} to {each.address} arrives")
    return None


def _lost(context: StepContext, wanted: Reach, traffic: list[_Traffic]) -> Finding | None:
    if not (hurt := [each for each in traffic if each.trace.looped + sum(each.trace.dropped.values()) > 0]):
        return None
    source, address, trace = wanted.source, hurt[0].address, hurt[0].trace
    lost = trace.looped + sum(trace.dropped.values())
    where = f"is dropped at {listed(trace.dropped)}" if trace.dropped else "loops"
    cause = next(filter(None, (explain(context, node, address) for node in trace.dropped)), None)
    return Finding(
        "expected-reachable",
        Severity.FAILURE,
        (source, *(node for node in trace.dropped if node != source)),
        f"{source} should reach {wanted.destination}, but {percent(lost)} of its traffic to {address} {where}",
        cause=cause.cause if cause else None,
        advice=cause.advice if cause else None,
        prefixes=_prefixes(hurt),
        share=lost,
    )


def _arrived(wanted: Reach, traffic: list[_Traffic]) -> Finding | None:
    if not (leaks := [each for each in traffic if _arriving(each.fate) > 0]):
        return None
    source, first, share = wanted.source, leaks[0], _arriving(leaks[0].fate)
    arrives = f"{percent(share)} of its traffic to {first.address} arrives"
    return Finding(
        "expected-unreachable",
        Severity.FAILURE,
        (source,),
        f"{source} should not reach {wanted.destination}, but {arrives}",
        next((path.nodes for path in first.trace.paths if path.outcome in _ARRIVALS), ()),
        prefixes=_prefixes(leaks),
        share=share,
    )


def _arriving(fate: Dispositions) -> float:
    return sum(share for outcome, share in fate.items() if outcome.reason in _ARRIVALS)


def _wrong_shares(wanted: Split, trace: Trace) -> dict[str, str]:
    return {
        node: f"{node} carries {percent(trace.nodes.get(node, 0))} in place of {percent(share)}"
        for node, share in wanted.shares.items()
        if abs(trace.nodes.get(node, 0) - share) > wanted.tolerance + _ROUNDING
    }


def _prefixes(traffic: list[_Traffic]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.prefix for each in traffic))


def _traffic(context: StepContext, source: str, destination: str) -> list[_Traffic]:
    if source not in context.snapshot.nodes:
        raise CannotJudge(f"{source} is off or was not observed")
    try:
        prefixes = [str(ip_network(destination, strict=False))]
    except ValueError:
        families = {":" in prefix for prefix in _prefixes_of(context, source)} or {False, True}
        prefixes = [prefix for prefix in _prefixes_of(context, destination) if (":" in prefix) in families]
    if not prefixes:
        raise CannotJudge(f"{destination} has no address in a family that {source} has")
    origin = context.forwarding.origin(source)
    return [
        _Traffic(prefix, address, flow.dispositions(origin), follow(flow, origin))
        for prefix in prefixes
        for address, flow in context.forwarding.flows(source, prefix)
    ]


def _prefixes_of(context: StepContext, name: str) -> list[str]:
    """Of the endpoint with that name, or else of the node's endpoints, or else of the node's own addresses."""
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
        if share := each.trace.unknown:
            raise CannotJudge(f"{percent(share)} of the traffic to {each.address} meets something not modelled")
