"""Layer 2: where a frame goes, through cables, bonds, VLANs, bridges and VXLAN tunnels.

A frame for an unknown MAC is flooded. Once the MAC is learned, its flows are hashed over the ways that the flood found.
So where several ways lead to a receiver, each of the shortest counts for an equal share.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...model.fabric import Fabric, NodeKind, Port
from ...model.kernel import Interface, vrf_of
from ...model.layer2 import BridgePort, Vtep
from ...model.recording import Conditions
from ..cabling import Cabling
from .devices import PORT_KINDS, Devices, is_modelled
from .flow import Bridged, Disposition, Passage, Reason
from .frames import BROADCAST, Frame, Leg, flooded, hashed, leads, scaled, stopped, tunnel_count, unreceived
from .prefixes import Address, parse_interface
from .tunnels import Crossing, Underlay
from .vxlan import Vteps

_NO_VLANS = BridgePort()


class SegmentNeighbor(NamedTuple):
    """An interface that frames can reach."""

    node: str
    interface: str
    ports: tuple[Port, ...]
    """The ports that the frames leave by on one of the shortest ways to it."""
    passage: Passage | None = None


@dataclass
class Segment:
    """Everything that a broadcast from one interface reaches. It is taken to get through a tunnel that loses it."""

    neighbors: list[SegmentNeighbor] = field(default_factory=list)
    stops: list[Disposition] = field(default_factory=list)
    """Each place where it is stopped, or cannot be followed."""
    proxies: dict[Bridged, None] = field(default_factory=dict)
    """Each place where a bridge passes it to a port with `neigh_suppress`, and so may answer ARP itself."""
    members: dict[Port, set[Port]] = field(default_factory=dict)
    """For each port of the sender that it may be hashed to, as in a bond, the interfaces that it then reaches."""
    plain: bool = True
    """Whether all frames for a neighbour take the way that the broadcast took, and arrive."""

    @property
    def unknown(self) -> Disposition | None:
        return next((stop for stop in self.stops if stop.reason is Reason.UNKNOWN and not stop.tunnel), None)


class _Ring(Exception):
    """A flood has come back to a bridge."""


class Layer2:
    def __init__(
        self,
        fabric: Fabric,
        conditions: Conditions,
        devices: Mapping[str, Devices],
        unmodelled: Mapping[str, tuple[str, ...]],
        underlay: Underlay,
    ) -> None:
        self._fabric, self._devices, self._unmodelled = fabric, devices, unmodelled
        self.vteps = Vteps(devices, underlay, self._receive)
        self._down = set(conditions.down)
        self._powered_off = set(conditions.powered_off)
        self.peer_of = Cabling(fabric, conditions).peer_of
        self.drops = {drop.port: drop.share for drop in conditions.drops}

    def across_cable(self, near: Port) -> Port | None:
        """The port that gets all of this one's frames, if only a working cable lies between them."""
        far = self.peer_of.get(near)
        return far if far and self._is_bare(near) and self._is_bare(far) and far not in self.drops else None

    def segment(self, node: str, interface: str) -> Segment:
        if far := self.across_cable(near := Port(node, interface)):
            return Segment([SegmentNeighbor(far.node, far.interface, (near,))])
        segment, neighbors = Segment(), dict[Port, SegmentNeighbor]()
        for _, end, ports, passage in sorted(self.send(near, BROADCAST), key=tunnel_count):
            if isinstance(end, Disposition):
                segment.stops.append(end)
            elif end != near:
                neighbors.setdefault(end, SegmentNeighbor(end.node, end.interface, ports, passage))
            if ports and ports[0].node == node and passage and all(each.node != node for each in passage.bridges):
                segment.members.setdefault(ports[0], set()).update([end] if isinstance(end, Port) else [])
            if passage and passage.bridges:
                segment.proxies.update(dict.fromkeys(filter(self._may_answer, passage.bridges)))
            beyond = [self.peer_of[port] for port in ports]
            if any(port in self.drops or not self._is_plain(port.node) for port in (near, *beyond)):
                segment.plain = False
        segment.plain &= self._is_plain(node)
        segment.neighbors = list(neighbors.values())
        return segment

    def send(self, sender: Port, mac: str, heard: tuple[Crossing, ...] = (), vtep: Vtep | None = None) -> list[Leg]:
        """Where the frames for one MAC go. A route may give the far end of the tunnel itself."""
        frame = Frame(sender, mac, heard=heard)
        try:
            return self._transmit(sender.node, sender.interface, frame, vtep)
        except _Ring as ring:
            return stopped(frame, Reason.UNKNOWN, f"bridges form a ring through {ring}")

    def into_tunnel(self, sender: Port, mac: str) -> Leg:
        """One way of the frames for a MAC, as far as their first tunnel."""
        try:
            return self._transmit(sender.node, sender.interface, Frame(sender, mac, ends_in_tunnel=True))[0]
        except _Ring:
            return self.send(sender, mac)[0]

    def answer_by_proxy(self, place: Bridged, address: str, asker: Port) -> str | None:
        """The MAC that a bridge gives for an address, if it has one and its answer gets back to the asker."""
        devices = self._devices[place.node]
        svi = self._svi(place)
        mac = devices.evpn_neighbors.get((svi.name, address)) if svi else None
        if not mac or devices.bridge_fdb.get((place.bridge, place.vlan, mac)) != place.outgoing:
            return None
        pvid = (devices.interfaces[place.incoming].bridging or _NO_VLANS).pvid
        tags = () if place.vlan in (0, pvid) else (place.vlan,)
        frame = Frame(Port(place.node, place.incoming), self._devices[asker.node].mac(asker.interface), tags)
        way = self._receive if place.incoming == place.bridge else self._transmit
        return mac if any(leg.end == asker for leg in way(place.node, place.incoming, frame)) else None

    def withholds(self, place: Bridged, address: str) -> bool:
        """Such a bridge sends no request for an address of its own SVI, or of a macvlan on that, into a tunnel."""
        svi = self._svi(place)
        own = (svi, *self._devices[place.node].stacking.macvlans.get(svi.name, ())) if svi else ()
        return any(text.partition("/")[0] == address for each in own for text in each.addresses)

    def _svi(self, place: Bridged) -> Interface | None:
        devices = self._devices[place.node]
        return (
            devices.stacking.vlans.get((place.bridge, place.vlan)) if place.vlan else devices.interfaces[place.bridge]
        )

    def _may_answer(self, place: Bridged) -> bool:
        incoming, outgoing = (self._interface(place.node, name) for name in (place.incoming, place.outgoing))
        return _suppresses(outgoing) and not _suppresses(incoming)

    def is_up(self, node: str, name: str) -> bool:
        interface = self._interface(node, name)
        return bool(interface and interface.up and interface.carrier) and Port(node, name) not in self._down

    def subnet_neighbors(self, node: str, address: Address) -> Iterator[tuple[str, str]]:
        """The nodes next to the interface on which a node has this address, each with its VRF there."""
        for interface in self._devices[node].interfaces.values():
            if any(parse_interface(text).ip == address for text in interface.addresses):
                for each in self.segment(node, interface.name).neighbors:
                    yield each.node, vrf_of(self._devices[each.node].interfaces, each.interface)

    def nodes_near(self, port: Port) -> set[str]:
        """Every node whose frames could pass a port through cables and plain bridges, were all links up."""
        nodes, frontier = set(), [port, self.peer_of[port]]
        seen = set(frontier)
        while frontier:
            near = frontier.pop()
            nodes.add(near.node)
            found = {end for member in self._fellow_members(near) for end in (member, self.peer_of[member])}
            frontier += found - seen
            seen |= found
        return nodes

    def _fellow_members(self, port: Port) -> list[Port]:
        if self._fabric.nodes[port.node].kind is NodeKind.BRIDGE:
            return self._fabric.ports_of[port.node]
        interface = self._interface(port.node, port.interface)
        members = self._devices[port.node].stacking.members.get(interface.master or "", ()) if interface else ()
        return [member for each in members if (member := Port(port.node, each.name)) in self.peer_of]

    def _interface(self, node: str, name: str) -> Interface | None:
        devices = self._devices.get(node)
        return devices.interfaces.get(name) if devices else None

    def _is_bare(self, port: Port) -> bool:
        """Whether a port works, and keeps its frames to itself."""
        interface = self._interface(port.node, port.interface)
        return bool(
            interface
            and interface.up
            and interface.carrier
            and interface.kind in PORT_KINDS
            and port.interface not in self._devices[port.node].stacking.stacked
            and self._fabric.nodes[port.node].kind is not NodeKind.BRIDGE
            and port.node not in self._powered_off
            and not (self._down and port in self._down)
        )

    def _is_plain(self, node: str) -> bool:
        return node not in self._devices or self._devices[node].plain

    def _stop_at(self, node: str, name: str, frame: Frame) -> list[Leg] | None:
        """Why frames do not get through an interface, if they do not."""
        if node in self._powered_off:
            return stopped(frame, Reason.LINK_DOWN, f"{node} is powered off")
        if node not in self._devices:
            is_switch = self._fabric.nodes[node].kind is NodeKind.BRIDGE
            return None if is_switch else stopped(frame, Reason.UNKNOWN, f"{node} could not be observed")
        if not self.is_up(node, name):
            return stopped(frame, Reason.LINK_DOWN, f"{node}:{name} is down")
        if not is_modelled(interface := self._devices[node].interfaces[name]):
            return stopped(frame, Reason.UNKNOWN, f"{node}:{name} is a {interface.kind} interface")
        return None

    def _transmit(self, node: str, name: str, frame: Frame, vtep: Vtep | None = None) -> list[Leg]:
        if stop := self._stop_at(node, name, frame):
            return stop
        interface = self._interface(node, name)
        if interface is None or self._devices[node].is_port(interface):
            return self._cross(Port(node, name), frame)
        frame = _through(node, name, frame)
        if interface.vxlan:
            return self.vteps.encapsulate(node, interface, interface.vxlan, frame, vtep)
        if interface.kind == "bridge":
            return self._bridge(node, interface, interface, frame)
        if interface.bond_mode:
            members = [each for each in self._devices[node].stacking.members.get(name, ()) if each.bond_active]
            ways = [self._transmit(node, each.name, frame) for each in members]
            if not ways:
                return stopped(frame, Reason.LINK_DOWN, f"the bond {node}:{name} has no active member")
            return flooded(ways, frame) if interface.bond_mode == "broadcast" else hashed(ways)
        if interface.parent is None:
            return unreceived(frame)
        if interface.kind == "veth":
            return self._receive(node, interface.parent, frame)
        tags = frame.tags if interface.vlan is None else (interface.vlan, *frame.tags)
        return self._transmit(node, interface.parent, frame._replace(tags=tags))

    def _cross(self, near: Port, frame: Frame) -> list[Leg]:
        if (far := self.peer_of.get(near)) is None:
            return stopped(frame, Reason.LEFT_LAB, f"{near.node} sends it out of the lab, through {near.interface}")
        if stop := self._stop_at(far.node, far.interface, frame):
            return stop
        frame = frame._replace(ports=(*frame.ports, near))
        legs = self._receive(far.node, far.interface, frame)
        if dropped := self.drops.get(far):
            lost = stopped(frame, Reason.INJECTED_DROP, f"the link from {near} to {far} drops packets")
            return [*scaled(lost, dropped), *scaled(legs, 1 - dropped)]
        return legs

    def _receive(self, node: str, name: str, frame: Frame) -> list[Leg]:
        """As in Linux, a VLAN interface takes its frames before a bridge, a bond or a macvlan sees them."""
        if self._fabric.nodes[node].kind is NodeKind.BRIDGE:
            frame = _entering(Bridged(node, node, 0, name, ""), frame)
            others = (port.interface for port in self._fabric.ports_of[node] if port.interface != name)
            return flooded([self._transmit(node, other, frame) for other in others], frame)
        if stop := self._stop_at(node, name, frame):
            return stop
        devices = self._devices[node]
        interface, stacking = devices.interfaces[name], devices.stacking
        if interface.kind not in PORT_KINDS or interface.parent:
            frame = _through(node, name, frame)
        if frame.tags and (vlan := stacking.vlans.get((name, frame.tags[0]))):
            return self._receive(node, vlan.name, frame._replace(tags=frame.tags[1:]))
        if (master := devices.interfaces.get(interface.master or "")) and master.kind != "vrf":
            if stop := self._stop_at(node, master.name, frame):
                return stop
            if master.kind == "bridge":
                return self._bridge(node, master, interface, _through(node, master.name, frame))
            if not interface.bond_active:
                return stopped(frame, Reason.LINK_DOWN, f"{node}:{name} is not active in the bond {master.name}")
            return self._receive(node, master.name, frame)
        macvlans = stacking.macvlans.get(name, ())
        ways = [self._receive(node, each.name, frame) for each in macvlans if self._wants(node, each.name, frame)]
        if ways and frame.mac != BROADCAST:
            return ways[0]
        if frame.tags:
            text = f"{node}:{name} gets frames with the tag of VLAN {frame.tags[0]}, and has no interface for that VLAN"
            ways.append(stopped(frame, Reason.VLAN_DROP, text, node))
        elif self._wants(node, name, frame):
            ways.insert(0, [Leg(1.0, Port(node, name), frame.ports, frame.passage)])
        return flooded(ways, frame)

    def _wants(self, node: str, name: str, frame: Frame) -> bool:
        return frame.mac in (BROADCAST, self._devices[node].mac(name))

    def _bridge(self, node: str, bridge: Interface, incoming: Interface, frame: Frame) -> list[Leg]:
        """A frame that comes from a port, or from the bridge's own interface."""
        vlan = 0
        if unmodelled := self._unmodelled.get(node):
            return stopped(frame, Reason.UNKNOWN, f"{node} has {', '.join(unmodelled)}")
        if bridge.vlan_aware:
            port = incoming.bridging or _NO_VLANS
            mapped = next((vlan for vlan, vni in port.vnis if vni == frame.vni), port.pvid)
            vlan, frame = frame.tags[0] if frame.tags else mapped, frame._replace(tags=frame.tags[1:])
            if vlan not in port.vlans:
                return _refused(node, incoming, vlan, frame)
        sent = (each.outgoing for each in frame.passage.bridges if each[:3] == (node, bridge.name, vlan))
        if incoming.bridging and incoming.bridging.ignores_echoes and incoming.name in sent:
            # The flood has reached the other ports already. Its echo does harm only if it keeps coming back.
            if (place := (node, bridge.name, vlan)) in frame.echoed:
                raise _Ring(node)
            passage = frame.passage._replace(bridges=tuple(x for x in frame.passage.bridges if x[:3] != place))
            self._switch(node, bridge, incoming, vlan, frame._replace(passage=passage, echoed=(*frame.echoed, place)))
            return unreceived(frame)
        return self._switch(node, bridge, incoming, vlan, frame)

    def _switch(self, node: str, bridge: Interface, incoming: Interface, vlan: int, frame: Frame) -> list[Leg]:
        devices = self._devices[node]

        def leave(outgoing: Interface, is_flooded: bool = True) -> list[Leg]:
            leaving = _entering(Bridged(node, bridge.name, vlan, incoming.name, outgoing.name), frame._replace(vni=0))
            if bridge.vlan_aware:
                port = outgoing.bridging or _NO_VLANS
                if vlan not in port.vlans:
                    return _refused(node, outgoing, vlan, leaving)
                if vlan not in port.untagged:  # Linux maps only a tagged frame to a VNI.
                    vni = dict(port.vnis).get(vlan)
                    leaving = leaving._replace(vni=vni) if vni else leaving._replace(tags=(vlan, *leaving.tags))
            if outgoing is bridge:
                return self._receive(node, bridge.name, leaving)
            if _are_isolated(incoming, outgoing):
                names = " and ".join(sorted((incoming.name, outgoing.name)))
                text = f"{names} are isolated ports of the bridge {node}:{bridge.name}"
                return stopped(leaving, Reason.VLAN_DROP, text, node)
            if (incoming.name, outgoing.name) in devices.split_horizon:
                text = f"{node} sends nothing from {incoming.name} into {outgoing.name}"
                return unreceived(leaving) if is_flooded else stopped(leaving, Reason.VLAN_DROP, text, node)
            if devices.is_port(outgoing) and Port(node, outgoing.name) not in self.peer_of:
                text = f"the bridge {node}:{bridge.name} has the port {outgoing.name}, which is not a link of the lab"
                return stopped(leaving, Reason.UNKNOWN, text)
            return self._transmit(node, outgoing.name, leaving)

        known = devices.bridge_fdb.get((bridge.name, vlan, frame.mac))
        if known is not None and (outgoing := devices.interfaces.get(known or bridge.name)):
            backup = outgoing.bridging and not self.is_up(node, outgoing.name) and outgoing.bridging.backup
            outgoing = devices.interfaces.get(backup or "", outgoing)
            return unreceived(frame) if outgoing is incoming else leave(outgoing, is_flooded=False)
        ways = []
        for each in (bridge, *devices.stacking.members.get(bridge.name, ())):
            if each is not incoming and (not bridge.vlan_aware or vlan in (each.bridging or _NO_VLANS).vlans):
                ways.append(legs := leave(each))
                if each is bridge and frame.mac != BROADCAST and leads(legs):
                    break
        return flooded(ways, frame)


def _suppresses(port: Interface | None) -> bool:
    return bool(port and port.bridging and port.bridging.suppresses)


def _are_isolated(first: Interface, second: Interface) -> bool:
    return bool(first.bridging and first.bridging.isolated and second.bridging and second.bridging.isolated)


def _through(node: str, name: str, frame: Frame) -> Frame:
    devices, bridges, tunnels = frame.passage
    return frame._replace(passage=Passage((*devices, Port(node, name)), bridges, tunnels))


def _entering(bridged: Bridged, frame: Frame) -> Frame:
    devices, bridges, tunnels = frame.passage
    if any(each[:3] == bridged[:3] for each in bridges):
        raise _Ring(bridged.node)
    return frame._replace(passage=Passage(devices, (*bridges, bridged), tunnels))


def _refused(node: str, port: Interface, vlan: int, frame: Frame) -> list[Leg]:
    if not vlan and frame.vni:
        return stopped(frame, Reason.TUNNEL_DROP, f"{node}:{port.name} maps VNI {frame.vni} to no VLAN", node)
    lacks = f"does not carry VLAN {vlan}" if vlan else "has no VLAN for untagged frames"
    return stopped(frame, Reason.VLAN_DROP, f"{node}:{port.name} {lacks}", node)
