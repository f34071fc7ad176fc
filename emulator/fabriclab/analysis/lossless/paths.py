"""The ports and turns that some traffic uses in one step, through bridges and under tunnels too.

A switch with 500 ports has 250,000 turns, so they are not listed. A `Junction` has the destinations that arrive by each
port and those that leave by each, as bits, and a turn is in use if its two ports have a bit in common.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ...model.fabric import Port
from ..forwarding.flow import Branch, Decision, Flow, Hop
from ..forwarding.header import Header
from ..forwarding.plan import Claim, Owner, TrafficSource
from ..forwarding.prefixes import parse_address
from ..forwarding.reachability import DataPlane, Proof
from ..forwarding.tunnels import Crossing


@dataclass(eq=False)
class Junction:
    """One look-up in one node. A node has several if it has VRFs, bridges, tunnels or both address families."""

    node: str
    classes: Sequence[int]
    """The address class of each bit. `forwarding.plan.tree.networks` has their prefixes."""
    header: Header
    vrf: str = ""
    tunnel: str = ""
    """In the underlay, the address of the tunnels' far end, which is the only destination."""
    arriving: dict[str, int] = field(default_factory=dict)
    """By the node's interface. What the node sends itself arrives by none."""
    leaving: dict[str, int] = field(default_factory=dict)
    sent: int = 0
    """What the node sends itself."""
    encapsulated: dict[str, int] = field(default_factory=dict)
    """The part of `leaving` that leaves in a tunnel."""
    decapsulated: dict[str, int] = field(default_factory=dict)
    """The part of `arriving` that comes out of one."""
    bridged: bool = False
    """The node switches the frames, and uses no route."""

    def destinations(self, bits: int) -> Iterator[int]:
        """The address classes whose bits are set."""
        while bits:
            yield self.classes[(bits & -bits).bit_length() - 1]
            bits &= bits - 1


class Turn(NamedTuple):
    junction: Junction
    ingress: Port
    egress: Port
    bits: int
    """For `junction.destinations`."""


