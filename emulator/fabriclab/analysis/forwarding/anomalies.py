"""Finds traffic that no intent covers, but that is wrong in any lab: it loops, or only some paths deliver it.

This covers every address that a node holds or originates, from every node that has an address in the same tenant.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ...model.fabric import NodeKind, Port
from ...model.intent import Intent
from ...model.kernel import MAIN_TABLE, RouteTable, vrf_of
from ...model.recording import Snapshot
from ..cabling import Cabling
from ..frr.routers import config_of
from ..intent.addresses import host_prefix, kernel_addresses, ports_under
from ..intent.devices import is_stretched
from ..intent.members import Homes, Place
from ..intent.origination import is_own
from ..intent.router_graph import DEFAULT_ROUTES, default_lines
from ..intent.tenancy import Tenancy
from .flow import Disposition, Dispositions, Reason
from .forwarding import Forwarding
from .header import Header
from .plan import NEVER_ROUTED, Owner, TrafficSource
from .prefixes import NO_PREFIX, parse_network
from .reachability import DestinationGroup, Undelivered, check_pairs

# Drops that count as arrival at the router that originates a prefix, when no lab node has the address.
_ARRIVED = (Reason.DISCARD_ROUTE, Reason.LEFT_LAB, Reason.NO_NEIGHBOR)


@dataclass(frozen=True)
class Anomalies:
    pairs: int
    looping: tuple[Undelivered, ...]
    partial: tuple[Undelivered, ...]
    """Traffic that only some paths deliver. Its dispositions list only the part that is lost."""
    originated: tuple[int, ...] = ()
    """The prefixes that routers originate in BGP, by their numbers."""


def find_anomalies(intent: Intent, snapshot: Snapshot, forwarding: Forwarding, tenancy: Tenancy) -> Anomalies:
    return _AnomalySearch(intent, snapshot, forwarding, tenancy).anomalies()


@dataclass
class _Addresses:
    """What one tenant has, by the numbers of the classes and prefixes."""

    holders: dict[int, dict[Place, None]] = field(default_factory=lambda: defaultdict(dict))
    originators: dict[int, dict[Place, None]] = field(default_factory=lambda: defaultdict(dict))
    links: set[int] = field(default_factory=set)
    hosts: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The nodes that have an address in each subnet, and route for nobody."""
    places: dict[Place, None] = field(default_factory=dict)


