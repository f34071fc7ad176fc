"""Whole runs from start to verdict: a small lab, and a design of 100,000 GPUs in part. Each must pass."""

from collections.abc import Iterator

from .measuring import Row, bare, typical_seconds


def bag_rows() -> Iterator[Row]:
    yield Row("run bag", typical_seconds("run", "bag"), "s", "bare 16 x 4", bare().seconds, 4.5)


def prometheus_rows() -> Iterator[Row]:
    seconds = typical_seconds("run", "prometheus")
    yield Row("run prometheus", seconds, "s", "bare 248 x 4", bare(248).seconds, 5)
    yield Row("the same", seconds, "s", "limit", 600)
