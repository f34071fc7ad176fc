"""Every source against every intended destination: all that is not wholly delivered."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...model.collector import collector_paused
from .address_plan import Owner, Source
from .forwarding import Forwarding
from .moves import ALL_DELIVERED, Fate
from .proof import Proof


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


@collector_paused()
def survey(forwarding: Forwarding) -> Reachability:
    """A source that is powered off sends nothing, and is left out."""
    dead = set(forwarding.conditions.powered_off)
    surveys = []
    for family, sources in forwarding.plan.sources.items():
        alike: dict[frozenset[str], list[Source]] = {}
        for source in sources:
            if source.node not in dead:
                alike.setdefault(source.selectors, []).append(source)
        surveys += [_survey(forwarding, family, group) for group in alike.values()]
    shortfalls = (shortfall for each in surveys for shortfall in each.shortfalls)
    return Reachability(sum(each.pairs for each in surveys), tuple(sorted(shortfalls, key=lambda each: each.classes)))


def _survey(forwarding: Forwarding, family: int, sources: list[Source]) -> Reachability:
    classes: list[int] = []
    excused = {source.name: 0 for source in sources}
    for claim, numbers in forwarding.plan.destinations[family].items():
        for name in forwarding.plan.excused(claim.owners) & excused.keys():
            excused[name] |= ((1 << len(numbers)) - 1) << len(classes)
        classes += numbers
    wanted = {source: ((1 << len(classes)) - 1) & ~excused[source.name] for source in sources}
    pairs = sum(bits.bit_count() for bits in wanted.values())
    if not pairs:
        return Reachability(0, ())
    origins = {source: forwarding.origin(source.node) for source in sources}
    proof = Proof(forwarding, family, classes, sources[0].selectors, origins.values())
    unproven = 0
    for source, bits in wanted.items():
        unproven |= bits & ~proof.proven[origins[source]]
    return Reachability(pairs, tuple(_shortfalls(forwarding, sources, proof, unproven)))


def _shortfalls(forwarding: Forwarding, sources: list[Source], proof: Proof, unproven: int) -> Iterator[Shortfall]:
    origins = [(source, forwarding.origin(source.node)) for source in sources]
    for flow, classes in proof.flows(unproven):
        by_owners: dict[tuple[Owner, ...], list[int]] = {}
        for number in classes:
            if claim := forwarding.plan.claims[number]:
                by_owners.setdefault(claim.owners, []).append(number)
        for owners, numbers in by_owners.items():
            excused = forwarding.plan.excused(owners)
            fates = {
                source: fate
                for source, origin in origins
                if source.name not in excused and (fate := flow.fate(origin)) is not ALL_DELIVERED
            }
            yield Shortfall(tuple(numbers), owners, fates)
