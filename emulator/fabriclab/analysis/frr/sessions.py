"""Which lab node each BGP neighbour and BFD peer is, and whether its session should be up."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, lru_cache
from ipaddress import ip_address, ip_interface
from typing import NamedTuple

from ...model.bgp import BgpNeighbor
from ...model.fabric import Fabric, NodeKind, Port
from ...model.kernel import Interface, vrf_of
from ...model.recording import BfdPeer, Conditions, Snapshot
from ..cabling import Cabling
from ..wiring import Cable, Wiring


class DownReason(StrEnum):
    """Why a session need not be up."""

    SHUTDOWN = "shutdown"
    """One of its ends is configured as shut down."""
    OUTSIDE = "outside"
    """No node of the lab is that neighbour."""
    CUT = "cut"
    """An injected fault makes it impossible."""
    DISTURBED = "disturbed"
    """An injected fault may or may not bring it down: partial loss, swapped cables, a dead zebra or bfdd."""


class StackedLink(NamedTuple):
    """Two interfaces that meet over cables, or over a veth pair between two VRFs of one node."""

    near: Port
    far: Port
    cables: tuple[Cable, ...]
    has_detours: bool = False
    """Whether bridges or tunnels may join the two in another way."""


class _FarEnd(NamedTuple):
    peer: str | None = None
    port: Port | None = None
    peer_port: Port | None = None
    peer_vrf: str = ""
    link: StackedLink | None = None


@dataclass(frozen=True)
class Session:
    """One router's end of a BGP session."""

    node: str
    neighbor: BgpNeighbor
    peer: str | None = None
    """The node at the other end, as the cables run now. It is `node` for its own ExaBGP, or for another VRF."""
    port: Port | None = None
    """This and `peer_port` are set where the two share a cable or a bridge."""
    peer_port: Port | None = None
    mirror: BgpNeighbor | None = None
    """The peer's own entry for this session, if it runs bgpd and has one."""
    down_reason: DownReason | None = None
    vrf: str = ""
    peer_vrf: str = ""
    """The VRF of the far end, in whose BGP instance `mirror` is."""
    link: StackedLink | None = None
    """Set in place of the two ports where either end is a VLAN interface, a bond or a bridge."""

    @property
    def interfaces(self) -> tuple[Port, Port] | None:
        """The interfaces that have the two ends' addresses, unless the session is routed."""
        return _interfaces(self)

    @property
    def should_be_up(self) -> bool:
        return self.down_reason is None


@dataclass(frozen=True)
class BfdSession:
    """One router's end of a BFD session. The fields mean what those of a BGP session do."""

    node: str
    end: BfdPeer
    peer: str | None = None
    port: Port | None = None
    peer_port: Port | None = None
    mirror: BfdPeer | None = None
    down_reason: DownReason | None = None
    peer_vrf: str = ""
    link: StackedLink | None = None

    @property
    def vrf(self) -> str:
        return self.end.vrf

    @property
    def interfaces(self) -> tuple[Port, Port] | None:
        return _interfaces(self)


def _interfaces(session: Session | BfdSession) -> tuple[Port, Port] | None:
    if session.port and session.peer_port:
        return session.port, session.peer_port
    return session.link and (session.link.near, session.link.far)


def sessions(
    fabric: Fabric, snapshot: Snapshot, baseline: Snapshot | None = None, vrf: str | None = ""
) -> list[Session]:
    """The session of every BGP neighbour in one VRF of every router, or in all VRFs if `vrf` is None.

    `baseline` gives addresses that faults have removed.
    """
    locator = _Locator(fabric, snapshot, baseline or snapshot)
    between = defaultdict(list)
    located = [
        locator.locate(name, own_vrf, neighbor)
        for name, node in snapshot.nodes.items()
        if node.router
        for own_vrf, bgp in node.router.bgp_instances.items()
        for neighbor in bgp.neighbors
    ]
    for session in located:
        between[(session.node, session.vrf), (session.peer, session.peer_vrf)].append(session)
    faults, found = _Faults(fabric, snapshot.conditions), []
    for each in (session for session in located if vrf in (None, session.vrf)):
        near, far = (each.node, each.vrf), (each.peer or "", each.peer_vrf)
        mirror = _mirror(each, between[near, (each.peer, each.peer_vrf)], between[far, near]) if near != far else None
        paired = replace(each, mirror=mirror)
        found.append(replace(paired, down_reason=faults.down_reason(paired)))
    return found


