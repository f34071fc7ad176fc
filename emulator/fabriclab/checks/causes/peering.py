"""Why the TCP connection of a BGP session is not made: its interfaces, addresses, routes, hops and who connects."""

from dataclasses import replace
from ipaddress import ip_address, ip_network

from ...analysis.explain.fib import longest_route, unresolved
from ...analysis.explain.scopes import Views, VrfScope
from ...analysis.frr.config import Statement, parse_asn
from ...analysis.frr.routers import bgp_of, config_of, router_of
from ...analysis.frr.sessions import Session
from ...analysis.frr.transport import fewest_routed_hops
from ...analysis.intent.addresses import InterfaceAddress, kernel_addresses, parse_addresses
from ...analysis.wiring import Stack
from ...common.text import listed
from ...model.fabric import NodeKind, Port
from ...model.kernel import HopGroup, Interface, vrf_of
from ...model.recording import Snapshot
from ..context import Cause, StepContext
from .addresses import addresses_of, facing, holders, misplaced, not_on_link, unusable_static
from .igp import not_in_ospf
from .lines import Lines, address_lines, block, config_lines, device_lines, either, exec_lines, lacking, no_address

_DEFAULT_LISTEN_LIMIT = 100


def both_ends(context: StepContext, session: Session) -> list[Session]:
    return sorted(filter(None, (session, context.far_end(session))), key=lambda end: (end.node, end.vrf))


def setting(context: StepContext, end: Session, keyword: str) -> Statement | None:
    """A neighbour from a listen range has the settings of the range's peer group."""
    config = config_of(context.snapshot, end.node, end.vrf)
    if end.neighbor.name in config.neighbors:
        return config.neighbor_setting(end.neighbor.name, keyword)
    ranges = (_range_for(context, end.node, each, end.vrf) for each in parse_addresses([end.neighbor.name]))
    groups = (line.after("peer-group") or "" for line in ranges if line)
    return next((line for group in groups for line in reversed(config.bgp.find("neighbor", group, keyword))), None)


def own_lines(context: StepContext, end: Session, keyword: str) -> Lines:
    return config_lines(context.snapshot, end.node, [setting(context, end, keyword)])


def rejected_lines(context: StepContext, node: str) -> set[int | None]:
    state = context.snapshot.nodes.get(node)
    problems = state.problems if state else ()
    return {each.location.line for each in problems if each.kind == "rejected-line" and each.location}


def _declaration(context: StepContext, end: Session) -> Lines:
    """The first line that names the neighbour."""
    lines = config_of(context.snapshot, end.node, end.vrf).bgp.find("neighbor", end.neighbor.name)
    return config_lines(context.snapshot, end.node, lines[:1])


def _bgp_lacks_a_line(context: StepContext, node: str, vrf: str) -> Lines:
    return lacking(block(context.snapshot, node, "router", "bgp", vrf=vrf))


def _address(end: Session) -> str | None:
    """The address of a numbered neighbour."""
    parsed = [] if end.neighbor.interface else parse_addresses([end.neighbor.address or end.neighbor.name])
    return str(parsed[0].ip) if parsed else None


def _interface(context: StepContext, port: Port) -> Interface | None:
    state = context.snapshot.nodes.get(port.node)
    return state.kernel.interfaces.get(port.interface) if state else None


def unusable_interface(context: StepContext, end: Session) -> Cause | None:
    ports = end.interfaces or ()
    interfaces = {port: interface for port in ports if (interface := _interface(context, port))}
    for port, interface in interfaces.items():
        if not interface.up:
            lines = exec_lines(context.snapshot, port.node, port.interface, "down")
            return Cause("interface-down", f"{port} is down", "bring the interface up", (port.node,), lines)
    for port, interface in interfaces.items():
        if end.neighbor.interface and not any(address.startswith("fe80:") for address in interface.addresses):
            cause = f"IPv6 is off on {port}, and an unnumbered neighbour needs its link-local address"
            if lines := exec_lines(context.snapshot, port.node, port.interface, "addrgenmode", "none"):
                cause = f"{port} makes no link-local address, and an unnumbered neighbour needs one"
                return Cause("ipv6-disabled", cause, "let the port make its address", (port.node,), lines)
            advice = f"set net.ipv6.conf.all.disable_ipv6 and net.ipv6.conf.{port.interface}.disable_ipv6 to 0"
            lines = tuple(each for each in exec_lines(context.snapshot, port.node) if "disable_ipv6=1" in each.text)
            return Cause("ipv6-disabled", cause, advice, (port.node,), lines)
    return None


