"""The load figures that reports show: links, tiers, throughput against the optimum, and hash collisions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ...model.intent import Intent
from ...model.load import LinkLoad, Load, TierLoad
from ...model.recording import Snapshot
from ..endpoints import traffic_endpoints
from ..forwarding.forwarding import Forwarding
from ..forwarding.partition import Connectivity
from ..frr.bandwidth import Signalling
from .collisions import collisions
from .demands import Groups, senders
from .optimum import NoOptimum, lowest_peak, usable_ports, without_idle_backups
from .placement import Placement, equal_weights, push, worse_placement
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
        collisions=collisions(placement, baseline, hashing) if hashing else None,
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
