"""The software of one node: FRR's daemons, its config, `exec` lines and ExaBGP. Both backends build on this."""

import os
import re
import shlex
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ..model.errors import FabriclabError
from ..model.fabric import NodeKind
from ..model.recording import Problem
from ..model.topology import EXABGP_CONF, FRR_CONF, FRR_DAEMONS, ExecLine, NodeSpec
from .daemons_file import ALWAYS_ON, enabled_daemons
from .vtysh import rejected_lines

EXABGP = "exabgp"
EXEC_SECONDS = 30.0
START_SECONDS = 120.0
_LOG_BYTES = 2000
_EXABGP_SETTINGS = (
    "exabgp_api_cli=false",
    "exabgp_daemon_drop=false",  # Its API processes open raw sockets.
    "exabgp_daemon_user=root",
    "exabgp_log_destination=stdout",
    "PYTHONUNBUFFERED=1",
)


class Node(ABC):
    """All state is read from the node's files, so a daemon that someone else started is seen as well."""

    def __init__(self, spec: NodeSpec) -> None:
        self.spec = spec
        self.problems: list[Problem] = []
        self._options: dict[str, list[str]] = {}

    @property
    @abstractmethod
    def root(self) -> Path: ...

    @abstractmethod
    def command(self, words: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def exabgp_program(self) -> list[str]:
        """The words that run ExaBGP inside the node."""

    def boot(self) -> None:
        self.find_daemons()
        for daemon in self._options:
            self._start_frr_daemon(daemon)
        if self._options:
            self.problems += self._load_config()
        for line in self.spec.exec:
            self._run_exec_line(line)
        if EXABGP_CONF in self.spec.files:
            self._start_exabgp()

    def find_daemons(self) -> None:
        if self.spec.kind is not NodeKind.ROUTER:
            return
        self._options = {}
        for daemon, options in enabled_daemons(self._read(FRR_DAEMONS)).items():
            if (self.root / "usr/lib/frr" / daemon).exists():
                self._options[daemon] = options
            elif daemon not in ALWAYS_ON:
                self.problems.append(Problem("skipped", self.spec.name, f"this build of FRR has no {daemon}"))
        if "zebra" not in self._options:
            raise FabriclabError(f"{self.spec.name} is a router, but has no /usr/lib/frr/zebra")

    def daemons(self) -> dict[str, bool]:
        names = [*self._options, *([EXABGP] if EXABGP_CONF in self.spec.files else [])]
        return {daemon: self._process(daemon) is not None for daemon in names}

    def log(self, daemon: str) -> str:
        return self._read(_log_file(daemon))[-_LOG_BYTES:].strip()

    def kill_daemon(self, daemon: str) -> None:
        if process := self._process(daemon):
            signal_process(process, signal.SIGKILL)
            self.wait_until(lambda: not is_running(process), f"{daemon} did not end")

    def start_daemon(self, daemon: str) -> None:
        if daemon == EXABGP:
            self._start_exabgp()
        else:
            self._start_frr_daemon(daemon)
            self._load_config(daemon)

    def version(self, daemon: str) -> str:
        program = [*self.exabgp_program(), "version"] if daemon == EXABGP else [f"/usr/lib/frr/{daemon}", "--version"]
        found = re.search(r"\d+\.\d+(\.\d+)?", self.run(program)[1])
        return found[0] if found else "unknown"

    def run(self, words: Sequence[str], seconds: float = START_SECONDS) -> tuple[int, str]:
        """Exit status and output. The output goes to a file, as a pipe would stay open in a child left running."""
        with os.fdopen(os.memfd_create("output"), errors="replace") as output:
            process = subprocess.Popen(
                self.command(words), stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
            if not ends_within(process.pid, seconds):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                raise FabriclabError(f"{self.spec.name}: {words[0]} did not end within {seconds:g} s")
            output.seek(0)
            return process.wait(), output.read()

    def wait_until(self, condition: Callable[[], bool], failure: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise FabriclabError(f"{self.spec.name}: {failure} within {START_SECONDS:g} s")
            time.sleep(0.005)

    def _read(self, path: str) -> str:
        file = self.root / path.lstrip("/")
        return file.read_bytes().decode(errors="replace") if file.is_file() else ""

    def _process(self, daemon: str) -> Path | None:
        """A live daemon's folder in the node's own /proc."""
        with suppress(OSError, ValueError):
            process = self.root / "proc" / str(int(self._read(_pid_file(daemon))))
            if is_running(process):
                return process
        return None

    def _start_frr_daemon(self, daemon: str) -> None:
        # With -d, the command returns once the daemon serves its sockets. The limit sizes FRR's poll tables.
        ours = ["-d", "--log", f"file:{_log_file(daemon)}", "--limit-fds", str(FILE_LIMIT)]
        status, output = self.run([f"/usr/lib/frr/{daemon}", *ours, *self._options[daemon]])
        if status:
            raise FabriclabError(f"{self.spec.name}: {daemon} did not start: {output.strip()[:_LOG_BYTES]}")

    def _load_config(self, only: str | None = None) -> list[Problem]:
        config = self._read(FRR_CONF)
        if not config:
            return []
        words = ["vtysh", "-f", FRR_CONF, *(["-d", only] if only else [])]
        if "mgmtd" in self._options:
            self.wait_until(self._mgmtd_has_clients, "zebra and staticd did not connect to mgmtd")
            words.append("--no-fork")  # A process for each daemon would interleave their complaints.
        file = self.spec.files.get(FRR_CONF)
        return rejected_lines(self.spec.name, config, file.source if file else FRR_CONF, *self.run(words))

    def _mgmtd_has_clients(self) -> bool:
        """Until then, mgmtd accepts lines that its clients would refuse."""
        clients = ask_daemon(self.root / "run/frr/mgmtd.vty", "show mgmt backend-adapter all")
        return all(name in clients for name in ("staticd",))

    def _run_exec_line(self, line: ExecLine) -> None:
        try:
            status, output = self.run(shlex.split(line.command) or ["true"], EXEC_SECONDS)
            cause = status and f"exit status {status}: {' '.join(output[-_LOG_BYTES:].split())}".rstrip(": ")
        except ValueError as error:
            cause = f"cannot be split into words: {str(error).lower()}"
        except FabriclabError:
            cause = f"did not end within {EXEC_SECONDS:g} s, and was stopped"
        if cause:
            self.problems.append(Problem("failed-exec", self.spec.name, cause, line.command, line.location))

    def _start_exabgp(self) -> None:
        script = f'"$@" >{_log_file(EXABGP)} 2>&1 & echo $! >{_pid_file(EXABGP)}'
        program = ["env", *_EXABGP_SETTINGS, *self.exabgp_program(), "server", EXABGP_CONF]
        self.run(["sh", "-c", f"rm -f {_log_file(EXABGP)}; {script}", "sh", *program])
        self.wait_until(
            lambda: "loaded new configuration" in self._read(_log_file(EXABGP)) or not self._process(EXABGP),
            "ExaBGP did not load its config",
        )


FILE_LIMIT = 1024


def ends_within(pid: int, seconds: float) -> bool:
    import select

    descriptor = os.pidfd_open(pid)
    try:
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        return bool(poller.poll(seconds * 1000))
    finally:
        os.close(descriptor)


def ask_daemon(path: Path, command: str) -> str:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(START_SECONDS)
        connection.connect(str(path))
        connection.sendall(command.encode() + b"\0")
        answer = b""
        while answer[-4:-1] != b"\0\0\0" and (more := connection.recv(65536)):
            answer += more
    return answer.decode(errors="replace")


def is_running(process: Path) -> bool:
    try:
        fields = (process / "stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return False
    return fields[0] != b"Z" or int(fields[17]) > 1


def signal_process(process: Path, number: signal.Signals) -> None:
    with suppress(FileNotFoundError, ProcessLookupError):
        descriptor = os.open(process, os.O_RDONLY)
        try:
            signal.pidfd_send_signal(descriptor, number)
        finally:
            os.close(descriptor)


def _pid_file(daemon: str) -> str:
    return "/run/exabgp.pid" if daemon == EXABGP else f"/run/frr/{daemon}.pid"


def _log_file(daemon: str) -> str:
    return f"/tmp/{daemon}.log"


def boot_all(nodes: Sequence[Node], progress: Callable[[str], None]) -> None:
    pool = ThreadPoolExecutor(2 * len(os.sched_getaffinity(0)))
    try:
        for done, _ in enumerate(pool.map(lambda node: node.boot(), nodes), 1):
            if done % 50 == 0:
                progress(f"started {done} of {len(nodes)} nodes")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def software_versions(nodes: Sequence[Node]) -> dict[str, str]:
    versions = {}
    for name, daemon in (("frr", "zebra"), (EXABGP, EXABGP)):
        if node := next((node for node in nodes if node.daemons().get(daemon)), None):
            versions[name] = node.version(daemon)
    return versions
