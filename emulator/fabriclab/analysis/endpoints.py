"""Derives who must reach whom in a lab that declares no endpoints.

Endpoints come from what was configured, never from what routing learned. A broken node therefore stays in the intent,
and fails it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from threading import Lock

from ..model.expectation import Expectation, Reach
from ..model.fabric import NodeKind
from ..model.intent import Endpoint, Intent
from ..model.recording import Conditions, NodeState, Snapshot
from ..model.result import Omission
from .forwarding.prefixes import parse_network
from .frr.routers import config_of
from .intent.addresses import Use, kernel_addresses, parse_addresses
from .intent.devices import is_stretched
from .intent.host_routes import HostRoutes
from .intent.members import Member, Placement, members_of
from .intent.origination import Originated, Origination, Visibility
from .intent.router_graph import RouterGraph, Transit
from .intent.tenancy import Tenancy
from .targets import is_pattern, matching

_LABS_KEPT = 4

Reasons = dict[Omission, frozenset[str]]
"""Sources that need not reach a prefix, by the reason."""


@dataclass(frozen=True)
class DerivedEndpoint(Endpoint):
    """A host, or a router with what it originates. It has its node's name, or in a VRF one such as `leaf1@red`."""

    exempt: tuple[frozenset[str], ...] = ()
    """For each prefix, the endpoints that need not reach it."""
    behind: tuple[str, ...] = ()
    """The prefixes that lie beyond the lab. Traffic to them is delivered once it comes to this node."""


def endpoints(
    intent: Intent, baseline: Snapshot, now: Conditions | None = None, expectations: Sequence[Expectation] = ()
) -> tuple[Endpoint, ...]:
    """The declared endpoints, or else the derived ones. The faults in `now` may exempt more pairs of routers."""
    if intent.endpoints is not None:
        return default_intent(intent, baseline).declared
    return default_intent(intent, baseline).endpoints(now or baseline.conditions, _unreachable(expectations))


def endpoints_at(
    intent: Intent,
    baseline: Snapshot,
    snapshot: Snapshot,
    expectations: Sequence[Expectation],
    grow: bool,
    first: tuple[Endpoint, ...] | None = None,
) -> tuple[Endpoint, ...]:
    """The endpoints at a later step, when addresses may have been added and configs applied.

    A prefix is dropped only if a new config removes its address or static route, not if it is merely no longer
    originated. `first` are the endpoints at the start, where `baseline` stands for a fabric that has been altered.
    """
    first = endpoints(intent, baseline, snapshot.conditions, expectations) if first is None else first
    if intent.endpoints is not None or snapshot is baseline:
        return first
    altered = snapshot.nodes.keys() & snapshot.conditions.altered
    if not (changed := _changed(intent, baseline, snapshot) | {name: snapshot.nodes[name] for name in altered}):
        return first
    # The other nodes count as they were, so that a fault changes nobody's part in the intent.
    later = DefaultIntent(intent, replace(baseline, nodes=baseline.nodes | changed))
    second = {each.name: each for each in later.endpoints(snapshot.conditions, _unreachable(expectations))}
    known = {each.name: each for each in first}
    newcomers = second.keys() - known.keys()
    merged = []
    for name, endpoint in (known | {name: each for name, each in second.items() if grow and name in newcomers}).items():
        old, new, node = _exemptions(known.get(name)), _exemptions(second.get(name)), endpoint.node
        # A node that has lost its last cable has lost the addresses on it too, but not on purpose.
        is_altered = node in altered and bool(intent.fabric.ports_of[node])
        if is_altered or (node in changed and config_of(baseline, node) != config_of(snapshot, node)):
            has, is_router = partial(later.origination.has, node, endpoint.vrf), bool(changed[node].router)
            old = {prefix: each for prefix, each in old.items() if prefix in new or (is_router and has(prefix))}
        own = (new if grow else {}) | {p: each | (new.get(p, each) & newcomers) for p, each in old.items()}
        ends = (each for each in (known.get(name), second.get(name)) if isinstance(each, DerivedEndpoint))
        behind = tuple(dict.fromkeys(prefix for each in ends for prefix in each.behind if prefix in own))
        home = {"tenant": endpoint.tenant, "vrf": endpoint.vrf}
        merged += [DerivedEndpoint(name, node, tuple(own), tuple(own.values()), behind, **home)] if own else []
    return tuple(merged)


