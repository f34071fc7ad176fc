"""A sweep's output folder: its baseline, its plan, and a recording of each failure that was run."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from ...analysis.coverage.tally import CoverageTally
from ...analysis.redaction import Redactor
from ...checks.judge import judge
from ...checks.registry import Checks
from ...common.secrets import hide_quoted
from ...model.errors import InputError
from ...model.recording import RECORDING_VERSION, Recording, ScenarioRecord
from ...model.result import ScenarioResult
from ...store import folder as store
from ...store.files import digest, write_files
from ...store.folder import RECORDING, packed, read_recording, read_stored
from ..base import require_loaded
from .plan import USERS_CHECKS, Failure, FailureResult, SweepPlan, SweepResult
from .verdict import judge_failure, judge_sweep, twins_to_run, with_coverage
from .views import sweep_reports

PLAN = "sweep.json.gz"
_FAILURES = "failures"


@dataclass(frozen=True)
class _StoredPlan:
    baseline: str
    """The digest of the recording beside it, which a later `run` into this folder would replace."""
    plan: SweepPlan
    format_version: int = RECORDING_VERSION


@dataclass(frozen=True)
class _StoredFailure:
    key: str
    recording: Recording
    format_version: int = RECORDING_VERSION


class SweepFolder:
    """It only sees the failures that were run on the same lab, backend and versions as `baseline`."""

    def __init__(self, path: Path, baseline: Recording, checks: Checks) -> None:
        self.path, self._baseline, self._checks = path, baseline, checks
        what_ran = baseline.inputs, baseline.environment.backend, baseline.environment.versions, baseline.format_version
        choices = sorted({run.choice for run in baseline.environment.frr})  # They decide what is an error.
        images = sorted((run.image, run.digest) for run in baseline.environment.frr if run.digest)
        self._key = digest(json.dumps((*what_ran, *choices, *images), sort_keys=True).encode())

    def begin(self, plan: SweepPlan) -> None:
        """Until the sweep ends, its reports say that nothing was run: never what an earlier sweep found."""
        baseline = store.packed_recording(self._baseline)
        reports = sweep_reports(self._baseline, judge_sweep(self._baseline, plan, {}, self._checks), self._in_full)
        store.write(
            self.path, "sweep", {PLAN: packed(_StoredPlan(digest(baseline), plan)), RECORDING: baseline}, reports
        )

    def write_reports(self, result: SweepResult, out: Path) -> None:
        write_files(out, sweep_reports(self._baseline, result, self._in_full))

    def write(self, failure: Failure, recording: Recording) -> None:
        path = self._path_of(failure)
        write_files(path.parent, {path.name: packed(_StoredFailure(self._key, recording))})

    def has(self, failure: Failure) -> bool:
        """Whether it has a file for the failure, without reading it."""
        return self._path_of(failure).exists()

    def recording(self, failure: Failure) -> Recording | None:
        path = self._path_of(failure)
        stored = read_stored(path, _StoredFailure, RECORDING_VERSION) if path.exists() else None
        return Redactor().recording(stored.recording) if stored and stored.key == self._key else None

    def outcomes(self, wanted: Iterable[Failure], tally: CoverageTally) -> dict[Failure, FailureResult]:
        """Of those that it holds, which are also added to the tally."""
        outcomes = {}
        for failure in wanted:
            if found := self.recording(failure):
                outcomes[failure] = judge_failure(failure, found, self._checks)
                tally.add(found)
        return outcomes

    def _in_full(self, failure: Failure) -> tuple[ScenarioRecord, ScenarioResult] | None:
        recording = self.recording(failure)
        return (recording.scenarios[0], judge(recording, self._checks).scenarios[0]) if recording else None

    def _path_of(self, failure: Failure) -> Path:
        """Spread over subfolders, because each write also rewrites its folder's list of digests."""
        name = digest(failure.name.encode())
        return self.path / _FAILURES / name[0] / f"{name[1:24]}.json.gz"


def read_plan(folder: Path) -> SweepPlan:
    stored = read_stored(folder / PLAN, _StoredPlan, RECORDING_VERSION)
    if stored.baseline != digest((folder / RECORDING).read_bytes()):
        raise InputError(f"{folder / RECORDING} is not the baseline of the sweep beside it; sweep again")
    return replace(stored.plan, no_symmetry=stored.plan.no_symmetry and hide_quoted(stored.plan.no_symmetry))


def read_sweep(folder: Path, checks: Checks) -> tuple[Recording, SweepResult]:
    """The baseline, and every stored failure judged again."""
    baseline, plan = read_recording(folder), read_plan(folder)
    require_loaded(baseline.checks, checks, folder)
    not_run = None
    if checks.users and any(each.twins for each in plan.classes):
        plan = plan.without_symmetry(USERS_CHECKS)
        not_run = f"the sweep inferred it by symmetry, but {USERS_CHECKS}; sweep again with the check"
    failures = SweepFolder(folder, baseline, checks)
    tally = CoverageTally()
    tally.add(baseline)
    tried = failures.outcomes((each.first for each in plan.classes), tally)
    tried |= failures.outcomes(twins_to_run(plan, tried), tally)
    return baseline, with_coverage(judge_sweep(baseline, plan, tried, checks, not_run), tally)
