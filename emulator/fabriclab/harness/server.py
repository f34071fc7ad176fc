"""Answering a supervisor's clients. Secrets are removed from records and errors here.

Steps run one at a time in the main thread. Other requests, such as `exec`, do not wait for them.
"""

import gc
import json
import os
import queue
import select
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress

from ..analysis.inventory import inventory_of
from ..analysis.redaction import Redactor
from ..backends.linux import open_process
from ..backends.processes import children
from ..common.forks import no_forks
from ..model.errors import FabriclabError, InputError
from ..model.recording import StepRecord
from ..model.scenario import StepSpec
from . import protocol
from .recorder import StepRecorder

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_STEP_QUEUED = 0  # No signal has this number.


def end_supervisor() -> None:
    """End the supervisor from any thread. A signal reaches the main thread even in the middle of a step."""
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
        self._recorder: Future[StepRecorder] = Future()
        self._steps: queue.SimpleQueue[tuple[StepSpec, Future[StepRecord]]] = queue.SimpleQueue()
        self._woken, self._wake = os.pipe()
        self._redactor = Redactor()

    def start_accepting(self) -> None:
        """Accept clients already, so that a lab that is still starting can be destroyed."""
        # A handler's exception is lost inside a finaliser, and a wait sleeps through a signal that came just
        # before it. The pipe remembers the signal in both cases.
        os.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake)
        threading.Thread(target=self._accept, daemon=True).start()

    def open(self, recorder: StepRecorder) -> None:
        self._redactor = Redactor(recorder.lab)
        self._recorder.set_result(recorder)

    def perform_steps(self) -> None:
        """Until the supervisor is told to end."""
        gc.freeze()  # Modules and the baseline stay for good, so the collections below need not look at them.
        while (event := os.read(self._woken, 1)[0]) not in ENDING_SIGNALS:
            if event != _STEP_QUEUED:
                continue
            step, outcome = self._steps.get()
            try:
                self._redactor.expect(step)
                outcome.set_result(self._redactor.record(self._recorder.result().perform(step)))
            except Exception as error:
                outcome.set_exception(error)
            gc.collect()  # The supervisor's threshold is so high that garbage would pile up for thousands of steps.

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection:
            if (request := protocol.receive(connection)) is None:
                return
            try:
                reply = "result", self._answer(request, connection)
            except Exception as error:
                verb, message = describe_failure(error)
                reply = verb, self._redactor.message(message.decode()).encode()
            for descriptor in request.descriptors:
                os.close(descriptor)
            with suppress(OSError):
                protocol.send(connection, *reply)

    def _answer(self, request: protocol.Frame, connection: socket.socket) -> bytes:
        if request.verb == "destroy":
            end_supervisor()
            return b""
        recorder = self._recorder.result()
        match request.verb:
            case "lab":
                return protocol.pack(recorder.lab)
            case "recording":
                with no_forks:
                    return protocol.pack(self._redactor.recording(recorder.recording))
            case "inventory":
                with no_forks:
                    return protocol.pack(inventory_of(recorder.recording, self._redactor.record(recorder.latest)))
            case "snapshot":
                return protocol.pack(recorder.latest.snapshot)
            case "perform":
                outcome: Future[StepRecord] = Future()
                self._steps.put((protocol.unpack(request.payload), outcome))
                os.write(self._wake, bytes([_STEP_QUEUED]))
                return protocol.pack(outcome.result())
            case "exec":
                node, *words = json.loads(request.payload)
                return str(run_command(recorder.command(node, words), request.descriptors, connection)).encode()
            case "tool":
                start_tool(
                    json.loads(request.payload), request.descriptors, recorder.networks, recorder.physical.wires()
                )
                return b""
        raise ValueError(f"unknown request {request.verb!r}")


def run_command(command: Sequence[str], streams: Sequence[int], client: socket.socket) -> int:
    """Run a command on the client's own standard streams, and return its status as a shell would.

    The command gets the signals that the client forwards, and is killed if the client goes.
    """
    stdin, stdout, stderr = streams
    with subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True) as process:
        ended = open_process(process.pid)
        waiting = select.poll()
        for source in (ended, client):
            waiting.register(source, select.POLLIN)
        while ended not in dict(waiting.poll()):
            if (frame := protocol.receive(client)) is None:
                os.killpg(process.pid, signal.SIGKILL)
                break
            _signal_command(process.pid, int(frame.payload))
        os.close(ended)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _signal_command(wrapper: int, number: int) -> None:
    """Signal a command and its descendants. The wrapper that entered the node is spared, as the command needs it."""
    family = children(wrapper) or [wrapper]
    for process in family:
        family += children(process)
        with suppress(ProcessLookupError):
            os.kill(process, number)


def start_tool(
    arguments: Sequence[str], streams: Sequence[int], networks: Mapping[str, int], wires: Mapping[str, tuple[int, str]]
) -> None:
    stdin, stdout, stderr = streams
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", *arguments],
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=[*networks.values(), *{network for network, _ in wires.values()}],
        env=os.environ | {"FABRICLAB_NETWORKS": json.dumps(networks), "FABRICLAB_WIRES": json.dumps(wires)},
    )
    threading.Thread(target=process.wait, daemon=True).start()
