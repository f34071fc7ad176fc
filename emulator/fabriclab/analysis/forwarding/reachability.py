"""Every source against every intended destination: all that is not wholly delivered."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...model.collector import collector_paused
from .address_plan import Owner, Source
from .forwarding import Forwarding
from .moves import ALL_DELIVERED, Fate, Stop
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
