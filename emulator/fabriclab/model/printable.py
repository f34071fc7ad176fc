"""Users' text without the characters that steer a terminal, or that XML forbids."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def printable(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)
