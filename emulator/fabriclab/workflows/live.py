"""One step at a time on a lab that is up: a deployed lab, or the private copy that the Python API holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ..analysis.changes import changed_configs
from ..analysis.redaction import input_digests
from ..checks.judge import judge_step
from ..checks.registry import Checks
from ..harness.runner import CURRENT, Runner
from ..labfile.load import command_step, load_lab
from ..model.recording import Recording, ScenarioRecord, StepRecord
from ..model.result import Finding, StepResult
from ..model.scenario import StepSpec
from .base import Options, RunReport


@dataclass(frozen=True)
class JudgedStep:
    recording: Recording
    previous: StepRecord | None
    record: StepRecord
    result: StepResult
    checks: Checks

    def earlier_warnings(self) -> list[Finding]:
        """Those that the lab had before the step. Judging it again takes time, so only a warning sets that off."""
        if not self.previous or not any(finding.is_open_warning for finding in self.result.findings):
            return []
        before = judge_step(self.recording, None, self.previous, self.checks)
        return [finding for finding in before.findings if finding.is_open_warning]


def judged(recording: Recording, previous: StepRecord | None, record: StepRecord, checks: Checks) -> JudgedStep:
    return JudgedStep(recording, previous, record, judge_step(recording, previous, record, checks), checks)


def perform(runner: Runner, step: StepSpec, checks: Checks) -> JudgedStep:
    previous = runner.latest
    return judged(runner.recording, previous, runner.perform(step), checks)


def record_now(runner: Runner, step: StepSpec) -> StepRecord:
    """Observe the lab for a step with no action. Those of the lab file's expectations that still hold are added."""
    record, start = runner.perform(step), runner.recording.baseline
    standing = runner.lab.expectations_under(record.snapshot.conditions, start.snapshot.conditions)
    return replace(record, step=replace(record.step, expectations=standing + step.expectations))


def check_deployed(name: str, options: Options) -> RunReport:
    checks = options.checks
    with Runner.attach(name) as runner:
        current = ScenarioRecord(CURRENT.name, (record_now(runner, CURRENT),))
    inputs = input_digests(runner.lab)
    return RunReport(replace(runner.recording, scenarios=(current,), reference_baseline=True, inputs=inputs), checks)


def act_on_deployed(name: str, step: Mapping[str, object], options: Options) -> JudgedStep:
    """`step` has the keys of a scenario's step."""
    return _act(name, lambda runner: command_step(runner.lab, dict(step)), options.checks)


def update_deployed(name: str, lab: str, options: Options) -> JudgedStep:
    """Apply each config that `lab` now gives, and that is not in force."""
    wanted = load_lab(lab, options.overrides)
    return _act(name, lambda up: changed_configs(up.lab, up.live.unredacted_snapshot(), wanted), options.checks)


def _act(name: str, step_for: Callable[[Runner], StepSpec], checks: Checks) -> JudgedStep:
    with Runner.attach(name) as runner:
        runner.refresh()
        return perform(runner, step_for(runner), checks)
