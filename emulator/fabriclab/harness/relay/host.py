"""The process that stands in for a supervisor on the machine, while the real one runs in a guest kernel."""

import os
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from ...backends.capacity import guest_memory
from ...backends.guest.boot import boot
from ...backends.guest.choice import Guest, program
from ...backends.linux import memory_file
from ...model.errors import FabriclabError
from .. import protocol
from .connections import forward_from_host
from .line import Line, Message, in_background

_BOOT_S = 600
_CONSOLE_LINES = 15


class Relay:
    def __init__(self, guest: Guest, launch: protocol.Launch, listener: socket.socket, end: Callable[[], None]) -> None:
        """Boot the guest. Call this inside the lab's namespaces. `end` is called if a client destroys the lab."""
        self._guest, self._listener, self._end = guest, listener, end
        self._memory = guest_memory(launch.lab)
        self._console = os.fdopen(memory_file("console"), "w+b")
        init = f"{__package__.rpartition('.')[0]}.guest_init"
        command = [sys.executable, "-P", "-m", init, str(program("modprobe")), str(guest.modules)]
        request = protocol.pack(launch._replace(guest=guest))
        self._socket = boot(guest, self._memory, command, request, self._console)
        self._line = Line(self._socket.fileno(), in_guest=False)
        self._starting = self._line.open()
        self._up, self._started, self._ended = threading.Event(), threading.Event(), threading.Event()
        self._clients: set[threading.Thread] = set()
        in_background(self._deliver)
        in_background(self._accept)

    def start_lab(self, owner: socket.socket) -> Message:
        """Pass on the supervisor's progress, and return its answer to the launch."""
        if not self._up.wait(_BOOT_S):
            raise FabriclabError(f"{self._guest.name} did not boot within {_BOOT_S} s\n{self._last_words()}".strip())
        while (message := self._starting.arrived.get()).verb == "progress":
            protocol.send(owner, *message)
        self._started.set()
        return message

    def wait(self) -> None:
        """Until the guest has ended, and waiting clients have been told why."""
        while not self._ended.wait(1):  # An endless wait would sleep through a signal that came just before it.
            pass
        for client in list(self._clients):
            client.join(1)

    def _deliver(self) -> None:
        self._line.deliver(lambda _: self._up.set())
        failure = Message("error", self._why_ended().encode())
        for channel in list(self._line.channels.values()):
            channel.arrived.put(failure)
        self._up.set()
        self._ended.set()

    def _accept(self) -> None:
        while True:
            in_background(self._serve, self._listener.accept()[0])

    def _serve(self, client: socket.socket) -> None:
        with client:
            if (request := protocol.receive(client)) is None:
                return
            if request.verb == "destroy":
                self._end()
                return
            self._started.wait()
            self._clients.add(threading.current_thread())
            with suppress(OSError):
                forward_from_host(self._line, client, request)
            self._clients.discard(threading.current_thread())

    def _why_ended(self) -> str:
        if "Out of memory" in self._last_words(None):
            return (
                f"the lab needs more than the {self._memory / 2**30:.1f} GiB of memory that its guest kernel got; "
                "set FABRICLAB_GUEST_GIB to a larger number"
            )
        return f"the guest kernel, {self._guest.name}, ended early\n{self._last_words()}".strip()

    def _last_words(self, lines: int | None = _CONSOLE_LINES) -> str:
        console = self._console.fileno()
        text = os.pread(console, os.fstat(console).st_size, 0).decode(errors="replace")
        said = text.partition("Kernel panic - not syncing: Attempted to kill init")[0].splitlines()
        return "\n".join(said[-lines:] if lines else said)
