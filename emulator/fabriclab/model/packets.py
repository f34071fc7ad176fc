"""Probe packets: what to send, and what became of it."""

from dataclasses import dataclass

from .fabric import Port

SMALL_PACKET = 128
STREAM_FLOWS = 32
HASH_SEED = "ipv4/fib_multipath_hash_seed"  # One seed serves both families.


@dataclass(frozen=True)
class Probing:
    """How a lab is probed."""

    flows: int = 64
    """For each probed pair of endpoints and each family. Zero sends no packets at all."""
    mtu: int | None = None
    """A packet size that every path must carry. Without one, the endpoints' own interfaces set the size."""
    watch: tuple[tuple[str, str], ...] = ()
    """Sources and destinations, each a node or an endpoint, between which packets flow during every step."""


@dataclass(frozen=True)
class ProbePair:
    """The two ends of some probe flows, which differ in their UDP source port."""

    source: str
    source_address: str
    destination: str
    address: str
    listening: bool = True
    """The destination holds the address, so a socket there must receive it. Otherwise arriving is enough."""


@dataclass(frozen=True)
class Burst:
    """One packet for each flow, through a settled lab."""

    route: ProbePair
    flows: int
    size: int
    patient: bool = False
    """Every packet should arrive, so missing ones are given the time that neighbour discovery may take."""
    forwarded: bool = False
    """The source receives the packets and forwards them, and does not send them itself."""


@dataclass(frozen=True)
class BurstResult:
    burst: Burst
    delivered: int
    sent_from: tuple[tuple[Port, int], ...] = ()
    """How many flows left through each port."""
    lost_at: tuple[tuple[Port, int], ...] = ()
    """Where lost flows were last seen: leaving a port, or inside a node if the interface is empty."""


@dataclass(frozen=True)
class StreamResult:
    """Packets sent without pause while a step ran. Times are on the recording's clock."""

    route: ProbePair
    sent: int
    lost: int
    started: int
    ended: int
    windows: tuple[tuple[int, int], ...] = ()
    """The periods in which at least one flow was losing its packets."""
    resolution_ms: float = 0.0
    """The longest time between two packets of one flow."""


@dataclass(frozen=True)
class PacketRecord:
    bursts: tuple[BurstResult, ...] = ()
    streams: tuple[StreamResult, ...] = ()
    forwarded: tuple[BurstResult, ...] = ()
    """These only test for polarisation: where they went counts, and not whether they arrived."""
