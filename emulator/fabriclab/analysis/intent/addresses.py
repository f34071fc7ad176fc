"""The addresses that each node was given, and what each is for."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from enum import StrEnum
from functools import cache, lru_cache
from ipaddress import IPv4Interface, IPv6Interface
from typing import NamedTuple

from ...model.fabric import Fabric, NodeKind, Port
from ...model.intent import tenant_named
from ...model.kernel import MANAGEMENT_INTERFACE
from ...model.recording import Conditions, NodeState, Problem, Snapshot
from ..cabling import Cabling
from ..forwarding.prefixes import parse_interface
from ..frr.config import CACHED_CONFIGS, FrrConfig, Statement
from ..frr.routers import config_of
from .devices import devices_under, is_stretched

InterfaceAddress = IPv4Interface | IPv6Interface

_ADDS_ADDRESS = re.compile(r"\ba(?:ddr|ddress)?\s+(?:add|replace)\s+(?:dev\s+\S+\s+)?([0-9A-Fa-f:./]+)")


class Use(StrEnum):
    LOOPBACK = "loopback"
    RACK = "rack"
    """A subnet for servers, whether or not the lab has any there."""
    LINK = "link"
    """A subnet between routers."""


class Assigned(NamedTuple):
    interface: str
    address: InterfaceAddress
    use: Use
    vrf: str = ""


def parse_addresses(texts: Iterable[str]) -> list[InterfaceAddress]:
    """Parses the texts that are routable addresses or prefixes, and skips the rest."""
    addresses = []
    for text in texts:
        try:
            address = parse_interface(text)
        except ValueError:
            continue
        if not (address.ip.is_loopback or address.ip.is_link_local or address.network.prefixlen == 0):
            addresses.append(address)
    return addresses


def host_prefix(address: InterfaceAddress) -> str:
    return f"{address.ip}/{address.max_prefixlen}"


def kernel_addresses(name: str, state: NodeState, fabric: Fabric) -> list[tuple[str, InterfaceAddress]]:
    """A node's addresses, each with its interface. The management network is left out."""
    return [
        (interface.name, address)
        for interface in state.kernel.interfaces.values()
        if interface.name != MANAGEMENT_INTERFACE or Port(name, interface.name) in fabric.link_at
        for address in parse_addresses(interface.addresses)
    ]


def host_addresses(name: str, state: NodeState, fabric: Fabric) -> list[InterfaceAddress]:
    """The addresses that a host has, and those that a failed `exec` line should have given it."""
    present = [address for _, address in kernel_addresses(name, state, fabric)]
    return present + [address for problem in state.problems for address in _not_added(problem)]


def meant_addresses(name: str, snapshot: Snapshot, fabric: Fabric) -> list[tuple[str, InterfaceAddress]]:
    """The addresses that a node has, and those that its config or a failed `exec` line should have given it."""
    state = snapshot.nodes[name]
    meant = kernel_addresses(name, state, fabric) + _configured(config_of(snapshot, name))
    meant += [(_device(problem, state), address) for problem in state.problems for address in _not_added(problem)]
    return [each for each in dict.fromkeys(meant) if not is_management(Port(name, each[0]), fabric)]


def ports_under(name: str, interface: str, state: NodeState, fabric: Fabric) -> list[Port]:
    """The cabled ports through which an interface sends: itself, or those under a bridge, a bond or a VLAN."""
    if (port := Port(name, interface)) in fabric.link_at:
        return [port]
    return [port for each in devices_under(state.kernel, interface) if (port := Port(name, each)) in fabric.link_at]


def speaks_a_protocol(snapshot: Snapshot, node: str) -> bool:
    return bool(config_of(snapshot, node).find("router"))


