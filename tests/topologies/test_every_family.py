"""What holds for any fabric that the built-in families can make."""

import json
from collections import defaultdict
from ipaddress import ip_address, ip_network
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabriclab.labfile.load import load_cabling
from fabriclab.model.errors import InputError
from fabriclab.topologies.size import Size
from tests.designs import design_of, neighbours, parameters_of

few = st.integers(1, 3)
bundles = st.sampled_from(["400G", "2 x 400G", "800G + 400G + 100G"])
racks = {"leaves": st.integers(1, 5), "servers_per_leaf": st.sampled_from([1, 4, 40]), "uplinks": bundles}
cores = {"core_links": bundles, "core_wiring": st.sampled_from(["full", "planar"])}
common = st.fixed_dictionaries(
    {"ip": st.sampled_from(["dual", "ipv4", "ipv6"])},
    optional={
        "first_asn": st.just(64512),
        "ipv4_pool": st.just("100.64.0.0/10"),
        "ipv6_pool": st.just("2001:db8::/48"),
    },
)


@st.composite
def bags(draw):
    planes = draw(few)
    building = st.fixed_dictionaries(
        {**racks, "type": st.sampled_from(["nsf", "dsf"]), "pods": few, "spines_per_plane": few, "bag_links": bundles}
    )
    buildings = st.lists(building, min_size=1, max_size=2)
    haul = st.fixed_dictionaries(
        {
            "pattern": st.sampled_from(["planar", "spread"]),
            "links": bundles | st.lists(bundles, min_size=planes, max_size=planes),
        }
    )
    own = st.fixed_dictionaries({}, optional={"buildings": buildings, "switches_per_plane": few, "long_haul": haul})
    others = draw(st.dictionaries(st.sampled_from(["b", "c", "d"]), own))
    keys = {"planes": planes, "regions": {"a": {}, **others}, "buildings": draw(buildings), "long_haul": draw(haul)}
    keys |= {"power_feeds": draw(st.integers(0, planes)), "backup_links": draw(st.none() | bundles)}
    if draw(st.booleans()):
        keys |= {"hub": "a", "backbone_links": draw(st.none() | bundles)}
        keys["regions"]["a"] = {"buildings": []} if others and draw(st.booleans()) else {}
    return keys


SHAPES = {
    "leaf-spine": st.fixed_dictionaries(
        {**racks, "spines": few},
        optional={"storage": st.just({"leaves": 3}), "front_end": st.just({"routers": 2})},
    ),
    "fat-tree": st.fixed_dictionaries({**racks, **cores, "pods": few, "spines": few, "cores": st.just(6)}),
    "rail": st.fixed_dictionaries(
        {**cores, "stripes": few, "servers": st.just(6), "spines": few, "cores": st.sampled_from([0, 6])}
    ),
    "torus": st.fixed_dictionaries({"links": bundles, **dict.fromkeys("xyz", st.integers(2, 4))}),
    "routed-hosts": st.fixed_dictionaries({"racks": few, "servers_per_rack": few, "server_links": bundles}),
    "bag": bags(),
}


@pytest.mark.parametrize("kind", SHAPES)
@given(data=st.data())
def test_nothing_collides_and_everything_nests(kind, data):
    keys = data.draw(SHAPES[kind]) | data.draw(common)
    design = design_of(kind, **keys)

    fabric = design.fabric
    assert parameters_of(kind, **keys).size() == Size(len(fabric.nodes), len(fabric.links), len(design.nics))
    assert len(fabric.link_at) == 2 * len(fabric.links)
    assert len({router.router_id for router in design.routers.values()}) == len(fabric.nodes)
    assert_asns_are_shared_only_within_a_plane(design)
    assert_prefixes_are_disjoint(design)
    assert_nics_have_their_own_addresses(design)
    assert_summaries_cover_only_their_own(design)


def assert_asns_are_shared_only_within_a_plane(design):
    holders = defaultdict(list)
    for name, router in design.routers.items():
        holders[router.asn].append(design.fabric.nodes[name])
    for first, *others in holders.values():
        for other in others:
            assert first.role == other.role in ("spine", "edge", "core")
            assert first.role == "core" or (first.pod, first.plane) == (other.pod, other.plane)


def assert_prefixes_are_disjoint(design):
    prefixes = [ip_network(prefix) for router in design.routers.values() for prefix in router.originates]
    assert {prefix.version for prefix in prefixes} == set(design.ip_versions)
    for version in design.ip_versions:
        ordered = sorted(prefix for prefix in prefixes if prefix.version == version)
        assert not any(first.overlaps(second) for first, second in pairwise(ordered))


def assert_nics_have_their_own_addresses(design):
    assert len({(nic.prefixes, nic.host) for nic in design.nics}) == len(design.nics)
    assert len({(nic.server, nic.index) for nic in design.nics}) == len(design.nics)
    for node, last in {nic.node: nic for nic in design.nics}.items():
        originated = [ip_network(prefix) for prefix in design.routers[node].originates]
        for address in map(ip_address, last.addresses):
            (prefix,) = (prefix for prefix in originated if address in prefix)
            assert prefix.num_addresses == 1 or prefix[1] < address < prefix[-1]


def assert_summaries_cover_only_their_own(design):
    nodes = design.fabric.nodes
    racks = [(nodes[end.node], ip_network(prefix)) for end in design.endpoints for prefix in end.prefixes]
    for summary in design.summaries:
        assert set(summary.towards) <= set(neighbours(design, summary.node))
    for summary in {summary.prefix: summary for summary in design.summaries}.values():
        prefix, parts = ip_network(summary.prefix), [ip_network(part) for part in summary.contributors]
        assert all(part.subnet_of(prefix) for part in parts)
        # The policy needs an address that no contributor covers.
        assert sum(part.num_addresses for part in parts) < prefix.num_addresses
        for node, rack in ((node, rack) for node, rack in racks if rack.version == prefix.version):
            ours = getattr(node, summary.scope) == getattr(nodes[summary.node], summary.scope)
            assert rack.overlaps(prefix) == any(rack.overlaps(part) for part in parts) == ours


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("leaf-spine", {"leaves": 10**15}, "routers, and the limit is 20,000"),
        ("leaf-spine", {"leaves": 1000, "spines": 501}, "501,000 links, and the limit is 500,000"),
        ("leaf-spine", {"servers_per_leaf": 10**9}, "NICs, and the limit is 1,000,000"),
        ("fat-tree", {"pods": 10**12}, "routers"),
        ("rail", {"gpus_per_server": 10**12}, "routers"),
        ("torus", {"x": 10**6, "y": 10**6}, "routers"),
        ("routed-hosts", {"servers_per_rack": 10**12}, "routers"),
        ("bag", {"planes": 10**12, "long_haul": {"pattern": "spread"}}, "routers"),
    ],
)
def test_too_large_a_fabric_is_refused_before_it_is_built(kind, keys, message):
    with pytest.raises(InputError, match=message):
        load_cabling("leaf-spine", [f"fabric={json.dumps({'kind': kind, **keys})}"])
