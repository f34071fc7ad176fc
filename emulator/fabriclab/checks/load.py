"""`load`: the declared traffic arrives, and fits within the limits that the lab sets."""

from collections.abc import Iterator
from contextlib import suppress

from ..analysis.forwarding.flow import Reason
from ..analysis.forwarding.forwarding import Forwarding
from ..analysis.frr.bandwidth import Signalling
from ..analysis.load.figures import figures, place
from ..analysis.load.placement import Placement
from ..common.text import listed
from ..common.units import rounded_speed
from ..model.errors import InputError
from ..model.load import LinkLoad, Load, LoadLimits
from ..model.result import Finding, Severity
from . import registry
from .context import StepContext, Verdict

_CODES = (
    "overloaded", "too-little-bandwidth", "below-optimum", "below-ecmp", "traffic-lost", "traffic-cut-off",
    "load-unknown",
)  # fmt: skip
_ROUNDING = 1e-6
_WORTH_A_WARNING = 0.9
"""Without a limit, a share of the optimum below this is still pointed out."""


@registry.check("load", codes=_CODES)
def check(context: StepContext) -> Verdict:
    intent = context.intent
    if not intent.traffic.demands:
        return Verdict(0, "no traffic is declared")
    try:
        now = place(intent, context.forwarding, context.snapshot, context.baseline)
    except InputError as error:
        return _not_computed([error.cause], "name endpoints in `traffic`, or declare these under `endpoints`")
    if now.unknown:
        return _not_computed(list(now.unknown), "give every link a speed, and keep the traffic to what is modelled")
    first = now if context.is_baseline else _at_baseline(context)
    load = figures(now, first, Signalling(intent, context.snapshot, context.sessions))
    limits = context.record.step.load.over(intent.load)
    findings = [*_lost(now, load), *_cut_off(now, first, load, limits)]
    if load.throughput:
        whole_baseline = None if first.unknown or first.cut_off else first.throughput
        findings += _limit_findings(load, limits, whole_baseline)
    # If part of the traffic is cut off, the rest can still break a limit, but cannot make the check pass.
    return Verdict(0 if load.cut_off else len(now.rates), _summary(load), tuple(findings), load)


def _at_baseline(context: StepContext) -> Placement:
    if context.snapshot.conditions.altered:  # Then the step's own reference has the new cables' capacity.
        start = StepContext(context.recording, None, context.recording.baseline)
        with suppress(InputError):
            if start.intent.traffic.demands:
                return place(start.intent, start.forwarding, start.snapshot, start.snapshot)
    forwarding = Forwarding.of(context.intent, context.baseline, context.endpoints)
    return place(context.intent, forwarding, context.baseline, context.baseline)


def _not_computed(reasons: list[str], advice: str) -> Verdict:
    message = "the load of the declared traffic cannot be computed"
    return Verdict(0, message, (Finding("load-unknown", Severity.ERROR, (), message, (), listed(reasons), advice),))


def _lost(placement: Placement, load: Load) -> Iterator[Finding]:
    if placement.lost:
        nodes = tuple(
            dict.fromkeys(node for disposition in placement.lost for node in disposition.cycle or [disposition.node])
        )
        looping = all(disposition.reason is Reason.LOOPED for disposition in placement.lost)
        yield Finding(
            "traffic-lost",
            Severity.FAILURE,
            nodes,
            f"{rounded_speed(load.lost)} of {rounded_speed(load.offered)} {'loops' if looping else 'is lost'} "
            f"at {listed(nodes)}, so a synchronised step never ends",
            advice=f"see the findings of `{'loops' if looping else 'black-holes'}`",
            share=load.lost / load.offered,
        )


def _cut_off(placement: Placement, first: Placement, load: Load, limits: LoadLimits) -> Iterator[Finding]:
    """Traffic that a fault left without a path is not routing's failure. It is a warning unless it breaks a limit."""
    if not placement.cut_off:
        return
    always = any(pair in first.cut_off for pair in placement.cut_off)
    pairs = listed(f"{source} to {destination}" for source, destination in placement.cut_off)
    yield Finding(
        "traffic-cut-off",
        Severity.FAILURE if always or _breaks_limits(placement, limits) else Severity.WARNING,
        tuple(dict.fromkeys(placement.node_of[name] for pair in placement.cut_off for name in pair)),
        f"{rounded_speed(load.cut_off)} of {rounded_speed(load.offered)} has no path, and is left out of the figures",
        cause=f"no path is left from {pairs}",
        share=load.cut_off / load.offered,
    )


