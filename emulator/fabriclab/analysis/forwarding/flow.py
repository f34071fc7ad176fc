"""The fate of traffic to one class of addresses, from every stop, over every path.

A flow hashes the same way each time it comes to a node, so one that comes back never leaves. The share
that loops is therefore the share that returns to any stop, not the nothing that a random walk would leave.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from operator import mul

from .moves import ALL_DELIVERED, Fate, Move, Outcome, Reason, Stop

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
