"""Sending commands to one router's daemons.

Queries use a socket that stays open to each daemon, because starting vtysh for each would take 100 times longer. Config
changes that may concern several daemons use vtysh, which knows which daemon each line is for.
"""

import json
import os
import re
import select
import shlex
import socket
import subprocess
import time
from collections.abc import Collection, Container
from typing import Any, NamedTuple

from ...backends.base import RunningNode
from ...backends.frr import exchange
from ...backends.pace import SLOWDOWN
from ...backends.processes import is_waiting, peer_process, threads
from ...model.errors import FabriclabError

_ANSWER_TIMEOUT_S = 30 * SLOWDOWN
_HUNG_TIMEOUT_S = 2 * SLOWDOWN
_ROUTING_DAEMONS = ("zebra", "mgmtd", "staticd", "bgpd", "bfdd", "ospfd", "ospf6d", "isisd")
_IDLE_CHECKS, _IDLE_CHECK_GAP_S = 10, 0.001
_NOT_UNDERSTOOD = (2, 3, 4)  # No such command, an ambiguous one, an incomplete one.
_TIMER = re.compile(r"^  [(&*]*(\w+)\)* *(.*)$", re.MULTILINE)
_JSON_START = re.compile(r"\s*[{[]")
_TIME_LEFT = re.compile(r"(\d+):(\d\d):(\d\d\.\d+)")
_LIST_TIMERS = ("show event timers", "show thread timers")  # FRR 9 renamed it.

_TIMEOUT_S = 120 * SLOWDOWN


class NoAnswer(FabriclabError):
    """A daemon has gone, hangs, or is not ready."""

    def __init__(self, node: str, cause: str) -> None:
        super().__init__(f"{node}: {cause}")
        self.node, self.cause = node, cause


class Timer(NamedTuple):
    function: str
    seconds_left: float


class Daemons:
    def __init__(self, name: str, node: RunningNode) -> None:
        self.name = name
        self._node = node
        self._sockets: dict[str, socket.socket] = {}
        self._opened_by = os.getpid()
        self._hung: set[str] = set()
        """The daemons that have let a query time out. They get a short timeout until they answer again."""
        self._timers_command = _LIST_TIMERS[0]

    def alive(self) -> set[str]:
        return {daemon for daemon, alive in self._node.daemons().items() if alive}

    def process(self, daemon: str) -> int:
        return peer_process(self._connection(daemon))

    def busy(self, alive: Collection[str]) -> str | None:
        """The name of a daemon that has work to do, or None.

        A message wakes the thread that reads it. So if all threads are asleep, no message is waiting to be read,
        however busy the machine is.
        """
        owners = {thread: name for name in _ROUTING_DAEMONS if name in alive for thread in threads(self.process(name))}
        for _ in range(_IDLE_CHECKS):
            busy = next((daemon for thread, daemon in owners.items() if not is_waiting(thread)), None)
            if busy is None:
                break
            time.sleep(_IDLE_CHECK_GAP_S)
        return busy

    def text(self, daemon: str, command: str) -> str:
        return self._ask(daemon, command)[1]

    def json(self, daemon: str, command: str) -> Any:
        """A command's JSON output. It is empty if the protocol is not configured, which some daemons say in text."""
        try:
            return json.loads(self.json_text(daemon, command), strict=False)
        except ValueError as error:
            raise NoAnswer(self.name, f"{daemon} answered `{command}` with broken JSON: {error}") from None

    def json_text(self, daemon: str, command: str) -> str:
        status, answer = self._ask(daemon, f"{command} json" if " json" not in command else command)
        if status in _NOT_UNDERSTOOD:
            raise NoAnswer(self.name, f"{daemon} does not know the command `{command}`")
        if not _JSON_START.match(answer):
            return "{}"
        # FRR 10.3 writes a comma before the totals of an EVPN table that is empty.
        return answer.replace(",", "", 1) if answer.startswith("{\n,") else answer

    def timers(self, daemon: str, ignored: Container[str] = ()) -> list[Timer]:
        for command in dict.fromkeys((self._timers_command, *_LIST_TIMERS)):
            status, answer = self._ask(daemon, command)
            if status == 0:
                self._timers_command = command
                return parse_timers(answer, ignored)
        raise NoAnswer(self.name, f"{daemon} cannot list its timers")

    def running_config(self, daemon: str) -> str:
        return self.text(daemon, "write terminal")

    def configure(self, daemon: str, lines: list[str]) -> None:
        try:
            for line in ("configure terminal", *lines):
                status, answer = self._ask(daemon, line)
                if status != 0:
                    raise FabriclabError(f"{daemon} on {self.name} refused `{line}`: {answer.strip()}")
        finally:
            self._ask(daemon, "end")

    def _socket_path(self, daemon: str) -> str:
        return f"{self._node.root}/run/frr/{daemon}.vty"

    def _connection(self, daemon: str) -> socket.socket:
        if self._opened_by != os.getpid():  # An answer that a fork gave up on must not reach its parent.
            self._sockets, self._opened_by = {}, os.getpid()
        if daemon in self._sockets and _has_closed(self._sockets[daemon]):
            self._sockets.pop(daemon).close()
        if daemon not in self._sockets:
            connection = socket.socket(socket.AF_UNIX)
            try:
                connection.settimeout(_HUNG_TIMEOUT_S if daemon in self._hung else _ANSWER_TIMEOUT_S)
                connection.connect(self._socket_path(daemon))
                exchange(connection, "enable")
            except OSError as error:
                connection.close()
                raise NoAnswer(self.name, f"{daemon} does not answer: {error.strerror or error}") from None
            connection.settimeout(_ANSWER_TIMEOUT_S)
            self._hung.discard(daemon)
            self._sockets[daemon] = connection
        return self._sockets[daemon]

    def _ask(self, daemon: str, command: str) -> tuple[int, str]:
        try:
            return exchange(self._connection(daemon), command)
        except OSError as error:
            if connection := self._sockets.pop(daemon, None):
                connection.close()  # A late answer must not be taken for the next one.
            if isinstance(error, TimeoutError):
                self._hung.add(daemon)
            raise NoAnswer(self.name, f"{daemon} does not answer: {error.strerror or error}") from None


