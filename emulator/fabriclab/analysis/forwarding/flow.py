"""Follows traffic for one class of addresses over every path, hop by hop, to its dispositions.

A packet hashes the same way each time it reaches a node, so a packet that returns to a node loops for ever. The share
of traffic that loops is therefore the share that visits any hop twice. A random walk would wrongly let it escape.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from enum import StrEnum
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from ...model.fabric import Port

if TYPE_CHECKING:
    from .tunnels import Crossing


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
    FILTERED = "filtered"
    VLAN_DROP = "vlan-drop"
    TUNNEL_DROP = "tunnel-drop"


class Disposition(NamedTuple):
    """How a packet's path ends: delivered, looped, dropped for a reason, or unknown."""

    reason: Reason
    node: str = ""
    detail: str = ""
    """The discard route's prefix; for other reasons, a phrase that says why."""
    cycle: tuple[str, ...] = ()
    """The nodes among which it loops."""
    vrf: str = ""
    """The VRF in which the look-up ended."""
    tunnel: str = ""
    """For a loss in the underlay, the address of the tunnel's far end. The rest is then about the outer packet."""

    @property
    def lost(self) -> bool:
        return self.reason not in (Reason.DELIVERED, Reason.UNKNOWN)


DELIVERED = Disposition(Reason.DELIVERED)

Dispositions = dict[Disposition, float]
"""The share of some traffic that ends in each disposition. These dictionaries are shared, so never change one."""

ALL_DELIVERED: Dispositions = {DELIVERED: 1.0}


def lost_share(dispositions: Dispositions) -> float:
    return sum(share for disposition, share in dispositions.items() if disposition.lost)


class Hop(NamedTuple):
    """A packet's position: a node, its VRF, and perhaps the interface on which it arrived."""

    node: str
    incoming: str = ""
    """Set only if the incoming interface changes what the node does."""
    vrf: str = ""


class Bridged(NamedTuple):
    """A frame's way through one bridge. A port is the bridge itself where the node sends or takes the frame."""

    node: str
    bridge: str
    vlan: int
    incoming: str
    outgoing: str


class Passage(NamedTuple):
    """What lies between two routed hops, apart from cables."""

    devices: tuple[Port, ...] = ()
    """The bonds, bridges, VLAN interfaces and VXLAN devices."""
    bridges: tuple[Bridged, ...] = ()
    tunnels: tuple[tuple[int, "Crossing"], ...] = ()
    """Each with its VNI."""


class Branch(NamedTuple):
    """The share of a decision's traffic that takes one next hop, or that ends in one disposition."""

    share: float
    target: Hop | Disposition
    ports: tuple[Port, ...] = ()
    """The ports that it leaves by: the node's own, then that of each bridge on the way. Not those under a tunnel."""
    passage: Passage | None = None

    @property
    def tunnels(self) -> tuple[tuple[int, "Crossing"], ...]:
        return self.passage.tunnels if self.passage else ()

    def crossed(self) -> list[tuple[Port, float]]:
        """Each port that it leaves by, also in the underlay, with the part of the branch's traffic that does."""
        underlay = (each for _, crossing in self.tunnels for each in crossing.ports.items())
        return [*((port, 1.0) for port in self.ports), *underlay]


_target_ids = count()


@lru_cache(maxsize=1 << 14)
def _interned(targets: tuple[Hop, ...]) -> tuple[tuple[Hop, ...], int]:
    return targets, next(_target_ids)


class Decision:
    """The forwarding decision at one hop for one address class. The shares of its branches add up to 1."""

    __slots__ = ("branches", "ends", "lossless", "mtu", "onward", "targets", "targets_id")

    def __init__(self, branches: Iterable[Branch], mtu: int = 0) -> None:
        self.mtu = mtu
        """The route's own MTU, or 0 if it has none."""
        self.branches = tuple(branches)
        self.ends: Dispositions = {}
        self.onward: dict[Hop, float] = {}
        for share, target, _, _ in self.branches:
            if isinstance(target, Hop):
                self.onward[target] = self.onward.get(target, 0.0) + share
            else:
                self.ends[target] = self.ends.get(target, 0.0) + share
        self.lossless = self.ends.keys() <= ALL_DELIVERED.keys()
        """Whether it drops nothing itself."""
        self.targets, self.targets_id = _interned(tuple(self.onward))
        """Decisions with the same `targets_id` have the same targets."""


def end(reason: Reason, node: str, detail: str, vrf: str = "") -> Decision:
    """The decision that ends all traffic at a node, for one reason."""
    return Decision([Branch(1.0, Disposition(reason, node, detail, vrf=vrf))])


DELIVER = Decision([Branch(1.0, DELIVERED)])


_STEPS_IN_A_COMPONENT = 200_000


