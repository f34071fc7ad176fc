"""Checks every source against every intended destination, and lists the traffic that is not fully delivered.

All address classes are proved at once. A set of classes is one integer, with a bit for each class. A hop is proved
for a class if it delivers the class itself, or sends it only to hops that are already proved. The sets start empty
and grow, so a loop is never proved. Shares are computed only for the classes that stay unproved.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, count
from operator import attrgetter, getitem
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ...common.memory import gc_paused
from ...model.intent import Endpoint, Intent
from ...model.recording import Snapshot
from .fixed_flow import FixedFlow, SharedOutcomes
from .flow import ALL_DELIVERED, DELIVER, Decision, Dispositions, Hop
from .forwarding import Forwarding
from .header import Header
from .plan import Owner, TrafficSource
from .prefixes import Indexes


@dataclass(frozen=True)
class _DecisionTable:
    decisions: list[Decision]
    """The distinct decisions at one hop. The first is always `DELIVER`."""
    chosen: NDArray[np.int32]
    """For each address class, the index of its decision."""
    lossless: list[tuple[int, Decision]]
    """Each decision that drops nothing itself, with a bit for each class that gets it."""


# Filters need a proof for each kind of source, and they differ only in where the filters drop.
_decision_cache: WeakKeyDictionary[Forwarding, dict[object, dict[object, _DecisionTable]]] = WeakKeyDictionary()


class Proof:
    """Which address classes each hop is sure to deliver, for sources with the same header."""

    def __init__(
        self,
        forwarding: Forwarding,
        family: int,
        classes: list[int],
        header: Header,
        origins: Iterable[Hop],
        with_ports: bool = False,
    ) -> None:
        """Without `with_ports`, branches need not say which ports and tunnels they take."""
        self._with_ports = with_ports
        self.classes = classes
        self._forwarding, self._family, self._header = forwarding, family, header
        self._classes: Indexes = np.array(classes)
        self._owned: dict[str, list[int]] = {}
        for position, number in enumerate(classes):
            claim = forwarding.plan.claim(number, header.tenant)
            for owner in claim.owners if claim else ():
                self._owned.setdefault(owner.node, []).append(position)
        self._shares = bool(forwarding.filtering or (forwarding.firewalls and header.sources))
        kept = _decision_cache.setdefault(forwarding, {}) if self._shares else {}
        self._plain = kept.setdefault((self._classes.tobytes(), header._replace(sources=frozenset()), with_ports), {})
        self._tables = self._explore(origins)
        self.proven = self._prove()
        """For each hop, a bit for each of `classes` that it is sure to deliver."""

    def flows(self, wanted: int) -> Iterator[tuple[FixedFlow, list[int]]]:
        """The distinct flows of the classes whose bits are set, each with the classes that share it."""
        if not wanted:
            return
        positions = np.flatnonzero(self._unpack(wanted))
        options = [table.decisions for table in self._tables.values()]
        kind = np.min_scalar_type(max(map(len, options)))
        choices = np.empty((len(self._tables), len(positions)), kind)
        for row, (hop, table) in zip(choices, self._tables.items(), strict=True):
            row[:] = (table.chosen * (1 - self._unpack(self.proven[hop])))[positions]
        alike: dict[bytes, list[int]] = {}
        for column, number in zip(np.ascontiguousarray(choices.T), self._classes[positions].tolist(), strict=True):
            alike.setdefault(column.tobytes(), []).append(number)
        shared = SharedOutcomes()
        for chosen, classes in alike.items():
            decisions: Iterable[Any] = map(getitem, options, np.frombuffer(chosen, kind).tolist())
            yield FixedFlow(dict(zip(self._tables, decisions, strict=True)), shared), classes

    def delivering(self) -> Iterator[tuple[Hop, Decision, int]]:
        """Each hop and decision, with the classes that it is sure to deliver."""
        for hop, table in self._tables.items():
            for classes, decision in table.lossless:
                if classes := classes & self.proven[hop]:
                    yield hop, decision, classes

    def decisions(self) -> dict[Hop, list[tuple[int, Decision]]]:
        """Each hop's decisions, with the classes that get them, whether or not they are delivered."""
        return {
            hop: table.lossless
            + [(pack(table.chosen == place), each) for place, each in enumerate(table.decisions) if not each.lossless]
            for hop, table in self._tables.items()
        }

    @property
    def names_ports(self) -> bool:
        """Whether every branch says which ports and tunnels it takes."""
        return self._with_ports or not any(hop.vrf for hop in self._tables)

    def _explore(self, origins: Iterable[Hop]) -> dict[Hop, _DecisionTable]:
        table, queue = {}, list(dict.fromkeys(origins))
        seen = set(queue)
        for hop in queue:
            table[hop] = self._recall(hop) if self._shares else self._decide(hop)
            found = dict.fromkeys(chain.from_iterable(map(attrgetter("targets"), table[hop].decisions)))
            if not seen.issuperset(found):
                queue += [target for target in found if target not in seen]
                seen.update(found)
        return table

    def _recall(self, hop: Hop) -> _DecisionTable:
        plain = self._forwarding.simplified(hop, int(self._classes[0]), self._header)
        if plain is None:
            return self._decide(hop)
        if isinstance(plain, Decision):
            return _DecisionTable([DELIVER, plain], np.ones(len(self._classes), np.int32), [])
        if plain not in self._plain:
            self._plain[plain] = self._decide(hop)
        return self._plain[plain]

    def _decide(self, hop: Hop) -> _DecisionTable:
        """Asks the model once for each set of classes that the node cannot tell apart."""
        owned = self._owned.get(hop.node, [])
        tunnelled = None if self._with_ports else self._forwarding.tunnelled(hop, self._family, self._classes)
        if tunnelled is not None:
            return self._completed(hop, tunnelled, owned)
        places = {DELIVER: 0}
        decisions, kinds = self._by_signature(hop, self._classes, np.array(owned, np.intp))
        chosen = np.array([places.setdefault(decision, len(places)) for decision in decisions], np.int32)[kinds]
        lossless = [(pack(chosen == place), decision) for decision, place in places.items() if decision.lossless]
        return _DecisionTable(list(places), chosen, lossless)

    def _by_signature(self, hop: Hop, classes: Indexes, owned: Indexes) -> tuple[list[Decision], Indexes]:
        """The decisions for some classes, and the place of each class's among them."""
        signatures = self._forwarding.signatures(hop, self._family, classes)
        signatures[owned] = -1 - owned
        _, examples, kinds = np.unique(signatures, return_index=True, return_inverse=True)
        return [self._forwarding.decide(hop, number, self._header) for number in classes[examples].tolist()], kinds

    def _completed(self, hop: Hop, known: list[Decision | None], owned: list[int]) -> _DecisionTable:
        """The table of a hop whose decisions for most classes are known."""
        for position in owned:
            known[position] = self._forwarding.decide(hop, int(self._classes[position]), self._header)
        if rest := [position for position, decision in enumerate(known) if decision is None]:
            decisions, kinds = self._by_signature(hop, self._classes[rest], np.array([], np.intp))
            for position, kind in zip(rest, kinds.tolist(), strict=True):
                known[position] = decisions[kind]
        bits = {DELIVER: 0}
        for position, decision in enumerate(filter(None, known)):
            bits[decision] = bits.get(decision, 0) | 1 << position
        places: dict[Decision | None, int] = dict(zip(bits, count()))
        chosen = np.fromiter(map(places.__getitem__, known), np.int32, len(known))
        return _DecisionTable(list(bits), chosen, [(own, each) for each, own in bits.items() if each.lossless])

    def _prove(self) -> dict[Hop, int]:
        proven = dict.fromkeys(self._tables, 0)
        hops, grew, everything = list(self._tables), True, (1 << len(self._classes)) - 1
        while grew:
            grew = False
            for hop in hops:
                before = after = proven[hop]
                for classes, decision in self._tables[hop].lossless if (left := everything & ~before) else ():
                    classes &= left
                    for target in decision.targets:
                        if not classes:
                            break
                        classes &= proven[target]
                    after |= classes
                proven[hop], grew = after, grew or after != before
            # Paths run both ways through the list of hops, so alternate its order.
            hops.reverse()
        return proven

    def _unpack(self, bits: int) -> NDArray[np.uint8]:
        size = len(self._classes)
        packed = np.frombuffer(bits.to_bytes((size + 7) // 8, "little"), np.uint8)
        return np.unpackbits(packed, count=size, bitorder="little")


def pack(flags: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


@dataclass(frozen=True, eq=False)
class Undelivered:
    """Traffic that is not fully delivered: address classes with the same owners, and each source's dispositions."""

    classes: tuple[int, ...]
    owners: tuple[Owner, ...]
    by_source: dict[TrafficSource, Dispositions]


@dataclass(frozen=True)
class Reachability:
    pairs: int
    """How many pairs of a source and a class were examined."""
    undelivered: tuple[Undelivered, ...]
    visited: Mapping[tuple[Header, int], Collection[Hop]] = field(default_factory=dict, compare=False)
    """By header and address family, every hop to which some source's traffic for some destination comes."""
    proofs: Mapping[tuple[Header, int], Proof] = field(default_factory=dict, compare=False)
    """Those that name their ports, if the plan keeps them."""


class DestinationGroup(NamedTuple):
    """Address classes to check, and the sources to skip. Destinations with the same owners skip the same sources."""

    owners: tuple[Owner, ...]
    classes: list[int]
    skipped: Collection[str]
    tenant: str | None = ""
    """Only the sources whose header names this tenant are checked."""


def check_reachability(
    forwarding: Forwarding, sources: Mapping[int, list[TrafficSource]] | None = None
) -> Reachability:
    """`sources` replaces those of the plan, to send another service."""
    plan = forwarding.plan
    targets = {
        family: [
            DestinationGroup(claim.owners, classes, plan.excused(claim.owners), claim.tenant)
            for claim, classes in claims.items()
        ]
        for family, claims in plan.destinations.items()
    }
    return check_pairs(forwarding, sources or plan.sources, targets)


@gc_paused()
def check_pairs(
    forwarding: Forwarding, sources: Mapping[int, list[TrafficSource]], targets: Mapping[int, list[DestinationGroup]]
) -> Reachability:
    """Checks each source against each destination of its address family. Sources that are powered off are skipped."""
    dead = set(forwarding.conditions.powered_off)
    groups = []
    for family in sources:
        alike: dict[Header, list[TrafficSource]] = {}
        by_tenant: dict[str | None, list[DestinationGroup]] = {}
        for target in targets[family]:
            by_tenant.setdefault(target.tenant, []).append(target)
        for source in sources[family]:
            if source.node not in dead:
                alike.setdefault(source.header, []).append(source)
        groups += [
            _check_sources(forwarding, family, group, by_tenant.get(header.tenant, []))
            for header, group in alike.items()
        ]
    undelivered = (traffic for each in groups for traffic in each.undelivered)
    visited = {key: hops for each in groups for key, hops in each.visited.items()}
    in_order = tuple(sorted(undelivered, key=lambda each: each.classes))
    proofs = {key: proof for each in groups for key, proof in each.proofs.items()}
    return Reachability(sum(each.pairs for each in groups), in_order, visited, proofs)


def _check_sources(
    forwarding: Forwarding, family: int, sources: list[TrafficSource], targets: list[DestinationGroup]
) -> Reachability:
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
    origins = {source: forwarding.origin(source.node, source.vrf) for source in sources}
    proof = Proof(forwarding, family, classes, sources[0].header, origins.values())
    unproven = 0
    for source, bits in wanted.items():
        unproven |= bits & ~proof.proven[origins[source]]
    visited = {(sources[0].header, family): tuple(proof.proven)}
    kept = dict.fromkeys(visited if forwarding.plan.keeps_proofs and proof.names_ports else (), proof)
    return Reachability(pairs, tuple(_undelivered(origins, targets, proof, unproven)), visited, kept)


def _undelivered(
    origins: dict[TrafficSource, Hop], targets: list[DestinationGroup], proof: Proof, unproven: int
) -> Iterator[Undelivered]:
    target_of = {number: target for target in targets for number in target.classes} if unproven else {}
    for flow, classes in proof.flows(unproven):
        by_owners: dict[tuple[Owner, ...], list[int]] = {}
        for number in classes:
            by_owners.setdefault(target_of[number].owners, []).append(number)
        for owners, numbers in by_owners.items():
            skipped = target_of[numbers[0]].skipped
            sending = [each for each in origins.items() if each[0].name not in skipped]
            found = zip(sending, flow.from_each([origin for _, origin in sending]), strict=True)
            results = {source: dispositions for (source, _), dispositions in found if dispositions is not ALL_DELIVERED}
            yield Undelivered(tuple(numbers), owners, results)


_STATES_KEPT = 16
_ROUTES_KEPT = 1_500_000
_TRACES_KEPT = 256


class DataPlane:
    """A forwarding model with its cached results. It is shared, so never change any part of it."""

    def __init__(self, forwarding: Forwarding) -> None:
        self.forwarding = forwarding
        self.trace = lru_cache(_TRACES_KEPT)(forwarding.trace)

    @cached_property
    def reachability(self) -> Reachability:
        return check_reachability(self.forwarding)

    @property
    def size(self) -> int:
        """The most routes that its nodes could hold."""
        return len(self.forwarding.fibs) * len(self.forwarding.plan.tree)


# States cannot be hashed, so they are searched for, the latest first.
_recent: list[tuple[object, DataPlane]] = []
_lock = Lock()


def data_plane(intent: Intent, snapshot: Snapshot, endpoints: Sequence[Endpoint]) -> DataPlane:
    """The data plane of a snapshot. Equal snapshots that were seen recently share one object.

    A step's state is needed to plan its probes, to judge it, and at one end of two timelines. Every restoration also
    returns to the baseline's state.
    """
    kernels = [(name, node.kernel) for name, node in snapshot.nodes.items()]
    state = snapshot.conditions, kernels, intent, tuple(endpoints)
    with _lock:
        place = next((place for place, (known, _) in enumerate(_recent) if known == state), None)
        found = DataPlane(Forwarding.of(intent, snapshot, endpoints)) if place is None else _recent.pop(place)[1]
        _recent.insert(0, (state, found))
        while len(_recent) > _STATES_KEPT or sum(each.size for _, each in _recent) > _ROUTES_KEPT:
            _recent.pop()
    return found
