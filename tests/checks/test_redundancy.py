"""Which of a sweep's failures are single points of failure."""

from dataclasses import replace

import pytest

from fabriclab.analysis.targets import target_links, target_nodes
from fabriclab.checks import redundancy
from fabriclab.checks.registry import Checks
from fabriclab.model.intent import Announcement, Reduction, Waiver
from fabriclab.model.result import Status
from fabriclab.model.scenario import Target
from fabriclab.workflows.sweep.symmetry.classes import failures
from fabriclab.workflows.sweep.verdict import judge_failure, result_findings
from tests.builders import TIERS, Net, clos, recording

CODE = "single-point-of-failure"
TWO_SPINES = "leaf1 spine1", "leaf1 spine2", "leaf2 spine1", "leaf2 spine2"


def outcomes(net, depth=1):
    """By failure, with routes over all shortest paths that are left."""
    intent, found = net.intent(), {}
    for failure in failures(intent, depth):
        after, steps = net.copy(), []
        for target in failure.targets:
            for near, _ in target_links(target, net.fabric) if target.kind == "link" else ():
                after.cut(str(near))
            for name in () if target.kind == "link" else target_nodes(target, intent):
                after.power_off(name)
            steps.append(after.converge().record())
        found[failure.name] = judge_failure(
            failure, replace(recording(intent, net.record(), *steps), reference_baseline=True), Checks()
        )
    return found


def points(net, depth=1):
    """The nodes that each finding blames."""
    findings = (each for outcome in outcomes(net, depth).values() for each in result_findings(outcome.result))
    return sorted(" ".join(each.nodes) for each in findings if each.code == CODE and not each.waived)


def serving(*links, tiers=TIERS, racks=("leaf", "host", "server"), loopbacks=(), family=4, **intent):
    net = Net(*links, tiers=tiers and tiers | {"server": 0}, **intent)
    for number, name in enumerate(net.fabric.nodes, 1):
        if name.startswith(racks):
            net.rack(name, f"10.1.{number}.0/24" if family == 4 else f"fd00:{number}::/64")
        elif name.startswith(loopbacks):
            net.rack(name, f"10.255.0.{number}/32")
    return net.converge()


@pytest.mark.parametrize("family", [4, 6])
@pytest.mark.parametrize("tiers", [TIERS, None], ids=["tiers", "no tiers"])
@pytest.mark.parametrize(
    ("links", "expected"),
    [
        pytest.param(TWO_SPINES, [], id="two spines"),
        pytest.param((*TWO_SPINES, "host1 leaf1", "host2 leaf1", "host3 leaf2"), [], id="hosts"),
        pytest.param((*TWO_SPINES, "leaf3 spine1"), ["leaf3 spine1", "spine1"], id="one uplink"),
        pytest.param(
            (*TWO_SPINES, "leaf3 spine1", "host1 leaf3"), ["leaf3 spine1", "spine1"], id="a host behind one uplink"
        ),
        pytest.param((*TWO_SPINES, "leaf3:a spine1:a", "leaf3:b spine1:b"), ["spine1"], id="parallel uplinks"),
        pytest.param(
            (*TWO_SPINES, "leaf3 spine1", "host1 leaf3", "host1 leaf1"),
            ["leaf3 spine1", "spine1"],
            id="a host is no way round",
        ),
        pytest.param(("leaf1 spine1", "leaf2 spine1"), ["leaf1 spine1", "leaf2 spine1", "spine1"], id="one spine"),
    ],
)
def test_only_a_loss_that_cuts_off_others_is_one(links, expected, tiers, family):
    assert points(serving(*links, tiers=tiers, family=family)) == expected


def test_the_finding_says_who_is_cut_off_and_fails_the_sweep():
    outcome = outcomes(clos(2, 1))["node spine1"]
    finding = result_findings(outcome.result)[0]
    assert outcome.status is Status.FAILED
    assert finding.message.startswith("node spine1 is a single point of failure: without it, leaf2 and leaf1 cannot")
    assert set(finding.prefixes) == {"10.1.1.0/24", "10.1.2.0/24", "fd00:1::/64", "fd00:2::/64"}


def test_a_routed_server_is_attached_as_a_host_is():
    assert points(serving(*TWO_SPINES, "server1 leaf1", "server2 leaf2")) == []


def test_hosts_are_attached_through_a_bridge_and_routers_are_not():
    assert points(serving(*TWO_SPINES, "bridge1 leaf1", "host1 bridge1", "host2 bridge1")) == []
    assert "bridge1" in points(serving("leaf1 bridge1", "leaf2 bridge1"))


def test_a_spine_that_only_a_valley_leads_to_is_not_cut_off():
    assert points(serving(*TWO_SPINES, loopbacks="spine")) == []


def test_racks_that_only_a_valley_joins_are_cut_off():
    ring = (*TWO_SPINES, "leaf3 spine2", "leaf3 spine3", "leaf2 spine3")
    net = serving(*ring)
    assert points(net) == [], "this lab's routing takes the valley"
    dead = net.copy().power_off("spine2").converge().unroute("leaf1", *net.endpoints["leaf3"].prefixes)
    assert len(redundancy.check(dead.context(net), Target("node", ("spine2",))).findings) == 1


def test_routers_with_only_loopbacks_can_be_cut_off():
    net = serving("leaf1 spine1", "leaf2 spine1", tiers=None, racks=(), loopbacks=("leaf", "spine"))
    assert points(net) == ["leaf1 spine1", "leaf2 spine1", "spine1"]


def test_a_rack_that_nobody_has_to_reach_is_not_cut_off():
    assert points(serving(*TWO_SPINES, "leaf3 spine1", isolated=(("leaf3", "leaf1"), ("leaf3", "leaf2")))) == []


def injected(*links, **intent):
    net = serving(*TWO_SPINES, *links, announcements=(Announcement("injector1", "10.9.0.0/16"),), **intent)
    return net.route("leaf1", "10.9.0.0/16", "spine1")


def test_an_injector_is_attached_to_its_router_and_no_further():
    assert points(injected("injector1 leaf2")) == []
    assert points(injected("injector1 bag1", "bag1 spine1", tiers=None)) == ["bag1 spine1", "spine1"]


def test_a_stand_in_is_more_than_an_injector_and_a_bond_more_than_a_link():
    reduction = Reduction({}, {"injector1": {"leaf": ("leaf9",)}}, bundles=1, bundled_links=2)
    assert points(injected("injector1 spine1", tiers=None, reduction=reduction)) == ["spine1"]
    assert points(serving(*TWO_SPINES, "leaf3:bond1 spine1:bond3", reduction=Reduction({}, {}, 1, 2))) == ["spine1"]


def test_two_faults_and_a_domain_are_not_single():
    net = clos(domains={"feed": ("spine1", "spine2")})
    assert {each.status for each in outcomes(net, depth=2).values()} == {Status.PASSED}


def test_a_waiver_covers_only_the_points_that_it_names():
    net = clos(2, 1, waivers=(Waiver(CODE, "a pilot", ("spine1", "leaf1")),))
    assert points(net) == ["leaf2 spine1"]
    assert outcomes(net)["node spine1"].status is Status.PASSED
