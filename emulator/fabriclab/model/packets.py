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
    """How many flows to send for each probed pair and address family. Zero turns probes off."""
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
    """Whether the destination has the address, so that a socket must receive the probe. If not, arrival is enough."""
    source_vrf: str = ""
    """The VRF of the source that sends them."""
    vrf: str = ""
    """The VRF of the destination in which they must arrive."""


@dataclass(frozen=True)
class Burst:
    """One packet for each flow, sent through a settled lab."""

    route: ProbePair
    flows: int
    size: int
    patient: bool = False
    """Every packet is expected to arrive, so wait for late ones for as long as neighbour discovery may take."""
    forwarded: bool = False
    """The packets are injected into the source, which forwards them instead of originating them."""


@dataclass(frozen=True)
class BurstResult:
    burst: Burst
    delivered: int
    sent_from: tuple[tuple[Port, int], ...] = ()
    """How many flows left through each port. It may be empty for full-size packets that all arrived."""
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
    """Bursts that test for hash polarisation. Only their paths matter, not whether they arrived."""