def no_ipv6_next_hop(context: StepContext, end: Session) -> Cause | None:
    """FRR 10 ends an IPv4 session that is to carry IPv6 routes, if its source interface has no IPv6 address."""
    address, source = _address(end), setting(context, end, "update-source")
    both_want_ipv6 = end.mirror and 6 in end.neighbor.families and 6 in end.mirror.families
    if not address or ":" in address or not both_want_ipv6 or "Cease/Unspecifi" not in end.neighbor.last_reset:
        return None
    named = source.words[-1] if source else end.interfaces and end.interfaces[0].interface
    for interface in context.snapshot.nodes[end.node].kernel.interfaces.values():
        own = {each.partition("/")[0] for each in interface.addresses} - {"::1"}
        if named in (interface.name, *own) and not any(":" in each for each in own):
            text = (
                f"{end.node} is to send IPv6 routes on its IPv4 session with {address}, but {interface.name}, where "
                "that session starts, has no IPv6 address to give as their next hop; FRR then ends the session"
            )
            advice = f"give {interface.name} an IPv6 address that the neighbour can reach, or peer over IPv6 for IPv6"
            lines = lacking(block(context.snapshot, end.node, "interface", interface.name))
            return Cause("session-down", text, advice, (end.node,), lines or own_lines(context, end, "update-source"))
    return None


def shared_segment(context: StepContext, end: Session) -> Cause | None:
    if not end.port or not end.neighbor.interface:
        return None
    if len(ports := sorted((end.port, *context.cabling.segment(end.port)), key=str)) < 3:
        return None
    unnumbered = {Port(each.node, each.neighbor.name): each for each in context.all_sessions}
    members = [unnumbered[port] for port in ports if port in unnumbered]
    if len(members) < 3:
        return None
    names = listed((f"{each.node}:{each.neighbor.name}" for each in members), limit=8)
    text = f"{names} share one segment, and an unnumbered neighbour is only one peer for each interface"
    advice = "give each pair a link of its own, or number the segment and peer by address or with `bgp listen range`"
    lines = either(*(_declaration(context, each) for each in members))
    return Cause("shared-segment", text, advice, tuple(dict.fromkeys(each.node for each in members)), lines)


def numbered_at_one_end(context: StepContext, end: Session) -> Cause | None:
    """FRR peers over IPv4 if the interface of an unnumbered neighbour has a /30 or a /31."""
    address = end.neighbor.address
    if not end.neighbor.interface or not end.port or not end.peer_port or not address or ":" in address:
        return None
    snapshot, theirs = context.snapshot, addresses_of(context.snapshot, end.peer_port, 4)
    own = [each for each in addresses_of(snapshot, end.port, 4) if ip_address(address) in each.network]
    if not own or any(str(each.ip) == address for each in theirs):
        return None
    text = (
        f"{end.port} has {own[0]}, so {end.node} peers over IPv4 with {address}, "
        f"but {end.peer_port} has {listed(map(str, theirs)) or 'no IPv4 address'}"
    )
    far = tuple(line for each in theirs for line in address_lines(snapshot, end.peer_port, each))
    far = far or no_address(snapshot, end.peer_port) or _bgp_lacks_a_line(context, end.peer_port.node, end.peer_vrf)
    advice = f"give {end.peer_port} {address}/{own[0].network.prefixlen}, or add `v6only` to both neighbours"
    lines = either(address_lines(snapshot, end.port, own[0]), far)
    return Cause("wrong-neighbor-address", text, advice, (end.node, end.peer_port.node), lines)


