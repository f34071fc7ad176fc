"""Whole queue pairs in place of a fluid: which ones the GPUs open, and the next hops to which they are pinned."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from ...common.groups import Groups
from ...model.fabric import Port
from ..forwarding.flow import Branch, Hop
from .placement import EndpointPair, Placement, PortLoads, Stream

_K = TypeVar("_K")
_TINY = 1e-6


class Bundle(NamedTuple):
    """Queue pairs that are alike: at one hop, in one stream and of one rate."""

    hop: Hop
    stream: Stream
    rate: float

    @property
    def order(self) -> tuple[Hop, str, int, float]:
        return self.hop, self.stream.destination, self.stream.number, self.rate

    def branches(self) -> list[Branch]:
        """In an order of our own. The kernel's differs from run to run, and the figures must not."""
        return sorted(self.stream.branches(self.hop), key=_exit)

    def beyond(self, branch: Branch) -> Iterator["Bundle"]:
        """Where those that take the branch are next: at its target, and at the start of each of its tunnels."""
        if isinstance(branch.target, Hop):
            yield Bundle(branch.target, self.stream, self.rate)
        for _, crossing in branch.tunnels:
            yield Bundle(crossing.start, self.stream.underlay[crossing.flow], self.rate)


def in_order(bundles: Mapping[Bundle, _K]) -> list[tuple[Bundle, _K]]:
    return sorted(bundles.items(), key=lambda each: each[0].order)


_Exit = tuple[tuple[Port, ...], tuple[str, ...]]
"""What tells a hop's branches apart in any snapshot: their ports, and the far ends of their tunnels."""


def _exit(branch: Branch) -> _Exit:
    return branch.ports, tuple(crossing.remote for _, crossing in branch.tunnels)


