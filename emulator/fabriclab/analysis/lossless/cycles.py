"""Finds the cycles in a graph whose edges are too many to list.

A switch with n ports has n * n turns. The graph is therefore given as crossbars: each has the destinations that every
vertex brings and those that every vertex takes away, as bits. One vertex leads to another if some crossbar has a bit
that the first brings and the second takes. A pass over the graph then costs as much as the ports, and not the turns.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Generic, TypeVar

V = TypeVar("V", bound=Hashable)


@dataclass(eq=False)
class Crossbar(Generic[V]):
    arriving: dict[V, int]
    leaving: dict[V, int]


@dataclass(frozen=True)
class Knot(Generic[V]):
    """Vertices that all lead to each other: a strongly connected component that has a cycle."""

    vertices: frozenset[V]
    cycle: tuple[V, ...]
    """One of the shortest cycles through its least vertex. Each leads to the next, and the last to the first."""


def knots(crossbars: Sequence[Crossbar[V]]) -> Iterator[Knot[V]]:
    """Every knot. The vertices must be sortable, and the order of the crossbars changes no knot."""
    while crossbars := trimmed(crossbars):
        forward = _Search(crossbars)
        backward = _Search([Crossbar(each.leaving, each.arriving) for each in crossbars])
        start = _sorted(vertex for each in crossbars for vertex in each.arriving)[0]
        ahead = forward.parents(start)
        # A vertex on the way from one knot to another survives trimming, but is in neither.
        members = {start} | (ahead.keys() & backward.parents(start).keys())
        if start in ahead:
            cycle = [ahead[start]]
            while cycle[-1] != start:
                cycle.append(ahead[cycle[-1]])
            yield Knot(frozenset(members), tuple(reversed(cycle)))
        crossbars = _among(crossbars, {vertex for each in crossbars for vertex in each.arriving} - members)


def trimmed(crossbars: Sequence[Crossbar[V]]) -> Sequence[Crossbar[V]]:
    """Keeps removing each vertex that nothing leads to, or that leads nowhere. Only a cycle leaves anything."""
    size = None
    while True:
        fed: set[V] = set()
        feeding: set[V] = set()
        for each in crossbars:
            brought, taken = reduce(or_, each.arriving.values(), 0), reduce(or_, each.leaving.values(), 0)
            fed.update([vertex for vertex, bits in each.leaving.items() if bits & brought])
            feeding.update([vertex for vertex, bits in each.arriving.items() if bits & taken])
        left = fed & feeding
        if not left:
            return []
        if len(left) == size:
            return crossbars
        crossbars, size = _among(crossbars, left), len(left)


def _among(crossbars: Iterable[Crossbar[V]], vertices: Container[V]) -> list[Crossbar[V]]:
    def kept(side: dict[V, int]) -> dict[V, int]:
        return {vertex: bits for vertex, bits in side.items() if vertex in vertices}

    return [
        Crossbar(arriving, leaving)
        for each in crossbars
        if (arriving := kept(each.arriving)) and (leaving := kept(each.leaving))
    ]


def _sorted(vertices: Iterable[V]) -> list[V]:
    return sorted(vertices)  # type: ignore[type-var]


class _Search(Generic[V]):
    def __init__(self, crossbars: Iterable[Crossbar[V]]) -> None:
        self._into: dict[V, list[Crossbar[V]]] = defaultdict(list)
        for each in crossbars:
            for vertex in each.arriving:
                self._into[vertex].append(each)

    def parents(self, start: V) -> dict[V, V]:
        """Each vertex that `start` leads to in one step or more, with the one before it on a shortest way."""
        parents: dict[V, V] = {}
        followed: dict[Crossbar[V], int] = defaultdict(int)
        queue = [start]
        for vertex in queue:
            found: set[V] = set()
            for each in self._into[vertex]:
                if new := each.arriving[vertex] & ~followed[each]:
                    followed[each] |= new
                    found.update(
                        onward for onward, bits in each.leaving.items() if bits & new and onward not in parents
                    )
            parents.update(dict.fromkeys(found, vertex))
            queue += _sorted(found)
        return parents
