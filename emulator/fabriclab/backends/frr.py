"""Starting FRR: which daemons the daemons file enables, and which config lines vtysh rejects.

The daemons file is shell code. It is parsed, and never run.

vtysh gives a line number for a line that it cannot parse, or that a daemon refuses at once. FRR commits other lines in
groups. It reports a refused group later, either at an unrelated line or at the end and with exit status 0.
"""

import re
import shlex
import socket
from collections import Counter
from collections.abc import Iterator, Sequence

from ..model.errors import Location
from ..model.recording import Problem

# In starting order: a daemon that finds mgmtd or zebra missing only tries again after a pause.
_DAEMONS = (
    *("mgmtd", "zebra", "staticd", "bfdd", "bgpd", "ripd", "ripngd", "ospfd", "ospf6d", "isisd", "babeld"),
    *("pimd", "pim6d", "ldpd", "nhrpd", "eigrpd", "sharpd", "pbrd", "fabricd", "vrrpd", "pathd"),
)
ALWAYS_ON = ("mgmtd", "zebra", "staticd")

_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)=("[^"]*"|'[^']*'|[^\s;]*)""", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
# A variable that doubles itself on each line would fill the memory.
_MAX_USES, _MAX_CHARACTERS = 16, 4096
_PLATFORM_OPTION = re.compile(
    r"(?:-M ?|--module[ =])(?:\w+_)?(?:snmp|fpm|fpm_\w+|cumulus_mlag|grpc|sysrepo|confd)(?:\.so)?(?::.*)?"
    r"|--asic-offload(?:=.*)?"
)

_NUMBERED = re.compile(r"line (?P<number>\d+): (?:% )?(?P<verdict>[A-Za-z ]+)(?:\[(?P<mode>\d+)\])?")
_GROUP_FAILED = "% Configuration failed"
_GROUP_MEMBER = "- "
_LOGGED_REFUSAL = re.compile(r"failed txn-id: \d+ err: (.*)")
_HARMLESS_OUTPUT = re.compile(
    r"The route-map '.*' does not exist|.*processing failure: \d+|Error type: |The following commands were|"
    r".*reset (all|this) peers? to take effect|% ?(Warning|Note)\b|vtysh: error reading|Warning: connecting|"
    # mgmtd holds this lock while it greets a daemon, and vtysh waits for it.
    r"% Can't enter config; \w+ datastore locked",
    re.IGNORECASE,
)
_END_OF_ANSWER = bytes(3)
_OUTSIDE_CONFIGURATION = "3"
START_MARK, END_MARK = "XFRR_start_configuration", "XFRR_end_configuration"
_ENDED_EARLY = "an earlier `exit` outside any block has ended the configuration"
_PREFIX_LIST_ENTRY = re.compile(r"^[ \t]*(ip(?:v6)?[ \t]+prefix-list[ \t]+\S+)", re.MULTILINE)
_LONG_LIST = 500
_SECONDS_FOR_A_PAIR = 7e-6

_Rejection = tuple[int | None, str]


def exchange(connection: socket.socket, command: str) -> tuple[int, str]:
    """Send a command to a daemon's vty socket. Return its status and its answer."""
    connection.sendall(command.encode() + b"\0")
    answer = bytearray()
    while answer[-4:-1] != _END_OF_ANSWER or len(answer) < 4:
        if not (chunk := connection.recv(1 << 18)):
            raise ConnectionResetError("it closed the connection")
        answer += chunk
    return answer[-1], str(memoryview(answer)[:-4], errors="replace")


def without_platform(options: list[str]) -> tuple[list[str], list[str]]:
    """Split a daemon's options into those to use, and those that need a switch's chip or management software."""
    kept: list[str] = []
    platform: list[str] = []
    words = iter(options)
    for word in words:
        option = [word, next(words, "")] if word in ("-M", "--module") else [word]
        if _PLATFORM_OPTION.fullmatch(" ".join(option)):
            platform.append(" ".join(option))
        else:
            kept += option
    return kept, platform


def keeps_stale_routes(options: list[str]) -> bool:
    """Whether a zebra with these options keeps its predecessor's routes for a while."""
    return any(re.match(r"-[adrR]*K|--graceful", each) for each in options)


def enabled_daemons(text: str) -> dict[str, list[str]]:
    """The options of each daemon that FRR's own start script would run, in starting order."""
    settings = _settings(text)
    common = _words(settings.get("frr_global_options", ""))
    if profile := settings.get("frr_profile"):
        common += ["-F", profile]
    return {
        daemon: common + _words(settings.get(f"{daemon}_options", ""))
        for daemon in _DAEMONS
        if daemon in ALWAYS_ON or settings.get(daemon, "") not in ("", "no", "0")
    }


