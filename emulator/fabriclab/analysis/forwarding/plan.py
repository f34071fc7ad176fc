"""Which node each address is meant to reach, and from which sources."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

from ...model.fabric import Fabric
from ...model.intent import Announcement, Endpoint, Intent
from ...model.kernel import Interface, KernelState
from ...model.recording import Snapshot
from ..endpoints import DerivedEndpoint
from .ingress import filtered_prefixes
from .prefixes import NO_PREFIX, PrefixTree, parse_network

NEVER_ROUTED = ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/127", "fe80::/10", "ff00::/8")


@dataclass(frozen=True)
class Owner:
    """An endpoint, or an injector that announces a prefix."""

    name: str
    node: str
    announced_to: frozenset[str] | None = None
    """Set if the prefix lies beyond the lab: the routers to which it is announced, or the router that it is behind."""
    exempt: frozenset[str] = frozenset()
    """The endpoints that need not reach it, under the derived intent."""


@dataclass(frozen=True)
class Claim:
    """A prefix and its owners. Anycast has several."""

    prefix: int
    owners: tuple[Owner, ...]
    intended: bool = True

    @property
    def announced(self) -> bool:
        return all(owner.announced_to is not None for owner in self.owners)


class TrafficSource(NamedTuple):
    """The addresses of an endpoint that all policy rules and reverse-path filters treat alike."""

    name: str
    node: str
    selectors: frozenset[str]
    """The source prefixes of policy rules and reverse-path filters that contain these addresses."""


class ReachabilityPlan:
    """The address classes of some snapshots. Each class belongs to the owners of the longest owned prefix over it."""

    def __init__(
        self, intent: Intent, endpoints: Sequence[Endpoint], snapshots: Sequence[Snapshot], further: Iterable[str] = ()
    ) -> None:
        self.endpoints = endpoints
        self._stand_ins = intent.stand_ins
        kernels = [node.kernel for snapshot in snapshots for node in snapshot.nodes.values()]
        announcements = [each for snapshot in snapshots for each in snapshot.conditions.announcements]
        interfaces = (interface for kernel in kernels for interface in kernel.interfaces.values())
        summarised = (prefix for each in intent.aggregates for prefix in (each.prefix, *each.contributors))
        internal = {*NEVER_ROUTED, *summarised, *interface_prefixes(interfaces)}
        owned = {prefix for endpoint in endpoints for prefix in endpoint.prefixes}
        announced = (each.prefix for each in announcements)
        self.tree = PrefixTree({*internal, *owned, *announced, *further, *_routed_prefixes(kernels)})
        by_rules = {rule.source for kernel in kernels for rule in kernel.rules if rule.source}
        self._selectors: dict[int, set[str]] = {}
        for text in by_rules | filtered_prefixes(kernels):
            self._selectors.setdefault(self.tree.number_of[text], set()).add(text)
        self.claims = self._inherit(self._claims(announcements, intent), {self.tree.number_of[p] for p in internal})
        self._isolated_from = _partners(intent.isolated)
        self._excused_from = _partners(intent.isolated + intent.undecided)

    @cached_property
    def destinations(self) -> dict[int, dict[Claim, list[int]]]:
        """By address family, the claims that endpoints must reach, each with its address classes."""
        destinations: dict[int, dict[Claim, list[int]]] = {4: {}, 6: {}}
        for number, claim in enumerate(self.claims):
            if claim and claim.intended and self.tree.address_in(number) is not None:
                destinations[self.tree.families[number]].setdefault(claim, []).append(number)
        return destinations

    @cached_property
    def sources(self) -> dict[int, list[TrafficSource]]:
        """The sources of traffic, by address family."""
        sources: dict[int, dict[TrafficSource, None]] = {4: {}, 6: {}}
        for endpoint in self.endpoints:
            for family, found in () if endpoint.node in self._stand_ins else sources.items():
                prefixes = [prefix for prefix in endpoint.prefixes if (":" in prefix) == (family == 6)]
                for selectors in self._sending(endpoint.name, prefixes):
                    found[TrafficSource(endpoint.name, endpoint.node, selectors)] = None
        return {family: list(found) for family, found in sources.items()}

    def same_as(self, other: "ReachabilityPlan") -> bool:
        """Whether another plan of the same intent numbers its classes alike, with the same claims and sources."""
        return (self.tree.networks, self.claims, self.sources) == (other.tree.networks, other.claims, other.sources)

    def selectors_across(self, prefix: str) -> list[frozenset[str]]:
        """The distinct sets of source selectors that match the addresses in a prefix."""
        if not self._selectors:
            return [frozenset()]
        return list(dict.fromkeys(map(self._selectors_of, self._classes_across(prefix))))

    def _sending(self, name: str, prefixes: list[str]) -> Iterable[frozenset[str]]:
        """The selectors of an endpoint's own addresses. It sends neither from anycast nor from another's subnet."""
        if not self._selectors:
            return [frozenset()] if prefixes else []
        classes = [number for prefix in prefixes for number in self._classes_across(prefix)]
        return map(self._selectors_of, [number for number in classes if self._is_own(name, number)] or classes)

    def _is_own(self, name: str, number: int) -> bool:
        if not (claim := self.claims[number]) or all(owner.name != name for owner in claim.owners):
            return False
        is_one_address = self.tree.networks[claim.prefix].num_addresses == 1
        return not is_one_address or all(owner.name == name for owner in claim.owners)

    def _classes_across(self, prefix: str) -> Iterator[int]:
        return map(self.tree.class_of, self.tree.addresses_across(parse_network(prefix)))

    def _selectors_of(self, number: int) -> frozenset[str]:
        found: set[str] = set()
        while number != NO_PREFIX:
            found.update(self._selectors.get(number, ()))
            number = self.tree.parents[number]
        return frozenset(found)

    def excused(self, owners: tuple[Owner, ...]) -> set[str]:
        """The endpoints that need not reach these owners: the owners, and those exempt or isolated from all of them."""
        own = {owner.name for owner in owners if owner.announced_to is None or owner.node in owner.announced_to}
        return own | self.apart(owners) | frozenset.intersection(*(owner.exempt for owner in owners))

    def apart(self, owners: tuple[Owner, ...]) -> set[str]:
        """The endpoints that are, or may be, isolated from these owners."""
        return set.intersection(*(self._excused_from.get(owner.name, set()) for owner in owners))

    def forbidden(self, owners: tuple[Owner, ...]) -> set[str]:
        """The endpoints that must not reach these owners."""
        return set.intersection(*(self._isolated_from.get(owner.name, set()) for owner in owners))

    def _claims(self, announcements: Sequence[Announcement], intent: Intent) -> dict[int, Claim]:
        owners: dict[tuple[bool, int], list[Owner]] = {}
        spoken_to = {name: frozenset(_attached(name, intent.fabric)) for name in self._stand_ins}
        for endpoint in self.endpoints:
            for prefix, owner in _owners(endpoint, spoken_to.get(endpoint.node)):
                owners.setdefault((True, self.tree.number_of[prefix]), []).append(owner)
        routers: dict[tuple[bool, int, str], set[str]] = {}
        for each in announcements:
            key = each.reachable, self.tree.number_of[each.prefix], each.injector
            routers.setdefault(key, set()).update([each.to] if each.to else _attached(each.injector, intent.fabric))
        for (intended, number, injector), names in routers.items():
            owners.setdefault((intended, number), []).append(Owner(injector, injector, frozenset(names)))
        # Sorted, so that an intended claim replaces one that is not.
        return {
            number: Claim(number, tuple(dict.fromkeys(owners[intended, number])), intended)
            for intended, number in sorted(owners)
        }

    def _inherit(self, own: dict[int, Claim], internal: set[int]) -> list[Claim | None]:
        """An announced prefix, such as a default route, does not claim the lab's own addresses inside it."""
        claims: list[Claim | None] = []
        for number, parent in enumerate(self.tree.parents):
            outer = None if parent == NO_PREFIX else claims[parent]
            if outer and number in internal and outer.announced:
                outer = None
            claim = own.get(number)
            claims.append(claim if claim and (claim.intended or not outer or not outer.intended) else outer)
        return claims


