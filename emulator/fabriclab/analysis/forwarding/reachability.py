"""Checks every source against every intended destination, and lists the traffic that is not fully delivered.

All address classes are proved at once. A set of classes is one integer, with a bit for each class. A hop is proved
for a class if it delivers the class itself, or sends it only to hops that are already proved. The sets start empty
and grow, so a loop is never proved. Shares are computed only for the classes that stay unproved.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import getitem
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ...common.memory import collector_paused
from ...model.intent import Endpoint, Intent
from ...model.recording import Snapshot
from .flow import ALL_DELIVERED, DELIVER, DELIVERED, Fate, FixedFlow, Flow, Move, Stop
from .forwarding import Forwarding
from .plan import Owner, Source
from .prefixes import Indexes


@dataclass(frozen=True)
class _Decisions:
    moves: list[Move]
    """The first is `DELIVER`."""
    chosen: NDArray[np.int32]
    """Which of them each class gets."""
    hopeful: list[tuple[int, Move]]
    """Each move that loses nothing itself, with its classes."""


# rp_filter needs a proof for each kind of source, and they differ only in where the filters drop.
_decision_cache: WeakKeyDictionary[Forwarding, dict[bytes, dict[Stop, _Decisions]]] = WeakKeyDictionary()


class Proof:
    def __init__(
        self,
        forwarding: Forwarding,
        family: int,
        classes: list[int],
        selectors: frozenset[str],
        origins: Iterable[Stop],
    ) -> None:
        self._forwarding, self._family, self._selectors = forwarding, family, selectors
        self._classes: Indexes = np.array(classes)
        self._owned: dict[str, list[int]] = {}
        for position, number in enumerate(classes):
            claim = forwarding.plan.claims[number]
            for owner in claim.owners if claim else ():
                self._owned.setdefault(owner.node, []).append(position)
        kept = _decision_cache.setdefault(forwarding, {}) if forwarding.filtering else {}
        self._plain = kept.setdefault(self._classes.tobytes(), {})
        self._decisions = self._explore(origins)
        self.proven = self._prove()
        """For each stop, a bit for each position in `classes`."""

    def flows(self, wanted: int) -> Iterator[tuple[Flow, list[int]]]:
        """The flows of the classes whose bits are set, each with all the classes that it stands for."""
        if not wanted:
            return
        positions = np.flatnonzero(self._unpack(wanted))
        choices = np.empty((len(self._decisions), len(positions)), np.int32)
        for row, (stop, decisions) in zip(choices, self._decisions.items(), strict=True):
            row[:] = np.where(self._unpack(self.proven[stop]), 0, decisions.chosen)[positions]
        alike: dict[bytes, list[int]] = {}
        for column, position in zip(choices.T, positions, strict=True):
            alike.setdefault(column.tobytes(), []).append(int(self._classes[position]))
        options = [decisions.moves for decisions in self._decisions.values()]
        for chosen, classes in alike.items():
            moves: Iterable[Any] = map(getitem, options, np.frombuffer(chosen, np.int32).tolist())
            yield FixedFlow(dict(zip(self._decisions, moves, strict=True))), classes

    def delivering(self) -> Iterator[tuple[Stop, Move, int]]:
        """Each move, with the classes that it surely delivers."""
        for stop, decisions in self._decisions.items():
            for classes, move in decisions.hopeful:
                if classes := classes & self.proven[stop]:
                    yield stop, move, classes

    def _explore(self, origins: Iterable[Stop]) -> dict[Stop, _Decisions]:
        decisions, queue = {}, list(dict.fromkeys(origins))
        seen = set(queue)
        for stop in queue:
            decisions[stop] = self._recall(stop) if self._forwarding.filtering else self._decide(stop)
            found = dict.fromkeys(target for move in decisions[stop].moves for target in move.onward)
            queue += [target for target in found if target not in seen]
            seen.update(found)
        return decisions

    def _recall(self, stop: Stop) -> _Decisions:
        plain = self._forwarding.simplified(stop, int(self._classes[0]), self._selectors)
        if plain is None:
            return self._decide(stop)
        if isinstance(plain, Move):
            return _Decisions([DELIVER, plain], np.ones(len(self._classes), np.int32), [])
        if plain not in self._plain:
            self._plain[plain] = self._decide(stop)
        return self._plain[plain]

    def _decide(self, stop: Stop) -> _Decisions:
        """Asks the model once for each set of classes that the node cannot tell apart."""
        fib = self._forwarding.fibs.get(stop.node)
        signatures = fib.signatures(self._family, self._classes) if fib else np.zeros_like(self._classes)
        owned = np.array(self._owned.get(stop.node, []), np.intp)
        signatures[owned] = -1 - owned
        _, examples, kinds = np.unique(signatures, return_index=True, return_inverse=True)
        places = {DELIVER: 0}
        moves = (self._forwarding.move(stop, number, self._selectors) for number in self._classes[examples].tolist())
        chosen = np.array([places.setdefault(move, len(places)) for move in moves], np.int32)[kinds]
        hopeful = [(pack(chosen == place), move) for move, place in places.items() if move.ends.keys() <= {DELIVERED}]
        return _Decisions(list(places), chosen, hopeful)

    def _prove(self) -> dict[Stop, int]:
        proven = dict.fromkeys(self._decisions, 0)
        stops, grew = list(self._decisions), True
        while grew:
            grew = False
            for stop in stops:
                before = proven[stop]
                for classes, move in self._decisions[stop].hopeful:
                    classes &= ~before
                    for target in move.targets:
                        if not classes:
                            break
                        classes &= proven[target]
                    proven[stop] |= classes
                grew |= proven[stop] != before
            # Paths run both ways through the order in which the stops were found.
            stops.reverse()
        return proven

    def _unpack(self, bits: int) -> NDArray[np.uint8]:
        size = len(self._classes)
        packed = np.frombuffer(bits.to_bytes((size + 7) // 8, "little"), np.uint8)
        return np.unpackbits(packed, count=size, bitorder="little")


def pack(flags: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


@dataclass(frozen=True, eq=False)
class Shortfall:
    """Classes of addresses that have the same owners and fare alike, and the sources that do not fully reach them."""

    classes: tuple[int, ...]
    owners: tuple[Owner, ...]
    fates: dict[Source, Fate]


@dataclass(frozen=True)
class Reachability:
    pairs: int
    """How many pairs of a source and a class were examined."""
    shortfalls: tuple[Shortfall, ...]


class Target(NamedTuple):
    """Classes of addresses, and the sources to leave out. Targets with the same owners leave out the same ones."""

    owners: tuple[Owner, ...]
    classes: list[int]
    skipped: Collection[str]


def survey(forwarding: Forwarding) -> Reachability:
    plan = forwarding.plan
    targets = {
        family: [Target(claim.owners, classes, plan.excused(claim.owners)) for claim, classes in claims.items()]
        for family, claims in plan.destinations.items()
    }
    return survey_pairs(forwarding, plan.sources, targets)


@collector_paused()
def survey_pairs(
    forwarding: Forwarding, sources: Mapping[int, list[Source]], targets: Mapping[int, list[Target]]
) -> Reachability:
    """Both are by family. A source that is powered off sends nothing, and is left out."""
    dead = set(forwarding.conditions.powered_off)
    surveys = []
    for family in sources:
        alike: dict[frozenset[str], list[Source]] = {}
        for source in sources[family]:
            if source.node not in dead:
                alike.setdefault(source.selectors, []).append(source)
        surveys += [_survey(forwarding, family, group, targets[family]) for group in alike.values()]
    shortfalls = (shortfall for each in surveys for shortfall in each.shortfalls)
    return Reachability(sum(each.pairs for each in surveys), tuple(sorted(shortfalls, key=lambda each: each.classes)))


def _survey(forwarding: Forwarding, family: int, sources: list[Source], targets: list[Target]) -> Reachability:
    classes: list[int] = []
    skipped = {source.name: 0 for source in sources}
    for target in targets:
        for name in skipped.keys() & target.skipped:
            skipped[name] |= ((1 << len(target.classes)) - 1) << len(classes)
        classes += target.classes
    wanted = {source: ((1 << len(classes)) - 1) & ~skipped[source.name] for source in sources}
    pairs = sum(bits.bit_count() for bits in wanted.values())
    if not pairs:
        return Reachability(0, ())
    origins = {source: forwarding.origin(source.node) for source in sources}
    proof = Proof(forwarding, family, classes, sources[0].selectors, origins.values())
    unproven = 0
    for source, bits in wanted.items():
        unproven |= bits & ~proof.proven[origins[source]]
    return Reachability(pairs, tuple(_shortfalls(origins, targets, proof, unproven)))


def _shortfalls(origins: dict[Source, Stop], targets: list[Target], proof: Proof, unproven: int) -> Iterator[Shortfall]:
    target_of = {number: target for target in targets for number in target.classes} if unproven else {}
    for flow, classes in proof.flows(unproven):
        by_owners: dict[tuple[Owner, ...], list[int]] = {}
        for number in classes:
            by_owners.setdefault(target_of[number].owners, []).append(number)
        for owners, numbers in by_owners.items():
            skipped = target_of[numbers[0]].skipped
            fates = {
                source: fate
                for source, origin in origins.items()
                if source.name not in skipped and (fate := flow.fate(origin)) is not ALL_DELIVERED
            }
            yield Shortfall(tuple(numbers), owners, fates)


_STATES_KEPT = 16
_ROUTES_KEPT = 200_000
_TRACES_KEPT = 256


class Surveyed:
    """A forwarding model, and what has been worked out from it. It is shared, so none of it may be changed."""

    def __init__(self, forwarding: Forwarding) -> None:
        self.forwarding = forwarding
        self.trace = lru_cache(_TRACES_KEPT)(forwarding.trace)

    @cached_property
    def reachability(self) -> Reachability:
        return survey(self.forwarding)

    @property
    def size(self) -> int:
        """The most routes that its nodes could hold."""
        return len(self.forwarding.fibs) * len(self.forwarding.plan.tree)


# States cannot be hashed, so they are searched for, the latest first.
_recent: list[tuple[object, Surveyed]] = []
_lock = Lock()


def surveyed(intent: Intent, snapshot: Snapshot, endpoints: Sequence[Endpoint]) -> Surveyed:
    """The same object for equal states, while they are recent."""
    kernels = [(name, node.kernel) for name, node in snapshot.nodes.items()]
    state = snapshot.conditions, kernels, intent, tuple(endpoints)
    with _lock:
        place = next((place for place, (known, _) in enumerate(_recent) if known == state), None)
        found = Surveyed(Forwarding.of(intent, snapshot, endpoints)) if place is None else _recent.pop(place)[1]
        _recent.insert(0, (state, found))
        while len(_recent) > _STATES_KEPT or sum(each.size for _, each in _recent) > _ROUTES_KEPT:
            _recent.pop()
    return found
