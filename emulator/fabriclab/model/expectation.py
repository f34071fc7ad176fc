"""What a user asserts about a settled lab, beyond what the checks always demand.

Wherever an expectation names a node, it may have a pattern. The `prefix` of a route may be a range. One with `always`
must hold after every step.
"""

from collections.abc import Iterable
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
    bystander_loss_ms: float | None = None
    """The same as `loss_ms`, for the traffic whose paths did not touch what failed."""

    @property
    def needs_quiet_machine(self) -> bool:
        """Whether it limits more than bystander loss, which rests on the order of events and not on their pace."""
        return self != Budget(bystander_loss_ms=self.bystander_loss_ms)


@dataclass(frozen=True)
class Reach:
    """All traffic from a node to a destination arrives, or none does."""

    source: str
    destination: str
    """A node, an endpoint, an address or a prefix."""
    reachable: bool = True
    always: bool = False
    kind: Literal["reach"] = "reach"
    vrf: str | None = None
    """The source's VRF, as users write it."""
    protocol: str | None = None
    """Without one, RoCE must arrive, or no service may."""
    port: int | None = None
    """Without one, it is about every port of the protocol."""

    @property
    def keeps_apart(self) -> bool:
        """Whether it says that nothing at all arrives."""
        return not self.reachable and self.protocol is None


@dataclass(frozen=True, kw_only=True)
class _AboutRoutes:
    vrf: str | None = None
    """A name or a pattern, as users write it. Without one, a negative rule is about every VRF."""
    family: Literal["unicast", "evpn"] | None = None
    route_targets: tuple[str, ...] = ()
    vni: int | None = None

    @property
    def is_evpn(self) -> bool:
        """Whether only an EVPN route can match."""
        return self.family == "evpn" or bool(self.route_targets) or self.vni is not None


@dataclass(frozen=True)
class HasRoute(_AboutRoutes):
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
    next_hops: int | None = None
    """How many next hops the kernel's route has."""
    min_next_hops: int | None = None
    max_next_hops: int | None = None
    max_as_path_length: int | None = None
    learned: bool = False
    """The router's own routes are left out."""
    always: bool = False
    kind: Literal["route"] = "route"

    @property
    def names_attributes(self) -> bool:
        """Whether only a BGP path can match."""
        values = self.as_path, self.local_preference, self.med, self.bandwidth
        return bool(self.communities) or any(value is not None for value in values)


@dataclass(frozen=True)
class Advertises(_AboutRoutes):
    """A router sends, or does not send, a prefix to a neighbouring node."""

    node: str
    prefix: str
    to: str
    present: bool = True
    as_path: tuple[int, ...] | None = None
    communities: tuple[str, ...] = ()
    local_preference: int | None = None
    med: int | None = None
    bandwidth: int | None = None
    next_hop: str | None = None
    """An address, or `self`."""
    max_as_path_length: int | None = None
    always: bool = False
    kind: Literal["advertises"] = "advertises"

    @property
    def names_attributes(self) -> bool:
        """Whether it can be judged only from the router's captured updates."""
        values = self.as_path, self.local_preference, self.med, self.bandwidth, self.next_hop, self.max_as_path_length
        return bool(self.communities) or any(value is not None for value in values)


@dataclass(frozen=True)
class Split:
    """The share of the traffic from a node to a destination that passes each of some nodes."""

    source: str
    destination: str
    shares: dict[str, float] = field(default_factory=dict)
    tolerance: float = 0.02
    always: bool = False
    kind: Literal["split"] = "split"
    vrf: str | None = None


Expectation = Reach | HasRoute | Advertises | Split


def standing(expectations: Iterable[Expectation]) -> tuple[Expectation, ...]:
    """Those that must hold after every step."""
    return tuple(each for each in expectations if each.always)
