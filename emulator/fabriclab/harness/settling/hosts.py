"""Making the hosts of a lab with VXLAN speak, as real servers do.

EVPN knows only the hosts that a leaf has heard. Without this, the first probe would change the lab's tables, and the
ageing of MAC addresses would change them back.
"""

import socket
import struct
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface, ip_address, ip_interface
from typing import NamedTuple

from ...analysis.wiring import Stack
from ...backends import netlink
from ...backends.linux import open_socket
from ...model.fabric import Port
from ..kernel.fib import FibReplica
from ..kernel.parsing import NEIGHBOR
from ..kernel.reading import read_fib
from .gateways import share_neighbors
from .poll import Poll

# With multihoming, a leaf advertises a host only while it counts as reachable, which lasts for 15 s or more.
_PERIOD_S = 7.0
_ARP, _IPV6, _ICMPV6 = 0x0806, 0x86DD, 58
_REQUEST, _REPLY = 1, 2
_ROUTER_SOLICITATION, _SOLICITATION, _ADVERTISEMENT = 133, 135, 136
_SOLICITED, _OVERRIDE = 0x40 << 24, 0x20 << 24
_SOURCE_MAC, _TARGET_MAC = 1, 2
_ALL_NODES, _ALL_ROUTERS, _SOLICITED_NODES = (IPv6Address(each) for each in ("ff02::1", "ff02::2", "ff02::1:ff00:0"))
_BROADCAST = b"\xff" * 6
_NEIGHBOR_ADDRESS, _NEIGHBOR_MAC, _RESOLVE = 1, 2, 0x01

Address = IPv4Address | IPv6Address


class _Frame(NamedTuple):
    protocol: int
    destination: bytes
    payload: bytes


class HostChatter:
    """Announces hosts when it is asked to, and from then on every few seconds, for as long as the lab runs."""

    def __init__(self, networks: Mapping[str, int], switches: Collection[str]) -> None:
        """`switches` are the nodes that stand in for a vendor's system."""
        self._networks, self._switches = networks, switches
        self._listening: list[str] = []
        self._ports: dict[str, set[str]] = {}
        self._lock = threading.Lock()
        self._repeater = threading.Thread(target=self._repeat, daemon=True)

    def announce(self, poll: Poll) -> bool:
        """Have each node on a bridged port speak. Return whether there is any."""
        ports = _bridged_ports(poll)
        with self._lock:
            self._ports = ports
            self._listening = [node for node in self._switches if ports and node in poll.nodes]
        self._speak()
        if ports and not self._repeater.ident:
            self._repeater.start()
        return bool(ports)

    def _repeat(self) -> None:
        while True:
            time.sleep(_PERIOD_S)
            self._speak()

    def _speak(self) -> None:
        with self._lock:
            for node, ports in self._ports.items():
                with suppress(OSError):  # A step may be taking the node apart.
                    _announce(self._networks[node], ports)
            for node in self._listening:
                with suppress(OSError):
                    share_neighbors(self._networks[node])


def _bridged_ports(poll: Poll) -> dict[str, set[str]]:
    """For each node that is no VTEP itself, the ports that lead to a bridge. There are none in a lab without VXLAN."""
    vteps = {node for node in poll.nodes if any(each.vxlan for each in poll.monitor.interfaces(node).values())}
    found: dict[str, set[str]] = {}
    for node in poll.nodes if vteps else ():
        for port in (Port(node, name) for name in poll.wiring.stack(node).bridged_ports):
            for far in poll.cabling.segment(port) if port in poll.cabling.peer_of else ():
                if far.node in poll.nodes and far.node not in vteps:
                    found.setdefault(far.node, set()).add(far.interface)
    return found


