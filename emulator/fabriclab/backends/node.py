"""The software of one node: FRR's daemons, its config, `exec` lines and ExaBGP. Both backends build on this."""

import os
import posixpath
import re
import shlex
import signal
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..analysis.shell import changes_network, program_of, words_of
from ..model.errors import FabriclabError, Location
from ..model.fabric import NodeKind
from ..model.recording import Problem
from ..model.topology import EXABGP_CONF, FRR_CONF, FRR_DAEMONS, ExecLine, NodeFile, NodeSpec, origin_at
from . import processes
from .exec_lines import (
    LOADS_FRR,
    ExecFailure,
    SetupCall,
    as_copied,
    idling,
    line_of,
    merged,
    run_as_batch,
    run_exec_line,
    said_by,
    traced_commands,
    without_trace,
)
from .features import asked_for
from .frr import (
    ALWAYS_ON,
    END_MARK,
    enabled_daemons,
    exchange,
    keeps_stale_routes,
    loading_seconds,
    long_lists,
    lost_refusal,
    rejected_lines,
    without_platform,
)
from .network_state import sweep_routes
from .pace import SLOWDOWN
from .processes import Finished

EXABGP = "exabgp"
FRR_PROGRAMS = "usr/lib/frr"
OLDEST_FRR = (8, 4)
FRR_LOGS = "/var/log/frr"  # AppArmor's profiles let a daemon write logs nowhere else, even to a file that it inherits.
EXEC_SECONDS = 30.0 * SLOWDOWN
COMMAND_TIMEOUT_S = 120.0 * SLOWDOWN
_LONGEST_LOADING_SECONDS = 540.0  # After ten minutes, bgpd starts its sessions with the part that it has.
_FASTER_RELEASE = "FRR 9.0 and later load long lists much faster, and `--frr ROOT` runs another release"
_MISSING_MODULE = "correct the daemons file, or install the module: Debian has rpki in frr-rpki-rtrlib"
_STARTING_SECONDS = 1.0 * SLOWDOWN
_AHEAD = -5  # Three times the share of another process. With more, a starved guest would run nothing else.
_LONGEST_SCRIPT = 2**18
_OLD_TOOLS = {"brctl": "bridge-utils", "route": "net-tools", "ifconfig": "net-tools", "ifup": "ifupdown"}
_LOG_CHARACTERS = 2000
_LOG_LINES = 30  # Enough for a backtrace.
_SESSIONS_AT_FULL_SPEED = 4
_EXABGP_SETTINGS = (
    "exabgp_api_cli=false",
    "exabgp_daemon_drop=false",  # Its API processes open raw sockets.
    "exabgp_daemon_user=root",
    "exabgp_log_statistics=false",  # A line for each keepalive would fill the node's memory, and bury a death's cause.
    "PYTHONUNBUFFERED=1",
)