def router_addresses(
    fabric: Fabric, snapshot: Snapshot, vrf_of: Callable[[str, str], str], servers: Container[str]
) -> dict[str, list[Assigned]]:
    """The addresses that each router was meant to have, in all VRFs."""
    cabling = Cabling(fabric, Conditions())

    @cache
    def serves(node: str) -> bool:
        """Whether a node is a server. Labs often run their servers from the FRR image."""
        kind, stub = fabric.nodes[node].kind, len(fabric.ports_of[node]) == 1 or node in servers
        return kind is NodeKind.HOST or (kind is NodeKind.ROUTER and stub and not speaks_a_protocol(snapshot, node))

    def assigned(name: str, state: NodeState) -> Iterator[Assigned]:
        gateways = _gateways(config_of(snapshot, name))
        meant = meant_addresses(name, snapshot, fabric)
        for interface, address in meant:
            vrf = vrf_of(name, interface)
            # A tunnel leads to servers that no cable shows.
            ports = [] if is_stretched(state.kernel, interface) else ports_under(name, interface, state, fabric)
            beyond = [far.node for port in ports for far in cabling.segment(port)]
            spare_bits = address.max_prefixlen - address.network.prefixlen
            if beyond:
                use = Use.RACK if spare_bits and (serves(name) or any(map(serves, beyond))) else Use.LINK
            elif not spare_bits:
                use = Use.LOOPBACK
            elif interface != (vrf or "lo") and (
                spare_bits < 3
                or any(each.ip in address.network for each in gateways.get(vrf, ()))
                or (address.version == 6 and _is_point_to_point(interface, meant, gateways.get(vrf, [])))
            ):
                use = Use.LINK  # to a router outside the lab
            else:
                use = Use.RACK
            yield Assigned(interface, address, use, vrf)

    routers = (name for name, node in fabric.nodes.items() if node.kind is NodeKind.ROUTER)
    return {name: list(assigned(name, snapshot.nodes[name])) for name in routers if name in snapshot.nodes}


def _is_point_to_point(
    interface: str, meant: list[tuple[str, InterfaceAddress]], peers: list[InterfaceAddress]
) -> bool:
    """Whether its IPv4 subnet has room only for one neighbour or next hop. Then its IPv6 subnet is no rack either."""
    subnets = (each.network for own, each in meant if own == interface and each.version == 4)
    return any(subnet.prefixlen >= 30 and peer.ip in subnet for subnet in subnets for peer in peers)


@lru_cache(maxsize=CACHED_CONFIGS)
def static_routes(config: FrrConfig) -> dict[str, list[Statement]]:
    """The `ip route` and `ipv6 route` lines of each VRF."""
    lines = defaultdict(list)
    for line in config.find("ip", "route") + config.find("ipv6", "route"):
        lines[line.vrf or tenant_named(line.after("vrf") or "")].append(line)
    return dict(lines)


def _device(problem: Problem, state: NodeState) -> str:
    """The device that a failed command names, if the node has tenants to tell apart."""
    found = re.search(r"\bdev\s+(\S+)", problem.text)
    return found[1] if found and (state.kernel.vrfs or state.kernel.stacked) else ""


def _not_added(problem: Problem) -> list[InterfaceAddress]:
    return parse_addresses(_ADDS_ADDRESS.findall(problem.text)) if problem.kind == "failed-exec" else []


def _configured(config: FrrConfig) -> list[tuple[str, InterfaceAddress]]:
    return [
        (line.block[1], address)
        for line in config.find("ip", "address") + config.find("ipv6", "address")
        if line.within("interface") and len(line.block) > 1
        for address in parse_addresses(line.words[2:3])
    ]


def _gateways(config: FrrConfig) -> dict[str, list[InterfaceAddress]]:
    """By VRF: BGP neighbours, and the next hops of static routes."""
    routes = static_routes(config)
    return {
        vrf: parse_addresses(
            [*config.in_vrf(vrf).neighbors, *(word for line in routes.get(vrf, ()) for word in line.words[3:4])]
        )
        for vrf in {*routes, *config.instances}
    }


def is_management(port: Port, fabric: Fabric) -> bool:
    return port.interface == MANAGEMENT_INTERFACE and port not in fabric.link_at
