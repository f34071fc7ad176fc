"""Judging a recording, and ending a command on its verdict."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer
from typer.core import TyperCommand

from ..model.errors import FabriclabError
from .options import Format
from .output import print_json, show, tell

if TYPE_CHECKING:
    from ..model.recording import Recording
    from ..model.result import RunResult
    from ..reports.document import Document
    from ..workflows.diff.model import Diff
    from ..workflows.sweep.plan import SweepResult

Result = TypeVar("Result", "RunResult", "SweepResult", "Diff")


class VerdictCommand(TyperCommand):
    """Clears `--out` before it even checks its arguments, so that no way of ending leaves an earlier verdict there."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        out, others = _split_out(args)
        if out is not None and not ctx.resilient_parsing and "--help" not in args:
            self._clear(Path(out), is_named=os.path.realpath(out) in map(os.path.realpath, others))
        return super().parse_args(ctx, args)

    def _clear(self, out: Path, is_named: bool) -> None:
        """`report` and `diff` may be about to read the folder. The reports of the run that `report` reads are true."""
        from ..store.files import remove_files
        from ..store.runs import RECORDING, REPORTS
        from ..workflows.diff.folder import COMPARISON
        from ..workflows.sweep.folder import PLAN

        if not is_named or self.name not in ("report", "diff"):
            remove_files(out, (*REPORTS, RECORDING, PLAN, COMPARISON))
        elif self.name == "diff":
            remove_files(out, REPORTS)


def _split_out(args: list[str]) -> tuple[str | None, list[str]]:
    """The folder that `--out` names, and the other words."""
    out, others, words = None, [], iter(args)
    for word in words:
        if word == "--out":
            out = next(words, out)
        elif word.startswith("--out="):
            out = word.removeprefix("--out=")
        else:
            others.append(word)
    return out, others


def conclude(recording: "Recording", format: Format, out: Path | None) -> NoReturn:
    from ..checks.judge import judge
    from ..reports.json_result import result_json
    from ..reports.views import result_view
    from ..store.runs import store_run

    result = judge(recording)
    store = partial(store_run, out, recording, result) if out else None
    finish(result, format, result_json, result_view, store)


def finish(
    result: Result,
    format: Format,
    document: Callable[[Result], dict[str, object]],
    view: Callable[[Result], "Document"],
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
