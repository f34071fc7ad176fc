import pytest
from pydantic import ValidationError

from fabriclab.model.errors import SettingError
from tests.designs import design_of, links_between, neighbours


def far_ends(design, node):
    return [other for other in neighbours(design, node) if links_between(design, node, other)[0].long_haul]


def speeds(design, first, second):
    return [link.speed // 10**9 for link in links_between(design, first, second)]


def summary_at(design, node):
    return next(summary for summary in design.summaries if summary.node == node)


def test_planar_keeps_each_plane_to_itself():
    design = design_of("bag", switches_per_plane=2, long_haul={"links": ["800G + 400G", "100G"]})
    assert far_ends(design, "east-bag1") == ["west-bag1", "west-bag2"]
    assert far_ends(design, "east-bag3") == ["west-bag3", "west-bag4"]
    assert speeds(design, "east-bag1", "west-bag2") == [800, 400]
    assert speeds(design, "east-bag3", "west-bag3") == [100]


def test_spread_meets_every_plane_and_rotates_through_the_links():
    design = design_of("bag", planes=3, long_haul={"pattern": "spread", "links": ["100G", "200G", "300G"]})
    assert [speeds(design, "east-bag2", f"west-bag{far}") for far in (1, 2, 3)] == [[200], [300], [100]]


def test_without_a_hub_every_region_meets_every_other():
    design = design_of("bag", regions=["a", "b", "c"])
    assert far_ends(design, "b-bag2") == ["a-bag2", "c-bag2"]
    summary = summary_at(design, "b-bag2")
    assert (summary.prefix, summary.contributors) == ("10.2.0.0/16", ("10.2.1.0/24", "10.2.2.0/24"))
    assert summary.towards == ("a-bag2", "c-bag2")


def test_spokes_meet_only_the_hub_and_the_hub_meets_the_backbone():
    regions = {"a": None, "mid": {"switches_per_plane": 2}, "b": {"long_haul": {"links": "100G"}}}
    design = design_of("bag", regions=regions, hub="mid", backbone_links="400G")
    assert far_ends(design, "a-bag2") == ["mid-bag3", "mid-bag4"]
    assert (speeds(design, "a-bag1", "mid-bag1"), speeds(design, "b-bag1", "mid-bag1")) == ([800], [100])
    assert neighbours(design, "backbone") == ["mid-bag1", "mid-bag2", "mid-bag3", "mid-bag4"]
    assert summary_at(design, "mid-bag1").towards == ("a-bag1", "b-bag1", "backbone")
    assert [design.fabric.nodes[node].tier for node in ("a-bag1", "mid-bag1", "backbone")] == [3, 4, 5]


def test_a_hub_without_buildings_has_nothing_to_summarise_or_back_up():
    design = design_of("bag", regions={"mid": {"buildings": []}, "a": None}, hub="mid")
    assert neighbours(design, "mid-bag1") == ["a-bag1"]
    assert not [summary for summary in design.summaries if summary.node.startswith("mid")]


def test_each_spine_meets_its_own_plane_and_has_its_own_asn():
    design = design_of("bag", switches_per_plane=2, buildings=[{"spines_per_plane": 2}])
    assert neighbours(design, "east-pod1-spine3") == ["east-pod1-leaf1", "east-pod1-leaf2", "east-bag3", "east-bag4"]
    asns = [design.routers[f"east-pod1-spine{number}"].asn for number in (1, 2, 3, 4)]
    assert asns == [4220101001, 4220101002, 4220101003, 4220101004]


def test_a_dsf_zone_reaches_bag_through_its_edge_pod():
    design = design_of("bag", buildings=[{"pods": 1}, {"type": "dsf", "pods": 1, "leaves": 1}])
    assert neighbours(design, "east-pod2-edge2") == ["east-pod2-zone1", "east-bag2"]
    assert design.domains["east-hall2"] == ("east-pod2-zone1", "east-pod2-edge1", "east-pod2-edge2")


def test_backup_links_join_matching_switches_of_a_regions_planes():
    design = design_of("bag", regions=["a"], switches_per_plane=2)
    pairs = [(link.a.node, link.b.node) for link in design.fabric.links if link.backup]
    assert pairs == [("a-bag1", "a-bag3"), ("a-bag2", "a-bag4")]
    assert set(pairs) <= set(design.detours)


def test_a_power_feed_takes_a_plane_with_its_spines_but_no_leaf():
    design = design_of("bag", power_feeds=2)
    assert design.domains["west-feed2"] == ("west-bag2", "west-pod1-spine2", "west-pod2-spine2")
    assert design.power_feeds == ("east-feed1", "east-feed2", "west-feed1", "west-feed2")


def test_distance_sets_delay_and_only_bag_to_bag_links_run_macsec():
    design = design_of("bag", long_haul={"distance_km": 80})
    for link in design.fabric.links:
        assert link.delay_ms == (0.4 if link.long_haul else 0)
        assert link.macsec == ("bag" in link.a.node and "bag" in link.b.node)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hub": "eats"}, "no region is called 'eats'; did you mean 'east'"),
        ({"backbone_links": "400G"}, "the backbone meets the hub"),
        ({"power_feeds": 3}, "2 planes cannot use 3 power feeds"),
        ({"regions": ["a", "a"]}, "listed twice"),
        ({"regions": {"a": {"buildings": []}, "b": None}}, "a has no buildings"),
        ({"regions": {"a": {"long_haul": {}}, "b": None}}, "set long_haul on the regions that meet a"),
        ({"long_haul": {"links": ["1G", "2G", "3G"]}}, "3 entries for 2 planes"),
        ({"long_haul": {"links": []}}, "at least 1 item"),
    ],
)
def test_contradictions_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        design_of("bag", **keys)


@pytest.mark.parametrize(
    ("regions", "message"),
    [(["a", "a-pod1"], "two failure domains would be called 'a-pod1'"), (["a" * 55], "longer than 60 characters")],
)
def test_region_names_that_spoil_generated_names_are_refused(regions, message):
    with pytest.raises(SettingError, match=message):
        design_of("bag", regions=regions)
