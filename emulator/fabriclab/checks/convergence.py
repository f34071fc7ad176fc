"""`convergence`: a step's convergence time, loss and churn stay within its budget."""

from collections.abc import Iterator
from dataclasses import asdict
from math import inf

from ..analysis.convergence import time_losing
from ..analysis.replay import with_changed_settings
from ..common.text import counted, listed, percent
from ..model.result import BYSTANDER_LOSS, Convergence, Finding, Loss, Severity
from . import registry
from .causes.sessions import no_graceful_restart, restarted_too_soon
from .context import StepContext, Verdict
from .sessions import flapped_sessions

_PHRASES = {
    "convergence_ms": "convergence took {}",
    "detection_ms": "detection took {}",
    "loss_ms": "traffic was lost for {}",
    "bystander_loss_ms": "bystanders lost traffic for {}",
    "updates": "{} BGP updates were sent",
    "routers": "{} routers changed their routes",
    "routes": "{} routes changed",
}
_LOSSES = {"loss_ms": "loss", "bystander_loss_ms": "bystander loss"}
_ON_THE_HOST = "measure it with `--kernel host`, on a machine whose kernel has what the lab needs"
_ON_A_FIXED_RELEASE = "to measure the step, run FRR 8.4.5, 8.5.3, 9.0.1 or later"


@registry.check("convergence", codes=["over-budget", BYSTANDER_LOSS, "unmeasured", "guest-times", "stand-in-times"])
def check(context: StepContext) -> Verdict:
    limits = {name: limit for name, limit in asdict(context.record.step.budget).items() if limit is not None}
    measures = context.convergence
    warnings = tuple(_stand_in_times(context))
    if not limits:
        return Verdict(0, "measured, without a budget" if measures else "nothing was measured", warnings)
    if measures is None:
        why = "events were lost" if context.record.transition else "the step does nothing"
        return Verdict(0, "nothing was measured", (_unmeasured(f"the budget cannot be judged, because {why}"),))
    findings = tuple(finding for name, limit in limits.items() for finding in _judge(context, measures, name, limit))
    if measures.guest and not findings and any(_is_time(name, limit) for name, limit in limits.items()):
        message = f"the time budget was met in a guest kernel, {measures.guest}, whose times are not the machine's"
        findings = (Finding("guest-times", Severity.WARNING, (), message, advice=_ON_THE_HOST),)
    return Verdict(len(limits), f"{counted(len(limits), 'limit')} checked", (*findings, *warnings))


def _restored_macs(context: StepContext) -> tuple[str, ...]:
    return context.record.transition.restored_macs if context.record.transition else ()


def _stand_in_times(context: StepContext) -> Iterator[Finding]:
    if nodes := _restored_macs(context):
        message = f"this step's times and losses may be too high, through a bug of the FRR that ran on {listed(nodes)}"
        cause = "it deleted a router MAC that routes still used, and fabriclab had it installed again"
        yield Finding("stand-in-times", Severity.WARNING, nodes, message, cause=cause, advice=_ON_A_FIXED_RELEASE)


def _is_time(name: str, limit: float) -> bool:
    """A limit of zero asks whether something happened at all, and not how long it took."""
    return name.endswith("_ms") and limit > 0


def _judge(context: StepContext, measures: Convergence, name: str, limit: float) -> Iterator[Finding]:
    value: float | None = getattr(measures, name)
    if value is None:
        message = f"no router changed a route; the budget for detection is {_amount(name, limit)}"
        yield Finding("over-budget", Severity.FAILURE, (), message)
    elif value > limit:
        yield _overrun(context, measures, name, value, limit)
    elif name in _LOSSES and (why := _why_incomplete(context, name)):
        yield _unmeasured(f"the {_LOSSES[name]} budget cannot be judged, because {why}")
    elif name == "bystander_loss_ms":
        yield from _races(context, measures, limit)


def _races(context: StepContext, measures: Convergence, limit: float) -> Iterator[Finding]:
    """Late stamps can hide a loss as well as invent one, so the budget must hold in every order that they allow."""
    possible = context.replayed(any_order=True)
    assert possible
    if possible.unknown:
        yield _unmeasured(f"the bystander loss budget cannot be judged, because {listed(possible.unknown)}")
    elif (most_ms := time_losing(possible.losses)) > limit:
        worst = max(possible.losses, key=lambda loss: loss.cost)
        message = (
            f"bystanders may have lost traffic for up to {_amount('_ms', most_ms)}, and the budget is "
            f"{_amount('_ms', limit)}: routes changed too close together to tell their order"
        )
        cause = (
            f"between {worst.start_ms:,.1f} and {worst.end_ms:,.1f} ms, in one order, traffic from "
            f"{listed(worst.sources)} to {listed(worst.destinations)} {'loops' if worst.looped else 'is dropped'} "
            f"at {listed(worst.nodes)}; events were stamped up to {_amount('_ms', measures.lateness_ms)} late"
        )
        advice = (
            "run it on a quieter machine; if this stays, the routers race, so make before break or raise the budget"
        )
        yield Finding("unmeasured", Severity.ERROR, worst.nodes, message, (), cause, advice)


