"""Turning settings into FRR's words by table. A table maps a path below some setting to one of these rules:

- text with `{}`, which takes the setting's value;
- other text, which is written if the setting is on;
- a dict of the text for each value, where `on` and `off` stand for every spelling of them.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from ..switch import Line
from .settings import Setting

Table = Mapping[str, str | Mapping[str, str]]


def translated(setting: Setting, table: Table, start: str = "") -> Iterator[Line]:
    """A line for each setting of the table that is there. `start` goes before its text, but after a `no`."""
    for path, rule in table.items():
        if found := setting / path:
            text, value = _text(found, rule)
            if text:
                no = "no " if text.startswith("no ") else ""
                yield line(no + start + text.removeprefix(no), value)


def _text(found: Setting, rule: str | Mapping[str, str]) -> tuple[str, Setting]:
    if isinstance(rule, str) and "{}" in rule:
        value = found.value
        return (rule.format(value.text) if value else ""), value
    choices = {"on": rule} if isinstance(rule, str) else rule
    if choices.keys() <= {"on", "off"}:
        flag = found.flag
        return ("" if flag is None else choices.get("on" if flag else "off", "")), found.switch or found.value
    value = found.value
    word = {"disabled": "off", "false": "off", "enabled": "on", "true": "on"}.get(value.word, value.word)
    if value and word not in choices:
        value.is_read = False
    return choices.get(word, ""), value


def line(text: str, setting: Setting) -> Line:
    return Line(text, setting.origin)


def with_options(text: str, setting: Setting, options: Table, cited: Setting | None = None) -> Line:
    """One line with its options. It cites the last option, which says more than the bare setting does."""
    parts = [line(text, cited or setting), *translated(setting, options)]
    return Line(" ".join(part.text for part in parts), parts[-1].origin)


def block(head: Line, body: Iterable[Line], end: str = "exit", *, even_empty: bool = False) -> list[Line]:
    inner = [replace(each, text=f" {each.text}") for each in body]
    return [head, *inner, replace(head, text=end)] if inner or even_empty else []


def first(*settings: Setting) -> Setting:
    """The first value that is set, as a neighbour's comes before its group's. All count as read."""
    values = [setting.value for setting in settings]
    return next(filter(None, values), values[0])


def word(default: object, *settings: Setting) -> str:
    value = first(*settings)
    return value.text if value else str(default)
