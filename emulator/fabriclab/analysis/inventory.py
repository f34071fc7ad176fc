"""A running lab at a glance. It stays small however large the lab's routing tables are."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..model.fabric import Fabric, Node, Port
from ..model.kernel import Interface
from ..model.recording import Activity, Conditions, Environment, Recording, Snapshot, StepRecord
from .cabling import Cabling
from .targets import require_matching


@dataclass(frozen=True)
class NodeSummary:
    name: str
    kind: str
    role: str | None
    state: str
    daemons: tuple[str, ...] = ()
    neighbors: int = 0
    established: int = 0
    routes: int = 0
    addresses: dict[str, list[str]] = field(default_factory=dict)
    """By interface, with prefix lengths. Link-local addresses, 127.0.0.1 and ::1 are left out."""
    vrfs: dict[str, list[str]] = field(default_factory=dict)
    """The interfaces of each VRF other than the default one."""
    vnis: list[int] = field(default_factory=list)
    """Those that its VXLAN devices serve."""


@dataclass(frozen=True)
class LinkSummary:
    """A cable as it runs now."""

    a: Port
    b: Port
    state: str
    """`up`, `down`, `dropping`, or `unknown` if an end could not be read."""
    speed: int | None
    mtus: tuple[int | None, int | None]


@dataclass(frozen=True)
class Inventory:
    environment: Environment
    nodes: tuple[NodeSummary, ...]
    conditions: Conditions
    unsettled: tuple[Activity, ...]
    deaths: dict[str, str]
    links: tuple[LinkSummary, ...]

    def matching(self, pattern: str) -> list[NodeSummary]:
        by_name = {node.name: node for node in self.nodes}
        return [by_name[name] for name in require_matching(pattern, by_name)]


def inventory_of(recording: Recording, record: StepRecord) -> Inventory:
    snapshot = record.snapshot
    nodes = tuple(_summary(node, snapshot) for node in recording.intent.fabric.nodes.values())
    links = tuple(_links(recording.intent.fabric, snapshot))
    return Inventory(recording.environment, nodes, snapshot.conditions, record.unsettled, snapshot.deaths, links)


def _links(fabric: Fabric, snapshot: Snapshot) -> Iterator[LinkSummary]:
    cabling, seen = Cabling(fabric, snapshot.conditions), set[Port]()
    dropping = {drop.port for drop in snapshot.conditions.drops}
    for near, link in fabric.link_at.items():
        if near in seen:
            continue
        ports = near, cabling.peer_of[near]
        seen.update(ports)
        a, b = (_interface(port, snapshot) for port in ports)
        if any(end and not (end.up and end.carrier) for end in (a, b)):
            state = "down"
        elif any(port.node in snapshot.unobserved for port in ports):
            state = "unknown"
        else:
            state = "down" if not (a and b) else "dropping" if dropping.intersection(ports) else "up"
        yield LinkSummary(*ports, state, link.speed, (a.mtu if a else None, b.mtu if b else None))


def _interface(port: Port, snapshot: Snapshot) -> Interface | None:
    state = snapshot.nodes.get(port.node)
    return state.kernel.interfaces.get(port.interface) if state else None


def _summary(node: Node, snapshot: Snapshot) -> NodeSummary:
    if (state := snapshot.nodes.get(node.name)) is None:
        return NodeSummary(node.name, node.kind, node.role, "unobserved" if node.name in snapshot.unobserved else "off")
    kernel, instances = state.kernel, state.router.bgp_instances.values() if state.router else ()
    neighbors = [each for bgp in instances for each in bgp.neighbors]
    vrfs: dict[str, list[str]] = {vrf: [] for vrf in kernel.vrfs}
    for name, interface in kernel.interfaces.items():
        vrfs.get(interface.master or "", []).append(name)
    return NodeSummary(
        node.name,
        node.kind,
        node.role,
        "daemon died" if node.name in snapshot.deaths else "running",
        state.router.daemons if state.router else (),
        len(neighbors),
        sum(neighbor.established for neighbor in neighbors),
        sum(len(kernel.table_of(vrf).prefixes) for vrf in ("", *vrfs)),
        {name: held for name, interface in state.kernel.interfaces.items() if (held := _routable(interface))},
        vrfs,
        sorted({vni for interface in kernel.interfaces.values() for vni in _vnis(interface)}),
    )


def _vnis(interface: Interface) -> list[int]:
    if not (vxlan := interface.vxlan):
        return []
    mapped = (vni for _, vni in (interface.bridging.vnis if interface.bridging else ()))
    return [vxlan.vni] if vxlan.vni else [*mapped, *(vxlan.accepted or ())]


def _routable(interface: Interface) -> list[str]:
    return [each for each in interface.addresses if not each.startswith(("fe80:", "127.0.0.1/", "::1/"))]
