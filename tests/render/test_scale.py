import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabriclab.common.units import parse_speed
from fabriclab.model.errors import SettingError
from fabriclab.model.intent import Announcement, Injector
from tests.render.designs import built, config, design_of


def leaf_spine(uplinks="400G"):
    return design_of("leaf-spine", leaves=2, spines=2, uplinks=uplinks)


def announcing(bandwidth, *attach):
    return [Injector("wan", attach, 64512, (Announcement("wan", "10.9.0.0/16", bandwidth=parse_speed(bandwidth)),))]


@given(st.lists(st.sampled_from([25, 40, 100, 400, 800, 1600, 51_200]), min_size=1, max_size=3, unique=True))
def test_each_link_is_signalled_exactly(gigabits):
    topology, intent = built(leaf_spine(" + ".join(f"{each}G" for each in gigabits)))
    signalled = re.findall(r"set extcommunity bandwidth (\d+)", config(topology, "leaf1"))
    assert [int(each) * 10**6 * intent.ucmp.scale for each in signalled] == [each * 10**9 for each in gigabits]


def test_petabits_fit_beside_ordinary_links():
    _, intent = built(leaf_spine("800G"), announcing("16P", "leaf1"))
    assert parse_speed("16P") / intent.ucmp.scale < 8 * 2**32


@pytest.mark.parametrize("bandwidth", ["48P", "1M"])
def test_an_announcement_that_frr_cannot_hold_is_refused(bandwidth):
    with pytest.raises(SettingError, match=rf"wan announces 10.9.0.0/16 with {bandwidth}, .* only 320M to 13.7436P"):
        built(leaf_spine(), announcing(bandwidth, "leaf1"))


def test_a_sum_that_would_overflow_is_refused_unless_it_is_never_made():
    injectors = announcing("10P", "leaf1", "leaf2")
    with pytest.raises(SettingError, match=r"10.9.0.0/16 reaches 20P at spine1.* set ucmp: link-speed"):
        built(design_of("leaf-spine", leaves=3, spines=1), injectors)
    assert built(leaf_spine(), injectors, ucmp="link-speed")[1].ucmp.rule == "link-speed"


def test_sums_multiply_from_tier_to_tier():
    def fat_tree(links):
        return design_of("fat-tree", pods=2, spines=2, cores=8, core_links=f"{links} x 400G")

    assert built(fat_tree(46))[1].ucmp.rule == "cumulative"  # 2 spines x 46 links x 8 cores x 46 links = 33,856
    with pytest.raises(SettingError, match="cumulative bandwidth"):
        built(fat_tree(47))


def test_speeds_with_no_common_step_are_refused():
    with pytest.raises(SettingError, match=r"no scale turns the link speeds 1G, 51\.2T"):
        built(leaf_spine("1G + 51.2T"))
    assert built(leaf_spine("1G + 51.2T"), ucmp="none")[1].ucmp.rule == "none"


def test_a_fabric_without_tiers_does_not_sum():
    assert built(design_of("torus"))[1].ucmp.rule == "link-speed"
