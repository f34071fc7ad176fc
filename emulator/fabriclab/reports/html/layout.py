"""Where each node goes in the picture: regions side by side, pods within them, and a row for each tier."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from ...model.fabric import Fabric, Node, NodeKind

NODE_HEIGHT = 22
_PAGE_WIDTH = 1200
"""The nodes of a row that would be wider than this stand upright."""
_LEAST_WIDTH = 420
"""So that the links of a small fabric lie apart."""
_UPRIGHT_WIDTH, _UPRIGHT_GAP = 13, 2
_BETWEEN_ROWS, _TOP, _MARGIN, _GAP, _LETTER = 74, 73, 14, 6, 6.2


@dataclass(frozen=True)
class Box:
    """A node, by its centre; or a frame, by its top left corner."""

    label: str
    x: float
    y: float
    width: float
    height: float
    upright: bool = False


@dataclass(frozen=True, order=True)
class _Row:
    y: float
    height: float
    upright: bool

    def width_of(self, node: Node) -> float:
        return _UPRIGHT_WIDTH if self.upright else _length(node)


@dataclass(frozen=True)
class Wire:
    """All parallel links between two nodes."""

    ends: tuple[str, str]
    count: int
    path: str


@dataclass(frozen=True)
class Layout:
    nodes: dict[str, Box]
    regions: list[Box]
    pods: list[Box]
    wires: list[Wire]
    width: float
    height: float


def lay_out(fabric: Fabric) -> Layout:
    rows = _rows(fabric)
    height = max((row.y + row.height / 2 for row in rows.values()), default=_TOP) + 3 * _MARGIN
    nodes: dict[str, Box] = {}
    regions, pods, left = [], [], 0.0
    by_region = sorted(fabric.nodes.values(), key=lambda node: (_natural(_region(node, fabric)), _natural(node.pod)))
    for region, group in groupby(by_region, key=lambda node: _region(node, fabric)):
        members = list(group)
        boxes, frames, width = _region_boxes(members, rows, left, 0 if region else _LEAST_WIDTH)
        nodes |= boxes
        pods += frames
        if region:
            regions.append(Box(region, left + 2, 2, width - 4, height - 4))
        left += width
    return Layout(nodes, regions, pods, list(_wires(fabric, nodes)), left, height)


def _region(node: Node, fabric: Fabric) -> str | None:
    if node.kind is NodeKind.INJECTOR and fabric.ports_of[node.name]:
        return fabric.nodes[fabric.peer_of[fabric.ports_of[node.name][0]].node].region
    return node.region


def _region_boxes(
    members: list[Node], rows: dict[str, _Row], left: float, least: float
) -> tuple[dict[str, Box], list[Box], float]:
    """The pods stand side by side. Other nodes are spread across them, or stand beside them in a shared row."""
    pod_rows = {rows[node.name] for node in members if node.pod}
    columns: dict[str | None, list[Node]] = {}
    spread = []
    for node in members:
        if node.pod or rows[node.name] in pod_rows:
            columns.setdefault(node.pod, []).append(node)
        else:
            spread.append(node)
    widths = {pod: _width(nodes, rows) + _MARGIN for pod, nodes in columns.items()}
    width = max(sum(widths.values()), _width(spread, rows), 0 if columns else least) + 2 * _MARGIN
    boxes = _placed(spread, rows, left + _MARGIN, width - 2 * _MARGIN)
    frames, x = [], left + (width - sum(widths.values())) / 2
    for pod, nodes in columns.items():
        placed = _placed(nodes, rows, x + _MARGIN / 2, widths[pod] - _MARGIN)
        top = min(box.y - box.height / 2 for box in placed.values())
        bottom = max(box.y + box.height / 2 for box in placed.values())
        if pod:
            frames.append(Box(pod, x + 3, top - NODE_HEIGHT / 2, widths[pod] - 6, bottom - top + 1.6 * NODE_HEIGHT))
        boxes |= placed
        x += widths[pod]
    return boxes, frames, width


def _by_row(nodes: Iterable[Node], rows: dict[str, _Row]) -> Iterator[tuple[_Row, list[Node]]]:
    ordered = sorted(nodes, key=lambda node: (rows[node.name], node.plane or 0, _natural(node.name)))
    return ((row, list(members)) for row, members in groupby(ordered, key=lambda node: rows[node.name]))


def _width(nodes: list[Node], rows: dict[str, _Row]) -> float:
    widths = (
        len(members) * (max(map(row.width_of, members)) + (_UPRIGHT_GAP if row.upright else _GAP))
        for row, members in _by_row(nodes, rows)
    )
    return max(widths, default=0)


def _placed(nodes: list[Node], rows: dict[str, _Row], left: float, width: float) -> dict[str, Box]:
    return {
        node.name: Box(
            _label(node),
            left + (place + 0.5) * width / len(members),
            row.y,
            row.width_of(node),
            row.height,
            row.upright,
        )
        for row, members in _by_row(nodes, rows)
        for place, node in enumerate(members)
    }


def _label(node: Node) -> str:
    """Without what its frames already say."""
    return node.name.removeprefix(f"{node.pod}-").removeprefix(f"{node.region}-")


def _length(node: Node) -> float:
    return round(len(_label(node)) * _LETTER + 8)


def _natural(name: str | None) -> list[tuple[str, int]]:
    return [(letters, int(digits or 0)) for letters, digits in re.findall(r"(\D*)(\d{0,9})", name or "")]


def _rows(fabric: Fabric) -> dict[str, _Row]:
    levels = _levels(fabric)
    rows: dict[str, _Row] = {}
    top = float(_TOP)
    for level in sorted(set(levels.values()), reverse=True):
        lengths = {name: _length(node) for name, node in fabric.nodes.items() if levels[name] == level}
        upright = sum(lengths.values()) + _GAP * len(lengths) > _PAGE_WIDTH
        height = max(lengths.values()) if upright else NODE_HEIGHT
        rows |= dict.fromkeys(lengths, _Row(top + height / 2, height, upright))
        top += height + _BETWEEN_ROWS
    return rows


def _levels(fabric: Fabric) -> dict[str, int]:
    """A fabric without tiers rises from its hosts."""
    inner = [node for node in fabric.nodes.values() if node.kind is not NodeKind.INJECTOR]
    tiers = {node.name: node.tier for node in inner if node.tier is not None}
    if len(tiers) < len(inner) or len(set(tiers.values())) < 2:
        tiers = _distances(fabric, [node.name for node in inner if node.kind is NodeKind.HOST])
    injectors = (node for node in fabric.nodes.values() if node.kind is NodeKind.INJECTOR)
    return tiers | {node.name: _injector_level(node, fabric, tiers) for node in injectors}


def _injector_level(node: Node, fabric: Fabric, tiers: dict[str, int]) -> int:
    """Next to its routers, so that its links cross no row: below leaves, above the rest, or in a stand-in's place."""
    if node.tier is not None:
        return node.tier
    highest = max((tiers.get(fabric.peer_of[port].node, 0) for port in fabric.ports_of[node.name]), default=0)
    return highest - 1 if highest == min(tiers.values(), default=0) else highest + 1


