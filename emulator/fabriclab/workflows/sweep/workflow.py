"""Trying every failure of a lab."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from ...analysis.coverage.tally import CoverageTally
from ...backends.base import BackendOptions
from ...checks.registry import Checks
from ...common.progress import Count, Progress
from ...common.text import counted
from ...model.coverage import Coverage
from ...model.errors import FabriclabError, InputError
from ...model.expectation import Budget
from ...model.lab import LabSpec
from ...model.recording import Recording
from ...model.result import Finding, Status
from ...reports.document import Document
from ...reports.json_result import Json
from ...reports.text import distinct_findings
from ...store.folder import RECORDING, prepare
from ..base import Options, Report
from . import MAX_JOBS
from .copies import Copies, LocalCopies
from .folder import PLAN, SweepFolder, read_sweep
from .plan import USERS_CHECKS, Failure, FailureResult, SweepPlan, SweepResult
from .symmetry.classes import failures, plan_sweep
from .verdict import has_error, judge_failure, judge_sweep, twins_to_run, with_coverage
from .views import sweep_json, sweep_view


@dataclass(frozen=True)
class SweepReport(Report):
    baseline: Recording
    result: SweepResult
    folder: SweepFolder | None
    """Where the failures' recordings are."""

    @property
    def name(self) -> str:
        narrowing = self.result.plan.narrowing
        return f"{self.result.lab} sweep" + (f", {narrowing}" if narrowing else "")

    @property
    def status(self) -> Status:
        return self.result.status

    def findings(self) -> Iterable[Finding]:
        return distinct_findings(self.result.as_run)

    def json(self) -> Json:
        return sweep_json(self.result)

    def view(self) -> Document:
        return sweep_view(self.result)

    def store(self, folder: Path) -> None:
        """Only the reports, since each failure was stored as it ended."""
        assert self.folder, "a sweep is given its folder before it starts"
        self.folder.write_reports(self.result, folder)

    def coverage(self) -> Coverage:
        if self.result.coverage is None:
            raise InputError("a sweep works out its coverage only if it is stored; give it `out`")
        return self.result.coverage

    def baseline_recording(self) -> Recording:
        return self.baseline

    def scenario_names(self) -> Sequence[str]:
        """The failures that were run, the worst first."""
        if not self.folder:
            raise InputError("a sweep keeps the steps of its failures only in a folder; give it `out`")
        return [each.failure.name for each in self.result.outcomes if each.was_run]

    def recording_with(self, scenario: str) -> Recording:
        failure = next(each.failure for each in self.result.outcomes if each.failure.name == scenario)
        if not (recording := self.folder and self.folder.recording(failure)):
            raise InputError(f"the sweep's folder no longer holds the failure {scenario!r}")
        return recording

    def whole_recording(self) -> Recording:
        raise InputError("a sweep has a recording for each failure, and none of the whole")


def sweep(
    lab: str,
    options: Options,
    *,
    depth: int = 1,
    symmetry: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    only: Sequence[str] = (),
) -> SweepReport:
    if depth < 1:
        raise InputError(f"the depth of a sweep must be 1 or more, not {depth}")
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"jobs must be from 1 to {MAX_JOBS}, not {jobs}")
    loaded, checks, out = options.load(lab), options.checks, options.out
    baseline, result = sweep_lab(
        loaded,
        options.backend_options,
        options.progress,
        checks,
        depth=depth,
        symmetry=symmetry,
        jobs=jobs,
        folder=out,
        scheduler=scheduler,
        only=only,
    )
    return SweepReport(baseline, result, SweepFolder(out, baseline, checks) if out else None)


def failure_names(lab: str, options: Options, depth: int, only: Sequence[str]) -> list[str]:
    """What a sweep would run or infer. Only a running lab shows which of the two."""
    return [each.name for each in failures(options.load(lab).intent, depth, only)]


def reopen(folder: Path, checks: Checks) -> SweepReport:
    baseline, result = read_sweep(folder, checks)
    return SweepReport(baseline, result, SweepFolder(folder, baseline, checks))


def sweep_lab(
    lab: LabSpec,
    options: BackendOptions,
    progress: Progress,
    checks: Checks,
    *,
    depth: int = 1,
    symmetry: bool = True,
    jobs: int | None = None,
    folder: Path | None = None,
    scheduler: str | None = None,
    only: Sequence[str] = (),
) -> tuple[Recording, SweepResult]:
    """The baseline, and the verdicts. Each failure is stored in `folder` as it ends, and not run if it is there."""
    failures(lab.intent, depth, only)  # Too many, or a wrong pattern, are refused before anything starts.
    prepare(folder, RECORDING, PLAN)
    if lab.budget.needs_quiet_machine:  # Copies slow each other down, and that would count against the lab.
        jobs = jobs or 1
    with _copies(lab, options, progress, scheduler, jobs) as copies:
        recording = replace(copies.recording, checks=checks.names)
        plan = plan_sweep(lab, recording.baseline, depth, symmetry and not checks.users, only)
        if symmetry and checks.users:
            plan = plan.without_symmetry(USERS_CHECKS)
        progress(_plan_text(plan))
        store = SweepFolder(folder, recording, checks) if folder else None
        if store:
            store.begin(plan)
        trials = _Trials(copies, jobs, lab.budget, store, checks, progress)
        trials.run([each.first for each in plan.classes])
        trials.run(twins_to_run(plan, trials.tried))
    result = judge_sweep(recording, plan, trials.tried, checks, trials.stopped_by)
    return recording, with_coverage(result, trials.tally) if store else result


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
        self,
        copies: Copies,
        jobs: int | None,
        budget: Budget,
        store: SweepFolder | None,
        checks: Checks,
        progress: Progress,
    ) -> None:
        self._copies, self._jobs, self._budget, self._store, self._progress = copies, jobs, budget, store, progress
        self._checks = checks
        self.tally = CoverageTally()
        """Kept only for a sweep that is stored, since replaying every failure's routes takes time."""
        if store:
            self.tally.add(copies.recording)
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
                        self.tally.add(recording)
                    self.tried[failure] = judge_failure(failure, recording, self._checks)
                    self._progress(Count(len(self.tried), total, "failures"))
                    self._progress(f"{len(self.tried)} of {total}: {failure.name} {self.tried[failure].status}")
        except FabriclabError as error:
            self.stopped_by = str(error)

    def _resume(self, wanted: Sequence[Failure]) -> None:
        stored = self._store.outcomes(wanted, self.tally) if self._store else {}
        if whole := {failure: outcome for failure, outcome in stored.items() if not has_error(outcome.result)}:
            self._progress(f"resuming: {counted(len(whole), 'failure')} already stored")
            self.tried |= whole


def _plan_text(plan: SweepPlan) -> str:
    every = counted(sum(1 + len(each.twins) for each in plan.classes), "failure")
    every += f" ({plan.narrowing})" if plan.narrowing else ""
    if plan.no_symmetry:
        return f"{every}, without symmetry: {plan.no_symmetry}"
    return f"{every} in {counted(len(plan.classes), 'class', 'classes')}"
