"""Hash collisions: seeded trials in which each whole flow picks a next hop at every router, by the weights."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ...model.fabric import Port
from ...model.load import Collisions
from ...model.traffic import Hashing
from ..forwarding.moves import Stop
from .placement import Placement
from .streams import Stream, kernel_weights

_Counts = NDArray[np.int64]
"""A number of flows in each trial."""


def collisions(placement: Placement, hashing: Hashing) -> Collisions:
    random = np.random.default_rng(hashing.seed)
    loads: dict[Port, NDArray[np.float64]] = defaultdict(lambda: np.zeros(hashing.trials))
    for (stream, rate), starts in _flows(placement, hashing.flows_per_gpu).items():
        for port, flows in _scatter(stream, starts, hashing.trials, random):
            loads[port] += flows * rate
    worst = np.zeros(hashing.trials)
    for port, load in loads.items():
        if speed := placement.intent.fabric.link_at[port].speed:
            worst = np.maximum(worst, load / speed)
    least, median, p95, most = np.quantile(worst, [0, 0.5, 0.95, 1], method="higher").tolist()
    overloaded = float(np.mean(worst > 1 + 1e-9))
    return Collisions(hashing.flows_per_gpu, hashing.trials, least, median, p95, most, overloaded)


def _flows(placement: Placement, per_gpu: int) -> dict[tuple[Stream, float], Counter[Stop]]:
    """How many flows of each rate enter each stream at each stop.

    Destinations are dealt out evenly, and each sender starts further on, so that only the hashing is left to chance.
    """
    flows: dict[tuple[Stream, float], Counter[Stop]] = defaultdict(Counter)
    for position, sender in enumerate(placement.senders):
        count = sender.gpus * per_gpu
        dealt = (position + 0.5) / len(placement.senders)
        for destination, share in sender.shares.items():
            strands = placement.strands.get((sender.endpoint, destination))
            for strand in strands or ():
                before, dealt = dealt, dealt + count * share * strand.share
                if number := int(dealt) - int(before):
                    flows[strand.stream, sender.rate / count][strand.start] += number
            if not strands:
                dealt += count * share
    return flows


def _scatter(
    stream: Stream, starts: Counter[Stop], trials: int, random: np.random.Generator
) -> Iterator[tuple[Port, _Counts]]:
    waiting = {stop: np.full(trials, count, np.int64) for stop, count in starts.items()}
    for stop in stream.stops:
        if stop in waiting:
            chosen = random.multinomial(waiting.pop(stop), kernel_weights(stream, stop))
            for branch, flows in zip(stream.branches(stop), chosen.T, strict=True):
                yield from ((port, flows) for port in branch.ports)
                if isinstance(branch.target, Stop):
                    waiting[branch.target] = waiting.get(branch.target, 0) + flows
