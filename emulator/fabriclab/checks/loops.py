"""Forwarding cycles that traffic to any of the lab's addresses can enter, even those with a way out."""

from ..analysis.forwarding.flow import Disposition, Reason
from ..analysis.forwarding.plan import TrafficSource
from ..analysis.forwarding.reachability import Undelivered
from ..common.text import listed
from ..model.result import Finding, Severity
from . import registry
from .base import StepContext, Verdict
from .causes.cause import Cause
from .harm import Harm, gather, surveyed


@registry.check("loops", codes=["loop"])
def check(context: StepContext) -> Verdict:
    shortfalls = context.reachability.undelivered
    findings = [_loop(harm) for harm in gather(context, (*shortfalls, *context.anomalies.looping), _cycle).values()]
    fates = (fate for shortfall in shortfalls for fate in shortfall.by_source.values())
    if not findings and any(outcome.reason is Reason.UNKNOWN for fate in fates for outcome in fate):
        return Verdict(0, "no loop was found, but some paths are not modelled; see black-holes")
    return surveyed(context, findings)


def _cycle(shortfall: Undelivered, source: TrafficSource, outcome: Disposition) -> tuple[str, ...] | None:
    return outcome.cycle or None


def _loop(harm: Harm) -> Finding:
    source, number, outcome = harm.example
    routes = (harm.context.forwarding.describe_route(node, number, source.selectors) for node in outcome.cycle)
    advice = "correct one of these routes, or back a shorter prefix with a discard route"
    cause = Cause("loop", f"it follows {listed(routes)}", advice)
    return harm.finding(cause, Severity.FAILURE, f"{harm.traffic} loops between {listed(harm.places)}")
