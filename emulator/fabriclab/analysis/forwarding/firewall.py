"""What a node's firewall rules do to a packet, and which addresses and services a lab's rules tell apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...model.fabric import Node, NodeKind
from ...model.firewall import INTERFACE_KEYS, PROTOCOLS, WITH_PORTS, Chain, Key, Match
from ...model.kernel import HopGroup, KernelState, vrf_of
from .chains import PASS, Chains, Matcher, Outcome, Place, Span, name_fits, prefixes_of, span_of, spans_of, why_doubtful
from .flow import Disposition, Dispositions, Reason
from .header import ROCE_PORT, Ends, Header, Phase
from .hooks import Hooks, Path, Stage, Way
from .prefixes import Indexes, Network, PrefixTree, parse_network

ANY_PORT, EPHEMERAL_PORTS = (1, 65535), (32768, 60999)
_HOOKS_ON: dict[Path, tuple[str, ...]] = {
    "arrival": ("ingress", "prerouting"),
    "input": ("ingress", "prerouting", "input"),
    "forward": ("ingress", "prerouting", "forward", "postrouting", "egress"),
    "output": ("output", "postrouting", "egress"),
    "leak": ("output", "postrouting", "egress"),
}
_CONNTRACK_PRIORITY = -200
_TCP_FLAGS = {Phase.FIRST: 0x02, Phase.ANSWER: 0x12, Phase.LATER: 0x10, Phase.LATER_ANSWER: 0x10}
_ETHER_TYPES = {"ip": 0x0800, "ip6": 0x86DD, "arp": 0x0806}
_ECHO_REQUEST = {"ip": 8, "ip6": 128}
_EVERYWHERE = {4: parse_network("0.0.0.0/0"), 6: parse_network("::/0")}


class Traffic(NamedTuple):
    """Packets that differ only in the sender's own port. What is None is not known."""

    family: str
    """ip, ip6, arp, or `other` for a frame such as IS-IS sends."""
    source: Network | None = None
    destination: Network | None = None
    protocol: str = ""
    port: int = 0
    """The port of the service; the type of an ICMP message, if it is no echo request; or ARP's operation."""
    phase: Phase = Phase.FIRST
    own_ports: Span = ANY_PORT
    hop_limit: int | None = None

    @property
    def is_nd(self) -> bool:
        return self.family == "ip6" and self.protocol == "icmp" and self.port != 0

    @property
    def scope(self) -> str:
        """Linux passes neighbour discovery and link-local IPv6 through a VRF in ways of their own."""
        address = self.destination and self.destination.network_address
        if not (address and (address.is_multicast or address.is_link_local)):
            return "nd" if self.is_nd else ""
        return "nd" if self.is_nd else "link" if self.family == "ip6" else "multicast"

    def fields(self, own_port: int) -> dict[str, Any]:
        protocol = "icmpv6" if (self.family, self.protocol) == ("ip6", "icmp") else self.protocol
        numbers: dict[str, int | None] = {Key.ETHER_TYPE: _ETHER_TYPES.get(self.family), Key.HOP_LIMIT: self.hop_limit}
        if protocol:
            numbers |= {Key.PROTOCOL: PROTOCOLS.get(protocol) or int(protocol), Key.FRAGMENT: 0}
        if protocol in WITH_PORTS:
            ports = (self.port, own_port) if self.phase.is_answer else (own_port, self.port)
            numbers[Key.SOURCE_PORT], numbers[Key.PORT] = ports
            numbers[Key.TCP_FLAGS] = _TCP_FLAGS[self.phase] if protocol == "tcp" else None
        elif self.protocol == "icmp":
            numbers |= {Key.ICMP_TYPE: self.port or _ECHO_REQUEST[self.family], Key.ICMP_CODE: 0}
        elif self.family == "arp":
            numbers[Key.ARP_OPERATION] = self.port
        fields: dict[str, Any] = {key: (value, value) for key, value in numbers.items() if value is not None}
        fields[Key.FAMILY] = {self.family}
        fields[Key.STATE] = {"untracked" if self.is_nd else "new" if self.phase is Phase.FIRST else "established"}
        if not protocol:
            fields |= dict.fromkeys((Key.PROTOCOL, Key.SOURCE_PORT, Key.PORT))
        if self.source:
            fields[Key.SOURCE] = span_of(self.source)
        if self.destination:
            fields[Key.DESTINATION] = span_of(self.destination)
            multicast = self.destination.prefixlen and self.destination.network_address.is_multicast
            asks_all = self.family == "arp" and self.port == 1
            fields[Key.PACKET_TYPE] = {"multicast" if multicast else "broadcast" if asks_all else "host"}
            if multicast:
                fields[Key.DESTINATION_TYPE] = {"multicast"}
        return fields


