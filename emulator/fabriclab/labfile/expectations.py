"""A lab file's `expect` lists and `budget` sections."""

import re
from collections.abc import Collection, Iterable
from ipaddress import ip_address, ip_interface
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, StrictInt, model_validator

from ..analysis.targets import is_pattern, parse_protocol, require_matching
from ..common.schema import Community, Duration, KeyProblem, PrefixOrRange, Section, Share, Speed
from ..inputs.document import Place
from ..inputs.validation import given
from ..model.expectation import Advertises, Expectation, HasRoute, Reach, Split
from ..model.fabric import Fabric, NodeKind
from ..model.intent import Intent
from .intent import AsPath, endpoint_names, known_router


class BudgetSection(Section):
    convergence_ms: Duration | None = Field(default=None, alias="convergence")
    """From the fault to the last forwarding change."""
    detection_ms: Duration | None = Field(default=None, alias="detection")
    """From the fault to the first forwarding change."""
    loss_ms: Duration | None = Field(default=None, alias="loss")
    """How long any traffic may be lost. Zero demands that none is."""
    bystander_loss_ms: Duration | None = Field(default=None, alias="bystander_loss")
    """How long traffic may be lost whose paths did not touch what failed. Zero demands that none is."""
    updates: NonNegativeInt | None = None
    """BGP updates sent."""
    routers: NonNegativeInt | None = None
    """Routers whose forwarding changed."""
    routes: NonNegativeInt | None = None
    """Routes changed."""


class RuleSection(Section):
    always: bool = False
    """It must also hold after every step of a scenario, a sweep, a rollout or a command."""
    vrf: str | None = Field(default=None, min_length=1)
    """The VRF of the router, or of the traffic's source: a name, `default`, or a pattern."""


class TrafficSection(RuleSection):
    source: str = Field(alias="from")
    """A node, or a pattern with * and ?."""
    destination: str = Field(alias="to")
    """A node, an endpoint, a pattern for those, an address or a prefix."""


class ReachSection(TrafficSection):
    protocol: str | StrictInt | None = None
    """tcp, udp, icmp, or the number of an IP protocol. Without it, RoCE must arrive, or no service may."""
    port: StrictInt | None = None
    """The destination port. Without it, the expectation is about every port of the protocol."""

    @model_validator(mode="after")
    def _is_a_service(self) -> Self:
        for key, port in (("protocol", None), ("port", self.port)):
            try:
                parse_protocol(self.protocol, port)
            except ValueError as error:
                raise KeyProblem(str(error), key) from None
        return self


class SplitSection(TrafficSection):
    shares: dict[str, Share] = Field(min_length=1)
    """The share of the traffic that passes each node. A pattern gives it for each matching node."""
    tolerance: Share = 0.02


def _route_target(value: Any) -> str:
    if isinstance(value, int):  # YAML 1.1 reads 65001:10 as a number in base 60.
        raise ValueError('put a route target in quotes, as in "65001:10"')
    if not isinstance(value, str) or not (found := re.fullmatch(r"(\d+|\d+(?:\.\d+){3}):(\d+)", value)):
        raise ValueError(f"{value!r} is not a route target; write ASN:NUMBER or ADDRESS:NUMBER, such as 65001:100")
    return f"{'.'.join(str(int(each)) for each in found[1].split('.'))}:{int(found[2])}"


class AttributesSection(RuleSection):
    prefix: PrefixOrRange
    """A prefix, or a range as in a prefix list: 10.0.0.0/8 ge 16 le 24."""
    as_path: AsPath | None = None
    communities: tuple[Community, ...] = ()
    """The route has at least these."""
    local_preference: NonNegativeInt | None = None
    med: NonNegativeInt | None = None
    bandwidth: Speed | None = None
    family: Literal["unicast", "evpn"] | None = None
    """Without it, a negative rule looks at both."""
    route_targets: tuple[Annotated[str, BeforeValidator(_route_target)], ...] = ()
    """The EVPN route has at least these."""
    vni: int | None = Field(default=None, ge=1, lt=2**24)
    """The EVPN route carries this VNI."""

    _NOT_IN_EVPN: ClassVar[tuple[str, ...]] = ("local_preference", "med", "next_hops", "min_next_hops", "max_next_hops")

    @model_validator(mode="after")
    def _fits_the_family(self) -> Self:
        of_evpn = [key for key in ("route_targets", "vni") if getattr(self, key)]
        if of_evpn and self.family == "unicast":
            raise KeyProblem(f"only EVPN routes have {of_evpn[0]}; leave `family` out, or write evpn", of_evpn[0])
        for key in self._NOT_IN_EVPN if of_evpn or self.family == "evpn" else ():
            if getattr(self, key, None) not in (None, ()):
                raise KeyProblem(f"this rule cannot judge {key} for an EVPN route; use `route` with `vrf` alone", key)
        return self


class PathSection(AttributesSection):
    """A path in a router's BGP table that has all the attributes given."""

    node: str = Field(alias="at")
    """A router, or a pattern with * and ?."""
    via: str | None = None
    """The neighbouring node that sent it, or a pattern."""
    learned: bool = False
    """Leave out the router's own routes: connected, static and originated ones."""


