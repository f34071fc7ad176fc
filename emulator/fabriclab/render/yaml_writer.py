"""Plain data as YAML that is short to read, and that every YAML version reads alike."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

_WIDTH = 120
_PLAIN = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._/%*-]|:(?=[\w:/])| (?=\w))*")
_MEANS_SOMETHING_ELSE = re.compile(
    r"null|true|false|yes|no|on|off|y|n|[0-9][0-9_:]*(\.[0-9_]*)?(e-?[0-9]+)?|0[box][0-9a-f_]+|[0-9]{4}-[0-9]+-[0-9].*",
    re.IGNORECASE,
)


def yaml_text(sections: dict[str, Any]) -> str:
    """Blank lines set off each section that takes several lines."""
    blocks = ["\n".join(_entry(key, value, "", spread=True)) for key, value in sections.items()]
    text = "\n".join(f"\n{block}\n" if "\n" in block else block for block in blocks)
    return text.replace("\n\n\n", "\n\n").strip() + "\n"


def _entry(key: str, value: Any, indent: str, spread: bool = False) -> Iterator[str]:
    line = f"{indent}{_inline(key)}: {_inline(value)}"
    if not _is_collection(value) or not (spread or len(line) > _WIDTH or _depth(value) > 2 or _lists_mappings(value)):
        yield line
    else:
        yield f"{indent}{_inline(key)}:"
        yield from _block(value, f"{indent}  ")


def _block(collection: Any, indent: str) -> Iterator[str]:
    if isinstance(collection, dict):
        for key, value in collection.items():
            yield from _entry(key, value, indent)
        return
    for item in collection:
        if isinstance(item, dict) and item:
            first, *rest = _block(item, f"{indent}  ")
            yield from (f"{indent}- {first.lstrip()}", *rest)
        else:
            yield f"{indent}- {_inline(item)}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, float):
        return f"{Decimal(repr(value)).normalize():f}"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value) and not _MEANS_SOMETHING_ELSE.fullmatch(value):
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return quoted if quoted.isprintable() else "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)


def _is_collection(value: Any) -> bool:
    return isinstance(value, dict | list | tuple) and bool(value)


def _lists_mappings(value: Any) -> bool:
    return isinstance(value, list | tuple) and isinstance(value[0], dict)


def _depth(value: Any) -> int:
    if not _is_collection(value):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value))
