"""Where each node goes in the picture: regions side by side, pods within them, and a row for each tier."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from unicodedata import east_asian_width

from ...model.fabric import Fabric, Node, NodeKind
from .rows import Cell, Levels, grid_cells, levels_of, natural, places_in_rows
from .wires import BETWEEN_ROWS, Box, Wire, route_wires

NODE_HEIGHT = 22
_PAGE_WIDTH = 1200
"""The nodes of a row that would be wider than this stand upright."""
_LEAST_WIDTH = 420
"""So that the links of a small fabric lie apart."""
_UPRIGHT_WIDTH, _UPRIGHT_GAP = 13, 2
_GAP, _CROSSED_GAP, _LINKED_GAP = 6, 18, 30
"""Between two nodes: at the least, where links cross their row, and where links run along it."""
_TOP, _MARGIN, _LETTER, _LONGEST_LABEL = 73, 14, 6.2, 64


@dataclass(frozen=True, order=True)
class _Row:
    y: float
    height: float
    upright: bool
    gap: float


@dataclass(frozen=True)
class Layout:
    nodes: dict[str, Box]
    regions: list[Box]
    pods: list[Box]
    wires: list[Wire]
    width: float
    height: float


def text_width(text: str) -> float:
    """In the picture's monospaced font."""
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text) * _LETTER


def lay_out(fabric: Fabric, labels: Mapping[str, str] | None = None) -> Layout:
    """`labels` has what nodes are to show in place of their names."""
    linked = {name: node for name, node in fabric.nodes.items() if fabric.ports_of[name]}
    layout = _Arrangement(Fabric(linked, fabric.links), labels or {}).layout()
    return _with_unlinked(layout, sorted(fabric.nodes.keys() - linked.keys(), key=lambda name: (natural(name), name)))


class _Arrangement:
    def __init__(self, fabric: Fabric, labels: Mapping[str, str]) -> None:
        if cells := grid_cells(fabric):
            fabric, levels, self._places = _as_grid(fabric, cells)
        else:
            levels = levels_of(fabric)
            self._places = places_in_rows(fabric, levels)
        self._fabric = fabric
        self._labels = _short_names(fabric.nodes.values()) | dict(labels)
        self._lengths = {name: _length(label) for name, label in self._labels.items()}
        self._rows = dict(self._stacked(levels, may_stand=not cells))

    def layout(self) -> Layout:
        height = max((row.y + row.height / 2 for row in self._rows.values()), default=0) + 3 * _MARGIN
        nodes: dict[str, Box] = {}
        regions, pods, left = [], [], 0.0
        ordered = sorted(self._fabric.nodes.values(), key=lambda node: (_key(self._region(node)), _key(node.pod)))
        groups = [(region, list(members)) for region, members in groupby(ordered, key=self._region)]
        for region, members in groups:
            least = 1.3 * text_width(region) if region else 0 if groups[1:] else _LEAST_WIDTH
            boxes, frames, width = self._region_boxes(members, left, least)
            nodes |= boxes
            pods += frames
            if region:
                regions.append(Box(region, left + 2, 2, width - 4, height - 4))
            left += width
        return Layout(nodes, regions, pods, list(route_wires(self._fabric.links, nodes, left)), left, height)

    def _stacked(self, levels: Levels, may_stand: bool) -> Iterator[tuple[str, _Row]]:
        members = defaultdict(list)
        for name, level in levels.items():
            members[level].append(name)
        spans = {tuple(sorted(levels[port.node] for port in link.ports)) for link in self._fabric.links}
        top = float(_TOP + _MARGIN * any(node.region for node in self._fabric.nodes.values()))
        for level in sorted(members, reverse=True):
            lengths = [self._lengths[name] for name in members[level]]
            upright = may_stand and sum(lengths) + _GAP * len(lengths) > _PAGE_WIDTH
            gap = _UPRIGHT_GAP if upright else _LINKED_GAP if (level, level) in spans else _GAP
            if any(low < level < high for low, high in spans):
                gap = max(gap, _CROSSED_GAP)
            height = max(lengths) if upright else NODE_HEIGHT
            yield from ((name, _Row(top + height / 2, height, upright, gap)) for name in members[level])
            top += height + BETWEEN_ROWS

    def _region(self, node: Node) -> str | None:
        """A node that is not a router, and has no region of its own, is drawn in its first neighbour's."""
        fabric = self._fabric
        if node.kind is NodeKind.INJECTOR or (node.kind is not NodeKind.ROUTER and not node.region):
            return fabric.nodes[fabric.peer_of[fabric.ports_of[node.name][0]].node].region
        return node.region

    def _region_boxes(self, members: list[Node], left: float, least: float) -> tuple[dict[str, Box], list[Box], float]:
        """The pods stand side by side. Other nodes are spread across them, or stand beside them in the pods' rows."""
        pod_heights = [self._rows[node.name].y for node in members if node.pod]
        highest, lowest = min(pod_heights, default=0), max(pod_heights, default=0)
        columns: dict[str | None, list[Node]] = {}
        spread = []
        for node in members:
            if highest <= self._rows[node.name].y <= lowest:
                columns.setdefault(node.pod, []).append(node)
            else:
                spread.append(node)
        widths = {pod: max(self._width(nodes), text_width(pod or "")) + _MARGIN for pod, nodes in columns.items()}
        width = max(sum(widths.values()), self._width(spread), least) + 2 * _MARGIN
        boxes = self._placed(spread, left + _MARGIN, width - 2 * _MARGIN)
        frames, x = [], left + (width - sum(widths.values())) / 2
        for pod, nodes in columns.items():
            placed = self._placed(nodes, x + _MARGIN / 2, widths[pod] - _MARGIN)
            top = min(box.y - box.height / 2 for box in placed.values())
            bottom = max(box.y + box.height / 2 for box in placed.values())
            if pod:
                frames.append(Box(pod, x + 3, top - NODE_HEIGHT / 2, widths[pod] - 6, bottom - top + 1.6 * NODE_HEIGHT))
            boxes |= placed
            x += widths[pod]
        return boxes, frames, width

    def _by_row(self, nodes: Iterable[Node]) -> Iterator[tuple[_Row, list[str]]]:
        ordered = sorted((node.name for node in nodes), key=lambda name: (self._rows[name], self._places[name]))
        return ((row, list(names)) for row, names in groupby(ordered, key=self._rows.__getitem__))

    def _width_of(self, name: str) -> float:
        return _UPRIGHT_WIDTH if self._rows[name].upright else self._lengths[name]

    def _width(self, nodes: list[Node]) -> float:
        return max((sum(self._width_of(n) + row.gap for n in names) for row, names in self._by_row(nodes)), default=0)

    def _placed(self, nodes: list[Node], left: float, width: float) -> dict[str, Box]:
        boxes = {}
        for row, names in self._by_row(nodes):
            gap = (width - sum(map(self._width_of, names))) / len(names)
            x = left + gap / 2
            for name in names:
                own = self._width_of(name)
                boxes[name] = Box(self._labels[name], round(x + own / 2, 1), row.y, own, row.height, row.upright)
                x += own + gap
        return boxes


