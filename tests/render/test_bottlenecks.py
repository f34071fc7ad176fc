"""Where the cumulative rule makes an exception, so that the weights follow the narrowest tier."""

import pytest

from tests.render.designs import built, config, design_of

WIDE = {"bag_links": "2 x 800G"}


def exceptions(**fabric):
    """The lower end of each link that has one."""
    design = design_of("bag", **fabric).fabric
    marked = (link for link in design.links if link.ucmp)
    return {min((end.node for end in link.ports), key=lambda name: design.nodes[name].tier) for link in marked}


@pytest.mark.parametrize(
    ("building", "long_haul", "more", "uncounted"),
    [
        (WIDE, {"links": "2 x 800G"}, {}, True),
        (WIDE, {"links": ["2 x 800G", "400G"]}, {}, True),
        ({"bag_links": "4 x 800G"}, {"links": "6 x 800G"}, {}, True),
        ({"bag_links": "4 x 800G"}, {"links": "7 x 800G"}, {}, False),
        (WIDE, {"links": ["400G", "3 x 800G"]}, {}, False),
        (WIDE, {"links": "2 x 800G", "pattern": "spread"}, {}, False),
        (WIDE, {"links": "2 x 800G"}, {"regions": ["east", "west", "north"]}, False),
        (WIDE, {"links": "400G"}, {"regions": ["east"]}, False),
        (WIDE, {"links": "400G"}, {"switches_per_plane": 2}, False),
        ({"bag_links": "800G"}, {"links": "100G"}, {}, False),
        ({"bag_links": "800G + 400G"}, {"links": "100G"}, {}, False),
        (WIDE | {"uplinks": "800G + 400G"}, {"links": "100G"}, {}, False),
    ],
)
def test_a_spine_counts_its_links_unless_all_but_one_carry_its_share_of_the_long_haul(
    building, long_haul, more, uncounted
):
    assert ("east-pod1-spine1" in exceptions(buildings=[building], long_haul=long_haul, **more)) is uncounted


def hub(north, **fabric):
    regions = {"hub": {"buildings": []}, "east": {}, "north": {"long_haul": {"links": north}}}
    return {"hub": "hub", "regions": regions, "long_haul": {"links": "2 x 800G"}, "planes": 2} | fabric


@pytest.mark.parametrize(
    ("fabric", "spokes"),
    [
        (hub("2 x 800G"), {"east", "north"}),
        (hub(["800G", "400G"]), {"east"}),
        (hub("800G"), {"east"}),
        (hub("4 x 800G"), {"north"}),
        (hub("1600G + 400G"), set()),
        (hub("9 x 800G"), set()),
        (hub("2 x 800G", backbone_links="4 x 800G"), set()),
        (hub("2 x 800G", switches_per_plane=2), set()),
    ],
)
def test_a_hub_sends_its_sums_to_the_widest_spokes_if_their_links_are_alike(fabric, spokes):
    assert exceptions(**fabric) == {f"{spoke}-bag{plane}" for spoke in spokes for plane in (1, 2)}


def test_a_groups_name_says_so_only_beside_another_of_the_same_speed():
    topology, _ = built(design_of("bag", **hub(["800G", "400G"])))
    assert "DOWN-LONG-SUM-800G" in config(topology, "hub-bag1")
    assert "-SUM-" not in config(topology, "hub-bag2")
