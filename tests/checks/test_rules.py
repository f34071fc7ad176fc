"""Expectations with patterns, ranges, limits and sent attributes, and those that hold after every step."""

from dataclasses import replace

import pytest

from fabriclab.checks.context import StepContext
from fabriclab.checks.expectations import check
from fabriclab.model.bgp import AdjRibOut, SentRoutes
from fabriclab.model.expectation import Advertises, HasRoute, Reach, Split
from tests.bgp_builders import BgpNet, assert_findings
from tests.builders import recording

A, B, HOST = "10.1.0.0/24", "10.2.0.0/24", "10.1.0.7/32"
RACKS, LONG = "10.0.0.0/8 le 24", "10.0.0.0/8 ge 25"
NOT_JUDGED = "error expectation-not-judged"
ROUTE, NO_ROUTE = "failure expected-route", "failure expected-no-route"
SENT, NOT_SENT = "failure expected-advertised", "failure expected-not-advertised"


def fabric(*links):
    net = BgpNet("leaf1 spine1", "leaf1 spine2", "leaf2 spine1", "leaf2 spine2", *links)
    net.rack("leaf1", A).rack("leaf2", B).converge()
    for leaf, own, other in (("leaf1", A, B), ("leaf2", B, A)):
        net.path(leaf, own)
        for spine in ("spine1", "spine2"):
            net.send(leaf, spine, own).path(spine, own, leaf, as_path=(1,)).path(leaf, other, spine, as_path=(2, 1))
    return net


def leaking():
    return fabric().send("leaf1", "spine2", A, HOST).path("spine2", HOST, "leaf1")


def shut():
    return fabric().down("leaf2", "spine2").neighbor("leaf2", "spine2", shutdown=True).send("leaf2", "spine2")


def unconfigured():
    """leaf3 has a cable to spine1, and neither end has a session."""
    net = fabric("leaf3 spine1").bgp("leaf3", neighbors=())
    return net.bgp("spine1", neighbors=net.routers["spine1"].bgp.neighbors[:2])


def on_wire(*routes):
    return fabric().bgp("leaf1", captured=(AdjRibOut(("spine1",), routes or None),))


def sends(**attributes):
    return Advertises("leaf1", A, "spine1", **attributes)


def withholds(node, to, prefix=LONG, **fields):
    return Advertises(node, prefix, to, present=False, **fields)


TAGGED = SentRoutes((A,), (1, 1), med=5, communities=("no-export",), local_preference=200, next_hop="192.0.2.9")

