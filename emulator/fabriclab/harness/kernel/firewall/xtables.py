"""The matches and targets of iptables, which iptables-nft uses too, and the tables of iptables-legacy."""

import errno
import socket
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ....backends.linux import ask_socket, in_network, open_socket
from ....model.firewall import ANYTHING, Chain, FirewallRule, FirewallTable, Key, Match
from .values import Field, addresses, comparison, span, unknown

HOOKS = ("prerouting", "input", "forward", "output", "postrouting")
ADDRESS_TYPES = {1: "unicast", 2: "local", 3: "broadcast", 5: "multicast"}
PACKET_TYPES = {0: "host", 1: "broadcast", 2: "multicast", 3: "other"}

_STATES = {1: "invalid", 2: "established", 4: "related", 8: "new"}
_HARMLESS_TARGETS = (
    "LOG", "NFLOG", "TRACE", "AUDIT", "TCPMSS", "MARK", "CONNMARK", "DSCP", "TOS", "CLASSIFY", "CHECKSUM", "SET", "log",
    "nflog",
)  # fmt: skip
_EVERY_PORT, _ANY_ICMP = (0, 0xFFFF), 0xFF
_CONNTRACK_FLAGS, _ONLY_STATE, _STATE_ALIAS = 146, 1, 1 << 13
_MULTIPORT = struct.Struct("=BB15H15BB")
_CT_NOTRACK, _LIMITED_TO_INTERFACE = 0x3, 0x4


def extension_matches(name: str, revision: int, data: bytes, family: str) -> list[Match]:
    """The matches of one `-m` extension."""
    match name, revision:
        case "comment", _:
            return []
        case "tcp", 0:
            option, mask, flags, inverted = data[8:12]
            found = _ports(data, inverted) + [unknown("tcp option")] * bool(option)
            return found + [Match.of(Key.TCP_FLAGS, str(flags), negated=bool(inverted & 4), mask=mask)] * bool(mask)
        case "udp", 0:
            return _ports(data, data[8])
        case "multiport", 1:
            return [_multiport(data)]
        case "icmp" | "icmp6", 0:
            kind, low, high, inverted = data[:4]
            kinds = span(0, 0xFF) if (name, kind) == ("icmp", _ANY_ICMP) else str(kind)
            if (low, high) == (0, 0xFF):
                return [Match.of(Key.ICMP_TYPE, kinds, negated=bool(inverted))]
            return [Match((Key.ICMP_TYPE.value, Key.ICMP_CODE.value), ((kinds, span(low, high)),), bool(inverted))]
        case "state", 0:
            return [_bits(Key.STATE, _STATES | {1 << 6: "untracked"}, struct.unpack_from("=I", data)[0])]
        case "conntrack", 2 | 3:
            used, inverted, states = struct.unpack_from("=3H", data, _CONNTRACK_FLAGS)
            state = _bits(Key.STATE, _STATES | {1 << 8: "untracked"}, states, inverted & _ONLY_STATE)
            return [state] * (used & _ONLY_STATE) + [unknown("conntrack")] * bool(used & ~_ONLY_STATE & ~_STATE_ALIAS)
        case "iprange", 1:
            size, flags = 16 if family == "ip6" else 4, data[64]
            return [
                Match.of(key, addresses(data[at : at + size], data[at + 16 :][:size]), negated=bool(flags & bit << 4))
                for key, at, bit in ((Key.SOURCE, 0, 1), (Key.DESTINATION, 32, 2))
                if flags & bit
            ]
        case "addrtype", 1 if struct.unpack_from("=4xI", data)[0] < _LIMITED_TO_INTERFACE:
            source, destination, flags = struct.unpack_from("=HHI", data)
            types = {1 << number: word for number, word in ADDRESS_TYPES.items()}
            sides = (Key.SOURCE_TYPE, source, flags & 1), (Key.DESTINATION_TYPE, destination, flags & 2)
            return [_bits(key, types, bits, inverted) for key, bits, inverted in sides if bits]
        case "pkttype", 0:
            kind, inverted = struct.unpack_from("=ii", data)
            return [Match.of(Key.PACKET_TYPE, PACKET_TYPES.get(kind, str(kind)), negated=bool(inverted))]
        case "ttl" | "hl", 0:
            mode, limit = data[:2]
            low, high = {2: (0, limit - 1), 3: (limit + 1, 0xFF)}.get(mode, (limit, limit))
            return [Match.of(Key.HOP_LIMIT, *[span(low, high)] * (low <= high), negated=mode == 1)]
        case "physdev", 0:
            return list(_physdev(data))
    return [unknown(f"-m {name}")]


