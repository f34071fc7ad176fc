"""Who lost what share of their traffic to where, at each moment of a transition.

Only loss beyond what a pair suffers before the step or after it counts: the rest is not convergence's doing.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ...model.intent import Endpoint, Intent
from ...model.recording import Snapshot, Transition
from ...model.result import Loss
from ..forwarding.address_plan import AddressPlan, Source
from ..forwarding.flow import Flow
from ..forwarding.forwarding import Forwarding
from ..forwarding.moves import ALL_DELIVERED, Move, Reason, Stop, lost_share
from ..forwarding.reachability import Reachability, survey
from ..forwarding.surveyed import surveyed
from .replay import Change, Replay

_NOISE = 1e-12

_Target = tuple[int, frozenset[str]]
"""A class of addresses, and the rules' source prefixes that hold the senders."""


@dataclass(frozen=True)
class Timeline:
    losses: tuple[Loss, ...]
    unknown: tuple[str, ...]
    """Why some traffic could not be followed at some time."""


class _Symptom(NamedTuple):
    share: float
    looped: bool
    nodes: tuple[str, ...]


class _Spell(NamedTuple):
    start: int
    end: int
    symptom: _Symptom


class _LiveFlow(Flow):
    """A flow that forgets only the fates which depend on a changed move."""

    def __init__(self, decide: Callable[[Stop], Move]) -> None:
        super().__init__(decide)
        self._stops: dict[str, list[Stop]] = defaultdict(list)
        self._senders: dict[Stop, set[Stop]] = defaultdict(set)

    def move(self, stop: Stop) -> Move:
        if stop not in self._moves:
            self._stops[stop.node].append(stop)
            self._adopt(stop, self._decide(stop))
        return self._moves[stop]

    def refresh(self, nodes: Iterable[str]) -> list[Stop]:
        """Decide anew at some nodes, and give the stops whose fates are forgotten."""
        changed = []
        for stop in [stop for node in nodes for stop in self._stops.get(node, ())]:
            old, new = self._moves[stop], self._decide(stop)
            if new is not old and (new.onward != old.onward or new.ends != old.ends):
                for target in old.onward:
                    self._senders[target].discard(stop)
                self._adopt(stop, new)
                if not self._still_delivers(stop, old, new):
                    changed.append(stop)
        forgotten = []
        while changed:
            stop = changed.pop()
            if self._fates.pop(stop, None) is not None:
                forgotten.append(stop)
                changed += self._senders[stop]
        return forgotten

    def _still_delivers(self, stop: Stop, old: Move, new: Move) -> bool:
        """Most changes only shift traffic among good paths, and then nothing upstream needs another look."""
        if self._fates.get(stop) is not ALL_DELIVERED or not new.ends.keys() <= ALL_DELIVERED.keys():
            return False
        added = [target for target in new.targets if target not in old.onward]
        if any(self.fate(target) is not ALL_DELIVERED for target in added):
            return False
        return not added or self._upstream(stop).isdisjoint(added)

    def _upstream(self, stop: Stop) -> set[Stop]:
        found, ring = {stop}, {stop}
        while ring := set().union(*(self._senders[each] for each in ring)) - found:
            found |= ring
        return found

    def _adopt(self, stop: Stop, move: Move) -> None:
        self._moves[stop] = move
        for target in move.onward:
            self._senders[target].add(stop)


class _Watch:
    """The sources' traffic to one class, through the transition."""

    def __init__(self, replay: Replay, target: _Target, sources: list[Source], anyway: dict[str, float]) -> None:
        self._flow = _LiveFlow(partial(replay.move, number=target[0], selectors=target[1]))
        self._anyway = anyway
        self._sources: dict[Stop, list[str]] = defaultdict(list)
        for source in sources:
            # Following traffic that is all lost anyway would be costly too: BGP's hunt for a dead node makes loops.
            if anyway.get(source.node, 0.0) < 1 - _NOISE:
                self._sources[replay.origin(source.node)].append(source.name)
        self._begun = False
        self._open: dict[Stop, tuple[int, _Symptom]] = {}
        self.spells: dict[_Spell, list[str]] = defaultdict(list)
        self.unknown: set[str] = set()

    def update(self, time: int, nodes: set[str]) -> None:
        stale = self._flow.refresh(nodes) if self._begun else list(self._sources)
        self._begun = True
        for stop in stale:
            if stop in self._sources:
                self._note(time, stop, self._symptom(stop))

    def close(self, time: int) -> None:
        for stop in list(self._open):
            self._note(time, stop, None)

    def _note(self, time: int, stop: Stop, symptom: _Symptom | None) -> None:
        start, current = self._open.get(stop, (time, None))
        if symptom == current:
            return
        if current:
            self.spells[_Spell(start, time, current)] += self._sources[stop]
            del self._open[stop]
        if symptom:
            self._open[stop] = time, symptom

    def _symptom(self, stop: Stop) -> _Symptom | None:
        fate = self._flow.fate(stop)
        if fate is ALL_DELIVERED:
            return None
        self.unknown.update(outcome.detail for outcome in fate if outcome.reason is Reason.UNKNOWN)
        excess = lost_share(fate) - self._anyway.get(stop.node, 0.0)
        if excess < _NOISE:
            return None
        nodes = {node for outcome in fate if outcome.lost for node in outcome.cycle or (outcome.node,)}
        return _Symptom(round(excess, 12), any(outcome.cycle for outcome in fate), tuple(sorted(nodes)))