CASES = [
    (fabric(), HasRoute("spine*", RACKS, next_hops=1, max_as_path_length=1), None),
    (fabric(), HasRoute("spine?", LONG), (ROUTE, "has none", "likewise spine2 (2 of 2 nodes)")),
    (fabric(), HasRoute("leaf*", RACKS, next_hops=2), (ROUTE, "learned: true")),
    (fabric(), HasRoute("leaf*", RACKS, next_hops=2, learned=True), None),
    (fabric().route("leaf2", A, "spine1", "spine2!"), HasRoute("leaf2", A, min_next_hops=2), (ROUTE, "1 next hop")),
    (fabric(), HasRoute("leaf2", A, max_next_hops=1), (ROUTE, "2 next hops", "at most 1")),
    (fabric().unroute("leaf2", A), HasRoute("leaf2", A, next_hops=2), (ROUTE, "0 next hops")),
    (fabric().path("spine2", B, "leaf1", as_path=(1, 2)), HasRoute("spine*", RACKS, max_as_path_length=1), (ROUTE, B)),
    (fabric().path("spine2", B, "leaf1", False, as_path=(1, 2)), HasRoute("spine*", B, max_as_path_length=1), None),
    (fabric(), HasRoute("leaf1", B, via="spine*"), None),
    (fabric().forget("leaf1", B).path("leaf1", B, "spine1"), HasRoute("leaf1", B, via="spine*"), (ROUTE, "spine2")),
    (fabric(), HasRoute("leaf1", B, via="leaf*"), (ROUTE, "no such neighbour")),
    (fabric(), HasRoute("spine*", LONG, present=False), None),
    (leaking(), HasRoute("spine*", LONG, present=False), (NO_ROUTE, f"spine2 should not have a route to {LONG}", HOST)),
    (leaking(), HasRoute("spine*", LONG, present=False, via="leaf?"), (NO_ROUTE, "from leaf1")),
    (fabric(), HasRoute("leaf1", "10.1.0.0/16 le 24", present=False, learned=True), None),
    (fabric(), HasRoute("core*", LONG, present=False), (NOT_JUDGED, "covers no node")),
    (shut(), HasRoute("spine*", LONG, present=False, via="leaf*"), (NOT_JUDGED, "shut down")),
    (fabric(), withholds("leaf*", "spine*"), None),
    (leaking(), withholds("leaf*", "spine*"), (NOT_SENT, f"to spine2, but sends {HOST}")),
    (leaking(), withholds("*", "*"), (NOT_SENT,)),
    (fabric(), withholds("leaf*", "leaf*"), (NOT_JUDGED, "no router that matches leaf*")),
    (shut(), withholds("leaf*", "spine*"), (NOT_JUDGED, "shut down")),
    (unconfigured(), withholds("leaf*", "spine*"), (NOT_JUDGED, "leaf3 has no BGP session")),
    (fabric().stop_bgpd("leaf2"), withholds("leaf*", "spine*"), (NOT_JUDGED, "no BGP table")),
    (fabric(), withholds("leaf1", "spine*", "10.1.0.0/16"), ("warning longer-prefix-advertised", A, "/16 le 32")),
    (fabric(), Advertises("leaf*", RACKS, "spine*"), None),
    (fabric(), Advertises("leaf*", LONG, "spine*"), (SENT, "4 of 4 pairs")),
    (shut(), Advertises("leaf*", RACKS, "spine*"), (SENT, "session is down")),
    (unconfigured(), Advertises("leaf*", RACKS, "spine*"), (SENT, "leaf3 has no BGP session")),
    (fabric("leaf3 core"), Advertises("leaf*", RACKS, "spine*"), (SENT, "no BGP session with such a node")),
    (on_wire(TAGGED), sends(as_path=(1, 1), med=5, communities=("no-export",), local_preference=200), None),
    (on_wire(TAGGED), sends(next_hop="self"), (SENT, "next hop 192.0.2.9, not self")),
    (on_wire(TAGGED), sends(max_as_path_length=1), (SENT, "length 2")),
    (on_wire(TAGGED, SentRoutes((A,))), sends(communities=("no-export",)), (SENT, "no community no-export")),
    (on_wire(TAGGED, SentRoutes((A,))), sends(med=5), (SENT, "with add-path", "fit 1 of them")),
    (on_wire(TAGGED, SentRoutes((A,))), sends(present=False, med=5), (NOT_SENT, "with add-path")),
    (on_wire(SentRoutes((A,))), sends(local_preference=100), (SENT, "no local preference")),
    (on_wire(TAGGED), sends(present=False, med=5), (NOT_SENT, "with those attributes")),
    (on_wire(TAGGED), sends(present=False, med=6), None),
    (fabric(), sends(present=False, med=6), (NOT_JUDGED, "not recorded")),
    (on_wire(), sends(med=5), (NOT_JUDGED, "not captured")),
    (on_wire(SentRoutes((B,))), sends(present=False, med=5), (NOT_JUDGED, "no update carried it")),
    (fabric(), Reach("leaf*", "leaf*"), None),
    (fabric().unroute("spine1", A), Reach("leaf*", "leaf*"), ("failure expected-reachable", "leaf2 should reach")),
    (fabric(), Reach("leaf*", "leaf*", reachable=False), ("failure expected-unreachable", "2 of 2 pairs")),
    (fabric(), Reach("leaf1", "leaf1*", reachable=False), (NOT_JUDGED, "only a node with itself")),
    (fabric(), Split("leaf*", "leaf*", {"spine*": 0.5}), None),
    (fabric(), Split("leaf1", "leaf2", {"spine1": 0.5, "spine*": 0.4}), ("failure expected-split", "spine2 carries")),
]


@pytest.mark.parametrize(("net", "rule", "finding"), CASES)
def test_rule(net, rule, finding):
    assert_findings(check(net.context(expectations=(rule,))), *filter(None, [finding]))


