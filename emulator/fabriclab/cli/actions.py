"""Acting on a deployed lab, in the words of scenario steps. Each verb exits 0 once the lab has settled."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..model.errors import InputError
from .deployed import deployed_name, require_sound
from .options import (
    CheckOption,
    Format,
    FormatOption,
    LabArgument,
    NameOption,
    SetOption,
    TargetArgument,
    VerboseOption,
)
from .output import print_json, show

if TYPE_CHECKING:
    from ..workflows.live import JudgedStep

PrefixArgument = Annotated[str, typer.Argument(metavar="PREFIX")]
InjectorOption = Annotated[str | None, typer.Option(metavar="NODE", help="The ExaBGP node, if there are several.")]
ToOption = Annotated[str | None, typer.Option(metavar="NODE", help="One of its routers, rather than all.")]


def fail(
    lab: LabArgument,
    target: TargetArgument,
    silent: Annotated[bool, typer.Option("--silent", help="Drop packets and keep the carrier: --mode silent.")] = False,
    mode: Annotated[str | None, typer.Option(help="down, flap, silent, swap, crash, restart or key-mismatch.")] = None,
    loss: Annotated[str | None, typer.Option(metavar="SHARE", help="What a silent fault drops, such as 30%.")] = None,
    one_way: Annotated[bool, typer.Option("--one-way", help="Drop only from the first end to the second.")] = False,
    flaps: Annotated[int | None, typer.Option(help="How often a link flaps.")] = None,
    swap_with: Annotated[str | None, typer.Option(metavar="'link C D'", help="The other cable of a swap.")] = None,
    daemon: Annotated[str | None, typer.Option(help="What crashes or restarts, if not bgpd.")] = None,
    name: NameOption = None,
    checks: CheckOption = None,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
) -> None:
    """Inject a fault, and wait for the lab to settle."""
    if silent and mode not in (None, "silent"):
        raise InputError(f"--silent and --mode {mode} are different faults; give one")
    settings = _given(
        mode="silent" if silent else mode,
        loss=loss,
        one_way=one_way or None,
        flaps=flaps,
        swap_with=swap_with,
        daemon=daemon,
    )
    _act(deployed_name(lab, name), {"fail": " ".join(target), **settings}, checks, format, verbose)


def drain(
    lab: LabArgument,
    target: TargetArgument,
    name: NameOption = None,
    checks: CheckOption = None,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
) -> None:
    """Move traffic away with graceful shutdown."""
    _act(deployed_name(lab, name), {"drain": " ".join(target)}, checks, format, verbose)


def restore(
    lab: LabArgument,
    target: Annotated[list[str] | None, typer.Argument(metavar="[TARGET]", help="Without it, everything.")] = None,
    name: NameOption = None,
    checks: CheckOption = None,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
) -> None:
    """Undo faults, drains and edits in vtysh. Without a target, also undo announcements and applied configs."""
    _act(deployed_name(lab, name), {"restore": " ".join(target or ["all"])}, checks, format, verbose)


def announce(
    lab: LabArgument,
    prefix: PrefixArgument,
    bandwidth: Annotated[str | None, typer.Option(metavar="SPEED", help="The real speed, such as 400G.")] = None,
    as_path: Annotated[str, typer.Option(metavar="'ASN...'", help="What follows the injector's own ASN.")] = "",
    community: Annotated[list[str] | None, typer.Option(help="Repeatable.")] = None,
    reachable: Annotated[bool, typer.Option(help="Whether endpoints must reach it.")] = True,
    injector: InjectorOption = None,
    to: ToOption = None,
    name: NameOption = None,
    checks: CheckOption = None,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
) -> None:
    """Have ExaBGP announce a route, or change one."""
    route = _given(prefix=prefix, bandwidth=bandwidth, communities=community, injector=injector, to=to)
    route |= {"as_path": as_path.replace(",", " ").split(), "reachable": reachable}
    _act(deployed_name(lab, name), {"announce": route}, checks, format, verbose)


def withdraw(
    lab: LabArgument,
    prefix: PrefixArgument,
    injector: InjectorOption = None,
    to: ToOption = None,
    name: NameOption = None,
    checks: CheckOption = None,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
) -> None:
    """Have ExaBGP withdraw a route."""
    _act(
        deployed_name(lab, name), {"withdraw": _given(prefix=prefix, injector=injector, to=to)}, checks, format, verbose
    )


def apply(
    lab: LabArgument,
    configs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NODE=FILE]...", help="Without any, each config that LAB now gives and that differs."),
    ] = None,
    overrides: SetOption = None,
    name: NameOption = None,
    checks: CheckOption = None,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
) -> None:
    """Apply new FRR configs to the running lab."""
    if not configs:
        from ..workflows.base import Options
        from ..workflows.live import update_deployed

        options = Options(overrides=overrides or (), check_sources=checks or ())
        _show(update_deployed(deployed_name(lab, name), lab, options), format, verbose)
        return
    if overrides:
        raise InputError("--set changes the configs that LAB gives; it cannot go with NODE=FILE")
    if wrong := [config for config in configs if "=" not in config]:
        raise InputError(f"{wrong[0]!r} is not NODE=FILE")
    _act(deployed_name(lab, name), {"apply": dict(config.split("=", 1) for config in configs)}, checks, format, verbose)


def _given(**settings: object) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value is not None}


def _act(name: str, step: dict[str, object], checks: list[str] | None, format: Format, verbose: bool) -> None:
    from ..workflows.base import Options
    from ..workflows.live import act_on_deployed

    _show(act_on_deployed(name, step, Options(check_sources=checks or ())), format, verbose)


def _show(done: "JudgedStep", format: Format, verbose: bool) -> None:
    from ..reports.json_result import step_json
    from ..reports.views import step_view

    if format is Format.JSON:
        print_json({"lab": done.recording.lab, **step_json(done.result)})
    else:
        show(step_view(done.result, done.earlier_warnings()), verbose)
    require_sound(done.record.unsettled, done.record.snapshot.deaths)
