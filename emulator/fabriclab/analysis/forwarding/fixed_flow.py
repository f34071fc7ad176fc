"""Flows whose decisions are all known in advance, followed from many sources at once.

Many hops have the same targets and differ only in their weights, as the leaves of a pod do. So the dispositions beyond
those targets are collected once. Many flows also meet the same decisions on their way, and share what comes of them.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import mul

import numpy as np
from numpy.typing import NDArray

from .flow import ALL_DELIVERED, DELIVERED, Decision, Disposition, Dispositions, Flow, Hop, blend

_SHORTCUT_DEPTH = 12  # Longer than paths through a fabric. A loop runs into it, and is left to the general method.
_WORTH_A_MATRIX = 8
_OUTCOMES_KEPT = 4096


class _Beyond:
    """What becomes of the traffic at each of several hops."""

    def __init__(self, results: list[Dispositions]) -> None:
        self._results = results  # Kept, so that their identities stay theirs.
        self._columns: dict[Disposition, list[float]] = defaultdict(lambda: [0.0] * len(results))
        for position, dispositions in enumerate(results):
            for disposition, part in dispositions.items():
                self._columns[disposition][position] = part
        self._known: dict[Decision, Dispositions] = {}

    @property
    def is_all_delivered(self) -> bool:
        return self._columns.keys() == ALL_DELIVERED.keys()

    def after(self, decision: Decision) -> Dispositions:
        if (total := self._known.get(decision)) is None:
            shares = decision.onward.values()
            total = {disposition: sum(map(mul, shares, parts)) for disposition, parts in self._columns.items()}
            if decision.ends:
                total = blend([(total, 1.0)], decision.ends.copy())
            total = self._known[decision] = ALL_DELIVERED if len(total) == 1 and DELIVERED in total else total
        return total

    def after_each(self, shares: list[NDArray[np.float64]]) -> list[Dispositions]:
        """For decisions that send everything on, by the share that each sends to each hop."""
        if self.is_all_delivered:
            return [ALL_DELIVERED] * len(shares)
        totals = np.einsum("st,dt->sd", np.array(shares), np.array(list(self._columns.values())))
        ends = list(self._columns)
        return [dict(zip(ends, row, strict=False)) for row in totals.tolist()]


@dataclass
class SharedOutcomes:
    beyond: dict[tuple[int, ...], _Beyond] = field(default_factory=dict)
    """By the identities of the hops' dispositions."""
    shares: dict[Decision, NDArray[np.float64]] = field(default_factory=dict)

    def shares_of(self, decision: Decision) -> NDArray[np.float64]:
        found = self.shares[decision] = np.fromiter(decision.onward.values(), np.float64)
        return found


class FixedFlow(Flow):
    def __init__(self, decisions: dict[Hop, Decision], shared: SharedOutcomes) -> None:
        super().__init__(decisions.__getitem__)
        self._decisions, self._shared = decisions, shared
        self._beyond: dict[int, _Beyond] = {}

    def from_each(self, starts: Iterable[Hop]) -> list[Dispositions]:
        starts, alike = list(starts), defaultdict(list)
        decisions = list(map(self._decisions.__getitem__, starts))
        for place, decision in enumerate(decisions):
            alike[None if decision.ends else decision.targets_id].append(place)
        found: list[Dispositions] = [ALL_DELIVERED] * len(starts)
        for targets, places in alike.items():
            found[places[0]] = self.dispositions(starts[places[0]])
            beyond = self._beyond.get(targets) if targets is not None and len(places) >= _WORTH_A_MATRIX else None
            # Each hop of a loop has its own outcome.
            if beyond and not any(each.cycle for each in found[places[0]]):
                known, work_out = self._shared.shares, self._shared.shares_of
                own = [decisions[place] for place in places]
                results = beyond.after_each([known[each] if each in known else work_out(each) for each in own])
            else:
                results = [self.dispositions(starts[place]) for place in places]
            for place, result in zip(places, results, strict=True):
                found[place] = result
        return found

    def dispositions(self, start: Hop, depth: int = _SHORTCUT_DEPTH) -> Dispositions:
        if dispositions := self._dispositions.get(start):
            return dispositions
        decision = self._decisions[start]
        if (beyond := self._beyond.get(decision.targets_id)) is None:
            if not depth:
                return super().dispositions(start)
            results = [self.dispositions(target, depth - 1) for target in decision.targets]
            if start in self._dispositions:  # It is in a loop, or was reached from one.
                return self._dispositions[start]
            known = self._shared.beyond
            if (key := tuple(map(id, results))) not in known:
                if len(known) >= _OUTCOMES_KEPT:
                    known.clear()
                known[key] = _Beyond(results)
            beyond = self._beyond[decision.targets_id] = known[key]
        dispositions = self._dispositions[start] = beyond.after(decision)
        return dispositions
