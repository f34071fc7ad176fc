"""A running lab at a glance. It stays small however large the lab's tables are."""

from dataclasses import dataclass

from ..model.fabric import Node
from ..model.kernel import MAIN_TABLE, RouteTable
from ..model.recording import Activity, Conditions, Environment, Recording, Snapshot, StepRecord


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


@dataclass(frozen=True)
class Inventory:
    environment: Environment
    nodes: tuple[NodeSummary, ...]
    conditions: Conditions
    unsettled: tuple[Activity, ...]
    deaths: dict[str, str]


def inventory_of(recording: Recording, record: StepRecord) -> Inventory:
    snapshot = record.snapshot
    nodes = tuple(_summary(node, snapshot) for node in recording.intent.fabric.nodes.values())
    return Inventory(recording.environment, nodes, snapshot.conditions, record.unsettled, snapshot.deaths)


def _summary(node: Node, snapshot: Snapshot) -> NodeSummary:
    if (state := snapshot.nodes.get(node.name)) is None:
        return NodeSummary(node.name, node.kind, node.role, "unobserved" if node.name in snapshot.unobserved else "off")
    neighbors = state.router.bgp.neighbors if state.router and state.router.bgp else ()
    return NodeSummary(
        node.name,
        node.kind,
        node.role,
        "daemon died" if node.name in snapshot.deaths else "running",
        state.router.daemons if state.router else (),
        len(neighbors),
        sum(neighbor.established for neighbor in neighbors),
        len(state.kernel.tables.get(MAIN_TABLE, RouteTable()).prefixes),
    )
