"""Parallel links as engineers write them: `400G`, `4 x 400G` or `800G + 400G`."""

import re
from itertools import groupby
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

from ..common.units import format_speed, parse_speed

MAX_MEMBERS = 1024
GIGABIT = 10**9
_TERM = re.compile(r"(?:([0-9]{1,9})\s*[x*\N{MULTIPLICATION SIGN}]\s*)?(.*)", re.IGNORECASE | re.DOTALL)


def parse_bundle(text: str) -> tuple[int, ...]:
    """The speed of each link."""
    speeds: list[int] = []
    for term in text.split("+"):
        ((count_text, speed_text), *_) = _TERM.findall(term.strip())
        count, speed = int(count_text or 1), parse_speed(speed_text)
        if not count or not speed:
            raise ValueError(f"{term.strip()!r} has no capacity; write links like 400G, 4 x 400G or 800G + 400G")
        if len(speeds) + count > MAX_MEMBERS:
            raise ValueError(f"at most {MAX_MEMBERS} links can join two nodes")
        speeds += [speed] * count
    return tuple(speeds)


def format_bundle(speeds: tuple[int, ...]) -> str:
    runs = ((len(list(run)), format_speed(speed)) for speed, run in groupby(speeds))
    return " + ".join(speed if count == 1 else f"{count} x {speed}" for count, speed in runs)


def _read(value: object) -> tuple[int, ...]:
    if isinstance(value, list | dict):
        raise ValueError("write parallel links on one line, like 4 x 400G or 800G + 400G")
    return parse_bundle(str(value))


Bundle = Annotated[
    tuple[int, ...],
    BeforeValidator(_read),
    PlainSerializer(format_bundle),
    WithJsonSchema({"type": "string", "examples": ["400G", "4 x 400G", "800G + 400G"]}),
]
