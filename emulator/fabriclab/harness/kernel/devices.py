"""Parsing the kernel's netlink messages about network devices.

A setting that changes a frame's way, and that no field of `Interface` describes, becomes a prefix of the device's kind,
as in `802.1ad vlan`. The forwarding model knows no such kind, so frames that pass the device are unknown.
"""

import socket
import sys
from collections.abc import Callable, Iterator
from enum import IntEnum
from ipaddress import ip_address
from typing import Any, NamedTuple

from ...backends.netlink import (
    IFF_UP,
    IFLA_ADDRESS,
    IFLA_IFNAME,
    IFLA_LINK,
    IFLA_LINKINFO,
    IFLA_MASTER,
    IFLA_MTU,
    INFO_DATA,
    INFO_KIND,
    LINK,
    attributes,
    number,
    text,
)
from ...model.kernel import ENCRYPTED_PORT
from ...model.layer2 import Vxlan
from .parsing import ENOUGH_HOPS, address_text

XDP = "BPF-filtered"
LACP, ACTIVE_BACKUP = "802.3ad", "active-backup"

_IFF_RUNNING, _IFF_NOARP, _IFF_LOWER_UP = 0x40, 0x80, 0x10000
_IFLA_PROTINFO, _IFLA_LINK_NETNSID, _IFLA_XDP, _XDP_ATTACHED = 12, 37, 43, 2
_INFO_MASTER_KIND, _INFO_PORT_DATA = 4, 5
_DOT1Q = b"\x81\x00"

_BR_STP, _BR_VLAN_FILTERING, _BR_VLAN_PROTOCOL, _BR_DEFAULT_PVID, _BR_OPTIONS = 5, 7, 8, 39, 46
_BR_OPTION_BITS = {1 << 2: "multiple-spanning-tree", 1 << 4: "shared-local-entry"}
_PORT_STATE, _PORT_VLAN_TUNNEL, _PORT_SUPPRESSES, _PORT_ISOLATED, _PORT_BACKUP = 1, 29, 32, 33, 34
_PORT_LEARNING = 8
_PORT_FEATURES = {4: "hairpin", 10: "ARP-proxying", 12: "ARP-proxying", 39: "port-locked", 44: "backup-next-hop"}
_PORT_FLOODS = {9: "unicast-blocking", 27: "multicast-blocking", 30: "broadcast-blocking"}
FORWARDING = b"\3"

_VLAN_ID, _VLAN_FLAGS, _VLAN_PROTOCOL, _VLAN_REORDERS_HEADER = 1, 2, 5, 0x1
_VRF_TABLE = _MACVLAN_MODE = 1
_GREEDY_MACVLANS = {8: "passthru", 16: "source-mode"}

_BOND_MODE, _BOND_MIIMON, _BOND_ARP_INTERVAL, _BOND_HASH, _BOND_ALL_ACTIVE, _BOND_LACP_RATE = 1, 3, 7, 14, 17, 21
_BOND_DELAYS = (4, 5)
_BOND_MODES = ("balance-rr", ACTIVE_BACKUP, "balance-xor", "broadcast", LACP, "balance-tlb", "balance-alb")
_MODELLED_BONDS = ("balance-rr", ACTIVE_BACKUP, "balance-xor", LACP)
_BOND_HASHES = ("layer2", "layer3+4", "layer2+3", "encap2+3", "encap3+4", "vlan+srcmac")
_MEMBER_STATE, _MEMBER_LINK, _MEMBER_OWN_MAC, _MEMBER_ACTOR, _MEMBER_PARTNER = 1, 2, 4, 7, 8

_VXLAN_ID, _VXLAN_LINK, _VXLAN_TTL, _VXLAN_TOS, _VXLAN_LEARNING, _VXLAN_PORT = 1, 3, 5, 6, 7, 15
_VXLAN_REMOTES, _VXLAN_LOCALS = (2, 16), (4, 17)
_VXLAN_NO_CHECKSUM6, _VXLAN_EXTERNAL, _VXLAN_VNIFILTER, _TOS_INHERIT = 19, 25, 30, 1
_VXLAN_FEATURES = {11: "ARP-proxying", 12: "route-short-circuiting", 21: "remote-checksum", 28: "TTL-inheriting"}
_VXLAN_EXTENSIONS = {23: "GBP", 27: "GPE"}

_Attributes = dict[int, bytes]
_Details = tuple[list[str], dict[str, Any]]
"""The prefixes of a device's kind, and its further fields."""


class PortSettings(NamedTuple):
    """The settings of a bridge's member."""

    forwarding: bool = True
    isolated: bool = False
    backup: int = 0
    vlan_tunnel: bool = False
    suppresses: bool = False
    learns: bool = True
    unmodelled: tuple[str, ...] = ()