def _changed(intent: Intent, baseline: Snapshot, snapshot: Snapshot) -> dict[str, NodeState]:
    """The nodes that have another config, or a new address."""

    def is_changed(name: str, old: NodeState, new: NodeState) -> bool:
        if old.router and new.router and old.router.config != new.router.config:
            return True
        return old.kernel.interfaces != new.kernel.interfaces and not {*kernel_addresses(name, new, intent.fabric)} <= {
            *kernel_addresses(name, old, intent.fabric)
        }

    crashed = {node for node, _ in snapshot.conditions.crashed}
    present = ((name, state) for name, state in snapshot.nodes.items() if name not in crashed)
    return {
        name: state
        for name, state in present
        if name not in baseline.nodes or is_changed(name, baseline.nodes[name], state)
    }


def _exemptions(endpoint: Endpoint | None) -> dict[str, frozenset[str]]:
    return dict(zip(endpoint.prefixes, endpoint.exempt, strict=True)) if isinstance(endpoint, DerivedEndpoint) else {}


def _unreachable(expectations: Sequence[Expectation]) -> tuple[Reach, ...]:
    return tuple(each for each in expectations if isinstance(each, Reach) and each.keeps_apart)


def traffic_endpoints(intent: Intent, endpoints: Sequence[Endpoint]) -> Sequence[Endpoint]:
    """The endpoints that represent servers. Of a tenant's derived ones these are the hosts, if two share a family."""
    if intent.endpoints is not None:
        return endpoints
    hosts = {each.name: each for each in endpoints if intent.fabric.nodes[each.node].kind is NodeKind.HOST}
    families = Counter((host.tenant, family) for host in hosts.values() for family in {":" in p for p in host.prefixes})
    with_hosts = {tenant for (tenant, _), number in families.items() if number > 1}
    # Beside tenants, the routers' loopbacks are an underlay, and serve nobody.
    if any(each.tenant for each in endpoints) and not any(tenant == "" for tenant, _ in families):
        with_hosts.add("")
    return [each for each in endpoints if each.name in hosts or each.tenant not in with_hosts]


