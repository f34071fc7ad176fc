import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabriclab.model.load import Demand, Rack
from tests.bgp_builders import G
from tests.load_builders import FAR, diamond, full_mesh, gigabits, load_of, one_way


def test_load_follows_the_kernels_weights():
    load = load_of(diamond((800, 400)).route("leaf1", FAR, "spine1*1", "spine2*3"))
    assert gigabits(load) == {"leaf1:spine1": 100, "leaf1:spine2": 300, "spine1:leaf2": 100, "spine2:leaf2": 300}
    assert (str(load.bottleneck), load.bottleneck.utilisation) == ("leaf1:spine2 > spine2:leaf1", 0.75)
    assert (load.throughput, load.ecmp, load.optimum) == pytest.approx((400 * G / 0.75, 800 * G, 1200 * G))
    assert len(load.links) == 8


def test_demands_add_up_and_directions_do_not():
    load = load_of(diamond((400,), None, one_way(100), one_way(50), one_way(20, "leaf2", "leaf1")))
    assert gigabits(load) == {"leaf1:spine1": 150, "spine1:leaf2": 150, "leaf2:spine1": 20, "spine1:leaf1": 20}


def test_a_route_for_part_of_a_rack_steers_that_part():
    load = load_of(diamond().route("leaf1", "10.1.2.128/25", "spine1"))
    assert gigabits(load)["leaf1:spine1"] == 300


def test_the_worse_ip_version_is_reported():
    net = diamond().rack("leaf1", "10.1.1.0/24", "fd00:1::/64").rack("leaf2", FAR, "fd00:2::/64").converge()
    assert load_of(net).throughput == 800 * G
    assert load_of(net.route("leaf1", "fd00:2::/64", "spine2")).throughput == 400 * G


def test_a_step_slows_down_with_its_bottleneck():
    baseline = diamond((400,) * 4)
    assert load_of(baseline).slowdown == 1
    assert load_of(baseline.copy().cut("leaf1:spine1").converge(), baseline).slowdown == pytest.approx(4 / 3)


def test_a_step_that_its_nics_limit_does_not_slow_down():
    baseline = diamond((400,) * 4, racks=dict.fromkeys(["leaf1", "leaf2"], Rack(nics=2, speed=400 * G)))
    load = load_of(baseline.copy().cut("leaf1:spine1").converge(), baseline)
    assert (load.slowdown, load.throughput, load.of_optimum, load.bottleneck.source) == (1, 800 * G, 1, "leaf1:nic")


def test_an_incast_fills_one_nic():
    racks = {f"leaf{number}": Rack(nics=4, speed=100 * G) for number in (1, 2, 3)}
    load = load_of(full_mesh(3, 4, Demand("gather", "incast", (), ("leaf3",)), racks=racks))
    assert (str(load.bottleneck), load.bottleneck.utilisation, load.throughput) == ("leaf3 > leaf3:nic", 8, 100 * G)


@settings(max_examples=25)
@given(st.lists(st.integers(1, 254), min_size=9, max_size=9))
def test_load_is_the_sum_of_every_pairs_trace_and_never_beats_the_optimum(weights):
    net = full_mesh(3, 3, Demand("job", "all-to-all", rate=200 * G))
    for leaf in range(3):
        hops = (f"spine{spine + 1}*{weights[3 * leaf + spine]}" for spine in range(3))
        net.route(f"leaf{leaf + 1}", f"10.1.{(leaf + 1) % 3 + 1}.0/24", *hops)
    forwarding, load = net.context().forwarding, load_of(net)
    traces = [forwarding.trace(f"leaf{a}", f"10.1.{b}.9") for a in (1, 2, 3) for b in (1, 2, 3) if a != b]
    for link in load.links:
        assert link.load == pytest.approx(sum(100 * G * trace.links.get(link.source, 0) for trace in traces))
    assert load.throughput <= load.optimum == pytest.approx(3 * 1200 * G, rel=1e-5)
    assert load.shortfalls or load.of_optimum > 0.98
