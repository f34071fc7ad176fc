"""Why a BGP session is down, or is up and carries nothing. Both ends of a session give the same cause."""

from collections.abc import Callable
from ipaddress import ip_address

from ...analysis.frr.config import parse_asn
from ...analysis.frr.routers import bgp_of, cite, config_of, router_of
from ...analysis.frr.sessions import Session
from ...analysis.intent.addresses import parse_addresses
from ...model.fabric import NodeKind, Port
from ...model.kernel import Interface
from ..context import Cause, StepContext


def why_down(context: StepContext, session: Session) -> Cause:
    ends = both_ends(context, session)
    for diagnose in _DIAGNOSES:
        for end in ends:
            if cause := diagnose(context, end):
                return cause
    nodes = tuple(sorted({session.node, session.peer or session.node}))
    reports = (
        f"{end.node} is in {end.neighbor.state} ({end.neighbor.last_reset or 'no reason given'})" for end in ends
    )
    advice = f"ask FRR: fabriclab exec LAB {ends[0].node} -- vtysh -c 'show bgp neighbors {ends[0].neighbor.name}'"
    return Cause("session-down", "; ".join(reports), advice, nodes)


def both_ends(context: StepContext, session: Session) -> list[Session]:
    far = [context.sessions[session.peer][session.mirror.name]] if session.peer and session.mirror else []
    return sorted([session, *far], key=lambda end: end.node)


def bgpd_off(context: StepContext, node: str) -> Cause | None:
    router = router_of(context.snapshot, node)
    if not router or "bgpd" in router.daemons or config_of(context.snapshot, node).asn is None:
        return None
    if node in context.snapshot.deaths or (node, "bgpd") in context.snapshot.conditions.crashed:
        return Cause("daemon-not-running", f"bgpd on {node} has died", None, (node,))
    advice = f"set bgpd=yes in {node}'s daemons file"
    return Cause("daemon-not-running", f"{node} has a BGP config, but does not run bgpd", advice, (node,))


def missing_policy(node: str) -> Cause:
    return Cause(
        "missing-policy",
        f"{node} has no policy for these eBGP neighbours, and FRR's traditional profile then passes no routes",
        "attach a route-map in each direction, or add `no bgp ebgp-requires-policy`",
        (node,),
    )


def family_not_activated(node: str, family: int) -> Cause:
    return Cause(
        "family-not-negotiated",
        f"{node} has not activated IPv{family} for its neighbour",
        f"add `neighbor ... activate` under `address-family ipv{family} unicast` on {node}",
        (node,),
    )


def _peer_bgpd_off(context: StepContext, end: Session) -> Cause | None:
    return bgpd_off(context, end.peer) if end.peer else None


def _no_router_id(context: StepContext, end: Session) -> Cause | None:
    bgp = bgp_of(context.snapshot, end.node)
    if not bgp or bgp.router_id not in ("", "0.0.0.0"):
        return None
    cause = f"{end.node} has no router ID, and no IPv4 address to take one from"
    return Cause("no-router-id", cause, f"add `bgp router-id A.B.C.D` on {end.node}", (end.node,))


def _unusable_interface(context: StepContext, end: Session) -> Cause | None:
    ports = filter(None, (end.port, end.peer_port))
    interfaces = {port: interface for port in ports if (interface := _interface(context, port))}
    for port, interface in interfaces.items():
        if not interface.up:
            return Cause("interface-down", f"{port} is down", "bring the interface up", (port.node,))
    for port, interface in interfaces.items():
        if end.neighbor.interface and not any(address.startswith("fe80:") for address in interface.addresses):
            cause = f"IPv6 is off on {port}, and an unnumbered neighbour needs its link-local address"
            advice = f"set net.ipv6.conf.all.disable_ipv6 and net.ipv6.conf.{port.interface}.disable_ipv6 to 0"
            return Cause("ipv6-disabled", cause, advice, (port.node,))
    return None


def _cable_to_another_node(context: StepContext, end: Session) -> Cause | None:
    """The neighbour's address is in the subnet of a port whose cable runs elsewhere."""
    fabric = context.intent.fabric
    if end.neighbor.interface or end.port or not end.peer:
        return None
    address = ip_address(end.neighbor.address or end.neighbor.name)
    for interface in context.snapshot.nodes[end.node].kernel.interfaces.values():
        far = fabric.peer_of.get(Port(end.node, interface.name))
        if far and any(address in own.network for own in parse_addresses(interface.addresses)):
            cause = f"{end.node}:{interface.name} is cabled to {far}, but its neighbour {address} is not there"
            return Cause("miscabled", cause, f"cable it to the port of {end.peer} that has that address", (end.node,))
    return None


