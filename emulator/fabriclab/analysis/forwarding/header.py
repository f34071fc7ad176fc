"""What a packet carries, apart from its destination address, that can change its way."""

from enum import StrEnum, auto
from typing import NamedTuple

ROCE_PORT = 4791


class Ends(StrEnum):
    """How the firewall rules of the sender and the receiver count: those on `output` and `input`."""

    INTENDED = auto()
    """All count, except a switch's default deny. Intended traffic to its own address only asks for a route there."""
    EXACT = auto()
    SESSION = auto()
    """All count, and the sender has a port that Linux would choose."""
    IGNORED = auto()


class Phase(StrEnum):
    """Which packet of a connection it is."""

    FIRST = auto()
    ANSWER = auto()
    LATER = auto()
    LATER_ANSWER = auto()

    @property
    def is_answer(self) -> bool:
        return self in (Phase.ANSWER, Phase.LATER_ANSWER)


class Header(NamedTuple):
    sources: frozenset[str] = frozenset()
    """The source prefixes of policy rules and filters that contain the sender's address."""
    tenant: str | None = ""
    """Whose addresses the destination means. With None, it has arrived at any tenant that has the address."""
    protocol: str = "udp"
    port: int = ROCE_PORT
    """The port of the service: the destination port, except in an answer."""
    outer: bool = False
    """It is a tunnel's packet. Whichever node has the address takes it, and the disposition names that node."""
    ends: Ends = Ends.INTENDED
    phase: Phase = Phase.FIRST
