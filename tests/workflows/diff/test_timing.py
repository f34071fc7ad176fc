"""What follows the order in which BGP heard its paths must not show as a change."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabriclab.model.result import Finding, Severity
from fabriclab.workflows.diff.model import StepBehaviour
from fabriclab.workflows.diff.route_changes import same_shares
from fabriclab.workflows.diff.step_changes import failures_beyond
from tests.diff_builders import RACK2, diff_of, fabric, outline, relearn


def anycast(best, ordered, **fields):
    """spine1 uses leaf2 and leaf3 for rack 2, and passes on to leaf1 what is particular to the best of them."""
    paths = {"leaf2": {"communities": ("1:1", "1:2"), "bandwidth": 8}, "leaf3": {"communities": ("1:1", "1:3")}}
    net = fabric(3, 1, ordered).endpoint("leaf3", RACK2, name="twin").rack("leaf3", "10.1.3.0/24", RACK2)
    net.forget("spine1", RACK2).route("spine1", RACK2, *paths)
    for leaf in sorted(paths, key=lambda leaf: leaf != best):
        net.path("spine1", RACK2, leaf, as_path=(int(leaf[-1]),), **paths[leaf])
    return relearn(net, "leaf1", RACK2, "spine1", as_path=(1, int(best[-1])), **paths[best] | fields)


def test_attributes_that_follow_the_oldest_path_are_left_out():
    diff = diff_of(anycast("leaf2", ordered=False), anycast("leaf3", ordered=False))
    assert (diff.status, diff.causes) == ("passed", ())


def test_those_that_all_paths_share_are_still_compared():
    after = anycast("leaf3", ordered=False, communities=("1:3",)).configure("spine1", " no neighbor X")
    (change,) = diff_of(anycast("leaf2", ordered=False), after).changes
    assert (change.rating, change.before) == ("regression", "community 1:1")


def test_all_are_compared_where_router_ids_decide():
    after = anycast("leaf3", ordered=True).configure("leaf3", " bgp router-id 1.1.1.1")
    assert "community 1:2" in [change.before for change in diff_of(anycast("leaf2", ordered=True), after).changes]


def single_path(winner, loser, **fields):
    net = relearn(fabric(ordered=False), "leaf1", RACK2, winner)
    return net.path("leaf1", RACK2, loser, **{"used": False, "as_path": (3, 2), **fields})


@pytest.mark.parametrize("order", [("spine1", "spine2"), ("spine2", "spine1")])
def test_a_tie_that_age_decides_is_unstable_whoever_won(order):
    sides = single_path("spine1", "spine2"), single_path(*order)
    assert (diff_of(*sides).status, outline(diff_of(*sides))) == ("error", {"leaf1": ["unstable unstable leaf1"]})
    assert diff_of(*sides, "unstable leaf1").status == "passed"


@pytest.mark.parametrize("worse", [{"as_path": (3, 3, 2)}, {"local_preference": 50}, {"as_path": (1, 2), "med": 5}])
def test_a_worse_path_is_no_tie(worse):
    net = single_path("spine1", "spine2", **worse)
    assert diff_of(net, net).status == "passed"


def test_other_routes_from_the_same_configs_are_unstable():
    diff = diff_of(fabric(), relearn(fabric(), "leaf1", RACK2, "spine1"))
    assert (diff.status, outline(diff)) == ("error", {"leaf1": ["unstable unstable leaf1"]})


def as_recorded(weights):
    return [1] * len(weights) if len(set(weights)) == 1 else weights


@given(st.lists(st.integers(1, 2000), min_size=2, max_size=64), st.sampled_from([254, 255, 65535]))
def test_every_release_rounds_to_the_same_shares(bandwidths, top):
    old = [max(1, 100 * each // sum(bandwidths)) for each in bandwidths]
    new = [max(1, top * each // max(bandwidths)) for each in bandwidths]
    assert same_shares(as_recorded(old), as_recorded(new), rounded=True)


@pytest.mark.parametrize(
    ("first", "second", "rounded"),
    [([1, 1], [47, 52], True), ([25, 75], [90, 254], True), ([1, 2], [1, 3], True), ([25, 75], [24, 75], False)],
)
def test_other_shares_differ(first, second, rounded):
    assert not same_shares(first, second, rounded)


def test_harm_to_bystanders_is_new_only_where_there_was_none():
    def step(node, code="bystander-loss"):
        return StepBehaviour((Finding(code, Severity.FAILURE, (node,), "", prefixes=(f"10.1.{node[-1]}.0/24",)),))

    assert list(failures_beyond(step("leaf1"), step("leaf2"))) == []
    assert [each.code for each in failures_beyond(step("leaf1"), step("leaf1", "over-budget"))] == ["bystander-loss"]
