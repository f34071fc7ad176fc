"""The lowest peak utilisation that any split over the allowed paths could reach, found with a linear program.

The program has a variable for each destination's rate on each allowed arc, and one more for the peak.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model.fabric import Port
from ..forwarding.partition import PathState
from .placement import Placement

NodePair = tuple[str, str]
"""A node and a neighbour, standing for all the parallel links from the one to the other."""
UsablePorts = dict[NodePair, list[Port]]


class Commodity(NamedTuple):
    """All traffic to one node. Its origin does not matter to the optimum, so sources share their variables."""

    destination: str
    supplies: dict[PathState, float]
    arcs: list[tuple[PathState, PathState]]
    """The arcs that lie on an allowed path from a source to the destination."""


def usable_ports(placement: Placement) -> UsablePorts:
    """The working ports between each pair of nodes. A drained port counts only if it still carries traffic."""
    conditions = placement.forwarding.conditions
    node_pairs: UsablePorts = defaultdict(list)
    ends = {placement.node_of[name] for pair in placement.rates for name in pair}
    drained_nodes, drained_ports = set(conditions.drained_nodes) - ends, set(conditions.drained_ports)
    for port in placement.intent.fabric.link_at:
        far = placement.far_end(port)
        drained = {port.node, far.node} & drained_nodes or {port, far} & drained_ports
        if placement.paths.works(port) and (not drained or port in placement.loads):
            node_pairs[port.node, far.node].append(port)
    return dict(node_pairs)


def without_idle_backups(placement: Placement, ports: UsablePorts) -> UsablePorts:
    """A backup link counts only in a direction in which it carries traffic."""
    links = placement.intent.fabric.link_at
    kept = {
        pair: [port for port in each if port in placement.loads or not links[port].backup]
        for pair, each in ports.items()
    }
    return {pair: each for pair, each in kept.items() if each}


def commodities(placement: Placement, node_pairs: Iterable[NodePair]) -> Iterator[Commodity]:
    graph = _Graph(placement, set(node_pairs))
    nodes = placement.intent.fabric.nodes
    supplies: dict[tuple[str, bool], dict[PathState, float]] = defaultdict(lambda: defaultdict(float))
    for pair, rate in placement.rates.items():
        source, destination = (nodes[placement.node_of[name]] for name in pair)
        if source != destination:
            local = source.region is not None and source.region == destination.region
            supplies[destination.name, local][PathState(source.name)] += rate
    for (name, local), sources in supplies.items():
        yield Commodity(name, sources, graph.arcs(list(sources), name, local))


class _Graph:
    def __init__(self, placement: Placement, node_pairs: set[NodePair]) -> None:
        self._paths, self._nodes, self._node_pairs = placement.paths, placement.intent.fabric.nodes, node_pairs
        self._following: dict[PathState, list[PathState]] = {}

    def arcs(self, sources: list[PathState], destination: str, local: bool) -> list[tuple[PathState, PathState]]:
        """The arcs on allowed paths from the sources to the destination. `local` traffic stays in its region."""
        region = self._nodes[destination].region
        before: dict[PathState, list[PathState]] = {source: [] for source in sources}
        queue, origins = list(sources), set(sources)
        for position in queue:
            if position.node == destination or not (position in origins or self._paths.carries_transit(position.node)):
                continue
            for following in self._next(position):
                if local and self._nodes[following.node].region not in (None, region):
                    continue
                if following.node != destination and not self._paths.carries_transit(following.node):
                    continue
                if following not in before:
                    before[following] = []
                    queue.append(following)
                before[following].append(position)
        useful = [position for position in before if position.node == destination]
        seen = set(useful)
        for position in useful:
            useful += [earlier for earlier in before[position] if earlier not in seen]
            seen.update(before[position])
        return [(earlier, position) for position in useful for earlier in before[position]]

    def _next(self, position: PathState) -> list[PathState]:
        if position not in self._following:
            positions = {
                following
                for following, _ in self._paths.next_states(position)
                if (position.node, following.node) in self._node_pairs
            }
            # Sorted, so that the solver breaks ties the same way in every run.
            self._following[position] = sorted(positions, key=str)
        return self._following[position]


MAX_VARIABLES = 500_000
MAX_UNLIKE_VARIABLES = 12_000
"""The limit on the variables that remain after symmetric ones have been merged."""
_NOTHING = 1e-4
"""A rate below this share of the largest supply counts as zero."""


class NoOptimum(Exception):
    """The optimum cannot be computed. The message says why."""


class Program:
    """The linear program. Rates are divided by the largest supply, to suit the solver's tolerances."""

    def __init__(self, commodities: Iterable[Commodity], capacities: Mapping[NodePair, float]) -> None:
        self._columns: list[tuple[str, NodePair]] = []
        self._rows: dict[object, int] = {}
        """One row limits the load of each node pair, and one conserves each commodity at each path state."""
        self._entries: list[tuple[int, int, float]] = []
        supplies: dict[object, float] = {}
        for number, commodity in enumerate(commodities):
            self._add(number, commodity, capacities)
            supplies.update(((number, position), rate) for position, rate in commodity.supplies.items())
        unit = max(supplies.values())
        self._supplied = np.array([supplies.get(row, 0.0) / unit for row in self._rows])
        self._is_link = np.array([row in capacities for row in self._rows])
        for node_pair in filter(self._rows.__contains__, capacities):
            self._enter(node_pair, len(self._columns), -capacities[node_pair] / unit)
        if not self._is_link.any():
            raise NoOptimum("no link on the allowed paths has a speed")

    def lowest_peak(self) -> float:
        return self._solve([0] * len(self._columns) + [1], inf)[-1]

    def least_use(self, avoided: Callable[[str, NodePair], bool], peak: float) -> dict[tuple[str, NodePair], float]:
        """Minimises the use of the avoided node pairs under this peak, and returns the rates that remain on them."""
        costs = [int(avoided(*column)) for column in self._columns]
        flows: dict[tuple[str, NodePair], float] = defaultdict(float)
        for column, cost, rate in zip(self._columns, costs, self._solve([*costs, 0], peak), strict=False):
            if cost and rate > _NOTHING:
                flows[column] += rate
        return flows

    def _add(self, number: int, commodity: Commodity, capacities: Mapping[NodePair, float]) -> None:
        if len(self._columns) + len(commodity.arcs) > MAX_VARIABLES:
            raise NoOptimum(f"the linear program would have more than {MAX_VARIABLES:,} variables")
        for column, (near, far) in enumerate(commodity.arcs, len(self._columns)):
            node_pair = near.node, far.node
            self._columns.append((commodity.destination, node_pair))
            self._enter((number, near), column, 1)
            if far.node != commodity.destination:
                self._enter((number, far), column, -1)
            if capacities[node_pair] < inf:
                self._enter(node_pair, column, 1)
        for position in commodity.supplies:
            if (number, position) not in self._rows:
                raise NoOptimum(
                    f"{position.node} reaches {commodity.destination} only by paths that policy does not allow"
                )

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


