"""Lists where one source's traffic goes: its share at each node, link and tunnel, and its heaviest paths."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import NamedTuple

from ...common.text import listed
from ...model.fabric import Port
from ...model.result import Trace, TracedPath, TracedTunnel, TraceReason
from .flow import Branch, Disposition, Dispositions, Flow, Hop, Reason, arrivals
from .tunnels import Crossing

_PATHS_LISTED = 256
_STEPS_IN_A_LISTING = 20_000


class _Path(NamedTuple):
    """The nodes that route a packet, and those of the underlay that its tunnels pass."""

    nodes: tuple[str, ...] = ()
    tunnels: tuple[tuple[int, int, int], ...] = ()

    def joined(self, other: "_Path") -> "_Path":
        """A node that ends one path and begins the other is named once."""
        start = len(self.nodes) - (self.nodes[-1:] == other.nodes[:1] != ())
        moved = ((start + first, start + last, vni) for first, last, vni in other.tunnels)
        return _Path(self.nodes[:start] + other.nodes, (*self.tunnels, *moved))


def follow(flow: Flow, start: Hop, address: str = "", *, with_paths: bool = True) -> Trace:
    """Traces the traffic from one hop. To list its paths takes longer than all the rest."""
    totals: dict[Reason, float] = defaultdict(float)
    dropped: dict[str, float] = defaultdict(float)
    for disposition, share in flow.dispositions(start).items():
        totals[disposition.reason] += share
        if disposition.lost and disposition.reason is not Reason.LOOPED:
            dropped[disposition.node] += share
    nodes: dict[str, float] = defaultdict(float)
    ports: dict[Port, float] = defaultdict(float)
    tunnels: dict[tuple[str, str | None, str, str, int], float] = defaultdict(float)
    for hop, share in arrivals(flow, start).items():
        nodes[hop.node] += share
        for branch in flow.decision(hop).branches:
            for port, part in branch.crossed():
                ports[port] += share * branch.share * part
            for node, part in _passed(hop, branch).items():
                nodes[node] += share * branch.share * part
            for vni, each in branch.tunnels:
                far = None if each.loss else each.end.node
                tunnels[each.start.node, far, each.local, each.remote, vni] += share * branch.share
    paths = islice(_heaviest_paths(flow, start), _PATHS_LISTED if with_paths else 0)
    return Trace(
        delivered=totals[Reason.DELIVERED],
        looped=totals[Reason.LOOPED],
        unknown=totals[Reason.UNKNOWN],
        dropped=dict(dropped),
        nodes={node: min(share, 1.0) for node, share in nodes.items()},
        paths=tuple(TracedPath(path.nodes, share, end.reason.value, path.tunnels) for path, share, end in paths),
        links={str(port): share for port, share in ports.items()},
        reasons=tuple(sorted(_reasons(flow.dispositions(start), address), key=lambda each: -round(each.share, 9))),
        address=address,
        vrf=start.vrf,
        tunnels=tuple(TracedTunnel(*tunnel, share) for tunnel, share in tunnels.items()),
    )


def _passed(hop: Hop, branch: Branch) -> dict[str, float]:
    """The nodes between a hop and the next, each with the part of the branch's traffic that passes it."""
    passed: dict[str, float] = defaultdict(float)
    for _, crossing in branch.tunnels:
        for each, part in crossing.hops.items():
            passed[each.node] += part
    passed |= dict.fromkeys((port.node for port in branch.ports), 1.0)
    if isinstance(branch.target, Disposition) and branch.target.reason in (Reason.VLAN_DROP, Reason.TUNNEL_DROP):
        passed[branch.target.node] = 1.0
    ends = hop.node, branch.target.node if isinstance(branch.target, Hop) else None
    return {node: part for node, part in passed.items() if node not in ends}


def _reasons(dispositions: Dispositions, address: str) -> Iterator[TraceReason]:
    for (reason, node, detail, cycle, vrf, tunnel), share in dispositions.items():
        inside = f" in VRF {vrf}" if vrf else ""
        texts = {
            Reason.NO_ROUTE: f"{node} has no route to {tunnel or address}{inside}",
            Reason.DISCARD_ROUTE: f"{node}'s best match{inside} is a discard route for {detail}",
            Reason.LOOPED: f"it loops between {listed(cycle, limit=8)}{inside}",
            Reason.UNKNOWN: f"it cannot be followed further: {detail}",
        }
        if share > 0 and reason is not Reason.DELIVERED:
            where = f"in the tunnel to {tunnel}, " if tunnel else ""
            yield TraceReason(node, reason.value, share, where + texts.get(reason, detail))