class BaseNode(ABC):
    """A node's software. Daemons are found by their PID files, so one that a user started is seen too."""

    network: int

    def __init__(self, spec: NodeSpec, ports: Sequence[str]) -> None:
        self.spec = spec
        self.ports = ports
        self.problems: list[Problem] = []
        self._watched: dict[tuple[Path, str], Path] = {}
        self._features: set[str] = set()
        self.setup_calls: list[SetupCall] = []
        self._frr_daemons: dict[str, list[str]] = {}

    @property
    @abstractmethod
    def root(self) -> Path: ...

    @abstractmethod
    def command(self, words: Sequence[str]) -> list[str]: ...

    def exec_line_command(self, words: Sequence[str]) -> list[str]:
        return self.command(words)

    @property
    def bound_config(self) -> str:
        file = self.spec.files.get(FRR_CONF)
        return file.content.decode(errors="replace") if file else ""

    def features_asked_for(self) -> set[str]:
        """The kernel features that the node's scripts have tried to use, whether or not they showed an error."""
        return set(self._features)

    def exabgp_program(self) -> list[str]:
        return ["python3", "-m", "exabgp"]

    def boot(self) -> None:
        self._start_frr()
        if self.spec.scripts_load_config:
            self._run_exec_lines(self.spec.exec)
        else:
            config = self._read(FRR_CONF)
            rejected = self.load_config()
            self._run_exec_lines(self.spec.exec)
            self.problems += rejected if self._read(FRR_CONF) == config else self.load_config()
        if EXABGP_CONF in self.spec.files:
            self._start_exabgp()
        for call in self.setup_calls:
            self._perform(call)

    def set_up(self, call: SetupCall) -> Finished:
        """Perform a set-up script's call, now and at every later boot."""
        if not call.only_reads:
            self.setup_calls.append(call)
        return self._perform(call)

    def set_up_devices(self, lines: Sequence[ExecLine], now: Sequence[ExecLine]) -> None:
        ended = {line.command for line in self.spec.exec} - {line.command for line in lines if line not in now}
        self.problems = [each for each in self.problems if each.kind != "failed-exec" or each.text not in ended]
        self.spec = replace(self.spec, exec=tuple(lines))
        self._run_exec_lines(now)

    def capture(self, words: Sequence[str], stdin: bytes = b"") -> Finished:
        try:
            return processes.capture(self.command(words), COMMAND_TIMEOUT_S, stdin)
        except TimeoutError:
            raise FabriclabError(f"{self.spec.name}: copying a file took over {COMMAND_TIMEOUT_S:g} s") from None

    def _perform(self, call: SetupCall) -> Finished:
        if call.is_copy:
            return self.capture(call.words, call.stdin)
        line = call.line
        is_router = self.spec.kind is NodeKind.ROUTER
        if is_router and (found := LOADS_FRR.fullmatch(" ".join(call.words))):
            if verb := found["verb"] or found["unit_verb"]:
                self._restart_frr(only_if_changed=verb == "start")
            self._replace_rejected(self.load_config())
            return Finished(0)
        # A script may try a command until it works. Then only the last try counts.
        tried = "failed-exec", line.location, line.command
        for earlier in [each for each in self.problems if (each.kind, each.location, each.text) == tried]:
            with suppress(ValueError):  # In place, as the script may make several calls at once.
                self.problems.remove(earlier)
        self._features |= asked_for(line.command + "\n" + call.stdin.decode(errors="replace"))
        done = Finished(124)

        def run(words: list[str]) -> tuple[int, str]:
            nonlocal done
            if call.variables or call.folder != "/":
                words = ["env", *call.variables, "sh", "-c", 'cd "$0" && exec "$@"', call.folder, *words]
            may_stay = self._idling(line) if line.stays else None
            seconds = EXEC_SECONDS if changes_network(line.command) or not line.stays else _STARTING_SECONDS
            done = processes.capture(self.exec_line_command(words), seconds, call.stdin, may_stay)
            return done.status or 0, merged(done)

        def read(path: str) -> str:
            script = posixpath.join(call.folder, path)
            return self.capture(["head", "-c", str(_LONGEST_SCRIPT), script]).stdout.decode(errors="replace")

        self._judge(line, run, read, EXEC_SECONDS)
        loads = [found for each in traced_commands(merged(done)).split("\n") if (found := LOADS_FRR.fullmatch(each))]
        if is_router and loads:
            if any("vtysh" not in each[0] for each in loads):
                self.find_frr_daemons()
            # The script may have hidden the complaints. To load the file again would undo its later commands.
            self._replace_rejected(self.load_config("--dryrun"))
        return Finished(0) if call.detached else done._replace(stderr=without_trace(done.stderr))

    def _restart_frr(self, *, only_if_changed: bool) -> None:
        """In place of FRR's start script, whose watchfrr would undo a crash fault."""
        running = set(self._frr_daemons)
        if only_if_changed and set(enabled_daemons(self._read(FRR_DAEMONS))) - {"mgmtd"} <= running:
            return
        doomed = [process for daemon in running if (process := self.process(daemon))]
        for process in doomed:  # zebra then withdraws its routes.
            processes.send_signal(process, signal.SIGTERM)
        self._wait_until(lambda: not any(map(processes.is_running, doomed)), "FRR did not stop")
        self._start_frr()

    def _replace_rejected(self, rejected: list[Problem]) -> None:
        self.problems = [*(each for each in self.problems if each.kind != "rejected-line"), *rejected]

    def _start_frr(self) -> None:
        self.find_frr_daemons()
        for daemon, options in list(self._frr_daemons.items()):
            self._frr_daemons[daemon], platform = without_platform(options)
            for option in platform:
                self.note(f"{daemon} runs without `{option}`, which only serves a switch's platform")
            if complaint := self._start_frr_daemon(daemon):
                if "loader error" in complaint:  # Without the daemon, a sound lab would fail.
                    raise FabriclabError(f"{self.spec.name}: {complaint}; {_MISSING_MODULE}")
                if daemon in ALWAYS_ON:
                    raise FabriclabError(f"{self.spec.name}: {complaint}")
                del self._frr_daemons[daemon]  # FRR's own start script goes on without it too.
                self.note(complaint)

    def find_frr_daemons(self) -> None:
        if self.spec.kind is not NodeKind.ROUTER:
            return
        self._frr_daemons = {}
        for daemon, options in enabled_daemons(self._read(FRR_DAEMONS)).items():
            if (self.root / FRR_PROGRAMS / daemon).exists():
                self._frr_daemons[daemon] = options
            elif daemon == "zebra":
                raise FabriclabError(f"{self.spec.name} is a router, but has no /{FRR_PROGRAMS}/zebra")
            elif daemon not in ALWAYS_ON:
                self.note(f"the daemons file enables {daemon}, which this build of FRR lacks")

    def load_config(self, *options: str) -> list[Problem]:
        """Give frr.conf to vtysh, and return the lines that it rejects."""
        if not (self._frr_daemons and (config := self._read(FRR_CONF))):
            return []
        if "mgmtd" in self._frr_daemons:
            options += ("--no-fork",)  # A process for each daemon would interleave their complaints.
        lists = long_lists(config)
        if not lists or "mgmtd" in self._frr_daemons:  # mgmtd came with FRR 9.0, which loads long lists quickly.
            return self._load(config, options, COMMAND_TIMEOUT_S)
        if options:
            return self._load(config, options, _LONGEST_LOADING_SECONDS)
        if loading_seconds(lists) > _LONGEST_LOADING_SECONDS:
            raise FabriclabError(f"{slow_loading(self.spec.name, lists)}, which is too long; {_FASTER_RELEASE}")
        # These releases give each line to one daemon after another. Later ones load them side by side, as we do here.
        with ThreadPoolExecutor(len(self._frr_daemons)) as pool:
            each = pool.map(lambda name: self._load(config, ("-d", name), _LONGEST_LOADING_SECONDS), self._frr_daemons)
            problems = dict.fromkeys(problem for problems in each for problem in problems)
        return sorted(problems, key=lambda problem: (problem.location and problem.location.line) or 0)

    def _load(self, config: str, options: Sequence[str], seconds: float) -> list[Problem]:
        bound = self.spec.files.get(FRR_CONF, NodeFile(b"", FRR_CONF))
        file = as_copied(replace(bound, content=config.encode()), self.setup_calls)
        try:
            status, output = processes.run(self.command(["vtysh", "-f", FRR_CONF, *options]), seconds)
        except TimeoutError:
            advice = "" if "mgmtd" in self._frr_daemons else f"; {_FASTER_RELEASE}"
            raise FabriclabError(
                f"{self.spec.name}: FRR did not load the {len(config.splitlines()):,} lines of its config within "
                f"{seconds:g} s; shorten its longest lists, or use a less busy machine{advice}"
            ) from None
        if output.startswith("vtysh_pam:"):  # It then loads nothing, and FRR 8.4 still exits 0.
            raise FabriclabError(f"{self.spec.name}: PAM refuses vtysh; add pam_permit.so to its image or system")
        output += lost_refusal(output, self._read(_log_file("mgmtd")))
        if END_MARK in output:  # vtysh refused the end mark, and bgpd would wait ten minutes for it.
            self.run(["vtysh", "-c", "configure", "-c", END_MARK])
        problems = rejected_lines(self.spec.name, config, file.source, status, output)
        return [replace(x, origin=origin_at(file.origins, x.location.line if x.location else None)) for x in problems]

    def note(self, cause: str) -> None:
        self.problems.append(Problem("not-emulated", self.spec.name, cause))

    def daemons(self) -> dict[str, bool]:
        names = [*self._frr_daemons, *([EXABGP] if EXABGP_CONF in self.spec.files else [])]
        root = str(self.root)
        return {daemon: _process(root, daemon) is not None for daemon in names}

    def restarted_by_watchfrr(self) -> list[str]:
        # A user who restarts FRR on purpose restarts watchfrr with it.
        if not (watchfrr := self.process("watchfrr")):
            return []
        alive = {daemon: process for daemon in self._frr_daemons if (process := self.process(daemon))}
        return [name for name, now in alive.items() if self._watched.setdefault((watchfrr, name), now) != now]

    def process(self, daemon: str) -> Path | None:
        """A live daemon's folder in the node's own /proc."""
        found = _process(str(self.root), daemon)
        return Path(found) if found else None

    def log(self, daemon: str) -> str:
        text = self._read(_log_file(daemon)) + self._read(_output_file(daemon))
        return "\n".join(line[:_LOG_CHARACTERS] for line in text.strip().splitlines()[-_LOG_LINES:])

    def kill_daemon(self, daemon: str) -> None:
        if process := self.process(daemon):
            self.kill([process])

    def kill(self, doomed: Collection[Path]) -> None:
        self._watched.clear()
        for process in doomed:
            processes.send_signal(process, signal.SIGKILL)
        self._wait_until(lambda: not any(map(processes.is_running, doomed)), "its processes did not end")

    def start_daemon(self, daemon: str) -> None:
        if daemon == "zebra" and not keeps_stale_routes(self._frr_daemons[daemon]):
            sweep_routes(self.network)
        if daemon == EXABGP:
            self._start_exabgp()
        elif complaint := self._start_frr_daemon(daemon):
            raise FabriclabError(f"{self.spec.name}: {complaint}")
        else:
            self.load_config("-d", daemon)

    def version(self, daemon: str) -> str:
        program = [*self.exabgp_program(), "version"] if daemon == EXABGP else [f"/{FRR_PROGRAMS}/{daemon}", "-v"]
        found = re.search(r"\d+\.\d+(\.\d+)?", self.run(program)[1])
        return found[0] if found else "unknown"

    def run(self, words: Sequence[str]) -> tuple[int, str]:
        try:
            return processes.run(self.command(words), COMMAND_TIMEOUT_S)
        except TimeoutError:
            raise FabriclabError(
                f"{self.spec.name}: `{shlex.join(words)}` did not end within {COMMAND_TIMEOUT_S:g} s"
            ) from None

    def _wait_until(self, condition: Callable[[], object], failure: str) -> None:
        if not processes.becomes_true(condition, COMMAND_TIMEOUT_S):
            raise FabriclabError(f"{self.spec.name}: {failure} within {COMMAND_TIMEOUT_S:g} s")

    def _read(self, path: str) -> str:
        file = self.root / path.lstrip("/")
        return file.read_bytes().decode(errors="replace") if file.is_file() else ""

    def _start_frr_daemon(self, daemon: str) -> str | None:
        """Start a daemon and wait until its sockets are ready. Return its error message if it fails."""
        descriptors = 1024 + 2 * len(self.ports)  # FRR sizes its poll tables by this, or else by the huge rlimit.
        words = [f"/{FRR_PROGRAMS}/{daemon}", "-d", f"--log=file:{_log_file(daemon)}", f"--limit-fds={descriptors}"]
        script = f'[ -d {FRR_LOGS} ] || install -d -o frr {FRR_LOGS}; exec "$@" >{_output_file(daemon)} 2>&1'
        status, output = self.run(["sh", "-c", script, "sh", *words, *self._frr_daemons[daemon]])
        if status:
            said = (output + self._read(_output_file(daemon))).split("Usage:")[0]
            return f"{daemon} did not start: {' '.join(said[:_LOG_CHARACTERS].split())}"
        if daemon == "bfdd" and SLOWDOWN > 1:
            self._put_first(daemon)
        if daemon == "staticd" and "mgmtd" in self._frr_daemons:
            # Until its clients have joined it, mgmtd accepts lines that they would refuse. staticd starts last.
            clients = partial(self.ask, "mgmtd", "show mgmt backend-adapter all")
            self._wait_until(lambda: "staticd" in clients(), "staticd did not connect to mgmtd")
        return None

    def _put_first(self, daemon: str) -> None:
        """All daemons share a guest's processor. If bfdd waited its turn, a busy bgpd would make it drop sessions."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.root / f"run/frr/{daemon}.vty"))
            os.setpriority(os.PRIO_PROCESS, processes.peer_process(connection), _AHEAD)

    def tell_bgpd(self, line: str) -> None:
        """Give it a line of config. A node that has no bgpd is left alone."""
        self.ask("bgpd", "enable", "configure terminal", line)

    def ask(self, daemon: str, *commands: str, seconds: float = COMMAND_TIMEOUT_S) -> str:
        """The last answer, which is empty if the daemon gives none."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(seconds)
            connection.connect(str(self.root / f"run/frr/{daemon}.vty"))
            return [exchange(connection, command)[1] for command in commands][-1]
        return ""

    def _run_exec_lines(self, lines: Sequence[ExecLine]) -> None:
        commands, done = [line.command for line in lines], 0
        while done < len(lines):
            if SLOWDOWN > 1:  # Starting a program costs a guest far more than what `ip` then does.
                done += run_as_batch(commands[done:], self.run)
            if done < len(lines):
                self._run_exec_line(lines[done])
                done += 1

    def _run_exec_line(self, line: ExecLine) -> None:
        seconds = COMMAND_TIMEOUT_S if line.loads else EXEC_SECONDS

        def run(words: list[str]) -> tuple[int, str]:
            if not line.stays:
                return processes.run(self.exec_line_command(words), seconds)
            is_idle = self._idling(line)
            done = processes.capture(self.exec_line_command(words), seconds, may_stay=is_idle)
            if done.status is None and not is_idle(done.stderr):
                cause = f"it was still running after {seconds:g} s, and the lab went on without waiting for it"
                self.problems.append(Problem("not-emulated", self.spec.name, cause, location=line.location))
            return done.status or 0, merged(done)

        self._judge(line, run, self._script, seconds)

    def _idling(self, line: ExecLine) -> Callable[[bytes], bool]:
        copied = (file for call in self.setup_calls for file in call.copied)
        return idling(line.command, (*self.spec.files.values(), *copied))

    def _judge(
        self, line: ExecLine, start: Callable[[list[str]], tuple[int, str]], read: Callable[[str], str], seconds: float
    ) -> None:
        """Run a line, and note what failed in it."""
        rejected: list[Problem] = []
        traced: list[str] = []

        def run(words: list[str]) -> tuple[int, str]:
            status, output = start(words)
            traced.extend(traced_commands(output).splitlines())
            self._features |= asked_for("\n".join(traced))
            rejected.extend(self._rejected_in(line, output))
            return status, output

        try:
            failures = list(run_exec_line(line.command, run, read))
        except TimeoutError:
            failures = [ExecFailure(line.command, f"it did not end within {seconds:g} s")]
        failures = self._naming_missing_tools(failures, traced)
        self.problems += rejected
        for command, cause, in_script in dict.fromkeys(failures):
            if not (rejected and (command == line.command or command.startswith("vtysh -f"))):
                location = self._place_in_script(line, command)
                problem = Problem("failed-exec", self.spec.name, cause, command, location, in_script, line.origin)
                self.problems.append(problem)

    def _naming_missing_tools(self, failures: list[ExecFailure], traced: list[str]) -> list[ExecFailure]:
        """Images have the old network tools, and machines often lack them. A script may have hidden the complaint."""
        failed = {failure.command for failure in failures}
        known = failures + [ExecFailure(each, "", True) for each in traced if each not in failed]
        used = {program_of(words_of(each.command)) for each in known} & _OLD_TOOLS.keys()
        missing = {name for name in used if self.run(["sh", "-c", f"command -v {name}"])[0]}
        return [
            each._replace(cause=f"{name} is not installed; install {_OLD_TOOLS[name]} or busybox")
            if name in missing
            else each
            for each in known
            if (name := program_of(words_of(each.command))) in missing or each.cause
        ]

    def _rejected_in(self, line: ExecLine, output: str) -> Iterator[Problem]:
        """The lines of frr.conf that FRR refused when a script gave them to it."""
        for (start, end), said in zip(line.loads, said_by("vtysh -f", output), strict=False):
            file = self.spec.files[FRR_CONF]
            part = "\n".join(self.bound_config.split("\n")[start:end])
            for problem in rejected_lines(self.spec.name, part, file.source, 0, said):
                if number := problem.location and problem.location.line:
                    place = Location(file.source, start + number)
                    yield replace(problem, location=place, origin=origin_at(file.origins, place.line))
                else:
                    yield replace(problem, location=line.location)

    def _place_in_script(self, line: ExecLine, command: str) -> Location | None:
        """Where no line of the topology runs a script, its own line is the one to show."""
        if not line.location or line.location.line:
            return line.location
        scripts = (file for file in self.spec.files.values() if file.source == line.location.file)
        script = next((file.content.decode(errors="replace") for file in scripts), "")
        return replace(line.location, line=line_of(command, script))

    def _script(self, path: str) -> str:
        """The text of a script that the lab binds into the node, or an empty string for any other path."""
        file = self.spec.files.get(posixpath.normpath(posixpath.join("/", path)))
        return file.content.decode(errors="replace") if file else ""

    def _start_exabgp(self) -> None:
        """Start ExaBGP. If its config kills it, it is reported later like any dead daemon, with its log."""
        output = _output_file(EXABGP)
        # While it is idle, it asks every session 100 times a second, divided by this. A message wakes it anyway.
        slower = f"exabgp_reactor_speed={max(1, len(self.ports) // _SESSIONS_AT_FULL_SPEED)}"
        program = ["env", *_EXABGP_SETTINGS, slower, *self.exabgp_program(), "server", EXABGP_CONF]
        self.run(["sh", "-c", f': >{output}; "$@" >{output} 2>&1 & echo $! >{_pid_file(EXABGP)}', "sh", *program])
        self._wait_until(
            lambda: "loaded new configuration" in self._read(output) or not self.process(EXABGP),
            "ExaBGP did not load its config",
        )


def slow_loading(node: str, lists: dict[str, int]) -> str:
    name, length = next(iter(lists.items()))
    return f"{node}: `{name}` has {length:,} entries, and FRR before 9.0 needs about {loading_seconds(lists):.0f} s"


def _process(root: str, daemon: str) -> str | None:
    with suppress(OSError, ValueError):
        process = f"{root}/proc/{int(processes.read_start(f'{root}{_pid_file(daemon)}'))}"
        if processes.is_running(process):
            return process
    return None


def _pid_file(daemon: str) -> str:
    return "/run/exabgp.pid" if daemon == EXABGP else f"/run/frr/{daemon}.pid"


def _log_file(daemon: str) -> str:
    return f"{FRR_LOGS}/fabriclab-{daemon}.log"


def _output_file(daemon: str) -> str:
    return "/tmp/exabgp.out" if daemon == EXABGP else f"{FRR_LOGS}/fabriclab-{daemon}.out"
