"""Which FRR ran, and which the lab named."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .wording import listed

Choice = Literal["default", "option", "image"]
"""Why this FRR ran: it is what the backend has, `--frr` asked for it, or it is in the routers' own image."""


@dataclass(frozen=True)
class FrrRun:
    """The routers that name FRR in one way, and the FRR that they were given."""

    nodes: tuple[str, ...]
    image: str | None
    ran: str
    choice: Choice = "default"
    saved_by: str | None = None
    """The release in the `frr version` line of the config that they booted with."""


@dataclass(frozen=True)
class Release:
    """What a verdict says of the routers that name one FRR."""

    nodes: tuple[str, ...]
    ran: str
    named: str | None = None
    """None where nothing names a release, as with the tag `latest`."""
    named_by: str | None = None
    """The image, or else the `frr version` line."""
    choice: Choice = "default"

    @property
    def name(self) -> str:
        return self.named or (f"{self.named_by} (release unknown)" if self.named_by else "no release")


def releases_text(releases: Sequence[Release]) -> str:
    """Empty for a lab without routers, and for a recording that does not say."""
    if not releases:
        return ""
    named = [each for each in releases if each.named_by] or releases
    return f"FRR {listed(each.ran for each in releases)} ran, and the lab names {listed(each.name for each in named)}"
