"""One step's routers as the explanations see them: their paths, their sessions, and the config lines in force."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, cached_property, lru_cache

from ...model.bgp import BgpPath, BgpState, PathDetails
from ...model.fabric import Fabric
from ...model.kernel import MAIN_TABLE, HopGroup, RouteTable
from ...model.recording import Snapshot
from ...model.result import SourceLine
from ..forwarding.prefixes import parse_network
from ..frr.config import FrrConfig, Statement, aliases_of, parse_asn, without_aliases
from ..frr.policy import PolicyRoute, neighbor_line
from ..frr.routers import bgp_of, cite, config_of, source_line, spellings
from ..frr.sessions import Session
from ..intent.addresses import parse_addresses

DEFAULT_ROUTES = {4: "0.0.0.0/0", 6: "::/0"}
_NO_DETAILS = PathDetails()
_PROTOCOLS = {"kernel": "connected", "boot": "kernel", "zebra": "static", "196": "static"}


class Peering(StrEnum):
    INTERNAL = "iBGP"
    CONFEDERATION = "confederation"
    EXTERNAL = "eBGP"


@dataclass(frozen=True)
class HeldRoute:
    """A route in a router's RIB, recorded or predicted, with what reflection and roles need to know of it."""

    route: PolicyRoute
    source: Session | None = None
    """The router's end of the session on which it came."""
    originator_id: str | None = None
    cluster_list: tuple[str, ...] = ()
    only_to_customer: bool = False


def version_of(prefix: str) -> int:
    return 6 if ":" in prefix else 4


def length_of(prefix: str) -> int:
    return int(prefix.rpartition("/")[2])


def covers(outer: str, inner: str) -> bool:
    """Whether the first prefix is the second, or a shorter one around it."""
    around, network = parse_network(outer), parse_network(inner)
    return around.prefixlen <= network.prefixlen and network.network_address in around


@lru_cache(maxsize=1 << 12)
def covering(prefix: str) -> tuple[str, ...]:
    """The prefix and all shorter ones around it, the longest first, in every spelling."""
    network = parse_network(prefix)
    kind, first, bits = type(network.network_address), int(network.network_address), network.max_prefixlen
    outer = (f"{kind(first >> (bits - n) << (bits - n))}/{n}" for n in range(network.prefixlen, -1, -1))
    return tuple(each for text in outer for each in (spellings(text) if text.startswith("::") else (text,)))


@lru_cache(maxsize=1 << 14)
def written_prefix(line: Statement) -> str | None:
    """The prefix of a `network` or `aggregate-address` line, whose length may be written as a mask."""
    words = [word for word in line.words[1:4] if word != "mask"]
    text = "/".join(words[:2]) if words and "/" not in words[0] else "".join(words[:1])
    return next((str(address.network) for address in parse_addresses([text]) if "/" in text), None)


def details_of(path: BgpPath) -> PathDetails:
    return path.details or _NO_DETAILS


def is_imported(path: BgpPath) -> bool:
    """Whether a VRF took the path from EVPN or from another VRF."""
    return path.details is not None and (path.details.from_rd is not None or path.details.from_vrf is not None)


def as_path_of(path: BgpPath) -> str:
    return details_of(path).as_path or " ".join(map(str, path.as_path))


def protocol_of(group: HopGroup) -> str:
    """A kernel route's source, by the name that `redistribute` gives it."""
    return _PROTOCOLS.get(group.protocol, group.protocol)


