"""What declared traffic does to a settled lab, as a fluid with no queues. Rates are in bits a second."""

from dataclasses import dataclass

from .units import format_speed


def rounded_speed(rate: float) -> str:
    return format_speed(float(f"{rate:.4g}"))


@dataclass(frozen=True)
class LinkLoad:
    """One direction of a link."""

    source: str
    """`node:interface`; or `endpoint:nic`, for the busiest NIC of a rack, whose other end is the bare node."""
    target: str
    speed: int
    load: float
    """What is offered to it, which may be more than it can carry."""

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
class Collisions:
    """The worst link's utilisation over the trials."""

    flows_per_gpu: int
    trials: int
    least: float
    median: float
    p95: float
    most: float
    overloaded: float
    """The share of trials in which some link was offered more than its speed."""


@dataclass(frozen=True)
class Load:
    offered: float
    cut_off: float
    """Offered between endpoints that are powered off or partitioned. The figures below leave it out."""
    lost: float
    """Dropped or looping, although a path is left."""
    throughput: float
    """The highest load that fits: all demands scaled alike until a link is full. Zero if any is lost."""
    links: tuple[LinkLoad, ...] = ()
    """Every working link and every NIC in use, the busiest first."""
    tiers: tuple[TierLoad, ...] = ()
    slowdown: float | None = None
    """How many times as long as at the baseline a synchronised step communicates. None unless all arrives in both."""
    optimum: float | None = None
    """The throughput of the best split over the paths that policy allows."""
    no_optimum: str | None = None
    """Why there is none."""
    ecmp: float | None = None
    """The throughput of the same next hops with equal weights."""
    shortfalls: tuple[Shortfall, ...] = ()
    collisions: Collisions | None = None

    @property
    def bottleneck(self) -> LinkLoad | None:
        return self.links[0] if self.links and self.links[0].load else None

    @property
    def of_optimum(self) -> float | None:
        return self.throughput / self.optimum if self.optimum else None