def address_not_on_cable(context: StepContext, end: Session) -> Cause | None:
    if not (address := _address(end)) or not end.peer:
        return None
    if end.link:
        return _not_on_stacked_link(context, end, end.link.far, address)
    if cause := misplaced(context, end.peer, address):
        return cause
    if not end.port or not end.peer_port:
        return None
    theirs = addresses_of(context.snapshot, end.peer_port, ip_address(address).version)
    if any(str(each.ip) == address for each in theirs):
        # A peer's address on the cable may also be reached by a route, as a loopback's is.
        if any(each.network.num_addresses == 1 for each in theirs) and setting(context, end, "update-source"):
            return None
    elif not _interface(context, end.peer_port):
        return None
    elif facing(context, end.port) != [end.peer_port]:
        text = f"{end.node} looks for {address}, but {end.peer_port} has {listed(map(str, theirs)) or 'no address'}"
        return Cause("wrong-neighbor-address", text, "correct the address at one end", (end.node,))
    return not_on_link(context, end.port, address, _declaration(context, end), "wrong-neighbor-address")


def _not_on_stacked_link(context: StepContext, end: Session, far: Port, address: str) -> Cause | None:
    theirs = addresses_of(context.snapshot, far, ip_address(address).version)
    if any(str(each.ip) == address for each in theirs):
        return None
    text = f"{end.node} looks for {address}, but {far} has {listed(map(str, theirs)) or 'no address'}"
    lines = tuple(line for each in theirs for line in address_lines(context.snapshot, far, each))
    lines = either(_declaration(context, end), lines or no_address(context.snapshot, far))
    return Cause("wrong-neighbor-address", text, "correct the address at one end", (end.node,), lines)


def no_vrf_device(context: StepContext, end: Session) -> Cause | None:
    device = _interface(context, Port(end.node, end.vrf))
    if not end.vrf or (device and device.table is not None and device.up):
        return None
    lines = block(context.snapshot, end.node, "router", "bgp", vrf=end.vrf)
    if device and device.table is not None:
        return Cause("interface-down", f"the VRF {end.vrf} of {end.node} is down", "bring it up", (end.node,), lines)
    advice = f"make it with `ip link add {end.vrf} type vrf table N`, or correct the name"
    return Cause("missing-vrf", f"{end.node} has no VRF device called {end.vrf}", advice, (end.node,), lines)


def in_another_vrf(context: StepContext, end: Session) -> Cause | None:
    """The interface that leads to the neighbour is not in the VRF of the neighbour's BGP instance."""
    interfaces, address = context.snapshot.nodes[end.node].kernel.interfaces, _address(end)
    if address:
        wanted = ip_address(address)
        on_subnet = ((name, own) for name, each in interfaces.items() for own in parse_addresses(each.addresses))
        names = [name for name, own in on_subnet if wanted in own.network and wanted != own.ip]
    else:
        names = [name for name in (end.neighbor.interface,) if name and name in interfaces]
    # Tenants may share the subnet, and the one that was meant is then that of the peer's cable.
    stack, peer_of = Stack(interfaces), context.cabling.peer_of
    cabled = {
        name
        for port in context.intent.fabric.ports_of[end.node]
        if peer_of[port].node == end.peer
        for name in stack.above(port.interface)
    }
    names.sort(key=lambda name: name not in cabled)
    vrfs = [vrf_of(interfaces, name) for name in names]
    if not names or end.vrf in vrfs or (address and _route_to(context, end, address, default=False)):
        return None
    port = Port(end.node, names[0])
    text = f"{port} is in VRF {vrfs[0] or 'default'}, but its neighbour is configured in VRF {end.vrf or 'default'}"
    advice = "move the interface to that VRF, or the neighbour to the BGP instance of the interface's VRF"
    lines = either(_declaration(context, end), device_lines(context.snapshot, port, "master"))
    return Cause("wrong-vrf", text, advice, (end.node,), lines or _declaration(context, end))