class DefaultIntent:
    """The endpoints that the baseline implies, and the pairs among them that need not reach each other."""

    def __init__(self, intent: Intent, baseline: Snapshot) -> None:
        self._intent, self._baseline = intent, baseline
        self.tenancy = Tenancy(intent.fabric, baseline)
        self.placement = Placement(intent.fabric, baseline, self.tenancy)
        self.endpoints = lru_cache(16)(self._endpoints)
        self._named = lru_cache(None)(self._matching_with_gateways)
        self.reasons = lru_cache(16)(self._reasons)

    @cached_property
    def declared(self) -> tuple[Endpoint, ...]:
        """The lab file's endpoints, each with its VRF and its tenant."""
        own = self._intent.endpoints or ()
        if self.tenancy.is_plain and not any(each.tenant or each.vrf for each in own):
            return own
        return tuple(map(self.placement.resolved, own))

    @cached_property
    def graph(self) -> RouterGraph:
        return RouterGraph(self._intent.fabric, self._baseline, self.tenancy.edge)

    @cached_property
    def origination(self) -> Origination:
        return Origination(self._intent.fabric, self._baseline, self.graph, self.tenancy)

    @cached_property
    def members(self) -> dict[str, Member]:
        return members_of(self._intent.fabric, self._baseline, self.tenancy, self.graph, self.origination)

    @cached_property
    def transit(self) -> Transit:
        """A router that serves tenants is a leaf, unless it is only the central gateway of stretched subnets."""
        serving = set()
        for name, member in self.members.items():
            own, (node, vrf, _) = member.prefixes.values(), member.home
            if vrf and not member.addresses:
                racks = (each.interface for each in self.origination.in_vrfs[node, vrf] if each.use is Use.RACK)
                serving |= {node for each in racks if not is_stretched(self._baseline.nodes[node].kernel, each)}
            elif any(each.use in (Use.RACK, None) and not self._is_ipv6_loopback(name, each) for each in own):
                serving |= self._gateways[name]
        return Transit(self.graph, serving)

    @cached_property
    def _gateways(self) -> dict[str, frozenset[str]]:
        return {name: frozenset(self.graph.gateways_of(each.home.node)) for name, each in self.members.items()}

    @cached_property
    def _tenants(self) -> dict[str, dict[str, Member]]:
        tenants: dict[str, dict[str, Member]] = defaultdict(dict)
        for name, member in self.members.items():
            tenants[member.home.tenant][name] = member
        return tenants

    def exemptions(self, now: Conditions, unreachable: Sequence[Reach] = ()) -> Iterator[tuple[str, str, Reasons]]:
        """For each endpoint and prefix, the sources that need not reach it."""
        for tenant, members in self._tenants.items():
            hosts = HostRoutes(self._intent.fabric, self._baseline, members, self.graph, self.origination)
            by_design = self._in_tenant(members) if tenant else self._in_underlay(members, now)
            for name, prefix, reasons in by_design:
                reasons[Omission.DECLARED_APART] = self._declared_apart(name, prefix, unreachable)
                reasons[Omission.OTHER_ISLAND] = self._on_other_islands.get(members[name].home.node, frozenset())
                if not members[name].addresses:
                    reasons[Omission.UNROUTED] = hosts.without_route(prefix)
                    is_rack = members[name].prefixes[prefix].use is Use.RACK
                    reasons[Omission.OWN_SUBNET] = hosts.on_subnet(prefix) if is_rack else frozenset()
                yield name, prefix, reasons

    def _in_underlay(self, members: dict[str, Member], now: Conditions) -> Iterator[tuple[str, str, Reasons]]:
        apart, behind = self.transit.apart(now), lru_cache(None)(self._behind)
        overlay = self._overlay_hosts(members)
        routers = frozenset(name for name, each in members.items() if overlay and not each.addresses)
        for name, member in members.items():
            gateways = self._gateways[name]
            transit = behind(frozenset(set.intersection(*(apart[each] for each in gateways)) if gateways else ()))
            for prefix, each in member.prefixes.items():
                reasons = {Omission.OVERLAY: routers if name in overlay else frozenset()}
                if each.scope is Visibility.IGP:
                    reasons[Omission.OTHER_IGP] = behind(self._beyond_igp(name))
                else:
                    reasons[Omission.TRANSIT] = transit
                if name in self.transit.routers:
                    reasons[Omission.SCREENED] = behind(self.transit.screened)
                if not member.addresses:
                    reasons[Omission.UPSTREAM] = behind(self._upstreams_apart(name, each))
                    reasons[Omission.OVERLAY] = overlay
                yield name, prefix, reasons

    def _in_tenant(self, members: dict[str, Member]) -> Iterator[tuple[str, str, Reasons]]:
        everyone, graph = frozenset(members), self.graph
        routers = {name: each for name, each in members.items() if not each.addresses}
        originated = {
            (name, ":" in p) for name, own in routers.items() for p, each in own.prefixes.items() if each.scope
        }
        silent = {ipv6: frozenset(name for name in routers if (name, ipv6) not in originated) for ipv6 in (False, True)}
        outside = (name for name, each in routers.items() if not each.home.vrf and each.home.node in graph.configs)
        providers = frozenset(name for name in outside if graph.sends_default(members[name].home.node))
        for name, member in members.items():
            for prefix, each in member.prefixes.items():
                reasons = {Omission.UNORIGINATED: silent[":" in prefix] if each.scope else everyone}
                if each.scope is Visibility.IGP:
                    domain = graph.domain_of.get(member.home.node, frozenset())
                    reasons[Omission.OTHER_IGP] = frozenset(x for x in members if not self._gateways[x] & domain)
                if name in providers or each.use in (Use.LOOPBACK, Use.LINK):
                    reasons[Omission.UPSTREAM] = providers
                yield name, prefix, reasons

    def _overlay_hosts(self, members: dict[str, Member]) -> frozenset[str]:
        """The hosts on stretched subnets of the default VRF, unless they have a gateway and the underlay is told."""
        stretched = self.tenancy.stretched
        attachments = (each for member in members.values() for each in member.attachments if stretched)
        routed = {address.network for each in attachments if each.gateways for address in each.addresses}
        own = (each for name in self.graph.configs if stretched for each in self.origination.prefixes.get(name, ()))
        apart = stretched - routed if any(parse_network(each.prefix) in stretched for each in own) else stretched
        return frozenset(name for name, each in members.items() if any(a.network in apart for a in each.addresses))

    def _beyond_igp(self, name: str) -> frozenset[str]:
        return frozenset(self.graph.configs.keys() - self.graph.domain_of.get(name, self.graph.configs))

    def _reasons(self, now: Conditions, unreachable: tuple[Reach, ...]) -> dict[tuple[str, str], Reasons]:
        return {(name, prefix): reasons for name, prefix, reasons in self.exemptions(now, unreachable)}

    def _endpoints(self, now: Conditions, unreachable: tuple[Reach, ...]) -> tuple[Endpoint, ...]:
        exempt: dict[str, list[frozenset[str]]] = defaultdict(list)
        for (name, _), reasons in self.reasons(now, unreachable).items():
            sets = [names for names in reasons.values() if names]
            exempt[name].append(sets[0] if len(sets) == 1 else frozenset().union(*sets))
        return tuple(
            DerivedEndpoint(
                name,
                member.home.node,
                tuple(member.prefixes),
                tuple(exempt[name]),
                tuple(prefix for prefix, each in member.prefixes.items() if each.use is None),
                tenant=member.home.tenant,
                vrf=member.home.vrf,
            )
            for name, member in self.members.items()
        )

    def _behind(self, routers: frozenset[str]) -> frozenset[str]:
        """The default tenant's endpoints that are these routers, or have no other gateway."""
        names = self._tenants.get("", ()) if routers else ()
        return frozenset(name for name in names if self._gateways[name] and self._gateways[name] <= routers)

    def _is_ipv6_loopback(self, name: str, each: Originated) -> bool:
        """Whether the prefix is an IPv6 loopback, which is often given a whole /64 and so looks like a rack."""
        network, own = parse_network(each.prefix), self.origination.addresses.get(name, ())
        return network.version == 6 and any(
            assigned.interface == "lo" and network.network_address in assigned.address.network for assigned in own
        )

    def _upstreams_apart(self, name: str, each: Originated) -> frozenset[str]:
        """The providers that need not reach a prefix: a fabric hides its loopbacks, and gives providers no transit."""
        upstreams = self.origination.upstreams
        if name in upstreams:
            providers = frozenset(filter(self.graph.sends_default, upstreams))
            return providers if name in providers else frozenset()
        hidden = each.use in (Use.LOOPBACK, Use.LINK) or self._is_ipv6_loopback(name, each)
        return frozenset(upstreams if hidden else ())

    def _declared_apart(self, name: str, prefix: str, unreachable: Sequence[Reach]) -> frozenset[str]:
        """The sources declared unable to reach a prefix. A declaration covers both a host and its gateway."""
        sources = set(self._isolated_from.get(name, ()))
        for each in unreachable:
            if is_pattern(each.destination) or each.destination.partition("@")[0] in self._intent.fabric.nodes:
                meets = name in self._named(each.destination)
            else:
                meets = any(parse_network(prefix).overlaps(a.network) for a in parse_addresses([each.destination]))
            sources.update(self._named(each.source) if meets else ())
        return frozenset(sources - self._with_gateways(name)) if sources else frozenset()

    @cached_property
    def _on_other_islands(self) -> dict[str, frozenset[str]]:
        islands = self._intent.islands
        names = [frozenset(name for node in island for name in self._names_at.get(node, ())) for island in islands]
        others = (frozenset().union(*names) - own for own in names)
        return {node: beyond for island, beyond in zip(islands, others, strict=True) for node in island}

    @cached_property
    def _isolated_from(self) -> dict[str, set[str]]:
        apart: dict[str, set[str]] = defaultdict(set)
        for pair in (*self._intent.isolated, *self._intent.undecided):
            for first, second in (pair, pair[::-1]):
                for name in self._with_gateways(first):
                    apart[name] |= self._with_gateways(second)
        return apart

    def _matching_with_gateways(self, pattern: str) -> frozenset[str]:
        names = matching(pattern, self.members if "@" in pattern else self._intent.fabric.nodes)
        return frozenset().union(*map(self._with_gateways, names))

    def _with_gateways(self, name: str) -> set[str]:
        """A router with the hosts behind it, or a host with its gateways, in each tenant that the name stands for."""
        if name in self.graph.configs and name not in self.tenancy.outside:
            return {name, *self._behind(frozenset([name]))}
        found = {name}
        for own in [name] if name in self.members else self._names_at.get(name, ()):
            member = self.members[own]
            gateways, tenant = self._gateways[own], self._tenants[member.home.tenant]
            if not member.home.tenant:
                found |= {own, *gateways}
            elif member.addresses:
                found |= {own, *(other for other, each in tenant.items() if each.home.node in gateways)}
            else:
                found |= {own, *(other for other in tenant if self._gateways[other] == {member.home.node})}
        return found

    @cached_property
    def _names_at(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name, member in self.members.items():
            names[member.home.node].append(name)
        return names


# Every step of a run asks again, and neither an intent nor a snapshot can be hashed.
_recent: list[tuple[Intent, Snapshot, DefaultIntent]] = []
_lock = Lock()


def default_intent(intent: Intent, baseline: Snapshot) -> DefaultIntent:
    with _lock:
        found = next((each for known, snapshot, each in _recent if snapshot is baseline and known is intent), None)
        if found is None:
            found = DefaultIntent(intent, baseline)
            _recent[:] = [(intent, baseline, found), *_recent][:_LABS_KEPT]
    return found
