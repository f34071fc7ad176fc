"""An explanation of a route, as plain data."""

from dataclasses import dataclass
from enum import StrEnum

from ...model.result import SourceLine


class Event(StrEnum):
    """What happened to a route at one router."""

    ORIGINATED = "originated"
    NOT_ORIGINATED = "not-originated"
    EXPORTED = "exported"
    """A VRF's route became an EVPN route."""
    IMPORTED = "imported"
    """A VRF took the route from EVPN, or from another VRF."""
    SENT = "sent"
    NOT_SENT = "not-sent"
    SESSION_DOWN = "session-down"
    RECEIVED = "received"
    DENIED = "denied"
    UNUSABLE = "unusable"
    """The path is in the RIB, and cannot be selected."""
    SELECTED = "selected"
    MULTIPATH = "multipath"
    LOST_SELECTION = "lost-selection"
    NOT_MULTIPATH = "not-multipath"
    """The path is as good as the best one, and is not used."""
    INSTALLED = "installed"
    NOT_INSTALLED = "not-installed"
    NO_ROUTE = "no-route"
    """The router has no route, and the cause is not on the route's way through BGP."""


@dataclass(frozen=True)
class Change:
    """An attribute that differs between the two ends of a session."""

    attribute: str
    before: str
    after: str


@dataclass(frozen=True)
class Hop:
    """One thing that happened to a route."""

    node: str
    event: Event
    text: str
    """A sentence that names the node, and cites the lines."""
    prefix: str = ""
    peer: str | None = None
    """The node to which the route was sent, or from which it came."""
    lines: tuple[SourceLine, ...] = ()
    """The lines that decided, the most telling first. For a missing line, the block that lacks it."""
    changes: tuple[Change, ...] = ()
    advice: str | None = None
    code: str | None = None
    """The finding's code, where the route was lost here."""
    blamed: tuple[str, ...] = ()
    """The nodes whose configs may be wrong, where that is not `node` alone."""
    known: bool = True
    """False where the configs do not explain what FRR did."""


@dataclass(frozen=True)
class Explanation:
    node: str
    target: str
    """As the user gave it."""
    destination: str
    """The prefix that was looked up. For a node, one of its addresses: the first without a route, if there is one."""
    route: str | None
    """The prefix of the kernel route that the node uses for the destination. It may be a shorter one."""
    summary: str
    hops: tuple[Hop, ...] = ()
    """From the origin to the node; or, without a route, from the origin to the place where the route was lost."""
    others: tuple[Hop, ...] = ()
    """The node's other paths, and the other places where the route, or a longer one, was lost."""
    cause: Hop | None = None
    """Why the node lacks a route that the lab has, or that it should have. It is also among the hops or others."""
    other_destinations: tuple[str, ...] = ()
    """The target node's other addresses."""
    vrf: str = "default"
    """The node's VRF that was looked in."""
