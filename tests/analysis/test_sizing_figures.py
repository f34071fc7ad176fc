"""The published figures of the reference fabrics, computed from the bundled labs' graphs."""

import pytest

from fabriclab.analysis.sizing import PathLength, make_plan
from fabriclab.labfile.load import load_cabling
from tests.designs import design_of

G, T, P = 10**9, 10**12, 10**15


def plan_of(lab, *overrides):
    return make_plan(load_cabling(lab, overrides))


def ratios(plan):
    return [tier.oversubscription for tier in plan.tiers]


@pytest.mark.parametrize(
    ("lab", "switches", "links", "gpus", "tiers", "longest_path"),
    [
        ("leaf-spine-512", 48, 512, 512, 2, 3),
        ("fat-tree-1024", 96, 2048, 1024, 3, 5),
        ("superpod-unit", 16, 256, 256, 2, 3),
        ("superpod-4096", 320, 8192, 4096, 3, 5),
        ("stripes", 20, 64, 64, 2, 3),
    ],
)
def test_non_blocking_gpu_fabrics(lab, switches, links, gpus, tiers, longest_path):
    plan = plan_of(lab)
    assert (plan.switches, plan.links, plan.gpus) == (switches, links, gpus)
    assert [tier.capacity for tier in plan.tiers] == [gpus * 400 * G] * tiers
    assert ratios(plan) == [None] + [1] * (tiers - 1)
    assert plan.bisection == gpus // 2 * 400 * G
    assert plan.longest_path.switches == longest_path
    assert plan.broken_rules == []


def test_a_leaf_of_the_512_gpu_fabric_has_32_ports_down_and_32_up():
    assert [(role.role, role.nodes, role.most_used) for role in plan_of("leaf-spine-512").ports] == [
        ("leaf", 16, 64),
        ("spine", 32, 16),
    ]


def test_one_switch_lies_between_the_gpus_of_a_rail():
    plan = plan_of("superpod-unit")
    assert (plan.servers, plan.longest_rail_path.switches) == (32, 1)


@pytest.mark.parametrize(
    ("uplinks", "servers", "server_gbps", "spine_gbps", "oversubscription"),
    [
        ("200G", 4, 12_800, 12_800, 1),
        ("200G", 8, 25_600, 12_800, 2),
        ("400G", 4, 12_800, 25_600, 1 / 2),
        ("400G", 8, 25_600, 25_600, 1),
        ("800G", 4, 12_800, 51_200, 1 / 4),
        ("800G", 8, 25_600, 51_200, 1 / 2),
    ],
)
def test_the_stripes_table(uplinks, servers, server_gbps, spine_gbps, oversubscription):
    plan = plan_of("stripes", f"fabric.uplinks={uplinks}", f"fabric.servers={servers}")
    assert [tier.capacity for tier in plan.tiers] == [server_gbps * G, spine_gbps * G]
    assert ratios(plan) == [None, oversubscription]


def test_stripes_is_ipv6_only_and_its_variant_has_64_links_a_stripe():
    assert load_cabling("stripes").ip_versions == (6,)
    plan = plan_of("stripes", "fabric.uplinks=2 x 200G")
    assert (plan.links, ratios(plan)) == (2 * 64, [None, 1])


@pytest.mark.parametrize(("x", "y", "z"), [(3, 3, 3), (2, 2, 2), (4, 5, 7), (4, 8, 2)])
def test_a_torus_has_six_links_a_node_and_half_of_each_ring_at_most(x, y, z):
    plan = plan_of("torus", f"fabric.x={x}", f"fabric.y={y}", f"fabric.z={z}")
    assert (plan.switches, plan.server_links, plan.ports[0].most_used) == (0, 3 * x * y * z, 6)
    assert plan.longest_path == PathLength(switches=0, hops=x // 2 + y // 2 + z // 2)


@pytest.mark.parametrize("lab", ["bag", "bag-spread"])
def test_the_small_bag_labs_have_20_routers(lab):
    plan = plan_of(lab)
    assert (plan.switches, plan.broken_rules) == (20, [])


def test_prometheus():
    plan = plan_of("prometheus")
    assert plan.gpus == 110_592
    to_bag = {tier.lower: tier.oversubscription for tier in plan.tiers if tier.upper == "bag"}
    assert to_bag == {"spine": 4.5, "edge": 4.5}
    assert [pair.capacity for pair in plan.region_pairs] == [16_384 * T]
    assert (plan.ports[-1].role, plan.ports[-1].most_used, plan.ports[-1].available) == ("bag", 423, 432)
    assert plan.broken_rules == []


def test_the_published_nsf_ratio_and_the_largest_region_pair():
    building = {"pods": 1, "leaves": 224, "uplinks": "800G", "bag_links": "45 x 800G"}
    plan = make_plan(design_of("bag", buildings=[building], long_haul={"links": "24P"}))
    assert round(plan.tiers[-1].oversubscription, 2) == 4.98
    assert plan.region_pairs[0].capacity == 48 * P
