"""What happened between two snapshots: how long routing took to converge, and who lost traffic meanwhile.

`loss_timeline` replays the step's events to find each period of loss. Traffic that is also lost before or after the
step does not count, because convergence did not cause that loss.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

from ..common.forks import in_shares
from ..model.fabric import Fabric
from ..model.intent import Endpoint, Intent
from ..model.kernel import HopGroup, Interface
from ..model.recording import (
    HARMLESS_WAIT_SHARE,
    InterfaceEvent,
    RouteEvent,
    Snapshot,
    Transition,
)
from ..model.result import Convergence, Loss
from .bystanders import Exposure, Fault, RouteHistory
from .forwarding.flow import ALL_DELIVERED, Decision, Flow, Hop, Reason, lost_share
from .forwarding.forwarding import Forwarding
from .forwarding.header import Header
from .forwarding.plan import ReachabilityPlan, TrafficSource
from .forwarding.reachability import DataPlane, Reachability, data_plane
from .replay import AnyOrderReplay, FibUpdate, Replay

_NOISE = 1e-12
_DECISIONS_A_WORKER = 10_000

_TrafficKey = tuple[int, Header]
"""The number of an address class, and the senders' header."""


@dataclass(frozen=True)
class Timeline:
    losses: tuple[Loss, ...]
    unknown: tuple[str, ...]
    """Why some traffic could not be followed at some time."""


class _LossState(NamedTuple):
    share: float
    looped: bool
    nodes: tuple[str, ...]


class _LossPeriod(NamedTuple):
    start: int
    end: int
    loss_state: _LossState
    bystander: bool = False
    doubtful: bool = False


_Hurt = tuple[_LossPeriod, int, list[str]]
"""A period of loss, with an address class and the names of the sources."""


class _LiveFlow(Flow):
    """A flow that is updated in place. It recomputes only the dispositions that depend on a changed decision."""

    def __init__(self, decide: Callable[[Hop], Decision]) -> None:
        super().__init__(decide)
        self._hops: dict[str, list[Hop]] = defaultdict(list)
        self._senders: dict[Hop, set[Hop]] = defaultdict(set)

    def decision(self, hop: Hop) -> Decision:
        if hop not in self._decisions:
            self._hops[hop.node].append(hop)
            self._adopt(hop, self._decide(hop))
        return self._decisions[hop]

    def refresh(self, nodes: Iterable[str]) -> list[Hop]:
        """Recomputes the decisions at some nodes, and returns the hops whose dispositions are now out of date."""
        changed = []
        for hop in [hop for node in nodes for hop in self._hops.get(node, ())]:
            old, new = self._decisions[hop], self._decide(hop)
            if new is not old and (new.onward != old.onward or new.ends != old.ends):
                for target in old.onward:
                    self._senders[target].discard(hop)
                self._adopt(hop, new)
                if not self._still_delivers(hop, old, new):
                    changed.append(hop)
        forgotten = []
        while changed:
            hop = changed.pop()
            if self._dispositions.pop(hop, None) is not None:
                forgotten.append(hop)
                changed += self._senders[hop]
        return forgotten

    def _still_delivers(self, hop: Hop, old: Decision, new: Decision) -> bool:
        """Most changes only move traffic between good paths, and then nothing upstream needs recomputing."""
        if self._dispositions.get(hop) is not ALL_DELIVERED or not new.ends.keys() <= ALL_DELIVERED.keys():
            return False
        added = [target for target in new.targets if target not in old.onward]
        if any(self.dispositions(target) is not ALL_DELIVERED for target in added):
            return False
        return not added or self._upstream(hop).isdisjoint(added)

    def _upstream(self, hop: Hop) -> set[Hop]:
        found, ring = {hop}, {hop}
        while ring := set().union(*(self._senders[each] for each in ring)) - found:
            found |= ring
        return found

    def _adopt(self, hop: Hop, decision: Decision) -> None:
        self._decisions[hop] = decision
        for target in decision.onward:
            self._senders[target].add(hop)