def bfd_sessions(fabric: Fabric, snapshot: Snapshot, baseline: Snapshot | None = None) -> list[BfdSession]:
    ends = {name: node.router.bfd for name, node in snapshot.nodes.items() if node.router and node.router.bfd}
    if not ends:
        return []
    locator, faults = _Locator(fabric, snapshot, baseline or snapshot), _Faults(fabric, snapshot.conditions)
    located = [
        BfdSession(node, end, **locator.far_end(node, end.vrf, end.address, _scope(end))._asdict())
        for node, own in ends.items()
        for end in own
    ]
    between = defaultdict(list)
    for session in located:
        between[session.node, session.vrf, session.peer, session.peer_vrf].append(session.end)
    found = []
    for session in located:
        opposite = between[session.peer or "", session.peer_vrf, session.node, session.vrf]
        answering = (far for far in opposite if _answers(far, session))
        paired = replace(session, mirror=min(answering, key=lambda far: far.status != "up", default=None))
        found.append(replace(paired, down_reason=faults.bfd_down_reason(paired)))
    return found


def _scope(end: BfdPeer) -> str | None:
    return end.interface if end.address.startswith("fe80:") else None


def _answers(far: BfdPeer, session: BfdSession) -> bool:
    """Whether one of the peer's sessions to this node is the other end of this one."""
    end = session.end
    if far.multihop != end.multihop or (":" in far.address) != (":" in end.address):
        return False
    if session.interfaces and far.interface not in ("", session.interfaces[1].interface) and not far.multihop:
        return False
    return far.local_address in ("", end.address) and end.local_address in ("", far.address)


def _mirror(session: Session, own: list[Session], opposite: list[Session]) -> BgpNeighbor | None:
    """`own` and `opposite` are the sessions that each of the two ends has with the other."""
    same_cable = [other for other in opposite if _faces(other, session)]
    # Two nodes may have a session in each family, over one cable.
    alike = [other for other in same_cable if _is_ipv4(other.neighbor) == _is_ipv4(session.neighbor)]
    unnumbered = [other for other in same_cable if other.neighbor.interface or session.neighbor.interface]
    # They may also have one on a cable and one between their loopbacks, and neither answers the other.
    routed = (
        other
        for other in opposite
        if not (other.interfaces and session.interfaces)
        if other in same_cable or not any(_faces(other, each) for each in own)
    )
    return next((other.neighbor for found in (alike, unnumbered, routed) for other in found), None)


def _faces(first: Session, second: Session) -> bool:
    return first.interfaces == (second.interfaces and second.interfaces[::-1])


def _is_ipv4(neighbor: BgpNeighbor) -> bool:
    return not neighbor.interface and ":" not in (neighbor.address or neighbor.name)


