"""What a packet carries, apart from its destination address, that can change its way."""

from typing import NamedTuple

ROCE_PORT = 4791


class Header(NamedTuple):
    sources: frozenset[str] = frozenset()
    """The source prefixes of policy rules and filters that contain the sender's address."""
    tenant: str | None = ""
    """Whose addresses the destination means. With None, it has arrived at any tenant that has the address."""
    protocol: str = "udp"
    port: int = ROCE_PORT
    """The destination port."""
    outer: bool = False
    """It is a tunnel's packet. Whichever node has the address takes it, and the disposition names that node."""
