"""Follows traffic for one class of addresses over every path, hop by hop, to its dispositions.

A packet hashes the same way each time it reaches a node, so a packet that returns to a node loops for ever. The share
of traffic that loops is therefore the share that visits any hop twice. A random walk would wrongly let it escape.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from enum import StrEnum
from functools import lru_cache
from itertools import count, islice
from operator import mul
from typing import NamedTuple

from ...model.fabric import Port
from ...model.result import Trace, TracedPath


class Reason(StrEnum):
    DELIVERED = "delivered"
    LOOPED = "looped"
    UNKNOWN = "unknown"
    NO_ROUTE = "no-route"
    DISCARD_ROUTE = "discard-route"
    DISCARD_RULE = "discard-rule"
    FORWARDING_OFF = "forwarding-off"
    RP_FILTER = "rp-filter"
    LINK_DOWN = "link-down"
    NO_NEIGHBOR = "no-neighbor"
    LEFT_LAB = "left-lab"
    INJECTED_DROP = "injected-drop"
    MISDELIVERED = "misdelivered"
    POWERED_OFF = "powered-off"


class Outcome(NamedTuple):
    """How a packet's way ends."""

    reason: Reason
    node: str = ""
    detail: str = ""
    """The discard route's prefix; for other reasons, a phrase that says why."""
    cycle: tuple[str, ...] = ()
    """The nodes among which it loops."""

    @property
    def lost(self) -> bool:
        return self.reason not in (Reason.DELIVERED, Reason.UNKNOWN)


DELIVERED = Outcome(Reason.DELIVERED)

Fate = dict[Outcome, float]
"""The share of some traffic that ends in each way. Fates are shared, and never changed."""

ALL_DELIVERED: Fate = {DELIVERED: 1.0}


def lost_share(fate: Fate) -> float:
    return sum(share for outcome, share in fate.items() if outcome.lost)


class Stop(NamedTuple):
    """A packet at a node."""

    node: str
    incoming: str = ""
    """Set only where the interface on which it came changes what the node does."""


class Branch(NamedTuple):
    share: float
    target: Stop | Outcome
    ports: tuple[Port, ...] = ()
    """Those that it leaves by: the node's own, then that of each bridge on the way."""


_ways = count()


@lru_cache(maxsize=1 << 14)
def _interned(targets: tuple[Stop, ...]) -> tuple[tuple[Stop, ...], int]:
    return targets, next(_ways)


class Move:
    """What a node does with some traffic. The shares of the branches add up to 1."""

    __slots__ = ("branches", "ends", "mtu", "onward", "targets", "way")

    def __init__(self, branches: Iterable[Branch], mtu: int = 0) -> None:
        self.mtu = mtu
        """That of the route, if it has one."""
        self.branches = tuple(branches)
        self.ends: Fate = {}
        self.onward: dict[Stop, float] = {}
        for share, target, _ in self.branches:
            if isinstance(target, Stop):
                self.onward[target] = self.onward.get(target, 0.0) + share
            else:
                self.ends[target] = self.ends.get(target, 0.0) + share
        self.targets, self.way = _interned(tuple(self.onward))
        """Two moves with the same `way` have the same targets."""


def end(reason: Reason, node: str, detail: str) -> Move:
    return Move([Branch(1.0, Outcome(reason, node, detail))])


DELIVER = Move([Branch(1.0, DELIVERED)])


_STEPS_IN_A_TANGLE = 200_000
_SHORTCUT_DEPTH = 12  # Longer than paths through a fabric. A loop runs into it, and is left to the general method.

_Columns = dict[Outcome, list[float]]
"""For each outcome, its share of the traffic at each of several stops."""


