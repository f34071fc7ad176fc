"""A switch as its own files describe it, whichever system wrote them. Each part keeps the line that it came from."""

from dataclasses import dataclass, field
from typing import Literal

from ...model.errors import Origin
from ...model.lossless import NodeQos

System = Literal["Cumulus Linux", "SONiC", "Linux", "FRR"]


@dataclass(frozen=True)
class Line:
    """A line of FRR config, or a command, with the user's line that asks for it.

    A default that the files do not show has the line of the feature that brings it.
    """

    text: str
    origin: Origin


@dataclass
class Device:
    """An interface, in Linux's terms. A system's defaults, such as its MTU, are filled in."""

    name: str
    kind: Literal["port", "loopback", "bond", "bridge", "vlan", "macvlan", "vrf", "vxlan", "dummy"]
    origin: Origin
    origins: dict[str, Origin] = field(default_factory=dict)
    """The line of each field that has one of its own, by the field's name."""
    up: bool = True
    mtu: int | None = None
    mac: str | None = None
    addresses: dict[str, Origin] = field(default_factory=dict)
    master: str | None = None
    """Its bond, bridge or VRF."""
    parent: str | None = None
    """Of a VLAN interface or a macvlan."""
    vlan: int | None = None
    speed: int | None = None
    fec: str = ""
    """As the switch spells it. This and the next three are only compared with the far end's."""
    negotiates: bool = False
    guards_bpdus: bool = False
    filters_bpdus: bool = False
    """For a bridge: whether spanning tree is off."""
    aliases: tuple[str, ...] = ()
    """Other names by which cabling may call a port."""
    bond_mode: str = "802.3ad"
    min_links: int = 1
    lacp_bypass: bool = False
    system_mac: str | None = None
    """The MAC that it shares with the bonds of other switches, under multihoming or MLAG."""
    mlag_id: int | None = None
    is_peer_link: bool = False
    """Whether it joins the two switches of an MLAG pair."""
    vlan_aware: bool = False
    vlans: frozenset[int] = frozenset()
    """Those that a bridge's own settings list, if they list any."""
    tagged: dict[int, Origin] = field(default_factory=dict)
    """The VLANs that a port of a VLAN-aware bridge carries tagged. For the bridge itself, those of its SVIs."""
    untagged: int | None = None
    vni: int | None = None
    """Of a VXLAN device that has only one."""
    vnis: dict[int, tuple[int, Origin]] = field(default_factory=dict)
    """The VNI of each VLAN, on a VXLAN device that serves all."""
    local: str | None = None
    """The source address of a VXLAN device."""
    remotes: tuple[str, ...] = ()
    """A static flood list."""
    suppresses_arp: bool = False
    learns: bool = True
    """Whether its bridge learns MACs from it."""

    @property
    def lacp_system(self) -> str | None:
        """Two switches' bonds are one only if their MLAG IDs agree, so the ID becomes part of the LACP system ID."""
        if not (self.system_mac and self.mlag_id):
            return self.system_mac
        return (int(self.system_mac.replace(":", ""), 16) ^ self.mlag_id << 24).to_bytes(6).hex(":")

    def origin_of(self, name: str) -> Origin:
        """The line that sets a field, or else the device's own."""
        return self.origins.get(name, self.origin)


@dataclass(frozen=True)
class Omitted:
    """A setting that is not translated, and not known to be harmless. Its origin's text has no credential."""

    setting: str
    origin: Origin
    why: str
    affects_forwarding: bool = True


@dataclass
class Switch:
    name: str
    system: System
    release: str | None = None
    aliases: set[str] = field(default_factory=set)
    """Other names by which cabling may call it, such as its host name."""
    devices: dict[str, Device] = field(default_factory=dict)
    frr: list[Line] = field(default_factory=list)
    commands: list[Line] = field(default_factory=list)
    """Run after the devices are made: access lists, kernel routes and the like."""
    sysctls: dict[str, str] = field(default_factory=dict)
    omitted: list[Omitted] = field(default_factory=list)
    settings: dict[str, Origin] = field(default_factory=dict)
    """What the translation has read, by path and value, without credentials. A diff lists those that differ."""
    qos: NodeQos | None = None
