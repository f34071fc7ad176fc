"""Netlink framing. pyroute2 takes some 45 times longer over a table of routes, and would delay a fault's timing."""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from .linux import open_socket

NEW_LINK, DELETE_LINK, GET_LINK, SET_LINK = 16, 17, 18, 19
NEW_ADDRESS, DELETE_ADDRESS, GET_ADDRESS = 20, 21, 22
NEW_ROUTE, DELETE_ROUTE, GET_ROUTE = 24, 25, 26
NEW_NEIGHBOR, DELETE_NEIGHBOR, GET_NEIGHBOR = 28, 29, 30
GET_RULE = 34
NEW_NEXTHOP, DELETE_NEXTHOP, GET_NEXTHOP = 104, 105, 106
NEW_VLAN, DELETE_VLAN, GET_VLAN = 112, 113, 114
GET_TUNNEL = 122

REQUEST, ACKNOWLEDGE = 0x1, 0x4
REPLACE, EXCLUSIVE, CREATE, APPEND = 0x100, 0x200, 0x400, 0x800
_DUMP, _DUMP_INTERRUPTED = 0x300, 0x10
_MOST_DUMPS = 100
_ERROR, _DONE = 2, 3
_NESTED = 0x8000
_TYPE_MASK = 0x3FFF

LINK = struct.Struct("=BxHiII")
ROUTE = struct.Struct("=BBBBBBBBI")
IFF_UP = 0x1
IFLA_ADDRESS, IFLA_IFNAME, IFLA_MTU, IFLA_LINK, IFLA_MASTER, IFLA_LINKINFO, IFLA_NET_NS_FD = 1, 3, 4, 5, 10, 18, 28
INFO_KIND, INFO_DATA = 1, 2
FRR_PROTOCOLS = {
    11: "zebra", 42: "babel", 186: "bgp", 187: "isis", 188: "ospf", 189: "rip", 190: "ripng", 191: "nhrp",
    192: "eigrp", 193: "ldp", 194: "sharp", 195: "pbr", 196: "static", 197: "openfabric",
}  # fmt: skip

_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_DATAGRAM_BYTES = 1 << 16


class Message(NamedTuple):
    kind: int
    flags: int
    body: bytes

    def pack(self) -> bytes:
        return _HEADER.pack(_HEADER.size + len(self.body), self.kind, self.flags | REQUEST, 0, 0) + self.body


def messages(datagram: bytes) -> Iterator[Message]:
    offset = 0
    while offset < len(datagram):
        length, kind, flags, _, _ = _HEADER.unpack_from(datagram, offset)
        yield Message(kind, flags, datagram[offset + _HEADER.size : offset + length])
        offset += (length + 3) & ~3


def attributes(body: bytes, offset: int = 0) -> dict[int, bytes]:
    found, end, unpack = {}, len(body), _ATTRIBUTE.unpack_from
    while offset < end:
        length, kind = unpack(body, offset)
        found[kind & _TYPE_MASK] = body[offset + 4 : offset + length]
        offset += (length + 3) & ~3
    return found


def repeated(body: bytes, offset: int, wanted: int) -> Iterator[bytes]:
    """Each value of an attribute that appears several times."""
    while offset < len(body):
        length, kind = _ATTRIBUTE.unpack_from(body, offset)
        if kind & _TYPE_MASK == wanted:
            yield body[offset + 4 : offset + length]
        offset += (length + 3) & ~3


def attribute(kind: int, value: bytes | str) -> bytes:
    data = value.encode() + b"\0" if isinstance(value, str) else value
    return _ATTRIBUTE.pack(4 + len(data), kind) + data + bytes(-len(data) % 4)


def u32(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("=I", value))


def nested(kind: int, *members: bytes) -> bytes:
    return attribute(kind | _NESTED, b"".join(members))


def new_device(ifindex: int, kind: str, settings: bytes, kind_settings: bytes) -> Message:
    info = nested(IFLA_LINKINFO, attribute(INFO_KIND, kind), nested(INFO_DATA, kind_settings))
    return Message(NEW_LINK, CREATE | ACKNOWLEDGE, LINK.pack(0, 0, ifindex, 0, 0) + settings + info)


def device_change(ifindex: int, settings: bytes = b"", *, up: bool) -> Message:
    return Message(SET_LINK, ACKNOWLEDGE, LINK.pack(0, 0, ifindex, up, IFF_UP) + settings)


def number(value: bytes) -> int:
    return int(struct.unpack("=I", value)[0])


def text(value: bytes) -> str:
    return value.rstrip(b"\0").decode(errors="replace")


@contextmanager
def if_supported() -> Iterator[None]:
    """Ignore the error for a feature that the kernel lacks. Other errors must not pass for an empty listing."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPROTONOSUPPORT, errno.EOPNOTSUPP, errno.EINVAL):
            raise


class Netlink:
    """Requests to the kernel of one network namespace."""

    def __init__(self, network: int, protocol: int = socket.NETLINK_ROUTE) -> None:
        self._socket = open_socket(network, socket.AF_NETLINK, socket.SOCK_RAW, protocol)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def dump(self, kind: int, selector: bytes) -> list[Message]:
        """List the kernel's objects of one kind. Ask again if they changed meanwhile, as the list may have gaps."""
        for _ in range(_MOST_DUMPS):
            self._socket.send(Message(kind, _DUMP, selector).pack())
            replies = self._replies()
            if not any(reply.flags & _DUMP_INTERRUPTED for reply in replies):
                return replies[:-1]
        raise OSError(errno.EBUSY, "it changes faster than it can be listed")

    def change(self, *requests: Message) -> None:
        """Send the requests as one batch, and wait for the acknowledgements that they ask for."""
        self._socket.send(b"".join(request.pack() for request in requests))
        for request in requests:
            if request.flags & ACKNOWLEDGE:
                self._replies()

    def _replies(self) -> list[Message]:
        """Read replies up to and including the final one."""
        replies: list[Message] = []
        while True:
            for message in messages(self._socket.recv(_DATAGRAM_BYTES)):
                replies.append(message)
                if message.kind in (_ERROR, _DONE):
                    if code := -struct.unpack_from("=i", message.body)[0]:
                        raise OSError(code, os.strerror(code))
                    return replies