def _announce(network: int, ports: set[str]) -> None:
    fib = read_fib(network)
    stack = Stack(fib.interfaces())
    speaking = {name for port in ports for name in stack.above(port)}
    with netlink.Netlink(network) as kernel, open_socket(network, socket.AF_PACKET, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        for link in (each for each in fib.links.values() if each.name in speaking and each.carrier and each.arp):
            own = [ip_interface(each.text) for each in fib.addresses[link.ifindex].values() if not each.tentative]
            gateways = _resolved(kernel, link.ifindex, _gateways(fib, link.name))
            for address in own:
                near = {gateway: mac for gateway, mac in gateways.items() if _may_reach(address, gateway)}
                for frame in _frames(link.mac, address.ip, near):
                    with suppress(OSError):  # An injected drop may refuse it.
                        sender.sendto(frame.payload, (link.name, frame.protocol, 0, 0, frame.destination))


def _may_reach(own: IPv4Interface | IPv6Interface, gateway: Address) -> bool:
    return own.version == gateway.version and (gateway in own.network or gateway.is_link_local or own.is_link_local)


def _gateways(fib: FibReplica, interface: str) -> set[Address]:
    hops = {hop for key in fib.routes for group in fib.groups(key) for hop in group.hops}
    return {ip_address(hop.gateway) for hop in hops if hop.interface == interface and hop.gateway}


def _resolved(kernel: netlink.Netlink, ifindex: int, gateways: set[Address]) -> dict[Address, bytes | None]:
    """The MAC address of each gateway. The host's kernel is asked to find those that it does not know."""
    known = _neighbors(kernel, ifindex) if gateways else {}
    for gateway in gateways - known.keys():
        header = NEIGHBOR.pack(socket.AF_INET if gateway.version == 4 else socket.AF_INET6, ifindex, 0, _RESOLVE, 0)
        body = header + netlink.attribute(_NEIGHBOR_ADDRESS, gateway.packed)
        kernel.change(netlink.Message(netlink.NEW_NEIGHBOR, netlink.CREATE | netlink.ACKNOWLEDGE, body))
    return {gateway: known.get(gateway) for gateway in gateways}


def _neighbors(kernel: netlink.Netlink, ifindex: int) -> dict[Address, bytes]:
    found = {}
    for message in kernel.dump(netlink.GET_NEIGHBOR, bytes(NEIGHBOR.size)):
        values = netlink.attributes(message.body, NEIGHBOR.size)
        if NEIGHBOR.unpack_from(message.body)[1] == ifindex and _NEIGHBOR_MAC in values and _NEIGHBOR_ADDRESS in values:
            found[ip_address(bytes(values[_NEIGHBOR_ADDRESS]))] = bytes(values[_NEIGHBOR_MAC])
    return found


def _frames(mac: bytes, own: Address, gateways: Mapping[Address, bytes | None]) -> Iterator[_Frame]:
    """A question makes the gateway note the host, and an answer makes it count the host as reachable.

    A bond may hash the answer to another leaf than a broadcast, so the question is also addressed as the answer is.
    """
    if isinstance(own, IPv4Address):
        yield _arp(_REQUEST, mac, own, _BROADCAST, own)
        for gateway, gateway_mac in gateways.items():
            yield _arp(_REQUEST, mac, own, _BROADCAST, gateway)
            if gateway_mac:
                yield _arp(_REQUEST, mac, own, gateway_mac, gateway)
                yield _arp(_REPLY, mac, own, gateway_mac, gateway)
        return
    as_source, as_target = bytes((_SOURCE_MAC, 1)) + mac, bytes((_TARGET_MAC, 1)) + mac
    if own.is_link_local:
        # The host's kernel sends these too, at growing intervals, and a gateway notes the sender.
        yield _nd(_ROUTER_SOLICITATION, 0, as_source, own, _ALL_ROUTERS)
    yield _nd(_ADVERTISEMENT, _OVERRIDE, own.packed + as_target, own, _ALL_NODES)
    for gateway, gateway_mac in gateways.items():
        yield _nd(_SOLICITATION, 0, gateway.packed + as_source, own, _SOLICITED_NODES + int(gateway) % 2**24)
        if gateway_mac:
            yield _nd(_SOLICITATION, 0, gateway.packed + as_source, own, gateway, gateway_mac)
            yield _nd(_ADVERTISEMENT, _SOLICITED | _OVERRIDE, own.packed + as_target, own, gateway, gateway_mac)


def _arp(operation: int, mac: bytes, own: Address, to: bytes, target: Address) -> _Frame:
    target_mac = to if operation == _REPLY else bytes(6)
    return _Frame(
        _ARP, to, struct.pack("!HHBBH", 1, 0x0800, 6, 4, operation) + mac + own.packed + target_mac + target.packed
    )


def _nd(kind: int, flags: int, body: bytes, source: Address, destination: Address, to: bytes = b"") -> _Frame:
    addresses, rest = source.packed + destination.packed, flags.to_bytes(4) + body
    length = 4 + len(rest)
    summed = addresses + struct.pack("!IIBB", length, _ICMPV6, kind, 0) + rest
    checksum = -int.from_bytes(summed) % 0xFFFF  # The sum of 16-bit words with end-around carry, negated.
    header = struct.pack("!IHBB", 6 << 28, length, _ICMPV6, 255) + addresses
    return _Frame(
        _IPV6, to or b"\x33\x33" + destination.packed[-4:], header + struct.pack("!BBH", kind, 0, checksum) + rest
    )
