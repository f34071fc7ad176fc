from itertools import product

from hypothesis import example, given, settings
from hypothesis import strategies as st

from fabriclab.analysis.lossless.cycles import Crossbar, knots, trimmed

SIDES = st.dictionaries(st.integers(0, 8), st.integers(1, 7), max_size=3)


def chain(*edges):
    return [({near: 1}, {far: 1}) for near, far in edges]


def distances(edges):
    """The length of the shortest walk of at least one edge between each two vertices, by Floyd and Warshall."""
    found = dict.fromkeys(edges, 1)
    for middle, near, far in product(range(9), repeat=3):
        if (near, middle) in found and (middle, far) in found:
            found[near, far] = min(found.get((near, far), 99), found[near, middle] + found[middle, far])
    return found


@settings(max_examples=200)
@given(st.lists(st.tuples(SIDES, SIDES), max_size=9))
@example(chain((1, 2), (2, 1), (2, 0), (0, 3), (3, 4), (4, 3)))
@example([({0: 1}, {1: 2}), ({1: 1}, {0: 1})])
def test_the_knots_are_those_of_brute_force(sides):
    edges = {(a, b) for come, go in sides for a, b in product(come, go) if come[a] & go[b]}
    walks = distances(edges)
    expected = {
        frozenset(other for other in range(9) if (vertex, other) in walks and (other, vertex) in walks)
        for vertex in range(9)
        if (vertex, vertex) in walks
    }
    crossbars = [Crossbar(*each) for each in sides]
    found = list(knots(crossbars))
    assert sorted(sorted(knot.vertices) for knot in found) == sorted(map(sorted, expected))
    assert bool(trimmed(crossbars)) == bool(expected)
    assert list(knots(crossbars[::-1])) == found
    for knot in found:
        first, *rest = knot.cycle
        assert set(zip(knot.cycle, [*rest, first], strict=True)) <= edges
        assert (first, len(knot.cycle)) == (min(knot.vertices), walks[first, first])
