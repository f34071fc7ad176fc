"""The graph of buffer dependencies, and its cycles.

A packet waits in the buffer of the port and priority by which it entered a switch. While the next switch pauses it,
that buffer fills, and pauses the switch before. So a buffer depends on each one to which some of its traffic goes next.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ...model.fabric import Fabric, Port
from ...model.lossless import Lossless
from .cycles import Crossbar, knots, trimmed
from .marks import Marked, Marks
from .paths import Junction, Paths

EVERY_PRIORITY, UNKNOWN_PRIORITY = -1, -2


class Buffer(NamedTuple):
    node: str
    interface: str
    priority: int
    """A port with link pause has one buffer for `EVERY_PRIORITY`."""

    @property
    def ingress(self) -> Port:
        return Port(self.node, self.interface)


class Pausing(NamedTuple):
    priority: int
    certain: bool
    """False if a setting is unknown, so that the link may as well drop."""


Pauses = Callable[[Port, int], Pausing | None]
"""Given an ingress port and a DSCP, returns how the link pauses that traffic, or None if it drops it."""


class Dependency(NamedTuple):
    """One step of a cycle: traffic in a buffer that leaves by a port."""

    buffer: Buffer
    egress: Port
    junction: Junction
    destination: int
    """The address class of some such traffic."""


class BufferCycle(NamedTuple):
    steps: tuple[Dependency, ...]
    knot: frozenset[Buffer]
    """Its own buffers, and those of every cycle that is tied to it."""
    certain: bool
    """Whether all of its links are known to pause."""


@dataclass(eq=False)
class _Turns(Crossbar[Buffer]):
    junction: Junction


def buffer_cycles(
    fabric: Fabric, lossless: Lossless, traffic: Sequence[tuple[int, Paths]], pauses: Pauses
) -> Iterator[BufferCycle]:
    """One cycle for each knot. `traffic` has the DSCP and the paths of each kind that may be paused."""
    if not (nodes := _on_cycles_of_links([paths for _, paths in traffic])):
        return
    crossed = [
        each
        for dscp, paths in traffic
        for each in Marks(fabric, lossless, paths, dscp, nodes)
        if each.junction.node in nodes
    ]
    pausing = cache(lambda marked: pauses(marked.ingress, marked.dscp))

    def buffers(side: Mapping[Marked, int], certain: bool) -> dict[Buffer, int]:
        found: dict[Buffer, int] = defaultdict(int)
        for marked, bits in side.items():
            if (how := pausing(marked)) and (how.certain or not certain):
                found[Buffer(marked.node, marked.interface, how.priority)] |= bits
        return dict(found)

    reported: set[Buffer] = set()
    for certain in (True, False):
        turns = [_Turns(buffers(come, certain), buffers(go, certain), junction) for junction, come, go in crossed]
        for knot in knots(turns):
            if reported.isdisjoint(knot.vertices):
                reported |= knot.vertices
                pairs = zip(knot.cycle, (*knot.cycle[1:], knot.cycle[0]), strict=True)
                steps = tuple(_dependency(turns, *pair, traffic[0][1].peer_of) for pair in pairs)
                yield BufferCycle(steps, knot.vertices, certain)
        if all(how.certain for _, come, _ in crossed for how in map(pausing, come) if how):
            return


def _on_cycles_of_links(every: Sequence[Paths]) -> set[str]:
    """The nodes that can be on a cycle. Buffers form one only where their links do, and most steps end here."""
    numbers: dict[str, dict[str, int]] = defaultdict(dict)
    beyond: dict[str, dict[str, int]] = defaultdict(dict)
    for number, (near, far) in enumerate(every[0].peer_of.items()):
        numbers[far.node][far.interface] = beyond[near.node][near.interface] = number

    def crossbar(junction: Junction) -> Crossbar[int]:
        into, out = numbers[junction.node].__getitem__, beyond[junction.node].__getitem__
        come, go = junction.arriving, junction.leaving
        return Crossbar(
            dict(zip(map(into, come), come.values(), strict=True)), dict(zip(map(out, go), go.values(), strict=True))
        )

    left = trimmed([crossbar(each) for paths in every for each in paths.junctions if each.arriving and each.leaving])
    ends = list(every[0].peer_of.values()) if left else []
    return {ends[number].node for each in left for number in each.arriving}


def _dependency(turns: Sequence[_Turns], buffer: Buffer, following: Buffer, peer_of: Mapping[Port, Port]) -> Dependency:
    junction, bits = next(
        (each.junction, bits)
        for each in turns
        if (bits := each.arriving.get(buffer, 0) & each.leaving.get(following, 0))
    )
    return Dependency(buffer, peer_of[following.ingress], junction, next(junction.destinations(bits)))
