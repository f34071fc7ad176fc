"""One node's route look-up, as Linux does it: rules in order, then the longest usable prefix in a table."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from itertools import count, repeat
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...model.kernel import LOCAL_TABLE, MAIN_TABLE, HopGroup, KernelState, RouteTable, Rule
from .prefixes import NO_PREFIX, Indexes, PrefixTree, Subtree, combined

DISCARD_TYPES = ("blackhole", "unreachable", "prohibit")
LOCAL_TYPES = ("local", "anycast")
_DEFAULT_TABLE = 253
_DEFAULT_RULES = {
    4: ((0, LOCAL_TABLE), (32766, MAIN_TABLE), (32767, _DEFAULT_TABLE)),
    6: ((0, LOCAL_TABLE), (32766, MAIN_TABLE)),
}
_IN_A_VRF = "l3mdev"
_NO_GROUP = -1
_SPARSE = 32
"""Prefixes that are fewer than the tree's by this factor, as one tenant's are, are handled one by one."""


class FibEntry(NamedTuple):
    """The route that a look-up found. `prefix` is its number in the `PrefixTree`."""

    prefix: int
    group: HopGroup


class Slot(NamedTuple):
    """What one table holds for one prefix, by their numbers."""

    table: int
    prefix: int
    group: int


class _SparseColumn(dict[int, int]):
    """A column that holds only the prefixes with a route."""

    def item(self, number: int) -> int:
        return self.get(number, _NO_GROUP)


_Column = NDArray[np.int32] | _SparseColumn
"""For each prefix of the tree, the group of its usable route with the lowest metric."""

_Step = tuple[Rule, tuple[int, ...]]
"""A policy rule, with the tables that it searches together."""


class Fib:
    def __init__(self, tree: PrefixTree, kernel: KernelState) -> None:
        self._tree, self._rules = tree, kernel.rules
        self.vrfs = dict(kernel.vrfs)
        self._groups: list[HopGroup] = []
        self._tables = {number: self._load(table) for number, table in kernel.tables.items()}
        self._steps: dict[tuple[int, str], list[_Step]] = {}

    def replace(self, table: int, prefix: str, groups: Sequence[HopGroup]) -> Slot:
        """Give a prefix other routes, or none. Returns what it had, for `swap`."""
        if table not in self._tables:
            self._tables[table] = _SparseColumn()
        usable = [group for group in groups if is_usable(group)]
        slot = Slot(table, self._tree.number_of[prefix], len(self._groups) if usable else _NO_GROUP)
        self._groups += sorted(usable, key=lambda group: group.metric)[:1]
        return self.swap(slot)

    def swap(self, slot: Slot) -> Slot:
        """Put back a route that this table once had. Returns the one that it displaces."""
        column = self._tables[slot.table]
        displaced = Slot(slot.table, slot.prefix, column.item(slot.prefix))
        column[slot.prefix] = slot.group
        return displaced

    def add_vrf(self, name: str, table: int) -> None:
        if self.vrfs.get(name) != table:
            self.vrfs[name] = table
            self._steps.clear()

    def look_up(self, number: int, incoming: str, sources: frozenset[str], vrf: str = "") -> FibEntry | Rule | None:
        """The route for an address class, or the rule that ends the search because it discards or is not modelled."""
        for rule, tables in self.steps_of(self._tree.families[number], vrf):
            matches = (rule.source is None or rule.source in sources) and (
                rule.destination is None or number in self._within(rule.destination)
            )
            if rule.incoming is not None:
                if matches and vrf and (rule.incoming == vrf or (rule.incoming == incoming and rule.family == 6)):
                    # Which of the two names matches there depends on the release of Linux.
                    return replace(rule, other_selectors=("the incoming interface in a VRF",))
                matches &= rule.incoming == incoming
            if matches and rule.other_selectors:
                return rule
            if matches == rule.inverted or rule.action == "nop":
                continue
            if rule.action != "lookup" or rule.other_selectors:
                return rule
            route = self._longest_match(tables, number)
            if route and route.group.type != "throw":
                return route
        return None

    def signatures(self, family: int, classes: Indexes, vrf: str = "") -> Indexes:
        """A number for each address class. Classes with equal numbers are sure to be forwarded alike by this node."""
        signatures = np.zeros(len(classes), np.intp)
        for rule, tables in self.steps_of(family, vrf):
            # A reverse path is looked up from the packet's destination.
            for prefix in filter(None, (rule.destination, rule.source)):
                inside = self._within(prefix)
                signatures = signatures * 2 + ((classes >= inside.start) & (classes < inside.stop))
            if any(table in self._tables for table in tables):
                signatures = combined(signatures, self._labels(tables, classes))
        return signatures

    def groups_for(self, family: int, classes: Indexes, vrf: str) -> tuple[list[HopGroup | None], Indexes] | None:
        """The distinct groups of the routes that some classes match, and the place of each class's among them.

        None if a policy rule does more than to name a table.
        """
        found = np.full(len(classes), _NO_GROUP)
        for rule, tables in self.steps_of(family, vrf):
            narrowed = rule.source or rule.destination or rule.incoming or rule.other_selectors
            if narrowed or rule.inverted or rule.action != "lookup":
                return None
            if any(self._may_match(table, classes) for table in tables):
                found = np.where(found == _NO_GROUP, self._matches(tables, classes)[1], found)
                if found.min() != _NO_GROUP:
                    break
        return self._distinct(found)

    def _may_match(self, table: int, classes: Indexes) -> bool:
        column = self._tables.get(table)
        if isinstance(column, _SparseColumn):
            return not column.keys().isdisjoint(self._tree.around(classes).numbers)
        return column is not None

    def _labels(self, tables: tuple[int, ...], classes: Indexes) -> Indexes:
        """Labels each class by its next-hop group, by its prefix for a discard route, and otherwise by itself."""
        matches, matched = self._matches(tables, classes)
        if len(self._groups) > len(classes):
            groups, places = self._distinct(matched)
        else:
            groups, places = [*self._groups, None], matched
        labels: Indexes = 3 * (matched + 1)
        rest = np.flatnonzero(np.array([bool(group and not self._is_shared(group)) for group in groups])[places])
        by_prefix = np.array([bool(group and group.type in DISCARD_TYPES) for group in groups])[places[rest]]
        labels[rest] = np.where(by_prefix, 3 * matches[rest] + 1, 3 * classes[rest] + 2)
        return labels

    def _distinct(self, matched: Indexes) -> tuple[list[HopGroup | None], Indexes]:
        used, places = np.unique(matched, return_inverse=True)
        return [None if index == _NO_GROUP else self._groups[index] for index in used.tolist()], places

    def _matches(self, tables: tuple[int, ...], classes: Indexes) -> tuple[Indexes, Indexes]:
        """For each class, a label of the longest prefix that has a route in these tables, and that route's group."""
        tree = self._tree.around(classes) if len(classes) * _SPARSE < len(self._tree) else self._tree
        groups = np.full(len(tree), _NO_GROUP)
        for column in (self._tables[table] for table in reversed(tables) if table in self._tables):
            own = _cut(column, tree) if isinstance(tree, Subtree) else _dense(column, len(tree))
            groups = np.where(own == _NO_GROUP, groups, own)
        matches = tree.longest_matches(groups != _NO_GROUP)[tree.places if isinstance(tree, Subtree) else classes]
        return matches, np.where(matches == NO_PREFIX, _NO_GROUP, groups[matches])

    def _is_shared(self, group: HopGroup) -> bool:
        """Whether a route does the same with all of its addresses."""
        return group.type == "unicast" and all(hop.gateway and hop.interface not in self.vrfs for hop in group.hops)

    def _longest_match(self, tables: tuple[int, ...], number: int) -> FibEntry | None:
        columns = [self._tables[table] for table in tables if table in self._tables]
        while number != NO_PREFIX:
            for column in columns:
                if (group := column.item(number)) != _NO_GROUP:
                    return FibEntry(number, self._groups[group])
            number = self._tree.parents[number]
        return None

    def _within(self, prefix: str) -> range:
        return self._tree.within(self._tree.number_of[prefix])

    def steps_of(self, family: int, vrf: str) -> list[_Step]:
        if (steps := self._steps.get((family, vrf))) is None:
            steps = self._steps[family, vrf] = _steps(family, self._rules, self.vrfs.get(vrf))
        return steps

    def _load(self, table: RouteTable) -> _Column:
        size, numbers = len(table.prefixes), map(self._tree.number_of.__getitem__, table.prefixes)
        ranked = sorted(filter(is_usable, table.groups), key=attrgetter("metric"))
        rank_of = dict(zip(map(id, ranked), count(len(self._groups))))
        self._groups += ranked
        unusable = len(self._groups)
        ranks = list(map(rank_of.get, map(id, table.groups), repeat(unusable)))
        if size * _SPARSE < len(self._tree):
            routes = sorted(zip(map(ranks.__getitem__, table.group_indexes), numbers, strict=True), reverse=True)
            return _SparseColumn({number: rank for rank, number in routes if rank != unusable})
        column = np.full(len(self._tree), unusable, np.int32)
        groups = np.array(ranks, np.int32)[np.frombuffer(array("i", table.group_indexes), np.intc)]
        np.minimum.at(column, self._tree.numbers_of(table.prefixes), groups)
        column[column == unusable] = _NO_GROUP
        return column


