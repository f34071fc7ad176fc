"""`fabriclab plan`."""

import typer

from .options import Format, FormatOption, LabArgument, SetOption
from .output import print_json, show


def plan(lab: LabArgument, overrides: SetOption = None, output_format: FormatOption = Format.TABLE) -> None:
    """Size a design and check its design rules, without starting it."""
    from ..analysis.sizing import make_plan
    from ..common.memory import gc_paused
    from ..labfile.load import load_design
    from ..reports.plan import plan_json, plan_view

    with gc_paused():
        result = make_plan(load_design(lab, overrides or ()))
    if output_format is Format.JSON:
        print_json(plan_json(result))
    else:
        show(plan_view(result))
    if result.broken_rules:
        raise typer.Exit(1)
