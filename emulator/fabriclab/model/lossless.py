"""What RoCE needs of a fabric, and how each port is set to treat it. Sizes are in bytes.

A setting that is None is unknown. Nothing takes an unknown setting to be right.
"""

from dataclasses import dataclass, field
from typing import Literal

from .errors import Origin
from .fabric import Port

ROCE_DSCP, ROCE_PRIORITY = 26, 3
CNP_DSCP, CNP_PRIORITY = 48, 6
DETOUR_DSCP, DETOUR_PRIORITY = 34, 4
DSCPS, PRIORITIES = range(64), range(8)

AUTO: Literal["auto"] = "auto"
STRICT: Literal["strict"] = "strict"


@dataclass(frozen=True)
class Marking:
    """When a queue marks packets with ECN: never below `least` bytes, and always from `most` on."""

    least: int | None = None
    most: int | None = None
    percent: int | None = None
    """The chance of a mark just below `most`."""


@dataclass(frozen=True)
class PortQos:
    """The settings of one port. It classifies and pauses what it receives, and queues and marks what it sends."""

    priorities: tuple[int | None, ...] | None = None
    """The priority of each DSCP."""
    pfc: tuple[int, ...] | None = None
    """The priorities for which it sends pause frames."""
    obeys: tuple[int, ...] | None = None
    """The priorities that it stops sending when it is paused."""
    link_pause: bool | None = None
    """Whether it uses the older pause frames, which stop every priority."""
    willing: bool | None = None
    """Whether it takes its PFC priorities from the far end, by DCBX."""
    advertises: bool | None = None
    """Whether it offers its PFC priorities by DCBX."""
    queues: tuple[int | None, ...] | None = None
    """The egress queue of each priority."""
    ecn: dict[int, Marking] | None = None
    """The queues that mark."""
    shares: dict[int, int | Literal["strict"]] | None = None
    """The weight of each queue under ETS. A strict queue is served first, the highest number before the others."""
    in_percent: bool | None = None
    """Whether the weights are percentages, which must add up."""
    rewrites: dict[int, int | None] | None = None
    """The DSCP that it writes into the packets of a priority."""
    headroom: dict[int, int | Literal["auto"] | None] | None = None
    """For each priority with a lossless buffer, the room for what arrives after a pause. `auto` follows `cable_m`."""
    cable_m: float | None = None
    """The length of cable that the switch believes the port to have."""
    macsec: bool = False
    """Whether its config turns MACsec on."""
    pause_at: int | None = None
    """The most that a lossless priority can hold before the port pauses it."""
    pause_from: int | None = None
    """The least that it can hold, which is when the shared buffer is full."""
    bounds: tuple[str, ...] = ()
    """The fields that are only upper bounds. They can show a mistake, and cannot show that there is none."""
    origins: dict[str, Origin] = field(default_factory=dict, compare=False, repr=False)
    """By field, the line that sets it, or that would have to change. A key such as `priorities.26` is more exact."""
    notes: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """By field, why it has its value or is unknown, where the line does not show that."""

    def origin(self, setting: str, key: int | None = None) -> Origin | None:
        return self.origins.get(f"{setting}.{key}") or self.origins.get(setting) or self.origins.get("")

    def priority(self, dscp: int) -> int | None:
        return self.priorities[dscp] if self.priorities else None

    def queue(self, priority: int | None) -> int | None:
        return self.queues[priority] if self.queues and priority is not None and priority < len(self.queues) else None

    def is_lossless(self, dscp: int) -> bool:
        return self.priority(dscp) in (self.pfc or ())


@dataclass(frozen=True)
class SwitchPort:
    """What a switch's config says of a port that is up, whether or not the lab has its cable."""

    speed: int | None = None
    mtu: int | None = None
    subnets: tuple[tuple[str, str], ...] = ()
    """Each subnet that the switch routes for on it, after its VRF."""
    vlan: int | None = None
    """Its untagged VLAN."""


@dataclass(frozen=True)
class NodeQos:
    default: PortQos = PortQos()
    """For each port that `ports` does not have."""
    ports: dict[str, PortQos] = field(default_factory=dict)
    system: str = ""
    """The system whose config was read. Empty if the settings are the lab file's."""
    buffer: int | None = None
    """The switch's whole packet buffer."""
    headroom_pool: int | None = None
    """What its ports share as headroom, if they have none of their own."""
    tunnel_dscp: int | Literal["copy"] | None = None
    """The DSCP of the outer header that it puts on a packet."""
    tunnel_ecn: bool | None = None
    """Whether it copies the ECN bits to the outer header, and back from it."""
    detour_dscp: int | None = None
    """What it writes into RoCE that has come down or across, and leaves upward or across. None if it writes nothing."""
    tunnel_restores: bool | None = None
    """Whether a packet leaves a tunnel with the DSCP that it came with."""
    occupancy: float | None = None
    """How many bytes of buffer one byte on the wire may take, since a small packet fills a whole cell."""
    switch_ports: dict[str, SwitchPort] = field(default_factory=dict)
    configured: bool = False
    """Whether its config has any QoS setting. If not, these are its system's defaults."""
    asks_for_pfc: bool = False
    """Whether its config turns PFC on somewhere, even if a mistake keeps that from taking effect."""
    unread: tuple[Origin, ...] = field(default=(), compare=False, repr=False)
    """The QoS settings of its config that are not understood."""
    origins: dict[str, Origin] = field(default_factory=dict, compare=False, repr=False)

    @property
    def has_pfc(self) -> bool:
        return self.asks_for_pfc or any(each.pfc or each.obeys for each in (self.default, *self.ports.values()))

    def port(self, interface: str) -> PortQos:
        return self.ports.get(interface, self.default)


@dataclass(frozen=True)
class OtherTraffic:
    """Traffic that must neither share RoCE's queue nor starve it, such as that of storage."""

    name: str
    dscp: int
    endpoints: tuple[str, ...] = ()
    """Whose traffic it is. With none, it may be on any link."""
    lossless: bool = False
    origin: Origin | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Detour:
    """The class into which switches move RoCE that they turn back."""

    traffic: OtherTraffic
    """It is one of the `others` too."""
    priority: int


@dataclass(frozen=True)
class Lossless:
    nodes: dict[str, NodeQos] = field(default_factory=dict)
    default: NodeQos = NodeQos()
    """For each node that `nodes` does not have."""
    dscp: int = ROCE_DSCP
    priority: int = ROCE_PRIORITY
    """With `dscp`, the lab file's, or else what most ports keep lossless."""
    cnp_dscp: int = CNP_DSCP
    pfc: tuple[int, ...] | None = None
    """The priorities that may be paused. None if the lab file does not say."""
    endpoints: tuple[str, ...] = ()
    """Who sends RoCE: patterns of endpoints, nodes, tenants, roles or domains. With none, it is inferred."""
    others: tuple[OtherTraffic, ...] = ()
    servers: PortQos | None = None
    """The NICs of the servers that are not nodes of the lab."""
    macsec_delay_ms: float | None = None
    """What MACsec adds to one crossing of a link."""
    declared: bool = False
    """Whether the lab file has `lossless`. If not, only the switches' configs speak of it."""
    detour: Detour | None = None

    def node(self, name: str) -> NodeQos:
        return self.nodes.get(name, self.default)

    def at(self, port: Port) -> PortQos:
        node = self.nodes.get(port.node, self.default)
        return node.ports.get(port.interface, node.default)
