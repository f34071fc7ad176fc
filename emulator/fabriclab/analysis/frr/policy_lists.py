"""Prefix lists, access lists, AS-path lists and community lists, matched as FRR matches them.

A list is named by its kind, which is the command that defines it, such as `ip prefix-list`. Every answer may be
"unknown": an entry that this module cannot read is never taken to match, and never taken not to.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, ip_network
from typing import Any

from .config import CACHED_CONFIGS, FrrConfig, Statement, Words, community_number, shown_name

PREFIX_LISTS = {4: "ip prefix-list", 6: "ipv6 prefix-list"}
ACCESS_LISTS = {4: "access-list", 6: "ipv6 access-list"}
AS_PATH_LIST = "bgp as-path access-list"
COMMUNITY_LIST = "bgp community-list"
LARGE_COMMUNITY_LIST = "bgp large-community-list"
EXTENDED_COMMUNITY_LIST = "bgp extcommunity-list"

_COMMUNITY_LISTS = (COMMUNITY_LIST, LARGE_COMMUNITY_LIST, EXTENDED_COMMUNITY_LIST)
_KINDS = (*PREFIX_LISTS.values(), *ACCESS_LISTS.values(), AS_PATH_LIST, *_COMMUNITY_LISTS)
_SEQUENCE_STEP = 5
_FIRST_EXPANDED_NUMBER = 100
_POSIX_CLASSES = {"[:digit:]": "0-9", "[:space:]": " ", "[:blank:]": " "}
# POSIX and Python read these differently, or FRR's builds do.
_UNCLEAR_REGEX = re.compile(r"\[[:.=]|\(\?|\\[A-Za-z0-9<>`']|[*+?}][*+?{]")

_Test = Callable[[Any, str], bool | None]


@dataclass(frozen=True)
class ListEntry:
    statement: Statement
    sequence: int
    permits: bool
    value: Words
    """What follows `permit` or `deny`."""
    test: _Test

    def matches(self, subject: str | frozenset[str], mode: str = "") -> bool | None:
        """The subject is a prefix, an AS path as FRR shows it, or communities. `mode` is `exact-match` or empty."""
        return self.test(subject, mode)


@dataclass(frozen=True)
class ListAnswer:
    permitted: bool | None
    """None if that is unknown."""
    entry: ListEntry | None = None
    """The entry that decided, or that could not be read. None if no entry matched."""


@dataclass(frozen=True)
class PolicyList:
    kind: str
    name: str
    entries: tuple[ListEntry, ...]
    """In the order of their sequence numbers."""

    def answer(self, subject: str | frozenset[str], mode: str = "") -> ListAnswer:
        if not self.entries:  # It has only a description. Releases differ on what it then permits.
            return ListAnswer(None)
        for entry in self.entries:
            matched = entry.test(subject, mode)
            if matched is not False:
                return ListAnswer(matched and entry.permits, entry)
        return ListAnswer(False)

    def answer_for_one(self, community: str) -> ListAnswer:
        """The answer of the first entry that has this community among its own, as `any` and `delete` need it."""
        return self.answer(frozenset({community}), "any")


@lru_cache(maxsize=CACHED_CONFIGS)
def policy_lists(config: FrrConfig) -> dict[tuple[str, str], PolicyList]:
    """Every list of a config, by kind and name."""
    found: dict[tuple[str, str], dict[int, ListEntry]] = {}
    for kind in _KINDS:
        for statement in config.find(*kind.split()):
            words = statement.words[len(kind.split()) :]
            style = words[0] if kind in _COMMUNITY_LISTS and words[:1] in (("standard",), ("expanded",)) else ""
            name, *rest = words[bool(style) :] or ("",)
            if rest[:1] and rest[0] in ("seq", "permit", "deny", "description", "remark"):
                _add(found.setdefault((kind, name), {}), kind, _is_expanded(style, name), statement, tuple(rest))
    return {key: PolicyList(*key, tuple(own[number] for number in sorted(own))) for key, own in found.items()}


def _is_expanded(style: str, name: str) -> bool:
    return style == "expanded" or (not style and name.isdecimal() and int(name) >= _FIRST_EXPANDED_NUMBER)


def _add(entries: dict[int, ListEntry], kind: str, expanded: bool, statement: Statement, words: Words) -> None:
    if words[0] == "seq" and "".join(words[1:2]).isdecimal():
        sequence, words = int(words[1]), words[2:]
    else:
        sequence = (max(entries, default=0) // _SEQUENCE_STEP + 1) * _SEQUENCE_STEP
    if words[:1] in (("permit",), ("deny",)):
        permits, value = words[0] == "permit", words[1:]
        # FRR ignores an entry that repeats another.
        if not any(each.value == value and each.permits == permits for each in entries.values()):
            entries[sequence] = ListEntry(statement, sequence, permits, value, _test(kind, expanded, value))


def _test(kind: str, expanded: bool, value: Words) -> _Test:
    try:
        if kind in PREFIX_LISTS.values():
            return _prefix_test(6 if kind == PREFIX_LISTS[6] else 4, value)
        if kind in ACCESS_LISTS.values():
            return _access_test(6 if kind == ACCESS_LISTS[6] else 4, value)
        if kind == AS_PATH_LIST:
            pattern = _regex(value)
            return lambda as_path, _: bool(pattern.search(as_path))
        return _expanded_test(kind, value) if expanded else _standard_test(kind, value)
    except (ValueError, IndexError, re.error):
        return lambda subject, mode: None


@lru_cache(maxsize=1 << 16)
def prefix_numbers(prefix: str) -> tuple[int, int, int]:
    """A prefix's IP version, first address and length."""
    network = ip_network(prefix, strict=False)
    return network.version, int(network.network_address), network.prefixlen