def _owners(endpoint: Endpoint, spoken_to: frozenset[str] | None) -> Iterator[tuple[str, Owner]]:
    if not isinstance(endpoint, DerivedEndpoint):
        yield from zip(endpoint.prefixes, repeat(Owner(endpoint.name, endpoint.node, spoken_to)))
        return
    for prefix, exempt in zip(endpoint.prefixes, endpoint.exempt, strict=True):
        itself = frozenset([endpoint.node]) if prefix in endpoint.behind else None
        yield prefix, Owner(endpoint.name, endpoint.node, itself, exempt)


def _partners(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    partners: dict[str, set[str]] = {}
    for first, second in pairs:
        partners.setdefault(first, set()).add(second)
        partners.setdefault(second, set()).add(first)
    return partners


def _attached(node: str, fabric: Fabric) -> Iterator[str]:
    return (fabric.peer_of[port].node for port in fabric.ports_of[node])


def interface_prefixes(interfaces: Iterable[Interface]) -> Iterator[str]:
    """Each address that is not link-local, and its subnet."""
    for interface in interfaces:
        for address in interface.addresses:
            if not address.startswith("fe80:"):
                yield address
                yield address.partition("/")[0]


def _routed_prefixes(kernels: Iterable[KernelState]) -> set[str]:
    prefixes: set[str] = set()
    for kernel in kernels:
        prefixes.update(*(table.prefixes for table in kernel.tables.values()))
        prefixes.update(prefix for rule in kernel.rules for prefix in (rule.source, rule.destination) if prefix)
    return prefixes
