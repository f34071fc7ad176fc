"""The firewall rule behind a drop, and the line that made it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...analysis.forwarding.chains import DROPPING, Place
from ...analysis.forwarding.flow import Disposition
from ...model.firewall import ADDRESS_KEYS, INTERFACE_KEYS, Key
from ...model.result import SourceLine
from ...model.topology import ExecLine
from ..context import Cause, StepContext

_WORD = re.compile(r"[\w./:*+@$-]+")
_ADDRESS = re.compile(r"(\d+\.){3}\d+(/\d+)?|[\da-f]*:[\da-f]*:[\da-f:]*(/\d+)?")
_OPENS_CHAIN = re.compile(r"\s*chain\s+(\S+)")
_POLICY = re.compile(r"policy\s+drop|(?:-P|--policy)\s+\S+\s+DROP|^:\S+\s+DROP")
_LITERAL_KEYS = (*ADDRESS_KEYS, *INTERFACE_KEYS, Key.PORT, Key.SOURCE_PORT)


def place_of(context: StepContext, disposition: Disposition) -> Place | None:
    firewall = context.forwarding.firewalls.get(disposition.node)
    return firewall.places.get(disposition.detail) if firewall else None


def by_rule(context: StepContext, disposition: Disposition, code: str = "filtered", needed: str = "it") -> Cause:
    """`needed` names the traffic that should pass."""
    node, place = disposition.node, place_of(context, disposition)
    advice = f"accept {needed} before that rule, or narrow the rule"
    if place and not place.rule:
        advice = f"add a rule to that chain that accepts {needed}"
    cause = Cause(code, disposition.detail, advice, (node,))
    if place and (line := _line_of(place, context.snapshot.nodes[node].firewall_lines)) and line.location:
        return replace(cause, locations=(SourceLine(node, line.location.file, line.location.line or 0, line.command),))
    return cause


def _line_of(place: Place, lines: tuple[ExecLine, ...]) -> ExecLine | None:
    """The kernel keeps no source text. So this is the one line of the chain that has most of the rule's values."""
    rule = place.rule
    if rule and rule.action not in DROPPING:
        return None
    values = {
        part.rstrip("*")
        for match in (rule.matches if rule else ())
        for element in match.elements
        for key, value in zip(match.keys, element, strict=True)
        if key in _LITERAL_KEYS
        for part in ([value] if key in INTERFACE_KEYS else value.split("-"))
    }
    scored = []
    for line in _in_chain(place.chain.name, lines):
        text = _POLICY.sub("", line.command)
        words = {part for word in _WORD.findall(text) for part in _spellings(word)}
        addresses = {word for word in words if _ADDRESS.fullmatch(word) and not word.endswith(("/32", "/128"))}
        if rule is None and text != line.command:
            scored.append(((0, 0, _fits_table(place, line)), line))
        elif rule and rule.action in text.lower() and (not addresses or addresses & values):
            others = {word for word in words - values if word.isdigit() or word in addresses}
            scored.append(((len(values & words), -len(others), _fits_table(place, line)), line))
    best = [line for score, line in scored if score == max(each for each, _ in scored)]
    return best[0] if len(best) == 1 else None


def _spellings(word: str) -> set[str]:
    parts = word.split("-") if "::" in word else re.split("[-:]", word)
    return {word, word.rstrip("*+"), word.removesuffix("/32").removesuffix("/128"), *parts}


def _fits_table(place: Place, line: ExecLine) -> bool:
    if "tables" in line.command:
        return ("ip6tables" in line.command) == (place.table.family == "ip6")
    return f"{place.table.family} {place.table.name} " in line.command


def _in_chain(chain: str, lines: tuple[ExecLine, ...]) -> Iterator[ExecLine]:
    """A line names its chain, or lies in the chain's block in a file for `nft -f`."""
    block = None
    for line in lines:
        file = line.location and line.location.file
        if opened := _OPENS_CHAIN.match(line.command):
            block = file, opened[1]
        if block == (file, chain) or chain in (word.lstrip(":") for word in _WORD.findall(line.command)):
            yield line
