"""What routers send to their eBGP neighbours, read from the UPDATE messages themselves.

bgpd cannot be asked: FRR 8.4 shows no communities of advertised routes, and no release shows what is only decided as
the message is written, such as `local-as` and `send-community`. Listening also leaves the routers undisturbed.
"""

import ctypes
import selectors
import socket
import struct
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from ipaddress import ip_address

from ...analysis.frr.config import shown_name
from ...backends.linux import open_socket
from ...model.bgp import AdjRibOut, SentRoutes
from ...model.fabric import NodeKind
from ...model.lab import LabSpec
from ...model.recording import Snapshot
from .bgp import FAMILIES, Json, families, read_neighbors
from .daemons import Daemons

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
_LONG_ATTRIBUTE = 0x10
_ORIGINS = ("igp", "egp", "incomplete")
_UNICAST = {b"\0\1\1": 4, b"\0\2\1": 6}
_TARGET_AND_SITE = {2: "RT", 3: "SoO"}
_MAPPED = bytes(10) + b"\xff\xff"
_LINK_BANDWIDTH = (b"\x00\x04", b"\x40\x04")

Connection = tuple[bytes, bytes]
"""The two addresses and the two ports, as the packet has them."""
Segments = list[tuple[int, bytes]]
"""TCP segments with their sequence numbers, in the order in which they were sent."""


class UpdateTap:
    """Listens from before the routers boot until the baseline has settled.

    A generated fabric's only external peers are its injectors, so only the routers next to those are listened to.
    In any other lab, every other AS may be somebody else's.
    """

    def __init__(self, lab: LabSpec) -> None:
        fabric = lab.intent.fabric
        injectors = {name for name, node in fabric.nodes.items() if node.kind is NodeKind.INJECTOR}
        injectors -= set(lab.intent.stand_ins)
        borders = {port.node for port, far in fabric.peer_of.items() if far.node in injectors}
        routers = (name for name, node in fabric.nodes.items() if node.kind is NodeKind.ROUTER)
        self._routers = [name for name in routers if lab.topology.source or name in borders]
        self._taps: dict[str, socket.socket] = {}
        self._sent: dict[str, dict[Connection, Segments]] = {name: defaultdict(list) for name in self._routers}
        self._stop, self._stopped = socket.socketpair()
        self._listener = threading.Thread(target=self._listen, daemon=True)

    def open(self, networks: Mapping[str, int]) -> None:
        self._taps = {name: _open_tap(networks[name]) for name in self._routers}
        self._listener.start()

    def finish(self, snapshot: Snapshot, routers: Mapping[str, Daemons]) -> Snapshot:
        """Stop listening, and add the routes that each router has sent to the snapshot."""
        self._stop.send(b"\0")
        if self._listener.is_alive():
            self._listener.join()
        nodes = dict(snapshot.nodes)
        for name, tap in self._taps.items():
            self._drain(name)
            _, missed = struct.unpack("II", tap.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))
            sent, state = self._sent.pop(name), nodes.get(name)
            if state and state.router and (bgp := state.router.bgp):
                ribs = _ribs_out(read_neighbors(routers[name]), {} if missed else sent)
                nodes[name] = replace(state, router=replace(state.router, bgp=replace(bgp, sent=tuple(ribs))))
        # The kernel takes some milliseconds to close each.
        threading.Thread(target=self._close, daemon=True).start()
        return replace(snapshot, nodes=nodes)

    def _close(self) -> None:
        for each in (self._stop, self._stopped, *self._taps.values()):
            each.close()

    def _listen(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._stopped, selectors.EVENT_READ)
            for name, tap in self._taps.items():
                selector.register(tap, selectors.EVENT_READ, name)
            while True:
                for key, _ in selector.select():
                    if key.data is None:
                        return
                    self._drain(key.data)

    def _drain(self, name: str) -> None:
        with suppress(BlockingIOError):
            while packet := self._taps[name].recv(1 << 17):
                addresses, tcp = (packet[8:40], 40) if packet[0] >> 4 == 6 else (packet[12:20], (packet[0] & 15) * 4)
                segment = int.from_bytes(packet[tcp + 4 : tcp + 8]), packet[tcp + (packet[tcp + 12] >> 4) * 4 :]
                self._sent[name][addresses, packet[tcp : tcp + 4]].append(segment)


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


