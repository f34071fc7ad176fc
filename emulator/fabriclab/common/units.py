"""Speeds, times and shares as engineers write them."""

import re
from decimal import Decimal

_MULTIPLIERS = {"P": 10**15, "T": 10**12, "G": 10**9, "M": 10**6, "K": 10**3}
_SPEED = re.compile(r"(\d{1,18}(?:\.\d{1,15})?)\s*([KMGTP]?)\s*(bps|b/s|bit/s|bits?|be|b|e)?", re.IGNORECASE)
_MICROSECONDS = {"us": 1, "ms": 10**3, "s": 10**6, "sec": 10**6, "m": 60 * 10**6, "min": 60 * 10**6}
_NUMBER = r"([0-9]{1,9}(?:\.[0-9]{1,30})?|\.[0-9]{1,30})"
_DURATION = re.compile(rf"{_NUMBER}\s*({'|'.join(_MICROSECONDS)})?", re.IGNORECASE | re.ASCII)
_SHARE = re.compile(rf"{_NUMBER}\s*(%?)")
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_SIZE = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,12})?)\s*(?:((?i:[kmg]i?)?)B)?")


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


def parse_size(text: str) -> int:
    """Bytes for `150000`, `150 KB` or `1.5MiB`."""
    if not (match := _SIZE.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is not a size; write bytes, or a number and a unit, such as 150KB or 64MiB")
    return int(Decimal(match[1]) * _BYTES[(match[2] or "").lower()])


def rounded_size(size: float) -> str:
    unit, multiplier = next((each for each in _MULTIPLIERS.items() if size >= each[1]), ("", 1))
    return f"{size / multiplier:.4g} {unit}B"


def parse_duration(text: str) -> float:
    """Milliseconds for `250ms`, `1.5 s` or `2min`. Only zero needs no unit."""
    match = _DURATION.fullmatch(" ".join(text.split()))
    if not match or not (match[2] or Decimal(match[1]) == 0):
        raise ValueError(f"{text!r} is not a time; write a number and a unit, such as 250ms or 2s")
    return float(Decimal(match[1]) * _MICROSECONDS[(match[2] or "ms").lower()] / 1000)


def format_duration(milliseconds: float) -> str:
    return f"{Decimal(repr(float(milliseconds))).normalize():f}ms"


def parse_share(text: str) -> float:
    """A fraction of one for `25%` or `0.25`."""
    match = _SHARE.fullmatch(text.strip())
    if not match or (share := Decimal(match[1]) / (100 if match[2] else 1)) > 1:
        raise ValueError(f"{text!r} is not a share; write 0% to 100%, or a fraction from 0 to 1")
    return float(share)


def format_share(share: float) -> str:
    return f"{(Decimal(repr(float(share))) * 100).normalize():f}%"


def rounded_speed(rate: float) -> str:
    return format_speed(float(f"{rate:.4g}"))
