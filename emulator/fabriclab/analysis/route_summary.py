"""Each node's routes, in terms that do not depend on the order in which BGP heard them.

A router advertises its best path, and among equals that is the oldest unless it has `bgp bestpath
compare-routerid`. Whatever differs between those equals is left out, there and everywhere downstream.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest

from ..common.units import rounded_speed
from ..model.bgp import BgpPath, SentRoutes
from ..model.fabric import NodeKind, Port
from ..model.intent import Intent
from ..model.kernel import LOCAL_TABLE, MAIN_TABLE, HopGroup, NextHop
from ..model.recording import Snapshot
from .frr.config import aliases_of, without_aliases
from .frr.routers import (
    DEFAULT_LOCAL_PREFERENCE,
    advertised,
    bgp_of,
    config_of,
    local_preference,
    paths_in_use,
    valid_paths,
)
from .frr.sessions import Session, sessions
from .intent.addresses import is_management

CONNECTED = "[connected]"
OWN = "self"
"""In place of a neighbour, for a path that the router makes itself."""
LOOPED = "looped"
"""In place of the AS path of a route that goes back to an AS that it came through, and that the peer ignores."""
ANY_ASN = "*"
"""In an AS path, where equal paths differ, so that a tie-break decides which ASN is sent on."""
_BANDWIDTH = "bandwidth"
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


def node_of(neighbor: str) -> str:
    return neighbor.partition("(")[0]


def shares_text(via: dict[str, int]) -> str:
    total = sum(via.values())
    return ", ".join(f"{hop} {weight / total * 100:.3g}%" for hop, weight in via.items())


@dataclass(frozen=True)
class _Choice:
    """The paths of which one is the best."""

    paths: list[BgpPath]
    by_age: bool
    oldest_wins: bool


class RouteReader:
    def __init__(self, intent: Intent, snapshot: Snapshot) -> None:
        self._fabric, self._scale, self._snapshot = intent.fabric, intent.ucmp.scale, snapshot
        self._cables = Counter((port.node, far.node) for port, far in self._fabric.peer_of.items())
        self._names: dict[tuple[str, str], str] = {}
        self._external: set[tuple[str, str | None]] = set()
        self._towards: dict[str | None, list[Session]] = defaultdict(list)
        for each in sessions(self._fabric, snapshot):
            self._towards[each.peer].append(each)
            key = each.node, each.neighbor.name
            self._names[key] = self._far_end(each.port) or each.peer or each.neighbor.name
            if each.neighbor.remote_asn != config_of(snapshot, each.node).asn:
                self._external.add(key)
        speakers = (name for name in snapshot.nodes if bgp_of(snapshot, name))
        self._by_age = {name for name in speakers if not self._has(name, "bgp", "bestpath", "compare-routerid")}
        self._weighted = {name for name in self._by_age if self._sets_weights(name)}
        self._loose: dict[tuple[str, str], frozenset[str]] = {}
        self._own_addresses = cache(self._addresses)
        self._tied: dict[tuple[str, str], frozenset[int]] = {}

    @property
    def ordered(self) -> bool:
        return not self._by_age

    def routes(self, node: str) -> dict[str, RouteSummary]:
        kernel, bgp = dict(self._kernel_routes(node)), bgp_of(self._snapshot, node)
        routes = {prefix: RouteSummary(via) for prefix, via in kernel.items()}
        for prefix in bgp.paths if bgp else ():
            if (choice := self._choice(node, prefix)).paths:
                routes[prefix] = self._route(node, prefix, choice, kernel.get(prefix, {}))
        for prefix, senders in ({} if bgp else self._sent_to(node)).items():
            routes[prefix] = RouteSummary(kernel.get(prefix, {}), {sender: {} for sender in sorted(senders)})
        return routes

    def sent(self, node: str) -> dict[str, dict[str, Attributes]] | None:
        """What a router's eBGP neighbours are sent, whatever they make of it."""
        bgp = bgp_of(self._snapshot, node)
        if not bgp or bgp.sent is None:
            return None
        asns = {neighbor.name: neighbor.remote_asn for neighbor in bgp.neighbors}
        by_neighbor: dict[str, dict[str, Attributes]] = {}
        for rib in bgp.sent:
            # Of the paths that add-path sends, the shortest: which longer ones there are follows timing.
            routes = sorted(rib.routes or (), key=_export_order, reverse=True)
            latest = {prefix: each for each in routes for prefix in each.prefixes}
            exports = {prefix: self._export(node, prefix, each) for prefix, each in latest.items()}
            for name in rib.neighbors:
                by_neighbor[name] = {
                    prefix: _LOOPED if asns.get(name) in crossed else attributes
                    for prefix, (attributes, crossed) in exports.items()
                }
        sent: dict[str, dict[str, Attributes]] = {}
        for name, prefixes in sorted(by_neighbor.items()):
            peer = self._names.get((node, name), name)
            is_second_session = not sent.get(peer, {}).keys().isdisjoint(prefixes)
            sent.setdefault(f"{node_of(peer)}({name})" if is_second_session else peer, {}).update(prefixes)
        return sent

    def _export(self, node: str, prefix: str, sent: SentRoutes) -> tuple[Attributes, frozenset[int]]:
        """With the ASNs that the route has come through, or may have."""
        loose, tied = self._loose_at(node, prefix), self._tied_asns(node, prefix)
        bandwidth = None if _BANDWIDTH in loose else sent.bandwidth
        attributes = {
            "path": ",".join(ANY_ASN if asn in tied else str(asn) for asn in sent.as_path),
            "med": str(sent.med or ""),
            "origin": sent.origin if sent.origin != "igp" else "",
            _BANDWIDTH: "" if bandwidth is None else rounded_speed(bandwidth * self._scale),
            "communities": ",".join(sorted({*sent.communities, *sent.extended_communities} - loose)),
            "next-hop": self._next_hop(node, prefix, sent.next_hop),
        }
        learned = {asn for path in paths_in_use(self._snapshot, node, prefix) for asn in path.as_path}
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
            upstream = (self._tied_asns(node_of(self._sender(node, path)), prefix) for path in paths)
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
        paths = {self._sender(node, path): self._attributes(node, prefix, path) for path in choice.paths}
        held = valid_paths(self._snapshot, node, prefix) if self.ordered else []
        spare = {self._sender(node, path) for path in held} - paths.keys()
        # Where the kernel prefers another protocol's route, the tie decides nothing.
        oldest_wins = choice.oldest_wins and bool(via) and all(self._is_bgp_hop(hop, paths) for hop in via)
        via = dict.fromkeys(sorted(paths), 1) if oldest_wins else via
        return RouteSummary(via, dict(sorted(paths.items())), tuple(sorted(spare)), oldest_wins)

    def _is_bgp_hop(self, hop: str, paths: dict[str, Attributes]) -> bool:
        return hop in paths or (node_of(hop) not in self._fabric.nodes and not hop.startswith("["))

    def _choice(self, node: str, prefix: str) -> _Choice:
        used = paths_in_use(self._snapshot, node, prefix)
        if node not in self._by_age or not used or (node, used[0].neighbor) not in self._external:
            return _Choice(used, by_age=False, oldest_wins=False)
        held = [] if node in self._weighted else valid_paths(self._snapshot, node, prefix)
        tied = [path for path in held if path not in used and self._ties(node, path, used)]
        return _Choice(used + tied, by_age=True, oldest_wins=bool(tied))

    def _ties(self, node: str, path: BgpPath, used: list[BgpPath]) -> bool:
        def rank(each: BgpPath) -> object:
            return local_preference(each), len(each.as_path), each.origin, (node, each.neighbor) in self._external

        always = self._has(node, "bgp", "always-compare-med")
        rivals = (each for each in used if always or each.as_path[:1] == path.as_path[:1])
        return rank(path) == rank(used[0]) and all((each.med or 0) == (path.med or 0) for each in rivals)

    def _attributes(self, node: str, prefix: str, path: BgpPath) -> Attributes:
        """Defaults are left out. Of the AS path, only the length is sure not to follow a best path."""
        loose = self._loose_at(node_of(self._sender(node, path)), prefix)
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
        if self.ordered:
            return frozenset()
        if (node, prefix) not in self._loose:
            self._loose[node, prefix] = frozenset()  # ends the search, should paths form a ring
            choice = self._choice(node, prefix)
            upstream = (self._loose_at(node_of(self._sender(node, path)), prefix) for path in choice.paths)
            communities = [self._communities(node, path).union(path.extended_communities) for path in choice.paths]
            self._loose[node, prefix] = _differences(choice, communities).union(*upstream)
        return self._loose[node, prefix]

    def _sender(self, node: str, path: BgpPath) -> str:
        return OWN if path.neighbor is None else self._names.get((node, path.neighbor), path.neighbor)

    def _kernel_routes(self, node: str) -> Iterator[tuple[str, dict[str, int]]]:
        """Of a prefix's routes, the one with the lowest metric comes last."""
        for number, table in self._snapshot.nodes[node].kernel.tables.items():
            if number != LOCAL_TABLE:
                vias = [self._via(node, group) for group in table.groups]
                suffix = "" if number == MAIN_TABLE else f"@{number}"
                for prefix, index in zip(reversed(table.prefixes), reversed(table.group_indexes), strict=True):
                    if vias[index]:
                        yield prefix + suffix, vias[index]

    def _via(self, node: str, group: HopGroup) -> dict[str, int]:
        if group.type != "unicast":
            return {f"[{group.type}]": 1}
        weights: Counter[str] = Counter()
        for hop in group.hops:
            if not hop.dead and not is_management(Port(node, hop.interface), self._fabric):
                weights[self._hop_name(node, hop)] += hop.weight
        equal = len(set(weights.values())) == 1
        return {name: 1 if equal else weight for name, weight in sorted(weights.items())}

    def _hop_name(self, node: str, hop: NextHop) -> str:
        if not hop.gateway:
            return CONNECTED
        is_link_local = hop.gateway.startswith(("fe80:", "169.254."))
        return self._far_end(Port(node, hop.interface)) or (hop.interface if is_link_local else hop.gateway)

    def _far_end(self, port: Port | None) -> str | None:
        far = self._fabric.peer_of.get(port) if port else None
        if not port or not far or self._fabric.nodes[far.node].kind is NodeKind.BRIDGE:
            return None
        return far.node if self._cables[port.node, far.node] == 1 else f"{far.node}({port.interface})"

    def _has(self, node: str, *words: str) -> bool:
        return bool(config_of(self._snapshot, node).bgp.find(*words))

    def _sets_weights(self, node: str) -> bool:
        """Not every recording has the paths' weights, so on such a router a tie cannot be told from a preference."""
        statements = config_of(self._snapshot, node).statements
        return any(line.words[0] in ("set", "neighbor") and "weight" in line.words[1:3] for line in statements)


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