class Flow:
    def __init__(self, decide: Callable[[Stop], Move]) -> None:
        self._decide = decide
        self._moves: dict[Stop, Move] = {}
        self._fates: dict[Stop, Fate] = {}

    def move(self, stop: Stop) -> Move:
        move = self._moves.get(stop)
        if move is None:
            move = self._moves[stop] = self._decide(stop)
        return move

    def fate(self, start: Stop) -> Fate:
        if start in self._fates:
            return self._fates[start]
        # Most sources send only to stops that an earlier source has been through.
        ready = self.move(start).onward.keys() <= self._fates.keys()
        for tangle in [[start]] if ready else self.tangles(start, self._fates):
            if len(tangle) == 1 and tangle[0] not in self._moves[tangle[0]].onward:
                self._fates[tangle[0]] = self._fate_outside_loops(self._moves[tangle[0]])
            else:
                self._fates.update({stop: self._fate_in_tangle(tangle, stop) for stop in tangle})
        return self._fates[start]

    def tangles(self, start: Stop, known: Container[Stop] = ()) -> Iterator[list[Stop]]:
        """The sets of stops that can all reach each other, each after those that it leads to (Tarjan's algorithm)."""
        order, lowest, unplaced = {start: 0}, {start: 0}, [start]
        trail = [(start, iter(self.move(start).targets))]
        while trail:
            stop, targets = trail[-1]
            for target in targets:
                if target in known:
                    continue
                if target not in order:
                    order[target] = lowest[target] = len(order)
                    unplaced.append(target)
                    trail.append((target, iter(self.move(target).targets)))
                    break
                if target in lowest:
                    lowest[stop] = min(lowest[stop], order[target])
            else:
                trail.pop()
                if lowest[stop] < order[stop]:
                    lowest[trail[-1][0]] = min(lowest[trail[-1][0]], lowest[stop])
                    continue
                first = unplaced.index(stop)
                tangle, unplaced[first:] = unplaced[first:], []
                for member in tangle:
                    del lowest[member]
                yield tangle

    def cross(self, tangle: list[Stop], entry: Stop) -> tuple[dict[Stop, float], float]:
        """Of the traffic that enters a tangle at a stop: the share that comes to each stop, and the share that loops.

        Loop-free paths can be too many to count. Past a limit, all that is still inside counts as looping.
        """
        bits = {stop: 1 << position for position, stop in enumerate(tangle)}
        visits: dict[Stop, float] = defaultdict(float)
        looped, steps = 0.0, 0
        front = {(entry, bits[entry]): 1.0}
        while front and steps <= _STEPS_IN_A_TANGLE // len(tangle):
            following: dict[tuple[Stop, int], float] = defaultdict(float)
            for (stop, passed), share in front.items():
                visits[stop] += share
                for target, part in self._moves[stop].onward.items():
                    bit = bits.get(target, 0)
                    steps += bool(bit)
                    if passed & bit:
                        looped += share * part
                    elif bit:
                        following[target, passed | bit] += share * part
            front = following
        return visits, looped + sum(front.values())

    def _fate_outside_loops(self, move: Move) -> Fate:
        fates = list(map(self._fates.__getitem__, move.targets))
        if fates and not move.ends and fates.count(fates[0]) == len(fates):
            return fates[0]
        total = _blend(zip(fates, move.onward.values(), strict=True), dict(move.ends))
        return ALL_DELIVERED if total.keys() == ALL_DELIVERED.keys() else total

    def _fate_in_tangle(self, tangle: list[Stop], entry: Stop) -> Fate:
        visits, looped = self.cross(tangle, entry)
        members, cycle = set(tangle), tuple(sorted({stop.node for stop in tangle}))
        parts = []
        for stop, share in visits.items():
            move = self._moves[stop]
            parts.append((move.ends, share))
            parts += [(self._fates[out], share * part) for out, part in move.onward.items() if out not in members]
        return _blend(parts, {Outcome(Reason.LOOPED, cycle[0], cycle=cycle): looped})


class FixedFlow(Flow):
    """A flow whose moves are all known and never change.

    Many stops send to the same ones, as the leaves of a pod do, and differ only in their weights. What lies
    beyond them is then gathered once.
    """

    def __init__(self, moves: dict[Stop, Move]) -> None:
        super().__init__(moves.__getitem__)
        self._moves = moves
        self._beyond: dict[int, _Columns] = {}

    def fate(self, start: Stop, depth: int = _SHORTCUT_DEPTH) -> Fate:
        if fate := self._fates.get(start):
            return fate
        move = self._moves[start]
        if (columns := self._beyond.get(move.way)) is None:
            if not depth:
                return super().fate(start)
            fates = [self.fate(target, depth - 1) for target in move.targets]
            if start in self._fates:  # It is in a loop, or was reached from one.
                return self._fates[start]
            columns = self._beyond[move.way] = _by_outcome(fates)
        total, shares = move.ends.copy(), move.onward.values()
        for outcome, parts in columns.items():
            total[outcome] = sum(map(mul, shares, parts), total.get(outcome, 0.0))
        fate = self._fates[start] = ALL_DELIVERED if total.keys() == ALL_DELIVERED.keys() else total
        return fate


def _by_outcome(fates: list[Fate]) -> _Columns:
    columns: _Columns = defaultdict(lambda: [0.0] * len(fates))
    for position, fate in enumerate(fates):
        for outcome, part in fate.items():
            columns[outcome][position] = part
    return columns


def _blend(parts: Iterable[tuple[Fate, float]], total: Fate) -> Fate:
    """Adds a share of each fate to the total."""
    for fate, share in parts:
        for outcome, part in fate.items():
            total[outcome] = total.get(outcome, 0.0) + share * part
    return total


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
