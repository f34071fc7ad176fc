"""Chooses the probe packets to send, and compares their results with the forwarding model.

The model covers every pair of endpoints. Probes sample those pairs, and look for loss where the model cannot tell.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from ipaddress import ip_address
from itertools import islice, product
from typing import TypeVar

from ..model.fabric import NodeKind
from ..model.intent import Endpoint, Intent
from ..model.kernel import Interface, vrf_of
from ..model.packets import HASH_SEED, SMALL_PACKET, Burst, BurstResult, ProbePair, StreamResult
from ..model.recording import Snapshot
from ..model.result import Trace
from .forwarding.flow import Reason
from .forwarding.forwarding import Forwarding
from .forwarding.plan import Owner, TrafficSource, interface_prefixes
from .forwarding.prefixes import Address, parse_address, parse_network
from .forwarding.reachability import DataPlane, data_plane
from .replay import Replay

SAMPLED_PAIRS = 32
"""How many pairs to probe in each address family: between endpoints, and again towards announced prefixes."""
TENANT_PAIRS = 4
"""The least that a tenant gets of those."""
LOSSY_PAIRS = 16
UNKNOWN_PAIRS = 4096
FURTHER_SENDERS = 4
"""A source's first pair is probed from each of its addresses, and its other pairs from at most this many."""
FORWARDED_FLOWS = 2048
_FOREIGN_SOURCE = "198.18.0.1"  # Set aside for tests. Linux does not forward IPv4 from one of its own addresses.

_S = TypeVar("_S")
_C = TypeVar("_C")
_Candidate = tuple[TrafficSource, tuple[Owner, ...], Sequence[int]]
"""A source, and some classes of addresses with their owners."""


def small_bursts(intent: Intent, endpoints: Sequence[Endpoint], snapshot: Snapshot) -> tuple[Burst, ...]:
    state = data_plane(intent, snapshot, endpoints)
    forwarding = state.forwarding
    unknown: list[_Candidate] = []
    lossy: list[_Candidate] = []
    for traffic in state.reachability.undelivered:
        for source, dispositions in traffic.by_source.items():
            if any(outcome.reason is Reason.UNKNOWN for outcome in dispositions):
                # Classes that look alike as far as the model can follow them may still diverge beyond that.
                unknown += ((source, traffic.owners, (number,)) for number in traffic.classes)
            else:
                lossy.append((source, traffic.owners, traffic.classes))
    routes = [
        *islice(_probe_pairs(forwarding, unknown), UNKNOWN_PAIRS),
        *islice(_probe_pairs(forwarding, lossy), LOSSY_PAIRS),
    ]
    # Announced prefixes are sampled apart, as there may be enough of them to crowd the endpoints out.
    for family, announced in product((4, 6), (False, True)):
        routes += _probe_pairs(forwarding, _sample(forwarding, family, announced))
    return tuple(
        Burst(route, intent.probing.flows, SMALL_PACKET, patient=expected_share(state, route)[1] > 0.999)
        for route in dict.fromkeys(routes)
    )


def full_size_bursts(intent: Intent, snapshot: Snapshot, small: Iterable[BurstResult]) -> tuple[Burst, ...]:
    """Bursts of the largest packets that both ends accept, for each pair whose small packets all arrived."""
    return tuple(
        Burst(route, outcome.burst.flows, intent.probing.mtu or _own_mtu(intent, snapshot, route), patient=True)
        for outcome in small
        if outcome.delivered == outcome.burst.flows and (route := outcome.burst.route).source != route.destination
    )


def forwarded_bursts(intent: Intent, snapshot: Snapshot, small: Iterable[BurstResult]) -> tuple[Burst, ...]:
    """Bursts that test for polarisation: one for each router that splits a source's flows again with its hash seed."""
    routes: dict[str, ProbePair] = {}
    for outcome in small:
        route, exits = outcome.burst.route, Counter(port.node for port, _ in outcome.sent_from)
        sender = route.source_address if ":" in route.address else _FOREIGN_SOURCE
        for node in exits if exits.pop(route.source, 0) > 1 else ():
            if exits[node] > 1 and not route.source_vrf and may_hash_alike(intent, snapshot, route.source, node):
                routes.setdefault(node, replace(route, source_address=sender))
    return tuple(Burst(each, FORWARDED_FLOWS, SMALL_PACKET, forwarded=True) for each in dict.fromkeys(routes.values()))


def may_hash_alike(intent: Intent, snapshot: Snapshot, source: str, later: str) -> bool:
    """Whether two routers may polarise traffic: they share a hash seed, and the first also forwards.

    The first router's own packets would not show it, because Linux hashes those differently.
    """
    states = (snapshot.nodes.get(each) for each in (source, later))
    first, second = (state.kernel.sysctls.get(HASH_SEED) if state else None for state in states)
    node = intent.fabric.nodes[source]
    return first is not None and first == second and node.kind is NodeKind.ROUTER and node.tier != 0


