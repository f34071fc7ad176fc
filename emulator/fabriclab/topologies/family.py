"""Families of fabrics, and finding the installed ones. Ours use the same entry point as a user's."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from ..model.design import Design
from ..model.errors import FabriclabError
from .parameters import FabricParameters


@dataclass(frozen=True)
class Family:
    parameters: type[FabricParameters]
    """The lab file's whole `fabric:` mapping, `kind` included."""
    build: Callable[[str, Any], Design]
    """Takes the lab's name and its parameters. The keys of a SettingError are relative to `fabric:`."""


ENTRY_POINT_GROUP = "fabriclab.families"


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
    except Exception as error:
        raise FabriclabError(f"the fabric kind {point.name!r} did not load from {point.value}: {error}") from error
    if not isinstance(found, Family):
        raise FabriclabError(f"the fabric kind {point.name!r} names {point.value}, which is not a Family")
    return found
