"""What a backend needs from the machine. `doctor` lists these, and a lab that cannot start quotes them."""

import importlib.util
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..model.errors import FabriclabError


@dataclass(frozen=True)
class Requirement:
    name: str
    found: str
    advice: str | None = None
    """How to mend it; none where it is met."""
    optional: bool = False
    """Labs start without it."""

    @property
    def blocks(self) -> bool:
        return self.advice is not None and not self.optional


def insist(requirements: Iterable[Requirement]) -> None:
    lacking = [each for each in requirements if each.blocks]
    if lacking:
        raise FabriclabError("\n".join(f"{each.name}: {each.found}\n  try: {each.advice}" for each in lacking))


def exabgp_package() -> Path:
    """It is pure Python, so nodes and images borrow the copy that was installed with fabriclab."""
    package = importlib.util.find_spec("exabgp")
    if not (package and package.origin):
        raise FabriclabError("ExaBGP is missing from this Python environment; install fabriclab again")
    return Path(package.origin).parent
