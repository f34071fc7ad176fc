"""Sending one packet for each flow through a settled lab, and following each to its end."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from ...model.fabric import Port
from ...model.packets import Burst, BurstOutcome
from .forwarded import hand_to_source
from .receivers import Receivers
from .roce import BURST_PORTS, Sighting, open_flows, payload

_BATCH = 8  # Jumbo packets that fit a default socket buffer.
_NEIGHBOUR_DISCOVERY_S = 3.5  # Linux asks three times, a second apart.
_STRAGGLERS_S = 0.02


class _Tally:
    def __init__(self, burst: Burst) -> None:
        self.burst = burst
        self._delivered: set[int] = set()
        # Plain tuples and not `Port`s, because a step has tens of thousands of sightings.
        self._sent_from: dict[tuple[str, str], set[int]] = defaultdict(set)
        self._furthest: dict[int, tuple[int, bool, tuple[str, str]]] = {}

    @property
    def complete(self) -> bool:
        return len(self._delivered) == self.burst.flows

    def note(self, node: str, listening: bool | None, seen: Sighting) -> None:
        if listening is None:
            port = node, seen.interface if seen.outgoing else ""
            if seen.outgoing:
                self._sent_from[port].add(seen.sequence)
            # Taps are read in no order, but the hop limit falls along the path.
            place = seen.hop_limit, seen.outgoing, port
            self._furthest[seen.sequence] = min(place, self._furthest.get(seen.sequence, place))
        elif (node, listening) == (self.burst.route.destination, self.burst.route.listening):
            self._delivered.add(seen.sequence)

    def outcome(self) -> BurstOutcome:
        lost_at = Counter(
            Port(*self._furthest[flow][2]) if flow in self._furthest else Port(self.burst.route.source, "")
            for flow in range(self.burst.flows)
            if flow not in self._delivered
        )
        sent_from = sorted((Port(*port), len(flows)) for port, flows in self._sent_from.items())
        return BurstOutcome(self.burst, len(self._delivered), tuple(sent_from), tuple(sorted(lost_at.items())))


def send_bursts(bursts: Sequence[Burst], receivers: Receivers, delay_s: float) -> tuple[BurstOutcome, ...]:
    """`delay_s` is the longest that the lab's links can hold a packet back."""
    tallies = {receivers.expect(burst.route): _Tally(burst) for burst in bursts}

    def collect(timeout_s: float = 0) -> bool:
        ours = [each for each in receivers.read(timeout_s) if each[2].queue_pair in tallies]
        for node, listening, seen in ours:
            tallies[seen.queue_pair].note(node, listening, seen)
        return bool(ours)

    for queue_pair, tally in tallies.items():
        route, ports = tally.burst.route, BURST_PORTS[: tally.burst.flows]
        if tally.burst.forwarded:
            for _ in hand_to_source(tally.burst, queue_pair, ports):
                collect()
            continue
        for first in range(0, len(ports), _BATCH):
            for number, flow in enumerate(open_flows(route, ports[first : first + _BATCH]), first):
                flow.send(payload(route, tally.burst.size, queue_pair, number))
                flow.close()
            collect()
    deadline = time.monotonic() + delay_s + _NEIGHBOUR_DISCOVERY_S
    while time.monotonic() < deadline and (missing := [each for each in tallies.values() if not each.complete]):
        if not collect(delay_s + _STRAGGLERS_S) and not any(each.burst.patient for each in missing):
            break
    collect()
    return tuple(tally.outcome() for tally in tallies.values())
