"""`image`: build the container image that generated topologies name."""

from typing import Annotated

import typer

from ..model.topology import IMAGE
from .output import progress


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
