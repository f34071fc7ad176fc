"""`sweep`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from .options import BackendName, BackendOption, Format, FormatOption, FrrOption, LabArgument, OutOption, SetOption
from .output import progress
from .verdict import finish

if TYPE_CHECKING:
    from ..model.recording import Recording
    from ..workflows.sweep.plan import SweepResult

_MAX_JOBS = 64


def sweep(
    lab: LabArgument,
    depth: Annotated[int, typer.Option(metavar="K", min=1, help="Try every set of up to K failures.")] = 1,
    no_symmetry: Annotated[bool, typer.Option("--no-symmetry", help="Run every failure, and infer none.")] = False,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=_MAX_JOBS, help="How many copies of the lab run at once.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the copies on the workers of this Dask scheduler.")
    ] = None,
    overrides: SetOption = None,
    backend: BackendOption = BackendName.NETNS,
    frr: FrrOption = None,
    format: FormatOption = Format.TABLE,
    out: OutOption = None,
) -> None:
    """Try every link, node and domain failure, and rank the worst. With --out, an interrupted sweep resumes."""
    say = progress()
    from ..backends.base import BackendOptions
    from ..labfile.load import load_lab
    from ..workflows.sweep.workflow import sweep_lab

    loaded, options = load_lab(lab, overrides or ()), BackendOptions(backend, frr)
    baseline, result = sweep_lab(
        loaded, options, say, depth=depth, symmetry=not no_symmetry, jobs=jobs, folder=out, scheduler=scheduler
    )
    conclude_sweep(baseline, result, format, out, out)


def conclude_sweep(
    baseline: "Recording", result: "SweepResult", format: Format, stored: Path | None, out: Path | None
) -> NoReturn:
    from ..workflows.sweep.folder import SweepFolder
    from ..workflows.sweep.views import sweep_json, sweep_view

    store = partial(SweepFolder(stored, baseline).write_reports, result, out) if stored and out else None
    finish(result, format, sweep_json, sweep_view, store)
