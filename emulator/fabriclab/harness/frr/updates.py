"""What routers send to their neighbours, read from the UPDATE messages themselves.

bgpd cannot be asked: FRR 8.4 shows no communities of advertised routes, and no release shows what is only decided as
the message is written, such as `local-as` and `send-community`. Listening also leaves the routers undisturbed.
"""

import ctypes
import selectors
import socket
import struct
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from ipaddress import ip_address

from ...analysis.frr.captures import captured_routers
from ...analysis.frr.config import shown_name
from ...analysis.frr.routers import router_of
from ...backends.linux import open_socket
from ...model.bgp import AdjRibOut, BgpState, SentRoutes
from ...model.fabric import NodeKind
from ...model.lab import LabSpec
from ...model.recording import Snapshot
from .bgp import FAMILIES, Json, families, read_neighbors
from .daemons import Daemons, NoAnswer

_ALL_PROTOCOLS, _ATTACH_FILTER, _SOL_PACKET, _PACKET_STATISTICS = 3, 26, 263, 6
_BUFFER_BYTES = 1 << 25
# Classic BPF, as (code, jump if true, jump if false, constant): outgoing TCP segments of port 179 that carry data.
_FILTER = (
    (0x20, 0, 0, 0xFFFFF004), (0x15, 0, 21, socket.PACKET_OUTGOING),
    (0x30, 0, 0, 0), (0x74, 0, 0, 4), (0x15, 5, 0, 6), (0x15, 0, 17, 4),  # the IP version
    (0x30, 0, 0, 9), (0x15, 0, 15, 6), (0xB1, 0, 0, 0), (0x05, 0, 0, 3),  # IPv4: TCP, and where it starts
    (0x30, 0, 0, 6), (0x15, 0, 11, 6), (0x01, 0, 0, 40),  # IPv6: likewise
    (0x48, 0, 0, 0), (0x15, 2, 0, 179), (0x48, 0, 0, 2), (0x15, 0, 6, 179),  # either port
    (0x50, 0, 0, 12), (0x74, 0, 0, 2), (0x0C, 0, 0, 0), (0x07, 0, 0, 0),  # past TCP's header
    (0x50, 0, 0, 0), (0x06, 0, 0, 1 << 18),  # reading beyond the end refuses the packet
    (0x06, 0, 0, 0),
)  # fmt: skip

_HEADER_BYTES, _OPEN, _UPDATE = 19, 1, 2
_ORIGIN, _AS_PATH, _NEXT_HOP, _MED, _COMMUNITIES, _REACH, _UNREACH, _EXTENDED, _LARGE = 1, 2, 3, 4, 8, 14, 15, 16, 32
_LOCAL_PREFERENCE, _IPV6_EXTENDED = 5, 25
_KEPT = (_ORIGIN, _AS_PATH, _MED, _COMMUNITIES, _LARGE, _EXTENDED, _LOCAL_PREFERENCE, _IPV6_EXTENDED)
_SET, _SEQUENCE = 1, 2
_MARKER = b"\xff" * 16
_MOST_EARLY = 1024
_LONG_ATTRIBUTE = 0x10
_ORIGINS = ("igp", "egp", "incomplete")
_UNICAST = {b"\0\1\1": 4, b"\0\2\1": 6}
_TARGET_AND_SITE = {2: "RT", 3: "SoO"}
_MAPPED = bytes(10) + b"\xff\xff"
_LINK_BANDWIDTH = (b"\x00\x04", b"\x40\x04")
_EXTENDED_LINK_BANDWIDTH = (b"\x02\x06", b"\x42\x06")

Connection = tuple[bytes, bytes]
"""The two addresses and the two ports, as the packet has them."""
Standing = dict[tuple[int, bytes, bytes], tuple[bytes, ...]]
"""The attributes of each announced route, by its family, prefix and path ID."""


