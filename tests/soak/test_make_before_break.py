"""No failure, repair or drain of a BAG fabric hurts a bystander, and no packet to an unused address loops."""

from pathlib import Path

import pytest
import yaml

from tests.live.cli import on
from tests.soak.test_bundled_labs import outcome

DRAINS = Path(__file__).parents[1] / "live" / "policy" / "drains.yml"
CONDITIONS = {"all": "{}", "min_pods": "{min_pods: 1}", "min_capacity": "{min_capacity: 50%}"}
WIDE = """
version: 1
name: wide
fabric:
  kind: bag
  planes: 4
  regions:
    east: {buildings: [{pods: 3, leaves: 1}]}
    west: {buildings: [{pods: 1, leaves: 1}]}
budget: {bystander_loss: 0ms}
"""
UNUSED = {
    "an anchor": "10.0.255.255",
    "the fabric's": "10.3.0.1",
    "the region's": "10.1.9.1",
    "the alarm": "10.1.255.254",
    "a canary": "10.1.255.252",
    "an echo": "10.1.2.255",
    "a pod's": "10.1.2.1",
    "the IPv6 alarm": "fd00:1:ffff:ffff:ffff:ffff:ffff:fffe",
}


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("lab", ["bag", "bag-spread", "bag-hub", "wide"])
def test_no_single_failure_or_its_repair_hurts_a_bystander(frr, tmp_path, lab, condition):
    if lab == "wide":
        (lab := tmp_path / "lab.yml").write_text(WIDE)
    status, result = outcome("sweep", lab, "--set", f"policy.aggregation={CONDITIONS[condition]}", *on(frr))
    assert status == 0, [each["name"] for each in result["scenarios"] if each["status"] != "passed"]
    assert {step["bystander_loss_ms"] for each in result["scenarios"] for step in each["steps"]} <= {0, None}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_no_drain_hurts_a_bystander(fabriclab, frr, condition):
    lab = fabriclab(DRAINS, {"policy.aggregation": yaml.safe_load(CONDITIONS[condition])}, frr=frr)
    lab.run().assert_passed()


def test_packets_to_unused_addresses_are_dropped_and_never_loop(fabriclab):
    lab = fabriclab(DRAINS)
    sources = "west-pod1-leaf1", "east-pod1-leaf1", "east-pod2-leaf1", "east-bag1", "east-bag2"
    for target in ("link east-bag1 east-pod2-spine1", "link east-bag2 west-bag2", "domain east-pod2"):
        lab.fail(target).assert_passed()
        traces = {(source, name): lab.trace(source, address) for source in sources for name, address in UNUSED.items()}
        assert [key for key, trace in traces.items() if sum(trace.dropped.values()) != pytest.approx(1)] == []
