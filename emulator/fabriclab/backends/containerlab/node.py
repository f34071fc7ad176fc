"""A node in a container. The container stays through a power cycle, as its links would not survive a restart."""

import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...model.errors import FabriclabError
from ...model.fabric import NodeKind
from ...model.topology import NodeSpec
from .. import linux, processes
from ..linux import Namespace
from ..network_state import bridge_ports, clear_network, starting_sysctls, write_sysctls
from ..node import BaseNode

_DOCKER_EXEC = 'if [ -t 0 ] && [ -t 1 ]; then set -- -t "$@"; fi; exec docker --context default exec -i "$@"'
_STARTING_SECONDS = 30.0
_WATCHFRR_SOCKET, _HIDDEN_SOCKET = "run/frr/watchfrr.vty", "run/frr/watchfrr.paused"


class ContainerNode(BaseNode):
    def __init__(self, spec: NodeSpec, ports: Sequence[str], container: Any) -> None:
        super().__init__(spec, ports)
        if container.status != "running":
            raise FabriclabError(f"the container {container.name} is {container.status}; see `docker logs`")
        self._id = str(container.id)
        self._first = Path(f"/proc/{container.attrs['State']['Pid']}")
        # The engine counts processes where it runs. Here, that number may be anyone's.
        if not (processes.is_running(self._first) and self._id in (self._first / "cgroup").read_text()):
            raise FabriclabError(
                f"the container {container.name} has no process here; "
                "run fabriclab on the Docker engine's own machine, in its PID namespace"
            )
        if (self._first / "ns/net").samefile("/proc/self/ns/net"):
            raise FabriclabError(
                f"the container {container.name} uses this machine's network, which a fault would change; "
                "run the lab without --attach"
            )
        self.network = os.open(self._first / "ns/net", os.O_RDONLY)

    @property
    def root(self) -> Path:
        return self._first / "root"

    def command(self, words: Sequence[str]) -> list[str]:
        return ["sh", "-c", _DOCKER_EXEC, "sh", self._id, *words]


class DeployedNode(ContainerNode):
    """A node that fabriclab deployed. Its container is idle until `boot` is called."""

    def boot(self) -> None:
        self.problems = []
        write_sysctls(self.network, starting_sysctls(self.spec))
        for key, cause in write_sysctls(self.network, self.spec.sysctls).items():
            self.note(f"the sysctl {key} was not set: {cause}")
        if self.spec.kind is NodeKind.BRIDGE:
            bridge_ports(self.network, self.ports)
        if self.spec.kind is NodeKind.ROUTER:
            self.run(["sh", "-c", "mkdir -p /run/frr && chown frr:frr /run/frr"])
        super().boot()

    def power_off(self) -> None:
        self.kill([process for process in (self.root / "proc").glob("[0-9]*") if process.name != "1"])

    def power_on(self) -> None:
        clear_network(self.network, self.ports)
        self._inside(self._restore_files)
        self.boot()

    def allow_network_sysctls(self) -> None:
        """Make net.* sysctls writable. FRR and `exec` lines set them, and Docker only lets privileged containers."""

        def allow() -> None:
            linux.bind(Path("/proc/sys/net"), Path("/proc/sys/net"))
            linux.make_writable(Path("/proc/sys/net"))

        self._inside(allow)

    def _restore_files(self) -> None:
        for path, file in self.spec.files.items():
            Path(path).write_bytes(file.content)

    def _inside(self, action: Callable[[], None]) -> None:
        """Act on the container's own view of the files, where no symbolic link leads out of it."""

        def act() -> None:
            with (self._first / "ns/mnt").open("rb") as mounts:
                linux.unshare(Namespace.MOUNT)  # Also parts this thread's root from the others'.
                linux.enter(mounts.fileno(), Namespace.MOUNT)
            action()

        with ThreadPoolExecutor(1) as thread:
            thread.submit(act).result()


class AttachedNode(ContainerNode):
    """A node that the user deployed. We leave its files alone, and the processes that keep its container alive."""

    def __init__(self, spec: NodeSpec, ports: Sequence[str], container: Any) -> None:
        super().__init__(spec, ports, container)
        self._off = False
        self._killed: set[str] = set()

    def observe(self) -> None:
        self.find_frr_daemons()
        # containerlab returns before FRR has started. A daemon that never does is reported as dead.
        processes.becomes_true(lambda: all(self.daemons().values()), _STARTING_SECONDS)
        self.problems += self.load_config("--dryrun")

    def kill_daemon(self, daemon: str) -> None:
        self._pause_watchfrr()
        self._killed.add(daemon)
        super().kill_daemon(daemon)

    def power_off(self) -> None:
        self._pause_watchfrr()
        self._off = True
        self.kill([process for daemon in self.daemons() if (process := self.process(daemon))])

    def power_on(self) -> None:
        clear_network(self.network, self.ports)
        self._off = False
        self.problems = []
        self.boot()

    def release(self) -> None:
        """Start again whatever our faults have stopped."""
        if self._off:
            self.power_on()
        for daemon, alive in self.daemons().items():
            if daemon in self._killed and not alive:
                self.start_daemon(daemon)
        if watchfrr := self.process("watchfrr"):
            with suppress(FileNotFoundError):
                (self.root / _HIDDEN_SOCKET).rename(self.root / _WATCHFRR_SOCKET)
            processes.send_signal(watchfrr, signal.SIGCONT)

    def _pause_watchfrr(self) -> None:
        """Pause watchfrr, which would restart what a fault kills. Killing it could end the container."""
        if watchfrr := self.process("watchfrr"):
            processes.send_signal(watchfrr, signal.SIGSTOP)
            with suppress(FileNotFoundError):  # vtysh would wait for its answer for ever.
                (self.root / _WATCHFRR_SOCKET).rename(self.root / _HIDDEN_SOCKET)
