"""Plain data that remembers the line of each entry, so that any error can name it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..model.errors import InputError, Location, SettingError

Key = str | int
Places = dict[Key, int | Location]
"""For each entry, its line in the document's file, or where else it came from."""


class Mapping(dict[str, Any]):
    __slots__ = ("places",)
    places: Places


class Sequence(list[Any]):
    __slots__ = ("places",)
    places: Places


def mapping(entries: dict[str, Any], location: Location) -> Mapping:
    made = Mapping(entries)
    made.places = dict.fromkeys(entries, location)
    return made


@dataclass(frozen=True)
class Place:
    """A position in a document. `place / "key" / 0` moves down, as far as the document goes."""

    value: Any
    location: Location
    keys: tuple[Key, ...] = ()

    def __truediv__(self, key: Key) -> "Place":
        if isinstance(self.value, Mapping | Sequence) and key in self.value.places:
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
        """Give this position to errors that have none."""
        try:
            yield
        except SettingError as error:
            raise self.below(*error.keys).error(error.cause) from error
        except InputError as error:
            if error.location:
                raise
            raise self.error(error.cause) from error