def _ribs_out(entries: dict[str, Json], sent: Mapping[Connection, Segments]) -> Iterator[AdjRibOut]:
    """What each eBGP neighbour was sent. Members of an update subgroup get the same, so only one is decoded."""
    alike: dict[object, list[str]] = defaultdict(list)
    for name, entry in entries.items():
        if entry["bgpState"] == "Established" and not entry.get("nbrInternalLink"):
            alike[*((version, each.get("subGroupId")) for version, each in families(entry).items())].append(name)
    for names in alike.values():
        entry = entries[names[0]]
        stream = reassembled(sent.get(_connection(entry), []))
        routes = None if stream is None else sent_routes(stream, _path_id_families(entry), _asn_bytes(entry))
        yield AdjRibOut(tuple(names), routes)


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


def reassembled(segments: Segments) -> bytes | None:
    """Reassemble a TCP stream. Return None if it has a gap, or does not start with the OPEN message."""
    stream = bytearray()
    for offset, data in sorted(((number - segments[0][0]) % 2**32, data) for number, data in segments):
        if offset > len(stream):
            return None
        stream += data[len(stream) - offset :]
    return bytes(stream) if stream[_HEADER_BYTES - 1 : _HEADER_BYTES] == bytes([_OPEN]) else None


def sent_routes(stream: bytes, with_path_ids: set[int], asn_bytes: int) -> tuple[SentRoutes, ...]:
    """The unicast routes that remain announced after all the messages in one direction of a session."""
    standing: dict[tuple[int, bytes, bytes], tuple[bytes, ...]] = {}
    for body in _updates(stream):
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
        kept = tuple(attributes.get(kind, b"") for kind in (_ORIGIN, _AS_PATH, _MED, _COMMUNITIES, _LARGE, _EXTENDED))
        for version, field, next_hop in announced:
            standing.update(dict.fromkeys(_nlri(version, field, version in with_path_ids), (*kept, next_hop)))
    prefixes: dict[tuple[bytes, ...], dict[str, None]] = defaultdict(dict)
    for (version, prefix, _), kept in standing.items():
        prefixes[kept][_prefix(version, prefix)] = None
    return tuple(_decoded(tuple(listed), asn_bytes, *kept) for kept, listed in prefixes.items())


def _global_next_hop(field: bytes) -> bytes:
    """The global next hop, if any. A link-local one is left out, as it depends on a MAC address that can change."""
    first = field[:16]
    return b"" if first.startswith(b"\xfe\x80") or not any(first) else first.removeprefix(_MAPPED)


def _updates(stream: bytes) -> Iterator[bytes]:
    start = 0
    while start + _HEADER_BYTES <= (end := start + int.from_bytes(stream[start + 16 : start + 18])) <= len(stream):
        if stream[start + _HEADER_BYTES - 1] == _UPDATE:
            yield stream[start + _HEADER_BYTES : end]
        start = end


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
    origin, as_path, med, communities, large, extended, next_hop = attributes
    standard = (shown_name(f"{high}:{low}") for high, low in struct.iter_unpack("!HH", communities))
    values = [value for (value,) in struct.iter_unpack("8s", extended)]
    bandwidths = [struct.unpack("!f", value[4:])[0] for value in values if value[:2] in _LINK_BANDWIDTH]
    return SentRoutes(
        prefixes,
        as_path=tuple(_asns(as_path, asn_bytes)),
        origin=_ORIGINS[origin[0]],
        med=int.from_bytes(med) if med else None,
        communities=(*standard, *(":".join(map(str, parts)) for parts in struct.iter_unpack("!III", large))),
        extended_communities=tuple(_extended(value) for value in values if value[:2] not in _LINK_BANDWIDTH),
        bandwidth=next((int(each) * 8 for each in bandwidths if 0 <= each < float("inf")), None),
        next_hop=str(ip_address(next_hop)) if next_hop else None,
    )


def _asns(segments: bytes, size: int) -> Iterator[int]:
    at = 0
    while at < len(segments):
        start, at = at + 2, at + 2 + segments[at + 1] * size
        yield from (int.from_bytes(segments[each : each + size]) for each in range(start, at, size))


def _extended(value: bytes) -> str:
    """Route targets and sites of origin as FRR writes them, and any other in hexadecimal."""
    if value[0] > 2 or value[1] not in _TARGET_AND_SITE:
        return f"0x{value.hex()}"
    split = 4 if value[0] == 0 else 6
    owner = ip_address(value[2:6]) if value[0] == 1 else int.from_bytes(value[2:split])
    return f"{_TARGET_AND_SITE[value[1]]}:{owner}:{int.from_bytes(value[split:])}"
