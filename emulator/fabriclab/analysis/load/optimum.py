"""The lowest peak utilisation that any split over the allowed paths could reach."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...model.fabric import Port
from .allowed import Hop, commodities, usable_ports
from .placement import Placement
from .program import Program

Routed = Mapping[str, set[Hop]]
"""The hops that routing uses, by destination node."""

_SAME = 1 + 1e-6


def lowest_peak(placement: Placement) -> float:
    routed, ports = placement.peak(placement.loads), usable_ports(placement)
    capacities = _capacities(placement, ports)
    if routed <= max(placement.nic_peak, _peak_at_the_edge(placement, capacities)) * _SAME:
        return routed
    best = Program(commodities(placement, ports), capacities).lowest_peak()
    # Routing that leaves the allowed paths may beat them.
    return min(routed, max(best, placement.nic_peak))


def lowest_peak_by_weights(placement: Placement, routed: Routed) -> float:
    """The same, over only the links that routing now uses for each destination."""
    ports = {hop: [port for port in each if port in placement.loads] for hop, each in usable_ports(placement).items()}
    narrowed = (
        each._replace(arcs=[arc for arc in each.arcs if (arc[0].node, arc[1].node) in routed[each.destination]])
        for each in commodities(placement, ports)
    )
    return max(Program(narrowed, _capacities(placement, ports)).lowest_peak(), placement.nic_peak)


def hops_needed(placement: Placement, routed: Routed, peak: float) -> list[tuple[str, Hop]]:
    """The destinations and hops that routing does not use, but must to reach this peak. The busiest come first."""
    ports = usable_ports(placement)
    program = Program(commodities(placement, ports), _capacities(placement, ports))
    flows = program.least_use(lambda destination, hop: hop not in routed[destination], peak * _SAME)
    return sorted(flows, key=lambda key: -round(flows[key], 4))


def _capacities(placement: Placement, ports: Mapping[Hop, Sequence[Port]]) -> dict[Hop, float]:
    """A link without a speed is taken as unlimited, so that the optimum is never understated."""
    return {hop: sum(placement.speeds.get(port, float("inf")) for port in each) for hop, each in ports.items()}


def _peak_at_the_edge(placement: Placement, capacities: Mapping[Hop, float]) -> float:
    """No split can do better than to fill evenly the links out of a source, or into a destination."""
    rates: dict[tuple[int, str], float] = defaultdict(float)
    room: dict[tuple[int, str], float] = defaultdict(float)
    for pair, rate in placement.rates.items():
        nodes = [placement.node_of[name] for name in pair]
        for end in enumerate(nodes) if nodes[0] != nodes[1] else ():
            rates[end] += rate
    for hop, capacity in capacities.items():
        for end in enumerate(hop):
            room[end] += capacity
    return max((rate / room[end] for end, rate in rates.items() if room[end]), default=0.0)
