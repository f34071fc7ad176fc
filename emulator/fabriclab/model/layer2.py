"""How a node's kernel switches and tunnels frames: bridge ports, VXLAN devices and their tables.

Entries that the data plane learned are not recorded. They only shorten the way that flooding finds.
"""

from dataclasses import dataclass
from typing import NamedTuple

FLOOD_MAC = "00:00:00:00:00:00"
"""A VXLAN device's entry for this address lists the VTEPs that get broadcasts and unknown unicast."""
VXLAN_PORT = 4789


@dataclass(frozen=True)
class BridgePort:
    """What a member of a bridge carries. A VLAN-aware bridge has one too, for the frames that it takes itself."""

    vlans: tuple[int, ...] = ()
    untagged: tuple[int, ...] = ()
    pvid: int = 0
    """The VLAN of frames that arrive untagged. Zero drops them."""
    vnis: tuple[tuple[int, int], ...] = ()
    """Each VLAN with its VNI, on a VXLAN device that serves all VNIs and has `vlan_tunnel on`."""
    isolated: bool = False
    backup: str | None = None
    """The port that takes this one's known unicast while it has no carrier."""
    suppresses: bool = False
    """With `neigh_suppress`, the bridge itself answers ARP and ND for the known hosts behind this port."""
    ignores_echoes: bool = False
    """It has `learning off`, so a flood that comes back to it misleads the bridge about no MAC."""


@dataclass(frozen=True)
class Vxlan:
    vni: int = 0
    """Zero on an `external` device, which serves all VNIs."""
    local: str = ""
    """The source address of its packets. If it is empty, the route to the far end chooses one."""
    port: int = VXLAN_PORT
    """The UDP port that it sends to and listens on."""
    accepted: tuple[int, ...] | None = None
    """The VNIs that an `external` device with `vnifilter` takes. None takes all."""
    learning: bool = False
    spreads: bool = False
    """Whether Linux hashes each flow over the underlay. By default it keeps one route for each far end."""


class BridgeEntry(NamedTuple):
    """A permanent, static or EVPN entry in a bridge's FDB."""

    bridge: str
    vlan: int
    """Zero in a bridge that is not VLAN-aware."""
    mac: str
    port: str
    """Empty for a local entry, whose frames the bridge takes itself."""


class Vtep(NamedTuple):
    address: str
    vni: int = 0
    """Set if it differs from the sender's."""
    port: int = 0
    """Set if it differs from the device's."""


class VxlanEntry(NamedTuple):
    """Where a VXLAN device sends the frames for one MAC address."""

    interface: str
    vni: int
    """The VNI that the entry is for on an `external` device, and otherwise zero."""
    mac: str
    vteps: tuple[Vtep, ...]
    """Each gets a copy for `FLOOD_MAC`. Otherwise flows are hashed over them, as with EVPN multihoming."""


class NeighborEntry(NamedTuple):
    """An ARP or ND entry that EVPN installed."""

    interface: str
    address: str
    mac: str