def target_action(name: str, data: bytes) -> str | None:
    """The action of a `-j` extension, or None if it leaves the packet's fate alone."""
    if name == "NOTRACK" or (name == "CT" and struct.unpack_from("=H", data)[0] & _CT_NOTRACK):
        return "notrack"
    return None if name in (*_HARMLESS_TARGETS, "CT") else "reject" if name == "REJECT" else name


def _bits(key: Key, words: Mapping[int, str], bits: int, inverted: int = 0) -> Match:
    return Match.of(key, *(word for bit, word in words.items() if bits & bit), negated=bool(inverted))


def _ports(data: bytes, inverted: int) -> list[Match]:
    ports = struct.unpack_from("=4H", data)
    sides = (Key.SOURCE_PORT, ports[:2], inverted & 1), (Key.PORT, ports[2:], inverted & 2)
    return [Match.of(key, span(*ends), negated=bool(no)) for key, ends, no in sides if no or ends != _EVERY_PORT]


def _multiport(data: bytes) -> Match:
    side, count, *rest, inverted = _MULTIPORT.unpack_from(data)
    listed, values = iter(zip(rest[:count], rest[15:], strict=False)), []
    for port, starts_range in listed:
        values.append(span(port, next(listed)[0] if starts_range else port))
    if side < 2:
        return Match.of((Key.SOURCE_PORT, Key.PORT)[side], *values, negated=bool(inverted))
    any_port = span(*_EVERY_PORT)
    elements = tuple(pair for value in values for pair in ((value, any_port), (any_port, value)))
    return Match((Key.SOURCE_PORT.value, Key.PORT.value), elements, bool(inverted))


def _physdev(data: bytes) -> Iterator[Match]:
    inverted, used = data[64:66]
    for key, start, named, present in ((Key.PORT_IN, 0, 1, 8), (Key.PORT_OUT, 32, 2, 4 | 16)):
        if used & named:
            yield _masked(key, data[start : start + 16], data[start + 16 : start + 32], inverted & named)
        if used & present:
            yield Match.of(key, "", negated=not inverted & present)


def _masked(key: Key, value: bytes, mask: bytes, inverted: int) -> Match:
    value = bytes(byte & bits for byte, bits in zip(value, mask, strict=True))
    return comparison([Field(key.value, mask)], [(value, value)], bool(inverted))


class _Version(NamedTuple):
    family: str
    socket_family: int
    level: int
    entry: struct.Struct
    """Addresses, their masks, interfaces, their masks, protocol, flags, inversions, and two offsets."""
    goto: int


_VERSIONS = (
    _Version("ip", socket.AF_INET, socket.IPPROTO_IP, struct.Struct("=4s4s4s4s16s16s16s16sHBB4xHH20x"), 2),
    _Version("ip6", socket.AF_INET6, socket.IPPROTO_IPV6, struct.Struct("=16s16s16s16s16s16s16s16sHxBB7xHH24x"), 4),
)
_GET_INFO, _GET_ENTRIES = 64, 65
_INFO, _ENTRIES, _EXTENSION = struct.Struct("=32sI5I5III"), struct.Struct("=32sI4x"), struct.Struct("=H29sB")
_PRIORITIES = {"raw": -300, "mangle": -150, "nat": -100, "filter": 0, "security": 50}
_STANDARD = {-1: "drop", -2: "accept", -5: "return"}
_NOT_IN, _NOT_OUT, _NOT_SOURCE, _NOT_DESTINATION, _NOT_FRAGMENT, _NOT_PROTOCOL = 1, 2, 8, 0x10, 0x20, 0x40
_FRAGMENT, _FRAGMENT_OFFSET = 1, 0x1FFF
_MOST_READINGS = 100


class _Entry(NamedTuple):
    start: int
    end: int
    matches: tuple[Match, ...]
    target: str
    data: bytes
    is_goto: bool


def legacy_names(network: int, family: str) -> list[str]:
    """The legacy tables that a node has used. Asking for any other would create it."""
    with in_network(network), suppress(FileNotFoundError, PermissionError):
        return sorted(Path(f"/proc/thread-self/net/{family}_tables_names").read_text().split())
    return []


