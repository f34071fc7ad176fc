"""Finds the traffic that passes from one tenant to another, in either direction and at either layer.

To follow every source to every other tenant's addresses would take a time that is quadratic in the endpoints. So the
search first closes over the places to which a tenant's routes can lead at all, whatever the filters do. It follows
exact flows only for the address classes that may come to another tenant in that way.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from ...model.fabric import Port
from ...model.kernel import MAIN_TABLE, MANAGEMENT_INTERFACE, HopGroup, NextHop, Scope, vrf_of
from ...model.recording import Snapshot
from ..intent.members import Homes, Place
from ..intent.tenancy import Tenancy
from .fib import DISCARD_TYPES, LOCAL_TYPES, is_usable
from .flow import DELIVERED, Disposition, Dispositions, Flow, Reason
from .forwarding import Forwarding
from .header import Header
from .layer2 import SegmentNeighbor
from .plan import Claim, TrafficSource
from .reachability import Reachability, Undelivered

_FURTHER_FLOWS = 4_000
"""How many more flows are followed between tenants that are already known to leak, to say who is affected."""

Classes = int
"""A bit for each address class."""


@dataclass
class Leak:
    """Traffic from one tenant that is delivered in another, or of which that is not known."""

    source: str
    destination: str
    traffic: list[Undelivered] = field(default_factory=list)
    """Each source's header names the destination's tenant, and a service that gets through."""
    complete: bool = True
    """False if the search stopped at some examples."""


class SharedSegment(NamedTuple):
    """The broadcasts of an interface reach another tenant's, so the first can send any frame to the second."""

    source: str
    destination: str
    sender: Port
    receiver: SegmentNeighbor


class _Exits(NamedTuple):
    """What a place may do with each address class."""

    onward: dict[Place, Classes]
    served: dict[str, Classes]
    """By the node's VRFs, what is handed to one of them, or sent out of its interfaces."""
    unclear: Classes
    """What comes to something that is broken or not modelled."""


