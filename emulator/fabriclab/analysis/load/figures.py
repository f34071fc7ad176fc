"""The load figures that reports show: links, tiers, throughput against the optimum, and hash collisions."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...model.fabric import Port
from ...model.intent import Intent
from ...model.load import Collisions, Hashing, LinkLoad, Load, TierLoad
from ...model.recording import Snapshot
from ..endpoints import traffic_endpoints
from ..forwarding.flow import Hop
from ..forwarding.forwarding import Forwarding
from ..forwarding.partition import Connectivity
from ..frr.bandwidth import Signalling
from .demands import Groups, senders
from .optimum import NoOptimum, lowest_peak, usable_ports, without_idle_backups
from .placement import Placement, Stream, equal_weights, kernel_weights, push, worse_placement
from .shortfalls import shortfalls


def place(intent: Intent, forwarding: Forwarding, snapshot: Snapshot, baseline: Snapshot) -> Placement:
    """Routes the lab's declared traffic. Raises `InputError` if a demand names something that is not an endpoint."""
    endpoints = traffic_endpoints(intent, forwarding.plan.endpoints)
    groups = Groups(intent, endpoints)
    everyone = [sender for demand in intent.traffic.demands for sender in senders(demand, groups)]
    paths = Connectivity(intent, snapshot, baseline, (endpoint.node for endpoint in endpoints))
    return worse_placement(intent, forwarding, paths, everyone)


def figures(placement: Placement, baseline: Placement, signalling: Signalling) -> Load:
    cut_off, lost = sum(placement.cut_off.values()), sum(placement.lost.values())
    links = sorted([*_links(placement), *placement.nics], key=lambda link: -round(link.utilisation, 9))
    offered = sum(placement.rates.values()) + cut_off
    load = Load(offered, cut_off, lost, placement.throughput, tuple(links), tuple(_tiers(placement)))
    if not placement.throughput:
        return replace(load, no_optimum="the traffic does not arrive")
    whole = not cut_off and baseline.throughput and not (baseline.cut_off or baseline.unknown)
    hashing = placement.intent.traffic.collisions
    load = replace(
        load,
        slowdown=baseline.throughput / placement.throughput if whole else None,
        ecmp=placement.fitting(placement.peak(push(placement.streams, equal_weights))),
        collisions=collisions(placement, hashing) if hashing else None,
    )
    ports = usable_ports(placement)
    primary = without_idle_backups(placement, ports)
    try:
        best = lowest_peak(placement, ports)
        best_primary = best if primary == ports else lowest_peak(placement, primary)
    except NoOptimum as reason:
        return replace(load, no_optimum=str(reason))
    return replace(
        load,
        optimum=placement.fitting(best),
        optimum_without_backup=placement.fitting(best_primary),
        shortfalls=tuple(shortfalls(placement, best_primary, signalling)),
    )


def _links(placement: Placement) -> Iterator[LinkLoad]:
    for port, link in placement.intent.fabric.link_at.items():
        if link.speed and (port in placement.speeds or port in placement.loads):
            far = placement.far_end(port)
            yield LinkLoad(str(port), str(far), link.speed, placement.loads.get(port, 0.0), (port.node, far.node))


def _tiers(placement: Placement) -> Iterator[TierLoad]:
    """The load between each pair of roles or regions. Idle backup links are left out."""
    fabric = placement.intent.fabric
    capacities: dict[tuple[str, str], int] = defaultdict(int)
    loads: dict[tuple[str, str], float] = defaultdict(float)
    for port, speed in placement.speeds.items():
        near, far = (fabric.nodes[end.node] for end in (port, placement.far_end(port)))
        if near.role and far.role and (port in placement.loads or not fabric.link_at[port].backup):
            between_regions = near.region and far.region and near.region != far.region
            roles = (str(near.region), str(far.region)) if between_regions else (near.role, far.role)
            capacities[roles] += speed
            loads[roles] += placement.loads.get(port, 0.0)
    return (TierLoad(*roles, capacities[roles], load) for roles, load in loads.items() if load)


_Counts = NDArray[np.int64]
"""A number of flows in each trial."""


def collisions(placement: Placement, hashing: Hashing) -> Collisions:
    """Estimates hash collisions with seeded trials, in which each whole flow picks a next hop by the weights."""
    random = np.random.default_rng(hashing.seed)
    loads: dict[Port, NDArray[np.float64]] = defaultdict(lambda: np.zeros(hashing.trials))
    for (stream, rate), starts in _flow_counts(placement, hashing.flows_per_gpu).items():
        waiting = {hop: np.full(hashing.trials, count, np.int64) for hop, count in starts.items()}
        for port, flows in _scatter(stream, waiting, random):
            loads[port] += flows * rate
    worst = np.zeros(hashing.trials)
    for port, load in loads.items():
        if speed := placement.intent.fabric.link_at[port].speed:
            worst = np.maximum(worst, load / speed)
    least, median, p95, most = np.quantile(worst, [0, 0.5, 0.95, 1], method="higher").tolist()
    overloaded = float(np.mean(worst > 1 + 1e-9))
    return Collisions(hashing.flows_per_gpu, hashing.trials, least, median, p95, most, overloaded)


def _flow_counts(placement: Placement, per_gpu: int) -> dict[tuple[Stream, float], Counter[Hop]]:
    """How many flows of each rate enter each stream at each hop.

    Destinations are dealt out evenly, and each sender starts further on, so that only the hashing is left to chance.
    """
    flows: dict[tuple[Stream, float], Counter[Hop]] = defaultdict(Counter)
    for position, sender in enumerate(placement.senders):
        count = sender.gpus * per_gpu
        dealt = (position + 0.5) / len(placement.senders)
        for destination, share in sender.shares.items():
            parts = placement.parts.get((sender.endpoint, destination))
            for part in parts or ():
                before, dealt = dealt, dealt + count * share * part.share
                if number := int(dealt) - int(before):
                    flows[part.stream, sender.rate / count][part.start] += number
            if not parts:
                dealt += count * share
    return flows


def _scatter(
    stream: Stream, waiting: dict[Hop, _Counts], random: np.random.Generator
) -> Iterator[tuple[Port, _Counts]]:
    tunnelled: dict[Stream, dict[Hop, _Counts]] = defaultdict(dict)
    for hop in stream.hops:
        if hop in waiting:
            chosen = random.multinomial(waiting.pop(hop), kernel_weights(stream, hop))
            for branch, flows in zip(stream.branches(hop), chosen.T, strict=True):
                yield from ((port, flows) for port in branch.ports)
                if isinstance(branch.target, Hop):
                    waiting[branch.target] = waiting.get(branch.target, 0) + flows
                for _, crossing in branch.tunnels:
                    entering = tunnelled[stream.underlay[crossing.flow]]
                    entering[crossing.start] = entering.get(crossing.start, 0) + flows
    for underlay, entering in tunnelled.items():
        yield from _scatter(underlay, entering, random)
