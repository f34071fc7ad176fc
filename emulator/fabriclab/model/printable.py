"""Users' text without the characters that steer a terminal, reorder a line, or that XML forbids."""

import re
from typing import Any

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def printable_values(document: Any) -> Any:
    """JSON escapes such characters, but whoever prints one of its values would get them back."""
    if isinstance(document, dict):
        return {printable_values(key): printable_values(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return type(document)(map(printable_values, document))
    return printable(document) if type(document) is str else document
