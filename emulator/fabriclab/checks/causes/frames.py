"""Follows one interface's broadcasts through VLANs, bonds and bridges, and notes what is set up wrongly on the way.

Injected faults are ignored, and tunnels are not entered. Most ports are meant to stop most frames, so a problem that
is noted here is a cause only if it lies between two interfaces that have to hear each other.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ...common.text import listed
from ...model.fabric import Port
from ...model.kernel import Interface
from ...model.layer2 import BridgePort
from ..context import Cause, StepContext
from .lines import Lines, device_lines, either

DEFAULT_VLAN = 1
LACP = "802.3ad"
_NEEDS_NO_PARTNER = ("active-backup", "balance-tlb", "balance-alb")


class Domain(NamedTuple):
    """One VLAN of one bridge. In a bridge that is not VLAN-aware, `vlan` is the tag that the frames keep."""

    node: str
    bridge: str
    vlan: int

    def __str__(self) -> str:
        return f"VLAN {self.vlan} of {self.bridge}" if self.vlan else self.bridge


class Frame(NamedTuple):
    sender: Port
    """The last device that the frame left: a port, or the bond that the port is in."""
    tag: int = 0
    tagger: Port | None = None
    """The VLAN interface or the bridge port that tagged it."""


@dataclass(frozen=True)
class Arrival:
    """Where the frames are on one node."""

    port: Port
    """The device by which they come in. On the sending node, the interface with the address."""
    frame: Frame | None = None
    """None on the sending node."""
    domain: Domain | None = None
    problem: Cause | None = None


@dataclass
class Broadcast:
    origin: Port
    arrivals: dict[str, Arrival] = field(default_factory=dict)
    """By node, the nearest first."""
    domains: list[Domain] = field(default_factory=list)
    problem: Cause | None = None
    """What keeps the frames from leaving the interface at all."""
    bonded: list[Arrival] = field(default_factory=list)
    """The far ends of the sender's own bond, which may be on several nodes."""

    @property
    def own_problem(self) -> Cause | None:
        """What is wrong with the interface or its attachment, whoever it is sending to."""
        problems = (each.problem for each in (self.home, *self.bonded) if each)
        return self.problem or next(filter(None, problems), None)

    @property
    def home(self) -> Arrival | None:
        """Where the frames first come to a bridge, or fail to: on the node itself, or at the end of its one cable."""
        own, *others = self.arrivals.values()
        return own if own.domain else others[0] if len(others) == 1 or (others and others[0].domain) else None


