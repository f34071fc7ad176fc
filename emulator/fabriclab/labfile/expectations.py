"""From a lab file's `expect` lists to the model."""

from collections.abc import Iterable
from ipaddress import ip_interface

from ..model.expectation import Advertises, Expectation, HasRoute, Reach, Split
from ..model.intent import Intent
from .document import Place
from .intent_reader import given
from .names import endpoint_names, known, known_router
from .sections.expectations import AdvertisementSection, ExpectationSection, PathSection, SplitSection
from .sections.intent import PairSection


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