def timeline(
    intent: Intent, endpoints: Sequence[Endpoint], before: Snapshot, transition: Transition, after: Snapshot
) -> Timeline:
    if not transition.events:
        return Timeline((), ())
    replay = Replay(intent, endpoints, before, transition, after)
    anyway = _lost_anyway(_reachability(intent, snapshot, replay.plan) for snapshot in (before, after))
    dead = {*before.conditions.powered_off, *after.conditions.powered_off}
    watches: dict[int, list[_Watch]] = defaultdict(list)
    for target, sources in _intended(replay, dead):
        watches[target[0]].append(_Watch(replay, target, sources, anyway[target]))
    for change in replay.advance():
        for number, nodes in _touched(replay, change, watches).items():
            for watch in watches[number]:
                watch.update(change.time, nodes)
    spells: dict[_Spell, dict[int, list[str]]] = defaultdict(dict)
    for number, each in watches.items():
        for watch in each:
            watch.close(transition.ended)
            for spell, names in watch.spells.items():
                spells[spell].setdefault(number, []).extend(names)
    unknown = {why for each in watches.values() for watch in each for why in watch.unknown}
    losses = (loss for spell in sorted(spells) for loss in _losses(replay, transition.started, spell, spells[spell]))
    return Timeline(tuple(losses), tuple(sorted(unknown)))


def _reachability(intent: Intent, snapshot: Snapshot, plan: AddressPlan) -> Reachability:
    """In the classes of this plan, which mostly are the snapshot's own."""
    own = surveyed(intent, snapshot, plan.endpoints)
    return own.reachability if own.forwarding.plan.same_as(plan) else survey(Forwarding(intent.fabric, snapshot, plan))


def _lost_anyway(ends: Iterable[Reachability]) -> dict[_Target, dict[str, float]]:
    """The most that each source's node loses in any of these states."""
    lost: dict[_Target, dict[str, float]] = defaultdict(dict)
    for shortfall in (shortfall for reachability in ends for shortfall in reachability.shortfalls):
        for source, fate in shortfall.fates.items():
            for number in shortfall.classes:
                shares = lost[number, source.selectors]
                shares[source.node] = max(shares.get(source.node, 0.0), lost_share(fate))
    return lost


def _intended(replay: Replay, dead: set[str]) -> Iterator[tuple[_Target, list[Source]]]:
    for family, claims in replay.plan.destinations.items():
        for claim, classes in claims.items():
            excused = replay.plan.excused(claim.owners)
            alike: dict[frozenset[str], list[Source]] = defaultdict(list)
            for source in replay.plan.sources[family]:
                if source.name not in excused and source.node not in dead:
                    alike[source.selectors].append(source)
            yield from (((number, selectors), sources) for number in classes for selectors, sources in alike.items())


def _touched(replay: Replay, change: Change, watched: dict[int, list[_Watch]]) -> dict[int, set[str]]:
    """For each watched class, the nodes that may now treat it otherwise."""
    touched = {number: set(change.nodes) for number in watched} if change.nodes else {}
    for node, prefix in change.routes:
        for number in replay.plan.tree.within(prefix):
            if number in watched:
                touched.setdefault(number, set()).add(node)
    return touched


def _losses(replay: Replay, started: int, spell: _Spell, hurt: dict[int, list[str]]) -> Iterator[Loss]:
    """One for each set of sources, so that every source of a loss did lose traffic to every destination."""
    destinations: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for number, names in sorted(hurt.items()):
        destinations[tuple(sorted(set(names)))].append(str(replay.plan.tree.networks[number]))
    for sources, prefixes in destinations.items():
        yield Loss(sources, tuple(prefixes), (spell.start - started) / 1e6, (spell.end - started) / 1e6, *spell.symptom)
