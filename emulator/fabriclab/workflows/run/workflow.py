"""Running a lab's baseline and scenarios."""

from collections.abc import Sequence
from pathlib import Path

from ...analysis.targets import require_known
from ...checks.registry import Checks
from ...common.progress import Notice
from ...harness.runner import Runner
from ...model.result import BASELINE
from ...store import folder as store
from ..base import Options, RunReport


def run(
    lab: str, options: Options, *, scenarios: Sequence[str] = (), keep: bool = False, name: str | None = None
) -> RunReport:
    """All scenarios unless some are named. With `keep` the lab stays deployed, as `name` or under its own name."""
    loaded = options.load(lab)
    for wanted in scenarios:
        require_known("scenario", wanted, [BASELINE, *(each.name for each in loaded.scenarios)])
    store.prepare(options.out, store.RECORDING)
    deploy_as = (name or loaded.name) if keep else None
    with Runner(loaded, options.backend_options, options.progress, deploy_as) as runner:
        recording = runner.run_named(scenarios)
    if deploy_as:
        options.progress(Notice(f"{deploy_as} is still deployed; `fabriclab destroy {deploy_as}` ends it"))
    return RunReport(recording, options.checks)


def reopen(folder: Path, checks: Checks) -> RunReport:
    return RunReport(store.read_recording(folder), checks, stored_in=folder)
