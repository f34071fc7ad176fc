from itertools import pairwise

import pytest

from fabriclab.analysis.forwarding.partition import Connectivity
from fabriclab.analysis.forwarding.plan import Owner
from tests.builders import TIERS, Net, clos, link


def joined(net, source="leaf1", owner="leaf2", baseline=None):
    owner = Owner(owner, owner) if isinstance(owner, str) else owner
    connectivity = Connectivity(net.intent(), net.snapshot(), (baseline or net).snapshot(), [source])
    return not connectivity.cut_off([owner])


def crossed(**intent):
    """leaf1 and leaf2 share no spine; leaf3 has both."""
    return clos(3, **intent).cut("leaf1:spine2").cut("leaf2:spine1")


def test_a_valley_is_no_path():
    assert not joined(crossed())
    assert joined(crossed(), owner="leaf3")


def test_a_detour_may_go_down_and_up_again():
    assert joined(crossed(detours=(("leaf1", "leaf2", "leaf3", "spine1", "spine2"),)))


def test_a_detour_serves_only_destinations_in_its_group():
    assert not joined(crossed(detours=(("leaf1", "leaf3", "spine1", "spine2"),)))


def test_a_detour_is_taken_only_once():
    chain = ["leaf1", "spine1", "leaf3", "spine2", "leaf4", "spine3", "leaf2"]
    net = Net(*(f"{a} {b}" for a, b in pairwise(chain)), tiers=TIERS, detours=(tuple(chain),))
    assert joined(net, owner="leaf4")
    assert not joined(net)


@pytest.mark.parametrize(("middle", "expected"), [("r", True), ("bridge", True), ("host", False)])
def test_without_tiers_all_but_hosts_carry_transit(middle, expected):
    assert joined(Net(f"leaf1 {middle}", f"{middle} leaf2")) is expected


def test_a_host_that_bridges_its_ports_is_a_switch():
    net = (
        Net("leaf1 host", "host leaf2").interface("host", "leaf1", master="br").interface("host", "leaf2", master="br")
    )
    assert joined(net.interface("host", "br", kind="bridge"))


def test_a_routed_server_carries_no_transit_even_in_a_detour():
    names = ("leaf1", "server", "leaf2")
    assert not joined(Net("leaf1 server", "server leaf2", tiers={"leaf": 1, "server": 0}, detours=(names,)))


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        (["long_haul"], True),
        (["long_haul", "long_haul"], False),
        (["backup", "long_haul", "backup"], True),
        (["backup", "backup"], False),
    ],
)
def test_one_long_haul_link_and_one_backup_link_on_each_side(kinds, expected):
    middle = [link(f"bag{number} bag{number + 1}", **{kind: True}) for number, kind in enumerate(kinds)]
    assert joined(Net("leaf1 bag0", *middle, f"bag{len(kinds)} leaf2", tiers=TIERS)) is expected


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (lambda net: net.drop("leaf2:spine1"), False),
        (lambda net: net.drop("leaf2:spine1", 0.5), True),
        (lambda net: net.power_off("spine1"), False),
        (lambda net: net.condition(crashed=(("spine1", "bgpd"),)), False),
        (lambda net: net.condition(crashed=(("spine1", "bfdd"),)), True),
        (lambda net: net.condition(drained_nodes=("spine1",)), True),
        (lambda net: net.interface("spine1", "leaf2", up=False), True),
    ],
)
def test_only_injected_faults_cut_a_path(fault, expected):
    assert joined(fault(clos(2, 1)), baseline=clos(2, 1)) is expected


def test_a_link_that_was_always_shut_down_is_no_path():
    assert not joined(clos(2, 1).interface("spine1", "leaf2", up=False))


def test_an_injector_is_reached_only_through_the_routers_that_it_tells():
    net = clos(2, 2, "spine1 injector", "spine2 injector").cut("spine1:injector")
    assert not joined(net, owner=Owner("injector", "injector", frozenset({"spine1"})))
    assert joined(net, owner=Owner("injector", "injector", frozenset({"spine1", "spine2"})))
