"""Each node's routes, in terms that do not depend on the order in which BGP heard them.

A router advertises its best path, and among equals that is the oldest unless it has `bgp bestpath
compare-routerid`. Whatever differs between those equals is left out, there and everywhere downstream.

Outside the main table, a prefix is written with its VRF or table, as in `10.0.0.0/24@red`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from ipaddress import IPv6Address
from itertools import zip_longest

from ..common.units import rounded_speed
from ..model.bgp import BgpPath, BgpState, SentRoutes
from ..model.evpn import MAC_IP
from ..model.fabric import NodeKind, Port
from ..model.intent import DEFAULT_TENANT, Intent
from ..model.kernel import LOCAL_TABLE, MAIN_TABLE, HopGroup, NextHop, vrf_of
from ..model.recording import Snapshot
from .frr.config import aliases_of, without_aliases
from .frr.routers import (
    DEFAULT_LOCAL_PREFERENCE,
    advertised,
    config_of,
    evpn_of,
    local_preference,
    paths_in_use,
    router_of,
    valid_paths,
)
from .frr.sessions import Session, sessions
from .frr.ties import other_ways_in
from .intent.addresses import is_management

CONNECTED = "[connected]"
OWN = "self"
"""In place of a neighbour, for a path that the router makes itself."""
LOOPED = "looped"
"""In place of the AS path of a route that goes back to an AS that it came through, and that the peer ignores."""
ANY_ASN = "*"
"""In an AS path, where equal paths differ, so that a tie-break decides which ASN is sent on."""
_BANDWIDTH = "bandwidth"
_OF_MACS = ("0x0600", "0x0603")
"""The extended communities for MAC mobility and the router's MAC."""
_LOOPED = {"path": LOOPED}

Attributes = dict[str, str]


@dataclass(frozen=True)
class RouteSummary:
    """One node's view of one prefix. A neighbour is its node's name, with `(interface)` if links run in parallel."""

    via: dict[str, int] = field(default_factory=dict)
    """The kernel's next hops with their weights, all 1 where equal; or a word such as `[blackhole]`."""
    paths: dict[str, Attributes] = field(default_factory=dict)
    """The BGP paths in use, by neighbour."""
    spare: tuple[str, ...] = ()
    """Neighbours whose paths are valid and not in use."""
    oldest_wins: bool = field(default=False, metadata={"alias": "raced"})
    """BGP uses only the oldest of equal paths. `via` and `paths` then hold every candidate."""

    @property
    def senders(self) -> set[str]:
        return {*self.paths, *self.spare}


def in_vrf(prefix: str, vrf: str) -> str:
    return f"{prefix}@{vrf}" if vrf else prefix


def split_vrf(key: str) -> tuple[str, str]:
    """A prefix and its VRF. A table that has only a number belongs to the default VRF."""
    prefix, _, vrf = key.partition("@")
    return prefix, "" if vrf.isdecimal() else vrf


def node_of(neighbor: str) -> str:
    return neighbor.partition("(")[0].partition("[")[0] or neighbor


def shares_text(via: dict[str, int]) -> str:
    total = sum(via.values())
    return ", ".join(f"{hop} {weight / total * 100:.3g}%" for hop, weight in via.items())


@dataclass(frozen=True)
class _Choice:
    """The paths of which one is the best."""

    paths: list[BgpPath]
    by_age: bool
    oldest_wins: bool
    any_vni: bool = False
    """Timing decides in which VRF's VNI the traffic goes to its VTEP."""


