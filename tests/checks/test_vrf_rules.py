"""Expectations, `why` and a step's view in VRFs and in EVPN."""

from dataclasses import replace

import pytest

from fabriclab.analysis.inventory import inventory_of
from fabriclab.checks.causes.queries import why
from fabriclab.checks.expectations import check
from fabriclab.checks.step import Step
from fabriclab.model.errors import InputError
from fabriclab.model.expectation import Advertises, HasRoute, Reach, Split
from tests.evpn_builders import fabric

RED2 = "10.1.2.0/24"
UNJUDGED = "expectation-not-judged"

# A rule, and the code and the words of its finding. None if it holds.
RULES = [
    (HasRoute("leaf*", RED2, vrf="red"), None, ""),
    (HasRoute("leaf1", RED2, vrf="red", via="spine1", next_hops=1, learned=True), None, ""),
    (HasRoute("leaf1", RED2), "expected-route", "`vrf` names another, such as red"),
    (HasRoute("leaf1", RED2, vrf="blue"), "expected-route", "does not import from that VRF"),
    (HasRoute("leaf*", "10.9.1.0/24", vrf="blue"), "expected-route", "in VRF blue, but has no such VRF"),
    (HasRoute("leaf1", RED2, False), "expected-no-route", "imports it by the route target 1:100"),
    (HasRoute("leaf1", RED2, False, via="spine1", vrf="r*"), "expected-no-route", "in VRF red"),
    (HasRoute("leaf*", RED2, False, vrf="blue"), None, ""),
    (HasRoute("*", RED2, False, vrf="default"), None, ""),
    (HasRoute("leaf*", RED2, False, vrf="rde"), UNJUDGED, "did you mean 'red'"),
    (HasRoute("leaf2", RED2, False, vrf="blue"), UNJUDGED, "leaf2 has no VRF 'blue'"),
    (HasRoute("spine1", RED2, False), "expected-no-route", "EVPN type 5"),
    (HasRoute("spine1", RED2, False, family="unicast"), None, ""),
    (HasRoute("spine1", RED2, False, family="evpn", vrf="rde"), UNJUDGED, "no node has a VRF"),
    (HasRoute("spine1", RED2, False, family="evpn", vrf="blue"), None, ""),
    (HasRoute("spine1", RED2, False, med=5), UNJUDGED, "family: unicast"),
    (HasRoute("spine1", "10.1.0.0/16 le 24", vrf="red", vni=100, route_targets=("1:100",)), None, ""),
    (HasRoute("spine1", RED2, vni=200), "expected-route", "VNI 100, not 200"),
    (HasRoute("spine1", RED2, route_targets=("1:200",)), "expected-route", "no route target 1:200"),
    (HasRoute("spine1", "10.9.1.0/24", family="evpn"), "expected-route", "VRF blue on leaf1 has no L3VNI"),
    (Advertises("leaf2", RED2, "spine*", vrf="red"), None, ""),
    (Advertises("spine1", RED2, "leaf1", route_targets=("1:100",)), None, ""),
    (Advertises("leaf2", RED2, "spine1"), "expected-advertised", "but does not"),
    (Advertises("leaf2", RED2, "spine1", vni=200), "expected-advertised", "VNI 100, not 200"),
    (Advertises("leaf2", RED2, "spine1", False), "expected-not-advertised", "VRF red"),
    (Advertises("spine1", RED2, "leaf*", False, vrf="red"), "expected-not-advertised", "EVPN type 5"),
    (Advertises("leaf2", RED2, "spine1", False, family="unicast"), None, ""),
    (Advertises("leaf*", RED2, "spine1", False, vrf="blue"), None, ""),
    (Advertises("leaf*", RED2, "spine1", False, vrf="rde"), UNJUDGED, "did you mean 'red'"),
    (Advertises("leaf2", RED2, "spine1", False, communities=("1:1",)), UNJUDGED, "not captured"),
    (Reach("host1", "host2"), None, ""),
    (Reach("host1", "10.1.2.10", vrf="red"), None, ""),
    (Reach("leaf1", "host2"), None, ""),
    (Reach("leaf1", "10.1.2.10", vrf="red"), None, ""),
    (Reach("host9", "host2"), "expected-reachable", "the route is in VRF red"),
    (Reach("leaf1", "host2", vrf="*"), "expected-reachable", "is dropped at leaf1"),
    (Reach("host9", "host2", False), None, ""),
    (Reach("leaf1", "10.1.2.10", False), "expected-unreachable", "traffic in VRF red"),
    (Reach("leaf1", "host2", False, vrf="blue"), None, ""),
    (Reach("leaf1", "host2", False, vrf="bleu"), UNJUDGED, "did you mean 'blue'"),
    (Reach("host1", "host2", False, vrf="blue"), UNJUDGED, "host1 has no VRF 'blue'"),
    (Split("leaf1", "host2", {"spine1": 1.0}, vrf="red"), None, ""),
]  # fmt: skip


def findings_of(net, rule):
    context = net.context(expectations=(rule,))
    findings = check(context).findings
    assert context.explanation_errors == []
    return findings


@pytest.mark.parametrize(("rule", "code", "words"), RULES)
def test_a_rule_looks_in_the_vrf_and_the_family_that_it_means(rule, code, words):
    findings = findings_of(fabric(), rule)
    assert [each.code for each in findings] == [code] * bool(code), findings
    assert all(words in f"{each.message} {each.cause} {each.advice}" for each in findings), findings


