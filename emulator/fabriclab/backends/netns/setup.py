"""Running a lab's set-up script in a sandbox where `docker` means the lab's nodes.

The sandbox is a node without links, with a copy of the lab's folder. Its `docker` is a shell script that writes its
arguments to a file and waits on a pipe. We perform the call, write its output there too, and send the status.
"""

import os
import posixpath
import re
import shlex
import stat
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import BinaryIO

from ...analysis.shell import changes_network, commands_in, numbered_lines, program_of, words_of
from ...common.secrets import hide_secrets
from ...model.errors import FabriclabError, Location
from ...model.fabric import NodeKind
from ...model.recording import Problem
from ...model.topology import NodeFile, NodeSpec, Setup, Topology
from .. import processes
from ..docker_calls import LAB_FOLDER, Docker
from ..exec_lines import line_of, run_exec_line, traced_commands
from ..node import BaseNode
from ..pace import SLOWDOWN
from ..processes import Finished
from . import watching
from .filesystem import MACHINE
from .node import NetnsNode

SETUP_SECONDS = 300.0 * SLOWDOWN
_CALLS, _PROGRAMS, _BASH_ENV = "/run/setup", "/run/setup/bin", "/run/setup/bashrc"
_LARGEST_INPUT = 16 * 2**20

_DOCKER = f"""#!/bin/sh
call={_CALLS}/$$
printf '%s\\0' "$FABRICLAB_AT" "$PWD" "${{0##*/}}" "$@" >$call.words
: >$call.in
value=
[ "$1" = container ] && shift
[ "$1" = exec ] && shift && for word; do
    case $value$word in
    -[euw] | --env | --user | --workdir) value=yes ;;
    yes*) value= ;;
    --interactive | -i* | -[dt]i* | -[dt][dt]i) [ -t 0 ] || cat >>$call.in ;;
    -*) ;;
    *) break ;;
    esac
done
[ -p $call.status ] || mkfifo $call.status
exec 9<>$call.status
echo $$ >{_CALLS}/queue
read -r status <&9
[ -s $call.out ] && cat $call.out
[ -s $call.err ] && cat $call.err >&2
exit $status
"""
_SUDO = """#!/bin/sh
while :; do
    case $1 in
    -[ug]) shift 2 ;;
    -*) shift ;;
    *) break ;;
    esac
done
[ $# = 0 ] || exec env "$@"
"""
# containerlab names each container's network namespace after it.
_IP = f"""#!/bin/sh
case "$1 $2" in
"netns exec") shift 2; exec docker exec "$@" ;;
"-n "* | "-netns "*) name=$2; shift 2; exec docker exec "$name" ip "$@" ;;
esac
PATH={watching.PATH} exec ip "$@"
"""
# The trace stays out of what the script captures, and each call learns which line made it.
_BASHRC = """exec 77>&2; BASH_XTRACEFD=77
export FABRICLAB_AT; set -T; trap 'FABRICLAB_AT=${BASH_SOURCE-}:$LINENO' DEBUG
"""
_OWN_TRACE = re.compile(r"(?m)^\++ (FABRICLAB_AT=|BASH_XTRACEFD=|export FABRICLAB_AT|set -T|trap 'FABRICLAB_AT).*\n")
_STAND_INS = {"docker": _DOCKER, "clab": _DOCKER, "containerlab": _DOCKER, "sudo": _SUDO, "ip": _IP}
_BY_PATH = re.compile(r"(?m)^(?:sudo )?/\S*bin/(?:docker|sudo|clab|containerlab) .*")
_OTHER_WAYS_IN = re.compile(r"(?m)^((?:sudo |timeout \S+ )*(ssh|scp|sshpass|ansible\S*|nsenter|podman) .*)")
_THROUGH_DOCKER = re.compile(r"docker |clab |containerlab |ip (netns exec|-n|-netns) ")
_ONLY_ON_THE_MACHINE = ("modprobe", "clear", "tput", "ethtool", "systemctl", "service", "sysctl")
_ONLY_CLOSES = re.compile(r"|#.*|done|fi|esac|[})]")


