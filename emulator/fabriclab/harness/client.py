"""The supervisor's client, through which commands use a running lab.

Heavy modules are imported only where they are needed, so that `fabriclab exec` starts quickly.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Self, cast

from ..backends.linux import memory_file
from ..backends.processes import peer_process
from ..common.progress import Count, Progress
from ..model.errors import FabriclabError, InputError
from . import folder, protocol
from .folder import LabFolder, State

if TYPE_CHECKING:
    from ..analysis.inventory import Inventory
    from ..backends.base import BackendOptions
    from ..model.lab import LabSpec
    from ..model.recording import Recording, Snapshot, StepRecord
    from ..model.scenario import StepSpec

_FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)
_SHUTDOWN_S = 60
_POLL_S = 0.01
_COMMANDS_AT_ONCE = 32

Ran = subprocess.CompletedProcess[str]

_early: list[_SupervisorProcess] = []


class Lifeline:
    """Lets another thread end a private lab at once, also while it starts. Its own thread then gets an error."""

    def __init__(self) -> None:
        self._supervisor: _SupervisorProcess | None = None
        self._is_cut = False

    def cut(self) -> None:
        self._is_cut = True
        if self._supervisor:
            self._supervisor.hang_up()

    def tie(self, supervisor: _SupervisorProcess) -> _SupervisorProcess:
        self._supervisor = supervisor
        if self._is_cut:
            supervisor.hang_up()
        return supervisor


class SupervisorClient:
    """A connection to one lab. Leaving its `with` block destroys a private lab, and leaves a deployed one running."""

    def __init__(self, path: Path, supervisor: _SupervisorProcess | None = None) -> None:
        self._path = path
        self._supervisor = supervisor

    @classmethod
    def start(
        cls,
        lab: LabSpec,
        options: BackendOptions,
        *,
        deploy_as: str | None = None,
        progress: Progress = lambda _: None,
        lifeline: Lifeline | None = None,
    ) -> Self:
        """Return once the baseline has settled, or its deadline has passed.

        With `deploy_as` the lab has that name and outlives its owner. Otherwise it is a private copy.
        """
        path = folder.private_path() if deploy_as is None else folder.deployed_path(deploy_as)
        lifeline, is_first = lifeline or Lifeline(), threading.current_thread() is threading.main_thread()
        supervisor = lifeline.tie(_early.pop() if _early and is_first else _SupervisorProcess())
        try:
            from dataclasses import replace

            from ..backends.containerlab.deployment import remove_abandoned_labs
            from ..backends.images.cache import pulled_images

            _remove_abandoned_folders()
            remove_abandoned_labs()
            if options.name == "netns" and not options.frr:
                options = replace(options, images=pulled_images(lab.topology))
            while needs := supervisor.launch(protocol.Launch(lab, options, str(path), deploy_as), progress):
                supervisor.end()
                options, supervisor = replace(options, needs=needs), lifeline.tie(_SupervisorProcess())
        except BaseException as error:
            supervisor.end()
            _remove_if_stale(path)
            if isinstance(error, FabriclabError):
                from ..analysis.redaction import Redactor

                error.args = (Redactor(lab).message(str(error)),)
            raise
        if deploy_as is None:
            return cls(path, supervisor)
        supervisor.detach()
        return cls(path)

    @classmethod
    def attach(cls, name: str) -> Self:
        state = _state(folder.deployed_path(name))
        if state is None:
            raise InputError(_not_deployed(name))
        if state == "stale":
            raise FabriclabError(f"the lab {name!r} is stale: its supervisor has died; destroy it, or deploy it again")
        if state == "starting":
            raise FabriclabError(f"the lab {name!r} is still starting; wait for its deploy to return, or destroy it")
        with suppress(FileNotFoundError), LabFolder(folder.deployed_path(name)) as lab_folder:
            if not lab_folder.is_of_this_version():
                raise FabriclabError(f"another version of fabriclab deployed {name!r}; destroy it, and deploy it again")
        return cls(folder.deployed_path(name))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._supervisor:
            self.destroy()

    def lab(self) -> LabSpec:
        return cast("LabSpec", self._fetch("lab"))

    def recording(self) -> Recording:
        """The header and the baseline, with no scenarios and no digests of the inputs."""
        return cast("Recording", self._fetch("recording"))

    def inventory(self) -> Inventory:
        """The lab's inventory after the last step."""
        return cast("Inventory", self._fetch("inventory"))

    def unredacted_snapshot(self) -> Snapshot:
        """The last snapshot with its secrets, to tell exactly which configs are in force. Never show or store it."""
        return cast("Snapshot", self._fetch("snapshot"))

    def perform(self, step: StepSpec) -> StepRecord:
        """Act, wait until the lab has settled, and take a snapshot. Steps run one at a time."""
        return cast("StepRecord", self._fetch("perform", protocol.pack(step)))

    def exec(self, node: str, words: Sequence[str]) -> int:
        """Run a command on the caller's own standard streams, and return its status as a shell would."""
        with self._connect() as connection, _forwarding_signals([connection]), ExitStack() as files:
            # A terminal's input is copied into a guest whether or not the command reads it, so the shell would lose it.
            spared = _in_background() and files.enter_context(LabFolder(self._path)).has_guest()
            stdin = files.enter_context(_memory_file()).fileno() if spared else 0
            return _execute(connection, node, words, (stdin, 1, 2))

    def run(self, node: str, words: Sequence[str]) -> subprocess.CompletedProcess[str]:
        """Run a command with no input, and return its output as text."""
        with self._connect() as connection, ExitStack() as files:
            streams = [files.enter_context(_memory_file()) for _ in range(3)]
            status = _execute(connection, node, words, [stream.fileno() for stream in streams])
            return subprocess.CompletedProcess(list(words), status, _content(streams[1]), _content(streams[2]))

    def run_on_each(self, nodes: Sequence[str], words: Sequence[str]) -> Iterator[tuple[str, Ran | FabriclabError]]:
        """Run a command with no input on several nodes at once, and yield what came of each, in order.

        Ctrl-C goes to the commands that run. What they printed is still yielded, and no further one starts.
        """
        waiting, connections = deque(nodes), deque[socket.socket]()
        running: deque[tuple[str, list[IO[bytes]]]] = deque()
        with ExitStack() as files, _forwarding_signals(connections) as received:
            while True:
                while waiting and len(running) < _COMMANDS_AT_ONCE and not {*received} - {signal.SIGWINCH}:
                    node, streams = waiting.popleft(), [files.enter_context(_memory_file()) for _ in range(3)]
                    connection = files.enter_context(self._connect())
                    _start_command(connection, node, words, [stream.fileno() for stream in streams])
                    running.append((node, streams))
                    connections.append(connection)
                if not running:
                    break
                node, streams = running.popleft()
                outcome: Ran | FabriclabError
                try:
                    status = int(_result(protocol.receive(connections[0])))
                    outcome = Ran(list(words), status, _content(streams[1]), _content(streams[2]))
                except FabriclabError as error:
                    outcome = error
                connections.popleft().close()
                for stream in streams:
                    stream.close()
                yield node, outcome
        if signal.SIGINT in received or waiting:
            raise KeyboardInterrupt

    def start_tool(self, module: str, arguments: Sequence[str], stdin: int, stdout: int) -> None:
        """Start a Python module beside the supervisor. FABRICLAB_NETWORKS gives it each node's network namespace."""
        with self._connect() as connection:
            protocol.send(connection, "tool", json.dumps([module, *arguments]).encode(), (stdin, stdout, 2))
            _result(protocol.receive(connection))

    def destroy(self) -> None:
        """Destroy the lab, and wait until nothing of it is left."""
        if self._supervisor:
            self._supervisor.end()
        _destroy(self._path)

    def _connect(self) -> socket.socket:
        try:
            with LabFolder(self._path) as lab_folder:
                return lab_folder.connect()
        except FileNotFoundError:
            raise FabriclabError("the lab has been destroyed") from None

    def _fetch(self, verb: str, payload: bytes = b"") -> object:
        with self._connect() as connection:
            protocol.send(connection, verb, payload)
            return protocol.unpack(_result(protocol.receive(connection)))


