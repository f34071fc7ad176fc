"""What firewall rules stop apart from RoCE: other services, ARP and neighbour discovery, and routing sessions.

These findings belong to the checks `black-holes` and `sessions`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from ..analysis.forwarding.control_traffic import (
    ROUTER_ADVERTISEMENT,
    Adjacency,
    ControlTraffic,
    Peers,
    Stops,
    family_of,
    packet,
)
from ..analysis.forwarding.firewall import Service, Traffic
from ..analysis.forwarding.flow import Disposition
from ..analysis.forwarding.header import Ends
from ..analysis.forwarding.plan import TrafficSource
from ..analysis.forwarding.prefixes import Address, parse_address
from ..analysis.forwarding.reachability import Undelivered, check_reachability
from ..analysis.frr.routers import config_of
from ..analysis.frr.sessions import BfdSession, Session, bfd_sessions, sessions
from ..common.text import counted, listed
from ..model.firewall import WITH_PORTS
from ..model.result import Finding, Severity
from .affected_traffic import group_traffic
from .causes.firewalls import by_rule, place_of
from .causes.peering import setting
from .context import Cause, StepContext

TRAFFIC_CODES = ("filtered", "tcp-filtered", "services-filtered", "arp-filtered")
SESSION_CODES = ("session-filtered", "session-opens-one-way", "unmodelled")

_BGP_PORT, _BFD_PORT, _MULTIHOP_BFD_PORT, _BFD_SOURCE_PORTS, _BFD_HOP_LIMIT = 179, 3784, 4784, (49152, 65535), 255
_LINK_LOCAL, _ALL_NODES = parse_address("fe80::"), parse_address("ff02::1")
_OSPF_GROUPS = {"OSPF": parse_address("224.0.0.5"), "OSPFv3": parse_address("ff02::5")}
_UNMODELLED = "test it yourself with `fabriclab exec`, and waive `unmodelled` for that node"

_Pair = tuple[TrafficSource, int]
_Rule = tuple[bool, str]
"""Whether a rule surely drops, and its text. Nodes that have the same rule share a finding."""


def filtered_traffic(context: StepContext) -> Iterator[Finding]:
    if context.forwarding.firewalls:
        yield from _other_services(context)
        yield from _unresolved_neighbors(context)


def _other_services(context: StepContext) -> Iterator[Finding]:
    """Services that a rule on the way drops between endpoints. What an endpoint itself refuses is its own affair."""
    roce, *others = context.forwarding.services
    # A rule that stops RoCE too is reported for that.
    known = {stop for each in context.reachability.undelivered for shares in each.by_source.values() for stop in shares}
    stopped = {service: list(_stopped(context, service, known)) for service in others}
    of_tcp = [each for service, each in stopped.items() if service.example("tcp")]
    dead: set[_Pair] = set()
    if of_tcp and all(of_tcp) and not roce.example("tcp"):
        dead = set.intersection(*({pair for each in listing for pair in _pairs(each)} for listing in of_tcp))
    without_tcp = [part for each in chain(*of_tcp) for part in _among(each, dead)] if dead else []
    named = group_traffic(context, without_tcp, lambda _, __, stop: _rule(context, stop))
    for affected in named.values():
        stops = list(affected.dispositions)
        message = f"TCP from {affected.senders} to {affected.receivers} {_fate(stops)} on every port"
        yield affected.finding(_cause(context, stops, "tcp-filtered", "TCP"), _severity(stops), message)
    services: dict[_Rule, list[str]] = defaultdict(list)
    for service, listing in stopped.items():
        for rule in {_rule(context, stop) for each in listing for shares in each.by_source.values() for stop in shares}:
            services[rule] += _names(service)
    for rule, affected in group_traffic(context, chain(*stopped.values()), lambda _, __, s: _rule(context, s)).items():
        if rule not in named:
            stops = list(affected.dispositions)
            cause = replace(_cause(context, stops, "", ""), code="services-filtered", advice=None)
            message = f"traffic from {affected.senders} to {affected.receivers} {_fate(stops)}"
            yield affected.finding(cause, Severity.WARNING, f"{message}, but only {listed(services[rule])}")


def _stopped(context: StepContext, service: Service, known: set[Disposition]) -> Iterator[Undelivered]:
    protocol, (port, _) = service.ports[0]
    packets = [Traffic(family, protocol=protocol, port=port) for family in ("ip", "ip6")]
    if not any(
        each.may_stop(one, in_transit=True) for each in context.forwarding.firewalls.values() for one in packets
    ):
        return
    sources = {
        family: [
            each._replace(header=each.header._replace(protocol=protocol, port=port, ends=Ends.IGNORED)) for each in own
        ]
        for family, own in context.forwarding.plan.sources.items()
    }
    for each in check_reachability(context.forwarding, sources).undelivered:
        by_source = {
            source: stops
            for source, shares in each.by_source.items()
            if (
                stops := {
                    stop: share for stop, share in shares.items() if stop not in known and place_of(context, stop)
                }
            )
        }
        if by_source:
            yield replace(each, by_source=by_source)


def _pairs(undelivered: Undelivered) -> Iterator[_Pair]:
    return ((_any_port(source), number) for source in undelivered.by_source for number in undelivered.classes)


def _any_port(source: TrafficSource) -> TrafficSource:
    return source._replace(header=source.header._replace(protocol="", port=0))


def _among(undelivered: Undelivered, pairs: set[_Pair]) -> Iterator[Undelivered]:
    for source, shares in undelivered.by_source.items():
        if classes := tuple(number for number in undelivered.classes if (_any_port(source), number) in pairs):
            yield replace(undelivered, classes=classes, by_source={source: shares})


def _names(service: Service) -> Iterator[str]:
    """Such as `tcp port 23`. Ranges that touch are joined."""
    spans: dict[str, list[list[int]]] = defaultdict(list)
    for protocol, (low, high) in service.ports:
        if spans[protocol] and spans[protocol][-1][1] == low - 1:
            spans[protocol][-1][1] = high
        else:
            spans[protocol].append([low, high])
    for protocol, own in spans.items():
        if protocol not in WITH_PORTS or own == [[1, 65535]]:
            yield f"IP protocol {protocol}" if protocol.isdigit() else protocol
        else:
            yield from (
                f"{protocol} port {low}" if low == high else f"{protocol} ports {low}-{high}" for low, high in own
            )


def unresolved_pairs(context: StepContext) -> dict[tuple[Disposition, str], list[tuple[str, str]]]:
    """For each rule that stops ARP or neighbour discovery, and that protocol: the pairs of nodes that need it."""
    control, hurt = context.shared(_control_traffic), defaultdict(list)
    for node, state in context.snapshot.nodes.items() if context.forwarding.firewalls else ():
        groups = (group for table in state.kernel.tables.values() for group in table.groups)
        gateways = {(hop.interface, hop.gateway) for group in groups for hop in group.hops}
        for adjacency, address, stops in control.unresolved(node, gateways):
            for stop in _worst(stops):
                hurt[stop, "ARP" if address.version == 4 else "neighbour discovery"].append((node, adjacency.far.node))
    return hurt


def _unresolved_neighbors(context: StepContext) -> Iterator[Finding]:
    hurt: dict[tuple[_Rule, str], list[tuple[Disposition, tuple[str, str]]]] = defaultdict(list)
    for (stop, protocol), pairs in context.shared(unresolved_pairs).items():
        hurt[_rule(context, stop), protocol] += [(stop, pair) for pair in pairs]
    for (_, protocol), found in hurt.items():
        stops, between = _stops_and_pairs(found)
        message = f"{protocol} between {between} {_fate(stops)}, so their traffic cannot last"
        yield _finding(_cause(context, stops, "arp-filtered", protocol), _severity(stops), message)


def blocked_sessions(context: StepContext) -> Iterator[Finding]:
    if not context.forwarding.firewalls:
        return
    hurt: dict[tuple[_Rule, str, bool], list[tuple[Disposition, tuple[str, str]]]] = defaultdict(list)
    for protocol, pair, stops, has_other_way in chain(_bgp(context), _bfd(context), _igps(context)):
        for stop in _worst(stops):
            hurt[_rule(context, stop), protocol, has_other_way].append((stop, pair))
    for (_, protocol, has_other_way), found in hurt.items():
        stops, between = _stops_and_pairs(found)
        cause = _cause(context, stops, "session-filtered", protocol)
        if has_other_way:
            message = f"BGP between {between} can be opened from one end only"
            yield _finding(replace(cause, code="session-opens-one-way"), Severity.WARNING, message)
        else:
            message = f"{protocol} between {between} {_fate(stops)}; a session that is up will not last, or come back"
            yield _finding(cause, _severity(stops), message)


_Blocked = tuple[str, tuple[str, str], Stops, bool]
"""A protocol, two nodes, what stops their packets, and whether the session can be opened from its other end."""


def _bgp(context: StepContext) -> Iterator[_Blocked]:
    control = context.shared(_control_traffic)
    suspects = (control.suspects(family, "tcp", _BGP_PORT) for family in ("ip", "ip6"))
    if not any((*suspects, control.resolution_suspects(6), control.suspects("ip6", "icmp", ROUTER_ADVERTISEMENT))):
        return
    listing = sessions(context.intent.fabric, context.snapshot, context.baseline, None)
    ends = {(each.node, each.vrf, each.neighbor.name): each for each in listing}
    for session in listing:
        neighbor, mirror = session.neighbor, session.mirror
        own = _address(mirror.address or mirror.name) if mirror else None
        if not (
            peers := _peers(context, session, own, _address(neighbor.address or neighbor.name), neighbor.interface)
        ):
            continue
        pair = peers.node, peers.peer
        if peers.link and peers.far.is_link_local and peers.far.version == 6:
            yield "neighbour discovery", pair, control.resolution(peers.link, peers.far), False
            if neighbor.interface:  # That is how FRR learns the neighbour's address.
                advertisement = packet("icmp", ROUTER_ADVERTISEMENT, peers.far, _ALL_NODES, "ip6")
                yield "IPv6 router advertisement", pair, control.across(peers.link.back, advertisement), False
        far_end = ends.get((peers.peer, peers.peer_vrf, mirror.name)) if mirror else None
        openers = [peers] * _opens(context, session) + [peers.back] * (not far_end or _opens(context, far_end))
        attempts = [_worst(control.connection(each, _BGP_PORT)) for each in openers]
        # One end that may be able to open the session leaves its fate in doubt.
        doubtful = [each for each in attempts if each and not each[0].lost]
        yield "BGP", pair, [*chain(*(doubtful or attempts))], not all(attempts)


def _opens(context: StepContext, end: Session) -> bool:
    is_dynamic = end.neighbor.name not in config_of(context.snapshot, end.node, end.vrf).neighbors
    return not (is_dynamic or setting(context, end, "passive"))


def _bfd(context: StepContext) -> Iterator[_Blocked]:
    control = context.shared(_control_traffic)
    ports = {False: _BFD_PORT, True: _MULTIHOP_BFD_PORT}
    if not any(control.suspects(family, "udp", port) for family in ("ip", "ip6") for port in ports.values()):
        return
    for session in bfd_sessions(context.intent.fabric, context.snapshot, context.baseline):
        end, mirror = session.end, session.mirror
        own = _address(end.local_address or (mirror.address if mirror else None))
        if peers := _peers(context, session, own, _address(end.address), end.interface):
            sent = peers.packet("udp", ports[end.multihop])._replace(
                own_ports=_BFD_SOURCE_PORTS, hop_limit=_BFD_HOP_LIMIT
            )
            yield "BFD", (peers.node, peers.peer), control.between(peers, sent), False


def _peers(
    context: StepContext, session: Session | BfdSession, own: Address | None, far: Address | None, interface: str | None
) -> Peers | None:
    """None for a session that need not be up. An address that the session does not give is that of its interface."""
    control, node, peer = context.shared(_control_traffic), session.node, session.peer
    if session.down_reason or not peer or peer == node or peer not in context.snapshot.nodes:
        return None
    if link := control.adjacency_to(node, session.vrf, peer, far, interface or ""):
        far = far or control.address_on(link.far, _LINK_LOCAL)
    if not far or (far.is_link_local and not link):
        return None
    if not own or own.version != far.version:
        own = control.address_on(link.near, far) if link else None
    own = own or next(iter(_addresses(context, node, far.version)), None)
    return Peers(node, session.vrf, own, peer, session.peer_vrf, far, link) if own else None


def _igps(context: StepContext) -> Iterator[_Blocked]:
    control, nodes = context.shared(_control_traffic), context.snapshot.nodes
    speaking = {
        (protocol, node, name)
        for node, state in nodes.items()
        for protocol, interfaces in (state.router.adjacencies.items() if state.router else ())
        for name in interfaces
        if name in state.kernel.interfaces
    }
    for protocol, node, name in sorted(speaking):
        for link in control.adjacencies(node, name):
            if (protocol, link.far.node, link.far.interface) in speaking:
                stops = [stop for each in _igp_packets(context, protocol, link) for stop in control.across(link, each)]
                yield protocol, (node, link.far.node), stops, False


def _igp_packets(context: StepContext, protocol: str, link: Adjacency) -> Iterator[Traffic]:
    """OSPF sends hellos to a group. Except on a point-to-point link, it sends its database to the neighbour itself."""
    if not (group := _OSPF_GROUPS.get(protocol)):
        yield Traffic("other")
        return
    like, control = group if group.version == 4 else _LINK_LOCAL, context.shared(_control_traffic)
    far = control.address_on(link.far, like)
    own = control.address_on(link.near, far or like)
    lines = config_of(context.snapshot, link.near.node).find("ip" if group.version == 4 else "ipv6")
    is_direct = any(each.within("interface", link.near.interface) and "point-to-point" in each.words for each in lines)
    for destination in (group,) if is_direct or not far else (group, far):
        yield packet("ospf", 0, own, destination, family_of(group))._replace(hop_limit=1)


def _addresses(context: StepContext, node: str, version: int) -> list[Address]:
    """For a peer that does not say which address it talks to: the node's own, with those on its loopback first."""
    interfaces = sorted(context.snapshot.nodes[node].kernel.interfaces.values(), key=lambda each: each.name != "lo")
    held = (parse_address(text.partition("/")[0]) for each in interfaces for text in each.addresses)
    return [each for each in held if each.version == version and not (each.is_loopback or each.is_link_local)]


