"""How far apart a design's GPUs are, and how much can flow between their two halves."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from math import gcd
from operator import or_

from ...model.design import Design
from .capacity import Pair

_LARGEST_FLOW = 2**31 - 1  # SciPy's max-flow counts in 32 bits


@dataclass(frozen=True)
class PathLength:
    switches: int
    hops: int
    """Links between routers."""


def server_nodes(design: Design) -> set[str]:
    """The nodes that are servers themselves, and not switches."""
    return {nic.node for nic in design.nics if nic.server == nic.node}


def longest_paths(design: Design, joined: Collection[Pair]) -> tuple[PathLength | None, PathLength | None]:
    """The longest shortest path between two GPUs, and between two of one rail. None if some have no path."""
    rails: defaultdict[int, set[str]] = defaultdict(set)
    for gpu in design.gpus:
        rails[gpu.index].add(gpu.node)
    everywhere = set().union(*rails.values())
    if not everywhere:
        return None, None
    search = _Search(design, joined, everywhere)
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


class _Search:
    """Breadth-first from every source at once: each node holds a bit for each source that has reached it."""

    def __init__(self, design: Design, joined: Collection[Pair], sources: set[str]) -> None:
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


def bisection(design: Design, between: Mapping[Pair, int]) -> int:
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
