"""Runs one packet through the chains of a firewall table.

A match holds, fails, or may do either, as `limit` may. Where it may do either, both ways are followed, so a doubt
matters only if the two ways end differently.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from ipaddress import ip_address, summarize_address_range
from itertools import accumulate
from typing import Any, NamedTuple

from ...common.text import listed
from ...model.firewall import (
    ADDRESS_KEYS,
    ANYTHING,
    INTERFACE_KEYS,
    PROTOCOLS,
    WORD_KEYS,
    Chain,
    FirewallRule,
    FirewallTable,
    Key,
    Match,
)
from .prefixes import Network, parse_network

Span = tuple[int, int]
Packet = Mapping[str, Any]
"""What is known of a packet, by `Key`: a span for an address or a number, a name, or the set of words that may apply.

A key that is missing is not known. The value None says that the packet has no such field, so that no match on it holds.
"""

DROPPING = ("drop", "reject")
_MODELLED_ACTIONS = ("accept", "jump", "goto", "return", "notrack", *DROPPING)
_MODELLED_KEYS = frozenset(Key)
_IPV6 = 1 << 128  # Added to an IPv6 address, so that it equals no IPv4 one.
_PROTOCOL_NAMES = {str(number): name for name, number in PROTOCOLS.items()}
_VALUES_SHOWN = 4


class Place(NamedTuple):
    """A rule, or a chain's policy."""

    table: FirewallTable
    chain: Chain
    rule: FirewallRule | None = None

    @property
    def is_unmodelled(self) -> bool:
        """Whether it does something to a packet other than to pass or drop it."""
        return self.rule is not None and self.rule.action not in _MODELLED_ACTIONS

    def __str__(self) -> str:
        table = f"{'iptables-legacy ' * self.table.legacy}table {self.table.family} {self.table.name}"
        if self.rule is None:
            return f"`policy drop` of chain {self.chain.name} in {table}"
        return f"rule {self.rule.position} of chain {self.chain.name} in {table} (`{describe(self.rule)}`)"


class Outcome(NamedTuple):
    """What a firewall does with a packet. With neither field set, the packet passes."""

    drop: Place | None = None
    doubt: Place | None = None
    """The rule that is not modelled, and on which the packet's fate depends."""


PASS = Outcome()


def span_of(network: Network) -> Span:
    base = _IPV6 * (network.version == 6)
    return base + int(network.network_address), base + int(network.broadcast_address)


@lru_cache(maxsize=1 << 16)
def prefixes_of(value: str) -> tuple[Network, ...]:
    """The prefixes that make up an address, a prefix or a range."""
    if "-" not in value:
        return (parse_network(value),)
    first, last = map(ip_address, value.split("-"))
    return tuple(summarize_address_range(first, last)) if int(first) <= int(last) else ()


def spans_of(key: str, value: str) -> list[Span]:
    if key in ADDRESS_KEYS:
        return list(map(span_of, prefixes_of(value)))
    low, _, high = value.partition("-")
    return [(int(low), int(high or low))]


def name_fits(pattern: str, name: str) -> bool:
    return name.startswith(pattern[:-1]) if pattern.endswith(ANYTHING) else name == pattern


def _tester(key: str, values: Sequence[str], mask: int | None = None) -> Callable[[Any], bool | None]:
    """A function that tells whether a known field has one of these values."""
    if key in INTERFACE_KEYS:
        names, patterns = set(values), [each for each in values if each.endswith(ANYTHING)]
        return lambda name: name in names or any(name_fits(each, name) for each in patterns)
    if key in WORD_KEYS:
        words = set(values)
        return lambda possible: True if possible <= words else False if words.isdisjoint(possible) else None
    spans = sorted(span for value in values for span in spans_of(key, value))
    starts, furthest = [low for low, _ in spans], list(accumulate((high for _, high in spans), max))

    def within(span: Span) -> bool:
        low, high = span if mask is None else (span[0] & mask,) * 2
        return (place := bisect_right(starts, low)) > 0 and furthest[place - 1] >= high

    return within


