"""One node's namespaces.

Its processes are root only in a user namespace of their own, which owns nothing but the node's network.
The mounts belong to the lab's user namespace above it, so no process of the node can make them writable.
"""

import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ...model.errors import FabriclabError
from ...model.fabric import NodeKind
from ...model.topology import NodeSpec
from .. import linux
from ..features import asked_for
from ..linux import Namespace
from ..network_state import bridge_ports, clear_network, starting_sysctls, write_sysctls
from ..node import BaseNode
from . import filesystem, watching
from .isolation import adopt_orphans


class NetnsNode(BaseNode):
    def __init__(self, spec: NodeSpec, ports: Sequence[str], system: Path, *, watched: bool = False) -> None:
        super().__init__(spec, ports)
        self._watches_scripts = watched or any(watching.may_be_script(line.command) for line in spec.exec)
        self._system = system
        self._user, self.network = _new_network()
        self._first: subprocess.Popen[bytes] | None = None
        # As in a container, the `default` settings must be in place before any port exists.
        write_sysctls(self.network, starting_sysctls(spec) | spec.sysctls)

    @property
    def root(self) -> Path:
        return Path(f"/proc/{self._first.pid if self._first else 0}/root")

    def command(self, words: Sequence[str]) -> list[str]:
        return self._command(words, "")

    def exec_line_command(self, words: Sequence[str]) -> list[str]:
        return self._command(words, f"{watching.WRAPPERS}:" if watching.may_be_script(" ".join(words)) else "")

    def features_asked_for(self) -> set[str]:
        return super().features_asked_for() | asked_for(self._read(watching.LOG))

    def _command(self, words: Sequence[str], first_on_path: str) -> list[str]:
        if not self._first:
            raise FabriclabError(f"{self.spec.name} is powered off")
        user = f"--user=/proc/{os.getpid()}/fd/{self._user}"
        enter = ["nsenter", f"--target={self._first.pid}", "-m", "-u", "-i", "-n", "-p", user, "--preserve-credentials"]
        environment = {
            "PATH": watching.PATH,
            "HOME": "/root",
            "TERM": "xterm",
            "HOSTNAME": self.spec.name,
        } | self.spec.env
        environment["PATH"] = first_on_path + environment["PATH"]
        return [*enter, "/usr/bin/env", "-i", "--", *(f"{key}={value}" for key, value in environment.items()), *words]

    def exabgp_program(self) -> list[str]:
        return [*filesystem.python_launcher(self._system), *super().exabgp_program()]

    def power_off(self) -> None:
        if self._first:
            self._first.kill()
            self._first.wait()
            self._first = None

    def power_on(self) -> None:
        clear_network(self.network, self.ports)
        write_sysctls(self.network, starting_sysctls(self.spec))
        self.set_up_ports()
        self.boot()

    def set_up_ports(self) -> None:
        """Apply the node's sysctls. Call this before any neighbour boots, as they may affect its first packets."""
        self.problems = []
        for key, cause in write_sysctls(self.network, self.spec.sysctls).items():
            self.note(f"the sysctl {key} was not set: {cause}")
        if self.spec.kind is NodeKind.BRIDGE:
            bridge_ports(self.network, self.ports)

    def add_port(self, name: str, sysctls: Mapping[str, str]) -> None:
        self.ports = [*self.ports, name]
        write_sysctls(self.network, {key: value for key, value in sysctls.items() if name in key.split(".")})
        if self.spec.kind is NodeKind.BRIDGE and self._first:
            bridge_ports(self.network, [name])

    def remove_port(self, name: str) -> None:
        self.ports = [each for each in self.ports if each != name]

    def boot(self) -> None:
        self._start_first_process()
        super().boot()

    def _start_first_process(self) -> None:
        with os.fdopen(linux.memory_file("failure"), "w+") as failure:
            try:
                with linux.new_pid_namespace():
                    self._first = subprocess.Popen(
                        ["/bin/sleep", "2147483647"],
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        env={},
                        preexec_fn=lambda: self._become_first_process(failure.fileno()),
                    )
            except subprocess.SubprocessError:
                failure.seek(0)
                raise FabriclabError(f"{self.spec.name}: {failure.read()}") from None

    def _become_first_process(self, failure: int) -> None:
        try:
            os.setsid()
            adopt_orphans()
            linux.enter(self.network, Namespace.NETWORK)
            linux.unshare(Namespace.MOUNT | Namespace.UTS | Namespace.IPC)
            socket.sethostname(self.spec.name[:63])
            filesystem.enter_node_root(self.spec, self._system)
            if self._watches_scripts:
                watching.install_wrappers()
        except OSError as error:
            os.write(failure, f"cannot build its file system: {error}".encode())
            raise


def _new_network() -> tuple[int, int]:
    """Descriptors of a new user namespace and of a network namespace that it owns."""
    words = ["unshare", "--map-root-user", "--net", "cat"]
    with subprocess.Popen(
        words, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as holder:
        assert holder.stdin and holder.stdout
        with suppress(BrokenPipeError):
            holder.stdin.write(b"\n")  # The echo shows that the namespaces are there.
        if (answer := holder.stdout.readline()) != b"\n":
            raise OSError(answer.decode().strip())
        return os.open(f"/proc/{holder.pid}/ns/user", os.O_RDONLY), os.open(f"/proc/{holder.pid}/ns/net", os.O_RDONLY)
