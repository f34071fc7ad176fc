"""The course of each link in the picture. A link runs between the rows, and crosses a row only between its nodes."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ...common.units import format_speed
from ...model.fabric import Link

Point = tuple[float, float]

BETWEEN_ROWS = 74
_CLEARANCE, _LANE_PITCH, _LANES_TRIED, _SHARED_LANE_COST = 5, 6, 24, 60
_STUB, _WIDEST_WITHOUT_STUBS, _LEAST_STRAIGHT, _ARC_POINTS, _PORTS_NAMED = 7, 500, 20, 16, 4


@dataclass(frozen=True)
class Box:
    """A node, by its centre; or a frame, by its top left corner."""

    label: str
    x: float
    y: float
    width: float
    height: float
    upright: bool = False


@dataclass(frozen=True)
class Wire:
    """All parallel links between two nodes."""

    ends: tuple[str, str]
    links: tuple[Link, ...]
    points: tuple[Point, ...]
    curved: bool = False
    """The points are those of a cubic Bézier curve."""

    @property
    def path(self) -> str:
        first, *rest = (f"{x:.0f} {y:.0f}" for x, y in self.points)
        return f"M{first}{'C' if self.curved else 'L'}{' '.join(rest)}"

    @property
    def course(self) -> list[Point]:
        """The corners of a line that follows it."""
        if not self.curved:
            return list(self.points)
        parts = (number / _ARC_POINTS for number in range(_ARC_POINTS + 1))
        weights = (((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3) for t in parts)
        xs, ys = zip(*self.points, strict=True)
        return [(_weighted(xs, each), _weighted(ys, each)) for each in weights]

    @property
    def bundle(self) -> str:
        """Such as `2 x 400G`. Empty for one link of unknown speed."""
        speeds = Counter(link.speed or 0 for link in self.links)
        if not any(speeds):
            return f"{speeds[0]:,} links" * (speeds[0] > 1)
        return " + ".join(
            f"{count:,} x " * (count > 1) + (format_speed(speed) if speed else "unknown")
            for speed, count in sorted(speeds.items(), reverse=True)
        )

    @property
    def title(self) -> str:
        if len(self.links) > _PORTS_NAMED:
            return f"{' - '.join(self.ends)}: {self.bundle}"
        return ", ".join(f"{link.a} - {link.b}" for link in self.links) + f": {self.bundle}" * bool(self.bundle)


def _weighted(values: Iterable[float], weights: Iterable[float]) -> float:
    return sum(value * weight for value, weight in zip(values, weights, strict=True))


def node_pair(first: str, second: str) -> tuple[str, str]:
    return min(first, second), max(first, second)


class _Row:
    """A row of nodes, and the lanes on which links may cross it."""

    def __init__(self, boxes: list[Box], width: float) -> None:
        self.top, self.bottom = boxes[0].y - boxes[0].height / 2, boxes[0].y + boxes[0].height / 2
        self.place = {x: place for place, x in enumerate(sorted(box.x for box in boxes))}
        edges = [0, *sorted(box.x + side * box.width / 2 for box in boxes for side in (-1, 1)), width]
        self._lanes: list[float] = []
        for left, right in zip(edges[::2], edges[1::2], strict=True):
            count = int((right - left - 2 * _CLEARANCE) // _LANE_PITCH) + 1
            self._lanes += ((left + right) / 2 + (lane - (count - 1) / 2) * _LANE_PITCH for lane in range(count))
        self._users: Counter[float] = Counter()

    def lane_near(self, x: float) -> float:
        middle = bisect_left(self._lanes, x)
        near = self._lanes[max(middle - _LANES_TRIED, 0) : middle + _LANES_TRIED]
        lane = min(near, key=lambda lane: abs(lane - x) + _SHARED_LANE_COST * self._users[lane])
        self._users[lane] += 1
        return lane


def route_wires(links: Iterable[Link], nodes: Mapping[str, Box], width: float) -> Iterator[Wire]:
    bundles, by_y = defaultdict(list), defaultdict(list)
    for link in links:
        bundles[node_pair(link.a.node, link.b.node)].append(link)
    for box in nodes.values():
        by_y[box.y].append(box)
    heights = sorted(by_y)
    rows = [_Row(by_y[y], width) for y in heights]
    # Without a stub at each end, the shallow lines of a wide picture would graze the nodes beside their own.
    stub = _STUB * (width > _WIDEST_WITHOUT_STUBS)
    for ends, members in bundles.items():
        upper, lower = sorted((nodes[end] for end in ends), key=lambda box: (box.y, box.x))
        first, last = bisect_left(heights, upper.y), bisect_left(heights, lower.y)
        if first == last:
            points = _along(upper, lower, rows[first])
            yield Wire(ends, tuple(members), points, curved=len(points) > 2)
        else:
            yield Wire(ends, tuple(members), tuple(dict.fromkeys(_down(upper, lower, rows[first : last + 1], stub))))


def _along(left: Box, right: Box, row: _Row) -> tuple[Point, ...]:
    """Straight to the next node if there is room. Otherwise an arc, which rises higher the further it goes."""
    start, end = left.x + left.width / 2, right.x - right.width / 2
    if row.place[right.x] - row.place[left.x] == 1 and end - start >= _LEAST_STRAIGHT:
        return (start, left.y), (end, left.y)
    start, end = left.x + left.width / 4, right.x - right.width / 4
    top = row.top - min(20 + abs(end - start) / 9, BETWEEN_ROWS)
    return (start, row.top), (start, top), (end, top), (end, row.top)


def _down(upper: Box, lower: Box, rows: list[_Row], stub: float) -> Iterator[Point]:
    yield from ((upper.x, rows[0].bottom), (upper.x, rows[0].bottom + stub))
    for row in rows[1:-1]:
        part = (row.top - rows[0].top) / (rows[-1].top - rows[0].top)
        lane = row.lane_near(upper.x + (lower.x - upper.x) * part)
        yield from ((lane, row.top - _STUB), (lane, row.bottom + _STUB))
    yield from ((lower.x, rows[-1].top - stub), (lower.x, rows[-1].top))