class RouteReader:
    def __init__(self, intent: Intent, snapshot: Snapshot) -> None:
        self._fabric, self._scale, self._snapshot = intent.fabric, intent.ucmp.scale, snapshot
        self._cables = Counter((port.node, far.node) for port, far in self._fabric.peer_of.items())
        self._names: dict[tuple[str, str, str], str] = {}
        self._external: set[tuple[str, str, str | None]] = set()
        self._towards: dict[str | None, list[Session]] = defaultdict(list)
        for each in sessions(self._fabric, snapshot, vrf=None):
            self._towards[each.peer].append(each)
            key = each.node, each.vrf, each.neighbor.name
            self._names[key] = self._far_end(each.port) or each.peer or each.neighbor.name
            if each.neighbor.remote_asn != config_of(snapshot, each.node, each.vrf).asn:
                self._external.add(key)
        speakers = ((name, vrf) for name in snapshot.nodes for vrf in self._instances(name))
        self._by_age = {each for each in speakers if not self._has(*each, "bgp", "bestpath", "compare-routerid")}
        self._weighted = {name for name in {name for name, _ in self._by_age} if self._sets_weights(name)}
        self.ordered = all(vrf for _, vrf in self._by_age)
        """Whether every router breaks ties by router ID, in the default VRF."""
        self._vteps = _vteps(snapshot)
        self._hosts = cache(self._host_routes)
        self._loose: dict[tuple[str, str], frozenset[str]] = {}
        self._own_addresses = cache(self._addresses)
        self._tied: dict[tuple[str, str], frozenset[int]] = {}

    def routes(self, node: str) -> dict[str, RouteSummary]:
        kernel, instances = dict(self._kernel_routes(node)), self._instances(node)
        routes = {prefix: RouteSummary(via) for prefix, via in kernel.items()}
        for prefix in (in_vrf(prefix, vrf) for vrf, bgp in instances.items() for prefix in bgp.paths):
            choice = self._choice(node, prefix)
            if self._follows_traffic(node, prefix, choice.paths):
                routes.pop(prefix, None)
            elif choice.paths:
                routes[prefix] = self._route(node, prefix, choice, kernel.get(prefix, {}))
        for prefix, senders in ({} if instances else self._sent_to(node)).items():
            routes[prefix] = RouteSummary(kernel.get(prefix, {}), {sender: {} for sender in sorted(senders)})
        return routes

    def sent(self, node: str) -> dict[str, dict[str, Attributes]] | None:
        """What a router's eBGP neighbours are sent, whatever they make of it."""
        captured = {vrf: bgp for vrf, bgp in self._instances(node).items() if bgp.sent is not None}
        sent: dict[str, dict[str, Attributes]] = {}
        for vrf, bgp in captured.items():
            for name, prefixes in sorted(self._sent_by(node, vrf, bgp).items()):
                peer = self._names.get((node, vrf, name), name)
                is_second_session = not sent.get(peer, {}).keys().isdisjoint(prefixes)
                sent.setdefault(f"{node_of(peer)}({name})" if is_second_session else peer, {}).update(prefixes)
        return sent if captured else None

    def _instances(self, node: str) -> dict[str, BgpState]:
        router = router_of(self._snapshot, node)
        return router.bgp_instances if router else {}

    def _follows_traffic(self, node: str, prefix: str, paths: list[BgpPath]) -> bool:
        """Whether it is a host route from type-2 routes, which come and go as hosts happen to answer ARP or ND."""
        if not paths or not (hosts := self._hosts(node)):
            return False
        return all((_source_rd(path), prefix.partition("/")[0]) in hosts for path in paths)

    def _host_routes(self, node: str) -> set[tuple[str, str]]:
        evpn = evpn_of(self._snapshot, node)
        return {(each.rd, each.address) for each in (evpn.routes if evpn else ()) if each.type == MAC_IP}

    def _sent_by(self, node: str, vrf: str, bgp: BgpState) -> dict[str, dict[str, Attributes]]:
        asns = {neighbor.name: neighbor.remote_asn for neighbor in bgp.neighbors}
        by_neighbor: dict[str, dict[str, Attributes]] = {}
        for rib in bgp.sent or ():
            # Of the paths that add-path sends, the shortest: which longer ones there are follows timing.
            routes = sorted(rib.routes or (), key=_export_order, reverse=True)
            latest = {in_vrf(prefix, vrf): each for each in routes for prefix in each.prefixes}
            exports = {
                prefix: self._export(node, prefix, each)
                for prefix, each in latest.items()
                if not (self._hosts(node) and self._follows_traffic(node, prefix, self._choice(node, prefix).paths))
            }
            for name in rib.neighbors:
                by_neighbor[name] = {
                    prefix: _LOOPED if asns.get(name) in crossed else attributes
                    for prefix, (attributes, crossed) in exports.items()
                }
        return by_neighbor

    def _export(self, node: str, prefix: str, sent: SentRoutes) -> tuple[Attributes, frozenset[int]]:
        """With the ASNs that the route has come through, or may have."""
        loose, tied = self._loose_at(node, prefix), self._tied_asns(node, prefix)
        bandwidth = None if _BANDWIDTH in loose else sent.bandwidth
        extended = (each for each in sent.extended_communities if not each.startswith(_OF_MACS))
        attributes = {
            "path": ",".join(ANY_ASN if asn in tied else str(asn) for asn in sent.as_path),
            "med": str(sent.med or ""),
            "origin": sent.origin if sent.origin != "igp" else "",
            _BANDWIDTH: "" if bandwidth is None else rounded_speed(bandwidth * self._scale),
            "communities": ",".join(sorted({*sent.communities, *extended} - loose)),
            "next-hop": self._next_hop(node, prefix, sent.next_hop),
        }
        learned = {asn for path in paths_in_use(self._snapshot, node, *split_vrf(prefix)) for asn in path.as_path}
        return {name: value for name, value in attributes.items() if value}, tied | learned.intersection(sent.as_path)

    def _next_hop(self, node: str, prefix: str, address: str | None) -> str:
        """Empty if it is the router itself, or is passed on from an equal path that timing may have chosen."""
        if not address or address in self._own_addresses(node):
            return ""
        paths = self._choice(node, prefix).paths
        return "" if len(paths) > 1 and any(path.next_hop == address for path in paths) else address

    def _addresses(self, node: str) -> set[str]:
        interfaces = self._snapshot.nodes[node].kernel.interfaces.values()
        return {address.partition("/")[0] for each in interfaces for address in each.addresses}

    def _tied_asns(self, node: str, prefix: str) -> frozenset[int]:
        """Those that are in the AS path which a router passes on, or not, as some tie-break has it."""
        if (node, prefix) not in self._tied:
            self._tied[node, prefix] = frozenset()  # ends the search, should paths form a ring
            paths = self._choice(node, prefix).paths
            places = (set(place) for place in zip_longest(*(path.as_path for path in paths), fillvalue=0))
            upstream = (self._tied_asns(node_of(self._sender(node, prefix, path)), prefix) for path in paths)
            summed = (path.as_path for path in paths if path.aggregate)
            self._tied[node, prefix] = frozenset().union(
                *(each for each in places if len(each) > 1), *upstream, *summed
            )
        return self._tied[node, prefix]

    def _communities(self, node: str, path: BgpPath) -> set[str]:
        return without_aliases(path.communities, aliases_of(config_of(self._snapshot, node)))

    def _sent_to(self, node: str) -> dict[str, list[str]]:
        """Who sends each prefix to a speaker without a table, such as ExaBGP. A leak out of the lab shows only here."""
        senders = defaultdict(list)
        for session in self._towards[node]:
            for prefix in advertised(self._snapshot, session):
                senders[prefix].append(self._far_end(session.peer_port) or session.node)
        return senders

    def _route(self, node: str, prefix: str, choice: _Choice, via: dict[str, int]) -> RouteSummary:
        paths = {self._sender(node, prefix, path): self._attributes(node, prefix, path) for path in choice.paths}
        bare, vrf = split_vrf(prefix)
        ordered = self.ordered and (node, vrf) not in self._by_age
        held = valid_paths(self._snapshot, node, bare, vrf) if ordered else []
        spare = {self._sender(node, prefix, path) for path in held} - paths.keys()
        # Where the kernel prefers another protocol's route, the tie decides nothing.
        oldest_wins = choice.oldest_wins and bool(via) and all(self._is_bgp_hop(hop, paths) for hop in via)
        via = dict.fromkeys(sorted(paths), 1) if oldest_wins else via
        via = {hop.partition("[vrf:")[0]: weight for hop, weight in via.items()} if choice.any_vni else via
        return RouteSummary(via, dict(sorted(paths.items())), tuple(sorted(spare)), oldest_wins)

    def _is_bgp_hop(self, hop: str, paths: dict[str, Attributes]) -> bool:
        return hop in paths or (node_of(hop) not in self._fabric.nodes and not hop.startswith("["))

    def _choice(self, node: str, prefix: str) -> _Choice:
        bare, vrf = split_vrf(prefix)
        used = paths_in_use(self._snapshot, node, bare, vrf)
        if others := other_ways_in(self._snapshot, node, bare, vrf):
            return _Choice(used + others, by_age=True, oldest_wins=False, any_vni=True)
        if (node, vrf) not in self._by_age or not used or not self._is_external(node, vrf, used[0]):
            return _Choice(used, by_age=False, oldest_wins=False)
        held = [] if node in self._weighted else valid_paths(self._snapshot, node, bare, vrf)
        tied = [path for path in held if path not in used and self._ties(node, vrf, path, used)]
        # An EVPN route is imported once for each neighbour that sent it, and all its copies lead to one VTEP.
        vteps = {path.next_hop for path in used if _source_rd(path)}
        oldest_wins = any(not _source_rd(path) or path.next_hop not in vteps for path in tied)
        return _Choice(used + tied, by_age=True, oldest_wins=oldest_wins)

    def _is_external(self, node: str, vrf: str, path: BgpPath) -> bool:
        return (node, _learned_in(vrf, path), path.neighbor) in self._external

    def _ties(self, node: str, vrf: str, path: BgpPath, used: list[BgpPath]) -> bool:
        def rank(each: BgpPath) -> object:
            return local_preference(each), len(each.as_path), each.origin, self._is_external(node, vrf, each)

        always = self._has(node, vrf, "bgp", "always-compare-med")
        rivals = (each for each in used if always or each.as_path[:1] == path.as_path[:1])
        return rank(path) == rank(used[0]) and all((each.med or 0) == (path.med or 0) for each in rivals)

    def _attributes(self, node: str, prefix: str, path: BgpPath) -> Attributes:
        """Defaults are left out. Of the AS path, only the length is sure not to follow a best path."""
        loose = self._loose_at(node if _source_rd(path) else node_of(self._sender(node, prefix, path)), prefix)
        preference = local_preference(path)
        bandwidth = None if _BANDWIDTH in loose else path.bandwidth
        attributes = {
            "length": str(len(path.as_path)) if path.as_path else "",
            "preference": str(preference) if preference != DEFAULT_LOCAL_PREFERENCE else "",
            "med": str(path.med or ""),
            "origin": path.origin if path.origin != "igp" else "",
            _BANDWIDTH: "" if bandwidth is None else rounded_speed(bandwidth * self._scale),
            "communities": ",".join(sorted(self._communities(node, path) - loose)),
        }
        return {name: value for name, value in attributes.items() if value}

    def _loose_at(self, node: str, prefix: str) -> frozenset[str]:
        """The communities, and perhaps the bandwidth, that a router passes on or not as timing has it."""
        if not self._by_age:
            return frozenset()
        if (node, prefix) not in self._loose:
            self._loose[node, prefix] = frozenset()  # ends the search, should paths form a ring
            choice = self._choice(node, prefix)
            upstream = (self._loose_at(node_of(self._sender(node, prefix, path)), prefix) for path in choice.paths)
            communities = [self._communities(node, path).union(path.extended_communities) for path in choice.paths]
            self._loose[node, prefix] = _differences(choice, communities).union(*upstream)
        return self._loose[node, prefix]

    def _sender(self, node: str, prefix: str, path: BgpPath) -> str:
        """An EVPN route counts as sent by its VTEP, whichever neighbour passed it on."""
        if _source_rd(path):
            return self._vtep_name(path.next_hop or "")
        if path.neighbor is None:
            leaked_from = path.details and path.details.from_vrf
            return OWN if leaked_from is None else f"[vrf:{leaked_from or DEFAULT_TENANT}]"
        return self._names.get((node, _learned_in(split_vrf(prefix)[1], path), path.neighbor), path.neighbor)

    def _vtep_name(self, address: str) -> str:
        address = str(IPv6Address(address).ipv4_mapped or address) if ":" in address else address
        return f"{self._vteps.get(address, address)}(vxlan)"

    def _kernel_routes(self, node: str) -> Iterator[tuple[str, dict[str, int]]]:
        """Of a prefix's routes, the one with the lowest metric comes last."""
        kernel = self._snapshot.nodes[node].kernel
        vrfs = {number: name for name, number in kernel.vrfs.items()}
        tunnels = {(each.interface, each.address) for each in kernel.evpn_neighbors}
        for number, table in kernel.tables.items():
            if number != LOCAL_TABLE:
                vias = [self._via(node, group, vrfs.get(number, ""), tunnels) for group in table.groups]
                suffix = "" if number == MAIN_TABLE else f"@{vrfs.get(number, number)}"
                for prefix, index in zip(reversed(table.prefixes), reversed(table.group_indexes), strict=True):
                    if vias[index]:
                        yield prefix + suffix, vias[index]

    def _via(self, node: str, group: HopGroup, vrf: str, tunnels: set[tuple[str, str]]) -> dict[str, int]:
        if vrf and group.type in ("local", "anycast"):  # The default VRF has these in a table of their own.
            return {}
        interfaces = self._snapshot.nodes[node].kernel.interfaces
        if group.type != "unicast":
            return {f"[{group.type}]": 1}
        weights: Counter[str] = Counter()
        for hop in group.hops:
            if not hop.dead and not is_management(Port(node, hop.interface), self._fabric):
                name = self._hop_name(node, hop, (hop.interface, hop.gateway) in tunnels)
                if (leads_into := vrf_of(interfaces, hop.interface)) != vrf:
                    name = f"{name.removesuffix(CONNECTED)}[vrf:{leads_into or DEFAULT_TENANT}]"
                weights[name] += hop.weight
        equal = len(set(weights.values())) == 1
        return {name: 1 if equal else weight for name, weight in sorted(weights.items())}

    def _hop_name(self, node: str, hop: NextHop, from_evpn: bool) -> str:
        if hop.vtep or (from_evpn and hop.gateway.removeprefix("::ffff:") in self._vteps):
            return self._vtep_name(hop.vtep or hop.gateway)
        if not hop.gateway:
            return CONNECTED
        is_link_local = hop.gateway.startswith(("fe80:", "169.254."))
        return self._far_end(Port(node, hop.interface)) or (hop.interface if is_link_local else hop.gateway)

    def _far_end(self, port: Port | None) -> str | None:
        far = self._fabric.peer_of.get(port) if port else None
        if not port or not far or self._fabric.nodes[far.node].kind is NodeKind.BRIDGE:
            return None
        return far.node if self._cables[port.node, far.node] == 1 else f"{far.node}({port.interface})"

    def _has(self, node: str, vrf: str, *words: str) -> bool:
        return bool(config_of(self._snapshot, node, vrf).bgp.find(*words))

    def _sets_weights(self, node: str) -> bool:
        """Not every recording has the paths' weights, so on such a router a tie cannot be told from a preference."""
        statements = config_of(self._snapshot, node).statements
        return any(line.words[0] in ("set", "neighbor") and "weight" in line.words[1:3] for line in statements)


