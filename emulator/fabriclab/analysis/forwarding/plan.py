"""Which node each address is meant to reach, and from which sources."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat
from typing import NamedTuple

from ...model.fabric import Fabric
from ...model.intent import Announcement, Endpoint, Intent
from ...model.kernel import Interface, KernelState
from ...model.recording import Snapshot
from ..endpoints import DerivedEndpoint
from .firewall import firewall_prefixes
from .header import Header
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
    vrf: str = ""
    tenant: str = ""


@dataclass(frozen=True)
class Claim:
    """A prefix and its owners. Anycast has several."""

    prefix: int
    owners: tuple[Owner, ...]
    intended: bool = True

    @property
    def tenant(self) -> str:
        return self.owners[0].tenant

    @property
    def announced(self) -> bool:
        return all(owner.announced_to is not None for owner in self.owners)


_Owners = dict[tuple[bool, int], list[Owner]]
"""By whether endpoints must reach a prefix, and by its number."""


class TrafficSource(NamedTuple):
    """The addresses of an endpoint that all policy rules and filters treat alike."""

    name: str
    node: str
    header: Header
    vrf: str = ""


class ReachabilityPlan:
    """The address classes of some snapshots.

    In each tenant, a class belongs to the owners of the longest prefix over it that the tenant owns.
    """

    def __init__(
        self, intent: Intent, endpoints: Sequence[Endpoint], snapshots: Sequence[Snapshot], further: Iterable[str] = ()
    ) -> None:
        self.endpoints = endpoints
        self._stand_ins = intent.stand_ins
        self.keeps_proofs = intent.lossless is not None
        """The paths of lossless traffic are read from the proofs, which are otherwise too large to keep."""
        kernels = [node.kernel for snapshot in snapshots for node in snapshot.nodes.values()]
        announcements = [each for snapshot in snapshots for each in snapshot.conditions.announcements]
        interfaces = (interface for kernel in kernels for interface in kernel.interfaces.values())
        summarised = (prefix for each in intent.aggregates for prefix in (each.prefix, *each.contributors))
        internal = {*NEVER_ROUTED, *summarised, *intent.reserved, *interface_prefixes(interfaces)}
        owned = {prefix for endpoint in endpoints for prefix in endpoint.prefixes}
        announced = (each.prefix for each in announcements)
        by_rules, filtered = firewall_prefixes(kernels)
        self.tree = PrefixTree(
            {*internal, *owned, *announced, *further, *by_rules, *filtered, *_routed_prefixes(kernels)}
        )
        by_rules |= {rule.source for kernel in kernels for rule in kernel.rules if rule.source}
        self._selectors: dict[int, set[str]] = {}
        for text in by_rules | filtered_prefixes(kernels):
            self._selectors.setdefault(self.tree.number_of[text], set()).add(text)
        owners, inner = self._owners(announcements, intent), {self.tree.number_of[prefix] for prefix in internal}
        self._claims: dict[str | None, dict[int, Claim]] = {None: self._inherit(_claims(owners), inner)}
        by_tenant: dict[str, _Owners] = defaultdict(lambda: defaultdict(list))
        for key, owner in ((key, owner) for key, each in owners.items() for owner in each):
            by_tenant[owner.tenant][key].append(owner)
        for tenant, own in by_tenant.items():
            self._claims[tenant] = self._inherit(_claims(own), inner) if len(by_tenant) > 1 else self._claims[None]
        self.tenants = list(by_tenant)
        self.claims = list(map(self._claims[None].get, range(len(self.tree))))
        """The claim on each class, were all tenants one."""
        self._isolated_from = _partners(intent.isolated)
        self._excused_from = _partners(intent.isolated + intent.undecided)

    def claim(self, number: int, tenant: str | None) -> Claim | None:
        claims = self._claims.get(tenant)
        return claims.get(number) if claims else None

    def claims_of(self, tenant: str) -> Mapping[int, Claim]:
        """The claim on each class that a tenant owns."""
        return self._claims.get(tenant, {})

    @cached_property
    def destinations(self) -> dict[int, dict[Claim, list[int]]]:
        """By address family, the claims that endpoints must reach, each with its address classes."""
        destinations: dict[int, dict[Claim, list[int]]] = {4: {}, 6: {}}
        for number, claim in (each for tenant in self.tenants for each in self._claims[tenant].items()):
            if claim.intended and self.tree.address_in(number) is not None:
                destinations[self.tree.families[number]].setdefault(claim, []).append(number)
        return destinations

    @cached_property
    def sources(self) -> dict[int, list[TrafficSource]]:
        """The sources of traffic, by address family."""
        sources: dict[int, dict[TrafficSource, None]] = {4: {}, 6: {}}
        for endpoint in self.endpoints:
            for family, found in () if endpoint.node in self._stand_ins else sources.items():
                prefixes = [prefix for prefix in endpoint.prefixes if (":" in prefix) == (family == 6)]
                for selectors in self._sending(endpoint, prefixes):
                    header = Header(selectors, endpoint.tenant)
                    found[TrafficSource(endpoint.name, endpoint.node, header, endpoint.vrf)] = None
        return {family: list(found) for family, found in sources.items()}

    def sources_at(self, node: str, family: int) -> Sequence[TrafficSource]:
        return self._sources_by_node.get((node, family), ())

    def sources_in(self, tenant: str, family: int) -> Sequence[TrafficSource]:
        return self._sources_by_tenant.get((tenant, family), ())

    def senders(self, claim: Claim) -> list[TrafficSource]:
        """The sources that must reach a claim."""
        excused = self.excused(claim.owners)
        return [
            each for each in self.sources_in(claim.tenant, self.tree.families[claim.prefix]) if each.name not in excused
        ]

    @cached_property
    def _sources_by_node(self) -> dict[tuple[str | None, int], list[TrafficSource]]:
        return self._sources_by(lambda source: source.node)

    @cached_property
    def _sources_by_tenant(self) -> dict[tuple[str | None, int], list[TrafficSource]]:
        return self._sources_by(lambda source: source.header.tenant)

    def _sources_by(
        self, key: Callable[[TrafficSource], str | None]
    ) -> dict[tuple[str | None, int], list[TrafficSource]]:
        found = defaultdict(list)
        for family, sources in self.sources.items():
            for source in sources:
                found[key(source), family].append(source)
        return found

    def same_as(self, other: "ReachabilityPlan") -> bool:
        """Whether another plan of the same intent numbers its classes alike, with the same claims and sources."""
        return (self.tree.networks, self._claims, self.sources) == (other.tree.networks, other._claims, other.sources)

    def selectors_across(self, prefix: str) -> list[frozenset[str]]:
        """The distinct sets of source selectors that match the addresses in a prefix."""
        if not self._selectors:
            return [frozenset()]
        return list(dict.fromkeys(map(self._selectors_of, self._classes_across(prefix))))

    def _sending(self, endpoint: Endpoint, prefixes: list[str]) -> Iterable[frozenset[str]]:
        """The selectors of an endpoint's own addresses. It sends neither from anycast nor from another's subnet."""
        if not self._selectors:
            return [frozenset()] if prefixes else []
        classes = [number for prefix in prefixes for number in self._classes_across(prefix)]
        return map(self._selectors_of, [number for number in classes if self._is_own(endpoint, number)] or classes)

    def _is_own(self, endpoint: Endpoint, number: int) -> bool:
        name = endpoint.name
        if not (claim := self.claim(number, endpoint.tenant)) or all(owner.name != name for owner in claim.owners):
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
        """Those in their tenant that need not reach some owners: the owners, and those exempt or isolated from all."""
        own = {owner.name for owner in owners if owner.announced_to is None or owner.node in owner.announced_to}
        return own | self.apart(owners) | frozenset.intersection(*(owner.exempt for owner in owners))

    def apart(self, owners: tuple[Owner, ...]) -> set[str]:
        """The endpoints that are, or may be, isolated from these owners."""
        return set.intersection(*(self._excused_from.get(owner.name, set()) for owner in owners))

    def forbidden(self, owners: tuple[Owner, ...]) -> set[str]:
        """The endpoints that must not reach these owners."""
        return set.intersection(*(self._isolated_from.get(owner.name, set()) for owner in owners))

    def _owners(self, announcements: Sequence[Announcement], intent: Intent) -> _Owners:
        owners: _Owners = {}
        spoken_to = {name: frozenset(_attached(name, intent.fabric)) for name in self._stand_ins}
        for endpoint in self.endpoints:
            for prefix, owner in _owners_of(endpoint, spoken_to.get(endpoint.node)):
                owners.setdefault((True, self.tree.number_of[prefix]), []).append(owner)
        routers: dict[tuple[bool, int, str], set[str]] = {}
        for each in announcements:
            key = each.reachable, self.tree.number_of[each.prefix], each.injector
            routers.setdefault(key, set()).update([each.to] if each.to else _attached(each.injector, intent.fabric))
        for (intended, number, injector), names in routers.items():
            owners.setdefault((intended, number), []).append(Owner(injector, injector, frozenset(names)))
        return owners

    def _inherit(self, own: dict[int, Claim], internal: set[int]) -> dict[int, Claim]:
        """An announced prefix, such as a default route, does not claim the lab's own addresses inside it."""
        claims: dict[int, Claim] = {}
        covered = range(0)
        for top in sorted(own):
            if top in covered:
                continue
            for number in (covered := self.tree.within(top)):
                outer, claim = claims.get(self.tree.parents[number]), own.get(number)
                if outer and number in internal and outer.announced:
                    outer = None
                if claim := claim if claim and (claim.intended or not outer or not outer.intended) else outer:
                    claims[number] = claim
        return claims


def _claims(owners: _Owners) -> dict[int, Claim]:
    # Sorted, so that an intended claim replaces one that is not.
    return {
        number: Claim(number, tuple(dict.fromkeys(owners[intended, number])), intended)
        for intended, number in sorted(owners)
    }


def _owners_of(endpoint: Endpoint, spoken_to: frozenset[str] | None) -> Iterator[tuple[str, Owner]]:
    owner = partial(Owner, endpoint.name, endpoint.node, vrf=endpoint.vrf, tenant=endpoint.tenant)
    if not isinstance(endpoint, DerivedEndpoint):
        yield from zip(endpoint.prefixes, repeat(owner(spoken_to)))
        return
    for prefix, exempt in zip(endpoint.prefixes, endpoint.exempt, strict=True):
        itself = frozenset([endpoint.node]) if prefix in endpoint.behind else None
        yield prefix, owner(itself, exempt)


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
    last: tuple[str, ...] = ()
    for kernel in kernels:
        for table in kernel.tables.values():
            if table.prefixes != last:
                prefixes.update(last := table.prefixes)
        prefixes.update(prefix for rule in kernel.rules for prefix in (rule.source, rule.destination) if prefix)
    return prefixes