class _LossTracker:
    """Tracks the periods of loss from some sources to one address class."""

    def __init__(
        self, replay: Replay, target: _TrafficKey, sources: list[TrafficSource], settled_loss: dict[str, float]
    ) -> None:
        self.target = target
        self._flow = _LiveFlow(partial(replay.decide, number=target[0], header=target[1]))
        self._settled_loss = settled_loss
        self._sources: dict[Hop, list[str]] = defaultdict(list)
        for source in sources:
            # Skip traffic that is all lost anyway. BGP's path hunting for a dead node makes it costly to follow.
            if settled_loss.get(source.node, 0.0) < 1 - _NOISE:
                self._sources[replay.origin(source.node, source.vrf)].append(source.name)
        self._begun = False
        self._open: dict[Hop, tuple[int, _LossState]] = {}
        self._periods: dict[Hop, list[_LossPeriod]] = defaultdict(list)
        self.unknown: set[str] = set()

    def update(self, time: int, nodes: set[str]) -> None:
        stale = self._flow.refresh(nodes) if self._begun else list(self._sources)
        self._begun = True
        for hop in stale:
            if hop in self._sources:
                self._note(time, hop, self._loss_state(hop))

    def close(self, time: int) -> Iterator[tuple[Hop, list[str], list[_LossPeriod]]]:
        """Where each traffic that was lost starts, the names of its sources, and its periods in order of time."""
        for hop in list(self._open):
            self._note(time, hop, None)
        return ((hop, self._sources[hop], periods) for hop, periods in self._periods.items())

    def _note(self, time: int, hop: Hop, loss_state: _LossState | None) -> None:
        start, current = self._open.get(hop, (time, None))
        if loss_state == current:
            return
        if current:
            self._periods[hop].append(_LossPeriod(start, time, current))
            del self._open[hop]
        if loss_state:
            self._open[hop] = time, loss_state

    def _loss_state(self, hop: Hop) -> _LossState | None:
        dispositions = self._flow.dispositions(hop)
        if dispositions is ALL_DELIVERED:
            return None
        self.unknown.update(disposition.detail for disposition in dispositions if disposition.reason is Reason.UNKNOWN)
        excess = lost_share(dispositions) - self._settled_loss.get(hop.node, 0.0)
        if excess < _NOISE:
            return None
        nodes = {
            node
            for disposition in dispositions
            if disposition.lost
            for node in disposition.cycle or (disposition.node,)
        }
        return _LossState(
            round(excess, 12), any(disposition.cycle for disposition in dispositions), tuple(sorted(nodes))
        )


class _Bystanders:
    """Tells the losses of bystanders from those of the traffic that the fault hit."""

    def __init__(self, before: Forwarding, transition: Transition, history: RouteHistory) -> None:
        self._before, self._history = before, history
        self._fault = Fault.of(before.fabric, before.conditions, transition)
        # What is lost before any router has reacted crossed the fault. That spares most traffic the walk.
        reacted = any(event.time <= transition.started for event in transition.events if isinstance(event, RouteEvent))
        self._struck_at = transition.started if self._fault and not reacted else None
        self._exposure = lru_cache(1)(self._exposure_of)

    def marked(self, target: _TrafficKey, start: Hop, periods: list[_LossPeriod]) -> list[_LossPeriod]:
        if periods[0].start == self._struck_at or self.is_hit(target, start):
            return periods
        marked = []
        for spell in _spells(periods):
            doubtful = not self._history.is_certain(target[0], spell[0].start, spell[-1].end)
            marked += [period._replace(bystander=True, doubtful=doubtful) for period in spell]
        return marked

    def is_hit(self, target: _TrafficKey, start: Hop) -> bool:
        return bool(self._fault) and self._exposure(target).touches(start)

    def _exposure_of(self, target: _TrafficKey) -> Exposure:
        ports = self._fault.for_class(self._before.fabric, self._before.plan.tree, target[0])
        return Exposure(self._before.flow(*target), self._fault.nodes, ports)


def _spells(periods: list[_LossPeriod]) -> list[list[_LossPeriod]]:
    """Groups the periods that follow each other without a break."""
    spells: list[list[_LossPeriod]] = []
    for period in periods:
        if not spells or spells[-1][-1].end < period.start:
            spells.append([])
        spells[-1].append(period)
    return spells


