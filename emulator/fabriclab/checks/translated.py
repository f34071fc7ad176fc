"""Findings and explanations about switches whose files were translated, reworded to quote those files.

Checks reason about the FRR lines and commands that ran. Their places are already the user's; here their text follows.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ..analysis.explain.model import Explanation, Hop
from ..analysis.frr.config import CACHED_CONFIGS
from ..common.text import listed
from ..model.errors import Origin
from ..model.recording import NodeState, Snapshot
from ..model.result import Finding, SourceLine
from ..model.topology import ExecLine

_QUOTE = re.compile(r"`([^`]+)`")
_LINUX = re.compile(
    r"ip (-\w+ )?(link|addr|address|rule|neigh|route (add|del|replace)) |(bridge|sysctl|nft|ip6?tables) "
)
# A look, an option, a key of the lab file, or one word such as a code: none is typed into a switch's config.
_NO_SETTING = re.compile(r"(fabriclab|show|vtysh) .*|-.*|\S+|[\w.]+: .*")
_DAEMON = re.compile(r"set (\w+)d=yes in (.*?) daemons file")
_SAME_CHANGE = "make the same change in the terms of"


class _Translation(NamedTuple):
    texts: dict[tuple[str, int], dict[str, str]]
    """The user's text, by file and line, and then by its translation."""
    frr_files: tuple[str, ...]
    """The files that say in other words what FRR was given."""
    linux_files: tuple[str, ...]


def in_users_words(snapshot: Snapshot, finding: Finding) -> Finding:
    words = _Words(snapshot, finding.nodes, finding.locations)
    if not words.translations:
        return finding
    return replace(
        finding,
        message=words.quoting(finding.message),
        cause=finding.cause and words.quoting(finding.cause),
        advice=finding.advice and words.advising(finding.advice),
        lines=tuple(dict.fromkeys(words.own.get(line, line) for line in finding.lines)),
        locations=words.lines,
    )


def hop_in_users_words(snapshot: Snapshot, hop: Hop) -> Hop:
    words = _Words(snapshot, hop.blamed or (hop.node,), hop.lines)
    if not words.translations:
        return hop
    return replace(
        hop, text=words.quoting(hop.text), advice=hop.advice and words.advising(hop.advice), lines=words.lines
    )


def explanation_in_users_words(snapshot: Snapshot, explanation: Explanation) -> Explanation:
    hops, others = (
        tuple(hop_in_users_words(snapshot, hop) for hop in each) for each in (explanation.hops, explanation.others)
    )
    cause = explanation.cause
    summary = _Words(snapshot, (), cause.lines if cause else ()).quoting(explanation.summary)
    return replace(
        explanation, summary=summary, hops=hops, others=others, cause=cause and hop_in_users_words(snapshot, cause)
    )


class _Words:
    def __init__(self, snapshot: Snapshot, nodes: Iterable[str], lines: tuple[SourceLine, ...]) -> None:
        names = dict.fromkeys([line.node for line in lines] or nodes)
        found = ((name, _translation(snapshot.nodes.get(name))) for name in names)
        self.translations = {name: each for name, each in found if each}
        shown = [replace(line, text=self._text(line)) for line in lines]
        self.lines = tuple(dict.fromkeys(shown))
        self.own = {old.text: new.text for old, new in reversed([*zip(lines, shown, strict=True)])}
        """The user's text for each line that ran."""

    def _text(self, line: SourceLine) -> str:
        known = self.translations.get(line.node)
        texts, text = known.texts.get((line.file, line.line), {}) if known else {}, _spaced(line.text)
        if text.endswith(" ..."):  # A check has cut off a password.
            return next((own for ran, own in texts.items() if ran.startswith(text.removesuffix("..."))), line.text)
        return texts.get(text, line.text)

    def quoting(self, text: str) -> str:
        return _QUOTE.sub(lambda quote: f"`{self.own.get(quote[1], quote[1])}`", text)

    def advising(self, advice: str) -> str:
        """A command that the advice offers is FRR's or Linux's, and the user's file says it in another way."""
        advice, written = self.quoting(advice), {line.text for line in self.lines}
        if all(each.frr_files for each in self.translations.values()):
            advice = _DAEMON.sub(lambda found: f"turn on {found[1].upper()} in {found[2]} config", advice)
        offered = [each for each in _QUOTE.findall(advice) if each not in written and not _NO_SETTING.fullmatch(each)]
        files: dict[str, list[str]] = {}
        for command in offered:
            is_linux = bool(_LINUX.match(command))
            for each in self.translations.values():
                for file in each.linux_files if is_linux else each.frr_files:
                    files.setdefault(file, []).append("Linux's" if is_linux else "FRR's")
        if not files or _SAME_CHANGE in advice:
            return advice
        whose = listed(sorted({each for own in files.values() for each in own}))
        return f"{advice} (that is {whose} wording; {_SAME_CHANGE} {listed(files, 2)})"


def _translation(state: NodeState | None) -> _Translation | None:
    if not (state and state.router and state.router.origins):
        return None
    commands = (*state.exec, *state.firewall_lines)
    return _read(state.router.config, state.router.origins, commands, tuple(each.origin for each in commands))


@lru_cache(maxsize=CACHED_CONFIGS)
def _read(
    config: str, origins: tuple[Origin, ...], commands: tuple[ExecLine, ...], made_by: tuple[Origin | None, ...]
) -> _Translation:
    frr = [(origin, _spaced(line)) for origin, line in zip(origins, config.split("\n"), strict=False)]
    linux = [(origin, _spaced(line.command)) for origin, line in zip(made_by, commands, strict=True) if origin]
    # A switch's own frr.conf has most of its lines as they ran.
    balance: dict[str, int] = {}
    for origin, text in frr:
        balance[origin.file] = balance.get(origin.file, 0) + (1 if text == _spaced(origin.text) else -1)
    texts: dict[tuple[str, int], dict[str, str]] = {}
    for origin, text in (*frr, *linux):
        texts.setdefault((origin.file, origin.line), {})[text] = origin.text
    return _Translation(
        texts,
        tuple(file for file, same in balance.items() if same < 0)[:1] if max(balance.values()) <= 0 else (),
        tuple(dict.fromkeys(origin.file for origin, _ in linux))[:1],
    )


def _spaced(text: str) -> str:
    return " ".join(text.split())
