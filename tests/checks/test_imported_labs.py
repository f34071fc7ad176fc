"""Ways in which a user's own lab, with its IGP, scripts and gaps, could pass without being right."""

from dataclasses import replace

import pytest

from fabriclab.checks import config, expectations, isolation, sessions
from fabriclab.model.expectation import HasRoute
from fabriclab.model.recording import Problem
from tests.bgp_builders import BgpNet, assert_findings
from tests.builders import Net

P = "10.2.0.0/24"
DOWN = ("failure adjacency-down", "OSPF adjacency down: a:b - b:a")


def ospf(neighbors, *links):
    """`neighbors` has the count for each router, whose one port sends hellos."""
    net = Net(*(links or ["a b"]))
    for name, count in neighbors.items():
        (port,) = net.fabric.ports_of[name]
        net.router(name, "router ospf\n", daemons=("zebra", "ospfd"))
        net.routers[name] = replace(net.routers[name], adjacencies={"OSPF": {port.interface: count}})
    return net


ADJACENCIES = {
    "up": (ospf({"a": 1, "b": 1}), []),
    "down": (ospf({"a": 0, "b": 0}), [DOWN]),
    "down at one end": (ospf({"a": 1, "b": 0}), [DOWN]),
    "another MTU": (ospf({"a": 0, "b": 0}).interface("a", "b", mtu=9000), [(*DOWN, "1500 and 9000")]),
    "one of three on a bridge": (
        ospf({"a": 1, "b": 1, "c": 0}, "a bridge", "b bridge", "c bridge"),
        [("failure adjacency-down", "c:bridge")],
    ),
    "the other end is passive": (ospf({"a": 0}), []),
    "cut": (ospf({"a": 0, "b": 0}).cut("a:b"), []),
    "lossy": (ospf({"a": 0, "b": 0}).drop("a:b", 0.5), []),
    "crashed": (ospf({"a": 0, "b": 0}).condition(crashed=(("b", "zebra"),)), []),
}


@pytest.mark.parametrize(("net", "expected"), ADJACENCIES.values(), ids=ADJACENCIES)
def test_adjacencies(net, expected):
    assert_findings(sessions.check(net.context()), *expected)


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [("0.0.0.0/0", [("warning management-default-route", "a: ", "containerlab deploy")]), (P, [])],
)
def test_a_default_route_that_a_management_network_would_hide(prefix, expected):
    context = BgpNet("a b").route("a", prefix, "b").route("b", "0.0.0.0/0", "a").context()
    recording = replace(context.recording, notes=(Problem("management-route", "a", "nothing removes it"),))
    assert_findings(config.check(replace(context, recording=recording)), *expected)


def test_a_node_that_is_no_endpoint_is_not_isolated_by_default():
    net = Net("host1 a", "host2 a", isolated=(("host1", "host2"), ("host1", "a")))
    net.address("host1", "a", "10.1.0.2/24").address("host2", "a", "10.2.0.2/24")
    assert_findings(isolation.check(net.context()), ("error expectation-not-judged", "isolation of a could"))


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (HasRoute("a", P), []),
        (HasRoute("a", P, via="b"), []),
        (HasRoute("a", P, via="c"), [("failure expected-route",)]),
        (HasRoute("a", P, present=False), [("failure expected-no-route", "from ospf")]),
        (HasRoute("a", P, present=False, via="c"), []),
        (HasRoute("a", "10.3.0.0/24", present=False), []),
        (HasRoute("a", "10.3.0.0/24"), [("failure expected-route",)]),
    ],
)
@pytest.mark.parametrize("with_bgp", [False, True])
def test_a_route_of_another_protocol_is_a_route(wanted, expected, with_bgp):
    net = BgpNet("a b", "a c") if with_bgp else Net("a b", "a c").router("a", "router ospf\n")
    net.address("a", "b", "10.0.0.0/31").address("b", "a", "10.0.0.1/31").route("a", P, "b@10.0.0.1", protocol="ospf")
    assert_findings(expectations.check(net.context(expectations=(wanted,))), *expected)


def test_it_has_no_bgp_attributes():
    net = BgpNet("a b").route("a", P, "b", protocol="static")
    verdict = expectations.check(net.context(expectations=(HasRoute("a", P, med=5),)))
    assert_findings(verdict, ("failure expected-route",))
