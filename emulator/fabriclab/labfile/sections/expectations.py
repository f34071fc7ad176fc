"""Sections that assert something about a settled lab, or limit the way there."""

from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from ...common.schema import Community, Duration, KeyProblem, Prefix, Section, Share, Speed
from .intent import AsPath, PairSection


class BudgetSection(Section):
    convergence_ms: Duration | None = Field(default=None, alias="convergence")
    """From the fault to the last forwarding change."""
    detection_ms: Duration | None = Field(default=None, alias="detection")
    """From the fault to the first forwarding change."""
    loss_ms: Duration | None = Field(default=None, alias="loss")
    """How long any traffic may be lost. Zero demands that none is."""
    updates: NonNegativeInt | None = None
    """BGP updates sent."""
    routers: NonNegativeInt | None = None
    """Routers whose forwarding changed."""
    routes: NonNegativeInt | None = None
    """Routes changed."""


class SplitSection(PairSection):
    shares: dict[str, Share] = Field(min_length=1)
    """The share of the traffic that passes each node."""
    tolerance: Share = 0.02


class PathSection(Section):
    """A path in a router's BGP table that has all the attributes given."""

    node: str = Field(alias="at")
    prefix: Prefix
    via: str | None = None
    """The neighbouring node that sent it."""
    as_path: AsPath | None = None
    communities: tuple[Community, ...] = ()
    local_preference: NonNegativeInt | None = None
    med: NonNegativeInt | None = None
    bandwidth: Speed | None = None


class AdvertisementSection(Section):
    node: str = Field(alias="from")
    to: str
    prefix: Prefix


class ExpectationSection(Section):
    """One assertion."""

    reachable: PairSection | None = None
    """All traffic from a node arrives at a node, an endpoint, an address or a prefix."""
    unreachable: PairSection | None = None
    """None of it does."""
    split: SplitSection | None = None
    route: PathSection | None = None
    no_route: PathSection | None = None
    advertised: AdvertisementSection | None = None
    not_advertised: AdvertisementSection | None = None

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        given = [key for key, value in self if value is not None]
        if not given:
            raise ValueError(f"this asserts nothing; write one of {', '.join(type(self).model_fields)}")
        if len(given) > 1:
            raise KeyProblem(f"{given[0]} and {given[1]} each need a list item of their own", given[1])
        return self
