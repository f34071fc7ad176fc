"""Causes in a node's own set-up: its addresses, gateways, static routes and kernel settings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from ipaddress import ip_address, ip_network

from ...analysis.explain.fib import longest_route
from ...analysis.forwarding.fib import FibEntry
from ...analysis.forwarding.flow import Disposition, Reason
from ...analysis.frr.routers import bgp_of, config_of
from ...analysis.intent.addresses import InterfaceAddress, kernel_addresses, parse_addresses, speaks_a_protocol
from ...common.text import listed
from ...model.fabric import Port
from ...model.kernel import Interface, vrf_of
from ...model.recording import Snapshot
from ..context import Cause, StepContext
from .lines import Lines, address_lines, config_lines, either, exec_lines, lacking, no_address, route_lines

_DISCARDS = {"blackhole", "reject", "Null0", "null0", "unreachable", "prohibit"}
_STATIC = ("static", "boot")


def addresses_of(snapshot: Snapshot, port: Port, family: int) -> list[InterfaceAddress]:
    state = snapshot.nodes.get(port.node)
    interface = state.kernel.interfaces.get(port.interface) if state else None
    return [each for each in parse_addresses(interface.addresses) if each.version == family] if interface else []


def holders(context: StepContext, node: str, address: str) -> list[tuple[Port, InterfaceAddress]]:
    """The node's interfaces that have an address."""
    state, wanted = context.snapshot.nodes.get(node), ip_address(address)
    own = kernel_addresses(node, state, context.intent.fabric) if state else []
    return [(Port(node, name), each) for name, each in own if each.ip == wanted]


def facing(context: StepContext, port: Port) -> list[Port]:
    """The ports on a port's segment. A member of a bridge or a bond is left out, since its master has the addresses."""
    if port not in context.intent.fabric.link_at:
        return []
    segment = context.cabling.segment(port)
    states = ((far, context.snapshot.nodes.get(far.node)) for far in segment)
    interfaces = ((far, state.kernel.interfaces.get(far.interface)) for far, state in states if state)
    plain = [
        far for far, interface in interfaces if interface and not _is_switched(context.snapshot, far.node, interface)
    ]
    return plain if len(plain) == len(segment) else []


def _is_switched(snapshot: Snapshot, node: str, interface: Interface) -> bool:
    return bool(interface.master) and not vrf_of(snapshot.nodes[node].kernel.interfaces, interface.name)


def misplaced(context: StepContext, node: str, address: str) -> Cause | None:
    """An address of the node is on one interface, while its subnet is at the end of another that has no address."""
    for held, own in holders(context, node, address):
        for bare in context.intent.fabric.ports_of[node]:
            if cause := _belongs_on(context, bare, held, own):
                return cause
    return None


def given_to_another(context: StepContext, bare: Port, family: int) -> Cause | None:
    """Like `misplaced`, from the port that has no address. The config may also name an interface that is not there."""
    snapshot, node = context.snapshot, bare.node
    lines = config_of(snapshot, node).find("ip" if family == 4 else "ipv6", "address")
    stated = [(each.block[1], own) for each in lines if each.block[1:] for own in parse_addresses(each.words[2:3])]
    own = (*kernel_addresses(node, snapshot.nodes[node], context.intent.fabric), *stated)
    causes = (_belongs_on(context, bare, Port(node, name), each) for name, each in own if each.version == family)
    return next(filter(None, causes), None)


def _belongs_on(context: StepContext, bare: Port, held: Port, own: InterfaceAddress) -> Cause | None:
    if bare == held or addresses_of(context.snapshot, bare, own.version):
        return None
    if _shares_subnet(context, held, own) or not _shares_subnet(context, bare, own):
        return None
    text = f"{held.node} has {own} on {held.interface}, but that subnet is on the cable of {bare.interface}"
    lines = address_lines(context.snapshot, held, own, with_block=True)
    return Cause("miscabled", text, f"put the address on {bare.interface}, or move the cable", (held.node,), lines)


def _shares_subnet(context: StepContext, port: Port, own: InterfaceAddress) -> bool:
    theirs = (each for far in facing(context, port) for each in addresses_of(context.snapshot, far, own.version))
    return any(each.network == own.network and each != own for each in theirs)


