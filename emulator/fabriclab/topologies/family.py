"""Families of fabrics, and finding the installed ones. Ours use the same entry point as a user's."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from ..model.design import Design
from ..model.errors import FabriclabError, Location
from .parameters import FabricParameters

ENTRY_POINT_GROUP = "fabriclab.families"
_PACKAGE = f"{Path(__file__).parents[1]}/"


@dataclass(frozen=True)
class Family:
    """A kind of `fabric:`. A package offers one through the entry point `fabriclab.families`."""

    parameters: type[FabricParameters]
    """The lab file's whole `fabric:` mapping, `kind` included."""
    build: Callable[[str, Any], Design]
    """Takes the lab's name and its parameters. The keys of a SettingError are relative to `fabric:`."""


def installed_families() -> dict[str, EntryPoint]:
    """By `fabric.kind`. Finding them reads every installed package's metadata."""
    points: dict[str, EntryPoint] = {}
    for point in entry_points(group=ENTRY_POINT_GROUP):
        first = points.setdefault(point.name, point)
        if first.value != point.value:
            raise FabriclabError(f"two packages define the fabric kind {point.name!r}: {first.value} and {point.value}")
    return dict(sorted(points.items()))


def load_family(point: EntryPoint) -> Family:
    try:
        found = point.load()
    except (Exception, SystemExit) as error:
        raise FabriclabError(f"the fabric kind {point.name!r} did not load from {point.value}: {error}") from error
    if not isinstance(found, Family):
        raise FabriclabError(f"the fabric kind {point.name!r} names {point.value}, which is not a Family")
    return found


@contextmanager
def naming_family(kind: str) -> Iterator[None]:
    """An exception in a family's own code becomes an error that names the family, and the line that raised it."""
    try:
        yield
    except FabriclabError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((each for each in reversed(frames[1:]) if not each.filename.startswith(_PACKAGE)), frames[-1])
        where = Location(frame.filename, frame.lineno)
        raise FabriclabError(f"the fabric kind {kind!r} failed at {where}: {type(error).__name__}: {error}") from error
