"""The verbs `routes`, `trace`, `why` and `coverage`."""

from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from ...cli.deployed import require_sound
from ...cli.options import Format, FormatOption, NameOption, RunArgument, StepOption
from ...cli.output import print_json, print_lines, show, tell

if TYPE_CHECKING:
    from .runs import Run, RunStep

_NodeArgument = Annotated[str, typer.Argument(metavar="NODE")]


def routes(
    run: RunArgument,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NODE] [PREFIX]",
            help="A node or a pattern such as 'leaf*'. Then an address, a prefix, or a range such as 10.0.0.0/8 le 24.",
        ),
    ] = None,
    step: StepOption = None,
    vrf: Annotated[str | None, typer.Option("--vrf", metavar="VRF", help="Only this VRF, or those that match.")] = None,
    name: NameOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show kernel routes, BGP paths and EVPN routes."""
    from . import views
    from .routes import list_routes
    from .runs import open_run

    opened = open_run(run, name)
    at = opened.step(step)
    listing = list_routes(at, words or (), vrf)
    if format is Format.JSON:
        print_json(views.source_json(opened, at) | views.routes_json(listing, vrf))
    else:
        print_lines([*views.routes_lines(listing), *views.source_lines(opened, at)])
    _require_sound(opened, at)


def trace(
    run: RunArgument,
    node: _NodeArgument,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="An address or a node.")],
    vrf: Annotated[str | None, typer.Option(help="The node's VRF in which the traffic starts.")] = None,
    protocol: Annotated[str | None, typer.Option(help="For firewall rules: tcp, udp, icmp or a number.")] = None,
    port: Annotated[int | None, typer.Option(help="The destination port, for tcp and udp.")] = None,
    step: StepOption = None,
    name: NameOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show every path from a node to a target, with its share, and the reason for each drop."""
    from . import views
    from .answers import Answers
    from .runs import open_run

    opened = open_run(run, name)
    at = opened.step(step)
    answers = Answers(at)
    traced = answers.trace(node, target, vrf, protocol, port)
    causes = answers.causes_of(traced)
    if format is Format.JSON:
        print_json(asdict(traced) | {"causes": list(map(asdict, causes))} | views.source_json(opened, at))
    else:
        show(views.trace_view(traced, causes, views.source_lines(opened, at)))
    _require_sound(opened, at)


class CoverageFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    LCOV = "lcov"


def coverage(
    run: RunArgument,
    name: NameOption = None,
    format: Annotated[CoverageFormat, typer.Option("--format", help="How to print it.")] = CoverageFormat.TABLE,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also list the entries that matched.")] = False,
) -> None:
    """List the route-map entries and list entries that no route matched in any step."""
    from ...reports.coverage import coverage_json, coverage_view, lcov
    from .coverage import run_coverage
    from .runs import open_run

    found = run_coverage(open_run(run, name))
    if format is CoverageFormat.TABLE:
        show(coverage_view(found), verbose)
    elif format is CoverageFormat.JSON:
        print_json(coverage_json(found))
    else:
        print_lines(lcov(found).splitlines())


def why(
    run: RunArgument,
    node: _NodeArgument,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="An address, a prefix or a node.")],
    step: StepOption = None,
    vrf: Annotated[
        str | None, typer.Option("--vrf", metavar="VRF", help="The VRF to look in, if more than one fits.")
    ] = None,
    name: NameOption = None,
    format: FormatOption = Format.TABLE,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Also show changed attributes, and every other path.")
    ] = False,
) -> None:
    """Explain why a node has the route that it has, or none, hop by hop from the origin."""
    from . import views
    from .answers import Answers
    from .runs import open_run

    opened = open_run(run, name)
    at = opened.step(step)
    answer = Answers(at).why(node, target, vrf)
    if format is Format.JSON:
        print_json(views.source_json(opened, at) | views.why_json(answer))
    else:
        show(views.why_view(answer, views.source_lines(opened, at), verbose), verbose)
    _require_sound(opened, at)


def _require_sound(run: "Run", at: "RunStep") -> None:
    """An answer about a lab that was still changing may not last. A stored step is history, so it only gets a note."""
    unsettled, deaths = at.record.unsettled, at.record.snapshot.deaths
    if run.source == "deployed":
        require_sound(unsettled, deaths)
    elif unsettled:
        tell(f"warning: the lab had not settled in this step ({unsettled[0]})")
    elif deaths:
        tell(f"warning: in this step, a daemon had died on {', '.join(deaths)}")
