"""Each family on real FRR, scaled down. test_load.py runs `stripes` and `bag-spread`; tests/soak runs them all."""

import json

import pytest

from fabriclab.api import Status

FEW_PROBES = {"probes.flows": 8}
FAT_TREE = """
fabric: {kind: fat-tree, ip: ipv4, cores: 2, uplinks: 2 x 400G, first_asn: 65001}
expect:
  - split: {from: pod1-leaf1, to: pod2-leaf1, shares: {pod1-spine1: 50%, core1: 50%}}
"""
UNITS_UNDER_CORES = """
fabric:
  kind: rail
  stripes: 2
  gpus_per_server: 2
  cores: 4
  core_wiring: planar
  overrides:
    stripe2-leaf1: {name: tor, asn: 65001, prefixes: [10.2.77.0/24]}
expect:
  - split: {from: stripe1-leaf1, to: 10.2.77.2, shares: {core1: 25%, core4: 25%, tor: 100%}}
"""
TWO_SPINES_IN_A_PLANE = """
fabric:
  kind: bag
  ip: ipv4
  planes: 1
  regions:
    east: {buildings: [{pods: 1, spines_per_plane: 2}]}
    west: {buildings: [{pods: 1, leaves: 1}]}
"""


@pytest.fixture
def small(fabriclab, tmp_path):
    def start(text):
        (tmp_path / "lab.yml").write_text(f"version: 1\nname: small\n{text}")
        return fabriclab(tmp_path / "lab.yml", FEW_PROBES)

    return start


def split(source, destination, **shares):
    return [{"split": {"from": source, "to": destination, "shares": shares}}]


def test_the_front_end_stays_apart_while_routes_move(fabriclab):
    outcome = fabriclab("storage-frontend", FEW_PROBES).fail(
        "node spine2", expect=split("leaf1", "storage1", spine1="100%")
    )
    outcome.assert_passed()
    assert outcome.checks["isolation"] is outcome.checks["load"] is Status.PASSED


def test_a_routed_server_survives_the_loss_of_a_leaf(fabriclab):
    both_ways = split("server1", "server3", leaf2="100%") + split("server3", "server1", leaf2="100%")
    fabriclab("routed-hosts", FEW_PROBES).fail("node leaf1", expect=both_ways).assert_passed()


@pytest.mark.soak
def test_bag_hub_survives_the_crossed_failure(fabriclab):
    lab = fabriclab("bag-hub", FEW_PROBES)
    lab.fail("link east-bag1 east-pod2-edge1").assert_passed()
    crossed = split("west-pod1-leaf1", "east-pod2-zone1", **{"east-bag2": "100%"})
    lab.fail("link east-bag2 east-pod1-spine2", expect=crossed).assert_passed()


def test_neighbours_in_a_torus_go_the_other_way_round(small):
    other_way = split("node1-1-1", "node2-1-1", **{"node3-1-1": "100%"})
    small("fabric: {kind: torus, x: 3, y: 2, z: 2}").fail("link node1-1-1 node2-1-1", expect=other_way).assert_passed()


def test_a_fat_tree_reaches_a_rack_by_its_backup_path(small):
    detour = split("core1", "pod2-leaf1", **{"pod2-leaf2": "50%", "pod2-leaf1": "100%"})
    small(FAT_TREE).fail("link pod2-leaf1 pod2-spine1", expect=detour).assert_passed()


def test_a_spine_reaches_a_rack_through_another_of_its_plane(small):
    detour = split("west-pod1-leaf1", "east-pod1-leaf1", **{"east-pod1-leaf2": "50%", "east-pod1-spine2": "100%"})
    small(TWO_SPINES_IN_A_PLANE).fail("link east-pod1-leaf1 east-pod1-spine1", expect=detour).assert_passed()


def test_units_under_cores_survive_the_death_of_one(small):
    shares = split("stripe1-leaf1", "tor", core1="0%", core2="33.3%")
    small(UNITS_UNDER_CORES).fail("node core1", expect=shares).assert_passed()


def test_128_way_ecmp_reaches_the_kernel(small):
    lab = small("fabric: {kind: leaf-spine, leaves: 2, spines: 4, uplinks: 32 x 400G}")
    for family, prefix in (("-4", "10.0.2.0/24"), ("-6", "fd00:0:0:2::/64")):
        (route,) = json.loads(lab.exec("leaf1", ["ip", "-json", family, "route", "show", prefix]).stdout)
        assert len({hop["dev"] for hop in route["nexthops"] if "dead" not in hop["flags"]}) == 128
        assert len({hop["weight"] for hop in route["nexthops"]}) == 1
