"""The Python API and the pytest fixture, as a policy test uses them."""

import pytest

from fabriclab.api import InputError, Status

SMALL = {"fabric.leaves": 2, "fabric.spines": 2, "scenarios": {}}


def test_a_failure_is_survived_and_a_bad_config_is_explained(fabriclab):
    lab = fabriclab("leaf-spine", SMALL)
    rack = lab.exec("leaf2", ["ip", "-4", "-brief", "address", "show", "lo", "scope", "global"]).stdout.split()[2]
    address = rack.partition("/")[0]

    outcome = lab.fail(
        "link leaf1 spine1", expect=[{"split": {"from": "leaf1", "to": "leaf2", "shares": {"spine2": 1}}}]
    )
    outcome.assert_passed()
    assert outcome.checks["expectations"] is Status.PASSED
    assert outcome.convergence.routes > 0
    assert "spine1" not in lab.trace("leaf1", address).nodes
    assert lab.restore()
    assert lab.check()

    broken = lab.apply({"spine1": {"append": f"ip route {address}/32 blackhole"}})
    assert not broken
    with pytest.raises(AssertionError, match=r"50% of traffic .* is dropped at spine1"):
        broken.assert_passed()
    with pytest.raises(InputError, match="did you mean 'spine1'"):
        lab.fail("node spin1")
    with pytest.raises(InputError, match="list of words"):
        lab.exec("leaf1", "ip route")
    with pytest.raises(InputError, match="no scenario"):
        lab.run()


def test_scenarios_are_run_by_name_and_the_message_names_the_step(fabriclab):
    wrong = {"expect": [{"unreachable": {"from": "leaf1", "to": "leaf2"}}]}
    scenarios = {
        "sound": {"steps": [{"expect": [{"reachable": {"from": "leaf1", "to": "leaf2"}}]}]},
        "wrong": {"steps": [wrong]},
    }
    lab = fabriclab("leaf-spine", SMALL | {"scenarios": scenarios})
    assert lab.run("sound")
    with pytest.raises(AssertionError, match=r"^wrong 1: expect: failed\nexpected-unreachable"):
        lab.run().assert_passed()
    with pytest.raises(InputError, match="did you mean 'sound'"):
        lab.run("sund")


def test_actions_are_held_to_the_lab_file_and_appended_lines_add_up(fabriclab):
    expect = [{"no_route": {"at": "spine1", "prefix": "192.0.2.0/24"}}]
    lab = fabriclab("leaf-spine", SMALL | {"expect": expect, "budget": {"routes": 0}, "description": "\N{ROCKET}"})
    first = lab.apply({"spine1": {"append": "ip route 192.0.2.0/24 blackhole"}})
    assert [finding.code for finding in first.findings] == ["over-budget"]
    assert lab.apply({"spine1": {"append": "ip route 198.51.100.0/24 blackhole"}}, budget={"routes": 1})
    assert [finding.code for finding in lab.check().findings] == ["expected-no-route"]
    lab.restore()
    assert lab.apply({"spine1": {"append": "ip route 203.0.113.0/24 blackhole"}}, budget={"routes": 1})
    assert lab.check()


def test_the_fixture_fails_a_test_whose_baseline_is_broken(fabriclab):
    expect = [{"unreachable": {"from": "leaf1", "to": "leaf2"}}]
    with pytest.raises(AssertionError, match=r"(?s)baseline: failed.*FRR [\d.]+ ran, and the lab names"):
        fabriclab("leaf-spine", SMALL | {"expect": expect})
