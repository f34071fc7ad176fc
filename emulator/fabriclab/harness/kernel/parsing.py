"""Parsing the kernel's netlink messages about addresses, next hops, routes and rules."""

import socket
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ...backends.netlink import FRR_PROTOCOLS, ROUTE, attributes, number, text
from ...model.kernel import Rule

ADDRESS = struct.Struct("=BBBBI")
NEXTHOP = struct.Struct("=BBBxI")
HOP = struct.Struct("=HBBi")
NEIGHBOR = struct.Struct("=BxxxiHBB")
_GROUP_MEMBER = struct.Struct("=IBBxx")

IP_VERSIONS: dict[int, int] = {socket.AF_INET: 4, socket.AF_INET6: 6}
ENOUGH_HOPS = 32
"""A TTL or hop limit from which on no packet is expected to expire in a lab."""
NUD_INCOMPLETE, NUD_REACHABLE, NUD_STALE, NUD_DELAY, NUD_PROBE, NUD_NOARP, NUD_PERMANENT = 1, 2, 4, 8, 0x10, 0x40, 0x80
"""The states of a neighbour entry."""

_IFA_ADDRESS, _IFA_LOCAL = 1, 2
_IFA_F_DADFAILED, _IFA_F_TENTATIVE = 0x08, 0x40
_NHA_ID, _NHA_GROUP, _NHA_OIF, _NHA_GATEWAY, _NHA_ENCAP, _NHA_OP_FLAGS = 1, 2, 5, 6, 8, 14
_NHA_ENCAP_TYPE, _NHA_FDB, _RTA_ENCAP_TYPE = 7, 11, 21
_IP_TUNNELS = (struct.pack("=H", 2), struct.pack("=H", 4))
_TUNNEL_ID, _TUNNEL_DST, _TUNNEL_SRC, _TUNNEL_TTL, _TUNNEL_OPTIONS = 1, 2, 3, 4, 8
_WIDE_WEIGHTS = 1 << 31
_RTA_DST, _RTA_OIF, _RTA_GATEWAY, _RTA_PRIORITY, RTA_MULTIPATH, _RTA_TABLE = 1, 4, 5, 6, 9, 15
_RTA_METRICS, _RTA_VIA, _RTA_ENCAP, _RTA_NH_ID = 8, 18, 22, 30
_RTAX_MTU, _RTAX_HOPLIMIT, _RTPROT_RA = 2, 10, 9
_NDA_DST, _NDA_LLADDR, _NDA_PROTOCOL = 1, 2, 12
_RTNH_F_DEAD, _RTM_F_CLONED = 0x1, 0x200
_FRA_DST, _FRA_SRC, _FRA_IIFNAME, _FRA_PRIORITY, _FRA_SUPPRESS_PREFIXLEN, _FRA_TABLE = 1, 2, 3, 6, 14, 15
_FIB_RULE_INVERT = 0x2
_SECOND_ATTRIBUTE = ROUTE.size + 8
_DESTINATION_ENDS = {struct.pack("=HH", size, _RTA_DST): _SECOND_ATTRIBUTE + size for size in (8, 20)}

_ROUTE_TYPES = {1: "unicast", 2: "local", 6: "blackhole", 7: "unreachable", 8: "prohibit", 9: "throw"}
_PROTOCOLS = {2: "kernel", 3: "boot", 4: "static", 9: "ra", 16: "dhcp"} | FRR_PROTOCOLS
_RULE_ACTIONS = {1: "lookup", 2: "goto", 3: "nop", 6: "blackhole", 7: "unreachable", 8: "prohibit"}
_RULE_SELECTORS = {
    10: "fwmark", 12: "tun_id", 13: "suppress_ifgroup", 17: "oif", 19: "l3mdev", 20: "uidrange", 22: "ipproto",
    23: "sport", 24: "dport", 25: "dscp", 26: "flowlabel",
}  # fmt: skip

RouteKey = tuple[int, str]
"""A table and a prefix."""


class InterfaceAddress(NamedTuple):
    ifindex: int
    text: str
    tentative: bool

    @property
    def ipv4(self) -> bool:
        return ":" not in self.text

    @property
    def link_local(self) -> bool:
        return self.text.startswith("fe80:")


class NetlinkHop(NamedTuple):
    ifindex: int
    gateway: str
    weight: int = 1
    dead: bool = False
    encapsulated: bool = False
    """True for an encapsulation that `vni` and `vtep` do not describe."""
    vni: int = 0
    vtep: str = ""


