"""Sizes a design from its graph, without starting it: capacities, path lengths, port counts and design rules.

`make_plan` computes all that `fabriclab plan` prints.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from math import gcd, inf
from operator import or_

from ..model.design import Design, Hardware
from ..model.fabric import Fabric

SERVER = "server"
NamePair = tuple[str, str]


@dataclass(frozen=True)
class Tier:
    lower: str
    upper: str
    capacity: int
    oversubscription: float | None
    """The capacity that reaches the lower switches from below, divided by this tier's."""


@dataclass(frozen=True)
class RegionPair:
    regions: NamePair
    capacity: int
    oversubscription: float | None
    """The smaller of the regions' capacities from their own pods, divided by this pair's."""


@dataclass(frozen=True)
class DomainLoss:
    domain: str
    gpus: int
    """The GPUs whose leaf, or whose own router, still has power."""
    tiers: dict[NamePair, int]
    region_pairs: dict[NamePair, int]


@dataclass(frozen=True)
class TenantShare:
    name: str
    racks: int
    gpus: int
    vni: int
    route_target: str


class _Layer:
    """The links of one tier or region pair, with their capacity summed for each two nodes."""

    def __init__(self) -> None:
        self.total = 0
        self.lower_nodes: set[str] = set()
        self.upper_nodes: set[str] = set()
        self._neighbours: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, lower: str | None, upper: str, capacity: int) -> None:
        """`lower` is None for servers that are not nodes, and so are in no failure domain."""
        self.total += capacity
        self.upper_nodes.add(upper)
        self._neighbours[upper][lower or ""] += capacity
        if lower:
            self.lower_nodes.add(lower)
            self._neighbours[lower][upper] += capacity

    def without(self, dead: set[str]) -> int:
        return self.total - sum(
            capacity
            for node in dead & self._neighbours.keys()
            for other, capacity in self._neighbours[node].items()
            if other not in dead or node < other
        )


class Capacities:
    """The capacities of a design. Backup links are left out, because they carry no traffic without a fault."""

    def __init__(self, design: Design) -> None:
        self.between: Counter[NamePair] = Counter()
        """The capacity between each two nodes, in the order in which their links name them."""
        self.down: Counter[str] = Counter()
        self.up: Counter[str] = Counter()
        """Each node's capacity to a higher tier, or to its own tier in another region."""
        self._nodes = design.fabric.nodes
        self._gpus = Counter(gpu.node for gpu in design.gpus)
        self._from_own_region: Counter[str] = Counter()
        self._tiers: defaultdict[tuple[int, int, str, str], _Layer] = defaultdict(_Layer)
        self._region_pairs: defaultdict[NamePair, _Layer] = defaultdict(_Layer)
        for nic in design.nics:
            if nic.server != nic.node:
                self.down[nic.node] += nic.speed
        for name, capacity in self.down.items():
            node = self._nodes[name]
            self._tiers[0, node.tier or 0, SERVER, node.role or "switch"].add(None, name, capacity)
        for link in design.fabric.links:
            if not link.backup:
                self.between[link.a.node, link.b.node] += link.speed or 0
        for pair, capacity in self.between.items():
            self._add(*pair, capacity)

    def tiers(self) -> list[Tier]:
        """From the servers upward."""
        return [
            Tier(lower, upper, layer.total, _ratio(sum(self.down[node] for node in layer.lower_nodes), layer.total))
            for (_, _, lower, upper), layer in self._sorted_tiers()
        ]

    def region_pairs(self) -> list[RegionPair]:
        pairs = []
        for regions, layer in self._region_pairs.items():
            sides = (layer.lower_nodes, layer.upper_nodes)
            offered = [sum(self._from_own_region[node] for node in side) for side in sides]
            pairs.append(RegionPair(regions, layer.total, _ratio(min(filter(None, offered), default=0), layer.total)))
        return pairs

    def after_losing(self, domain: str, nodes: Iterable[str]) -> DomainLoss:
        dead = set(nodes)
        return DomainLoss(
            domain,
            gpus=self._gpus.total() - sum(self._gpus[node] for node in dead),
            tiers={(lower, upper): layer.without(dead) for (_, _, lower, upper), layer in self._sorted_tiers()},
            region_pairs={regions: layer.without(dead) for regions, layer in self._region_pairs.items()},
        )

    def _sorted_tiers(self) -> list[tuple[tuple[int, int, str, str], _Layer]]:
        return sorted(self._tiers.items(), key=lambda item: item[0][:2])

    def _add(self, first: str, second: str, capacity: int) -> None:
        a, b = self._nodes[first], self._nodes[second]
        if a.region and b.region and a.region != b.region:
            near, far = (a, b) if a.region < b.region else (b, a)
            self._region_pairs[str(near.region), str(far.region)].add(near.name, far.name, capacity)
            if a.tier == b.tier:
                self.up.update({first: capacity, second: capacity})
        if a.tier is None or b.tier is None or a.tier == b.tier:
            return
        lower, upper = (a, b) if a.tier < b.tier else (b, a)
        key = (min(a.tier, b.tier), max(a.tier, b.tier), lower.role or "switch", upper.role or "switch")
        self._tiers[key].add(lower.name, upper.name, capacity)
        self.up[lower.name] += capacity
        self.down[upper.name] += capacity
        if a.region == b.region:
            self._from_own_region[upper.name] += capacity


