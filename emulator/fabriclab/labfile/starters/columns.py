"""Telling from a cabling sheet's headings which column holds what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_NEAR = {"a", "1", "src", "source", "from", "local", "left", "start", "near"}
_FAR = {"b", "z", "2", "dst", "dest", "destination", "target", "to", "remote", "peer", "neighbor", "neighbour"}
_FAR |= {"right", "end", "far"}
_DEVICE = {"node", "device", "host", "hostname", "switch", "router", "system", "endpoint"}
_PORT = {"port", "interface", "intf", "iface", "if", "int", "ifname"}
_FILLER = {"name", "side"}
_SPEED = {"speed", "bandwidth", "rate"}
_UNITS = {"g": "G", "gb": "G", "gbps": "G", "gbit": "G", "m": "M", "mb": "M", "mbps": "M", "mbit": "M"}


@dataclass(frozen=True)
class Columns:
    devices: tuple[int, ...]
    ports: tuple[int, ...]
    """Empty where each device's cell is DEVICE:PORT."""
    speed: int | None = None
    speed_unit: str = ""
    """For speeds that are bare numbers, where the heading gives one."""


def find_columns(headings: Sequence[str]) -> Columns | None:
    """None unless this row names both ends of a cable."""
    words = [_words(heading) for heading in headings]
    about_ends = [
        index for index, cell in enumerate(words) if cell and {*cell} <= _NEAR | _FAR | _DEVICE | _PORT | _FILLER
    ]
    about_ends.sort(key=lambda index: _is_far(words[index]))
    ports = tuple(index for index in about_ends if _PORT.intersection(words[index]))
    devices = tuple(index for index in about_ends if index not in ports and not {*words[index]} <= _FILLER)
    if len(devices) != 2 or len(ports) not in (0, 2):
        return None
    speed = next((index for index, cell in enumerate(words) if _SPEED.intersection(cell)), None)
    unit = "" if speed is None else next((_UNITS[word] for word in words[speed] if word in _UNITS), "")
    return Columns(devices, ports, speed, unit)


def _words(heading: str) -> list[str]:
    """`Source Port`, `source_port` and `SourcePort` are the same words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\b[A-Z])(?=[A-Z][a-z])", " ", heading[:80])
    return re.findall(r"[a-z]+|[0-9]+", spaced.lower().replace("band width", "bandwidth"))


def _is_far(words: list[str]) -> bool:
    return not _NEAR.intersection(words) and bool(_FAR.intersection(words))
