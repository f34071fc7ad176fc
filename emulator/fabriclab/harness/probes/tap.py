"""Packet sockets that see probes pass a node's devices, whether they are plain, tagged or inside VXLAN."""

import ctypes
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from .tool import node_socket

ROCE_PORT = 4791
NUMBERS = struct.Struct("!4xII")
"""The queue pair and the sequence number in a probe's base transport header."""
UNTRACED = 0x80
"""In that header's second byte. To follow a probe hop by hop costs more than to send it."""

SeenPacket = tuple[int, int, int, str, bool, int]
"""A packet seen at a node: queue pair, sequence number, hop limit, interface, whether it was leaving, and the time."""

_SO_ATTACH_FILTER, _SO_TIMESTAMPNS = 26, 35
_TIMESPEC = struct.Struct("ll")
_LONGEST_HEADERS = 256
_IPV4, _IPV6, _UDP, _VXLAN, _ETHERNET, _TAG = 20, 40, 8, 8, 14, 4
_HAS_VNI, _DOT1Q, _LATER_FRAGMENT = 0x08, 0x8100, 0x1FFF
_INNER_ETHERTYPE = _UDP + _VXLAN + _ETHERNET - 2

# Classic BPF. Loads are relative to the index register.
_LOAD_BYTE, _LOAD_HALF, _SET_INDEX, _TO_INDEX, _FROM_INDEX, _ADD, _SHIFT = 0x50, 0x48, 0x01, 0x07, 0x87, 0x04, 0x74
_IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN, _RETURN_SUM = 0x15, 0x35, 0x45, 0x06, 0x16

_Instruction = tuple[int, int] | tuple[int, int, str, str]
"""An operation and its operand. A jump has a label for either outcome, which is empty for the next instruction."""


class Tap:
    def __init__(
        self, node: str, ethertype: int, ports_below: int, tunnels: int = 2, *, on_the_way: bool = False
    ) -> None:
        """See the probes with source ports below a bound, inside so many tunnels: a host's may run within a leaf's.

        A tap that is `on_the_way` leaves out those that are marked `UNTRACED`.
        """
        self._socket = node_socket(node, socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ethertype))
        self._timed = False
        instructions = _assemble(list(_probe_filter(ports_below, tunnels, UNTRACED * on_the_way)))
        program = ctypes.create_string_buffer(b"".join(instructions))
        attached = struct.pack("HP", len(instructions), ctypes.addressof(program))
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, attached)
        with suppress(BlockingIOError):
            while True:  # What came before the filter.
                self._socket.recv(1)

    def fileno(self) -> int:
        return self._socket.fileno()

    def keep_times(self) -> None:
        """Until this is called, every time is zero."""
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._timed = True

    def read(self) -> list[SeenPacket]:
        """Read all the packets that are waiting."""
        found: list[SeenPacket] = []
        time = 0
        with suppress(BlockingIOError):
            while True:
                if self._timed:
                    data, extras, _, origin = self._socket.recvmsg(_LONGEST_HEADERS, socket.CMSG_SPACE(_TIMESPEC.size))
                    seconds, nanoseconds = _TIMESPEC.unpack(extras[0][2])
                    time = seconds * 10**9 + nanoseconds
                else:
                    data, origin = self._socket.recvfrom(_LONGEST_HEADERS)
                queue_pair, sequence = NUMBERS.unpack_from(data, -NUMBERS.size)
                outgoing = origin[2] == socket.PACKET_OUTGOING
                found.append((queue_pair, sequence, _hop_limit(data), origin[0], outgoing, time))
        return found


def _hop_limit(data: bytes) -> int:
    """The hop limit of the probe itself, in a packet that the filter has cut off after the probe's numbers."""
    start = 0
    while True:
        udp, place = (start + _IPV4, start + 8) if data[start] >> 4 == 4 else (start + _IPV6, start + 7)
        if udp + _UDP + NUMBERS.size == len(data):
            return data[place]
        tagged = struct.unpack_from("!H", data, udp + _INNER_ETHERTYPE)[0] == _DOT1Q
        start = udp + _UDP + _VXLAN + _ETHERNET + _TAG * tagged


def _probe_filter(ports_below: int, tunnels: int, unwanted: int) -> Iterator[_Instruction | str]:
    """A filter for probes, written by hand so that libpcap is not needed. The index register follows the headers.

    It starts at the IP header, so an outer VLAN tag does not matter. VXLAN is known by its flags, on any port.
    """
    yield _SET_INDEX, 0
    for depth in range(tunnels + 1):
        ipv6, udp, untagged, inner = (f"{label} {depth}" for label in ("ipv6", "udp", "untagged", "inner"))
        yield from ((_LOAD_BYTE, 0), (_SHIFT, 4), (_IF_EQUAL, 4, "", ipv6))
        yield from ((_LOAD_HALF, 6), (_IF_ANY_BIT, _LATER_FRAGMENT, "reject", ""))
        yield from ((_LOAD_BYTE, 9), (_IF_EQUAL, socket.IPPROTO_UDP, "", "reject"))
        yield from ((_FROM_INDEX, 0), (_ADD, _IPV4), (_IF_EQUAL, 0, udp, udp))
        yield from (ipv6, (_IF_EQUAL, 6, "", "reject"), (_LOAD_BYTE, 6), (_IF_EQUAL, socket.IPPROTO_UDP, "", "reject"))
        yield from ((_FROM_INDEX, 0), (_ADD, _IPV6))
        yield from (udp, (_TO_INDEX, 0), (_LOAD_HALF, 2))
        yield _IF_EQUAL, ROCE_PORT, "probe", "" if depth < tunnels else "reject"
        if depth < tunnels:
            yield from ((_LOAD_BYTE, _UDP), (_IF_ANY_BIT, _HAS_VNI, "", "reject"))
            yield from ((_LOAD_HALF, _INNER_ETHERTYPE), (_IF_EQUAL, _DOT1Q, "", untagged))
            yield from ((_FROM_INDEX, 0), (_ADD, _TAG), (_IF_EQUAL, 0, inner, inner), untagged, (_FROM_INDEX, 0))
            yield from (inner, (_ADD, _UDP + _VXLAN + _ETHERNET), (_TO_INDEX, 0))
    yield from ("probe", (_LOAD_HALF, 0), (_IF_AT_LEAST, ports_below, "reject", ""))
    yield from ((_LOAD_BYTE, _UDP + 1), (_IF_ANY_BIT, unwanted, "reject", ""))
    yield _LOAD_BYTE, _UDP + NUMBERS.size - 1  # Rejects a packet too short to be ours.
    yield from ((_FROM_INDEX, 0), (_ADD, _UDP + NUMBERS.size), (_RETURN_SUM, 0), "reject", (_RETURN, 0))


def _assemble(program: list[_Instruction | str]) -> list[bytes]:
    instructions: list[_Instruction] = []
    places = {}
    for each in program:
        if isinstance(each, str):
            places[each] = len(instructions)
        else:
            instructions.append(each)
    assembled = []
    for following, (operation, operand, *labels) in enumerate(instructions, 1):
        jumps = [places.get(str(label), following) - following for label in labels] or [0, 0]
        assembled.append(struct.pack("HBBI", operation, *jumps, operand))
    return assembled
