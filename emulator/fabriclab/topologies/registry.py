"""Finding the installed families. The built-in ones register through the same entry points as any other."""

from importlib.metadata import EntryPoint, entry_points

from ..model.errors import FabriclabError
from .family import Family

ENTRY_POINT_GROUP = "fabriclab.families"


def kinds() -> list[str]:
    """What `fabric.kind` can be."""
    return sorted(_entry_points())


def family(kind: str) -> Family:
    point = _entry_points()[kind]
    try:
        found = point.load()
    except Exception as error:
        raise FabriclabError(f"the fabric kind {kind!r} did not load from {point.value}: {error}") from error
    if not isinstance(found, Family):
        raise FabriclabError(f"the fabric kind {kind!r} names {point.value}, which is not a Family")
    return found


def _entry_points() -> dict[str, EntryPoint]:
    points: dict[str, EntryPoint] = {}
    for point in entry_points(group=ENTRY_POINT_GROUP):
        first = points.setdefault(point.name, point)
        if first.value != point.value:
            raise FabriclabError(f"two packages define the fabric kind {point.name!r}: {first.value} and {point.value}")
    return points