class ControlPlane:
    def __init__(
        self,
        fabric: Fabric,
        snapshot: Snapshot,
        sessions: Mapping[str, Mapping[str, Session]],
        release_of: Callable[[str], str],
    ) -> None:
        self.fabric, self.snapshot, self.sessions = fabric, snapshot, sessions
        self.release_of = release_of
        self.config = cache(self._config)
        self.advertised = cache(self._advertised)
        self.kernel_routes = cache(self._kernel_routes)
        self.peers = cache(self._peers)
        self._settings = cache(self._setting)
        self._confederation = cache(self._confederation_of)
        self.conditions: dict[tuple[str, str, int], bool | None] = {}
        """Whether a route-map permits any path of a RIB, by node, route-map and IP version, once that is known."""

    def _config(self, node: str) -> FrrConfig:
        """The node's config without the lines that FRR refused."""
        config, state = config_of(self.snapshot, node), self.snapshot.nodes.get(node)
        problems = state.problems if state else ()
        refused = {each.location.line for each in problems if each.kind == "rejected-line" and each.location}
        return FrrConfig(tuple(line for line in config.statements if line.line not in refused)) if refused else config

    def _advertised(self, node: str, neighbor: str) -> frozenset[str]:
        bgp = self.bgp(node)
        return frozenset(bgp.advertised.get(neighbor, ()) if bgp else ())

    def shared_mac(self, sender: str, receiver: str) -> tuple[str, str] | None:
        """A MAC in the sender's route that the receiver has itself, and on which interface. Only EVPN has any."""
        return None

    def _kernel_routes(self, node: str) -> dict[str, HopGroup]:
        """The main table's route in force for each prefix."""
        state = self.snapshot.nodes.get(node)
        table = state.kernel.tables.get(MAIN_TABLE, RouteTable()) if state else RouteTable()
        return dict(reversed(list(table.routes())))

    def _peers(self, node: str) -> tuple[tuple[str, Session], ...]:
        """Each peer and its session. This includes sessions that only the node at the far end of a cable has."""
        own = [(session.peer, session) for session in self.sessions[node].values() if session.peer]
        cabled = {self.fabric.peer_of[port].node for port in self.fabric.ports_of[node]}
        for peer in sorted(cabled - {peer for peer, _ in own}):
            own += ((peer, session) for session in self.sessions[peer].values() if session.peer == node)
        return tuple(own)

    @cached_property
    def speakers(self) -> dict[str, BgpState]:
        return {name: bgp for name in self.snapshot.nodes if (bgp := bgp_of(self.snapshot, name))}

    @cached_property
    def known_prefixes(self) -> set[str]:
        """Every prefix that some RIB has, and the default routes."""
        return set(DEFAULT_ROUTES.values()).union(*(bgp.paths for bgp in self.speakers.values()))

    @cached_property
    def attached(self) -> dict[str, list[tuple[str, str]]]:
        """For each subnet, the nodes that have an address in it on a working interface, and the interfaces."""
        found = defaultdict(list)
        for name, state in self.snapshot.nodes.items():
            for interface in state.kernel.interfaces.values():
                for address in parse_addresses(interface.addresses) if interface.carrier else ():
                    found[str(address.network)].append((name, interface.name))
        return dict(found)

    @cached_property
    def stated(self) -> dict[str, list[tuple[str, Statement]]]:
        """For each prefix, the `network` and `aggregate-address` lines for it, with their nodes."""
        found = defaultdict(list)
        for node in self.speakers:
            bgp = self.config(node).bgp
            for line in (*bgp.find("network"), *bgp.find("aggregate-address")):
                if line.family[1:] in ((), ("unicast",)) and (prefix := written_prefix(line)):
                    found[prefix].append((node, line))
        return dict(found)

    def bgp(self, node: str | None) -> BgpState | None:
        return self.speakers.get(node or "")

    def paths(self, node: str | None, prefix: str) -> tuple[BgpPath, ...]:
        bgp = self.bgp(node)
        return bgp.paths.get(prefix, ()) if bgp else ()

    def best(self, node: str | None, prefix: str) -> BgpPath | None:
        return next((path for path in self.paths(node, prefix) if path.best and path.valid), None)

    def longest_match(self, node: str, destination: str) -> tuple[str, HopGroup] | None:
        routes = self.kernel_routes(node)
        return next(((prefix, routes[prefix]) for prefix in covering(destination) if prefix in routes), None)

    def far_end(self, session: Session) -> Session | None:
        return self.sessions[session.peer].get(session.mirror.name) if session.peer and session.mirror else None

    def source_of(self, node: str, path: BgpPath) -> Session | None:
        return None if is_imported(path) else self.sessions[node].get(path.neighbor or "")

    def sender_of(self, node: str, path: BgpPath) -> str:
        if is_imported(path):
            vrf = details_of(path).from_vrf
            return "EVPN" if vrf is None else f"VRF {vrf or 'default'}"
        session = self.source_of(node, path)
        return (session.peer or session.neighbor.name) if session else path.neighbor or node

    def held(self, node: str, prefix: str, path: BgpPath) -> HeldRoute:
        """A recorded path, as a policy would see it."""
        details, bgp, source = details_of(path), self.bgp(node), self.source_of(node, path)
        shown = without_aliases(path.communities, aliases_of(self.config(node)))
        unknown = set() if bgp and bgp.has_details else {"tag"}
        if not details.as_path and path.metrics and path.metrics[1] != len(path.as_path):
            unknown.add("as_path")
        if any(":" not in each and not each.replace("-", "").isalpha() for each in shown):
            unknown |= {"communities", "large_communities"}
        route = PolicyRoute(
            prefix,
            as_path_of(path),
            frozenset(each for each in shown if each.count(":") < 2),
            frozenset(each for each in shown if each.count(":") == 2),
            frozenset(path.extended_communities),
            path.origin,
            path.med,
            path.local_preference,
            path.metrics[0] if path.metrics else 0,
            details.tag,
            path.next_hop if source else None,
            "bgp" if source else None,
            unknown=frozenset(unknown),
        )
        otc = details.only_to_customer is not None
        return HeldRoute(route, source, details.originator_id, details.cluster_list, otc)

    def neighbor_name(self, session: Session) -> str:
        """The name under which the config has the neighbour. For one from a listen range, that is its peer group."""
        config, neighbor = self.config(session.node), session.neighbor
        if neighbor.name not in config.neighbors and neighbor.address:
            for line in config.bgp.find("bgp", "listen", "range"):
                ranges = parse_addresses(line.words[3:4])
                if any(covers(str(each.network), neighbor.address.partition("%")[0]) for each in ranges):
                    return line.after("peer-group") or neighbor.name
        return neighbor.name

    def setting(self, session: Session, version: int, keyword: str, way: str = "") -> Statement | None:
        return self._settings(session.node, self.neighbor_name(session), version, keyword, way)

    def _setting(self, node: str, neighbor: str, version: int, keyword: str, way: str) -> Statement | None:
        return neighbor_line(self.config(node), neighbor, version, keyword, way)

    def turned_off(self, session: Session, keyword: str, version: int = 4) -> Iterator[Statement]:
        """The `no neighbor` lines for a setting, the neighbour's own and its peer group's."""
        for name in self.names_of(session):
            lines = self.config(session.node).bgp.find("no", "neighbor", name, keyword)
            yield from (line for line in lines if line.ip_version == version)

    def names_of(self, session: Session) -> tuple[str, ...]:
        name = self.neighbor_name(session)
        line = self.config(session.node).neighbor_setting(name, "peer-group")
        return tuple(filter(None, (name, line.after("peer-group") if line else None)))

    def option(self, node: str, *words: str) -> Statement | None:
        """The last line of the node's BGP instance that starts with these words."""
        return next(reversed(self.config(node).bgp.find(*words)), None)

    def peering(self, session: Session) -> Peering:
        asn = session.neighbor.remote_asn
        if asn == (self.local_as(session) or self.speakers[session.node].asn):
            return Peering.INTERNAL
        return Peering.CONFEDERATION if asn in self._confederation(session.node)[1] else Peering.EXTERNAL

    def local_as(self, session: Session) -> int | None:
        line = self.setting(session, 4, "local-as")
        return parse_asn(line.after("local-as") or "") if line else None

    def confederation_id(self, node: str) -> int | None:
        return self._confederation(node)[0]

    def _confederation_of(self, node: str) -> tuple[int | None, set[int | None]]:
        identifier = self.option(node, "bgp", "confederation", "identifier")
        lines = self.config(node).bgp.find("bgp", "confederation", "peers")
        members = {parse_asn(word) for line in lines for word in line.words[3:]}
        return (parse_asn(identifier.words[-1]), members) if identifier else (None, set())

    def cluster_id(self, node: str) -> str:
        line = self.option(node, "bgp", "cluster-id")
        if not line:
            return self.speakers[node].router_id
        written = line.words[-1]
        return str(parse_network(int(written) % 2**32).network_address) if written.isdecimal() else written

    def cite(self, node: str, statement: Statement) -> str:
        return cite(self.snapshot, node, statement)

    def lines(self, node: str, *statements: Statement | None, missing: bool = False) -> tuple[SourceLine, ...]:
        present = dict.fromkeys(filter(None, statements))
        return tuple(source_line(self.snapshot, node, each, missing=missing) for each in present)

    def block(self, node: str, version: int | None = None) -> tuple[SourceLine, ...]:
        """The block that lacks a line: an address family, or else the BGP instance."""
        bgp = self.config(node).bgp
        families = [
            line for line in bgp.find("address-family", f"ipv{version}") if line.words[2:] in ((), ("unicast",))
        ]
        return self.lines(node, *(families or bgp.statements)[:1], missing=True)


def disputed(*lines: SourceLine) -> tuple[SourceLine, ...]:
    """The lines without repeats. If they are on several nodes, each is marked as one side of a disagreement."""
    several = len({line.node for line in lines}) > 1
    return tuple({(line.node, line.file, line.line): replace(line, disputed=several) for line in lines}.values())


def nodes_of(lines: tuple[SourceLine, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(line.node for line in lines))
