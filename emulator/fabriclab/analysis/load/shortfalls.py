"""Why routing carries less than the optimum: it lacks some paths, or it weights those that it has badly."""

from collections import defaultdict
from collections.abc import Iterator

from ...model.fabric import Port
from ...model.load import Shortfall
from ..forwarding.fib import Route
from ..forwarding.moves import Stop
from ..frr.signalling import Signalling
from .allowed import Hop
from .optimum import hops_needed, lowest_peak_by_weights
from .placement import Placement
from .program import NoOptimum
from .streams import Stream, carried
from .weights import NOTABLE, Weights


def shortfalls(placement: Placement, best_peak: float, signalling: Signalling) -> Iterator[Shortfall]:
    peak = placement.peak(placement.loads)
    if peak <= best_peak * NOTABLE:
        return
    routed = _routed_hops(placement)
    try:
        reweighted = lowest_peak_by_weights(placement, routed)
        needed = hops_needed(placement, routed, best_peak) if reweighted > best_peak * NOTABLE else None
    except NoOptimum:  # routing has left the allowed paths
        reweighted, needed = best_peak, None
    if needed is not None:
        yield _missing_path(placement, needed, routed)
    if needed is None or peak > reweighted * NOTABLE:
        yield from Weights(placement, signalling).shortfalls(reweighted)


def _routed_hops(placement: Placement) -> dict[str, set[Hop]]:
    routed: dict[str, set[Hop]] = defaultdict(set)
    for stream in placement.streams:
        ports = {port for _, branch, _ in carried(stream) for port in branch.ports}
        routed[placement.node_of[stream.destination]] |= {(port.node, placement.far_end(port).node) for port in ports}
    return routed


def _missing_path(placement: Placement, needed: list[tuple[str, Hop]], routed: dict[str, set[Hop]]) -> Shortfall:
    """Looks at where the optimum's traffic branches off from routing's."""
    passed = {destination: {near for near, _ in hops} for destination, hops in routed.items()}
    idle = [(destination, hop) for destination, hop in needed if hop[0] in passed[destination]]
    for destination, hop in idle:
        for stream in placement.streams:
            if placement.node_of[stream.destination] == destination and (found := _funnel(placement, stream, hop)):
                return found
    if idle:
        destination, (near, far) = idle[0]
        cause = f"{near} sends nothing for {destination} to {far}, although policy allows a path that way"
    else:
        port = next(
            port
            for port in placement.speeds
            if port not in placement.loads
            and any((port.node, placement.far_end(port).node) in hops for hops in routed.values())
        )
        near, cause = port.node, f"{port} carries nothing, although a link beside it does"
    advice = "BGP shares traffic only among equal paths: compare their preference and length, or add capacity"
    return Shortfall("idle-path", near, cause, advice)


def _funnel(placement: Placement, stream: Stream, idle: Hop) -> Shortfall | None:
    """A route that covers the one in use has the idle next hop."""
    near, far = idle
    tree, fib = placement.forwarding.plan.tree, placement.forwarding.fibs.get(near)
    stop = next((each for each in stream.stops if each.node == near), None)
    route = fib.look_up(stream.number, "", stream.selectors) if fib and stop else None
    if not (fib and stop and isinstance(route, Route) and tree.networks[route.prefix].prefixlen):
        return None
    wider = fib.look_up(tree.parents[route.prefix], "", stream.selectors)
    if not isinstance(wider, Route):
        return None
    peers = placement.forwarding.wiring.peer_of
    if not any((end := peers.get(Port(near, hop.interface))) and end.node == far for hop in wider.group.hops):
        return None
    specific, aggregate = tree.networks[route.prefix], tree.networks[wider.prefix]
    used = " and ".join(dict.fromkeys(b.target.node for b in stream.branches(stop) if isinstance(b.target, Stop)))
    return Shortfall(
        "funnelled",
        near,
        f"{near} hears the more specific {specific} only from {used}, so {far}, which offers {aggregate}, gets none",
        f"advertise {specific} on every plane that has it, or on none",
    )
