"""The ways that traffic takes from one stop: its share at each node and link, and its heaviest paths."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count, islice

from ...model.fabric import Port
from ...model.result import Trace, TracedPath
from .flow import Flow
from .moves import Outcome, Reason, Stop

_PATHS_LISTED = 256
_STEPS_IN_A_LISTING = 20_000


def follow(flow: Flow, start: Stop) -> Trace:
    totals: dict[Reason, float] = defaultdict(float)
    dropped: dict[str, float] = defaultdict(float)
    for outcome, share in flow.fate(start).items():
        totals[outcome.reason] += share
        if outcome.lost and outcome.reason is not Reason.LOOPED:
            dropped[outcome.node] += share
    nodes: dict[str, float] = defaultdict(float)
    ports: dict[Port, float] = defaultdict(float)
    for stop, share in arrivals(flow, start).items():
        nodes[stop.node] += share
        for branch in flow.move(stop).branches:
            for port in branch.ports:
                ports[port] += share * branch.share
            for port in branch.ports[1:]:
                nodes[port.node] += share * branch.share
    return Trace(
        delivered=totals[Reason.DELIVERED],
        looped=totals[Reason.LOOPED],
        unknown=totals[Reason.UNKNOWN],
        dropped=dict(dropped),
        nodes={node: min(share, 1.0) for node, share in nodes.items()},
        paths=tuple(islice(_heaviest_paths(flow, start), _PATHS_LISTED)),
        links={str(port): share for port, share in ports.items()},
    )


def arrivals(flow: Flow, start: Stop) -> dict[Stop, float]:
    """The share that comes to each stop, nearest first. Traffic that loops counts once."""
    entering: dict[Stop, float] = {start: 1.0}
    arrived: dict[Stop, float] = defaultdict(float)
    for tangle in reversed(list(flow.tangles(start))):
        for entry in [stop for stop in tangle if stop in entering]:
            for stop, share in flow.cross(tangle, entry)[0].items():
                arrived[stop] += entering[entry] * share
        members = set(tangle)
        for stop in members & arrived.keys():
            for target, part in flow.move(stop).onward.items():
                if target not in members:
                    entering[target] = entering.get(target, 0.0) + arrived[stop] * part
    return arrived


def path_to(flow: Flow, start: Stop, outcome: Outcome) -> tuple[str, ...]:
    """A path on which traffic from a stop ends in this way. A loop's goes once round."""
    path = _shortest(flow, start, lambda stop: stop.node in outcome.cycle or outcome in flow.move(stop).ends)
    while outcome.cycle and path[-1] not in path[:-1]:
        onward = [
            stop for stop in flow.move(path[-1]).onward if stop.node in outcome.cycle and outcome in flow.fate(stop)
        ]
        if not onward:
            break
        path.append(onward[0])
    return tuple(stop.node for stop in path)


def _shortest(flow: Flow, start: Stop, is_goal: Callable[[Stop], bool]) -> list[Stop]:
    paths, queue = {start: [start]}, [start]
    for stop in queue:
        if is_goal(stop):
            return paths[stop]
        for target in flow.move(stop).onward:
            if target not in paths:
                paths[target] = [*paths[stop], target]
                queue.append(target)
    return [start]


def _heaviest_paths(flow: Flow, start: Stop) -> Iterator[TracedPath]:
    """Parallel links make one path. An unfinished one is ranked by the heaviest way in which it could end."""
    promise = _heaviest_endings(flow, start)
    ties = count(0, -1)
    queue: list[tuple[float, int, float, tuple[Stop, ...], Reason | None]] = [(-1.0, 0, 1.0, (start,), None)]
    for _ in range(_STEPS_IN_A_LISTING):
        if not queue:
            return
        _, _, share, stops, reason = heapq.heappop(queue)
        if reason:
            yield TracedPath(tuple(stop.node for stop in stops), share, reason.value)
            continue
        move = flow.move(stops[-1])
        steps: list[tuple[float, tuple[Stop, ...], Reason | None]] = [
            *((part, stops, outcome.reason) for outcome, part in move.ends.items()),
            *((part, (*stops, stop), Reason.LOOPED if stop in stops else None) for stop, part in move.onward.items()),
        ]
        for part, path, ending in reversed(steps):
            best = 1.0 if ending else promise[path[-1]]
            # Rounded, so that equal paths tie and are finished one by one, in the order of their hops.
            heapq.heappush(queue, (-float(f"{share * part * best:.9e}"), next(ties), share * part, path, ending))


def _heaviest_endings(flow: Flow, start: Stop) -> dict[Stop, float]:
    """For each stop, a bound on the share of its traffic that takes any one path."""
    best: dict[Stop, float] = {}
    for tangle in flow.tangles(start):
        for stop in tangle:
            move = flow.move(stop)
            onward = (part * (1.0 if target in tangle else best[target]) for target, part in move.onward.items())
            best[stop] = max((*move.ends.values(), *onward))
    return best
