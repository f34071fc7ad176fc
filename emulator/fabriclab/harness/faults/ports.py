"""Taking a port down, and bringing it back as it was.

A veth loses its carrier only when one end is shut down, and that end then forgets things that a real loss of
carrier would keep: link-local addresses that were set by hand, static neighbours, and routes that no daemon puts back.
"""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ...backends import netlink
from ...backends.netlink import IFF_UP, LINK, ROUTE, Message, Netlink, attribute
from ...model.errors import FabriclabError
from ...model.fabric import Port
from ..kernel import parsing
from ..kernel.devices import Device, parse_link
from ..kernel.parsing import ADDRESS, HOP, NEIGHBOR
from ..kernel.sysctls import read_sysctls, write_sysctls

_IFLA_OPERSTATE, _IFLA_LINKMODE = 16, 17
_DORMANT, _RUNNING, _MODE_DEFAULT, _MODE_DORMANT = b"\5", b"\6", b"\0", b"\1"
_RTNH_F_ONLINK = 0x4
_BY_HAND = (3, 4)  # The route protocols `boot` and `static`.
# The route or address exists already, or it needs another port that is still down and will restore it later.
_HARMLESS = (errno.EEXIST, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ENODEV, errno.EINVAL)


@dataclass(frozen=True)
class SavedDevice:
    network: int
    link: Device
    listing: bytes
    """The link message that describes it."""
    addresses: list[Message]
    routes: list[Message]
    neighbors: list[Message]

    def set_up(self, up: bool) -> None:
        with Netlink(self.network) as kernel:
            kernel.change(
                Message(netlink.SET_LINK, netlink.ACKNOWLEDGE, LINK.pack(0, 0, self.link.ifindex, up, IFF_UP))
            )

    def add(self, saved: list[Message]) -> None:
        with Netlink(self.network) as kernel:
            for kind, _, body in saved:
                with _if_possible():
                    kernel.change(Message(kind, netlink.ACKNOWLEDGE | netlink.CREATE | netlink.APPEND, body))


@dataclass(frozen=True)
class SavedPort:
    port: Port
    devices: list[SavedDevice]
    """The port, and then each device on top of it, lower ones first. VLAN interfaces go down with their parent."""

    @property
    def own(self) -> SavedDevice:
        return self.devices[0]

    def shut_down(self) -> None:
        keep = [f"ipv6/conf/{each.link.name}/keep_addr_on_down" for each in self.devices]
        before = read_sysctls(self.own.network, keep)
        write_sysctls(self.own.network, dict.fromkeys(keep, "1"))
        self.own.set_up(False)
        write_sysctls(self.own.network, before)

    def bring_back(self) -> None:
        """Restore link-local addresses, static neighbours and static routes. The kernel kept the other addresses."""
        for device in self.devices:
            device.add([each for each in device.addresses if (a := parsing.parse_address(each.body)) and a.link_local])
        if not self.own.link.up:
            return
        self.own.set_up(True)
        for upper in self.devices[1:]:
            with _if_possible():  # The kernel sets every VLAN interface up with its parent, whatever it was before.
                upper.set_up(upper.link.up)
        for device in self.devices:
            device.add([*device.neighbors, *device.routes])


def read_ports(ports: Iterable[Port], network: int) -> Iterator[SavedPort]:
    """Save the state of some ports of one node."""
    with Netlink(network) as kernel:
        listings = [each.body for each in kernel.dump(netlink.GET_LINK, bytes(LINK.size))]
        addresses = kernel.dump(netlink.GET_ADDRESS, bytes(ADDRESS.size))
        routes = [each for each in kernel.dump(netlink.GET_ROUTE, bytes(ROUTE.size)) if _is_static(each)]
        neighbors = kernel.dump(netlink.GET_NEIGHBOR, bytes(NEIGHBOR.size))
    links = {link.name: (link, listing) for listing in listings if (link := parse_link(listing))}
    static = [(entry[0], each) for each in neighbors if (entry := parsing.parse_static_neighbor(each.body))]

    def stack(link: Device, listing: bytes) -> Iterator[SavedDevice]:
        own_addresses = [each for each in addresses if _is_set_by_hand(each, link)]
        own_routes = [_as_requested(each) for each in routes if _goes_through(each, link)]
        own_neighbors = [each for ifindex, each in static if ifindex == link.ifindex]
        yield SavedDevice(network, link, listing, own_addresses, own_routes, own_neighbors)
        for upper, its_listing in links.values():
            if upper.parent == link.ifindex and upper.driver != "veth":
                yield from stack(upper, its_listing)

    for port in ports:
        if port.interface not in links:
            raise FabriclabError(f"the interface {port} no longer exists")
        yield SavedPort(port, list(stack(*links[port.interface])))


@contextmanager
def _if_possible() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _HARMLESS:
            raise


def hold_dormant(port: Port, network: int) -> None:
    """Keep a port from counting as running, whatever its carrier does."""
    _set_by_name(port, network, attribute(_IFLA_OPERSTATE, _DORMANT) + attribute(_IFLA_LINKMODE, _MODE_DORMANT))


def set_up(port: Port, network: int) -> None:
    request = LINK.pack(0, 0, 0, IFF_UP, IFF_UP) + attribute(netlink.IFLA_IFNAME, port.interface)
    with Netlink(network) as kernel:
        kernel.change(Message(netlink.SET_LINK, netlink.ACKNOWLEDGE, request))


def report_carrier(port: Port, network: int) -> None:
    """Ask about a port, which makes a recent kernel send its pending carrier event at once."""
    _set_by_name(port, network, b"", netlink.GET_LINK)


def wake(port: Port, network: int) -> None:
    _set_by_name(port, network, attribute(_IFLA_OPERSTATE, _RUNNING) + attribute(_IFLA_LINKMODE, _MODE_DEFAULT))


def _set_by_name(port: Port, network: int, settings: bytes, kind: int = netlink.SET_LINK) -> None:
    request = bytes(LINK.size) + attribute(netlink.IFLA_IFNAME, port.interface) + settings
    with Netlink(network) as kernel:
        kernel.change(Message(kind, netlink.ACKNOWLEDGE, request))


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
