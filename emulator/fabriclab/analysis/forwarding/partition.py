"""Tells whether faults have left any path that routing may use. If not, lost traffic is no fault of routing.

A path goes up the tiers, crosses at most one link between equals, and comes down. It may cross one backup
link in each region, and may go down and up again once inside the detour group that holds its destination.
It never returns to its own region. Servers carry no transit, and a link without tiers is free to cross.
A path that has left the fabric by a tenant's port does not return, and a host uses only its ports in the tenant.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ...model.fabric import NodeKind, Port
from ...model.intent import Intent
from ...model.kernel import vrf_of
from ...model.recording import Snapshot
from ..cabling import Cabling
from ..endpoints import default_intent
from ..intent.addresses import ports_under
from ..intent.devices import is_bridge, is_stretched
from .plan import Owner
from .prefixes import Address, Network, parse_interface

_ROUTING_DAEMONS = ("zebra", "bgpd", "ospfd", "ospf6d", "isisd", "ripd", "ripngd")


class PathState(NamedTuple):
    """A node on a path, and what the path has already done that limits where it may go next."""

    node: str
    descending: bool = False
    backup_used: bool = False
    detour: int | None = None
    outside: bool = False


class _Link(NamedTuple):
    node: str
    """The one at its far end."""
    long_haul: bool
    backup: bool
    leaves: bool
    """It leaves the fabric by a tenant's port."""
    enters: bool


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
        self._tenancy = default_intent(intent, baseline).tenancy
        self._neighbors = {node: self._working_links(node) for node in self._fabric.nodes}
        self._reached = cache(self._spread)
        self._closed = cache(self._closed_to)
        self._stranded = cache(self._stranded_in)
        self.carries_transit = cache(self._carries_transit)

    def cut_off(self, owners: Iterable[Owner]) -> set[str]:
        """The source nodes that have no path to any of these owners."""
        reached = 0
        for owner in owners:
            at, senders = self._reached(self._closed(owner.tenant)), 0
            if owner.announced_to is None or owner.node in owner.announced_to:
                senders = at[owner.node]
            elif (owner.node, "exabgp") not in self._crashed:
                for router in owner.announced_to & {each.node for each in self._neighbors[owner.node]}:
                    senders |= at[router]
            reached |= senders & ~self._without_gateway(owner)
        return {node for node, bit in self._bits.items() if not reached & bit}

    def works(self, port: Port) -> bool:
        """Whether routing can use the link that leaves by this port."""
        far = self._cabling.peer_of[port]
        return self._cabling.works(port) and far.node not in self._out and not self._always_down(port)

    def unplugged(self, node: str, address: Address, vrf: str = "") -> bool:
        """Whether a node has an address, or its subnet, only on links that a fault has cut."""
        if (state := self._baseline.nodes.get(node)) is None:
            return False
        kernel = state.kernel
        holders = [
            [] if is_stretched(kernel, each.name) else ports_under(node, each.name, state, self._fabric)
            for each in (kernel.members.get(vrf, ()) if vrf else kernel.interfaces.values())
            if any(address in parse_interface(text).network for text in each.addresses)
            if vrf_of(kernel.interfaces, each.name) == vrf
        ]
        return bool(holders) and all(ports and not any(map(self._cabling.works, ports)) for ports in holders)

    def _closed_to(self, tenant: str) -> frozenset[Port]:
        """The ports that a tenant cannot use: a host's in its other tenants; for the underlay, all tenants' own."""
        edge, closed = self._tenancy.edge, set()
        for name, own in self._tenancy.attachments.items():
            if len(own) > 1 and (inside := [each for each in own if tenant in each.tenants]):
                state = self._baseline.nodes[name]
                used = {port for each in inside for port in ports_under(name, each.interface, state, self._fabric)}
                closed |= {*self._fabric.ports_of[name]} - used if used else set()
        closed.update(port for port in edge if not tenant and self._fabric.peer_of[port] in edge)
        return frozenset(closed | {self._fabric.peer_of[port] for port in closed})

    def _without_gateway(self, owner: Owner) -> int:
        """The sources that a lost gateway, which may be on another leaf, keeps from an owner in another subnet."""
        if not (stranded := self._stranded(owner.tenant)):
            return 0
        subnets = self._subnets(owner.node, owner.tenant)
        names = self._bits if owner.node in stranded else stranded
        return sum(self._bits[name] for name in names if subnets.isdisjoint(self._subnets(name, owner.tenant)))

    def _stranded_in(self, tenant: str) -> set[str]:
        """The hosts that have gateways, and a path to none."""
        at, gateways = self._reached(self._closed(tenant)), defaultdict[str, set[str]](set)
        for name in self._tenancy.attachments.keys() & self._bits.keys():
            for each in self._tenancy.attachments[name]:
                gateways[name] |= self._tenancy.routers_of(each) if tenant in each.tenants else set()
        return {name for name, own in gateways.items() if own and not any(at[each] & self._bits[name] for each in own)}

    def _subnets(self, host: str, tenant: str) -> set[Network]:
        own = (each for each in self._tenancy.attachments.get(host, ()) if tenant in each.tenants)
        return {address.network for each in own for address in each.addresses}

    def _spread(self, closed: frozenset[Port]) -> dict[str, int]:
        """For each node, a bit for each source that can get there."""
        neighbors = self._neighbors | {port.node: self._working_links(port.node, closed) for port in closed}
        at = defaultdict(int, {PathState(node): bit for node, bit in self._bits.items()})
        queue = deque(position for position in at if position.node not in self._out)
        waiting = set(queue)
        while queue:
            position = queue.popleft()
            waiting.remove(position)
            senders = (
                at[position] if self.carries_transit(position.node) else at[position] & self._bits.get(position.node, 0)
            )
            for following, barred in self._next_states(position, neighbors[position.node]) if senders else ():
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
        return self._next_states(position, self._neighbors[position.node])

    def _next_states(self, position: PathState, links: set[_Link]) -> Iterator[tuple[PathState, int]]:
        here = self._fabric.nodes[position.node]
        for node, long_haul, backup, leaves, enters in links:
            there, outside = self._fabric.nodes[node], position.outside or leaves
            if position.outside and enters:
                continue
            if position.detour is not None and there.tier and node not in self._detours[position.detour]:
                continue
            barred = self._regions[there.region] if long_haul and there.region not in (None, here.region) else 0
            backup_used = position.backup_used and not long_haul
            if backup:
                if not position.backup_used:
                    yield PathState(node, position.descending, True, position.detour, outside), barred
            elif here.tier is None or there.tier is None or (there.tier > here.tier and not position.descending):
                yield PathState(node, position.descending, backup_used, position.detour, outside), barred
            elif there.tier < here.tier or not position.descending:
                yield PathState(node, True, backup_used, position.detour, outside), barred
            elif there.tier > here.tier and position.detour is None:
                for number, group in enumerate(self._detours):
                    if position.node in group and node in group:
                        yield PathState(node, True, backup_used, number, outside), barred

    def _carries_transit(self, name: str) -> bool:
        node = self._fabric.nodes[name]
        if node.kind is NodeKind.HOST and (state := self._baseline.nodes.get(name)):
            # The members of a bond or a VRF pass nothing to each other.
            kernel = state.kernel
            return any(len(own) > 1 and is_bridge(kernel.interfaces.get(name)) for name, own in kernel.members.items())
        is_router = node.kind is NodeKind.ROUTER and name not in self._tenancy.attachments
        return node.kind is NodeKind.BRIDGE or (is_router and node.tier != 0)

    def _working_links(self, node: str, closed: frozenset[Port] = frozenset()) -> set[_Link]:
        links, edge = set(), self._tenancy.edge
        for port in self._fabric.ports_of[node]:
            far, link = self._cabling.peer_of[port], self._fabric.link_at[port]
            if self.works(port) and not (closed and port in closed):
                border = (port in edge) - (far in edge) if edge else 0
                links.add(_Link(far.node, link.long_haul, link.backup, border > 0, border < 0))
        return links

    def _always_down(self, port: Port) -> bool:
        """Whether a port was already down at the baseline. A port that a later config shuts down excuses no loss."""
        return _is_down(self._snapshot, port) and _is_down(self._baseline, port)


def _is_down(snapshot: Snapshot, port: Port) -> bool:
    state = snapshot.nodes.get(port.node)
    interface = state.kernel.interfaces.get(port.interface) if state else None
    return interface is not None and not (interface.up and interface.carrier)
