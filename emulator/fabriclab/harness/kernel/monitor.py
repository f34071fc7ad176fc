"""The FIB monitor, which records every change to every node's forwarding during one step, on one clock."""

import os
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Self

from ...backends import netlink
from ...backends.linux import memory_file, open_socket
from ...backends.pace import SLOWDOWN
from ...common.forks import spread
from ...model.errors import FabriclabError
from ...model.kernel import Interface, KernelState
from ...model.layer2 import BridgeEntry, NeighborEntry, VxlanEntry
from ...model.recording import FdbEvent, InterfaceEvent, RouteEvent
from . import timestamper
from .devices import Device
from .fib import FibReplica
from .parsing import RouteKey, is_for_fdb
from .reading import read_fib, routes_of
from .switching import SWITCHES, Entry, EntryKey, place_of

KernelEvent = RouteEvent | InterfaceEvent | FdbEvent

_LINKS, _IPV4_ADDRESSES, _IPV4_ROUTES, _IPV6_ADDRESSES, _IPV6_ROUTES, _NEXTHOPS = 1, 5, 7, 9, 11, 32
_GROUPS = sum(
    1 << group - 1 for group in (_LINKS, _IPV4_ADDRESSES, _IPV4_ROUTES, _IPV6_ADDRESSES, _IPV6_ROUTES, _NEXTHOPS)
)
_NEIGHBORS, _BRIDGE_VLANS = 3, 33
_SOL_NETLINK, _ADD_MEMBERSHIP = 270, 1
_BUFFER_BYTES = 1 << 26  # The kernel cuts this down to net.core.rmem_max.
_IFINDEX = struct.Struct("=4xi")  # Link and address messages have it in the same place.