class Frames:
    """The broadcasts of one step."""

    def __init__(self, context: StepContext) -> None:
        self._snapshot, self._cabling = context.snapshot, context.cabling
        self.broadcast = cache(self._broadcast)
        self._below = cache(self._stacking)

    def interface(self, port: Port) -> Interface | None:
        state = self._snapshot.nodes.get(port.node)
        return state.kernel.interfaces.get(port.interface) if state else None

    def members(self, master: Port) -> list[Interface]:
        return self._below(master.node)[0].get(master.interface, [])

    def lines(self, port: Port, *words: str) -> Lines:
        return device_lines(self._snapshot, port, *words)

    def vlan_lines(self, port: Port, vlan: int) -> Lines:
        """The line that puts an interface in a VLAN."""
        interface = self.interface(port)
        if interface and interface.kind == "macvlan" and interface.parent:
            return self.vlan_lines(Port(port.node, interface.parent), vlan)
        return self.lines(port, "id") if interface and interface.vlan else self.lines(port, "vid", str(vlan))

    def down(self, port: Port) -> Cause | None:
        """For a device that was never set up, or was shut by hand."""
        interface = self.interface(port)
        if not interface or interface.up or port in self._snapshot.conditions.down:
            return None
        what = f"{port}, the device of VNI {vni}," if interface.vxlan and (vni := interface.vxlan.vni) else port
        advice = f"add `ip link set {port.interface} up` on {port.node}"
        return Cause("link-down", f"{what} is down", advice, (port.node,), self.lines(port, "down"))

    def _stacking(self, node: str) -> tuple[dict[str, list[Interface]], dict[str, list[Interface]]]:
        """A node's devices by their master, and its VLAN interfaces by their parent."""
        members, tagged = defaultdict(list), defaultdict(list)
        for each in self._snapshot.nodes[node].kernel.interfaces.values():
            members[each.master or ""].append(each)
            if each.vlan:
                tagged[each.parent or ""].append(each)
        return members, tagged

    def _vlan_interfaces(self, port: Port) -> list[Interface]:
        return self._below(port.node)[1].get(port.interface, [])

    def _master(self, port: Port, kind: str) -> Interface | None:
        interface = self.interface(port)
        master = self.interface(Port(port.node, interface.master)) if interface and interface.master else None
        return master if master and master.kind == kind else None

    def _broadcast(self, origin: Port) -> Broadcast:
        found = Broadcast(origin, {origin.node: Arrival(origin)})
        for kind in ("bridge", "bond"):
            if master := self._master(origin, kind):
                text = f"{origin} has the address, but is a member of {master.name}, which takes all of its frames"
                advice = f"put the address on {master.name}, or take {origin.interface} out of it"
                found.problem = Cause("wrong-bridge", text, advice, (origin.node,), self.lines(origin, "master"))
        self._send(found, Frame(origin), is_own=True)
        return found

    def _send(self, found: Broadcast, frame: Frame, is_own: bool = False) -> None:
        port, interface = frame.sender, self.interface(frame.sender)
        if not interface or interface.vxlan:
            return
        if is_own:
            found.problem = found.problem or self.down(port)
        lower = Port(port.node, interface.parent or "")
        if interface.vlan and not frame.tag:
            self._send(found, Frame(lower, interface.vlan, port), is_own)
        elif interface.kind == "macvlan":
            self._send(found, frame._replace(sender=lower), is_own)
        elif interface.kind == "bridge":
            self._from_own_bridge(found, interface, frame)
        elif interface.kind == "veth" and interface.parent:
            self._receive(found, lower, frame)
        else:
            members = self.members(port) if interface.kind == "bond" else [interface]
            for near in (Port(port.node, each.name) for each in members):
                for far in self._cabling.segment(near) if near in self._cabling.peer_of else ():
                    self._receive(found, far, frame)
                    if is_own and interface.kind == "bond" and far.node in found.arrivals:
                        found.bonded.append(found.arrivals[far.node])

    def _from_own_bridge(self, found: Broadcast, bridge: Interface, frame: Frame) -> None:
        port, own = frame.sender, bridge.bridging or BridgePort()
        vlan = frame.tag or (own.pvid if bridge.vlan_aware else 0)
        if bridge.vlan_aware and vlan and vlan not in own.vlans and not found.problem:
            text = f"the bridge {port} is not itself in VLAN {vlan}, so its interface for that VLAN gets no frames"
            advice = f"add `bridge vlan add dev {port.interface} vid {vlan} self` on {port.node}"
            found.problem = Cause("vlan-mismatch", text, advice, (port.node,), self.lines(port, "vid", "self"))
        if bridge.vlan_aware and frame.tagger:
            found.problem = found.problem or self._without_ports(frame.tagger, port, vlan)
        domain = Domain(port.node, port.interface, vlan)
        found.arrivals[port.node] = Arrival(found.origin, None, domain)
        self._flood(found, domain, frame, "")

    def _without_ports(self, svi: Port, bridge: Port, vlan: int) -> Cause | None:
        """A switch's SVI is down while its VLAN has no port. A port whose VLAN has no SVI may be the missing one."""
        ports = {each.name: each.bridging or BridgePort() for each in self.members(bridge)}
        if not (own := self.interface(svi)) or own.carrier or any(vlan in each.vlans for each in ports.values()):
            return None
        routed = {0, DEFAULT_VLAN, *(each.vlan for each in self._vlan_interfaces(bridge))}
        spare = [(Port(svi.node, name), each.pvid) for name, each in ports.items() if each.pvid not in routed]
        lines = self.vlan_lines(svi, vlan)
        lines = either(lines, *(self.vlan_lines(*each) for each in spare[:2])) if spare else lines
        text = f"{svi} is down, because no port of {bridge.interface} carries VLAN {vlan}"
        return Cause("vlan-mismatch", text, f"put a port in VLAN {vlan}", (svi.node,), lines)

    def _flood(self, found: Broadcast, domain: Domain, frame: Frame, incoming: str) -> None:
        if domain in found.domains:
            return
        found.domains.append(domain)
        bridge = self.interface(Port(domain.node, domain.bridge))
        for member in self.members(Port(domain.node, domain.bridge)):
            port, carried = Port(domain.node, member.name), member.bridging or BridgePort()
            if member.name == incoming:
                continue
            if not (bridge and bridge.vlan_aware):
                self._send(found, frame._replace(sender=port))
            elif domain.vlan in carried.vlans:
                self._send(found, Frame(port) if domain.vlan in carried.untagged else Frame(port, domain.vlan, port))

    def _receive(self, found: Broadcast, cabled: Port, frame: Frame) -> None:
        if not self.interface(cabled):
            return
        bond = self._master(cabled, "bond")
        port = Port(cabled.node, bond.name) if bond else cabled
        problem = self._bonds_disagree(frame.sender, port) or self.down(port)
        tag = frame.tag
        if upper := next((each for each in self._vlan_interfaces(port) if each.vlan == tag), None):
            port, tag = Port(port.node, upper.name), 0
            problem = problem or self.down(port)
        domain = None
        if bridge := self._master(port, "bridge"):
            problem = problem or self.down(Port(port.node, bridge.name))
            carried = (each.bridging if (each := self.interface(port)) else None) or BridgePort()
            vlan = tag or (carried.pvid if bridge.vlan_aware else 0)
            if bridge.vlan_aware:
                problem = problem or self._not_carried(port, carried, frame, tag)
            if not bridge.vlan_aware or vlan in carried.vlans:
                domain = Domain(port.node, bridge.name, vlan)
        earlier = found.arrivals.get(port.node)
        if not earlier or (earlier.frame and domain and not earlier.domain):
            found.arrivals[port.node] = Arrival(port, frame, domain, problem)
        if domain:
            self._flood(found, domain, frame if tag else Frame(port), port.interface)

    def sends(self, frame: Frame) -> str:
        what = f"VLAN {frame.tag}" if frame.tag else "untagged frames"
        return f"{frame.sender.node} sends {what} on {(frame.tagger or frame.sender).interface}"

    def tag_lines(self, frame: Frame) -> Lines:
        return self.vlan_lines(frame.tagger, frame.tag) if frame.tagger else self.lines(frame.sender)

    def _not_carried(self, port: Port, carried: BridgePort, frame: Frame, tag: int) -> Cause | None:
        """Why a port of a VLAN-aware bridge does not both take these frames and answer in the same way."""
        vlan, nodes = tag or carried.pvid, (port.node, frame.sender.node)
        if vlan in carried.vlans:
            if (vlan in carried.untagged) != bool(tag):
                return None
            text = f"{self.sends(frame)}, but {port} sends VLAN {vlan} back {'untagged' if tag else 'tagged'}"
            advice = f"tag VLAN {vlan} at both ends, or at neither, with `pvid untagged` on {port}"
            lines = either(self.vlan_lines(port, vlan), self.tag_lines(frame))
            return Cause("vlan-mismatch", text, advice, nodes, lines)
        own = f"VLAN {listed(carried.vlans, limit=6)}" if carried.vlans else "no VLAN"
        sender = self.interface(frame.sender)
        used = {each.vlan for each in self._vlan_interfaces(frame.sender)}
        used |= {*sender.bridging.vlans} if sender and sender.bridging else set()
        text = f"{self.sends(frame)}, but {port} carries {'only ' if carried.vlans else ''}{own}"
        text += "" if tag else ", and has no PVID for untagged frames"
        advice = f"add `bridge vlan add dev {port.interface} vid {tag or 'VLAN pvid untagged'}` on {port.node}"
        # A VLAN that the port carries and the far end does not use may be the one that was meant.
        if spare := [each for each in carried.vlans if each != DEFAULT_VLAN and each not in used]:
            lines = either(self.tag_lines(frame), self.vlan_lines(port, spare[0]))
            advice = f"use VLAN {spare[0]} on {frame.sender.node}, or {advice}"
            return Cause("vlan-mismatch", text, advice, nodes[::-1], lines)
        return Cause("vlan-mismatch", text, advice, nodes[:1], self.lines(port, "vid", str(tag)))

    def _bonds_disagree(self, *ends: Port) -> Cause | None:
        """The same answer from either end."""
        first, second = sorted(ends)
        return self._bond_fault(first, second) or self._bond_fault(second, first)

    def _bond_fault(self, bond: Port, far: Port) -> Cause | None:
        own, other = self.interface(bond), self.interface(far)
        if not own or not other or own.kind != "bond" or own.bond_mode in _NEEDS_NO_PARTNER:
            return None
        cabled = [port for each in self.members(bond) if (port := Port(bond.node, each.name)) in self._cabling.peer_of]
        facing = sorted(end for port in cabled if (end := self._cabling.peer_of[port]).node == far.node)
        nodes = tuple(sorted((bond.node, far.node)))
        if loose := [port for port in facing if not self._master(port, "bond")]:
            text = f"{bond} is a bond in mode {own.bond_mode}, but at the far end {listed(loose)}"
            text += f" {'is' if len(loose) == 1 else 'are'} in no bond"
            lines = either(self.lines(bond, "bond"), self.lines(loose[0], "master"))
            return Cause("bond-mismatch", text, "bond the links at both ends, or at neither", nodes, lines)
        partners = sorted({Port(far.node, each.name) for port in facing if (each := self._master(port, "bond"))})
        if len(partners) > 1:
            text = f"the members of {bond} lead to different bonds: {listed(partners)}"
            lines = either(*(self.lines(port, "master") for port in facing))
            return Cause("bond-mismatch", text, f"put {listed(facing)} in one bond", nodes, lines)
        if other.kind == "bond" and own.bond_mode == LACP != other.bond_mode:
            text = f"{bond} speaks LACP, but {far} is in mode {other.bond_mode}, so their links do not aggregate"
            lines = either(self.lines(bond, "bond"), self.lines(far, "bond"))
            return Cause("bond-mismatch", text, "give both bonds the same mode", nodes, lines)
        working = [port for port in cabled if self._cabling.works(port) and self._cabling.peer_of[port] in facing]
        idle = [port for port in working if (each := self.interface(port)) and each.bond_active is False]
        if not (idle and idle == working and own.up and other.up):
            return None
        text = f"{bond} does not use {listed(each.interface for each in idle)}, although the cable to {far} works"
        advice = f"look further with `fabriclab exec LAB {bond.node} -- cat /proc/net/bonding/{bond.interface}`"
        if len(facing) < len(cabled):
            advice = f"give the bonds at its far ends one LACP system MAC, as `evpn mh es-sys-mac` does; or {advice}"
        return Cause("bond-mismatch", text, advice, nodes, either(self.lines(bond, "bond"), self.lines(far, "bond")))
