"""A copy of one kernel's layer-2 tables: port VLANs, VNI filters, FDBs and the neighbour entries that EVPN installs.

Like the kernel, it names devices by index. Entries that the data plane learned are left out.
"""

import socket
import struct
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from ipaddress import ip_address
from typing import NamedTuple, TypeVar

from ...backends import netlink
from ...backends.netlink import Message, Netlink, attributes, if_supported, number, repeated
from ...model.layer2 import FLOOD_MAC, BridgeEntry, BridgePort, NeighborEntry, Vtep, VxlanEntry
from .devices import FORWARDING, Device
from .parsing import IP_VERSIONS, NEIGHBOR, NexthopObject, address_text

Entry = BridgeEntry | VxlanEntry | NeighborEntry
EntryKey = tuple[int, int, str]
"""A bridge with a VLAN and a MAC, a VXLAN device with a VNI and a MAC, or an interface with -1 and an IP address."""

_Value = TypeVar("_Value")

SWITCHES = ("bridge", "vxlan")
_NEIGHBOR_ENTRY = _BY_MULTICAST = -1
_OF_DEVICE = struct.Struct("=BxxxI")
_VLAN_INFO = struct.Struct("=HH")
_ENTRY, _VLAN_FLAGS, _VLAN_LAST, _VLAN_STATE, _VLAN_TUNNEL, _TUNNEL_ID = 1, 1, 2, 3, 4, 1
_PVID, _UNTAGGED = 0x2, 0x4
_VNI_FIRST, _VNI_LAST = 1, 2
_NDA_DST, _NDA_LLADDR, _NDA_VLAN, _NDA_PORT, _NDA_VNI, _NDA_IFINDEX = 1, 2, 5, 6, 7, 8
_NDA_MASTER, _NDA_SRC_VNI, _NDA_NH_ID = 9, 11, 13
_NUD_NOARP, _NUD_PERMANENT, _NTF_EXT_LEARNED = 0x40, 0x80, 0x10


class _Vlan(NamedTuple):
    untagged: bool
    vni: int
    forwarding: bool


class _Remote(NamedTuple):
    address: str
    vni: int
    port: int
    via: int
    nexthop_id: int


