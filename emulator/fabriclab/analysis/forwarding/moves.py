"""The vocabulary of the forwarding model: where a packet is, what a node does with it, and how it ends."""

from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from ...model.fabric import Port


class Reason(StrEnum):
    DELIVERED = "delivered"
    LOOPED = "looped"
    UNKNOWN = "unknown"
    NO_ROUTE = "no-route"
    DISCARD_ROUTE = "discard-route"
    DISCARD_RULE = "discard-rule"
    FORWARDING_OFF = "forwarding-off"
    RP_FILTER = "rp-filter"
    LINK_DOWN = "link-down"
    NO_NEIGHBOR = "no-neighbor"
    LEFT_LAB = "left-lab"
    INJECTED_DROP = "injected-drop"
    MISDELIVERED = "misdelivered"
    POWERED_OFF = "powered-off"


class Outcome(NamedTuple):
    """How a packet's way ends."""

    reason: Reason
    node: str = ""
    detail: str = ""
    """The discard route's prefix; for other reasons, a phrase that says why."""
    cycle: tuple[str, ...] = ()
    """The nodes among which it loops."""

    @property
    def lost(self) -> bool:
        return self.reason not in (Reason.DELIVERED, Reason.UNKNOWN)


DELIVERED = Outcome(Reason.DELIVERED)

Fate = dict[Outcome, float]
"""The share of some traffic that ends in each way. Fates are shared, and never changed."""

ALL_DELIVERED: Fate = {DELIVERED: 1.0}


def lost_share(fate: Fate) -> float:
    return sum(share for outcome, share in fate.items() if outcome.lost)


class Stop(NamedTuple):
    """A packet at a node."""

    node: str
    incoming: str = ""
    """Set only where the interface on which it came changes what the node does."""


class Branch(NamedTuple):
    share: float
    target: Stop | Outcome
    ports: tuple[Port, ...] = ()
    """Those that it leaves by: the node's own, then that of each bridge on the way."""


_ways = count()


@lru_cache(maxsize=1 << 14)
def _shared(targets: tuple[Stop, ...]) -> tuple[tuple[Stop, ...], int]:
    return targets, next(_ways)


class Move:
    """What a node does with some traffic. The shares of the branches add up to 1."""

    __slots__ = ("branches", "ends", "mtu", "onward", "targets", "way")

    def __init__(self, branches: Iterable[Branch], mtu: int = 0) -> None:
        self.mtu = mtu
        """That of the route, if it has one."""
        self.branches = tuple(branches)
        self.ends: Fate = {}
        self.onward: dict[Stop, float] = {}
        for share, target, _ in self.branches:
            if isinstance(target, Stop):
                self.onward[target] = self.onward.get(target, 0.0) + share
            else:
                self.ends[target] = self.ends.get(target, 0.0) + share
        self.targets, self.way = _shared(tuple(self.onward))
        """Two moves with the same `way` have the same targets."""


def end(reason: Reason, node: str, detail: str) -> Move:
    return Move([Branch(1.0, Outcome(reason, node, detail))])


DELIVER = Move([Branch(1.0, DELIVERED)])
