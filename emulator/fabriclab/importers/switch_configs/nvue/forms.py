"""Reading NVUE's two forms, YAML and `nv set` commands, into a tree of settings."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from math import prod
from typing import Any

from ....common.secrets import HIDDEN
from ....inputs.document import LocatedDict, LocatedList, read_yaml
from ....model.errors import InputError, Location, Origin
from ....model.topology import NodeFile
from ...frr_files import cleaned
from ..switch import Omitted
from .settings import Setting, redacted

MAX_SETTINGS = 1_000_000
MAX_RANGE = 4096
MAX_WORDS = 32

_PROMPT = r"(?:[\w.-]++@[\w.-]++(?::[^\s$#]*+)?[$#]|\$(?= ))"
_PROMPT_LINE = re.compile(rf"^[ \t]*+{_PROMPT}.*", re.MULTILINE)
_PROMPTS = re.compile(rf"^[ \t]*+{_PROMPT}", re.MULTILINE)
_COMMAND = re.compile(rf"^[ \t]*+{_PROMPT}?[ \t]*+(?:sudo[ \t]++)?nv[ \t]++(?:un)?set[ \t]", re.MULTILINE | re.I)
_SECTIONS = "acl|bridge|evpn|interface|mlag|nve|platform|qos|router|service|system|vrf"
_DOCUMENT = re.compile(
    rf"""(?:^[ \t]*+(?:-[ \t]++)?|\{{\s*+)["']?set["']?[ \t]*+:(?:\s|\#.*+|\{{)*+["']?(?:{_SECTIONS})["']?[ \t]*+:""",
    re.MULTILINE,
)
_TOKEN = re.compile(
    r"""(?P<space>[^\S\n]++|\\\n|\#.*+)|(?P<end>\n|;|&&)"""
    r"""|(?P<word>(?:[^\s'"\\;&]++|&(?!&)|\\[^\n]|'[^']*+'|"(?:[^"\\]++|\\[\s\S])*+")++)|(?P<open>.)"""
)
_WITHOUT_EFFECT = re.compile(
    r"nv (show|config (apply|save|diff|show|history|find|revision))\b.*|(set|echo|sleep|exit|date)\b.*"
    r"|(applied|saved|applied_and_saved|created)( \[rev_id: \w+\])?|\.\.\.",
    re.DOTALL,
)
# After these words, NVUE takes a list with commas. After the first five, it also takes ranges.
_RANGED = ("interface", "neighbor", "member", "vlan", "member-as")
_LISTED = {*_RANGED, "vrf", "list", "address", "community", "large-community", "route-target", "import", "export"}
_LISTED |= {"both", "head-end-replication", "source-port", "dest-port", "switch-priority", "traffic-class", "dscp"}
_FREE_TEXT = {"description", "remark", "message", "snippet", "aaa", "password", "md5-key", "snmp-server"}
_RANGE = re.compile(r"(?<![0-9])([0-9]{1,9})-([0-9]{1,9})(?![0-9])")


@dataclass
class Config:
    root: Setting
    release: str | None = None
    omitted: list[Omitted] = field(default_factory=list)
    """Commands that are not NVUE's."""
    size: int = 0

    def set(self, words: Sequence[str], lines: Sequence[int], command: str = "") -> None:
        nodes = [self.root]
        for index, choices in enumerate(self._expanded(words, lines)):
            self.size += len(nodes) * len(choices)
            if self.size > MAX_SETTINGS:
                cause = f"with its ranges written out, this file is over the limit of {MAX_SETTINGS:,} words"
                raise InputError(cause, Location(self.root.file, lines[index]))
            is_last = index == len(words) - 1
            nodes = [_added(node, word, lines[index], command, is_last) for node in nodes for word in choices]

    def unset(self, words: Sequence[str], lines: Sequence[int]) -> None:
        nodes = [self.root]
        for choices in self._expanded(words, lines):
            nodes = [node.children[word] for node in nodes for word in choices if word in node.children]
        for node in nodes:
            if node.parent is None or node.word in ("enable", "state"):
                # The empty key stays, to say that the feature is back at its default.
                node.children, node.latest = {}, None
            else:
                node.parent.children.pop(node.word, None)
                if node.parent.latest is node:
                    node.parent.latest = None

    def _expanded(self, words: Sequence[str], lines: Sequence[int]) -> Iterator[list[str]]:
        if len(words) > MAX_WORDS:
            raise InputError(f"this setting is over the limit of {MAX_WORDS} words", Location(self.root.file, lines[0]))
        for index, word in enumerate(words):
            key = words[index - 1] if index else ""
            if key not in _LISTED or _FREE_TEXT.intersection(words[:index]):
                yield [word]
            elif key not in _RANGED:
                yield [part.strip() for part in word.split(",") if part.strip()]
            else:
                yield expanded(word, Location(self.root.file, lines[index]))


def _added(parent: Setting, word: str, line: int, command: str, is_last: bool) -> Setting:
    if (node := parent.children.get(word)) is None:
        node = parent.children[word] = Setting(word, parent.file, line, parent, command)
    elif is_last and not node.children:
        node.line, node.command = line, command
    parent.latest = node
    return node


def expanded(text: str, location: Location) -> list[str]:
    """`swp1,3-4,bond1s0-1` is swp1, swp3, swp4, bond1s0 and bond1s1."""
    names: list[str] = []
    for part in filter(None, (part.strip() for part in text.split(","))):
        if names and re.fullmatch(r"[0-9]+(-[0-9]+)?", part):
            part = names[-1].rstrip("0123456789") + part
        elif names and re.match(r"[0-9]+(-[0-9]+)?s[0-9]", part):
            part = re.split(r"[0-9]", names[-1])[0] + part
        pieces = _RANGE.split(part)
        spans = [range(int(low), int(high) + 1) for low, high in zip(pieces[1::3], pieces[2::3], strict=True)]
        if not all(spans):
            raise InputError(f"the range {part[:40]!r} runs backwards", location)
        if len(names) + prod(map(len, spans)) > MAX_RANGE:
            raise InputError(f"this list is over the limit of {MAX_RANGE:,} names", location)
        for numbers in product(*spans):
            names.append("".join(f"{head}{tail}" for head, tail in zip(pieces[::3], (*numbers, ""), strict=True)))
    return names


def is_nvue(file: NodeFile) -> bool:
    encoding = "utf-16" if file.content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    text = file.content.decode(encoding, errors="replace").replace("\r", "\n")
    return bool(_COMMAND.search(text) or _DOCUMENT.search(text))


def read_config(file: NodeFile) -> Config:
    # Names are checked, so a banner or a description in another encoding does no harm.
    text = cleaned(file).content.decode(errors="replace")
    config = Config(Setting("", file.source, 1))
    document, command = _DOCUMENT.search(text), _COMMAND.search(text)
    if command and not (document and document.start() < command.start()):
        _read_commands(_PROMPTS.sub("", text), config)
    else:
        _read_document(_PROMPT_LINE.sub("", text), config)
    if not config.root.children:
        raise InputError("this file has no NVUE settings", Location(file.source))
    return config


def _read_document(text: str, config: Config) -> None:
    try:
        document = read_yaml(text, config.root.file)
    except InputError as error:
        # An SNMP community is written as a key.
        raise InputError(re.sub(r"(?<=duplicate key) .*(?=; it is)", "", error.cause), error.location) from None
    is_list = isinstance(document.value, LocatedList)
    steps = [document / index for index in document.value.places] if is_list else [document]
    for step in steps:
        if not isinstance(step.value, LocatedDict):
            raise InputError("NVUE's YAML is a list of `header`, `set` and `unset`", step.location)
        for key, body in step.value.items():
            if key == "header":
                version = re.search(r"\d+(\.\d+)+", str(body.get("version"))) if isinstance(body, dict) else None
                config.release = version[0] if version else None
            elif key in ("set", "unset"):
                for words, lines in _paths(body, (), ()):
                    if words:
                        (config.set if key == "set" else config.unset)(words, lines)
            else:
                raise InputError("expected `header`, `set` or `unset`; check the indentation", (step / key).location)


def _paths(value: Any, words: tuple[str, ...], lines: tuple[int, ...]) -> Iterator[tuple[Sequence[str], Sequence[int]]]:
    if isinstance(value, LocatedDict) and value:
        for key, inner in value.items():
            line = value.places[key]
            yield from _paths(inner, (*words, key), (*lines, line if isinstance(line, int) else 1))
    elif isinstance(value, LocatedList) and value:
        for item in value:
            yield from _paths(item, words, lines)
    elif isinstance(value, str | int) and words:
        yield (*words, str(value)), (*lines, lines[-1])
    else:
        yield words, lines


def _read_commands(text: str, config: Config) -> None:
    pending: list[tuple[list[str], int, str]] = []

    def apply() -> None:
        for words, line, command in pending:
            if words[1].lower() == "set":
                config.set(words[2:], [line] * len(words), command)
            else:
                config.unset(words[2:], [line] * len(words))
        pending.clear()

    follows_credential = False
    for words, line, command in _commands(text, config.root.file):
        words = words[1:] if words[0] == "sudo" and words[1:] else words
        start = " ".join(islice(words, 3)).lower()
        if start.startswith(("nv set ", "nv unset ")):
            pending.append((words, line, command))
            follows_credential = HIDDEN in redacted(f"{command} more")
        elif start == "nv config detach":
            pending.clear()
        elif start == "nv config apply" and not {"empty", "startup"}.intersection(words):
            apply()
        elif start == "nv config apply" or not _WITHOUT_EFFECT.fullmatch(start):
            # The rest of an unknown command may be a credential, and so may all of it where a line was broken.
            name = start if words[0] == "nv" else re.split(r"[^\w./-]", words[0])[0][:40]
            name = HIDDEN if follows_credential and words[0] != "nv" else name
            origin = Origin(config.root.file, line, f"{name} ...")
            config.omitted.append(Omitted(name, origin, "only `nv set` and `nv unset` are read, and no shell runs"))
    apply()


def _commands(text: str, file: str) -> Iterator[tuple[list[str], int, str]]:
    """The words of each command as a shell splits them, its first line, and its text."""
    words: list[str] = []
    line = first = 1
    for token in _TOKEN.finditer(text + "\n"):
        if token.lastgroup == "open":
            raise InputError("this quote is never closed", Location(file, line))
        if token.lastgroup == "word":
            first = first if words else line
            words.append(token[0])
        elif token.lastgroup == "end" and words:
            plain = ["".join(shlex.split(word)) if re.search(r"""['"\\]""", word) else word for word in words]
            if swallowed := next((word for word in words if _COMMAND.search(word.partition("\n")[2])), None):
                cause = f"a quote here runs on for {swallowed.count(chr(10))} lines, over other commands; close it"
                raise InputError(cause, Location(file, first))
            yield plain, first, " ".join(words)
            words = []
        line += token[0].count("\n")
