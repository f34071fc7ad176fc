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
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from ..analysis.frr.releases import mixed_releases
from ..backends import create_backend, features
from ..backends.base import Backend, Recabling, require_all
from ..backends.capacity import guest_shortages, shortages
from ..backends.first_routes import starts_together
from ..backends.guest.boot import on_one_processor
from ..backends.guest.choice import UML, Guest, choose_guest
from ..backends.guest.system import use_legacy_iptables
from ..common.forks import allow_forks
from ..common.progress import Count, Progress
from ..common.text import listed
from ..model.errors import FabriclabError
from . import protocol
from .folder import LabFolder
from .frr.updates import UpdateTap
from .physical.layer import PhysicalLayer
from .protocol import Launch
from .recorder import StepRecorder
from .server import ENDING_SIGNALS, Server, describe_failure, end_supervisor


class _KernelLacks(Exception):
    """The lab's scripts asked for something that this kernel lacks. The arguments are all that the lab needs."""


def _supervise(owner: socket.socket, launch: Launch) -> None:
    backend = create_backend(replace(launch.options, together=starts_together(launch.lab)))
    with ExitStack() as cleanup:
        with _explaining_folder(launch):
            folder = LabFolder.claim(Path(launch.folder))
            cleanup.callback(folder.remove)
            listener = folder.listen()

        def isolate() -> None:
            backend.isolate()
            cleanup.callback(backend.stop)
            cleanup.callback(_ignore_ending_signals)
            for number in ENDING_SIGNALS:
                signal.signal(number, _end)

        def announce_ready() -> None:
            with _explaining_folder(launch):
                folder.mark_ready()
            protocol.send(owner, "result")

        needs = {*launch.options.needs, *features.needs_of(launch.lab.topology)}
        encrypted = any(link.macsec for link in launch.lab.intent.fabric.links)
        if not launch.guest and (guest := choose_guest(launch.options, needs, encrypted=encrypted)):
            require_all(guest_shortages(launch.lab))
            with _explaining_folder(launch):
                folder.mark_guest()
            if guest.name == UML:
                cleanup.enter_context(on_one_processor())
            isolate()
            _relay(owner, launch, guest, listener, needs, announce_ready)
            return
        if launch.guest and not launch.guest.has(features.NFTABLES):
            use_legacy_iptables(launch.options)
        if not launch.options.attach:
            require_all(shortages(launch.lab, in_own_group=launch.options.name == "netns"))
        server, physical = Server(listener), PhysicalLayer(launch.lab.intent.fabric)
        isolate()
        server.start_accepting()
        _end_with(owner)
        recorder = _start_lab(partial(_tell, owner), launch, backend, physical, needs)
        if launch.options.attach:
            cleanup.callback(recorder.undo_everything)
        server.open(recorder)
        announce_ready()
        server.perform_steps()


def _start_lab(
    progress: Progress, launch: Launch, backend: Backend, physical: PhysicalLayer, needs: set[str]
) -> StepRecorder:
    tap = UpdateTap(launch.lab)

    def cabled(networks: Mapping[str, int]) -> None:
        physical.build(networks)
        tap.open(networks)

    def require_features() -> None:
        new = backend.features_asked_for() - needs
        needs.update(new)
        if missing := features.lacking(new):
            progress(f"the lab's scripts need {listed(missing)}, which this kernel lacks")
            raise _KernelLacks(*sorted(needs))

    try:
        nodes = backend.start(launch.lab.topology, progress, cabled)
        if setup := launch.lab.topology.setup:
            require_features()
            progress(f"running {setup.script}")
            problems = backend.run_setup(launch.lab.topology)
            launch = launch._replace(lab=replace(launch.lab, notes=(*launch.lab.notes, *problems)))
    except FabriclabError:
        require_features()
        raise
    require_features()
    progress("waiting for the lab to settle")
    recabling = backend if isinstance(backend, Recabling) else None
    recorder = StepRecorder(
        launch.lab, nodes, launch.options, backend.versions(), physical, tap, backend.frr, recabling
    )
    require_features()  # A script may have gone on in the background.
    environment = replace(recorder.recording.environment, frr=backend.frr())
    if mixed := mixed_releases(environment.frr):
        environment = replace(environment, versions=environment.versions | {"frr": mixed})
    if launch.guest:
        environment = replace(environment, guest=launch.guest.name, needs=tuple(sorted(needs)))
    recorder.recording = replace(recorder.recording, environment=environment)
    return recorder


def _relay(
    owner: socket.socket,
    launch: Launch,
    guest: Guest,
    listener: socket.socket,
    needs: set[str],
    announce_ready: Callable[[], None],
) -> None:
    from .relay.host import Relay

    _end_with(owner)
    reason = f", because this kernel lacks {listed(missing)}" if (missing := features.lacking(needs)) else ""
    _tell(owner, f"booting a guest kernel, {guest.name}{reason}")
    relay = Relay(guest, launch, listener, end_supervisor)
    answer = relay.start_lab(owner)
    if answer.verb == "result":
        announce_ready()
        relay.wait()
    else:
        protocol.send(owner, *answer)


def _tell(owner: socket.socket, update: str | Count) -> None:
    protocol.send(owner, "progress", json.dumps(update).encode())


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


def _end_with(owner: socket.socket) -> None:
    def watch() -> None:
        if protocol.receive(owner) is None:  # The only other thing that an owner says is "detach".
            end_supervisor()

    threading.Thread(target=watch, daemon=True).start()


def _end(*_: object) -> None:
    _ignore_ending_signals()
    raise SystemExit


def _ignore_ending_signals() -> None:
    """Nothing may cut the clean-up short."""
    for number in ENDING_SIGNALS:
        signal.signal(number, lambda *_: None)


def main(channel: int, folder: str | None = None) -> None:
    """A guest has a `folder` of its own for the lab."""
    gc.set_threshold(100_000)  # Tables have no cycles, and looking for some took a third of a snapshot's time.
    allow_forks()
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
        resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
    owner = socket.socket(fileno=channel)
    owner.set_inheritable(False)
    try:
        import_module("..backends.netns.backend", __package__)  # The owner is still reading the lab.
        if frame := protocol.receive(owner):
            launch: Launch = protocol.unpack(frame.payload)
            _supervise(owner, launch._replace(folder=folder or launch.folder))
    except SystemExit:
        pass
    except _KernelLacks as needs:
        with suppress(OSError):
            protocol.send(owner, "needs", json.dumps(needs.args).encode())
    except Exception as error:
        traceback.print_exc()
        with suppress(OSError):
            protocol.send(owner, *describe_failure(error))
    os._exit(0)  # Threads may be waiting for commands that end only with this process.


if __name__ == "__main__":
    main(int(sys.argv[1]))