class SwitchingReplica:
    def __init__(self, links: Mapping[int, Device], nexthops: Mapping[int, NexthopObject]) -> None:
        self._links, self._nexthops = links, nexthops
        self._vlans: dict[int, dict[int, _Vlan]] = defaultdict(dict)
        self._pvids: dict[int, int] = {}
        self._lists_vlans = True
        self._accepted: dict[int, tuple[int, ...]] = {}
        self._ports: dict[EntryKey, int] = {}
        """The port of each entry of a bridge, or zero for a local one."""
        self._remotes: dict[EntryKey, tuple[_Remote, ...]] = {}
        self._macs: dict[EntryKey, str] = {}
        self._ways: dict[int, Counter[int]] = defaultdict(Counter)
        """For each VXLAN device, how many remote ends it reaches through each interface, any (0), or multicast."""

    def read(self, kernel: Netlink) -> None:
        """Read the tables afresh. This asks the kernel nothing if the node has no bridge and no VXLAN device."""
        if not any(link.driver in SWITCHES for link in self._links.values()):
            return
        for table in (self._ports, self._remotes, self._macs, self._ways):
            table.clear()
        self.read_vlans(kernel)
        for family in (socket.AF_BRIDGE, *IP_VERSIONS):
            for message in kernel.dump(netlink.GET_NEIGHBOR, NEIGHBOR.pack(family, 0, 0, 0, 0)):
                self.apply_entry(message)
        self.read_vni_filters(kernel)

    def read_vlans(self, kernel: Netlink) -> None:
        self._vlans.clear()
        self._pvids.clear()
        self._lists_vlans = False
        with if_supported():  # Since Linux 5.6.
            for message in kernel.dump(netlink.GET_VLAN, _OF_DEVICE.pack(socket.AF_BRIDGE, 0)):
                self.apply_vlans(message)
            self._lists_vlans = True

    def read_vni_filters(self, kernel: Netlink) -> None:
        accepted: dict[int, list[int]] = defaultdict(list)
        if self.filters_vnis:
            for message in kernel.dump(netlink.GET_TUNNEL, _OF_DEVICE.pack(socket.AF_BRIDGE, 0)):
                _, ifindex = _OF_DEVICE.unpack_from(message.body)
                for found in map(attributes, repeated(message.body, _OF_DEVICE.size, _ENTRY)):
                    first = found[_VNI_FIRST]
                    accepted[ifindex] += range(number(first), number(found.get(_VNI_LAST, first)) + 1)
        self._accepted = {ifindex: tuple(sorted(vnis)) for ifindex, vnis in accepted.items()}

    @property
    def filters_vnis(self) -> bool:
        return any(link.vxlan and link.vxlan.accepted is not None for link in self._links.values())

    def apply_vlans(self, message: Message) -> int:
        """Follow a message about the VLANs of a bridge or a port, and return that device."""
        ifindex: int = _OF_DEVICE.unpack_from(message.body)[1]
        vlans = self._vlans[ifindex]
        for found in map(attributes, repeated(message.body, _OF_DEVICE.size, _ENTRY)):
            flags, first = _VLAN_INFO.unpack(found[_VLAN_FLAGS])
            (last,) = struct.unpack("=H", found[_VLAN_LAST]) if _VLAN_LAST in found else (first,)
            vni = number(attributes(found.get(_VLAN_TUNNEL, b"")).get(_TUNNEL_ID, bytes(4)))
            forwarding = found.get(_VLAN_STATE, FORWARDING) == FORWARDING
            if first <= self._pvids.get(ifindex, 0) <= last:
                self._pvids.pop(ifindex, None)
            for vlan in range(first, last + 1):
                if message.kind == netlink.DELETE_VLAN:
                    vlans.pop(vlan, None)
                    continue
                vlans[vlan] = _Vlan(bool(flags & _UNTAGGED), vni and vni + vlan - first, forwarding)
                if flags & _PVID:
                    self._pvids[ifindex] = vlan
        return ifindex

    def apply_entry(self, message: Message) -> EntryKey | None:
        """Follow a message about an FDB or neighbour entry. Return the entry's key, unless it is of no interest."""
        family, ifindex, state, flags, _ = NEIGHBOR.unpack_from(message.body)
        found = attributes(message.body, NEIGHBOR.size)
        mac, added = found.get(_NDA_LLADDR, b"").hex(":"), message.kind == netlink.NEW_NEIGHBOR
        if family in IP_VERSIONS:
            installed = added and mac and flags & _NTF_EXT_LEARNED
            key = ifindex, _NEIGHBOR_ENTRY, address_text(found.get(_NDA_DST, b""))
            return _store(self._macs, key, mac if installed else None)
        if family != socket.AF_BRIDGE:
            return None
        lasting = bool(state & (_NUD_NOARP | _NUD_PERMANENT) or flags & _NTF_EXT_LEARNED)
        if _NDA_MASTER in found:
            key = number(found[_NDA_MASTER]), struct.unpack("=H", found.get(_NDA_VLAN, bytes(2)))[0], mac
            port = 0 if state & _NUD_PERMANENT else ifindex
            return _store(self._ports, key, port if added and lasting else None)
        if _NDA_DST not in found and _NDA_NH_ID not in found:  # One of the addresses that a device listens to.
            return None
        vni, via, nexthop, own = (
            number(found.get(each, bytes(4))) for each in (_NDA_VNI, _NDA_IFINDEX, _NDA_NH_ID, _NDA_SRC_VNI)
        )
        port = int.from_bytes(found.get(_NDA_PORT, b""), "big")
        remote = _Remote(address_text(found.get(_NDA_DST, b"")), 0 if vni == own else vni, port, via, nexthop)
        return self._apply_remote((ifindex, own, mac), remote, present=added and lasting)

    def _apply_remote(self, key: EntryKey, remote: _Remote, *, present: bool) -> EntryKey | None:
        """A unicast address has one remote end, which each message replaces. Others have a list."""
        ifindex, _, mac = key
        listed = self._remotes.get(key, ()) if _is_multicast(mac) or mac == FLOOD_MAC else ()
        remotes = (*(each for each in listed if each != remote), *([remote] if present else []))
        self._ways[ifindex].subtract(_way(mac, each) for each in self._remotes.get(key, ()))
        self._ways[ifindex].update(_way(mac, each) for each in remotes)
        return _store(self._remotes, key, remotes or None)

    def _is_in_vrf(self, ifindex: int) -> bool:
        link = self._links.get(ifindex)
        candidates = (link, self._links.get(link.master)) if link else ()
        return any(each and each.table is not None for each in candidates)

    def pinned_remotes(self) -> set[tuple[int, str]]:
        """Each far end that a VXLAN device, made with `remote` and `dev`, reaches only through its parent."""
        return {(key[0], each.address) for key, remotes in self._remotes.items() for each in remotes if each.via}

    def link_changed(self, before: Device, link: Device | None) -> None:
        """Forget what the kernel drops in silence when a device goes, or stops mapping VLANs to VNIs."""
        ifindex = before.ifindex
        if link is None:
            for by_device in (self._vlans, self._pvids, self._accepted, self._ways):
                by_device.pop(ifindex, None)
            for table in (self._ports, self._remotes, self._macs):
                for key in [key for key in table if key[0] == ifindex]:
                    del table[key]
        elif before.port and before.port.vlan_tunnel and not (link.port and link.port.vlan_tunnel):
            self._vlans[ifindex] = {vlan: each._replace(vni=0) for vlan, each in self._vlans[ifindex].items()}

    def users_of(self, nexthops: Container[int]) -> list[EntryKey]:
        return [key for key, remotes in self._remotes.items() if remotes[0].nexthop_id in nexthops]

    def nexthops_removed(self, nexthops: Container[int]) -> None:
        for key in self.users_of(nexthops):
            self._ways[key[0]].subtract(_way(key[2], each) for each in self._remotes.pop(key))

    def accepted(self, link: Device) -> tuple[int, ...]:
        return self._accepted.get(link.ifindex, ())

    def bridging(self, link: Device) -> BridgePort | None:
        bridge = self._links.get(link.master) if link.port else link
        vlans = self._vlans.get(link.ifindex, {}) if bridge and bridge.vlan_aware else {}
        backup = self._links.get(link.port.backup) if link.port else None
        isolated = bool(link.port and link.port.isolated)
        suppresses = bool(link.port and link.port.suppresses)
        ignores_echoes = bool(link.port and not link.port.learns and not link.vxlan)
        if not (vlans or backup or isolated or suppresses or ignores_echoes):
            return None
        ordered = sorted(vlans.items())
        return BridgePort(
            vlans=tuple(vlan for vlan, _ in ordered),
            untagged=tuple(vlan for vlan, each in ordered if each.untagged),
            pvid=self._pvids.get(link.ifindex, 0) if vlans else 0,
            vnis=tuple((vlan, each.vni) for vlan, each in ordered if each.vni),
            isolated=isolated,
            suppresses=suppresses,
            ignores_echoes=ignores_echoes,
            backup=backup.name if backup else None,
        )

    def unmodelled(self, link: Device) -> Iterator[str]:
        """The prefixes that these tables add to a device's kind."""
        if link.vlan_aware and not self._lists_vlans:
            yield "VLAN-aware"
        if not all(each.forwarding for each in self._vlans.get(link.ifindex, {}).values()):
            yield "VLAN-blocking"
        ways = {way for way, count in self._ways.get(link.ifindex, {}).items() if count}
        if _BY_MULTICAST in ways:
            yield "multicast"
        if ways - {0, link.parent, _BY_MULTICAST}:
            yield "interface-pinned"
        if 0 in ways and self._is_in_vrf(link.parent):  # It receives in that VRF, but sends these in the default one.
            yield "VRF-leaving"

    def entries(self, link: Device | None = None) -> Iterable[Entry]:
        keys = (key for key in (*self._ports, *self._remotes, *self._macs) if not link or key[0] == link.ifindex)
        return filter(None, map(self.entry, keys))

    def entry(self, key: EntryKey) -> Entry | None:
        ifindex, scope, address = key
        if not (link := self._links.get(ifindex)):
            return None
        if key in self._macs:
            return NeighborEntry(link.name, address, self._macs[key])
        if key in self._remotes:
            vteps = sorted(vtep for remote in self._remotes[key] for vtep in self._vteps(remote))
            return VxlanEntry(link.name, scope, address, tuple(vteps))
        # Every bridge keeps entries both with and without a VLAN, and uses one sort.
        if key not in self._ports or bool(scope) != link.vlan_aware:
            return None
        port = self._links.get(self._ports[key])
        return BridgeEntry(link.name, scope, address, port.name if port else "")

    def _vteps(self, remote: _Remote) -> list[Vtep]:
        if not remote.nexthop_id:
            return [Vtep(remote.address, remote.vni, remote.port)]
        group = self._nexthops.get(remote.nexthop_id)
        members = (self._nexthops.get(member) for member, _ in group.members) if group else ()
        return [Vtep(member.hop.gateway) for member in members if member and member.hop]