def _as_grid(fabric: Fabric, cells: Mapping[str, Cell]) -> tuple[Fabric, Levels, dict[str, float]]:
    """The slices stand side by side, as pods do. Injectors go above them."""
    sliced = len({cell[0] for cell in cells.values()}) > 1
    nodes = {
        name: replace(fabric.nodes[name], pod=f"slice {z}" if sliced else None) for name, (z, _, _) in cells.items()
    }
    others = [name for name in fabric.nodes if name not in cells]
    levels: Levels = {name: -row for name, (_, row, _) in cells.items()}
    places: dict[str, float] = {name: column for name, (_, _, column) in cells.items()}
    places |= {name: place for place, name in enumerate(others)}
    return Fabric(fabric.nodes | nodes, fabric.links), levels | dict.fromkeys(others, 1), places


def _with_unlinked(layout: Layout, names: list[str]) -> Layout:
    """Nodes without links get a frame of their own, below the others."""
    if not names:
        return layout
    labels = {name: _clipped(name) for name in names}
    width = max(layout.width, _LEAST_WIDTH, *(_length(label) + 4 * _MARGIN for label in labels.values()))
    nodes, x, y = dict(layout.nodes), 2.0 * _MARGIN, layout.height + NODE_HEIGHT + _GAP
    for name, label in labels.items():
        if x + _length(label) > width - 2 * _MARGIN:
            x, y = 2 * _MARGIN, y + NODE_HEIGHT + _GAP
        nodes[name] = Box(label, x + _length(label) / 2, y, _length(label), NODE_HEIGHT)
        x += _length(label) + _GAP
    frame = Box("no links", _MARGIN, layout.height + _GAP, width - 2 * _MARGIN, y - layout.height + 2 * _MARGIN)
    return replace(layout, nodes=nodes, pods=[*layout.pods, frame], width=width, height=y + 3 * _MARGIN)


def _short_names(nodes: Iterable[Node]) -> dict[str, str]:
    """Without what their frames already say."""
    labels = {}
    for node in nodes:
        label = node.name
        for frame in filter(None, (node.pod, node.region)):
            label = label.removeprefix(f"{frame}-") or label
        labels[node.name] = _clipped(label)
    return labels


def _clipped(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[-half:]}"


def _length(label: str) -> float:
    return max(round(text_width(label) + 8), NODE_HEIGHT)


def _key(name: str | None) -> tuple[list[tuple[str, int]], str]:
    return natural(name), name or ""