def watched_routes(intent: Intent, endpoints: Sequence[Endpoint], snapshot: Snapshot) -> tuple[ProbePair, ...]:
    if not (intent.probing.watch and intent.probing.flows):
        return ()
    forwarding = data_plane(intent, snapshot, endpoints).forwarding
    routes = (route for start, end in intent.probing.watch for route in routes_between(forwarding, start, end))
    return tuple(dict.fromkeys(routes))


def routes_between(forwarding: Forwarding, start: str, end: str) -> list[ProbePair]:
    """One probe pair for each prefix. Either end is a node or an endpoint."""
    pairs = (
        (source, claim.owners, classes)
        for family in (4, 6)
        for source in forwarding.plan.sources[family]
        if start in (source.name, source.node)
        for claim, classes in forwarding.plan.destinations[family].items()
        if claim.tenant == source.header.tenant and any(end in (owner.name, owner.node) for owner in claim.owners)
    )
    routes: dict[tuple[str, str], ProbePair] = {}
    for route in _probe_pairs(forwarding, pairs):
        routes.setdefault((route.source, route.address), route)
    return list(routes.values())


def expected_share(model: Forwarding | DataPlane, route: ProbePair) -> tuple[float, float]:
    """The smallest and largest share of a pair's flows that may arrive. They differ by what is not modelled."""
    trace = probe_trace(model, route)
    arrives = trace.delivered if route.listening else trace.nodes.get(route.destination, 0.0)
    if _NOISE < arrives < 1 - _NOISE and not is_hashed(model, trace):
        return 0.0, 1.0
    if any(each.outcome == Reason.FILTERED and _may_pass_probes(model, route, each.node) for each in trace.reasons):
        return 0.0, 1.0
    # A frame that leaves a tunnel at a rack's router may be dropped there before the tap sees it.
    least = min(arrives, trace.delivered) if trace.tunnels else arrives
    # A host that still knows its neighbour's MAC needs no ARP, which may be all that a VLAN or a tunnel stops.
    cached = sum(each.share for each in trace.reasons if each.outcome in (Reason.TUNNEL_DROP, Reason.VLAN_DROP))
    return least, min(1.0, arrives + trace.unknown + cached)


def probe_trace(model: Forwarding | DataPlane, route: ProbePair) -> Trace:
    return model.trace(route.source, route.address, route.source_address, route.source_vrf, "udp", with_paths=False)


def _may_pass_probes(model: Forwarding | DataPlane, route: ProbePair, node: str) -> bool:
    """Probes have only a few source ports, and a tap at a rack's router sees them before most of its rules do."""
    firewalls = (model.forwarding if isinstance(model, DataPlane) else model).firewalls
    return firewalls[node].reads_source_ports or (node == route.destination and not route.listening)


def is_hashed(model: Forwarding | DataPlane, trace: Trace) -> bool:
    """Whether Linux spreads flows as the model does. It keeps a tunnel to one path, and a bond may ignore ports."""
    interfaces = (model.forwarding if isinstance(model, DataPlane) else model).interfaces
    ports = (link.split(":", 1) for link in trace.links)
    used = (interfaces.get(node, {}).get(name) for node, name in ports)
    return not trace.tunnels and all(each is None or each.bond_active is None for each in used)


