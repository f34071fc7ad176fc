"""The commands that must feel instant."""

from collections.abc import Iterator
from statistics import median

from .measuring import Row, deployed, leaf_spine, timed

LIMIT_S = 0.3
REPEATS = 9


def rows() -> Iterator[Row]:
    yield Row("fabriclab --help", median(timed("--help") for _ in range(REPEATS)), "s", "limit", LIMIT_S)
    with leaf_spine(2, 2) as lab, deployed(lab):
        seconds = median(timed("exec", lab, "leaf1", "--", "true") for _ in range(REPEATS))
    yield Row("fabriclab exec", seconds, "s", "limit", LIMIT_S)
