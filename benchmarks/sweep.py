"""All 84 single link and node failures of 16 leaves and 4 spines, as whole commands."""

from collections.abc import Iterator

from .measuring import Row, bare, leaf_spine, timed


def rows() -> Iterator[Row]:
    with leaf_spine() as lab:
        yield Row("84 failures, with symmetry", timed("sweep", lab), "s", "bare", bare().seconds, 5)
        yield Row("84 failures, no symmetry", timed("sweep", lab, "--no-symmetry"), "s", "bare", bare().seconds, 30)