Outcomes = dict[Outcome, float]
"""The share of some traffic that has each outcome, other than to pass."""


class Firewall:
    def __init__(self, node: Node, kernel: KernelState, tree: PrefixTree) -> None:
        self.node, self.kernel, self._tree = node.name, kernel, tree
        self._is_switch = node.kind is NodeKind.ROUTER and node.tier != 0
        self.active = kernel.firewall is not None
        """Whether any rule can touch a packet that the node sends, forwards or receives."""
        self.filters_frames = self.active and self._filters_frames()
        """Whether any rule can touch a frame that one of its bridges passes."""
        self.places: dict[str, Place] = {}
        """The rule behind each disposition that has been given, by its `detail`."""
        self._outcomes: dict[tuple[tuple[Way, ...], Traffic, bool], Outcomes] = {}
        self._passing: dict[tuple[object, ...], bool] = {}
        self._alike: dict[object, str] = {}
        self.source_class = cache(self._source_class)
        self.significant_interface = cache(self._significant_interface)

    def losses(self, path: Path, number: int, header: Header, incoming: str, outgoing: str) -> Dispositions:
        """The shares of the traffic that all hooks on a path drop, or make unknown. The rest goes on."""
        traffic = self._traffic(number, header)
        ways, at_an_end = self._hooks.routed(path, traffic.family, incoming, outgoing), path in ("input", "output")
        lenient = at_an_end and self._is_switch and header.ends is Ends.INTENDED and not header.outer
        if (at_an_end and header.ends is Ends.IGNORED and not header.outer) or (
            lenient and path == "input" and not self._is_loopback(number)
        ):
            return {}
        return self._dispositions(self._run(ways, traffic, lenient))

    def passes(self, path: Path, number: int, header: Header, incoming: str, group: HopGroup) -> bool:
        """Whether the rules leave the traffic alone, whichever next hop of a route it takes."""
        if not self.has_rules_on(path):
            return True
        key = path, self._signatures.item(number), self._tree.families[number], header, incoming, group.hops
        if (found := self._passing.get(key)) is None:
            found = not any(self.losses(path, number, header, incoming, each.interface) for each in group.hops)
            self._passing[key] = found
        return found

    def has_rules_on(self, path: Path) -> bool:
        return not self._used_hooks.isdisjoint(_HOOKS_ON[path])

    def bridged(self, number: int, header: Header, bridge: str, incoming: str, outgoing: str) -> Dispositions:
        """The same for a frame in a bridge. A port is the bridge itself where the node sends or takes the frame."""
        return self._dispositions(self.switch(self._traffic(number, header), bridge, incoming, outgoing))

    def route(self, traffic: Traffic, path: Path, incoming: str = "", outgoing: str = "") -> Outcomes:
        return self._run(self._hooks.routed(path, traffic.family, incoming, outgoing, traffic.scope), traffic, False)

    def switch(self, traffic: Traffic, bridge: str, incoming: str, outgoing: str) -> Outcomes:
        return self._run(self._hooks.switched(traffic.family, bridge, incoming, outgoing), traffic, False)

    def may_stop(self, traffic: Traffic, in_transit: bool = False) -> bool:
        """Whether a chain might stop the traffic on some interface. If not, nobody need look at where it goes."""
        stages = (
            Stage((family,), hook, (), "*")
            for family, hook in self._chains
            if family in (traffic.family, "netdev", "bridge") or (family == "inet" and traffic.protocol)
            if not (in_transit and hook in ("input", "output") and family != "bridge")
        )
        return bool(self._run((tuple(stages),), traffic, False))

    def signatures(self, family: int, classes: Indexes) -> Indexes:
        """A small number for each address class. The rules treat classes with equal numbers alike."""
        return self._signatures[classes]

    @cached_property
    def reads_source_ports(self) -> bool:
        return any(Key.SOURCE_PORT in match.keys for match in _matches([self.kernel]))

    @cached_property
    def _signatures(self) -> Indexes:
        present = np.zeros(len(self._tree), np.bool_)
        present[[self._tree.number_of[text] for text in _prefixes([self.kernel], Key.DESTINATION)]] = True
        return self._tree.longest_matches(present) + 1

    @cached_property
    def _chains(self) -> dict[tuple[str, str], list[tuple[Chains, Chain]]]:
        found = defaultdict(list)
        for table in map(Chains, self.kernel.firewall.tables if self.kernel.firewall else ()):
            for chain in table.table.chains:
                if chain.hook:
                    found[table.table.family, chain.hook].append((table, chain))
        return dict(found)

    @cached_property
    def _hooks(self) -> Hooks:
        devices = (name for chains in self._chains.values() for _, chain in chains for name in chain.devices)
        patterns = {*devices, *(value for key in INTERFACE_KEYS for value in _values([self.kernel], key))}
        first: dict[frozenset[str], str] = {}

        @cache
        def alias(name: str) -> str:
            return first.setdefault(frozenset(each for each in patterns if name_fits(each, name)), name)

        return Hooks(self.kernel, alias)

    @cached_property
    def _port_edges(self) -> dict[bool, set[int]]:
        """Where the rules' ranges start and end for the sender's own port, which an answer has as its destination."""
        return {answer: _edges([self.kernel], Key.PORT if answer else Key.SOURCE_PORT) for answer in (False, True)}

    @cached_property
    def _used_hooks(self) -> set[str]:
        return {hook for family, hook in self._chains if family not in ("bridge", "arp")}

    @cached_property
    def _source_prefixes(self) -> set[str]:
        return _prefixes([self.kernel], Key.SOURCE)

    def _filters_frames(self) -> bool:
        shown = self.kernel.firewall and self.kernel.firewall.bridged and self.has_rules_on("forward")
        own = any(family in ("bridge", "netdev") or hook == "ingress" for family, hook in self._chains)
        on_arp = ("arp", "forward") in self._chains
        return bool(shown or own or on_arp) and any(each.kind == "bridge" for each in self.kernel.interfaces.values())

    def _source_class(self, sources: frozenset[str], version: int) -> Network:
        """The longest prefix of the node's own rules that holds a sender."""
        own = (each for each in map(parse_network, sources & self._source_prefixes) if each.version == version)
        return max(own, key=lambda each: each.prefixlen, default=_EVERYWHERE[version])

    def _significant_interface(self, version: int, name: str) -> str:
        """One name for all the interfaces whose arriving packets the rules treat alike, so that they share a hop."""
        if name == "lo":
            return name
        ways = (self._hooks.routed(path, "ip" if version == 4 else "ip6", name, "") for path in ("input", "forward"))
        return self._alike.setdefault((version, vrf_of(self.kernel.interfaces, name), *ways), name)

    def _is_loopback(self, number: int) -> bool:
        """A bridge without ports stands in for a dummy interface, which some kernels lack."""
        address, interfaces = self._tree.networks[number], self.kernel.interfaces.values()
        masters = {each.master for each in interfaces}
        holders = (
            each
            for each in interfaces
            if each.kind in ("loopback", "dummy", "vrf") or (each.kind == "bridge" and each.name not in masters)
        )
        return any(address.overlaps(parse_network(text)) for each in holders for text in each.addresses)

    def _traffic(self, number: int, header: Header) -> Traffic:
        """Every prefix that a rule names is in the tree, so a class lies inside one exactly if its own prefix does."""
        version, networks, longest = self._tree.families[number], self._tree.networks, self._signatures[number] - 1
        return Traffic(
            "ip" if version == 4 else "ip6",
            self.source_class(header.sources, version),
            networks[longest] if longest >= 0 else _EVERYWHERE[version],
            header.protocol,
            header.port if header.protocol in WITH_PORTS else 0,
            header.phase,
            EPHEMERAL_PORTS if header.outer or header.ends is Ends.SESSION else ANY_PORT,
        )

    def _run(self, ways: tuple[Way, ...], traffic: Traffic, lenient: bool) -> Outcomes:
        if (found := self._outcomes.get((ways, traffic, lenient))) is None:
            (low, high), totals = traffic.own_ports, defaultdict[Outcome, int](int)
            edges = self._port_edges[traffic.phase.is_answer] if traffic.protocol in WITH_PORTS else ()
            for start, stop in pairwise(sorted({low, high + 1, *(each for each in edges if low < each <= high)})):
                for way in ways:
                    totals[self._follow(way, traffic.fields(start), lenient)] += stop - start
            whole = (high + 1 - low) * len(ways)
            found = {outcome: part / whole for outcome, part in totals.items() if outcome != PASS}
            self._outcomes[ways, traffic, lenient] = found
        return found

    def _follow(self, way: Way, fields: dict[str, Any], lenient: bool) -> Outcome:
        """A rule that may drop the packet leaves no doubt if a later one surely does. One that may change it does."""
        result, states = PASS, fields[Key.STATE]
        for stage in way:
            facts = dict(stage.facts)
            packet = fields | facts | {key: fields[key] for key in fields.keys() & {Key.DESTINATION_TYPE}}
            for key in (key for key, fact in stage.facts if fact is None):
                del packet[key]
            for table, chain in self._chains_at(stage):
                early = chain.hook in ("prerouting", "output") and chain.priority <= _CONNTRACK_PRIORITY
                unseen = early or chain.hook == "ingress" or table.table.family in ("bridge", "netdev")
                packet[Key.STATE] = facts.get(Key.STATE, states | {"invalid", "untracked"} if unseen else states)
                outcome, notrack = table.run(chain, packet, lenient and stage.hook in ("input", "output"))
                if outcome.drop and not stage.perhaps:
                    return outcome
                if outcome.doubt and outcome.doubt.is_unmodelled:
                    return outcome
                if result == PASS and outcome != PASS:
                    result = Outcome(doubt=outcome.doubt or outcome.drop)
                if notrack and unseen and Key.STATE not in facts:
                    surely = True in notrack and chain.priority != _CONNTRACK_PRIORITY and not stage.perhaps
                    states = {"untracked"} if surely else states | {"untracked"}
        return result

    def _chains_at(self, stage: Stage) -> list[tuple[Chains, Chain]]:
        found = (
            (table, chain)
            for family in stage.families
            for table, chain in self._chains.get((family, stage.hook), ())
            if stage.hook not in ("ingress", "egress")
            or any(stage.device == "*" or name_fits(each, stage.device) for each in chain.devices)
        )
        return sorted(found, key=lambda each: each[1].priority)

    def _dispositions(self, outcomes: Outcomes) -> Dispositions:
        return {self.disposition(outcome): share for outcome, share in outcomes.items()}

    def disposition(self, outcome: Outcome) -> Disposition:
        if place := outcome.doubt:
            found = Disposition(Reason.UNKNOWN, self.node, f"{self.node} has {place}, and {why_doubtful(place)}")
        else:
            place = outcome.drop
            assert place
            found = Disposition(Reason.FILTERED, self.node, f"{self.node}'s firewall drops it by {place}")
        self.places[found.detail] = place
        return found


