"""What the user asserted about this step holds. An assertion that cannot be judged is an error, never a pass."""

from ..common.text import counted
from ..model.expectation import Advertises, Expectation, HasRoute, Reach, Split
from ..model.result import Finding, Severity
from . import registry
from .base import CannotJudge, StepContext, Verdict
from .expectation_paths import reach, split
from .expectation_routes import advertises, has_route

CODES = (
    "expected-reachable", "expected-unreachable", "expected-split", "expected-route", "expected-no-route",
    "expected-advertised", "expected-not-advertised", "expectation-not-judged",
)  # fmt: skip


@registry.check("expectations", codes=CODES)
def check(context: StepContext) -> Verdict:
    expectations = context.record.step.expectations
    findings = tuple(finding for each in expectations if (finding := _judge(context, each)))
    met = f"{len(expectations) - len(findings)} of {counted(len(expectations), 'expectation')} met"
    return Verdict(len(expectations), met if expectations else "nothing is expected of this step", findings)


def _judge(context: StepContext, expectation: Expectation) -> Finding | None:
    try:
        match expectation:
            case Reach():
                return reach(context, expectation)
            case Split():
                return split(context, expectation)
            case HasRoute():
                return has_route(context, expectation)
            case Advertises():
                return advertises(context, expectation)
    except CannotJudge as reason:
        node = expectation.source if isinstance(expectation, Reach | Split) else expectation.node
        message = f"a {expectation.kind} expectation on {node} could not be judged"
        return Finding("expectation-not-judged", Severity.ERROR, (node,), message, cause=str(reason))
