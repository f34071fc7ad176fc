"""The verbs that only read and write files: `init`, `labs`, `plan`, `generate` and `schema`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from ..model.errors import InputError
from .options import Format, FormatOption, LabArgument, OutOption, SetOption
from .output import print_json, show, tell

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


def generate(
    lab: LabArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    overrides: SetOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Write a lab's containerlab topology, and every node's files."""
    from ..labfile.load import generate_files
    from ..store.files import write_files

    files = generate_files(lab, overrides or ())
    write_files(out, files)
    if format is Format.JSON:
        print_json({"files": [str(out / name) for name in sorted(files)]})
    else:
        print(*(out / name for name in sorted(files) if "/" not in name), sep="\n")


def labs(format: FormatOption = Format.TABLE) -> None:
    """List the bundled labs."""
    from ..labfile.load import bundled_labs
    from ..reports.document import Document, Table, columns

    bundled = bundled_labs()
    if format is Format.JSON:
        print_json({"labs": [{"name": name, "description": text} for name, text in bundled.items()]})
        return
    show(Document([Table(columns("Lab", "What it is"), list(bundled.items()))]))


def schema() -> None:
    """Print the lab file's JSON Schema, for an editor."""
    from ..labfile.load import json_schema

    print(json.dumps(json_schema(), indent=2))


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
