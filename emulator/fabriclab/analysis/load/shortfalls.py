"""Explains why routing carries less than the optimum: it leaves some paths unused, or weights its paths badly."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf, isclose

from ...common.units import rounded_speed
from ...model.fabric import Port
from ...model.load import NOTABLE, Shortfall
from ..forwarding.fib import FibEntry
from ..forwarding.flow import Branch, Hop
from ..frr.bandwidth import Signalling
from .optimum import NodePair, NoOptimum, lowest_peak_by_weights, node_pairs_needed
from .placement import Placement, Stream, carried, kernel_weights, push

_HOPS_SHOWN = 8


class Weights:
    """Finds what is wrong with the weights that steer traffic onto the busiest link."""

    def __init__(self, placement: Placement, signalling: Signalling) -> None:
        self._placement, self._signalling = placement, signalling
        speeds = placement.speeds
        self._busiest = max(placement.loads, key=lambda port: placement.loads[port] / speeds.get(port, inf))

    def shortfalls(self, best_peak: float) -> Iterator[Shortfall]:
        placement = self._placement
        peak, unrounded = placement.peak(placement.loads), placement.peak(push(placement.streams, self._unrounded))
        coarse = self._coarse() if peak > unrounded * NOTABLE else None
        if coarse:
            yield coarse
        if not coarse or unrounded > best_peak * NOTABLE:
            yield self._misled() or self._shared()

    def _coarse(self) -> Shortfall | None:
        excesses = (
            (self._excess(rate, kernel_weights(stream, hop), self._unrounded(stream, hop), onto), stream, hop)
            for stream, hop, rate, onto in self._choices()
        )
        excess, stream, hop = max(excesses, key=lambda each: each[0], default=(0, None, None))
        if excess <= 0 or stream is None or hop is None:
            return None
        return Shortfall(
            "coarse-weights",
            hop.node,
            f"{self._split(stream, hop)}, where the bandwidths ask for {_percents(self._unrounded(stream, hop))}: "
            "the weights are whole numbers, and too coarse",
            "use fewer or more alike next hops; FRR 10 has finer weights than FRR 8",
        )

    def _misled(self) -> Shortfall | None:
        """Blames the split that sends the most onto the busiest link, compared with a split by path capacity."""
        worst: tuple[float, Stream, Hop, list[float]] | None = None
        widths_of: dict[Stream, dict[Hop, list[float]]] = {}
        for stream, hop, rate, onto in self._choices():
            if stream not in widths_of:
                widths_of[stream] = self._widths(stream)
            widths = widths_of[stream][hop]
            excess = self._excess(rate, self._unrounded(stream, hop), _shares(widths), onto)
            if excess > (worst[0] if worst else rate * 1e-6):
                worst = excess, stream, hop, widths
        if worst is None:
            return None
        _, stream, hop, widths = worst
        capacities = _ratio([rounded_speed(width) for width in widths])
        if self._signalled(stream, hop) is None and _all_equal(kernel_weights(stream, hop)):
            cause = f"{self._split(stream, hop)}: equal weights, over paths that can carry {capacities}"
            return Shortfall("equal-weights", hop.node, cause, "signal link bandwidth, as `policy.ucmp` does")
        return Shortfall(
            "thin-link",
            hop.node,
            f"{self._split(stream, hop)}, but those paths can carry {capacities}: "
            f"their bandwidth ignores the thin link {self._busiest_link()}",
            "widen that link, or set a bandwidth that is no more than its speed on the routes that cross it",
        )

    def _shared(self) -> Shortfall:
        cause = (
            f"each route's weights fit its own paths, but take no account of other traffic on {self._busiest_link()}"
        )
        return Shortfall("shared-link", self._busiest.node, cause, "add capacity there, or move some of that traffic")

    def _busiest_link(self) -> str:
        link = self._placement.intent.fabric.link_at[self._busiest]
        return f"{self._busiest} > {self._placement.far_end(self._busiest)} ({rounded_speed(link.speed or 0)})"

    def _choices(self) -> Iterator[tuple[Stream, Hop, float, list[float]]]:
        """Each hop whose branches send different shares over the busiest link, with those shares."""
        for stream in self._placement.streams:
            arrived: dict[Hop, float] = defaultdict(float)
            for hop, _, rate in carried(stream):
                arrived[hop] += rate
            meeting: dict[object, float] = {}
            for hop in reversed(stream.hops):
                branches = stream.branches(hop)
                onto = [1.0 if self._busiest in each.ports else meeting.get(each.target, 0.0) for each in branches]
                meeting[hop] = sum(branch.share * share for branch, share in zip(branches, onto, strict=True))
                if not _all_equal(onto):
                    yield stream, hop, arrived[hop], onto

    @staticmethod
    def _excess(rate: float, shares: Sequence[float], better: Sequence[float], onto: Sequence[float]) -> float:
        return rate * sum((now - ideal) * part for now, ideal, part in zip(shares, better, onto, strict=True))

    def _widths(self, stream: Stream) -> dict[Hop, list[float]]:
        """What each branch could carry if this stream were alone. Parallel links share what lies behind them."""
        links = self._placement.intent.fabric.link_at
        widths: dict[Hop, list[float]] = {}
        for hop in reversed(stream.hops):
            speeds = [
                (branch.target, min([*(links[port].speed or inf for port in branch.ports), *self._under(branch), inf]))
                for branch in stream.branches(hop)
            ]
            bundles: dict[object, float] = defaultdict(float)
            for target, speed in speeds:
                bundles[target] += speed
            widths[hop] = [
                speed * min(1.0, sum(widths[target]) / bundles[target]) if isinstance(target, Hop) else speed
                for target, speed in speeds
            ]
        return widths

    def _under(self, branch: Branch) -> Iterator[float]:
        """What each of a branch's tunnels can carry before a link of the underlay is full."""
        links = self._placement.intent.fabric.link_at
        for _, crossing in branch.tunnels:
            yield min(((links[port].speed or inf) / share for port, share in crossing.ports.items()), default=inf)

    def _unrounded(self, stream: Stream, hop: Hop) -> list[float]:
        return self._signalled(stream, hop) or kernel_weights(stream, hop)

    def _signalled(self, stream: Stream, hop: Hop) -> list[float] | None:
        """The shares that the received bandwidths ask for, if the router heeds them."""
        branches = stream.branches(hop)
        route = self._route(stream, hop) if len(branches) > 1 else None
        if route is None or hop.vrf or route.group.protocol != "bgp" or self._signalling.mode(hop.node) == "ignore":
            return None
        bandwidths = {
            Port(hop.node, next_hop.interface): used.path.bandwidth or 0
            for used in self._signalling.used_paths(hop.node, self._prefix(route))
            for next_hop in self._signalling.hops(used, route.group)
        }
        received = [bandwidths.get(branch.ports[0], 0) if branch.ports else 0 for branch in branches]
        return _shares(received) if all(received) else None

    def _route(self, stream: Stream, hop: Hop) -> FibEntry | None:
        route = self._placement.forwarding.fibs[hop.node].look_up(
            stream.number, hop.incoming, stream.header.sources, hop.vrf
        )
        return route if isinstance(route, FibEntry) else None

    def _prefix(self, route: FibEntry) -> str:
        return str(self._placement.forwarding.plan.tree.networks[route.prefix])

    def _split(self, stream: Stream, hop: Hop) -> str:
        route = self._route(stream, hop)
        branches = stream.branches(hop)
        names = f"{len(branches)} next hops" if branches[_HOPS_SHOWN:] else ", ".join(map(_next_hop, branches))
        shares = _percents(kernel_weights(stream, hop))
        return f"{hop.node} splits {self._prefix(route) if route else stream.destination} {shares} over {names}"


