"""YAML documents that remember the line of each entry, so that any error can name it.

Documents are read within size limits, and `--set` options can change them. Scalars stay text, so that `no` and `007`
are names like any other.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from yaml import CBaseLoader, MarkedYAMLError, events
from yaml.reader import ReaderError

from ..common.memory import gc_paused
from ..model.errors import InputError, Location, SettingError

Key = str | int
Places = dict[Key, int | Location]
"""For each entry, its line in the document's file, or where else it came from."""

MAX_VALUES = 125_000
MAX_DEPTH = 32
MAX_ALIASED_VALUES = 100_000
MAX_ALIASED_CHARACTERS = 4 * 2**20

_NULLS = {"", "~", "null", "Null", "NULL"}
# Only numbers that print as they were written, so that a name loses nothing by being read as one.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# YAML allows tabs after a list's dash and on a line without content, and libyaml does not.
_SPACING_TABS = re.compile(r"^( *+-) *+\t[ \t]*+|^ *+\t[ \t]*+(?=#|$)", re.MULTILINE)
_BARE_IPV6 = re.compile(r"[\[{,:] *+(::[0-9a-f:/]*+|[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){0,6}::(?= *[,\]}]))", re.IGNORECASE)
_PASTED_SPACE = re.compile(r"(?:^ *-?|:)\xa0", re.MULTILINE)
_TOO_DEEP = f"this is nested deeper than the limit of {MAX_DEPTH} levels"
_STANDARD_TAG = "tag:yaml.org,2002:"
_TEXT_TAG = f"{_STANDARD_TAG}str"


class LocatedDict(dict[str, Any]):
    __slots__ = ("places",)
    places: Places


class LocatedList(list[Any]):
    __slots__ = ("places",)
    places: Places


def located_dict(entries: dict[str, Any], location: Location) -> LocatedDict:
    made = LocatedDict(entries)
    made.places = dict.fromkeys(entries, location)
    return made