class UpdateTap:
    """Listens from before the routers boot until the baseline has settled, and to some routers for good.

    A generated fabric's only external peers are its injectors, so only the routers next to those are listened to.
    In any other lab, every other AS may be somebody else's. An expectation about attributes needs its routers'
    updates at every step.
    """

    def __init__(self, lab: LabSpec) -> None:
        fabric = lab.intent.fabric
        injectors = {name for name, node in fabric.nodes.items() if node.kind is NodeKind.INJECTOR}
        injectors -= set(lab.intent.stand_ins)
        borders = {port.node for port, far in fabric.peer_of.items() if far.node in injectors}
        routers = (name for name, node in fabric.nodes.items() if node.kind is NodeKind.ROUTER)
        self._at_baseline = [name for name in routers if lab.topology.source or name in borders]
        self._for_good = captured_routers(lab)
        self._taps: dict[str, socket.socket] = {}
        self._sent: dict[str, dict[Connection, Stream]] = defaultdict(dict)
        self._lock = threading.Lock()
        self._selector = selectors.DefaultSelector()
        self._stop, self._stopped = socket.socketpair()

    def open(self, networks: Mapping[str, int]) -> None:
        self._taps = {name: _open_tap(networks[name]) for name in {*self._at_baseline, *self._for_good}}
        self._selector.register(self._stopped, selectors.EVENT_READ)
        for name, tap in self._taps.items():
            self._selector.register(tap, selectors.EVENT_READ, name)
        threading.Thread(target=self._listen, daemon=True).start()

    def finish(self, snapshot: Snapshot, routers: Mapping[str, Daemons]) -> Snapshot:
        """Add what eBGP neighbours were sent to the baseline, and stop listening where nothing more is needed."""
        for name in self._taps.keys() & self._at_baseline:
            for vrf, bgp in _speaking(snapshot, name).items():
                entries = read_neighbors(routers[name], vrf)
                ribs = self._ribs_out(name, entries, _external_groups(entries))
                snapshot = _with_bgp(snapshot, name, vrf, replace(bgp, sent=ribs))
        with self._lock:
            ended = [self._taps.pop(name) for name in self._taps.keys() - self._for_good]
            for tap in ended:
                self._selector.unregister(tap)
            self._sent = defaultdict(dict, {name: self._sent[name] for name in self._taps})
        if not self._taps:
            self._stop.send(b"\0")
        # The kernel takes some milliseconds to close each.
        threading.Thread(target=_close, args=[ended], daemon=True).start()
        return snapshot

    def add_captured(self, snapshot: Snapshot, routers: Mapping[str, Daemons], wanted: Iterable[str]) -> Snapshot:
        """Add what these routers have sent. Each neighbour is decoded alone, since each gets its own next hop."""
        for name in self._taps.keys() & self._for_good & set(wanted):
            for vrf, bgp in _speaking(snapshot, name).items():
                try:
                    entries = read_neighbors(routers[name], vrf)
                except NoAnswer:
                    entries = {}
                up = [(each,) for each, entry in entries.items() if entry["bgpState"] == "Established"]
                snapshot = _with_bgp(snapshot, name, vrf, replace(bgp, captured=self._ribs_out(name, entries, up)))
        return snapshot

    def _ribs_out(
        self, name: str, entries: dict[str, Json], groups: Iterable[tuple[str, ...]]
    ) -> tuple[AdjRibOut, ...]:
        with self._lock:
            self._drain(name)
            if struct.unpack("II", self._taps[name].getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))[1]:
                for stream in self._sent[name].values():
                    stream.is_whole = False
            ribs = []
            for names in groups:
                entry = entries[names[0]]
                found = self._sent[name].get(_connection(entry))
                routes = found.routes(_path_id_families(entry), _asn_bytes(entry)) if found else None
                ribs.append(AdjRibOut(names, routes))
            return tuple(ribs)

    def _listen(self) -> None:
        with self._selector, self._stop, self._stopped:
            while True:
                for key, _ in self._selector.select():
                    if key.data is None:
                        return
                    with self._lock:
                        if key.data in self._taps:
                            self._drain(key.data)

    def _drain(self, name: str) -> None:
        streams = self._sent[name]
        with suppress(BlockingIOError):
            while packet := self._taps[name].recv(1 << 17):
                addresses, tcp = (packet[8:40], 40) if packet[0] >> 4 == 6 else (packet[12:20], (packet[0] & 15) * 4)
                number, data = int.from_bytes(packet[tcp + 4 : tcp + 8]), packet[tcp + (packet[tcp + 12] >> 4) * 4 :]
                connection = addresses, packet[tcp : tcp + 4]
                # A later session can have the same ports as an earlier one.
                if connection not in streams or (_starts_session(data) and number != streams[connection].first):
                    streams[connection] = Stream(number)
                streams[connection].add(number, data)


def _close(taps: Iterable[socket.socket]) -> None:
    for tap in taps:
        tap.close()


def _speaking(snapshot: Snapshot, name: str) -> dict[str, BgpState]:
    """The default VRF's BGP instance, and the others that have neighbours."""
    router = router_of(snapshot, name)
    return {vrf: bgp for vrf, bgp in router.bgp_instances.items() if bgp.neighbors or not vrf} if router else {}


