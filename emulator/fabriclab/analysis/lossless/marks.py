"""The DSCP that traffic has on each link of its paths, as ports, tunnels and detours rewrite it."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from functools import reduce
from itertools import repeat
from operator import or_
from typing import NamedTuple

from ...model.fabric import Fabric, Port
from ...model.lossless import Lossless
from .paths import Junction, Paths


class Marked(NamedTuple):
    """Traffic on one link, by the port at which it arrives."""

    node: str
    interface: str
    dscp: int

    @property
    def ingress(self) -> Port:
        return Port(self.node, self.interface)


class Crossed(NamedTuple):
    """The traffic that a junction marks alike. Both sides have the bits of its destinations."""

    junction: Junction
    arriving: dict[Marked, int]
    leaving: dict[Marked, int]


class _Inside(NamedTuple):
    """What decides the DSCP with which a packet leaves a node, apart from the port."""

    dscp: int
    priority: int | None
    descending: bool


def is_below(fabric: Fabric, node: str, other: str) -> bool:
    """Whether a node is in a lower tier than another. Where either has no tier, it counts as lower."""
    low, high = fabric.nodes[node].tier, fabric.nodes[other].tier
    return low is None or high is None or low < high


def detoured_paths(fabric: Fabric, lossless: Lossless, paths: Paths, dscp: int) -> Paths:
    """The hops on which RoCE has the DSCP of detours. The junctions say only which ports it leaves by."""
    junctions: dict[str, Junction] = {}
    for crossed in Marks(fabric, lossless, paths, lossless.dscp):
        for ingress in (marked.ingress for marked in crossed.leaving if marked.dscp == dscp):
            egress = paths.peer_of[ingress]
            for node in (egress.node, ingress.node):
                junctions.setdefault(node, Junction(node, (), crossed.junction.header))
            junctions[egress.node].leaving[egress.interface] = 1
    return Paths(paths.peer_of, list(junctions.values()))


def _rewritten(fabric: Fabric, lossless: Lossless, paths: Paths) -> set[str]:
    """The nodes that may rewrite some of the traffic, and those that such traffic comes to afterwards."""
    level: dict[str, list[str]] = defaultdict(list)
    for near, far in paths.peer_of.items():
        if lossless.node(near.node).detour_dscp is not None and not is_below(fabric, far.node, near.node):
            level[near.node].append(near.interface)

    def own(junction: Junction) -> int:
        node, names = lossless.node(junction.node), level.get(junction.node, ())
        if isinstance(node.tunnel_dscp, int) or any(each.rewrites for each in (node.default, *node.ports.values())):
            return reduce(or_, junction.leaving.values(), 0)
        come, go = (reduce(or_, map(side.get, names, repeat(0)), 0) for side in (junction.arriving, junction.leaving))
        return come & go

    reached: dict[Junction, int] = {}
    queue = [(junction, bits) for junction in paths.junctions if (bits := own(junction))]
    for junction, bits in queue:
        if new := bits & ~reached.get(junction, 0):
            reached[junction] = reached.get(junction, 0) | new
            for name, taken in junction.leaving.items():
                for far in [paths.peer_of[Port(junction.node, name)]] if taken & new else ():
                    alike = (each for each in paths.at.get(far.node, ()) if _numbering(each) == _numbering(junction))
                    queue += ((each, taken & new) for each in alike if far.interface in each.arriving)
            if any(wrapped & new for wrapped in junction.encapsulated.values()):
                queue += ((each, each.sent) for each in paths.at[junction.node] if each.tunnel)
    return {junction.node for junction in reached}


class Marks:
    """It covers the nodes that are asked for, and those at which traffic may have another DSCP than its sender's.

    After a failure those are few. What comes from any other node still has the sender's DSCP.
    """

    def __init__(self, fabric: Fabric, lossless: Lossless, paths: Paths, dscp: int, nodes: Iterable[str] = ()) -> None:
        """`dscp` is what the senders write."""
        self._fabric, self._lossless, self._paths, self._dscp = fabric, lossless, paths, dscp
        self._nodes = _rewritten(fabric, lossless, paths).union(nodes) & paths.at.keys()
        self._far = {
            (node, near.interface): paths.peer_of[near]
            for node in self._nodes
            for near in fabric.ports_of[node]
            if near in paths.peer_of
        }
        self._carried: dict[tuple[str, str, Hashable], dict[int, int]] = defaultdict(dict)
        """For each ingress port and each numbering of destinations, the bits that arrive with each DSCP."""
        self._outer: dict[tuple[str, str], set[int]] = defaultdict(set)
        """For each ingress port, the DSCPs of the tunnels' packets that arrive."""
        self._wrapped: dict[tuple[str, str], set[int]] = defaultdict(set)
        """For each egress port, the DSCPs of the tunnels that start there."""
        self._crossed: dict[Junction, list[Crossed]] = {}
        queue, queued = deque(sorted(self._nodes)), set(self._nodes)
        while queue:
            queued.remove(node := queue.popleft())
            for junction in paths.at[node]:
                for changed in sorted(self._forward(junction) - queued):
                    queued.add(changed)
                    queue.append(changed)

    def __iter__(self) -> Iterator[Crossed]:
        return (each for junction in self._paths.junctions for each in self._crossed.get(junction, ()))

    def _forward(self, junction: Junction) -> set[str]:
        """Passes on what has arrived so far, and returns the nodes at which that is news."""
        node, numbering, changed = junction.node, _numbering(junction), set()
        self._crossed[junction] = []
        for inside, (arriving, bits) in self._arrivals(junction).items():
            leaving: dict[Marked, int] = {}
            for name, taken in junction.leaving.items():
                far, wrapped = self._far[node, name], junction.encapsulated.get(name, 0)
                for dscp in self._written(junction, inside, name) if taken & bits else ():
                    if plain := taken & bits & ~wrapped:
                        leaving[Marked(far.node, far.interface, dscp)] = plain
                        known = self._carried[far.node, far.interface, numbering]
                        if plain & ~known.get(dscp, 0):
                            known[dscp] = known.get(dscp, 0) | plain
                            changed.add(far.node)
                        if junction.tunnel:
                            self._outer[far.node, far.interface].add(dscp)
                    if bits & wrapped:
                        fixed = self._lossless.node(node).tunnel_dscp
                        outer = Marked(far.node, far.interface, fixed if isinstance(fixed, int) else dscp)
                        leaving[outer] = leaving.get(outer, 0) | bits & wrapped
                        if outer.dscp not in self._wrapped[node, name]:
                            self._wrapped[node, name].add(outer.dscp)
                            changed.add(node)
            self._crossed[junction].append(Crossed(junction, arriving, leaving))
        return changed & self._nodes

    def _arrivals(self, junction: Junction) -> dict[_Inside | None, tuple[dict[Marked, int], int]]:
        """What has arrived, and all of its bits. What the node itself sends is under None."""
        node, numbering, settings = junction.node, _numbering(junction), self._lossless.node(junction.node)
        alike: dict[_Inside | None, dict[Marked, int]] = defaultdict(dict)
        totals: dict[_Inside | None, int] = defaultdict(int, {None: junction.sent})
        for name in junction.arriving if junction.leaving else ():
            before, unwrapped = self._far[node, name].node, junction.decapsulated.get(name, 0)
            descending, is_followed = not is_below(self._fabric, before, node), before in self._nodes
            carried = self._carried[node, name, numbering] if is_followed else {self._dscp: ~unwrapped}
            found = [(dscp, dscp, bits & junction.arriving[name]) for dscp, bits in carried.items()]
            if unwrapped:
                # The buffer is that of the outer header's class, and the packet goes on with the sender's DSCP.
                outer = self._outer[node, name] if is_followed else {self._dscp}
                found += [(dscp, self._dscp, unwrapped) for dscp in outer]
            for dscp, inner, bits in found:
                inside = _Inside(inner, settings.port(name).priority(dscp), descending)
                marked = Marked(node, name, dscp)
                alike[inside][marked] = alike[inside].get(marked, 0) | bits
                totals[inside] |= bits
        return {inside: (alike[inside], bits) for inside, bits in totals.items() if bits}

    def _written(self, junction: Junction, inside: _Inside | None, name: str) -> tuple[int, ...]:
        """The DSCP with which traffic leaves by a port. Tunnels that start at a node may have several."""
        node, settings = junction.node, self._lossless.node(junction.node)
        if inside is None and junction.tunnel:
            return tuple(self._wrapped[node, name])
        inside = inside or _Inside(self._dscp, settings.default.priority(self._dscp), descending=False)
        turns_back = inside.descending and not is_below(self._fabric, self._far[node, name].node, node)
        if turns_back and settings.detour_dscp is not None and inside.dscp == self._lossless.dscp:
            return (settings.detour_dscp,)
        rewrites = settings.port(name).rewrites
        written = rewrites.get(inside.priority) if rewrites and inside.priority is not None else None
        return (inside.dscp if written is None else written,)


def _numbering(junction: Junction) -> Hashable:
    """Junctions with the same numbering are on the same traffic's paths, and their bits mean the same."""
    return id(junction.classes), junction.header
