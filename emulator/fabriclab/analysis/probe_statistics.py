"""Arithmetic on probe results: when a stream lost packets, and whether a count of flows can be due to chance.

The process that sends probes imports this, so it must stay quick to import.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import inf, log

# By Chernoff's bound, chance gets past this once in e^20, or 500 million, comparisons.
_SURPRISE_LIMIT = 20
_ROUNDING = 1e-9


def loss_windows(times: Sequence[int], arrived: Sequence[int], flows: int) -> tuple[tuple[int, int], ...]:
    """The periods in which some flow lost every packet that it sent. Packet `n` belongs to flow `n % flows`."""
    windows: list[tuple[int, int]] = []
    for start, end in sorted(
        run for flow in range(flows) for run in _lost_runs(times[flow::flows], arrived[flow::flows])
    ):
        if windows and start <= windows[-1][1]:
            windows[-1] = windows[-1][0], max(end, windows[-1][1])
        else:
            windows.append((start, end))
    return tuple(windows)


def _lost_runs(times: Sequence[int], arrived: Sequence[int]) -> Iterator[tuple[int, int]]:
    for delivered, run in groupby(range(len(times)), key=arrived.__getitem__):
        if not delivered:
            packets = list(run)
            yield times[packets[0]], times[packets[-1]]


def longest_gap(times: Sequence[int], flows: int) -> int:
    return max((later - earlier for earlier, later in zip(times, times[flows:], strict=False)), default=0)


def is_plausible(count: int, total: int, share: float) -> bool:
    """Whether `count` of `total` flows fits a chance of `share` each. A share of 0 or 1 admits no exception."""
    return _surprise(count, total, share) + _surprise(total - count, total, 1 - share) <= _SURPRISE_LIMIT


def _surprise(count: int, total: int, share: float) -> float:
    if count == 0:
        return 0.0
    return count * log(count / total / share) if share > _ROUNDING else inf