@dataclass
class Paths:
    peer_of: Mapping[Port, Port]
    """The cables as they are in this step."""
    junctions: list[Junction] = field(default_factory=list)
    tunnels: dict[tuple[str, str], Crossing] = field(default_factory=dict)
    """One crossing for each pair of a node that encapsulates and a node that decapsulates."""

    @cached_property
    def far_of(self) -> dict[str, dict[str, str]]:
        """The far end's interface, by node and interface. Names are much quicker to look up than ports."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for near, far in self.peer_of.items():
            found[near.node][near.interface] = far.interface
        return found

    @cached_property
    def at(self) -> dict[str, list[Junction]]:
        found = defaultdict(list)
        for junction in self.junctions:
            found[junction.node].append(junction)
        return dict(found)

    @cached_property
    def sending(self) -> dict[str, set[str]]:
        """The interfaces by which the traffic leaves each node."""
        return {node: set().union(*(each.leaving for each in own)) for node, own in self.at.items()}

    @cached_property
    def receiving(self) -> dict[str, set[str]]:
        return {node: set().union(*(each.arriving for each in own)) for node, own in self.at.items()}

    def turns(self, ingress: Port) -> Iterator[Turn]:
        """The turns of the traffic that arrives by one port."""
        for junction in self.at.get(ingress.node, ()):
            if arriving := junction.arriving.get(ingress.interface):
                for name, leaving in junction.leaving.items():
                    if bits := arriving & leaving:
                        yield Turn(junction, ingress, Port(ingress.node, name), bits)


def paths_between(plane: DataPlane, senders: Collection[str], receivers: Collection[str]) -> Paths:
    """The paths from some endpoints to others, by their names, for each pair that is meant to communicate."""
    forwarding = plane.forwarding
    plan, dead = forwarding.plan, set(forwarding.conditions.powered_off)
    walk = _Walk(plane)
    for family, sources in plan.sources.items():
        alike: dict[Header, list[TrafficSource]] = defaultdict(list)
        for source in sources:
            if source.name in senders and source.node not in dead:
                alike[source.header].append(source)
        claims: dict[str | None, dict[Claim, list[int]]] = defaultdict(dict)
        for claim, classes in plan.destinations[family].items() if alike else ():
            if any(owner.name in receivers for owner in claim.owners):
                claims[claim.tenant][claim] = classes
        for header, group in alike.items():
            if claims[header.tenant]:
                walk.add(family, header, group, claims[header.tenant])
    return walk.finish()


class _Walk:
    def __init__(self, plane: DataPlane) -> None:
        self._plane, self._forwarding = plane, plane.forwarding
        self._paths = Paths(self._forwarding.layer2.peer_of)
        self._outer: dict[Flow, tuple[Crossing, dict[Hop, int]]] = {}
        """For the outer packets to one address: one of their crossings, and the hops at which they start."""
        self._walked: dict[Flow, set[Hop]] = defaultdict(set)
        self._ends: dict[Crossing, tuple[list[str], list[str]]] = {}

    def add(self, family: int, header: Header, sources: list[TrafficSource], claims: dict[Claim, list[int]]) -> None:
        forwarding = self._forwarding
        origins = {source: forwarding.origin(source.node, source.vrf) for source in sources}
        proof = self._plane.reachability.proofs.get((header, family))
        if proof is None:
            classes = [number for numbers in claims.values() for number in numbers]
            proof = Proof(forwarding, family, classes, header, origins.values(), with_ports=True)
        place = {number: position for position, number in enumerate(proof.classes)}
        owned: dict[tuple[Owner, ...], int] = defaultdict(int)
        for claim, numbers in claims.items():
            owned[claim.owners] |= ((1 << len(numbers)) - 1) << place[numbers[0]]  # A claim's classes are side by side.
        wanted, skipped = 0, dict.fromkeys((source.name for source in sources), 0)
        for owners, bits in owned.items():
            wanted |= bits
            for name in skipped.keys() & forwarding.plan.excused(owners):
                skipped[name] |= bits
        starts: dict[Hop, int] = defaultdict(int)
        for source, origin in origins.items():
            starts[origin] |= wanted & ~skipped[source.name]
        self._follow(starts, proof.decisions(), Junction("", proof.classes, header))

    def finish(self) -> Paths:
        while self._outer:  # A tunnel may run through another.
            flow, (crossing, starts) = self._outer.popitem()
            self._walked[flow].update(starts)
            hops = {hop for start in starts for component in flow.components(start) for hop in component}
            number = self._forwarding.plan.tree.class_of(parse_address(crossing.remote))
            like = Junction("", [number], Header(outer=True), tunnel=crossing.remote)
            self._follow(starts, {hop: [(1, flow.decision(hop))] for hop in sorted(hops)}, like)
        return self._paths

    def _follow(
        self, starts: Mapping[Hop, int], decisions: Mapping[Hop, list[tuple[int, Decision]]], like: Junction
    ) -> None:
        reached = _reached(starts, decisions)
        junctions = {hop: _like(like, hop.node, hop.vrf) for hop, bits in reached.items() if bits}
        self._paths.junctions += junctions.values()
        bridges: dict[tuple[str, tuple[str, ...]], Junction] = {}
        for hop, junction in junctions.items():
            leaving, far_of, junction.sent = junction.leaving, self._paths.far_of[hop.node], starts.get(hop, 0)
            for bits, decision in _merged(decisions[hop], reached[hop]):
                for branch in decision.branches:
                    _, target, ports, passage = branch
                    if passage is None and len(ports) == 1 and type(target) is Hop:
                        # Ports with the same destinations share one integer, which may be thousands of bits long.
                        arriving, far = junctions[target].arriving, far_of[name := ports[0].interface]
                        leaving[name] = leaving[name] | bits if name in leaving else bits
                        arriving[far] = arriving[far] | bits if far in arriving else bits
                    elif ports or passage:
                        self._cross(junction, branch, bits, junctions, bridges)
        self._paths.junctions += bridges.values()

    def _cross(
        self,
        junction: Junction,
        branch: Branch,
        bits: int,
        junctions: Mapping[Hop, Junction],
        bridges: dict[tuple[str, tuple[str, ...]], Junction],
    ) -> None:
        """Adds a branch that passes bridges or tunnels. A bridge has a junction for each way in."""
        if not isinstance(branch.target, Hop):
            return
        ports, tunnels = list(branch.ports), [crossing for _, crossing in branch.tunnels]
        while ports or tunnels:
            if tunnelled := bool(tunnels) and not (ports and ports[0].node == junction.node):
                crossing = tunnels.pop(0)
                node, (exits, entries) = crossing.end.node, self._tunnel(crossing)
            else:
                far = self._paths.peer_of[port := ports.pop(0)]
                node, exits, entries = far.node, [port.interface], [far.interface]
            _add(junction.leaving, exits, bits)
            _add(junction.encapsulated, exits if tunnelled else (), bits)
            if ports or tunnels:
                junction = bridges.setdefault((node, tuple(entries)), _like(junction, node, junction.vrf))
                junction.bridged = True
            else:
                junction = junctions[branch.target]
            _add(junction.arriving, entries, bits)
            _add(junction.decapsulated, entries if tunnelled else (), bits)

    def _tunnel(self, crossing: Crossing) -> tuple[list[str], list[str]]:
        """The interfaces by which a tunnel leaves its first node, and those by which it reaches its last."""
        if crossing not in self._ends:
            first, last = crossing.start.node, crossing.end.node
            beyond = map(self._paths.peer_of.__getitem__, crossing.ports)
            self._ends[crossing] = (
                [port.interface for port in crossing.ports if port.node == first],
                sorted(port.interface for port in beyond if port.node == last),
            )
            self._paths.tunnels.setdefault((first, last), crossing)
            if crossing.start not in self._walked[crossing.flow]:
                self._outer.setdefault(crossing.flow, (crossing, {}))[1][crossing.start] = 1
        return self._ends[crossing]


def _merged(decisions: list[tuple[int, Decision]], wanted: int) -> Iterable[tuple[int, Decision]]:
    """The decisions for some destinations. Those that differ only in their weights become one."""
    alike: dict[object, tuple[int, Decision]] = {}
    for classes, decision in decisions:
        if bits := classes & wanted:
            key: object = decision
            if len(decision.branches) > 1 and not decision.ends:
                _, _, ports, passages = zip(*decision.branches, strict=True)
                key = decision if any(passages) else (decision.targets_id, *map(id, ports))
            alike[key] = (alike[key][0] | bits if key in alike else bits), decision
    return alike.values()


def _like(other: Junction, node: str, vrf: str) -> Junction:
    return Junction(node, other.classes, other.header, vrf, other.tunnel)


def _add(ports: dict[str, int], names: Iterable[str], bits: int) -> None:
    for name in names:
        ports[name] = ports.get(name, 0) | bits


def _reached(starts: Mapping[Hop, int], decisions: Mapping[Hop, list[tuple[int, Decision]]]) -> dict[Hop, int]:
    """The destinations whose traffic comes to each hop. Decisions with the same targets pass theirs on together."""
    reached = dict.fromkeys(decisions, 0) | dict(starts)
    passed: dict[int, int] = defaultdict(int)
    front = dict(starts)
    while front:
        onward: dict[int, int] = defaultdict(int)
        targets = {}
        for hop, new in front.items():
            for classes, decision in decisions[hop]:
                if bits := classes & new:
                    onward[decision.targets_id] |= bits
                    targets[decision.targets_id] = decision.targets
        grown: dict[Hop, int] = defaultdict(int)
        for key, bits in onward.items():
            if bits := bits & ~passed[key]:
                passed[key] |= bits
                for target in targets[key]:
                    grown[target] |= bits
        front = {hop: new for hop, bits in grown.items() if (new := bits & ~reached[hop])}
        for hop, new in front.items():
            reached[hop] |= new
    return reached
