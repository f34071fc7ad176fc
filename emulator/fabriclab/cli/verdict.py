"""Judging a recording, and ending a command on its verdict."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeVar

import typer

from ..model.errors import FabriclabError
from .options import Format
from .output import print_json, show, tell

if TYPE_CHECKING:
    from rich.console import RenderableType

    from ..model.diff import Diff
    from ..model.recording import Recording
    from ..model.result import RunResult
    from ..model.sweep import SweepResult

Result = TypeVar("Result", "RunResult", "SweepResult", "Diff")


def conclude(recording: "Recording", format: Format, out: Path | None) -> NoReturn:
    from ..checks.judge import judge
    from ..reports.json_result import result_document
    from ..reports.stored_run import store_run
    from ..reports.terminal import result_view

    result = judge(recording)
    store = partial(store_run, out, recording, result) if out else None
    finish(result, format, result_document, result_view, store)


def finish(
    result: Result,
    format: Format,
    document: Callable[[Result], dict[str, object]],
    view: Callable[[Result], "RenderableType"],
    store: Callable[[], None] | None,
) -> NoReturn:
    """A folder that cannot be written must not cost the user the verdict."""
    from ..model.result import Status, worst

    status = result.status
    try:
        if store:
            store()
    except FabriclabError as error:
        tell(f"error: {error}")
        status = worst((status, Status.ERROR))
    finally:
        if format is Format.JSON:
            print_json(document(result))
        else:
            show(view(result))
    raise typer.Exit({Status.PASSED: 0, Status.FAILED: 1}.get(status, 2))
