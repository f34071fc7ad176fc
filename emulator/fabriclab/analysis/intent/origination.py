"""What each router is configured to originate, and what it forgot to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import islice

from ...model.bgp import BgpPath
from ...model.fabric import Fabric, Port
from ...model.kernel import MAIN_TABLE, RouteTable
from ...model.recording import RouterState, Snapshot
from ..forwarding.prefixes import Network, PrefixTree, parse_network
from ..frr.config import FrrConfig, Statement, parse_config
from ..frr.routers import config_of, router_of
from .addresses import (
    Assigned,
    InterfaceAddress,
    Use,
    host_prefix,
    kernel_addresses,
    parse_addresses,
    router_addresses,
    speaks_a_protocol,
    static_routes,
)
from .router_graph import RouterGraph
from .tenancy import Tenancy

_IGPS = {4: ("ospf", "rip", "isis"), 6: ("ospf6", "ripng", "isis")}
_PEERS = 32  # Enough to show what is usual.
_ONE_PLAN_BITS = {4: 16, 6: 32}  # Addresses that share this many bits come from one numbering plan.


class Visibility(IntEnum):
    """How far through the lab an address is meant to be advertised."""

    LOCAL = 0
    IGP = 1
    """Meant for the routers that share its IGP."""
    LAB = 2


@dataclass(frozen=True)
class Originated:
    prefix: str
    scope: Visibility
    use: Use | None
    """None where the router has no address in it: the prefix lies behind the router, outside the lab."""


class Origination:
    def __init__(self, fabric: Fabric, snapshot: Snapshot, graph: RouterGraph, tenancy: Tenancy) -> None:
        self._fabric, self._snapshot, self._graph, self._tenancy = fabric, snapshot, graph, tenancy
        self.addresses: dict[str, list[Assigned]] = {}
        """Those in each router's default VRF."""
        self.in_vrfs: dict[tuple[str, str], list[Assigned]] = defaultdict(list)
        """Those in tenants' VRFs, by router and VRF."""
        for name, own in router_addresses(fabric, snapshot, tenancy.vrf_of, tenancy.attachments).items():
            self.addresses[name] = []
            for each in own:
                if not each.vrf:
                    managed = Port(name, each.interface) in graph.out_of_band
                    self.addresses[name].append(each._replace(use=Use.LINK) if managed else each)
                elif each.vrf not in tenancy.management and name not in tenancy.attachments:
                    self.in_vrfs[name, each.vrf].append(each)
        self.lost_loopbacks = dict(self._lost_loopbacks())
        for name, loopback in self.lost_loopbacks.items():
            self.addresses[name].append(loopback)
        self._with_racks = {name for name, own in self.addresses.items() if any(each.use is Use.RACK for each in own)}
        self.upstreams = graph.upstreams(self._with_racks)
        self._routers = {name: ConfiguredRouter(snapshot, name) for name in self.addresses}

    @cached_property
    def prefixes(self) -> dict[str, list[Originated]]:
        """The prefixes of each router. A rack contributes its subnet and the router's own address in it."""
        return {name: list(dict.fromkeys((*self._attached(name), *self._behind(name)))) for name in self.addresses}

    @cached_property
    def scopes(self) -> dict[str, dict[Assigned, Visibility]]:
        """How far each address is meant to be known."""
        stated = {name: {each: self._stated(name, each) for each in own} for name, own in self.addresses.items()}
        racks: dict[Network, Visibility] = defaultdict(lambda: Visibility.LOCAL)
        for own in stated.values():
            for each, scope in own.items():
                if each.use is Use.RACK and each.interface != "lo":
                    racks[each.address.network] = max(racks[each.address.network], scope)

        def meant(name: str, each: Assigned, scope: Visibility) -> Visibility:
            if scope is Visibility.LAB or each.use is Use.LINK or self._routers[name].is_shut(each.interface):
                return scope
            shared = racks[each.address.network] if each.use is Use.RACK else Visibility.LOCAL
            return max(scope, shared, self._as_peers_do(name, each, stated))

        return {name: {each: meant(name, each, scope) for each, scope in own.items()} for name, own in stated.items()}

    def _lost_loopbacks(self) -> Iterator[tuple[str, Assigned]]:
        """Finds missing loopbacks: if a router's peers use loopbacks as router IDs, its own ID should be one too."""
        ids = {
            name: address
            for name in self.addresses.keys() & self._graph.configs.keys()
            for line in self._graph.configs[name].bgp.find("bgp", "router-id")
            for address in parse_addresses(line.words[2:3])
        }
        loopbacks = {
            name: {each.address.ip for each in own if each.interface == "lo" or each.use is Use.LOOPBACK}
            for name, own in self.addresses.items()
        }
        taken = {address.ip for name, address in ids.items() if address.ip in loopbacks[name]}
        for name, address in ids.items():
            if address.ip not in taken and not any(ip.version == 4 for ip in loopbacks[name] - taken):
                peers = [peer for peer in self._graph.twins_of(name) if peer in ids]
                if 2 * sum(ids[peer].ip in taken for peer in peers) > len(peers):
                    yield name, Assigned("lo", address, Use.LOOPBACK)

    def has(self, name: str, vrf: str, prefix: str) -> bool:
        """Whether a router has an address in the prefix or a static route for it, originated or not."""
        network, own = parse_network(prefix), self.in_vrfs.get((name, vrf), ()) if vrf else self.addresses[name]
        router = ConfiguredRouter(self._snapshot, name, vrf) if vrf else self._routers[name]
        return network in router.statics or any(each.address.ip in network for each in own)

    def _stated(self, name: str, each: Assigned) -> Visibility:
        router, address = self._routers[name], each.address
        if each.use is Use.LINK:
            return Visibility.LAB if address.network in router.networks else Visibility.LOCAL
        if not speaks_a_protocol(self._snapshot, name):
            speakers = [self._routers[other] for other in self._graph.gateways_of(name)]
            meant = (
                any(other.stands_for(address) for other in speakers) if speakers else self._is_static_goal(name, each)
            )
            return Visibility.LAB if meant else Visibility.LOCAL
        if any(address.ip in network for network in router.networks):
            return Visibility.LAB
        if router.is_shut(each.interface):
            return Visibility.LOCAL
        if router.redistributes(address.network, "connected") or router.has_own_path(host_prefix(address)):
            return Visibility.LAB
        if not router.in_igp(each.interface, address):
            return Visibility.LOCAL
        exporters = (self._routers[member] for member in self._graph.domain_of[name])
        return Visibility.LAB if any(other.exports(address) for other in exporters) else Visibility.IGP

    def _is_static_goal(self, name: str, each: Assigned) -> bool:
        """In a lab with only static routes, whether an address must be reachable.

        A loopback that no static route covers may be just a router ID. It counts only if the lab has no racks.
        """
        if each.use is not Use.LOOPBACK or not self._with_racks:
            return True
        others = (router for other, router in self._routers.items() if other != name)
        return any(each.address.ip in network for router in others for network in router.statics)

    def _as_peers_do(self, name: str, each: Assigned, stated: dict[str, dict[Assigned, Visibility]]) -> Visibility:
        """The visibility that at least half of a router's peers give to their address of the same kind."""

        def alike(node: str) -> list[Assigned]:
            family = each.address.version
            return [other for other in stated[node] if other.use is each.use and other.address.version == family]

        peers = list(islice((node for node in self._graph.twins_of(name) if node in stated and alike(node)), _PEERS))
        if not peers:
            behind_a_speaker = name not in self._graph.configs and self._graph.gateways_of(name)
            if stated[name][each] or behind_a_speaker or self._is_foreign(name):
                return Visibility.LOCAL
            others = (node for node in stated if node != name and not self._is_foreign(node))
            peers = list(islice(filter(alike, others), _PEERS))
        has_another = any(stated[name][other] for other in alike(name) if other != each)
        scopes = []
        for peer in peers:
            match = max(alike(peer), key=lambda other: (other.interface == each.interface, _shared_bits(other, each)))
            related = not has_another or _shared_bits(match, each) >= _ONE_PLAN_BITS[each.address.version]
            scopes.append(stated[peer][match] if related or each.use is Use.RACK else Visibility.LOCAL)
        return sorted(scopes)[len(scopes) // 2] if scopes else Visibility.LOCAL

    def _is_foreign(self, name: str) -> bool:
        return name in self.upstreams or name in self._tenancy.outside

    def _attached(self, name: str) -> Iterator[Originated]:
        router = self._routers[name]
        for each, scope in self.scopes[name].items():
            if not scope:
                continue
            subnet = each.address.network
            # With an anycast gateway's MAC address, a leaf's own address in the subnet cannot be told from the others'.
            if subnet not in self._tenancy.stretched or each.use is not Use.RACK:
                yield Originated(host_prefix(each.address), scope, each.use)
            if each.use is Use.RACK and speaks_a_protocol(self._snapshot, name) and not router.parts(subnet):
                yield Originated(str(subnet), scope, each.use)

    def _behind(self, name: str) -> Iterator[Originated]:
        """The prefixes that lie behind a router, except summaries of lab addresses and routes to other routers."""
        router, attached = self._routers[name], {each.address.network for each in self.addresses[name]}
        for network, scope in (router.routed | dict(self._forgotten_statics(name))).items():
            if network not in attached and not self._summarises(name, network) and not self._leads_on(name, network):
                yield Originated(str(network), scope, None)

    def _forgotten_statics(self, name: str) -> Iterator[tuple[Network, Visibility]]:
        """Static routes that should be originated, because the router's peers originate theirs of the same length."""

        def size(network: Network) -> tuple[int, int]:
            return network.version, network.prefixlen

        router = self._routers[name]
        originated = set(map(size, router.routed))
        for network in (each for each in router.statics if size(each) not in originated):
            peers = [self._routers[peer] for peer in self._graph.twins_of(name)[:_PEERS] if peer in self._routers]
            alike = ([each for each in peer.statics if size(each) == size(network)] for peer in peers)
            scopes = sorted(
                max(peer.routed.get(each, Visibility.LOCAL) for each in own)
                for peer, own in zip(peers, alike, strict=True)
                if own
            )
            if scopes and scopes[len(scopes) // 2]:
                yield network, scopes[len(scopes) // 2]

    def _summarises(self, name: str, network: Network) -> bool:
        tree, holders = self._held
        own, *inner = tree.within(tree.number_of[str(network)])
        if network.num_addresses == 1:
            return bool(holders[own])
        return any(holders[number] - {name} for number in inner)

    @cached_property
    def _held(self) -> tuple[PrefixTree, dict[int, set[str]]]:
        """Every address and routed prefix of the lab, with the nodes that have it."""
        held = [(str(network), name) for name, router in self._routers.items() for network in router.routed]
        statics = (network for router in self._routers.values() for network in router.statics)
        routed = {*map(str, statics), *(prefix for prefix, _ in held)}
        held = [(prefix, name) for prefix, name in held if parse_network(prefix).num_addresses > 1]
        for name, state in self._snapshot.nodes.items():
            own = kernel_addresses(name, state, self._fabric) if routed else ()
            held += [(host_prefix(address), name) for _, address in own]
        tree, holders = PrefixTree({*routed, *(prefix for prefix, _ in held)}), defaultdict(set)
        for prefix, name in held:
            holders[tree.number_of[prefix]].add(name)
        return tree, holders

    def _leads_on(self, name: str, network: Network) -> bool:
        table = self._routers[name].routes
        covering = (str(network.supernet(new_prefix=length)) for length in range(network.prefixlen, -1, -1))
        ports = (Port(name, interface) for interface in next((table[each] for each in covering if each in table), ()))
        return any(self._graph.faces_router(port) for port in ports)


class ConfiguredRouter:
    """One router's config for one VRF, and the paths that its bgpd made of it."""

    def __init__(self, snapshot: Snapshot, name: str, vrf: str = "") -> None:
        router = router_of(snapshot, name)
        self._config, self._bgp = (
            config_of(snapshot, name, vrf),
            router and (router.vrf_bgp.get(vrf) if vrf else router.bgp),
        )
        self._kernel = snapshot.nodes[name].kernel
        self.networks = _networks(line for line in self._config.bgp.find("network") if _is_unicast(line))

    @cached_property
    def routes(self) -> dict[str, list[str]]:
        """The interfaces of each prefix's route."""
        routes = reversed(list(self._kernel.tables.get(MAIN_TABLE, RouteTable()).routes()))
        return {prefix: [hop.interface for hop in group.hops] for prefix, group in routes}

    @cached_property
    def static_networks(self) -> list[Network]:
        return [network for network in self.statics if network in self.networks]

    @cached_property
    def routed(self) -> dict[Network, Visibility]:
        """The prefixes that it originates without having an address in them, such as static routes."""
        routed = {
            network: Visibility.IGP for network in self.statics if _unfiltered(self._igps[network.version], "static")
        }
        stated = (each for each in self.statics if each in self.networks or self.redistributes(each, "static"))
        paths = self._bgp.paths.items() if self._bgp else ()
        local = ((prefix, path) for prefix, own in paths for path in own if path.neighbor is None)
        made = (prefix for prefix, path in local if is_own(path) and path.valid and not path.aggregate)
        return routed | dict.fromkeys((*stated, *(each.network for each in parse_addresses(made))), Visibility.LAB)

    def has_own_path(self, prefix: str) -> bool:
        return any(map(is_own, self._bgp.paths.get(prefix, ()))) if self._bgp else False

    def parts(self, subnet: Network) -> bool:
        """Whether it advertises a part of its subnet in place of the whole."""
        return subnet not in self.networks and any(_inside(part, subnet) for part in self.static_networks)

    def is_shut(self, interface: str) -> bool:
        return any(line.block == ("interface", interface) for line in self._config.find("shutdown"))

    def redistributes(self, network: Network, source: str) -> bool:
        """Whether BGP redistributes a network. Only bgpd knows what a route-map permits; without bgpd, assume all."""
        lines = [line for line in self._config.bgp.find("redistribute", source) if line.ip_version == network.version]
        if not lines or not self._bgp or not lines[-1].after("route-map"):
            return bool(lines)
        return self.has_own_path(str(network))

    def stands_for(self, address: InterfaceAddress) -> bool:
        """Whether it originates a route for another router's address."""
        return any(address.ip in network for network in (*self.networks, *self.routed))

    def exports(self, address: InterfaceAddress) -> bool:
        """Whether it passes an address of its IGP on to BGP."""
        return any(address.ip in network for network in self.networks) or any(
            self.redistributes(address.network, protocol) for protocol in _IGPS[address.version]
        )

    def in_igp(self, interface: str, address: InterfaceAddress) -> bool:
        igp, ospf = self._igps[address.version], _IGPS[address.version][0]
        ip = "ip" if address.version == 4 else "ipv6"
        enabled = (line for line in self._config.find(ip) if line.block == ("interface", interface))
        return (
            any(
                line.starts(ip, "router", "isis") or (line.starts(ip, ospf) and "area" in line.words)
                for line in enabled
            )
            or any(address.ip in network for network in _networks(igp.find("network")))
            or any(line.words[1:2] in (("0.0.0.0/0",), (interface,)) for line in igp.find("network"))
            or _unfiltered(igp, "connected")
        )

    @cached_property
    def statics(self) -> list[Network]:
        lines = static_routes(self._config).get(self._config.vrf, ())
        texts = (
            line.words[2] for line in lines if len(line.words) > 3 and not {"table", "nexthop-vrf"} & {*line.words}
        )
        return [address.network for address in parse_addresses(text for text in texts if "/" in text)]

    @cached_property
    def _igps(self) -> dict[int, FrrConfig]:
        lines = [line for line in self._config.statements if line.within("router")]
        lines = [line for line in lines if (line.vrf or "") == self._config.vrf]
        return {
            family: FrrConfig(tuple(line for line in lines if line.block[1:2] in [(name,) for name in names]))
            for family, names in _IGPS.items()
        }


def idle_networks(router: RouterState) -> Iterator[Statement]:
    """The `network` lines for which the router has no valid path of its own."""
    instances = router.bgp_instances
    for line in parse_config(router.config).find("network"):
        bgp = instances.get(line.vrf or "") if line.within("router", "bgp") else None
        if bgp and _is_unicast(line) and ("/" in line.text or line.after("mask")):
            for network in _networks([line]):
                if not any(is_own(path) and path.valid for path in bgp.paths.get(str(network), ())):
                    yield line


def _is_unicast(line: Statement) -> bool:
    return line.family[1:] in ((), ("unicast",))


def is_own(path: BgpPath) -> bool:
    """Whether the router made the path in this VRF, and neither learned nor imported it."""
    return path.neighbor is None and not (path.details and path.details.from_vrf is not None)


def _unfiltered(igp: FrrConfig, source: str) -> bool:
    return any(source in line.words and not line.after("route-map") for line in igp.find("redistribute"))


def _networks(lines: Iterable[Statement]) -> list[Network]:
    """The prefixes of `network` lines, whose length may be written as a mask."""
    texts = (
        f"{line.words[1]}/{line.after('mask')}" if line.after("mask") else line.words[1]
        for line in lines
        if len(line.words) > 1
    )
    return [address.network for address in parse_addresses(texts)]


def _inside(part: Network, whole: Network) -> bool:
    return part.prefixlen > whole.prefixlen and part.network_address in whole


def _shared_bits(first: Assigned, second: Assigned) -> int:
    return first.address.max_prefixlen - (int(first.address.ip) ^ int(second.address.ip)).bit_length()
