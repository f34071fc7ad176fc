"""Bystanders: which traffic a step's fault did not touch, whether its loss is certain, and what caused it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from operator import attrgetter

from ..model.fabric import Fabric, Port
from ..model.recording import Conditions, ConditionsEvent, RouteEvent, Transition
from ..model.result import RouteChange
from .cabling import Cabling
from .forwarding.fib import DISCARD_TYPES
from .forwarding.flow import Branch, Flow, Hop
from .forwarding.prefixes import Network, PrefixTree, parse_network
from .replay import earliest

# zebra hands both halves of a replacement to the kernel at once.
_ONE_BATCH_NS = 1_000_000

_Announced = tuple[str, str, str | None]
"""An announcement's injector, prefix and router."""


@dataclass(frozen=True)
class Fault:
    """What failed at any time during a step. In a repair, a drain or an applied change, nothing does."""

    nodes: frozenset[str]
    ports: frozenset[Port]
    """Both ends of each failed link, and of each link of a failed node."""
    withdrawn: frozenset[_Announced]
    kept: frozenset[_Announced]
    """The announcements that stood throughout."""

    @staticmethod
    def of(fabric: Fabric, before: Conditions, transition: Transition) -> "Fault":
        nodes: set[str] = set()
        ports: set[Port] = set()
        withdrawn: set[_Announced] = set()
        states = (event.conditions for event in transition.events if isinstance(event, ConditionsEvent))
        for old, new in pairwise((before, *states)):
            nodes |= {*new.powered_off} - {*old.powered_off}
            nodes |= {node for node, _ in {*new.crashed} - {*old.crashed}}
            # To bring zebra back, the other daemons are killed. To undo a swap, both cables are pulled.
            nodes |= {node for node, daemon in {*old.crashed} - {*new.crashed} if daemon == "zebra"}
            ports |= {port for cable in {*old.rewired} ^ {*new.rewired} for port in cable}
            ports |= {*new.down} - {*old.down}
            ports |= {drop.port for drop in {*new.drops} - {*old.drops}}
            withdrawn |= _announced(old) - _announced(new)
        ports |= {port for node in nodes for port in fabric.ports_of[node]}
        peer_of = Cabling(fabric, before).peer_of
        ports |= {peer_of[port] for port in ports}
        return Fault(
            frozenset(nodes), frozenset(ports), frozenset(withdrawn), frozenset(_announced(before) - withdrawn)
        )

    def __bool__(self) -> bool:
        return bool(self.nodes or self.ports or self.withdrawn)

    def for_class(self, fabric: Fabric, tree: PrefixTree, number: int) -> frozenset[Port]:
        """The ports that failed for one class of addresses.

        A withdrawal fails the injector's link for its prefix, but not for a longer one that is still announced there.
        """
        lost = _longest(self.withdrawn, fabric, tree.networks[number])
        kept = _longest(self.kept, fabric, tree.networks[number]) if lost else {}
        return (
            self.ports | {port for port, length in lost.items() if length >= kept.get(port, 0)} if lost else self.ports
        )


def _longest(announced: Iterable[_Announced], fabric: Fabric, network: Network) -> dict[Port, int]:
    """For each router's port to an injector, the length of the longest of these prefixes that covers the network."""
    lengths: dict[Port, int] = {}
    for injector, text, router in announced:
        prefix = parse_network(text)
        if prefix.prefixlen <= network.prefixlen and network.network_address in prefix:
            for port in (fabric.peer_of[each] for each in fabric.ports_of[injector]):
                if router in (None, port.node):
                    lengths[port] = max(lengths.get(port, 0), prefix.prefixlen)
    return lengths


def _announced(conditions: Conditions) -> set[_Announced]:
    return {(each.injector, each.prefix, each.to) for each in conditions.announcements}


