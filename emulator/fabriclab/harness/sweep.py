"""Trying every failure of a lab."""

import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from ..analysis.symmetry.classes import plan_sweep
from ..analysis.symmetry.failures import failures
from ..backends.base import BackendOptions
from ..checks.sweep import has_error, judge_failure, judge_sweep
from ..checks.wording import counted
from ..model.expectation import Budget
from ..model.lab import Lab
from ..model.recording import Recording
from ..model.scenario import Scenario
from ..model.sweep import Failure, Outcome, SweepPlan, SweepResult
from ..reports.stored_run import prepare_folder
from ..reports.sweep_folder import SweepFolder
from .runner import Progress
from .sweep_copies import Copies

_DEFAULT_JOBS = 4
_NODES_IN_ALL_COPIES = 200
_RUNS_WORTH_A_COPY = 8


def sweep_lab(
    lab: Lab,
    options: BackendOptions,
    progress: Progress,
    *,
    depth: int = 1,
    symmetry: bool = True,
    jobs: int | None = None,
    folder: Path | None = None,
) -> tuple[Recording, SweepResult]:
    """The baseline, and the verdicts. Each failure is stored in `folder` as it ends, and not run if it is there."""
    failures(lab.intent, depth)  # Too many are refused before anything starts.
    if folder:
        prepare_folder(folder)
    with Copies(lab, options, progress) as copies:
        recording = copies.recording
        plan = plan_sweep(lab, recording.baseline, depth, symmetry)
        progress(_plan_text(plan))
        store = SweepFolder(folder, recording) if folder else None
        if store:
            store.begin(plan)
        work = _Work(plan, lab.budget, store)
        if work.tried:
            progress(f"resuming: {folder} holds {counted(len(work.tried), 'failure')} of this lab")
        if work.waiting and not recording.baseline.unsettled:
            with closing(copies.run(work.waiting, jobs or _default_jobs(lab, len(work.waiting)))) as recordings:
                for each in recordings:
                    outcome = work.finish(each)
                    progress(f"{len(work.tried)} of {work.total}: {outcome.failure.name} {outcome.status}")
    return recording, judge_sweep(recording, plan, work.tried)


class _Work:
    """The failures to run: the first of each class, and the rest of a class whose first cannot speak for it."""

    def __init__(self, plan: SweepPlan, budget: Budget, store: SweepFolder | None) -> None:
        self.tried: dict[Failure, Outcome] = {}
        self.waiting: list[Scenario] = []
        self._asked: dict[str, Failure] = {}
        self._twins = {each.first: each.twins for each in plan.classes}
        self._budget, self._store = budget, store
        self._ask(self._twins)

    @property
    def total(self) -> int:
        return len(self._asked)

    def finish(self, recording: Recording) -> Outcome:
        failure = self._asked[recording.scenarios[0].name]
        if self._store:
            self._store.write(failure, recording)
        outcome = judge_failure(failure, recording)
        self._note(outcome)
        return outcome

    def _ask(self, wanted: Iterable[Failure]) -> None:
        for failure in wanted:
            self._asked[failure.name] = failure
            stored = self._store.outcome(failure) if self._store else None
            if stored and not has_error(stored.result):
                self._note(stored)
            else:
                self.waiting.append(failure.scenario(self._budget))

    def _note(self, outcome: Outcome) -> None:
        self.tried[outcome.failure] = outcome
        if outcome.doubt:
            self._ask(twin.failure for twin in self._twins.get(outcome.failure, ()))


def _default_jobs(lab: Lab, runs: int) -> int:
    if lab.budget != Budget():  # Copies slow each other down, and that would count against the lab.
        return 1
    cores = len(os.sched_getaffinity(0))
    return max(
        1, min(_DEFAULT_JOBS, cores, _NODES_IN_ALL_COPIES // len(lab.topology.nodes), runs // _RUNS_WORTH_A_COPY)
    )


def _plan_text(plan: SweepPlan) -> str:
    every = counted(sum(1 + len(each.twins) for each in plan.classes), "failure")
    if plan.no_symmetry:
        return f"{every}, without symmetry: {plan.no_symmetry}"
    return f"{every} in {counted(len(plan.classes), 'class', 'classes')}"
