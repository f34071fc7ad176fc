"""What a user asserts about a settled lab, beyond what the checks always demand."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Budget:
    """Limits on one step's convergence. A figure without a limit is reported, and never fails."""

    convergence_ms: float | None = None
    detection_ms: float | None = None
    loss_ms: float | None = None
    """Zero demands that nothing is lost."""
    updates: int | None = None
    routers: int | None = None
    routes: int | None = None


@dataclass(frozen=True)
class Reach:
    """All traffic from a node to a destination arrives, or none does."""

    source: str
    destination: str
    """A node, an endpoint, an address or a prefix."""
    reachable: bool = True
    kind: Literal["reach"] = "reach"


@dataclass(frozen=True)
class HasRoute:
    """A router's BGP table has, or lacks, a path with the given attributes."""

    node: str
    prefix: str
    present: bool = True
    via: str | None = None
    """The neighbouring node that sent it."""
    as_path: tuple[int, ...] | None = None
    communities: tuple[str, ...] = ()
    local_preference: int | None = None
    med: int | None = None
    bandwidth: int | None = None
    kind: Literal["route"] = "route"


@dataclass(frozen=True)
class Advertises:
    """A router sends, or does not send, a prefix to a neighbouring node."""

    node: str
    prefix: str
    to: str
    present: bool = True
    kind: Literal["advertises"] = "advertises"


@dataclass(frozen=True)
class Split:
    """The share of the traffic from a node to a destination that passes each of some nodes."""

    source: str
    destination: str
    shares: dict[str, float] = field(default_factory=dict)
    tolerance: float = 0.02
    kind: Literal["split"] = "split"


Expectation = Reach | HasRoute | Advertises | Split