class RouteSection(PathSection):
    """Every matching route has a path with all the attributes given, and keeps to the limits."""

    next_hops: NonNegativeInt | None = None
    """How many next hops the kernel's route has."""
    min_next_hops: NonNegativeInt | None = None
    max_next_hops: NonNegativeInt | None = None
    max_as_path_length: NonNegativeInt | None = None
    """A limit on every path that is in use."""

    @model_validator(mode="after")
    def _possible_counts(self) -> Self:
        least, most = self.min_next_hops, self.max_next_hops
        if self.next_hops is not None and (least, most) != (None, None):
            raise KeyProblem("give either next_hops, or min_next_hops and max_next_hops", "next_hops")
        if least is not None and most is not None and least > most:
            raise KeyProblem(f"no route has at least {least} and at most {most} next hops", "min_next_hops")
        return self


def _next_hop(text: str) -> str:
    if text == "self":
        return text
    try:
        address = ip_address(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a next hop; write an address, or self") from None
    if address.version == 6 and address.is_link_local:
        raise ValueError("a link-local next hop changes with the MAC address; write self")
    return str(getattr(address, "ipv4_mapped", None) or address)  # As the captured updates have it.


class UpdateSection(AttributesSection):
    """A route as a router sends it, after its outbound policy."""

    node: str = Field(alias="from")
    """A router, or a pattern with * and ?."""
    to: str
    """A BGP neighbour's node, or a pattern."""
    next_hop: Annotated[str, AfterValidator(_next_hop)] | None = None
    """An address, or self for any address of the sender."""

    _NOT_IN_EVPN = ("local_preference", "med", "as_path", "communities", "bandwidth", "next_hop", "max_as_path_length")


class AdvertisementSection(UpdateSection):
    """A matching route is sent, and every one that is sent has all the attributes given."""

    max_as_path_length: NonNegativeInt | None = None


class ExpectationSection(Section):
    """One assertion."""

    reachable: ReachSection | None = None
    """All traffic from a node arrives at a node, an endpoint, an address or a prefix."""
    unreachable: ReachSection | None = None
    """None of it does."""
    split: SplitSection | None = None
    route: RouteSection | None = None
    no_route: PathSection | None = None
    advertised: AdvertisementSection | None = None
    not_advertised: UpdateSection | None = None

    @model_validator(mode="before")
    @classmethod
    def _always_inside(cls, data: Any) -> Any:
        if isinstance(data, dict) and "always" in data:
            raise KeyProblem("always goes inside the expectation, as in route: {at: ..., always: true}", "always")
        return data

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        given = [key for key, value in self if value is not None]
        if not given:
            raise ValueError(f"this asserts nothing; write one of {', '.join(type(self).model_fields)}")
        if len(given) > 1:
            raise KeyProblem(f"{given[0]} and {given[1]} each need a list item of their own", given[1])
        return self


def read_expectations(sections: Iterable[ExpectationSection], intent: Intent, place: Place) -> tuple[Expectation, ...]:
    return tuple(
        _expectation(key, body, intent, place / index / key)
        for index, section in enumerate(sections)
        for key, body in section
        if body is not None
    )


def _expectation(
    key: str, body: TrafficSection | PathSection | UpdateSection, intent: Intent, place: Place
) -> Expectation:
    nodes = intent.fabric.nodes
    if isinstance(body, PathSection):
        _check_routers(body.node, intent.fabric, place / "at")
        if body.via is not None:
            _check_names(body.via, nodes, place / "via")
        return HasRoute(**given(body), present=key == "route")
    if isinstance(body, UpdateSection):
        _check_routers(body.node, intent.fabric, place / "from")
        _check_names(body.to, nodes, place / "to")
        return Advertises(**given(body), present=key == "advertised")
    _check_names(body.source, nodes, place / "from")
    _check_destination(body.destination, intent, place / "to")
    if isinstance(body, SplitSection):
        for node in body.shares:
            _check_names(node, nodes, place / "shares" / node)
        return Split(**given(body))
    assert isinstance(body, ReachSection)
    fields: dict[str, Any] = given(body) | {"protocol": parse_protocol(body.protocol, body.port)}
    return Reach(**fields, reachable=key == "reachable")


def _check_names(pattern: str, names: Collection[str], place: Place, what: str = "node") -> None:
    with place.blamed():
        require_matching(pattern, names, what)


def _check_routers(pattern: str, fabric: Fabric, place: Place) -> None:
    if is_pattern(pattern) or "[" in pattern:
        routers = [name for name, node in fabric.nodes.items() if node.kind is NodeKind.ROUTER]
        _check_names(pattern, routers, place, "router")
    else:
        known_router(pattern, fabric, place)


def _check_destination(text: str, intent: Intent, place: Place) -> None:
    try:
        ip_interface(text)
    except ValueError:
        names = dict.fromkeys([*intent.fabric.nodes, *endpoint_names(intent)])
        if text not in names and ("/" in text or ":" in text or text.replace(".", "").isdigit()):
            first, *rest = text.split()
            advice = f"; traffic goes to addresses, which have no length; did you mean {first!r}?"
            is_range = not {"ge", "le"}.isdisjoint(rest)
            raise place.error(f"{text!r} is not an address or a prefix{advice if is_range else ''}") from None
        _check_names(text, names, place, "node or endpoint")