class NexthopObject(NamedTuple):
    """A single hop, a group of other objects with their weights, or neither for a black hole."""

    hop: NetlinkHop | None
    members: tuple[tuple[int, int], ...]


class NetlinkRoute(NamedTuple):
    metric: int
    type: str
    protocol: str
    hops: tuple[NetlinkHop, ...]
    nexthop_id: int
    selective: bool
    """True if the route also matches on the source address or the type of service."""
    mtu: int = 0
    hop_limit: int = 0


@lru_cache(maxsize=1 << 16)
def address_text(packed: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed) if packed else ""


@lru_cache(maxsize=1 << 16)
def _prefix(version: int, packed: bytes, length: int) -> str:
    return f"{address_text(packed or bytes(4 if version == 4 else 16))}/{length}"


def parse_address(body: bytes) -> InterfaceAddress | None:
    family, length, flags, _, index = ADDRESS.unpack_from(body)
    if family not in IP_VERSIONS:
        return None
    found = attributes(body, ADDRESS.size)
    address = address_text(found.get(_IFA_LOCAL) or found[_IFA_ADDRESS])
    return InterfaceAddress(
        index, f"{address}/{length}", flags & (_IFA_F_TENTATIVE | _IFA_F_DADFAILED) == _IFA_F_TENTATIVE
    )


def parse_static_neighbor(body: bytes) -> tuple[int, str, bytes] | None:
    """Return the interface, address and MAC of a static neighbour, or None for a learnt one or one of FRR's."""
    family, index, state, _, _ = NEIGHBOR.unpack_from(body)
    if family not in IP_VERSIONS or not state & NUD_PERMANENT:
        return None
    found = attributes(body, NEIGHBOR.size)
    if found.get(_NDA_PROTOCOL, b"\0")[0] in FRR_PROTOCOLS:
        return None
    return index, address_text(found[_NDA_DST]), found.get(_NDA_LLADDR, b"")


def parse_nexthop(body: bytes) -> tuple[int, NexthopObject]:
    found = attributes(body, NEXTHOP.size)
    # Before Linux 6.12 a weight has no high byte, and some kernels leave rubbish in its place.
    scale = 256 if number(found.get(_NHA_OP_FLAGS, bytes(4))) & _WIDE_WEIGHTS else 0
    members = _GROUP_MEMBER.iter_unpack(found.get(_NHA_GROUP, b""))
    hop = None
    if _NHA_OIF in found or (_NHA_FDB in found and _NHA_GATEWAY in found):
        hop = NetlinkHop(number(found.get(_NHA_OIF, bytes(4))), address_text(found.get(_NHA_GATEWAY, b"")))
        if _NHA_ENCAP in found:
            hop = _encapsulating(hop, found[_NHA_ENCAP_TYPE], found[_NHA_ENCAP])
    weights = tuple((member, high * scale + low + 1) for member, low, high in members)
    return number(found[_NHA_ID]), NexthopObject(hop, weights)


def is_for_fdb(nexthop: bytes) -> bool:
    return _NHA_FDB in attributes(nexthop, NEXTHOP.size)


def parse_route(body: bytes) -> tuple[RouteKey, NetlinkRoute] | None:
    """Parse a route message. Return None for link-local and multicast routes, and for cached exceptions."""
    destination = b""
    # Most routes differ only in their destination, which the kernel puts second. The rest is parsed once.
    if end := _DESTINATION_ENDS.get(body[_SECOND_ATTRIBUTE : _SECOND_ATTRIBUTE + 4]):
        destination, body = body[_SECOND_ATTRIBUTE + 4 : end], body[:_SECOND_ATTRIBUTE] + body[end:]
    if not (parsed := _route(body)):
        return None
    table, own_destination, route = parsed
    prefix = _prefix(IP_VERSIONS[body[0]], destination or own_destination, body[1])
    return None if prefix.startswith(("fe80:", "ff00:")) else ((table, prefix), route)


