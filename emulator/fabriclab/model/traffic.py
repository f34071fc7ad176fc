"""The traffic that a fabric is meant to carry, and how well it must carry it. Rates are in bits a second."""

from dataclasses import dataclass, field
from typing import Literal

Pattern = Literal["all-to-all", "all-reduce", "incast", "checkpoint", "region-to-region"]
RackUse = Literal["gpu", "storage"]


@dataclass(frozen=True)
class Rack:
    """The servers behind one endpoint."""

    servers: int = 1
    nics: int = 1
    """How many of each server's NICs are cabled here. Each GPU has its own."""
    rail: int = 1
    """The rail of the first of them. The others take the next rails."""
    speed: int | None = None
    """Of each NIC."""
    use: RackUse = "gpu"

    @property
    def size(self) -> int:
        return self.servers * self.nics


@dataclass(frozen=True)
class Demand:
    """A pattern among groups of endpoints, or else a matrix."""

    name: str
    pattern: Pattern | None = None
    sources: tuple[str, ...] = ()
    """Each names an endpoint, node, domain, region, pod or role, or is a pattern of endpoint names."""
    destinations: tuple[str, ...] = ()
    rate: int | None = None
    """What each GPU sends. Without this or a total, its NIC's speed."""
    total: int | None = None
    """What all send together."""
    cells: tuple[tuple[str, str, int], ...] = ()
    """A matrix: a source, a destination, and the total rate between them."""


@dataclass(frozen=True)
class Hashing:
    """Trials in which whole flows, and not a fluid, follow the weights."""

    flows_per_gpu: int
    trials: int = 200
    seed: int = 0


@dataclass(frozen=True)
class Traffic:
    demands: tuple[Demand, ...] = ()
    """All flow at once."""
    racks: dict[str, Rack] = field(default_factory=dict)
    """By endpoint. One without a rack counts as a single GPU."""
    collisions: Hashing | None = None


@dataclass(frozen=True)
class LoadLimits:
    """Unset ones are reported and never fail."""

    max_utilisation: float | None = None
    min_bandwidth: float | None = None
    """The least throughput: a speed or, up to 1, a share of the baseline's."""
    min_of_optimum: float | None = None

    def over(self, general: "LoadLimits") -> "LoadLimits":
        """These limits, and the general ones that they leave unset."""
        return LoadLimits(**vars(general) | {key: value for key, value in vars(self).items() if value is not None})