def on_another_vlan(context: StepContext, end: Session) -> Cause | None:
    if not end.link or not end.link.cables:
        return None
    ends = sorted(zip((end.link.near, end.link.far), end.link.cables[0], strict=True))
    tags = [
        {
            found.tags
            for found in Stack(context.snapshot.nodes[own.node].kernel.interfaces).exits(own.interface)
            if found.name == port.interface
        }
        for own, port in ends
        if own.node in context.snapshot.nodes
    ]
    if len(tags) < 2 or not all(tags) or tags[0] & tags[1]:
        return None
    uses = (
        f"{own} uses {'VLAN ' + '.'.join(map(str, min(each))) if min(each) else 'no VLAN tag'}"
        for (own, _), each in zip(ends, tags, strict=True)
    )
    lines = either(*(device_lines(context.snapshot, own, "vlan") for own, _ in ends))
    return Cause(
        "vlan-mismatch", ", and ".join(uses), "give both the same VLAN", tuple(own.node for own, _ in ends), lines
    )


def _view(context: StepContext, end: Session) -> Snapshot:
    """The snapshot with the session's VRF in the place of the default one."""
    return context.shared(_views).of(VrfScope(end.vrf)) if end.vrf else context.snapshot


def _views(context: StepContext) -> Views:
    return Views(context.snapshot)


def _route_to(context: StepContext, end: Session, address: str, default: bool = True) -> tuple[str, HopGroup] | None:
    route = longest_route(_view(context, end).nodes[end.node].kernel, address)
    # A VRF usually ends with an `unreachable` default route.
    is_unusable = route and route[0].endswith("/0") and (not default or (end.vrf and not route[1].hops))
    return None if is_unusable else route


def cable_to_another_node(context: StepContext, end: Session) -> Cause | None:
    """The neighbour's address is in the subnet of a port whose cable runs elsewhere."""
    if not (address := _address(end)) or end.interfaces or not end.peer:
        return None
    interfaces = context.snapshot.nodes[end.node].kernel.interfaces
    for interface in (each for each in interfaces.values() if vrf_of(interfaces, each.name) == end.vrf):
        far = context.intent.fabric.peer_of.get(Port(end.node, interface.name))
        if far and _is_switched(context, far):
            continue
        if far and any(ip_address(address) in own.network for own in parse_addresses(interface.addresses)):
            cause = f"{end.node}:{interface.name} is cabled to {far}, but its neighbour {address} is not there"
            return Cause("miscabled", cause, f"cable it to the port of {end.peer} that has that address", (end.node,))
    return None


def _is_switched(context: StepContext, port: Port) -> bool:
    state = context.snapshot.nodes.get(port.node)
    return state is not None and port.interface in Stack(state.kernel.interfaces).bridged_ports


def _source(context: StepContext, end: Session) -> tuple[Port, InterfaceAddress] | None:
    """The address from which this end connects, if that is certain."""
    if not (address := _address(end)):
        return None
    snapshot, family = context.snapshot, ip_address(address).version
    if line := setting(context, end, "update-source"):
        if parse_addresses(line.words[-1:]):
            return next(iter(holders(context, end.node, line.words[-1])), None)
        ports = {Port(end.node, line.words[-1])}
    else:
        route = _route_to(context, end, address)
        if not route or config_of(snapshot, end.node, end.vrf).find("set", "src"):
            return None
        ports = {Port(end.node, hop.interface) for hop in route[1].hops}
    found = [(port, own) for port in sorted(ports, key=str) for own in addresses_of(snapshot, port, family)]
    expected = [each for each in found if _is_expected(context, end, each[1])]
    return next(iter(expected or found), None)


def _is_expected(context: StepContext, end: Session, source: InterfaceAddress) -> bool:
    named = (_address(each) for each in context.sessions_in(end.peer_vrf)[end.peer or end.node].values())
    return str(source.ip) in named or bool(_range_for(context, end.peer, source, end.peer_vrf))