def _next_hop(branch: Branch) -> str:
    return f"{branch.target.node} ({branch.ports[0].interface})" if branch.ports else branch.target.node


def _shares(amounts: Sequence[float]) -> list[float]:
    total = sum(amounts)
    return [amount / total for amount in amounts]


def _all_equal(values: Sequence[float]) -> bool:
    return all(isclose(value, values[0], abs_tol=1e-9) for value in values)


def _percents(shares: Sequence[float]) -> str:
    return _ratio([f"{100 * share:.3g}%" for share in shares])


def _ratio(parts: list[str]) -> str:
    return ":".join(parts[:_HOPS_SHOWN]) + (":..." if parts[_HOPS_SHOWN:] else "")


def shortfalls(placement: Placement, best_peak: float, signalling: Signalling) -> Iterator[Shortfall]:
    peak = placement.peak(placement.loads)
    if peak <= best_peak * NOTABLE:
        return
    routed = _routed_pairs(placement)
    try:
        reweighted = lowest_peak_by_weights(placement, routed)
        needed = node_pairs_needed(placement, routed, best_peak) if reweighted > best_peak * NOTABLE else None
    except NoOptimum:  # routing has left the allowed paths
        reweighted, needed = best_peak, None
    if needed is not None:
        yield _missing_path(placement, needed, routed)
    if needed is None or peak > reweighted * NOTABLE:
        yield from Weights(placement, signalling).shortfalls(reweighted)


