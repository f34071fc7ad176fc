"""Cycles of lossless buffers on real routers: a ring, and the backup paths of generated fabrics."""

import json
from itertools import permutations

import pytest

from tests.live.cli import checks_of, document, findings_of

RING = range(1, 5)


def ring(folder):
    """Four routers, each with a rack and a static route to its next neighbour for all the other racks."""
    (folder / "daemons").write_text("zebra=yes\n")
    for number in RING:
        before = (number - 2) % 4 + 1
        (folder / f"r{number}.conf").write_text(
            f"interface eth1\n ip address 10.0.{number}.0/31\ninterface eth2\n ip address 10.0.{before}.1/31\n"
            f"interface lo\n ip address 10.1.{number}.1/24\n"
            + "".join(f"ip route 10.1.{other}.0/24 10.0.{number}.1\n" for other in RING if other != number)
        )
    nodes = {f"r{n}": {"binds": [f"r{n}.conf:/etc/frr/frr.conf", "daemons:/etc/frr/daemons"]} for n in RING}
    links = [{"endpoints": [f"r{n}:eth1", f"r{n % 4 + 1}:eth2"]} for n in RING]
    topology = {"defaults": {"kind": "linux", "image": "frrouting/frr"}, "nodes": nodes, "links": links}
    (folder / "ring.clab.yml").write_text(json.dumps({"name": "ring", "topology": topology}))
    (lab := folder / "lab.yml").write_text("version: 1\nname: ring\ntopology: ring.clab.yml\nlossless: {}\n")
    return lab


def test_a_clockwise_ring_fails_with_a_deadlock_and_no_loop(tmp_path):
    (baseline,) = document("run", ring(tmp_path), status=1)["scenarios"]
    checks = checks_of(baseline)
    assert checks["loops"]["status"] == checks["black-holes"]["status"] == "passed"
    (finding,) = (each for each in findings_of(baseline) if each["severity"] != "warning")
    assert (finding["code"], finding["path"]) == ("pfc-deadlock", ["r1", "r2", "r3", "r4", "r1"])
    assert "r1:eth1 > r2:eth2" in finding["message"] and "r1's static route for 10.1.2.0/24" in finding["cause"]
    cited = [(each["file"].rpartition("/")[2], each["text"].split()[:2]) for each in finding["locations"]]
    assert cited == [(f"r{number}.conf", ["ip", "route"]) for number in RING]


def deadlocked(result):
    """For each failure of a sweep that has a deadlock, its targets and the nodes of the finding."""
    return {
        frozenset(each["name"].split(" + ")): set(finding["nodes"])
        for each in result["scenarios"]
        for finding in findings_of(each)
        if finding["code"] == "pfc-deadlock"
    }


def sweep_pairs(folder, fabric, lossless, *words, status):
    (lab := folder / "lab.yml").write_text(
        f"version: 1\nname: pairs\nfabric: {fabric}\nlossless: {lossless}\nprobes: {{flows: 0}}\n"
    )
    return document("sweep", lab, "--depth", 2, *words, status=status)


LEAF_SPINE = "{kind: leaf-spine, leaves: 4, spines: 2, ip: ipv4}"
CROSSED = {
    frozenset((f"link leaf{a}:eth1 spine1:eth{a}", f"link leaf{b}:eth2 spine2:eth{b}")): {"spine1", "spine2"}
    | {f"leaf{other}" for other in {1, 2, 3, 4} - {a, b}}
    for a, b in permutations((1, 2, 3, 4), 2)
}
"""Two leaves with no spine in common reach each other through the other two, which closes a cycle."""


def test_a_sweep_finds_the_pairs_of_failures_that_close_a_cycle(tmp_path):
    result = sweep_pairs(tmp_path, LEAF_SPINE, "{}", status=1)
    assert deadlocked(result) == CROSSED and result["sweep"]["inferred"] > len(CROSSED)


@pytest.mark.soak
@pytest.mark.parametrize("words", [(), ("--no-symmetry",)])
def test_symmetry_hides_no_pair_where_one_leaf_re_marks_its_detours(tmp_path, words):
    result = sweep_pairs(tmp_path, LEAF_SPINE, "{detour: {nodes: [leaf4]}}", *words, status=1)
    assert deadlocked(result) == {pair: nodes for pair, nodes in CROSSED.items() if "leaf4" not in nodes}


@pytest.mark.soak
@pytest.mark.parametrize(("lossless", "status"), [("{}", 1), ("{detour: {}}", 0)])
def test_three_tiers_can_deadlock_unless_detours_have_a_class(tmp_path, lossless, status):
    result = sweep_pairs(tmp_path, "{kind: fat-tree, pods: 2, leaves: 2, ip: ipv4}", lossless, status=status)
    assert bool(deadlocked(result)) == bool(status)
