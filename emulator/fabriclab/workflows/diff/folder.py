"""A diff's output folder: both sides, and every report made from them."""

from pathlib import Path

from ...store.files import require_writable, write_files
from ...store.runs import RECORDING, REPORTS, packed, read_stored
from .model import COMPARISON_VERSION, Comparison, Diff
from .older_files import redacted_comparison
from .views import diff_reports

COMPARISON = "diff.json.gz"
_FILES = (COMPARISON, *REPORTS)


def prepare_diff_folder(folder: Path) -> None:
    require_writable(folder, _FILES)


def store_diff(folder: Path, diff: Diff) -> None:
    write_files(folder, {COMPARISON: packed(diff.comparison), **diff_reports(diff)})


def holds_diff(folder: Path) -> bool:
    """Where a run has used the folder too, the later one counts."""
    stored = sorted(
        filter(Path.exists, (folder / RECORDING, folder / COMPARISON)), key=lambda path: path.stat().st_mtime_ns
    )
    return bool(stored) and stored[-1].name == COMPARISON


def read_comparison(folder: Path) -> Comparison:
    return redacted_comparison(read_stored(folder / COMPARISON, Comparison, COMPARISON_VERSION))
