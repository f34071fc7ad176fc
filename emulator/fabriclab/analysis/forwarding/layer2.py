"""Layer 2: which neighbour receives what a node sends from an interface."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...model.fabric import Fabric, NodeKind, Port
from ...model.kernel import ENCRYPTED_PORT, Interface
from ...model.recording import Conditions
from ..cabling import Cabling
from .flow import Disposition, Reason
from .prefixes import Address, parse_address, parse_interface

UNNUMBERED_GATEWAY = "169.254.0.1"
_MODELLED_KINDS = ("device", "veth", "bridge", "dummy", "loopback", ENCRYPTED_PORT)


class SegmentNeighbor(NamedTuple):
    """An interface that frames can reach."""

    node: str
    interface: str
    ports: tuple[Port, ...]
    """The ports that the frames leave by on their way to it."""


Answering = Callable[[list[SegmentNeighbor]], list[SegmentNeighbor] | str]
"""Given the neighbours that have an address, returns those that answer for it, or the reason that none does."""


@dataclass
class Segment:
    """Everything that a broadcast from one interface reaches."""

    neighbors: list[SegmentNeighbor] = field(default_factory=list)
    cuts: list[str] = field(default_factory=list)
    """For each place where frames are stopped, the reason."""
    unknown: list[str] = field(default_factory=list)
    bridges: set[tuple[str, str]] = field(default_factory=set)


class Layer2:
    def __init__(
        self,
        fabric: Fabric,
        conditions: Conditions,
        interfaces: Mapping[str, Mapping[str, Interface]],
        unmodelled: Mapping[str, tuple[str, ...]],
    ) -> None:
        self._fabric = fabric
        self._interfaces = interfaces
        self._unmodelled = unmodelled
        self._down = set(conditions.down)
        self._powered_off = set(conditions.powered_off)
        self.peer_of = Cabling(fabric, conditions).peer_of
        self.drops = {drop.port: drop.share for drop in conditions.drops}

    def resolve(
        self, node: str, interface: str, segment: Segment, address: str, answering: Answering
    ) -> SegmentNeighbor | Disposition:
        """The neighbour on an interface's segment that answers for a gateway, or for a connected address."""
        if segment.unknown:
            return Disposition(Reason.UNKNOWN, node, segment.unknown[0])
        if address == UNNUMBERED_GATEWAY and len(segment.neighbors) == 1:
            return segment.neighbors[0]
        holders = [neighbor for neighbor in segment.neighbors if self._answers(neighbor, address)]
        if holders:
            if isinstance(answers := answering(holders), str):
                return Disposition(Reason.NO_NEIGHBOR, node, answers)
            holders = answers
        if not holders and address == UNNUMBERED_GATEWAY:
            holders = [each for each in segment.neighbors if self._fabric.nodes[each.node].kind is not NodeKind.HOST]
        if len(holders) == 1:
            return holders[0]
        if holders:
            names = " and ".join(holder.node for holder in holders)
            return Disposition(Reason.UNKNOWN, node, f"{names} may each answer {node}:{interface} for {address}")
        if segment.cuts:
            return Disposition(Reason.LINK_DOWN, node, segment.cuts[0])
        if self._interfaces[node][interface].kind in ("veth", "device") and Port(node, interface) not in self.peer_of:
            return Disposition(Reason.LEFT_LAB, node, f"{node} sends it out of the lab, through {interface}")
        return Disposition(Reason.NO_NEIGHBOR, node, f"no neighbour of {node}:{interface} has {address}")

    def segment(self, node: str, interface: str) -> Segment:
        segment = Segment()
        if self._passes(node, interface, segment):
            if self._interfaces[node][interface].kind == "bridge":
                self._flood(node, interface, "", (), segment)
            else:
                self._cross(Port(node, interface), (), segment)
        return segment

    def is_up(self, node: str, name: str) -> bool:
        interface = self._interfaces.get(node, {}).get(name)
        return bool(interface and interface.up and interface.carrier) and Port(node, name) not in self._down

    def subnet_neighbors(self, node: str, address: Address) -> Iterator[str]:
        """The nodes next to the interface on which a node has this address."""
        for interface in self._interfaces[node].values():
            if any(parse_interface(text).ip == address for text in interface.addresses):
                yield from (neighbor.node for neighbor in self.segment(node, interface.name).neighbors)

    def nodes_near(self, port: Port) -> set[str]:
        """Every node whose frames could pass a port, were all links up."""
        nodes, frontier = set(), [port, self.peer_of[port]]
        seen = set(frontier)
        while frontier:
            near = frontier.pop()
            nodes.add(near.node)
            if bridge := self._bridge_of(near):
                found = {end for member in self._members(near.node, bridge) for end in (member, self.peer_of[member])}
                frontier += found - seen
                seen |= found
        return nodes

    def _passes(self, node: str, name: str, segment: Segment) -> bool:
        """Whether frames get through an interface. If not, the reason is added to the segment."""
        if node in self._powered_off:
            segment.cuts.append(f"{node} is powered off")
        elif node not in self._interfaces:
            if self._fabric.nodes[node].kind is NodeKind.BRIDGE:
                return True
            segment.unknown.append(f"{node} could not be observed")
        elif not self.is_up(node, name):
            segment.cuts.append(f"{node}:{name} is down")
        elif (kind := self._interfaces[node][name].kind) not in _MODELLED_KINDS:
            segment.unknown.append(f"{node}:{name} is a {kind} interface")
        else:
            return True
        return False

    def _cross(self, near: Port, ports: tuple[Port, ...], segment: Segment) -> None:
        far = self.peer_of.get(near)
        if far is None or not self._passes(far.node, far.interface, segment):
            return
        ports = (*ports, near)
        bridge = self._bridge_of(far)
        if bridge is None:
            segment.neighbors.append(SegmentNeighbor(far.node, far.interface, ports))
        elif self._fabric.nodes[far.node].kind is NodeKind.BRIDGE:
            self._flood(far.node, bridge, far.interface, ports, segment)
        elif self._passes(far.node, bridge, segment):
            segment.neighbors.append(SegmentNeighbor(far.node, bridge, ports))
            self._flood(far.node, bridge, far.interface, ports, segment)

    def _flood(self, node: str, bridge: str, incoming: str, ports: tuple[Port, ...], segment: Segment) -> None:
        if (node, bridge) in segment.bridges:
            segment.unknown.append(f"bridges form a ring through {node}")
            return
        segment.bridges.add((node, bridge))
        if unmodelled := self._unmodelled.get(node):
            segment.unknown.append(f"{node} has {', '.join(unmodelled)}")
        for name, interface in self._interfaces.get(node, {}).items():
            if interface.master == bridge and Port(node, name) not in self.peer_of and interface.kind != "dummy":
                segment.unknown.append(
                    f"the bridge {node}:{bridge} has the port {name}, which is not a link of the lab"
                )
        for member in self._members(node, bridge):
            if member.interface != incoming and self._passes(node, member.interface, segment):
                self._cross(member, ports, segment)

    def _bridge_of(self, port: Port) -> str | None:
        if self._fabric.nodes[port.node].kind is NodeKind.BRIDGE:
            return port.node
        interface = self._interfaces.get(port.node, {}).get(port.interface)
        return interface.master if interface else None

    def _members(self, node: str, bridge: str) -> list[Port]:
        return [port for port in self._fabric.ports_of[node] if self._bridge_of(port) == bridge]

    def _answers(self, neighbor: SegmentNeighbor, text: str) -> bool:
        """ARP is answered for any local address; neighbour discovery only for the interface's own."""
        interfaces = self._interfaces[neighbor.node]
        if any(held.partition("/")[0] == text for held in interfaces[neighbor.interface].addresses):
            return True
        if ":" in text:
            return False
        address = parse_address(text)
        return any(
            address in held.network if interface.name == "lo" else address == held.ip
            for interface in interfaces.values()
            for held in map(parse_interface, interface.addresses)
        )
