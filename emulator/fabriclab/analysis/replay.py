"""Applying a step's recorded route and interface events to the forwarding model, one instant at a time."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ..common.text import listed
from ..model.fabric import Port
from ..model.intent import Endpoint, Intent
from ..model.kernel import KernelState
from ..model.recording import (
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
from .forwarding.devices import Devices
from .forwarding.fib import Fib, Slot
from .forwarding.flow import Decision, Hop
from .forwarding.forwarding import Forwarding
from .forwarding.header import Header
from .forwarding.plan import ReachabilityPlan, interface_prefixes
from .forwarding.prefixes import parse_address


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
        # Only traffic that has been followed once shows which routes its tunnels depend on.
        unfollowed = {name for name, devices in self.devices.items() if devices.stacking.vxlans}
        for time, together in groupby(self._schedule(), key=lambda each: max(each[0], started)):
            change, unfollowed = FibUpdate(time, unfollowed), set()
            for _, event in together:
                self._apply(event, change)
            if self.neighbors.far_reaching and (change.nodes or self._reroutes_tunnels(change)):
                change.nodes |= self.neighbors.far_reaching
                self.forget_tunnels()
            for node in change.nodes:
                self.forget_neighbors(node)
            yield change

    def _schedule(self) -> list[tuple[int, Event]]:
        """When each event is applied, in order."""
        return sorted(((event.time, event) for event in self._transition.events), key=itemgetter(0))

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
            self._set_route(event)
            change.routes.add((event.node, self.plan.tree.number_of[event.prefix]))
            if event.node in self.filtering and ":" not in event.prefix:  # rp_filter uses it for sources too.
                change.nodes.add(event.node)

    def _set_route(self, event: RouteEvent) -> None:
        self.fibs[event.node].replace(event.table, event.prefix, event.groups)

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


class _Replaced(NamedTuple):
    event: RouteEvent
    old: Slot


class AnyOrderReplay(Replay):
    """A replay of every order of route changes that the stamps allow.

    From the earliest time of a change until its stamp, the router may have the old route or the new one, so it sends
    some of the traffic by each. A path visits a router once before it loops, so each loss here is one order's loss.
    """

    @cached_property
    def _open(self) -> dict[str, deque[_Replaced]]:
        """For each router, the changes that may or may not have happened yet."""
        return defaultdict(deque)

    def decide(self, hop: Hop, number: int, header: Header) -> Decision:
        decisions = [super().decide(hop, number, header)]
        covering = [each for each in self._open[hop.node] if number in self.plan.tree.within(each.old.prefix)]
        undone: list[Slot] = []
        for _, together in groupby(reversed(covering), key=lambda each: each.event.time):
            undone += (self.fibs[hop.node].swap(each.old) for each in together)
            decisions.append(super().decide(hop, number, header))
        for slot in reversed(undone):
            self.fibs[hop.node].swap(slot)
        if not undone:
            return decisions[0]
        return Decision(each._replace(share=each.share / len(decisions)) for one in decisions for each in one.branches)

    def _schedule(self) -> list[tuple[int, Event]]:
        """A route event comes twice: when it may have happened, and when it has."""
        stamped = super()._schedule()
        opened = [
            (time if isinstance(event, ConditionsEvent) else earliest(self._transition, time), event)
            for time, event in stamped
        ]
        return sorted((*opened, *(each for each in stamped if isinstance(each[1], RouteEvent))), key=itemgetter(0))

    def _set_route(self, event: RouteEvent) -> None:
        changes = self._open[event.node]
        if changes and changes[0].event is event:
            changes.popleft()
        else:
            changes.append(_Replaced(event, self.fibs[event.node].replace(event.table, event.prefix, event.groups)))

    def _erase(self, node: str, blank: KernelState) -> None:
        super()._erase(node, blank)
        # The old routes went with the old tables.
        self._open[node] = deque(
            each._replace(old=self.fibs[node].replace(each.event.table, each.event.prefix, ()))
            for each in self._open[node]
        )


def earliest(transition: Transition, stamp: int) -> int:
    """The earliest time at which an event with this stamp can have happened."""
    if (index := bisect_left(transition.reads, stamp, key=itemgetter(1))) < len(transition.reads):
        return min(transition.reads[index][0], stamp)
    return stamp - round(transition.lateness_ms * 1e6)


def _prefixes_in(events: Sequence[Event]) -> set[str]:
    interfaces = (event.interface for event in events if isinstance(event, InterfaceEvent))
    return {*(event.prefix for event in events if isinstance(event, RouteEvent)), *interface_prefixes(interfaces)}


def with_changed_settings(before: Snapshot, after: Snapshot) -> str:
    """The nodes whose sysctls, policy rules, firewalls or ARP settings changed, at a moment that is not recorded."""
    kernels = {
        name: (node.kernel, after.nodes[name].kernel) for name, node in before.nodes.items() if name in after.nodes
    }
    return listed(
        name
        for name, (old, new) in kernels.items()
        if (old.rules, old.static_neighbors, old.arp_off) != (new.rules, new.static_neighbors, new.arp_off)
        or old.firewall != new.firewall
        or any(new.sysctls.get(key, value) != value for key, value in old.sysctls.items())
    )
