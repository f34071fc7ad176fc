"""How much of a lab's forwarding a verdict covers."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum


class Omission(StrEnum):
    """Why something was not checked. The first word of each says what is counted."""

    UNMODELLED = "pairs-unmodelled"
    CUT_OFF = "pairs-cut-off"
    DECLARED_APART = "pairs-declared-apart"
    OTHER_IGP = "pairs-in-another-igp"
    TRANSIT = "pairs-with-transit-router"
    UPSTREAM = "pairs-from-upstream"
    SCREENED = "pairs-from-routed-server"
    UNROUTED = "pairs-without-host-route"
    OWN_SUBNET = "pairs-on-own-subnet"
    NODES = "nodes-not-seen"
    HOSTS = "hosts-without-endpoint"
    PREFIXES = "prefixes-without-endpoint"
    ADDRESSES = "addresses-without-endpoint"
    LINKS = "subnets-of-links"


@dataclass(frozen=True)
class Extent:
    pairs: int
    """Of a source and a prefix that it must reach."""
    hosts: int
    routers: int
    families: tuple[int, ...]
    """Those that have pairs: 4, 6 or both."""
    declared: bool
    """Whether the lab declares its endpoints."""
    left_out: dict[Omission, int] = field(default_factory=dict)
    idle_families: tuple[int, ...] = ()
    """Those in which the lab has addresses, and no pair."""


def overall(extents: Iterable[Extent | None]) -> Extent | None:
    """The first step's, with the most that any one step left out for each reason."""
    known = [each for each in extents if each]
    if not known:
        return None
    most = {why: max(each.left_out.get(why, 0) for each in known) for why in Omission}
    return replace(known[0], left_out={why: number for why, number in most.items() if number})