def _source_rd(path: BgpPath) -> str | None:
    return path.details.from_rd if path.details else None


def _learned_in(vrf: str, path: BgpPath) -> str:
    """The VRF of the session that brought a path which `vrf` holds."""
    if not path.details:
        return vrf
    return "" if path.details.from_rd else vrf if path.details.from_vrf is None else path.details.from_vrf


def _vteps(snapshot: Snapshot) -> dict[str, str]:
    """The node of each address at which tunnels end. An address that several nodes share stands for itself."""
    vteps: dict[str, str] = {}
    for name, node in snapshot.nodes.items():
        for address in {each.vxlan.local for each in node.kernel.interfaces.values() if each.vxlan}:
            vteps[address] = address if address in vteps else name
    return vteps


def _export_order(sent: SentRoutes) -> tuple[object, ...]:
    """It leaves no tie for the order of the messages to decide."""
    communities = sorted((*sent.communities, *sent.extended_communities))
    rest = sent.med or 0, sent.origin, communities, sent.bandwidth or 0, sent.next_hop or ""
    return len(sent.as_path), sent.as_path, *rest


def _differences(choice: _Choice, communities: list[set[str]]) -> frozenset[str]:
    if not choice.by_age:
        return frozenset()
    bandwidths = {path.bandwidth for path in choice.paths}
    # FRR sends the sum over its next hops if all have a bandwidth, and otherwise the best path's own.
    unsummed = len(bandwidths) > 1 and (None in bandwidths or choice.oldest_wins)
    return frozenset(set.union(*communities) - set.intersection(*communities)) | ({_BANDWIDTH} if unsummed else set())
