"""A program that timestamps netlink events, which carry no time of their own.

It is a separate process and parses nothing, so that no other work can delay it. Its arguments are the milliseconds
between two looks, the descriptor of a file to append frames to, and those of the sockets. It answers each byte on its
standard input once all earlier events are in the file.
"""

import errno
import os
import select
import struct
import sys
import time

FRAME = struct.Struct("=iqqI")
"""The socket, the timestamp, the earliest possible time of the event, and its length (0 for an overflow)."""

_DATAGRAM_BYTES = 1 << 16


def _drain(source: int, earliest: int, frames: list[bytes]) -> None:
    while True:
        try:
            datagram = os.read(source, _DATAGRAM_BYTES)
        except BlockingIOError:
            return
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            datagram = b""
        frames.append(FRAME.pack(source, time.monotonic_ns(), earliest, len(datagram)) + datagram)


def main(tick_ms: int, output: int, *sources: int) -> None:
    poller = select.epoll()
    for source in (0, *sources):
        poller.register(source, select.EPOLLIN)
    all_empty = time.monotonic_ns()
    with os.fdopen(output, "ab") as file:
        while True:
            # Whatever the next poll finds was not there when this one began, which bounds its lateness.
            began = time.monotonic_ns()
            ready = {source for source, _ in poller.poll(tick_ms / 1000, len(sources) + 1)}
            frames: list[bytes] = []
            for source in ready - {0}:
                _drain(source, all_empty, frames)
            file.writelines(frames)
            all_empty = began
            if 0 in ready:
                file.flush()
                if not os.read(0, 1):
                    return
                os.write(1, b".")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
