"""The process that owns one lab: its namespaces, its observers and its faults.

`SupervisorClient.start` executes it afresh, with one argument: the descriptor of a channel to its owner.
"""

import gc
import json
import os
import resource
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from ..backends import create_backend
from ..backends.base import require_all
from ..backends.capacity import shortages
from ..common.progress import Count
from ..model.errors import FabriclabError
from . import protocol
from .folder import LabFolder
from .frr.updates import UpdateTap
from .physical.layer import PhysicalLayer
from .protocol import Launch
from .recorder import StepRecorder
from .server import ENDING_SIGNALS, Server, describe_failure, end_supervisor


def _supervise(owner: socket.socket, launch: Launch) -> None:
    backend = create_backend(launch.options)
    with ExitStack() as cleanup:
        with _explaining_folder(launch):
            folder = LabFolder.claim(Path(launch.folder))
            cleanup.callback(folder.remove)
            server = Server(folder.listen())
        if not launch.options.attach:
            require_all(shortages(launch.lab, in_own_group=launch.options.name == "netns"))
        physical = PhysicalLayer(launch.lab.intent.fabric)
        backend.isolate()
        cleanup.callback(backend.stop)
        cleanup.callback(_ignore_ending_signals)
        for number in ENDING_SIGNALS:
            signal.signal(number, _end)
        server.start_accepting()
        threading.Thread(target=_end_with_owner, args=[owner], daemon=True).start()

        def progress(update: str | Count) -> None:
            protocol.send(owner, "progress", json.dumps(update).encode())

        tap = UpdateTap(launch.lab)

        def cabled(networks: Mapping[str, int]) -> None:
            physical.build(networks)
            tap.open(networks)

        nodes = backend.start(launch.lab.topology, progress, cabled)
        progress("waiting for the lab to settle")
        recorder = StepRecorder(launch.lab, nodes, launch.options, backend.versions(), physical, tap)
        environment = replace(recorder.recording.environment, frr=backend.frr())
        recorder.recording = replace(recorder.recording, environment=environment)
        if launch.options.attach:
            cleanup.callback(recorder.undo_everything)
        server.open(recorder)
        with _explaining_folder(launch):
            folder.mark_ready()
        protocol.send(owner, "result")
        server.perform_steps()


@contextmanager
def _explaining_folder(launch: Launch) -> Iterator[None]:
    try:
        yield
    except BlockingIOError:
        raise FabriclabError(
            f"a lab called {launch.deploy_as!r} is already deployed; destroy it, or give this one another name"
        ) from None
    except OSError as error:
        raise FabriclabError(
            f"cannot use {launch.folder} as the lab's folder: {error.strerror or error}; TMPDIR can name another place"
        ) from None


def _end_with_owner(owner: socket.socket) -> None:
    if protocol.receive(owner) is None:  # The only other thing that an owner says is "detach".
        end_supervisor()


def _end(*_: object) -> None:
    _ignore_ending_signals()
    raise SystemExit


def _ignore_ending_signals() -> None:
    """Nothing may cut the clean-up short."""
    for number in ENDING_SIGNALS:
        signal.signal(number, lambda *_: None)


def main(channel: int) -> None:
    gc.set_threshold(100_000)  # Tables have no cycles, and looking for some took a third of a snapshot's time.
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
        resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
    owner = socket.socket(fileno=channel)
    owner.set_inheritable(False)
    try:
        import_module("..backends.netns.backend", __package__)  # The owner is still reading the lab.
        if frame := protocol.receive(owner):
            _supervise(owner, protocol.unpack(frame.payload))
    except SystemExit:
        pass
    except Exception as error:
        traceback.print_exc()
        with suppress(OSError):
            protocol.send(owner, *describe_failure(error))
    os._exit(0)  # Threads may be waiting for commands that end only with this process.


if __name__ == "__main__":
    main(int(sys.argv[1]))
