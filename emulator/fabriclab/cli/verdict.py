"""How a command that gives a verdict begins and ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer
from typer.core import TyperCommand

from ..model.errors import FabriclabError
from .options import Format, with_setup
from .output import print_json, progress_bar, show, tell

if TYPE_CHECKING:
    from ..workflows.base import Options, Report


class VerdictCommand(TyperCommand):
    """Clears `--out` before it even checks its arguments, so that no way of ending leaves an earlier verdict there."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        out, others = _split_out(args)
        is_dry = "--dry-run" in args and any("--dry-run" in each.opts for each in self.params)
        if out is not None and not ctx.resilient_parsing and "--help" not in args and not is_dry:
            is_input = os.path.realpath(out) in map(os.path.realpath, others)
            (self.clear_input if is_input else self.clear)(Path(out))
        return super().parse_args(ctx, args)

    def clear(self, out: Path) -> None:
        from ..store.folder import clear

        clear(out)

    def clear_input(self, out: Path) -> None:
        """For a folder that is also one of the arguments. A command that reads stored results keeps them."""
        self.clear(out)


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


@contextmanager
def lab_options(
    overrides: list[str] | None,
    setup: Path | None,
    checks: list[str] | None,
    backend: str,
    kernel: str,
    frr: str | None,
    out: Path | None = None,
    *,
    attach: bool = False,
) -> Iterator["Options"]:
    """The options of a verb that starts labs. Its progress is shown for the length of the block."""
    from ..workflows.base import Options

    with progress_bar() as progress:
        yield Options(
            overrides=with_setup(overrides, setup),
            backend=backend,
            kernel=kernel,
            frr=frr,
            attach=attach,
            check_sources=checks or (),
            out=out,
            progress=progress,
        )


def finish(report: "Report", format: Format, verbose: bool, out: Path | None) -> NoReturn:
    """Store it, print it and exit. A folder that cannot be written must not cost the user the verdict."""
    from ..model.result import Status, worst

    status = report.status
    try:
        if out:
            report.store(out)
    except FabriclabError as error:
        tell(f"error: {error}")
        status = worst((status, Status.ERROR))
    finally:
        if format is Format.JSON:
            print_json(report.json())
        else:
            show(report.view(), verbose)
    raise typer.Exit({Status.PASSED: 0, Status.FAILED: 1}.get(status, 2))
