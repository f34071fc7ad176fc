"""The process that sends probes inside a lab. It answers each pickled request with a pickled record.

A burst sends one packet for each flow through a settled lab, and follows each packet to its end.

A stream sends without pause while a step runs, to find when packets are lost. A request for streams is answered twice:
once when they flow, and again with the result when an empty request ends them.
"""

import fcntl
import os
import pickle
import select
import socket
import struct
import sys
import time
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count

from ...analysis.probe_statistics import longest_gap, loss_windows
from ...backends import netlink
from ...backends.pace import SLOWDOWN
from ...model.fabric import Port
from ...model.packets import SMALL_PACKET, STREAM_FLOWS, Burst, BurstResult, PacketRecord, ProbePair, StreamResult
from ..kernel.parsing import NEIGHBOR, NUD_INCOMPLETE
from .roce import BURST_PORTS, STREAM_PORTS, Catcher, Receivers, family_of, open_flows, payload
from .tap import ROCE_PORT, UNTRACED, SeenPacket
from .tool import ProbeRequest, end_with_client, networks, node_socket

_JUMBO_BATCH, _SMALL_BATCH = 8, 32  # So many fit a default socket buffer, where a tap gets each twice.
_NEIGHBOUR_DISCOVERY_S = 3.5  # Linux asks three times, a second apart.
_TRACED_TRIES = 4
_STRAGGLERS_S = 0.02 * SLOWDOWN

_LOOPBACK_MAC = "00:00:00:00:00:00"

_TICK_S = 0.001 * SLOWDOWN
_PACKETS_A_TICK = 8  # So each flow sends every 4 ms.
_TICKS_BETWEEN_VRF_CHECKS = 4


class _Tally:
    def __init__(self, burst: Burst, arrived: Callable[[Catcher, str], bool]) -> None:
        self.burst, self._arrived = burst, arrived
        self._delivered: set[int] = set()
        # Plain tuples and not `Port`s, because a step has tens of thousands of packets.
        self._sent_from: dict[tuple[str, str], set[int]] = defaultdict(set)
        self._furthest: dict[int, tuple[int, int, bool, tuple[str, str]]] = {}

    @property
    def complete(self) -> bool:
        return len(self._delivered) == self.burst.flows

    def note(self, catcher: Catcher, seen: SeenPacket) -> None:
        _, flow, hop_limit, interface, outgoing, stamp = seen
        if catcher.listening is None:
            port = catcher.node, interface if outgoing else ""
            if outgoing:
                self._sent_from[port].add(flow)
            # Taps are read in no order, but the hop limit falls along the path. Between routers, the time tells.
            place = hop_limit, -stamp, outgoing, port
            if place <= self._furthest.get(flow, place):
                self._furthest[flow] = place
        elif self._arrived(catcher, interface):
            self._delivered.add(flow)

    def outcome(self) -> BurstResult:
        lost_at = Counter(
            Port(*self._furthest[flow][-1]) if flow in self._furthest else Port(self.burst.route.source, "")
            for flow in range(self.burst.flows)
            if flow not in self._delivered
        )
        sent_from = sorted((Port(*port), len(flows)) for port, flows in self._sent_from.items())
        return BurstResult(self.burst, len(self._delivered), tuple(sent_from), tuple(sorted(lost_at.items())))


def _forget_unanswered_neighbors() -> None:
    """A kernel that asked for a MAC during a fault may have asked for the last time, and would drop what it queues."""
    for network in networks().values():
        with netlink.Netlink(network) as kernel:
            for entry in kernel.dump(netlink.GET_NEIGHBOR, bytes(NEIGHBOR.size)):
                if NEIGHBOR.unpack_from(entry.body)[2] == NUD_INCOMPLETE:
                    with suppress(FileNotFoundError):  # It has timed out meanwhile.
                        kernel.change(netlink.Message(netlink.DELETE_NEIGHBOR, netlink.ACKNOWLEDGE, entry.body))


def send_bursts(request: ProbeRequest, receivers: Receivers, delay_s: float) -> tuple[BurstResult, ...]:
    """Send the bursts, and report what arrived. `delay_s` is the longest delay that the lab's links can add.

    The way of full-size packets matters only where some are lost. Such a burst is sent again, and then followed.
    A lab that may have tunnels gets no second try, because a tunnel learns its path's MTU from the first.
    """
    full_size = [each for each in request.bursts if each.size > SMALL_PACKET and not request.switched]
    results = {each.burst: each for each in _send(full_size, receivers, delay_s, UNTRACED)}
    lossy = [burst for burst, result in results.items() if result.delivered < burst.flows]
    for _ in range(_TRACED_TRIES):  # A loss that is random need not recur at once. It stands even if it never does.
        found = {each.burst: each for each in _send(lossy, receivers, delay_s) if each.delivered < each.burst.flows}
        results, lossy = results | found, [burst for burst in lossy if burst not in found]
    rest = [burst for burst in request.bursts if burst not in results]
    results |= {each.burst: each for each in _send(rest, receivers, delay_s)}
    return tuple(results[burst] for burst in request.bursts)


