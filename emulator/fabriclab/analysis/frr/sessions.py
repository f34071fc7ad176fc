"""Which lab node each BGP neighbour and BFD peer is, and whether its session should be up."""

from collections import defaultdict
from dataclasses import dataclass, replace
from enum import StrEnum
from ipaddress import ip_address, ip_interface

from ...model.bgp import BgpNeighbor
from ...model.fabric import Fabric, NodeKind, Port
from ...model.recording import BfdPeer, Conditions, Snapshot
from ..cabling import Cabling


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


@dataclass(frozen=True)
class Session:
    """One router's end of a BGP session."""

    node: str
    neighbor: BgpNeighbor
    peer: str | None = None
    """The node at the other end, as the cables run now. The same as `node` for an ExaBGP on the router itself."""
    port: Port | None = None
    """This and `peer_port` are set where the two share a cable or a bridge."""
    peer_port: Port | None = None
    mirror: BgpNeighbor | None = None
    """The peer's own entry for this session, if it runs bgpd and has one."""
    down_reason: DownReason | None = None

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


def sessions(fabric: Fabric, snapshot: Snapshot, baseline: Snapshot | None = None) -> list[Session]:
    """The session of every BGP neighbour of every router. `baseline` gives addresses that faults have removed."""
    locator = _Locator(fabric, snapshot, baseline or snapshot)
    located = [
        locator.locate(name, neighbor)
        for name, node in snapshot.nodes.items()
        if node.router and node.router.bgp
        for neighbor in node.router.bgp.neighbors
    ]
    between = defaultdict(list)
    for session in located:
        between[session.node, session.peer].append(session)
    paired = [replace(each, mirror=_mirror(each, between.get((each.peer or "", each.node), []))) for each in located]
    faults = _Faults(fabric, snapshot.conditions)
    return [replace(session, down_reason=faults.down_reason(session)) for session in paired]


def bfd_sessions(fabric: Fabric, snapshot: Snapshot, baseline: Snapshot | None = None) -> list[BfdSession]:
    ends = {name: node.router.bfd for name, node in snapshot.nodes.items() if node.router and node.router.bfd}
    if not ends:
        return []
    locator, faults = _Locator(fabric, snapshot, baseline or snapshot), _Faults(fabric, snapshot.conditions)
    located = [
        BfdSession(node, end, *locator.far_end(node, end.address, _scope(end)))
        for node, own in ends.items()
        for end in own
    ]
    between = defaultdict(list)
    for session in located:
        between[session.node, session.peer].append(session.end)
    found = []
    for session in located:
        answering = (far for far in between[session.peer or "", session.node] if _answers(far, session))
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
    if session.peer_port and far.interface not in ("", session.peer_port.interface) and not far.multihop:
        return False
    return far.local_address in ("", end.address) and end.local_address in ("", far.address)


def _mirror(session: Session, opposite: list[Session]) -> BgpNeighbor | None:
    if session.peer == session.node:
        return None
    same_cable = [other for other in opposite if (other.port, other.peer_port) == (session.peer_port, session.port)]
    # Two nodes may have a session in each family, over one cable.
    alike = [other for other in same_cable if _is_ipv4(other.neighbor) == _is_ipv4(session.neighbor)]
    unnumbered = [other for other in same_cable if other.neighbor.interface or session.neighbor.interface]
    routed = [other for other in opposite if not (other.port and session.port)]
    return next((other.neighbor for other in (*alike, *unnumbered, *routed)), None)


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
        self._owners: dict[str, list[Port]] = defaultdict(list)
        for port, addresses in self._addresses.items():
            for address in addresses:
                self._owners[address.partition("/")[0]].append(port)

    def locate(self, node: str, neighbor: BgpNeighbor) -> Session:
        if neighbor.name.startswith("127."):
            return Session(node, neighbor, node if node in self._with_exabgp else None)
        return Session(node, neighbor, *self.far_end(node, neighbor.address or neighbor.name, neighbor.interface))

    def far_end(self, node: str, address: str, interface: str | None) -> tuple[str | None, Port | None, Port | None]:
        """The peer, and the two ports if they share a cable. An unnumbered neighbour has an `interface`."""
        owners = [port for port in self._owners.get(address, []) if port.node != node]
        if interface:
            cables = self._cables(node, interface)
            cables = [cable for cable in cables if cable[1] in owners] or self._speakers_first(cables)
        else:
            cables = [cable for cable in self._cables(node) if cable[1] in owners]
            if not owners:
                cables = self._cables_in_subnet(node, address)
        if cables:
            port, far = cables[0]
            return far.node, port, far
        return owners[0].node if owners else None, None, None

    def _cables(self, node: str, interface: str | None = None) -> list[tuple[Port, Port]]:
        ports = [Port(node, interface)] if interface else self._fabric.ports_of[node]
        return [(port, far) for port in ports if port in self._fabric.peer_of for far in self._cabling.segment(port)]

    def _speakers_first(self, cables: list[tuple[Port, Port]]) -> list[tuple[Port, Port]]:
        return sorted(cables, key=lambda cable: self._fabric.nodes[cable[1].node].kind is NodeKind.HOST)

    def _cables_in_subnet(self, node: str, address: str) -> list[tuple[Port, Port]]:
        """The cables to routers whose subnet has the address, which is then a typo and not an outside neighbour."""
        return [
            (port, far)
            for port, far in self._cables(node)
            if far == self._cabling.peer_of[port]
            and self._fabric.nodes[far.node].kind is not NodeKind.HOST
            and any(ip_address(address) in ip_interface(own).network for own in self._addresses[port])
        ]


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
        if session.peer == session.node:
            return DownReason.CUT if session.node in self._without_exabgp else None
        if session.peer in self._silent:
            return DownReason.CUT
        if session.port and session.peer_port:
            return self._on_cable(session.port, session.peer_port)
        return self._routed(session.node, session.peer)

    def bfd_down_reason(self, session: BfdSession) -> DownReason | None:
        if "shutdown" in (session.end.status, session.mirror and session.mirror.status):
            return DownReason.SHUTDOWN
        # An injector stands for a router outside the lab, and does not speak BFD.
        if session.peer is None or self._fabric.nodes[session.peer].kind is NodeKind.INJECTOR:
            return DownReason.OUTSIDE
        if session.peer in self._conditions.powered_off or (session.peer, "bfdd") in self._conditions.crashed:
            return DownReason.CUT
        if session.port and session.peer_port:
            down_reason = self._on_cable(session.port, session.peer_port)
        else:
            down_reason = self._routed(session.node, session.peer)
        # A daemon that dies takes its BFD sessions with it.
        return down_reason or (DownReason.DISTURBED if {session.node, session.peer} & self._crashed else None)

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
