from dataclasses import replace

import pytest

from fabriclab.analysis.sizing import PathLength, RegionPair, Tier, make_plan
from fabriclab.model.fabric import Fabric
from tests.designs import design_of

G = 10**9


def plan_of(kind, **keys):
    return make_plan(design_of(kind, **keys))


def without_links(design, unwanted):
    links = tuple(link for link in design.fabric.links if not unwanted(link))
    return replace(design, fabric=Fabric(design.fabric.nodes, links))


def test_figures_follow_the_graph_and_not_the_parameters():
    design = without_links(design_of("leaf-spine"), lambda link: str(link) == "leaf1:eth1 spine1:eth1")
    plan = make_plan(design)
    assert (plan.links, plan.bisection) == (3, 400 * G)
    assert plan.tiers[1] == Tier("leaf", "spine", 1200 * G, 6400 / 1200)


def test_backup_links_take_ports_but_add_no_capacity():
    plan = plan_of("bag", long_haul={"links": ["800G", "100G"]}, backup_links="10T")
    assert plan.region_pairs == [RegionPair(("east", "west"), 900 * G, 3200 / 900)]
    assert plan.bisection == 900 * G
    assert plan.ports[-1].most_used == 4


def test_each_kind_of_building_has_its_own_ratio():
    plan = plan_of("bag", buildings=[{"bag_links": "200G"}, {"type": "dsf", "bag_links": "400G"}])
    assert {tier.lower: tier.oversubscription for tier in plan.tiers if tier.upper == "bag"} == {"spine": 4, "edge": 2}


def test_what_is_left_after_each_domain():
    plan = plan_of("bag", long_haul={"links": ["800G", "100G"]}, power_feeds=2)
    left = {
        loss.domain: (loss.gpus, [capacity // G for capacity in (*loss.tiers.values(), *loss.region_pairs.values())])
        for loss in plan.domains
    }
    assert left["east-plane1"] == (64, [25600, 6400, 4800, 100])
    assert left["east-feed2"] == (64, [25600, 4800, 4800, 800])
    assert left["west-pod1"] == (48, [19200, 4800, 4800, 900])
    assert left["west"] == (32, [12800, 3200, 3200, 0])


@pytest.mark.parametrize("axis", "xyz")
def test_a_torus_is_bisected_across_its_longest_axis(axis):
    assert plan_of("torus", **{"x": 4, "y": 4, "z": 4, axis: 8}).bisection == 2 * 16 * 400 * G


def test_bisection_survives_speeds_with_no_common_unit():
    plan = plan_of("leaf-spine", gpu_speed="1P", uplinks="1000000000000001bps")
    assert plan.bisection == pytest.approx(2 * 10**15, rel=1e-6)


def test_servers_carry_no_transit():
    design = design_of("routed-hosts", racks=1, servers_per_rack=4)
    cut = {("server1", "leaf2"), ("server2", "leaf2"), ("server4", "leaf1")}
    plan = make_plan(without_links(design, lambda link: (link.a.node, link.b.node) in cut or "spine" in link.b.node))
    assert plan.longest_path is None
    assert plan.bisection == 400 * G


def test_routed_servers_are_not_switches():
    plan = plan_of("routed-hosts")
    assert (plan.switches, plan.links, plan.servers, plan.server_links) == (6, 8, 4, 8)
    assert plan.longest_path == PathLength(switches=3, hops=4)
    assert plan.tiers[0] == Tier("server", "leaf", 3200 * G, None)


def test_one_gpu_has_nothing_to_bisect():
    plan = plan_of("leaf-spine", leaves=1, gpus_per_server=1)
    assert (plan.bisection, plan.longest_path) == (0, PathLength(switches=1, hops=0))


@pytest.mark.parametrize(("leaves", "measured_mib"), [(16, 360), (124, 2560), (496, 10957)])
def test_the_memory_estimate_is_near_what_frr_took(leaves, measured_mib):
    assert plan_of("leaf-spine", leaves=leaves, spines=4).memory_mib == pytest.approx(measured_mib, rel=0.15)


@pytest.mark.parametrize(
    ("port_speed", "used"), [(None, 8 + 2), ("400G", 8 + 2 * 2), ("800G", 4 + 2), ("1200G", 3 + 2), ("100G", 48)]
)
def test_ports_are_shared_by_breakout(port_speed, used):
    plan = plan_of("leaf-spine", uplinks="800G", hardware={"leaf": {"port_speed": port_speed}})
    assert plan.ports[0].most_used == used


@pytest.mark.parametrize(
    ("good", "bad", "code", "message"),
    [
        (
            {"hardware": {"bag": {"ports": 4}}},
            {"hardware": {"bag": {"ports": 3}}},
            "too-many-ports",
            "east-bag1 needs 4 ports, and a bag switch has 3; 4 switches break this",
        ),
        (
            {"hardware": {"leaf": {"max_oversubscription": 4}}},
            {
                "hardware": {"leaf": {"max_oversubscription": 4}},
                "buildings": [{"uplinks": "1600G"}, {"pods": 1, "leaves": 1, "uplinks": "200G"}],
            },
            "oversubscribed",
            "east-pod3-leaf1 is oversubscribed 8:1, and the limit for leaf is 4:1; 2 switches break this",
        ),
        (
            {"buildings": [{"distance_m": 2500}], "hardware": {"spine": {"deep_buffer": True}}},
            {"buildings": [{"distance_m": 2500}]},
            "long-link-on-shallow-buffer",
            "east-pod1-spine1 ends a link of 2,500 m, and its shallow buffers allow 2,000 m; 8 switches break this",
        ),
        (
            {"long_haul": {"distance_km": 80}},
            {"long_haul": {"distance_km": 80}, "hardware": {"bag": {"deep_buffer": False, "shallow_reach_m": 600}}},
            "long-link-on-shallow-buffer",
            "east-bag1 ends a link of 80,000 m, and its shallow buffers allow 600 m; 4 switches break this",
        ),
        (
            {},
            {"regions": {"east": None, "west": {"long_haul": {"macsec": False}}}},
            "missing-macsec",
            "the BAG-to-BAG link east-bag1:eth4 west-bag1:eth4 runs without MACsec; 2 links break this",
        ),
        (
            {"regions": ["east"], "planes": 3, "power_feeds": 3},
            {"regions": ["east"], "planes": 3, "power_feeds": 2},
            "shared-power-feed",
            "planes 1 and 3 share the power feed east-feed1",
        ),
    ],
)
def test_each_design_rule_can_be_kept_and_broken(good, bad, code, message):
    assert plan_of("bag", **good).broken_rules == []
    assert [(rule.code, rule.message) for rule in plan_of("bag", **bad).broken_rules] == [(code, message)]


@pytest.mark.parametrize(
    ("kind", "role", "limit", "messages"),
    [
        ("bag", "bag", 2, []),
        ("bag", "bag", 1.9, ["east-bag1 is oversubscribed 2:1, and the limit for bag is 1.9:1; 4 switches break this"]),
        ("leaf-spine", "spine", 9, ["spine1 has no uplinks, and the limit for spine is 9:1; 2 switches break this"]),
        ("torus", "node", 9, ["node1-1-1 has no uplinks, and the limit for node is 9:1; 27 switches break this"]),
    ],
)
def test_a_limit_on_the_top_tier_is_not_passed_over(kind, role, limit, messages):
    plan = plan_of(kind, hardware={role: {"max_oversubscription": limit}})
    assert [rule.message for rule in plan.broken_rules] == messages