class Flow:
    """The traffic to one address class. Decisions and dispositions are computed on demand, and cached."""

    def __init__(self, decide: Callable[[Hop], Decision]) -> None:
        self._decide = decide
        self._decisions: dict[Hop, Decision] = {}
        self._dispositions: dict[Hop, Dispositions] = {}

    def decision(self, hop: Hop) -> Decision:
        decision = self._decisions.get(hop)
        if decision is None:
            decision = self._decisions[hop] = self._decide(hop)
        return decision

    def dispositions(self, start: Hop) -> Dispositions:
        if start in self._dispositions:
            return self._dispositions[start]
        # Most sources send only to hops that an earlier source has been through.
        ready = self.decision(start).onward.keys() <= self._dispositions.keys()
        for component in [[start]] if ready else self.components(start, self._dispositions):
            if len(component) == 1 and component[0] not in self._decisions[component[0]].onward:
                self._dispositions[component[0]] = self._outside_loops(self._decisions[component[0]])
            else:
                self._dispositions.update({hop: self._in_component(component, hop) for hop in component})
        return self._dispositions[start]

    def components(self, start: Hop, known: Container[Hop] = ()) -> Iterator[list[Hop]]:
        """The strongly connected components of the hops, downstream ones first (Tarjan's algorithm)."""
        order, lowest, unplaced = {start: 0}, {start: 0}, [start]
        trail = [(start, iter(self.decision(start).targets))]
        while trail:
            hop, targets = trail[-1]
            for target in targets:
                if target in known:
                    continue
                if target not in order:
                    order[target] = lowest[target] = len(order)
                    unplaced.append(target)
                    trail.append((target, iter(self.decision(target).targets)))
                    break
                if target in lowest:
                    lowest[hop] = min(lowest[hop], order[target])
            else:
                trail.pop()
                if lowest[hop] < order[hop]:
                    lowest[trail[-1][0]] = min(lowest[trail[-1][0]], lowest[hop])
                    continue
                first = unplaced.index(hop)
                component, unplaced[first:] = unplaced[first:], []
                for member in component:
                    del lowest[member]
                yield component

    def cross(self, component: list[Hop], entry: Hop) -> tuple[dict[Hop, float], float]:
        """For traffic that enters a component at one hop: the share that visits each hop, and the share that loops.

        There can be too many loop-free paths to count. Past a limit, all traffic that is still inside counts as
        looping.
        """
        bits = {hop: 1 << position for position, hop in enumerate(component)}
        visits: dict[Hop, float] = defaultdict(float)
        looped, steps = 0.0, 0
        front = {(entry, bits[entry]): 1.0}
        while front and steps <= _STEPS_IN_A_COMPONENT // len(component):
            following: dict[tuple[Hop, int], float] = defaultdict(float)
            for (hop, passed), share in front.items():
                visits[hop] += share
                for target, part in self._decisions[hop].onward.items():
                    bit = bits.get(target, 0)
                    steps += bool(bit)
                    if passed & bit:
                        looped += share * part
                    elif bit:
                        following[target, passed | bit] += share * part
            front = following
        return visits, looped + sum(front.values())

    def _outside_loops(self, decision: Decision) -> Dispositions:
        results = list(map(self._dispositions.__getitem__, decision.targets))
        if results and not decision.ends and results.count(results[0]) == len(results):
            return results[0]
        total = blend(zip(results, decision.onward.values(), strict=True), dict(decision.ends))
        return ALL_DELIVERED if total.keys() == ALL_DELIVERED.keys() else total

    def _in_component(self, component: list[Hop], entry: Hop) -> Dispositions:
        visits, looped = self.cross(component, entry)
        members, cycle = set(component), tuple(sorted({hop.node for hop in component}))
        parts = []
        for hop, share in visits.items():
            decision = self._decisions[hop]
            parts.append((decision.ends, share))
            parts += [
                (self._dispositions[out], share * part) for out, part in decision.onward.items() if out not in members
            ]
        return blend(parts, {Disposition(Reason.LOOPED, cycle[0], cycle=cycle, vrf=min(component).vrf): looped})


def blend(parts: Iterable[tuple[Dispositions, float]], total: Dispositions) -> Dispositions:
    """Adds each set of dispositions to the total, weighted by its share."""
    for dispositions, share in parts:
        for disposition, part in dispositions.items():
            total[disposition] = total.get(disposition, 0.0) + share * part
    return total


def arrivals(flow: Flow, start: Hop) -> dict[Hop, float]:
    """The share of the traffic that visits each hop, nearest first. Traffic that loops counts once."""
    entering: dict[Hop, float] = {start: 1.0}
    arrived: dict[Hop, float] = defaultdict(float)
    for component in reversed(list(flow.components(start))):
        for entry in [hop for hop in component if hop in entering]:
            for hop, share in flow.cross(component, entry)[0].items():
                arrived[hop] += entering[entry] * share
        members = set(component)
        for hop in members & arrived.keys():
            for target, part in flow.decision(hop).onward.items():
                if target not in members:
                    entering[target] = entering.get(target, 0.0) + arrived[hop] * part
    return arrived
