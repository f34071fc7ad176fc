"""Reading one node's kernel as it is now: its forwarding state, and the queues of its BGP connections."""

import socket
import struct
from collections import defaultdict
from typing import NamedTuple

from ...backends import netlink
from ...backends.netlink import LINK, ROUTE, Netlink
from ...model.kernel import HopGroup, KernelState, RouteTable, StaticNeighbor
from ...model.layer2 import BridgeEntry, NeighborEntry, VxlanEntry
from .devices import Device, parse_link
from .fib import FibReplica
from .firewall.reading import read_firewall
from .parsing import ADDRESS, NEIGHBOR, NEXTHOP, RouteKey, parse_rule, parse_static_neighbor
from .sysctls import carrier_sysctls, link_sysctls, recorded_sysctls
from .unmodelled import split_horizon, unmodelled

Routes = dict[RouteKey, tuple[HopGroup, ...]]

_NETLINK_SOCK_DIAG, _BY_FAMILY = 4, 20
_ESTABLISHED = 1 << 1
_REQUEST = struct.Struct("=BBxxI48x")
_PORTS = struct.Struct("!4xHH")
_PEER_ADDRESSES = {socket.AF_INET: struct.Struct("24x4s"), socket.AF_INET6: struct.Struct("24x16s")}
_QUEUES = struct.Struct("=56xII")
_BGP_PORT = 179
# One keepalive is shorter than any other message. Two are as long as an update that withdraws three addresses.
_AT_MOST_A_KEEPALIVE = (0, 19)


class KernelReading(NamedTuple):
    state: KernelState
    tentative_addresses: tuple[str, ...]
    """The addresses that wait for duplicate address detection, which sends no event until it ends."""


def read_fib(network: int) -> FibReplica:
    with Netlink(network) as kernel:
        links = kernel.dump(netlink.GET_LINK, bytes(LINK.size))
        fib = FibReplica(carrier_sysctls(network) | link_sysctls(each.body for each in links))
        fib.load(links)
        fib.load(kernel.dump(netlink.GET_ADDRESS, bytes(ADDRESS.size)))
        fib.load(kernel.dump(netlink.GET_NEXTHOP, bytes(NEXTHOP.size)))
        fib.load(kernel.dump(netlink.GET_ROUTE, bytes(ROUTE.size)))
        fib.switching.read(kernel)
    return fib


def read_devices(network: int) -> dict[int, Device]:
    with Netlink(network) as kernel:
        listed = (parse_link(each.body) for each in kernel.dump(netlink.GET_LINK, bytes(LINK.size)))
    return {link.ifindex: link for link in listed if link}


def read_kernel(network: int) -> KernelReading:
    fib = read_fib(network)
    with Netlink(network) as kernel:
        rules = [parse_rule(message.body) for message in kernel.dump(netlink.GET_RULE, bytes(ROUTE.size))]
        entries = [
            parse_static_neighbor(message.body) for message in kernel.dump(netlink.GET_NEIGHBOR, bytes(NEIGHBOR.size))
        ]
    links = fib.links
    ethernet = [link for link in links.values() if link.ethernet]
    neighbors = (
        StaticNeighbor(links[index].name, address, mac.hex(":"))
        for index, address, mac in filter(None, entries)
        if index in links
    )
    sysctls = recorded_sysctls(network, fib.sysctls, links.values())
    found = unmodelled(network, fib, sysctls)
    tables: dict[int, list[tuple[str, HopGroup]]] = defaultdict(list)
    for table, prefix in fib.routes:
        tables[table] += [(prefix, group) for group in fib.groups((table, prefix))]
    switched = list(fib.switching.entries())
    state = KernelState(
        interfaces=fib.interfaces(),
        tables={table: RouteTable.of(routes) for table, routes in sorted(tables.items())},
        rules=tuple(rule for rule in rules if rule),
        sysctls=sysctls,
        unmodelled=tuple(found),
        effects=found,
        macs={link.name: link.mac.hex(":") for link in ethernet},
        static_neighbors=tuple(sorted(neighbors)),
        arp_off=tuple(link.name for link in ethernet if not link.arp),
        bridge_fdb=tuple(sorted(each for each in switched if isinstance(each, BridgeEntry))),
        vxlan_fdb=tuple(sorted(each for each in switched if isinstance(each, VxlanEntry))),
        evpn_neighbors=tuple(sorted(each for each in switched if isinstance(each, NeighborEntry))),
        firewall=read_firewall(network, {index: link.name for index, link in links.items()}),
        split_horizon=tuple(sorted(split_horizon(network, fib))),
    )
    live = (fib.addresses[link.ifindex] for link in fib.links.values() if link.carrier)
    return KernelReading(state, tuple(each.text for addresses in live for each in addresses.values() if each.tentative))


def routes_of(state: KernelState) -> Routes:
    routes: Routes = {}
    for table, listed in state.tables.items():
        for prefix, group in listed.routes():
            routes[table, prefix] = (*routes.get((table, prefix), ()), group)
    return routes


def bgp_in_flight(network: int) -> set[str]:
    """The peers' addresses with which more than a keepalive is unread or unacknowledged, as after a lost packet."""
    return {
        peer for peer, _, queues in _connections(network) if any(each not in _AT_MOST_A_KEEPALIVE for each in queues)
    }


def still_sending(network: int) -> set[tuple[int, int]]:
    """The local and the remote port of each connection on which more than a keepalive is unsent or unacknowledged."""
    return {ports for _, ports, (_, unsent) in _connections(network) if unsent not in _AT_MOST_A_KEEPALIVE}


def _connections(network: int) -> list[tuple[str, tuple[int, int], tuple[int, int]]]:
    with Netlink(network, _NETLINK_SOCK_DIAG) as kernel:
        return [
            (socket.inet_ntop(family, *peer.unpack_from(connection.body)), ports, _QUEUES.unpack_from(connection.body))
            for family, peer in _PEER_ADDRESSES.items()
            for connection in kernel.dump(_BY_FAMILY, _REQUEST.pack(family, socket.IPPROTO_TCP, _ESTABLISHED))
            if _BGP_PORT in (ports := _PORTS.unpack_from(connection.body))
        ]
