"""Whether two sets of kernel weights stand for the same shares."""

from collections.abc import Sequence
from fractions import Fraction

_PERCENT = 100
_WIDEST = 254


def same_shares(first: Sequence[int], second: Sequence[int], rounded: bool) -> bool:
    """With `rounded`: whether some set of bandwidths gives both, as each FRR release rounds down to its own scale."""
    if _shares(first) == _shares(second):
        return True
    pairs = list(zip(_before_rounding(first), _before_rounding(second), strict=True))
    least = max(theirs[0] / ours[1] for ours, theirs in pairs)
    return rounded and all(least * ours[0] <= theirs[1] for ours, theirs in pairs)


def shares_text(via: dict[str, int]) -> str:
    total = sum(via.values())
    return ", ".join(f"{hop} {weight / total * 100:.3g}%" for hop, weight in via.items())


def _shares(weights: Sequence[int]) -> list[Fraction]:
    return [Fraction(weight, sum(weights)) for weight in weights]


def _before_rounding(weights: Sequence[int]) -> list[tuple[Fraction, Fraction]]:
    """The least and the most that each weight can stand for. FRR gives no path less than 1."""
    if len(set(weights)) == 1:
        weights = [max(1, _PERCENT // len(weights))] * len(weights)
    elif max(weights) < _WIDEST and abs(sum(weights) - _PERCENT) > len(weights):
        return [(Fraction(weight), Fraction(weight)) for weight in weights]  # on neither of FRR's scales
    return [(Fraction(weight if weight > 1 else 0), Fraction(weight + 1)) for weight in weights]
