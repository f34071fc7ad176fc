"""A deployed lab's nodes, and what has been done to it."""

from dataclasses import asdict

from rich.console import Group, RenderableType

from ..analysis.inventory import Inventory
from ..common.text import percent
from ..model.recording import Conditions
from .terminal import plain_table


def inventory_document(inventory: Inventory) -> dict[str, object]:
    return {
        "backend": inventory.environment.backend,
        "versions": inventory.environment.versions,
        "settled": not inventory.unsettled,
        "nodes": [asdict(node) for node in inventory.nodes],
        "faults": _faults(inventory.conditions),
    }


def inventory_view(inventory: Inventory) -> RenderableType:
    table = plain_table("Node", "Role", "State", "Daemons", numbers=("Neighbours up", "Routes"))
    for node in inventory.nodes:
        neighbors = f"{node.established}/{node.neighbors}" if node.neighbors else ""
        table.add_row(
            node.name, node.role or node.kind, node.state, " ".join(node.daemons), neighbors, str(node.routes)
        )
    return Group(table, *_faults(inventory.conditions))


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
