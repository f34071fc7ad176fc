"""`fabriclab init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ..model.errors import InputError
from .options import OutOption
from .output import tell

ConfigsOption = Annotated[
    Path | None,
    typer.Option("--from-configs", metavar="DIR", help="A folder of ROUTER/frr.conf or ROUTER.conf files."),
]
LinksOption = Annotated[Path | None, typer.Option("--links", metavar="CSV", help="The routers' cabling sheet.")]


def init(
    from_configs: ConfigsOption = None,
    links: LinksOption = None,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The new lab's name.")] = "my-lab",
    out: OutOption = None,
) -> None:
    """Write a starter lab file, or make a lab from configs and a cabling sheet."""
    from ..labfile.locate import STARTER_FILE
    from ..labfile.starter import checked_name, example_lab, lab_from_configs, write_new

    folder = out or Path()
    if from_configs and links:
        files, notes = lab_from_configs(checked_name(name), from_configs, links, folder)
    elif from_configs or links:
        raise InputError("--from-configs and --links go together")
    else:
        files, notes = example_lab(checked_name(name)), []
    write_new(files, folder)
    for note in notes:
        tell(f"note: {note}")
    print(f"Wrote {folder / STARTER_FILE}. Next: fabriclab run {shlex.quote(str(folder / STARTER_FILE))}")
