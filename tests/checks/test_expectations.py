import pytest

from fabriclab.checks.expectations import check
from fabriclab.model.expectation import Advertises, HasRoute, Reach, Split
from fabriclab.model.intent import Ucmp
from fabriclab.model.kernel import LOCAL_TABLE, MAIN_TABLE, Rule
from tests.bgp_builders import BgpNet, G, M, assert_findings

P = "10.2.0.0/24"


def fabric():
    net = BgpNet("a spine1", "a spine2", "b spine1", "b spine2", ucmp=Ucmp(scale=1000))
    net.rack("a", "10.1.0.0/24").rack("b", P, "fd00:2::/64").converge().route("a", P, "spine1*3", "spine2")
    net.path("a", P, "spine1", as_path=(1, 2), communities=("1:1", "no-export"), bandwidth=400 * M, med=5)
    return net.path("a", P, "spine2", as_path=(3, 2), local_preference=50).send("b", "spine1", P)


def holed():
    return fabric().route("spine2", "10.2.0.128/25", type="blackhole")


def firewalled():
    return fabric().kernel("spine2", unmodelled=("a firewall rule",))


def by_interface():
    return fabric().route("spine1", P, "b@", protocol="static")


def half_blocked(blocked):
    """spine1, the only way to b, discards what comes from a part of a's rack."""
    rules = Rule(4, 0, table=LOCAL_TABLE), Rule(4, 9, "blackhole", source=blocked), Rule(4, 32766, table=MAIN_TABLE)
    return fabric().route("a", P, "spine1").kernel("spine1", rules=rules)


def spine_inside_the_rack():
    return fabric().route("a", P, "spine1").address("spine1", "lo", "10.2.0.99/32")


NOT_JUDGED = "error expectation-not-judged"

CASES = [
    (fabric(), Reach("a", "b"), None),
    (fabric().unroute("a", "fd00:2::/64"), Reach("a", "b"), None),
    (holed(), Reach("a", "10.2.0.1"), None),
    (holed(), Reach("a", "b"), ("failure expected-reachable", "25% of its traffic", "dropped at spine2")),
    (fabric(), Reach("a", "192.0.2.0/24", reachable=False), None),
    (holed(), Reach("a", "10.2.0.200", reachable=False), ("failure expected-unreachable", "75%")),
    (fabric().power_off("a"), Reach("a", "b"), ("failure expected-reachable", "powered off")),
    (fabric(), Reach("a", "spine1", reachable=False), (NOT_JUDGED, "no address")),
    (firewalled(), Reach("a", "b"), (NOT_JUDGED, "not modelled")),
    (
        half_blocked("10.1.0.0/24").endpoint("a", "10.1.0.0/24", "10.3.0.0/24"),
        Reach("a", "b", reachable=False),
        ("failure expected-unreachable",),
    ),
    (half_blocked("10.1.0.128/25"), Reach("a", "b"), ("failure expected-reachable", "dropped at spine1")),
    (half_blocked("10.1.0.0/24"), Reach("a", "b", reachable=False), None),
    (spine_inside_the_rack(), Reach("a", "spine1", reachable=False), ("failure expected-unreachable", "100%")),
    (fabric(), Split("a", "192.0.2.1", {"spine1": 0}), (NOT_JUDGED, "leaves a")),
    (fabric(), Split("a", "b", {"spine1": 0.76, "spine2": 0.24}), None),
    (fabric(), Split("a", "b", {"spine1": 0.5}), ("failure expected-split", "spine1 carries 75% in place of 50%")),
    (fabric(), HasRoute("a", P, via="spine1", as_path=(1, 2), communities=("1:1",), med=5, bandwidth=400 * G), None),
    (fabric(), HasRoute("a", P, via="spine1", local_preference=100), None),
    (fabric(), HasRoute("a", P, via="spine1", local_preference=50), ("failure expected-route", "100, not 50")),
    (fabric(), HasRoute("a", P, communities=("9:9",)), ("failure expected-route", "no community 9:9")),
    (fabric(), HasRoute("a", P, bandwidth=800 * G), ("failure expected-route", "400G, not 800G")),
    (fabric(), HasRoute("a", P, as_path=()), ("failure expected-route", "AS path")),
    (fabric(), HasRoute("spine1", P), ("failure expected-route", "has none")),
    (fabric().path("b", P, "spine1", False, valid=False), HasRoute("b", P), ("failure expected-route", "next hop")),
    (fabric(), HasRoute("a", P, present=False, as_path=(9,)), None),
    (fabric(), HasRoute("a", P, present=False), ("failure expected-no-route", "spine1 and spine2")),
    (fabric(), HasRoute("a", P, present=False, communities=("65535:65281",)), ("failure expected-no-route",)),
    (fabric().stop_bgpd("a"), HasRoute("a", P, present=False), (NOT_JUDGED, "no BGP table")),
    (fabric(), HasRoute("a", P, present=False, via="b"), (NOT_JUDGED, "b is not a neighbour of a")),
    (fabric(), HasRoute("a", "10.9.0.0/24", present=False, via="spine1"), None),
    (fabric(), HasRoute("a", P, present=False, via="a"), None),
    (by_interface(), HasRoute("spine1", P, present=False, via="b"), ("failure expected-no-route", "static")),
    (by_interface(), HasRoute("spine1", P, present=False, via="a"), None),
    (fabric(), Advertises("b", P, "spine1"), None),
    (fabric(), Advertises("b", P, "spine2"), ("failure expected-advertised",)),
    (fabric(), Advertises("b", P, "spine2", present=False), None),
    (fabric(), Advertises("b", P, "spine1", present=False), ("failure expected-not-advertised",)),
    (fabric(), Advertises("b", P, "a", present=False), (NOT_JUDGED, "no BGP session")),
]


@pytest.mark.parametrize(("net", "expectation", "finding"), CASES)
def test_expectation(net, expectation, finding):
    assert_findings(check(net.context(expectations=(expectation,))), *filter(None, [finding]))
