"""Running a lab's baseline and scenarios."""

from collections.abc import Sequence
from pathlib import Path

from ...analysis.targets import require_known
from ...checks.judge import judge
from ...checks.registry import Checks
from ...common.progress import Notice
from ...harness.runner import Runner
from ...model.lab import LabSpec
from ...model.result import BASELINE
from ...store import folder as store
from ..base import Options, RunReport
from .early import EarlyVerdicts


def run(
    lab: str, options: Options, *, scenarios: Sequence[str] = (), keep: bool = False, name: str | None = None
) -> RunReport:
    """All scenarios unless some are named. With `keep` the lab stays deployed, as `name` or under its own name."""
    loaded = options.load(lab)
    for wanted in scenarios:
        require_known("scenario", wanted, [BASELINE, *(each.name for each in loaded.scenarios)])
    store.prepare(options.out, store.RECORDING)
    deploy_as = (name or loaded.name) if keep else None
    # A user's check may look at the whole run, and work beside a step would count against its times and timers.
    is_early = not (options.checks.users or _is_timed(loaded))
    with EarlyVerdicts(options.checks) as early:
        recorded = early.begin if is_early else lambda _: None
        with Runner(loaded, options.backend_options, options.progress, deploy_as) as runner:
            recorded(runner.recording)
            report = RunReport(runner.run_named(scenarios, recorded), options.checks)
        if deploy_as:
            options.progress(Notice(f"{deploy_as} is still deployed; `fabriclab destroy {deploy_as}` ends it"))
        if is_early:
            report.result = judge(report.recording, options.checks, early.step)
    return report


def _is_timed(lab: LabSpec) -> bool:
    budgets = (step.budget for scenario in lab.scenarios for step in scenario.steps)
    return bool(lab.intent.probing.watch) or lab.topology.has_bfd or any(each.needs_quiet_machine for each in budgets)


def reopen(folder: Path, checks: Checks) -> RunReport:
    return RunReport(store.read_recording(folder), checks, stored_in=folder)
