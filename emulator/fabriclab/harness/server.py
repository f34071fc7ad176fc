"""Answering a supervisor's clients. Steps run one at a time in the main thread; nothing else waits for them.

Records and errors lose their secrets here.
"""

import gc
import json
import os
import queue
import signal
import socket
import threading
import traceback
from concurrent.futures import Future
from contextlib import suppress

from ..analysis.inventory import inventory_of
from ..analysis.redaction import Redactor
from ..model.errors import FabriclabError, InputError
from ..model.recording import StepRecord
from ..model.scenario import StepSpec
from . import wire
from .commands import run_command, start_tool
from .running import RunningLab

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def end_supervisor() -> None:
    """From any thread. A signal reaches the main thread even in the middle of a step."""
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def describe_failure(error: Exception) -> tuple[str, bytes]:
    if isinstance(error, FabriclabError):
        return "bad-input" if isinstance(error, InputError) else "error", str(error).encode(errors="replace")
    return "error", f"the lab's supervisor failed:\n{''.join(traceback.format_exception(error))}".encode(
        errors="replace"
    )


class Server:
    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._running: Future[RunningLab] = Future()
        self._steps: queue.SimpleQueue[tuple[StepSpec, Future[StepRecord]]] = queue.SimpleQueue()
        self._redactor = Redactor()

    def start_accepting(self) -> None:
        """A lab that is still starting can already be destroyed."""
        threading.Thread(target=self._accept, daemon=True).start()

    def open(self, running: RunningLab) -> None:
        self._redactor = Redactor(running.lab)
        self._running.set_result(running)

    def perform_steps(self) -> None:
        gc.freeze()  # Modules and the baseline stay for good, so the collections below need not look at them.
        while True:
            step, outcome = self._steps.get()
            try:
                self._redactor.expect(step)
                outcome.set_result(self._redactor.record(self._running.result().perform(step)))
            except Exception as error:
                outcome.set_exception(error)
            gc.collect()  # Under the supervisor's high threshold, a small lab would grow for thousands of steps.

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection:
            if (request := wire.receive(connection)) is None:
                return
            try:
                reply = "result", self._answer(request, connection)
            except Exception as error:
                verb, message = describe_failure(error)
                reply = verb, self._redactor.message(message.decode()).encode()
            for descriptor in request.descriptors:
                os.close(descriptor)
            with suppress(OSError):
                wire.send(connection, *reply)

    def _answer(self, request: wire.Frame, connection: socket.socket) -> bytes:
        if request.verb == "destroy":
            end_supervisor()
            return b""
        running = self._running.result()
        match request.verb:
            case "lab":
                return wire.pack(running.lab)
            case "recording":
                return wire.pack(self._redactor.recording(running.recording))
            case "inventory":
                return wire.pack(inventory_of(running.recording, self._redactor.record(running.latest)))
            case "snapshot":
                return wire.pack(running.latest.snapshot)
            case "perform":
                outcome: Future[StepRecord] = Future()
                self._steps.put((wire.unpack(request.payload), outcome))
                return wire.pack(outcome.result())
            case "exec":
                node, *words = json.loads(request.payload)
                return str(run_command(running.command(node, words), request.descriptors, connection)).encode()
            case "tool":
                start_tool(json.loads(request.payload), request.descriptors, running.networks, running.physical.wires())
                return b""
        raise ValueError(f"unknown request {request.verb!r}")
