"""YAML to a document, within limits. Scalars stay text, so that `no` and `007` are names like any other."""

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from ..model.errors import InputError, Location
from .document import Mapping, Place, Sequence

MAX_ENTRIES = 100_000
MAX_DEPTH = 32
MAX_ALIASED_VALUES = 100_000
MAX_ALIASED_CHARACTERS = 4 * 2**20

_NULLS = ("", "~", "null", "Null", "NULL")
# Only numbers that print as they were written, so that a name loses nothing by being read as one.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# YAML allows tabs as spacing within a line, and ruamel.yaml does not.
_SPACING_TABS = re.compile(r"(?:(?<=[:,])|(?<=^-)|(?<= -)) *+\t[ \t]*+|(?<![ \t]) *+\t[ \t]*+(?=#|$)", re.MULTILINE)
_PASTED_SPACE = re.compile(r"(?:^ *-?|:)\xa0", re.MULTILINE)
_STANDARD_TAG = "tag:yaml.org,2002:"


def read_yaml(text: str, file: str) -> Place:
    if text.count("\n") + text.count(",") > MAX_ENTRIES:  # counted first, because parsing so many takes seconds
        raise InputError(f"this file is over the limit of {MAX_ENTRIES:,} lines and commas", Location(file))
    text = _SPACING_TABS.sub(" ", text)
    try:
        return Place(_Builder(YAML(typ="safe", pure=True).parse(text), file).document(), Location(file, 1))
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from error
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        cause = f"character {error.character:#06x} is not allowed in YAML; save the file as plain UTF-8 text"
        raise InputError(cause, Location(file, line)) from error
    except (AssertionError, ValueError, OverflowError) as error:  # a %YAML version or an escape that is out of range
        raise InputError(f"this is not valid YAML: {error}", Location(file)) from error


def _syntax_error(error: MarkedYAMLError, text: str, file: str) -> InputError:
    mark = error.problem_mark or error.context_mark
    if text[mark.index : mark.index + 1] == "\t":
        cause = "YAML does not allow a tab here; indent with spaces"
    elif pasted := _PASTED_SPACE.search(text):
        line = text.count("\n", 0, pasted.start()) + 1
        return InputError(
            "this line has a no-break space, as pasted text may; type a plain space", Location(file, line)
        )
    else:
        begun = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        cause = f"this is not valid YAML: {error.problem}{begun}; check the indentation, brackets and quotes"
    return InputError(cause, Location(file, mark.line + 1))


class _Builder:
    def __init__(self, stream: Iterator[Any], file: str) -> None:
        self._stream = stream
        self._file = file
        self._anchors: dict[str, Any] = {}
        self._aliased_values = 0
        self._aliased_characters = 0

    def document(self) -> Any:
        found = None
        for event in self._stream:
            if isinstance(event, events.NodeEvent) and (value := self._value(event, 0)) is not None:
                if found is not None:
                    raise InputError("a second YAML document starts here; keep one to a file", self._at(event))
                found = value
        return found

    def _at(self, event: Any) -> Location:
        return Location(self._file, event.start_mark.line + 1)

    def _value(self, event: Any, depth: int) -> Any:
        self._limit_depth(event, depth)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                cause = f"no anchor &{event.anchor} is defined above; quote text that starts with *"
                raise InputError(cause, self._at(event))
            self._count_expansion(self._anchors[event.anchor], event, depth)
            return self._anchors[event.anchor]
        if event.tag and not event.tag.startswith(_STANDARD_TAG):
            raise InputError(f"the tag {event.tag} is not supported; quote text that starts with !", self._at(event))
        value: Any
        if isinstance(event, events.MappingStartEvent):
            value = self._mapping(depth + 1)
        elif isinstance(event, events.SequenceStartEvent):
            value = self._sequence(depth + 1)
        else:
            value = _scalar(event)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _sequence(self, depth: int) -> Sequence:
        items = Sequence()
        while not isinstance(event := next(self._stream), events.SequenceEndEvent):
            items.places[len(items)] = self._at(event)
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> Mapping:
        entries = Mapping()
        merged: list[Mapping] = []
        while not isinstance(event := next(self._stream), events.MappingEndEvent):
            key = self._key(event, depth)
            value = self._value(next(self._stream), depth)
            if key == "<<":
                merged += value if isinstance(value, Sequence) else [value]
                if not all(isinstance(source, Mapping) for source in merged):
                    raise InputError("<< takes a mapping, or a list of them", self._at(event))
            elif key in entries:
                raise InputError(
                    f"duplicate key {key!r}; it is also on line {entries.places[key].line}", self._at(event)
                )
            else:
                entries[key], entries.places[key] = value, self._at(event)
        for source in merged:
            for key in (key for key in source if key not in entries):
                entries[key], entries.places[key] = source[key], source.places[key]
        return entries

    def _key(self, event: Any, depth: int) -> str:
        key = self._value(event, depth)
        if isinstance(key, Mapping | Sequence):
            raise InputError("a key must be text; quote it", self._at(event))
        return str(getattr(event, "value", "") if key is None else key)

    def _limit_depth(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"this is nested deeper than the limit of {MAX_DEPTH} levels", self._at(event))

    def _count_expansion(self, value: Any, event: Any, depth: int) -> None:
        self._limit_depth(event, depth)
        self._aliased_values += 1
        self._aliased_characters += len(value) if isinstance(value, str) else 0
        if self._aliased_values > MAX_ALIASED_VALUES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            limit = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS // 2**20} MiB"
            raise InputError(f"aliases expand to more than the limit of {limit}", self._at(event))
        if isinstance(value, Mapping | Sequence):
            for child in [*value, *value.values()] if isinstance(value, Mapping) else value:
                self._count_expansion(child, event, depth + 1)


def _scalar(event: Any) -> str | int | None:
    text: str = event.value
    if event.style or event.tag == f"{_STANDARD_TAG}str":
        # A pair of \u escapes, as JSON writes them, is one character. Half of a pair is an error.
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    if text in _NULLS:
        return None
    return int(text) if _WHOLE_NUMBER.fullmatch(text) else text
