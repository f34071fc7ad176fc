"""The verb `rollout`."""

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
    OutOption,
    SetOption,
    SetupOption,
    VerboseOption,
)
from ...cli.verdict import finish, lab_options


def rollout(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="The lab as it is, also as `PATH@REVISION`.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The same lab with other configs, nodes or links.")],
    stage: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'KIND WHICH...'",
            help="The next stage, such as 'role spine', 'node leaf1*' or 'link A B'. Repeatable.",
        ),
    ] = None,
    by: Annotated[str, typer.Option(help="Stages for the rest: node, role, tier, plane, pod or region.")] = "node",
    drain: Annotated[bool, typer.Option("--drain", help="Drain each stage while it changes.")] = False,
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
    """Apply a change stage by stage, roll it back, check every step, and compare the result with a fresh boot."""
    from . import workflow

    with lab_options(overrides, setup, checks, backend, kernel, frr, out) as options:
        report = workflow.rollout(before, after, options, stages=stage or (), by=by, drain=drain)
    finish(report, format, verbose, out)
