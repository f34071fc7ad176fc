"""What an owner tells the supervisor that it has just started."""

from dataclasses import dataclass

from ..backends.base import BackendOptions
from ..model.lab import LabSpec


@dataclass(frozen=True)
class Launch:
    lab: LabSpec
    options: BackendOptions
    folder: str
    deploy_as: str | None
