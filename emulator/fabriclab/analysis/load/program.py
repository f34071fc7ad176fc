"""The linear program: a variable for each commodity's rate on each of its arcs, and a last one for the peak."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from math import inf

import numpy as np

from .allowed import Commodity, Hop
from .folding import colours

MAX_VARIABLES = 500_000
MAX_UNLIKE_VARIABLES = 12_000
"""What the solver is given, after those that are alike by symmetry have been merged."""
_NOTHING = 1e-4
"""Of the largest supply."""


class NoOptimum(Exception):
    """Says why."""


class Program:
    """Rates are divided by the largest supply, to suit the solver's tolerances."""

    def __init__(self, commodities: Iterable[Commodity], capacities: Mapping[Hop, float]) -> None:
        self._columns: list[tuple[str, Hop]] = []
        self._rows: dict[object, int] = {}
        """One for each hop, which limits its load; one for each commodity at each leg, which conserves it."""
        self._entries: list[tuple[int, int, float]] = []
        supplies: dict[object, float] = {}
        for number, commodity in enumerate(commodities):
            self._add(number, commodity, capacities)
            supplies.update(((number, leg), rate) for leg, rate in commodity.supplies.items())
        unit = max(supplies.values())
        self._supplied = np.array([supplies.get(row, 0.0) / unit for row in self._rows])
        self._is_link = np.array([row in capacities for row in self._rows])
        for hop in filter(self._rows.__contains__, capacities):
            self._enter(hop, len(self._columns), -capacities[hop] / unit)
        if not self._is_link.any():
            raise NoOptimum("no link on the allowed paths has a speed")

    def lowest_peak(self) -> float:
        return self._solve([0] * len(self._columns) + [1], inf)[-1]

    def least_use(self, avoided: Callable[[str, Hop], bool], peak: float) -> dict[tuple[str, Hop], float]:
        """What is left on the avoided hops, by destination, when they are used as little as this peak allows."""
        costs = [int(avoided(*column)) for column in self._columns]
        flows: dict[tuple[str, Hop], float] = defaultdict(float)
        for column, cost, rate in zip(self._columns, costs, self._solve([*costs, 0], peak), strict=False):
            if cost and rate > _NOTHING:
                flows[column] += rate
        return flows

    def _add(self, number: int, commodity: Commodity, capacities: Mapping[Hop, float]) -> None:
        if len(self._columns) + len(commodity.arcs) > MAX_VARIABLES:
            raise NoOptimum(f"the linear program would have more than {MAX_VARIABLES:,} variables")
        for column, (near, far) in enumerate(commodity.arcs, len(self._columns)):
            hop = near.node, far.node
            self._columns.append((commodity.destination, hop))
            self._enter((number, near), column, 1)
            if far.node != commodity.destination:
                self._enter((number, far), column, -1)
            if capacities[hop] < inf:
                self._enter(hop, column, 1)
        for leg in commodity.supplies:
            if (number, leg) not in self._rows:
                raise NoOptimum(f"{leg.node} reaches {commodity.destination} only by paths that policy does not allow")

    def _enter(self, row: object, column: int, value: float) -> None:
        self._entries.append((self._rows.setdefault(row, len(self._rows)), column, value))

    def _solve(self, costs: list[int], peak: float) -> list[float]:
        from scipy.optimize import linprog
        from scipy.sparse import csr_array

        rows, columns, values = np.array(self._entries).T
        matrix = csr_array((values, (rows.astype(int), columns.astype(int))), shape=(len(self._rows), len(costs)))
        most = np.array([inf] * len(self._columns) + [peak])
        row_colours, column_colours = colours(matrix, (self._supplied, self._is_link), (costs, most))
        kept_rows, kept_columns = (np.unique(each, return_index=True)[1] for each in (row_colours, column_colours))
        if len(kept_columns) > MAX_UNLIKE_VARIABLES:
            raise NoOptimum(f"the linear program would have more than {MAX_UNLIKE_VARIABLES:,} unlike variables")
        merge = csr_array((np.ones(len(costs)), (np.arange(len(costs)), column_colours)))
        links, balances = kept_rows[self._is_link[kept_rows]], kept_rows[~self._is_link[kept_rows]]
        result = linprog(
            merge.T @ np.array(costs),
            A_ub=matrix[links] @ merge,
            b_ub=self._supplied[links],
            A_eq=matrix[balances] @ merge,
            b_eq=self._supplied[balances],
            bounds=[(0, limit) for limit in most[kept_columns]],
            method="highs-ipm",
        )
        if not result.success:
            raise NoOptimum(f"the solver stopped: {result.message}")
        return list(map(float, result.x[column_colours]))