class _NodeMonitor:
    """Turns one node's netlink messages into route, interface and FDB events, starting from its last snapshot."""

    def __init__(self, name: str, network: int, listener: socket.socket, fib: FibReplica, before: KernelState) -> None:
        self.name, self.network, self._listener = name, network, listener
        self._hears_switching = False
        self.fib = fib
        self.routes = routes_of(before)
        self.interfaces, self.macs = dict(before.interfaces), dict(before.macs)
        self.entries = _entries_of(before)

    def hear_switching(self) -> None:
        """Listen to the layer-2 tables too. Every ARP exchange causes messages, which a node with none is spared."""
        self._hears_switching = True
        for group in (_NEIGHBORS, _BRIDGE_VLANS):
            with netlink.if_supported():
                self._listener.setsockopt(_SOL_NETLINK, _ADD_MEMBERSHIP, group)
        with netlink.Netlink(self.network) as kernel:
            self.fib.switching.read(kernel)

    def catch_up(self, timestamp: int) -> list[KernelEvent]:
        if not self._hears_switching and any(link.driver in SWITCHES for link in self.fib.links.values()):
            self.hear_switching()
        return [*self._layer2_events(timestamp), *self._route_events(timestamp, {**self.routes, **self.fib.routes})]

    def follow(self, timestamp: int, message: netlink.Message) -> list[KernelEvent]:
        kind, switching = message.kind, self.fib.switching
        if kind in (netlink.NEW_NEIGHBOR, netlink.DELETE_NEIGHBOR):
            key = switching.apply_entry(message)
            return self._entry_changed(timestamp, key) if key else []
        if kind in (netlink.NEW_VLAN, netlink.DELETE_VLAN):
            return [*self._interface_events(timestamp, [switching.apply_vlans(message)])]
        events: list[KernelEvent] = []
        if kind in (netlink.NEW_LINK, netlink.DELETE_LINK, netlink.NEW_ADDRESS, netlink.DELETE_ADDRESS):
            (ifindex,) = _IFINDEX.unpack_from(message.body)
            before = self.fib.links.get(ifindex)
            changed = self.fib.apply(message)
            events += self._link_changed(timestamp, before, self.fib.links.get(ifindex))
        else:
            changed = self.fib.apply(message)
            if self.entries and kind in (netlink.NEW_NEXTHOP, netlink.DELETE_NEXTHOP) and is_for_fdb(message.body):
                events += self._entry_events(timestamp)
        return [*events, *self._route_events(timestamp, changed)]

    def poll(self, timestamp: int) -> list[KernelEvent]:
        """Read what changes without a message: most kernels add a VNI to a `vnifilter` device in silence."""
        if not (self._hears_switching and self.fib.switching.filters_vnis):
            return []
        with netlink.Netlink(self.network) as kernel:
            self.fib.switching.read_vni_filters(kernel)
        return [*self._interface_events(timestamp, [link.ifindex for link in self.fib.links.values() if link.vxlan])]

    def _link_changed(self, timestamp: int, before: Device | None, link: Device | None) -> list[KernelEvent]:
        if link and link.driver in SWITCHES and not self._hears_switching:
            self.hear_switching()
            return self._layer2_events(timestamp)
        if link and before and link.default_pvid != before.default_pvid:  # Ports lose the old one in silence.
            with netlink.Netlink(self.network) as kernel:
                self.fib.switching.read_vlans(kernel)
        if before and link and _referred_to(before) != _referred_to(link):
            return self._layer2_events(timestamp)
        events: list[KernelEvent] = []
        if link and not (before and before.master != link.master):
            events += self._interface_events(timestamp, (link.ifindex, link.parent))
        else:  # It may have been another device's parent or backup.
            events += self._all_interface_events(timestamp)
        if (changed := before or link) and not (before and link):  # A new device's entries are announced before it.
            events += self._entry_events(timestamp, changed)
        return events

    def _layer2_events(self, timestamp: int) -> list[KernelEvent]:
        return [*self._all_interface_events(timestamp), *self._entry_events(timestamp)]

    def _all_interface_events(self, timestamp: int) -> Iterator[InterfaceEvent]:
        names = {link.name for link in self.fib.links.values()}
        for name in [name for name in self.interfaces if name not in names]:
            self.macs.pop(name, None)
            yield InterfaceEvent(timestamp, self.name, self.interfaces.pop(name), removed=True)
        yield from self._interface_events(timestamp, self.fib.links)

    def _interface_events(self, timestamp: int, indexes: Iterable[int]) -> Iterator[InterfaceEvent]:
        for link in filter(None, map(self.fib.links.get, indexes)):
            interface, mac = self.fib.interface(link), link.mac.hex(":") if link.ethernet else ""
            if (interface, mac) != (self.interfaces.get(link.name), self.macs.get(link.name, "")):
                self.interfaces[link.name], self.macs[link.name] = interface, mac
                yield InterfaceEvent(timestamp, self.name, interface, mac=mac)

    def _entry_changed(self, timestamp: int, key: EntryKey) -> list[KernelEvent]:
        if not (link := self.fib.links.get(key[0])):
            return []
        events: list[KernelEvent] = [*self._interface_events(timestamp, [link.ifindex])] if link.vxlan else []
        place, entry = (link.name, *key[1:]), self.fib.switching.entry(key)
        if entry and entry != self.entries.get(place):
            self.entries[place] = entry
            events.append(self._entry_event(timestamp, entry))
        elif not entry and place in self.entries:
            events.append(self._entry_event(timestamp, self.entries.pop(place), removed=True))
        return events

    def _entry_events(self, timestamp: int, link: Device | None = None) -> list[KernelEvent]:
        """Compare all entries, or those of one device."""
        now = {place_of(entry): entry for entry in self.fib.switching.entries(link)}
        before = {place: entry for place, entry in self.entries.items() if not link or place[0] == link.name}
        for place in before:
            del self.entries[place]
        self.entries |= now
        return [
            *(self._entry_event(timestamp, old, removed=True) for place, old in before.items() if place not in now),
            *(self._entry_event(timestamp, new) for place, new in now.items() if before.get(place) != new),
        ]

    def _entry_event(self, timestamp: int, entry: Entry, *, removed: bool = False) -> FdbEvent:
        return FdbEvent(
            timestamp,
            self.name,
            bridge=entry if isinstance(entry, BridgeEntry) else None,
            vxlan=entry if isinstance(entry, VxlanEntry) else None,
            neighbor=entry if isinstance(entry, NeighborEntry) else None,
            removed=removed,
        )

    def _route_events(self, timestamp: int, keys: Iterable[RouteKey]) -> Iterator[RouteEvent]:
        for key in keys:
            groups = self.fib.groups(key)
            if groups != self.routes.get(key, ()):
                yield RouteEvent(timestamp, self.name, *key, groups)
            if groups:
                self.routes[key] = groups
            else:
                self.routes.pop(key, None)


