"""Lists the failures that a sweep tries, and sorts them into classes by symmetry. One member of each class is run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from math import comb

from ....analysis.endpoints import endpoints
from ....analysis.frr.ties import deciding_tie
from ....analysis.targets import target_nodes
from ....model.errors import InputError
from ....model.intent import Endpoint, Intent
from ....model.lab import LabSpec
from ....model.recording import StepRecord
from ....model.scenario import Target
from ..plan import Failure, FailureClass, Narrowing, SweepPlan, Twin
from ..selection import selected
from .facts import (
    FactSet,
    NotUnderstood,
    Renaming,
    Symbol,
    intent_facts,
    node,
    number_facts,
    port,
    route_facts,
    target_symbols,
)
from .nodes import node_facts
from .search import Search


def plan_sweep(lab: LabSpec, baseline: StepRecord, depth: int, symmetry: bool, only: Sequence[str] = ()) -> SweepPlan:
    every = failures(lab.intent, depth, only)
    obstacle = _obstacle(lab, baseline) if symmetry else "it was turned off"
    renamings: list[Renaming] = []
    if obstacle is None:
        try:
            search = Search(_lab_facts(lab, endpoints(lab.intent, baseline.snapshot)))
            renamings += search.renamings(FactSet(route_facts(baseline.snapshot, lab.intent.fabric)))
        except (NotUnderstood, InputError) as error:
            obstacle = str(error)
    return SweepPlan(depth, tuple(_classes(every, renamings, lab.intent)), obstacle, narrowing(lab.intent, only))


def _obstacle(lab: LabSpec, baseline: StepRecord) -> str | None:
    if lab.budget.needs_quiet_machine:
        return "the lab has a budget, and only a failure that is run is measured"
    if baseline.unsettled or baseline.snapshot.unobserved:
        return "the baseline was not seen settled"
    tie = deciding_tie(baseline.snapshot)
    return tie and f"at the baseline, {tie}"


def _lab_facts(lab: LabSpec, served: Sequence[Endpoint]) -> FactSet:
    if setup := lab.topology.setup:
        raise NotUnderstood(f"{setup.script}, the lab's set-up script, is not understood")
    facts = list(intent_facts(lab, served))
    for name, spec in lab.topology.nodes.items():
        facts += node_facts(spec, {end.interface: end for end in lab.intent.fabric.ports_of.get(name, ())})
    symbols = dict.fromkeys(word for fact in facts for word in fact if type(word) is Symbol)
    return FactSet([*facts, *number_facts(symbols)])


def _classes(every: Sequence[Failure], renamings: Sequence[Renaming], intent: Intent) -> Iterator[FailureClass]:
    """Groups the failures into classes. A twin lists its targets in the order that matches the first member's."""
    permutations = _Permutations(renamings, intent)
    left, chosen = set(every), {target for failure in every for target in failure.targets}
    for first in every:
        if first in left:
            left.remove(first)
            found = [Twin(first, {})]
            # In a narrowed sweep, the renamings may lead to a twin only by way of failures that are left out.
            passed: set[Failure] = set()
            for known in found:
                for failure, nodes in permutations.images(known.failure):
                    if failure in left:
                        left.remove(failure)
                    elif chosen.issuperset(failure.targets) or failure in passed or len(passed) >= MAX_FAILURES:
                        continue
                    else:
                        passed.add(failure)
                    found.append(Twin(failure, _composed(known.renamed, nodes)))
            yield FailureClass(first, tuple(twin for twin in found[1:] if twin.failure not in passed))


class _Permutations:
    """What each renaming does to targets and to nodes."""

    def __init__(self, renamings: Sequence[Renaming], intent: Intent) -> None:
        singles = _failure_targets(intent) if renamings else ()
        targets = {target_symbols(target, intent): target for target in singles}
        self._permutations: list[tuple[dict[Target, Target], dict[str, str]]] = []
        self._moving: dict[Target, list[int]] = defaultdict(list)
        for number, renaming in enumerate(renamings):
            images = {
                target: targets[frozenset(renaming.get(symbol, symbol) for symbol in symbols)]
                for symbols, target in targets.items()
                if not renaming.keys().isdisjoint(symbols)
            }
            self._permutations.append(
                (images, {old.name: new.name for old, new in renaming.items() if old.kind == "node"})
            )
            for target in images:
                self._moving[target].append(number)

    def images(self, failure: Failure) -> Iterator[tuple[Failure, dict[str, str]]]:
        for number in dict.fromkeys(number for target in failure.targets for number in self._moving[target]):
            images, nodes = self._permutations[number]
            yield Failure(tuple(images.get(target, target) for target in failure.targets)), nodes


def _composed(first: dict[str, str], then: dict[str, str]) -> dict[str, str]:
    both = then | {old: then.get(new, new) for old, new in first.items()}
    return {old: new for old, new in both.items() if old != new}


MAX_FAILURES = 20_000


def narrowing(intent: Intent, only: Sequence[str]) -> Narrowing | None:
    """None if the patterns leave nothing out."""
    targets = _failure_targets(intent)
    chosen = selected(targets, only, intent)
    return Narrowing(tuple(dict.fromkeys(only)), len(chosen), len(targets)) if len(chosen) < len(targets) else None


def failures(intent: Intent, depth: int, only: Sequence[str] = ()) -> list[Failure]:
    """Every set of up to `depth` targets, except sets in which one target already takes down all of another."""
    targets = selected(_failure_targets(intent), only, intent)
    sizes = range(1, min(depth, len(targets)) + 1)
    total = 0
    for size in sizes:
        if (total := total + comb(len(targets), size)) > MAX_FAILURES:
            advice = f"use --depth {size - 1}" if size > 1 else "sweep a smaller lab of the same shape"
            raise InputError(
                f"{len(targets):,} links, nodes and domains make {total:,} failures at depth {size}, "
                f"and the limit is {MAX_FAILURES:,}; {advice}, or choose fewer with --only"
            )
    down = {target: _taken_down(target, intent) for target in targets} if depth > 1 else {}
    return [
        Failure(chosen)
        for size in sizes
        for chosen in combinations(targets, size)
        if not any(down[one] <= down[other] or down[other] <= down[one] for one, other in combinations(chosen, 2))
    ]


def _failure_targets(intent: Intent) -> list[Target]:
    """Every link, bundle, node and domain, except at stand-ins, which cannot show what a fault would do."""
    links = [link for link in intent.fabric.links if not any(end.node in intent.stand_ins for end in link.ports)]
    members = Counter(tuple(sorted(end.node for end in link.ports)) for link in links)
    return [
        *(Target("link", (str(link.a), str(link.b))) for link in links),
        *(Target("link", ends) for ends, count in members.items() if count > 1),
        *(Target("node", (name,)) for name in intent.fabric.nodes if name not in intent.stand_ins),
        *(Target("domain", (name,)) for name in intent.domains),
    ]


def _taken_down(target: Target, intent: Intent) -> frozenset[Symbol]:
    if target.kind == "link":
        return target_symbols(target, intent)
    names, fabric = target_nodes(target, intent), intent.fabric
    ends = (end for name in names for near in fabric.ports_of[name] for end in fabric.link_at[near].ports)
    return frozenset((*map(node, names), *map(port, ends)))
