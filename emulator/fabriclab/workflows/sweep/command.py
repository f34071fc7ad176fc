"""The verb `sweep`."""

from typing import Annotated

import typer

from ...cli.options import (
    BackendName,
    BackendOption,
    CheckOption,
    Format,
    FormatOption,
    FrrOption,
    KernelName,
    KernelOption,
    LabArgument,
    OutOption,
    SetOption,
    SetupOption,
    VerboseOption,
    with_setup,
)
from ...cli.output import progress_bar
from ...cli.verdict import finish
from . import MAX_JOBS


def sweep(
    lab: LabArgument,
    depth: Annotated[int, typer.Option(metavar="K", min=1, help="Try every set of up to K failures.")] = 1,
    no_symmetry: Annotated[bool, typer.Option("--no-symmetry", help="Run every failure, and infer none.")] = False,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=MAX_JOBS, help="How many copies of the lab run at once.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the copies on the workers of this Dask scheduler.")
    ] = None,
    overrides: SetOption = None,
    setup: SetupOption = None,
    checks: CheckOption = None,
    backend: BackendOption = BackendName.NETNS,
    kernel: KernelOption = KernelName.AUTO,
    frr: FrrOption = None,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
    out: OutOption = None,
) -> None:
    """Try every link, node and domain failure, and rank the worst. With --out, an interrupted sweep resumes."""
    from ..base import Options
    from . import workflow

    with progress_bar() as progress:
        options = Options(
            overrides=with_setup(overrides, setup),
            backend=backend,
            kernel=kernel,
            frr=frr,
            check_sources=checks or (),
            out=out,
            progress=progress,
        )
        report = workflow.sweep(lab, options, depth=depth, symmetry=not no_symmetry, jobs=jobs, scheduler=scheduler)
    finish(report, format, verbose, out)
