"""Follows the packets that keep a network working, such as ARP, BGP and BFD, through the firewalls on their way.

A session or a neighbour entry that is older than a rule outlives it for a while, so its state proves nothing.
"""

from collections.abc import Iterator
from functools import cache
from ipaddress import IPv6Address, ip_network
from typing import NamedTuple

from ...model.fabric import NodeKind, Port
from ...model.kernel import vrf_of
from .firewall import EPHEMERAL_PORTS, Traffic
from .flow import Bridged, Disposition
from .forwarding import Forwarding
from .header import Ends, Header, Phase
from .neighbors import UNNUMBERED_GATEWAY
from .prefixes import Address, parse_address, parse_interface

Stops = list[Disposition]
"""The rules that drop some of the packets, or may."""

ROUTER_ADVERTISEMENT, _SOLICITATION, _ADVERTISEMENT = 134, 135, 136
_ARP_REQUEST, _ARP_REPLY = 1, 2
_SOLICITED_NODES = int(IPv6Address("ff02::1:ff00:0"))
_ON_LINK = 255


class Adjacency(NamedTuple):
    """Two interfaces on one segment, with the bridges on the way from the first to the second."""

    near: Port
    far: Port
    bridges: tuple[Bridged, ...] = ()
    tunnelled: bool = False

    @property
    def back(self) -> "Adjacency":
        bridges = (each._replace(incoming=each.outgoing, outgoing=each.incoming) for each in reversed(self.bridges))
        return Adjacency(self.far, self.near, tuple(bridges), self.tunnelled)


class Peers(NamedTuple):
    """The two ends of a session, seen from the first."""

    node: str
    vrf: str
    own: Address
    peer: str
    peer_vrf: str
    far: Address
    link: Adjacency | None
    """Set if they share a segment."""

    @property
    def back(self) -> "Peers":
        return Peers(self.peer, self.peer_vrf, self.far, self.node, self.vrf, self.own, self.link and self.link.back)

    def packet(self, protocol: str, port: int) -> Traffic:
        return packet(protocol, port, self.own, self.far, family_of(self.far))


def packet(protocol: str, port: int, source: Address | None, destination: Address | None, family: str) -> Traffic:
    ends = (ip_network(each) if each else None for each in (source, destination))
    hop_limit = _ON_LINK if protocol == "icmp" else None
    return Traffic(family, next(ends), next(ends), protocol, port, own_ports=EPHEMERAL_PORTS, hop_limit=hop_limit)


def family_of(address: Address) -> str:
    return "ip" if address.version == 4 else "ip6"