def _send(bursts: Sequence[Burst], receivers: Receivers, delay_s: float, flags: int = 0) -> list[BurstResult]:
    tallies = {receivers.expect(burst.route): _Tally(burst, receivers.arrival(burst.route)) for burst in bursts}

    def collect(timeout_s: float = 0) -> bool:
        any_seen = False
        for catcher, packets in receivers.read(timeout_s):
            for seen in packets:
                if tally := tallies.get(seen[0]):
                    tally.note(catcher, seen)
                    any_seen = True
        return any_seen

    # Bursts from one address share their sockets.
    alike: dict[object, dict[int, Burst]] = defaultdict(dict)
    for queue_pair, burst in zip(tallies, bursts, strict=True):
        if burst.forwarded:
            for _ in _send_through_loopback(burst, queue_pair, BURST_PORTS[: burst.flows]):
                collect()
        else:
            route = burst.route
            alike[route.source, route.source_address, route.source_vrf, burst.flows, burst.size][queue_pair] = burst
    for together in alike.values():
        one = next(iter(together.values()))
        ports, batch = BURST_PORTS[: one.flows], _SMALL_BATCH if one.size <= SMALL_PACKET else _JUMBO_BATCH
        for first in range(0, len(ports), batch):
            flows = open_flows(one.route, ports[first : first + batch])
            for queue_pair, burst in together.items():
                for number, flow in enumerate(flows, first):
                    flow.send(payload(burst.route, burst.size, queue_pair, number, flags), burst.route.address)
                collect()
            for flow in flows:
                flow.close()
    deadline = time.monotonic() + delay_s + _NEIGHBOUR_DISCOVERY_S
    while time.monotonic() < deadline and (missing := [each for each in tallies.values() if not each.complete]):
        if not collect(delay_s + _STRAGGLERS_S) and not any(each.burst.patient for each in missing):
            break
    collect()
    return [tally.outcome() for tally in tallies.values()]


def _send_through_loopback(burst: Burst, queue_pair: int, ports: Iterable[int]) -> Iterator[None]:
    """Send packets into the source's loopback, so that it forwards them as a leaf does those of its servers.

    It yields after each packet, so that the caller can empty the taps.
    """
    # Few labs need scapy, and it takes half a second to load.
    from scapy.layers.inet import IP, UDP
    from scapy.layers.inet6 import IPv6
    from scapy.layers.l2 import Ether

    route = burst.route
    network = (IP if family_of(route) == socket.AF_INET else IPv6)(src=route.source_address, dst=route.address)
    # No router reads the UDP checksum, so one header serves every source port.
    headers = Ether(src=_LOOPBACK_MAC, dst=_LOOPBACK_MAC) / network / UDP(dport=ROCE_PORT, chksum=0)
    frame, end = bytes(headers / payload(route, burst.size, 0, 0)), len(headers)
    before_port, after_port = frame[: end - 8], frame[end - 6 : end]
    with node_socket(route.source, socket.AF_PACKET, socket.SOCK_RAW) as sender:
        for number, port in enumerate(ports):
            packet = before_port + struct.pack("!H", port) + after_port + payload(route, burst.size, queue_pair, number)
            with suppress(OSError):  # A loopback that is down; the check then says that nothing got there.
                sender.sendto(packet, ("lo", headers.type))
            yield


class _Stream:
    def __init__(self, route: ProbePair, queue_pair: int, arrived: Callable[[Catcher, str], bool]) -> None:
        self._route, self._queue_pair, self._has_arrived = route, queue_pair, arrived
        self._flows = open_flows(route, STREAM_PORTS[:STREAM_FLOWS])
        self._times = array("q")
        self._arrived = bytearray()

    def send(self) -> None:
        for _ in range(_PACKETS_A_TICK):
            sequence = len(self._times)
            self._times.append(time.monotonic_ns())
            self._arrived.append(False)
            data = payload(self._route, SMALL_PACKET, self._queue_pair, sequence)
            self._flows[sequence % STREAM_FLOWS].send(data, self._route.address)

    def note(self, catcher: Catcher, interface: str, sequence: int) -> None:
        if self._has_arrived(catcher, interface):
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
    """Send until the descriptor `stop` is readable. Call `flowing` once every flow has sent a packet."""
    streams = {(pair := receivers.expect(route)): _Stream(route, pair, receivers.arrival(route)) for route in routes}

    def collect(timeout_s: float = 0) -> bool:
        any_seen = False
        for catcher, packets in receivers.read(timeout_s):
            for queue_pair, sequence, _, interface, *_ in packets:
                if stream := streams.get(queue_pair):
                    stream.note(catcher, interface, sequence)
                    any_seen = True
        return any_seen

    for tick in count():
        next_tick = time.monotonic() + _TICK_S
        if tick % _TICKS_BETWEEN_VRF_CHECKS == 0:
            receivers.follow_vrfs()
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


def _next_request() -> ProbeRequest | None:
    with suppress(EOFError, pickle.UnpicklingError):  # A client may be killed half way through one.
        request: ProbeRequest = pickle.load(sys.stdin.buffer)
        return request
    return None


def _answer(record: PacketRecord) -> None:
    pickle.dump(record, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def main(delay_s: float) -> None:
    end_with_client()
    # Two commands on one lab take turns, because each needs the RoCE port.
    fcntl.flock(os.open(f"/proc/self/fd/{networks()[min(networks())]}", os.O_RDONLY), fcntl.LOCK_EX)
    receivers = Receivers()
    while request := _next_request():
        receivers.prepare(request)
        if request.watch:
            streams = send_streams(
                request.watch, receivers, delay_s, lambda: _answer(PacketRecord()), sys.stdin.fileno()
            )
            if _next_request():
                _answer(PacketRecord(streams=streams))
        else:
            if request.first_of_step:
                _forget_unanswered_neighbors()
            _answer(PacketRecord(bursts=send_bursts(request, receivers, delay_s)))


if __name__ == "__main__":
    main(float(sys.argv[1]))