@dataclass(frozen=True)
class Place:
    """A position in a document. `place / "key" / 0` moves down, as far as the document goes."""

    value: Any
    location: Location
    keys: tuple[Key, ...] = ()

    def __truediv__(self, key: Key) -> "Place":
        if isinstance(self.value, LocatedDict | LocatedList) and key in self.value.places:
            entries: Any = self.value
            where = self.value.places[key]
            location = Location(self.location.file, where) if isinstance(where, int) else where
            return Place(entries[key], location, (*self.keys, key))
        return self

    def below(self, *keys: Key) -> "Place":
        place = self
        for key in keys:
            place = place / key
        return place

    def error(self, cause: str) -> InputError:
        path = ".".join(map(str, self.keys))
        return InputError(f"{path}: {cause}" if path else cause, self.location)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Attach this position to any input error raised inside the block that has no position yet."""
        try:
            yield
        except SettingError as error:
            raise self.below(*error.keys).error(error.cause) from error
        except InputError as error:
            if error.location:
                raise
            raise self.error(error.cause) from error


def read_yaml(text: str, file: str) -> Place:
    """Parse YAML with libyaml, because parsers written in Python take about thirty times as long."""
    if (start := f"\n{text}".find("\n%TAG")) >= 0:  # libyaml compares each of them with all the others
        raise InputError("%TAG is not supported; remove this line", Location(file, text.count("\n", 0, start) + 1))
    if "\t" in text:
        text = _SPACING_TABS.sub(r"\1 ", text)
    data = text.encode(errors="surrogatepass")
    try:
        with gc_paused():
            return Place(_Builder(CBaseLoader(data).get_event, file).document(), Location(file, 1))
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from error
    except ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        cause = f"character {error.character:#06x} is not allowed in YAML; save the file as plain UTF-8 text"
        raise InputError(cause, Location(file, line)) from error
    except UnicodeDecodeError as error:  # a %-escape in a tag
        raise InputError(f"this is not valid YAML: {error.reason}", Location(file)) from error


def _syntax_error(error: Any, text: str, file: str) -> InputError:
    mark = error.problem_mark
    line = "".join(text.split("\n", mark.line + 1)[mark.line : mark.line + 1])
    if line[mark.column : mark.column + 1] == "\t":
        cause = "YAML does not allow a tab here; indent with spaces"
    elif line.lstrip().startswith("```"):
        cause = "this is the fence of a Markdown code block; remove it"
    elif "nesting depth" in error.problem:  # libyaml looks ahead, and has a larger limit of its own
        cause = _TOO_DEEP
    elif pasted := _PASTED_SPACE.search(text):
        number = text.count("\n", 0, pasted.start()) + 1
        return InputError(
            "this line has a no-break space, as pasted text may; type a plain space", Location(file, number)
        )
    elif address := _BARE_IPV6.search(line, max(0, mark.column - 50), mark.column + 50):
        cause = f'inside brackets, YAML needs quotes around this address: "{address[1]}"'
    else:
        begun = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        cause = f"this is not valid YAML: {error.problem}{begun}; check the indentation, brackets and quotes"
    return InputError(cause, Location(file, mark.line + 1))


class _Builder:
    """Builds a document from parser events. Common cases come first, so that a huge file is refused quickly."""

    def __init__(self, next_event: Callable[[], Any], file: str) -> None:
        self._next = next_event
        self._file = file
        self._anchors: dict[str, Any] = {}
        self._values = 0
        self._aliased_values = 0
        self._aliased_characters = 0

    def document(self) -> Any:
        found = None
        for event in iter(self._next, None):
            self._values += 1  # Empty documents take time too.
            if isinstance(event, events.NodeEvent) and (value := self._value(event, 0)) is not None:
                if found is not None:
                    raise InputError("a second YAML document starts here; keep one to a file", self._at(event))
                found = value
        return found

    def _at(self, event: Any) -> Location:
        return Location(self._file, event.start_mark.line + 1)

    def _value(self, event: Any, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise InputError(f"this file is over the limit of {MAX_VALUES:,} keys and values", self._at(event))
        kind = type(event)
        if kind is events.AliasEvent:
            return self._aliased(event, depth)
        if event.tag and not event.tag.startswith(_STANDARD_TAG):
            raise InputError("tags are not supported; quote text that starts with !", self._at(event))
        value: Any
        if kind is events.ScalarEvent:
            value = event.value
            if not event.style and event.tag != _TEXT_TAG:
                value = None if value in _NULLS else int(value) if _WHOLE_NUMBER.fullmatch(value) else value
        elif depth > MAX_DEPTH:
            raise InputError(_TOO_DEEP, self._at(event))
        else:
            value = self._mapping(depth + 1) if kind is events.MappingStartEvent else self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _sequence(self, depth: int) -> LocatedList:
        items = LocatedList()
        items.places = {}
        while type(event := self._next()) is not events.SequenceEndEvent:
            items.places[len(items)] = event.start_mark.line + 1
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> LocatedDict:
        entries = LocatedDict()
        entries.places = {}
        merged: list[LocatedDict] = []
        while type(event := self._next()) is not events.MappingEndEvent:
            if type(key := self._value(event, depth)) is not str:
                key = self._key_text(key, event)
            value = self._value(self._next(), depth)
            if key == "<<":
                sources = value if isinstance(value, LocatedList) else [value]
                if not all(isinstance(source, LocatedDict) for source in sources):
                    raise InputError("<< takes a mapping, or a list of them", self._at(event))
                if merged:
                    raise InputError("duplicate key '<<'; merge several as <<: [*first, *second]", self._at(event))
                merged += sources
            elif key in entries:
                raise InputError(f"duplicate key {key!r}; it is also on line {entries.places[key]}", self._at(event))
            else:
                entries[key], entries.places[key] = value, event.start_mark.line + 1
        for source in merged:
            for key in (key for key in source if key not in entries):
                entries[key], entries.places[key] = source[key], source.places[key]
        return entries

    def _key_text(self, key: Any, event: Any) -> str:
        if isinstance(key, LocatedDict | LocatedList):
            raise InputError("a key must be text; quote it", self._at(event))
        return str(getattr(event, "value", "") if key is None else key)

    def _aliased(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            # Neither it nor a tag is repeated: it may be a password that lacks its quotes.
            cause = "no anchor of this name is defined above; quote text that starts with *"
            raise InputError(cause, self._at(event))
        self._count_expansion(self._anchors[event.anchor], event, depth)
        return self._anchors[event.anchor]

    def _count_expansion(self, value: Any, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(_TOO_DEEP, self._at(event))
        self._aliased_values += 1
        self._aliased_characters += len(value) if isinstance(value, str) else 0
        if self._aliased_values > MAX_ALIASED_VALUES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            limit = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS // 2**20} MiB"
            raise InputError(f"aliases expand to more than the limit of {limit}", self._at(event))
        if isinstance(value, LocatedDict | LocatedList):
            for child in [*value, *value.values()] if isinstance(value, LocatedDict) else value:
                self._count_expansion(child, event, depth + 1)


def apply_overrides(document: Place, overrides: Iterable[str]) -> Place:
    for override in overrides:
        location = Location(f"--set {override}")
        path, equals, text = override.partition("=")
        keys = path.strip().split(".")
        if not equals or not all(keys) or len(keys) > MAX_DEPTH:
            raise InputError("write --set dotted.key=value, such as --set fabric.leaves=8", location)
        if not text.strip():  # As an unset shell variable leaves it.
            raise InputError("the value is missing; to remove the key, write null", location)
        try:
            value = _relocated(read_yaml(text, location.file).value, location)
        except InputError as error:
            raise InputError(error.cause, location) from error
        document = replace(document, value=_with_value(document.value, keys, value, location))
    return document


def _relocated(value: Any, location: Location) -> Any:
    if isinstance(value, LocatedDict | LocatedList):
        value.places = dict.fromkeys(value.places, location)
        for child in value.values() if isinstance(value, LocatedDict) else value:
            _relocated(child, location)
    return value


def _with_value(container: Any, keys: list[str], value: Any, location: Location) -> Any:
    """Return a copy with the value set. The original must not change, because a YAML alias may share it."""
    key: Key
    copy: Any
    if isinstance(container, LocatedList):
        if keys[0] not in map(str, container.places):
            raise InputError(f"{keys[0]!r} is not a position in a list of {len(container)}; the first is 0", location)
        key, rest = int(keys[0]), keys[1:]
        copy = LocatedList(container)
    elif isinstance(container, LocatedDict | None):
        copy = LocatedDict(container or {})
        # A key may itself hold dots, as a node's name may.
        length = next((count for count in range(len(keys), 1, -1) if ".".join(keys[:count]) in copy), 1)
        key, rest = ".".join(keys[:length]), keys[length:]
    else:
        raise InputError(f"cannot set {keys[0]!r} inside {container!r}, which is a single value", location)
    copy.places = dict(container.places) if container else {}
    inner = copy[key] if key in copy.places else None
    copy[key] = _with_value(inner, rest, value, location) if rest else value
    if not rest or inner is None:
        copy.places[key] = location
    return copy