def path_to(flow: Flow, start: Hop, disposition: Disposition) -> tuple[str, ...]:
    """One path from a hop to this disposition. The path of a loop goes round it once."""

    def is_goal(hop: Hop) -> bool:
        in_loop = hop.node in disposition.cycle and not disposition.tunnel
        return in_loop or disposition in flow.decision(hop).ends

    hops = _shortest(flow, start, is_goal)
    while disposition.cycle and hops[-1] not in hops[:-1]:
        onward = [
            hop
            for hop in flow.decision(hops[-1]).onward
            if hop.node in disposition.cycle and disposition in flow.dispositions(hop)
        ]
        if not onward:
            break
        hops.append(onward[0])
    path = _Path((start.node,))
    targets: list[Hop | Disposition] = [*hops[1:], disposition]
    for hop, target in zip(hops, targets, strict=True):
        ways = (way for (each, way) in _steps(flow, hop) if each == target)
        path = _extended(path, next(ways, _Path()), target)
    return path.nodes


def _shortest(flow: Flow, start: Hop, is_goal: Callable[[Hop], bool]) -> list[Hop]:
    paths, queue = {start: [start]}, [start]
    for hop in queue:
        if is_goal(hop):
            return paths[hop]
        for target in flow.decision(hop).onward:
            if target not in paths:
                paths[target] = [*paths[hop], target]
                queue.append(target)
    return [start]


def _extended(path: _Path, way: _Path, target: Hop | Disposition) -> _Path:
    if not isinstance(target, Hop):
        return path.joined(way)
    return path.joined(way).joined(_Path((target.node,))) if way.nodes else _Path((*path.nodes, target.node), path[1])


def _steps(flow: Flow, hop: Hop) -> dict[tuple[Hop | Disposition, _Path], float]:
    """The share of each target of a hop, by the way through its tunnels. Parallel links count as one way."""
    steps: dict[tuple[Hop | Disposition, _Path], float] = defaultdict(float)
    for branch in sorted(flow.decision(hop).branches, key=lambda each: isinstance(each.target, Hop)):
        ways = [(_Path(), branch.share)]
        for vni, crossing in branch.tunnels:
            inside = list(_underlay_paths(vni, crossing))
            ways = [(way.joined(each), share * part) for way, share in ways for each, part in inside][:_PATHS_LISTED]
        for way, share in ways:
            steps[branch.target, way] += share
    return steps


def _underlay_paths(vni: int, crossing: Crossing) -> Iterator[tuple[_Path, float]]:
    paths = _heaviest_paths(crossing.flow, crossing.start)
    ending = (each for each in paths if each[2] == crossing.end or (each[2].cycle and crossing.end.cycle))
    for path, share, _ in islice(ending, _PATHS_LISTED):
        yield _Path(path.nodes, ((0, len(path.nodes) - 1, vni),)), share / crossing.share


def _heaviest_paths(flow: Flow, start: Hop) -> Iterator[tuple[_Path, float, Disposition]]:
    """The paths by falling share. A partial path is ranked by its best ending."""
    steps = {hop: _steps(flow, hop) for component in flow.components(start) for hop in component}
    bounds: dict[Hop | Disposition, float] = {}
    for component in flow.components(start):
        # An upper bound on the share of a hop's traffic that takes any one path.
        bounds |= {
            hop: max((part * bounds.get(target, 1.0) for (target, _), part in steps[hop].items()), default=0.0)
            for hop in component
        }
    ties = count(0, -1)
    queue: list[tuple[float, int, float, tuple[Hop, ...], _Path, Disposition | None]]
    queue = [(-1.0, 0, 1.0, (start,), _Path((start.node,)), None)]
    for _ in range(_STEPS_IN_A_LISTING):
        if not queue:
            return
        _, _, share, hops, path, ending = heapq.heappop(queue)
        if ending:
            yield path, share, ending
            continue
        for (target, way), part in reversed(steps[hops[-1]].items()):
            if isinstance(target, Hop):
                ending = Disposition(Reason.LOOPED, cycle=(target.node,)) if target in hops else None
                visited = (*hops, target)
            else:
                ending, visited = target, hops
            # Rounded, so that equal paths tie and are finished one by one, in the order of their hops.
            rank = -float(f"{share * part * (1.0 if ending else bounds[target]):.9e}")
            heapq.heappush(queue, (rank, next(ties), share * part, visited, _extended(path, way, target), ending))