def _range_for(context: StepContext, node: str | None, address: InterfaceAddress, vrf: str = "") -> Statement | None:
    for line in config_of(context.snapshot, node, vrf).bgp.find("bgp", "listen", "range"):
        every = line.words[3:4] == ("0.0.0.0/0" if address.version == 4 else "::/0",)
        if every or any(address.ip in each.network for each in parse_addresses(line.words[3:4])):
            return line
    return None


def no_source_address(context: StepContext, end: Session) -> Cause | None:
    line, address = setting(context, end, "update-source"), _address(end)
    if not line or not address or _source(context, end):
        return None
    snapshot, node, named = context.snapshot, end.node, line.words[-1]
    lines = config_lines(snapshot, node, [line])
    if parse_addresses([named]) or named not in snapshot.nodes[node].kernel.interfaces:
        text = f"{node} has `{line.text}`, but has no {named}"
        return Cause("wrong-source", text, "name an address or interface that it has", (node,), lines)
    text = f"{node} has `{line.text}`, but {named} has no IPv{ip_address(address).version} address"
    if end.mirror and (held := holders(context, node, end.mirror.address or end.mirror.name)):
        lines += address_lines(snapshot, *held[0], with_block=True)
        text += f"; the address that its peers use is on {held[0][0].interface}"
    else:
        lines += no_address(snapshot, Port(node, named))
    return Cause("wrong-source", text, f"give {named} the address that the peers use", (node,), lines)


def wrong_source(context: StepContext, end: Session) -> Cause | None:
    """One connection is enough, so each end that connects must come from an address that the other does not expect."""
    ends = both_ends(context, end)
    active = [each for each in ends if not setting(context, each, "passive")]
    sources = [(each, _source(context, each)) for each in active]
    wrong = [(each, source) for each, source in sources if source and not _is_expected(context, each, source[1])]
    if len(ends) < 2 or not wrong or len(wrong) < len(active):
        return None
    expected = [(each.mirror.address or each.mirror.name) if each.mirror else "" for each, _ in wrong]
    text = "; ".join(
        f"{each.node} connects from {source[1].ip}, and {each.peer} expects {address}"
        for (each, source), address in zip(wrong, expected, strict=True)
    )
    advice = ", or ".join(
        f"set `neighbor {each.neighbor.name} update-source {address}` on {each.node}"
        for (each, _), address in zip(wrong, expected, strict=True)
    )
    sides = [
        own_lines(context, each, "update-source") or _bgp_lacks_a_line(context, each.node, each.vrf)
        for each, _ in wrong
    ]
    lines = either(*sides) if len(sides) > 1 else sides[0]
    return Cause("wrong-source", text, advice, tuple(each.node for each, _ in wrong), lines)


def one_sided(context: StepContext, end: Session) -> Cause | None:
    snapshot, peer = context.snapshot, end.peer
    if end.mirror or not peer or (peer, end.peer_vrf) == (end.node, end.vrf) or peer not in snapshot.nodes:
        return None
    if context.intent.fabric.nodes[peer].kind is NodeKind.INJECTOR:
        return None
    if config_of(snapshot, peer, end.peer_vrf).bgp.find("bgp", "listen", "range"):
        return _not_admitted(context, end, peer)
    inside = f" in VRF {end.peer_vrf}" if end.peer_vrf else ""
    text = f"{peer} has no BGP neighbour for {end.interfaces[0] if end.interfaces else end.node}{inside}"
    advice = f"add it on {peer}"
    cause = Cause("neighbor-not-configured", text, f"{advice}, or remove it on {end.node}", (peer,))
    if not router_of(snapshot, peer):
        return replace(cause, locations=_declaration(context, end))
    for other in (each for each in context.all_sessions if each.node == peer and each.peer == end.node):
        is_meant = not other.mirror and not other.neighbor.established and other.vrf != end.peer_vrf
        if is_meant and (misplaced_there := no_vrf_device(context, other) or in_another_vrf(context, other)):
            return misplaced_there
    if rejected_lines(context, peer) & {
        line.line for line in config_of(snapshot, peer, end.peer_vrf).bgp.find("neighbor")
    }:
        text = f"{text}, and FRR rejected `neighbor` lines there"
        return replace(
            cause, cause=text, advice="correct those lines", locations=_bgp_lacks_a_line(context, peer, end.peer_vrf)
        )
    source, strays = _source(context, end), _strays(context, peer, end)
    if source and strays:
        text = f"{text}; it looks for {listed(each.neighbor.name for each in strays)}, which no node has"
        ours = (*address_lines(snapshot, *source), *_declaration(context, end))
        theirs = tuple(line for each in strays for line in _declaration(context, each))
        return replace(
            cause, cause=text, locations=either(ours, (*theirs, *_bgp_lacks_a_line(context, peer, end.peer_vrf)))
        )
    return replace(cause, locations=either(_declaration(context, end), _bgp_lacks_a_line(context, peer, end.peer_vrf)))


