"""The picture's geometry, and the `graph` command."""

import subprocess
import sys
from dataclasses import replace
from itertools import combinations, pairwise
from xml.etree.ElementTree import fromstring

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabriclab.labfile.load import load_cabling, load_drawing, load_lab
from fabriclab.model.fabric import Fabric, Link, Node, NodeKind, Port
from fabriclab.reports.html.graph import fold, graph_text
from fabriclab.reports.html.layout import lay_out
from tests.reports.test_html import HOSTILE, seen_in_browser

TOPOLOGY = """
name: odd
topology:
  defaults: {kind: ceos}
  nodes: {'<img src=x>&': {}, 路由器: {}, leaf1: {}, leaf2: {}, core: {}, lan: {kind: bridge}, spare: {kind: linux}}
  links:
    - endpoints: [leaf1:e1, core:e1]
    - endpoints: [leaf1:e2, core:e2]
    - endpoints: [leaf2:ethernet-1/1, core:e3]
    - endpoints: [core:e7, core:e8]
    - endpoints: [leaf1:e3, lan:p1]
    - endpoints: [leaf2:e3, lan:p2]
    - endpoints: [路由器:e1, lan:p3]
    - endpoints: ['<img src=x>&:e1', core:e9]
"""
MEASURE = """
const hit = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
const faults = [];
for (const picture of document.querySelectorAll("svg")) {
  const frame = picture.getBoundingClientRect();
  const texts = [...picture.querySelectorAll("text")].map((text) => [text, text.getBoundingClientRect()]);
  texts.forEach(([text, box], index) => {
    const within = text.closest(".node")?.querySelector("rect").getBoundingClientRect() ?? frame;
    const beyond = (side, sign) => sign * (box[side] - within[side]) > 1;
    const out = beyond("left", -1) || beyond("right", 1) || beyond("top", -1) || beyond("bottom", 1);
    if (out) faults.push(`${text.textContent} sticks out`);
    for (const [other, second] of texts.slice(0, index)) {
      if (hit(box, second)) faults.push(`${text.textContent} is on ${other.textContent}`);
    }
  });
}
const seen = {faults, pictures: document.querySelectorAll("svg").length, images: document.images.length};
document.body.innerHTML = "<pre id=seen></pre>";
document.getElementById("seen").textContent = JSON.stringify(seen);
"""


def cabled(*pairs, nodes=()):
    ends = [pair.split() for pair in pairs]
    named = {name: Node(name) for pair in ends for name in pair} | {node.name: node for node in nodes}
    return Fabric(named, tuple(Link(Port(a, f"a{n}"), Port(b, f"b{n}")) for n, (a, b) in enumerate(ends)))


def rows(fabric):
    boxes = lay_out(fabric).nodes
    ordered = sorted(boxes, key=lambda name: boxes[name].x)
    return [" ".join(name for name in ordered if boxes[name].y == y) for y in sorted({b.y for b in boxes.values()})]


def assert_clear(fabric, labels=None):
    """Every node and link is drawn, no node is on another, and no link touches a node that it does not end at."""
    layout = lay_out(fabric, labels)
    assert layout.nodes.keys() == fabric.nodes.keys()
    assert sum(len(wire.links) for wire in layout.wires) == len(fabric.links)
    for a, b in combinations(layout.nodes.values(), 2):
        assert abs(a.x - b.x) >= (a.width + b.width) / 2 or abs(a.y - b.y) >= (a.height + b.height) / 2, (a, b)
    assert all(box.width / 2 <= box.x <= layout.width - box.width / 2 for box in layout.nodes.values())
    for wire in layout.wires:
        assert all(0 <= x <= layout.width and 0 <= y <= layout.height for x, y in wire.course)
        for start, end in pairwise(wire.course):
            touched = [name for name, box in layout.nodes.items() if name not in wire.ends and touches(start, end, box)]
            assert not touched, wire.ends


def touches(start, end, box):
    first, last = 0, 1
    for a, b, middle, reach in zip(start, end, (box.x, box.y), (box.width / 2 + 1, box.height / 2 + 1), strict=True):
        if a != b:
            low, high = sorted((middle + side * reach - a) / (b - a) for side in (-1, 1))
            first, last = max(first, low), min(last, high)
        elif abs(a - middle) > reach:
            return False
    return first <= last


@pytest.mark.parametrize("name", ["bag-hub", "policy-filters", "torus", "storage-frontend", "routed-hosts", "stripes"])
def test_a_generated_fabric_is_drawn_clearly(name):
    assert_clear(load_drawing(name)[1])


