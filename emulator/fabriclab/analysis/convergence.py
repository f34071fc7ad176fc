"""What happened between two snapshots: how long routing took to converge, and who lost traffic meanwhile.

`Replay` applies the recorded route and interface events to the forwarding model, one instant at a time. `loss_timeline`
uses it to find each period of loss. Traffic that is also lost before or after the step does not count, because
convergence did not cause that loss.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from ..model.fabric import Fabric, Port
from ..model.intent import Endpoint, Intent
from ..model.kernel import HopGroup, Interface, KernelState
from ..model.recording import (
    HARMLESS_WAIT_SHARE,
    Conditions,
    ConditionsEvent,
    Event,
    FdbEvent,
    InterfaceEvent,
    NodeState,
    RouteEvent,
    Snapshot,
    Transition,
)
from ..model.result import Convergence, Loss
from .forwarding.devices import Devices
from .forwarding.fib import Fib
from .forwarding.flow import ALL_DELIVERED, Decision, Flow, Hop, Reason, lost_share
from .forwarding.forwarding import Forwarding
from .forwarding.header import Header
from .forwarding.plan import ReachabilityPlan, TrafficSource, interface_prefixes
from .forwarding.prefixes import parse_address
from .forwarding.reachability import Reachability, check_reachability, data_plane


@dataclass
class FibUpdate:
    """The nodes and prefixes whose forwarding may have changed at one instant."""

    time: int
    nodes: set[str] = field(default_factory=set)
    """Nodes whose forwarding may have changed for any address."""
    routes: set[tuple[str, int]] = field(default_factory=set)
    """Pairs of a node and the number of a prefix whose route changed there."""


class Replay(Forwarding):
    """A forwarding model that starts at the earlier snapshot. Address owners are taken from both snapshots."""

    def __init__(
        self, intent: Intent, endpoints: Sequence[Endpoint], before: Snapshot, transition: Transition, after: Snapshot
    ) -> None:
        self._transition = transition
        self._blank = {
            name: replace(node.kernel, interfaces={}, tables={}, bridge_fdb=(), vxlan_fdb=(), evpn_neighbors=())
            for name, node in (before.nodes | after.nodes).items()
        }
        starting = {name: NodeState(self._blank[name]) for name in before.conditions.powered_off if name in self._blank}
        plan = ReachabilityPlan(intent, endpoints, [before, after], _prefixes_in(transition.events))
        super().__init__(intent.fabric, replace(before, nodes=starting | before.nodes), plan)

    def advance(self) -> Iterator[FibUpdate]:
        """Applies the events one instant at a time, yielding after each. Earlier events count as at the start."""
        started = self._transition.started
        events = sorted(self._transition.events, key=lambda event: event.time)
        # Only traffic that has been followed once shows which routes its tunnels depend on.
        unfollowed = {name for name, devices in self.devices.items() if devices.stacking.vxlans}
        for time, together in groupby(events, key=lambda event: max(event.time, started)):
            change, unfollowed = FibUpdate(time, unfollowed), set()
            for event in together:
                self._apply(event, change)
            if self.neighbors.far_reaching and (change.nodes or self._reroutes_tunnels(change)):
                change.nodes |= self.neighbors.far_reaching
                self.forget_tunnels()
            for node in change.nodes:
                self.forget_neighbors(node)
            yield change

    def _reroutes_tunnels(self, change: FibUpdate) -> bool:
        tree = self.plan.tree
        ends = [tree.class_of(parse_address(address)) for address in self.underlay.addresses]
        return any(end in tree.within(prefix) for prefix in {prefix for _, prefix in change.routes} for end in ends)

    def _apply(self, event: Event, change: FibUpdate) -> None:
        if isinstance(event, ConditionsEvent):
            self._set_conditions(event.conditions, change)
        elif event.node not in self.fibs:
            return
        elif isinstance(event, InterfaceEvent):
            self._set_interface(event, change)
        elif isinstance(event, FdbEvent):
            self.devices[event.node].set_entry(event)
            change.nodes.add(event.node)
        else:
            self.fibs[event.node].replace(event.table, event.prefix, event.groups)
            change.routes.add((event.node, self.plan.tree.number_of[event.prefix]))
            if event.node in self.filtering and ":" not in event.prefix:  # rp_filter uses it for sources too.
                change.nodes.add(event.node)

    def _set_interface(self, event: InterfaceEvent, change: FibUpdate) -> None:
        interfaces, name = self.interfaces[event.node], event.interface.name
        port, old = Port(event.node, name), interfaces.get(name)
        # A node answers ARP for its IPv4 addresses on all of its ports.
        addresses = {*(old.addresses if old else ()), *event.interface.addresses}
        alone = port in self.fabric.link_at and all(":" in address for address in addresses)
        ports = [port] if alone else self.fabric.ports_of[event.node]
        change.nodes |= {event.node, *self._near(ports)}
        self.devices[event.node].set_interface(event.interface, event.mac, event.removed)
        if event.interface.table is not None:
            self.fibs[event.node].add_vrf(name, event.interface.table)
        change.nodes |= self._near(ports)

    def _set_conditions(self, new: Conditions, change: FibUpdate) -> None:
        old = self.conditions
        switched = set(old.powered_off) ^ set(new.powered_off)
        ports = {
            *(set(old.down) ^ set(new.down)),
            *(drop.port for drop in set(old.drops) ^ set(new.drops)),
            *(port for cable in set(old.rewired) ^ set(new.rewired) for port in cable),
            *(port for node in switched for port in self.fabric.ports_of[node]),
        }
        change.nodes |= switched | self._near(ports)
        for node in switched & set(new.powered_off) & self.fibs.keys():
            self._erase(node, self._blank[node])
        self.set_conditions(new)
        change.nodes |= self._near(ports)

    def _erase(self, node: str, blank: KernelState) -> None:
        self.forget_neighbors(node)
        self.fibs[node], self.devices[node] = Fib(self.plan.tree, blank), Devices(node, blank)
        self.interfaces[node] = self.devices[node].interfaces

    def _near(self, ports: Iterable[Port]) -> set[str]:
        return {node for port in ports for node in self.layer2.nodes_near(port)}


def _prefixes_in(events: Sequence[Event]) -> set[str]:
    interfaces = (event.interface for event in events if isinstance(event, InterfaceEvent))
    return {*(event.prefix for event in events if isinstance(event, RouteEvent)), *interface_prefixes(interfaces)}


_NOISE = 1e-12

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
        self._flow = _LiveFlow(partial(replay.decide, number=target[0], header=target[1]))
        self._settled_loss = settled_loss
        self._sources: dict[Hop, list[str]] = defaultdict(list)
        for source in sources:
            # Skip traffic that is all lost anyway. BGP's path hunting for a dead node makes it costly to follow.
            if settled_loss.get(source.node, 0.0) < 1 - _NOISE:
                self._sources[replay.origin(source.node, source.vrf)].append(source.name)
        self._begun = False
        self._open: dict[Hop, tuple[int, _LossState]] = {}
        self.periods: dict[_LossPeriod, list[str]] = defaultdict(list)
        self.unknown: set[str] = set()

    def update(self, time: int, nodes: set[str]) -> None:
        stale = self._flow.refresh(nodes) if self._begun else list(self._sources)
        self._begun = True
        for hop in stale:
            if hop in self._sources:
                self._note(time, hop, self._loss_state(hop))

    def close(self, time: int) -> None:
        for hop in list(self._open):
            self._note(time, hop, None)

    def _note(self, time: int, hop: Hop, loss_state: _LossState | None) -> None:
        start, current = self._open.get(hop, (time, None))
        if loss_state == current:
            return
        if current:
            self.periods[_LossPeriod(start, time, current)] += self._sources[hop]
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


def loss_timeline(
    intent: Intent,
    endpoints: Sequence[Endpoint],
    before: Snapshot,
    transition: Transition,
    after: Snapshot,
    earlier: Fabric | None = None,
) -> Timeline:
    """`earlier` is the fabric before the step, if the step has changed its nodes or links."""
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
    replay = Replay(intent, endpoints, before, transition, after)
    settled_loss = _settled_losses(_reachability(*each, replay.plan) for each in ((first, before), (last, after)))
    dead = {*before.conditions.powered_off, *after.conditions.powered_off}
    trackers: dict[int, list[_LossTracker]] = defaultdict(list)
    for target, sources in _intended(replay, dead):
        trackers[target[0]].append(_LossTracker(replay, target, sources, settled_loss[target]))
    for change in replay.advance():
        for number, nodes in _touched(replay, change, trackers).items():
            for tracker in trackers[number]:
                tracker.update(change.time, nodes)
    periods: dict[_LossPeriod, dict[int, list[str]]] = defaultdict(dict)
    for number, each in trackers.items():
        for tracker in each:
            tracker.close(transition.ended)
            for period, names in tracker.periods.items():
                periods[period].setdefault(number, []).extend(names)
    unknown = {why for each in trackers.values() for tracker in each for why in tracker.unknown}
    losses = (
        loss for period in sorted(periods) for loss in _losses(replay, transition.started, period, periods[period])
    )
    return Timeline(tuple(losses), tuple(sorted(unknown)))


def _with_absent(snapshot: Snapshot, nodes: Iterable[str]) -> Snapshot:
    conditions = snapshot.conditions
    return replace(snapshot, conditions=replace(conditions, powered_off=(*conditions.powered_off, *sorted(nodes))))


def _reachability(intent: Intent, snapshot: Snapshot, plan: ReachabilityPlan) -> Reachability:
    """The snapshot's reachability in the address classes of `plan`. The cached result is used if they match."""
    own = data_plane(intent, snapshot, plan.endpoints)
    return (
        own.reachability
        if own.forwarding.plan.same_as(plan)
        else check_reachability(Forwarding(intent.fabric, snapshot, plan))
    )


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


def _losses(replay: Replay, started: int, period: _LossPeriod, hurt: dict[int, list[str]]) -> Iterator[Loss]:
    """Groups the losses by set of sources, so that each listed source did lose traffic to each listed destination."""
    destinations: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for number, names in sorted(hurt.items()):
        destinations[tuple(sorted(set(names)))].append(str(replay.plan.tree.networks[number]))
    for sources, prefixes in destinations.items():
        yield Loss(
            sources, tuple(prefixes), (period.start - started) / 1e6, (period.end - started) / 1e6, *period.loss_state
        )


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
