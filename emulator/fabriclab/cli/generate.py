"""The verbs that only read lab files: `generate`, `labs` and `schema`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from .options import Format, FormatOption, LabArgument, SetOption
from .output import print_json, show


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