@st.composite
def any_fabric(draw):
    names = st.sampled_from([f"{stem}{n}" for stem in ("a", "leaf", "long-name-" * 5) for n in range(7)])
    tiers = st.integers(0, 4) if draw(st.booleans()) else st.none() | st.integers(0, 2)
    places = (
        st.none() | st.sampled_from(["p1", "p01", "a-place-with-a-long-name"]) if draw(st.booleans()) else st.none()
    )
    node = st.builds(Node, names, st.sampled_from(NodeKind), tier=tiers, region=places, pod=places)
    nodes = draw(st.lists(node, min_size=1, max_size=21, unique_by=lambda each: each.name))
    ends = st.sampled_from([each.name for each in nodes])
    return cabled(*map(" ".join, draw(st.lists(st.tuples(ends, ends), max_size=40))), nodes=nodes)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(any_fabric())
def test_any_cabling_is_drawn_clearly(fabric):
    assert_clear(fabric)


def test_rows_follow_the_cabling_where_no_tier_is_declared():
    clos = [f"leaf{leaf} spine{spine}" for leaf in (1, 2, 3) for spine in (1, 2)]
    assert rows(cabled(*clos)) == ["spine1 spine2", "leaf1 leaf2 leaf3"]
    hosts = [Node(name, NodeKind.HOST) for name in "ab"]
    assert rows(cabled(*clos, "a leaf3", "b leaf1", nodes=hosts)) == ["spine1 spine2", "leaf1 leaf2 leaf3", "b a"]
    assert rows(cabled("r1 r2", nodes=[Node("spare")])) == ["r1 r2", "spare"]


def test_a_torus_is_a_grid_for_each_slice():
    fabric = load_cabling("torus", ["fabric={kind: torus, x: 2, y: 2, z: 2}"]).fabric
    assert rows(fabric) == ["node1-1-1 node2-1-1 node1-1-2 node2-1-2", "node1-2-1 node2-2-1 node1-2-2 node2-2-2"]


def test_folding_draws_like_pods_once_and_a_miscabled_pod_by_itself():
    fabric = load_cabling("superpod-4096").fabric
    lost = next(link for link in fabric.links if link.a.node.startswith("stripe7-leaf"))
    folded = fold(replace(fabric, links=tuple(link for link in fabric.links if link is not lost)))
    layout = lay_out(folded.fabric, folded.labels)
    assert [frame.label for frame in layout.pods] == ["stripe1 and 14 pods like it", "stripe7"]
    assert sorted(wire.bundle for wire in layout.wires) == ["31 x 400G"] + ["32 x 400G"] * 31
    assert_clear(folded.fabric, folded.labels)


def test_a_generated_labs_injectors_are_drawn_on_the_ports_that_they_get():
    overrides = ["injectors.transit={attach: [spine1, spine2], asn: 64999}"]
    drawn, run = load_drawing("leaf-spine", overrides)[1], load_lab("leaf-spine", overrides).intent.fabric
    assert len(drawn.ports_of["transit"]) == 2 and drawn.peer_of == run.peer_of


def test_no_text_overlaps_in_a_browser(tmp_path):
    (tmp_path / "odd.clab.yml").write_text(TOPOLOGY)
    labs = [load_drawing(name)[1] for name in ("bag-hub", "torus", "superpod-4096", str(tmp_path / "odd.clab.yml"))]
    pictures = "".join(graph_text("lab", fabric, [], as_page=False) for fabric in labs)
    page = graph_text(HOSTILE, cabled("a b"), [HOSTILE], as_page=True).replace("</body>", f"{pictures}</body>")
    assert seen_in_browser(page, MEASURE, tmp_path) == {"faults": [], "pictures": 5, "images": 0}


def graph(*words):
    command = [sys.executable, "-m", "fabriclab", "graph", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_topology_that_cannot_run_is_drawn_whole(tmp_path):
    (lab := tmp_path / "odd.clab.yml").write_text(TOPOLOGY)
    done = graph(lab, "--out", tmp_path / "new/odd.svg", "--set", "links.leaf1:e1 core.speed=100G")
    assert done.returncode == 0 and "cannot run" in done.stderr and "spare: it has no links" in done.stderr
    texts = {each.text for each in fromstring((tmp_path / "new/odd.svg").read_bytes()).iterfind(".//{*}text")}
    assert {"<img src=x>&", "路由器", "lan", "spare", "no links", "100G + unknown", "1 link, speed unknown"} <= texts


def test_only_an_unedited_picture_of_ours_is_replaced(tmp_path):
    out = tmp_path / "lab.html"
    assert [graph(lab, "--out", out).returncode for lab in ("torus", "leaf-spine")] == [0, 0]
    assert "spine1" in out.read_text() and list(tmp_path.iterdir()) == [out]
    out.write_text(edited := out.read_text().replace("spine1", "mine"))
    refused = graph("torus", "--out", out)
    assert (refused.returncode, out.read_text()) == (2, edited) and "edited by someone else" in refused.stderr
    assert ".svg or .html" in graph("torus", "--out", tmp_path / "lab.png").stderr