@pytest.mark.parametrize(("to", "warnings"), [("spine1", []), ("spine2", [("warning longer-prefix-advertised", A)])])
def test_a_longer_prefix_that_is_expected_on_that_session_gets_no_warning(to, warnings):
    rules = withholds("leaf1", "spine1", "10.1.0.0/16"), Advertises("leaf1", A, to)
    assert_findings(check(fabric().context(expectations=rules)), *warnings)


def test_a_node_that_was_not_observed_is_not_left_out():
    for rule in (withholds("leaf*", "spine*"), HasRoute("leaf*", LONG, present=False)):
        net = fabric()
        record = replace(net.record(expectations=(rule,)), snapshot=net.snapshot({"leaf2": "no answer"}))
        assert_findings(check(StepContext(recording(net.intent(), record), None, record)), (NOT_JUDGED, "not observed"))


def test_a_rule_that_many_nodes_break_is_one_short_finding():
    net = BgpNet(*(f"leaf{number} spine" for number in range(200)))
    for number in range(200):
        net.send(f"leaf{number}", "spine", f"10.0.{number}.1/32")
    (finding,) = check(net.context(expectations=(withholds("leaf*", "spine"),))).findings
    assert finding.message.endswith("and 196 more (200 of 200 pairs)")
    assert (len(finding.nodes), len(finding.prefixes)) == (201, 200)


def without_leaf2():
    net = fabric().power_off("leaf2").forget("leaf1", B)
    for spine in ("spine1", "spine2"):
        net.down("leaf2", spine).forget(spine, B)
    return net


def without_link():
    return fabric().cut("leaf2:spine2").down("leaf2", "spine2").send("leaf2", "spine2").forget("spine2", B)


AFTER_A_STEP = [
    (leaking(), withholds("leaf*", "spine*"), (NOT_SENT,)),
    (leaking().power_off("leaf2"), withholds("leaf*", "spine*"), (NOT_SENT,)),
    (without_leaf2(), withholds("leaf2", "spine1"), None),
    (shut(), withholds("leaf*", "spine*"), None),
    (without_leaf2(), Advertises("leaf*", RACKS, "spine*"), None),
    (without_link(), Advertises("leaf*", RACKS, "spine*"), None),
    (without_link().send("leaf2", "spine1"), Advertises("leaf*", RACKS, "spine*"), (SENT, "to spine1")),
    (shut(), Advertises("leaf*", RACKS, "spine*"), (SENT, "session is down")),
    (without_leaf2(), HasRoute("*", B), None),
    (without_leaf2().forget("spine1", A), HasRoute("*", A), (ROUTE, "spine1")),
    (without_link(), HasRoute("spine*", B), (ROUTE, "spine2")),
    (without_link().forget("leaf2", A).path("leaf2", A, "spine1"), HasRoute("leaf2", A, via="spine*"), None),
    (fabric().stop_bgpd("spine1").condition(crashed=(("spine1", "bgpd"),)), HasRoute("spine*", LONG, False), None),
    (fabric().stop_bgpd("spine1"), HasRoute("spine*", LONG, False), (NOT_JUDGED,)),
    (without_leaf2(), Reach("leaf*", "leaf*"), None),
    (without_leaf2(), Reach("leaf1", "10.2.0.9"), None),
    (without_link(), Reach("leaf1", "10.2.0.9"), ("failure expected-reachable",)),
]


@pytest.mark.parametrize(("net", "rule", "finding"), AFTER_A_STEP)
def test_a_standing_rule_is_judged_on_what_a_fault_leaves(net, rule, finding):
    def judged(rule):
        first, step = fabric().record(expectations=(rule,)), net.record()
        return check(StepContext(recording(net.intent(), first, step), first, step))

    assert_findings(judged(replace(rule, always=True)), *filter(None, [finding]))
    assert judged(rule).checked == 0


def test_losing_a_shorter_prefix_does_not_excuse_an_address_that_has_its_own_source():
    def widened(net):
        return net.endpoint("leaf2", "10.0.0.0/8", name="wide").path("spine1", "10.5.0.0/24")

    rule, net = Reach("leaf1", "10.5.0.9", always=True), widened(without_leaf2())
    first, step = widened(fabric()).record(expectations=(rule,)), net.record()
    assert_findings(
        check(StepContext(recording(net.intent(), first, step), first, step)), ("failure expected-reachable",)
    )