class Bond(NamedTuple):
    mode: str
    hash_policy: str = "layer2"
    miimon_ms: int = 0
    delay_ms: int = 0
    """The longer of `updelay` and `downdelay`."""
    arp_interval_ms: int = 0
    fast_lacp: bool = False


class MemberLink(IntEnum):
    """What a bond's link monitor makes of a member."""

    UP = 0
    GOING_DOWN = 1
    DOWN = 2
    COMING_UP = 3


class BondMember(NamedTuple):
    selected: bool
    """False for a backup, and for a member that LACP keeps out."""
    link: MemberLink
    own_mac: bytes = b""
    """The address that it had before the bond gave it its own."""
    actor: int = 0
    partner: int = 0
    """The LACP state bits of each end. They change without a message."""


class Device(NamedTuple):
    ifindex: int
    name: str
    up: bool
    carrier: bool
    running: bool
    """True once the kernel has acted on the carrier, which it may do up to a second late."""
    mtu: int
    kind: str
    master: int
    mac: bytes
    arp: bool = True
    parent: int = 0
    vlan: int | None = None
    table: int | None = None
    vlan_aware: bool = False
    default_pvid: int = 0
    greedy: bool = False
    """For a macvlan, whether it takes frames from its parent that are not addressed to it."""
    vxlan: Vxlan | None = None
    bond: Bond | None = None
    member: BondMember | None = None
    port: PortSettings | None = None

    @property
    def driver(self) -> str:
        """Its kind without any prefix."""
        return self.kind.rpartition(" ")[2]

    @property
    def ethernet(self) -> bool:
        """Whether it exchanges frames with others, so that its MAC address matters."""
        return self.driver not in ("loopback", "dummy", "vrf")


def parse_link(body: bytes) -> Device | None:
    """Parse a link message. Return None for a bridge's message about one of its ports."""
    family, _, index, flags, _ = LINK.unpack_from(body)
    if family != socket.AF_UNSPEC:
        return None
    found = attributes(body, LINK.size)
    info = attributes(found.get(IFLA_LINKINFO, b""))
    kind = text(info.get(INFO_KIND, b"")) or ("loopback" if index == 1 else "device")
    elsewhere = _IFLA_LINK_NETNSID in found
    if kind == "macsec" and elsewhere:
        kind = ENCRYPTED_PORT
    prefixes, details = _DETAILS[kind](attributes(info.get(INFO_DATA, b""))) if kind in _DETAILS else ([], {})
    if kind in ("vlan", "macvlan", "veth") and not elsewhere:
        details["parent"] = _integer(found, IFLA_LINK)
    elif kind in ("vlan", "macvlan", "vxlan") and elsewhere:
        prefixes.append("cross-namespace")
        details["parent"] = 0
    if any(attributes(found.get(_IFLA_XDP, b"")).get(_XDP_ATTACHED, b"")):
        prefixes.insert(0, XDP)
    master_kind = text(info.get(_INFO_MASTER_KIND, b""))
    if master_kind == "bridge":
        details["port"] = _port(attributes(info.get(_INFO_PORT_DATA, b"")))
    elif master_kind == "bond":
        details["member"] = _member(attributes(info.get(_INFO_PORT_DATA, b"")))
    return Device(
        ifindex=index,
        name=text(found[IFLA_IFNAME]),
        up=bool(flags & IFF_UP),
        carrier=bool(flags & _IFF_LOWER_UP),
        running=bool(flags & _IFF_RUNNING),
        mtu=number(found[IFLA_MTU]),
        kind=" ".join((*prefixes, kind)),
        master=_integer(found, IFLA_MASTER),
        mac=found.get(IFLA_ADDRESS, b""),
        arp=not flags & _IFF_NOARP,
        **details,
    )


def parse_port(body: bytes) -> tuple[int, PortSettings] | None:
    """Parse a bridge's message about one of its ports, which is all that `bridge link set` causes."""
    family, _, index, _, _ = LINK.unpack_from(body)
    settings = attributes(body, LINK.size).get(_IFLA_PROTINFO) if family == socket.AF_BRIDGE else None
    return (index, _port(attributes(settings))) if settings else None


def _integer(found: _Attributes, kind: int) -> int:
    return int.from_bytes(found.get(kind, b""), sys.byteorder)


def _switched_on(features: dict[int, str], settings: _Attributes) -> Iterator[str]:
    return (name for feature, name in features.items() if any(settings.get(feature, b"")))


def _port(settings: _Attributes) -> PortSettings:
    floods = (name for flood, name in _PORT_FLOODS.items() if settings.get(flood) == b"\0")
    return PortSettings(
        forwarding=settings.get(_PORT_STATE, FORWARDING) == FORWARDING,
        isolated=bool(_integer(settings, _PORT_ISOLATED)),
        backup=_integer(settings, _PORT_BACKUP),
        suppresses=bool(_integer(settings, _PORT_SUPPRESSES)),
        learns=settings.get(_PORT_LEARNING) != b"\0",
        vlan_tunnel=bool(_integer(settings, _PORT_VLAN_TUNNEL)),
        unmodelled=tuple(dict.fromkeys((*_switched_on(_PORT_FEATURES, settings), *floods))),
    )


