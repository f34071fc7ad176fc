"""Turning what vtysh prints while it loads a config into problems, each with its line.

vtysh numbers the lines that it cannot parse, and those that a daemon refuses at once. FRR commits
others in groups, and refuses a whole group later: at an innocent line, or at the end and with status 0.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ..model.errors import Location
from ..model.recording import Problem

_NUMBERED = re.compile(r"line (?P<number>\d+): (?:% )?(?P<verdict>[A-Za-z ]+)(?:\[(?P<mode>\d+)\])?")
_GROUP_FAILED = "% Configuration failed"
_GROUP_MEMBER = "- "
_LOGGED_REFUSAL = re.compile(r"failed txn-id: \d+ err: (.*)")
_NO_NEWS = re.compile(
    r"The route-map '.*' does not exist|.*processing failure: \d+|Error type: |The following commands were|"
    r".*reset (all|this) peers? to take effect|% ?(Warning|Note)\b|vtysh: error reading|Warning: connecting|"
    # mgmtd holds this lock while it greets a daemon, and vtysh waits for it.
    r"% Can't enter config; \w+ datastore locked",
    re.IGNORECASE,
)
_OUTSIDE_CONFIGURATION = "3"
END_MARK = "XFRR_end_configuration"
_ENDED_EARLY = "an earlier `exit` outside any block has ended the configuration"
_PREFIX_LIST_ENTRY = re.compile(r"^[ \t]*(ip(?:v6)?[ \t]+prefix-list[ \t]+\S+)", re.MULTILINE)
_LONG_LIST = 500
_SECONDS_FOR_A_PAIR = 7e-6

_Rejection = tuple[int | None, str]


def rejected_lines(node: str, config: str, source: str, status: int, output: str) -> list[Problem]:
    """`output` is both of vtysh's streams, in the order written."""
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
    """The lengths of the prefix-lists that FRR before 9.0 is slow to load: it compares each entry with every other."""
    lengths = Counter(" ".join(name.split()) for name in _PREFIX_LIST_ENTRY.findall(config))
    return {name: length for name, length in lengths.most_common() if length >= _LONG_LIST}


def loading_seconds(lists: dict[str, int]) -> float:
    """What one daemon of those releases needs for them."""
    return sum(_SECONDS_FOR_A_PAIR * length**2 for length in lists.values())


def lost_refusal(output: str, mgmtd_log: str) -> str:
    """What vtysh would have printed. mgmtd 10.3 aborts if one daemon refuses a group before another has answered."""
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
        elif text and not _NO_NEWS.match(text) and END_MARK not in text:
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
    """The line that shares most with FRR's message. Without a list of suspects, it must share a value."""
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
