"""Cycles of lossless buffers on real routers: a ring, and the backup paths of generated fabrics."""

import json
from dataclasses import replace
from itertools import permutations

import pytest

from fabriclab.checks.context import StepContext
from fabriclab.checks.lossless import check
from fabriclab.labfile.load import load_lab
from fabriclab.store.folder import read_recording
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


def deadlocks_without_the_class(folder, lab, pairs, *overrides):
    """Fails each pair of links in a lab that passes. Returns the cycles of the same tables if nothing re-marked."""
    scenarios = {name: {"steps": [{"fail": f"link {link}"} for link in pair]} for name, pair in pairs.items()}
    settings = f"scenarios={json.dumps(scenarios)}", "probes.flows=0", "budget={}", *overrides
    document("run", lab, *(word for each in settings for word in ("--set", each)), "--out", folder)
    run = replace(read_recording(folder), intent=load_lab(lab, ["lossless={}"]).intent)
    return {
        (scenario.name, failures): finding.path
        for scenario in run.scenarios
        for failures, step in enumerate(scenario.steps, 1)
        for finding in check(StepContext(run, run.baseline, step)).findings
        if finding.code == "pfc-deadlock"
    }


def test_backup_paths_in_two_pods_close_a_cycle_unless_they_have_a_class(tmp_path):
    (lab := tmp_path / "lab.yml").write_text(
        "version: 1\nname: pods\nfabric: {kind: fat-tree, cores: 1, ip: ipv4}\nlossless: {detour: {}}\n"
    )
    pairs = {"racks": ("pod1-leaf1 pod1-spine1", "pod2-leaf1 pod2-spine1")}
    ((step, path),) = deadlocks_without_the_class(tmp_path / "out", str(lab), pairs).items()
    assert step == ("racks", 2) and {"pod1-leaf2", "pod2-leaf2", "core1"} <= set(path)


BAG_PAIRS = {
    "racks-in-two-pods": ("east-pod1-leaf1 east-pod1-spine1", "east-pod2-leaf1 east-pod2-spine2"),
    "racks-in-two-regions": ("east-pod1-leaf1 east-pod1-spine1", "west-pod1-leaf1 west-pod1-spine2"),
    "racks-in-one-plane": ("east-pod1-leaf1 east-pod1-spine1", "west-pod1-leaf1 west-pod1-spine1"),
    "crossed-pods": ("east-bag1 east-pod1-spine1", "east-bag2 east-pod2-spine2"),
    "pods-in-two-regions": ("east-bag1 east-pod1-spine1", "west-bag2 west-pod1-spine2"),
    "pod-and-long-haul": ("east-bag1 east-pod2-spine1", "east-bag2 west-bag2"),
    "pod-and-rack": ("east-bag2 east-pod2-spine2", "east-pod1-leaf1 east-pod1-spine1"),
}


@pytest.mark.soak
def test_bag_survives_the_pairs_of_failures_that_use_two_backup_paths(tmp_path):
    found = deadlocks_without_the_class(tmp_path, "bag", BAG_PAIRS)
    assert found.keys() == {("racks-in-two-pods", 2), ("racks-in-two-regions", 2)}


@pytest.mark.soak
@pytest.mark.parametrize("lab", ["bag-spread", "bag-hub"])
def test_the_other_bag_labs_need_the_class_too(tmp_path, lab):
    pairs = {"racks": BAG_PAIRS["racks-in-two-regions"]}
    assert deadlocks_without_the_class(tmp_path, lab, pairs, "lossless={detour: {}}").keys() == {("racks", 2)}


# As under plain eBGP, a leaf passes one spine's routes on to the other.
VALLEYS = """
version: 1
name: valleys
fabric: {kind: leaf-spine, leaves: 4, spines: 2, ip: ipv4}
policy: {add: {leaf: "route-map TO-UP permit 1\\nexit\\n"}}
probes: {flows: 0}
"""
CROSSED = {
    frozenset((f"link leaf{a}:eth1 spine1:eth{a}", f"link leaf{b}:eth2 spine2:eth{b}")): {"spine1", "spine2"}
    | {f"leaf{other}" for other in {1, 2, 3, 4} - {a, b}}
    for a, b in permutations((1, 2, 3, 4), 2)
}
"""Two leaves with no spine in common reach each other through the other two, which closes a cycle."""


def swept(folder, lossless):
    """For each pair of failures that has a deadlock, the nodes of the finding."""
    (lab := folder / "lab.yml").write_text(f"{VALLEYS}lossless: {lossless}\n")
    result = document("sweep", lab, "--depth", 2, status=1)
    assert result["sweep"]["inferred"] > len(CROSSED)
    return {
        frozenset(each["name"].split(" + ")): set(finding["nodes"])
        for each in result["scenarios"]
        for finding in findings_of(each)
        if finding["code"] == "pfc-deadlock"
    }


@pytest.mark.soak
def test_a_sweep_finds_the_pairs_of_failures_that_close_a_cycle(tmp_path):
    assert swept(tmp_path, "{}") == CROSSED


@pytest.mark.soak
def test_symmetry_hides_no_pair_where_one_leaf_re_marks_its_detours(tmp_path):
    left = {pair: nodes for pair, nodes in CROSSED.items() if "leaf4" not in nodes}
    assert swept(tmp_path, "{detour: {nodes: [leaf4]}}") == left
