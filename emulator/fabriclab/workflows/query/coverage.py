"""The policy coverage of a deployed lab or a stored run."""

from ...analysis.coverage.tally import CoverageTally
from ...model.coverage import Coverage
from ...model.errors import InputError
from ...reports.coverage import NOT_RECORDED
from .runs import Run


def run_coverage(run: Run) -> Coverage:
    """Of every step that was recorded."""
    tally = CoverageTally()
    for step in run.steps():
        tally.add_step(step.recording, step.record)
    coverage = tally.coverage(run.steps_not_recorded)
    if not coverage.recorded:
        raise InputError(f"{run} {NOT_RECORDED}")
    return coverage