class FibMonitor:
    """Listens from its creation until it is closed. Nothing listens between steps, so an idle lab does not grow."""

    def __init__(self, networks: Mapping[str, int], before: Mapping[str, KernelState]) -> None:
        self.events: list[KernelEvent] = []
        self.lateness_ns = 0
        self.reads: dict[int, int] = {}
        """The last stamp of each batch of events, by the earliest time that they can have."""
        self.overflowed: set[str] = set()
        self._nodes: dict[str, _NodeMonitor] = {}
        self._by_socket: dict[int, _NodeMonitor] = {}
        self._offset = 0
        began = time.monotonic_ns()
        with ExitStack() as resources:
            self._frames = memory_file("events")
            resources.callback(os.close, self._frames)
            listeners = [resources.enter_context(_subscribe(network)) for network in networks.values()]
            # It starts while the tables are read, and so keeps the sockets from overflowing.
            sources = (each.fileno() for each in listeners)
            self._timestamper = resources.enter_context(_start_timestamper(self._frames, *sources))
            fibs = spread(read_fib, list(networks.values()))
            for (name, network), listener, fib in zip(networks.items(), listeners, fibs, strict=True):
                node = _NodeMonitor(name, network, listener, fib, before.get(name, KernelState()))
                if before and name not in before:  # It is powered off, and nothing shows what it will boot with.
                    node.hear_switching()
                self._nodes[name] = self._by_socket[listener.fileno()] = node
                self.events += node.catch_up(began)
            self.advance()
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def fib(self, node: str) -> FibReplica:
        return self._nodes[node].fib

    def interfaces(self, node: str) -> dict[str, Interface]:
        return self._nodes[node].interfaces

    def advance(self) -> set[str]:
        """Process all messages so far, and return the nodes on which something changed."""
        known, overflowed = len(self.events), set()
        for node, timestamp, earliest, datagram in self._new_frames():
            if not datagram:
                overflowed.add(node)
            for message in netlink.messages(datagram):
                if events := node.follow(timestamp, message):
                    self.events += events
                    self.lateness_ns = max(self.lateness_ns, timestamp - earliest)
                    self.reads[earliest] = timestamp
        for node in overflowed:
            self.overflowed.add(node.name)
            node.fib = read_fib(node.network)
            self.events += node.catch_up(time.monotonic_ns())
        latest = {event.node: event.time for event in self.events[known:]}
        for node in self._nodes.values():
            self.events += node.poll(latest.get(node.name) or time.monotonic_ns())
        return {event.node for event in self.events[known:]}

    def differences(self, node: str, state: KernelState) -> list[str]:
        """The interfaces, addresses and prefixes whose state, according to the events, differs from a fresh reading."""
        watched = self._nodes[node]
        interfaces = {name for name, _ in watched.interfaces.items() ^ state.interfaces.items()}
        interfaces |= {name for name, mac in state.macs.items() if watched.macs.get(name) != mac}
        entries = {f"{place[2]} on {place[0]}" for place, _ in watched.entries.items() ^ _entries_of(state).items()}
        prefixes = {prefix for (_, prefix), _ in watched.routes.items() ^ routes_of(state).items()}
        return sorted(interfaces | entries | prefixes)

    def _new_frames(self) -> Iterator[tuple[_NodeMonitor, int, int, bytes]]:
        assert self._timestamper.stdin and self._timestamper.stdout
        self._timestamper.stdin.write(b".")
        if not self._timestamper.stdout.read(1):
            raise FabriclabError("the process that stamps kernel events has died")
        frames = os.pread(self._frames, os.fstat(self._frames).st_size - self._offset, self._offset)
        position = 0
        while (start := position + timestamper.FRAME.size) <= len(frames):
            source, timestamp, earliest, length = timestamper.FRAME.unpack_from(frames, position)
            if start + length > len(frames):
                break
            yield self._by_socket[source], timestamp, earliest, frames[start : start + length]
            position = start + length
        self._offset += position


def _entries_of(state: KernelState) -> dict[tuple[str, int, str], Entry]:
    entries: tuple[Entry, ...] = (*state.bridge_fdb, *state.vxlan_fdb, *state.evpn_neighbors)
    return {place_of(entry): entry for entry in entries}


def _referred_to(link: Device) -> tuple[object, ...]:
    """What other devices and FDB entries depend on."""
    return link.name, link.vlan_aware, link.default_pvid, link.bond


def _subscribe(network: int) -> socket.socket:
    listener = open_socket(network, socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    listener.bind((0, _GROUPS))
    return listener


def _start_timestamper(*descriptors: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-I", "-S", timestamper.__file__, *map(str, (SLOWDOWN, *descriptors))]
    return subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=descriptors)
