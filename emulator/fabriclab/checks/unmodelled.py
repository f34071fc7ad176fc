"""Traffic whose fate the model cannot tell. Probe packets decide it; without them it is an error."""

from ipaddress import ip_address

from ..analysis.forwarding.address_plan import Source
from ..analysis.forwarding.reachability import Shortfall
from ..model.packets import SMALL_PACKET
from ..model.result import Finding, Severity
from ..model.wording import listed
from .base import StepContext
from .causes.cause import Cause
from .harm import Harm

_WORDING = {
    Severity.WARNING: ("unmodelled", "probe packets arrived"),
    Severity.ERROR: ("unmodelled", "probe packets did not cover it"),
    Severity.FAILURE: ("probes-lost", "probe packets were lost"),
}


class Probes:
    def __init__(self, context: StepContext) -> None:
        self._arrived: dict[tuple[str, int], bool] = {}
        for outcome in context.record.packets.bursts if context.record.packets else ():
            if outcome.burst.size == SMALL_PACKET and outcome.burst.flows:
                route = outcome.burst.route
                key = route.source, context.forwarding.plan.tree.class_of(ip_address(route.address))
                self._arrived[key] = self._arrived.get(key, True) and outcome.delivered == outcome.burst.flows

    def severity(self, shortfall: Shortfall, source: Source) -> Severity:
        """Each class needs probes of its own."""
        arrived = {self._arrived.get((source.node, number)) for number in shortfall.classes}
        if False in arrived:
            return Severity.FAILURE
        return Severity.ERROR if None in arrived else Severity.WARNING


def unmodelled_finding(severity: Severity, harm: Harm) -> Finding:
    code, verdict = _WORDING[severity]
    cause = Cause(code, listed(outcome.detail for outcome in harm.outcomes))
    return harm.finding(cause, severity, f"{harm.traffic} cannot be followed past {listed(harm.places)}; {verdict}")
