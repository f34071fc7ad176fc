"""Sending packets without pause while a step runs, to find when they are lost."""

import select
import time
from array import array
from collections.abc import Callable, Sequence
from itertools import count

from ...analysis.probe_statistics import longest_gap, loss_windows
from ...model.packets import SMALL_PACKET, STREAM_FLOWS, ProbePair, StreamResult
from .receivers import Receivers
from .roce import STREAM_PORTS, open_flows, payload

_TICK_S = 0.001
_PACKETS_A_TICK = 8  # So each flow sends every 4 ms.
_STRAGGLERS_S = 0.02


class _Stream:
    def __init__(self, route: ProbePair, queue_pair: int) -> None:
        self._route, self._queue_pair = route, queue_pair
        self._flows = open_flows(route, STREAM_PORTS[:STREAM_FLOWS])
        self._times = array("q")
        self._arrived = bytearray()

    def send(self) -> None:
        for _ in range(_PACKETS_A_TICK):
            sequence = len(self._times)
            self._times.append(time.monotonic_ns())
            self._arrived.append(False)
            self._flows[sequence % STREAM_FLOWS].send(payload(self._route, SMALL_PACKET, self._queue_pair, sequence))

    def note(self, node: str, listening: bool | None, sequence: int) -> None:
        if (node, listening) == (self._route.destination, self._route.listening):
            self._arrived[sequence] = True

    def finish(self) -> StreamResult:
        for flow in self._flows:
            flow.close()
        return StreamResult(
            self._route,
            sent=len(self._times),
            lost=self._arrived.count(False),
            started=self._times[0],
            ended=self._times[-1],
            windows=loss_windows(self._times, self._arrived, STREAM_FLOWS),
            resolution_ms=longest_gap(self._times, STREAM_FLOWS) / 1e6,
        )


def send_streams(
    routes: Sequence[ProbePair], receivers: Receivers, delay_s: float, flowing: Callable[[], None], stop: int
) -> tuple[StreamResult, ...]:
    """Calls `flowing` once every flow has sent, and goes on until the descriptor `stop` is readable."""
    streams = {(queue_pair := receivers.expect(route)): _Stream(route, queue_pair) for route in routes}

    def collect(timeout_s: float = 0) -> bool:
        any_seen = False
        for node, listening, held in receivers.read(timeout_s):
            for queue_pair, sequence, *_ in held:
                if stream := streams.get(queue_pair):
                    stream.note(node, listening, sequence)
                    any_seen = True
        return any_seen

    for tick in count():
        next_tick = time.monotonic() + _TICK_S
        for stream in streams.values():
            stream.send()
        collect()
        if tick == STREAM_FLOWS // _PACKETS_A_TICK:
            flowing()
        if select.select([stop], [], [], max(0, next_tick - time.monotonic()))[0]:
            break
    while collect(delay_s + _STRAGGLERS_S):
        pass
    return tuple(stream.finish() for stream in streams.values())