def _member(settings: _Attributes) -> BondMember:
    return BondMember(
        selected=not _integer(settings, _MEMBER_STATE),
        link=MemberLink(_integer(settings, _MEMBER_LINK)),
        own_mac=settings.get(_MEMBER_OWN_MAC, b""),
        actor=_integer(settings, _MEMBER_ACTOR),
        partner=_integer(settings, _MEMBER_PARTNER),
    )


def _bridge(settings: _Attributes) -> _Details:
    aware = bool(_integer(settings, _BR_VLAN_FILTERING))
    prefixes = ["spanning-tree"] if _integer(settings, _BR_STP) else []
    if aware:
        options = number(settings.get(_BR_OPTIONS, bytes(4))[:4])
        prefixes += [name for bit, name in _BR_OPTION_BITS.items() if options & bit]
        prefixes += ["802.1ad"] if settings.get(_BR_VLAN_PROTOCOL, _DOT1Q) != _DOT1Q else []
    return prefixes, {"vlan_aware": aware, "default_pvid": _integer(settings, _BR_DEFAULT_PVID)}


def _vlan(settings: _Attributes) -> _Details:
    vlan = _integer(settings, _VLAN_ID)
    unmodelled = {
        "802.1ad": settings.get(_VLAN_PROTOCOL, _DOT1Q) != _DOT1Q,
        "priority-tagging": not vlan,
        "tag-keeping": not number(settings[_VLAN_FLAGS][:4]) & _VLAN_REORDERS_HEADER,
    }
    return [name for name, found in unmodelled.items() if found], {"vlan": vlan}


def _macvlan(settings: _Attributes) -> _Details:
    mode = _GREEDY_MACVLANS.get(_integer(settings, _MACVLAN_MODE))
    return [mode] if mode else [], {"greedy": bool(mode)}


def _vrf(settings: _Attributes) -> _Details:
    return [], {"table": _integer(settings, _VRF_TABLE)}


def _bond(settings: _Attributes) -> _Details:
    mode, policy = _integer(settings, _BOND_MODE), _integer(settings, _BOND_HASH)
    bond = Bond(
        mode=dict(enumerate(_BOND_MODES)).get(mode, f"mode-{mode}"),
        hash_policy=dict(enumerate(_BOND_HASHES)).get(policy, str(policy)),
        miimon_ms=_integer(settings, _BOND_MIIMON),
        delay_ms=max(_integer(settings, each) for each in _BOND_DELAYS),
        arp_interval_ms=_integer(settings, _BOND_ARP_INTERVAL),
        fast_lacp=bool(_integer(settings, _BOND_LACP_RATE)),
    )
    prefixes = [] if bond.mode in _MODELLED_BONDS else [bond.mode]
    if _integer(settings, _BOND_ALL_ACTIVE) and bond.mode in (ACTIVE_BACKUP, LACP):
        prefixes.append("all-members-receiving")
    return prefixes, {"bond": bond}


def _vxlan(settings: _Attributes) -> _Details:
    local, remote = (
        next((address_text(settings[each]) for each in kinds if each in settings), "")
        for kinds in (_VXLAN_LOCALS, _VXLAN_REMOTES)
    )
    external = bool(_integer(settings, _VXLAN_EXTERNAL))
    unmodelled = {
        "multicast": remote and ip_address(remote).is_multicast,
        "low-TTL": 0 < _integer(settings, _VXLAN_TTL) < ENOUGH_HOPS,
        "zero-checksum": ":" in local + remote and _integer(settings, _VXLAN_NO_CHECKSUM6),
        **{name: extension in settings for extension, name in _VXLAN_EXTENSIONS.items()},
    }
    vxlan = Vxlan(
        vni=0 if external else _integer(settings, _VXLAN_ID),
        local=local,
        port=int.from_bytes(settings[_VXLAN_PORT], "big"),
        accepted=() if _integer(settings, _VXLAN_VNIFILTER) else None,
        learning=bool(_integer(settings, _VXLAN_LEARNING)),
        spreads=_integer(settings, _VXLAN_TOS) > _TOS_INHERIT and not external,
    )
    prefixes = [*(name for name, found in unmodelled.items() if found), *_switched_on(_VXLAN_FEATURES, settings)]
    return prefixes, {"vxlan": vxlan, "parent": _integer(settings, _VXLAN_LINK)}


_DETAILS: dict[str, Callable[[_Attributes], _Details]] = {
    "bridge": _bridge,
    "vlan": _vlan,
    "macvlan": _macvlan,
    "vrf": _vrf,
    "bond": _bond,
    "vxlan": _vxlan,
}
