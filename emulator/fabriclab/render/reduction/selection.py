"""Which routers ExaBGP stands in for: leaves that were not chosen, and pods of which nothing was."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from ...model.design import Design
from ...model.errors import InputError
from ...model.fabric import Node, NodeKind

_LEAF = 1


@dataclass(frozen=True)
class StandIn:
    node: Node
    members: tuple[str, ...]
    routers: frozenset[str]
    """The real routers that it meets. Each pod or leaf among its members meets all of them."""


def choose_stand_ins(design: Design, chosen: Collection[str]) -> list[StandIn]:
    """One for all the pods, or all the leaves, that meet the same real routers."""
    fabric = design.fabric
    real_pods = {fabric.nodes[name].pod for name in chosen} | {None}
    units: dict[tuple[str | None, str | None], list[Node]] = defaultdict(list)
    for node in fabric.nodes.values():
        if node.pod not in real_pods:
            units[node.pod, None].append(node)
        elif node.tier == _LEAF and node.name not in chosen:
            units[node.pod, node.name].append(node)
    absent = {node.name for unit in units.values() for node in unit}
    _require_enough(design, chosen, absent)
    groups: dict[tuple[str | None, str | None, frozenset[str]], list[Node]] = defaultdict(list)
    for (pod, leaf), unit in units.items():
        peers = {fabric.peer_of[port].node for node in unit for port in fabric.ports_of[node.name]}
        groups[unit[0].region, pod if leaf else None, frozenset(peers - absent)] += unit
    stand_ins: dict[str, StandIn] = {}
    for (region, pod, routers), members in groups.items():
        name = _free_name(pod or region, {*fabric.nodes, *stand_ins})
        node = Node(name, NodeKind.INJECTOR, "stand-in", max(each.tier or 0 for each in members), region, pod)
        stand_ins[name] = StandIn(node, tuple(each.name for each in members), routers)
    return list(stand_ins.values())


def _free_name(site: str | None, taken: set[str]) -> str:
    base = f"{site}-stand-in" if site else "stand-in"
    return next(name for name in (base, *(f"{base}{n}" for n in range(2, len(taken) + 3))) if name not in taken)


def _require_enough(design: Design, chosen: Collection[str], absent: set[str]) -> None:
    nodes = design.fabric.nodes
    if any(not node.tier for node in nodes.values()):
        if absent or any(not node.tier and name not in chosen for name, node in nodes.items()):
            raise InputError('ExaBGP stands in only for leaves and pods without routed servers; here write ["*"]')
        return
    leaves = [node for node in nodes.values() if node.tier == _LEAF]
    for region in dict.fromkeys(leaf.region for leaf in leaves):
        if all(leaf.name in absent for leaf in leaves if leaf.region == region):
            raise InputError(f"name a leaf or a pod of {region or 'the fabric'}, or none of its traffic is checked")
    for group in design.detours:
        own = [name for name in group if nodes[name].tier == _LEAF]
        if not absent.issuperset(group) and len(set(own) - absent) < min(2, len(own)):
            raise InputError(
                f"name at least two leaves of {nodes[own[0]].pod}: a spine that loses one rack reaches it through "
                "another leaf, and a stand-in carries no traffic"
            )
