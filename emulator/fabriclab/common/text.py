"""Text for people: counts and lists in sentences, spelling suggestions, and making users' text safe to print."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[object], limit: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 5 more`, without repeats."""
    words = list(dict.fromkeys(map(str, names)))
    if len(words) > limit + 1:
        words[limit:] = [f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def percent(share: float) -> str:
    """Formats a share. A tiny share is never rounded to 0%, nor a nearly whole one to 100%."""
    if 0.9995 <= share < 1 - 1e-9:
        return "over 99.9%"
    return "under 0.1%" if 0 < share < 0.001 else f"{share * 100:.1f}".removesuffix(".0") + "%"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Suggests the nearest valid word, or lists some valid words if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word[:100].lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[nearest[0]]!r}?"
    return f"choose from {', '.join(list(by_lower_case.values())[:24])}"


_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Replaces the characters that control a terminal, reorder a line, or are forbidden in XML."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def printable_values(document: Any) -> Any:
    """Applies `printable` to a JSON document. JSON would escape those characters, but a reader gets them back."""
    if isinstance(document, dict):
        return {printable_values(key): printable_values(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return type(document)(map(printable_values, document))
    return printable(document) if type(document) is str else document


class StoredAsText(ABC):
    """A value that stored files hold as one string: `str` writes it, and `from_text` reads it."""

    @classmethod
    @abstractmethod
    def from_text(cls, text: str) -> Self: ...

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        written = core_schema.to_string_ser_schema()
        return core_schema.no_info_after_validator_function(cls.from_text, handler(str), serialization=written)
