"""Whatever a test does to a shared lab, the next finds it at its baseline."""

import pytest

from fabriclab.api import check

SMALL = {"fabric.leaves": 2, "fabric.spines": 2, "fabric.uplinks": "400G", "scenarios": {}, "expect": []}
RACK = "10.0.2.0/24"


def uplinks(step):
    return {hop.peer for route in step.routes("leaf1") if route.prefix == RACK for hop in route.next_hops}


@check("both-spines")
def both_spines(step):
    if len(uplinks(step)) < 2:
        yield step.failure("one-spine", "leaf1 uses one spine")


def test_a_live_lab_shows_the_step_that_a_check_sees(fabriclab_shared):
    lab = fabriclab_shared("leaf-spine", SMALL, checks=[both_spines])
    outcome = lab.fail("link leaf1 spine1", name="cut")
    assert not outcome and outcome.checks["both-spines"] == "failed"
    assert (outcome.step.name, uplinks(outcome.step), uplinks(lab.step)) == ("cut", {"spine2"}, {"spine2"})
    assert uplinks(lab.step.previous) == uplinks(lab.baseline.step) == {"spine1", "spine2"}


HARM = {
    "fault": lambda lab: lab.fail("node spine1"),
    "drain": lambda lab: lab.drain("node spine2"),
    "config": lambda lab: lab.apply({"leaf1": {"append": "ip prefix-list LEFT permit any"}}),
    "command": lambda lab: lab.exec("leaf1", ["vtysh", "-c", "configure", "-c", "ip prefix-list LEFT permit any"]),
}


@pytest.mark.parametrize("harm", [*HARM, "fault"])
def test_each_test_starts_at_the_baseline(fabriclab_shared, harm):
    lab = fabriclab_shared("leaf-spine", SMALL)
    assert (lab.step.name, lab.step.faults, lab.step.previous) == ("baseline", (), None)
    outcome = lab.check()
    assert outcome and "both-spines" not in outcome.checks and uplinks(outcome.step) == {"spine1", "spine2"}
    HARM[harm](lab)


@pytest.mark.parametrize(("harm", "same_copy"), [("fault", True), ("config", False), ("command", False)])
def test_a_reset_starts_afresh_only_where_undoing_may_not_be_enough(fabriclab_shared, harm, same_copy):
    lab = fabriclab_shared("leaf-spine", SMALL)
    copy = lab._runner.live
    HARM[harm](lab)
    lab.reset()
    assert (lab._runner.live is copy) == same_copy
    assert "LEFT" not in lab.exec("leaf1", ["vtysh", "-c", "show running-config"]).stdout


@pytest.fixture(scope="module")
def runners():
    return set()


@pytest.mark.parametrize("turn", range(2))
def test_the_tests_of_a_module_get_the_same_copy(fabriclab_shared, runners, turn):
    runners.add(fabriclab_shared("leaf-spine", SMALL)._runner)
    assert len(runners) == 1
