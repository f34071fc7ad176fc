"""Sections that say what a lab is meant to do."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from ...common.schema import Asn, Community, Duration, KeyProblem, Name, Prefix, Section, Share, Speed
from ...model.codes import WaivableCode

# FRR's own names, such as those of route-maps, are any one word.
FrrName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][!-~]*$", max_length=128)]
AsPath = Annotated[tuple[Asn, ...], Field(max_length=250)]


class NodeSection(Section):
    role: Name | None = None
    tier: NonNegativeInt | None = None
    """Height in the fabric: 0 for servers, 1 for leaves. Paths go up and then down."""
    region: Name | None = None
    pod: Name | None = None
    plane: NonNegativeInt | None = None


class LinkSection(Section):
    speed: Speed | None = None
    long_haul: bool = False
    """Joins two regions."""
    backup: bool = False
    """Carries only signals and scoped backup paths."""
    delay_ms: Duration = Field(0.0, alias="delay")
    macsec: bool = False
    length_m: NonNegativeFloat = 0.0


class UcmpSection(Section):
    rule: Literal["link-speed", "cumulative", "none", "received"] | None = None
    """How next hops should be weighted. Unless set: link-speed once a link has a speed, and otherwise received."""
    scale: PositiveInt = 1
    """What real speeds are divided by before they are signalled."""


class EndpointSection(Section):
    node: str
    prefixes: tuple[Prefix, ...] = Field(min_length=1)


class AggregateSection(Section):
    node: str
    prefix: Prefix
    contributors: tuple[Prefix, ...] = Field(min_length=1)
    towards: tuple[str, ...] = Field(min_length=1)
    """The neighbouring nodes that get the aggregate."""
    condition: Literal["any", "all", "count", "capacity"] = "all"
    """Which contributors the node must have for it to advertise the aggregate."""
    threshold: PositiveInt | Share | None = None
    """The least number of contributors for count; the least share of their capacity for capacity."""
    follows_capacity: bool = False
    """Its link bandwidth shrinks with the contributors' capacity."""

    @model_validator(mode="after")
    def _threshold_fits(self) -> Self:
        if self.condition == "count" and not (isinstance(self.threshold, int) and self.threshold > 0):
            raise KeyProblem("the condition count needs a whole number as its threshold", "threshold")
        if self.condition == "capacity" and not (self.threshold and self.threshold <= 1):
            raise KeyProblem("the condition capacity needs a share as its threshold, such as 75%", "threshold")
        if self.condition in ("any", "all") and self.threshold is not None:
            raise KeyProblem("only the conditions count and capacity take a threshold", "threshold")
        return self


class HardwareSection(Section):
    """What the forwarding chip of each router with a role can hold, both families together."""

    routes: PositiveInt | None = None
    ecmp_width: PositiveInt | None = None
    next_hop_groups: PositiveInt | None = None


class WaiverSection(Section):
    code: WaivableCode
    """The finding's code."""
    reason: str = Field(min_length=1)
    nodes: tuple[str, ...] = ()
    """Waives only findings within these nodes."""
    line: str | None = None
    """The config or exec line, with * and ?. rejected-line, failed-exec and undefined-policy need it."""


class PairSection(Section):
    source: str = Field(alias="from")
    destination: str = Field(alias="to")


class ProbesSection(Section):
    flows: int = Field(64, ge=0, le=16_000)
    """For each probed pair of endpoints and each family. Zero sends no packets."""
    mtu: Annotated[int, Field(ge=1280, le=65535)] | None = None
    """A packet size that every path must carry."""
    watch: tuple[PairSection, ...] = ()
    """Nodes or endpoints between which packets flow during every step."""


class RouteSection(Section):
    prefix: Prefix
    to: str | None = None
    """One attached router. All of them unless set."""
    bandwidth: Speed | None = None
    """The real speed, before scaling."""
    as_path: AsPath = ()
    """What follows the injector's own ASN."""
    communities: tuple[Community, ...] = Field((), max_length=200)
    reachable: bool = True
    """Whether endpoints must reach it."""


class InjectorSection(Section):
    """An ExaBGP node. Without attach and asn, one that is already in the topology."""

    attach: tuple[str, ...] = ()
    """The routers that get a link to it, and an unnumbered eBGP neighbour."""
    asn: Asn | None = None
    announce: tuple[RouteSection, ...] = ()
    peer_group: FrrName | None = None
    """A peer group of the attached routers, which the new neighbour joins."""
    route_map_in: FrrName | None = None
    """A route-map of the attached routers, for routes from the injector."""
    route_map_out: FrrName | None = None
    """A route-map of the attached routers, for routes to the injector."""