def _address(text: str | None) -> Address | None:
    try:
        return parse_address(text) if text else None
    except ValueError:  # It is the name of an interface.
        return None


def _control_traffic(context: StepContext) -> ControlTraffic:
    return ControlTraffic(context.forwarding)


def _worst(stops: Stops) -> Stops:
    return list(dict.fromkeys([each for each in stops if each.lost] or stops))


def _rule(context: StepContext, stop: Disposition) -> _Rule:
    return stop.lost, str(place_of(context, stop))


def _fate(stops: Stops) -> str:
    return f"{'is' if stops[0].lost else 'may be'} dropped at {listed(sorted(each.node for each in stops))}"


def _severity(stops: Stops) -> Severity:
    return Severity.FAILURE if stops[0].lost else Severity.ERROR


def _stops_and_pairs(found: list[tuple[Disposition, tuple[str, str]]]) -> tuple[Stops, str]:
    first, *others = dict.fromkeys(tuple(sorted(pair)) for _, pair in found)
    between = " and ".join(first) + (f", and {counted(len(others), 'other pair')}," if others else "")
    return list(dict.fromkeys(stop for stop, _ in found)), between


def _cause(context: StepContext, stops: Stops, code: str, needed: str) -> Cause:
    """For one rule that several nodes may have. A line that they share is given once."""
    causes = [by_rule(context, stop, code, needed) for stop in sorted(stops)]
    nodes = tuple(dict.fromkeys(node for each in causes for node in each.nodes))
    lines = {(line.file, line.line): line for each in reversed(causes) for line in each.locations}
    text = causes[0].cause + (f"; the same goes for {listed(nodes[1:])}" if nodes[1:] else "")
    cause = replace(causes[0], cause=text, nodes=nodes, locations=tuple(reversed(lines.values())))
    return cause if stops[0].lost else replace(cause, code="unmodelled", advice=_UNMODELLED)


def _finding(cause: Cause, severity: Severity, message: str) -> Finding:
    return Finding(cause.code, severity, cause.nodes, message, (), cause.cause, cause.advice, locations=cause.locations)
