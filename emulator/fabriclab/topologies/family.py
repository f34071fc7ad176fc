"""The contract between fabriclab and a family of fabrics, ours or a third party's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..model.design import Design
from .parameters import FabricParameters


@dataclass(frozen=True)
class Family:
    parameters: type[FabricParameters]
    """The lab file's whole `fabric:` mapping, `kind` included."""
    build: Callable[[str, Any], Design]
    """Takes the lab's name and its parameters. The keys of a SettingError are relative to `fabric:`."""