def _ratio(offered: int, capacity: int) -> float | None:
    return offered / capacity if offered and capacity else None


_LARGEST_FLOW = 2**31 - 1  # SciPy's max-flow counts in 32 bits


@dataclass(frozen=True)
class PathLength:
    switches: int
    hops: int
    """Links between routers."""


def server_nodes(design: Design) -> set[str]:
    """The nodes that are servers themselves, and not switches."""
    return {nic.node for nic in design.nics if nic.server == nic.node}


def longest_paths(design: Design, joined: Collection[NamePair]) -> tuple[PathLength | None, PathLength | None]:
    """The longest shortest path between two GPUs, and between two of one rail. None if some have no path."""
    rails: defaultdict[int, set[str]] = defaultdict(set)
    for gpu in design.gpus:
        rails[gpu.index].add(gpu.node)
    everywhere = set().union(*rails.values())
    if not everywhere:
        return None, None
    search = _BreadthFirst(design, joined, everywhere)
    # The search only widens, so the shorter distance comes first.
    rail_hops = search.hops_to_join({frozenset(nodes) for nodes in rails.values()})
    hops = search.hops_to_join([everywhere])
    servers = server_nodes(design)
    return _length(hops, design, servers), _length(rail_hops, design, servers)


def _length(hops: int | None, design: Design, servers: set[str]) -> PathLength | None:
    if hops is None:
        return None
    if len(servers) == len(design.fabric.nodes):
        return PathLength(0, hops)
    return PathLength(max(hops - 1, 0) if servers else hops + 1, hops)


class _BreadthFirst:
    """Breadth-first from every source at once: each node holds a bit for each source that has reached it."""

    def __init__(self, design: Design, joined: Collection[NamePair], sources: set[str]) -> None:
        self._bit = {node: 1 << index for index, node in enumerate(sources)}
        self._reached = {node: self._bit.get(node, 0) for node in design.fabric.nodes}
        self._no_transit = {
            node.name: self._reached[node.name] for node in design.fabric.nodes.values() if node.tier == 0
        }
        self._hops = 0
        self._neighbours: dict[str, list[str]] = {node: [] for node in design.fabric.nodes}
        for a, b in joined:
            self._neighbours[a].append(b)
            self._neighbours[b].append(a)

    def hops_to_join(self, groups: Collection[Collection[str]]) -> int | None:
        """Widen the search until the members of each group have all reached each other."""
        for group in groups:
            wanted = sum(self._bit[node] for node in group)
            while any(self._reached[node] & wanted != wanted for node in group):
                if not self._widen():
                    return None
        return self._hops

    def _widen(self) -> bool:
        before = self._reached
        passed_on = (before | self._no_transit).__getitem__
        self._reached = {
            node: reduce(or_, map(passed_on, near), before[node]) for node, near in self._neighbours.items()
        }
        self._hops += 1
        return self._reached != before