def not_on_link(context: StepContext, port: Port, address: str, wanted_by: Lines, code: str) -> Cause | None:
    """Why a neighbour or a gateway is not to be found on a port's cable. `wanted_by` names the address."""
    snapshot, wanted, ends = context.snapshot, ip_address(address), facing(context, port)
    near = addresses_of(snapshot, port, wanted.version)
    covering = [each for each in near if wanted in each.network]
    moved = (
        *(misplaced(context, port.node, str(each.ip)) for each in covering),
        *(given_to_another(context, each, wanted.version) for each in (port, *ends)),
    )
    if found := next(filter(None, moved), None):
        return replace(found, code="miscabled" if code == "wrong-neighbor-address" else code)
    if len(ends) != 1:
        return None
    (far,) = ends
    theirs = addresses_of(snapshot, far, wanted.version)
    near_lines = tuple(line for each in near for line in address_lines(snapshot, port, each))
    far_lines = tuple(line for each in theirs for line in address_lines(snapshot, far, each))
    if any(each.ip == wanted for each in theirs):
        if covering and not any(each.ip == wanted for each in near):
            return None
        cause = f"{port.node} looks for {address} on {far}, but {port} has {_listed(near)}"
        advice = f"give {port} another address in the subnet of {listed(map(str, theirs))}"
        return Cause(code, cause, advice, (port.node,), near_lines or no_address(snapshot, port))
    cause = f"{port.node} looks for {address}, but {far} has {_listed(theirs)}"
    if not theirs:
        return Cause(code, cause, f"give {far} that address", (far.node, port.node), no_address(snapshot, far))
    in_subnet = any(each.ip in own.network and each.ip != own.ip for each in theirs for own in near)
    if covering and not in_subnet and not any(each.ip == wanted for each in near):
        return Cause(code, cause, f"correct the address of {far}", (far.node, port.node), far_lines)
    if in_subnet and (not covering or not _is_usable(address, covering[0])):
        return Cause(code, cause, f"correct the address that {port.node} looks for", (port.node,), wanted_by)
    return Cause(code, cause, "correct the address at one end", (port.node,), either(wanted_by, far_lines))


def _is_usable(address: str, own: InterfaceAddress) -> bool:
    """Whether another node of the subnet could have the address."""
    network = own.network
    reserved = (network.network_address, network.broadcast_address) if network.version == 4 else ()
    return ip_address(address) not in (own.ip, *(reserved if network.num_addresses > 2 else ()))


def _listed(addresses: list[InterfaceAddress]) -> str:
    return ", ".join(map(str, addresses)) or "no address"


def colliding(context: StepContext, addresses: dict[Port, InterfaceAddress]) -> Lines:
    """The lines of addresses that collide. One that its own segment's other addresses bear out is not blamed."""
    lines = {port: address_lines(context.snapshot, port, own) for port, own in addresses.items()}
    odd = [port for port, own in addresses.items() if facing(context, port) and not _shares_subnet(context, port, own)]
    if len(odd) == 1 and all(facing(context, port) for port in addresses):
        return lines[odd[0]]
    return either(*lines.values())


def no_neighbor(context: StepContext, disposition: Disposition, number: int) -> Cause | None:
    """Why nobody answers for a route's gateway, or for a destination on a connected subnet."""
    node, snapshot, tree = disposition.node, context.snapshot, context.forwarding.plan.tree
    if "arp_ignore" in disposition.detail and (wanted := tree.address_in(number)):
        return _loopback_in_a_subnet(snapshot, str(wanted), disposition.detail)
    # The loss does not say in which VRF it was, but it names the interface.
    vrfs = ("", *snapshot.nodes[node].kernel.vrfs)
    routes = (context.forwarding.fibs[node].look_up(number, "lo", frozenset(), vrf) for vrf in vrfs)
    for hop in (hop for route in routes if isinstance(route, FibEntry) for hop in route.group.hops):
        port, address = Port(node, hop.interface), hop.gateway or str(tree.address_in(number))
        if disposition.detail != f"no neighbour of {port} has {address}":
            continue
        if hop.gateway:
            lines = route_lines(snapshot, node, tree.families[number])
            wanted_by = tuple(line for _, line in lines if hop.gateway in line.text.split())
            cause = not_on_link(context, port, address, wanted_by, "no-neighbor")
            return replace(cause, nodes=(node,)) if cause and cause.locations else None
        for own in addresses_of(snapshot, port, tree.families[number]):
            if ip_address(address) in own.network:
                return _wrong_subnet(context, port, own, number)
    return None


