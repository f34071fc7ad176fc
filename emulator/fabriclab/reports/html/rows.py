"""Which row of the picture each node stands in, and in what order. A guess here shapes only the picture."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import prod
from statistics import fmean

from ...analysis.cabling import distances, neighbours_of
from ...model.fabric import Fabric, NodeKind, Port

Neighbours = Mapping[str, Iterable[str]]
Levels = dict[str, float]
"""The highest is drawn at the top."""
Cell = tuple[int, int, int]

_MOST_FAMILIES_TRIED, _SWEEPS, _WORTH_REORDERING = 8, 4, 0.9


def natural(name: str | None) -> list[tuple[str, int]]:
    return [(letters, int(digits or 0)) for letters, digits in re.findall(r"(\D*)(\d{0,9})", name or "")]


def has_tiers(fabric: Fabric) -> bool:
    tiers = {node.tier for node in fabric.nodes.values() if node.kind is NodeKind.ROUTER and fabric.ports_of[node.name]}
    return None not in tiers and len(tiers) > 1


def levels_of(fabric: Fabric) -> Levels:
    """The declared tiers, or else rows that follow the cabling. A node without links has no level."""
    neighbours = {name: near for name, near in neighbours_of(fabric).items() if near}
    nodes = [fabric.nodes[name] for name in neighbours]
    levels: Levels = {}
    if has_tiers(fabric):
        levels = {node.name: node.tier for node in nodes if node.tier is not None}
    else:
        inner = {node.name for node in nodes if node.kind is not NodeKind.INJECTOR}
        graph = {name: [far for far in near if far in inner] for name, near in neighbours.items() if name in inner}
        for name in graph:
            if name not in levels:
                part = {each: graph[each] for each in distances(graph, [name])}
                levels |= _by_family(fabric, part) or _from_the_edge(fabric, part)
    return _with_the_rest(levels, neighbours)


def _by_family(fabric: Fabric, graph: Neighbours) -> Levels:
    """A row for each family of names, such as leaf1 and leaf2, if the cabling agrees that they are layers."""
    hosts = {name for name in graph if fabric.nodes[name].kind is NodeKind.HOST}
    switches = {name: [far for far in near if far not in hosts] for name, near in graph.items() if name not in hosts}
    families = defaultdict(list)
    for name in switches:
        families[re.sub(r"\d+", "", name)].append(name)

    def lowness(family: list[str]) -> tuple[bool, int, int]:
        has_hosts = any(far in hosts for name in family for far in graph[name])
        return has_hosts, len(family), -sum(len(switches[name]) for name in family)

    for lowest in sorted(families.values(), key=lowness, reverse=True)[:_MOST_FAMILIES_TRIED]:
        found = distances(switches, lowest)
        layered = len(found) == len(switches) and all(len({found[n] for n in each}) == 1 for each in families.values())
        if layered and len(families) > 1 and len(lowest) > 1:
            return {name: distance + 1 for name, distance in found.items()}
    return {}


def _from_the_edge(fabric: Fabric, graph: Neighbours) -> Levels:
    """Rises from the hosts, or else from the routers with one neighbour, or else from one end."""
    hosts = [name for name in graph if fabric.nodes[name].kind is NodeKind.HOST]
    stubs = [name for name, near in graph.items() if len(list(near)) == 1]
    end = min(graph, key=lambda name: (len(list(graph[name])), natural(name)))
    return {name: distance + (not hosts) for name, distance in distances(graph, hosts or stubs or [end]).items()}


def _with_the_rest(levels: Levels, neighbours: Neighbours) -> Levels:
    """Each other node goes next to its neighbours: between them, below the lowest row, or else above them."""
    lowest = min(levels.values(), default=0)
    while rest := [name for name in neighbours if name not in levels]:
        placed: Levels = {}
        for name in rest:
            if near := {levels[far] for far in neighbours[name] if far in levels}:
                if len(near) > 1 and (min(near) + max(near)) / 2 not in near:
                    placed[name] = (min(near) + max(near)) / 2
                else:
                    placed[name] = min(near) - 1 if max(near) <= lowest else max(near) + 1
        levels = levels | (placed or {rest[0]: lowest})
    return levels


def grid_cells(fabric: Fabric) -> dict[str, Cell]:
    """For a mesh or a torus, whose names number its axes: each node's slice, row and column. Otherwise empty."""
    names = [name for name, node in fabric.nodes.items() if node.kind is NodeKind.ROUTER and fabric.ports_of[name]]
    points = {name: tuple(map(int, re.findall(r"\d{1,9}", name))) for name in names}
    if has_tiers(fabric) or len({re.sub(r"\d{1,9}", "0", name) for name in names}) != 1:
        return {}
    axes = [sorted(set(values)) for values in zip(*points.values(), strict=True)]
    full = len(axes) in (2, 3) and prod(map(len, axes)) == len(names) == len(set(points.values()))
    ends = ((points[link.a.node], points[link.b.node]) for link in fabric.links if _joins(link.ports, points))
    if not full or any(sum(a != b for a, b in zip(*pair, strict=True)) != 1 for pair in ends):
        return {}
    if any(node.kind in (NodeKind.HOST, NodeKind.BRIDGE) or node.region or node.pod for node in fabric.nodes.values()):
        return {}
    return {name: (point[2] if point[2:] else 0, point[1], point[0]) for name, point in points.items()}


def _joins(ports: Iterable[Port], nodes: Mapping[str, object]) -> bool:
    return all(port.node in nodes for port in ports)


def places_in_rows(fabric: Fabric, levels: Levels) -> dict[str, float]:
    """From 0 at the left to 1. Nodes keep the order of their planes and names, unless another shortens the links."""
    rows = defaultdict(list)
    for name in sorted(levels, key=lambda name: (fabric.nodes[name].plane or 0, natural(name))):
        rows[levels[name]].append(name)
    by_name = {name: place for row in rows.values() for name, place in _spread(row).items()}
    if any(node.plane or node.pod or node.region for node in fabric.nodes.values()):
        return by_name
    neighbours = neighbours_of(fabric)

    def length(places: Mapping[str, float]) -> float:
        return sum(abs(places[name] - places[far]) for name in places for far in neighbours[name])

    best, places = by_name, dict(by_name)
    for sweep in range(_SWEEPS):
        downward = sweep % 2 == 0
        for level in sorted(rows, reverse=downward):
            pull = {}
            for name in rows[level]:
                done = [far for far in neighbours[name] if levels[far] != level and (levels[far] > level) == downward]
                pull[name] = round(fmean(places[far] for far in done or [name]), 9)
            rows[level].sort(key=pull.__getitem__)
            places |= _spread(rows[level])
        if length(places) < _WORTH_REORDERING * length(best):
            best = dict(places)
    return best


def _spread(row: list[str]) -> dict[str, float]:
    return {name: (number + 0.5) / len(row) for number, name in enumerate(row)}
