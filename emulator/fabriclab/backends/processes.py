"""Running a command with a time limit, and inspecting or signalling processes through /proc."""

import os
import select
import signal
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from . import linux

_MOST_OUTPUT = 16 * 2**20
_THREAD_COUNT = 17  # Its place in /proc/PID/stat, after the name.

_CREDENTIALS = struct.Struct("=iII")


def run(command: Sequence[str], seconds: float) -> tuple[int, str]:
    """Return the exit status and the merged output. Kill the command and raise TimeoutError if it is too slow."""
    # Not a pipe, which would stay open in a child that the command leaves running.
    with _bounded_file() as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        _finish(process, seconds)
        return process.returncode, _written(output).decode(errors="replace")


class Finished(NamedTuple):
    status: int | None
    """None if the command was left running."""
    stdout: bytes = b""
    stderr: bytes = b""


def capture(
    command: Sequence[str], seconds: float, stdin: bytes = b"", may_stay: Callable[[bytes], bool] | None = None
) -> Finished:
    """Like `run`, with an input and with the two outputs apart.

    With `may_stay` the command is never killed. It is left running once that accepts its stderr, or the time is up.
    """
    with _bounded_file() as stdout, _bounded_file() as stderr, os.fdopen(linux.memory_file("input"), "w+b") as given:
        given.write(stdin)
        given.seek(0)
        process = subprocess.Popen(command, stdin=given, stdout=stdout, stderr=stderr, start_new_session=True)
        if may_stay:
            becomes_true(lambda: process.poll() is not None or may_stay(_written(stderr)), seconds)
            threading.Thread(target=process.wait, daemon=True).start()
        else:
            _finish(process, seconds)
        return Finished(process.returncode, _written(stdout), _written(stderr))


def _written(file: BinaryIO) -> bytes:
    return os.pread(file.fileno(), file.tell(), 0)


def _finish(process: subprocess.Popen[bytes], seconds: float) -> None:
    try:
        _await_exit(process.pid, seconds)
    except BaseException:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    finally:
        process.wait()


def _bounded_file() -> BinaryIO:
    """An output file in memory. Its size is limited, so a command that prints for ever gets an error."""
    descriptor = linux.memory_file("output")
    os.ftruncate(descriptor, _MOST_OUTPUT)
    linux.forbid_growth(descriptor)
    return os.fdopen(descriptor, "rb", buffering=0)


def _await_exit(pid: int, seconds: float) -> None:
    ended = linux.open_process(pid)
    try:
        waiting = select.poll()
        waiting.register(ended, select.POLLIN)
        if not waiting.poll(seconds * 1000):
            raise TimeoutError
    finally:
        os.close(ended)


def becomes_true(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def read_start(path: str) -> bytes:
    """Read the first 1 KiB of a file. Settling reads thousands in a round, and `open` is several times slower."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(descriptor, 1024)
    finally:
        os.close(descriptor)


def is_running(process: Path | str) -> bool:
    """Whether any thread of the process is alive. Its sockets stay open until the last thread ends."""
    try:
        fields = read_start(f"{process}/stat").rpartition(b")")[2].split()
    except OSError:
        return False
    return fields[0] not in b"ZX" or int(fields[_THREAD_COUNT]) > 1


def send_signal(process: Path, number: signal.Signals) -> None:
    with suppress(FileNotFoundError, ProcessLookupError):
        descriptor = os.open(process, os.O_RDONLY)
        try:
            linux.signal_process(descriptor, number)
        finally:
            os.close(descriptor)


def peer_process(connection: socket.socket) -> int:
    """The process that listens at the other end of a Unix socket."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(credentials)[0])


def threads(process: int) -> list[str]:
    """The /proc folder of each thread, or an empty list if the process has gone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return [entry.path for entry in os.scandir(f"/proc/{process}/task")]
    return []


def is_waiting(thread: str) -> bool:
    """Whether a thread is asleep or has ended. A thread that is queueing for a processor is neither."""
    try:
        return read_start(f"{thread}/stat").rpartition(b") ")[2][:1] in b"SZX"
    except (FileNotFoundError, ProcessLookupError):
        return True


def children(process: int) -> list[int]:
    with suppress(FileNotFoundError, ProcessLookupError):
        return [int(child) for child in Path(f"/proc/{process}/task/{process}/children").read_text().split()]
    return []