def _swapped_cables(context: StepContext, end: Session) -> Cause | None:
    """Two neighbours each have the AS that the other should have."""
    wanted, found = _configured_asn(context, end), _peer_asn(context, end)
    if wanted is None or wanted == found or not end.port:
        return None
    for other in context.sessions[end.node].values():
        if other.port and (_configured_asn(context, other), _peer_asn(context, other)) == (found, wanted):
            first, second = sorted((end, other), key=lambda session: session.neighbor.name)
            cause = f"{first.port} runs to {first.peer} and {second.port} to {second.peer}, the reverse of the config"
            return Cause("miscabled", cause, "swap the two cables, or the two `remote-as` lines", (end.node,))
    return None


def _wrong_as(context: StepContext, end: Session) -> Cause | None:
    line = config_of(context.snapshot, end.node).neighbor_setting(end.neighbor.name, "remote-as")
    found = _peer_asn(context, end)
    if not line or found is None:
        return None
    internal = found == _own_asn(context, end.node, end.neighbor.name)
    agrees = {"external": not internal, "internal": internal, "auto": True}
    if agrees.get(line.after("remote-as") or "", _configured_asn(context, end) == found):
        return None
    cause = f"{end.node} has {cite(context.snapshot, end.node, line)}, but {end.peer} is in AS {found}"
    return Cause("wrong-as", cause, f"write `remote-as {found}`, or correct the AS of {end.peer}", (end.node,))


def _wrong_address(context: StepContext, end: Session) -> Cause | None:
    if end.neighbor.interface or not end.peer_port:
        return None
    interface = _interface(context, end.peer_port)
    address = end.neighbor.address or end.neighbor.name
    if not interface or any(own.partition("/")[0] == address for own in interface.addresses):
        return None
    has = ", ".join(map(str, parse_addresses(interface.addresses))) or "no address"
    cause = f"{end.node} looks for {address}, but {end.peer_port} has {has}"
    return Cause("wrong-neighbor-address", cause, "correct the address at one end", (end.node,))


def _one_sided(context: StepContext, end: Session) -> Cause | None:
    if end.mirror or not end.peer or end.peer == end.node or end.peer not in context.snapshot.nodes:
        return None
    if context.intent.fabric.nodes[end.peer].kind is NodeKind.INJECTOR:
        return None
    if config_of(context.snapshot, end.peer).bgp.find("bgp", "listen", "range"):
        return None
    cause = f"{end.peer} has no BGP neighbour for {end.port or end.node}"
    return Cause("neighbor-not-configured", cause, f"add it on {end.peer}, or remove it on {end.node}", (end.peer,))


def _no_common_family(context: StepContext, end: Session) -> Cause | None:
    if not end.mirror or not end.peer or not end.neighbor.families:
        return None
    common = set(end.neighbor.families) & set(end.mirror.families)
    return None if common else family_not_activated(end.peer, end.neighbor.families[0])


def _passwords_differ(context: StepContext, end: Session) -> Cause | None:
    lines = [
        config_of(context.snapshot, each.node).neighbor_setting(each.neighbor.name, "password")
        for each in both_ends(context, end)
    ]
    if len({line and line.after("password") for line in lines}) < 2:
        return None
    nodes = tuple(each.node for each in both_ends(context, end))
    return Cause("password-mismatch", f"{' and '.join(nodes)} have different BGP passwords", "make them equal", nodes)


def _interface(context: StepContext, port: Port) -> Interface | None:
    state = context.snapshot.nodes.get(port.node)
    return state.kernel.interfaces.get(port.interface) if state else None


def _configured_asn(context: StepContext, end: Session) -> int | None:
    line = config_of(context.snapshot, end.node).neighbor_setting(end.neighbor.name, "remote-as")
    return parse_asn(line.after("remote-as") or "") if line else None


def _peer_asn(context: StepContext, end: Session) -> int | None:
    return _own_asn(context, end.peer, end.mirror.name if end.mirror else "")


def _own_asn(context: StepContext, node: str | None, neighbor: str) -> int | None:
    """The AS that a router shows to one neighbour."""
    config = config_of(context.snapshot, node)
    if line := config.neighbor_setting(neighbor, "local-as"):
        return parse_asn(line.after("local-as") or "")
    return None if config.bgp.find("bgp", "confederation") else config.asn


_DIAGNOSES: tuple[Callable[[StepContext, Session], Cause | None], ...] = (
    _peer_bgpd_off,
    _no_router_id,
    _unusable_interface,
    _cable_to_another_node,
    _swapped_cables,
    _wrong_address,
    _wrong_as,
    _one_sided,
    _no_common_family,
    _passwords_differ,
)
