"""The `policy:` section of a lab file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ..common.schema import Duration, KeyProblem, Name, Section, Share


class Aggregation(Section):
    mode: Literal["none", "static", "conditional"] = "conditional"
    """`static` advertises a region's aggregate while any pod is left; `conditional` only while its condition holds."""
    min_pods: int | None = Field(default=None, ge=1)
    """The condition: the BAG node has at least this many pods, or all of a smaller region's. The default is all."""
    min_capacity: Share | None = None
    """The condition: the BAG node has at least this share of its capacity towards the pods."""
    bandwidth: Literal["link", "surviving"] = "link"
    """With `surviving`, the aggregate's link bandwidth shrinks with the capacity towards the pods."""

    @model_validator(mode="after")
    def _one_condition(self) -> Self:
        if self.min_pods is not None and self.min_capacity is not None:
            raise KeyProblem("an aggregate has one condition; give min_pods or min_capacity", "min_capacity")
        if self.min_capacity == 0:
            raise KeyProblem("min_capacity must be above 0%", "min_capacity")
        return self


class Bfd(Section):
    interval: Duration = 300
    """The time between packets, from 10ms to 60s."""
    multiplier: int = Field(default=3, ge=2, le=255)
    """How many may be missed."""

    @model_validator(mode="after")
    def _interval_that_frr_takes(self) -> Self:
        if not 10 <= self.interval <= 60_000 or self.interval % 1:
            raise KeyProblem("FRR takes an interval of whole milliseconds, from 10ms to 60s", "interval")
        return self


class Policy(Section):
    aggregation: Aggregation = Field(default_factory=Aggregation)
    ucmp: Literal["cumulative", "link-speed", "none"] | None = None
    """What bandwidth a route carries. The default is `cumulative`, or `link-speed` in a fabric without tiers."""
    max_prefixes: int | None = Field(default=None, ge=1, lt=2**32)
    """How many prefixes of one IP version a long-haul neighbour may send. The default is twice the lab's or more."""
    bfd: Bfd | None = None
    """Runs BFD on every link between routers; `{}` takes the defaults."""
    evpn: Literal["direct", "relayed"] = "direct"
    """Tenants' routes go over sessions between their racks' routers, or over the underlay's. FRR 8.4 needs `direct`."""
    timers: Literal["quick", "default"] = "quick"
    """`default` keeps the timers of FRR's datacenter profile."""
    states: dict[Name, Literal["live", "warm", "drained"]] = Field(default_factory=dict)
    """By node, role or failure domain. A warm router carries traffic only where no live one can."""
    add: dict[Name, str] = Field(default_factory=dict)
    """By node, role or failure domain: FRR text for the end of frr.conf."""
    templates: str | None = None
    """A folder, relative to the lab file, whose templates replace the bundled ones of the same name."""
