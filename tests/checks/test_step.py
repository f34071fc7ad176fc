"""The public view of a step."""

from dataclasses import FrozenInstanceError, replace

import pytest

from fabriclab.checks.step import Fault, NextHop, Step
from fabriclab.model.errors import InputError
from tests.bgp_builders import BgpNet
from tests.builders import clos, port, recording

RACK = "10.1.2.0/24"


def step_of(net, **snapshot):
    record = replace(net.record(), snapshot=net.snapshot(**snapshot))
    return Step(recording(net.intent(), record), None, record)


def test_routes_are_the_main_table_with_the_next_hops_in_use():
    net = clos(spines=3).route("leaf1", RACK, "spine1*3", "spine2", "spine3!").route("leaf1", "10.9.0.0/16", table=7)
    routes = {route.prefix: route for route in step_of(net).routes("leaf1")}
    assert routes.keys() == {RACK, "fd00:1::/64", "fd00:2::/64"}
    assert (routes[RACK].protocol, routes[RACK].type) == ("bgp", "unicast")
    assert routes[RACK].next_hops == (
        NextHop(interface="spine1", gateway="169.254.0.1", weight=3, peer="spine1"),
        NextHop(interface="spine2", gateway="169.254.0.1", weight=1, peer="spine2"),
    )
    assert routes["fd00:1::/64"].next_hops == (NextHop(interface="lo", gateway=None, weight=1, peer=None),)


def test_a_next_hops_peer_follows_swapped_cables():
    swapped = (port("leaf1:spine1"), port("spine2:leaf1")), (port("leaf1:spine2"), port("spine1:leaf1"))
    (route,) = (each for each in step_of(clos().condition(rewired=swapped)).routes("leaf1") if each.prefix == RACK)
    assert [(hop.interface, hop.peer) for hop in route.next_hops] == [("spine1", "spine2"), ("spine2", "spine1")]


def test_bgp_paths_have_their_prefix_and_attributes():
    net = BgpNet("a b", "a c").path("a", RACK, "b", as_path=(65002,), communities=("65002:1",))
    best, other = step_of(net.path("a", RACK, "c", used=False, med=5)).bgp_paths("a")
    assert (best.prefix, best.neighbor, best.best, best.as_path) == (RACK, "b", True, (65002,))
    assert (best.communities, other.neighbor, other.multipath, other.med) == (("65002:1",), "c", False, 5)


def test_a_trace_follows_every_path():
    trace = step_of(clos().unroute("spine1", RACK)).trace("leaf1", "10.1.2.1")
    assert (trace.delivered, trace.dropped) == (0.5, {"spine1": 0.5})
    with pytest.raises(InputError, match=r"'laef2' is not an IPv4 or IPv6 address.*did you mean 'leaf2'"):
        step_of(clos()).trace("leaf1", "laef2")


@pytest.mark.parametrize("ask", [Step.routes, Step.bgp_paths, lambda step, node: step.trace(node, "10.1.2.1")])
@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("laef1", "no node is called 'laef1'; did you mean 'leaf1'"),
        ("spine1", "spine1 has no power.*step.powered_off"),
        ("spine2", "spine2 was not observed.*vtysh hung"),
    ],
)
def test_a_node_that_cannot_be_seen_is_never_an_empty_answer(ask, node, message):
    with pytest.raises(InputError, match=message):
        ask(step_of(clos().power_off("spine1"), unobserved={"spine2": "vtysh hung"}), node)


def test_a_node_without_bgp_has_no_empty_table():
    with pytest.raises(InputError, match="b has no BGP table"):
        step_of(BgpNet("a b").stop_bgpd("b")).bgp_paths("b")


def test_each_active_fault_is_listed_once():
    net = clos(3).cut("leaf1:spine1").drop("leaf2:spine2").drop("spine2:leaf2").power_off("leaf3")
    step = step_of(net.condition(crashed=(("leaf1", "bgpd"),), drained_nodes=("spine2",)))
    assert step.faults == (
        Fault(kind="node-down", nodes=("leaf3",)),
        Fault(kind="link-down", nodes=("leaf1", "spine1"), ports=(port("leaf1:spine1"), port("spine1:leaf1"))),
        Fault(kind="silent", nodes=("leaf2", "spine2"), ports=(port("leaf2:spine2"), port("spine2:leaf2"))),
        Fault(kind="crash", nodes=("leaf1",)),
        Fault(kind="drain", nodes=("spine2",)),
    )
    assert (step.powered_off, len(step.nodes), len(step.links)) == ({"leaf3"}, 5, 6)
    assert step_of(clos()).faults == ()


def test_previous_goes_back_one_step_and_does_not_pretend_to_go_further():
    baseline, first, second = (clos().record(name=name) for name in ("baseline", "first", "second"))
    run = recording(clos().intent(), baseline, first, second)
    assert Step(run, None, baseline).previous is None
    assert Step(run, baseline, first).previous.previous is None
    assert Step(run, first, second).previous.name == "first"
    with pytest.raises(InputError, match="only one step"):
        _ = Step(run, first, second).previous.previous


def test_nothing_that_a_step_gives_can_change_it():
    step = step_of(BgpNet("a b").rack("a", RACK).rack("b", "10.1.3.0/24").converge().path("b", RACK, "a"))
    for value, field in ((step.routes("b")[0], "prefix"), (step.bgp_paths("b")[0], "best"), (step.nodes["a"], "role")):
        with pytest.raises(FrozenInstanceError):
            setattr(value, field, None)
    with pytest.raises(TypeError):
        del step.nodes["a"]
    with pytest.raises(AttributeError):
        step.links = ()
    step.trace("b", "10.1.2.1").nodes.clear()
    assert step.trace("b", "10.1.2.1").nodes["a"] == 1
