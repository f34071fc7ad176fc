"""Phrases that findings, reports and progress lines share."""

from collections.abc import Iterable

from .reduction import Reduction


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[object], limit: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 5 more`, without repeats."""
    words = list(dict.fromkeys(map(str, names)))
    if len(words) > limit + 1:
        words[limit:] = [f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def percent(share: float) -> str:
    """Never 0% for something, nor 100% for less than all."""
    if 0.9995 <= share < 1 - 1e-9:
        return "over 99.9%"
    return "under 0.1%" if 0 < share < 0.001 else f"{share * 100:.1f}".removesuffix(".0") + "%"


def coverage(reduction: Reduction) -> str:
    total = reduction.real_routers + len(reduction.stand_in_for)
    bundled = ", with their parallel links bundled" if total == reduction.real_routers else ""
    return f"{reduction.real_routers:,} of {counted(total, 'router')} were real{bundled}"
