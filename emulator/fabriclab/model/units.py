"""Speeds as engineers write them."""

import re
from decimal import Decimal

_MULTIPLIERS = {"P": 10**15, "T": 10**12, "G": 10**9, "M": 10**6, "K": 10**3}
_SPEED = re.compile(r"(\d{1,18}(?:\.\d{1,15})?)\s*([KMGTP]?)\s*(bps|b/s|bit/s|bits?|be|b|e)?", re.IGNORECASE)


def parse_speed(text: str) -> int:
    """Bits a second for `400G`, `3.2 Tbps` or `16 Pb/s`."""
    match = _SPEED.fullmatch(text.strip())
    if not match or not (match[2] or match[3]):
        raise ValueError(f"{text!r} is not a speed; write a number and a unit, such as 400G or 3.2 Tbps")
    if match[3] in ("B", "B/s", "Bps"):
        raise ValueError(f"{text!r} could mean bytes or bits; write bits a second, such as 400G or 400 Gb/s")
    return int(Decimal(match[1]) * _MULTIPLIERS.get(match[2].upper(), 1))


def format_speed(speed: float) -> str:
    """The shortest text that `parse_speed` reads back as the same whole number of bits."""
    bits = round(speed)
    for unit, multiplier in _MULTIPLIERS.items():
        if bits >= multiplier:
            return f"{(Decimal(bits) / multiplier).normalize():f}{unit}"
    return f"{bits}bps"
