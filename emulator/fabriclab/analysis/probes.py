"""Chooses the probe packets to send, and compares their results with the forwarding model.

The model covers every pair of endpoints. Probes sample those pairs, and look for loss where the model cannot tell.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from ipaddress import ip_address
from itertools import islice, product

from ..model.fabric import NodeKind
from ..model.intent import Endpoint, Intent
from ..model.kernel import Interface
from ..model.packets import HASH_SEED, SMALL_PACKET, Burst, BurstResult, ProbePair, StreamResult
from ..model.recording import Snapshot
from .convergence import Replay
from .forwarding.flow import Reason
from .forwarding.forwarding import Forwarding
from .forwarding.plan import Owner, TrafficSource, interface_prefixes
from .forwarding.prefixes import Address, parse_address, parse_network
from .forwarding.reachability import DataPlane, data_plane

SAMPLED_PAIRS = 32
"""How many pairs to probe in each address family: between endpoints, and again towards announced prefixes."""
LOSSY_PAIRS = 16
UNKNOWN_PAIRS = 4096
FURTHER_SENDERS = 4
"""A source's first pair is probed from each of its addresses, and its other pairs from at most this many."""
FORWARDED_FLOWS = 2048
_FOREIGN_SOURCE = "198.18.0.1"  # Set aside for tests. Linux does not forward IPv4 from one of its own addresses.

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
            if exits[node] > 1 and may_hash_alike(intent, snapshot, route.source, node):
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
        if any(end in (owner.name, owner.node) for owner in claim.owners)
    )
    routes: dict[tuple[str, str], ProbePair] = {}
    for route in _probe_pairs(forwarding, pairs):
        routes.setdefault((route.source, route.address), route)
    return list(routes.values())


def expected_share(model: Forwarding | DataPlane, route: ProbePair) -> tuple[float, float]:
    """The smallest and largest share of a pair's flows that may arrive. They differ by what is not modelled."""
    trace = model.trace(route.source, route.address, route.source_address)
    arrives = trace.delivered if route.listening else trace.nodes.get(route.destination, 0.0)
    return arrives, min(1.0, arrives + trace.unknown)


def _sample(forwarding: Forwarding, family: int, announced: bool) -> Iterator[_Candidate]:
    """Every pair of a small lab. In a large lab, endpoints far apart in the list, and so probably in the fabric."""
    sources = forwarding.plan.sources[family]
    claims = [each for each in forwarding.plan.destinations[family].items() if each[0].announced == announced]
    if len(sources) * (len(claims) - (not announced)) <= SAMPLED_PAIRS:
        chosen = list(product(sources, claims))
    else:
        count = min(SAMPLED_PAIRS, max(len(sources), len(claims)))
        chosen = [
            (
                sources[number * len(sources) // count],
                claims[(number * len(claims) // count + len(claims) // 2) % len(claims)],
            )
            for number in range(count)
        ]
    for source, (claim, classes) in chosen:
        if source.name not in forwarding.plan.excused(claim.owners):
            yield source, claim.owners, classes


def _probe_pairs(forwarding: Forwarding, pairs: Iterable[_Candidate]) -> Iterator[ProbePair]:
    """Chooses addresses for each pair. Skips anycast, nodes that are off, and sources with no address of their own."""
    tree = forwarding.plan.tree
    prefixes = {endpoint.name: endpoint.prefixes for endpoint in forwarding.plan.endpoints}
    holders = Counter(text for each in forwarding.interfaces.values() for text in set(_addresses(each.values())))
    begun: set[tuple[str, int]] = set()
    for source, owners, classes in pairs:
        destination = owners[0].node
        if len(owners) > 1 or destination not in forwarding.interfaces:
            continue
        held = next((each for each in _held(forwarding, destination) if tree.class_of(each) in classes), None)
        address = held or tree.address_in(classes[0])
        networks = [parse_network(prefix) for prefix in prefixes[source.name]]
        if address is None:
            continue
        texts = (text for text in _addresses(forwarding.interfaces.get(source.node, {}).values()) if holders[text] == 1)
        own = (each for each in map(parse_address, texts) if each.version == address.version)
        senders = (each for each in own if any(each in network for network in networks))
        for sender in islice(senders, FURTHER_SENDERS if (source.name, address.version) in begun else None):
            yield ProbePair(source.node, str(sender), destination, str(address), listening=held is not None)
        begun.add((source.name, address.version))


def _held(forwarding: Forwarding, node: str) -> Iterator[Address]:
    return map(parse_address, _addresses(forwarding.interfaces.get(node, {}).values()))


def _addresses(interfaces: Iterable[Interface]) -> Iterator[str]:
    return (text for text in interface_prefixes(each for each in interfaces if each.up) if "/" not in text)


def _own_mtu(intent: Intent, snapshot: Snapshot, route: ProbePair) -> int:
    ports = (port for node in (route.source, route.destination) for port in intent.fabric.ports_of[node])
    interfaces = (snapshot.nodes[port.node].kernel.interfaces.get(port.interface) for port in ports)
    return min(interface.mtu for interface in interfaces if interface)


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
