"""Decoding an nftables rule. The kernel holds it as a small program that loads registers and compares them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from socket import htons
from typing import NamedTuple

from ....backends.netlink import attributes, text
from ....model.firewall import FirewallRule, Key, Match
from .values import Field, comparison, unknown, whole
from .xtables import ADDRESS_TYPES, PACKET_TYPES, extension_matches, target_action

_Settings = Mapping[int, bytes]

# For each header, where its fields start and how long they are.
_LAYOUTS: dict[str, dict[int, tuple[str, int]]] = {
    "link": {0: ("ether daddr", 6), 6: ("ether saddr", 6), 12: (Key.ETHER_TYPE, 2), 14: ("vlan", 4)},
    "ip": {
        0: ("dscp", 2), 1: ("dscp", 1), 2: ("length", 2), 6: (Key.FRAGMENT, 2), 8: (Key.HOP_LIMIT, 1),
        9: (Key.PROTOCOL, 1), 12: (Key.SOURCE, 4), 16: (Key.DESTINATION, 4),
    },
    "ip6": {
        0: ("dscp", 4), 4: ("length", 2), 6: (Key.PROTOCOL, 1), 7: (Key.HOP_LIMIT, 1), 8: (Key.SOURCE, 16),
        24: (Key.DESTINATION, 16),
    },
    "arp": {6: (Key.ARP_OPERATION, 2), 14: (Key.SOURCE, 4), 24: (Key.DESTINATION, 4)},
    "ports": {0: (Key.SOURCE_PORT, 2), 2: (Key.PORT, 2), 13: (Key.TCP_FLAGS, 1)},
    "icmp": {0: (Key.ICMP_TYPE, 1), 1: (Key.ICMP_CODE, 1)},
}  # fmt: skip
_LINK, _NETWORK, _TRANSPORT = range(3)
_ETHER_TYPES = {"2048": "ip", "34525": "ip6", "2054": "arp"}
_ICMP = ("1", "58")
_STATES = {1: "invalid", 2: "established", 4: "related", 8: "new", 64: "untracked"}
_NAMES = {6: Key.INCOMING, 7: Key.OUTGOING, 17: Key.BRIDGE_IN, 18: Key.BRIDGE_OUT, 34: Key.VRF_MEMBER}
_INDEXES = {4: Key.INCOMING, 5: Key.OUTGOING, 33: Key.VRF_MEMBER}
_META_PROTOCOL, _META_FAMILY, _META_TRANSPORT, _META_PACKET_TYPE = 1, 15, 16, 19
_OTHER_META = {0: "length", 2: "priority", 3: "mark", 10: "skuid", 11: "skgid", 12: "nftrace", 14: "secmark"}
_HARMLESS_META = ("priority", "mark", "nftrace", "secmark")
"""Setting these changes nothing by itself, and whatever reads them is not modelled."""
_HARMLESS = ("counter", "log", "last", "flow_offload")
_SOMETIMES = ("limit", "quota", "connlimit")
_LOADERS = {"rt": 1, "numgen": 1, "hash": 2, "socket": 2, "osf": 1, "xfrm": 1, "tunnel": 2, "inner": 0}
"""Expressions that load what is not modelled, each with the attribute that names its register."""
_HARMLESS_OBJECTS, _LIMITING_OBJECTS = (1, 3, 7, 8, 9), (2, 4, 5)
_VERDICTS = {0: "drop", 1: "accept", -1: "", -2: "", -3: "jump", -4: "goto", -5: "return"}
_EQUAL, _UNEQUAL, _LESS, _AT_MOST, _MORE, _AT_LEAST = range(6)
_FIB_TYPE, _FIB_KEYS = 3, {1: Key.SOURCE_TYPE, 2: Key.DESTINATION_TYPE}
_VERDICT_REGISTER, _FIRST_SMALL_REGISTER = 0, 8


class Element(NamedTuple):
    """A range of keys in a set. The catch-all element has no bounds."""

    low: bytes | None
    high: bytes | None
    data: bytes | None


def integer(value: bytes, signed: bool = False) -> int:
    return int.from_bytes(value, signed=signed)


class RuleDecoder:
    """Decodes the rules of one table."""

    def __init__(self, family: str, names: Mapping[int, str], elements: Callable[[str], list[Element] | None]) -> None:
        self._family, self._names, self._elements = family, {0: "", **names}, elements
        self._registers: dict[int, list[Field]] = {}
        self._matches: list[Match] = []
        self._position = 0

    def decode(self, position: int, expressions: Iterable[tuple[str, _Settings]]) -> Iterator[FirewallRule]:
        """A rule for each action, with the matches that come before that action."""
        self._registers, self._matches, self._position = {}, [], position
        for name, settings in expressions:
            if name == "lookup":
                yield from self._look_up(settings)
            elif name == "immediate" and integer(settings[1]) == _VERDICT_REGISTER:
                yield from self._verdict(settings[2])
            elif action := self._run(name, settings):
                yield FirewallRule(position, tuple(self._matches), action)

    def _run(self, name: str, settings: _Settings) -> str | None:
        """Follows one expression, and returns its action if it has one."""
        match name:
            case "payload" if 1 in settings:
                self._load(settings[1], self._payload(settings))
            case "payload":
                return None if [each.key for each in self._payload(settings)] == ["dscp"] else "mangling"
            case "meta" if 1 in settings:
                self._load(settings[1], [self._meta(integer(settings[2]))])
            case "meta":
                return None if _OTHER_META.get(integer(settings[2])) in _HARMLESS_META else "meta set"
            case "ct" if 1 in settings:
                self._load(settings[1], [whole("ct", 4) if integer(settings[2]) else whole(Key.STATE, 4, _STATES)])
            case "fib":
                key = _FIB_KEYS.get(integer(settings[3])) if integer(settings[2]) == _FIB_TYPE else None
                self._load(settings[1], [whole(key, 4, ADDRESS_TYPES) if key else whole("fib", 4)])
            case "exthdr" | "immediate" if 1 in settings:
                self._load(settings[1], [whole("a header option" if name == "exthdr" else "a constant", 4)])
            case "ct" | "exthdr":  # These set a mark, or a TCP option such as the MSS.
                pass
            case "bitwise":
                self._load(settings[2], self._masked(settings))
            case "byteorder":
                fields = self._fetch(settings[1], integer(settings[4]))
                self._load(settings[2], [whole(unknown(each.key).keys[0], len(each.mask)) for each in fields])
            case "cmp":
                self._compare(settings)
            case "range":
                low, high = attributes(settings[3])[1], attributes(settings[4])[1]
                self._matches.append(self._within(settings[1], low, high, bool(integer(settings[2]))))
            case "match":
                self._matches += extension_matches(text(settings[1]), integer(settings[2]), settings[3], self._family)
            case "target":
                return target_action(text(settings[1]), settings[3])
            case "objref" if integer(settings.get(1, b"")) in _HARMLESS_OBJECTS:
                pass
            case "objref" if integer(settings.get(1, b"")) in _LIMITING_OBJECTS:
                self._matches.append(unknown("limit"))
            case "dynset":
                self._matches.append(unknown("a dynamic set"))
            case _ if name in _SOMETIMES:
                self._matches.append(unknown(name))
            case _ if _LOADERS.get(name) in settings:
                self._load(settings[_LOADERS[name]], [whole(name, 4)])
            case _ if name not in _HARMLESS:
                return {"masq": "masquerade", "redir": "redirect"}.get(name, name)
        return None

    def _verdict(self, data: bytes, *further: Match) -> Iterator[FirewallRule]:
        verdict = attributes(attributes(data)[2])
        if action := _VERDICTS.get(integer(verdict[1], signed=True), "queue"):
            yield FirewallRule(self._position, (*self._matches, *further), action, text(verdict.get(2, b"")))

    def _look_up(self, settings: _Settings) -> Iterator[FirewallRule]:
        name, negated = text(settings[1]), bool(integer(settings.get(5, b"")))
        elements, decides = self._elements(name), 3 in settings and integer(settings[3]) == _VERDICT_REGISTER
        if elements is None:
            self._matches.append(unknown(f"the changing set {name}"))
            if decides:
                yield FirewallRule(self._position, tuple(self._matches), "vmap")
        elif decides:
            by_verdict = defaultdict(list)
            for element in elements:
                by_verdict[element.data or b""].append(element)
            for data, chosen in by_verdict.items():
                if all(each.low is not None for each in chosen):
                    yield from self._verdict(data, self._among(settings[2], chosen, False))
                else:
                    others = [each for each in elements if each.data != data]
                    yield from self._verdict(data, self._among(settings[2], others, True))
        elif all(each.low is not None for each in elements):
            self._matches.append(self._among(settings[2], elements, negated))
        elif negated:
            self._matches.append(Match.of(Key.FAMILY))
        if 3 in settings and not decides:
            self._load(settings[3], [whole(f"the map {name}", 4)])

    def _among(self, register: bytes, elements: list[Element], negated: bool) -> Match:
        ranges = [(each.low, each.high) for each in elements if each.low and each.high]
        return comparison(self._fetch(register, len(ranges[0][0]) if ranges else 1), ranges, negated)

    def _compare(self, settings: _Settings) -> None:
        value, operation = attributes(settings[3])[1], integer(settings[2])
        low = bytes(len(value)) if operation in (_AT_MOST, _MORE) else value
        high = b"\xff" * len(value) if operation in (_AT_LEAST, _LESS) else value
        if operation == _EQUAL:  # nft joins the comparisons of neighbouring fields.
            start = 0
            for field in self._fetch(settings[1], len(value)):
                part, start = value[start : start + len(field.mask)], start + len(field.mask)
                self._matches += [comparison([field], [(part, part)])] if field.key else []
            return
        self._matches.append(self._within(settings[1], low, high, operation in (_UNEQUAL, _LESS, _MORE)))

    def _within(self, register: bytes, low: bytes, high: bytes, negated: bool) -> Match:
        fields = self._fetch(register, len(low))
        if len(fields) > 1 and low != high:
            return unknown("a range over several fields")
        return comparison(fields, [(low, high)], negated)

    def _masked(self, settings: _Settings) -> list[Field]:
        size = integer(settings[3])
        if integer(settings.get(6, b"")) or 4 not in settings or any(attributes(settings[5])[1]):
            return [whole("arithmetic", size)]
        mask = iter(attributes(settings[4])[1])
        fields = self._fetch(settings[1], size)
        return [each._replace(mask=bytes(byte & next(mask) for byte in each.mask)) for each in fields]

    def _load(self, register: bytes, fields: list[Field]) -> None:
        start = _offset(register)
        for covered in range(start, start + sum(len(each.mask) for each in fields)):
            self._registers.pop(covered, None)
        self._registers[start] = fields

    def _fetch(self, register: bytes, size: int) -> list[Field]:
        """The fields in so many bytes from a register on. A field without a key pads a register to four bytes."""
        start, fields, done = _offset(register), [], 0
        while done < size:
            loaded = self._registers.get(start + done, [whole("a long value", 4)])
            for field in (*loaded, whole("", -sum(len(each.mask) for each in loaded) % 4)):
                if taken := field.mask[: size - done]:
                    fields.append(field._replace(mask=taken, after=field.after + len(field.mask) - len(taken)))
                    done += len(taken)
        return fields

    def _meta(self, key: int) -> Field:
        if key in _NAMES:
            return whole(_NAMES[key], 16)
        if key in _INDEXES:
            return whole(_INDEXES[key], 4, self._names)
        if key == _META_PROTOCOL:
            return whole(Key.FAMILY, 2, {htons(int(value)): name for value, name in _ETHER_TYPES.items()})
        if key == _META_FAMILY and self._family in ("inet", "ip", "ip6"):
            return whole(Key.FAMILY, 1, {2: "ip", 10: "ip6"})
        if key == _META_PACKET_TYPE:
            return whole(Key.PACKET_TYPE, 1, PACKET_TYPES)
        return whole(Key.PROTOCOL, 1) if key == _META_TRANSPORT else whole(_OTHER_META.get(key, "meta"), 4)

    def _payload(self, settings: _Settings) -> list[Field]:
        """One load may cover several fields, or only the first bytes of one."""
        layout = _LAYOUTS.get(self._header(integer(settings[2])), {})
        place, end = integer(settings[3]), integer(settings[3]) + integer(settings[4])
        fields = []
        while place < end:
            key, size = layout.get(place, ("payload", 1))
            fields.append(whole(key, min(size, end - place))._replace(after=max(0, place + size - end)))
            place += size
        return fields if any(each.key != "payload" for each in fields) else [whole("payload", integer(settings[4]))]

    def _header(self, base: int) -> str:
        """Which header an offset lies in. The rule's earlier matches say what kind of packet has come so far."""
        if base == _NETWORK:
            families = self._required(Key.FAMILY) or [
                _ETHER_TYPES.get(each, "") for each in self._required(Key.ETHER_TYPE)
            ]
            return families[0] if len(families) == 1 else self._family
        if base == _TRANSPORT:
            protocols = self._required(Key.PROTOCOL)
            return "icmp" if protocols and set(protocols) <= set(_ICMP) else "ports"
        return "link" if base == _LINK else ""

    def _required(self, key: Key) -> list[str]:
        chosen = [each for each in self._matches if each.keys == (key,) and not each.negated and each.mask is None]
        return [value for (value,) in chosen[-1].elements] if chosen else []


def _offset(register: bytes) -> int:
    """Four registers of 16 bytes and sixteen of 4 bytes are the same memory."""
    number = integer(register)
    return (number - _FIRST_SMALL_REGISTER) * 4 if number >= _FIRST_SMALL_REGISTER else (number - 1) * 16