def loss_timeline(
    intent: Intent,
    endpoints: Sequence[Endpoint],
    before: Snapshot,
    transition: Transition,
    after: Snapshot,
    earlier: Fabric | None = None,
    *,
    any_order: bool = False,
) -> Timeline:
    """`earlier` is the fabric before the step, if the step has changed its nodes or links.

    With `any_order`, it has what bystanders may have lost, in any order of route changes that the stamps allow.
    """
    if not transition.events:
        return Timeline((), ())
    first = last = intent
    if earlier:
        fabric, every = intent.fabric, earlier.nodes | intent.fabric.nodes
        before, after = (
            _with_absent(before, every.keys() - earlier.nodes),
            _with_absent(after, every.keys() - fabric.nodes),
        )
        # A cable that has made way for another counts as pulled from the start.
        pulled = (link for link in earlier.links if fabric.link_at.keys().isdisjoint(link.ports))
        cablings = earlier.links, fabric.links, (*fabric.links, *pulled)
        first, last, intent = (replace(intent, fabric=Fabric(every, links)) for links in cablings)
    new_replay = partial(AnyOrderReplay if any_order else Replay, intent, endpoints, before, transition, after)
    unused = [replay := new_replay()]
    ends = [_data_plane(*each, replay.plan) for each in ((first, before), (last, after))]
    settled_loss = _settled_losses(each.reachability for each in ends)
    dead = {*before.conditions.powered_off, *after.conditions.powered_off}
    history = RouteHistory(intent.fabric, transition, replay.plan.tree)
    bystanders = _Bystanders(ends[0].forwarding, transition, history)

    def follow(traffic: Sequence[tuple[_TrafficKey, list[TrafficSource]]]) -> tuple[list[_Hurt], set[str]]:
        own = unused.pop() if unused else new_replay()
        trackers: dict[int, list[_LossTracker]] = defaultdict(list)
        for target, sources in traffic:
            if any_order:
                sources = [each for each in sources if not bystanders.is_hit(target, own.origin(each.node, each.vrf))]
            trackers[target[0]].append(_LossTracker(own, target, sources, settled_loss[target]))
        for change in own.advance():
            for number, nodes in _touched(own, change, trackers).items():
                for tracker in trackers[number]:
                    tracker.update(change.time, nodes)
        every = [tracker for each in trackers.values() for tracker in each]
        found = [
            (period, tracker.target[0], names)
            for tracker in every
            for start, names, periods in tracker.close(transition.ended)
            for period in (periods if any_order else bystanders.marked(tracker.target, start, periods))
        ]
        return found, {why for tracker in every for why in tracker.unknown}

    least = max(1, _DECISIONS_A_WORKER // len(intent.fabric.nodes))
    shares = in_shares(follow, list(_intended(replay, dead)), least)
    hurt: dict[_LossPeriod, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for period, number, names in (each for found, _ in shares for each in found):
        hurt[period][number] += names
    losses = (loss for period in sorted(hurt) for loss in _losses(replay, history, transition, period, hurt[period]))
    return Timeline(tuple(losses), tuple(sorted({why for _, unknown in shares for why in unknown})))


def _with_absent(snapshot: Snapshot, nodes: Iterable[str]) -> Snapshot:
    conditions = snapshot.conditions
    return replace(snapshot, conditions=replace(conditions, powered_off=(*conditions.powered_off, *sorted(nodes))))


def _data_plane(intent: Intent, snapshot: Snapshot, plan: ReachabilityPlan) -> DataPlane:
    """The snapshot's data plane in the address classes of `plan`. The cached one is used if they match."""
    own = data_plane(intent, snapshot, plan.endpoints)
    return own if own.forwarding.plan.same_as(plan) else DataPlane(Forwarding(intent.fabric, snapshot, plan))


def _settled_losses(ends: Iterable[Reachability]) -> dict[_TrafficKey, dict[str, float]]:
    """The largest share that each source node loses in any of these settled states."""
    lost: dict[_TrafficKey, dict[str, float]] = defaultdict(dict)
    for traffic in (traffic for reachability in ends for traffic in reachability.undelivered):
        for source, dispositions in traffic.by_source.items():
            for number in traffic.classes:
                shares = lost[number, source.header]
                shares[source.node] = max(shares.get(source.node, 0.0), lost_share(dispositions))
    return lost


def _intended(replay: Replay, dead: set[str]) -> Iterator[tuple[_TrafficKey, list[TrafficSource]]]:
    for claims in replay.plan.destinations.values():
        for claim, classes in claims.items():
            alike: dict[Header, list[TrafficSource]] = defaultdict(list)
            for source in replay.plan.senders(claim):
                if source.node not in dead:
                    alike[source.header].append(source)
            yield from (((number, header), sources) for number in classes for header, sources in alike.items())


def _touched(replay: Replay, change: FibUpdate, watched: dict[int, list[_LossTracker]]) -> dict[int, set[str]]:
    """For each watched address class, the nodes whose decision may have changed."""
    touched = {number: set(change.nodes) for number in watched} if change.nodes else {}
    for node, prefix in change.routes:
        for number in replay.plan.tree.within(prefix):
            if number in watched:
                touched.setdefault(number, set()).add(node)
    return touched


def _losses(
    replay: Replay, history: RouteHistory, transition: Transition, period: _LossPeriod, hurt: dict[int, list[str]]
) -> Iterator[Loss]:
    """Groups the losses by set of sources, so that each listed source did lose traffic to each listed destination."""
    destinations: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number, names in sorted(hurt.items()):
        destinations[tuple(sorted(set(names)))].append(number)
    start, end, (share, looped, nodes), bystander, doubtful = period
    start_ms, end_ms = ((time - transition.started) / 1e6 for time in (start, end))
    for sources, numbers in destinations.items():
        prefixes = tuple(str(replay.plan.tree.networks[number]) for number in numbers)
        changes = tuple(history.around(numbers[0], nodes, start, end)) if bystander or looped else ()
        yield Loss(sources, prefixes, start_ms, end_ms, share, looped, nodes, bystander, doubtful, changes)


_NOT_DAEMONS = ("kernel", "boot", "ra", "redirect")
# Routers that react at once wait a little for each other on any machine.
_HARMLESS_WAIT_MS = 50


def measure(before: Snapshot, transition: Transition, losses: tuple[Loss, ...]) -> Convergence:
    changes = list(_route_changes(before, transition))
    times = [(event.time - transition.started) / 1e6 for event, _ in changes]
    convergence_ms = max(times, default=0.0)
    starved = transition.waited_ms > max(_HARMLESS_WAIT_MS, HARMLESS_WAIT_SHARE * convergence_ms)
    return Convergence(
        convergence_ms=convergence_ms,
        detection_ms=next((time for time, (_, by_daemon) in zip(times, changes, strict=True) if by_daemon), None),
        loss_ms=time_losing(losses),
        lateness_ms=transition.lateness_ms,
        updates=transition.updates_sent,
        routers=len({event.node for event, _ in changes}),
        routes=len({(event.node, event.table, event.prefix) for event, _ in changes}),
        losses=losses,
        starved_ms=transition.waited_ms if starved else 0.0,
        bystander_loss_ms=time_losing(loss for loss in losses if loss.harms_bystanders),
        micro_loop_ms=time_losing(loss for loss in losses if loss.looped and not loss.doubtful),
        unavoidable_loss_ms=time_losing(loss for loss in losses if not (loss.bystander or loss.looped)),
    )


def time_losing(losses: Iterable[Loss]) -> float:
    """The total time during which any traffic was being lost."""
    total = covered = 0.0
    for loss in sorted(losses, key=lambda loss: loss.start_ms):
        total += max(0.0, loss.end_ms - max(loss.start_ms, covered))
        covered = max(covered, loss.end_ms)
    return total


def _route_changes(before: Snapshot, transition: Transition) -> Iterator[tuple[RouteEvent, bool]]:
    """Each event since the start that changed something, and whether a routing daemon made it."""
    tables: dict[tuple[str, int], dict[str, tuple[HopGroup, ...]]] = {}
    interfaces = {name: dict(node.kernel.interfaces) for name, node in before.nodes.items()}
    for event in sorted(transition.events, key=lambda event: (event.time, isinstance(event, RouteEvent))):
        if isinstance(event, InterfaceEvent):
            interfaces.setdefault(event.node, {})[event.interface.name] = event.interface
        elif isinstance(event, RouteEvent):
            if (event.node, event.table) not in tables:
                tables[event.node, event.table] = _table_routes(before, event.node, event.table)
            routes = tables[event.node, event.table]
            old, routes[event.prefix] = routes.get(event.prefix, ()), event.groups
            if old != event.groups and event.time >= transition.started:
                yield event, _by_daemon(old, event.groups, interfaces.get(event.node, {}))


def _table_routes(snapshot: Snapshot, node: str, number: int) -> dict[str, tuple[HopGroup, ...]]:
    routes: dict[str, tuple[HopGroup, ...]] = {}
    if node in snapshot.nodes and (table := snapshot.nodes[node].kernel.tables.get(number)):
        for prefix, group in table.routes():
            routes[prefix] = (*routes.get(prefix, ()), group)
    return routes


def _by_daemon(old: tuple[HopGroup, ...], new: tuple[HopGroup, ...], interfaces: dict[str, Interface]) -> bool:
    """Whether a daemon made the change. The kernel itself marks next hops dead, and drops routes on shut interfaces."""

    def installed(groups: tuple[HopGroup, ...]) -> list[object]:
        return [
            (group.type, group.metric, [(hop.interface, hop.gateway, hop.weight) for hop in group.hops])
            for group in groups
            if group.protocol not in _NOT_DAEMONS
            and not (group.hops and all(is_shut(hop.interface) for hop in group.hops))
        ]

    def is_shut(name: str) -> bool:
        return name in interfaces and not interfaces[name].up

    return installed(old) != installed(new)
