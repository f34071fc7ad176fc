from dataclasses import replace

import pytest

from fabriclab.checks.context import StepContext
from fabriclab.checks.sessions import check
from fabriclab.model.recording import ScenarioRecord
from fabriclab.model.scenario import Fail, FaultMode, Target
from tests.bgp_builders import BgpNet, assert_findings
from tests.builders import port, recording


def fabric():
    return BgpNet("leaf spine1", "leaf spine2")


def broken():
    return fabric().down("leaf", "spine1")


def numbered(address):
    net = broken().address("leaf", "spine1", "10.0.0.1/24").address("spine1", "leaf", "10.0.0.2/24")
    net.neighbor("leaf", "spine1", name=address, address=address, interface=None)
    return net.neighbor("spine1", "leaf", name="10.0.0.1", address="10.0.0.1", interface=None)


def miscabled():
    net = broken().address("leaf", "spine1", "10.0.0.1/24")
    net.neighbor("leaf", "spine1", name="10.0.0.2", address="10.0.0.2", interface=None).bgp("spine1", neighbors=())
    return net.interface("spine2", "eth9", addresses=("10.0.0.2/24",))


CASES = {
    "healthy": (fabric(), []),
    "no known cause": (
        broken().neighbor("leaf", "spine1", last_reset="Hold Timer Expired"),
        [("failure session-down", "1 BGP session down: leaf:spine1 - spine1:leaf", "Hold Timer Expired")],
    ),
    "wrong AS": (
        broken().configure("leaf", "neighbor spine1 interface remote-as 65099"),
        [("failure wrong-as", "leaf/frr.conf:2", "spine1 is in AS 65002")],
    ),
    "internal, in a peer group": (
        broken()
        .configure("leaf", "neighbor G peer-group", "neighbor G remote-as internal")
        .configure("leaf", "neighbor spine1 interface peer-group G"),
        [("failure wrong-as", "leaf/frr.conf:3")],
    ),
    "local-as is what the neighbour sees": (
        broken().configure("leaf", "neighbor spine1 remote-as 7").configure("spine1", "neighbor leaf local-as 7"),
        [("failure session-down",)],
    ),
    "bgpd off is one finding": (
        fabric().stop_bgpd("leaf"),
        [("failure daemon-not-running", "2 BGP sessions", "bgpd=yes in leaf's")],
    ),
    "IPv6 off": (broken().interface("spine1", "leaf", addresses=()), [("failure ipv6-disabled", "on spine1:leaf")]),
    "interface down": (broken().interface("leaf", "spine1", up=False), [("failure interface-down", "leaf:spine1")]),
    "no router ID": (broken().bgp("spine1", router_id="0.0.0.0"), [("failure no-router-id", "spine1 has no")]),
    "one-sided": (broken().bgp("spine1", neighbors=()), [("failure neighbor-not-configured", "spine1 has no BGP")]),
    "mistyped address": (numbered("10.0.0.3"), [("failure wrong-neighbor-address", "10.0.0.3", "has 10.0.0.2/24")]),
    "passwords": (broken().configure("leaf", "neighbor spine1 password x"), [("failure password-mismatch",)]),
    "no family in common": (
        broken().neighbor("leaf", "spine1", families=(6,)).neighbor("spine1", "leaf", families=(4,)),
        [("failure family-not-negotiated", "spine1 has not activated IPv6")],
    ),
    "IPv6 on one side": (
        fabric().neighbor("leaf", "spine1", negotiated=(4,)).neighbor("spine1", "leaf", families=(4,), negotiated=(4,)),
        [("failure family-not-negotiated", "up without IPv6", "ipv6 unicast` on spine1")],
    ),
    "IPv4 merely by default": (
        fabric().neighbor("leaf", "spine1", negotiated=(6,)).neighbor("spine1", "leaf", families=(6,), negotiated=(6,)),
        [("warning family-not-negotiated", "up without IPv4")],
    ),
    "no policy": (
        fabric().neighbor("leaf", "spine1", lacks_policy=("in",)).neighbor("leaf", "spine2", lacks_policy=("out",)),
        [("failure missing-policy", "2 BGP sessions", "leaf has no policy")],
    ),
    "cables the reverse of the config": (
        broken()
        .down("leaf", "spine2")
        .configure("leaf", "neighbor spine1 remote-as 65003", "neighbor spine2 remote-as 65002"),
        [("failure miscabled", "2 BGP sessions", "leaf:spine1 runs to spine1")],
    ),
    "a numbered neighbour on another cable": (miscabled(), [("failure miscabled", "cabled to spine1:leaf")]),
    "injected fault": (broken().cut("leaf:spine1"), [("warning neighbor-down-by-fault",)]),
    "a fault excuses its own link only": (
        broken().down("leaf", "spine2").cut("leaf:spine1"),
        [("warning neighbor-down-by-fault", "spine1"), ("failure session-down", "spine2")],
    ),
    "neighbour shut down": (broken().neighbor("leaf", "spine1", shutdown=True), [("warning neighbor-shutdown",)]),
    "interface shut down": (
        broken().configure("spine1", "interface leaf", "shutdown"),
        [("warning neighbor-shutdown",)],
    ),
    "outside": (
        broken().bgp("spine1", neighbors=()).neighbor("leaf", "spine1", name="198.51.100.1", interface=None),
        [("warning neighbor-outside-lab", "198.51.100.1")],
    ),
    "injected swap": (
        fabric().condition(
            rewired=((port("leaf:spine1"), port("spine2:leaf")), (port("leaf:spine2"), port("spine1:leaf")))
        ),
        [("warning swapped-cables", "leaf:spine1 to spine2:leaf", "BGP did not notice")],
    ),
}


@pytest.mark.parametrize(("net", "expected"), CASES.values(), ids=CASES)
def test_sessions(net, expected):
    assert_findings(check(net.context()), *expected)


def flap(peer):
    return Fail(Target("link", ("leaf", peer)), FaultMode.FLAP)


def flapped():
    return fabric().neighbor("leaf", "spine1", drops=1)


def test_a_drop_is_reported_unless_the_step_touched_that_session():
    def verdict(action):
        baseline, step = fabric().record(), flapped().record(action=action)
        return check(StepContext(recording(fabric().intent(), baseline, step), baseline, step))

    assert_findings(verdict(flap("spine1")))
    assert_findings(verdict(flap("spine2")), ("warning neighbor-flapped", "leaf:spine1"))


def test_drops_are_not_judged_on_a_lab_whose_history_is_unknown():
    baseline, now = fabric().record(), flapped().record()
    run = replace(recording(fabric().intent(), baseline, now), reference_baseline=True)
    assert_findings(check(StepContext(run, baseline, now)))


def test_a_drop_is_reported_in_a_sweep_whose_baseline_is_the_state_just_before():
    baseline, step = fabric().record(), flapped().record(action=flap("spine2"))
    run = replace(recording(fabric().intent(), baseline, step), reference_baseline=True)
    assert_findings(check(StepContext(run, baseline, step)), ("warning neighbor-flapped", "leaf:spine1"))


def test_the_drops_of_an_earlier_scenario_are_not_blamed_on_the_next():
    baseline, first, second = fabric().record(), flapped().record(action=flap("spine1")), flapped().record()
    scenarios = (ScenarioRecord("first", (first,)), ScenarioRecord("second", (second,)))
    run = replace(recording(fabric().intent(), baseline), scenarios=scenarios)
    assert_findings(check(StepContext(run, baseline, second)))
