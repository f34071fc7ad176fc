"""Who is declared isolated from whom, once the lab's endpoints and tenants are known."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import permutations

from ...model.fabric import NodeKind
from ...model.intent import ALL_TENANTS, Endpoint, Intent


class Separation:
    def __init__(self, intent: Intent, endpoints: Sequence[Endpoint]) -> None:
        self.tenants: dict[str, dict[str, None]] = defaultdict(dict)
        """For each tenant, those that it must not reach."""
        self.endpoints: dict[str, dict[str, None]] = defaultdict(dict)
        """The same for each endpoint that is isolated by name."""
        self.unknown: dict[str, None] = {}
        """The names that fit nothing."""
        self.too_few = False
        """Whether all tenants are to be isolated, and there is only one."""
        self._members: dict[str, list[str]] = defaultdict(list)
        self._named: dict[str, list[str]] = {each.injector: [each.injector] for each in intent.announcements}
        self._at: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._read(intent, endpoints)
        for pair in intent.isolated:
            self._separate(*map(self._endpoints_called, pair))
        for group in intent.isolated_tenants:
            names = list(self._members) if ALL_TENANTS in group else group
            self.too_few |= len(names) < 2
            for first, second in permutations(names, 2):
                if first in self._members and second in self._members:
                    self.tenants[first][second] = None
                else:
                    self._separate(
                        *(self._members.get(name) or self._endpoints_called(name) for name in (first, second))
                    )

    def holds(self, tenant: str, other: str) -> bool:
        return other in self.tenants.get(tenant, ())

    def holds_between(self, first: tuple[str, str], second: tuple[str, str]) -> bool:
        """Whether some endpoints of two nodes are isolated by name. Each is given as a node and a tenant."""
        return any(other in self.endpoints.get(name, ()) for name in self._at[first] for other in self._at[second])

    def from_all(self, owners: Iterable[str]) -> list[str]:
        """The endpoints that are isolated from every one of these."""
        first, *others = (self.endpoints.get(name, {}) for name in owners)
        return [name for name in first if all(name in each for each in others)]

    def _read(self, intent: Intent, endpoints: Sequence[Endpoint]) -> None:
        at_node = defaultdict(list)
        for each in endpoints:
            self._members[each.tenant].append(each.name)
            self._at[each.node, each.tenant].append(each.name)
            self._named[each.name] = [each.name]
            at_node[each.node].append(each.name)
        # A host's name stands for it in each of its tenants. A router's stands for its default VRF, if that has any.
        for node, names in at_node.items() if intent.endpoints is None else ():
            if intent.fabric.nodes[node].kind is NodeKind.HOST or node not in self._named:
                self._named[node] = names

    def _endpoints_called(self, name: str) -> list[str]:
        if name not in self._named:
            self.unknown[name] = None
        return self._named.get(name, [])

    def _separate(self, firsts: list[str], seconds: list[str]) -> None:
        for first in firsts:
            for second in seconds:
                if first != second:
                    self.endpoints[first][second] = self.endpoints[second][first] = None
