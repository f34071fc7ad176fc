"""`diff` and `baseline`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ..model.errors import FabriclabError, InputError
from .options import BackendName, BackendOption, Format, FormatOption, FrrOption, OutOption, SetOption
from .output import progress
from .verdict import finish

if TYPE_CHECKING:
    from ..workflows.diff.model import Comparison
    from ..workflows.diff.workflow import Side

_SIDE = "A lab, a lab as `PATH@REVISION`, a stored run's folder, or a baseline file."

ScenarioOption = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run only this one. Repeatable.")]
SweepOption = Annotated[int, typer.Option(metavar="K", min=0, help="Also try every set of up to K failures.")]
SideSetOption = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="--set for that side alone.")]
SideFrrOption = Annotated[str | None, typer.Option(metavar="ROOT|IMAGE", help="--frr for that side alone.")]


def diff(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help=_SIDE)],
    after: Annotated[str | None, typer.Argument(metavar="[AFTER]", help="Likewise; BEFORE again if left out.")] = None,
    expect: Annotated[
        list[str] | None, typer.Option(metavar="'KIND [NAME|PREFIX]...'", help="Let such changes pass. Repeatable.")
    ] = None,
    scenario: ScenarioOption = None,
    sweep: SweepOption = 0,
    overrides: SetOption = None,
    before_set: SideSetOption = None,
    after_set: SideSetOption = None,
    backend: BackendOption = BackendName.NETNS,
    frr: FrrOption = None,
    before_frr: SideFrrOption = None,
    after_frr: SideFrrOption = None,
    format: FormatOption = Format.TABLE,
    out: OutOption = None,
) -> None:
    """Show what a change does to routing, and exit 1 on a regression."""
    say = progress()
    from ..workflows.diff.compare import parse_declaration
    from ..workflows.diff.folder import prepare_diff_folder
    from ..workflows.diff.model import Comparison
    from ..workflows.diff.workflow import observe

    expected = tuple(parse_declaration(text).text for text in expect or ())
    sides = (
        _side(before, overrides or [], before_set or [], backend, frr, before_frr),
        _side(after or before, overrides or [], after_set or [], backend, frr, after_frr),
    )
    _require_a_lab(sides, overrides or frr)
    if out:
        prepare_diff_folder(out)
    old, new = observe(sides, scenario or (), sweep, say)
    conclude_diff(Comparison(old, new, (sides[0].label, sides[1].label), expected), format, out)


def baseline(
    lab: Annotated[str, typer.Argument(metavar="LAB", help=_SIDE)],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write, such as fabric.baseline.")],
    scenario: ScenarioOption = None,
    sweep: SweepOption = 0,
    overrides: SetOption = None,
    backend: BackendOption = BackendName.NETNS,
    frr: FrrOption = None,
) -> None:
    """Write what a lab does to a file that you can commit, review, and give to `diff`."""
    say = progress()
    from ..common.text import listed
    from ..workflows.diff.baseline_file import require_replaceable, write_baseline
    from ..workflows.diff.workflow import observe

    require_replaceable(file)
    side = _side(lab, [], overrides or [], backend, None, frr)
    (behaviour,) = observe([replace(side, label=lab)], scenario or (), sweep, say)
    if behaviour.errors:
        raise FabriclabError(f"{file} was not written: {behaviour.errors[0]}")
    write_baseline(file, behaviour)
    failures = [each for step in behaviour.steps.values() for each in step.failures if each.severity == "failure"]
    known = f"; it records {listed(each.code for each in failures)} as known" if failures else ""
    say(f"wrote {file}{known}")


def conclude_diff(comparison: "Comparison", format: Format, out: Path | None) -> NoReturn:
    from ..workflows.diff.compare import compare
    from ..workflows.diff.folder import store_diff
    from ..workflows.diff.views import diff_json, diff_view

    result = compare(comparison)
    finish(result, format, diff_json, diff_view, partial(store_diff, out, result) if out else None)


def _side(
    reference: str, common: list[str], own: list[str], backend: str, common_frr: str | None, own_frr: str | None
) -> "Side":
    from ..backends.base import BackendOptions
    from ..common.secrets import hide_secrets
    from ..workflows.diff.workflow import read_side

    side = read_side(reference, [*common, *own], BackendOptions(backend, own_frr or common_frr))
    _require_a_lab((side,), own or own_frr)
    return replace(side, label=f"{reference} with {', '.join(map(hide_secrets, own))}" if own else reference)


def _require_a_lab(sides: tuple["Side", ...], has_options: object) -> None:
    from ..model.lab import LabSpec

    if has_options and not any(isinstance(side.content, LabSpec) for side in sides):
        raise InputError(f"{sides[0].label} has already run, so --set and --frr cannot change it")
