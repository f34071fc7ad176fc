"""The worst link when whole queue pairs are hashed, pinned to uplinks, or sprayed by packet."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ...model.fabric import Port
from ...model.load import Collisions, Hashing, WorstLink
from .placement import Placement, PortLoads, Stream
from .queue_pairs import Bundle, follow_pins, in_order, plan_pins, queue_pairs

_Trials = NDArray[np.float64]
"""A figure for each trial."""


def collisions(placement: Placement, baseline: Placement, hashing: Hashing) -> Collisions:
    """The pins are planned at the baseline. A queue pair whose pin has left the route is hashed from there on."""
    per_gpu = hashing.flows_per_gpu
    pinned = follow_pins(placement, per_gpu, plan_pins(baseline.in_family(placement.family), per_gpu))
    return Collisions(
        per_gpu,
        hashing.trials,
        hashed=_worst_link(placement, {}, queue_pairs(placement, per_gpu), hashing),
        pinned=_worst_link(placement, pinned.loads, pinned.moved, hashing),
        sprayed=_worst_link(placement, placement.loads, {}, hashing),
        moved=pinned.moved.total(),
    )


def _worst_link(placement: Placement, fixed: PortLoads, hashed: Mapping[Bundle, int], hashing: Hashing) -> WorstLink:
    """Runs the trials, in each of which the hashed queue pairs come on top of the fixed loads."""
    by_chance = _hashed_loads(hashed, hashing)
    worst, places = np.zeros(hashing.trials), np.full(hashing.trials, -1)
    ports = sorted(fixed.keys() | by_chance.keys())
    for place, port in enumerate(ports):
        if speed := placement.intent.fabric.link_at[port].speed:
            utilisation = np.round((fixed.get(port, 0.0) + by_chance.get(port, 0.0)) / speed, 9)
            places[utilisation > worst] = place
            worst = np.maximum(worst, utilisation)
    least, median, p95, most = np.quantile(worst, [0, 0.5, 0.95, 1], method="higher").tolist()
    ((place, _),) = Counter(places.tolist()).most_common(1)
    link = f"{ports[place]} > {placement.far_end(ports[place])}" if place >= 0 else None
    return WorstLink(link, least, median, p95, most, float(np.mean(worst > 1)))


def _hashed_loads(bundles: Mapping[Bundle, int], hashing: Hashing) -> dict[Port, _Trials]:
    """Each queue pair picks a next hop at random at every router, by the weights."""
    random = np.random.default_rng(hashing.seed)
    loads: dict[Port, _Trials] = defaultdict(lambda: np.zeros(hashing.trials))
    # One stream at a time, to bound the memory.
    streams: dict[Stream, list[tuple[Bundle, int]]] = defaultdict(list)
    for bundle, count in in_order(bundles):
        streams[bundle.stream].append((bundle, count))
    for starts in streams.values():
        waiting = {bundle: np.full(hashing.trials, count, np.int64) for bundle, count in starts}
        while waiting:
            arrived, waiting = in_order(waiting), {}
            for bundle, counts in arrived:
                branches = bundle.branches()
                chosen = random.multinomial(counts, [branch.share for branch in branches])
                for branch, taken in zip(branches, chosen.T, strict=True):
                    for port in branch.ports:
                        loads[port] += taken * bundle.rate
                    for following in bundle.beyond(branch):
                        waiting[following] = waiting.get(following, 0) + taken
    return loads
