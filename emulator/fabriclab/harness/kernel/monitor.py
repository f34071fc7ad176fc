"""The FIB monitor, which records every change to every node's forwarding during one step, on one clock."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Self

from ...backends import netlink
from ...backends.linux import memory_file, open_socket
from ...model.errors import FabriclabError
from ...model.kernel import Interface, KernelState
from ...model.recording import InterfaceEvent, RouteEvent
from . import timestamper
from .fib import FibReplica
from .parsing import RouteKey
from .reading import read_fib, routes_of

KernelEvent = RouteEvent | InterfaceEvent

_LINKS, _IPV4_ADDRESSES, _IPV4_ROUTES, _IPV6_ADDRESSES, _IPV6_ROUTES, _NEXTHOPS = 1, 5, 7, 9, 11, 32
_GROUPS = sum(
    1 << group - 1 for group in (_LINKS, _IPV4_ADDRESSES, _IPV4_ROUTES, _IPV6_ADDRESSES, _IPV6_ROUTES, _NEXTHOPS)
)
_BUFFER_BYTES = 1 << 26  # The kernel cuts this down to net.core.rmem_max.
_INTERFACE_MESSAGES = (netlink.NEW_LINK, netlink.DELETE_LINK, netlink.NEW_ADDRESS, netlink.DELETE_ADDRESS)


class _NodeMonitor:
    """Turns one node's netlink messages into route and interface events, starting from its last snapshot."""

    def __init__(self, name: str, network: int, before: KernelState) -> None:
        self.name = name
        self.network = network
        self.fib = read_fib(network)
        self.routes = routes_of(before)
        self.interfaces = dict(before.interfaces)

    def catch_up(self, timestamp: int) -> list[KernelEvent]:
        return [*self._interface_events(timestamp), *self._route_events(timestamp, {**self.routes, **self.fib.routes})]

    def follow(self, timestamp: int, message: netlink.Message) -> list[KernelEvent]:
        changed = self.fib.apply(message)
        interface_events = self._interface_events(timestamp) if message.kind in _INTERFACE_MESSAGES else []
        return [*interface_events, *self._route_events(timestamp, changed)]

    def _interface_events(self, timestamp: int) -> list[InterfaceEvent]:
        before, self.interfaces = self.interfaces, self.fib.interfaces()
        removed = (old for name, old in before.items() if name not in self.interfaces)
        changed = (new for name, new in self.interfaces.items() if before.get(name) != new)
        return [
            *(InterfaceEvent(timestamp, self.name, interface, removed=True) for interface in removed),
            *(InterfaceEvent(timestamp, self.name, interface) for interface in changed),
        ]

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
        self.overflowed: set[str] = set()
        self._nodes: dict[str, _NodeMonitor] = {}
        self._by_socket: dict[int, _NodeMonitor] = {}
        self._offset = 0
        with ExitStack() as resources:
            self._frames = memory_file("events")
            resources.callback(os.close, self._frames)
            for name, network in networks.items():
                listener = resources.enter_context(_subscribe(network))
                node = _NodeMonitor(name, network, before.get(name, KernelState()))
                self._nodes[name] = self._by_socket[listener.fileno()] = node
                self.events += node.catch_up(time.monotonic_ns())
            self._timestamper = resources.enter_context(_start_timestamper(self._frames, *self._by_socket))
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
        for node in overflowed:
            self.overflowed.add(node.name)
            node.fib = read_fib(node.network)
            self.events += node.catch_up(time.monotonic_ns())
        return {event.node for event in self.events[known:]}

    def differences(self, node: str, state: KernelState) -> list[str]:
        """The interfaces and prefixes whose state, according to the events, differs from a fresh reading."""
        watched = self._nodes[node]
        interfaces = {name for name, _ in watched.interfaces.items() ^ state.interfaces.items()}
        return sorted(interfaces | {prefix for (_, prefix), _ in watched.routes.items() ^ routes_of(state).items()})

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


def _subscribe(network: int) -> socket.socket:
    listener = open_socket(network, socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    listener.bind((0, _GROUPS))
    return listener


def _start_timestamper(*descriptors: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-I", "-S", timestamper.__file__, *map(str, descriptors)]
    return subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=descriptors)