def _is_multicast(mac: str) -> bool:
    return bool(int(mac[:2], 16) & 1)


def _way(mac: str, remote: _Remote) -> int:
    by_multicast = _is_multicast(mac) or (remote.address and ip_address(remote.address).is_multicast)
    return _BY_MULTICAST if by_multicast else remote.via


def is_static_entry(body: bytes, vlan_aware: bool) -> bool:
    """Whether a listed FDB entry is a bridge's, is static or local, and is of the sort that the bridge uses."""
    _, _, state, flags, _ = NEIGHBOR.unpack_from(body)
    found = attributes(body, NEIGHBOR.size)
    static = state & (_NUD_NOARP | _NUD_PERMANENT) and not flags & _NTF_EXT_LEARNED
    return bool(static and _NDA_MASTER in found and (_NDA_VLAN in found) == vlan_aware)


def place_of(entry: Entry) -> tuple[str, int, str]:
    """An entry's key, with the device's name in place of its index."""
    return (entry.interface, _NEIGHBOR_ENTRY, entry.address) if isinstance(entry, NeighborEntry) else entry[:3]


def _store(table: dict[EntryKey, _Value], key: EntryKey, value: _Value | None) -> EntryKey | None:
    """Set or remove an entry, and return its key if that changed anything."""
    if table.get(key) == value:
        return None
    if value is None:
        del table[key]
    else:
        table[key] = value
    return key
