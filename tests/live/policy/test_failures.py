"""Long-haul failures, and the crossed failure in which two planes each lose a different pod."""

import json

import pytest

from fabriclab.api import Status

PLANE_1 = "link east-bag1 east-pod2-spine1"
PLANE_2 = "link east-bag2 east-pod1-spine2"
RACKS = ("10.1.1.65", "10.1.2.65", "fd00:1:1:1::1", "fd00:1:2:1::1")
FEW_PROBES = {"probes.flows": 8}
LONG_HAUL_LEFT_GBPS = {"east-bag1:eth4 west-bag1": 800, "east-bag1:eth5 west-bag1": 1200, "east-bag2 west-bag2": 1200}


@pytest.mark.soak
def test_bag_keeps_95_percent_of_the_optimum_and_survives_the_crossed_failure_alike_in_either_order(fabriclab):
    lab = fabriclab("bag", FEW_PROBES)
    for link, left in LONG_HAUL_LEFT_GBPS.items():
        outcome = lab.fail(f"link {link}", load={"min_of_optimum": "95%", "min_bandwidth": f"{1.9 * left:.0f}G"})
        outcome.assert_passed()
        assert outcome.checks["load"] is Status.PASSED
        lab.restore().assert_passed()

    def paths_after(*targets):
        for target in targets:
            lab.fail(target).assert_passed()
        traces = [lab.trace(node, rack) for node in ("west-pod1-leaf1", "west-bag1", "west-bag2") for rack in RACKS]
        assert [trace.delivered for trace in traces] == pytest.approx([1] * len(traces))
        return [trace.links for trace in traces]

    one_way = paths_after(PLANE_1, PLANE_2)
    lab.restore().assert_passed()
    assert paths_after(PLANE_2, PLANE_1) == [pytest.approx(links) for links in one_way]


@pytest.mark.parametrize(
    ("name", "plane_1"),
    [("bag-spread", PLANE_1), pytest.param("bag-hub", "link east-bag1 east-pod2-edge1", marks=pytest.mark.soak)],
)
def test_static_aggregation_draws_traffic_and_drops_it(fabriclab, name, plane_1):
    lab = fabriclab(name, FEW_PROBES | {"policy.aggregation.mode": "static"})
    for target, dropping in ((plane_1, {"east-bag1"}), (PLANE_2, {"east-bag1", "east-bag2"})):
        outcome = lab.fail(target)
        assert outcome.checks["black-holes"] is Status.FAILED
        assert {each.nodes[0] for each in outcome.findings if each.code == "stale-aggregate" and each.share} == dropping


WIDE_PODS = {
    "version": 1,
    "name": "wide-pods",
    "fabric": {
        "kind": "bag",
        "buildings": [{"leaves": 1, "uplinks": "3200G", "bag_links": "2 x 800G", "servers_per_leaf": 2}],
        "long_haul": {"links": "2 x 800G"},
    },
    "traffic": {"demands": {"sync": {"pattern": "region-to-region", "rate": "25G"}}},
    "probes": {"flows": 0},
}


def test_a_lost_pod_link_moves_traffic_inside_the_region_and_none_on_the_narrower_long_haul(fabriclab, tmp_path):
    (file := tmp_path / "lab.yml").write_text(json.dumps(WIDE_PODS))
    inside = {
        "from": "east-pod2-leaf1",
        "to": "east-pod1-leaf1",
        "shares": {"east-bag1": "33.3%", "east-bag2": "66.7%"},
    }
    outcome = fabriclab(str(file)).fail(
        "link east-bag1:eth3 east-pod2-spine1", expect=[{"split": inside}], load={"min_bandwidth": "6.4T"}
    )
    outcome.assert_passed()
    assert [outcome.checks[name] for name in ("load", "ucmp")] == [Status.PASSED] * 2
