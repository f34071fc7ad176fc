import pytest

from fabriclab.model.errors import InputError
from fabriclab.model.intent import Reduction
from fabriclab.workflows.sweep.symmetry.classes import failures
from tests.builders import Net, clos


def names(net, depth):
    return [failure.name for failure in failures(net.intent(), depth)]


def test_every_link_bundle_node_and_domain_is_tried():
    net = Net("a:e1 b:e1", "a:e2 b:e2", "b:e3 c:e1", domains={"feed": ("a", "c")})
    assert names(net, 1) == [
        *("link a:e1 b:e1", "link a:e2 b:e2", "link b:e3 c:e1", "link a b"),
        *("node a", "node b", "node c", "domain feed"),
    ]


def test_a_set_is_left_out_if_one_member_adds_nothing():
    pairs = [name for name in names(Net("a b", "b c", domains={"feed": ("a", "b")}), 2) if "+" in name]
    assert pairs == [
        *("link a:b b:a + link b:c c:b", "link a:b b:a + node c", "link b:c c:b + node a"),
        *("node a + node b", "node a + node c", "node b + node c", "node c + domain feed"),
    ]


def test_a_depth_beyond_the_lab_tries_all_that_there_is():
    assert names(Net("a b"), 10**9) == ["link a:b b:a", "node a", "node b", "node a + node b"]


def test_too_many_are_refused_with_the_depth_that_fits():
    with pytest.raises(InputError, match=r"84 links, nodes and domains make 98,854 failures at depth 3.*--depth 2"):
        names(clos(16, 4), 5)


def test_a_stand_in_and_its_links_are_not_failed():
    net = Net("a b", "b injector", reduction=Reduction({"leaf": ("a", "b")}, {"injector": {"leaf": ("c",)}}))
    assert names(net, 1) == ["link a:b b:a", "node a", "node b"]
