"""The default lab, end to end."""

import json
import re

import pytest

from tests.live.cli import checks_of, document, fabriclab, findings_of, on


@pytest.mark.parametrize("frr", [pytest.param("machine", marks=pytest.mark.soak), "rootfs"], indirect=True)
def test_bag_passes_and_its_stored_run_is_judged_the_same(frr, tmp_path):
    result = document("run", "bag", *on(frr), "--out", tmp_path)
    scenarios = {each["name"]: each for each in result["scenarios"]}
    assert list(scenarios) == [
        "baseline",
        "long-haul-failure",
        "bandwidth-change",
        "bag-death",
        "lost-pod",
        "leaf-death",
    ]
    for name, scenario in scenarios.items():
        checks = checks_of(scenario)
        for check in ("sessions", "config", "black-holes", "loops", "ucmp", "aggregation", "expectations", "packets"):
            assert checks[check]["status"] == "passed", (name, check)
        assert all(step["convergence"]["routes"] > 0 and step["convergence_ms"] > 0 for step in scenario["steps"])
    assert json.loads((tmp_path / "result.json").read_text()) == result
    assert document("report", tmp_path) == result


@pytest.mark.parametrize("frr", ["machine", pytest.param("rootfs", marks=pytest.mark.soak)], indirect=True)
def test_a_static_aggregate_draws_and_drops_traffic(frr):
    words = "run", "bag", "--set", "policy.aggregation.mode=static", "--scenario", "lost-pod", *on(frr)
    baseline, lost_pod = document(*words, status=1)["scenarios"]
    assert baseline["status"] == "passed"
    holes = [each for each in findings_of(lost_pod["steps"][0]) if each["code"] == "stale-aggregate"]
    assert {tuple(hole["nodes"]) for hole in holes} == {("east-bag1",)}
    # FRR 10 rounds weights of 3:1 to 254:84.
    assert any(re.match(r"75(\.1)?% of traffic .* to 10\.1\.2\.0/24", hole["message"]) for hole in holes)


def test_a_wrong_lab_file_is_refused_before_anything_starts(tmp_path):
    lab = tmp_path / "lab.yml"
    lab.write_text("version: 1\nname: small\nfabric:\n  kind: leaf-spine\n  leaves: 2\n  spnies: 2\n")
    (message,) = fabriclab("run", lab, status=2).stderr.splitlines()
    assert all(part in message for part in ("lab.yml:6", "spnies", "'spines'"))
