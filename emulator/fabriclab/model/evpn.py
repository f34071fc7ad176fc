"""What one router's bgpd and zebra report about EVPN. It explains the kernel's tables, which decide forwarding."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import IPv6Address

AUTO_DISCOVERY, MAC_IP, MULTICAST, SEGMENT, PREFIX = 1, 2, 3, 4, 5
"""The route types."""


@lru_cache(maxsize=1 << 12)
def unmapped(address: str | None) -> str:
    """An IPv6 route has an IPv4 VTEP as a mapped address, which is written in two ways."""
    mapped = IPv6Address(address).ipv4_mapped if address and address.startswith("::ffff:") else None
    return str(mapped or address or "")


@dataclass(frozen=True)
class EvpnPath:
    neighbor: str | None
    """The `BgpNeighbor.name` that sent the path, or None if the router originates it."""
    next_hop: str = ""
    """The VTEP that traffic is sent to."""
    vnis: tuple[int, ...] = ()
    """A type-2 route of symmetric IRB has two: the L2VNI, then the L3VNI. Types 1, 3 and 4 may have none."""
    route_targets: tuple[str, ...] = ()
    """Such as `65001:100`."""
    router_mac: str = ""
    esi: str = ""
    """For a type-2 route, the Ethernet segment that the host is on."""
    valid: bool = True
    """False if the next hop cannot be reached."""
    best: bool = False
    stale: bool = False
    as_path: tuple[int, ...] = ()
    communities: tuple[str, ...] = ()
    bandwidth: int | None = None
    """The link bandwidth in bits a second."""


@dataclass(frozen=True)
class EvpnRoute:
    type: int
    rd: str
    paths: tuple[EvpnPath, ...] = ()
    """After inbound policy."""
    prefix: str = ""
    """For type 5."""
    mac: str = ""
    """For type 2."""
    address: str = ""
    """For type 2, the host's address, if the route has one. For types 3 and 4, the originating VTEP."""
    esi: str = ""
    """For types 1 and 4."""
    sent_to: tuple[str, ...] = ()
    """The neighbours that it was advertised to."""


@dataclass(frozen=True)
class Vni:
    """zebra's and bgpd's view of one VNI."""

    number: int
    layer: int
    """3 if a `vni` line gives it to a VRF, and otherwise 2."""
    vrf: str = ""
    """For an L2VNI, the VRF of its SVI."""
    device: str = ""
    """The VXLAN device. Empty if zebra knows of none."""
    svi: str = ""
    up: bool = True
    """Whether zebra has the VNI in service."""
    local_vtep: str = ""
    router_mac: str = ""
    remote_vteps: tuple[str, ...] = ()
    """For an L2VNI, those that it floods to. For an L3VNI, the next hops of its routes."""
    in_bgp: bool = True
    """Whether bgpd has the VNI in service. The fields below are bgpd's."""
    rd: str = ""
    import_targets: tuple[str, ...] = ()
    """Those in effect. An automatic one matches any ASN, and is written `*:100`."""
    export_targets: tuple[str, ...] = ()

    def imports(self, route_targets: Iterable[str]) -> bool:
        """Whether a route with these targets is imported."""
        own = self.import_targets
        return any(target in own or f"*:{target.rpartition(':')[2]}" in own for target in route_targets)


@dataclass(frozen=True)
class EthernetSegment:
    esi: str
    interface: str = ""
    """Empty if the segment is only known from other routers."""
    up: bool = False
    """Whether this router's link to it is up."""
    designated_forwarder: bool = False
    """Whether this router sends it the broadcasts that arrive through tunnels."""
    remote_vteps: tuple[str, ...] = ()


@dataclass(frozen=True)
class EvpnState:
    enabled: bool = False
    """Whether `advertise-all-vni` is in effect. A spine that only passes routes on does not need it."""
    routes: tuple[EvpnRoute, ...] = ()
    vnis: dict[int, Vni] = field(default_factory=dict)
    segments: tuple[EthernetSegment, ...] = ()