def _distances(fabric: Fabric, starts: list[str]) -> dict[str, int]:
    distances = dict.fromkeys(starts, 0)
    unreached = sorted(fabric.nodes, key=lambda name: len(fabric.ports_of[name]))
    while True:
        for name in starts:
            for port in fabric.ports_of[name]:
                if (neighbor := fabric.peer_of[port].node) not in distances:
                    distances[neighbor] = distances[name] + 1
                    starts.append(neighbor)
        if not (starts := [name for name in unreached if name not in distances][:1]):
            return distances
        distances[starts[0]] = 0


def _wires(fabric: Fabric, nodes: dict[str, Box]) -> Iterator[Wire]:
    for (first, second), count in Counter(node_pair(link.a.node, link.b.node) for link in fabric.links).items():
        upper, lower = sorted((nodes[first], nodes[second]), key=lambda box: box.y)
        top = upper.y - upper.height / 2
        if upper.y == lower.y:  # An arc, which rises higher the further it goes.
            rise = min(24 + abs(upper.x - lower.x) / 6, 1.25 * _BETWEEN_ROWS)
            path = f"M{upper.x:.0f} {top:.0f}Q{(upper.x + lower.x) / 2:.0f} {top - rise:.0f} {lower.x:.0f} {top:.0f}"
        else:
            path = f"M{upper.x:.0f} {top + upper.height:.0f}L{lower.x:.0f} {lower.y - lower.height / 2:.0f}"
        yield Wire((first, second), count, path)


def node_pair(first: str, second: str) -> tuple[str, str]:
    return min(first, second), max(first, second)
