"""`expectations`: what the lab file asserts about traffic and routes.

An expectation that cannot be judged is an error, never a pass. One about traffic covers every address of its source
and of its destination.
"""

from collections.abc import Iterator
from dataclasses import replace
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from ..analysis.cabling import Cabling
from ..analysis.endpoints import DerivedEndpoint, traffic_endpoints
from ..analysis.forwarding.fib import FibEntry
from ..analysis.forwarding.flow import Disposition, Dispositions, Reason, follow
from ..analysis.frr.bandwidth import same_bandwidth
from ..analysis.frr.config import aliases_of, shown_name, unclear_name, without_aliases
from ..analysis.frr.down_sessions import DownSessions, carries, why_down
from ..analysis.frr.routers import advertised, bgp_of, config_of, held_paths, local_preference, router_of, spellings
from ..analysis.frr.sessions import Session
from ..analysis.intent.addresses import host_addresses, is_management, kernel_addresses, parse_addresses
from ..common.text import counted, listed, percent
from ..common.units import format_speed
from ..model.bgp import BgpPath
from ..model.expectation import Advertises, Expectation, HasRoute, Reach, Split
from ..model.fabric import NodeKind, Port
from ..model.kernel import MANAGEMENT_INTERFACE, HopGroup
from ..model.result import Finding, Severity, Trace
from . import registry
from .causes.routes import explain
from .context import CannotJudge, StepContext, Verdict

_CODES = (
    "expected-reachable", "expected-unreachable", "expected-split", "expected-route", "expected-no-route",
    "expected-advertised", "expected-not-advertised", "expectation-not-judged",
)  # fmt: skip
_ROUNDING = 1e-9
# A node that has the address answers, even where the address is meant to be another's.
_ARRIVALS = (Reason.DELIVERED, Reason.MISDELIVERED)
# Routing delivered the traffic, but the lab has no host at that address.
_UNANSWERED = (Reason.NO_NEIGHBOR, Reason.LEFT_LAB)


@registry.check("expectations", codes=_CODES)
def check(context: StepContext) -> Verdict:
    expectations = context.record.step.expectations
    findings = tuple(finding for each in expectations if (finding := _judge(context, each)))
    met = f"{len(expectations) - len(findings)} of {counted(len(expectations), 'expectation')} met"
    return Verdict(len(expectations), met if expectations else "nothing is expected of this step", findings)


def _judge(context: StepContext, expectation: Expectation) -> Finding | None:
    try:
        match expectation:
            case Reach():
                return reach(context, expectation)
            case Split():
                return split(context, expectation)
            case HasRoute():
                return _has_route(context, expectation)
            case Advertises():
                return _advertises(context, expectation)
    except CannotJudge as reason:
        node = expectation.source if isinstance(expectation, Reach | Split) else expectation.node
        message = f"a {expectation.kind} expectation on {node} could not be judged"
        return Finding("expectation-not-judged", Severity.ERROR, (node,), message, cause=str(reason))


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


class _Traffic(NamedTuple):
    prefix: str
    address: str
    """One address that represents its address class within the prefix."""
    shares: Dispositions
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
    accidental = AccidentalLosses(context)
    for each in traffic:
        for disposition in each.shares:
            if accident := accidental.explain(disposition, each.address):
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
        if not any(disposition.reason in (*_ARRIVALS, *_UNANSWERED) for disposition in each.shares):
            raise CannotJudge(f"none of the traffic from {wanted.source} to {each.address} arrives")
    return None


def _lost(context: StepContext, wanted: Reach, traffic: list[_Traffic]) -> Finding | None:
    if not (losing := [each for each in traffic if each.trace.looped + sum(each.trace.dropped.values()) > 0]):
        return None
    source, address, trace = wanted.source, losing[0].address, losing[0].trace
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
        locations=cause.locations if cause else (),
        prefixes=_prefixes(losing),
        share=lost,
    )


def _arrived(wanted: Reach, traffic: list[_Traffic]) -> Finding | None:
    if not (leaks := [each for each in traffic if _arriving(each.shares) > 0]):
        return None
    source, first, share = wanted.source, leaks[0], _arriving(leaks[0].shares)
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


