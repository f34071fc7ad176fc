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


def chain():
    """b originates P, and nothing has reached a or mid."""
    return BgpNet("a mid", "mid b").rack("a", "10.1.0.0/24").rack("b", P).path("b", P)


def shut():
    return chain().down("mid", "b").neighbor("b", "mid", shutdown=True)


def aliased(*shown, alias="CUSTOMER"):
    return chain().path("a", P, "mid", communities=shown).configure("a", f"bgp community alias 1:2:3 {alias}")


def empty_subnet():
    return fabric().address("spine1", "b", "10.7.0.1/24").route("a", "10.7.0.0/24", "spine1")


def without_gateway():
    net = BgpNet("host a", "a b").rack("b", P).converge().unroute("host", P)
    return net.address("host", "a", "10.1.0.10/24").address("a", "host", "10.1.0.1/24")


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
    (chain(), HasRoute("a", P, present=False), None),
    (chain(), Advertises("mid", P, "a", present=False), None),
    (chain(), Reach("a", "b", reachable=False), None),
    (shut(), HasRoute("a", P, present=False), (NOT_JUDGED, "mid with b is shut down")),
    (shut(), HasRoute("mid", "10.9.0.0/24", present=False, via="b"), (NOT_JUDGED, "shut down")),
    (shut(), HasRoute("a", "10.9.0.0/24", present=False), None),
    (shut(), Advertises("b", P, "mid", present=False), (NOT_JUDGED, "nothing could be sent")),
    (shut(), Advertises("mid", P, "a", present=False), (NOT_JUDGED, "to keep back")),
    (shut(), Reach("a", "b", reachable=False), (NOT_JUDGED, "could learn no route")),
    (shut().route("a", P, type="blackhole"), Reach("a", "b", reachable=False), None),
    (shut().route("a", "10.0.0.0/8", type="blackhole"), Reach("a", "b", reachable=False), (NOT_JUDGED, "shut down")),
    (chain().down("mid", "b").cut("mid:b"), Reach("a", "b", reachable=False), None),
    (chain().down("mid", "b").cut("mid:b"), Advertises("b", P, "mid", present=False), None),
    (
        chain().neighbor("b", "mid", negotiated=(6,)),
        Advertises("b", P, "mid", present=False),
        (NOT_JUDGED, "not negotiated IPv4"),
    ),
    (chain().neighbor("b", "mid", families=(6,), negotiated=(6,)), Advertises("b", P, "mid", present=False), None),
    (aliased("CUSTOMER"), HasRoute("a", P, communities=("1:2:3",)), None),
    (aliased("OTHER"), HasRoute("a", P, present=False, communities=("1:1",)), (NOT_JUDGED, "as OTHER")),
    (aliased("blackhole", alias="blackhole"), HasRoute("a", P, communities=("blackhole",)), (NOT_JUDGED,)),
    (
        chain().path("a", "::ffff:0.0.0.0/96", "mid"),
        HasRoute("a", "::ffff:0:0/96", present=False),
        ("failure expected-no-route",),
    ),
    (
        chain().route("a", "::ffff:10.0.0.0/104", type="blackhole", protocol="static"),
        HasRoute("a", "::ffff:a00:0/104", present=False),
        ("failure expected-no-route", "static"),
    ),
    (empty_subnet(), Reach("a", "10.7.0.50", reachable=False), (NOT_JUDGED, "only unanswered ARP")),
    (
        fabric().route("a", P, "spine1").interface("b", "spine1", up=False),
        Reach("a", "b", reachable=False),
        (NOT_JUDGED, "b:spine1 is down"),
    ),
    (
        BgpNet("host1 a").address("host1", "a", "10.1.0.10/24"),
        Reach("host1", "fd00::1", reachable=False),
        (NOT_JUDGED, "no address from which"),
    ),
    (
        fabric().route("a", P, "spine1").unroute("spine1", P),
        Split("a", "b", {"spine2": 0}),
        (NOT_JUDGED, "none of the traffic"),
    ),
]


@pytest.mark.parametrize(("net", "expectation", "finding"), CASES)
def test_expectation(net, expectation, finding):
    assert_findings(check(net.context(expectations=(expectation,))), *filter(None, [finding]))


def test_a_step_may_shut_a_session_to_see_a_route_go():
    expectations = HasRoute("mid", P, present=False, via="b"), Reach("a", "b", reachable=False)
    assert_findings(check(shut().context(chain(), expectations=expectations)))


def test_a_host_that_lacks_its_gateway_shows_nothing_about_the_routers():
    unreachable = Reach("host", P, reachable=False)
    (finding,) = check(without_gateway().context(expectations=(unreachable,))).findings
    assert (finding.code, "host has no route through a" in finding.cause) == ("expectation-not-judged", True)
    routed = without_gateway().route("host", "10.3.0.0/16", "a@10.1.0.1")
    assert check(routed.context(expectations=(unreachable,))).findings == ()


@pytest.mark.parametrize("shown", ["internet", "0:0"])
def test_a_community_is_found_however_the_release_shows_it(shown):
    unwanted = HasRoute("a", P, present=False, communities=("0:0",))
    assert_findings(check(aliased(shown).context(expectations=(unwanted,))), ("failure expected-no-route", "from mid"))
