"""Traffic whose fate the model cannot tell."""

from collections.abc import Iterator

from ..analysis.address_plan import Source
from ..analysis.moves import Outcome, Reason
from ..analysis.reachability import Shortfall
from ..model.result import Finding, Severity
from .base import StepContext
from .cause import Cause
from .harm import gather
from .wording import listed


def unmodelled_findings(context: StepContext) -> Iterator[Finding]:
    def key_of(shortfall: Shortfall, source: Source, outcome: Outcome) -> Severity | None:
        return Severity.ERROR if outcome.reason is Reason.UNKNOWN else None

    for severity, harm in gather(context, context.reachability.shortfalls, key_of).items():
        cause = Cause("unmodelled", listed(outcome.detail for outcome in harm.outcomes))
        yield harm.finding(cause, severity, f"{harm.traffic} cannot be followed past {listed(harm.places)}")
