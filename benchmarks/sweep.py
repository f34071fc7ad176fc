"""All 84 single link and node failures of 16 leaves and 4 spines, as whole commands."""

from collections.abc import Iterator

from .measuring import Row, bare, leaf_spine, typical_seconds


def rows() -> Iterator[Row]:
    with leaf_spine() as lab:
        yield Row("84 failures, with symmetry", typical_seconds("sweep", lab), "s", "bare", bare().seconds, 5)
        whole = typical_seconds("sweep", lab, "--no-symmetry")
        yield Row("84 failures, no symmetry", whole, "s", "bare", bare().seconds, 30)