def _with_bgp(snapshot: Snapshot, name: str, vrf: str, bgp: BgpState) -> Snapshot:
    state = snapshot.nodes[name]
    assert state.router
    router = replace(state.router, vrf_bgp=state.router.vrf_bgp | {vrf: bgp}) if vrf else replace(state.router, bgp=bgp)
    return replace(snapshot, nodes=snapshot.nodes | {name: replace(state, router=router)})


class Stream:
    """One direction of a session. Its messages are decoded once, and only when someone asks for the routes."""

    def __init__(self, first: int) -> None:
        self.first, self.is_whole = first, True
        self._length = 0
        self._unread = bytearray()
        self._early: dict[int, bytes] = {}
        """Segments that came before their turn, by their place in the stream."""
        self._standing: Standing = {}

    def add(self, number: int, data: bytes) -> None:
        offset = (number - self.first) % 2**32
        self.is_whole &= bool(self._length or offset) or _starts_session(data)
        if not self.is_whole:
            return
        self._early[offset] = max(data, self._early.get(offset, b""), key=len)
        while self._early and (offset := min(self._early)) <= self._length:
            new = self._early.pop(offset)[self._length - offset :]
            self._unread += new
            self._length += len(new)
        self.is_whole = len(self._early) < _MOST_EARLY

    def routes(self, with_path_ids: set[int], asn_bytes: int) -> tuple[SentRoutes, ...] | None:
        """The unicast routes that remain announced. None if the stream has a gap, or lacks its start."""
        if not self.is_whole or self._early:
            return None
        for body in _take_updates(self._unread):
            _apply(body, self._standing, with_path_ids)
        prefixes: dict[tuple[bytes, ...], dict[str, None]] = defaultdict(dict)
        for (version, prefix, _), kept in self._standing.items():
            prefixes[kept][_prefix(version, prefix)] = None
        return tuple(_decoded(tuple(listed), asn_bytes, *kept) for kept, listed in prefixes.items())


def _starts_session(data: bytes) -> bool:
    return data.startswith(_MARKER) and data[_HEADER_BYTES - 1 : _HEADER_BYTES] == bytes([_OPEN])


def _open_tap(network: int) -> socket.socket:
    tap = open_socket(network, socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_ALL_PROTOCOLS))
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in _FILTER))
    tap.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", len(_FILTER), ctypes.addressof(program)))
    tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    tap.setblocking(False)
    with suppress(BlockingIOError):
        while True:  # What came before the filter.
            tap.recv(1)
    return tap


def _external_groups(entries: dict[str, Json]) -> list[tuple[str, ...]]:
    """The eBGP neighbours by update subgroup. Its members get the same, so only one is decoded."""
    alike: dict[object, list[str]] = defaultdict(list)
    for name, entry in entries.items():
        if entry["bgpState"] == "Established" and not entry.get("nbrInternalLink"):
            alike[*((version, each.get("subGroupId")) for version, each in families(entry).items())].append(name)
    return list(map(tuple, alike.values()))


def _connection(entry: Json) -> Connection:
    addresses = (ip_address(entry[key].partition("%")[0]).packed for key in ("hostLocal", "hostForeign"))
    return b"".join(addresses), struct.pack("!HH", entry["portLocal"], entry["portForeign"])


def _path_id_families(entry: Json) -> set[int]:
    """The address families in which the router sends path IDs (add-path) to this neighbour."""
    offers = entry.get("neighborCapabilities", {}).get("addPath", {})
    return {
        version
        for family, version in FAMILIES.items()
        if (offer := offers.get(family))
        if offer.get("txAdvertised") or offer.get("txAdvertisedAndReceived")
        if offer.get("rxReceived") or offer.get("rxAdvertisedAndReceived")
    }


def _asn_bytes(entry: Json) -> int:
    return 4 if entry.get("neighborCapabilities", {}).get("4byteAs") == "advertisedAndReceived" else 2


def _apply(body: bytes, standing: Standing, with_path_ids: set[int]) -> None:
    end = 2 + int.from_bytes(body[:2])
    start = end + 2 + int.from_bytes(body[end : end + 2])
    attributes = _attributes(body[end + 2 : start])
    withdrawn, announced = [(4, body[2:end])], [(4, body[start:], attributes.get(_NEXT_HOP, b""))]
    if (gone := attributes.get(_UNREACH)) and gone[:3] in _UNICAST:
        withdrawn.append((_UNICAST[gone[:3]], gone[3:]))
    if (come := attributes.get(_REACH)) and come[:3] in _UNICAST:
        announced.append((_UNICAST[come[:3]], come[5 + come[3] :], _global_next_hop(come[4 : 4 + come[3]])))
    for version, field in withdrawn:
        for key in _nlri(version, field, version in with_path_ids):
            standing.pop(key, None)
    kept = tuple(attributes.get(kind, b"") for kind in _KEPT)
    for version, field, next_hop in announced:
        standing.update(dict.fromkeys(_nlri(version, field, version in with_path_ids), (*kept, next_hop)))


