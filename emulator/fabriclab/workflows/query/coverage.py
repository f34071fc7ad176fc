"""The policy coverage of a deployed lab or a stored run."""

from ...analysis.coverage.tally import CoverageTally
from ...model.coverage import Coverage
from ...model.errors import InputError
from ...reports.coverage import NOT_RECORDED
from .runs import Run


def run_coverage(run: Run) -> Coverage:
    """Of every step that was recorded."""
    tally, repaired = CoverageTally(), set()
    for step in run.steps():
        tally.add_step(step.recording, step.record)
        # A sweep's recording of a failure ends with the repair, which no query can name as a step.
        for scenario in (each for each in step.recording.scenarios if each.steps and each.name not in repaired):
            repaired.add(scenario.name)
            tally.add_step(step.recording, scenario.steps[-1])
    coverage = tally.coverage(run.steps_not_recorded)
    if not coverage.recorded:
        raise InputError(f"{run} {NOT_RECORDED}")
    return coverage