class _AnomalySearch:
    def __init__(self, intent: Intent, snapshot: Snapshot, forwarding: Forwarding, tenancy: Tenancy) -> None:
        self._intent, self._snapshot, self._forwarding, self._tenancy = intent, snapshot, forwarding, tenancy
        self._plan, self._tree = forwarding.plan, forwarding.plan.tree
        self._homes = Homes(self._plan.endpoints, tenancy)
        self._further: dict[tuple[str, int], dict[TrafficSource, None]] = defaultdict(dict)
        self._tenants: dict[str, _Addresses] = defaultdict(
            _Addresses, {each: _Addresses() for each in self._plan.tenants}
        )
        self._never = {self._tree.number_of[prefix] for prefix in NEVER_ROUTED}
        self._read_addresses()
        self._read_origination()

    def anomalies(self) -> Anomalies:
        sources = {family: list(own) for family, own in self._plan.sources.items()}
        for (_, family), own in self._further.items():
            sources[family] += own
        targets = {
            family: [each for name in self._tenants for each in self._targets(name, family)] for family in (4, 6)
        }
        found = check_pairs(self._forwarding, sources, targets)
        looping = (
            replace(each, by_source=results)
            for each in found.undelivered
            if (
                results := {
                    source: dispositions
                    for source, dispositions in each.by_source.items()
                    if any(end.cycle for end in dispositions)
                }
            )
        )
        partial = (part for each in found.undelivered for part in self._partial(each))
        originated = {number: None for own in self._tenants.values() for number in own.originators}
        return Anomalies(found.pairs, tuple(looping), tuple(partial), tuple(originated))

    def _read_addresses(self) -> None:
        fabric, cabling = self._intent.fabric, Cabling(self._intent.fabric, self._snapshot.conditions)
        sending = {(each.node, each.vrf, family) for family, own in self._plan.sources.items() for each in own}
        for name, state in self._snapshot.nodes.items():
            if fabric.nodes[name].kind not in (NodeKind.ROUTER, NodeKind.HOST) or name in self._tenancy.managed:
                continue
            for interface, address in kernel_addresses(name, state, fabric):
                place = Place(name, vrf_of(state.kernel.interfaces, interface))
                if place.vrf in self._tenancy.management:
                    continue
                ports = [] if is_stretched(state.kernel, interface) else ports_under(name, interface, state, fabric)
                kinds = {fabric.nodes[end.node].kind for port in ports for end in (port, *cabling.segment(port))}
                subnet = self._tree.number_of[str(address)]
                for tenant in self._homes.tenants_on(Port(name, interface)):
                    own = self._tenants[tenant]
                    own.places[place] = None
                    if ports and NodeKind.HOST not in kinds and address.network.num_addresses > 1:
                        own.links.update(self._tree.within(subnet))
                    if tenant and name in self._tenancy.attachments:
                        own.hosts[subnet].add(name)
                    if self._forwarding.layer2.is_up(name, interface):
                        own.holders[self._tree.class_of(address.ip)][place] = None
                        if (*place, address.version) not in sending:
                            for selectors in self._plan.selectors_across(host_prefix(address)):
                                source = TrafficSource(_name(place), name, Header(selectors, tenant), place.vrf)
                                self._further[tenant, address.version][source] = None

    def _read_origination(self) -> None:
        for name, state in self._snapshot.nodes.items():
            for vrf, bgp in state.router.bgp_instances.items() if state.router else ():
                config = config_of(self._snapshot, name, vrf)
                made = (
                    (prefix, path) for prefix, paths in bgp.paths.items() for path in paths if path.neighbor is None
                )
                own = (prefix for prefix, path in made if path.valid and is_own(path))
                defaults = (prefix for family, prefix in DEFAULT_ROUTES.items() if default_lines(config, family))
                for prefix in self._tree.number_of.keys() & {*own, *defaults}:
                    for tenant in self._homes.tenants_at(name, vrf):
                        self._tenants[tenant].originators[self._tree.number_of[prefix]][Place(name, vrf)] = None

    def _origin_of(self, own: _Addresses, number: int) -> int:
        """The longest prefix over a class that the tenant originates."""
        while number != NO_PREFIX and number not in own.originators:
            number = NO_PREFIX if number in self._never else self._tree.parents[number]
        return number

    def _classes_of(self, tenant: str) -> Iterable[int]:
        """Those that a tenant's routers can tell apart. Other tenants' prefixes split them further to no purpose."""
        if not tenant:
            return range(len(self._tree))
        own, claims = self._tenants[tenant], self._plan.claims_of(tenant)
        found = {*claims, *own.holders, *own.originators}
        if any(number not in claims for number in own.originators):
            kernels = (
                (self._snapshot.nodes[node].kernel, self._forwarding.fibs[node].vrfs.get(vrf))
                for node, vrf in own.places
            )
            tables = (kernel.tables.get(number or MAIN_TABLE, RouteTable()) for kernel, number in kernels)
            found.update(map(self._tree.number_of.__getitem__, set[str]().union(*(each.prefixes for each in tables))))
        return sorted(found)

    def _targets(self, tenant: str, family: int) -> Iterator[DestinationGroup]:
        plan, own, claims = self._plan, self._tenants[tenant], self._plan.claims_of(tenant)
        sources = plan.sources_in(tenant, family)
        endpoints = {source.name for source in sources}
        everyone = endpoints | {source.name for source in self._further.get((tenant, family), ())}
        names_at = defaultdict(list)
        for source in sources:
            names_at[source.node, source.vrf].append(source.name)
        classes: dict[tuple[tuple[Owner, ...], bool, int | None], list[int]] = defaultdict(list)
        for number in self._classes_of(tenant) if everyone else ():
            if self._tree.families[number] != family:
                continue
            if claim := claims.get(number):
                classes[claim.owners, claim.intended, claim.prefix if claim.prefix in own.hosts else None].append(
                    number
                )
            elif places := own.holders.get(number) or own.originators.get(self._origin_of(own, number)):
                owners = tuple(Owner(_name(each), each.node, vrf=each.vrf, tenant=tenant) for each in places)
                classes[owners, False, None].append(number)
        for (owners, intended, subnet), numbers in classes.items():
            skipped = {owner.name for owner in owners} | (endpoints - plan.excused(owners) if intended else set())
            # A host sends to its own subnet directly, so that traffic has one path, and no router on it.
            skipped.update(name for node in own.hosts.get(subnet or NO_PREFIX, ()) for name in names_at[node, ""])
            if not everyone <= skipped:
                addressed = [number for number in numbers if self._tree.address_in(number) is not None]
                yield DestinationGroup(owners, addressed, skipped, tenant)

    def _partial(self, traffic: Undelivered) -> Iterator[Undelivered]:
        own = self._tenants[traffic.owners[0].tenant]
        apart = self._plan.apart(traffic.owners)
        alike: dict[frozenset[str], list[int]] = defaultdict(list)
        drops = {end for each in traffic.by_source.values() for end in each if end.reason is Reason.DISCARD_ROUTE}
        discarded = {end.node: parse_network(end.detail).prefixlen for end in drops}
        for number in traffic.classes:
            origin = self._origin_of(own, number)
            # Traffic on its way elsewhere may pass a link between routers that nobody advertises.
            if number not in own.links or origin in own.links:
                ends = () if number in own.holders else own.originators.get(origin, ())
                # A router does not serve the part of its prefix that a longer discard route cuts out.
                length = self._tree.networks[origin].prefixlen
                alike[frozenset(node for node, _ in ends if discarded.get(node, 0) <= length)].append(number)
        for originators, numbers in alike.items():
            results = {
                source: _lost_in_part(dispositions, originators) for source, dispositions in traffic.by_source.items()
            }
            if results := {
                source: dispositions
                for source, dispositions in results.items()
                if dispositions and source.name not in apart
            }:
                yield Undelivered(tuple(numbers), traffic.owners, results)


def _name(place: Place) -> str:
    return f"{place.node}@{place.vrf}" if place.vrf else place.node


def _lost_in_part(dispositions: Dispositions, originators: frozenset[str]) -> Dispositions:
    def arrives(end: Disposition) -> bool:
        return end.reason is Reason.DELIVERED or (end.node in originators and end.reason in _ARRIVED)

    if not any(map(arrives, dispositions)):
        return {}
    reported_apart = (Reason.LOOPED, Reason.INJECTED_DROP)
    return {
        end: share
        for end, share in dispositions.items()
        if end.lost and not arrives(end) and end.reason not in reported_apart
    }