def _settings(text: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    for name, value in _ASSIGNMENT.findall(text):
        if not value.startswith("'"):
            value = _VARIABLE.sub(lambda use: settings.get(use[1], ""), value, count=_MAX_USES)[:_MAX_CHARACTERS]
        settings[name] = value[1:-1] if value.startswith(("'", '"')) else value
    return settings


def _words(options: str) -> list[str]:
    try:
        return shlex.split(options)
    except ValueError:
        return options.split()  # The daemon then names the option that it cannot read.


def rejected_lines(node: str, config: str, source: str, status: int, output: str) -> list[Problem]:
    """Turn vtysh's complaints into problems. `output` has its stdout and stderr, in the order written."""
    lines = [line.strip() for line in config.split("\n")]
    found = list(dict.fromkeys(_rejections(lines, output)))
    if END_MARK in output and all(cause != _ENDED_EARLY for _, cause in found):
        found.append((None, "an `exit` outside any block kept the daemons from hearing that the config was complete"))
    if status and not found:
        found = [(None, " ".join(output.split()) or f"vtysh ended with status {status}")]
    return [
        Problem("rejected-line", node, cause, lines[number - 1] if number else "", Location(source, number))
        for number, cause in found
    ]


def long_lists(config: str) -> dict[str, int]:
    """The length of each long prefix-list. FRR before 9.0 loads these in quadratic time."""
    lengths = Counter(" ".join(name.split()) for name in _PREFIX_LIST_ENTRY.findall(config))
    return {name: length for name, length in lengths.most_common() if length >= _LONG_LIST}


def loading_seconds(lists: dict[str, int]) -> float:
    """An estimate of how long one daemon of FRR before 9.0 takes to load these lists."""
    return sum(_SECONDS_FOR_A_PAIR * length**2 for length in lists.values())


def lost_refusal(output: str, mgmtd_log: str) -> str:
    """Recover a refusal from mgmtd's log, in the form that vtysh would have printed.

    mgmtd 10.3 aborts if one daemon refuses a group of lines before another daemon has answered.
    """
    is_lost = "closing connection to mgmtd" in output and _GROUP_FAILED not in output
    reasons = _LOGGED_REFUSAL.findall(mgmtd_log) if is_lost else []
    return f"\n{_GROUP_FAILED}\n{reasons[-1]}" if reasons else ""


def _rejections(lines: list[str], output: str) -> Iterator[_Rejection]:
    said: list[str] = []
    for text in map(str.strip, output.split("\n")):
        numbered = _NUMBERED.match(text)
        if numbered and int(numbered["number"]) <= len(lines):
            yield from _numbered(lines, numbered, said)
            said = []
        elif text.startswith(_GROUP_FAILED):
            yield from _unnumbered(lines, said)
            said = [text]
        elif text and not _HARMLESS_OUTPUT.match(text) and END_MARK not in text:
            said.append(text)
    yield from _unnumbered(lines, said)


def _numbered(lines: list[str], match: re.Match[str], said: list[str]) -> Iterator[_Rejection]:
    number, verdict = int(match["number"]), match["verdict"]
    if verdict == "Failure to communicate" and not _is_group(said):
        yield number, _sentence(said) or "a daemon refused it"
        return
    yield from _unnumbered(lines[:number], said)
    if verdict == "Failure to communicate":
        yield number, "it was dropped along with the refused lines before it"
    elif "early exit" in match.string:
        if any(_is_command(line) for line in lines[number:]):
            yield number, "FRR stops reading at an `exit` outside any block, and ignores the rest of the file"
    elif match["mode"] == _OUTSIDE_CONFIGURATION:
        yield number, _ENDED_EARLY
    else:
        yield number, verdict.lower()


def _unnumbered(lines: Sequence[str], said: Sequence[str]) -> Iterator[_Rejection]:
    if _is_group(said):
        members = {text.removeprefix(_GROUP_MEMBER) for text in said if text.startswith(_GROUP_MEMBER)}
        reason = _sentence([text for text in said[1:] if not text.startswith(_GROUP_MEMBER)]) or "configuration failed"
        others = "; FRR also dropped the lines that it committed together with this one" if len(members) != 1 else ""
        yield _likeliest_line(lines, reason, members), reason + others
    else:
        for text in said:
            if text.startswith("%"):
                yield _likeliest_line(lines, text, set()), _sentence([text])


def _likeliest_line(lines: Sequence[str], reason: str, members: set[str]) -> int | None:
    """Guess which line FRR refused: the one that shares the most words with its message.

    If FRR did not list the group's lines in `members`, the line must share a value, such as an address.
    """
    words = set(re.findall(r"[\w./:-]*\w", reason))
    values = {word for word in words if not word.isalpha()}
    scores = {}
    for number, line in enumerate(lines, 1):
        own = line.split()
        if " ".join(own) in members if members else _is_command(line) and values.intersection(own):
            scores[number] = (len(values.intersection(own)), len(words.intersection(own)))
    return max(scores, key=scores.__getitem__, default=None)


def _is_group(said: Sequence[str]) -> bool:
    return bool(said) and said[0].startswith(_GROUP_FAILED)


def _is_command(line: str) -> bool:
    return line not in ("", "end", "exit") and line[0] not in "!#"


def _sentence(said: Sequence[str]) -> str:
    return "; ".join(text.lstrip("% ").removeprefix("Error description: ").rstrip(".") for text in said)