def legacy_tables(network: int) -> Iterator[FirewallTable]:
    for version in _VERSIONS:
        for name in legacy_names(network, version.family):
            with open_socket(network, version.socket_family, socket.SOCK_DGRAM) as kernel:
                hooks, packed = _read_table(kernel, version.level, name)
            chains = _chains(name, hooks, list(_entries(version, packed)))
            yield FirewallTable(version.family, name, tuple(chains), legacy=True)


def _read_table(kernel: socket.socket, level: int, name: str) -> tuple[dict[int, str], bytes]:
    """The offset at which each hook's chain starts, and the entries."""
    for _ in range(_MOST_READINGS):
        info = ask_socket(kernel, level, _GET_INFO, name.encode().ljust(_INFO.size, b"\0"))
        _, used, *offsets, _, size = _INFO.unpack(info)
        with suppress(BlockingIOError):  # The table has been replaced, and has another size.
            packed = ask_socket(kernel, level, _GET_ENTRIES, _ENTRIES.pack(name.encode(), size) + bytes(size))
            return {offsets[bit]: hook for bit, hook in enumerate(HOOKS) if used >> bit & 1}, packed[_ENTRIES.size :]
    raise OSError(errno.EBUSY, "it changes faster than it can be listed")


def _entries(version: _Version, packed: bytes) -> Iterator[_Entry]:
    start = 0
    while start < len(packed):
        *texts, protocol, flags, inverted, target_at, size = version.entry.unpack_from(packed, start)
        sides = (
            (Key.INCOMING, texts[4], texts[6], inverted & _NOT_IN),
            (Key.OUTGOING, texts[5], texts[7], inverted & _NOT_OUT),
            (Key.SOURCE, texts[0], texts[2], inverted & _NOT_SOURCE),
            (Key.DESTINATION, texts[1], texts[3], inverted & _NOT_DESTINATION),
        )
        matches = [_masked(*side) for side in sides if any(side[2]) or side[3]]
        if protocol:
            matches.append(Match.of(Key.PROTOCOL, str(protocol), negated=bool(inverted & _NOT_PROTOCOL)))
        if version.family == "ip" and flags & _FRAGMENT:
            matches.append(Match.of(Key.FRAGMENT, "0", negated=not inverted & _NOT_FRAGMENT, mask=_FRAGMENT_OFFSET))
        place = start + version.entry.size
        while True:
            length, raw_name, revision = _EXTENSION.unpack_from(packed, place)
            name, data = _name(raw_name), packed[place + _EXTENSION.size : place + length]
            if place >= start + target_at:
                break
            matches += extension_matches(name, revision, data, version.family)
            place += length
        yield _Entry(start, start + size, tuple(matches), name, data, bool(flags & version.goto))
        start += size


def _name(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")


def _chains(table: str, hooks: Mapping[int, str], entries: list[_Entry]) -> Iterator[Chain]:
    """An ERROR entry holds the name of the user's chain after it. The last entry of each chain is its policy."""
    names = {each.end: _name(each.data) for each in entries[:-1] if each.target == "ERROR"}
    names |= {start: hook.upper() for start, hook in hooks.items()}
    chains: dict[int, list[_Entry]] = {}
    for entry in entries:
        if entry.start in names:
            current = chains[entry.start] = []
        if entry.target != "ERROR":
            current.append(entry)
    for start, (*listed, last) in chains.items():
        actions = ((position, each, *_action(each, names)) for position, each in enumerate(listed, 1))
        rules = tuple(FirewallRule(at, each.matches, action, target) for at, each, action, target in actions if action)
        if hook := hooks.get(start):
            priority = 100 if table == "nat" and hook in ("input", "postrouting") else _PRIORITIES.get(table, 0)
            yield Chain(names[start], rules, hook, priority, _action(last, names)[0], nat=table == "nat")
        else:
            yield Chain(names[start], rules)


def _action(entry: _Entry, chains: Mapping[int, str]) -> tuple[str, str]:
    if entry.target:
        return target_action(entry.target, entry.data) or "", ""
    (verdict,) = struct.unpack_from("=i", entry.data)
    if verdict < 0:
        return _STANDARD.get(verdict, "queue"), ""
    return ("", "") if verdict == entry.end else ("goto" if entry.is_goto else "jump", chains.get(verdict, ANYTHING))
