"""FRR's link-bandwidth arithmetic: how it turns bandwidths into weights, and where it overflows.

Bandwidths are in bits a second.
"""

import re
from collections.abc import Sequence
from math import floor, isclose

LIMIT = 8 * 2**32
"""FRR keeps a bandwidth in 32 bits of bytes a second: 34.36 Gb/s."""

# The community is a 32-bit float, rounded again by each router that sums.
_FLOAT_ERROR = 2e-6
_ONE_BYTE = 8


def same_bandwidth(first: float, second: float) -> bool:
    return isclose(first, second, rel_tol=_FLOAT_ERROR, abs_tol=_ONE_BYTE)


def overflowed(sent: float, received: int) -> bool:
    """Whether `received` is what 32 bits leave of `sent`: wrapped, capped, or capped and then read as zero."""
    error = sent * _FLOAT_ERROR
    if sent + error < LIMIT or abs(sent - received) <= error:
        return False
    return any(abs(received - remains) <= error for remains in (sent % LIMIT, LIMIT, 0))


def weights_fit(weights: Sequence[int], bandwidths: Sequence[float], frr_version: str) -> bool:
    """Whether these are the weights that this FRR gives to these bandwidths, or their exact ratio."""
    if not any(bandwidths):
        return len(set(weights)) <= 1
    pairs = list(zip(weights, bandwidths, strict=True))
    exact = all(
        isclose(weight / sum(weights), bandwidth / sum(bandwidths), rel_tol=_FLOAT_ERROR) for weight, bandwidth in pairs
    )
    return exact or any(
        all(_rounds_to(weight, bandwidth * factor) for weight, bandwidth in pairs)
        for factor in _weight_factors(bandwidths, frr_version)
    )


def _rounds_to(weight: int, ideal: float) -> bool:
    return max(1, floor(ideal * (1 - _FLOAT_ERROR))) <= weight <= max(1, floor(ideal * (1 + _FLOAT_ERROR)))


def _weight_factors(bandwidths: Sequence[float], frr_version: str) -> list[float]:
    """Before 10.0 weights are percentages. Since then the widest path gets a top weight that varies by release."""
    percent, widest = 100 / sum(bandwidths), max(bandwidths)
    match = re.search(r"(\d+)\.(\d+)", frr_version)
    if not match:
        return [percent, 254 / widest, 255 / widest]
    release = int(match[1]), int(match[2])
    if release < (10, 0):
        return [percent]
    if release < (10, 2):
        return [255 / widest]
    if release < (10, 5):
        return [254 / widest]
    return [255 / widest, 0xFFFF / widest]  # the latter with zebra's 16-bit weights
