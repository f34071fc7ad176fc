"""Running every check on every step of a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..analysis.frr.releases import releases
from ..common.memory import gc_paused
from ..model.recording import Recording, ScenarioRecord, StepRecord
from ..model.result import (
    CheckResult,
    Coverage,
    Finding,
    RunResult,
    ScenarioResult,
    Severity,
    Status,
    StepResult,
    worst,
)
from . import observation, reduction, restart
from .base import StepContext, Verdict
from .causes.drops import STALE_AGGREGATE
from .extent import extent_of
from .registry import Checks, lab_checks, load_checks
from .release import ReleaseCheck
from .user import run_user_check
from .waivers import unused_waivers, waive

_STATUS_OF = {Severity.FAILURE: Status.FAILED, Severity.ERROR: Status.ERROR}


def judge(recording: Recording, checks: Checks | None = None) -> RunResult:
    """Without `checks`, those of fabriclab and of installed packages run."""
    checks = checks or load_checks()
    scenarios = [
        ScenarioResult(each.name, tuple(_judge_scenario(recording, each, checks))) for each in recording.scenarios
    ]
    if not recording.reference_baseline:
        scenarios.insert(0, judge_baseline(recording, scenarios, checks))
    versions, reduction = recording.environment.versions, recording.intent.reduction
    return RunResult(recording.lab, tuple(scenarios), versions, reduction, releases(recording))


@gc_paused()
def judge_step(
    recording: Recording, previous: StepRecord | None, record: StepRecord, checks: Checks | None = None
) -> StepResult:
    checks = checks or load_checks()
    context = StepContext(recording, previous, record)
    verdicts = {check.name: check(context) for check in lab_checks()}
    any_checked = any(verdict.checked for verdict in verdicts.values())
    for check in checks.users:
        verdict = run_user_check(check, context)
        verdicts[check.name] = verdict if any_checked else replace(verdict, checked=0)
    verdicts["aggregation"] = _in_terms_of_traffic(verdicts["aggregation"], verdicts["black-holes"])
    if boot := record.fresh_boot:
        booted = replace(recording, intent=context.intent, baseline=boot, scenarios=(), notes=())
        verdicts["restart"] = restart.check(context, boot, judge_step(booted, None, boot, checks), verdicts.values())
    extent: Coverage | None = extent_of(context, verdicts["black-holes"].findings)
    if record.unsettled and record.starved:
        extent = None
        verdicts = dict.fromkeys(verdicts, Verdict(0, "the lab was still converging on a starved machine"))
    findings = {name: [waive(each, context.intent.waivers) for each in verdicts[name].findings] for name in verdicts}
    release = ReleaseCheck(context, findings["config"])
    results = (
        _result(name, replace(verdict, findings=tuple(release.reconsider(name, each) for each in findings[name])))
        for name, verdict in verdicts.items()
    )
    seen, reduced = (
        _if_notable("observation", observation.check(context)) + _if_notable("release", release.verdict),
        _if_notable("reduction", reduction.check(context)),
    )
    return StepResult(record.step.name, (*seen, *results, *reduced), context.convergence, verdicts["load"].load, extent)


def judge_baseline(
    recording: Recording, scenarios: Sequence[ScenarioResult], checks: Checks | None = None
) -> ScenarioResult:
    """It also reports the waivers that the whole run had no use for."""
    baseline = judge_step(recording, None, recording.baseline, checks)
    steps = [baseline, *(step for scenario in scenarios for step in scenario.steps)]
    findings = (finding for step in steps for check in step.checks for finding in check.findings)
    unused = _if_notable("waivers", unused_waivers(recording.intent.waivers, findings))
    return ScenarioResult("baseline", (replace(baseline, checks=(*baseline.checks, *unused)),))


def _in_terms_of_traffic(aggregates: Verdict, holes: Verdict) -> Verdict:
    """A stale aggregate fails both checks with one finding: the one that says whose traffic it drops."""
    harm = {finding.nodes: finding for finding in holes.findings if finding.code == STALE_AGGREGATE}
    findings = (harm.get(each.nodes, each) if each.code == STALE_AGGREGATE else each for each in aggregates.findings)
    return replace(aggregates, findings=tuple(dict.fromkeys(findings)))


def _judge_scenario(recording: Recording, scenario: ScenarioRecord, checks: Checks) -> Iterator[StepResult]:
    for previous, record in zip((recording.baseline, *scenario.steps), scenario.steps, strict=False):
        as_it_stands = recording.reference_baseline and previous is recording.baseline and not record.transition
        yield judge_step(recording, None if as_it_stands else previous, record, checks)
    if scenario.error is not None:
        finding = Finding("scenario-error", Severity.ERROR, (), "the scenario did not finish", cause=scenario.error)
        yield StepResult("stopped", _if_notable("observation", Verdict(0, "the scenario stopped early", (finding,))))


def _if_notable(name: str, verdict: Verdict) -> tuple[CheckResult, ...]:
    """For what can only spoil a run. It never passes, and cannot be waived."""
    return (_result(name, verdict),) if verdict.findings else ()


def _result(name: str, verdict: Verdict) -> CheckResult:
    findings = verdict.findings
    grave = (_STATUS_OF[finding.severity] for finding in findings if finding.severity in _STATUS_OF)
    status = worst((Status.PASSED if verdict.checked else Status.SKIPPED, *grave))
    return CheckResult(name, status, findings, verdict.summary)
