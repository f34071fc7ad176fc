"""Routes the declared traffic through one snapshot's FIBs, to find what arrives and what each link is offered."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ...model.fabric import Port
from ...model.intent import Intent
from ...model.load import LinkLoad
from ..forwarding.flow import ALL_DELIVERED, Branch, Disposition, Flow, Hop, Reason
from ..forwarding.forwarding import Forwarding
from ..forwarding.header import Header
from ..forwarding.partition import Connectivity
from ..forwarding.plan import Owner, TrafficSource
from ..forwarding.prefixes import parse_address
from .demands import Sender

PortLoads = dict[Port, float]
"""Bits a second that leave through each port."""


@dataclass(eq=False)
class Stream:
    """Traffic to one address class, from any number of sources that the routers treat alike. None of it loops."""

    destination: str
    number: int
    header: Header
    flow: Flow
    entering: dict[Hop, float] = field(default_factory=lambda: defaultdict(float))
    underlay: dict[Flow, "Stream"] = field(default_factory=dict)
    """What its tunnels put on the underlay is a stream of its own, for each flow of outer packets."""

    @cached_property
    def hops(self) -> list[Hop]:
        """The hops that the stream passes, upstream ones first."""
        seen: dict[Hop, None] = {}
        for start in self.entering:
            if start not in seen:
                seen.update((hop, None) for component in self.flow.components(start, seen) for hop in component)
        return list(reversed(seen))

    def branches(self, hop: Hop) -> tuple[Branch, ...]:
        return self.flow.decision(hop).branches


Weighting = Callable[[Stream, Hop], Sequence[float]]
"""Returns the share of each branch at a hop."""


def kernel_weights(stream: Stream, hop: Hop) -> list[float]:
    return [branch.share for branch in stream.branches(hop)]


def equal_weights(stream: Stream, hop: Hop) -> list[float]:
    count = len(stream.branches(hop))
    return [1 / count] * count


def carried(stream: Stream, weighting: Weighting = kernel_weights) -> Iterator[tuple[Hop, Branch, float]]:
    """Each branch on the stream's way, with the rate that takes it."""
    arrived = defaultdict(float, stream.entering)
    for hop in stream.hops:
        for branch, share in zip(stream.branches(hop), weighting(stream, hop), strict=True):
            rate = arrived[hop] * share
            if isinstance(branch.target, Hop):
                arrived[branch.target] += rate
            yield hop, branch, rate


def push(streams: Iterable[Stream], weighting: Weighting = kernel_weights) -> PortLoads:
    """Adds up the load that the streams put on each port."""
    loads: PortLoads = defaultdict(float)
    for stream in streams:
        for _, branch, rate in carried(stream, weighting):
            for port in branch.ports:
                loads[port] += rate
    return dict(loads)


EndpointPair = tuple[str, str]
"""A source and a destination."""


class StreamShare(NamedTuple):
    """The part of a pair's traffic that belongs to one stream."""

    stream: Stream
    start: Hop
    share: float


