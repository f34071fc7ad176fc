"""What /proc and a socket say about a process."""

import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

_CREDENTIALS = struct.Struct("=iII")


def peer_process(connection: socket.socket) -> int:
    """The process that listens at the other end of a Unix socket."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(credentials)[0])


def threads(process: int) -> list[str]:
    """The /proc folder of each; none once the process has gone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return [entry.path for entry in os.scandir(f"/proc/{process}/task")]
    return []


def is_waiting(thread: str) -> bool:
    """Whether it sleeps until something happens, or has ended. One that is starved of the processor does not."""
    with suppress(FileNotFoundError, ProcessLookupError), open(f"{thread}/stat", "rb", buffering=0) as status:  # noqa: PTH123
        return status.read(128).rpartition(b") ")[2][:1] in b"SZX"
    return True


def children(process: int) -> list[int]:
    with suppress(FileNotFoundError, ProcessLookupError):
        return [int(child) for child in Path(f"/proc/{process}/task/{process}/children").read_text().split()]
    return []
