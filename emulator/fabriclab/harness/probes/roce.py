"""The sockets that send and receive probes.

A probe looks like RoCEv2: UDP to port 4791 with a base transport header. Flows differ in their source port.
"""

import errno
import selectors
import socket
import struct
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ...backends.linux import in_network
from ...model.packets import ProbePair
from .tap import NUMBERS, ROCE_PORT, SeenPacket, Tap
from .tool import ALL_PROTOCOLS, ProbeRequest, networks, node_socket

BURST_PORTS = range(49152, 65152)
STREAM_PORTS = range(65152, 65536)
_SPARE_PORT_STRIDE = 7919  # A prime, so that every port of a range gets its turn.

_BASE_HEADER = struct.Struct("!BBHII")
_SEND_ONLY, _DEFAULT_PARTITION = 0x04, 0xFFFF
_TRAFFIC_CLASS = 26 << 2 | 0b10  # DSCP 26 and ECN-capable, as RoCE NICs usually mark.
_HEADERS = {socket.AF_INET: 28, socket.AF_INET6: 48}  # With UDP's.
_ETHERTYPES = {socket.AF_INET: 0x0800, socket.AF_INET6: 0x86DD}
_IP_MTU_DISCOVER, _IPV6_MTU_DISCOVER = 10, 23
_NEVER_FRAGMENT = 3  # PMTUDISC_PROBE, which also ignores a path MTU that an earlier probe taught the source.


def family_of(route: ProbePair) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in route.address else socket.AF_INET


def payload(route: ProbePair, size: int, queue_pair: int, sequence: int, flags: int = 0) -> bytes:
    """A base transport header, padded with zeros so that the packet has this size."""
    header = _BASE_HEADER.pack(_SEND_ONLY, flags, _DEFAULT_PARTITION, queue_pair, sequence)
    return header.ljust(size - _HEADERS[family_of(route)], b"\0")


class FlowSocket:
    """The socket of one flow. It stays unconnected, because the kernel hashes a connected socket differently."""

    def __init__(self, route: ProbePair, port: int) -> None:
        self._vrf = route.source_vrf
        self._socket = socket.socket(family_of(route), socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        if family_of(route) == socket.AF_INET:
            self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, _TRAFFIC_CLASS)
            self._socket.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _NEVER_FRAGMENT)
        else:
            self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, _TRAFFIC_CLASS)
            self._socket.setsockopt(socket.IPPROTO_IPV6, _IPV6_MTU_DISCOVER, _NEVER_FRAGMENT)
        if self._vrf:
            _enter_vrf(self._socket, self._vrf)
        self._bind(route.source_address, port)

    def _bind(self, address: str, port: int) -> None:
        """Bind to `port`, or to another port of its range if it is taken. bfdd takes ports from 49152 up."""
        ports = BURST_PORTS if port in BURST_PORTS else STREAM_PORTS
        for turn in range(len(ports)):
            try:
                self._socket.bind((address, ports[(ports.index(port) + turn * _SPARE_PORT_STRIDE) % len(ports)]))
                return
            except OSError as error:
                if error.errno != errno.EADDRINUSE or turn == len(ports) - 1:
                    raise

    def send(self, data: bytes, address: str) -> None:
        if self._vrf:
            _follow_vrf(self._socket, self._vrf)
        with suppress(OSError):  # The source itself refused it, which is a loss like any other.
            self._socket.sendto(data, (address, ROCE_PORT))

    def close(self) -> None:
        self._socket.close()


def open_flows(route: ProbePair, ports: Iterable[int]) -> list[FlowSocket]:
    """Open several flows at once, because entering the source's namespace costs more than opening a socket."""
    with in_network(networks()[route.source]):
        return [FlowSocket(route, port) for port in ports]


def _enter_vrf(opened: socket.socket, vrf: str) -> None:
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, vrf.encode())


def _follow_vrf(opened: socket.socket, vrf: str) -> None:
    """Bind to a VRF by its name again. A node that boots makes its VRFs anew, and has none for a while."""
    with suppress(OSError):
        _enter_vrf(opened, vrf)


def _open_listener(route: ProbePair) -> socket.socket:
    listener = node_socket(route.destination, family_of(route), socket.SOCK_DGRAM)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # The default VRF's would clash with a tenant's.
    if route.vrf:
        _enter_vrf(listener, route.vrf)
    listener.bind((route.address, ROCE_PORT))
    return listener


def _read_listener(listener: socket.socket) -> list[SeenPacket]:
    found: list[SeenPacket] = []
    with suppress(BlockingIOError):
        while True:
            if len(data := listener.recv(64)) >= NUMBERS.size:
                queue_pair, sequence = NUMBERS.unpack_from(data)
                found.append((queue_pair, sequence, 0, "", False, 0))
    return found


class Catcher(NamedTuple):
    """Which socket saw a packet."""

    node: str
    listening: bool | None
    """As in `ProbePair`, or None for a tap."""
    vrf: str = ""


class Receivers:
    """The taps and receivers. They stay open between steps, because closing a packet socket takes about 10 ms."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._opened: set[tuple[Catcher, str]] = set()
        self._in_vrfs: list[tuple[socket.socket, str]] = []
        self._entrances: Mapping[ProbePair, Container[str]] = {}
        self._queue_pair = 0
        self._taps = {node: Tap(node, ALL_PROTOCOLS, BURST_PORTS.stop, on_the_way=True) for node in networks()}
        for node, tap in self._taps.items():
            self._selector.register(tap, selectors.EVENT_READ, (Catcher(node, None), tap.read))

    def prepare(self, request: ProbeRequest) -> None:
        self._entrances = request.entrances
        self.follow_vrfs()
        if request.switched:
            for tap in self._taps.values():
                tap.keep_times()

    def follow_vrfs(self) -> None:
        for listener, vrf in self._in_vrfs:
            _follow_vrf(listener, vrf)

    def expect(self, route: ProbePair) -> int:
        """Prepare to receive a pair's packets.

        Return a new queue pair number, which sets them apart from older ones.
        """
        catcher = _catcher_of(route)
        key = catcher, route.address if route.listening else family_of(route).name
        if key not in self._opened:
            self._opened.add(key)
            if route.listening:
                listener = _open_listener(route)
                self._in_vrfs += [(listener, route.vrf)] if route.vrf else []
                self._selector.register(listener, selectors.EVENT_READ, (catcher, partial(_read_listener, listener)))
            else:  # Unlike a tap for all protocols, one for a single protocol comes after an injected drop.
                tap = Tap(route.destination, _ETHERTYPES[family_of(route)], STREAM_PORTS.stop, tunnels=0)
                self._selector.register(tap, selectors.EVENT_READ, (catcher, tap.read))
        self._queue_pair += 1
        return self._queue_pair

    def read(self, timeout_s: float = 0) -> Iterator[tuple[Catcher, list[SeenPacket]]]:
        for key, _ in self._selector.select(timeout_s):
            catcher, read = key.data
            yield catcher, read()

    def arrival(self, route: ProbePair) -> Callable[[Catcher, str], bool]:
        """A test of whether a packet has arrived, given the socket and the interface on which it was seen."""
        wanted, entrances = _catcher_of(route), self._entrances.get(route)
        return lambda catcher, interface: catcher == wanted and (entrances is None or interface in entrances)


def _catcher_of(route: ProbePair) -> Catcher:
    return Catcher(route.destination, route.listening, route.vrf if route.listening else "")
