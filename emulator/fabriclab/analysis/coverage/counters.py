"""What FRR's counters prove about route-map entries and prefix-list entries.

A route-map entry's counter counts the routes that matched it first. It also counts every route that was only tried
against it: after an `on-match` or `continue`, without optimisation, and for EVPN. A prefix-list entry's counter counts
the look-ups that it answered, and the optimiser makes some of those for entries that the route never gets to.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf
from typing import NamedTuple

from ...model.coverage import ConfigCounters
from ..frr.config import CACHED_CONFIGS, Words
from ..frr.policy import MapEntry
from ..frr.policy_lists import PREFIX_LISTS, ListEntry, prefix_numbers
from .entries import ROUTE_MAP, Key, PolicyUse, Use, key_of

_BITS = {4: 32, 6: 128}
_VERSIONS = {kind: version for version, kind in PREFIX_LISTS.items()}


@dataclass
class Proof:
    """A counted entry that is in neither set was not matched."""

    certain: set[Key] = field(default_factory=set)
    possible: set[Key] = field(default_factory=set)
    """It includes those that are certain."""

    def add(self, other: "Proof") -> None:
        self.certain |= other.certain
        self.possible |= other.possible


def proofs(policy: PolicyUse, counters: ConfigCounters) -> dict[str, Proof]:
    """By daemon."""
    found = {daemon: _proof(policy, counts, counters.unoptimised) for daemon, counts in counters.counts.items()}
    for daemon, idle in counters.between_steps.items():
        both = Counter(counters.counts.get(daemon, {})) + Counter(idle)
        found.setdefault(daemon, Proof()).possible |= _proof(policy, both, counters.unoptimised).possible
    for daemon in counters.unread:
        found.setdefault(daemon, Proof()).possible.update(policy.entries)
    return found


def _proof(policy: PolicyUse, counts: Mapping[str, int], unoptimised: tuple[str, ...]) -> Proof:
    proof, hits = Proof(), set(_hits(policy, counts))
    permitting = {key[:2] for key in hits if policy.entries[key].permits}
    for name, entries in policy.maps.items():
        lines = (f"{ROUTE_MAP} {name} {'permit' if each.permits else 'deny'} {each.sequence}" for each in entries)
        not_ip = any({"evpn", "flowspec"} & {*line.family} for line in policy.attachments[ROUTE_MAP, name])
        for entry, certain in _matches(entries, [counts.get(line, 0) for line in lines], name in unoptimised, not_ip):
            needed = {each for each in _prefix_lists(entry) if each in policy.lists}
            if needed <= permitting or certain:
                proof.possible.add(key_of(entry))
            # Otherwise it was counted while its config was being loaded, and it had no `match` line yet.
            if needed <= permitting and certain:
                proof.certain.add(key_of(entry))
    permits_hit = Counter(key[:2] for key in hits if policy.entries[key].permits)
    for key in hits:
        uses = [use for use in policy.uses[key[:2]] if not use.entry or policy.attachments[ROUTE_MAP, use.entry.name]]
        if any(_can_decide(policy, key, use, proof) for use in uses):
            proof.possible.add(key)
            is_only_permit = policy.entries[key].permits and permits_hit[key[:2]] == 1
            is_needed = is_only_permit and any(_matched_with(use, key, proof) for use in uses)
            if is_needed or all(_must_decide(policy, key, use, proof) for use in uses):
                proof.certain.add(key)
    return proof


def _matches(
    entries: list[MapEntry], counts: list[int], unoptimised: bool, not_ip: bool
) -> Iterator[tuple[MapEntry, bool]]:
    """Each entry of one route-map that a route may have matched, and whether that is certain."""
    passed_on = inf if unoptimised or not_ip else 0
    jumps = Counter[int]()
    for index, (entry, count) in enumerate(zip(entries, counts, strict=True)):
        most_tries = passed_on + sum(jumps.pop(target) for target in list(jumps) if target <= entry.sequence)
        goes_on = entry.permits and entry.onward is not None
        # From FRR 8.5.4 on, a route-map without optimisation counts its first entry and never matches it.
        matches_all = not entry.matches and not (unoptimised and index == 0)
        following = counts[index + 1] if entries[index + 1 :] else inf
        # A route that is tried and does not match is counted at the next entry too.
        certain = count > most_tries or count > following or matches_all
        all_passed_on = unoptimised and count == following and not any(each.onward for each in entries)
        if count and (certain or not all_passed_on):
            yield entry, certain
        passed_on = 0 if matches_all else min(most_tries, count)
        if goes_on and entry.onward:
            target = entry.onward.words[-1]
            jumps[int(target) if target.isdecimal() else 0] += count


def _prefix_lists(entry: MapEntry) -> Iterator[tuple[str, str]]:
    for line in entry.matches.values():
        if len(line.words) == 5 and line.words[2:4] == ("address", "prefix-list"):
            yield f"{line.words[1]} prefix-list", line.words[4]


class _Range(NamedTuple):
    """The prefixes that a prefix-list entry matches."""

    first: int
    last: int
    shortest: int
    longest: int

    def contains(self, other: "_Range") -> bool:
        addresses = self.first <= other.first and other.last <= self.last
        return addresses and self.shortest <= other.shortest and other.longest <= self.longest

    def overlaps(self, other: "_Range") -> bool:
        addresses = self.first <= other.last and other.first <= self.last
        return addresses and self.shortest <= other.longest and other.shortest <= self.longest


@lru_cache(maxsize=1 << 16)
def _range(kind: str, value: Words) -> _Range | None:
    bits = _BITS[_VERSIONS[kind]]
    if value == ("any",):
        return _Range(0, 2**bits - 1, 0, bits)
    with suppress(ValueError, IndexError):
        _, first, length = prefix_numbers(value[0])
        bounds = {word: int(number) for word, number in zip(value[1::2], value[2::2], strict=True)}
        longest = bounds.get("le", bits if bounds else length)
        return _Range(first, first + 2 ** (bits - length) - 1, max(bounds.get("ge", 0), length), longest)
    return None


def _hits(policy: PolicyUse, counts: Mapping[str, int]) -> Iterator[Key]:
    """An entry is found by its range. FRR respells it, and may number it differently if the file does not."""
    for words in (tuple(line.split()) for line in counts if not line.startswith(ROUTE_MAP)):
        kind = " ".join(words[:2])
        same = _by_range(policy).get((kind, words[2], words[5] == "permit", _range(kind, words[6:])), [])
        yield from [key for key in same if str(key.sequence) == words[4]] or same[:1]


@lru_cache(maxsize=CACHED_CONFIGS)
def _by_range(policy: PolicyUse) -> dict[object, list[Key]]:
    found: dict[object, list[Key]] = {}
    for key, entry in policy.entries.items():
        if key.kind in _VERSIONS and isinstance(entry, ListEntry):
            found.setdefault((key.kind, key.name, entry.permits, _range(key.kind, entry.value)), []).append(key)
    return found


def _can_decide(policy: PolicyUse, key: Key, use: Use, proof: Proof) -> bool:
    """Whether a look-up that this entry answered can have decided anything at this use of its list."""
    entry = policy.entries[key]
    if not use.entry or not use.is_match:
        return True
    if entry.permits and key_of(use.entry) not in proof.possible:
        return False
    own = _own_range(policy, key, use)
    for earlier in policy.maps[use.entry.name]:
        if earlier is use.entry or earlier.onward:
            break
        if key_of(earlier) in proof.certain and (not earlier.matches or _takes_all(policy, earlier, key.kind, own)):
            return False
    return True


def _must_decide(policy: PolicyUse, key: Key, use: Use, proof: Proof) -> bool:
    """Whether every look-up that this entry answered at this use decided something."""
    if not use.entry or not use.is_match:
        return True
    entries, own = policy.maps[use.entry.name], _own_range(policy, key, use)
    earlier = (each for each in entries if each.sequence < use.entry.sequence and key_of(each) in proof.possible)
    return len(use.entry.matches) == 1 and all(_takes_none(policy, each, key.kind, own) for each in earlier)


def _matched_with(use: Use, key: Key, proof: Proof) -> bool:
    """Whether a route-map entry matched that cannot match without a permit of this list."""
    return use.entry is not None and key_of(use.entry) in proof.certain and key[:2] in _prefix_lists(use.entry)


def _own_range(policy: PolicyUse, key: Key, use: Use) -> _Range | None:
    entry = policy.entries[key]
    return _range(key.kind, entry.value) if isinstance(entry, ListEntry) and "address" in use.statement.words else None


def _takes_none(policy: PolicyUse, entry: MapEntry, kind: str, wanted: _Range | None) -> bool:
    names = [name for name in _prefix_lists(entry) if name in policy.lists]
    if not wanted or len(names) != 1:
        return False
    permits = (_range(kind, each.value) for each in policy.lists[names[0]].entries if each.permits)
    return names[0][0] != kind or all(own and not own.overlaps(wanted) for own in permits)


def _takes_all(policy: PolicyUse, entry: MapEntry, kind: str, wanted: _Range | None) -> bool:
    names = list(_prefix_lists(entry))
    if not wanted or len(entry.matches) != 1 or not names or names[0][0] != kind or names[0] not in policy.lists:
        return False
    for each in policy.lists[names[0]].entries:
        if (own := _range(kind, each.value)) and own.overlaps(wanted) and (not each.permits or own.contains(wanted)):
            return each.permits
    return False
