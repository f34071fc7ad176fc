"""Why the TCP connection of a BGP session is not made: its interfaces, addresses, routes, hops and who connects."""

from dataclasses import replace
from ipaddress import ip_address, ip_network

from ...analysis.explain.fib import longest_route, unresolved
from ...analysis.frr.config import Statement, parse_asn
from ...analysis.frr.routers import bgp_of, config_of, router_of
from ...analysis.frr.sessions import Session
from ...analysis.intent.addresses import InterfaceAddress, kernel_addresses, parse_addresses
from ...common.text import listed
from ...model.fabric import NodeKind, Port
from ...model.kernel import Interface
from ..context import Cause, StepContext
from .addresses import addresses_of, facing, holders, misplaced, not_on_link, unusable_static
from .igp import not_in_ospf
from .lines import Lines, address_lines, block, config_lines, either, exec_lines, lacking, no_address

_DEFAULT_LISTEN_LIMIT = 100


def both_ends(context: StepContext, session: Session) -> list[Session]:
    far = [context.sessions[session.peer][session.mirror.name]] if session.peer and session.mirror else []
    return sorted([session, *far], key=lambda end: end.node)


def setting(context: StepContext, end: Session, keyword: str) -> Statement | None:
    """A neighbour from a listen range has the settings of the range's peer group."""
    config = config_of(context.snapshot, end.node)
    if end.neighbor.name in config.neighbors:
        return config.neighbor_setting(end.neighbor.name, keyword)
    ranges = (_range_for(context, end.node, each) for each in parse_addresses([end.neighbor.name]))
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
    lines = config_of(context.snapshot, end.node).bgp.find("neighbor", end.neighbor.name)
    return config_lines(context.snapshot, end.node, lines[:1])


def _bgp_lacks_a_line(context: StepContext, node: str) -> Lines:
    return lacking(block(context.snapshot, node, "router", "bgp"))


def _address(end: Session) -> str | None:
    """The address of a numbered neighbour."""
    parsed = [] if end.neighbor.interface else parse_addresses([end.neighbor.address or end.neighbor.name])
    return str(parsed[0].ip) if parsed else None


def _interface(context: StepContext, port: Port) -> Interface | None:
    state = context.snapshot.nodes.get(port.node)
    return state.kernel.interfaces.get(port.interface) if state else None


def unusable_interface(context: StepContext, end: Session) -> Cause | None:
    ports = filter(None, (end.port, end.peer_port))
    interfaces = {port: interface for port in ports if (interface := _interface(context, port))}
    for port, interface in interfaces.items():
        if not interface.up:
            lines = exec_lines(context.snapshot, port.node, port.interface, "down")
            return Cause("interface-down", f"{port} is down", "bring the interface up", (port.node,), lines)
    for port, interface in interfaces.items():
        if end.neighbor.interface and not any(address.startswith("fe80:") for address in interface.addresses):
            cause = f"IPv6 is off on {port}, and an unnumbered neighbour needs its link-local address"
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
    named = source.words[-1] if source else end.port and end.port.interface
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
    ports = sorted((end.port, *context.cabling.segment(end.port)), key=str)
    members = [each for port in ports if (each := context.sessions[port.node].get(port.interface))]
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
    far = far or no_address(snapshot, end.peer_port) or _bgp_lacks_a_line(context, end.peer_port.node)
    advice = f"give {end.peer_port} {address}/{own[0].network.prefixlen}, or add `v6only` to both neighbours"
    lines = either(address_lines(snapshot, end.port, own[0]), far)
    return Cause("wrong-neighbor-address", text, advice, (end.node, end.peer_port.node), lines)


def address_not_on_cable(context: StepContext, end: Session) -> Cause | None:
    if not (address := _address(end)) or not end.peer:
        return None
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


def cable_to_another_node(context: StepContext, end: Session) -> Cause | None:
    """The neighbour's address is in the subnet of a port whose cable runs elsewhere."""
    if not (address := _address(end)) or end.port or not end.peer:
        return None
    for interface in context.snapshot.nodes[end.node].kernel.interfaces.values():
        far = context.intent.fabric.peer_of.get(Port(end.node, interface.name))
        if far and any(ip_address(address) in own.network for own in parse_addresses(interface.addresses)):
            cause = f"{end.node}:{interface.name} is cabled to {far}, but its neighbour {address} is not there"
            return Cause("miscabled", cause, f"cable it to the port of {end.peer} that has that address", (end.node,))
    return None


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
        route = longest_route(snapshot.nodes[end.node].kernel, address)
        if not route or config_of(snapshot, end.node).find("set", "src"):
            return None
        ports = {Port(end.node, hop.interface) for hop in route[1].hops}
    found = [(port, own) for port in sorted(ports, key=str) for own in addresses_of(snapshot, port, family)]
    expected = [each for each in found if _is_expected(context, end, each[1])]
    return next(iter(expected or found), None)


def _is_expected(context: StepContext, end: Session, source: InterfaceAddress) -> bool:
    named = (_address(each) for each in context.sessions[end.peer or end.node].values())
    return str(source.ip) in named or bool(_range_for(context, end.peer, source))


def _range_for(context: StepContext, node: str | None, address: InterfaceAddress) -> Statement | None:
    for line in config_of(context.snapshot, node).bgp.find("bgp", "listen", "range"):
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
    sides = [own_lines(context, each, "update-source") or _bgp_lacks_a_line(context, each.node) for each, _ in wrong]
    lines = either(*sides) if len(sides) > 1 else sides[0]
    return Cause("wrong-source", text, advice, tuple(each.node for each, _ in wrong), lines)


