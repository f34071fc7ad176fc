"""What each router is configured to originate in its tenants' VRFs, and what it forgot to."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache

from ...model.evpn import PREFIX
from ...model.recording import Snapshot
from ..forwarding.prefixes import Address, Network
from ..frr.config import CACHED_CONFIGS, FrrConfig
from ..frr.routers import config_of, evpn_of
from .addresses import Assigned, Use, host_prefix, parse_addresses, static_routes
from .devices import is_stretched
from .origination import ConfiguredRouter, Originated, Visibility


def vrf_prefixes(
    snapshot: Snapshot, vrf: str, addresses: dict[str, list[Assigned]], hosts: list[Address]
) -> dict[str, list[Originated]]:
    """The prefixes of each router in one VRF. `hosts` has the addresses of the tenant's hosts.

    A rack that nobody originates is `LOCAL`. It need not be reached, but no other tenant may reach it.
    """
    return _Vrf(snapshot, vrf, addresses, hosts).prefixes()


@lru_cache(maxsize=CACHED_CONFIGS)
def _vrfs_with_igps(config: FrrConfig) -> set[str | None]:
    return {line.vrf for line in config.find("router") if not line.starts("router", "bgp")}


class _Vrf:
    def __init__(
        self, snapshot: Snapshot, vrf: str, addresses: dict[str, list[Assigned]], hosts: list[Address]
    ) -> None:
        self._snapshot, self._vrf, self._addresses, self._hosts = snapshot, vrf, addresses, hosts
        self._routers = {name: ConfiguredRouter(snapshot, name, vrf) for name in addresses}
        self._instances = {name: config_of(snapshot, name, vrf).bgp for name in addresses}
        self._in_igp = {name for name in addresses if vrf in _vrfs_with_igps(config_of(snapshot, name))}

    def prefixes(self) -> dict[str, list[Originated]]:
        stated = {(name, each) for name, own in self._addresses.items() for each in own if self._states(name, each)}
        alike: dict[tuple[Use, int], dict[str, bool]] = defaultdict(dict)
        sharing: dict[Network, set[str]] = defaultdict(set)
        for name, own in self._addresses.items():
            for each in own:
                peers = alike[each.use, each.address.version]
                peers[name] = peers.get(name, True) and (name, each) in stated
                sharing[each.address.network].add(name)
        usual = {kind: 2 * sum(peers.values()) >= max(len(peers) - 1, 1) for kind, peers in alike.items()}
        subnets = {each.address.network for _, each in stated}

        def attached(name: str, each: Assigned) -> Iterator[Originated]:
            subnet, router = each.address.network, self._routers[name]
            forgotten = usual[each.use, subnet.version] and not router.is_shut(each.interface)
            is_meant = (name, each) in stated or (forgotten and each.use is not Use.LINK)
            scope = Visibility.LAB if is_meant or (each.use is Use.RACK and subnet in subnets) else Visibility.LOCAL
            shared = len(sharing[subnet]) > 1 and is_stretched(self._snapshot.nodes[name].kernel, each.interface)
            # With an anycast gateway's MAC address, a leaf's own address in the subnet cannot be told from the others'.
            if each.use is Use.LOOPBACK or (scope and not (shared and each.use is Use.RACK)):
                yield Originated(host_prefix(each.address), scope, each.use)
            if each.use is Use.RACK:
                yield Originated(str(subnet), Visibility.LOCAL if router.parts(subnet) else scope, each.use)

        return {
            name: list(dict.fromkeys((*(found for each in own for found in attached(name, each)), *self._behind(name))))
            for name, own in self._addresses.items()
        }

    def _states(self, name: str, each: Assigned) -> bool:
        router, address = self._routers[name], each.address
        if each.use is Use.LINK:
            return address.network in router.networks and self._exports(name, address.network)
        if any(address.ip in network for network in router.networks):
            return self._exports(name, address.network)
        if router.is_shut(each.interface):
            return False
        if router.redistributes(address.network, "connected"):
            return self._exports(name, address.network)
        if name in self._in_igp:
            return router.in_igp(each.interface, address)
        return any(address.ip in network for other, network in self._static_goals if other != name)

    @cached_property
    def _static_goals(self) -> list[tuple[str, Network]]:
        """In a tenant that has no routing protocol, each router's static routes to other routers."""
        if self._in_igp or any(each.statements for each in self._instances.values()):
            return []
        return [
            (name, each.network)
            for name in self._addresses
            for line in static_routes(config_of(self._snapshot, name)).get(self._vrf, ())
            if "nexthop-vrf" not in line.words and parse_addresses(line.words[3:4])
            for each in parse_addresses(line.words[2:3])
        ]

    def _exports(self, name: str, network: Network) -> bool:
        """Whether a prefix in the VRF's BGP table is meant to leave it. Only bgpd knows what a route-map permits."""
        lines = self._instances[name].find("advertise", f"ipv{network.version}")
        if lines and lines[-1].after("route-map") and (evpn := evpn_of(self._snapshot, name)):
            own = {vni.rd for vni in evpn.vnis.values() if vni.vrf == self._vrf}
            routes = (route for route in evpn.routes if route.rd in own and route.type == PREFIX)
            return any(route.prefix == str(network) for route in routes)
        return network.version in self._exported_families

    @cached_property
    def _exported_families(self) -> set[int]:
        """Hosts may be joined by their own routes alone, and then no router exports subnets."""
        instances = self._instances.values()
        if not self._hosts or any(each.find("neighbor") for each in instances):
            return {4, 6}
        return {family for family in (4, 6) if any(each.find("advertise", f"ipv{family}") for each in instances)}

    def _behind(self, name: str) -> Iterator[Originated]:
        """Originated static routes, except summaries, leaks, and routes to other nodes of the lab."""
        router = self._routers[name]
        for line in static_routes(config_of(self._snapshot, name)).get(self._vrf, ()):
            if len(line.words) < 4 or "/" not in line.words[2] or {"nexthop-vrf", "table"} & {*line.words}:
                continue
            for network in (each.network for each in parse_addresses(line.words[2:3])):
                originated = network in router.networks or router.redistributes(network, "static")
                onward = any(each.ip in self._held for each in parse_addresses(line.words[3:4]))
                attached = any(each.address.network == network for each in self._addresses[name])
                if originated and not (onward or attached or self._summarises(name, network)):
                    yield from [Originated(str(network), Visibility.LAB, None)] * self._exports(name, network)

    def _summarises(self, name: str, network: Network) -> bool:
        others = (each for other, router in self._routers.items() if other != name for each in router.statics)
        inner = (each.network_address for each in others if each.prefixlen > network.prefixlen)
        return any(address in network for addresses in (self._held, inner) for address in addresses)

    @cached_property
    def _held(self) -> set[Address]:
        return {*self._hosts, *(each.address.ip for own in self._addresses.values() for each in own)}