Colours = NDArray[np.intp]


def colours(matrix: Any, row_values: Sequence[Any], column_values: Sequence[Any]) -> tuple[Colours, Colours]:
    """Colours the rows and columns of a sparse matrix by symmetry, so that the program can be shrunk exactly.

    Rows or columns of one colour have the same coefficients towards every other colour, and agree in the given arrays.
    Averaging a solution over each colour keeps it feasible and as cheap, so one variable for each colour is enough. A
    fabric with a few faults is still mostly symmetric, so its program shrinks greatly.
    """
    random = np.random.default_rng(0)

    def hashed(values: Any) -> NDArray[np.uint64]:
        distinct, numbers = np.unique(values, return_inverse=True)
        return random.integers(2**64, size=len(distinct), dtype=np.uint64)[numbers] | np.uint64(1)

    # Sums of products of random 64-bit numbers stand for multisets of coefficient and colour.
    entries = type(matrix)((hashed(matrix.data), matrix.indices, matrix.indptr), shape=matrix.shape)
    rows, columns = (
        sum(hashed(np.round(np.asarray(each, float), 12)) for each in values) for values in (row_values, column_values)
    )
    known = 0
    while (count := len(np.unique(rows)) + len(np.unique(columns))) > known:
        known = count
        rows = hashed(rows) + entries @ hashed(columns)
        columns = hashed(columns) + entries.T @ hashed(rows)
    return np.unique(rows, return_inverse=True)[1], np.unique(columns, return_inverse=True)[1]


Routed = Mapping[str, set[NodePair]]
"""The node pairs that routing uses, by destination node."""

_SAME = 1 + 1e-6


def lowest_peak(placement: Placement, ports: UsablePorts) -> float:
    routed = placement.peak(placement.loads)
    capacities = _capacities(placement, ports)
    if routed <= max(placement.nic_peak, _peak_at_the_edge(placement, capacities)) * _SAME:
        return routed
    best = Program(commodities(placement, ports), capacities).lowest_peak()
    # Routing that leaves the allowed paths may beat them.
    return min(routed, max(best, placement.nic_peak))


def lowest_peak_by_weights(placement: Placement, routed: Routed) -> float:
    """Like `lowest_peak`, but using only the links that routing now uses for each destination."""
    ports = {
        node_pair: [port for port in each if port in placement.loads]
        for node_pair, each in usable_ports(placement).items()
    }
    narrowed = (
        each._replace(arcs=[arc for arc in each.arcs if (arc[0].node, arc[1].node) in routed[each.destination]])
        for each in commodities(placement, ports)
    )
    return max(Program(narrowed, _capacities(placement, ports)).lowest_peak(), placement.nic_peak)


def node_pairs_needed(placement: Placement, routed: Routed, peak: float) -> list[tuple[str, NodePair]]:
    """The unused node pairs that routing would need to reach this peak, by destination. The busiest come first."""
    ports = without_idle_backups(placement, usable_ports(placement))
    program = Program(commodities(placement, ports), _capacities(placement, ports))
    flows = program.least_use(lambda destination, node_pair: node_pair not in routed[destination], peak * _SAME)
    return sorted(flows, key=lambda key: -round(flows[key], 4))


def _capacities(placement: Placement, ports: Mapping[NodePair, Sequence[Port]]) -> dict[NodePair, float]:
    """A link without a speed is taken as unlimited, so that the optimum is never understated."""
    return {
        node_pair: sum(placement.speeds.get(port, float("inf")) for port in each) for node_pair, each in ports.items()
    }


def _peak_at_the_edge(placement: Placement, capacities: Mapping[NodePair, float]) -> float:
    """A lower bound on the peak: the links out of a source, or into a destination, filled evenly."""
    rates: dict[tuple[int, str], float] = defaultdict(float)
    room: dict[tuple[int, str], float] = defaultdict(float)
    for pair, rate in placement.rates.items():
        nodes = [placement.node_of[name] for name in pair]
        for end in enumerate(nodes) if nodes[0] != nodes[1] else ():
            rates[end] += rate
    for node_pair, capacity in capacities.items():
        for end in enumerate(node_pair):
            room[end] += capacity
    return max((rate / room[end] for end, rate in rates.items() if room[end]), default=0.0)