def one_sided(context: StepContext, end: Session) -> Cause | None:
    snapshot, peer = context.snapshot, end.peer
    if end.mirror or not peer or peer == end.node or peer not in snapshot.nodes:
        return None
    if context.intent.fabric.nodes[peer].kind is NodeKind.INJECTOR:
        return None
    if config_of(snapshot, peer).bgp.find("bgp", "listen", "range"):
        return _not_admitted(context, end, peer)
    text, advice = f"{peer} has no BGP neighbour for {end.port or end.node}", f"add it on {peer}"
    cause = Cause("neighbor-not-configured", text, f"{advice}, or remove it on {end.node}", (peer,))
    if not router_of(snapshot, peer):
        return replace(cause, locations=_declaration(context, end))
    if rejected_lines(context, peer) & {line.line for line in config_of(snapshot, peer).bgp.find("neighbor")}:
        text = f"{text}, and FRR rejected `neighbor` lines there"
        return replace(cause, cause=text, advice="correct those lines", locations=_bgp_lacks_a_line(context, peer))
    source, strays = _source(context, end), _strays(context, peer, end.node)
    if source and strays:
        text = f"{text}; it looks for {listed(each.neighbor.name for each in strays)}, which no node has"
        ours = (*address_lines(snapshot, *source), *_declaration(context, end))
        theirs = tuple(line for each in strays for line in _declaration(context, each))
        return replace(cause, cause=text, locations=either(ours, (*theirs, *_bgp_lacks_a_line(context, peer))))
    return replace(cause, locations=either(_declaration(context, end), _bgp_lacks_a_line(context, peer)))


def _strays(context: StepContext, node: str, peer: str) -> list[Session]:
    """The node's neighbours that no node of the lab is, and that have the peer's AS."""
    asn = config_of(context.snapshot, peer).asn

    def may_be_meant(session: Session) -> bool:
        line = setting(context, session, "remote-as")
        return bool(line) and parse_asn((line and line.after("remote-as")) or "") in (asn, None)

    return [each for each in context.sessions[node].values() if not each.peer and _address(each) and may_be_meant(each)]


def _not_admitted(context: StepContext, end: Session, peer: str) -> Cause | None:
    snapshot, source = context.snapshot, _source(context, end)
    config, bgp = config_of(snapshot, peer), bgp_of(snapshot, peer)
    if not source or not bgp:
        return None
    if not _range_for(context, peer, source[1]):
        text = f"{end.node} connects from {source[1].ip}, which is in no listen range of {peer}"
        ours = own_lines(context, end, "update-source") or address_lines(snapshot, *source)
        lines = either(config_lines(snapshot, peer, config.bgp.find("bgp", "listen", "range")), ours)
        return Cause("neighbor-not-configured", text, f"widen the range on {peer}", (peer, end.node), lines)
    limits = [line for line in config.bgp.find("bgp", "listen", "limit") if line.words[-1].isdecimal()][-1:]
    limit = int(limits[0].words[-1]) if limits else _DEFAULT_LISTEN_LIMIT
    if sum(each.name not in config.neighbors for each in bgp.neighbors) < limit:
        return None
    text = f"{peer} has reached its limit on neighbours from listen ranges, which is {limit}"
    lines = config_lines(snapshot, peer, limits) or _bgp_lacks_a_line(context, peer)
    return Cause("listen-limit", text, f"raise `bgp listen limit` on {peer}", (peer,), lines)


def both_passive(context: StepContext, end: Session) -> Cause | None:
    if not end.peer or not (ours := own_lines(context, end, "passive")):
        return None
    if end.mirror:
        theirs = own_lines(context, context.sessions[end.peer][end.mirror.name], "passive")
    else:
        source = _source(context, end)
        theirs = config_lines(context.snapshot, end.peer, [source and _range_for(context, end.peer, source[1])])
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
    snapshot, node = context.snapshot, end.node
    if hop := unresolved(snapshot, node, address, end.neighbor.name):
        return Cause("peer-unreachable", hop.text, hop.advice, (node,), hop.lines or _declaration(context, end))
    if longest_route(snapshot.nodes[node].kernel, address):
        return None
    far = context.sessions[end.peer].get(end.mirror.name) if end.mirror else None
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
    if not end.peer or not end.mirror:
        return None
    far, secured = context.sessions[end.peer][end.mirror.name], setting(context, end, "ttl-security")
    external = end.neighbor.remote_asn != config_of(context.snapshot, end.node).asn
    multihop = setting(context, far, "ebgp-multihop")
    sends_255 = setting(context, far, "ttl-security") or (multihop and multihop.words[3:] in ((), ("255",)))
    if secured and external and not sends_255:
        text = f"{end.node} has `{secured.text}`, and {far.node} does not send with a TTL of 255"
        theirs = own_lines(context, far, "ebgp-multihop") or _bgp_lacks_a_line(context, far.node)
        lines = either(own_lines(context, end, "ttl-security"), theirs)
        return Cause(
            "ttl-too-low", text, "set `ttl-security hops` at both ends, or at neither", (end.node, far.node), lines
        )
    if not (address := _address(end)) or not (external or secured):
        return None
    trace = context.forwarding.trace(end.node, address)
    hops = min((len(path.nodes) - 1 for path in trace.paths if path.outcome == "delivered"), default=0)
    line = secured or setting(context, end, "ebgp-multihop")
    allowed = 1 if not line else int(line.words[-1]) if line.words[-1].isdecimal() else 255
    if hops <= allowed:
        return None
    text = f"{end.peer} is {hops} hops from {end.node}, whose session allows {allowed}"
    advice = f"set `{'ttl-security hops' if secured else 'ebgp-multihop'} {hops}` for that neighbour on {end.node}"
    lines = config_lines(context.snapshot, end.node, [line]) or _bgp_lacks_a_line(context, end.node)
    return Cause("ttl-too-low", text, advice, (end.node,), lines)