class _Locator:
    def __init__(self, fabric: Fabric, snapshot: Snapshot, baseline: Snapshot) -> None:
        self._fabric = fabric
        self._cabling = Cabling(fabric, snapshot.conditions)
        self._addresses: dict[Port, set[str]] = defaultdict(set)
        for source in (baseline, snapshot):
            for name, node in source.nodes.items():
                for interface in node.kernel.interfaces.values():
                    self._addresses[Port(name, interface.name)].update(interface.addresses)
        self._with_exabgp = {node for node, daemon in snapshot.conditions.crashed if daemon == "exabgp"}
        for source in (baseline, snapshot):
            routers = {name: node.router for name, node in source.nodes.items() if node.router}
            self._with_exabgp |= {name for name, router in routers.items() if "exabgp" in router.daemons}
        self._owners: dict[str, dict[Port, None]] = defaultdict(dict)
        for port, addresses in self._addresses.items():
            for address in addresses:
                self._owners[address.partition("/")[0]][port] = None
        self._nodes = baseline.nodes | snapshot.nodes
        self._wiring = Wiring(self._cabling, self._interfaces)
        self._facing = cache(self._wiring.facing)
        self._tenant = cache(self._marks_of_tenant)
        self._by_vrf = cache(self._interfaces_by_vrf)

    def locate(self, node: str, vrf: str, neighbor: BgpNeighbor) -> Session:
        if neighbor.name.startswith("127."):
            return Session(node, neighbor, node if node in self._with_exabgp else None, vrf=vrf, peer_vrf=vrf)
        far = self.far_end(node, vrf, neighbor.address or neighbor.name, neighbor.interface)
        return Session(node, neighbor, far.peer, far.port, far.peer_port, None, None, vrf, far.peer_vrf, far.link)

    def far_end(self, node: str, vrf: str, address: str, interface: str | None) -> _FarEnd:
        """An unnumbered neighbour has an `interface`."""
        holders = self._owners.get(address, {})
        cables = self._cables(node, interface)
        cables = cables if interface else [cable for cable in cables if self._vrf(cable[0]) == vrf]
        if found := [cable for cable in cables if cable[1] in holders and not self._is_stacked(cable)]:
            return self._on_cable(found[0])
        if link := self._stacked_link(node, vrf, address, interface, holders):
            return _FarEnd(link.far.node, peer_vrf=self._vrf(link.far), link=link)
        owners = [port for port in holders if self._may_be_meant(port, node, vrf)]
        if interface and cables:
            return self._on_cable(self._speakers_first(cables)[0])
        if not owners and (found := self._cables_in_subnet(cables, address)):
            return self._on_cable(found[0])
        if owners[1:]:
            own = self._tenant(node, vrf) or self._vrfs_on_subnet(node, address)
            owners.sort(
                key=lambda port: (
                    port.node == node,
                    -len(own & self._tenant(port.node, self._vrf(port))),
                    self._vrf(port) != vrf,
                )
            )
        return _FarEnd(owners[0].node, peer_vrf=self._vrf(owners[0])) if owners else _FarEnd()

    def _marks_of_tenant(self, node: str, vrf: str) -> set[object]:
        """What tells apart the holders of one address: their VRFs, or the VRFs and bridges that they are cabled to."""
        if vrf or any(each.table is not None for each in self._interfaces(node).values()):
            return {vrf} if vrf else set()
        marks: set[object] = set()
        for _, far in self._cables(node):
            stack = self._wiring.stack(far.node)
            marks |= {self._vrf(Port(far.node, name)) for name in stack.above(far.interface)} - {""}
            if far.interface in stack.bridged_ports and (port := stack.interfaces.get(far.interface)):
                marks.add((port.master, port.bridging and port.bridging.vlans))
        return marks

    def _vrfs_on_subnet(self, node: str, address: str) -> set[object]:
        """The VRFs in which a neighbour may have been meant to be: they have its subnet, and no such neighbour."""
        vrfs = (
            vrf
            for vrf, ports in self._by_vrf(node).items()
            if any(self._has_subnet_of(each, address) for each in ports)
        )
        return {vrf for vrf in vrfs if all(each.name != address for each in self._neighbors(node, vrf))}

    def _neighbors(self, node: str, vrf: str) -> tuple[BgpNeighbor, ...]:
        router = self._nodes[node].router if node in self._nodes else None
        bgp = (router.vrf_bgp.get(vrf) if vrf else router.bgp) if router else None
        return bgp.neighbors if bgp else ()

    def _may_be_meant(self, owner: Port, node: str, vrf: str) -> bool:
        """Tenants reuse addresses. So another VRF of the node is the neighbour only if it peers back."""
        if owner.node != node or self._vrf(owner) == vrf:
            return owner.node != node
        named = (each.address or each.name for each in self._neighbors(node, self._vrf(owner)))
        return any(
            port.node == node and self._vrf(port) == vrf for each in named for port in self._owners.get(each, ())
        )

    def _on_cable(self, cable: Cable) -> _FarEnd:
        return _FarEnd(cable[1].node, *cable, self._vrf(cable[1]))

    def _interfaces(self, node: str) -> dict[str, Interface]:
        return self._nodes[node].kernel.interfaces if node in self._nodes else {}

    def _vrf(self, port: Port) -> str:
        return vrf_of(self._interfaces(port.node), port.interface)

    def _interfaces_by_vrf(self, node: str) -> dict[str, list[Port]]:
        found = defaultdict(list)
        for port in (Port(node, name) for name in self._wiring.stack(node).routed):
            found[self._vrf(port)].append(port)
        return found

    def _is_stacked(self, cable: Cable) -> bool:
        """A member of a bond or a bridge may have the same link-local address as its master, which is what answers."""
        ends = ((self._interfaces(port.node).get(port.interface), port) for port in cable)
        return any(end and end.master and end.master != self._vrf(port) for end, port in ends)

    def _stacked_link(
        self, node: str, vrf: str, address: str, interface: str | None, owners: Collection[Port]
    ) -> StackedLink | None:
        """The link to the neighbour, or to the router in whose place a mistyped address stands."""
        if interface:
            own = [Port(node, interface)]
        else:
            own = [port for port in self._by_vrf(node).get(vrf, ()) if self._has_subnet_of(port, address)]
        for near in own:
            if (veth := self._interfaces(node).get(near.interface)) and veth.kind == "veth" and veth.parent:
                facing: dict[Port, list[Cable]] = {Port(node, veth.parent): []}
            else:
                facing = self._facing(near) or self._on_other_vlans(near)
            candidates = [far for far in facing if far in owners or interface]
            if not candidates and all(port.node == node for port in owners) and self._wiring.is_closed(near):
                candidates = [far for far in facing if self._fabric.nodes[far.node].kind is not NodeKind.HOST]
            if candidates:
                far = min(candidates, key=lambda far: (far not in owners, not self._has_neighbor_on(far)))
                if facing[far] != [(near, far)]:
                    return StackedLink(near, far, tuple(facing[far]), has_detours=not self._wiring.is_closed(near))
        return None

    def _on_other_vlans(self, near: Port) -> dict[Port, list[Cable]]:
        """The interfaces on its cables that, like it, have no counterpart on their VLAN."""
        return {far: cables for far, cables in self._facing(near, any_vlan=True).items() if not self._facing(far)}

    def _has_neighbor_on(self, port: Port) -> bool:
        return any(each.interface == port.interface for each in self._neighbors(port.node, self._vrf(port)))

    def _has_subnet_of(self, port: Port, address: str) -> bool:
        return any(_is_in_subnet(address, own) for own in self._addresses[port])

    def _cables(self, node: str, interface: str | None = None) -> list[tuple[Port, Port]]:
        ports = [Port(node, interface)] if interface else self._fabric.ports_of[node]
        return [(port, far) for port in ports if port in self._fabric.peer_of for far in self._cabling.segment(port)]

    def _speakers_first(self, cables: list[tuple[Port, Port]]) -> list[tuple[Port, Port]]:
        return sorted(cables, key=lambda cable: self._fabric.nodes[cable[1].node].kind is NodeKind.HOST)

    def _cables_in_subnet(self, cables: list[Cable], address: str) -> list[Cable]:
        """The cables to routers whose subnet has the address, which is then a typo and not an outside neighbour."""
        return [
            (port, far)
            for port, far in cables
            if far == self._cabling.peer_of[port]
            and self._fabric.nodes[far.node].kind is not NodeKind.HOST
            and self._has_subnet_of(port, address)
        ]