def _breaks_limits(placement: Placement, limits: LoadLimits) -> bool:
    """Racks without power need no bandwidth. Running racks that are cut off get none, which breaks any limit."""
    off = placement.forwarding.conditions.powered_off
    parted = any(all(placement.node_of[name] not in off for name in pair) for pair in placement.cut_off)
    if parted and (limits.min_bandwidth or limits.max_utilisation is not None):
        return True
    return not (placement.loads or placement.lost) and limits != LoadLimits()


def _summary(load: Load) -> str:
    if not load.throughput or not load.bottleneck:
        return "the traffic does not arrive"
    best = f"{load.of_optimum:.1%} of the optimum" if load.of_optimum else f"no optimum: {load.no_optimum}"
    if load.backup_would_help:
        best += f", {load.of_optimum_without_backup:.1%} of that without idle backup links"
    text = f"busiest link {load.bottleneck.utilisation:.0%}, {rounded_speed(load.throughput)} fits, {best}"
    return (
        f"{load.cut_off / load.offered:.0%} of the traffic is cut off; for the rest: {text}" if load.cut_off else text
    )


def _limit_findings(load: Load, limits: LoadLimits, baseline_throughput: float | None) -> Iterator[Finding]:
    busiest = load.links[0]
    if limits.max_utilisation is not None and busiest.utilisation > limits.max_utilisation + _ROUNDING:
        yield _overloaded(load, busiest, limits.max_utilisation)
    if limits.min_bandwidth:
        yield from _bandwidth(load, busiest, limits.min_bandwidth, baseline_throughput)
    yield from _optimum(load, limits.min_of_optimum)
    if load.is_below_ecmp:
        message = f"routing carries {rounded_speed(load.throughput)}, and {_by_ecmp(load)}"
        cause = "; ".join(each.cause for each in load.shortfalls) or f"the weights overfill {busiest}"
        yield Finding("below-ecmp", Severity.WARNING, _ends(busiest), message, cause=cause, advice=_advice(load))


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
    optimum, share = load.optimum_without_backup, load.of_optimum_without_backup
    if not (optimum and share):
        if limit:
            yield _unjudged("min_of_optimum", load.no_optimum)
    elif share < (_WORTH_A_WARNING if limit is None else limit) - _ROUNDING:
        yield Finding(
            "below-optimum",
            Severity.WARNING if limit is None else Severity.FAILURE,
            tuple(dict.fromkeys(each.node for each in load.shortfalls)) or _ends(load.links[0]),
            f"routing carries {rounded_speed(load.throughput)}, {share:.1%} of the "
            f"{rounded_speed(optimum)} that the surviving links could"
            + (" without idle backup links" if load.backup_would_help else "")
            + ("" if limit is None else f", and must carry {limit:.1%}"),
            cause=_causes(load),
            advice=_advice(load),
        )


def _unjudged(key: str, reason: str | None) -> Finding:
    return Finding("load-unknown", Severity.ERROR, (), f"{key} cannot be judged", cause=reason)


def _ends(link: LinkLoad) -> tuple[str, ...]:
    return tuple(dict.fromkeys(link.ends))


def _by_ecmp(load: Load) -> str:
    return f"equal weights would carry more: {rounded_speed(load.ecmp or 0)}"


def _causes(load: Load) -> str | None:
    return "; ".join([*(each.cause for each in load.shortfalls), *[_by_ecmp(load)] * load.is_below_ecmp]) or None


def _advice(load: Load) -> str | None:
    """Where equal weights do better, the links are wide enough, and more capacity is not the cure."""
    if load.is_below_ecmp and all(each.code != "coarse-weights" for each in load.shortfalls):
        return (
            "a route's bandwidth cannot show what other traffic shares its path; if this state matters most, "
            "use equal weights, as `policy.ucmp: none` does, and compare the two with a sweep"
        )
    return "; ".join(each.advice for each in load.shortfalls) or None
