"""An output folder: which kind of result it holds, the data that the result is made from, and its reports."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from ..analysis.redaction import Redactor, safe_inputs
from ..common.codec import T, decode, encode
from ..model.errors import InputError, Location
from ..model.recording import RECORDING_VERSION, Recording, StepRecord
from .files import digest, read_manifest, remove_files, require_writable, write_files
from .members import Member, pack
from .steps import outline_text, pack_steps, read_step, records_of, step_members

RECORDING = "recording.json.gz"
REPORTS = ("result.json", "junit.xml", "summary.md", "report.html")
_ALL_REPORTS = (*REPORTS, "coverage.lcov")  # Only a lab with a policy has the last.
_DATA_SUFFIX = ".json.gz"
_LAST_KEY = re.compile(rb',"format_version":(\d+)}$')


def prepare(folder: Path | None, *data: str) -> None:
    """Fail before a long run if its reports or these files could not be written afterwards."""
    if folder:
        require_writable(folder, (*data, *_ALL_REPORTS))


def clear(folder: Path, *, keep_data: bool = False) -> None:
    """Remove an earlier verdict. Subfolders stay, so that a sweep can resume."""
    remove_files(
        folder, lambda name: name in _ALL_REPORTS or (not keep_data and name.endswith(_DATA_SUFFIX) and "/" not in name)
    )


def write(folder: Path, kind: str, data: Mapping[str, bytes], reports: Mapping[str, bytes]) -> None:
    """`kind` is the name of the workflow that can read `data` again."""
    write_files(folder, {**data, **reports}, kind)


def kind_of(folder: Path) -> str | None:
    """None if it holds no result."""
    if not folder.is_dir():
        return None
    manifest = read_manifest(folder)
    if manifest.kind and _has_data(folder, manifest.files):
        return manifest.kind
    return _kind_in_version_1(folder)


def _has_data(folder: Path, names: Iterable[str]) -> bool:
    return any(name.endswith(_DATA_SUFFIX) and (folder / name).exists() for name in names)


def packed(value: object) -> bytes:
    return pack(encode(value))


def packed_recording(recording: Recording) -> bytes:
    return pack_steps(replace(recording, inputs=safe_inputs(recording)))


class StoredSteps:
    """A folder's recording, of which each step is read when it is asked for. Steps count from 0, the baseline."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / RECORDING
        self._redactor = Redactor()
        with _reading(self._path):
            self._members = step_members(self._path.read_bytes())
        self.outline = self._outline(self._members) if self._members else read_recording(folder)
        """For its header, its scenarios and the names of their steps. A step may have nothing but its name."""

    @cached_property
    def header(self) -> Recording:
        """The recording with its baseline, and without its scenarios."""
        return replace(self.outline, baseline=self._read(0), scenarios=())

    def record(self, position: int) -> StepRecord:
        return self._read(position) if position else self.header.baseline

    def _read(self, position: int) -> StepRecord:
        if not self._members:
            return records_of(self.outline)[position]
        return self._redactor.record(read_step(self._members, position, partial(_reading, self._path)))

    def _outline(self, members: list[Member]) -> Recording:
        with _reading(self._path):
            return self._redactor.recording(_decoded(self._path, outline_text(members), Recording, RECORDING_VERSION))


def read_recording(folder: Path) -> Recording:
    return Redactor().recording(read_stored(folder / RECORDING, Recording, RECORDING_VERSION))


@dataclass(frozen=True)
class _Versioned:
    """What every stored file has, in any version."""

    format_version: int


def read_stored(path: Path, kind: type[T], newest: int) -> T:
    with _reading(path):
        return _decoded(path, gzip.decompress(path.read_bytes()), kind, newest)


def _decoded(path: Path, text: bytes, kind: type[T], newest: int) -> T:
    last = _LAST_KEY.search(text[-64:])  # Where we write it. This saves parsing a large file twice.
    version = int(last[1]) if last else decode(_Versioned, text).format_version
    if version > newest:
        raise InputError(
            f"it has format version {version}, and this fabriclab reads up to {newest}; upgrade fabriclab",
            Location(str(path)),
        )
    return decode(kind, text)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise nothing_stored(path.parent) from error
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise InputError(f"not a whole recording: {str(error).splitlines()[0]}", Location(str(path))) from error


def nothing_stored(folder: Path) -> InputError:
    return InputError(f"{folder} holds no stored run; `fabriclab run LAB --out DIR` writes one")


@dataclass(frozen=True)
class _SweepPlanHead:
    baseline: str
    """The digest of the recording that the plan belongs to."""


@dataclass(frozen=True)
class _ResultHead:
    scenarios: list[object] | None = None
    """A diff's result has none."""


def _kind_in_version_1(folder: Path) -> str | None:
    """Its manifest names no kind. The same holds for a folder that was copied without its hidden files."""
    recording, plan = folder / RECORDING, folder / "sweep.json.gz"
    if (folder / "diff.json.gz").exists() and not (recording.exists() and _reports_on_a_run(folder)):
        return "diff"
    if not recording.exists():
        return None
    is_sweep = plan.is_file() and read_stored(plan, _SweepPlanHead, 1).baseline == digest(recording.read_bytes())
    return "sweep" if is_sweep else "run"


def _reports_on_a_run(folder: Path) -> bool:
    """Where a run and a diff have both used the folder, the later one wrote the reports."""
    with suppress(OSError, ValueError):
        return decode(_ResultHead, (folder / "result.json").read_bytes()).scenarios is not None
    return False