def _arriving(shares: Dispositions) -> float:
    return sum(share for disposition, share in shares.items() if disposition.reason in _ARRIVALS)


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
        if share := each.trace.unknown:
            raise CannotJudge(f"{percent(share)} of the traffic to {each.address} meets something not modelled")


def _has_route(context: StepContext, wanted: HasRoute) -> Finding | None:
    node, prefix = wanted.node, wanted.prefix
    if protocols := _other_protocols(context, wanted):
        message = f"{node} should not have that route to {prefix}, but has it from {listed(protocols)}"
        return (
            None
            if wanted.present
            else Finding("expected-no-route", Severity.FAILURE, (node,), message, prefixes=(prefix,))
        )
    if not _runs_no_bgp(context, wanted):
        _require_bgp(context, node)
    paths = [path for path in held_paths(context.snapshot, node, prefix) if path.valid or path.neighbor]
    differences = [(path, list(_differences(context, wanted, path))) for path in paths]
    if not wanted.present:
        if senders := [_sender(context, node, path) for path, different in differences if not different]:
            message = f"{node} should not have that route to {prefix}, but has it from {listed(senders)}"
            return Finding("expected-no-route", Severity.FAILURE, (node,), message, prefixes=(prefix,))
        if wanted.via and not _could_send(context, wanted.via, node):
            raise CannotJudge(f"{wanted.via} is not a neighbour of {node}, so no route could come from it")
        _require_could_receive(context, wanted)
        return None
    if any(path.valid and not different for path, different in differences):
        return None
    if paths:
        path, different = min(differences, key=lambda each: len(each[1]))
        nearest = f"the nearest, from {_sender(context, node, path)}, has {listed(different) or 'no usable next hop'}"
        message = f"{node} has no path to {prefix} as expected: {nearest}"
        return Finding("expected-route", Severity.FAILURE, (node,), message, prefixes=(prefix,))
    root = explain(context, node, prefix)
    cause, advice = (root.cause, root.advice) if root else (None, None)
    message = f"{node} should have a route to {prefix}, and has none"
    return Finding("expected-route", Severity.FAILURE, (node,), message, (), cause, advice, (prefix,))


def _require_could_receive(context: StepContext, wanted: HasRoute) -> None:
    """`no_route` tests policy only if some neighbour could have sent the route."""
    down, family = DownSessions(context.snapshot, context.baseline, context.sessions), _family(wanted.prefix)
    sessions = [each for each in context.sessions[wanted.node].values() if wanted.via in (None, each.peer)]
    sessions = [each for each in sessions if family in each.neighbor.families]
    if sessions and all(down.was_never_up(each, family) for each in sessions):
        raise CannotJudge(f"{why_down(sessions[0], family)}, so no route could come over it")
    if obstacle := down.before_prefix(wanted.via or wanted.node, wanted.prefix):
        raise CannotJudge(f"{obstacle}, so {wanted.prefix} could not come to {wanted.node} whatever the policy")


def _family(prefix: str) -> int:
    return 6 if ":" in prefix else 4


def _could_send(context: StepContext, sender: str, node: str) -> bool:
    peers = {node, *(session.peer for session in context.sessions[node].values())}
    return sender in peers or bool(_interfaces_towards(context, node, sender))


def _differences(context: StepContext, wanted: HasRoute, path: BgpPath) -> Iterator[str]:
    for name, expected, found in (
        ("neighbour", wanted.via, _sender(context, wanted.node, path)),
        ("AS path", wanted.as_path, path.as_path),
        ("local preference", wanted.local_preference, local_preference(path)),
        ("MED", wanted.med, path.med or 0),
    ):
        if expected is not None and expected != found:
            yield f"{name} {found}, not {expected}"
    aliases = aliases_of(config_of(context.snapshot, wanted.node))
    if alias := unclear_name(path.communities, aliases, wanted.communities):
        raise CannotJudge(f"{wanted.node} shows a community as {alias}, and its config does not settle which that is")
    held = without_aliases(path.communities, aliases)
    if missing := [community for community in wanted.communities if shown_name(community) not in held]:
        yield f"no community {listed(missing)}"
    scale = context.intent.ucmp.scale
    if wanted.bandwidth is not None and path.bandwidth is None:
        yield "no link bandwidth"
    elif wanted.bandwidth is not None and not same_bandwidth(wanted.bandwidth / scale, path.bandwidth or 0):
        yield f"bandwidth {format_speed((path.bandwidth or 0) * scale)}, not {format_speed(wanted.bandwidth)}"