def bisection(design: Design, between: Mapping[NamePair, int]) -> int:
    """The most that the first half of the GPUs, in the order of their nodes, can send to the second half."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_flow

    nodes = design.fabric.nodes
    index = {name: number for number, name in enumerate(nodes)}
    source, sink = len(index), len(index) + 1
    gpus = sorted(design.gpus, key=lambda gpu: index[gpu.node])
    if len(gpus) < 2:
        return 0
    edges: Counter[tuple[int, int]] = Counter()
    for position, gpu in enumerate(gpus):
        edges[(source, index[gpu.node]) if position < len(gpus) // 2 else (index[gpu.node], sink)] += gpu.speed
    offered = sum(gpu.speed for gpu in gpus)
    for pair, capacity in between.items():
        for near, far in (pair, pair[::-1]):
            # A server carries no transit: it has links out only if it sends, and in only if it receives.
            may_send = nodes[near].tier != 0 or (source, index[near]) in edges
            may_receive = nodes[far].tier != 0 or (index[far], sink) in edges
            if may_send and may_receive:
                edges[index[near], index[far]] += capacity
    capacities = [min(capacity, offered) for capacity in edges.values()]
    unit = max(gcd(*capacities), 2 * offered // _LARGEST_FLOW + 1)
    rows, columns = zip(*edges, strict=True)
    graph = csr_array(([capacity // unit for capacity in capacities], (rows, columns)), (sink + 1, sink + 1), "int32")
    return int(maximum_flow(graph, source, sink).flow_value) * unit


_BAG_ROLES = ("bag", "hub")


@dataclass(frozen=True)
class BrokenRule:
    code: str
    nodes: tuple[str, ...]
    message: str


def ports_used(design: Design) -> dict[str, int]:
    """The number of ports that each node needs. Slower links share a port by breakout; a faster link takes several."""
    ends: Counter[tuple[str, int | None]] = Counter(
        (nic.node, nic.speed) for nic in design.nics if nic.server != nic.node
    )
    ends.update((port.node, link.speed) for link in design.fabric.links for port in link.ports)
    used = dict.fromkeys(design.fabric.nodes, 0)
    for (node, speed), count in ends.items():
        port_speed = hardware_of(design, node).port_speed
        if not port_speed or not speed:
            used[node] += count
        elif speed <= port_speed:
            used[node] += _divide_up(count, port_speed // speed)
        else:
            used[node] += count * _divide_up(speed, port_speed)
    return used


def hardware_of(design: Design, node: str) -> Hardware:
    return design.hardware.get(design.fabric.nodes[node].role or "") or Hardware()


def broken_rules(design: Design, capacities: Capacities, ports: Mapping[str, int]) -> list[BrokenRule]:
    return [
        *_too_many_ports(design, ports),
        *_oversubscribed(design, capacities),
        *_long_links(design),
        *_unencrypted(design),
        *_shared_feeds(design),
    ]


def _too_many_ports(design: Design, ports: Mapping[str, int]) -> Iterator[BrokenRule]:
    for role, hardware in design.hardware.items():
        if hardware.ports and (nodes := _over(design, role, ports, hardware.ports)):
            problem = f"{nodes[0]} needs {ports[nodes[0]]} ports, and a {role} switch has {hardware.ports}"
            yield _for_nodes("too-many-ports", nodes, problem)


def _oversubscribed(design: Design, capacities: Capacities) -> Iterator[BrokenRule]:
    ratios = {node: capacities.down[node] / up if (up := capacities.up[node]) else inf for node in design.fabric.nodes}
    for role, hardware in design.hardware.items():
        limit = hardware.max_oversubscription
        if limit and (nodes := _over(design, role, ratios, limit)):
            state = "has no uplinks" if ratios[nodes[0]] == inf else f"is oversubscribed {ratios[nodes[0]]:g}:1"
            yield _for_nodes("oversubscribed", nodes, f"{nodes[0]} {state}, and the limit for {role} is {limit:g}:1")


def _long_links(design: Design) -> Iterator[BrokenRule]:
    longest: defaultdict[str, float] = defaultdict(float)
    for link in design.fabric.links:
        if link.length_m:
            for port in link.ports:
                longest[port.node] = max(longest[port.node], link.length_m)
    for role, hardware in design.hardware.items():
        if not hardware.deep_buffer and (nodes := _over(design, role, longest, hardware.shallow_reach_m)):
            problem = (
                f"{nodes[0]} ends a link of {longest[nodes[0]]:,.0f} m, "
                f"and its shallow buffers allow {hardware.shallow_reach_m:,.0f} m"
            )
            yield _for_nodes("long-link-on-shallow-buffer", nodes, problem)


def _unencrypted(design: Design) -> Iterator[BrokenRule]:
    bags = {node.name for node in design.fabric.nodes.values() if node.role in _BAG_ROLES}
    clear = [link for link in design.fabric.links if not link.macsec and link.a.node in bags and link.b.node in bags]
    if clear:
        nodes = tuple(dict.fromkeys(port.node for link in clear for port in link.ports))
        others = f"; {len(clear):,} links break this" if clear[1:] else ""
        yield BrokenRule("missing-macsec", nodes, f"the BAG-to-BAG link {clear[0]} runs without MACsec{others}")


def _shared_feeds(design: Design) -> Iterator[BrokenRule]:
    for feed in design.power_feeds:
        by_region: defaultdict[str | None, dict[str, int]] = defaultdict(dict)
        for node in map(design.fabric.nodes.__getitem__, design.domains[feed]):
            if node.plane is not None:
                by_region[node.region][node.name] = node.plane
        for plane_of in by_region.values():
            *others, last = sorted(set(plane_of.values()))
            if others:
                message = f"planes {', '.join(map(str, others))} and {last} share the power feed {feed}"
                yield BrokenRule("shared-power-feed", tuple(plane_of), message)


def _over(design: Design, role: str, values: Mapping[str, float], limit: float) -> list[str]:
    """The nodes of a role whose value is over the limit, the worst first."""
    nodes = [node for node, value in values.items() if value > limit and design.fabric.nodes[node].role == role]
    return sorted(nodes, key=lambda node: -values[node])


def _for_nodes(code: str, nodes: list[str], problem: str) -> BrokenRule:
    return BrokenRule(code, tuple(nodes), problem + (f"; {len(nodes):,} switches break this" if nodes[1:] else ""))


def _divide_up(count: int, size: int) -> int:
    return -(-count // size)


# Fitted to leaf-spine labs of 20 to 500 routers on FRR 8.4.
_MIB_A_ROUTER = 16
_MIB_A_LINK = 1.4


@dataclass(frozen=True)
class RolePorts:
    role: str
    nodes: int
    most_used: int
    available: int | None


@dataclass(frozen=True)
class Plan:
    name: str
    switches: int
    links: int
    """The links between switches."""
    servers: int
    server_links: int
    gpus: int
    tiers: list[Tier]
    region_pairs: list[RegionPair]
    bisection: int
    longest_path: PathLength | None
    longest_rail_path: PathLength | None
    ports: list[RolePorts]
    domains: list[DomainLoss]
    memory_mib: int
    broken_rules: list[BrokenRule]
    tenants: list[TenantShare]


def make_plan(design: Design) -> Plan:
    capacities = Capacities(design)
    servers = server_nodes(design)
    links = design.fabric.links
    switch_links = sum(link.a.node not in servers and link.b.node not in servers for link in links)
    longest_path, longest_rail_path = longest_paths(design, capacities.between)
    ports = ports_used(design)
    return Plan(
        name=design.name,
        switches=len(design.fabric.nodes) - len(servers),
        links=switch_links,
        servers=len({nic.server for nic in design.nics}),
        server_links=len(links) - switch_links + sum(nic.server != nic.node for nic in design.nics),
        gpus=len(design.gpus),
        tiers=capacities.tiers(),
        region_pairs=capacities.region_pairs(),
        bisection=bisection(design, capacities.between),
        longest_path=longest_path,
        longest_rail_path=longest_rail_path,
        ports=ports_by_role(design, ports),
        domains=[capacities.after_losing(domain, nodes) for domain, nodes in design.domains.items()],
        memory_mib=emulation_memory_mib(design.fabric),
        broken_rules=broken_rules(design, capacities, ports),
        tenants=tenant_shares(design),
    )


def tenant_shares(design: Design) -> list[TenantShare]:
    gpus = Counter(gpu.tenant for gpu in design.gpus)
    return [
        TenantShare(each.name, len(each.racks), gpus[each.name], each.vni, each.route_target) for each in design.tenants
    ]


def emulation_memory_mib(fabric: Fabric) -> int:
    """An estimate for running every node as real FRR."""
    return round(_MIB_A_ROUTER * len(fabric.nodes) + _MIB_A_LINK * len(fabric.links))


def ports_by_role(design: Design, ports: dict[str, int]) -> list[RolePorts]:
    by_role: defaultdict[str, list[str]] = defaultdict(list)
    for node in sorted(design.fabric.nodes.values(), key=lambda node: node.tier or 0):
        by_role[node.role or "switch"].append(node.name)
    return [
        RolePorts(role, len(nodes), max(ports[node] for node in nodes), hardware_of(design, nodes[0]).ports)
        for role, nodes in by_role.items()
    ]