class Placement:
    """Where the traffic goes. Each pair uses the IP version `family` if both ends have it, and otherwise the other."""

    def __init__(
        self, intent: Intent, forwarding: Forwarding, paths: Connectivity, senders: Sequence[Sender], family: int
    ) -> None:
        self.intent, self.forwarding, self.paths, self.senders = intent, forwarding, paths, senders
        self.node_of = {endpoint.name: endpoint.node for endpoint in forwarding.plan.endpoints}
        self.rates: dict[EndpointPair, float] = {}
        """The rate of each pair that has a path."""
        self.parts: dict[EndpointPair, list[StreamShare]] = {}
        self.cut_off: dict[EndpointPair, float] = {}
        self.lost: dict[Disposition, float] = defaultdict(float)
        self.unknown: dict[str, None] = {}
        """Why some load cannot be computed."""
        self.family = family
        self._families = (family, 4 if family == 6 else 6)
        self._streams: dict[tuple[str, int, Header], Stream] = {}
        for pair, rate in _pair_rates(senders).items():
            self._place(pair, rate)
        self.streams = [stream for stream in self._streams.values() if stream.entering]
        for stream in self.streams:  # The list grows, as a tunnel may lie under another.
            self.streams += self._tunnelled(stream)
        self.loads = push(self.streams)
        if not (self.loads or self.lost or self.cut_off or self.unknown):
            self.unknown["none of the traffic crosses a link"] = None
        for port in self.loads:
            if not (link := intent.fabric.link_at[port]).speed:
                self.unknown[f"the link {link} has no speed"] = None

    @cached_property
    def speeds(self) -> dict[Port, int]:
        """The speed of each working port that has one."""
        links = self.intent.fabric.link_at.items()
        return {port: link.speed for port, link in links if link.speed and self.paths.works(port)}

    @cached_property
    def nics(self) -> list[LinkLoad]:
        """Servers are not emulated, but their NICs limit a job as any link does."""
        racks = self.intent.traffic.racks
        sent: dict[str, float] = defaultdict(float)
        received: dict[str, float] = defaultdict(float)
        for sender in self.senders:
            for destination, share in sender.shares.items():
                if (sender.endpoint, destination) in self.rates:
                    receivers = racks[destination].size if destination in racks and not sender.converging else 1
                    sent[sender.endpoint] += sender.rate * share
                    received[destination] += sender.rate * share / receivers
        links = []
        for name, rack in racks.items():
            if rack.speed and name in sent:
                node = self.node_of[name]
                links.append(LinkLoad(f"{name}:nic", node, rack.speed, sent[name] / rack.size, (name, node)))
            if rack.speed and name in received:
                node = self.node_of[name]
                links.append(LinkLoad(node, f"{name}:nic", rack.speed, received[name], (node, name)))
        return links

    @cached_property
    def nic_peak(self) -> float:
        return max((nic.utilisation for nic in self.nics), default=0.0)

    def peak(self, loads: PortLoads) -> float:
        """The highest utilisation of any link or NIC under these loads."""
        links = self.intent.fabric.link_at
        return max((self.nic_peak, *(load / speed for port, load in loads.items() if (speed := links[port].speed))))

    def fitting(self, peak: float) -> float:
        """The throughput at which a link with this utilisation is just full."""
        return sum(self.rates.values()) / peak if peak else 0.0

    @cached_property
    def throughput(self) -> float:
        return 0.0 if self.lost else self.fitting(self.peak(self.loads))

    def in_family(self, family: int) -> "Placement":
        """The same traffic, where it prefers that IP version."""
        if family == self.family:
            return self
        return Placement(self.intent, self.forwarding, self.paths, self.senders, family)

    def far_end(self, port: Port) -> Port:
        return self.forwarding.layer2.peer_of[port]

    def _place(self, pair: EndpointPair, rate: float) -> None:
        source, destination = pair
        if self.node_of[source] in self.forwarding.conditions.powered_off:
            self.cut_off[pair] = rate
            return
        parts = [] if source == destination else list(self._parts(source, destination))
        if source != destination and not parts:
            self.unknown[f"{source} and {destination} have no IP version in common"] = None
        results = [part.stream.flow.dispositions(part.start) for part in parts]
        if any(dispositions.keys() != ALL_DELIVERED.keys() for dispositions in results) and self._partitioned(
            source, destination
        ):
            self.cut_off[pair] = rate
            return
        self.rates[pair], self.parts[pair] = rate, parts
        for part, dispositions in zip(parts, results, strict=True):
            for disposition, share in dispositions.items():
                if disposition.lost:
                    self.lost[disposition] += rate * part.share * share
                elif disposition.reason is Reason.UNKNOWN:
                    self.unknown[disposition.detail] = None
            if not any(disposition.reason is Reason.LOOPED for disposition in dispositions):
                part.stream.entering[part.start] += rate * part.share

    def _tunnelled(self, stream: Stream) -> Iterable[Stream]:
        for _, branch, rate in carried(stream) if self.forwarding.underlay.in_use else ():
            for _, each in branch.tunnels:
                if each.flow not in stream.underlay:
                    number = self.forwarding.plan.tree.class_of(parse_address(each.remote))
                    stream.underlay[each.flow] = Stream(stream.destination, number, Header(outer=True), each.flow)
                stream.underlay[each.flow].entering[each.start] += rate
        return stream.underlay.values()

    def _partitioned(self, source: str, destination: str) -> bool:
        return self.node_of[source] in self.paths.cut_off([Owner(destination, self.node_of[destination])])

    def _parts(self, source: str, destination: str) -> Iterator[StreamShare]:
        tenant = self._tenant_of[destination]
        for family in self._families:
            origins, classes = self._sources.get((source, family), []), self._classes.get((destination, family), {})
            for origin in origins:
                start = self.forwarding.origin(origin.node, origin.vrf)
                for number, share in classes.items():
                    key = destination, number, origin.header._replace(tenant=tenant)
                    if key not in self._streams:
                        self._streams[key] = Stream(*key, self.forwarding.flow(*key[1:]))
                    yield StreamShare(self._streams[key], start, share / len(origins))
            if origins and classes:
                return

    @cached_property
    def _tenant_of(self) -> dict[str, str]:
        return {endpoint.name: endpoint.tenant for endpoint in self.forwarding.plan.endpoints}

    @cached_property
    def _sources(self) -> dict[tuple[str, int], list[TrafficSource]]:
        found = defaultdict(list)
        for family, sources in self.forwarding.plan.sources.items():
            for source in sources:
                found[source.name, family].append(source)
        return found

    @cached_property
    def _classes(self) -> dict[tuple[str, int], dict[int, float]]:
        """For each endpoint and family, the share of its addresses in each class."""
        tree = self.forwarding.plan.tree
        sizes = [network.num_addresses for network in tree.networks]
        for network, parent in zip(tree.networks, tree.parents, strict=True):
            if network.prefixlen:
                sizes[parent] -= network.num_addresses
        owned: dict[tuple[str, int], list[int]] = defaultdict(list)
        for family, claims in self.forwarding.plan.destinations.items():
            for claim, numbers in claims.items():
                for owner in claim.owners:
                    owned[owner.name, family] += numbers
        totals = {key: sum(sizes[number] for number in numbers) for key, numbers in owned.items()}
        return {key: {number: sizes[number] / totals[key] for number in numbers} for key, numbers in owned.items()}


def worse_placement(
    intent: Intent, forwarding: Forwarding, paths: Connectivity, senders: Sequence[Sender]
) -> Placement:
    """The worse of the IPv4 and IPv6 placements. Their weights can differ, and a job may use either."""
    families = [family for family, sources in forwarding.plan.sources.items() if sources]
    placements = (Placement(intent, forwarding, paths, senders, family) for family in families)
    return max(placements, key=_harm)


def _harm(placement: Placement) -> tuple[float, ...]:
    lost, cut_off = sum(placement.lost.values()), sum(placement.cut_off.values())
    return lost, bool(placement.unknown), cut_off, -round(placement.throughput)


def _pair_rates(senders: Sequence[Sender]) -> dict[EndpointPair, float]:
    rates: dict[EndpointPair, float] = defaultdict(float)
    for sender in senders:
        for destination, share in sender.shares.items():
            rates[sender.endpoint, destination] += sender.rate * share
    return rates