class Matcher:
    """Tests packets against a match. None means that the match may or may not hold."""

    def __init__(self, match: Match) -> None:
        self._match = match
        self._rows: list[list[tuple[str, Callable[[Any], bool | None] | None]]] = []
        columns: dict[tuple[str, ...], list[str]] = {}
        for *others, last in match.elements:
            columns.setdefault(tuple(others), []).append(last)
        for first, lasts in columns.items():
            values = zip(match.keys, (*([each] for each in first), lasts), strict=True)
            row = [(key, _tester(key, each, match.mask) if key in _MODELLED_KEYS else None) for key, each in values]
            self._rows.append(row)

    def __call__(self, packet: Packet) -> bool | None:
        if any(packet.get(key, ANYTHING) is None for key in self._match.keys):
            return False
        found: bool | None = False
        for row in self._rows:
            fits = _all(test(packet[key]) if test and key in packet else None for key, test in row)
            if fits:
                return not self._match.negated
            found = found if fits is False else None
        return None if found is None else self._match.negated


def _all(truths: Iterable[bool | None]) -> bool | None:
    result: bool | None = True
    for truth in truths:
        if truth is False:
            return False
        result = result and truth
    return result


_ACCEPT, _DROP, _RETURN, _UNKNOWN = range(4)


class _Ends(NamedTuple):
    """How a chain may end, each way with the rule that ends it so; and the rules that may or may not have matched."""

    ways: dict[int, Place]
    doubts: list[Place]


class Chains:
    """The chains of one table."""

    def __init__(self, table: FirewallTable) -> None:
        self.table = table
        self._chains = {chain.name: chain for chain in table.chains}
        matches = {match for chain in table.chains for rule in chain.rules for match in rule.matches}
        matchers = {match: Matcher(match) for match in matches}
        self._rules = {
            chain.name: [(rule, [matchers[match] for match in rule.matches]) for rule in chain.rules]
            for chain in table.chains
        }

    def run(self, chain: Chain, packet: Packet, lenient: bool = False) -> tuple[Outcome, set[bool | None]]:
        """A base chain's outcome, and how sure each `notrack` that the packet met is to apply.

        With `lenient`, only a rule that names the packet's address or port drops it.
        """
        walk = _Walk(self, packet)
        ways, doubts = walk.through(chain, lenient, True)
        ways = dict(ways)
        if ways.pop(_RETURN, None):
            ways.setdefault(_DROP if chain.policy == "drop" and not lenient else _ACCEPT, Place(self.table, chain))
        if _UNKNOWN in ways:
            return Outcome(doubt=ways[_UNKNOWN]), walk.notrack
        if _DROP not in ways:
            return PASS, walk.notrack
        if _ACCEPT not in ways and not chain.nat:
            return Outcome(ways[_DROP]), walk.notrack
        deciding = (each for each in (ways[_DROP], ways.get(_ACCEPT)) if any(each is doubt for doubt in doubts))
        return Outcome(doubt=next(deciding, None) or (*doubts, ways[_DROP])[0]), walk.notrack


