"""A sweep's output folder: its baseline, its plan, and a recording of each failure that was run."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from ...analysis.redaction import Redactor
from ...checks.judge import judge
from ...common.secrets import hide_quoted
from ...model.recording import RECORDING_VERSION, Recording, ScenarioRecord
from ...model.result import ScenarioResult
from ...store.files import write_files
from ...store.runs import RECORDING, packed, read_recording, read_stored
from .plan import Failure, FailureResult, SweepPlan, SweepResult
from .verdict import judge_failure, judge_sweep, twins_to_run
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

    def __init__(self, path: Path, baseline: Recording) -> None:
        self.path, self._baseline = path, baseline
        what_ran = baseline.inputs, baseline.environment.backend, baseline.environment.versions, baseline.format_version
        choices = sorted({run.choice for run in baseline.environment.frr})  # They decide what is an error.
        self._key = _digest(json.dumps((*what_ran, *choices), sort_keys=True).encode())

    def begin(self, plan: SweepPlan) -> None:
        """Until the sweep ends, its reports say that nothing was run: never what an earlier sweep found."""
        baseline = packed(self._baseline)
        reports = sweep_reports(self._baseline, judge_sweep(self._baseline, plan, {}), self._in_full)
        write_files(self.path, {**reports, PLAN: packed(_StoredPlan(_digest(baseline), plan)), RECORDING: baseline})

    def write_reports(self, result: SweepResult, out: Path) -> None:
        write_files(out, sweep_reports(self._baseline, result, self._in_full))

    def write(self, failure: Failure, recording: Recording) -> None:
        path = self._path_of(failure)
        write_files(path.parent, {path.name: packed(_StoredFailure(self._key, recording))})

    def recording(self, failure: Failure) -> Recording | None:
        path = self._path_of(failure)
        stored = read_stored(path, _StoredFailure, RECORDING_VERSION) if path.exists() else None
        return Redactor().recording(stored.recording) if stored and stored.key == self._key else None

    def outcomes(self, wanted: Iterable[Failure]) -> dict[Failure, FailureResult]:
        """Of those that it holds."""
        return {failure: judge_failure(failure, found) for failure in wanted if (found := self.recording(failure))}

    def _in_full(self, failure: Failure) -> tuple[ScenarioRecord, ScenarioResult] | None:
        recording = self.recording(failure)
        return (recording.scenarios[0], judge(recording).scenarios[0]) if recording else None

    def _path_of(self, failure: Failure) -> Path:
        """Spread over subfolders, because each write also rewrites its folder's list of digests."""
        name = _digest(failure.name.encode())
        return self.path / _FAILURES / name[0] / f"{name[1:24]}.json.gz"


def holds_sweep(folder: Path) -> bool:
    if not ((folder / PLAN).is_file() and (folder / RECORDING).is_file()):
        return False
    return _read_plan(folder).baseline == _digest((folder / RECORDING).read_bytes())


def read_sweep(folder: Path) -> tuple[Recording, SweepResult]:
    """The baseline, and every stored failure judged again."""
    baseline, plan = read_recording(folder), _read_plan(folder).plan
    plan = replace(plan, no_symmetry=plan.no_symmetry and hide_quoted(plan.no_symmetry))
    store = SweepFolder(folder, baseline)
    tried = store.outcomes(each.first for each in plan.classes)
    return baseline, judge_sweep(baseline, plan, tried | store.outcomes(twins_to_run(plan, tried)))


def _read_plan(folder: Path) -> _StoredPlan:
    return read_stored(folder / PLAN, _StoredPlan, RECORDING_VERSION)


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()