def start_supervisor_early() -> None:
    """Start the next lab's supervisor now, so that it imports its modules while the caller reads the lab file."""
    _early.append(_SupervisorProcess())


def deployed_labs() -> dict[str, State]:
    """The state of each of this user's deployed labs. This also removes containers that lost their supervisor."""
    from ..backends.containerlab.deployment import remove_abandoned_labs

    remove_abandoned_labs()
    states = {name: _state(path) for name, path in folder.paths(deployed=True).items()}
    return {name: state for name, state in states.items() if state}


def is_deployed(name: str) -> bool:
    """Also if it is still starting, or stale."""
    with suppress(InputError):
        return _state(folder.deployed_path(name)) is not None
    return False


def destroy(name: str) -> None:
    """End a deployed lab, whether it runs, is still starting or is stale."""
    from ..backends.containerlab.deployment import remove_abandoned_labs

    if _state(folder.deployed_path(name)) is None:
        raise InputError(_not_deployed(name))  # Listing the deployed labs removes abandoned ones.
    _destroy(folder.deployed_path(name))
    remove_abandoned_labs()


class _SupervisorProcess:
    """A supervisor that we started. It ends when our channel to it closes, unless it was detached."""

    def __init__(self) -> None:
        self._channel, theirs = socket.socketpair()
        self._output = _memory_file()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.supervisor", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C, and a kill of the owner's group, must leave it time to clean up.
            )

    def launch(self, request: protocol.Launch, progress: Progress) -> tuple[str, ...]:
        """Start the lab. If its scripts asked for what the kernel lacks, return all that it needs, to start again."""
        with suppress(BrokenPipeError):
            protocol.send(self._channel, "launch", protocol.pack(request))
        while (frame := protocol.receive(self._channel)) and frame.verb == "progress":
            update = json.loads(frame.payload)
            progress(update if isinstance(update, str) else Count(*update))
        if frame is None:
            raise FabriclabError(f"the lab's supervisor ended while it started\n{_content(self._output)}".strip())
        if frame.verb == "needs":
            return tuple(json.loads(frame.payload))
        _result(frame)
        return ()

    def detach(self) -> None:
        protocol.send(self._channel, "detach")
        self._close()
        threading.Thread(target=self._process.wait, daemon=True).start()

    def end(self) -> None:
        self._close()
        try:
            self._process.wait(_SHUTDOWN_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def hang_up(self) -> None:
        with suppress(OSError):  # It is closed already.
            self._channel.shutdown(socket.SHUT_RDWR)  # A forked child of the owner may hold a copy.

    def _close(self) -> None:
        self.hang_up()
        self._channel.close()
        self._output.close()


def _result(frame: protocol.Frame | None) -> bytes:
    if frame is None:
        raise FabriclabError("the lab ended before it answered")
    if frame.verb != "result":
        raise (InputError if frame.verb == "bad-input" else FabriclabError)(frame.payload.decode())
    return frame.payload


def _execute(connection: socket.socket, node: str, words: Sequence[str], streams: Sequence[int]) -> int:
    _start_command(connection, node, words, streams)
    return int(_result(protocol.receive(connection)))


def _start_command(connection: socket.socket, node: str, words: Sequence[str], streams: Sequence[int]) -> None:
    protocol.send(connection, "exec", json.dumps([node, *words]).encode(), streams)


@contextmanager
def _forwarding_signals(connections: Iterable[socket.socket]) -> Iterator[list[int]]:
    """Pass signals such as Ctrl-C on to the commands, because the terminal sends them only to us. It lists them too."""
    received: list[int] = []

    def forward(number: int, _: object) -> None:
        received.append(number)
        for connection in connections:
            with suppress(OSError):
                protocol.send(connection, "signal", str(number).encode())

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in _FORWARDED_SIGNALS:
                handlers.callback(signal.signal, number, signal.signal(number, forward))
        yield received


def _in_background() -> bool:
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:  # The input is not our terminal.
        return False


def _memory_file() -> IO[bytes]:
    return os.fdopen(memory_file("fabriclab"), "w+b")


def _content(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


def _not_deployed(name: str) -> str:
    return f"no lab called {name!r} is deployed; deployed labs: {', '.join(deployed_labs()) or 'none'}"


def _state(path: Path) -> State | None:
    with suppress(OSError), LabFolder(path) as lab_folder:
        return lab_folder.state()
    return None


def _remove_if_stale(path: Path) -> None:
    with suppress(OSError), LabFolder(path) as lab_folder:
        lab_folder.remove_if_stale()


def _remove_abandoned_folders() -> None:
    """Remove the folders of private labs whose supervisors were killed."""
    for path in folder.paths(deployed=False).values():
        _remove_if_stale(path)


def _destroy(path: Path) -> None:
    with suppress(FileNotFoundError), LabFolder(path) as lab_folder:
        deadline, supervisor = time.monotonic() + _SHUTDOWN_S, None
        while not lab_folder.remove_if_stale():
            if time.monotonic() > deadline:
                if not supervisor:
                    raise FabriclabError(f"the process that holds {path} does not answer")
                with suppress(ProcessLookupError):
                    os.kill(supervisor, signal.SIGKILL)
                deadline, supervisor = time.monotonic() + _SHUTDOWN_S, None
            elif supervisor is None:
                with suppress(FabriclabError, ConnectionError), lab_folder.connect() as connection:
                    supervisor = peer_process(connection)
                    protocol.send(connection, "destroy")
            time.sleep(_POLL_S)
