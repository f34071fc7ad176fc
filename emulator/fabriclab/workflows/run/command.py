"""The verbs `run` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from ...cli.options import (
    AttachOption,
    BackendName,
    BackendOption,
    CheckOption,
    Format,
    FormatOption,
    FrrOption,
    KernelName,
    KernelOption,
    LabArgument,
    NameOption,
    OutOption,
    ScenarioOption,
    SetOption,
    SetupOption,
    VerboseOption,
)
from ...cli.verdict import VerdictCommand, finish, lab_options
from ...model.errors import InputError


def run(
    lab: LabArgument,
    scenario: ScenarioOption = None,
    keep: Annotated[bool, typer.Option("--keep", help="Leave the lab deployed afterwards.")] = False,
    name: NameOption = None,
    overrides: SetOption = None,
    setup: SetupOption = None,
    checks: CheckOption = None,
    backend: BackendOption = BackendName.NETNS,
    kernel: KernelOption = KernelName.AUTO,
    frr: FrrOption = None,
    attach: AttachOption = False,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
    out: OutOption = None,
) -> None:
    """Deploy a lab, check its baseline, run each scenario, report, and destroy it."""
    if name and not keep:
        raise InputError("--name names a lab that stays up; add --keep")
    from ...harness.client import start_supervisor_early

    start_supervisor_early()
    from . import workflow

    with lab_options(overrides, setup, checks, backend, kernel, frr, out, attach=attach) as options:
        outcome = workflow.run(lab, options, scenarios=scenario or (), keep=keep, name=name)
    finish(outcome, format, verbose, out)


class ReportCommand(VerdictCommand):
    def clear_input(self, out: Path) -> None:
        """The reports of the run that it reads are true."""


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of a run, a sweep or a diff.")],
    checks: CheckOption = None,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
    out: OutOption = None,
) -> None:
    """Judge and report a stored run again, with no lab."""
    from ..base import Options, open_report

    finish(open_report(folder, Options(check_sources=checks or ())), format, verbose, out or folder)
