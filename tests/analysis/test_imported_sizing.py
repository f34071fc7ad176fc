"""An imported lab is sized as far as it is known, and no further."""

from dataclasses import replace

import pytest

from fabriclab.analysis.imported_sizing import plan_imported
from fabriclab.analysis.sizing import PathLength, make_plan
from fabriclab.labfile.load import load_cabling
from fabriclab.model.fabric import Fabric, Link, Node, NodeKind, Port

G = 10**9
KINDS = {"h": NodeKind.HOST, "x": NodeKind.INJECTOR}
SERVERS = ["h1 l1 100", "h2 l1 100", "h3 l2 100", "h4 l2 100"]
UPLINKS = ["l1 s1 50", "l1 s2 50", "l2 s1 50", "l2 s2 50"]
TIERS = {"l": 1, "s": 2}


def plan(*cables, tiers=None, domains=None):
    """Each cable is two nodes and perhaps a speed in Gb/s. A name's first letter gives its kind and its tier."""
    words = [cable.split() for cable in cables]
    nodes = {n: Node(n, KINDS.get(n[0], NodeKind.ROUTER), tier=(tiers or {}).get(n[0])) for w in words for n in w[:2]}
    links = [
        Link(Port(a, f"e{n}"), Port(b, f"e{n}"), int(speed[0]) * G if speed else None)
        for n, (a, b, *speed) in enumerate(words)
    ]
    return plan_imported("lab", Fabric(nodes, tuple(links)), domains or {})


def figures(layers):
    return [(layer.capacity and layer.capacity // G, layer.oversubscription) for layer in layers]


@pytest.mark.parametrize(
    ("cables", "tiers", "expected", "bisection"),
    [
        pytest.param(SERVERS + UPLINKS, TIERS, [(400, None), (200, 2)], 100 * G, id="all declared"),
        pytest.param(SERVERS + UPLINKS, None, [(400, None), (200, 2)], 100 * G, id="layers above the hosts"),
        pytest.param([*SERVERS, *UPLINKS, "x s1"], TIERS, [(400, None), (200, 2)], 100 * G, id="an injector"),
        pytest.param([*SERVERS, *UPLINKS, "l1 s1"], TIERS, [(400, None), (None, None)], None, id="an unknown uplink"),
        pytest.param([*SERVERS, *UPLINKS, "h5 l2"], TIERS, [(None, None), (200, None)], None, id="an unknown host"),
        pytest.param(UPLINKS, TIERS, [(200, None)], None, id="no servers"),
        pytest.param([*SERVERS, *UPLINKS, "l1 r 50"], TIERS, [(None, None)] * 2, 100 * G, id="a missing tier"),
        pytest.param([*SERVERS, *UPLINKS, "l3 s1 50"], None, [], 100 * G, id="a leaf or a core"),
        pytest.param([*SERVERS, *UPLINKS, "l1 l2 50"], None, [], 150 * G, id="no layers"),
    ],
)
def test_a_figure_is_given_only_if_all_its_parts_are_known(cables, tiers, expected, bisection):
    sized = plan(*cables, tiers=tiers)
    assert (figures(sized.tiers), sized.bisection) == (expected, bisection)


def test_paths_need_no_speeds_and_never_cross_a_host():
    assert plan("h1 r1", "r1 r2", "r2 r3", "r3 h2", "r1 h3", "h3 r3").longest_path == PathLength(3, 4)
    assert plan("r1 r2", "r2 r3").longest_path == PathLength(3, 2)
    assert plan("h1 r1", "h2 r2").longest_path is None


def test_what_a_domain_leaves_is_known_if_the_unknown_links_go_with_it():
    sized = plan(*SERVERS, *UPLINKS, "l1 s1", tiers=TIERS, domains={"first": ["s1"], "second": ["s2"]})
    assert [left.tiers[1].capacity for left in sized.domains] == [100 * G, None]


@pytest.mark.parametrize("name", ["routed-hosts", "bag-hub"])
def test_a_generated_fabrics_cabling_gives_the_same_figures(name):
    design = load_cabling(name)
    if name == "bag-hub":  # Its servers are not nodes.
        design = replace(design, nics=())
    generated, imported = make_plan(design), plan_imported(name, design.fabric, {})
    assert figures(imported.tiers + imported.region_pairs) == figures(generated.tiers + generated.region_pairs)
    assert imported.bisection == (generated.bisection or None)
