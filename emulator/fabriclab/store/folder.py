"""An output folder: which kind of result it holds, the data that the result is made from, and its reports."""

import gzip
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..analysis.redaction import Redactor, safe_inputs
from ..common.codec import T, decode, encode
from ..model.errors import InputError, Location
from ..model.recording import RECORDING_VERSION, Recording
from .files import digest, read_manifest, remove_files, require_writable, write_files

RECORDING = "recording.json.gz"
REPORTS = ("result.json", "junit.xml", "summary.md", "report.html")
_DATA_SUFFIX = ".json.gz"


def prepare(folder: Path | None, *data: str) -> None:
    """Fail before a long run if its reports or these files could not be written afterwards."""
    if folder:
        require_writable(folder, (*data, *REPORTS))


def clear(folder: Path, *, keep_data: bool = False) -> None:
    """Remove an earlier verdict. Subfolders stay, so that a sweep can resume."""
    remove_files(
        folder, lambda name: name in REPORTS or (not keep_data and name.endswith(_DATA_SUFFIX) and "/" not in name)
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
    return gzip.compress(encode(value), compresslevel=3, mtime=0)


def packed_recording(recording: Recording) -> bytes:
    return packed(replace(recording, inputs=safe_inputs(recording)))


def read_recording(folder: Path) -> Recording:
    return Redactor().recording(read_stored(folder / RECORDING, Recording, RECORDING_VERSION))


@dataclass(frozen=True)
class _Versioned:
    """What every stored file has, in any version."""

    format_version: int


def read_stored(path: Path, kind: type[T], newest: int) -> T:
    try:
        text = gzip.decompress(path.read_bytes())
        version = decode(_Versioned, text).format_version
        if version > newest:
            raise InputError(
                f"it has format version {version}, and this fabriclab reads up to {newest}; upgrade fabriclab",
                Location(str(path)),
            )
        return decode(kind, text)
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
