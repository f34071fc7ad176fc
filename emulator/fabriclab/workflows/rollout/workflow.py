"""Rolling a change out and back on one lab, and then booting the changed lab afresh."""

from collections.abc import Sequence
from dataclasses import replace

from ...harness.runner import Runner
from ...labfile.revision import load_lab_at
from ...model.errors import FabriclabError
from ...store import folder as store
from ..base import Options, RunReport
from .plan import lab_to_boot, last_stage, plan_rollout


def rollout(
    before: str, after: str, options: Options, *, stages: Sequence[str] = (), by: str = "node", drain: bool = False
) -> RunReport:
    """One lab runs at a time. The fresh boot is recorded with the last stage."""
    first, second = (options.accept(load_lab_at(reference, options.overrides)) for reference in (before, after))
    lab, scenario = plan_rollout(first, second, stages, by, drain)
    store.prepare(options.out, store.RECORDING)
    with Runner(lab, options.backend_options, options.progress) as runner:
        record = runner.run(scenario)
    steps, last = list(record.steps), last_stage(scenario)
    if last < len(steps):
        options.progress("booting AFTER afresh, to compare it with the changed lab")
        try:
            with Runner(lab_to_boot(lab, second), options.backend_options, options.progress) as fresh:
                steps[last] = replace(steps[last], fresh_boot=fresh.recording.baseline)
        except FabriclabError as error:
            record = replace(record, error=record.error or f"AFTER could not be booted afresh: {error}")
    return RunReport(replace(runner.recording, scenarios=(replace(record, steps=tuple(steps)),)), options.checks)
