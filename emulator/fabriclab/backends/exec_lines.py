"""Running a node's `exec` line, and finding each command that failed in it.

A shell goes on after a failure and exits with its last command's status. So it runs with `-x`, which prints each
command ahead of what that command says.
"""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from ..analysis.shell import (
    KERNEL_REFUSAL,
    KERNEL_SETTING,
    SHELLS,
    changes_network,
    commands_in,
    numbered_lines,
    program_of,
    shell_operand,
    words_of,
)
from ..model.errors import Location
from ..model.topology import ExecLine, NodeFile
from .processes import Finished

VTYSH_COMPLAINT = re.compile(
    r"(?m)^(?:line \d+: )?% (?:Unknown command|Command incomplete|Ambiguous|Configuration f).*"
)
LOADS_FRR = re.compile(
    r"(\S*sh -c )?(sudo )?(?:(\S*/)?vtysh (-b|--boot)( -n)?|"
    r"((\S*/)?frrinit\.sh|/etc/init\.d/frr|service frr) (?P<verb>start|restart|reload)|"
    r"systemctl (?P<unit_verb>start|restart|reload) frr(\.service)?)"
)
"""A command that has FRR read frr.conf."""
_READERS = ("ping", "ping6", "fping", "traceroute", "tracepath", "mtr", "tcpdump", "sleep", "cat", "ls", "ss", "grep")
_IDLING = re.compile(r"(?m)^\++ (exec )?(\S*/)?(sleep (inf\w*|\d{3,}\S*|\S+[hd])|tail -[fF] .*|wait)\n\Z")
_IDLE_LOOP = re.compile(
    r"\bwhile\s+(?:true|:|\[ 1 \]|sleep [\w.]+)[\s;]+do\s+"
    r"(?:(?:sleep [\w.]+|wait(?: \"?\$\{?!\}?\"?)?|true|:|date|echo [^;&|>`(\n]*)[\s;&]++)++done\b(?![^;\n]*[&)])"
)
_SLEEP = re.compile(r"\bsleep [\w.]+")
_LAST_SLEEP = re.compile(r"(?m)^\++ (sleep \S+)\n(\++ wait.*\n)?\Z")
_CHARACTERS_KEPT = 2000
_TRACED = re.compile(r"^\++ (.*)\n", re.MULTILINE)
_MISSING_PROGRAM = re.compile(r": (command )?not found$", re.MULTILINE)
_ERROR_WORDS = re.compile(
    r"\berror\b|\bcannot\b|can't|no such|invalid|denied|not permitted|read-only|does not exist|"
    r"garbage|unknown|usage:|not complete|incomplete|ambiguous|failed|bad (rule|argument)|no chain",
    re.IGNORECASE,
)
# A batch remembers each name's interface index, so nothing in it may delete, rename or move an interface.
_BATCHABLE = {
    "ip": re.compile(r"ip (link (add|set(?!.* (name|netns) ))|(addr|address|route) (add|replace)) [\w .:/+-]{1,400}"),
    "bridge": re.compile(r"bridge (vlan add|fdb (append|replace)) [\w .:/-]{1,400}"),
}
# A command of each program that always succeeds, and what it prints.
_MARKS = {"ip": ("link show dev lo", "1: lo: <"), "bridge": ("vlan show dev lo", "vlan-id")}
_LONGEST_BATCH = 250  # It has to fit in one argument.
_SHOWN_WITH_VALUES = ("ip", "tc", "bridge", "route", "ifconfig", "sysctl")
_SILENCED = re.compile(r"\|\|\s*(true|:)(?!\w)")


class ExecFailure(NamedTuple):
    command: str
    cause: str
    in_script: bool = False


class SetupCall(NamedTuple):
    """What a set-up script asked of one node."""

    words: tuple[str, ...]
    location: Location
    stdin: bytes = b""
    variables: tuple[str, ...] = ()
    folder: str = "/"
    detached: bool = False
    is_copy: bool = False
    copied: tuple[NodeFile, ...] = ()
    """The lab's own files among those that it copies."""

    @property
    def line(self) -> ExecLine:
        """A script that a shell gets as its input becomes its argument, where its commands can be told apart."""
        words = self.words
        if self.stdin and program_of(words) in SHELLS and all(re.fullmatch(r"-[eilsux]*", x) for x in words[1:]):
            options = [word for word in words[1:] if re.fullmatch(r"-[eux]+", word)]
            words = (words[0], *options, "-c", self.stdin.decode(errors="replace"))
        return ExecLine(shlex.join(words), self.location, stays=self.detached)

    @property
    def only_reads(self) -> bool:
        program = program_of(self.words)
        looks = program in ("ip", "bridge", "tc", "vtysh") and not self.stdin
        command = shlex.join(self.words)
        return program in _READERS or (looks and not changes_network(command) and not LOADS_FRR.fullmatch(command))