def _sample(forwarding: Forwarding, family: int, announced: bool) -> Iterator[_Candidate]:
    """Each tenant gets its part of the sample, so that a large one crowds out no other."""
    plan, by_tenant = forwarding.plan, defaultdict(list)
    for claim, classes in plan.destinations[family].items():
        if claim.announced == announced:
            by_tenant[claim.tenant].append((claim, classes))
    size = max(TENANT_PAIRS, SAMPLED_PAIRS // max(1, len(by_tenant)))
    for tenant, claims in by_tenant.items():
        for source, (claim, classes) in _spread(plan.sources_in(tenant, family), claims, size, not announced):
            if source.name not in plan.excused(claim.owners):
                yield source, claim.owners, classes


def _spread(sources: Sequence[_S], claims: Sequence[_C], size: int, own: bool) -> Iterable[tuple[_S, _C]]:
    """Every pair of a small lab. In a large lab, endpoints far apart in the list, and so probably in the fabric."""
    if len(sources) * (len(claims) - own) <= size:
        return product(sources, claims)
    count = min(size, max(len(sources), len(claims)))
    return (
        (
            sources[number * len(sources) // count],
            claims[(number * len(claims) // count + len(claims) // 2) % len(claims)],
        )
        for number in range(count)
    )


def _probe_pairs(forwarding: Forwarding, pairs: Iterable[_Candidate]) -> Iterator[ProbePair]:
    """Chooses addresses for each pair. Skips anycast, nodes that are off, and sources with no address of their own."""
    tree, endpoints = forwarding.plan.tree, forwarding.plan.endpoints
    prefixes = {endpoint.name: endpoint.prefixes for endpoint in endpoints}
    held = {node: _addresses(interfaces) for node, interfaces in forwarding.interfaces.items()}
    tenants = defaultdict(set)
    for endpoint in endpoints:
        tenants[endpoint.node, endpoint.vrf].add(endpoint.tenant)
    holders = Counter(
        (tenant, address)
        for node, by_vrf in held.items()
        for vrf, addresses in by_vrf.items()
        for tenant, address in product(tenants.get((node, vrf), [vrf]), addresses)
    )
    begun: set[tuple[str, int]] = set()
    for source, owners, classes in pairs:
        owner = owners[0]
        if len(owners) > 1 or owner.node not in held:
            continue
        inside = [each for each in held[owner.node].get(owner.vrf, ()) if tree.class_of(each) in classes]
        own = [each for each in inside if holders[owner.tenant, each] == 1]
        address = next(iter(own), None) if inside else tree.address_in(classes[0])
        if address is None:
            continue
        networks = [parse_network(prefix) for prefix in prefixes[source.name]]
        senders = (
            each
            for each in held.get(source.node, {}).get(source.vrf, ())
            if each.version == address.version and any(each in network for network in networks)
            if holders[source.header.tenant or "", each] == 1
        )
        for sender in islice(senders, FURTHER_SENDERS if (source.name, address.version) in begun else None):
            yield ProbePair(source.node, str(sender), owner.node, str(address), bool(inside), source.vrf, owner.vrf)
        begun.add((source.name, address.version))


def _addresses(interfaces: Mapping[str, Interface]) -> dict[str, dict[Address, None]]:
    """The addresses in each VRF, on interfaces that are up."""
    found: dict[str, dict[Address, None]] = defaultdict(dict)
    for interface in (each for each in interfaces.values() if each.up):
        texts = (text for text in interface_prefixes([interface]) if "/" not in text)
        found[vrf_of(interfaces, interface.name)].update(dict.fromkeys(map(parse_address, texts)))
    return found


def _own_mtu(intent: Intent, snapshot: Snapshot, route: ProbePair) -> int:
    """The least MTU of both ends' ports, and of the logical interfaces that they route through."""
    sizes = []
    for node, vrf in ((route.source, route.source_vrf), (route.destination, route.vrf)):
        interfaces = snapshot.nodes[node].kernel.interfaces
        sizes += [each.mtu for port in intent.fabric.ports_of[node] if (each := interfaces.get(port.interface))]
        logical = (each for each in interfaces.values() if each.kind in ("bridge", "vlan", "macvlan") and each.up)
        sizes += [each.mtu for each in logical if vrf_of(interfaces, each.name) == vrf and (vrf or each.has_subnet)]
    return min(sizes)


# All 32 flows of a stream miss a loss of this share once in ten million times.
_CERTAIN_SHARE = 0.4
_NOISE = 1e-9


@dataclass(frozen=True)
class StreamLoss:
    """How long a watched stream lost packets: as probed, and as the replayed FIBs predict."""

    stream: StreamResult
    probed_ms: float
    certain_ms: float
    """The time for which the FIBs lost so large a share that the stream must have seen it."""
    possible_ms: float
    """The time for which the FIBs lost any share, or could not be followed."""


def stream_losses(replay: Replay, started: int, streams: Sequence[StreamResult]) -> list[StreamLoss]:
    """Compares each stream with the replay, from the start of the action. The replay cannot be used again."""
    history = {stream.route: [(started, expected_share(replay, stream.route))] for stream in streams}
    for change in replay.advance():
        for route, shares in history.items():
            if change.nodes or any(_covers(replay, prefix, route) for _, prefix in change.routes):
                shares.append((change.time, expected_share(replay, route)))
    return [_loss(stream, started, history[stream.route]) for stream in streams]


def _covers(replay: Replay, prefix: int, route: ProbePair) -> bool:
    return ip_address(route.address) in replay.plan.tree.networks[prefix]


def _loss(stream: StreamResult, started: int, history: list[tuple[int, tuple[float, float]]]) -> StreamLoss:
    def milliseconds(periods: Sequence[tuple[int, int]]) -> float:
        return sum(max(0, min(end, stream.ended) - max(start, started)) for start, end in periods) / 1e6

    ends = [time for time, _ in history[1:]] + [stream.ended]
    periods = [((start, end), shares) for (start, shares), end in zip(history, ends, strict=True)]
    return StreamLoss(
        stream,
        probed_ms=milliseconds(stream.windows),
        certain_ms=milliseconds([period for period, (_, most) in periods if 1 - most >= _CERTAIN_SHARE]),
        possible_ms=milliseconds([period for period, (least, _) in periods if 1 - least > _NOISE]),
    )
