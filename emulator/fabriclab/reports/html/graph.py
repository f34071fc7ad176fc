"""A lab's topology by itself, as SVG or as a page. A large fabric is folded, so that it can still be read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import dist
from textwrap import wrap

from ...common.text import counted
from ...common.units import format_speed
from ...model.fabric import Fabric, Node, NodeKind, Port
from .layout import Layout, lay_out, text_width
from .page import render_page
from .rows import has_tiers, natural
from .wires import Box, Point, Wire

MOST_NODES_UNFOLDED = 250
_COLOURS, _MOST_WIRES_LABELLED, _MOST_LINKS_LISTED, _LABEL_HEIGHT, _LEAST_WIDTH = 7, 150, 2000, 12, 448
_NOUNS = {
    NodeKind.ROUTER: "router",
    NodeKind.HOST: "host",
    NodeKind.BRIDGE: "shared segment",
    NodeKind.INJECTOR: "ExaBGP node",
}
_SHAPES = {
    NodeKind.HOST: "A white node is a host.",
    NodeKind.BRIDGE: "A dark, round node is a shared segment.",
    NodeKind.INJECTOR: "A dashed node is ExaBGP.",
}


@dataclass(frozen=True)
class Folded:
    """A fabric in which one node may stand for several."""

    fabric: Fabric
    labels: dict[str, str] = field(default_factory=dict)


def graph_text(name: str, fabric: Fabric, notes: Sequence[str], as_page: bool) -> str:
    folded = fold(fabric) if len(fabric.nodes) > MOST_NODES_UNFOLDED and has_tiers(fabric) else Folded(fabric)
    layout = lay_out(folded.fabric, folded.labels)
    bundles = Counter(wire.bundle for wire in layout.wires)
    colours = {bundle: number for number, (bundle, _) in enumerate(bundles.most_common(_COLOURS))}
    width = max(layout.width, _LEAST_WIDTH)
    letters = int((width - 60) / text_width("x"))
    caption: list[tuple[str | None, str]] = [(None, f"{name}: {_census(fabric)}.")]
    caption += [(f"bundle{number}", _bundle_text(bundle)) for bundle, number in colours.items()]
    caption += [("other", "other links; point at one to see its speed")] * (len(bundles) > len(colours))
    caption += [(None, line) for line in _explanations(folded)]
    return render_page(
        "graph.html" if as_page else "graph.svg",
        __package__,
        name=name,
        census=_census(fabric),
        notes=notes,
        fabric=folded.fabric,
        layout=layout,
        width=width,
        colours=colours,
        wire_labels=list(_wire_labels(layout)) if len(bundles) > 1 else [],
        caption=[(key, line) for key, text in caption for line in wrap(text, letters)],
        links=fabric.links[:_MOST_LINKS_LISTED],
        links_left_out=len(fabric.links[_MOST_LINKS_LISTED:]),
        format_speed=format_speed,
    )


def _census(fabric: Fabric) -> str:
    kinds = Counter(node.kind for node in fabric.nodes.values())
    nodes = (counted(kinds[kind], noun) for kind, noun in _NOUNS.items() if kinds[kind])
    return ", ".join([*nodes, counted(len(fabric.links), "link")])


def _bundle_text(bundle: str) -> str:
    return f"{bundle or '1 link'}, speed unknown" if not bundle or bundle.endswith("links") else bundle


def _explanations(folded: Folded) -> Iterator[str]:
    nodes = folded.fabric.nodes.values()
    if folded.labels:
        yield "A box such as 8 x leaf stands for 8 nodes, and a line for all the links between two boxes."
        yield from ["Pods that are cabled alike are drawn once, with the links of one."] * any(n.pod for n in nodes)
    yield from ["A node's colour is its plane."] * any(node.plane for node in nodes)
    yield from (text for kind, text in _SHAPES.items() if any(node.kind is kind for node in nodes))


def fold(fabric: Fabric) -> Folded:
    """One node for those of one role, place and plane; and one pod for those that are cabled alike."""
    groups = defaultdict(list)
    for node in fabric.nodes.values():
        alone = node.kind is NodeKind.INJECTOR or not fabric.ports_of[node.name]
        groups[replace(node, name=node.name if alone else "")].append(node.name)
    group_of = {name: group for group, names in groups.items() for name in names}
    copies = _pods_alike(fabric, group_of)
    names: dict[str, str] = {}
    nodes, labels = {}, {}
    for group, members in groups.items():
        if count := copies.get((group.region, group.pod), 1):
            name = members[0] + f" and {len(members) - 1:,} more" * (len(members) > 1)
            pod = f"{group.pod} and {counted(count - 1, 'pod')} like it" if count > 1 else group.pod
            nodes[name] = replace(group, name=name, pod=pod)
            names |= dict.fromkeys(members, name)
            if members[1:]:
                labels[name] = f"{len(members):,} x {group.role or _NOUNS[group.kind]}"
            elif count > 1:
                labels[name] = name.removeprefix(f"{group.pod}-")
    links = tuple(
        replace(link, a=Port(names[link.a.node], str(link.a)), b=Port(names[link.b.node], str(link.b)))
        for link in fabric.links
        if link.a.node in names and link.b.node in names
    )
    return Folded(Fabric(nodes, links), labels)


def _pods_alike(fabric: Fabric, group_of: dict[str, Node]) -> dict[tuple[str | None, str | None], int]:
    """By region and pod: how many pods it is drawn for, which is 0 if another is drawn in its place."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(group_of.values()))}
    groups, number_of = list(numbers), {name: numbers[group] for name, group in group_of.items()}
    cables = Counter((number_of[link.a.node], number_of[link.b.node], link.speed) for link in fabric.links)
    shapes: dict[tuple[str | None, str | None], Counter[object]] = defaultdict(Counter)
    for number, count in Counter(number_of.values()).items():
        if (group := groups[number]).pod:
            shapes[group.region, group.pod][replace(group, pod=None)] += count
    for (a, b, speed), count in cables.items():
        for near, far in ((groups[a], groups[b]), (groups[b], groups[a])):
            if near.pod:
                inside = (far.region, far.pod) == (near.region, near.pod)
                # A pod that is cabled to another is like no other, since its links could not be drawn without it.
                beyond = replace(far, pod=None) if inside else (far, near.pod if far.pod else None)
                shapes[near.region, near.pod][replace(near, pod=None), beyond, speed] += count
    alike = defaultdict(list)
    for place in sorted(shapes, key=lambda place: natural(place[1])):
        alike[frozenset(shapes[place].items())].append(place)
    return {place: 0 if number else len(same) for same in alike.values() for number, place in enumerate(same)}


