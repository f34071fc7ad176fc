"""A cable, whichever format listed it."""

from dataclasses import dataclass

from ....model.errors import Location
from ....model.fabric import Port


@dataclass(frozen=True)
class Cable:
    ends: tuple[Port, ...]
    speed: int | None
    location: Location