def _cut(column: _Column, tree: Subtree) -> NDArray[np.int32]:
    if isinstance(column, _SparseColumn):
        return np.fromiter(map(column.get, tree.numbers, repeat(_NO_GROUP)), np.int32, len(tree))
    return column[tree.numbers]


def _dense(column: _Column, size: int) -> NDArray[np.int32]:
    if not isinstance(column, _SparseColumn):
        return column
    dense = np.full(size, _NO_GROUP, np.int32)
    dense[list(column)] = list(column.values())
    return dense


def is_usable(group: HopGroup) -> bool:
    """Linux passes over a route whose hops are all dead, to the next metric or a shorter prefix."""
    hops = group.hops
    return not hops or not hops[0].dead or group.type != "unicast" or any(not hop.dead for hop in hops)


def _steps(family: int, recorded: Sequence[Rule], vrf_table: int | None) -> list[_Step]:
    """The rules in order, for the packets of one VRF. A look-up that fails in a VRF goes on to the main table."""
    defaults = [Rule(family, priority, table=table) for priority, table in _DEFAULT_RULES[family]]
    rules = sorted((rule for rule in recorded if rule.family == family), key=lambda rule: rule.priority) or defaults
    if family == 4 and rules == defaults:
        # Until a rule is added, IPv4 keeps both in one trie, where a longer route beats a local one.
        return [(rules[1], (LOCAL_TABLE, MAIN_TABLE)), (rules[2], (_DEFAULT_TABLE,))]
    if vrf_table is None:
        # `oif` matches only the packets of a socket that is bound to an interface or a VRF.
        rules = [rule for rule in rules if rule.inverted or {"oif", _IN_A_VRF}.isdisjoint(rule.other_selectors)]
    else:
        rules = [
            replace(rule, table=vrf_table, other_selectors=()) if rule.other_selectors == (_IN_A_VRF,) else rule
            for rule in rules
        ]
    return [(rule, () if rule.table is None else (rule.table,)) for rule in rules]
