"""The messages between a client and a supervisor. Each frame has a verb, a payload and up to three descriptors."""

import pickle
import socket
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..common.memory import gc_paused

if TYPE_CHECKING:
    from ..backends.base import BackendOptions
    from ..backends.guest.choice import Guest
    from ..model.lab import LabSpec


_HEADER = struct.Struct("=12sQ")
_MOST_DESCRIPTORS = 3


class Frame(NamedTuple):
    verb: str
    payload: bytes
    descriptors: list[int]


def pack(value: object) -> bytes:
    """Pickle a value. That is safe, as one user runs the same version at both ends, and far faster than JSON."""
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def unpack(payload: bytes) -> Any:
    with gc_paused():
        return pickle.loads(payload)


def send(connection: socket.socket, verb: str, payload: bytes = b"", descriptors: Sequence[int] = ()) -> None:
    socket.send_fds(connection, [_HEADER.pack(verb.encode(), len(payload))], descriptors)
    if payload:
        connection.sendall(payload)


def receive(connection: socket.socket) -> Frame | None:
    """Receive a frame, or return None if the other side has gone."""
    try:
        header, descriptors, _, _ = socket.recv_fds(connection, _HEADER.size, _MOST_DESCRIPTORS)
        if not header:
            return None
        verb, missing = _HEADER.unpack(header)
        chunks = []
        while missing:
            chunks.append(connection.recv(missing, socket.MSG_WAITALL))
            if not chunks[-1]:
                return None
            missing -= len(chunks[-1])
    except ConnectionResetError:
        return None
    return Frame(verb.rstrip(b"\0").decode(), b"".join(chunks), descriptors)


class Launch(NamedTuple):
    """The first request to a new supervisor: which lab to start, and how."""

    lab: "LabSpec"
    options: "BackendOptions"
    folder: str
    deploy_as: str | None
    guest: "Guest | None" = None
    """The guest kernel in which the supervisor already runs."""
