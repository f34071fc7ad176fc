"""Copying a command's standard streams over channels, because descriptors cannot be passed into a guest.

The receiver answers each chunk with the number of bytes that were taken. So a slow reader holds up only its own
stream, and input that a command does not read stays where it was, for the next command.
"""

import fcntl
import os
import select
import socket
import stat
import sys
import termios
import threading
from contextlib import suppress

from ...backends.linux import peek_at_pipe
from .line import Channel, in_background, ready, write_all

PAGE_BYTES = 4096
_CHUNK_BYTES = 1 << 16
_MOST_BUFFERED = 1 << 17  # More than a pipe or a terminal holds.


class _Copier:
    """A thread that owns a descriptor and a channel, until the stream ends."""

    def __init__(self, descriptor: int, channel: Channel, *, is_input: bool) -> None:
        self._descriptor, self._channel, self._is_input = descriptor, channel, is_input
        self._stopped, self._stop = socket.socketpair()

    def _close(self) -> None:
        os.close(self._descriptor)
        self._channel.close()
        self._stopped.close()
        self._stop.close()

    def _await(self, event: int) -> bool:
        """Return False if the stream was stopped first."""
        return self._stopped.fileno() not in ready({self._descriptor: event, self._stopped.fileno(): select.POLLIN})


class Sender(_Copier):
    def __init__(self, source: int, channel: Channel, *, is_input: bool = False) -> None:
        super().__init__(source, channel, is_input=is_input)
        self._kind = stat.S_IFMT(os.fstat(source).st_mode)
        self._copying, self._ended = threading.Lock(), False
        in_background(self._run)

    def flush(self) -> None:
        """Return once all that the source holds now has been written at the other end."""
        with self._copying:
            left = _MOST_BUFFERED
            while left > 0 and (copied := self._copy()):
                left -= copied

    def stop(self) -> None:
        """Return once nothing more will be taken from the source."""
        self._stop.close()
        with self._copying:
            self._ended = True

    def _run(self) -> None:
        while not self._ended and self._await(select.POLLIN):
            with self._copying:
                self._copy()
        with self._copying:
            self._ended = True
        self._channel.send("end")
        self._close()

    def _copy(self) -> int:
        if self._ended or not ready({self._descriptor: select.POLLIN}, 0):
            return 0
        peeks, chunk = self._is_input and self._kind in (stat.S_IFREG, stat.S_IFIFO), b""
        with suppress(OSError):  # A terminal that has no user left, or an input that was opened for writing.
            chunk = self._peek() if peeks else os.read(self._descriptor, PAGE_BYTES if self._is_input else _CHUNK_BYTES)
        if chunk:
            self._channel.send("data", chunk)
        taken = self._taken() if chunk else 0
        if peeks and taken:
            os.read(self._descriptor, taken)
        self._ended = not chunk or taken < len(chunk)
        return taken

    def _taken(self) -> int:
        answer = self._channel.arrived.get()
        return int(answer.payload) if answer.verb == "taken" else 0

    def _peek(self) -> bytes:
        if self._kind == stat.S_IFIFO:
            return peek_at_pipe(self._descriptor, PAGE_BYTES)
        return os.pread(self._descriptor, PAGE_BYTES, os.lseek(self._descriptor, 0, os.SEEK_CUR))


class Receiver(_Copier):
    def __init__(self, target: int, channel: Channel, *, is_input: bool = False) -> None:
        """As an input, `target` is a terminal, or a pipe of one page, which can be written again only when empty."""
        super().__init__(target, channel, is_input=is_input)
        in_background(self._run)

    def stop(self) -> None:
        """The command has ended, so do not wait for it to read."""
        self._stop.close()

    def _run(self) -> None:
        while (message := self._channel.arrived.get()).verb == "data":
            taken = 0
            with suppress(OSError):
                taken = self._write(message.payload)
            self._channel.send("taken", str(taken).encode())
        self._close()

    def _write(self, chunk: bytes) -> int:
        if not self._is_input:
            write_all(self._descriptor, chunk)
            return len(chunk)
        rest = chunk
        while rest and self._await(select.POLLOUT):
            with suppress(BlockingIOError):
                rest = rest[os.write(self._descriptor, rest) :]
        if rest or os.isatty(self._descriptor):
            return len(chunk) - len(rest)
        self._await(select.POLLOUT)
        return len(chunk) - int.from_bytes(fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