class Exposure:
    """Which hops sent any of their traffic for one class of addresses through what failed."""

    def __init__(self, before: Flow, nodes: frozenset[str], ports: frozenset[Port]) -> None:
        self._flow, self._nodes, self._ports = before, nodes, ports
        self._known: dict[Hop, bool] = {}

    def touches(self, start: Hop) -> bool:
        if start not in self._known:
            for component in self._flow.components(start, self._known):
                self._known |= dict.fromkeys(component, any(map(self._leads_there, component)))
        return self._known[start]

    def _leads_there(self, hop: Hop) -> bool:
        decision = self._flow.decision(hop)
        if hop.node in self._nodes or any(map(self._known.get, decision.targets)):
            return True
        return any(map(self._crosses, decision.branches))

    def _crosses(self, branch: Branch) -> bool:
        ports = (port for port, _ in branch.crossed()) if branch.passage else branch.ports
        return branch.share > 0 and not self._ports.isdisjoint(ports)


class RouteHistory:
    """A step's route events, for questions about one class of addresses at a time."""

    def __init__(self, fabric: Fabric, transition: Transition, tree: PrefixTree) -> None:
        self._fabric, self._transition, self._tree = fabric, transition, tree
        self._earliest = partial(earliest, transition)

    def is_certain(self, number: int, start: int, end: int) -> bool:
        """Whether a loss between two stamps happened, whichever way round the events of different routers were.

        One router's events are in their true order. Those of two routers are only if their stamps are far enough apart.
        """
        if self._earliest(end) >= start or (start, end) in self._replacements:
            return True
        nodes, events = set(), self._events
        for index in range(bisect_left(events, self._earliest(start), key=attrgetter("time")), len(events)):
            if self._earliest(events[index].time) > end:
                break
            if self._covers(events[index], number):
                nodes.add(events[index].node)
        return len(nodes) == 1 and {start, end} <= {event.time for event in self._by_node[nodes.pop()]}

    def around(self, number: int, nodes: Sequence[str], start: int, end: int) -> Iterator[RouteChange]:
        """At each node of a loss, the last change that led to it, and the first one from its end on."""
        for node in nodes:
            own = [event for event in self._by_node.get(node, ()) if self._covers(event, number)]
            begun, ended = (
                bisect_right(own, start, key=attrgetter("time")),
                bisect_left(own, end, key=attrgetter("time")),
            )
            for event in (*own[:begun][-1:], *own[ended:][:1]):
                time_ms = (event.time - self._transition.started) / 1e6
                is_replacement = (event.time, end) in self._replacements
                yield RouteChange(node, event.prefix, time_ms, self._next_hops(event), is_replacement)

    def _next_hops(self, event: RouteEvent) -> tuple[str, ...]:
        if event.groups and event.groups[0].type in DISCARD_TYPES:
            return (event.groups[0].type,)
        ports = (Port(event.node, hop.interface) for group in event.groups[:1] for hop in group.hops if not hop.dead)
        peers = self._fabric.peer_of
        return tuple(dict.fromkeys(peers[port].node if port in peers else port.interface for port in ports))

    def _covers(self, event: RouteEvent, number: int) -> bool:
        return number in self._tree.within(self._tree.number_of[event.prefix])

    @cached_property
    def _events(self) -> list[RouteEvent]:
        events = (event for event in self._transition.events if isinstance(event, RouteEvent))
        return sorted(events, key=attrgetter("time"))

    @cached_property
    def _by_node(self) -> dict[str, list[RouteEvent]]:
        by_node = defaultdict(list)
        for event in self._events:
            by_node[event.node].append(event)
        return dict(by_node)

    @cached_property
    def _replacements(self) -> set[tuple[int, int]]:
        """The stamps between which zebra had deleted an IPv6 route only to add it again, as it does by default."""
        return {
            (gone.time, back.time)
            for events in self._by_node.values()
            for gone, back in pairwise(events)
            if ":" in gone.prefix and not gone.groups and (gone.table, gone.prefix) == (back.table, back.prefix)
            if self._earliest(back.time) - gone.time < _ONE_BATCH_NS
        }