def as_copied(config: NodeFile, calls: Sequence[SetupCall]) -> NodeFile:
    """The lab's own file, if a set-up script has put a copy of it in the place of `config`."""
    copies = (file for call in reversed(calls) for file in call.copied)
    return next((file for file in copies if file.content == config.content), config)


def idling(command: str, files: Iterable[NodeFile]) -> Callable[[bytes], bool]:
    """A test of whether a command's trace has come to where it only keeps its container alive.

    A short sleep may be a pause in its work. It counts only if the scripts have it nowhere but in an empty loop.
    """
    texts = (file.content.decode(errors="replace") for file in files if b"sleep" in file.content)
    scripts = "\n".join((command, *texts))
    endless = {*_SLEEP.findall(scripts)} - {*_SLEEP.findall(_IDLE_LOOP.sub("", scripts))}

    def is_idle(trace: bytes) -> bool:
        end = trace[-1000:].decode(errors="replace")
        return bool(_IDLING.search(end) or ((last := _LAST_SLEEP.search(end)) and last[1] in endless))

    return is_idle


def merged(done: Finished) -> str:
    """A command's outputs as one text. A trace is in stderr, and of stdout only vtysh's complaints belong in it."""
    stdout, stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    if not _TRACED.search(stderr):
        return stdout + stderr
    complaints = VTYSH_COMPLAINT.findall(stdout)
    return "".join(f"+ vtysh\n{line}\n" for line in complaints) + stderr


def without_trace(stderr: bytes) -> bytes:
    return _TRACED.sub("", stderr.decode(errors="replace")).encode()


def run_exec_line(
    line: str, run: Callable[[list[str]], tuple[int, str]], read: Callable[[str], str]
) -> Iterator[ExecFailure]:
    """Run one line, and yield its failed commands. `run` runs a command in the node, and `read` reads a file there."""
    try:
        words = shlex.split(line) or ["true"]
    except ValueError as error:
        yield ExecFailure(line, f"it cannot be split into words: {str(error).lower()}")
        return
    words, script = _traced(words, read)
    status, output = run(words)
    before, *rest = _TRACED.split(output) if script else [output]
    if rest:
        yield from _failures_in(script, status, before, list(zip(rest[::2], rest[1::2], strict=True)))
    elif program_of(words) == "vtysh" and (complaints := VTYSH_COMPLAINT.findall(output)) and not status:
        yield ExecFailure(line, _one_line(" ".join(complaints)))  # Given lines as its input, it always succeeds.
    elif status or (changes_network(line) and (KERNEL_REFUSAL.search(output) or _MISSING_PROGRAM.search(output))):
        yield ExecFailure(line, _one_line(output) or f"exit status {status}")


def run_as_batch(lines: Sequence[str], run: Callable[[list[str]], tuple[int, str]]) -> int:
    """Give the plain `ip` or `bridge` lines at the start of the list to one program, and return how many succeeded.

    It stops at the first that fails, and does not always say which. So each is followed by one that prints a line.
    """
    program = "bridge" if lines and lines[0].startswith("bridge ") else "ip"
    plain = list(takewhile(_BATCHABLE[program].fullmatch, lines[:_LONGEST_BATCH]))
    if len(plain) < 2:
        return 0
    mark, printed = _MARKS[program]
    batch = "".join(f"{line.partition(' ')[2]}\n{mark}\n" for line in plain)
    return run(["sh", "-c", f'printf %s "$0" | {program} -batch -', batch])[1].count(printed)


def traced_commands(output: str) -> str:
    """The commands that a shell printed as it ran them, one to a line."""
    return "\n".join(_TRACED.findall(output))


def said_by(start: str, output: str) -> list[str]:
    """The output of each traced command that starts so, or the whole output of a program that is not a shell."""
    before, *rest = _TRACED.split(output)
    steps = zip(rest[::2], rest[1::2], strict=True)
    return [said for command, said in steps if command.startswith(start)] if rest else [before]


