"""Sorting things into groups, by joining those that belong together."""

from collections.abc import Hashable


class Groups:
    """Disjoint sets."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def of(self, member: Hashable) -> Hashable:
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = member = self._parents.get(parent, parent)
        return member

    def join(self, *members: Hashable) -> None:
        for member in members[:-1]:
            self._parents[self.of(member)] = self.of(members[-1])
