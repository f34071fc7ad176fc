"""Numbered channels over a guest's one serial line."""

import itertools
import os
import queue
import select
import struct
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

CONTROL = 0
"""The channel on which the guest says that it is up, and the host opens connections."""

_HEADER = struct.Struct("=I12sQ")
# The most that the host sends ahead of the guest. Once a terminal's 4 KiB are full, UML never reads its line again.
_WINDOW_BYTES = 3584


class Message(NamedTuple):
    verb: str
    payload: bytes


class Channel:
    def __init__(self, line: "Line", number: int) -> None:
        self.number, self._line = number, line
        self.arrived: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def send(self, verb: str, payload: bytes = b"") -> None:
        self._line.send(self.number, verb, payload)

    def close(self) -> None:
        """Drop whatever else arrives."""
        self._line.channels.pop(self.number, None)


class Line:
    def __init__(self, descriptor: int, *, in_guest: bool) -> None:
        self.channels: dict[int, Channel] = {}
        self._descriptor, self._in_guest = descriptor, in_guest
        self._writing = threading.Lock()
        self._numbers = itertools.count(CONTROL + 1)
        self._receipts: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._room, self._unreceipted = _WINDOW_BYTES, 0
        self._unread = bytearray()

    def open(self, number: int | None = None) -> Channel:
        """The host numbers each channel, and the guest opens its end with that number."""
        channel = Channel(self, number or next(self._numbers))
        self.channels[channel.number] = channel
        return channel

    def send(self, number: int, verb: str, payload: bytes = b"") -> None:
        rest = memoryview(_HEADER.pack(number, verb.encode(), len(payload)) + payload)
        with self._writing, suppress(OSError):  # `deliver` notices that the other end has gone.
            while not self._in_guest and len(rest) > self._room:
                write_all(self._descriptor, rest[: self._room])
                rest, self._room = rest[self._room :], self._receipts.get()
            write_all(self._descriptor, rest)
            self._room -= len(rest)

    def deliver(self, on_control: Callable[[Message], None]) -> None:
        """Sort arriving messages into their channels, until the line closes."""
        with suppress(ConnectionError, EOFError):
            while True:
                number, verb, size = _HEADER.unpack(self._read(_HEADER.size))
                message = Message(verb.rstrip(b"\0").decode(), self._read(size))
                if number == CONTROL and message.verb == "receipt":
                    self._receipts.put(int(message.payload))
                elif number == CONTROL:
                    on_control(message)
                elif channel := self.channels.get(number):
                    channel.arrived.put(message)
        self._receipts.put(sys.maxsize)

    def _read(self, size: int) -> bytes:
        while len(self._unread) < size:
            if not (more := os.read(self._descriptor, 1 << 16)):
                raise EOFError
            self._unread += more
            self._unreceipted += len(more)
            if self._in_guest and self._unreceipted >= _WINDOW_BYTES // 2:
                self.send(CONTROL, "receipt", str(self._unreceipted).encode())
                self._unreceipted = 0
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data


def in_background(work: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def ready(events: Mapping[int, int], milliseconds: int | None = None) -> set[int]:
    waiting = select.poll()
    for descriptor, event in events.items():
        waiting.register(descriptor, event)
    return {descriptor for descriptor, _ in waiting.poll(milliseconds)}


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            ready({descriptor: select.POLLOUT})
