"""The results that three of FRR's own topotests assert. The lab files hold the expectations that they can state."""

import pytest

from fabriclab.analysis.frr.routers import bgp_of
from fabriclab.checks.judge import judge
from fabriclab.model.kernel import MAIN_TABLE
from tests.live.cases import failures_of, record
from tests.machine import soak_on_other_frr

A, B = "198.10.1.1/32", "198.10.1.11/32"

# Step, router, prefix; then the weights on FRR 8.4 and on 10.3. The kernel gives a lone next hop weight 1.
WEIGHTS = [
    ("r7 adds A", "r2", A, (1,), (1,)),
    ("r9 adds A", "r2", A, (66, 33), (254, 127)),
    ("r10 adds A", "r1", A, (75, 25), (254, 84)),
    ("r9 loses A", "r2", A, (1,), (1,)),
    ("r9 loses A", "r1", A, (66, 33), (254, 127)),
    ("r9 has A again", "r1", A, (75, 25), (254, 84)),
    ("r7, r9 and r10 add B", "r1", B, (66, 33), (254, 127)),
    ("r8 adds A", "r4", A, (1, 1), (1, 1)),
    ("r6 drops its route-map", "r1", A, (1, 1), (1, 1)),
    ("r6 drops its route-map", "r1", B, (1, 1), (1, 1)),
    ("default-weight-for-missing", "r1", A, (100, 1), (254, 1)),
]

PREFIXES = {"D": "0.0.0.0/0", "P": "192.0.2.1/32", "Q": "192.0.2.5/32", "C": "10.139.224.0/20", "L": "203.0.113.1/32"}

# What each neighbour has: at the baseline, without D, without D and L, and with D but without L.
RECEIVED = {
    "plain": ("DPQCL", "PQCL", "PQC", "DPQC"),
    "map1-exist": ("DPQCL", "QL", "Q", "DPQC"),
    "map1-non-exist": ("DQL", "PQCL", "PQC", "DQ"),
    "map1-exist-deleted": ("DQL", "QL", "Q", "DQ"),
    "map1-non-exist-deleted": ("DPQCL", "PQCL", "PQC", "DPQC"),
    "map1-exist-filtered": ("PC", "", "", "PC"),
    "map1-non-exist-filtered": ("", "PC", "PC", ""),
    "map2-exist": ("DPQCL", "PQC", "PQC", "DPQC"),
    "map2-non-exist": ("DPQC", "PQCL", "PQC", "DPQC"),
    "map2-exist-filtered": ("L", "", "", ""),
    "map2-non-exist-filtered": ("", "L", "", ""),
}


def failures(recording):
    steps = (step for scenario in judge(recording).scenarios for step in scenario.steps)
    return {step.name: failures_of(step) for step in steps if failures_of(step)}


@soak_on_other_frr
def test_link_bandwidth(frr):
    recording = record("topotests/link-bandwidth/lab.yml", frr)
    assert failures(recording) == {"r6 drops its route-map": ["missing-bandwidth"]}
    snapshots = {each.step.name: each.snapshot for each in recording.scenarios[0].steps}
    is_old = recording.environment.versions["frr"].startswith("8.")
    for step, node, prefix, old, new in WEIGHTS:
        group = dict(snapshots[step].nodes[node].kernel.tables[MAIN_TABLE].routes())[prefix]
        assert (step, tuple(hop.weight for hop in group.hops)) == (step, old if is_old else new)


@pytest.mark.soak
def test_conditional_advertisement():
    recording = record("topotests/conditional-advertisement/lab.yml")
    assert failures(recording) == {}
    snapshots = [each.snapshot for each in (recording.baseline, *recording.scenarios[0].steps[:3])]

    def held(snapshot, node):
        return "".join(letter for letter, prefix in PREFIXES.items() if prefix in bgp_of(snapshot, node).paths)

    assert {node: tuple(held(snapshot, node) for snapshot in snapshots) for node in RECEIVED} == RECEIVED


def test_aggregate_address():
    recording = record("topotests/aggregate-address/lab.yml")
    assert failures(recording) == {}
    assert len([each for each in recording.scenarios[0].steps if each.step.expectations]) == 5