@lru_cache(maxsize=1 << 15)
def _route(body: bytes) -> tuple[int, bytes, NetlinkRoute] | None:
    family, _, source_length, service, table, protocol, _, kind, flags = ROUTE.unpack_from(body)
    if family not in IP_VERSIONS or kind not in _ROUTE_TYPES or flags & _RTM_F_CLONED:
        return None
    found = attributes(body, ROUTE.size)
    nexthop_id = number(found[_RTA_NH_ID]) if _RTA_NH_ID in found else 0
    metrics = attributes(found.get(_RTA_METRICS, b""))
    mtu, hop_limit = (number(metrics.get(each, bytes(4))) for each in (_RTAX_MTU, _RTAX_HOPLIMIT))
    route = NetlinkRoute(
        metric=number(found[_RTA_PRIORITY]) if _RTA_PRIORITY in found else 0,
        type=_ROUTE_TYPES[kind],
        protocol=_PROTOCOLS.get(protocol) or str(protocol),
        hops=_hops(found, flags) if _ROUTE_TYPES[kind] in ("unicast", "local") and not nexthop_id else (),
        nexthop_id=nexthop_id,
        selective=bool(source_length or service),
        # An advertised MTU changes the route without an event. The interface's sysctl has it too.
        mtu=0 if protocol == _RTPROT_RA else mtu,
        hop_limit=hop_limit,
    )
    return number(found[_RTA_TABLE]) if _RTA_TABLE in found else table, found.get(_RTA_DST, b""), route


def _hops(found: dict[int, bytes], flags: int) -> tuple[NetlinkHop, ...]:
    if RTA_MULTIPATH in found:
        return _multipath(found[RTA_MULTIPATH])
    return (_hop(number(found[_RTA_OIF]), found, 1, flags),) if _RTA_OIF in found else ()


def _multipath(packed: bytes) -> tuple[NetlinkHop, ...]:
    return tuple(
        _hop(index, attributes(rest), extra_weight + 1, flags)
        for flags, extra_weight, index, rest in split_hops(packed)
    )


def split_hops(packed: bytes) -> Iterator[tuple[int, int, int, bytes]]:
    """The flags, weight less one, interface and attributes of each hop of a multipath route."""
    offset = 0
    while offset < len(packed):
        length, flags, extra_weight, index = HOP.unpack_from(packed, offset)
        yield flags, extra_weight, index, packed[offset + HOP.size : offset + length]
        offset += (length + 3) & ~3


def _hop(index: int, found: dict[int, bytes], weight: int, flags: int) -> NetlinkHop:
    gateway = found.get(_RTA_GATEWAY) or found.get(_RTA_VIA, b"")[2:]
    hop = NetlinkHop(index, address_text(gateway), weight, bool(flags & _RTNH_F_DEAD))
    return _encapsulating(hop, found[_RTA_ENCAP_TYPE], found[_RTA_ENCAP]) if _RTA_ENCAP in found else hop


def _encapsulating(hop: NetlinkHop, kind: bytes, packed: bytes) -> NetlinkHop:
    if kind not in _IP_TUNNELS:
        return hop._replace(encapsulated=True)
    tunnel = attributes(packed)
    vtep, short_lived = tunnel[_TUNNEL_DST], 0 < tunnel[_TUNNEL_TTL][0] < ENOUGH_HOPS
    return hop._replace(
        encapsulated=short_lived or any(tunnel[_TUNNEL_SRC]) or _TUNNEL_OPTIONS in tunnel,
        vni=int.from_bytes(tunnel[_TUNNEL_ID], "big"),
        vtep=address_text(vtep) if any(vtep) else "",
    )


def parse_rule(body: bytes) -> Rule | None:
    family, destination_length, source_length, service, table, _, _, action, flags = ROUTE.unpack_from(body)
    if family not in IP_VERSIONS:
        return None
    version, found = IP_VERSIONS[family], attributes(body, ROUTE.size)
    selectors = [name for kind, name in _RULE_SELECTORS.items() if kind in found]
    if service:
        selectors.append("tos")
    if found.get(_FRA_SUPPRESS_PREFIXLEN, b"").strip(b"\xff"):  # Always there, and all ones where it is not set.
        selectors.append("suppress_prefixlength")
    return Rule(
        family=version,
        priority=number(found[_FRA_PRIORITY]) if _FRA_PRIORITY in found else 0,
        action=_RULE_ACTIONS.get(action) or str(action),
        table=(number(found[_FRA_TABLE]) if _FRA_TABLE in found else table) or None,
        source=_prefix(version, found[_FRA_SRC], source_length) if source_length else None,
        destination=_prefix(version, found[_FRA_DST], destination_length) if destination_length else None,
        incoming=text(found[_FRA_IIFNAME]) if _FRA_IIFNAME in found else None,
        inverted=bool(flags & _FIB_RULE_INVERT),
        other_selectors=tuple(selectors),
    )
