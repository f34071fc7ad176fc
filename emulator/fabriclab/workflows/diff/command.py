"""The verbs `diff` and `baseline`."""

from pathlib import Path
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
    ScenarioOption,
    SetOption,
    SetupOption,
    VerboseOption,
)
from ...cli.output import tell
from ...cli.verdict import VerdictCommand, finish, lab_options

_OPERAND = "A lab, a lab as `PATH@REVISION`, a stored run's folder, or a baseline file."

SweepOption = Annotated[int, typer.Option(metavar="K", min=0, help="Also try every set of up to K failures.")]
OwnSetOption = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="--set for that lab alone.")]
OwnFrrOption = Annotated[str | None, typer.Option(metavar="ROOT|IMAGE", help="--frr for that lab alone.")]


class DiffCommand(VerdictCommand):
    def clear_input(self, out: Path) -> None:
        """The stored run is about to be read."""
        from ...store.folder import clear

        clear(out, keep_data=True)


def diff(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help=_OPERAND)],
    after: Annotated[str | None, typer.Argument(metavar="[AFTER]", help="Likewise; BEFORE again if left out.")] = None,
    expect: Annotated[
        list[str] | None, typer.Option(metavar="'KIND [NAME|PREFIX]...'", help="Let such changes pass. Repeatable.")
    ] = None,
    scenario: ScenarioOption = None,
    sweep: SweepOption = 0,
    overrides: SetOption = None,
    setup: SetupOption = None,
    before_set: OwnSetOption = None,
    after_set: OwnSetOption = None,
    checks: CheckOption = None,
    backend: BackendOption = BackendName.NETNS,
    kernel: KernelOption = KernelName.AUTO,
    frr: FrrOption = None,
    before_frr: OwnFrrOption = None,
    after_frr: OwnFrrOption = None,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
    out: OutOption = None,
) -> None:
    """Show what a change does to routing, and exit 1 on a regression."""
    from . import workflow

    with lab_options(overrides, setup, checks, backend, kernel, frr, out) as options:
        old = workflow.Operand(before, before_set or (), before_frr)
        new = workflow.Operand(after or before, after_set or (), after_frr)
        report = workflow.diff(old, new, options, expect=expect or (), scenarios=scenario or (), sweep=sweep)
    finish(report, format, verbose, out)


def baseline(
    lab: Annotated[str, typer.Argument(metavar="LAB", help=_OPERAND)],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write, such as fabric.baseline.")],
    scenario: ScenarioOption = None,
    sweep: SweepOption = 0,
    overrides: SetOption = None,
    setup: SetupOption = None,
    checks: CheckOption = None,
    backend: BackendOption = BackendName.NETNS,
    kernel: KernelOption = KernelName.AUTO,
    frr: FrrOption = None,
) -> None:
    """Write what a lab does to a file that you can commit, review, and give to `diff`."""
    from ...common.text import listed
    from . import workflow

    with lab_options(overrides, setup, checks, backend, kernel, frr) as options:
        known = workflow.baseline(lab, file, options, scenarios=scenario or (), sweep=sweep)
    tell(f"wrote {file}" + (f"; it records {listed(known)} as known" if known else ""))