class TenantTraffic:
    def __init__(self, snapshot: Snapshot, forwarding: Forwarding, proved: Reachability, tenancy: Tenancy) -> None:
        self._snapshot, self._forwarding, self._proved = snapshot, forwarding, proved
        self._plan, self._tree, self._services = forwarding.plan, forwarding.plan.tree, cache(forwarding.every_service)
        self._homes = Homes(self._plan.endpoints, tenancy)
        self.tenants_at = self._homes.tenants_at
        self._owned = {tenant: _bits(self._wanted(tenant)) for tenant in self._plan.tenants}
        self._exits = cache(self._exits_of)
        self._table_exits = cache(self._exits_of_table)
        self._flow: Callable[[int, Header], Flow] = cache(forwarding.flow)
        self._budget = _FURTHER_FLOWS

    @cached_property
    def leaks(self) -> list[Leak]:
        found = []
        for tenant in self._plan.tenants:
            for other, classes in self._reach[tenant][0].items():
                found += [leak] if (leak := self._search(tenant, other, classes)).traffic else []
        return found

    def obstructed(self, tenant: str, others: Iterable[str]) -> Iterator[Undelivered]:
        """Samples of a tenant's traffic to others, among which is any that meets something broken or not modelled."""
        (_, unclear), own, sampled = self._reach[tenant], self._owned[tenant], set()
        for other in others:
            for family in (4, 6):
                theirs = self._owned[other] & ~own & self._family(family)
                if theirs and family not in sampled:
                    sampled.add(family)
                    yield self.followed(self._senders(tenant, other, family), next(_numbers(theirs)), other)
                for place, classes in unclear.items():
                    if classes := classes & theirs:
                        sources = self._senders(tenant, other, family, place)
                        yield self.followed(sources, next(_numbers(classes)), other)

    def followed(self, sources: Iterable[TrafficSource], number: int, tenant: str) -> Undelivered:
        """How the traffic to one of a tenant's classes ends, each time for the service that gets furthest."""
        claim = self._plan.claims_of(tenant)[number]
        return Undelivered((number,), claim.owners, dict(self._furthest(each, number, tenant) for each in sources))

    def is_own(self, source: TrafficSource, number: int, claim: Claim) -> bool:
        """Whether a source is itself in a claim's tenant, or the claim's owners serve its tenant with that address."""
        if claim.tenant == source.header.tenant:
            return False
        if claim.tenant in self.tenants_at(source.node, source.vrf):
            return True
        own = self._plan.claim(number, source.header.tenant)
        return bool(own and _places(claim) <= _places(own))

    @cached_property
    def shared_segments(self) -> list[SharedSegment]:
        found, tenants_on = [], cache(self._tenants_on)
        for sender, own, neighbors, _ in self._segments:
            for each in neighbors:
                if (theirs := tenants_on(Port(each.node, each.interface))) != own and set(own).isdisjoint(theirs):
                    found += [SharedSegment(first, second, sender, each) for first in own for second in theirs]
        return [each for each in found if each.source in self._owned and each.destination in self._owned]

    @property
    def unknown_segments(self) -> list[tuple[tuple[str, ...], Port, Disposition]]:
        """The interfaces whose broadcasts cannot be followed to their end, each with its tenants."""
        return [(own, sender, unknown) for sender, own, _, unknown in self._segments if unknown]

    @cached_property
    def _segments(self) -> list[tuple[Port, tuple[str, ...], list[SegmentNeighbor], Disposition | None]]:
        found = []
        for node in self._snapshot.nodes.keys() - set(self._snapshot.conditions.powered_off):
            for name, interface in self._forwarding.interfaces[node].items():
                port = Port(node, name)
                if interface.table is None and name != "lo" and (own := self._tenants_on(port)):
                    segment = self._forwarding.neighbors.segment(node, name)
                    found.append((port, own, segment.neighbors, segment.unknown))
        return sorted(found, key=lambda each: each[0])

    def _tenants_on(self, port: Port) -> tuple[str, ...]:
        """An interface that has no address is nobody's."""
        interface = self._forwarding.interfaces[port.node].get(port.interface)
        if interface is None or not interface.has_subnet:
            return ()
        return self._homes.tenants_on(port)

    def _wanted(self, tenant: str) -> Iterator[int]:
        claims = self._plan.claims_of(tenant).items()
        return (number for number, claim in claims if claim.intended and self._has_addresses(number))

    @cached_property
    def _has_addresses(self) -> Callable[[int], bool]:
        return cache(lambda number: self._tree.address_in(number) is not None)

    def _senders(self, tenant: str, other: str, family: int, at: Place | None = None) -> list[TrafficSource]:
        """A tenant's sources that have power, and are not in the other tenant too. At a place, its own are enough."""
        local = [each for each in self._plan.sources_at(at.node, family) if each.vrf == at.vrf] if at else []
        sources = [each for each in local if each.header.tenant == tenant] or self._plan.sources_in(tenant, family)
        dead = self._snapshot.conditions.powered_off
        return [each for each in sources if each.node not in dead and other not in self.tenants_at(each.node, each.vrf)]

    def _search(self, tenant: str, other: str, classes: Classes) -> Leak:
        leak, claims, delivers = Leak(tenant, other), self._plan.claims_of(other), False
        senders = {family: self._senders(tenant, other, family) for family in (4, 6)}
        for number in _numbers(classes):
            results: dict[TrafficSource, Dispositions] = {}
            for source in senders[self._tree.families[number]]:
                if self.is_own(source, number, claims[number]):
                    continue
                self._budget -= delivers
                if delivers and self._budget < 0:
                    leak.complete = False
                    break
                probe, shares = self._furthest(source, number, other)
                if any(not end.lost and share for end, share in shares.items()):
                    results[probe], delivers = shares, delivers or shares.get(DELIVERED, 0) > 0
            leak.traffic += [Undelivered((number,), claims[number].owners, results)] if results else []
            if not leak.complete:
                break
        return leak

    def _furthest(self, source: TrafficSource, number: int, tenant: str) -> tuple[TrafficSource, Dispositions]:
        origin, headers = self._forwarding.origin(source.node, source.vrf), self._services(source.header)
        results = {
            header: self._flow(number, header).dispositions(origin)
            for header in (each._replace(tenant=tenant) for each in headers)
        }
        header = max(results, key=lambda each: _progress(results[each])) if len(results) > 1 else next(iter(results))
        return source._replace(header=header), results[header]

    @cached_property
    def _reach(self) -> dict[str, tuple[dict[str, Classes], dict[Place, Classes]]]:
        """For each tenant: the classes of other tenants that it may reach, and those whose way is not clear."""
        found: dict[str, tuple[dict[str, Classes], dict[Place, Classes]]] = {}
        for tenant in self._plan.tenants:
            reached, unclear = found[tenant] = defaultdict(int), defaultdict(int)
            for family in (4, 6):
                self._close(tenant, family, reached, unclear)
        return found

    def _close(self, tenant: str, family: int, reached: dict[str, Classes], unclear: dict[Place, Classes]) -> None:
        everything, sources = self._family(family), self._plan.sources_in(tenant, family)
        inside = self._inside(tenant, family)
        known = tenant if inside is not None else None
        arrived: dict[Place, Classes] = defaultdict(int)
        queue: deque[Place] = deque()

        def touch(place: Place, classes: Classes, unless: Iterable[str] = ()) -> None:
            for other in self.tenants_at(*place):
                if other != tenant and other not in unless and (found := classes & self._owned.get(other, 0)):
                    reached[other] |= found

        def arrive(place: Place, classes: Classes) -> None:
            if classes & ~arrived[place]:
                arrived[place] |= classes
                queue.append(place)

        def leave(place: Place, classes: Classes, fellows: set[str]) -> None:
            """What a node sends into another of its own tenants, which are its `fellows`, is that tenant's traffic."""
            exits = self._exits(place, family, known if tenant in self.tenants_at(*place) else None)
            for target, routed in exits.onward.items():
                if not (fellows and fellows.issuperset(self.tenants_at(*target))):
                    arrive(target, classes & routed)
            for vrf, routed in exits.served.items():
                touch(Place(place.node, vrf), classes & routed, fellows)
            if stuck := classes & exits.unclear:
                unclear[place] |= stuck

        origins = {Place(each.node, each.vrf): None for each in sources}
        for place in origins:
            if fellows := set(self.tenants_at(*place)) - {tenant}:
                leave(place, everything, fellows)
            else:
                arrive(place, everything)
        for place in inside or ():
            arrive(place, self._owned[tenant] & everything)
        done: dict[Place, Classes] = {}
        while queue:
            place = queue.popleft()
            if done.get(place) is not arrived[place]:
                done[place] = arrived[place]
                touch(place, arrived[place])
                leave(place, arrived[place], set())

    def _inside(self, tenant: str, family: int) -> set[Place] | None:
        """The places to which a tenant's own addresses lead, if the proof of reachability shows that all are its own.

        Its routes to those addresses then need no second look. A firewall may hide from the proof where they lead.
        """
        headers = {each.header for each in self._plan.sources_in(tenant, family)}
        visited = [self._proved.visited.get((header, family)) for header in headers]
        places = {Place(hop.node, hop.vrf) for hops in visited for hop in hops or ()}
        nodes = {place.node for place in places}
        firewalls = self._forwarding.firewalls.values()
        routing = (each for each in firewalls if each.node in nodes)
        if None in visited or any(each.filters_frames for each in firewalls):
            return None
        if any(each.has_rules_on("forward") or each.has_rules_on("output") for each in routing):
            return None
        return places if all(tenant in self.tenants_at(*place) for place in places) else None

    def _family(self, family: int) -> Classes:
        return self._subtree(self._tree.number_of["0.0.0.0/0" if family == 4 else "::/0"])

    def _subtree(self, number: int) -> Classes:
        inner = self._tree.within(number)
        return ((1 << len(inner)) - 1) << number

    def _exits_of(self, place: Place, family: int, known: str | None) -> _Exits:
        """`known` is a tenant whose routes to its own addresses stay inside it."""
        (node, vrf), everything = place, self._family(family)
        onward: dict[Place, Classes] = defaultdict(int)
        served: dict[str, Classes] = defaultdict(int)
        if node in self._snapshot.conditions.powered_off:
            return _Exits(onward, served, 0)
        state = self._snapshot.nodes.get(node)
        if state is None or state.kernel.unmodelled_in((Scope.TRAFFIC, Scope.SESSIONS), family):
            return _Exits(onward, served, everything)
        fib, left, unclear = self._forwarding.fibs[node], everything, 0
        if vrf and not (vrf in fib.vrfs and self._forwarding.interfaces[node][vrf].up):
            return _Exits(onward, served, everything)
        for rule, tables in fib.steps_of(family, vrf):
            always = not (rule.source or rule.destination or rule.incoming or rule.inverted)
            if rule.other_selectors or rule.action not in ("lookup", "nop", *DISCARD_TYPES):
                unclear |= left
            elif rule.action in DISCARD_TYPES and always:
                break
            matched = 0
            for table in tables if rule.action == "lookup" else ():
                skipping = known if table == (fib.vrfs[vrf] if vrf else MAIN_TABLE) else None
                exits, covered = self._table_exits(node, table, family, skipping, vrf if skipping is not None else "")
                for target, classes in exits.onward.items():
                    onward[target] |= classes & left
                for name, classes in exits.served.items():
                    served[name] |= classes & left
                unclear, matched = unclear | (exits.unclear & left), matched | covered
            if always:
                left &= ~matched
            if not left:
                break
        return _Exits(onward, served, unclear)

    def _exits_of_table(self, node: str, number: int, family: int, known: str | None, vrf: str) -> tuple[_Exits, int]:
        """A table's exits, and the classes for which it ends the look-up."""
        onward: dict[Place, Classes] = defaultdict(int)
        served: dict[str, Classes] = defaultdict(int)
        kernel = self._snapshot.nodes[node].kernel
        table, number_of = kernel.tables.get(number), self._tree.number_of
        if table is None:
            return _Exits(onward, served, 0), 0
        skipped, interfaces = self._own_prefixes[known] if known is not None else frozenset(), kernel.interfaces
        foreign = {
            name for name in {hop.interface for g in table.groups for hop in g.hops} if vrf_of(interfaces, name) != vrf
        }
        routes: list[tuple[int, HopGroup]] = [
            (number_of[prefix], table.groups[index])
            for prefix, index in zip(table.prefixes, table.group_indexes, strict=True)
            if prefix not in skipped or (foreign and any(hop.interface in foreign for hop in table.groups[index].hops))
        ]
        by_group: dict[HopGroup, Classes] = defaultdict(int)
        longer = covered = 0
        for prefix, group in sorted(routes, key=lambda route: (-route[0], route[1].metric)):
            if self._tree.families[prefix] == family and is_usable(group):
                classes, longer = self._subtree(prefix) & ~longer, longer | self._subtree(prefix)
                if group.type != "throw":
                    by_group[group] |= classes
                    covered |= classes
        unclear = 0
        for group, classes in by_group.items():
            if group.type in DISCARD_TYPES:
                served[next((name for name, own in kernel.vrfs.items() if own == number), "")] |= classes
                continue
            if group.type not in LOCAL_TYPES and (
                group.type != "unicast" or kernel.unmodelled_in((Scope.TRANSIT,), family)
            ):
                unclear |= classes
            for hop in group.hops:
                if group.type in LOCAL_TYPES or not hop.gateway:
                    served[vrf_of(interfaces, hop.interface)] |= classes
                for target in self._targets(node, hop) if group.type == "unicast" and not hop.dead else ():
                    if target is None:
                        unclear |= classes
                    else:
                        onward[target] |= classes
        return _Exits(onward, served, unclear), covered

    @cached_property
    def _own_prefixes(self) -> Mapping[str, frozenset[str]]:
        """The prefixes that each tenant owns whole, in every spelling."""
        texts = defaultdict(list)
        for text, number in self._tree.number_of.items():
            texts[number].append(text)
        return {
            tenant: frozenset(
                text
                for number, claim in self._plan.claims_of(tenant).items()
                if claim.intended and not claim.announced
                for text in texts[number]
            )
            for tenant in self._plan.tenants
        }

    def _targets(self, node: str, hop: NextHop) -> Iterator[Place | None]:
        """The places to which a next hop may lead. None stands for something that is broken or not modelled."""
        forwarding, name = self._forwarding, hop.interface
        if name in forwarding.fibs[node].vrfs:
            yield Place(node, name)
            return
        if name == "lo" or (name == MANAGEMENT_INTERFACE and Port(node, name) not in forwarding.fabric.link_at):
            return
        ends: list[Port | Disposition] = []
        addresses = [hop.gateway]
        if not hop.gateway:
            segment = forwarding.neighbors.segment(node, name)
            ends += (Port(each.node, each.interface) for each in segment.neighbors)
            ends += (each for each in segment.stops if each.reason in (Reason.UNKNOWN, Reason.LINK_DOWN))
            addresses = self._neighbor_entries(node).get(name, [])
        for address in addresses:
            legs = forwarding.neighbors.resolve(node, hop, address)
            ends += [legs] if isinstance(legs, Disposition) else (leg.end for leg in legs)
        for end in ends:
            yield (
                Place(end.node, vrf_of(forwarding.interfaces[end.node], end.interface))
                if isinstance(end, Port)
                else None
            )

    @cached_property
    def _neighbor_entries(self) -> Callable[[str], dict[str, list[str]]]:
        def entries(node: str) -> dict[str, list[str]]:
            devices, found = self._forwarding.devices[node], defaultdict(list)
            for interface, address in (*devices.evpn_neighbors, *devices.static_neighbors):
                found[interface].append(address)
            return found

        return cache(entries)


def _progress(shares: Dispositions) -> tuple[float, float, float]:
    unknown = sum(share for end, share in shares.items() if end.reason is Reason.UNKNOWN)
    filtered = sum(share for end, share in shares.items() if end.reason is Reason.FILTERED)
    return round(shares.get(DELIVERED, 0.0), 9), round(unknown, 9), -round(filtered, 9)


def _places(claim: Claim) -> set[Place]:
    return {Place(owner.node, owner.vrf) for owner in claim.owners}


def _bits(numbers: Iterable[int]) -> Classes:
    return sum(1 << number for number in numbers)


def _numbers(classes: Classes) -> Iterator[int]:
    while classes:
        lowest = classes & -classes
        yield lowest.bit_length() - 1
        classes ^= lowest