def _within(prefix: str, shortest: int, longest: int) -> _Test:
    network = ip_network(prefix, strict=False)
    family, first, mask = network.version, int(network.network_address), int(network.netmask)
    shortest = max(shortest, network.prefixlen)

    def test(subject: str, _: str) -> bool:
        version, address, length = prefix_numbers(subject)
        return version == family and shortest <= length <= longest and address & mask == first

    return test


def _everything(version: int) -> _Test:
    return _within("::/0" if version == 6 else "0.0.0.0/0", 0, 128)


def _prefix_test(version: int, value: Words) -> _Test:
    if value == ("any",):
        return _everything(version)
    bounds = {word: int(number) for word, number in zip(value[1::2], value[2::2], strict=True)}
    if bounds.keys() - {"ge", "le"}:
        raise ValueError(value)
    length = prefix_numbers(value[0])[2]
    return _within(value[0], bounds.get("ge", length), bounds.get("le", 128 if bounds else length))


def _access_test(version: int, value: Words) -> _Test:
    if value == ("any",):
        return _everything(version)
    if "/" in value[0]:
        if value[1:] not in ((), ("exact-match",)):
            raise ValueError(value)
        return _within(value[0], 0, prefix_numbers(value[0])[2] if value[1:] else 128)
    # In Cisco's extended form, the second address and wildcard are matched against the prefix's mask.
    wanted = list(_wildcards(value[1:] if value[0] == "ip" else value))
    if len(wanted) != 1 + (value[0] == "ip"):
        raise ValueError(value)

    def test(subject: str, _: str) -> bool:
        family, address, length = prefix_numbers(subject)
        fields = address, 2**32 - 2 ** max(32 - length, 0)
        pairs = zip(fields, wanted, strict=False)
        return family == 4 and all(field & ~wildcard == bits & ~wildcard for field, (bits, wildcard) in pairs)

    return test


def _wildcards(words: Words) -> Iterator[tuple[int, int]]:
    while words:
        match words:
            case ("any", *rest):
                yield 0, 2**32 - 1
            case ("host", address, *rest):
                yield int(IPv4Address(address)), 0
            case (address, wildcard, *rest):
                yield int(IPv4Address(address)), int(IPv4Address(wildcard))
            case _:
                rest = []
                yield int(IPv4Address(words[0])), 0
        words = tuple(rest)


def _regex(value: Words) -> re.Pattern[str]:
    text = " ".join(value)
    for posix, plain in _POSIX_CLASSES.items():
        text = text.replace(posix, plain)
    if _UNCLEAR_REGEX.search(text):
        raise ValueError(text)
    return re.compile(text.replace("_", "(^|[,{}() ]|$)"))


def shown_communities(communities: frozenset[str]) -> str:
    """Standard or large communities as FRR shows them, which is what an expanded list matches."""
    return " ".join(sorted(communities, key=lambda each: tuple(map(int, community_number(each).split(":")))))


def written_communities(kind: str, words: Words) -> frozenset[str]:
    """The communities of a standard list's entry or of a `set` line, spelled as FRR shows them."""
    if kind == EXTENDED_COMMUNITY_LIST:
        return frozenset(_extended(words))
    numbers = [tuple(map(int, community_number(word).split(":"))) for word in words]
    if not words or any(len(each) != (2 if kind == COMMUNITY_LIST else 3) for each in numbers):
        raise ValueError(words)
    return frozenset(shown_name(":".join(map(str, each))) for each in numbers)


def _extended(words: Words) -> Iterator[str]:
    name = None
    for word in words:
        if word in ("rt", "soo"):
            name = "RT" if word == "rt" else "SoO"
        elif name and ":" in word:
            yield f"{name}:{word}"
        else:
            raise ValueError(word)


def _standard_test(kind: str, value: Words) -> _Test:
    own = written_communities(kind, value)
    if "internet" in own:  # It matches every route in FRR 8, and only 0:0 in later releases.
        raise ValueError(value)

    def test(communities: frozenset[str], mode: str) -> bool:
        return communities == own if mode == "exact-match" else communities <= own if mode else own <= communities

    return test


def _expanded_test(kind: str, value: Words) -> _Test:
    pattern = _regex(value)

    def test(communities: frozenset[str], _: str) -> bool | None:
        if not communities:  # FRR 8 matches the empty text, and FRR 10 matches nothing.
            return None if pattern.search("") else False
        if kind == EXTENDED_COMMUNITY_LIST:  # Their order is not recorded, nor are those of other types.
            return True if len(communities) == 1 and pattern.search(min(communities)) else None
        return bool(pattern.search(shown_communities(communities)))

    return test
