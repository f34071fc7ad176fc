"""The linear program: a variable for each commodity's rate on each of its arcs, and a last one for the peak."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from math import inf

from .allowed import Commodity, Hop

MAX_VARIABLES = 50_000
_NOTHING = 1e-4
"""Of the largest supply."""


class NoOptimum(Exception):
    """Says why."""


class Program:
    """Rates are divided by the largest supply, to suit the solver's tolerances."""

    def __init__(self, commodities: Iterable[Commodity], capacities: Mapping[Hop, float]) -> None:
        self._columns: list[tuple[str, Hop]] = []
        self._balances, self._links = _Rows(), _Rows()
        supplies: dict[object, float] = {}
        for number, commodity in enumerate(commodities):
            self._add(number, commodity, capacities)
            supplies.update(((number, leg), rate) for leg, rate in commodity.supplies.items())
        unit = max(supplies.values())
        self._supplied = [supplies.get(row, 0.0) / unit for row in self._balances.numbers]
        for hop in dict.fromkeys(hop for _, hop in self._columns if capacities[hop] < inf):
            self._links.add(hop, len(self._columns), -capacities[hop] / unit)
        if not self._links.numbers:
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
            self._balances.add((number, near), column, 1)
            if far.node != commodity.destination:
                self._balances.add((number, far), column, -1)
            if capacities[hop] < inf:
                self._links.add(hop, column, 1)
        for leg in commodity.supplies:
            if (number, leg) not in self._balances.numbers:
                raise NoOptimum(f"{leg.node} reaches {commodity.destination} only by paths that policy does not allow")

    def _solve(self, costs: list[int], peak: float) -> list[float]:
        from scipy.optimize import linprog

        result = linprog(
            costs,
            A_ub=self._links.matrix(len(costs)),
            b_ub=[0] * len(self._links.numbers),
            A_eq=self._balances.matrix(len(costs)),
            b_eq=self._supplied,
            bounds=[(0, inf)] * len(self._columns) + [(0, peak)],
            method="highs-ipm",
        )
        if not result.success:
            raise NoOptimum(f"the solver stopped: {result.message}")
        return list(map(float, result.x))


class _Rows:
    """A sparse matrix whose rows have names."""

    def __init__(self) -> None:
        self.numbers: dict[object, int] = {}
        self._entries: list[tuple[int, int, float]] = []

    def add(self, row: object, column: int, value: float) -> None:
        self._entries.append((self.numbers.setdefault(row, len(self.numbers)), column, value))

    def matrix(self, width: int) -> object:
        from scipy.sparse import csr_array

        rows, columns, values = zip(*self._entries, strict=True)
        return csr_array((values, (rows, columns)), shape=(len(self.numbers), width))
