"""A run's output folder: its recording, and every report made from it."""

import gzip
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from ..analysis.redaction import Redactor, safe_inputs
from ..common.codec import T, decode, encode
from ..model.errors import InputError, Location
from ..model.recording import RECORDING_VERSION, Recording
from ..model.result import RunResult
from ..reports.views import run_reports
from .files import require_writable, write_files

RECORDING = "recording.json.gz"
REPORTS = ("result.json", "junit.xml", "summary.md", "report.html")
_FILES = (RECORDING, *REPORTS)


@dataclass(frozen=True)
class _Versioned:
    """What every stored file has, in any version."""

    format_version: int


def prepare_folder(folder: Path) -> None:
    require_writable(folder, _FILES)


def store_run(folder: Path, recording: Recording, result: RunResult) -> None:
    stored = packed(replace(recording, inputs=safe_inputs(recording)))
    write_files(folder, {RECORDING: stored, **run_reports(recording, result)})


def read_recording(folder: Path) -> Recording:
    return Redactor().recording(read_stored(folder / RECORDING, Recording, RECORDING_VERSION))


def packed(value: object) -> bytes:
    return gzip.compress(encode(value), compresslevel=3, mtime=0)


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
        raise InputError(f"{path.parent} holds no stored run; `fabriclab run LAB --out DIR` writes one") from error
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise InputError(f"not a whole recording: {str(error).splitlines()[0]}", Location(str(path))) from error
