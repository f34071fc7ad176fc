"""The verbs that start a lab which stays up, look at it, and end it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..model.errors import FabriclabError
from .options import (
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
    SetOption,
    SetupOption,
    VerboseOption,
    with_setup,
)
from .output import print_json, print_lines, progress, progress_bar, show, tell
from .verdict import finish

if TYPE_CHECKING:
    from ..analysis.inventory import Inventory
    from ..harness.client import SupervisorClient


def deployed_name(lab: str, name: str | None) -> str:
    from ..labfile.locate import lab_name

    return name or lab_name(lab)


def attached(lab: str, name: str | None) -> "SupervisorClient":
    from ..harness.client import SupervisorClient

    return SupervisorClient.attach(deployed_name(lab, name))


def require_sound(unsettled: Sequence[object], deaths: Mapping[str, str]) -> None:
    if unsettled:
        raise FabriclabError(
            "\n  ".join(["the lab is up, but did not settle before its deadline:", *map(str, unsettled)])
        )
    if deaths:
        raise FabriclabError("\n".join(["the lab is up, but", *(f"on {node}, {log}" for node, log in deaths.items())]))


def deploy(
    lab: LabArgument,
    name: NameOption = None,
    overrides: SetOption = None,
    setup: SetupOption = None,
    backend: BackendOption = BackendName.NETNS,
    kernel: KernelOption = KernelName.AUTO,
    frr: FrrOption = None,
    attach: AttachOption = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Start a lab that stays up, and return once it has settled."""
    from ..harness.client import start_supervisor_early

    start_supervisor_early()
    from ..backends.base import BackendOptions
    from ..harness.client import SupervisorClient
    from ..labfile.load import load_lab

    loaded = load_lab(lab, with_setup(overrides, setup))
    name = name or loaded.name
    options = BackendOptions(backend, frr, attach, kernel)
    with progress_bar() as bar, SupervisorClient.start(loaded, options, deploy_as=name, progress=bar) as live:
        inventory = live.inventory()
    _show_nodes(name, inventory, format)
    require_sound(inventory.unsettled, inventory.deaths)


def inspect(
    lab: Annotated[str | None, typer.Argument(metavar="[LAB]", help="Without it, list your deployed labs.")] = None,
    name: NameOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show a deployed lab's nodes, links and addresses, and what has been done to it."""
    if not (lab or name):
        _show_labs(format)
        return
    from ..model.scenario import StepSpec

    name = deployed_name(lab or "", name)
    with attached(name, name) as live:
        live.perform(StepSpec("current"))
        _show_nodes(name, live.inventory(), format, in_full=True)


def exec(
    lab: LabArgument,
    node: Annotated[str, typer.Argument(metavar="NODE", help="A node, or a pattern such as 'leaf*'.")],
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    name: NameOption = None,
) -> None:
    """Run a command on a node, or on each that matches, and exit with the highest status."""
    with attached(lab, name) as live:
        raise typer.Exit(_exec_on_each(live, node, command) if {*node} & {*"*?"} else live.exec(node, command))


def _exec_on_each(live: "SupervisorClient", pattern: str, command: Sequence[str]) -> int:
    states = {each.name: each.state for each in live.inventory().matching(pattern)}
    for node in (node for node, state in states.items() if state == "off"):
        tell(f"{node}: skipped, because it has no power")
    if not (nodes := [node for node, state in states.items() if state != "off"]):
        raise FabriclabError(f"no node that matches {pattern!r} has power; restore one first")
    statuses = []
    for node, outcome in live.run_on_each(nodes, command):
        if isinstance(outcome, FabriclabError):
            tell(f"{node}: error: {outcome}")
            statuses.append(2)
            continue
        if outcome.stdout:
            print_lines(f"{node}: {line}" for line in outcome.stdout.splitlines())
        for line in outcome.stderr.splitlines():
            tell(f"{node}: {line}")
        if outcome.returncode:
            tell(f"{node}: exit status {outcome.returncode}")
        statuses.append(outcome.returncode)
    return max(statuses)


def destroy(lab: LabArgument, name: NameOption = None) -> None:
    """End a deployed lab, also a stale or half-started one."""
    from ..harness import client

    client.destroy(deployed_name(lab, name))


def _show_nodes(name: str, inventory: "Inventory", format: Format, in_full: bool = False) -> None:
    from ..reports.json_result import inventory_json
    from ..reports.views import inventory_view

    if format is Format.JSON:
        print_json({"lab": name, **inventory_json(inventory)})
    else:
        show(inventory_view(inventory, in_full))


def _show_labs(format: Format) -> None:
    from ..harness.client import deployed_labs

    states = deployed_labs()
    if format is Format.JSON:
        print_json({"labs": [{"name": name, "state": state} for name, state in states.items()]})
    else:
        print("\n".join(f"{name}  {state}" for name, state in states.items()) or "No lab is deployed.")


def check(
    lab: LabArgument,
    name: NameOption = None,
    checks: CheckOption = None,
    format: FormatOption = Format.TABLE,
    verbose: VerboseOption = False,
    out: OutOption = None,
) -> None:
    """Run the checks on a deployed lab as it is now."""
    from ..workflows.base import Options
    from ..workflows.live import check_deployed

    finish(check_deployed(deployed_name(lab, name), Options(check_sources=checks or ())), format, verbose, out)


def capture(
    lab: LabArgument,
    port: Annotated[str, typer.Argument(metavar="NODE[:IF]", help="One interface, or all of a node's.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new pcap file, or - for standard output.")],
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many packets.")] = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    wire: Annotated[
        bool, typer.Option("--wire", help="Show a MACsec port's frames encrypted, as they travel.")
    ] = False,
    name: NameOption = None,
) -> None:
    """Write a node's packets as a pcap, until a limit or Ctrl-C."""
    from ..harness.probes.capture import capture_packets

    with attached(lab, name) as live:
        capture_packets(live, port, None if str(file) == "-" else file, count, seconds, progress(), wire=wire)
