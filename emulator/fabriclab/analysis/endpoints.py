"""Derives who must reach whom in a lab that declares no endpoints.

Endpoints come from what was configured, never from what routing learned. A broken node therefore stays in the intent,
and fails it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from threading import Lock

from ..model.expectation import Expectation, Reach
from ..model.fabric import NodeKind, Port
from ..model.intent import Endpoint, Intent
from ..model.kernel import MAIN_TABLE, MANAGEMENT_INTERFACE, RouteTable
from ..model.recording import Conditions, NodeState, Snapshot
from ..model.result import Omission
from .forwarding.prefixes import Network, parse_network
from .frr.routers import config_of
from .intent.addresses import InterfaceAddress, Use, host_addresses, host_prefix, kernel_addresses, parse_addresses
from .intent.origination import Originated, Origination, Visibility
from .intent.router_graph import RouterGraph, Transit
from .targets import is_pattern, matching

_LABS_KEPT = 4

Reasons = dict[Omission, frozenset[str]]
"""Sources that need not reach a prefix, by the reason."""


@dataclass(frozen=True)
class DerivedEndpoint(Endpoint):
    """A host, or a router with what it originates. It has its node's name."""

    exempt: tuple[frozenset[str], ...] = ()
    """For each prefix, the endpoints that need not reach it."""
    behind: tuple[str, ...] = ()
    """The prefixes that lie beyond the lab. Traffic to them is delivered once it comes to this node."""


def endpoints(
    intent: Intent, baseline: Snapshot, now: Conditions | None = None, expectations: Sequence[Expectation] = ()
) -> tuple[Endpoint, ...]:
    """The declared endpoints, or else the derived ones. The faults in `now` may exempt more pairs of routers."""
    if intent.endpoints is not None:
        return intent.endpoints
    return default_intent(intent, baseline).endpoints(now or baseline.conditions, _unreachable(expectations))


def endpoints_at(
    intent: Intent, baseline: Snapshot, snapshot: Snapshot, expectations: Sequence[Expectation], grow: bool
) -> tuple[Endpoint, ...]:
    """The endpoints at a later step, when addresses may have been added and configs applied.

    A prefix is dropped only if a new config removes its address or static route, not if it is merely no longer
    originated.
    """
    first = endpoints(intent, baseline, snapshot.conditions, expectations)
    if intent.endpoints is not None or snapshot is baseline or not (changed := _changed(intent, baseline, snapshot)):
        return first
    # The other nodes count as they were, so that a fault changes nobody's part in the intent.
    later = DefaultIntent(intent, replace(baseline, nodes=baseline.nodes | changed))
    second = {each.name: each for each in later.endpoints(snapshot.conditions, _unreachable(expectations))}
    known = {each.name: each for each in first}
    newcomers = second.keys() - known.keys()
    merged = []
    for name in {**known, **(second if grow else {})}:
        old, new = _exemptions(known.get(name)), _exemptions(second.get(name))
        if name in changed and config_of(baseline, name) != config_of(snapshot, name):
            old = {prefix: each for prefix, each in old.items() if prefix in new or later.origination.has(name, prefix)}
        own = (new if grow else {}) | {p: each | (new.get(p, each) & newcomers) for p, each in old.items()}
        ends = (each for each in (known.get(name), second.get(name)) if isinstance(each, DerivedEndpoint))
        behind = tuple(dict.fromkeys(prefix for each in ends for prefix in each.behind if prefix in own))
        merged += [DerivedEndpoint(name, name, tuple(own), tuple(own.values()), behind)] if own else []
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
    return tuple(each for each in expectations if isinstance(each, Reach) and not each.reachable)


def traffic_endpoints(intent: Intent, endpoints: Sequence[Endpoint]) -> Sequence[Endpoint]:
    """The endpoints that represent servers. Of derived endpoints these are the hosts, if any two share a family."""
    hosts = [each for each in endpoints if intent.fabric.nodes[each.node].kind is NodeKind.HOST]
    families = [family for host in hosts for family in {":" in prefix for prefix in host.prefixes}]
    return hosts if intent.endpoints is None and len(set(families)) < len(families) else endpoints


