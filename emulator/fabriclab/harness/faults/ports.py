"""Taking a port down, and bringing it back as it was.

A veth loses its carrier only when one end is shut down, and that end then forgets things that a real loss of
carrier would keep: link-local addresses that were set by hand, and routes that no daemon puts back.
"""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from ...backends import netlink
from ...backends.linux import new_network
from ...backends.netlink import IFF_UP, LINK, Message, Netlink, attribute, u32
from ...model.errors import FabriclabError
from ...model.fabric import Port
from ..kernel import parsing
from ..kernel.devices import Device, parse_link
from ..kernel.parsing import ADDRESS, HOP, ROUTE
from ..kernel.sysctls import interface_sysctls, read_sysctls, write_sysctls
from ..physical.devices import move_to

_IFLA_OPERSTATE, _IFLA_LINKMODE = 16, 17
_DORMANT, _RUNNING, _MODE_DEFAULT, _MODE_DORMANT = b"\5", b"\6", b"\0", b"\1"
_RTNH_F_ONLINK = 0x4
_BY_HAND = (3, 4)  # The route protocols `boot` and `static`.
# The route or address exists already, or it needs another port that is still down and will restore it later.
_HARMLESS = (errno.EEXIST, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ENODEV, errno.EINVAL)


@dataclass(frozen=True)
class SavedPort:
    port: Port
    network: int
    link: Device
    addresses: list[Message]
    routes: list[Message]

    def shut_down(self) -> None:
        keep = f"ipv6/conf/{self.port.interface}/keep_addr_on_down"
        before = read_sysctls(self.network, [keep])
        write_sysctls(self.network, {keep: "1"})
        self.set_up(False)
        write_sysctls(self.network, before)

    def bring_back(self) -> None:
        """Restore the port's link-local addresses and static routes. The kernel kept its other addresses."""
        self.add([each for each in self.addresses if (a := parsing.parse_address(each.body)) and a.link_local])
        if self.link.up:
            self.set_up(True)
            self.add(self.routes)

    def set_up(self, up: bool) -> None:
        with Netlink(self.network) as kernel:
            kernel.change(
                Message(netlink.SET_LINK, netlink.ACKNOWLEDGE, LINK.pack(0, 0, self.link.ifindex, up, IFF_UP))
            )

    def add(self, saved: list[Message]) -> None:
        with Netlink(self.network) as kernel:
            for kind, _, body in saved:
                try:
                    kernel.change(Message(kind, netlink.ACKNOWLEDGE | netlink.CREATE | netlink.APPEND, body))
                except OSError as error:
                    if error.errno not in _HARMLESS:
                        raise


def read_ports(ports: Iterable[Port], network: int) -> Iterator[SavedPort]:
    """Save the state of some ports of one node."""
    with Netlink(network) as kernel:
        listed = (parse_link(each.body) for each in kernel.dump(netlink.GET_LINK, bytes(LINK.size)))
        links = {link.name: link for link in listed if link}
        addresses = kernel.dump(netlink.GET_ADDRESS, bytes(ADDRESS.size))
        routes = [each for each in kernel.dump(netlink.GET_ROUTE, bytes(ROUTE.size)) if _is_static(each)]
    for port in ports:
        if (link := links.get(port.interface)) is None:
            raise FabriclabError(f"the interface {port} no longer exists")
        own_addresses = [each for each in addresses if _is_set_by_hand(each, link)]
        own_routes = [_as_requested(each) for each in routes if _goes_through(each, link)]
        yield SavedPort(port, network, link, own_addresses, own_routes)


def hold_dormant(port: Port, network: int) -> None:
    """Keep a port from counting as running, whatever its carrier does."""
    _set_by_name(port, network, attribute(_IFLA_OPERSTATE, _DORMANT) + attribute(_IFLA_LINKMODE, _MODE_DORMANT))


def report_carrier(port: Port, network: int) -> None:
    """Ask about a port, which makes a recent kernel send its pending carrier event at once."""
    _set_by_name(port, network, b"", netlink.GET_LINK)


def wake(port: Port, network: int) -> None:
    _set_by_name(port, network, attribute(_IFLA_OPERSTATE, _RUNNING) + attribute(_IFLA_LINKMODE, _MODE_DEFAULT))


def _set_by_name(port: Port, network: int, settings: bytes, kind: int = netlink.SET_LINK) -> None:
    request = bytes(LINK.size) + attribute(netlink.IFLA_IFNAME, port.interface) + settings
    with Netlink(network) as kernel:
        kernel.change(Message(kind, netlink.ACKNOWLEDGE, request))


def exchange(first: SavedPort, second: SavedPort) -> None:
    """Swap the cables of two ports that are shut down.

    The ends of a veth cannot be parted, so the two devices change places, and each takes on the other's identity.
    """
    ports = first, second
    sysctls = [interface_sysctls(each.network, each.port.interface) for each in ports]
    with ExitStack() as stack:
        spare_networks = [new_network() for _ in ports]
        for old, spare in zip(ports, spare_networks, strict=True):
            stack.callback(os.close, spare)
            _set(old.network, old.link.ifindex, move_to(spare, old.link.ifindex))
        for old, spare, new, settings in zip(ports, spare_networks, ports[::-1], sysctls[::-1], strict=True):
            name, mac = attribute(netlink.IFLA_IFNAME, new.link.name), attribute(netlink.IFLA_ADDRESS, new.link.mac)
            _set(spare, old.link.ifindex, name + mac + u32(netlink.IFLA_MTU, new.link.mtu))
            _set(spare, old.link.ifindex, move_to(new.network, new.link.ifindex))
            _set(new.network, new.link.ifindex, u32(netlink.IFLA_MASTER, new.link.master))
            write_sysctls(new.network, settings)
            new.add(new.addresses)


def _set(network: int, ifindex: int, settings: bytes) -> None:
    with Netlink(network) as kernel:
        kernel.change(Message(netlink.SET_LINK, netlink.ACKNOWLEDGE, LINK.pack(0, 0, ifindex, 0, 0) + settings))


def _is_set_by_hand(message: Message, link: Device) -> bool:
    address = parsing.parse_address(message.body)
    return bool(address and address.ifindex == link.ifindex and not (address.link_local and "ff:fe" in address.text))


def _is_static(route: Message) -> bool:
    _, _, _, _, _, protocol, *_ = ROUTE.unpack_from(route.body)
    return protocol in _BY_HAND


def _goes_through(route: Message, link: Device) -> bool:
    parsed = parsing.parse_route(route.body)
    return bool(parsed and any(hop.ifindex == link.ifindex for hop in parsed[1].hops))


def _as_requested(route: Message) -> Message:
    """Turn a listed route into a request. The kernel lists flags, such as `linkdown`, that it refuses in one."""
    *header, flags = ROUTE.unpack_from(route.body)
    found = netlink.attributes(route.body, ROUTE.size)
    if parsing.RTA_MULTIPATH in found:
        found[parsing.RTA_MULTIPATH] = b"".join(
            HOP.pack(HOP.size + len(rest), hop_flags & _RTNH_F_ONLINK, weight, ifindex) + rest
            for hop_flags, weight, ifindex, rest in parsing.split_hops(found[parsing.RTA_MULTIPATH])
        )
    settings = b"".join(attribute(kind, value) for kind, value in found.items())
    return route._replace(body=ROUTE.pack(*header, flags & _RTNH_F_ONLINK) + settings)