def _routed_pairs(placement: Placement) -> dict[str, set[NodePair]]:
    routed: dict[str, set[NodePair]] = defaultdict(set)
    for stream in placement.streams:
        ports = {port for _, branch, _ in carried(stream) for port in branch.ports}
        routed[placement.node_of[stream.destination]] |= {(port.node, placement.far_end(port).node) for port in ports}
    return routed


def _missing_path(
    placement: Placement, needed: list[tuple[str, NodePair]], routed: dict[str, set[NodePair]]
) -> Shortfall:
    """Names an unused path, at a node where the optimum's traffic branches off from routing's."""
    passed = {destination: {near for near, _ in pairs} for destination, pairs in routed.items()}
    idle = [(destination, pair) for destination, pair in needed if pair[0] in passed[destination]]
    for destination, pair in idle:
        for stream in placement.streams:
            if placement.node_of[stream.destination] == destination and (found := _funnel(placement, stream, pair)):
                return found
    if idle:
        destination, (near, far) = idle[0]
        cause = f"{near} sends nothing for {destination} to {far}, although policy allows a path that way"
    else:
        port = next(
            port
            for port in placement.speeds
            if port not in placement.loads
            and any((port.node, placement.far_end(port).node) in pairs for pairs in routed.values())
        )
        near, cause = port.node, f"{port} carries nothing, although a link beside it does"
    advice = "BGP shares traffic only among equal paths: compare their preference and length, or add capacity"
    return Shortfall("idle-path", near, cause, advice)


def _funnel(placement: Placement, stream: Stream, idle: NodePair) -> Shortfall | None:
    """Detects a more specific route that draws traffic away from a next hop that only its aggregate has."""
    near, far = idle
    tree, fib = placement.forwarding.plan.tree, placement.forwarding.fibs.get(near)
    hop = next((each for each in stream.hops if each.node == near), None)
    route = fib.look_up(stream.number, "", stream.header.sources, hop.vrf) if fib and hop else None
    if not (fib and hop and isinstance(route, FibEntry) and tree.networks[route.prefix].prefixlen):
        return None
    wider = fib.look_up(tree.parents[route.prefix], "", stream.header.sources, hop.vrf if hop else "")
    if not isinstance(wider, FibEntry):
        return None
    peers = placement.forwarding.layer2.peer_of
    if not any((end := peers.get(Port(near, each.interface))) and end.node == far for each in wider.group.hops):
        return None
    specific, aggregate = tree.networks[route.prefix], tree.networks[wider.prefix]
    used = " and ".join(dict.fromkeys(b.target.node for b in stream.branches(hop) if isinstance(b.target, Hop)))
    return Shortfall(
        "funnelled",
        near,
        f"{near} hears the more specific {specific} only from {used}, so {far}, which offers {aggregate}, gets none",
        f"advertise {specific} on every plane that has it, or on none",
    )
