"""A deployed lab's nodes, and what has been done to it."""

from dataclasses import asdict, dataclass

from rich.console import Group, RenderableType

from ..model.fabric import Node
from ..model.kernel import MAIN_TABLE, RouteTable
from ..model.recording import Conditions, Recording, Snapshot, StepRecord
from .terminal import plain_table
from .text import percent


@dataclass(frozen=True)
class _Row:
    name: str
    kind: str
    role: str | None
    state: str
    daemons: tuple[str, ...] = ()
    neighbors: int = 0
    established: int = 0
    routes: int = 0


def inventory_document(recording: Recording, record: StepRecord) -> dict[str, object]:
    return {
        "backend": recording.environment.backend,
        "versions": recording.environment.versions,
        "settled": not record.unsettled,
        "nodes": [asdict(_row(node, record.snapshot)) for node in recording.intent.fabric.nodes.values()],
        "faults": _faults(record.snapshot.conditions),
    }


def inventory_view(recording: Recording, record: StepRecord) -> RenderableType:
    table = plain_table("Node", "Role", "State", "Daemons", numbers=("Neighbours up", "Routes"))
    for row in (_row(node, record.snapshot) for node in recording.intent.fabric.nodes.values()):
        neighbors = f"{row.established}/{row.neighbors}" if row.neighbors else ""
        table.add_row(row.name, row.role or row.kind, row.state, " ".join(row.daemons), neighbors, str(row.routes))
    return Group(table, *_faults(record.snapshot.conditions))


def _row(node: Node, snapshot: Snapshot) -> _Row:
    if (state := snapshot.nodes.get(node.name)) is None:
        return _Row(node.name, node.kind, node.role, "unobserved" if node.name in snapshot.unobserved else "off")
    neighbors = state.router.bgp.neighbors if state.router and state.router.bgp else ()
    return _Row(
        node.name,
        node.kind,
        node.role,
        "daemon died" if node.name in snapshot.deaths else "running",
        state.router.daemons if state.router else (),
        len(neighbors),
        sum(neighbor.established for neighbor in neighbors),
        len(state.kernel.tables.get(MAIN_TABLE, RouteTable()).prefixes),
    )


def _faults(conditions: Conditions) -> list[str]:
    kinds = {
        "powered off": conditions.powered_off,
        "down": conditions.down,
        "dropping": [f"{percent(drop.share)} into {drop.port}" for drop in conditions.drops if not drop.wrong_key],
        "MACsec key mismatch": [drop.port for drop in conditions.drops if drop.wrong_key],
        "rewired": [f"{a} to {b}" for a, b in conditions.rewired],
        "crashed": [f"{daemon} on {node}" for node, daemon in conditions.crashed],
        "drained": [*conditions.drained_nodes, *conditions.drained_ports],
        "reconfigured": conditions.reconfigured,
    }
    return [f"{kind}: {', '.join(map(str, things))}" for kind, things in kinds.items() if things]
