"""Each family on real FRR: the bundled labs that are small enough, and the large shapes scaled down."""

import pytest

from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge
from fabriclab.harness.runner import Runner
from fabriclab.labfile.load import load_lab
from fabriclab.model.kernel import MAIN_TABLE
from fabriclab.model.result import Severity, Status

FAT_TREE = """
fabric: {kind: fat-tree, ip: ipv4, cores: 2, uplinks: 2 x 400G, first_asn: 65001}
expect:
  - split: {from: pod1-leaf1, to: pod2-leaf1, shares: {pod1-spine1: 50%, core1: 50%}}
scenarios:
  backup-path:
    steps:
      - fail: link pod2-leaf1 pod2-spine1
        expect:
          - reachable: {from: core1, to: pod2-leaf1}
"""
UNITS_UNDER_CORES = """
fabric:
  kind: rail
  stripes: 2
  gpus_per_server: 2
  cores: 4
  core_wiring: planar
  overrides:
    stripe2-leaf1: {name: tor, asn: 65001, prefixes: [10.2.77.0/24]}
expect:
  - split: {from: stripe1-leaf1, to: 10.2.77.2, shares: {core1: 25%, core4: 25%, tor: 100%}}
scenarios:
  core-death:
    steps:
      - fail: node core1
        expect:
          - split: {from: stripe1-leaf1, to: tor, shares: {core1: 0%, core2: 33.3%}}
"""


def record(reference, *overrides, only=None):
    lab = load_lab(reference, overrides)
    with Runner(lab, BackendOptions(), print) as runner:
        return runner.run_all(scenario for scenario in lab.scenarios if only in (None, scenario.name))


def lab_file(folder, text):
    path = folder / "lab.yml"
    path.write_text(f"version: 1\nname: small\n{text}")
    return str(path)


def problems(scenario):
    findings = (finding for step in scenario.steps for check in step.checks for finding in check.findings)
    return [finding for finding in findings if finding.severity is not Severity.WARNING]


def assert_passes(recording):
    result = judge(recording)
    assert [problem for scenario in result.scenarios for problem in problems(scenario)] == []
    assert result.status is Status.PASSED


@pytest.mark.parametrize("lab", ["storage-frontend", "routed-hosts", "stripes", "torus", "bag-spread", "bag-hub"])
def test_a_bundled_lab_passes_its_scenarios(lab):
    recording = record(lab)
    assert recording.scenarios
    assert_passes(recording)


@pytest.mark.parametrize("text", [FAT_TREE, UNITS_UNDER_CORES], ids=["fat-tree", "units-under-cores"])
def test_a_large_shape_passes_scaled_down(text, tmp_path):
    assert_passes(record(lab_file(tmp_path, text)))


@pytest.mark.parametrize("lab", ["bag-spread", "bag-hub"])
def test_static_aggregates_turn_the_crossed_failure_into_a_black_hole(lab):
    baseline, crossed = judge(record(lab, "policy.aggregation.mode=static", only="crossed-failure")).scenarios
    assert baseline.status is Status.PASSED
    blamed = {node for problem in problems(crossed) if problem.code == "stale-aggregate" for node in problem.nodes}
    assert {"east-bag1", "east-bag2"} <= blamed


def test_128_way_ecmp_reaches_the_kernel(tmp_path):
    recording = record(lab_file(tmp_path, "fabric: {kind: leaf-spine, leaves: 2, spines: 8, uplinks: 16 x 400G}"))
    routes = dict(recording.baseline.snapshot.nodes["leaf1"].kernel.tables[MAIN_TABLE].routes())
    for prefix in ("10.0.2.0/24", "fd00:0:0:2::/64"):
        assert len({hop.interface for hop in routes[prefix].hops if not hop.dead}) == 128
        assert len({hop.weight for hop in routes[prefix].hops}) == 1
    assert_passes(recording)
