"""The verbs of the `fabriclab` command, and its own options."""

from collections.abc import Callable
from typing import Annotated

import typer

from .. import __version__
from ..workflows.diff.command import DiffCommand, baseline, diff
from ..workflows.query.command import coverage, routes, trace, why
from ..workflows.rollout.command import rollout
from ..workflows.run.command import ReportCommand, report, run
from ..workflows.sweep.command import sweep
from . import actions, deployed, files, machine
from .verdict import VerdictCommand

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _add(*verbs: Callable[..., None], cls: type[VerdictCommand] | None = None) -> None:
    for verb in verbs:
        app.command(cls=cls)(verb)


# In the order of `--help`.
_add(run, sweep, cls=VerdictCommand)
_add(diff, cls=DiffCommand)
_add(baseline)
_add(rollout, cls=VerdictCommand)
_add(report, cls=ReportCommand)
_add(files.init, files.labs, files.plan, files.graph, files.generate, files.schema)
_add(deployed.deploy, deployed.inspect, deployed.exec)
_add(deployed.check, cls=VerdictCommand)
_add(routes, trace, why, coverage)
_add(deployed.capture, deployed.destroy)
_add(actions.fail, actions.drain, actions.restore, actions.announce, actions.withdraw, actions.apply)
_add(machine.doctor, machine.pull, machine.image)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fabriclab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show a traceback with an error.")] = False,
) -> None:
    """Emulate and validate the routing of AI data-centre fabrics, on real FRR routers.

    Exit status: 1 if a check failed; otherwise 2 if something could not run; otherwise 0.
    """
