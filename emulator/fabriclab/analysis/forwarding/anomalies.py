"""Finds traffic that no intent covers, but that is wrong in any lab: it loops, or only some paths deliver it.

This covers every address that a node holds or originates, from every node that has an address.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...model.fabric import NodeKind
from ...model.intent import Intent
from ...model.recording import Snapshot
from ..cabling import Cabling
from ..frr.routers import bgp_of, config_of
from ..intent.addresses import host_prefix, kernel_addresses, ports_under
from ..intent.router_graph import DEFAULT_ROUTES, default_lines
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


def find_anomalies(intent: Intent, snapshot: Snapshot, forwarding: Forwarding) -> Anomalies:
    return _AnomalySearch(intent, snapshot, forwarding).anomalies()


class _AnomalySearch:
    def __init__(self, intent: Intent, snapshot: Snapshot, forwarding: Forwarding) -> None:
        self._intent, self._snapshot, self._forwarding = intent, snapshot, forwarding
        self._plan, self._tree = forwarding.plan, forwarding.plan.tree
        self._sources = {family: list(sources) for family, sources in self._plan.sources.items()}
        self._holders: dict[int, dict[str, None]] = defaultdict(dict)
        self._links: set[int] = set()
        self._read_addresses()
        self._originators = self._read_origination()
        self._origin_of: list[int] = []
        """For each class, the longest originated prefix that holds it."""
        never = {self._tree.number_of[prefix] for prefix in NEVER_ROUTED}
        for number, parent in enumerate(self._tree.parents):
            outer = NO_PREFIX if parent == NO_PREFIX or number in never else self._origin_of[parent]
            self._origin_of.append(number if number in self._originators else outer)

    def anomalies(self) -> Anomalies:
        found = check_pairs(self._forwarding, self._sources, {family: self._targets(family) for family in (4, 6)})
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
        return Anomalies(found.pairs, tuple(looping), tuple(partial), tuple(self._originators))

    def _read_addresses(self) -> None:
        fabric, cabling = self._intent.fabric, Cabling(self._intent.fabric, self._snapshot.conditions)
        sending = {(source.node, family) for family, sources in self._sources.items() for source in sources}
        further: dict[tuple[int, TrafficSource], None] = {}
        for name, state in self._snapshot.nodes.items():
            if fabric.nodes[name].kind not in (NodeKind.ROUTER, NodeKind.HOST):
                continue
            for interface, address in kernel_addresses(name, state, fabric):
                ports = ports_under(name, interface, state, fabric)
                kinds = {fabric.nodes[end.node].kind for port in ports for end in (port, *cabling.segment(port))}
                if ports and NodeKind.HOST not in kinds and address.network.num_addresses > 1:
                    self._links.update(self._tree.within(self._tree.number_of[str(address)]))
                if self._forwarding.layer2.is_up(name, interface):
                    self._holders[self._tree.class_of(address.ip)][name] = None
                    if (name, address.version) not in sending:
                        for selectors in self._plan.selectors_across(host_prefix(address)):
                            further[address.version, TrafficSource(name, name, Header(selectors))] = None
        for family, source in further:
            self._sources[family].append(source)

    def _read_origination(self) -> dict[int, dict[str, None]]:
        originators: dict[int, dict[str, None]] = defaultdict(dict)
        for name in self._snapshot.nodes:
            if bgp := bgp_of(self._snapshot, name):
                config = config_of(self._snapshot, name)
                own = (prefix for prefix, paths in bgp.paths.items() for p in paths if p.neighbor is None and p.valid)
                defaults = (prefix for family, prefix in DEFAULT_ROUTES.items() if default_lines(config, family))
                for prefix in self._tree.number_of.keys() & {*own, *defaults}:
                    originators[self._tree.number_of[prefix]][name] = None
        return originators

    def _targets(self, family: int) -> list[DestinationGroup]:
        plan, everyone = self._plan, {source.name for source in self._sources[family]}
        endpoints = {source.name for source in plan.sources[family]}
        classes: dict[tuple[tuple[Owner, ...], bool], list[int]] = defaultdict(list)
        for number, claim in enumerate(plan.claims):
            if self._tree.families[number] != family:
                continue
            if claim:
                classes[claim.owners, claim.intended].append(number)
            elif nodes := self._holders.get(number) or self._originators.get(self._origin_of[number]):
                classes[tuple(Owner(node, node) for node in nodes), False].append(number)
        targets = []
        for (owners, intended), numbers in classes.items():
            own = {owner.name for owner in owners}
            skipped = own | (endpoints - plan.excused(owners) if intended else set())
            if not everyone <= skipped:
                targets.append(
                    DestinationGroup(owners, [n for n in numbers if self._tree.address_in(n) is not None], skipped)
                )
        return targets

    def _partial(self, traffic: Undelivered) -> Iterator[Undelivered]:
        apart = self._plan.apart(traffic.owners)
        alike: dict[frozenset[str], list[int]] = defaultdict(list)
        drops = {end for each in traffic.by_source.values() for end in each if end.reason is Reason.DISCARD_ROUTE}
        discarded = {end.node: parse_network(end.detail).prefixlen for end in drops}
        for number in traffic.classes:
            origin = self._origin_of[number]
            # Traffic on its way elsewhere may pass a link between routers that nobody advertises.
            if number not in self._links or origin in self._links:
                ends = () if number in self._holders else self._originators.get(origin, ())
                # A router does not serve the part of its prefix that a longer discard route cuts out.
                length = self._tree.networks[origin].prefixlen
                alike[frozenset(node for node in ends if discarded.get(node, 0) <= length)].append(number)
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
