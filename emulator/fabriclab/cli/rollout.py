"""`rollout`."""

from typing import Annotated

import typer

from .options import BackendName, BackendOption, Format, FormatOption, FrrOption, OutOption, SetOption
from .output import progress
from .verdict import conclude


def rollout(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="The lab as it is, also as `PATH@REVISION`.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The same lab with other configs.")],
    stage: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'KIND WHICH...'", help="The next stage, such as 'role spine' or 'node leaf1*'. Repeatable."
        ),
    ] = None,
    by: Annotated[str, typer.Option(help="Stages for the rest: node, role, tier, plane, pod or region.")] = "node",
    drain: Annotated[bool, typer.Option("--drain", help="Drain each stage while it changes.")] = False,
    overrides: SetOption = None,
    backend: BackendOption = BackendName.NETNS,
    frr: FrrOption = None,
    format: FormatOption = Format.TABLE,
    out: OutOption = None,
) -> None:
    """Apply a change stage by stage, roll it back, check every step, and compare the result with a fresh boot."""
    say = progress()
    from ..backends.base import BackendOptions
    from ..harness.runner import record_rollout
    from ..labfile.revision import load_lab_at
    from ..store.runs import prepare_folder
    from ..workflows.rollout.plan import plan_rollout

    first, second = (load_lab_at(reference, overrides or ()) for reference in (before, after))
    lab, scenario = plan_rollout(first, second, stage or (), by, drain)
    if out:
        prepare_folder(out)
    conclude(record_rollout(lab, scenario, second, BackendOptions(backend, frr), say), format, out)
