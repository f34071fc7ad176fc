"""A change whose start and end are sound, and whose order matters."""

import pytest

from fabriclab import api
from tests.live.cli import document, findings_of
from tests.rollout_labs import FABRIC, topology, verdicts, without

RENAME = "rollout", "rename-before", "rename-after"


def test_receivers_before_senders_black_holes_on_the_way_out_and_back():
    baseline, rollout = document(*RENAME, "--stage", "role spine", "--by", "role", status=1)["scenarios"]
    assert baseline["status"] == "passed"
    assert [(step["name"], step["status"]) for step in rollout["steps"]] == [
        ("apply role spine", "failed"),
        ("apply role leaf", "passed"),
        ("roll back role leaf", "failed"),
        ("roll back role spine", "passed"),
    ]
    blamed = {
        node for each in findings_of(rollout["steps"][0]) if each["severity"] == "failure" for node in each["nodes"]
    }
    assert blamed & {"spine1", "spine2"}


@pytest.mark.soak
def test_senders_first_loses_nothing():
    _, rollout = document(*RENAME, "--by", "tier", "--drain", "--set", "budget.loss=0ms")["scenarios"]
    assert [step["name"] for step in rollout["steps"][:4]] == [
        "drain tier 1",
        "apply tier 1",
        "undrain tier 1",
        "drain tier 2",
    ]
    assert [step["convergence"]["loss_ms"] for step in rollout["steps"]] == [0] * 12


def test_a_loss_that_heals_within_a_stage_breaks_the_budget(tmp_path):
    """A new router ID resets every session, so nothing is wrong once the stage has settled."""
    before = "version: 1\nname: a\nfabric: {kind: leaf-spine, leaves: 2, spines: 1}\nbudget: {loss: 0ms}\n"
    (tmp_path / "before.yml").write_text(before)
    (tmp_path / "after.yml").write_text(
        before + 'policy: {add: {leaf1: "router bgp\\n bgp router-id 192.0.2.9\\nexit"}}'
    )
    _, rollout = document("rollout", "before.yml", "after.yml", status=1, cwd=tmp_path)["scenarios"]
    failures = [
        [each["code"] for each in findings_of(step) if each["severity"] != "warning"] for step in rollout["steps"]
    ]
    assert failures == [["over-budget"], ["over-budget"]]


def test_a_link_is_removed_and_put_back(tmp_path):
    """The configs stay, so the session on the missing port counts as one to a router outside the lab."""
    after = topology(tmp_path / "b", without("l2:eth2 s2:eth2"), configured=FABRIC)
    result = api.rollout(topology(tmp_path / "a"), after, out=tmp_path / "out")
    assert verdicts(result) == [("remove link l2:eth2 s2:eth2", set()), ("roll back link l2:eth2 s2:eth2", set())]
    steps = api.load(tmp_path / "out").scenarios["rollout"]
    assert [(len(step.links), len(step.routes("l1", "10.1.2.0/24")[0].next_hops)) for step in steps] == [(5, 1), (6, 2)]
    with pytest.raises(api.InputError, match="holds a rollout"):
        api.diff(tmp_path / "out")
