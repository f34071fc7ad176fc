"""Turning what vtysh prints while it loads a config into problems, each with its line."""

import re

from ..model.errors import Location
from ..model.recording import Problem

_NUMBERED = re.compile(r"line (\d+): (?:% )?(.*?)(?:\[\d+\]|:)")


def rejected_lines(node: str, config: str, source: str, status: int, output: str) -> list[Problem]:
    """`output` is both of vtysh's streams, in the order written."""
    lines = config.split("\n")
    return [
        Problem("rejected-line", node, cause, lines[int(number) - 1].strip(), Location(source, int(number)))
        for number, cause in _NUMBERED.findall(output)
    ]
