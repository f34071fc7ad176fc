"""The tenants' VRFs on a router, and the commands that create their Linux devices. FRR creates none."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, ip_network

from ..model.design import Design, Tenant
from ..model.errors import SettingError
from ..model.fabric import DEFAULT_MTU
from ..model.layer2 import VXLAN_PORT

MAX_OVERLAY_PEERS = 255
_VXLAN_OVERHEAD = 50
_MACSEC_OVERHEAD = 32
LAST_RESORT = 4_278_198_272
"""FRR reads this metric as distance 255, so any default route that it learns is preferred."""


@dataclass(frozen=True)
class Vrf:
    tenant: Tenant
    prefixes: tuple[str, ...]
    mtu: int
    """The largest packet that fits every link of the fabric once it is in a tunnel."""

    @property
    def interface(self) -> str:
        """The dummy interface that stands for the tenant's servers in the rack."""
        return f"rack{self.tenant.vni}"

    @property
    def addresses(self) -> list[str]:
        return list(map(first_host, self.prefixes))


def vrfs_by_node(design: Design) -> dict[str, list[Vrf]]:
    links = design.fabric.links if design.tenants else ()
    narrowest = min((link.mtu - _MACSEC_OVERHEAD * link.macsec for link in links), default=DEFAULT_MTU)
    vrfs = defaultdict(list)
    for tenant in design.tenants:
        for node, prefixes in tenant.racks.items():
            vrfs[node].append(Vrf(tenant, prefixes, narrowest - _VXLAN_OVERHEAD))
    return vrfs


def overlay_peers(design: Design) -> dict[str, dict[str, str]]:
    """For each router, the VTEP address of each other router that it shares a tenant with."""
    peers: dict[str, dict[str, str]] = defaultdict(dict)
    for racks in dict.fromkeys(tuple(tenant.racks) for tenant in design.tenants):
        vteps = {node: vtep_address(design.routers[node].originates) for node in racks}
        for node in racks:
            peers[node] |= {other: address for other, address in vteps.items() if other != node}
            if len(peers[node]) > MAX_OVERLAY_PEERS:
                cause = f"{node} would have more than {MAX_OVERLAY_PEERS} EVPN sessions; set evpn: relayed"
                raise SettingError(cause, "evpn")
    return peers


def vtep_address(originated: Sequence[str]) -> str:
    """Where a router's tunnels end: its own address in its first IPv4 prefix."""
    return first_host(next(prefix for prefix in originated if "." in prefix)).partition("/")[0]


def first_host(prefix: str) -> str:
    """The router's own address in a rack's prefix, with the prefix's length."""
    network = ip_network(prefix)
    return f"{network.network_address + (network.prefixlen < network.max_prefixlen)}/{network.prefixlen}"


def device_commands(vrfs: Sequence[Vrf], vtep: str) -> Iterator[str]:
    versions = [ip_network(prefix).version for prefix in vrfs[0].prefixes]
    for version in versions:
        # Linux looks in the local table before a VRF's, which would let a tenant reach the router's own addresses.
        yield f"ip -{version} rule add pref 32765 table local"
        yield f"ip -{version} rule del pref 0"
    router_mac = f"02:00:{IPv4Address(vtep).packed.hex(':')}"
    for vrf in vrfs:
        name, table, vni = vrf.tenant.name, vrf.tenant.table, vrf.tenant.vni
        bridge, tunnel = f"br{vni}", f"vni{vni}"
        yield f"ip link add name {name} up type vrf table {table}"
        for version in versions:
            # Without it, a look-up that fails in the VRF goes on in the main table.
            yield f"ip -{version} route add unreachable default metric {LAST_RESORT} table {table}"
        yield f"ip link add name {bridge} address {router_mac} mtu {vrf.mtu} master {name} up type bridge"
        # RoCE's priority is in the DSCP, so the outer header copies it.
        settings = f"id {vni} local {vtep} dstport {VXLAN_PORT} tos inherit nolearning"
        yield f"ip link add name {tunnel} mtu {vrf.mtu} master {bridge} type vxlan {settings}"
        yield f"ip link set dev {tunnel} up type bridge_slave learning off"
        yield f"ip link add name {vrf.interface} mtu {vrf.mtu} master {name} up type dummy"