class ControlTraffic:
    def __init__(self, forwarding: Forwarding) -> None:
        self._forwarding, self._firewalls = forwarding, forwarding.firewalls
        self.suspects = cache(self._suspects)
        self._flow = cache(forwarding.flow)

    def adjacencies(self, node: str, interface: str) -> Iterator[Adjacency]:
        for each in self._forwarding.neighbors.segment(node, interface).neighbors:
            _, bridges, tunnels = each.passage or ((), (), ())
            yield Adjacency(Port(node, interface), Port(each.node, each.interface), bridges, bool(tunnels))

    def adjacency_to(self, node: str, vrf: str, peer: str, address: Address | None, interface: str) -> Adjacency | None:
        """The segment on which a node has a peer: that of the interface if one is given, or else of the address."""
        interfaces = self._forwarding.interfaces[node]
        names = [interface] if interface in interfaces else []
        names = names or [
            name
            for name, each in interfaces.items()
            if vrf_of(interfaces, name) == vrf and address
            if any(address in parse_interface(text).network for text in each.addresses)
        ]
        return next((each for name in names for each in self.adjacencies(node, name) if each.far.node == peer), None)

    def address_on(self, port: Port, like: Address) -> Address | None:
        """The interface's address in the subnet of another address."""
        own = [parse_interface(text) for text in self._forwarding.interfaces[port.node][port.interface].addresses]
        alike = [each for each in own if each.version == like.version and each.is_link_local == like.is_link_local]
        return next((each.ip for each in sorted(alike, key=lambda each: like not in each.network)), None)

    def across(self, adjacency: Adjacency, traffic: Traffic) -> Stops:
        near, far, bridges, _ = adjacency
        found: Stops = []
        if firewall := self._firewalls.get(near.node):
            found += map(firewall.disposition, firewall.route(traffic, "output", "lo", near.interface))
        for each in bridges:
            if firewall := self._firewalls.get(each.node):
                found += map(firewall.disposition, firewall.switch(traffic, each.bridge, each.incoming, each.outgoing))
        if firewall := self._firewalls.get(far.node):
            found += map(firewall.disposition, firewall.route(traffic, "input", far.interface))
        return found

    def between(self, peers: Peers, traffic: Traffic) -> Stops:
        """From the first peer to the second, on their segment or else on every routed path."""
        if peers.link:
            return self.across(peers.link, traffic)
        forwarding, plan = self._forwarding, self._forwarding.plan
        sources = plan.selectors_across(str(peers.own))[0]
        header = Header(sources, None, traffic.protocol, traffic.port, ends=Ends.SESSION, phase=traffic.phase)
        ends = self._flow(plan.tree.class_of(peers.far), header).dispositions(forwarding.origin(peers.node, peers.vrf))
        return [end for end in ends if end.node in self._firewalls and end.detail in self._firewalls[end.node].places]

    def connection(self, peers: Peers, port: int) -> Stops:
        """For each kind of packet of a TCP connection that the first peer opens."""
        ways = ((peers.back if phase.is_answer else peers, phase) for phase in Phase)
        return [
            stop for way, phase in ways for stop in self.between(way, way.packet("tcp", port)._replace(phase=phase))
        ]

    def resolution(self, adjacency: Adjacency, address: Address) -> Stops:
        """For ARP or neighbour discovery: the question from the near end, and its answer."""
        near, devices = adjacency.near, self._forwarding.devices[adjacency.near.node]
        key = near.interface, str(address)
        if key in devices.static_neighbors or key in devices.evpn_neighbors:
            return []
        askers = {self.address_on(near, address)}
        if address.version == 4:
            (asker,) = askers
            request, reply = (
                packet("", _ARP_REQUEST, asker, address, "arp"),
                packet("", _ARP_REPLY, address, asker, "arp"),
            )
            return self.across(adjacency, request) + self.across(adjacency.back, reply)
        if self._forwarding.fabric.nodes[near.node].kind is NodeKind.ROUTER:
            askers.add(self.address_on(near, parse_address("fe80::")))  # It asks so for a packet that it forwards.
        group = IPv6Address(_SOLICITED_NODES | int(address) & 0xFFFFFF)
        return [
            stop
            for asker in sorted(filter(None, askers), key=int)
            for stop in self.across(adjacency, packet("icmp", _SOLICITATION, asker, group, "ip6"))
            + self.across(adjacency.back, packet("icmp", _ADVERTISEMENT, address, asker, "ip6"))
        ]

    def resolution_suspects(self, version: int) -> set[str]:
        if version == 4:
            return self.suspects("arp", "", _ARP_REQUEST) | self.suspects("arp", "", _ARP_REPLY)
        return self.suspects("ip6", "icmp", _SOLICITATION) | self.suspects("ip6", "icmp", _ADVERTISEMENT)

    def unresolved(self, node: str, gateways: set[tuple[str, str]]) -> Iterator[tuple[Adjacency, Address, Stops]]:
        """The neighbours that a node needs, and may fail to resolve. `gateways` has its routes' next hops."""
        suspects = {version: self.resolution_suspects(version) for version in (4, 6)}
        interfaces = self._forwarding.interfaces
        is_router = self._forwarding.fabric.nodes[node].kind is NodeKind.ROUTER
        for name, interface in interfaces[node].items() if any(suspects.values()) else ():
            subnets = [parse_interface(text).network for text in interface.addresses]
            answered: set[Address] = set()
            for adjacency in self.adjacencies(node, name) if subnets and interface.carrier else ():
                nodes = {node, adjacency.far.node, *(each.node for each in adjacency.bridges)}
                held = interfaces[adjacency.far.node][adjacency.far.interface].addresses
                for address in (parse_interface(text).ip for text in held):
                    # The nearest of several anycast gateways answers, and EVPN tells a router of remote hosts.
                    is_moot = address in answered or (adjacency.tunnelled and is_router)
                    answered.add(address)
                    if is_moot or nodes.isdisjoint(suspects[address.version]) or str(address) == UNNUMBERED_GATEWAY:
                        continue
                    is_gateway = (name, str(address)) in gateways
                    if not (is_gateway or any(address in each for each in subnets)):
                        continue
                    if (stops := self.resolution(adjacency, address)) and (
                        is_gateway or self._needs(adjacency, address)
                    ):
                        yield adjacency, address, stops

    def _needs(self, adjacency: Adjacency, address: Address) -> bool:
        """Whether the address is an endpoint's, and nothing else keeps the near end's traffic from it."""
        forwarding, (node, interface) = self._forwarding, (adjacency.near.node, adjacency.near.interface)
        number = forwarding.plan.tree.class_of(address)
        served = (each for each in forwarding.plan.endpoints if each.node == adjacency.far.node)
        if address.is_link_local or not any(forwarding.plan.claim(number, each.tenant) for each in served):
            return False
        return forwarding.trace(node, str(address), vrf=vrf_of(forwarding.interfaces[node], interface)).delivered > 0

    def _suspects(self, family: str, protocol: str, port: int) -> set[str]:
        """The nodes with a rule that might stop such packets. Sound rules accept them anywhere, and so leave none."""
        phases = Phase if protocol == "tcp" else [Phase.FIRST]
        packets = [packet(protocol, port, None, None, family)._replace(phase=each) for each in phases]
        return {name for name, firewall in self._firewalls.items() if any(map(firewall.may_stop, packets))}
