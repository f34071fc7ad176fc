"""The verbs that only read and write files: `init`, `labs`, `plan`, `graph`, `generate` and `schema`."""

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
    typer.Option("--from-configs", metavar="DIR", help="A folder of switches' files: NVUE, SONiC or FRR."),
]
LinksOption = Annotated[
    Path | None, typer.Option("--links", metavar="FILE", help="Their cabling, unless it lies beside them.")
]


def init(
    from_configs: ConfigsOption = None,
    links: LinksOption = None,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The new lab's name.")] = "my-lab",
    out: OutOption = None,
) -> None:
    """Write a starter lab file, or make a lab from switches' configs and their cabling."""
    from ..labfile.locate import STARTER_FILE
    from ..labfile.starter import checked_name, example_lab, lab_from_configs, write_new

    folder = out or Path()
    if from_configs:
        files, notes = lab_from_configs(checked_name(name), from_configs, links, folder)
    elif links:
        raise InputError("--links goes with --from-configs")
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
    from ..analysis.imported_sizing import plan_imported
    from ..analysis.lossless.headroom import headroom_rules, switch_headrooms
    from ..analysis.sizing import make_plan
    from ..common.memory import gc_paused
    from ..labfile.load import load_cabling, load_lossless
    from ..model.lab import LabSpec
    from ..reports.plan import imported_plan_json, imported_plan_view, plan_json, plan_view
    from ..reports.text import import_notes

    with gc_paused():
        loaded = load_cabling(lab, overrides or ())
        fabric, nics = (loaded.intent.fabric, ()) if isinstance(loaded, LabSpec) else (loaded.fabric, loaded.nics)
        lossless = load_lossless(lab, overrides or (), loaded)
        headroom = list(switch_headrooms(fabric, lossless, nics)) if lossless else []
        if isinstance(loaded, LabSpec):
            sized = plan_imported(loaded.name, loaded.intent.fabric, loaded.intent.domains)
            notes, broken = import_notes(loaded.notes), any(headroom_rules(headroom))
            document, view = imported_plan_json(sized, notes, headroom), imported_plan_view(sized, notes, headroom)
        else:
            result = make_plan(loaded)
            broken = bool(result.broken_rules) or any(headroom_rules(headroom))
            document, view = plan_json(result, headroom), plan_view(result, headroom)
    if output_format is Format.JSON:
        print_json(document)
    else:
        show(view)
    if broken:
        raise typer.Exit(1)


def graph(
    lab: LabArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .svg or .html file to write.")],
    overrides: SetOption = None,
) -> None:
    """Draw a lab's topology, without starting it."""
    from ..common.memory import gc_paused
    from ..labfile.load import load_drawing
    from ..reports.html.graph import graph_text
    from ..reports.text import import_notes
    from ..store.files import write_markup

    if (suffix := out.suffix.lower()) not in (".svg", ".html"):
        raise InputError(f"--out must name a file that ends in .svg or .html, and {out} does not")
    with gc_paused():
        name, fabric, problems = load_drawing(lab, overrides or ())
        notes = import_notes(problems)
        write_markup(out, graph_text(name, fabric, notes, as_page=suffix == ".html"))
    for note in notes:
        tell(f"note: {note}")
    print(out)