def queue_pairs(placement: Placement, per_gpu: int) -> Counter[Bundle]:
    """Where the queue pairs start. They are dealt out evenly among the receivers, and a fault does not change that."""
    opened: Counter[Bundle] = Counter()
    owed: dict[float, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    owed_to_parts: dict[EndpointPair, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for sender in placement.senders:
        count = sender.gpus * per_gpu
        rate = float(f"{sender.rate / count:.12g}")
        for destination, number in _in_turn(count, sender.shares, owed[rate]).items():
            if number and (parts := placement.parts.get(pair := (sender.endpoint, destination))):
                shares = {place: part.share for place, part in enumerate(parts)}
                for part, dealt in zip(parts, _in_turn(number, shares, owed_to_parts[pair]).values(), strict=True):
                    if dealt and part.start in part.stream.entering:
                        opened[Bundle(part.start, part.stream, rate)] += dealt
    return opened


def _in_turn(count: int, shares: Mapping[_K, float], owed: dict[_K, float]) -> dict[_K, int]:
    """Divides a count by the shares. The remainder goes to those that earlier roundings owe the most."""
    exact = {key: count * share for key, share in shares.items()}
    whole = _rounded(exact, lambda key: (round(owed[key] + exact[key] % 1, 6),))
    for key in exact:
        owed[key] += exact[key] - whole[key]
    return whole


def _rounded(exact: Mapping[_K, float], claim: Callable[[_K], tuple[float, ...]]) -> dict[_K, int]:
    """Whole numbers with the same sum. Those with the greatest claim are rounded up."""
    whole = {key: int(value + _TINY) for key, value in exact.items()}
    short = [key for key, value in exact.items() if value - whole[key] > _TINY]
    for key in heapq.nlargest(round(sum(exact.values())) - sum(whole.values()), short, claim):
        whole[key] += 1
    return whole


Pins = dict[Hashable, Counter[_Exit]]
"""For each bundle, how many of its queue pairs are pinned to each next hop."""


def _pin_key(placement: Placement, bundle: Bundle) -> Hashable:
    """Names a bundle in any snapshot. The numbers of address classes hold for one snapshot only."""
    hop, stream, rate = bundle
    return hop.node, hop.vrf, stream.destination, placement.forwarding.plan.tree.networks[stream.number], rate


def plan_pins(placement: Placement, per_gpu: int) -> Pins:
    """Pins every queue pair at every router, one hop of the way at a time."""
    pins: Pins = defaultdict(Counter)
    waiting = queue_pairs(placement, per_gpu)
    plan = _Plan()
    while waiting:
        choices = plan.choose(waiting)
        waiting = Counter()
        for choice in choices:
            for lane, branch in choice.branches.items():
                if count := choice.counts[lane]:
                    pins[_pin_key(placement, choice.bundle)][_exit(branch)] += count
                    waiting.update(dict.fromkeys(choice.bundle.beyond(branch), count))
    return pins


class Pinned(NamedTuple):
    loads: PortLoads
    """Of the queue pairs that are still on their pins."""
    moved: Counter[Bundle]
    """The others, each at the first hop whose route no longer has its pin."""


def follow_pins(placement: Placement, per_gpu: int, pins: Pins) -> Pinned:
    """Sends the queue pairs along their pins, which may have been planned in another snapshot."""
    pinned = Pinned(defaultdict(float), Counter())
    unused = {key: exits.copy() for key, exits in pins.items()}
    waiting = queue_pairs(placement, per_gpu)
    while waiting:
        arrived, waiting = in_order(waiting), Counter()
        for bundle, count in arrived:
            exits = unused.get(_pin_key(placement, bundle), Counter())
            # Fewer arrive than were planned if some were moved upstream.
            part = min(1.0, count / (exits.total() or 1))
            taken = _rounded({way: number * part for way, number in exits.items()}, lambda _: ())
            exits.subtract(taken)
            for branch in bundle.branches():
                if kept := taken.pop(_exit(branch), 0):
                    count -= kept
                    waiting.update(dict.fromkeys(bundle.beyond(branch), kept))
                    for port in branch.ports:
                        pinned.loads[port] += kept * bundle.rate
            if count:
                pinned.moved[bundle] += count
    return pinned


_Lane = tuple[Hashable, int]
"""A next hop as the routers at both ends of a path know it: its plane, and which of the links into that plane."""


class _End(NamedTuple):
    """A router at which paths part, or one at which they meet again."""

    node: str
    parting: bool


@dataclass
class _Choice:
    """How one bundle is divided among its next hops."""

    bundle: Bundle
    ends: tuple[_End, _End]
    branches: dict[_Lane, Branch]
    exact: dict[_Lane, float]
    counts: dict[_Lane, int]

    def can_shift(self, full: _Lane, empty: _Lane) -> bool:
        """Whether it was rounded up on one lane and down on the other."""
        over, under = (self.counts.get(lane, 0) - self.exact.get(lane, 0.0) for lane in (full, empty))
        return over > _TINY and under < -_TINY


class _Planes(Groups):
    """A plane is the routers that paths join, after the paths part and before they all meet again."""

    def __init__(self) -> None:
        super().__init__()
        self._meetings: dict[tuple[Stream, int], str] = {}

    def meeting(self, bundle: Bundle) -> str:
        """The first router at which a bundle's paths all meet, or else its destination. Joins the planes on the way."""
        flow = bundle.stream.flow
        decision = flow.decision(bundle.hop)
        if (key := (bundle.stream, decision.targets_id)) not in self._meetings:
            hops, seen = set(decision.targets), {bundle.hop}
            while len(nodes := {hop.node for hop in hops}) > 1:
                seen |= hops
                onward = {hop: flow.decision(hop).targets for hop in sorted(hops)}
                hops = set().union(*onward.values()) - seen
                for hop, targets in onward.items() if len({hop.node for hop in hops}) > 1 else ():
                    self.join(hop.node, *(target.node for target in targets))
            self._meetings[key] = min(nodes, default=bundle.stream.destination)
        return self._meetings[key]


class _Plan:
    """Deals each router's queue pairs in turn over its next hops, so that the links down are even as well as those up.

    A spine carries up what a leaf deals to it, and must carry the same down to the receivers' leaves. Evening out both
    is the edge colouring of a bipartite graph, which swaps along alternating paths solve exactly for equal weights.
    """

    def __init__(self) -> None:
        self._excess: dict[_End, dict[_Lane, float]] = defaultdict(lambda: defaultdict(float))
        """The rate by which each lane of an end is over its share of a fluid."""

    def choose(self, waiting: Mapping[Bundle, int]) -> list[_Choice]:
        planes = _Planes()
        meetings = {bundle: planes.meeting(bundle) for bundle, _ in in_order(waiting)}
        choices = [self._deal(bundle, waiting[bundle], meeting, planes) for bundle, meeting in meetings.items()]
        by_rate: dict[float, dict[_End, list[_Choice]]] = defaultdict(lambda: defaultdict(list))
        for choice in choices:
            for end in choice.ends if choice.counts != choice.exact else ():
                by_rate[choice.bundle.rate][end].append(choice)
        for rate, at in by_rate.items():
            for end in [end for end in at if not end.parting]:
                lanes = list(dict.fromkeys(lane for choice in at[end] for lane in choice.counts))
                while self._even_out(end, lanes, at, rate):
                    pass
        return choices

    def _deal(self, bundle: Bundle, count: int, meeting: str, planes: _Planes) -> _Choice:
        branches: dict[_Lane, Branch] = {}
        links: Counter[Hashable] = Counter()
        for branch in bundle.branches():
            links[plane := planes.of(branch.target.node)] += 1
            branches[plane, links[plane]] = branch
        ends = _End(bundle.hop.node, True), _End(meeting, False)
        exact = {lane: count * branch.share for lane, branch in branches.items()}

        def claim(lane: _Lane) -> tuple[float, ...]:
            return tuple(round(exact[lane] % 1 - self._excess[end][lane] / bundle.rate, 6) for end in ends)

        counts = _rounded(exact, claim)
        for end in ends:
            for lane, number in counts.items():
                self._excess[end][lane] += (number - exact[lane]) * bundle.rate
        return _Choice(bundle, ends, branches, exact, counts)

    def _even_out(self, start: _End, lanes: list[_Lane], at: Mapping[_End, list[_Choice]], rate: float) -> bool:
        """Moves one queue pair from an end's fullest lane to its emptiest, if that helps and harms no other end."""
        excess = self._excess[start]
        full, empty = max(lanes, key=excess.__getitem__), min(lanes, key=excess.__getitem__)
        if excess[full] - excess[empty] <= rate * (1 + _TINY):
            return False
        shifts: dict[_End, tuple[tuple[_Choice, _Lane, _Lane], ...]] = {start: ()}
        queue = [start]
        for end in queue:
            # A router that has had one moved off a lane moves another onto it, and so on in turn.
            off, onto = (empty, full) if end.parting else (full, empty)
            for choice in at[end]:
                other = choice.ends[end.parting]
                if other in shifts or not choice.can_shift(off, onto):
                    continue
                shifts[other] = (*shifts[end], (choice, off, onto))
                if self._excess[other][off] - self._excess[other][onto] >= rate * (1 - _TINY):
                    for shift in shifts[other]:
                        self._shift(*shift)
                    return True
                queue.append(other)
        return False

    def _shift(self, choice: _Choice, off: _Lane, onto: _Lane) -> None:
        for lane, change in ((off, -1), (onto, 1)):
            choice.counts[lane] += change
            for end in choice.ends:
                self._excess[end][lane] += change * choice.bundle.rate
