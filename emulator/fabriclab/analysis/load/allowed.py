"""The paths that policy allows, as one small graph for each destination."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...model.fabric import Port
from ..forwarding.partition import Leg
from .placement import Placement

Hop = tuple[str, str]
"""From one node to a neighbour, over all the parallel links."""


class Commodity(NamedTuple):
    """All traffic to one node. Which source a bit came from does not matter, so sources share their variables."""

    destination: str
    supplies: dict[Leg, float]
    arcs: list[tuple[Leg, Leg]]
    """Those on some path from a source to the destination."""


def usable_ports(placement: Placement) -> dict[Hop, list[Port]]:
    """What is drained counts only while it still carries traffic, for want of another way."""
    conditions = placement.forwarding.conditions
    hops: dict[Hop, list[Port]] = defaultdict(list)
    ends = {placement.node_of[name] for pair in placement.rates for name in pair}
    drained_nodes, drained_ports = set(conditions.drained_nodes) - ends, set(conditions.drained_ports)
    for port in placement.intent.fabric.link_at:
        far = placement.far_end(port)
        drained = {port.node, far.node} & drained_nodes or {port, far} & drained_ports
        if placement.paths.works(port) and (not drained or port in placement.loads):
            hops[port.node, far.node].append(port)
    return dict(hops)


def commodities(placement: Placement, hops: Iterable[Hop]) -> Iterator[Commodity]:
    graph = _Graph(placement, set(hops))
    nodes = placement.intent.fabric.nodes
    supplies: dict[tuple[str, bool], dict[Leg, float]] = defaultdict(lambda: defaultdict(float))
    for pair, rate in placement.rates.items():
        source, destination = (nodes[placement.node_of[name]] for name in pair)
        if source != destination:
            local = source.region is not None and source.region == destination.region
            supplies[destination.name, local][Leg(source.name)] += rate
    for (name, local), sources in supplies.items():
        yield Commodity(name, sources, graph.arcs(list(sources), name, local))


class _Graph:
    def __init__(self, placement: Placement, hops: set[Hop]) -> None:
        self._paths, self._nodes, self._hops = placement.paths, placement.intent.fabric.nodes, hops
        self._following: dict[Leg, list[Leg]] = {}

    def arcs(self, sources: list[Leg], destination: str, local: bool) -> list[tuple[Leg, Leg]]:
        """`local` traffic stays in its region."""
        region = self._nodes[destination].region
        before: dict[Leg, list[Leg]] = {source: [] for source in sources}
        queue, origins = list(sources), set(sources)
        for leg in queue:
            if leg.node == destination or not (leg in origins or self._paths.carries_transit(leg.node)):
                continue
            for following in self._next(leg):
                if local and self._nodes[following.node].region not in (None, region):
                    continue
                if following.node != destination and not self._paths.carries_transit(following.node):
                    continue
                if following not in before:
                    before[following] = []
                    queue.append(following)
                before[following].append(leg)
        useful = [leg for leg in before if leg.node == destination]
        seen = set(useful)
        for leg in useful:
            useful += [earlier for earlier in before[leg] if earlier not in seen]
            seen.update(before[leg])
        return [(earlier, leg) for leg in useful for earlier in before[leg]]

    def _next(self, leg: Leg) -> list[Leg]:
        if leg not in self._following:
            legs = {
                following for following, _ in self._paths.next_legs(leg) if (leg.node, following.node) in self._hops
            }
            # Sorted, so that the solver breaks ties the same way in every run.
            self._following[leg] = sorted(legs, key=str)
        return self._following[leg]