@lru_cache(maxsize=1 << 12)
def _is_in_subnet(address: str, own: str) -> bool:
    return ip_address(address) in ip_interface(own).network


class _Faults:
    def __init__(self, fabric: Fabric, conditions: Conditions) -> None:
        self._fabric, self._conditions = fabric, conditions
        self._healthy = Cabling(fabric, Conditions())
        self._cabling = Cabling(fabric, conditions)
        self._without_exabgp = {node for node, name in conditions.crashed if name == "exabgp"}
        self._silent = {
            *conditions.powered_off,
            *(node for node, name in conditions.crashed if name == "bgpd"),
            *(node for node in self._without_exabgp if fabric.nodes[node].kind is not NodeKind.ROUTER),
        }
        self._impaired = {node for node, name in conditions.crashed if name in ("zebra", "bfdd")}
        self._crashed = {node for node, name in conditions.crashed if name != "exabgp"}
        self._lossy = {drop.port for drop in conditions.drops if drop.share < 1}
        self._moved = {port for cable in conditions.rewired for port in cable}

    def down_reason(self, session: Session) -> DownReason | None:
        if session.neighbor.shutdown or (session.mirror and session.mirror.shutdown):
            return DownReason.SHUTDOWN
        if session.peer is None:
            return DownReason.OUTSIDE
        if (session.peer, session.peer_vrf) == (session.node, session.vrf):
            return DownReason.CUT if session.node in self._without_exabgp else None
        if session.peer in self._silent:
            return DownReason.CUT
        return self._on_the_way(session, session.peer)

    def bfd_down_reason(self, session: BfdSession) -> DownReason | None:
        if "shutdown" in (session.end.status, session.mirror and session.mirror.status):
            return DownReason.SHUTDOWN
        # An injector stands for a router outside the lab, and does not speak BFD.
        if session.peer is None or self._fabric.nodes[session.peer].kind is NodeKind.INJECTOR:
            return DownReason.OUTSIDE
        if session.peer in self._conditions.powered_off or (session.peer, "bfdd") in self._conditions.crashed:
            return DownReason.CUT
        down_reason = self._on_the_way(session, session.peer)
        # A daemon that dies takes its BFD sessions with it.
        return down_reason or (DownReason.DISTURBED if {session.node, session.peer} & self._crashed else None)

    def _on_the_way(self, session: Session | BfdSession, peer: str) -> DownReason | None:
        if session.port and session.peer_port:
            return self._on_cable(session.port, session.peer_port)
        if not session.link or not session.link.cables:
            return self._routed(session.node, peer)
        reasons = {self._on_cable(*cable) for cable in session.link.cables}
        if reasons == {DownReason.CUT} and not session.link.has_detours:
            return DownReason.CUT
        # A bond hashes the session onto one member, and may take a while to leave one that has failed.
        return DownReason.DISTURBED if any(reasons) else None

    def _on_cable(self, port: Port, far: Port) -> DownReason | None:
        if far not in self._cabling.working_segment(port):
            return DownReason.CUT
        ends = {port, far, self._cabling.peer_of[port], self._cabling.peer_of[far]}
        disturbed = ends & self._lossy or ends & self._moved or {port.node, far.node} & self._impaired
        return DownReason.DISTURBED if disturbed else None

    def _routed(self, node: str, peer: str) -> DownReason | None:
        if not self._cabling.joined(node, peer) and self._healthy.joined(node, peer):
            # A router can go on forwarding after one of its daemons has crashed.
            return DownReason.DISTURBED if self._crashed else DownReason.CUT
        return DownReason.DISTURBED if self._lossy or self._moved or {node, peer} & self._crashed else None
