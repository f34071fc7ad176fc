from dataclasses import replace

import pytest

from fabriclab.checks.sessions import check
from fabriclab.model.recording import BfdPeer, StuckNeighbor
from tests.bgp_builders import BgpNet, assert_findings


def pair(near="up", far="up", multihop=False):
    net = BgpNet("a b").address("a", "b", "10.0.0.1/24").address("b", "a", "10.0.0.2/24")
    running = ("zebra", "bgpd", "bfdd")
    net.state("a", daemons=running, bfd=(BfdPeer("10.0.0.2", near, "b", "10.0.0.1"),) if near else ())
    return net.state("b", daemons=running, bfd=(BfdPeer("10.0.0.1", far, "a", multihop=multihop),) if far else ())


def asked_by_bgp(net, **fields):
    return net.neighbor("a", "b", address="10.0.0.2", **fields).configure("a", "neighbor b bfd")


def far_away(net):
    net.address("a", "lo", "10.9.0.1/32").address("c", "lo", "10.9.0.3/32")
    for node, own, other in (("a", "10.9.0.1", "10.9.0.3"), ("c", "10.9.0.3", "10.9.0.1")):
        net.state(node, daemons=("zebra", "bgpd", "bfdd"), bfd=(BfdPeer(other, "down", "", own, True),))
    return net


def stray(*lines):
    net = pair(far=None).state("a", bfd=(BfdPeer("192.0.2.9", "down"),))
    return net.configure("a", *lines, "bfd", "peer 192.0.2.9")


OUTSIDE = [("warning neighbor-outside-lab", "a - 192.0.2.9")]
BY_FAULT = [("warning neighbor-down-by-fault", "1 BFD session down")]
CASES = {
    "up": (pair(), []),
    "at one end": (pair("down", None), [("failure bfd-down", "1 BFD session down: a:b - b:a", "b has no BFD session")]),
    "no bfdd": (
        pair("down").state("b", daemons=("zebra", "bgpd"), bfd=None),
        [("failure bfd-down", "bfdd=yes in b's")],
    ),
    "at both ends": (pair("init", "down"), [("failure bfd-down", "1 BFD session", "a and b both have the session")]),
    "multihop at one end": (pair("down", "down", multihop=True), [("failure bfd-down", "the other single-hop")]),
    "a mistyped address": (
        pair(far=None).state("a", bfd=(BfdPeer("10.0.0.9", "down"),)),
        [("failure bfd-down", "sends BFD to 10.0.0.9")],
    ),
    "never handed to bfdd": (asked_by_bgp(pair(None, None)), [("failure bfd-down", "bfdd has no session")]),
    "not recorded": (asked_by_bgp(pair(None, None)).state("a", bfd=None), []),
    "its BGP session is shut down": (
        asked_by_bgp(pair("down", None), state="Idle", shutdown=True),
        [("warning neighbor-shutdown", "BGP session")],
    ),
    "shut down": (pair("shutdown", "down"), [("warning neighbor-shutdown", "1 BFD session")]),
    "its interface is shut down": (
        pair("down", "down").configure("b", "interface a", "shutdown"),
        [("warning neighbor-shutdown", "1 BFD session")],
    ),
    "nobody's address": (stray("ip route 192.0.0.0/8 10.0.0.2"), [("failure bfd-down", "no node has 192.0.2.9")]),
    "a next hop outside the lab": (stray("ip route 0.0.0.0/0 192.0.2.9"), OUTSIDE),
    "on a port that the lab lacks": (stray("interface swp9", "ip address 192.0.2.8/31"), OUTSIDE),
    "cut": (pair("down", "init").drop("a:b"), BY_FAULT),
    "its client has crashed": (pair("down", None).condition(crashed=(("b", "ospfd"),)), BY_FAULT),
    "multihop without a route": (far_away(BgpNet("a b", "b c", "a d", "d c")), [("failure bfd-down", "a - c")]),
    "a failure took its route": (far_away(BgpNet("a b", "b c", "a d", "d c")).cut("a:b"), BY_FAULT),
    "a fault elsewhere": (
        BgpNet("a b", "a c").address("b", "a", "10.0.0.2/24").state("a", bfd=(BfdPeer("10.0.0.2", "down"),)).cut("a:c"),
        [("failure bfd-down",)],
    ),
}


@pytest.mark.parametrize(("net", "expected"), CASES.values(), ids=CASES)
def test_bfd(net, expected):
    assert_findings(check(net.context()), *expected)


@pytest.mark.parametrize(
    ("staged", "changed", "severity"),
    [(True, ("a",), "warning"), (True, ("a", "b"), "failure"), (True, (), "failure"), (False, ("a",), "failure")],
)
def test_a_rollout_may_configure_one_end_before_the_other(staged, changed, severity):
    bgp = BgpNet("a b").down("a", "b").bgp("b", neighbors=())
    for net, code in ((pair("down", None), "bfd-down"), (bgp, "neighbor-not-configured")):
        context = net.condition(reconfigured=changed).context()
        record = replace(context.record, step=replace(context.record.step, staged=staged))
        assert_findings(check(replace(context, record=record)), (f"{severity} {code}",))


def test_an_ospf_neighbour_in_exstart_fails_beside_a_good_one():
    net = BgpNet("a b").state("b", adjacencies={"OSPF": {"a": 1}})
    net.state("a", adjacencies={"OSPF": {"b": 1}}, stuck_neighbors=(StuckNeighbor("OSPF", "b", "10.0.0.3", "ExStart"),))
    assert_findings(check(net.context()), ("failure adjacency-down", "a:b - 10.0.0.3", "stays in ExStart"))
    assert_findings(check(net.drop("a:b", 0.5).context()))
