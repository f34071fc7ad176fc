"""Turning the bytes that a rule compares into the values of a `Match`."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from ipaddress import ip_address, summarize_address_range
from itertools import product
from typing import NamedTuple

from ....model.firewall import ADDRESS_KEYS, ANYTHING, INTERFACE_KEYS, Key, Match

_MODELLED = frozenset(Key)
_DONT_FRAGMENT = 0x40  # Senders differ in this flag, so the model does not know it.


class Field(NamedTuple):
    """Some bytes of a header field, or of what the kernel knows about a packet."""

    key: str
    mask: bytes
    """For each byte that was loaded, the bits that count."""
    after: int = 0
    """How many of the field's bytes come after these."""
    words: Mapping[int, str] | None = None
    """The name of each value, for a field that is kept in the machine's byte order."""


def whole(key: str, size: int, words: Mapping[int, str] | None = None) -> Field:
    return Field(str(key), b"\xff" * size, 0, words)


def unknown(name: str) -> Match:
    """A match that may or may not hold. Its name must not be that of a modelled key."""
    return Match((f"{name} (in this form)" if name in _MODELLED else name,))


def comparison(fields: Sequence[Field], ranges: Iterable[tuple[bytes, bytes]], negated: bool = False) -> Match:
    """The match for fields that lie side by side. Each range bounds every field on its own."""
    used = [field for field in fields if field.key]
    keys, unreadable = tuple(field.key for field in used), unknown(" . ".join(field.key for field in used))
    if _MODELLED.isdisjoint(keys):
        return unreadable
    masked = len(used) == 1 and _compares_bits(used[0])
    elements: list[tuple[str, ...]] = []
    for low, high in ranges:
        choices, start = [], 0
        for field in fields:
            end = start + len(field.mask)
            if field.key:
                values = _values(field, low[start:end], high[start:end], masked)
                if values is None:
                    return unreadable
                choices.append(values)
            start = end
        elements += product(*choices)
    return Match(keys, tuple(elements), negated, int.from_bytes(used[0].mask) if masked else None)


def _compares_bits(field: Field) -> bool:
    return field.key in (Key.TCP_FLAGS, Key.FRAGMENT) and not field.after and field.mask != b"\xff" * len(field.mask)


def _values(field: Field, low: bytes, high: bytes, masked: bool) -> list[str] | None:
    if field.key not in _MODELLED:
        return [ANYTHING]
    if field.key == Key.FRAGMENT and field.mask[0] & _DONT_FRAGMENT:
        return None
    if field.words is not None:
        bits, size = int.from_bytes(field.mask, sys.byteorder), len(field.mask)
        return [
            word for value, word in field.words.items() if low <= (value & bits).to_bytes(size, sys.byteorder) <= high
        ]
    if masked:
        return [span(int.from_bytes(low), int.from_bytes(high))]
    size = len(low) + field.after
    free = ~int.from_bytes(field.mask + bytes(field.after)) & ((1 << 8 * size) - 1)
    first, last = (int.from_bytes(each + bytes(field.after)) for each in (low, high))
    if free & (free + 1) or first & free:
        return None
    low, high = first.to_bytes(size), (last | free).to_bytes(size)
    if field.key in INTERFACE_KEYS:
        return _names(low, high)
    return [addresses(low, high) if field.key in ADDRESS_KEYS else span(first, last | free)]


def _names(low: bytes, high: bytes) -> list[str] | None:
    name = low.partition(b"\0")[0]
    if high.startswith(name + b"\0") and not name.endswith(b"*"):
        return [name.decode(errors="replace")]
    return [name.decode(errors="replace") + "*"] if high == name.ljust(len(high), b"\xff") else None


def span(low: int, high: int) -> str:
    return str(low) if low == high else f"{low}-{high}"


def addresses(low: bytes, high: bytes) -> str:
    first, last = ip_address(low), ip_address(high)
    if low == high:
        return str(first)
    prefixes = list(summarize_address_range(first, last)) if low < high else []
    return str(prefixes[0]) if len(prefixes) == 1 else f"{first}-{last}"
