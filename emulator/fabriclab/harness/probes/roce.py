"""The sockets that send and receive probes.

A probe looks like RoCEv2: UDP to port 4791 with a base transport header. Flows differ in their source port.
"""

import ctypes
import errno
import selectors
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...backends.linux import in_network
from ...model.packets import ProbePair
from .tool import ALL_PROTOCOLS, networks, node_socket

ROCE_PORT = 4791
BURST_PORTS = range(49152, 65152)
STREAM_PORTS = range(65152, 65536)
_SPARE_PORT_STRIDE = 7919  # A prime, so that every port of a range gets its turn.

_BASE_HEADER = struct.Struct("!BxHII")
_SEND_ONLY, _DEFAULT_PARTITION = 0x04, 0xFFFF
_NUMBERS = struct.Struct("!4xII")
_TRAFFIC_CLASS = 26 << 2 | 0b10  # DSCP 26 and ECN-capable, as RoCE NICs usually mark.
_IPV4_HEADERS, _IPV6_HEADERS = 28, 48  # With UDP's.
_HEADERS = {socket.AF_INET: _IPV4_HEADERS, socket.AF_INET6: _IPV6_HEADERS}
_ETHERTYPES = {socket.AF_INET: 0x0800, socket.AF_INET6: 0x86DD}
_IP_MTU_DISCOVER, _IPV6_MTU_DISCOVER, _SO_ATTACH_FILTER = 10, 23, 26
_NEVER_FRAGMENT = 3  # PMTUDISC_PROBE, which also ignores a path MTU that an earlier probe taught the source.

SeenPacket = tuple[int, int, int, str, bool]
"""A packet seen at a node: queue pair, sequence number, hop limit, interface, and whether it was leaving."""


def family_of(route: ProbePair) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in route.address else socket.AF_INET


def payload(route: ProbePair, size: int, queue_pair: int, sequence: int) -> bytes:
    """A base transport header, padded with zeros so that the packet has this size."""
    header = _BASE_HEADER.pack(_SEND_ONLY, _DEFAULT_PARTITION, queue_pair, sequence)
    return header.ljust(size - _HEADERS[family_of(route)], b"\0")


class FlowSocket:
    """The socket of one flow. It stays unconnected, because the kernel hashes a connected socket differently."""

    def __init__(self, route: ProbePair, port: int) -> None:
        self._destination = route.address, ROCE_PORT
        self._socket = socket.socket(family_of(route), socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        if family_of(route) == socket.AF_INET:
            self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, _TRAFFIC_CLASS)
            self._socket.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _NEVER_FRAGMENT)
        else:
            self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, _TRAFFIC_CLASS)
            self._socket.setsockopt(socket.IPPROTO_IPV6, _IPV6_MTU_DISCOVER, _NEVER_FRAGMENT)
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

    def send(self, data: bytes) -> None:
        with suppress(OSError):  # The source itself refused it, which is a loss like any other.
            self._socket.sendto(data, self._destination)

    def close(self) -> None:
        self._socket.close()


def open_flows(route: ProbePair, ports: Iterable[int]) -> list[FlowSocket]:
    """Open several flows at once, because entering the source's namespace costs more than opening a socket."""
    with in_network(networks()[route.source]):
        return [FlowSocket(route, port) for port in ports]


def open_tap(node: str) -> socket.socket:
    """Open a socket that sees the packets of bursts as they enter and leave a node."""
    return _packet_socket(node, ALL_PROTOCOLS, BURST_PORTS.stop)


def open_receiver(route: ProbePair) -> socket.socket:
    family = family_of(route)
    if not route.listening:  # Unlike a tap, a socket for one protocol comes after an injected drop.
        return _packet_socket(route.destination, _ETHERTYPES[family], STREAM_PORTS.stop)
    receiver = node_socket(route.destination, family, socket.SOCK_DGRAM)
    receiver.bind((route.address, ROCE_PORT))
    return receiver


def read_packets(source: socket.socket) -> list[SeenPacket]:
    """Read all the packets that are waiting in a tap or a receiver."""
    found: list[SeenPacket] = []
    with suppress(BlockingIOError):
        if source.family != socket.AF_PACKET:
            while True:
                if len(data := source.recv(64)) >= _NUMBERS.size:
                    queue_pair, sequence = _NUMBERS.unpack_from(data)
                    found.append((queue_pair, sequence, 0, "", False))
        while True:
            data, origin = source.recvfrom(64)
            headers, hop_limit = (_IPV4_HEADERS, data[8]) if data[0] >> 4 == 4 else (_IPV6_HEADERS, data[7])
            queue_pair, sequence = _NUMBERS.unpack_from(data, headers)
            found.append((queue_pair, sequence, hop_limit, origin[0], origin[2] == socket.PACKET_OUTGOING))
    return found


def _packet_socket(node: str, ethertype: int, ports_below: int) -> socket.socket:
    opened = node_socket(node, socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ethertype))
    instructions = _probe_filter(ports_below)
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
    opened.setsockopt(
        socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(instructions), ctypes.addressof(program))
    )
    with suppress(BlockingIOError):
        while True:  # What came before the filter.
            opened.recv(1)
    return opened


def _probe_filter(ports_below: int) -> list[tuple[int, int, int, int]]:
    """A classic BPF filter for probes, written by hand so that libpcap is not needed. Jumps are relative."""
    load_half, load_byte, set_offset, load_half_at, jump_equal, jump_least, jump, end = (
        0x28,
        0x30,
        0x01,
        0x48,
        0x15,
        0x35,
        0x05,
        0x06,
    )
    ethertype = 0xFFFFF000
    return [
        (load_half, 0, 0, ethertype),
        (jump_equal, 0, 3, _ETHERTYPES[socket.AF_INET]),
        (set_offset, 0, 0, 20),
        (load_byte, 0, 0, 9),
        (jump, 0, 0, 3),
        (jump_equal, 0, 9, _ETHERTYPES[socket.AF_INET6]),
        (set_offset, 0, 0, 40),
        (load_byte, 0, 0, 6),
        (jump_equal, 0, 6, socket.IPPROTO_UDP),
        (load_half_at, 0, 0, 2),
        (jump_equal, 0, 4, ROCE_PORT),
        (load_half_at, 0, 0, 0),
        (jump_least, 2, 0, ports_below),
        (load_half_at, 0, 0, 18),  # Rejects a packet too short to be ours.
        (end, 0, 0, 64),
        (end, 0, 0, 0),
    ]


class Receivers:
    """The taps and receivers. They stay open between steps, because closing a packet socket takes about 10 ms."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._destinations: set[tuple[str, str, bool]] = set()
        self._queue_pair = 0
        for node in networks():
            self._selector.register(open_tap(node), selectors.EVENT_READ, (node, None))

    def expect(self, route: ProbePair) -> int:
        """Prepare to receive a pair's packets.

        Return a new queue pair number, which sets them apart from older ones.
        """
        destination = route.destination, route.address, route.listening
        if destination not in self._destinations:
            self._destinations.add(destination)
            self._selector.register(open_receiver(route), selectors.EVENT_READ, (route.destination, route.listening))
        self._queue_pair += 1
        return self._queue_pair

    def read(self, timeout_s: float = 0) -> Iterator[tuple[str, bool | None, list[SeenPacket]]]:
        """Yield each socket's node, its `ProbePair.listening` (None for a tap), and the packets that it has seen."""
        for key, _ in self._selector.select(timeout_s):
            node, listening = key.data
            yield node, listening, read_packets(key.fileobj)  # type: ignore[arg-type]
