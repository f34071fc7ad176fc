"""Bundles, and a stand-in's routes and decisions. tests/live/fabrics/reduction compares them with real routers."""

import importlib
import json
import sys

import pytest

from fabriclab.common.units import format_speed
from fabriclab.render.exabgp import bandwidth_community
from fabriclab.resources import IMAGES, POLICIES
from tests.labfile.labs import load_text, refusal

ALARM = "10.1.255.254/31"


def reduced(folder, fabric, real="['*']", body=""):
    return load_text(folder, body, head=f"version: 1\nname: x\nfabric: {fabric}\nreal: {real}\n")


def speeds(lab, first, second):
    links = lab.intent.fabric.links
    return [format_speed(link.speed) for link in links if {link.a.node, link.b.node} == {first, second}]


@pytest.mark.parametrize(
    ("haul", "body", "plane1", "plane2"),
    [
        ("[4 x 400G, 2 x 400G]", "", ["1.6T"], ["800G"]),
        ("[2 x 800G + 400G, 400G]", "", ["1.6T", "400G"], ["400G"]),
        ("[4 x 400G, 2 x 400G]", "start: [fail: link east-bag1:eth5 west-bag1]", ["1.2T", "400G"], ["800G"]),
        # Equal weights count links, so the bundles keep their ratio.
        ("[4 x 400G, 2 x 400G]", "policy: {ucmp: none}", ["800G", "800G"], ["800G"]),
        ("[3 x 400G, 2 x 400G]", "policy: {ucmp: none}", ["400G"] * 3, ["400G"] * 2),
    ],
)
def test_long_haul_bundles(tmp_path, haul, body, plane1, plane2):
    lab = reduced(tmp_path, f"{{kind: bag, long_haul: {{links: {haul}}}}}", body=body)
    assert [speeds(lab, f"east-bag{plane}", f"west-bag{plane}") for plane in (1, 2)] == [plane1, plane2]


@pytest.mark.parametrize(("rule", "pod1"), [("cumulative", ["400G"] * 3), ("link-speed", ["400G", "800G"])])
def test_where_each_link_repeats_a_sum_a_named_one_keeps_its_whole_level_apart(tmp_path, rule, pod1):
    body = f"policy: {{ucmp: {rule}}}\nstart: [fail: link pod1-leaf1:eth1 pod1-spine1]"
    lab = reduced(tmp_path, "{kind: fat-tree, uplinks: 3 x 400G}", body=body)
    assert speeds(lab, "pod1-leaf1", "pod1-spine1") == pod1
    assert len(speeds(lab, "pod1-leaf2", "pod1-spine2")) == (3 if rule == "cumulative" else 1)
    assert speeds(lab, "pod2-leaf1", "pod2-spine1") == ["1.2T"]


@pytest.mark.parametrize(
    ("policy", "route", "megabits"),
    [
        ("{}", "10.2.0.0/16 next-hop fe80::2 as-path [ 4220002001 ] community [ 65000:2 65001:0 65002:2 ]", 4),
        ("{aggregation: {mode: none}}", "as-path [ 4220002001 4210002001 ] community [ 65000:1 65001:0 65002:2 ]", 12),
        ("{aggregation: {mode: none}, ucmp: link-speed}", "as-path [ 4220002001 4210002001 ]", 4),
    ],
)
def test_a_pod_s_route_carries_the_bandwidth_of_all_its_links(tmp_path, policy, route, megabits):
    fabric = "{kind: fat-tree, cores: 1, uplinks: 3 x 400G, core_links: 2 x 400G}"
    lab = reduced(tmp_path, fabric, "[pod1]", f"policy: {policy}")
    first = json.loads(lab.topology.nodes["stand-in"].files["/etc/exabgp/routes.json"].content)["start"][0]
    assert route in first
    assert bandwidth_community(4220002001, megabits * 10**6) in first


def test_too_many_routes_for_exabgp_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fabriclab.render.stand_in.MAX_ROUTES", 7)
    body = "policy: {aggregation: {mode: none}}"
    assert "over 7 routes" in refusal(reduced, tmp_path, "{kind: fat-tree}", "[pod1]", body).cause


def test_a_bundle_too_fast_to_signal_is_refused(tmp_path):
    fabric = "{kind: fat-tree, uplinks: 1G, core_links: 100 x 400G}"
    assert "stands for 40T" in refusal(reduced, tmp_path, fabric, body="policy: {ucmp: link-speed}").cause


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for folder in (IMAGES, POLICIES):
        monkeypatch.syspath_prepend(folder)
    module = importlib.import_module("stand_in")
    return module.StandIn({"links": {"a": "eth1", "b": "eth2", "dead": "eth3"}, "alarms": {ALARM: {}}})


def event(peer, what, prefix=ALARM):
    routes = [{"nlri": prefix}]
    updates = {"announce": {"ipv4 unicast": {"fe80::1": routes}}, "withdraw": {"ipv4 unicast": routes}}
    if what not in updates:
        return {"neighbor": {"address": {"peer": peer}, "state": what}}
    return {
        "neighbor": {"address": {"peer": peer}, "direction": "receive", "message": {"update": {what: updates[what]}}}
    }


@pytest.mark.parametrize(
    ("events", "raised"),
    [
        ([("a", "announce")], True),
        ([("a", "announce", "10.2.0.0/16")], False),
        ([("a", "announce"), ("a", "withdraw")], False),
        ([("a", "announce"), ("b", "announce"), ("a", "withdraw")], True),
        ([("a", "announce"), ("a", "down")], False),
        ([("dead", "announce")], False),
    ],
)
def test_the_alarm_is_raised_while_a_working_neighbour_sends_it(stand_in, events, raised):
    for each in events:
        stand_in._note(event(*each))
    assert stand_in.alarms({"eth1", "eth2"}) == ({ALARM} if raised else set())


def test_routes_are_repeated_to_a_neighbour_that_was_down_while_they_changed(stand_in, monkeypatch):
    asked = []
    monkeypatch.setattr("stand_in.with_carrier", lambda: {"eth1", "eth2"})
    monkeypatch.setattr(stand_in, "ask", lambda commands: asked.extend(commands) or True)
    stand_in.script |= {"start": [], "alarms": {ALARM: {"raised": ["echo"], "cleared": ["all withdraw echo"]}}}
    for each in (("a", "announce"), ("a", "withdraw"), ("b", "up"), ("b", "down"), ("b", "up")):
        stand_in._note(event(*each))
        stand_in.decide()
    sent = [each for each in asked if each != "version"]
    assert sent == ["echo", "all withdraw echo", "all withdraw echo", "neighbor b flush adj-rib out"]
