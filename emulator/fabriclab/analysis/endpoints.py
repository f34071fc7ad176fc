"""Who must reach whom in a lab that does not say.

Endpoints come from what was configured, never from what routing learned, so that a broken node stays
in the intent and fails it.
"""

import re
from collections.abc import Iterable
from ipaddress import IPv4Interface, IPv4Network, IPv6Interface, IPv6Network, ip_interface

from ..model.fabric import Fabric, NodeKind, Port
from ..model.intent import Endpoint, Intent
from ..model.recording import NodeState, Problem, RouterState, Snapshot
from .frr.config import FrrConfig, parse_config

Address = IPv4Interface | IPv6Interface

MANAGEMENT_INTERFACE = "eth0"
_DISCARDS = {"blackhole", "null0", "reject"}
_ADDS_ADDRESS = re.compile(r"\ba(?:ddr|ddress)?\s+(?:add|replace)\s+(?:dev\s+\S+\s+)?([0-9A-Fa-f:./]+)")


def endpoints(intent: Intent, baseline: Snapshot) -> tuple[Endpoint, ...]:
    """The declared endpoints; or else the hosts, joined by the routers where the hosts make no pair."""
    if intent.endpoints is not None:
        return intent.endpoints
    fabric = intent.fabric
    states = {name: baseline.nodes[name] for name in fabric.nodes if name in baseline.nodes}
    hosts = _as_endpoints(
        (name, host_addresses(name, state, fabric))
        for name, state in states.items()
        if fabric.nodes[name].kind is NodeKind.HOST
    )
    families = [family for host in hosts for family in {":" in prefix for prefix in host.prefixes}]
    if len(set(families)) < len(families):
        return hosts
    asns = {parse_config(state.router.config).asn for state in states.values() if state.router} - {None}
    return hosts + _as_endpoints(
        (name, _originated_addresses(name, state, state.router, fabric, one_domain=len(asns) < 2))
        for name, state in states.items()
        if state.router
    )


def host_addresses(name: str, state: NodeState, fabric: Fabric) -> list[Address]:
    """Those that it has, and those that a failed `exec` line was to give it."""
    present = [address for _, address in _kernel_addresses(name, state, fabric)]
    return present + [address for problem in state.problems for address in addresses_not_added(problem)]


def addresses_not_added(problem: Problem) -> list[Address]:
    return parse_addresses(_ADDS_ADDRESS.findall(problem.text)) if problem.kind == "failed-exec" else []


def parse_addresses(texts: Iterable[str]) -> list[Address]:
    """The texts that are addresses or prefixes which another node could be meant to reach."""
    addresses = []
    for text in texts:
        try:
            address = ip_interface(text)
        except ValueError:
            continue
        if not (address.ip.is_loopback or address.ip.is_link_local or address.network.prefixlen == 0):
            addresses.append(address)
    return addresses


def _as_endpoints(owners: Iterable[tuple[str, list[Address]]]) -> tuple[Endpoint, ...]:
    return tuple(
        Endpoint(name, name, tuple(dict.fromkeys(f"{address.ip}/{address.max_prefixlen}" for address in addresses)))
        for name, addresses in owners
        if addresses
    )


def _kernel_addresses(name: str, state: NodeState, fabric: Fabric) -> list[tuple[str, Address]]:
    return [
        (interface.name, address)
        for interface in state.kernel.interfaces.values()
        if interface.name != MANAGEMENT_INTERFACE or Port(name, interface.name) in fabric.link_at
        for address in parse_addresses(interface.addresses)
    ]


def _configured_addresses(config: FrrConfig) -> list[tuple[str, Address]]:
    return [
        (line.block[1], address)
        for line in config.find("ip", "address") + config.find("ipv6", "address")
        if line.within("interface") and len(line.block) > 1 and not line.vrf
        for address in parse_addresses(line.words[2:3])
    ]


def _originated_addresses(
    name: str, state: NodeState, router: RouterState, fabric: Fabric, one_domain: bool
) -> list[Address]:
    """An IGP's prefixes count only in a lab of one AS: between several, they are meant to stay at home."""
    config = parse_config(router.config)
    networks = _networks(config.bgp)
    owned = _kernel_addresses(name, state, fabric) + _configured_addresses(config)
    owned += [("", address) for problem in state.problems for address in addresses_not_added(problem)]

    def originated(interface: str, address: Address) -> bool:
        if Port(name, interface) in fabric.link_at and _faces_router(Port(name, interface), fabric):
            return address.network in networks
        return (
            any(address.ip in network for network in networks)
            or _redistributed(address, config, router)
            or (one_domain and _in_igp(interface, address, config))
        )

    addresses = [address for interface, address in owned if originated(interface, address)]
    # With no address in a prefix, it holds it with a discard route. The first address then stands for it.
    families = {address.version for address in addresses}
    held = (network for network in networks if network in _discarded(config) and network.version not in families)
    return addresses + [ip_interface(str(next(iter(network.hosts())))) for network in held]


def _discarded(config: FrrConfig) -> list[IPv4Network | IPv6Network]:
    routes = config.find("ip", "route") + config.find("ipv6", "route")
    texts = (line.words[2] for line in routes if not line.vrf and _DISCARDS & {word.lower() for word in line.words[3:]})
    return [address.network for address in parse_addresses(texts)]


def _faces_router(port: Port, fabric: Fabric) -> bool:
    return fabric.nodes[fabric.peer_of[port].node].kind is not NodeKind.HOST


def _networks(config: FrrConfig) -> list[IPv4Network | IPv6Network]:
    """Of the `network` lines, whose length may be written as a mask."""
    texts = (
        f"{line.words[1]}/{line.after('mask')}" if line.after("mask") else line.words[1]
        for line in config.find("network")
        if len(line.words) > 1
    )
    return [address.network for address in parse_addresses(texts)]


def _redistributed(address: Address, config: FrrConfig, router: RouterState) -> bool:
    """Only bgpd can say what a route-map lets in. Without bgpd, all of it is taken as meant."""
    lines = [line for line in config.bgp.find("redistribute", "connected") if line.ip_version == address.version]
    if not lines or not router.bgp or not lines[-1].after("route-map"):
        return bool(lines)
    return any(path.neighbor is None for path in router.bgp.paths.get(str(address.network), ()))


def _in_igp(interface: str, address: Address, config: FrrConfig) -> bool:
    protocols = ("ospf", "rip", "isis") if address.version == 4 else ("ospf6", "ripng", "isis")
    igp = FrrConfig(
        tuple(line for line in config.statements if not line.vrf and any(line.within("router", p) for p in protocols))
    )
    ip, ospf = ("ip" if address.version == 4 else "ipv6"), protocols[0]
    enabled = (line for line in config.statements if line.block == ("interface", interface))
    return (
        any(line.starts(ip, "router", "isis") or (line.starts(ip, ospf) and "area" in line.words) for line in enabled)
        or any(address.ip in network for network in _networks(igp))
        or any(line.starts("network", "0.0.0.0/0") for line in igp.statements)
        or any("connected" in line.words and not line.after("route-map") for line in igp.find("redistribute"))
    )
