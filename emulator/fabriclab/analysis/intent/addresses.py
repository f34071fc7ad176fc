"""The addresses that each node was given, and what each is for."""

import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from ipaddress import IPv4Interface, IPv6Interface
from typing import NamedTuple

from ...model.fabric import Fabric, NodeKind, Port
from ...model.kernel import MANAGEMENT_INTERFACE
from ...model.recording import Conditions, NodeState, Problem, Snapshot
from ..cabling import Cabling
from ..forwarding.prefixes import parse_interface
from ..frr.config import FrrConfig
from ..frr.routers import config_of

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


def ports_under(name: str, interface: str, state: NodeState, fabric: Fabric) -> list[Port]:
    """The cabled ports through which an interface sends: itself, or the members of a bridge."""
    members = (each.name for each in state.kernel.interfaces.values() if each.master == interface)
    return [port for each in (interface, *members) if (port := Port(name, each)) in fabric.link_at]


def speaks_a_protocol(snapshot: Snapshot, node: str) -> bool:
    return bool(config_of(snapshot, node).find("router"))


def router_addresses(fabric: Fabric, snapshot: Snapshot) -> dict[str, list[Assigned]]:
    """The addresses that each router has, and those that its config or a failed `exec` line should have given it."""
    cabling = Cabling(fabric, Conditions())

    def serves(node: str) -> bool:
        """Whether a node is a server. Labs often run their servers from the FRR image."""
        kind, stub = fabric.nodes[node].kind, len(fabric.ports_of[node]) == 1
        return kind is NodeKind.HOST or (kind is NodeKind.ROUTER and stub and not speaks_a_protocol(snapshot, node))

    def assigned(name: str, state: NodeState) -> Iterator[Assigned]:
        config = config_of(snapshot, name)
        meant = kernel_addresses(name, state, fabric) + _configured(config)
        meant += [("", address) for problem in state.problems for address in _not_added(problem)]
        gateways = _gateways(config)
        for interface, address in dict.fromkeys(meant):
            if interface == MANAGEMENT_INTERFACE and Port(name, interface) not in fabric.link_at:
                continue
            beyond = [far.node for port in ports_under(name, interface, state, fabric) for far in cabling.segment(port)]
            spare_bits = address.max_prefixlen - address.network.prefixlen
            if beyond:
                use = Use.RACK if spare_bits and (serves(name) or any(map(serves, beyond))) else Use.LINK
            elif not spare_bits:
                use = Use.LOOPBACK
            elif interface != "lo" and (spare_bits < 3 or any(each.ip in address.network for each in gateways)):
                use = Use.LINK  # to a router outside the lab
            else:
                use = Use.RACK
            yield Assigned(interface, address, use)

    routers = (name for name, node in fabric.nodes.items() if node.kind is NodeKind.ROUTER)
    return {name: list(assigned(name, snapshot.nodes[name])) for name in routers if name in snapshot.nodes}


def _not_added(problem: Problem) -> list[InterfaceAddress]:
    return parse_addresses(_ADDS_ADDRESS.findall(problem.text)) if problem.kind == "failed-exec" else []


def _configured(config: FrrConfig) -> list[tuple[str, InterfaceAddress]]:
    return [
        (line.block[1], address)
        for line in config.find("ip", "address") + config.find("ipv6", "address")
        if line.within("interface") and len(line.block) > 1 and not line.vrf
        for address in parse_addresses(line.words[2:3])
    ]


def _gateways(config: FrrConfig) -> list[InterfaceAddress]:
    """BGP neighbours, and the next hops of static routes."""
    routes = config.find("ip", "route") + config.find("ipv6", "route")
    return parse_addresses([*config.neighbors, *(word for line in routes for word in line.words[3:4])])


def is_management(port: Port, fabric: Fabric) -> bool:
    return port.interface == MANAGEMENT_INTERFACE and port not in fabric.link_at
