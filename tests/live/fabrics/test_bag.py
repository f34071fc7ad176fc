"""The default lab, end to end."""

import json
import re
from pathlib import Path

from fabriclab.store.folder import read_recording
from tests.live.cli import checks_of, document, fabriclab, findings_of, on
from tests.machine import soak_on_machine_frr, soak_on_other_frr

BREAK_BEFORE_MAKE = Path(__file__).parents[1] / "policy" / "break_before_make"
WATCH_THE_SURVIVOR = "probes.watch=[{from: west-pod1-leaf1, to: east-pod1-leaf1}]"


@soak_on_machine_frr
def test_a_pod_dies_and_returns_and_its_neighbour_loses_no_packet(frr, tmp_path):
    chosen = "--scenario", "long-haul-failure", "--scenario", "bandwidth-change", "--scenario", "pod-death"
    result = document("run", "bag", *chosen, "--set", WATCH_THE_SURVIVOR, *on(frr), "--out", tmp_path)
    assert len(result["scenarios"]) == 4
    for scenario in result["scenarios"]:
        checks = checks_of(scenario)
        for check in ("sessions", "config", "black-holes", "loops", "ucmp", "aggregation", "expectations", "packets"):
            assert checks[check]["status"] == "passed", (scenario["name"], check)
        assert all(step["convergence"]["routes"] > 0 and step["convergence_ms"] > 0 for step in scenario["steps"])
    assert [step["bystander_loss_ms"] for step in result["scenarios"][-1]["steps"]] == [0, 0]
    streams = [each for step in read_recording(tmp_path).scenarios[-1].steps for each in step.packets.streams]
    assert [(each.sent > 0, each.lost) for each in streams] == [(True, 0)] * 4  # Two steps, and two families.
    assert json.loads((tmp_path / "result.json").read_text()) == result
    assert document("report", tmp_path) == result


@soak_on_other_frr
def test_without_the_safety_net_a_pods_death_cuts_off_its_neighbour(frr):
    words = "--scenario", "pod-death", "--set", f"policy.templates={BREAK_BEFORE_MAKE}", "--set", "probes.flows=0"
    baseline, scenario = document("run", "bag", *words, *on(frr), status=1)["scenarios"]
    assert baseline["status"] == "passed"
    (finding,) = (each for each in findings_of(scenario["steps"][0]) if each["severity"] != "warning")
    assert finding["code"] == "bystander-loss"
    assert re.search(r"from west-pod.* to (10\.1\.1\.|fd00:1:1:)", finding["cause"])


@soak_on_other_frr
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
