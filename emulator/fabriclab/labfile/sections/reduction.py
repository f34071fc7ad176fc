"""The section that says what a reduced topology leaves out."""

from pydantic import Field, NonNegativeInt

from ...common.schema import Name, Section


class ReductionSection(Section):
    stand_ins: dict[str, dict[Name, tuple[Name, ...]]] = Field(default_factory=dict)
    """For each ExaBGP node, the routers that it speaks for, by role."""
    bundles: NonNegativeInt = 0
    """How many links between real routers stand for several."""
    bundled_links: NonNegativeInt = 0
    """How many those stand for."""
    split_domains: tuple[Name, ...] = ()
    """The design's failure domains whose loss would be a fault inside a stand-in."""
