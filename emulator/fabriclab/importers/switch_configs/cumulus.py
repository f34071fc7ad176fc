"""What Cumulus Linux does that its files do not show, whether NVUE or ifupdown2 configures it."""

import hashlib
from collections.abc import Iterable, Iterator

from .switch import Device

DEFAULT_MTU = 9216
MANAGEMENT_VRF = "mgmt"
SYSCTLS = {
    "net.ipv4.conf.all.arp_ignore": "1",
    "net.ipv4.conf.all.arp_announce": "2",
    "net.ipv4.fib_multipath_hash_policy": "1",
    "net.ipv6.fib_multipath_hash_policy": "1",
}
"""Where Cumulus's kernel settings differ from Linux's."""
WITHOUT_CLAGD = "clagd does not run: the pair's bonds share a system MAC, but nothing reacts if the peer link fails"
WITHOUT_SHARED_MACS = (
    "the pair does not share its MACs, so the lab may lose tunnelled traffic that the switches deliver"
)


def switch_mac(name: str) -> str:
    """A switch has one MAC for its bridges and SVIs. It is not in the files, and must be the same in every run."""
    return "02:" + hashlib.sha256(name.encode()).digest()[:5].hex(":")


def mlag_system_mac(shared: str, identifier: int) -> str:
    """Two switches' bonds are one only if their MLAG IDs agree, so the ID becomes part of the LACP system ID."""
    return (int(shared.replace(":", ""), 16) ^ identifier << 24).to_bytes(6).hex(":")


def peer_link_rules(peer_link: Device, devices: Iterable[Device]) -> Iterator[str]:
    """Each switch of a pair sends its own copy into a tunnel. A second one would come back.

    Isolated ports need no nftables, but also keep tunnels from a host that only the other switch reaches.
    """
    ports = [each for each in devices if each.master and each.master == peer_link.master]
    tunnels = [each for each in ports if each.kind == "vxlan"]
    single = (each for each in ports if each.kind != "vxlan" and each is not peer_link and not each.system_mac)
    if any(tunnel.untagged in (each.untagged, *each.tagged) for each in single for tunnel in tunnels):
        yield "nft add table bridge mlag"
        yield "nft add chain bridge mlag peer '{ type filter hook forward priority 0 ; }'"
        for name in sorted({"vni*" if each.name.startswith("vni") else each.name for each in tunnels}):
            yield f"nft add rule bridge mlag peer iifname '\"{peer_link.name}\"' oifname '\"{name}\"' drop"
    elif tunnels:
        yield from (f"ip link set dev {each.name} type bridge_slave isolated on" for each in (peer_link, *tunnels))
