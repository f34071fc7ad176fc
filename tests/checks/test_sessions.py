from dataclasses import replace

import pytest

from fabriclab.checks.context import StepContext
from fabriclab.checks.sessions import check
from fabriclab.model.bgp import BgpNeighbor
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


def routed(leaf=(), spine=()):
    """The two peer between their loopbacks, and have routes to them."""
    net = numbered("10.0.0.2").address("leaf", "lo", "10.9.0.1/32").address("spine1", "lo", "10.9.0.2/32")
    net.neighbor("leaf", "10.0.0.2", name="10.9.0.2", address="10.9.0.2")
    net.neighbor("spine1", "10.0.0.1", name="10.9.0.1", address="10.9.0.1")
    net.route("leaf", "10.9.0.2/32", "spine1@10.0.0.2").route("spine1", "10.9.0.1/32", "leaf@10.0.0.1")
    net.configure("leaf", "neighbor 10.9.0.2 remote-as 65002", *(f"neighbor 10.9.0.2 {each}" for each in leaf))
    return net.configure(
        "spine1", "neighbor 10.9.0.1 remote-as 65001", *(f"neighbor 10.9.0.1 {each}" for each in spine)
    )


def listening(*lines):
    net = numbered("10.0.0.2").configure("leaf", "neighbor 10.0.0.2 remote-as 65002")
    return net.bgp("spine1", neighbors=()).configure("spine1", *lines)


def on_one_segment():
    net = BgpNet("a bridge", "b bridge", "c bridge")
    for name in "abc":
        net.bgp(name, neighbors=(BgpNeighbor("bridge", "Idle", interface="bridge"),))
        net.configure(name, "neighbor bridge interface remote-as external")
    return net


def hub(*expected):
    """Each spoke expects an AS of the hub, which is in 65001."""
    net = BgpNet("hub a", "hub b", "hub c")
    for name, asn in zip("abc", expected, strict=True):
        net.configure(name, f"neighbor hub interface remote-as {asn}")
        if asn != 65001:
            net.down("hub", name)
    return net


SOURCED = ["update-source lo"]

CASES = {
    "one spoke expects another AS": (hub(7, 65001, 65001), [("failure wrong-as", "at      a, a/frr.conf:2")]),
    "every spoke expects another AS": (hub(7, 7, 7), [("failure wrong-as", "at      hub, hub/frr.conf:1")]),
    "no update-source": (routed(), [("failure wrong-source", "leaf connects from 10.0.0.1", "update-source 10.9.0.1")]),
    "one update-source is enough": (routed(SOURCED), [("failure session-down", "unknown")]),
    "the end with an update-source is passive": (
        routed([*SOURCED, "passive"]),
        [("failure wrong-source", "at      spine1, spine1/frr.conf:1: a line is missing")],
    ),
    "an update-source that is not there": (
        routed(["update-source dummy0"]),
        [("failure wrong-source", "leaf/frr.conf:3", "has no dummy0")],
    ),
    "passive at both ends": (
        routed(["passive"], ["passive"]),
        [("failure both-passive", "either  leaf, leaf/frr.conf:3", "either  spine1, spine1/frr.conf:3")],
    ),
    "ttl-security at one end": (
        routed([*SOURCED, "ttl-security hops 2"], [*SOURCED, "ebgp-multihop 2"]),
        [("failure ttl-too-low", "leaf/frr.conf:4", "spine1/frr.conf:4")],
    ),
    "no multihop": (
        routed(SOURCED, SOURCED).state("leaf", unresolved={"10.9.0.2": True}),
        [("failure peer-unreachable", "ebgp-multihop", "leaf/frr.conf:2")],
    ),
    "no route to the peer": (
        routed(SOURCED, SOURCED).unroute("leaf", "10.9.0.2/32"),
        [("failure peer-unreachable", "leaf has no route to its neighbour 10.9.0.2")],
    ),
    "outside the listen range": (
        listening("bgp listen range 10.0.1.0/24 peer-group G"),
        [("failure neighbor-not-configured", "10.0.0.1, which is in no listen range of spine1")],
    ),
    "the listen limit": (
        listening("bgp listen range 10.0.0.0/16 peer-group G", "bgp listen limit 1").bgp(
            "spine1", neighbors=(BgpNeighbor("10.0.1.7", "Established", address="10.0.1.7"),)
        ),
        [("failure listen-limit", "spine1/frr.conf:3")],
    ),
    "unnumbered on a shared segment": (on_one_segment(), [("failure shared-segment", "a:bridge, b:bridge and c")]),
    "too many prefixes": (
        broken().configure("leaf", "neighbor spine1 maximum-prefix 1").neighbor("leaf", "spine1", over_limit=True),
        [("failure prefix-limit", "leaf/frr.conf:2")],
    ),
    "a prefix limit that was not reached": (
        broken().configure("leaf", "neighbor spine1 maximum-prefix 1"),
        [("failure session-down",)],
    ),
    "one router ID": (
        broken()
        .bgp("spine1", router_id="192.0.2.1")
        .neighbor("leaf", "spine1", last_reset="BGP Notification send: OPEN Message Error/Bad BGP Identifier"),
        [("failure duplicate-router-id", "192.0.2.1", "leaf reports `BGP Notification send")],
    ),
    "two ASes may share a router ID": (broken().bgp("spine1", router_id="192.0.2.1"), [("failure session-down",)]),
    "the last log line": (
        broken().neighbor("spine1", "leaf", last_log="leaf [Error] reset by peer"),
        [("failure session-down", "spine1 logged `leaf [Error] reset by peer`")],
    ),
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


def test_a_scenario_on_another_copy_counts_drops_from_that_copys_start():
    baseline, first = fabric().record(), flapped().record(action=flap("spine1"))

    def verdict(drops_before):
        second = replace(flapped().record(), drops_before=drops_before)
        scenarios = (ScenarioRecord("first", (first,)), ScenarioRecord("second", (second,)))
        run = replace(recording(fabric().intent(), baseline), scenarios=scenarios)
        return check(StepContext(run, baseline, second))

    assert_findings(verdict(first.snapshot.session_drops()))
    assert_findings(verdict(()), ("warning neighbor-flapped", "leaf:spine1"))