def test_a_host_with_the_same_address_in_the_own_tenant_is_not_the_destination():
    net = fabric()
    net.interface("host9", "leaf1", addresses=()).endpoints.pop("host9")
    net.attach("host9", "leaf1", "10.1.2.10/24", vrf="blue")
    assert findings_of(net, Reach("host1", "host9", False)) == ()
    assert [each.code for each in findings_of(net, Reach("host1", "host9"))] == ["expected-reachable"]


def test_a_subnet_of_the_own_tenant_keeps_traffic_from_its_twin():
    net = fabric()
    net.interface("host9", "leaf1", addresses=()).endpoints.pop("host9")
    assert (
        findings_of(
            net.attach("host9", "leaf1", "10.1.2.99/24", vrf="blue").endpoint("leaf2", RED2, tenant="red", vrf="red"),
            Reach("host1", "host9", False),
        )
        == ()
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda net: net.unroute("spine1", "10.0.0.2/32"),
        lambda net: net.retune("leaf2", "vni100", port=8472),
        lambda net: net.vlan("host1", "tagged", "leaf1", 7).route("host1", "0.0.0.0/0", "tagged@10.1.1.1"),
    ],
)
def test_unreachable_does_not_pass_because_something_is_broken(spoil):
    assert [each.code for each in findings_of(spoil(fabric()), Reach("host1", "host2", False))] == [UNJUDGED]


@pytest.mark.parametrize(
    "rule", [HasRoute("leaf1", RED2, False, family="evpn"), Advertises("leaf2", RED2, "spine1", False)]
)
def test_a_negative_rule_does_not_pass_because_evpn_was_not_recorded(rule):
    net = fabric()
    net.routers = {name: replace(each, vrf_bgp={}, evpn=None, covers_vrfs=False) for name, each in net.routers.items()}
    assert [each.code for each in findings_of(net, rule)] == [UNJUDGED]


@pytest.mark.parametrize(
    "rule",
    [
        Reach("host1", "10.7.0.1", False),
        HasRoute("leaf1", "10.7.0.0/16", False, vrf="red"),
        Advertises("leaf1", "10.7.0.0/16", "spine1", False, family="evpn"),
    ],
)
def test_a_negative_rule_does_not_pass_because_evpn_is_down(rule):
    net = fabric()
    bgp = net.routers["leaf1"].bgp
    idle = tuple(replace(each, evpn_negotiated=False) for each in bgp.neighbors)
    net.routers["leaf1"] = replace(net.routers["leaf1"], bgp=replace(bgp, neighbors=idle))
    assert [each.code for each in findings_of(net, rule)] == [UNJUDGED]


def test_why_follows_a_route_from_vrf_to_vrf():
    explanation = why(fabric().context(), "leaf1", "host2")
    assert (explanation.vrf, explanation.route) == ("red", RED2)
    assert [f"{hop.node} {hop.event}" for hop in explanation.hops] == [
        "leaf2 originated", "leaf2 exported", "leaf2 sent", "spine1 received", "spine1 sent", "leaf1 received",
        "leaf1 imported", "leaf1 selected", "leaf1 installed",
    ]  # fmt: skip


def test_why_follows_a_lost_route_as_far_as_it_comes():
    explanation = why(fabric(leaf1={"imports": "9:9"}).context(), "leaf1", "10.1.2.10")
    assert explanation.summary == "in VRF red, leaf1 has no route to 10.1.2.10/32"
    assert [hop.event for hop in explanation.hops[-2:]] == ["received", "no-route"]
    assert [each.text for each in explanation.cause.lines] == ["route-target import 9:9"]


def test_why_does_not_guess_between_tenants():
    net = fabric().attach("host9", "leaf1", "10.1.2.10/24", vrf="blue")
    with pytest.raises(InputError, match="could be in VRF red and blue on leaf1"):
        why(net.context(), "leaf1", "10.1.2.77")
    assert "connected" in why(net.context(), "leaf1", "10.1.2.77", "blue").summary


def test_a_step_gives_each_vrfs_tables():
    context = fabric().context()
    step = Step(context.recording, None, context.record)
    assert step.vrfs("leaf1") == ("default", "red", "blue")
    assert [each.prefix for each in step.routes("leaf1", vrf="blue")] == ["10.9.1.0/24"]
    assert step.routes("leaf1", RED2) == ()
    assert [(each.vrf, each.from_rd) for each in step.bgp_paths("leaf1", RED2, vrf="red")] == [("red", "10.0.0.2:2")]
    assert [each.route_targets for each in step.evpn_paths("spine1", "10.1.2.10", vrf="red")] == [("1:100",)]
    assert step.evpn_paths("spine1", vrf="blue") == ()
    for ask in (step.routes, step.bgp_paths, step.evpn_paths):
        with pytest.raises(InputError, match="did you mean 'red'"):
            ask("leaf1", vrf="redd")


def test_an_inventory_has_the_vrfs_and_the_vnis():
    context = fabric().context()
    (leaf,) = inventory_of(context.recording, context.record).matching("leaf1")
    assert (leaf.vrfs, leaf.vnis, leaf.routes) == ({"red": ["host1", "br100"], "blue": ["host9"]}, [100], 6)


def test_a_standing_rule_forgives_a_vrfs_route_whose_origin_is_off():
    before, net = fabric(), fabric(leaf2={"advertises": False})
    rules = HasRoute("leaf1", RED2, vrf="red", always=True), HasRoute("spine1", RED2, family="evpn", always=True)
    assert len(check(net.context(before, standing=rules)).findings) == 2
    assert check(net.power_off("leaf2").context(before, standing=rules)).findings == ()
