"""The policy coverage of a deployed lab or a stored run."""

from ...analysis.coverage.tally import CoverageTally
from ...model.coverage import Coverage
from ...model.errors import InputError
from ...reports.coverage import NOT_RECORDED
from .runs import Run


def run_coverage(run: Run) -> Coverage:
    """Of every step that was recorded."""
    tally, added = CoverageTally(), set()
    for step in run.steps():
        if run.source == "deployed":
            tally.add_step(step.recording, step.record)
        elif (names := tuple(each.name for each in step.recording.scenarios)) not in added:
            # A sweep's recording of a failure also has the repair, which no query can name as a step.
            tally.add(step.recording)
            added.add(names)
    coverage = tally.coverage(run.steps_not_recorded)
    if not coverage.recorded:
        raise InputError(f"{run} {NOT_RECORDED}")
    return coverage
