"""The traffic that a lab declares, and the load that it puts on the links.

Traffic is treated as a fluid with no queues. Rates are in bits a second.
"""

from dataclasses import dataclass, field
from typing import Literal

Pattern = Literal["all-to-all", "all-reduce", "incast", "checkpoint", "region-to-region"]
RackUse = Literal["gpu", "storage"]

NOTABLE = 1.02
"""One figure must be this many times another for the difference to need explaining."""


@dataclass(frozen=True)
class Rack:
    """The servers behind one endpoint."""

    servers: int = 1
    nics: int = 1
    """How many of each server's NICs are cabled here. Each GPU has its own."""
    rail: int = 1
    """The rail of the first NIC. The other NICs take the following rails."""
    speed: int | None = None
    """The speed of each NIC."""
    use: RackUse = "gpu"

    @property
    def size(self) -> int:
        return self.servers * self.nics


@dataclass(frozen=True)
class Demand:
    """Some traffic: either a pattern among groups of endpoints, or a matrix."""

    name: str
    pattern: Pattern | None = None
    sources: tuple[str, ...] = ()
    """Each names an endpoint, node, domain, region, pod or role, or is a pattern of endpoint names."""
    destinations: tuple[str, ...] = ()
    rate: int | None = None
    """The rate of each GPU. If neither this nor `total` is set, each GPU sends at its NIC's speed."""
    total: int | None = None
    """The rate of all GPUs together."""
    cells: tuple[tuple[str, str, int], ...] = ()
    """A matrix: a source, a destination, and the total rate between them."""


@dataclass(frozen=True)
class Hashing:
    """Trials in which whole flows, and not a fluid, follow the weights."""

    flows_per_gpu: int
    """A flow is a queue pair."""
    trials: int = 200
    seed: int = 0


@dataclass(frozen=True)
class Traffic:
    demands: tuple[Demand, ...] = ()
    """All demands flow at the same time."""
    racks: dict[str, Rack] = field(default_factory=dict)
    """The rack behind each endpoint. An endpoint without a rack counts as a single GPU."""
    collisions: Hashing | None = None


@dataclass(frozen=True)
class LoadLimits:
    """Limits on the load. A figure without a limit is reported, and never fails."""

    max_utilisation: float | None = None
    min_bandwidth: float | None = None
    """The least throughput: a speed or, up to 1, a share of the baseline's."""
    min_of_optimum: float | None = None

    def over(self, general: "LoadLimits") -> "LoadLimits":
        """These limits, with any unset one taken from `general`."""
        return LoadLimits(**vars(general) | {key: value for key, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class LinkLoad:
    """One direction of a link."""

    source: str
    """`node:interface`, or `endpoint:nic` for the busiest NIC of a rack. The other end of a NIC is a bare node name."""
    target: str
    speed: int
    load: float
    """The rate offered to the link, which may be more than it can carry."""
    ends: tuple[str, str]
    """The names of the nodes, or of the endpoint for a NIC, at `source` and `target`."""

    @property
    def utilisation(self) -> float:
        return self.load / self.speed

    def __str__(self) -> str:
        return f"{self.source} > {self.target}"


@dataclass(frozen=True)
class TierLoad:
    """All working links from the nodes of one role to those of another, or from one region to another."""

    source: str
    target: str
    capacity: int
    load: float

    @property
    def utilisation(self) -> float:
        return self.load / self.capacity


@dataclass(frozen=True)
class Shortfall:
    """A reason why routing carries less than the optimum."""

    code: str
    node: str
    cause: str
    advice: str


@dataclass(frozen=True)
class WorstLink:
    """The worst link's utilisation over the trials. Where nothing is left to chance, the four figures are the same."""

    link: str | None
    """The link that is most often the worst. None if no queue pair crosses a link."""
    least: float
    median: float
    p95: float
    most: float
    overloaded: float
    """The share of trials in which some link was offered more than its speed."""


@dataclass(frozen=True)
class Collisions:
    """The worst link under each way of spreading queue pairs."""

    flows_per_gpu: int
    trials: int
    hashed: WorstLink
    pinned: WorstLink
    sprayed: WorstLink
    moved: int
    """How many pinned queue pairs have lost the next hop that they had at the baseline."""

    @property
    def by_spreading(self) -> dict[str, WorstLink]:
        return {"hashed": self.hashed, "pinned": self.pinned, "sprayed": self.sprayed}


@dataclass(frozen=True)
class Load:
    offered: float
    cut_off: float
    """The rate offered between endpoints that are powered off or partitioned. The figures below leave it out."""
    lost: float
    """The rate that is dropped or loops, although a path exists."""
    throughput: float
    """The total rate when all demands are scaled equally until one link is full. Zero if any traffic is lost."""
    links: tuple[LinkLoad, ...] = ()
    """Every working link and every NIC in use, the busiest first."""
    tiers: tuple[TierLoad, ...] = ()
    slowdown: float | None = None
    """How many times longer a training step communicates than at the baseline. None if either loses traffic."""
    optimum: float | None = None
    """The throughput of the best split over the paths that policy allows."""
    no_optimum: str | None = None
    """Why the optimum could not be computed."""
    ecmp: float | None = None
    """The throughput of the same next hops with equal weights."""
    shortfalls: tuple[Shortfall, ...] = ()
    collisions: Collisions | None = None
    optimum_without_backup: float | None = None
    """The optimum that leaves idle backup links idle, as policy means them to be. Limits and shortfalls go by it."""

    @property
    def bottleneck(self) -> LinkLoad | None:
        return self.links[0] if self.links and self.links[0].load else None

    @property
    def of_optimum(self) -> float | None:
        return self.throughput / self.optimum if self.optimum else None

    @property
    def of_optimum_without_backup(self) -> float | None:
        return self.throughput / self.optimum_without_backup if self.optimum_without_backup else None

    @property
    def backup_would_help(self) -> bool:
        return (self.optimum or 0) > (self.optimum_without_backup or 0) * (1 + 1e-4)

    @property
    def is_below_ecmp(self) -> bool:
        return (self.ecmp or 0) > self.throughput * NOTABLE