def firewall_prefixes(kernels: Iterable[KernelState]) -> tuple[set[str], set[str]]:
    """The prefixes by which rules tell sources apart, and those by which they tell destinations apart."""
    filtering = [kernel for kernel in kernels if kernel.firewall]
    return _prefixes(filtering, Key.SOURCE), _prefixes(filtering, Key.DESTINATION)


class Service(NamedTuple):
    """Protocols and ports that every rule of a lab treats alike."""

    ports: tuple[tuple[str, Span], ...]
    """The span is (0, 0) for a protocol without ports."""

    def example(self, protocol: str | None = None) -> tuple[str, int] | None:
        """One protocol and port of the class. None if the class has nothing of the protocol that is asked for."""
        return next(((name, low) for name, (low, _) in self.ports if protocol in (None, name)), None)


def service_name(protocol: str, port: int) -> str:
    if protocol in WITH_PORTS:
        return f"{protocol} port {port}"
    return f"IP protocol {protocol}" if protocol.isdigit() else protocol


def services(kernels: Iterable[KernelState]) -> list[Service]:
    """One for each class of services that the rules tell apart. RoCE comes first, and alone if there are no rules.

    ICMP stands for its echo request, and TCP for the packet that opens a connection.
    """
    filtering = [kernel for kernel in kernels if kernel.firewall]
    tests = [Matcher(each) for each in {part for match in _matches(filtering) for part in _about_services(match)}]
    ranges = [(start, stop - 1) for start, stop in pairwise(sorted({1, 65536, *_edges(filtering, Key.PORT) - {0}}))]
    names = {number: name for name, number in PROTOCOLS.items()}
    # The edges and the two numbers that are set aside for experiments include a protocol that no rule names.
    numbers = {253, 254, *_edges(filtering, Key.PROTOCOL)} & {*range(2, 255)}
    others = (names.get(each, str(each)) for each in sorted(numbers, key=lambda each: (each not in names, each)))
    candidates = [("udp", (ROCE_PORT, ROCE_PORT)), *((name, span) for name in ("tcp", "udp") for span in ranges)]
    candidates += [("icmp", (0, 0)), *(("sctp", span) for span in ranges)]
    candidates += [(name, (0, 0)) for name in others if name not in (*WITH_PORTS, "icmpv6")]
    classes, by_source_port = defaultdict(list), bool(_values(filtering, Key.SOURCE_PORT))
    for protocol, span in candidates:
        packets = [Traffic(family, protocol=protocol, port=span[0]).fields(0) for family in ("ip", "ip6")]
        has_ports = by_source_port and protocol in WITH_PORTS
        classes[has_ports, *(test(packet) for test in tests for packet in packets)].append((protocol, span))
    return [Service(tuple(listed)) for listed in classes.values()]