def _sender(context: StepContext, node: str, path: BgpPath) -> str:
    session = context.sessions[node].get(path.neighbor or "")
    return (session.peer or session.neighbor.name) if session else node


def _advertises(context: StepContext, wanted: Advertises) -> Finding | None:
    node, prefix = wanted.node, wanted.prefix
    _require_bgp(context, node)
    sessions = [session for session in context.sessions[node].values() if session.peer == wanted.to]
    if not sessions:
        raise CannotJudge(f"{node} has no BGP session with {wanted.to}")
    sent = any(each in advertised(context.snapshot, session) for session in sessions for each in spellings(prefix))
    if not sent and not wanted.present:
        _require_could_send(context, wanted, sessions)
    if sent == wanted.present:
        return None
    if not wanted.present:
        message = f"{node} should not advertise {prefix} to {wanted.to}, but does"
        return Finding("expected-not-advertised", Severity.FAILURE, (node, wanted.to), message, prefixes=(prefix,))
    message = f"{node} should advertise {prefix} to {wanted.to}, but does not"
    cause = None if any(session.neighbor.established for session in sessions) else "their session is down"
    return Finding("expected-advertised", Severity.FAILURE, (node, wanted.to), message, (), cause, prefixes=(prefix,))


def _require_could_send(context: StepContext, wanted: Advertises, sessions: list[Session]) -> None:
    """`not_advertised` tests policy only if the router could have had the route, and could have sent it."""
    down, family = DownSessions(context.snapshot, context.baseline, context.sessions), _family(wanted.prefix)
    idle = [each for each in sessions if down.is_idle(each, family)]
    if idle and not any(carries(each, family) for each in sessions):
        raise CannotJudge(f"{why_down(idle[0], family)}, so nothing could be sent over it")
    if obstacle := down.before_prefix(wanted.node, wanted.prefix):
        raise CannotJudge(f"{obstacle}, so {wanted.node} has no route to {wanted.prefix} to keep back")


def _require_bgp(context: StepContext, node: str) -> None:
    if not bgp_of(context.snapshot, node):
        raise CannotJudge(f"{node} has no BGP table to look in")


def _names_bgp_attributes(wanted: HasRoute) -> bool:
    return replace(wanted, via=None) != HasRoute(wanted.node, wanted.prefix, wanted.present)


def _other_protocols(context: StepContext, wanted: HasRoute) -> list[str]:
    """The protocols other than BGP that have a matching route in the kernel."""
    state = context.snapshot.nodes.get(wanted.node)
    if not state or _names_bgp_attributes(wanted):
        return []
    return [
        group.protocol
        for prefix in spellings(wanted.prefix)
        for group in state.kernel.routes_to(prefix)
        if group.protocol != "bgp"
        if wanted.via is None or _leads_to(context, wanted.node, group, wanted.via)
    ]


def _leads_to(context: StepContext, node: str, group: HopGroup, via: str) -> bool:
    """Whether a next hop is one of the neighbour's addresses, or an interface towards it."""
    far = context.snapshot.nodes.get(via)
    held = {a.partition("/")[0] for each in far.kernel.interfaces.values() for a in each.addresses} if far else ()
    towards = () if group.protocol == "kernel" else _interfaces_towards(context, node, via)
    return any(hop.gateway in held if hop.gateway else hop.interface in towards for hop in group.hops)


def _interfaces_towards(context: StepContext, node: str, other: str) -> list[str]:
    """The node's interfaces that are cabled to the other node, directly or through bridges."""
    cabling = Cabling(context.intent.fabric, context.snapshot.conditions)
    ports = context.intent.fabric.ports_of[node]
    return [port.interface for port in ports if any(far.node == other for far in cabling.segment(port))]


def _runs_no_bgp(context: StepContext, wanted: HasRoute) -> bool:
    """Whether the kernel's table is all there is to look in."""
    router = router_of(context.snapshot, wanted.node)
    return (
        bool(router)
        and not config_of(context.snapshot, wanted.node).bgp.statements
        and not _names_bgp_attributes(wanted)
    )