class DefaultIntent:
    """The endpoints that the baseline implies, and the pairs among them that need not reach each other."""

    def __init__(self, intent: Intent, baseline: Snapshot) -> None:
        self._intent, self._baseline, fabric = intent, baseline, intent.fabric
        self.graph = RouterGraph(fabric, baseline)
        self.origination = Origination(fabric, baseline, self.graph)
        hosts = (name for name, node in fabric.nodes.items() if node.kind is NodeKind.HOST and name in baseline.nodes)
        self._hosts = {name: self._in_band_addresses(name) for name in hosts}
        owned = {
            name: [Originated(host_prefix(address), Visibility.LAB, Use.RACK) for address in addresses]
            for name, addresses in self._hosts.items()
        } | self.origination.prefixes
        self._owned = {name: {each.prefix: each for each in own} for name, own in owned.items() if own}
        self._gateways = {name: frozenset(self.graph.gateways_of(name)) for name in self._owned}
        serving = {
            gateway
            for name, own in self._owned.items()
            if any(each.use in (Use.RACK, None) and not self._is_ipv6_loopback(name, each) for each in own.values())
            for gateway in self._gateways[name]
        }
        self.transit = Transit(self.graph, serving)
        self.endpoints = lru_cache(16)(self._endpoints)
        self._named = lru_cache(None)(self._matching_with_gateways)
        self.reasons = lru_cache(16)(self._reasons)

    def exemptions(self, now: Conditions, unreachable: Sequence[Reach] = ()) -> Iterator[tuple[str, str, Reasons]]:
        """For each node and prefix, the sources that need not reach it."""
        apart, behind = self.transit.apart(now), lru_cache(None)(self._behind)
        for name, own in self._owned.items():
            gateways = self._gateways[name]
            transit = behind(frozenset(set.intersection(*(apart[each] for each in gateways)) if gateways else ()))
            for prefix, each in own.items():
                reasons = {Omission.DECLARED_APART: self._declared_apart(name, prefix, unreachable)}
                if each.scope is Visibility.IGP:
                    outside = frozenset(self.graph.configs.keys() - self.graph.domain_of.get(name, self.graph.configs))
                    reasons[Omission.OTHER_IGP] = behind(outside)
                else:
                    reasons[Omission.TRANSIT] = transit
                if name in self.transit.routers:
                    reasons[Omission.SCREENED] = behind(self.transit.screened)
                if name not in self._hosts:
                    reasons[Omission.UPSTREAM] = behind(self._upstreams_apart(name, each))
                    reasons[Omission.UNROUTED] = self._without_route(prefix)
                    reasons[Omission.OWN_SUBNET] = self._on_subnet(prefix) if each.use is Use.RACK else frozenset()
                yield name, prefix, reasons

    def _in_band_addresses(self, host: str) -> list[InterfaceAddress]:
        state, fabric = self._baseline.nodes[host], self._intent.fabric
        held = kernel_addresses(host, state, fabric)
        managed = [address for interface, address in held if Port(host, interface) in self.graph.out_of_band]
        return [address for address in host_addresses(host, state, fabric) if address not in managed]

    def _reasons(self, now: Conditions, unreachable: tuple[Reach, ...]) -> dict[tuple[str, str], Reasons]:
        return {(name, prefix): reasons for name, prefix, reasons in self.exemptions(now, unreachable)}

    def _endpoints(self, now: Conditions, unreachable: tuple[Reach, ...]) -> tuple[Endpoint, ...]:
        exempt: dict[str, list[frozenset[str]]] = defaultdict(list)
        for (name, _), reasons in self.reasons(now, unreachable).items():
            sets = [names for names in reasons.values() if names]
            exempt[name].append(sets[0] if len(sets) == 1 else frozenset().union(*sets))
        return tuple(
            DerivedEndpoint(
                name, name, tuple(own), tuple(exempt[name]), tuple(p for p, each in own.items() if each.use is None)
            )
            for name, own in self._owned.items()
        )

    def _behind(self, routers: frozenset[str]) -> frozenset[str]:
        """The endpoints that are these routers, or have no other gateway."""
        return frozenset(name for name, own in self._gateways.items() if own and own <= routers) if routers else routers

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

    def _without_route(self, prefix: str) -> frozenset[str]:
        """The hosts whose routes do not cover the prefix. A host with no gateway at all is a mistake, and is not
        listed.
        """
        network = parse_network(prefix)
        return frozenset(
            name
            for name, routes in self._partial_routes[network.version].items()
            if not any(route.prefixlen <= network.prefixlen and network.network_address in route for route in routes)
        )

    @cached_property
    def _partial_routes(self) -> dict[int, dict[str, list[Network]]]:
        """By family, the routes of each host that has a gateway, but no default route into the lab."""
        found: dict[int, dict[str, list[Network]]] = {4: {}, 6: {}}
        for name in self._owned.keys() - self.graph.configs.keys():
            if name not in self._hosts and not (self._gateways[name] and len(self._intent.fabric.ports_of[name]) == 1):
                continue
            table = self._baseline.nodes[name].kernel.tables.get(MAIN_TABLE, RouteTable())
            routes = [
                (parse_network(prefix), any(hop.gateway for hop in group.hops))
                for prefix, group in table.routes()
                if not any(self._leaves_lab(Port(name, hop.interface)) for hop in group.hops)
            ]
            for family, hosts in found.items():
                own = {network: routed for network, routed in routes if network.version == family}
                if any(own.values()) and all(network.prefixlen for network in own):
                    hosts[name] = list(own)
        return found

    def _leaves_lab(self, port: Port) -> bool:
        return port.interface == MANAGEMENT_INTERFACE and port not in self._intent.fabric.link_at

    def _on_subnet(self, prefix: str) -> frozenset[str]:
        """The nodes that are on a rack's subnet. They would send ARP for its servers, which the lab does not have."""
        network = parse_network(prefix)
        if network.num_addresses == 1:
            return frozenset()
        lengths = (length for length in self._subnet_lengths if length <= network.prefixlen)
        return frozenset().union(*(self._subnets.get(network.supernet(new_prefix=length), ()) for length in lengths))

    @cached_property
    def _subnet_lengths(self) -> set[int]:
        return {subnet.prefixlen for subnet in self._subnets}

    @cached_property
    def _subnets(self) -> dict[Network, set[str]]:
        held = [(name, address) for name, own in self._hosts.items() for address in own]
        held += [(name, each.address) for name, own in self.origination.addresses.items() for each in own]
        nodes = defaultdict(set)
        for name, address in held:
            if address.network.num_addresses > 1 and name not in self.graph.configs:
                nodes[address.network].add(name)
        return nodes

    def _declared_apart(self, name: str, prefix: str, unreachable: Sequence[Reach]) -> frozenset[str]:
        """The sources declared unable to reach a prefix. A declaration covers both a host and its gateway."""
        sources = set(self._isolated_from.get(name, ()))
        for each in unreachable:
            if is_pattern(each.destination) or each.destination in self._intent.fabric.nodes:
                meets = name in self._named(each.destination)
            else:
                meets = any(parse_network(prefix).overlaps(a.network) for a in parse_addresses([each.destination]))
            sources.update(self._named(each.source) if meets else ())
        return frozenset(sources - self._with_gateways(name)) if sources else frozenset()

    @cached_property
    def _isolated_from(self) -> dict[str, set[str]]:
        apart: dict[str, set[str]] = defaultdict(set)
        for pair in (*self._intent.isolated, *self._intent.undecided):
            for first, second in (pair, pair[::-1]):
                for name in self._with_gateways(first):
                    apart[name] |= self._with_gateways(second)
        return apart

    def _matching_with_gateways(self, pattern: str) -> frozenset[str]:
        return frozenset().union(*map(self._with_gateways, matching(pattern, self._intent.fabric.nodes)))

    def _with_gateways(self, name: str) -> set[str]:
        if name in self.graph.configs:
            return {name, *self._behind(frozenset([name]))}
        return {name, *self._gateways.get(name, ())}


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
