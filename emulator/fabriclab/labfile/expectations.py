"""A lab file's `expect` lists and `budget` sections."""

from collections.abc import Iterable
from ipaddress import ip_interface
from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from ..common.schema import Community, Duration, KeyProblem, Prefix, Section, Share, Speed
from ..inputs.document import Place
from ..inputs.validation import given, known
from ..model.expectation import Advertises, Expectation, HasRoute, Reach, Split
from ..model.intent import Intent
from .intent import AsPath, PairSection, endpoint_names, known_router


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


def read_expectations(sections: Iterable[ExpectationSection], intent: Intent, place: Place) -> tuple[Expectation, ...]:
    return tuple(
        _expectation(key, body, intent, place / index / key)
        for index, section in enumerate(sections)
        for key, body in section
        if body is not None
    )


def _expectation(
    key: str, body: PairSection | PathSection | AdvertisementSection, intent: Intent, place: Place
) -> Expectation:
    fabric = intent.fabric
    if isinstance(body, PathSection):
        known_router(body.node, fabric, place / "at")
        if body.via is not None:
            known("node", body.via, fabric.nodes, place / "via")
        return HasRoute(**given(body), present=key == "route")
    if isinstance(body, AdvertisementSection):
        known_router(body.node, fabric, place / "from")
        known("node", body.to, fabric.nodes, place / "to")
        return Advertises(**given(body), present=key == "advertised")
    known("node", body.source, fabric.nodes, place / "from")
    _check_destination(body.destination, intent, place / "to")
    if isinstance(body, SplitSection):
        for node in body.shares:
            known("node", node, fabric.nodes, place / "shares" / node)
        return Split(**given(body))
    return Reach(**given(body), reachable=key == "reachable")


def _check_destination(text: str, intent: Intent, place: Place) -> None:
    try:
        ip_interface(text)
    except ValueError:
        names = dict.fromkeys([*intent.fabric.nodes, *endpoint_names(intent)])
        if text not in names and ("/" in text or ":" in text or text.replace(".", "").isdigit()):
            raise place.error(f"{text!r} is not an address or a prefix") from None
        known("node or endpoint", text, names, place)
