"""Judging a sweep: each failure that was run, those that follow from them, and which are the worst."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...analysis.coverage.tally import CoverageTally
from ...analysis.frr.releases import releases
from ...analysis.frr.ties import deciding_tie
from ...checks import redundancy
from ...checks.context import StepContext, Verdict
from ...checks.judge import check_result, judge, judge_baseline
from ...checks.registry import Checks
from ...checks.waivers import waived
from ...model.recording import Recording
from ...model.result import BYSTANDER_LOSS, CheckResult, Finding, ScenarioResult, Severity, Status, StepResult
from ...reports.text import gravest_losses
from .plan import Failure, FailureResult, SweepPlan, SweepResult, Twin

# These lists grow with the lab, and a sweep holds a result for every failure.
LINKS_KEPT = 5
LOSSES_KEPT = 10


def judge_failure(failure: Failure, recording: Recording, checks: Checks) -> FailureResult:
    """`recording` has this one scenario, after the baseline of the copy that ran it."""
    (result,) = judge(recording, checks).scenarios
    if judged := _redundancy(failure, recording):
        first, *rest = result.steps
        result = replace(result, steps=(replace(first, checks=(*first.checks, judged)), *rest))
    ties = (deciding_tie(step.snapshot) for step in recording.scenarios[0].steps)
    unrepresentative = "it could not be judged in full" if has_error(result) else next(filter(None, ties), None)
    return FailureResult(
        failure, replace(result, steps=tuple(map(_shortened, result.steps))), unrepresentative=unrepresentative
    )


def _redundancy(failure: Failure, recording: Recording) -> CheckResult | None:
    """No design survives every set of faults, so only the loss of one link or node is held to this."""
    (target, *further), steps = failure.targets, recording.scenarios[0].steps
    if further or not steps or steps[0].unsettled or not redundancy.is_single(target, recording.intent):
        return None
    verdict = redundancy.check(StepContext(recording, recording.baseline, steps[0]), target)
    return check_result(redundancy.check.name, waived(verdict, recording.intent.waivers))


def has_error(result: ScenarioResult) -> bool:
    """Also where a failure outranks it."""
    return any(finding.severity is Severity.ERROR for finding in result_findings(result))


def twins_to_run(plan: SweepPlan, tried: Mapping[Failure, FailureResult]) -> list[Failure]:
    """Those that must be run after all, because the first of their class cannot speak for them."""
    unproven = (each for each in plan.classes if each.first in tried and tried[each.first].unrepresentative)
    return [twin.failure for each in unproven for twin in each.twins]


def judge_sweep(
    recording: Recording,
    plan: SweepPlan,
    tried: Mapping[Failure, FailureResult],
    checks: Checks,
    stopped_by: str | None = None,
) -> SweepResult:
    unranked = list(_outcomes(plan, tried, stopped_by))
    gravity = {each.failure.name: _gravity(each) for each in unranked if not each.inferred_from}
    outcomes = sorted(unranked, key=lambda each: gravity[each.inferred_from or each.failure.name])
    baseline = judge_baseline(recording, [each.result for each in outcomes], checks)
    versions, reduction = recording.environment.versions, recording.intent.reduction
    return SweepResult(
        recording.lab,
        plan,
        baseline,
        tuple(outcomes),
        versions,
        stopped_by,
        reduction,
        releases(recording),
        guest=recording.environment.guest,
    )


def with_coverage(result: SweepResult, tally: CoverageTally) -> SweepResult:
    """`tally` has the baseline, and each failure that was run."""
    return replace(result, coverage=tally.coverage(sum(not each.was_run for each in result.outcomes)))


def result_findings(result: ScenarioResult) -> list[Finding]:
    """The gravest first, and then those that hurt the most traffic."""
    findings = (finding for step in result.steps for check in step.checks for finding in check.findings)
    return sorted(findings, key=lambda finding: (list(Severity).index(finding.severity), -_harm(finding)))


def _outcomes(
    plan: SweepPlan, tried: Mapping[Failure, FailureResult], stopped_by: str | None
) -> Iterator[FailureResult]:
    for each in plan.classes:
        first = tried.get(each.first) or _not_run(each.first, stopped_by)
        yield first
        for twin in each.twins:
            if twin.failure in tried:
                yield tried[twin.failure]
            elif first.was_run and not first.unrepresentative:
                yield _inferred(twin, first)
            else:
                yield _not_run(twin.failure, stopped_by)


def _not_run(failure: Failure, cause: str | None) -> FailureResult:
    finding = Finding("not-run", Severity.ERROR, (), "the sweep ended before it tried this failure", cause=cause)
    step = StepResult("not run", (check_result("observation", Verdict(0, "nothing was observed", (finding,))),))
    return FailureResult(failure, ScenarioResult(failure.name, (step,)), was_run=False)


def _inferred(twin: Twin, first: FailureResult) -> FailureResult:
    """It has the verdicts, with the findings' nodes renamed, and none of the measures."""

    def finding(original: Finding) -> Finding:
        nodes, path = (tuple(twin.renamed.get(name, name) for name in each) for each in (original.nodes, original.path))
        message = f"as with {first.failure.name}, where {original.message}"
        return replace(original, nodes=nodes, path=path, message=message, cause=None, prefixes=())

    def check(original: CheckResult) -> CheckResult:
        return replace(original, findings=tuple(map(finding, original.findings))) if original.findings else original

    names = dict(zip(first.failure.step_names, twin.failure.step_names, strict=True))
    steps = (StepResult(names.get(step.name, step.name), tuple(map(check, step.checks))) for step in first.result.steps)
    result = ScenarioResult(twin.failure.name, tuple(steps))
    return FailureResult(twin.failure, result, was_run=False, inferred_from=first.failure.name)


def _shortened(step: StepResult) -> StepResult:
    measures, load = step.convergence, step.load
    return replace(
        step,
        convergence=measures and replace(measures, losses=gravest_losses(measures.losses, LOSSES_KEPT)),
        load=load and replace(load, links=load.links[:LINKS_KEPT]),
    )


def _harm(finding: Finding) -> float:
    return (finding.share or 0.0) * len(finding.prefixes)


def _gravity(outcome: FailureResult) -> tuple[float, ...]:
    """The worst sorts first. Of those that fail, one fault is worse than two."""
    findings, steps = result_findings(outcome.result), outcome.result.steps
    lasting = [each for each in findings if each.code != BYSTANDER_LOSS]
    harm = {severity: sum(_harm(each) for each in lasting if each.severity is severity) for severity in Severity}
    return (
        -list(Status).index(outcome.status),
        len(outcome.failure.targets) if outcome.status is Status.FAILED else 0,
        -harm[Severity.FAILURE],
        -max((step.convergence.bystander_loss_ms for step in steps if step.convergence), default=0.0),
        -harm[Severity.ERROR],
        -harm[Severity.WARNING],
        min((step.load.throughput for step in steps if step.load), default=0.0),
        -max((step.convergence.loss_ms for step in steps if step.convergence), default=0.0),
    )
