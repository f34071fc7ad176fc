"""The verbs that prepare this machine: `doctor`, `pull` and `image`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from ..common.text import listed
from ..model.topology import IMAGE
from .options import (
    BackendName,
    BackendOption,
    Format,
    FormatOption,
    FrrOption,
    LabArgument,
    SetOption,
    SetupOption,
    with_setup,
)
from .output import print_json, print_lines, progress, show, tell

if TYPE_CHECKING:
    from ..backends.base import Requirement
    from ..backends.images.pull import Pull


def doctor(
    backend: BackendOption = BackendName.NETNS, frr: FrrOption = None, format: FormatOption = Format.TABLE
) -> None:
    """Show what this machine lacks to run labs, and how to mend it."""
    from ..backends import create_backend
    from ..backends.base import BackendOptions

    requirements = create_backend(BackendOptions(backend, frr)).requirements()
    ready = not any(each.blocks for each in requirements)
    if format is Format.JSON:
        rows = [
            {"name": each.name, "status": _status(each), "found": each.found, "advice": each.advice}
            for each in requirements
        ]
        print_json({"backend": backend, "status": "passed" if ready else "failed", "requirements": rows})
    else:
        _print_table(requirements)
        print(f"\nThe {backend} backend {'can' if ready else 'cannot'} run labs here.")
    raise typer.Exit(0 if ready else 1)


def _status(requirement: "Requirement") -> str:
    if requirement.blocks:
        return "failed"
    return "skipped" if requirement.advice else "passed"


def _print_table(requirements: list["Requirement"]) -> None:
    from ..reports.document import Cells, Document, Styled, Table, Tone, columns

    marks = {"passed": ("ok", Tone.GOOD), "skipped": ("optional", Tone.WARNING), "failed": ("missing", Tone.BAD)}
    rows: list[Cells] = [
        (Styled(*marks[_status(each)]), each.name, each.found + (f"\ntry: {each.advice}" if each.advice else ""))
        for each in requirements
    ]
    show(Document([Table(columns("", "", ""), rows)]))


def pull(
    lab: LabArgument, overrides: SetOption = None, setup: SetupOption = None, format: FormatOption = Format.TABLE
) -> None:
    """Fetch the FRR images that a lab names, so that its routers run them."""
    from ..backends.images.pull import pull_images
    from ..labfile.load import load_lab

    pulls = pull_images(load_lab(lab, with_setup(overrides, setup)).topology, progress())
    failed = [each for each in pulls if each.error]
    if format is Format.JSON:
        print_json({"status": "error" if failed else "passed", "images": [asdict(each) for each in pulls]})
    elif not pulls:
        print("No router of this lab names an image to pull.")
    elif len(failed) < len(pulls):
        print_lines(_pull_text(each) for each in pulls if not each.error)
    for each in failed:
        tell(f"error: cannot pull {each.image}, the image of {listed(each.nodes)}: {each.error}")
    raise typer.Exit(2 if failed else 0)


def _pull_text(pull: "Pull") -> str:
    if pull.status == "skipped":
        return f"Skipped {pull.image}, which names no registry and has `image-pull-policy: Never`."
    state = "Pulled" if pull.status == "pulled" else "Up to date:"
    return f"{state} {pull.image}, with FRR {pull.frr or 'of an unknown release'}, for {listed(pull.nodes)}."


def image(
    frr: Annotated[
        str,
        typer.Option("--frr", metavar="ROOT|IMAGE", help="The base, which decides FRR's version."),
    ] = "debian:trixie",
    tag: Annotated[str, typer.Option("--tag", metavar="TAG", help="The name of the new image.")] = IMAGE,
) -> None:
    """Build the FRR and ExaBGP image for containerlab."""
    from ..backends.containerlab.image import build_image

    build_image(frr, tag, progress())
    print(tag)
