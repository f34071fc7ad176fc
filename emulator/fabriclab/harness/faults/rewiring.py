"""Swapping the cables of two ports that are shut down.

The ends of a veth cannot be parted, so the two devices change places, and each takes on the other's identity. A device
that leaves its node also leaves its bridge, bond or VRF, and would take its VLAN interfaces along. All that is rebuilt.
"""

import os
import socket
import struct
from contextlib import ExitStack
from dataclasses import dataclass

from ...backends import netlink
from ...backends.linux import new_network
from ...backends.netlink import LINK, Message, Netlink, attribute, attributes, nested, u32
from ..kernel.devices import Device
from ..kernel.parsing import NEIGHBOR
from ..kernel.reading import read_devices
from ..kernel.switching import is_static_entry
from ..kernel.sysctls import interface_sysctls, write_sysctls
from ..physical.devices import move_to
from .ports import SavedDevice, SavedPort

_IFLA_PROTINFO, _IFLA_AF_SPEC, _IFLA_EXT_MASK, _WITH_VLAN_RANGES = 12, 26, 29, 0x4
_PORT_SETTINGS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 25, 27, 28, 29, 30, 31, 32, 33, 34, 39)  # The rest is only listed.
_ALL_VLANS = b"".join(attribute(2, struct.pack("=HH", *end)) for end in ((0x08, 1), (0x10, 4094)))  # First and last.
_NTF_MASTER = 0x4
_KIND_SETTINGS = {"vlan": (1, 3, 4, 5), "macvlan": (1, 2)}
_VLAN_FLAGS, _VLAN_MASK = 2, 0x1F


@dataclass(frozen=True)
class _Setup:
    """What a device keeps while it is down, but loses when it leaves its node."""

    saved: SavedDevice
    sysctls: dict[str, str]
    master: Device | None
    bridging: list[Message]

    def restore(self) -> None:
        saved, master = self.saved, self.master
        _set(saved.network, saved.link.ifindex, u32(netlink.IFLA_MASTER, saved.link.master))
        if master and master.bond:
            saved.set_up(False)  # A bond sets its new member up.
            if read_devices(saved.network)[master.ifindex].mac != master.mac:
                _set(saved.network, master.ifindex, attribute(netlink.IFLA_ADDRESS, master.mac))
        with Netlink(saved.network) as kernel:
            for request in self.bridging:
                kernel.change(request)
        write_sysctls(saved.network, self.sysctls)
        saved.add(saved.addresses)


def immovable(port: SavedPort) -> Device | None:
    """A device on top of the port that could not be made again as it is."""
    uppers = (each.link for each in port.devices[1:])
    return next((link for link in uppers if link.driver not in _KIND_SETTINGS or link.greedy), None)


def exchange(first: SavedPort, second: SavedPort) -> None:
    ports = first.own, second.own
    setups = [_setup_of(device) for port in (first, second) for device in port.devices]
    for upper in (*first.devices[:0:-1], *second.devices[:0:-1]):
        _request(upper.network, Message(netlink.DELETE_LINK, netlink.ACKNOWLEDGE, _header(upper.link.ifindex)))
    with ExitStack() as stack:
        spare_networks = [new_network() for _ in ports]
        for old, spare in zip(ports, spare_networks, strict=True):
            stack.callback(os.close, spare)
            _set(old.network, old.link.ifindex, move_to(spare, old.link.ifindex))
        for old, spare, new in zip(ports, spare_networks, ports[::-1], strict=True):
            _set(spare, old.link.ifindex, _identity(new.link))
            _set(spare, old.link.ifindex, move_to(new.network, new.link.ifindex))
    for setup in setups:
        if all(setup.saved is not port for port in ports):
            _make_again(setup.saved)
        setup.restore()


def _setup_of(saved: SavedDevice) -> _Setup:
    master = read_devices(saved.network).get(saved.link.master) if saved.link.master else None
    bridging = _bridging(saved, master.vlan_aware) if master and saved.link.port else []
    return _Setup(saved, interface_sysctls(saved.network, saved.link.name), master, bridging)


def _bridging(saved: SavedDevice, vlan_aware: bool) -> list[Message]:
    """The requests that give a new member of a bridge this one's settings, VLANs and static FDB entries."""
    ifindex = saved.link.ifindex
    with Netlink(saved.network) as kernel:
        ports = kernel.dump(netlink.GET_LINK, _header(0, socket.AF_BRIDGE) + u32(_IFLA_EXT_MASK, _WITH_VLAN_RANGES))
        entries = kernel.dump(netlink.GET_NEIGHBOR, NEIGHBOR.pack(socket.AF_BRIDGE, 0, 0, 0, 0))
    listings = (attributes(each.body, LINK.size) for each in ports if LINK.unpack_from(each.body)[2] == ifindex)
    found = next(each for each in listings if _IFLA_PROTINFO in each)
    header = _header(ifindex, socket.AF_BRIDGE)
    settings = nested(_IFLA_PROTINFO, _only(_PORT_SETTINGS, found[_IFLA_PROTINFO]))
    requests = [Message(netlink.SET_LINK, netlink.ACKNOWLEDGE, header + settings)]
    if vlan_aware:
        requests.append(Message(netlink.DELETE_LINK, netlink.ACKNOWLEDGE, header + nested(_IFLA_AF_SPEC, _ALL_VLANS)))
        if vlans := found.get(_IFLA_AF_SPEC):
            requests.append(Message(netlink.SET_LINK, netlink.ACKNOWLEDGE, header + nested(_IFLA_AF_SPEC, vlans)))
    for entry in entries:
        family, index, state, flags, kind = NEIGHBOR.unpack_from(entry.body)
        if index == ifindex and is_static_entry(entry.body, vlan_aware):
            request = NEIGHBOR.pack(family, index, state, flags | _NTF_MASTER, kind) + entry.body[NEIGHBOR.size :]
            requests.append(Message(netlink.NEW_NEIGHBOR, netlink.ACKNOWLEDGE | netlink.CREATE, request))
    return requests


def _make_again(saved: SavedDevice) -> None:
    link = saved.link
    listed = attributes(attributes(saved.listing, LINK.size)[netlink.IFLA_LINKINFO])[netlink.INFO_DATA]
    settings = _identity(link) + u32(netlink.IFLA_LINK, link.parent)
    kind_settings = _only(_KIND_SETTINGS[link.driver], listed)
    if link.driver == "vlan":  # Its flags are listed with a mask that the kernel would refuse.
        kind_settings += attribute(_VLAN_FLAGS, attributes(listed)[_VLAN_FLAGS][:4] + struct.pack("=I", _VLAN_MASK))
    _request(saved.network, netlink.new_device(link.ifindex, link.driver, settings, kind_settings))


def _identity(link: Device) -> bytes:
    mac = attribute(netlink.IFLA_ADDRESS, link.member.own_mac if link.member else link.mac)
    return attribute(netlink.IFLA_IFNAME, link.name) + mac + u32(netlink.IFLA_MTU, link.mtu)


def _only(kinds: tuple[int, ...], packed: bytes) -> bytes:
    return b"".join(attribute(kind, value) for kind, value in attributes(packed).items() if kind in kinds)


def _header(ifindex: int, family: int = socket.AF_UNSPEC) -> bytes:
    return LINK.pack(family, 0, ifindex, 0, 0)


def _set(network: int, ifindex: int, settings: bytes) -> None:
    _request(network, Message(netlink.SET_LINK, netlink.ACKNOWLEDGE, _header(ifindex) + settings))


def _request(network: int, request: Message) -> None:
    with Netlink(network) as kernel:
        kernel.change(request)