def _loopback_in_a_subnet(snapshot: Snapshot, address: str, detail: str) -> Cause | None:
    """Hosts of the subnet ask for the address by ARP, and under `arp_ignore` only its own interface would answer."""
    for node, state in snapshot.nodes.items():
        interfaces = state.kernel.interfaces.values()
        asked = next((each for each in interfaces if detail.startswith(f"{node}:{each.name} ")), None)
        subnets = (own.network for own in parse_addresses(asked.addresses if asked else ()))
        subnet = next((each for each in subnets if ip_address(address) in each), None)
        for each in (each for each in interfaces if subnet and each.kind in ("loopback", "vrf", "dummy")):
            for own in (own for own in parse_addresses(each.addresses) if str(own.ip) == address):
                text = f"the loopback {address} lies in {subnet}, whose hosts ask for it by ARP; {detail}"
                lines = address_lines(snapshot, Port(node, each.name), own)
                return Cause("no-neighbor", text, f"give the loopback an address outside {subnet}", (node,), lines)
    return None


def _wrong_subnet(context: StepContext, port: Port, own: InterfaceAddress, number: int) -> Cause | None:
    if cause := misplaced(context, port.node, str(own.ip)):
        return replace(cause, code="no-neighbor")
    snapshot, plan = context.snapshot, context.forwarding.plan
    theirs = [(far, each) for far in facing(context, port) for each in addresses_of(snapshot, far, own.version)]
    lines = address_lines(snapshot, port, own)
    if theirs and not _shares_subnet(context, port, own):
        far, other = theirs[0]
        text, advice = f"{port} has {own}, and {far} on the same cable has {other}", "put both in one subnet"
        claim = plan.claims[number]
        elsewhere = claim and not {owner.node for owner in claim.owners} & {port.node, far.node}
        lines = lines if elsewhere else either(lines, address_lines(snapshot, far, other))
        return Cause("no-neighbor", text, advice, (port.node,), lines)
    return None


def unusable_static(context: StepContext, node: str, prefix: str, shortest: int = 0) -> Cause | None:
    """A static route that covers the prefix is in the node's config, and not in its kernel."""
    snapshot, network = context.snapshot, ip_network(prefix)
    config = config_of(snapshot, node)
    if not config.find("ip" if network.version == 4 else "ipv6", "route"):
        return None
    for covering, line in route_lines(snapshot, node, network.version):
        gateways = parse_addresses(line.text.split()[3:4])
        if (
            not gateways
            or ip_network(covering).prefixlen < shortest
            or network.network_address not in ip_network(covering)
        ):
            continue
        if snapshot.nodes[node].kernel.routes_to(covering) or not _is_undisturbed(snapshot, node):
            continue
        gateway = gateways[0].ip
        for port in _ports_towards(context, node, gateways[0]):
            if not context.cabling.works(port):
                return None
            if cause := not_on_link(context, port, str(gateway), (line,), "no-route"):
                return replace(cause, cause=f"`{line.text}` on {node} is not installed: {cause.cause}")
        text = f"`{line.text}` on {node} is not installed, because {gateway} is no neighbour on any of its subnets"
        return Cause("no-route", text, "correct the gateway, or the address of the interface", (node,), (line,))
    return None


def _is_undisturbed(snapshot: Snapshot, node: str) -> bool:
    """A fault takes a static route away without any line being wrong."""
    router, conditions = snapshot.nodes[node].router, snapshot.conditions
    return bool(router and "staticd" in router.daemons) and not (conditions.down or conditions.powered_off)


def _ports_towards(context: StepContext, node: str, gateway: InterfaceAddress) -> Iterator[Port]:
    for port in context.intent.fabric.ports_of[node]:
        ends = (port, *facing(context, port))
        if any(
            gateway.ip in each.network for end in ends for each in addresses_of(context.snapshot, end, gateway.version)
        ):
            yield port


def no_static_route(context: StepContext, node: str, prefix: str) -> Cause | None:
    """For a node that runs no routing protocol."""
    snapshot, network = context.snapshot, ip_network(prefix)
    if speaks_a_protocol(snapshot, node) or config_of(snapshot, node).find("neighbor"):
        return None
    routes = route_lines(snapshot, node, network.version)
    if any(network.network_address in ip_network(covering) for covering, _ in routes):
        return None
    lines = lacking(tuple(line for _, line in routes) or exec_lines(snapshot, node))
    is_configured = bool(lines or config_of(snapshot, node).statements)
    if not is_configured or longest_route(snapshot.nodes[node].kernel, str(network.network_address)):
        return None
    cause = f"{node} runs no routing protocol, and has no static route that covers the destination"
    return Cause("no-route", cause, f"add a route on {node}, or widen one", (node,), lines)


