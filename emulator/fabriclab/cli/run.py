"""`run` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from ..model.errors import InputError
from .diff import conclude_diff
from .options import (
    AttachOption,
    BackendName,
    BackendOption,
    Format,
    FormatOption,
    FrrOption,
    LabArgument,
    NameOption,
    OutOption,
    SetOption,
)
from .output import progress
from .sweep import conclude_sweep
from .verdict import conclude


def run(
    lab: LabArgument,
    scenario: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run only this one. Repeatable.")] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Leave the lab deployed afterwards.")] = False,
    name: NameOption = None,
    overrides: SetOption = None,
    backend: BackendOption = BackendName.NETNS,
    frr: FrrOption = None,
    attach: AttachOption = False,
    format: FormatOption = Format.TABLE,
    out: OutOption = None,
) -> None:
    """Deploy a lab, check its baseline, run each scenario, report, and destroy it."""
    if name and not keep:
        raise InputError("--name names a lab that stays up; add --keep")
    say = progress()
    from ..harness.client import start_supervisor_early

    start_supervisor_early()
    from ..analysis.targets import require_known
    from ..backends.base import BackendOptions
    from ..harness.runner import Runner
    from ..labfile.load import load_lab
    from ..store.runs import prepare_folder

    loaded = load_lab(lab, overrides or ())
    for wanted in scenario or ():
        require_known("scenario", wanted, ["baseline", *(each.name for each in loaded.scenarios)])
    if out:
        prepare_folder(out)
    deploy_as = (name or loaded.name) if keep else None
    with Runner(loaded, BackendOptions(backend, frr, attach), say, deploy_as) as runner:
        recording = runner.run_all(each for each in loaded.scenarios if not scenario or each.name in scenario)
    if deploy_as:
        say(f"{deploy_as} is still deployed; `fabriclab destroy {deploy_as}` ends it")
    conclude(recording, format, out)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's output folder.")],
    format: FormatOption = Format.TABLE,
    out: OutOption = None,
) -> None:
    """Judge and report a stored run again, with no lab."""
    from ..store.runs import read_recording
    from ..workflows.diff.folder import holds_diff, read_comparison
    from ..workflows.sweep.folder import holds_sweep, read_sweep

    if holds_diff(folder):
        conclude_diff(read_comparison(folder), format, out or folder)
    if holds_sweep(folder):
        conclude_sweep(*read_sweep(folder), format, folder, out or folder)
    conclude(read_recording(folder), format, out or folder)