_SERVICE_KEYS = (Key.PROTOCOL, Key.PORT, Key.ICMP_TYPE, Key.ICMP_CODE, Key.TCP_FLAGS)


def _about_services(match: Match) -> Iterator[Match]:
    if all(key in _SERVICE_KEYS for key in match.keys):
        yield match
        return
    for element in match.elements:
        yield from (Match.of(*each) for each in zip(match.keys, element, strict=True) if each[0] in _SERVICE_KEYS)


def _matches(kernels: Iterable[KernelState]) -> set[Match]:
    tables = (table for kernel in kernels if kernel.firewall for table in kernel.firewall.tables)
    return {match for table in tables for chain in table.chains for rule in chain.rules for match in rule.matches}


def _values(kernels: Iterable[KernelState], key: Key) -> set[str]:
    return {
        element[column]
        for match in _matches(kernels)
        for column, each in enumerate(match.keys)
        if each == key
        for element in match.elements
    }


def _prefixes(kernels: Iterable[KernelState], key: Key) -> set[str]:
    return {str(prefix) for value in _values(kernels, key) for prefix in prefixes_of(value)}


def _edges(kernels: Iterable[KernelState], key: Key) -> set[int]:
    return {edge for value in _values(kernels, key) for low, high in spans_of(key, value) for edge in (low, high + 1)}