class _Walk:
    def __init__(self, chains: Chains, packet: Packet) -> None:
        self._of, self._packet = chains, packet
        self._known: dict[tuple[str, bool, bool], _Ends] = {}
        self.notrack: set[bool | None] = set()

    def through(self, chain: Chain, lenient: bool, surely: bool) -> _Ends:
        """`surely` says that the packet is sure to come to this chain. The kernel allows no cycle of jumps."""
        if (key := (chain.name, lenient, surely)) not in self._known:
            self._known[key] = self._walk(chain, lenient, surely)
        return self._known[key]

    def _walk(self, chain: Chain, lenient: bool, surely: bool) -> _Ends:
        ways: dict[int, Place] = {}
        doubts: list[Place] = []
        for rule, matchers in self._of._rules[chain.name]:
            holds = _all(matcher(self._packet) for matcher in matchers)
            if holds is False:
                continue
            place, certain = Place(self._of.table, chain, rule), surely and bool(holds) and not ways
            if rule.action == "notrack":
                self.notrack.add(certain or None)
                continue
            ends = self._act(place, rule, lenient, certain)
            found = dict(ends.ways)
            goes_on = rule.action == "jump" and found.pop(_RETURN, None) is not None
            if found:
                doubts += [place] * (not holds) + ends.doubts[:1]
            if holds and not goes_on:
                # A rule that surely drops is more to blame than an earlier one that may.
                return _Ends(ways | found, doubts)
            ways = found | ways
        return _Ends({_RETURN: Place(self._of.table, chain)} | ways, doubts)

    def _act(self, place: Place, rule: FirewallRule, lenient: bool, surely: bool) -> _Ends:
        if rule.action in ("jump", "goto") and (target := self._of._chains.get(rule.target)):
            return self.through(target, lenient and not _names(rule, [Key.PORT]), surely)
        if rule.action in DROPPING:
            return _Ends({_ACCEPT if lenient and not _names(rule, [Key.PORT, *ADDRESS_KEYS]) else _DROP: place}, [])
        return _Ends({{"accept": _ACCEPT, "return": _RETURN}.get(rule.action, _UNKNOWN): place}, [])


def _names(rule: FirewallRule, keys: list[Key]) -> bool:
    return any(key in keys for match in rule.matches if not match.negated for key in match.keys)


def why_doubtful(place: Place) -> str:
    """What is not modelled about a rule."""
    rule = place.rule
    if rule and place.is_unmodelled:
        return f"{rule.action} is not modelled"
    keys = [key for match in (rule.matches if rule else ()) for key in match.keys]
    if unknown := [key for key in keys if key not in _MODELLED_KEYS]:
        return f"a match on {listed(dict.fromkeys(unknown))} is not modelled"
    return "a nat chain sees only tracked packets" if place.chain.nat else "the model cannot tell whether it matches"


def describe(rule: FirewallRule) -> str:
    """The rule in words close to those of nft, whichever tool wrote it."""
    return " ".join(filter(None, (*_phrases(rule.matches), rule.action, rule.target)))


def _phrases(matches: Sequence[Match]) -> Iterator[str]:
    """A protocol or a family is joined to the match that needs it, as in `udp dport 4791`."""
    for match, following in zip(matches, (*matches[1:], None), strict=False):
        values = [" . ".join(map(_shown, match.keys, element)) for element in match.elements[:_VALUES_SHOWN]]
        values += ["..."] * (len(match.elements) > _VALUES_SHOWN)
        name, is_one = " . ".join(map(_key_name, match.keys, [*match.elements, match.keys][0])), len(values) == 1
        needed_by = following.keys[0] if following and is_one and not match.negated else ""
        if _MODELLED_KEYS.isdisjoint(match.keys):
            yield f"<{name}>"
        elif match.keys == (Key.PROTOCOL,) and needed_by in (Key.PORT, Key.SOURCE_PORT):
            yield values[0]
        elif (match.keys[0], needed_by) not in _IMPLIED:
            mask = "" if match.mask is None else f" & {match.mask}"
            yield f"{name}{mask}{' !=' * match.negated} {values[0] if is_one else '{ ' + ', '.join(values) + ' }'}"


_IMPLIED = (
    *((Key.FAMILY, key) for key in (*ADDRESS_KEYS, Key.PROTOCOL)),
    (Key.PROTOCOL, Key.ICMP_TYPE),
    (Key.PROTOCOL, Key.TCP_FLAGS),
)


def _key_name(key: str, value: str) -> str:
    return f"{'ip6' if ':' in value else 'ip'} {key}" if key in ADDRESS_KEYS else key


def _shown(key: str, value: str) -> str:
    return _PROTOCOL_NAMES.get(value, value) if key == Key.PROTOCOL else value or '""'