def parse_timers(answer: str, ignored: Container[str] = ()) -> list[Timer]:
    return [Timer(name, _seconds_left(shown)) for name, shown in _TIMER.findall(answer) if name not in ignored]


def _seconds_left(shown: str) -> float:
    """An overdue timer shows a minus sign, or dashes."""
    left = _TIME_LEFT.fullmatch(shown)
    return int(left[1]) * 3600 + int(left[2]) * 60 + float(left[3]) if left else 0.0


def _has_closed(connection: socket.socket) -> bool:
    """Whether the daemon has closed the socket. It never writes unasked, so a readable socket means the end."""
    readable = select.poll()
    readable.register(connection, select.POLLIN)
    return bool(readable.poll(0))


def vtysh(node: RunningNode, *arguments: str) -> tuple[int, str]:
    """Run vtysh in a node. Return its exit status, and its stdout and stderr in the order written."""
    return _run(node, ["vtysh", *arguments], b"")


def run_in(node: RunningNode, command: str) -> tuple[int, str]:
    return _run(node, shlex.split(command), b"")


def write_file(node: RunningNode, path: str, content: bytes) -> None:
    """Write a file from inside the node, so that symbolic links resolve within the node."""
    status, output = _run(node, ["sh", "-c", 'cat >"$0"', path], content)
    if status:
        raise FabriclabError(f"cannot write a router's {path}: {output.strip()}")


def remove_files(node: RunningNode, paths: Collection[str]) -> None:
    status, output = _run(node, ["rm", "-f", *paths], b"") if paths else (0, "")
    if status:
        raise FabriclabError(f"cannot remove a router's {', '.join(paths)}: {output.strip()}")


def _run(node: RunningNode, words: list[str], data: bytes) -> tuple[int, str]:
    try:
        done = subprocess.run(
            node.command(words), input=data, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise FabriclabError(f"{words[0]} did not end within {_TIMEOUT_S} s") from None
    return done.returncode, done.stdout.decode(errors="replace")