def _wire_labels(layout: Layout) -> Iterator[Box]:
    """A wire is labelled where the label touches nothing else. Its colour always tells what it is."""
    if len(layout.wires) > _MOST_WIRES_LABELLED:
        return
    dots = [list(_dots(wire)) for wire in layout.wires]
    taken = list(layout.nodes.values())
    taken += [Box("", f.x + f.width / 2, f.y + f.height - 10, text_width(f.label), _LABEL_HEIGHT) for f in layout.pods]
    taken += [Box("", f.x + f.width / 2, f.y + 14, f.width, 2 * _LABEL_HEIGHT) for f in layout.regions]
    for wire, own in zip(layout.wires, dots, strict=True):
        others = [dot for each in dots if each is not own for dot in each]
        for part in (0.5, 0.35, 0.65, 0.2, 0.8) if wire.bundle else ():
            x, y = own[int(part * len(own))]
            label = Box(wire.bundle, round(x), round(y), text_width(wire.bundle) + 4, _LABEL_HEIGHT)
            inside = label.width / 2 <= x <= layout.width - label.width / 2
            inside &= dist(own[0], own[-1]) > label.width + _LABEL_HEIGHT  # Or it would hide its wire.
            if inside and not any(_overlap(label, box) for box in taken) and not _covers(label, others):
                taken.append(label)
                yield label
                break


def _dots(wire: Wire) -> Iterator[Point]:
    """Points along it, closer together than a label is high."""
    for (x, y), (end_x, end_y) in pairwise(wire.course):
        count = int(dist((x, y), (end_x, end_y)) / (_LABEL_HEIGHT / 2)) + 1
        yield from ((x + (end_x - x) * dot / count, y + (end_y - y) * dot / count) for dot in range(count))


def _covers(box: Box, dots: list[Point]) -> bool:
    return any(abs(y - box.y) < box.height / 2 and abs(x - box.x) < box.width / 2 for x, y in dots)


def _overlap(a: Box, b: Box) -> bool:
    return abs(a.x - b.x) < (a.width + b.width) / 2 and abs(a.y - b.y) < (a.height + b.height) / 2
