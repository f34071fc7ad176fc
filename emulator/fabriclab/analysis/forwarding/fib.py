"""One node's route look-up, as Linux does it: rules in order, then the longest usable prefix in a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...model.kernel import LOCAL_TABLE, MAIN_TABLE, HopGroup, KernelState, RouteTable, Rule
from .prefixes import NO_PREFIX, Indexes, PrefixTree

DISCARD_TYPES = ("blackhole", "unreachable", "prohibit")
LOCAL_TYPES = ("local", "anycast")
_DEFAULT_TABLE = 253
_DEFAULT_RULES = {
    4: ((0, LOCAL_TABLE), (32766, MAIN_TABLE), (32767, _DEFAULT_TABLE)),
    6: ((0, LOCAL_TABLE), (32766, MAIN_TABLE)),
}
_NO_GROUP = -1


class FibEntry(NamedTuple):
    """The route that a look-up found. `prefix` is its number in the `PrefixTree`."""

    prefix: int
    group: HopGroup


class Fib:
    def __init__(self, tree: PrefixTree, kernel: KernelState) -> None:
        self._tree = tree
        self._groups: list[HopGroup] = []
        self._tables = {number: self._load(table) for number, table in kernel.tables.items()}
        self._steps = {family: _steps(family, kernel.rules) for family in (4, 6)}

    def replace(self, table: int, prefix: str, groups: Sequence[HopGroup]) -> None:
        """Give a prefix other routes, or none."""
        if table not in self._tables:
            self._tables[table] = self._load(RouteTable())
        usable = [group for group in groups if is_usable(group)]
        self._tables[table][self._tree.number_of[prefix]] = len(self._groups) if usable else _NO_GROUP
        self._groups += sorted(usable, key=lambda group: group.metric)[:1]

    def look_up(self, number: int, incoming: str, selectors: frozenset[str]) -> FibEntry | Rule | None:
        """The route for an address class, or the rule that ends the search because it discards or is not modelled."""
        for rule, tables in self._steps[self._tree.families[number]]:
            matches = (
                (rule.source is None or rule.source in selectors)
                and (rule.incoming is None or rule.incoming == incoming)
                and (rule.destination is None or number in self._within(rule.destination))
            )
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

    def signatures(self, family: int, classes: Indexes) -> Indexes:
        """A number for each address class. Classes with equal numbers are sure to be forwarded alike by this node."""
        signatures = np.zeros(len(classes), np.intp)
        for rule, tables in self._steps[family]:
            # A reverse path is looked up from the packet's destination.
            for prefix in filter(None, (rule.destination, rule.source)):
                inside = self._within(prefix)
                signatures = signatures * 2 + ((classes >= inside.start) & (classes < inside.stop))
            if any(table in self._tables for table in tables):
                labels = self._labels(tables, classes)
                signatures = signatures * (int(labels.max()) + 1) + labels
            if signatures.max() > 2**31:
                signatures = np.unique(signatures, return_inverse=True)[1]
        return signatures

    def _labels(self, tables: tuple[int, ...], classes: Indexes) -> Indexes:
        """Labels each class by its next-hop group, by its prefix for a discard route, and otherwise by itself."""
        groups = np.full(len(self._tree), _NO_GROUP)
        for table in reversed(tables):
            if table in self._tables:
                groups = np.where(self._tables[table] == _NO_GROUP, groups, self._tables[table])
        matches = self._tree.longest_matches(groups != _NO_GROUP)[classes]
        matched = np.where(matches == NO_PREFIX, _NO_GROUP, groups[matches])
        # The last entry of each is the one that _NO_GROUP picks.
        by_group = np.array([*map(_through_gateways, self._groups), True])[matched]
        by_prefix = np.array([*(group.type in DISCARD_TYPES for group in self._groups), False])[matched]
        return np.where(by_group, 3 * (matched + 1), np.where(by_prefix, 3 * matches + 1, 3 * classes + 2))

    def _longest_match(self, tables: tuple[int, ...], number: int) -> FibEntry | None:
        while number != NO_PREFIX:
            for table in tables:
                if table in self._tables and (group := self._tables[table].item(number)) != _NO_GROUP:
                    return FibEntry(number, self._groups[group])
            number = self._tree.parents[number]
        return None

    def _within(self, prefix: str) -> range:
        return self._tree.within(self._tree.number_of[prefix])

    def _load(self, table: RouteTable) -> np.ndarray[tuple[int], np.dtype[np.int32]]:
        """For each prefix of the tree, the group of its usable route with the lowest metric."""
        size = len(table.prefixes)
        numbers = np.fromiter(map(self._tree.number_of.__getitem__, table.prefixes), np.intp, size)
        groups = np.fromiter(table.group_indexes, np.intp, size)
        ranked = sorted(filter(is_usable, table.groups), key=lambda group: group.metric)
        rank_of = {id(group): len(self._groups) + rank for rank, group in enumerate(ranked)}
        self._groups += ranked
        unusable = len(self._groups)
        ranks = np.array([rank_of.get(id(group), unusable) for group in table.groups], np.int32)
        column = np.full(len(self._tree), unusable, np.int32)
        np.minimum.at(column, numbers, ranks[groups])
        column[column == unusable] = _NO_GROUP
        return column


def is_usable(group: HopGroup) -> bool:
    """Linux passes over a route whose hops are all dead, to the next metric or a shorter prefix."""
    return group.type != "unicast" or not group.hops or any(not hop.dead for hop in group.hops)


def _through_gateways(group: HopGroup) -> bool:
    return group.type == "unicast" and all(hop.gateway for hop in group.hops)


def _steps(family: int, recorded: Sequence[Rule]) -> list[tuple[Rule, tuple[int, ...]]]:
    """Each policy rule in order, with the tables that it searches together."""
    defaults = [Rule(family, priority, table=table) for priority, table in _DEFAULT_RULES[family]]
    rules = sorted((rule for rule in recorded if rule.family == family), key=lambda rule: rule.priority) or defaults
    if family == 4 and rules == defaults:
        # Until a rule is added, IPv4 keeps both in one trie, where a longer route beats a local one.
        return [(rules[1], (LOCAL_TABLE, MAIN_TABLE)), (rules[2], (_DEFAULT_TABLE,))]
    # `oif` matches only the packets of a socket that is bound to the interface, and `l3mdev` only those in a VRF.
    rules = [rule for rule in rules if rule.inverted or {"oif", "l3mdev"}.isdisjoint(rule.other_selectors)]
    return [(rule, () if rule.table is None else (rule.table,)) for rule in rules]
