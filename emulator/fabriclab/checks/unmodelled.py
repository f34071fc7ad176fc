"""What the model cannot judge. It is an error: probe packets can show that traffic is lost, never that all arrives."""

from collections.abc import Iterator
from ipaddress import ip_address

from ..analysis.forwarding.flow import Reason
from ..analysis.forwarding.plan import TrafficSource
from ..analysis.forwarding.reachability import Undelivered
from ..common.text import listed
from ..model.kernel import Scope
from ..model.packets import SMALL_PACKET
from ..model.result import Finding, Severity
from .base import StepContext
from .causes.cause import Cause
from .harm import Harm

_ADVICE = "take it out of the lab; or test it yourself with `fabriclab exec`, and waive `unmodelled` for that node"


class Probes:
    def __init__(self, context: StepContext) -> None:
        outcomes = context.record.packets.bursts if context.record.packets else ()
        self._lost = {
            (each.burst.route.source, context.forwarding.plan.tree.class_of(ip_address(each.burst.route.address)))
            for each in outcomes
            if each.burst.size == SMALL_PACKET and each.delivered < each.burst.flows
        }

    def severity(self, shortfall: Undelivered, source: TrafficSource) -> Severity:
        lost = any((source.node, number) in self._lost for number in shortfall.classes)
        return Severity.FAILURE if lost else Severity.ERROR


def unmodelled_finding(severity: Severity, harm: Harm) -> Finding:
    details = listed(outcome.detail for outcome in harm.outcomes)
    message = f"{harm.traffic} cannot be followed past {listed(harm.places)}"
    if severity is Severity.FAILURE:
        cause = Cause("probes-lost", details, "see where they end with `fabriclab capture`")
        return harm.finding(cause, severity, f"{message}; probe packets were lost")
    return harm.finding(Cause("unmodelled", details, _ADVICE), severity, message)


def filtered_sessions(context: StepContext) -> Iterator[Finding]:
    """A filter may end a session long after the run. Where traffic meets it too, `black-holes` has said so."""
    filters = {
        name: phrases
        for name, state in context.snapshot.nodes.items()
        if state.router and (phrases := state.kernel.unmodelled_in((Scope.SESSIONS,)))
    }
    if not filters:
        return
    fates = (fate for shortfall in context.reachability.undelivered for fate in shortfall.by_source.values())
    met = {outcome.node for fate in fates for outcome in fate if outcome.reason is Reason.UNKNOWN}
    if nodes := tuple(name for name in filters if name not in met):
        cause = listed(f"{name} has {', '.join(filters[name])}" for name in nodes)
        message = f"the routing sessions of {listed(nodes)} pass a filter that is not modelled, and may not stay up"
        yield Finding("unmodelled", Severity.ERROR, nodes, message, cause=cause, advice=_ADVICE)
