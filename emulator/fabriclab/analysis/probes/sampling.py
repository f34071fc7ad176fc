"""Whether a count of flows can be put down to chance."""

from math import inf, log

# By Chernoff's bound, chance gets past this once in e^20, or 500 million, comparisons.
_SURPRISE_LIMIT = 20
_ROUNDING = 1e-9


def is_plausible(count: int, total: int, share: float) -> bool:
    """Whether `count` of `total` flows fits a chance of `share` each. A share of 0 or 1 admits no exception."""
    return _surprise(count, total, share) + _surprise(total - count, total, 1 - share) <= _SURPRISE_LIMIT


def _surprise(count: int, total: int, share: float) -> float:
    if count == 0:
        return 0.0
    return count * log(count / total / share) if share > _ROUNDING else inf