def run_setup(topology: Topology, nodes: Mapping[str, BaseNode]) -> list[Problem]:
    """Run the script and all that it leaves in the background. Return what went wrong outside the nodes."""
    assert topology.setup
    sandbox = NetnsNode(_sandbox_spec(topology.setup), (), MACHINE)
    sandbox.boot()
    try:
        return list(_Session(topology.setup, sandbox, Docker(topology, nodes, sandbox)).run())
    finally:
        sandbox.power_off()


def _sandbox_spec(setup: Setup) -> NodeSpec:
    files = {f"{LAB_FOLDER}/{name}": file for name, file in setup.files.items()}
    files |= {f"{_PROGRAMS}/{name}": NodeFile(text.encode(), name, True) for name, text in _STAND_INS.items()}
    files[_BASH_ENV] = NodeFile(_BASHRC.encode(), "bashrc")
    environment = {"PATH": f"{_PROGRAMS}:{watching.PATH}", "BASH_ENV": _BASH_ENV, "USER": "root"}
    return NodeSpec("setup", NodeKind.HOST, files=files, env=environment)


class _Session:
    def __init__(self, setup: Setup, sandbox: NetnsNode, docker: Docker) -> None:
        self._setup, self._sandbox, self._docker = setup, sandbox, docker
        self._script = setup.files[setup.script]
        self._text = self._script.content.decode(errors="replace")
        self._errors: list[Exception] = []
        self._last_failed: Location | None = None
        # Opened before the script runs. A path could by then lead through a link of its making, out of the sandbox.
        self._folder = os.open(sandbox.root / _CALLS.lstrip("/"), os.O_RDONLY | os.O_DIRECTORY)
        os.mkfifo("queue", dir_fd=self._folder)
        self._queue = os.open("queue", os.O_RDWR, dir_fd=self._folder)

    def run(self) -> Iterator[Problem]:
        threading.Thread(target=self._serve, daemon=True).start()
        deadline, status, output = time.monotonic() + SETUP_SECONDS, 0, ""

        def run_script(words: list[str]) -> tuple[int, str]:
            nonlocal status, output
            in_lab = ["sh", "-c", f'cd {LAB_FOLDER} && exec "$@"', "sh", *words]
            status, output = processes.run(self._sandbox.command(in_lab), SETUP_SECONDS)
            output = _OWN_TRACE.sub("", output)
            return status, output

        path = f"./{self._setup.script}"
        command = shlex.join([path] if self._text.startswith("#!") else ["bash", path])
        try:
            failures = list(run_exec_line(command, run_script, lambda _: self._text))
            while self._is_busy():
                if time.monotonic() > deadline:
                    raise TimeoutError
                time.sleep(0.05)
        except TimeoutError:
            cause = f"the set-up script, or a job that it left running, did not end within {SETUP_SECONDS:g} s"
            raise FabriclabError(f"{self._script.source}: {cause}") from None
        finally:
            os.write(self._queue, b"end\n")
        if self._errors:
            raise self._errors[0]
        yield from self._docker.problems
        own = [each for each in failures if each.in_script and _matters(each.command, each.cause)]
        for line, program in dict.fromkeys(_OTHER_WAYS_IN.findall(traced_commands(output))):
            # Only the program is shown, as the trace has the values of variables.
            yield Problem("failed-setup", "", "only `docker` reaches the nodes", program, self._in_script(line))
        yield from (self._problem(each.command, each.cause) for each in dict.fromkeys(own))
        for line in _BY_PATH.findall(traced_commands(output)):
            yield self._problem(line, "the machine's own program reaches nothing here; name it without its folder")
        if status and not own and not self._ended_with_a_failed_call():
            last = traced_commands(output).rpartition("\n")[2]
            said = "".join([line for line in output.splitlines() if not line.startswith("+")][-1:])
            cause = f"it ended with status {status}" + (f", after saying: {hide_secrets(said)[:200]}" if said else "")
            yield Problem("failed-setup", "", cause, self._setup.script, self._in_script(last))

    def _problem(self, command: str, cause: str) -> Problem:
        return Problem("failed-setup", "", hide_secrets(cause), hide_secrets(command), self._in_script(command))

    def _in_script(self, command: str) -> Location:
        return Location(self._script.source, line_of(command, self._text) if command else None)

    def _ended_with_a_failed_call(self) -> bool:
        """Its node reports that call, and no part of the script was left out."""
        place = self._last_failed
        if not (place and place.line and place.file == self._script.source) or re.search(r"set -\w*e", self._text):
            return False
        return all(_ONLY_CLOSES.fullmatch(text) for number, text in numbered_lines(self._text) if number > place.line)

    def _is_busy(self) -> bool:
        return any(each.name.isdecimal() and each.name != "1" for each in (self._sandbox.root / "proc").iterdir())

    def _serve(self) -> None:
        with os.fdopen(os.dup(self._queue), "rb") as queue:
            while (call := queue.readline(20).strip()) != b"end":
                if call.isdigit():
                    threading.Thread(target=self._answer, args=(call.decode(),), daemon=True).start()

    def _answer(self, call: str) -> None:
        try:
            at, folder, *words = map(os.fsdecode, self._read(f"{call}.words").split(b"\0")[:-1])
            place = self._place(at, folder, words)
            done = self._docker.perform(words, self._read(f"{call}.in"), folder, place)
            self._last_failed = place if done.status else None
        except Exception as error:  # The script waits for an answer, and the error is raised once it has ended.
            self._errors.append(error)
            done = Finished(125)
        with suppress(OSError):  # The caller has gone.
            self._write(f"{call}.out", done.stdout)
            self._write(f"{call}.err", done.stderr)
            self._write(f"{call}.status", b"%d\n" % (done.status or 0))

    def _place(self, at: str, folder: str, words: list[str]) -> Location:
        """The line that made a call. Only bash says which, so for other shells it is the line that reads so."""
        path, _, number = at.rpartition(":")
        names = (posixpath.relpath(posixpath.join(start, path), LAB_FOLDER) for start in (folder, LAB_FOLDER) if path)
        told = next((self._setup.files[name] for name in names if name in self._setup.files), None)
        if told and number.isdecimal():
            line = "".join(told.content.decode(errors="replace").split("\n")[int(number) - 1 :][:1])
            if not any(program_of(words_of(each)).endswith(".sh") for each in commands_in(line)):
                return Location(told.source, int(number))
        scripts = (file for name, file in self._setup.files.items() if name.endswith(".sh"))
        for file in (self._script, *scripts):
            if found := line_of(shlex.join(words), file.content.decode(errors="replace")):
                return Location(file.source, found)
        return Location(self._script.source)

    def _read(self, name: str) -> bytes:
        with self._open(name, os.O_RDONLY) as file:
            content = file.read(_LARGEST_INPUT + 1) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else b""
        if len(content) > _LARGEST_INPUT:
            raise FabriclabError(f"{self._script.source}: a command's input is over {_LARGEST_INPUT >> 20} MiB")
        return content

    def _write(self, name: str, content: bytes) -> None:
        with self._open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
            file.write(content)

    def _open(self, name: str, flags: int) -> BinaryIO:
        descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._folder)
        return os.fdopen(descriptor, "wb") if flags & os.O_WRONLY else os.fdopen(descriptor, "rb")


def _matters(command: str, cause: str) -> bool:
    """Whether a command that failed in the sandbox itself may have left the lab short of something."""
    words = words_of(command)
    text = " ".join(words)
    if _THROUGH_DOCKER.match(text) or _OTHER_WAYS_IN.match(text) or program_of(words) in _ONLY_ON_THE_MACHINE:
        return False
    return changes_network(command) or cause.endswith("not found")
