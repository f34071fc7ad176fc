"""Running every check on every step of a recording."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..analysis.frr.releases import releases
from ..common.memory import gc_paused
from ..model.recording import Recording, ScenarioRecord, StepRecord
from ..model.result import (
    CheckResult,
    Finding,
    RunResult,
    ScenarioResult,
    Severity,
    Status,
    StepResult,
    worst,
)
from .context import StepContext, Verdict
from .coverage import check_coverage
from .extent import extent_of
from .observation import check_observation, check_reduction
from .registry import Checks, lab_checks, load_checks
from .release import ReleaseDifferences, check_release
from .restart import check_restart
from .translated import in_users_words
from .user import run_user_check
from .waivers import unused_waivers, waived

_STATUS_OF = {Severity.FAILURE: Status.FAILED, Severity.ERROR: Status.ERROR}


StepJudge = Callable[[Recording, StepRecord | None, StepRecord, Checks], StepResult]


def judge(recording: Recording, checks: Checks | None = None, step: StepJudge | None = None) -> RunResult:
    """Without `checks`, those of fabriclab and of installed packages run. `step` may know verdicts already."""
    checks, step = checks or load_checks(), step or judge_step
    scenarios = [
        ScenarioResult(each.name, tuple(_judge_scenario(recording, each, checks, step))) for each in recording.scenarios
    ]
    if not recording.reference_baseline:
        scenarios.insert(0, judge_baseline(recording, scenarios, checks, step))
    versions, reduction = recording.environment.versions, recording.intent.reduction
    return RunResult(
        recording.lab, tuple(scenarios), versions, reduction, releases(recording), recording.environment.guest
    )


@gc_paused()
def judge_step(
    recording: Recording, previous: StepRecord | None, record: StepRecord, checks: Checks | None = None
) -> StepResult:
    context = StepContext(recording, previous, record)
    # A lab that was still converging only because the machine was busy says nothing about its configs.
    starved = bool(record.unsettled) and record.starved
    verdicts = _verdicts(context, checks or load_checks())
    if starved:
        verdicts = dict.fromkeys(verdicts, Verdict(0, "the lab was still converging on a starved machine"))
    verdicts = {name: waived(_reworded(context, each), context.intent.waivers) for name, each in verdicts.items()}
    release = ReleaseDifferences(context, verdicts["config"].findings)
    results = (
        *_if_any_finding(check_observation.name, check_observation(context)),
        *_if_any_finding(check_release.name, check_release(release)),
        *(check_result(name, release.reconsidered(name, verdict)) for name, verdict in verdicts.items()),
        *_if_any_finding(check_reduction.name, check_reduction(context)),
    )
    if worst(each.status for each in results) is Status.PASSED:
        results = tuple(map(_without_hints, results))
    extent = None if starved else extent_of(context)
    return StepResult(record.step.name, results, context.convergence, verdicts["load"].load, extent, record.put_back)


def _without_hints(result: CheckResult) -> CheckResult:
    """A script that was not run only matters to a lab that does not work."""
    return replace(result, findings=tuple(each for each in result.findings if each.code != "unused-setup"))


def _reworded(context: StepContext, verdict: Verdict) -> Verdict:
    findings = (in_users_words(context.snapshot, each) for each in verdict.findings)
    return replace(verdict, findings=tuple(findings))


def judge_baseline(
    recording: Recording,
    scenarios: Sequence[ScenarioResult],
    checks: Checks | None = None,
    step: StepJudge = judge_step,
) -> ScenarioResult:
    """The baseline's result also has the verdicts on the whole run: on its waivers, and on its coverage."""
    checks = checks or load_checks()
    baseline = step(recording, None, recording.baseline, checks)
    steps = [baseline, *(each for scenario in scenarios for each in scenario.steps)]
    findings = (finding for each in steps for check in each.checks for finding in check.findings)
    unused = _if_any_finding(unused_waivers.name, unused_waivers(recording.intent.waivers, findings, checks))
    coverage = _coverage(recording, any_checked=any(each.status is not Status.SKIPPED for each in steps))
    return ScenarioResult("baseline", (replace(baseline, checks=(*baseline.checks, *unused, *coverage)),))


def _coverage(recording: Recording, any_checked: bool) -> tuple[CheckResult, ...]:
    """Enough coverage says nothing about routing, so it never makes a pass of a run that checked nothing."""
    if recording.intent.min_coverage is None:
        return ()
    verdict = check_coverage(recording, recording.intent.min_coverage)
    return (check_result(check_coverage.name, verdict if any_checked else replace(verdict, checked=0)),)


def check_result(name: str, verdict: Verdict) -> CheckResult:
    """The status is that of the worst finding. Without one it is passed, or skipped if nothing was examined."""
    statuses = (_STATUS_OF[finding.severity] for finding in verdict.findings if finding.severity in _STATUS_OF)
    status = worst((Status.PASSED if verdict.checked else Status.SKIPPED, *statuses))
    return CheckResult(name, status, verdict.findings, verdict.summary)


def _verdicts(context: StepContext, checks: Checks) -> dict[str, Verdict]:
    verdicts = {check.name: context.verdict_of(check) for check in lab_checks()}
    if context.intent.lossless is None:
        del verdicts["lossless"]
    any_checked = any(verdict.checked for verdict in verdicts.values())
    verdicts |= {check.name: run_user_check(check, context, may_pass=any_checked) for check in checks.users}
    if boot := context.record.fresh_boot:
        booted = replace(context.recording, intent=context.intent, baseline=boot, scenarios=(), notes=())
        after_restart = judge_step(booted, None, boot, checks)
        verdicts[check_restart.name] = check_restart(context, boot, after_restart, verdicts.values())
    return verdicts


def _judge_scenario(
    recording: Recording, scenario: ScenarioRecord, checks: Checks, step: StepJudge
) -> Iterator[StepResult]:
    for previous, record in zip((recording.baseline, *scenario.steps), scenario.steps, strict=False):
        as_it_stands = recording.is_spot_check and previous is recording.baseline
        yield step(recording, None if as_it_stands else previous, record, checks)
    if scenario.error is not None:
        finding = Finding("scenario-error", Severity.ERROR, (), "the scenario did not finish", cause=scenario.error)
        yield StepResult(
            "stopped", _if_any_finding("observation", Verdict(0, "the scenario stopped early", (finding,)))
        )


def _if_any_finding(name: str, verdict: Verdict) -> tuple[CheckResult, ...]:
    """For checks of the run and not of the lab. They are listed only when they find something, and are never waived."""
    return (check_result(name, verdict),) if verdict.findings else ()