def _why_incomplete(context: StepContext, name: str) -> str | None:
    """Why the timeline may lack a loss."""
    if not context.reachability.pairs:
        return "no two endpoints are meant to reach each other"
    if context.timeline and context.timeline.unknown:
        return listed(context.timeline.unknown)
    if context.record.unsettled:
        return "the lab had not settled when the recording ended"
    if name != "bystander_loss_ms":
        return None
    if context.previous and (changed := with_changed_settings(context.previous.snapshot, context.snapshot)):
        return f"the timeline does not follow the sysctls, rules or firewall that changed on {changed}"
    return None


def _overrun(context: StepContext, measures: Convergence, name: str, value: float, limit: float) -> Finding:
    message = f"{_PHRASES[name].format(_amount(name, value))}; the budget is {_amount(name, limit)}"
    if measures.guest and _is_time(name, limit):
        return _unmeasured(f"{message}, but that is the time of a guest kernel, {measures.guest}", _ON_THE_HOST)
    if name.endswith("_ms") and name != "detection_ms" and (nodes := _restored_macs(context)):
        return _unmeasured(f"{message}, but a bug of FRR lost a router MAC meanwhile", _ON_A_FIXED_RELEASE, nodes)
    # A bystander's loss counts only where the order of events proves it, so late stamps cannot excuse all of it.
    is_exact = not name.endswith("_ms") or (name == "bystander_loss_ms" and not limit)
    if reason := _why_unreliable(context, measures, inf if is_exact else value - limit, limit):
        return _unmeasured(f"{message}, but {reason}", "run it on a quieter machine")
    if name == "bystander_loss_ms":
        return _harm(measures, message)
    if name != "loss_ms":
        return Finding("over-budget", Severity.FAILURE, (), message)
    if reason := restarted_too_soon(context, measures.losses):
        advice = (
            "deploy the lab, wait two minutes, and restart with `fabriclab fail`; or cover the routes with a static one"
        )
        nodes = tuple(sorted({node for loss in measures.losses for node in loss.nodes}))
        return _unmeasured(f"{message}, but {reason}", advice, nodes)
    worst = max(measures.losses, key=lambda loss: loss.share * (loss.end_ms - loss.start_ms))
    advice = "drain before the fault, detect it sooner with BFD, or give the router a backup path"
    root = no_graceful_restart(context)
    return Finding(
        "over-budget",
        Severity.FAILURE,
        worst.nodes,
        message,
        (),
        f"{_describe(worst)}; {root.cause}" if root else _describe(worst),
        root.advice if root else advice,
        worst.destinations,
        worst.share,
        locations=root.locations if root else (),
    )


def _harm(measures: Convergence, message: str) -> Finding:
    """Names the victims, the place and the cause of the gravest loss of bystanders, and any other victims."""
    losses = [loss for loss in measures.losses if loss.harms_bystanders]
    worst = max(losses, key=lambda loss: loss.cost)
    others = sorted({source for loss in losses for source in loss.sources} - {*worst.sources})
    if any(change.half_replaced for change in worst.changes):
        advice = "zebra replaces an IPv6 route by deleting and adding it; start zebra with `--v6-rr-semantics`"
    elif worst.looped:
        advice = (
            "keep these routers from falling back on each other's copy of a route that is being withdrawn or drained"
        )
    else:
        advice = "make before break: keep the old route, or one that covers it, until the new one is installed"
    cause = "; ".join(
        filter(None, (_describe(worst), worst.cause, f"{listed(others)} lost traffic too" if others else ""))
    )
    return Finding(
        BYSTANDER_LOSS, Severity.FAILURE, worst.nodes, message, (), cause, advice, worst.destinations, worst.share
    )


def _why_unreliable(context: StepContext, measures: Convergence, excess_ms: float, limit: float) -> str | None:
    """Why a busy machine may explain the overrun. It can lengthen a loss, but cannot excuse a limit of zero."""
    if excess_ms <= measures.lateness_ms:
        return f"events were stamped up to {_amount('_ms', measures.lateness_ms)} late"
    waited_ms = context.record.transition.waited_ms if context.record.transition else 0.0
    waited = f"routers waited {waited_ms:,.0f} ms for a processor"
    # A change passes through several daemons, so the real wait is longer than the one that was counted.
    if limit and excess_ms < inf and (measures.starved_ms or excess_ms <= measures.lateness_ms + waited_ms):
        return waited
    return f"{waited}, and a session dropped unasked" if measures.starved_ms and flapped_sessions(context) else None


def _describe(loss: Loss) -> str:
    return (
        f"from {loss.start_ms:,.1f} to {loss.end_ms:,.1f} ms, {percent(loss.share)} of traffic from "
        f"{listed(loss.sources)} to {listed(loss.destinations)} "
        f"{'looped or was dropped' if loss.looped else 'was dropped'} at {listed(loss.nodes)}"
    )


def _amount(name: str, value: float) -> str:
    return f"{value:,.3f}".rstrip("0").rstrip(".") + " ms" if name.endswith("_ms") else f"{value:,}"


def _unmeasured(message: str, advice: str | None = None, nodes: tuple[str, ...] = ()) -> Finding:
    return Finding("unmeasured", Severity.ERROR, nodes, message, advice=advice)
