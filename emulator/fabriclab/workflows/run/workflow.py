"""Running a lab's baseline and scenarios."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...analysis.targets import require_known
from ...checks.judge import judge
from ...checks.registry import Checks
from ...common.progress import Notice
from ...harness.runner import Runner
from ...model.result import BASELINE
from ...store import folder as store
from ..base import Options, RunReport
from .copies import Copies, worthwhile_copies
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
    is_early = not (options.checks.users or loaded.is_timed)
    chosen, backend = loaded.scenarios_named(scenarios), options.backend_options
    count = 1 if keep else worthwhile_copies(loaded, backend, len(chosen))
    with EarlyVerdicts(options.checks) as early:
        recorded = early.begin if is_early else lambda _: None
        with (
            Copies(loaded, backend, options.progress, chosen, count) as copies,
            Runner(loaded, backend, copies.first_says, deploy_as) as first,
        ):
            recorded(first.recording)
            recording = replace(copies.run(first, recorded), all_scenarios=len(chosen) == len(loaded.scenarios))
        report = RunReport(recording, options.checks)
        if deploy_as:
            options.progress(Notice(f"{deploy_as} is still deployed; `fabriclab destroy {deploy_as}` ends it"))
        if is_early:
            report.result = judge(report.recording, options.checks, early.step)
    return report


def reopen(folder: Path, checks: Checks) -> RunReport:
    return RunReport(store.read_recording(folder), checks, stored_in=folder)