def _global_next_hop(field: bytes) -> bytes:
    """The global next hop, if any. A link-local one is left out, as it depends on a MAC address that can change."""
    first = field[:16]
    return b"" if first.startswith(b"\xfe\x80") or not any(first) else first.removeprefix(_MAPPED)


def _take_updates(stream: bytearray) -> list[bytes]:
    """Removes the complete messages from the stream, and returns the bodies of the updates among them."""
    start, bodies = 0, []
    while start + _HEADER_BYTES <= (end := start + int.from_bytes(stream[start + 16 : start + 18])) <= len(stream):
        if stream[start + _HEADER_BYTES - 1] == _UPDATE:
            bodies.append(bytes(stream[start + _HEADER_BYTES : end]))
        start = end
    del stream[:start]
    return bodies


def _attributes(field: bytes) -> dict[int, bytes]:
    found, at = {}, 0
    while at < len(field):
        start = at + (4 if field[at] & _LONG_ATTRIBUTE else 3)
        end = start + int.from_bytes(field[at + 2 : start])
        found[field[at + 1]], at = field[start:end], end
    return found


def _nlri(version: int, field: bytes, with_path_ids: bool) -> Iterator[tuple[int, bytes, bytes]]:
    at = 0
    while (start := at + 4 * with_path_ids) < len(field):
        end = start + 1 + (field[start] + 7) // 8
        yield version, field[start:end], field[at:start]
        at = end


@lru_cache(maxsize=1 << 16)
def _prefix(version: int, packed: bytes) -> str:
    family, size = (socket.AF_INET, 4) if version == 4 else (socket.AF_INET6, 16)
    return f"{socket.inet_ntop(family, packed[1:].ljust(size, bytes(1)))}/{packed[0]}"


def _decoded(prefixes: tuple[str, ...], asn_bytes: int, *attributes: bytes) -> SentRoutes:
    origin, as_path, med, communities, large, extended, local_preference, ipv6_extended, next_hop = attributes
    standard = (shown_name(f"{high}:{low}") for high, low in struct.iter_unpack("!HH", communities))
    values = [value for (value,) in struct.iter_unpack("8s", extended)]
    bandwidths = [struct.unpack("!f", value[4:])[0] for value in values if value[:2] in _LINK_BANDWIDTH]
    wide = [value for kind, value in struct.iter_unpack("!2s2xQ8x", ipv6_extended) if kind in _EXTENDED_LINK_BANDWIDTH]
    segments = list(_segments(as_path, asn_bytes))
    return SentRoutes(
        prefixes,
        as_path=tuple(asn for _, asns in segments for asn in asns),
        origin=_ORIGINS[origin[0]],
        med=int.from_bytes(med) if med else None,
        communities=(*standard, *(":".join(map(str, parts)) for parts in struct.iter_unpack("!III", large))),
        extended_communities=tuple(_extended(value) for value in values if value[:2] not in _LINK_BANDWIDTH),
        bandwidth=next((int(each) * 8 for each in (*wide, *bandwidths) if 0 <= each < float("inf")), None),
        next_hop=str(ip_address(next_hop)) if next_hop else None,
        local_preference=int.from_bytes(local_preference) if local_preference else None,
        as_path_length=sum(len(asns) if kind == _SEQUENCE else kind == _SET for kind, asns in segments),
    )


def _segments(segments: bytes, size: int) -> Iterator[tuple[int, list[int]]]:
    at = 0
    while at < len(segments):
        start, at = at + 2, at + 2 + segments[at + 1] * size
        yield segments[start - 2], [int.from_bytes(segments[each : each + size]) for each in range(start, at, size)]


def _extended(value: bytes) -> str:
    """Route targets and sites of origin as FRR writes them, and any other in hexadecimal."""
    if value[0] > 2 or value[1] not in _TARGET_AND_SITE:
        return f"0x{value.hex()}"
    split = 4 if value[0] == 0 else 6
    owner = ip_address(value[2:6]) if value[0] == 1 else int.from_bytes(value[2:split])
    return f"{_TARGET_AND_SITE[value[1]]}:{owner}:{int.from_bytes(value[split:])}"
