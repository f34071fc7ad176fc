"""Tells whether faults have left any path that routing may use. If not, lost traffic is no fault of routing.

A path goes up the tiers, crosses at most one link between equals, and comes down. It may cross one backup
link in each region, and may go down and up again once inside the detour group that holds its destination.
It never returns to its own region. Servers carry no transit, and a link without tiers is free to cross.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...model.fabric import NodeKind, Port
from ...model.intent import Intent
from ...model.recording import Snapshot
from ..cabling import Cabling
from ..intent.addresses import ports_under
from .plan import Owner
from .prefixes import Address, parse_interface

_ROUTING_DAEMONS = ("zebra", "bgpd", "ospfd", "ospf6d", "isisd", "ripd", "ripngd")


class PathState(NamedTuple):
    """A node on a path, and what the path has already done that limits where it may go next."""

    node: str
    descending: bool = False
    backup_used: bool = False
    detour: int | None = None


class Connectivity:
    def __init__(self, intent: Intent, snapshot: Snapshot, baseline: Snapshot, sources: Iterable[str]) -> None:
        self._fabric, self._snapshot, self._baseline = intent.fabric, snapshot, baseline
        self._cabling = Cabling(intent.fabric, snapshot.conditions)
        self._detours = [set(group) for group in intent.detours]
        self._crashed = set(snapshot.conditions.crashed)
        self._out = {
            *snapshot.conditions.powered_off,
            *(n for n, daemon in self._crashed if daemon in _ROUTING_DAEMONS),
        }
        self._bits = {node: 1 << position for position, node in enumerate(dict.fromkeys(sources))}
        self._regions: dict[str | None, int] = defaultdict(int)
        for node, bit in self._bits.items():
            self._regions[self._fabric.nodes[node].region] |= bit
        self._neighbors = {node: self._working_links(node) for node in self._fabric.nodes}
        self._reached = self._spread()

    def cut_off(self, owners: Iterable[Owner]) -> set[str]:
        """The source nodes that have no path to any of these owners."""
        reached = 0
        for owner in owners:
            if owner.announced_to is None or owner.node in owner.announced_to:
                reached |= self._reached[owner.node]
            elif (owner.node, "exabgp") not in self._crashed:
                for router in owner.announced_to & {node for node, _, _ in self._neighbors[owner.node]}:
                    reached |= self._reached[router]
        return {node for node, bit in self._bits.items() if not reached & bit}

    def works(self, port: Port) -> bool:
        """Whether routing can use the link that leaves by this port."""
        far = self._cabling.peer_of[port]
        return self._cabling.works(port) and far.node not in self._out and not self._always_down(port)

    def unplugged(self, node: str, address: Address) -> bool:
        """Whether a node has an address, or its subnet, only on links that a fault has cut."""
        state = self._baseline.nodes.get(node)
        holders = [
            ports_under(node, name, state, self._fabric)
            for name, interface in (state.kernel.interfaces.items() if state else ())
            if state and any(address in parse_interface(text).network for text in interface.addresses)
        ]
        return bool(holders) and all(ports and not any(map(self._cabling.works, ports)) for ports in holders)

    def _spread(self) -> dict[str, int]:
        """For each node, a bit for each source that can get there."""
        at = defaultdict(int, {PathState(node): bit for node, bit in self._bits.items()})
        queue = deque(position for position in at if position.node not in self._out)
        waiting = set(queue)
        while queue:
            position = queue.popleft()
            waiting.remove(position)
            senders = (
                at[position] if self.carries_transit(position.node) else at[position] & self._bits.get(position.node, 0)
            )
            for following, barred in self.next_states(position) if senders else ():
                if senders & ~barred & ~at[following]:
                    at[following] |= senders & ~barred
                    if following not in waiting:
                        waiting.add(following)
                        queue.append(following)
        reached: dict[str, int] = defaultdict(int)
        for position, senders in at.items():
            reached[position.node] |= senders
        return reached

    def next_states(self, position: PathState) -> Iterator[tuple[PathState, int]]:
        """The states that a path may enter next, each with a bit for every source that may not enter it."""
        here = self._fabric.nodes[position.node]
        for node, long_haul, backup in self._neighbors[position.node]:
            there = self._fabric.nodes[node]
            if position.detour is not None and there.tier and node not in self._detours[position.detour]:
                continue
            barred = self._regions[there.region] if long_haul and there.region not in (None, here.region) else 0
            backup_used = position.backup_used and not long_haul
            if backup:
                if not position.backup_used:
                    yield PathState(node, position.descending, True, position.detour), barred
            elif here.tier is None or there.tier is None or (there.tier > here.tier and not position.descending):
                yield PathState(node, position.descending, backup_used, position.detour), barred
            elif there.tier < here.tier or not position.descending:
                yield PathState(node, True, backup_used, position.detour), barred
            elif there.tier > here.tier and position.detour is None:
                for number, group in enumerate(self._detours):
                    if position.node in group and node in group:
                        yield PathState(node, True, backup_used, number), barred

    def carries_transit(self, name: str) -> bool:
        node = self._fabric.nodes[name]
        if node.kind is NodeKind.HOST and (state := self._baseline.nodes.get(name)):
            return sum(interface.master is not None for interface in state.kernel.interfaces.values()) > 1
        return node.kind is NodeKind.BRIDGE or (node.kind is NodeKind.ROUTER and node.tier != 0)

    def _working_links(self, node: str) -> set[tuple[str, bool, bool]]:
        """Each neighbour, and whether the link to it is long-haul, and a backup."""
        links = set()
        for port in self._fabric.ports_of[node]:
            far, link = self._cabling.peer_of[port], self._fabric.link_at[port]
            if self.works(port):
                links.add((far.node, link.long_haul, link.backup))
        return links

    def _always_down(self, port: Port) -> bool:
        """Whether a port was already down at the baseline. A port that a later config shuts down excuses no loss."""
        return _is_down(self._snapshot, port) and _is_down(self._baseline, port)


def _is_down(snapshot: Snapshot, port: Port) -> bool:
    state = snapshot.nodes.get(port.node)
    interface = state.kernel.interfaces.get(port.interface) if state else None
    return interface is not None and not (interface.up and interface.carrier)