def _strays(context: StepContext, node: str, end: Session) -> list[Session]:
    """The neighbours of the session's peer that no node of the lab is, and that have this end's AS."""
    asn = config_of(context.snapshot, end.node, end.vrf).asn

    def may_be_meant(session: Session) -> bool:
        line = setting(context, session, "remote-as")
        return bool(line) and parse_asn((line and line.after("remote-as")) or "") in (asn, None)

    return [
        each
        for each in context.sessions_in(end.peer_vrf)[node].values()
        if not each.peer and _address(each) and may_be_meant(each)
    ]


def _not_admitted(context: StepContext, end: Session, peer: str) -> Cause | None:
    snapshot, source = context.snapshot, _source(context, end)
    config, bgp = config_of(snapshot, peer, end.peer_vrf), bgp_of(snapshot, peer, end.peer_vrf)
    if not source or not bgp:
        return None
    if not _range_for(context, peer, source[1], end.peer_vrf):
        text = f"{end.node} connects from {source[1].ip}, which is in no listen range of {peer}"
        ours = own_lines(context, end, "update-source") or address_lines(snapshot, *source)
        lines = either(config_lines(snapshot, peer, config.bgp.find("bgp", "listen", "range")), ours)
        return Cause("neighbor-not-configured", text, f"widen the range on {peer}", (peer, end.node), lines)
    limits = [line for line in config.bgp.find("bgp", "listen", "limit") if line.words[-1].isdecimal()][-1:]
    limit = int(limits[0].words[-1]) if limits else _DEFAULT_LISTEN_LIMIT
    if sum(each.name not in config.neighbors for each in bgp.neighbors) < limit:
        return None
    text = f"{peer} has reached its limit on neighbours from listen ranges, which is {limit}"
    lines = config_lines(snapshot, peer, limits) or _bgp_lacks_a_line(context, peer, end.peer_vrf)
    return Cause("listen-limit", text, f"raise `bgp listen limit` on {peer}", (peer,), lines)


def both_passive(context: StepContext, end: Session) -> Cause | None:
    if not end.peer or not (ours := own_lines(context, end, "passive")):
        return None
    if far := context.far_end(end):
        theirs = own_lines(context, far, "passive")
    else:
        source = _source(context, end)
        theirs = config_lines(
            context.snapshot, end.peer, [source and _range_for(context, end.peer, source[1], end.peer_vrf)]
        )
    nodes = tuple(sorted((end.node, end.peer)))
    text = f"{' and '.join(nodes)} each wait for the other to connect"
    return Cause("both-passive", text, "remove `passive` at one end", nodes, either(ours, theirs)) if theirs else None


