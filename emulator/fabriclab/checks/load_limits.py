"""The three limits on load."""

from collections.abc import Iterator

from ..common.units import rounded_speed
from ..model.load import LinkLoad, Load, LoadLimits
from ..model.result import Finding, Severity

_ROUNDING = 1e-6
_WORTH_A_WARNING = 0.9
"""Without a limit, a share of the optimum below this is still pointed out."""


def limit_findings(load: Load, limits: LoadLimits, baseline_throughput: float | None) -> Iterator[Finding]:
    busiest = load.links[0]
    if limits.max_utilisation is not None and busiest.utilisation > limits.max_utilisation + _ROUNDING:
        yield _overloaded(load, busiest, limits.max_utilisation)
    if limits.min_bandwidth:
        yield from _bandwidth(load, busiest, limits.min_bandwidth, baseline_throughput)
    yield from _optimum(load, limits.min_of_optimum)


def _overloaded(load: Load, busiest: LinkLoad, limit: float) -> Finding:
    over = sum(link.utilisation > limit + _ROUNDING for link in load.links)
    return Finding(
        "overloaded",
        Severity.FAILURE,
        _ends(busiest),
        f"{busiest} is offered {rounded_speed(busiest.load)}, {busiest.utilisation:.1%} of its speed, "
        f"and the limit is {limit:.1%}" + (f"; {over} links are over it" if over > 1 else ""),
        cause=_causes(load),
        advice=_advice(load) or f"offer at most {rounded_speed(load.throughput * limit)} in all, or add capacity",
    )


def _bandwidth(load: Load, busiest: LinkLoad, limit: float, baseline: float | None) -> Iterator[Finding]:
    if limit <= 1 and not baseline:
        yield _unjudged("min_bandwidth", "the traffic did not all arrive at the baseline")
        return
    least = limit * baseline if limit <= 1 and baseline else limit
    if load.throughput < least * (1 - _ROUNDING):
        share = f" ({limit:.1%} of the baseline's)" if limit <= 1 else ""
        yield Finding(
            "too-little-bandwidth",
            Severity.FAILURE,
            _ends(busiest),
            f"{rounded_speed(load.throughput)} fits before {busiest} is full, and {rounded_speed(least)} must{share}",
            cause=_causes(load),
            advice=_advice(load) or "add capacity there",
        )


def _optimum(load: Load, limit: float | None) -> Iterator[Finding]:
    if not (load.optimum and load.of_optimum):
        if limit:
            yield _unjudged("min_of_optimum", load.no_optimum)
    elif load.of_optimum < (_WORTH_A_WARNING if limit is None else limit) - _ROUNDING:
        yield Finding(
            "below-optimum",
            Severity.WARNING if limit is None else Severity.FAILURE,
            tuple(dict.fromkeys(each.node for each in load.shortfalls)) or _ends(load.links[0]),
            f"routing carries {rounded_speed(load.throughput)}, {load.of_optimum:.1%} of the "
            f"{rounded_speed(load.optimum)} that the surviving links could"
            + ("" if limit is None else f", and must carry {limit:.1%}"),
            cause=_causes(load),
            advice=_advice(load),
        )


def _unjudged(key: str, reason: str | None) -> Finding:
    return Finding("load-unknown", Severity.ERROR, (), f"{key} cannot be judged", cause=reason)


def _ends(link: LinkLoad) -> tuple[str, ...]:
    return tuple(dict.fromkeys(link.ends))


def _causes(load: Load) -> str | None:
    return "; ".join(each.cause for each in load.shortfalls) or None


def _advice(load: Load) -> str | None:
    return "; ".join(each.advice for each in load.shortfalls) or None
