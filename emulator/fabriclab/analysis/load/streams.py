"""Traffic to one class of addresses, and its way through the kernel's tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...model.fabric import Port
from ..forwarding.flow import Flow
from ..forwarding.moves import Branch, Stop

PortLoads = dict[Port, float]
"""Bits a second that leave through each port."""


@dataclass(eq=False)
class Stream:
    """From any number of sources that the routers treat alike. None of it loops."""

    destination: str
    number: int
    selectors: frozenset[str]
    flow: Flow
    entering: dict[Stop, float] = field(default_factory=lambda: defaultdict(float))

    @cached_property
    def stops(self) -> list[Stop]:
        """Each before those that it leads to."""
        seen: dict[Stop, None] = {}
        for start in self.entering:
            if start not in seen:
                seen.update((stop, None) for tangle in self.flow.tangles(start, seen) for stop in tangle)
        return list(reversed(seen))

    def branches(self, stop: Stop) -> tuple[Branch, ...]:
        return self.flow.move(stop).branches


Weighting = Callable[[Stream, Stop], Sequence[float]]
"""The share of each of a stop's branches."""


def kernel_weights(stream: Stream, stop: Stop) -> list[float]:
    return [branch.share for branch in stream.branches(stop)]


def equal_weights(stream: Stream, stop: Stop) -> list[float]:
    count = len(stream.branches(stop))
    return [1 / count] * count


def carried(stream: Stream, weighting: Weighting = kernel_weights) -> Iterator[tuple[Stop, Branch, float]]:
    """Each branch on the stream's way, with the rate that takes it."""
    arrived = defaultdict(float, stream.entering)
    for stop in stream.stops:
        for branch, share in zip(stream.branches(stop), weighting(stream, stop), strict=True):
            rate = arrived[stop] * share
            if isinstance(branch.target, Stop):
                arrived[branch.target] += rate
            yield stop, branch, rate


def push(streams: Iterable[Stream], weighting: Weighting = kernel_weights) -> PortLoads:
    loads: PortLoads = defaultdict(float)
    for stream in streams:
        for _, branch, rate in carried(stream, weighting):
            for port in branch.ports:
                loads[port] += rate
    return dict(loads)
