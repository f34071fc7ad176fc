"""When a stream of probes was losing packets. Packet `n` belongs to flow `n % flows`."""

from collections.abc import Iterator, Sequence
from itertools import groupby


def loss_windows(times: Sequence[int], arrived: Sequence[int], flows: int) -> tuple[tuple[int, int], ...]:
    """The periods in which some flow lost every packet that it sent."""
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
    for fate, run in groupby(range(len(times)), key=arrived.__getitem__):
        if not fate:
            packets = list(run)
            yield times[packets[0]], times[packets[-1]]


def longest_gap(times: Sequence[int], flows: int) -> int:
    return max((later - earlier for earlier, later in zip(times, times[flows:], strict=False)), default=0)
