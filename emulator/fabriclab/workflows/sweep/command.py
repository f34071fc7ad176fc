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
)
from ...cli.output import print_json
from ...cli.verdict import finish, lab_options
from . import MAX_JOBS


def sweep(
    lab: LabArgument,
    depth: Annotated[int, typer.Option(metavar="K", min=1, help="Try every set of up to K failures.")] = 1,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Fail only the nodes, roles or links that match. Repeatable."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the failures, and start no lab.")] = False,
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
    from . import workflow

    if dry_run:
        with lab_options(overrides, setup, checks, backend, kernel, frr) as options:
            names = workflow.failure_names(lab, options, depth, only or ())
        if format is Format.JSON:
            print_json({"failures": names})
        else:
            typer.echo("\n".join(names))
        return
    with lab_options(overrides, setup, checks, backend, kernel, frr, out) as options:
        report = workflow.sweep(
            lab, options, depth=depth, symmetry=not no_symmetry, jobs=jobs, scheduler=scheduler, only=only or ()
        )
    finish(report, format, verbose, out)