def both_listen(context: StepContext, node: str, prefix: str) -> Cause | None:
    """The node and a neighbour that has the route only listen for each other, so there is no session to be down."""
    snapshot, fabric = context.snapshot, context.intent.fabric
    if not config_of(snapshot, node).bgp.find("bgp", "listen", "range"):
        return None

    def listens(here: str, there: str) -> Lines:
        addresses = kernel_addresses(there, snapshot.nodes[there], fabric)
        return config_lines(snapshot, here, {_range_for(context, here, each): None for _, each in addresses})

    near = {far.node for port in fabric.ports_of[node] for far in context.cabling.working_segment(port)}
    for peer in sorted(near & snapshot.nodes.keys()):
        pair = ((node, peer), (peer, node))
        if not _has_route(context, peer, prefix) or any(
            s.peer == b for a, b in pair for s in context.sessions[a].values()
        ):
            continue
        first, second = sorted((node, peer))
        if lines := either(listens(first, second), listens(second, first)):
            text = f"{first} and {second} have only a `bgp listen range` for each other, so neither connects"
            return Cause("both-passive", text, "name the other as a `neighbor` on one of them", (first, second), lines)
    return None


def _has_route(context: StepContext, node: str, prefix: str) -> bool:
    bgp, network = bgp_of(context.snapshot, node), ip_network(prefix)
    covering = (str(network.supernet(new_prefix=length)) for length in range(network.prefixlen + 1))
    return bool(bgp) and any(bgp and each in bgp.paths for each in covering)


def no_route_to_peer(context: StepContext, end: Session) -> Cause | None:
    if not (address := _address(end)) or not end.peer:
        return None
    node = end.node
    if hop := unresolved(_view(context, end), node, address, end.neighbor.name):
        return Cause("peer-unreachable", hop.text, hop.advice, (node,), hop.lines or _declaration(context, end))
    if _route_to(context, end, address):
        return None
    if end.vrf:
        text = f"{node} has no route to its neighbour {address} in VRF {end.vrf}"
        return Cause("peer-unreachable", text, "add a route to it in that VRF", (node,), _declaration(context, end))
    far = context.far_end(end)
    back = _address(far) if far else None
    return (
        unusable_static(context, node, address)
        or not_in_ospf(context, node, end.peer, address)
        or (not_in_ospf(context, end.peer, node, back) if back else None)
        or Cause(
            "peer-unreachable",
            f"{node} has no route to its neighbour {address}",
            "carry that address in the IGP, or add a static route",
            (node,),
        )
    )


def too_few_hops(context: StepContext, end: Session) -> Cause | None:
    """The path is longer than a TTL allows, or only one end sends with the TTL of 255 that `ttl-security` needs."""
    if not (far := context.far_end(end)):
        return None
    secured = setting(context, end, "ttl-security")
    external = end.neighbor.remote_asn != config_of(context.snapshot, end.node, end.vrf).asn
    multihop = setting(context, far, "ebgp-multihop")
    sends_255 = setting(context, far, "ttl-security") or (multihop and multihop.words[3:] in ((), ("255",)))
    if secured and external and not sends_255:
        text = f"{end.node} has `{secured.text}`, and {far.node} does not send with a TTL of 255"
        theirs = own_lines(context, far, "ebgp-multihop") or _bgp_lacks_a_line(context, far.node, far.vrf)
        lines = either(own_lines(context, end, "ttl-security"), theirs)
        return Cause(
            "ttl-too-low", text, "set `ttl-security hops` at both ends, or at neither", (end.node, far.node), lines
        )
    if not (address := _address(end)) or not (external or secured):
        return None
    hops = fewest_routed_hops(context.forwarding, end.node, address, end.vrf)
    line = secured or setting(context, end, "ebgp-multihop")
    allowed = 1 if not line else int(line.words[-1]) if line.words[-1].isdecimal() else 255
    if hops <= allowed:
        return None
    text = f"{end.peer} is {hops} hops from {end.node}, whose session allows {allowed}"
    advice = f"set `{'ttl-security hops' if secured else 'ebgp-multihop'} {hops}` for that neighbour on {end.node}"
    lines = config_lines(context.snapshot, end.node, [line]) or _bgp_lacks_a_line(context, end.node, end.vrf)
    return Cause("ttl-too-low", text, advice, (end.node,), lines)
