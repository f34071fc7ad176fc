from dataclasses import replace
from itertools import product
from math import ceil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabriclab.model.kernel import HopGroup
from fabriclab.model.load import Demand, Hashing, Rack
from tests.bgp_builders import G
from tests.load_builders import FAR, diamond, fabric, full_mesh, load_of, one_way


def collide(gpus, hashing, net=lambda net: net):
    racks = dict.fromkeys(["leaf1", "leaf2"], Rack(nics=gpus))
    return load_of(net(diamond((400, 400), None, one_way(800), racks=racks, collisions=hashing))).collisions.hashed


def test_two_flows_collide_on_two_links_half_of_the_time():
    trials = collide(2, Hashing(1, trials=2000))
    assert (trials.least, trials.most) == (1, 2)
    assert trials.overloaded == pytest.approx(0.5, abs=0.04)


def test_more_flows_come_closer_to_the_fluid_and_follow_the_weights():
    few, many = (collide(8, Hashing(flows)) for flows in (4, 4096))
    assert few.p95 > 1.2 > 1.03 > many.p95 >= many.median >= many.least >= 1
    skewed = collide(8, Hashing(4096), lambda net: net.route("leaf1", FAR, "spine1*3", "spine2"))
    assert skewed.median == pytest.approx(1.5, abs=0.01)


def test_trials_repeat_with_their_seed():
    hashing = Hashing(64, trials=20, seed=1)
    assert collide(8, hashing) == collide(8, hashing) != collide(8, replace(hashing, seed=2))


def test_where_there_is_no_choice_there_is_no_collision():
    net = full_mesh(5, 1, Demand("job", "all-to-all", rate=400 * G), collisions=Hashing(4))
    trials = load_of(net).collisions.hashed
    assert (trials.least, trials.most, trials.overloaded) == (1, 1, 0)


def halves(leaves, spines, gpus, queue_pairs):
    """Each GPU of one half of the leaves sends 400G to the other half. Every link has 400G."""
    names = [f"leaf{number}" for number in range(1, 2 * leaves + 1)]
    near, far = tuple(names[:leaves]), tuple(names[leaves:])
    demands = (Demand("job", "all-to-all", *ends, rate=400 * G) for ends in ((near, far), (far, near)))
    racks = dict.fromkeys(names, Rack(nics=gpus))
    return full_mesh(2 * leaves, spines, *demands, racks=racks, collisions=Hashing(queue_pairs, trials=50))


@pytest.mark.parametrize("queue_pairs", [1, 3, 4])
def test_pinning_fills_the_links_of_a_one_to_one_fabric_exactly_and_hashing_overfills_them(queue_pairs):
    figures = load_of(halves(8, 4, 4, queue_pairs)).collisions
    assert (figures.pinned.least, figures.pinned.most, figures.pinned.overloaded, figures.moved) == (1, 1, 0, 0)
    assert figures.sprayed.most == 1 < 1.25 < figures.hashed.least


@settings(max_examples=25)
@given(st.integers(2, 5), st.lists(st.permutations(range(1, 7)), min_size=1, max_size=7))
def test_pins_are_as_even_on_the_way_down_as_on_the_way_up(spines, rounds):
    pairs = [(near, far) for each in rounds for near, far in enumerate(each, 1) if near != far] or [(1, 2)]
    demands = (one_way(400, f"leaf{near}", f"leaf{far}") for near, far in pairs)
    figures = load_of(full_mesh(6, spines, *demands, collisions=Hashing(1, trials=1))).collisions
    busiest = max([near for near, _ in pairs].count(leaf) for leaf in range(1, 7))
    assert figures.pinned.most == ceil(busiest / spines)


def test_pins_are_even_through_three_tiers():
    links = {}
    for pod, place, plane in product(range(4), (1, 2), (1, 2)):
        links |= {f"leaf{2 * pod + place} spine{pod}{plane}": 400, f"spine{pod}{plane} bag{plane}{place}": 400}
    steps = [(leaf, (leaf + step) % 8 + 1) for leaf in range(1, 9) for step in (1, 4)]
    demands = (one_way(400, f"leaf{near}", f"leaf{far}") for near, far in steps)
    assert load_of(fabric(links, *demands, collisions=Hashing(1, trials=1))).collisions.pinned.most == 1


def test_pins_follow_the_weights_and_cannot_divide_a_queue_pair():
    net = diamond((600, 200), None, one_way(800), collisions=Hashing(4)).route("leaf1", FAR, "spine1*3", "spine2")
    assert load_of(net).collisions.pinned.most == 1
    odd = load_of(diamond((400, 400), None, one_way(600), collisions=Hashing(3))).collisions
    assert (odd.pinned.most, odd.pinned.link, odd.sprayed.most) == (1, "leaf1:spine1 > spine1:leaf1", 0.75)


def test_a_failure_moves_only_the_queue_pairs_that_were_pinned_to_it():
    baseline = diamond((400,) * 3, None, one_way(1200), collisions=Hashing(6, trials=2000))
    figures = load_of(baseline.copy().cut("leaf2:spine1").converge(), baseline).collisions
    # Each link keeps two of 200G, and the two that move share a link half of the time.
    assert (figures.moved, figures.pinned.least, figures.pinned.most, figures.sprayed.most) == (2, 1.5, 2, 1.5)
    assert figures.hashed.most == 3
    assert load_of(baseline.copy(), baseline).collisions.moved == 0


def test_a_dead_rack_moves_no_pin_of_another():
    baseline = halves(3, 2, 2, 5)
    figures = load_of(baseline.copy().power_off("leaf1").converge(), baseline).collisions
    assert (figures.moved, figures.pinned.most) == (0, 1)


def test_pins_survive_a_route_that_renumbers_the_address_classes():
    baseline = halves(2, 2, 2, 2)
    assert load_of(baseline.copy().route("leaf1", "9.0.0.0/8", "spine1"), baseline).collisions.moved == 0


def test_the_kernels_order_of_next_hops_changes_no_figure():
    net = halves(2, 3, 2, 2)
    turned = net.copy()
    for routes in turned.routes.values():
        routes.update({key: HopGroup(each.hops[::-1]) for key, each in routes.items() if len(each.hops) > 1})
    assert load_of(turned).collisions == load_of(net).collisions
