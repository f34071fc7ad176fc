"""A sweep's output folder: its baseline, its plan, and a recording of each failure that was run."""

import gzip
import zlib
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from ..checks.sweep import judge_failure, judge_sweep
from ..model.codec import decode, encode
from ..model.errors import InputError, Location
from ..model.recording import Recording
from ..model.sweep import Failure, Outcome, SweepPlan, SweepResult
from .folder import write_files
from .stored_run import RECORDING, read_recording
from .sweep_formats import sweep_reports

T = TypeVar("T")

PLAN = "sweep.json.gz"
_FAILURES = "failures"
_DAMAGE = (OSError, EOFError, zlib.error, ValueError)


@dataclass(frozen=True)
class _StoredPlan:
    baseline: str
    """The digest of the recording beside it, which a later `run` into this folder would replace."""
    plan: SweepPlan


@dataclass(frozen=True)
class _StoredFailure:
    key: str
    recording: Recording


class SweepFolder:
    """It only sees the failures that were run on the same lab, backend and versions as `baseline`."""

    def __init__(self, path: Path, baseline: Recording) -> None:
        self.path, self._baseline = path, baseline
        self._key = _digest(repr((baseline.inputs, baseline.environment, baseline.format_version)).encode())

    def begin(self, plan: SweepPlan) -> None:
        """Until the sweep ends, its reports say that nothing was run: never what an earlier sweep found."""
        baseline = _packed(self._baseline)
        reports = sweep_reports(self._baseline, judge_sweep(self._baseline, plan, {}), self.recording)
        write_files(self.path, {**reports, PLAN: _packed(_StoredPlan(_digest(baseline), plan)), RECORDING: baseline})

    def write_reports(self, result: SweepResult, out: Path) -> None:
        write_files(out, sweep_reports(self._baseline, result, self.recording))

    def write(self, failure: Failure, recording: Recording) -> None:
        write_files(self.path / _FAILURES, {_file_name(failure): _packed(_StoredFailure(self._key, recording))})

    def recording(self, failure: Failure) -> Recording | None:
        path = self.path / _FAILURES / _file_name(failure)
        stored = _read(_StoredFailure, path) if path.exists() else None
        return stored.recording if stored and stored.key == self._key else None

    def outcome(self, failure: Failure) -> Outcome | None:
        recording = self.recording(failure)
        return judge_failure(failure, recording) if recording else None


def holds_sweep(folder: Path) -> bool:
    if not ((folder / PLAN).is_file() and (folder / RECORDING).is_file()):
        return False
    return _read(_StoredPlan, folder / PLAN).baseline == _digest((folder / RECORDING).read_bytes())


def read_sweep(folder: Path) -> tuple[Recording, SweepResult]:
    """The baseline, and every stored failure judged again."""
    baseline, plan = read_recording(folder), _read(_StoredPlan, folder / PLAN).plan
    store = SweepFolder(folder, baseline)
    tried: dict[Failure, Outcome] = {}
    for each in plan.classes:
        if first := store.outcome(each.first):
            twins = (store.outcome(twin.failure) for twin in each.twins if first.doubt)
            tried |= {outcome.failure: outcome for outcome in (first, *twins) if outcome}
    return baseline, judge_sweep(baseline, plan, tried)


def _file_name(failure: Failure) -> str:
    return f"{_digest(failure.name.encode())[:24]}.json.gz"


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()


def _packed(value: object) -> bytes:
    return gzip.compress(encode(value), compresslevel=3, mtime=0)


def _read(kind: type[T], path: Path) -> T:
    try:
        return decode(kind, gzip.decompress(path.read_bytes()))
    except _DAMAGE as error:
        cause = f"it cannot be read ({str(error).splitlines()[0]}); remove it, and run the sweep again"
        raise InputError(cause, Location(str(path))) from error
