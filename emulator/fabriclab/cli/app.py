"""The verbs of the `fabriclab` command, and its own options."""

from collections.abc import Callable
from itertools import chain
from typing import Annotated

import typer

from .. import __version__
from . import actions, deployed, diff, doctor, generate, image, init, observe, plan, rollout, run, sweep
from .verdict import VerdictCommand

_VERBS: tuple[tuple[Callable[..., None], ...], ...] = (
    (run.run, sweep.sweep, diff.diff, diff.baseline, rollout.rollout, run.report),
    (init.init, generate.labs, plan.plan, generate.generate, generate.schema),
    (deployed.deploy, deployed.inspect, deployed.exec, observe.check, observe.trace, observe.capture, deployed.destroy),
    (actions.fail, actions.drain, actions.restore, actions.announce, actions.withdraw, actions.apply),
    (doctor.doctor, image.image),
)
_WITH_VERDICT = (run.run, sweep.sweep, diff.diff, rollout.rollout, run.report, observe.check)

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for _verb in chain(*_VERBS):
    app.command(cls=VerdictCommand if _verb in _WITH_VERDICT else None)(_verb)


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
