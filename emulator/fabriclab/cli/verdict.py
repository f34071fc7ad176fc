"""Judging a recording, and ending a command on its verdict."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from ..model.errors import FabriclabError
from .options import Format
from .output import console, print_json

if TYPE_CHECKING:
    from ..model.recording import Recording
    from ..model.result import Status


def conclude(recording: "Recording", format: Format, out: Path | None) -> NoReturn:
    from ..checks.judge import judge
    from ..model.result import Status, worst
    from ..reports.json_result import result_document
    from ..reports.stored_run import store_run
    from ..reports.terminal import result_view

    result = judge(recording)
    status = result.status
    try:
        if out:
            store_run(out, recording, result)
    except FabriclabError as error:
        print(f"error: {error}", file=sys.stderr)
        status = worst((status, Status.ERROR))
    finally:  # A folder that cannot be written must not cost the user the verdict.
        if format is Format.JSON:
            print_json(result_document(result))
        else:
            console().print(result_view(result))
    exit_on(status)


def exit_on(status: "Status") -> NoReturn:
    from ..model.result import Status

    raise typer.Exit({Status.PASSED: 0, Status.FAILED: 1}.get(status, 2))