def line_of(command: str, script: str) -> int | None:
    """The number of the script's line that has a command, which may be spelt as `sh -x` prints it."""
    spelt = " ".join(words_of(command))
    lines = [(number, each) for number, text in numbered_lines(script) for each in commands_in(text)]
    same = (number for number, each in lines if words_of(each) == words_of(command))
    alike = (number for number, each in lines if each[0] not in '$"' and _pattern(each).fullmatch(spelt))
    return next(same, None) or next(alike, None)


def _traced(words: list[str], read: Callable[[str], str]) -> tuple[list[str], str]:
    """The command to run, and the text of its shell script if it has one."""
    if operand := shell_operand(words):
        script = operand[0] if operand[1] else read(operand[0])
        options = next(number for number, word in enumerate(words) if number and not word.startswith("--"))
        return [*words[:options], "-x", *words[options:]] if script else words, script
    script = read(words[0]) if "/" in words[0] else ""
    interpreter = script.partition("\n")[0][2:].split() if script.startswith("#!") else []
    if any(program_of([word]) in SHELLS for word in interpreter):
        # One that may not be executed must still fail.
        start = f'[ -x "$0" ] || exec "$0"; exec {shlex.join(interpreter)} -x "$0" "$@"'
        return ["sh", "-c", start, *words], script
    return words, ""


def _failures_in(script: str, status: int, before: str, steps: list[tuple[str, str]]) -> Iterator[ExecFailure]:
    written = commands_in(script)
    patterns = [_pattern(command) for command in written]

    def place(command: str) -> int | None:
        spelt = " ".join(words_of(command))
        return next((number for number, pattern in enumerate(patterns) if pattern.fullmatch(spelt)), None)

    # A shell that cannot open a file says so before it prints the command, or in its place.
    unopened = [
        line for line in "".join([before, *(said for _, said in steps)]).splitlines() if _ERROR_WORDS.search(line)
    ]
    redirected = {
        command: line
        for line in unopened
        for path in KERNEL_SETTING.findall(line)
        for command, pattern in ((each, _pattern(each.rpartition(">")[2])) for each in written if ">" in each)
        if pattern.fullmatch(path.rstrip(":")) and not re.search(rf"{re.escape(command)}\s*\|\|", script)
    }
    yield from (ExecFailure(command, _one_line(line), True) for command, line in redirected.items())
    for number, (command, said) in enumerate(steps):
        is_last = number == len(steps) - 1
        if not is_last and steps[number + 1][0] in ("true", ":") and _SILENCED.search(script):
            continue
        if any(line in said for line in redirected.values()):
            continue
        # The trace has the values of variables, which may be secret, and neither quotes nor redirections.
        if (at := place(command)) is not None and program_of(words_of(command)) not in _SHOWN_WITH_VALUES:
            command = written[at]
        complains = KERNEL_REFUSAL.search(said) or _MISSING_PROGRAM.search(said)
        if complains or (is_last and status) or (changes_network(command) and _is_complaint(command, said)):
            yield ExecFailure(command, _one_line(said) or f"exit status {status}", True)
    if status:
        ran, last = {place(command) for command, _ in steps}, steps[-1][0]
        for number in range((place(last) or 0) + 1, len(written)):
            command = written[number]
            if (
                place(command) not in ran
                and number not in ran
                and changes_network(command)
                and command not in redirected
            ):
                yield ExecFailure(command, f"it did not run: the script ended at `{program_of(words_of(last))}`", True)


def _is_complaint(command: str, said: str) -> bool:
    """Whether a command's output reports an error.

    A nested script may print anything, so only clear errors count. vtysh's warning about vtysh.conf is harmless.
    """
    program = program_of(words_of(command))
    is_script = program in SHELLS or program.endswith((".sh", ".py")) or program.startswith("python")
    said = re.sub(r"(?m)^(Warning|% Can't open configuration file|Configuration file).*", "", said)
    return bool(re.search(r"(?m)^Error: |No such file" if is_script else _ERROR_WORDS, said))


def _pattern(command: str) -> re.Pattern[str]:
    """A pattern that matches a script's command as `sh -x` prints it."""
    plain = " ".join(words_of(re.sub(r"\s*[\d&]?[<>]+&?\s*\S+", "", command)))
    parts = re.split(r"\$\{[^}]*\}|\$\([^)]*\)|\$[\w@*]+|\*", plain)
    return re.compile(".*".join(map(re.escape, parts)))


def _one_line(output: str) -> str:
    return " ".join(output[-_CHARACTERS_KEPT:].removeprefix("/usr/bin/env: ").split())
