"""Trying every failure of a lab."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from importlib.util import find_spec
from pathlib import Path

from ...backends.base import BackendOptions
from ...common.progress import Count, Progress
from ...common.text import counted
from ...model.errors import FabriclabError
from ...model.expectation import Budget
from ...model.lab import LabSpec
from ...model.recording import Recording
from ...store.runs import prepare_folder
from .copies import Copies, LocalCopies
from .folder import SweepFolder
from .plan import Failure, FailureResult, SweepPlan, SweepResult
from .symmetry.classes import failures, plan_sweep
from .verdict import has_error, judge_failure, judge_sweep, twins_to_run


def sweep_lab(
    lab: LabSpec,
    options: BackendOptions,
    progress: Progress,
    *,
    depth: int = 1,
    symmetry: bool = True,
    jobs: int | None = None,
    folder: Path | None = None,
    scheduler: str | None = None,
) -> tuple[Recording, SweepResult]:
    """The baseline, and the verdicts. Each failure is stored in `folder` as it ends, and not run if it is there."""
    failures(lab.intent, depth)  # Too many are refused before anything starts.
    if folder:
        prepare_folder(folder)
    if lab.budget != Budget():  # Copies slow each other down, and that would count against the lab.
        jobs = jobs or 1
    with _copies(lab, options, progress, scheduler, jobs) as copies:
        recording = copies.recording
        plan = plan_sweep(lab, recording.baseline, depth, symmetry)
        progress(_plan_text(plan))
        store = SweepFolder(folder, recording) if folder else None
        if store:
            store.begin(plan)
        trials = _Trials(copies, jobs, lab.budget, store, progress)
        trials.run([each.first for each in plan.classes])
        trials.run(twins_to_run(plan, trials.tried))
    return recording, judge_sweep(recording, plan, trials.tried, trials.stopped_by)


def _copies(
    lab: LabSpec, options: BackendOptions, progress: Progress, scheduler: str | None, jobs: int | None
) -> AbstractContextManager[Copies]:
    if scheduler is None:
        return LocalCopies(lab, options, progress, jobs)
    if not find_spec("distributed"):
        raise FabriclabError("--scheduler needs Dask; install fabriclab with its `dask` extra")
    from .cluster import ClusterCopies

    return ClusterCopies(lab, options, progress, scheduler)


class _Trials:
    """If the copies break down, what has been found until then still counts."""

    def __init__(
        self, copies: Copies, jobs: int | None, budget: Budget, store: SweepFolder | None, progress: Progress
    ) -> None:
        self._copies, self._jobs, self._budget, self._store, self._progress = copies, jobs, budget, store, progress
        self.tried: dict[Failure, FailureResult] = {}
        self.stopped_by = "the baseline did not settle" if copies.recording.baseline.unsettled else None

    def run(self, wanted: Sequence[Failure]) -> None:
        self._resume(wanted)
        waiting = {failure.name: failure for failure in wanted if failure not in self.tried}
        if self.stopped_by or not waiting:
            return
        total = len(self.tried) + len(waiting)
        self._progress(Count(len(self.tried), total, "failures"))
        scenarios = [failure.scenario(self._budget) for failure in waiting.values()]
        try:
            with closing(self._copies.run(scenarios, self._jobs)) as recordings:
                for recording in recordings:
                    failure = waiting[recording.scenarios[0].name]
                    if self._store:
                        self._store.write(failure, recording)
                    self.tried[failure] = judge_failure(failure, recording)
                    self._progress(Count(len(self.tried), total, "failures"))
                    self._progress(f"{len(self.tried)} of {total}: {failure.name} {self.tried[failure].status}")
        except FabriclabError as error:
            self.stopped_by = str(error)

    def _resume(self, wanted: Sequence[Failure]) -> None:
        stored = self._store.outcomes(wanted) if self._store else {}
        if whole := {failure: outcome for failure, outcome in stored.items() if not has_error(outcome.result)}:
            self._progress(f"resuming: {counted(len(whole), 'failure')} already stored")
            self.tried |= whole


def _plan_text(plan: SweepPlan) -> str:
    every = counted(sum(1 + len(each.twins) for each in plan.classes), "failure")
    if plan.no_symmetry:
        return f"{every}, without symmetry: {plan.no_symmetry}"
    return f"{every} in {counted(len(plan.classes), 'class', 'classes')}"
