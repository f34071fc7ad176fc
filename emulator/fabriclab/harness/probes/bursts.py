"""Sending one packet for each flow through a settled lab, and following each to its end."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from ...model.fabric import Port
from ...model.packets import SMALL_PACKET, Burst, BurstResult
from .receivers import Receivers
from .roce import BURST_PORTS, Sighting, open_flows, payload

_JUMBO_BATCH, _SMALL_BATCH = 8, 32  # So many fit a default socket buffer, where a tap gets each twice.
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
        _, flow, hop_limit, interface, outgoing = seen
        if listening is None:
            port = node, interface if outgoing else ""
            if outgoing:
                self._sent_from[port].add(flow)
            # Taps are read in no order, but the hop limit falls along the path.
            place = hop_limit, outgoing, port
            if place <= self._furthest.get(flow, place):
                self._furthest[flow] = place
        elif (node, listening) == (self.burst.route.destination, self.burst.route.listening):
            self._delivered.add(flow)

    def outcome(self) -> BurstResult:
        lost_at = Counter(
            Port(*self._furthest[flow][2]) if flow in self._furthest else Port(self.burst.route.source, "")
            for flow in range(self.burst.flows)
            if flow not in self._delivered
        )
        sent_from = sorted((Port(*port), len(flows)) for port, flows in self._sent_from.items())
        return BurstResult(self.burst, len(self._delivered), tuple(sent_from), tuple(sorted(lost_at.items())))


def send_bursts(bursts: Sequence[Burst], receivers: Receivers, delay_s: float) -> tuple[BurstResult, ...]:
    """`delay_s` is the longest that the lab's links can hold a packet back."""
    tallies = {receivers.expect(burst.route): _Tally(burst) for burst in bursts}

    def collect(timeout_s: float = 0) -> bool:
        any_seen = False
        for node, listening, held in receivers.read(timeout_s):
            for seen in held:
                if tally := tallies.get(seen[0]):
                    tally.note(node, listening, seen)
                    any_seen = True
        return any_seen

    for queue_pair, tally in tallies.items():
        route, ports = tally.burst.route, BURST_PORTS[: tally.burst.flows]
        if tally.burst.forwarded:
            from .forwarded import hand_to_source  # Few labs need it, and scapy takes half a second to load.

            for _ in hand_to_source(tally.burst, queue_pair, ports):
                collect()
            continue
        batch = _SMALL_BATCH if tally.burst.size <= SMALL_PACKET else _JUMBO_BATCH
        for first in range(0, len(ports), batch):
            for number, flow in enumerate(open_flows(route, ports[first : first + batch]), first):
                flow.send(payload(route, tally.burst.size, queue_pair, number))
                flow.close()
            collect()
    deadline = time.monotonic() + delay_s + _NEIGHBOUR_DISCOVERY_S
    while time.monotonic() < deadline and (missing := [each for each in tallies.values() if not each.complete]):
        if not collect(delay_s + _STRAGGLERS_S) and not any(each.burst.patient for each in missing):
            break
    collect()
    return tuple(tally.outcome() for tally in tallies.values())