def setting_lines(context: StepContext, disposition: Disposition, family: int) -> Lines:
    """The lines behind a drop by a kernel setting, a policy rule or a discard route."""
    snapshot, node = context.snapshot, disposition.node
    commands = exec_lines(snapshot, node)
    match disposition.reason:
        case Reason.FORWARDING_OFF:
            off = config_of(snapshot, node).find("no", "ip" if family == 4 else "ipv6", "forwarding")
            settings = ("forward=0", "forwarding=0", "disable_ipv6=1")
            sysctls = (each for each in commands if f"ipv{family}" in each.text and each.text.endswith(settings))
            return (*config_lines(snapshot, node, off), *sysctls)
        case Reason.RP_FILTER:
            return tuple(each for each in commands if each.text.endswith(("rp_filter=1", "rp_filter=2")))
        case Reason.DISCARD_RULE:
            rules = (each for each in exec_lines(snapshot, node, "rule") if _DISCARDS & {*each.text.split()})
            own = tuple(each for each in rules if ("-6" in each.text.split()) == (family == 6))
            return own if len(own) == 1 else ()
        case Reason.DISCARD_ROUTE:
            routes = route_lines(snapshot, node, family)
            return tuple(line for to, line in routes if to == disposition.detail and _DISCARDS & {*line.text.split()})
    return ()


def static_loop(context: StepContext, cycle: Sequence[str], number: int, selectors: frozenset[str]) -> Cause | None:
    """The lines of a loop that only static routes make. A route may also be wider than the one subnet behind it."""
    snapshot, tree = context.snapshot, context.forwarding.plan.tree
    routes = [context.forwarding.fibs[node].look_up(number, "", selectors) for node in cycle]
    networks = [
        tree.networks[each.prefix] for each in routes if isinstance(each, FibEntry) and each.group.protocol in _STATIC
    ]
    if len(networks) < len(cycle):
        return None
    sides = [
        tuple(line for to, line in route_lines(snapshot, node, network.version) if to == str(network))
        for node, network in zip(cycle, networks, strict=True)
    ]
    longest, text = max(networks, key=lambda network: network.prefixlen), ""
    inside = [
        (Port(node, name), own)
        for node in cycle
        for name, own in kernel_addresses(node, snapshot.nodes[node], context.intent.fabric)
        if own.ip in longest and own.network.prefixlen > longest.prefixlen > 0
    ]
    if len(inside) == 1 and (lines := address_lines(snapshot, *inside[0])):
        text = f"{inside[0][0]} has {inside[0][1]}, which is only a part of {longest}"
        sides.append(lines)
    return Cause("loop", text, None, locations=either(*sides))


def mtu_lines(snapshot: Snapshot, *ports: Port) -> Lines:
    """Each port's `mtu` line, or the place for one."""
    sides = (
        exec_lines(snapshot, port.node, port.interface, "mtu")[-1:] or lacking(exec_lines(snapshot, port.node))
        for port in ports
    )
    return either(*sides)


def meant_for(context: StepContext, node: str, prefix: str) -> tuple[str, Lines] | None:
    """For a prefix to which a router has no route: its interface that comes nearest to it, and what is wrong there."""
    snapshot, network = context.snapshot, ip_network(prefix, strict=False)
    state, bgp = snapshot.nodes[node], bgp_of(snapshot, node)
    assigned = kernel_addresses(node, state, context.intent.fabric)
    own = [(Port(node, name), each) for name, each in assigned if each.version == network.version]
    for port, address in (each for each in own if each[1].network.overlaps(network)):
        interface = state.kernel.interfaces[port.interface]
        if address.network != network:
            return f"{port.interface} has {address}", address_lines(snapshot, port, address)
        if not interface.up:
            shut = (
                each for each in config_of(snapshot, node).find("shutdown") if each.within("interface", port.interface)
            )
            lines = config_lines(snapshot, node, shut) or lacking(exec_lines(snapshot, node, port.interface))
            return f"{port.interface} is down", lines
        return None
    is_host = network.num_addresses == 1
    for port, address in own:
        originated = bgp and any(path.neighbor is None for path in bgp.paths.get(str(address.network), ()))
        if (
            address.network.prefixlen == network.prefixlen
            and not originated
            and not _shares_subnet(context, port, address)
        ):
            return f"{port.interface} has {address}", address_lines(snapshot, port, address)
    for name, interface in state.kernel.interfaces.items():
        port = Port(node, name)
        if (name == "lo") != is_host or interface.master or addresses_of(snapshot, port, network.version):
            continue
        theirs = (each for far in facing(context, port) for each in addresses_of(snapshot, far, network.version))
        if is_host or interface.kind in ("bridge", "dummy") or any(each.ip in network for each in theirs):
            return f"{name} has no IPv{network.version} address", no_address(snapshot, port)
    return None
