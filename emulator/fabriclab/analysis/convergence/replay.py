"""The forwarding model, moved through a transition's events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from ...model.fabric import Port
from ...model.intent import Endpoint, Intent
from ...model.kernel import KernelState
from ...model.recording import (
    Conditions,
    ConditionsEvent,
    Event,
    InterfaceEvent,
    NodeState,
    RouteEvent,
    Snapshot,
    Transition,
)
from ..forwarding.address_plan import AddressPlan, interface_prefixes
from ..forwarding.fib import Fib
from ..forwarding.forwarding import Forwarding
from ..forwarding.wiring import Wiring


@dataclass
class Change:
    """Where the model may now decide otherwise than a moment ago."""

    time: int
    nodes: set[str] = field(default_factory=set)
    """For any address."""
    routes: set[tuple[str, int]] = field(default_factory=set)
    """Nodes, each for the addresses in one prefix."""


class Replay(Forwarding):
    """Starts as the earlier snapshot. An address belongs to its owners in either snapshot."""

    def __init__(
        self, intent: Intent, endpoints: Sequence[Endpoint], before: Snapshot, transition: Transition, after: Snapshot
    ) -> None:
        self._transition = transition
        self._blank = {
            name: replace(node.kernel, interfaces={}, tables={}) for name, node in (before.nodes | after.nodes).items()
        }
        starting = {name: NodeState(self._blank[name]) for name in before.conditions.powered_off if name in self._blank}
        plan = AddressPlan(intent, endpoints, [before, after], _prefixes_in(transition.events))
        super().__init__(intent.fabric, replace(before, nodes=starting | before.nodes), plan)

    def advance(self) -> Iterator[Change]:
        """Apply the events of each instant together, and stop after each. Earlier ones count as at the start."""
        started = self._transition.started
        events = sorted(self._transition.events, key=lambda event: event.time)
        for time, together in groupby(events, key=lambda event: max(event.time, started)):
            change = Change(time)
            for event in together:
                self._apply(event, change)
            for node in change.nodes:
                self.forget_neighbors(node)
            yield change

    def _apply(self, event: Event, change: Change) -> None:
        if isinstance(event, ConditionsEvent):
            self._set_conditions(event.conditions, change)
        elif event.node not in self.fibs:
            return
        elif isinstance(event, InterfaceEvent):
            self._set_interface(event, change)
        else:
            self.fibs[event.node].replace(event.table, event.prefix, event.groups)
            change.routes.add((event.node, self.plan.tree.number_of[event.prefix]))
            if event.node in self.filtering and ":" not in event.prefix:  # It is also the way back to some sources.
                change.nodes.add(event.node)

    def _set_interface(self, event: InterfaceEvent, change: Change) -> None:
        interfaces, name = self.interfaces[event.node], event.interface.name
        port, old = Port(event.node, name), interfaces.get(name)
        # A node answers ARP for its IPv4 addresses on all of its ports.
        addresses = {*(old.addresses if old else ()), *event.interface.addresses}
        alone = port in self.fabric.link_at and all(":" in address for address in addresses)
        ports = [port] if alone else self.fabric.ports_of[event.node]
        change.nodes |= {event.node, *self._near(ports)}
        if event.removed:
            interfaces.pop(name, None)
        else:
            interfaces[name] = event.interface
        change.nodes |= self._near(ports)

    def _set_conditions(self, new: Conditions, change: Change) -> None:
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
        self.conditions, self.wiring = new, Wiring(self.fabric, new, self.interfaces, self.unmodelled)
        change.nodes |= self._near(ports)

    def _erase(self, node: str, blank: KernelState) -> None:
        self.forget_neighbors(node)
        self.fibs[node], self.interfaces[node] = Fib(self.plan.tree, blank), {}

    def _near(self, ports: Iterable[Port]) -> set[str]:
        return {node for port in ports for node in self.wiring.nodes_near(port)}


def _prefixes_in(events: Sequence[Event]) -> set[str]:
    interfaces = (event.interface for event in events if isinstance(event, InterfaceEvent))
    return {*(event.prefix for event in events if isinstance(event, RouteEvent)), *interface_prefixes(interfaces)}
