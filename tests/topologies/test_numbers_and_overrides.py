import pytest
from pydantic import ValidationError

from fabriclab.model.design import Router
from fabriclab.model.errors import SettingError
from tests.designs import design_of, neighbours


def test_numbers_can_be_read_off_a_routers_place():
    design = design_of("bag")
    assert design.routers["west-pod1-leaf2"] == Router(4210201002, "172.17.0.6", ("10.2.1.128/26", "fd00:2:1:2::/64"))
    assert design.routers["east-bag2"] == Router(4230100002, "172.19.0.2")
    assert design.gpus[2].addresses == ("10.1.1.68", "fd00:1:1:1::4")


def test_adding_a_leaf_renumbers_nothing():
    before, after = design_of("leaf-spine", leaves=3).routers, design_of("leaf-spine", leaves=4).routers
    assert before == {name: after[name] for name in before}


def test_asns_go_in_sequence_when_asked_or_when_places_outgrow_their_digits():
    assert [router.asn for router in design_of("leaf-spine", first_asn=65001).routers.values()] == [
        *range(65001, 65005)
    ]
    routers = design_of("fat-tree", pods=100, leaves=1, spines=1, cores=1).routers
    assert [router.asn for router in routers.values()] == [*range(4200000001, 4200000202)]


def test_a_small_pool_is_packed():
    design = design_of("leaf-spine", ipv4_pool="192.168.0.0/26", ipv6_pool="2001:db8::/62")
    assert design.routers["leaf2"].originates == ("192.168.0.32/28", "2001:db8:0:2::/64")


def test_an_override_is_used_everywhere():
    override = {"name": "tor", "asn": 65010, "router_id": "1.2.3.4", "prefixes": ["10.1.200.0/24"]}
    design = design_of("fat-tree", overrides={"pod1-leaf1": override})
    assert design.routers["tor"] == Router(65010, "1.2.3.4", ("10.1.200.0/24", "fd00:0:1:1::/64"))
    assert "tor" in neighbours(design, "pod1-spine1")
    assert "tor" in design.domains["pod1"]
    assert design.summaries[0].contributors == ("10.1.200.0/24", "10.1.2.0/24")
    assert (design.gpus[0].node, design.gpus[0].addresses[0]) == ("tor", "10.1.200.2")
    assert "pod1-leaf1" not in repr(design)


def test_two_nodes_may_exchange_their_values():
    overrides = {
        "leaf1": {"name": "leaf2", "asn": 4210000002, "prefixes": ["10.0.2.0/24"]},
        "leaf2": {"name": "leaf1", "asn": 4210000001, "prefixes": ["10.0.1.0/24"]},
    }
    router = design_of("leaf-spine", ip="ipv4", overrides=overrides).routers["leaf2"]
    assert router == Router(4210000002, "172.17.0.1", ("10.0.2.0/24",))


@pytest.mark.parametrize(
    ("node", "field", "value", "message"),
    [
        ("a-pod1-leaf1", "name", "a-pod1-leaf2", "two nodes would be called 'a-pod1-leaf2'"),
        ("a-pod1-leaf2", "name", "a-pod1-leaf1", "two nodes would be called 'a-pod1-leaf1'"),
        ("a-pod1-leaf1", "asn", 4210101002, "a-pod1-leaf1 and a-pod1-leaf2 would both have asn 4210101002"),
        ("a-pod1-leaf1", "router_id", "172.17.0.2", "would both have router_id 172.17.0.2"),
        ("a-pod1-leaf1", "router_id", "0.0.0.0", "cannot be 0.0.0.0"),
        ("a-pod1-leaf1", "prefixes", ["10.1.1.128/27"], "overlaps 10.1.1.128/26, the prefix of a-pod1-leaf2"),
        ("a-pod1-leaf1", "prefixes", ["10.1.9.0/26"], "must lie inside 10.1.1.0/24"),
        ("a-pod1-leaf1", "prefixes", ["10.1.1.0/29"], "too small for the 8 NICs"),
        ("a-pod1-leaf1", "prefixes", ["10.1.1.0/27", "10.1.1.32/27"], "one prefix of each IP version"),
        ("a-pod1-leaf1", "prefixes", ["fd00::/64"], "does not carry IPv6"),
        ("a-bag1", "prefixes", ["192.0.2.0/24"], "has no rack"),
        ("backbone", "prefixes", ["10.1.99.0/24"], "overlaps 10.1.0.0/16, the prefix of a"),
        ("backbone", "prefixes", ["127.1.0.0/24"], "routers do not forward"),
    ],
)
def test_an_override_that_collides_is_blamed(node, field, value, message):
    with pytest.raises(SettingError, match=message) as error:
        design_of("bag", regions=["a"], hub="a", backbone_links="1G", ip="ipv4", overrides={node: {field: value}})
    assert error.value.keys == ("overrides", node, field)


@pytest.mark.parametrize(
    ("keys", "message", "blamed"),
    [
        ({"overrides": {"laef1": {}}}, "did you mean 'leaf1'", ("overrides", "laef1")),
        ({"hardware": {"spines": {}}}, "did you mean 'spine'", ("hardware", "spines")),
        ({"ipv4_pool": "10.0.0.0/27"}, "too small for this fabric, which needs a /26", ("ipv4_pool",)),
        ({"ipv6_pool": "fd00::/64"}, "needs a /62", ("ipv6_pool",)),
        ({"ipv4_pool": "224.0.0.0/8"}, "routers do not forward", ("ipv4_pool",)),
        ({"first_asn": 65533}, "would include 65535", ("first_asn",)),
        ({"first_asn": 4294967293}, "would include 4294967295", ("first_asn",)),
    ],
)
def test_a_wrong_setting_is_blamed(keys, message, blamed):
    with pytest.raises(SettingError, match=message) as error:
        design_of("leaf-spine", **keys)
    assert error.value.keys == blamed


def test_a_pool_of_the_other_version_is_refused():
    with pytest.raises(ValidationError, match="not an IPv4 prefix"):
        design_of("leaf-spine", ipv4_pool="fd00::/16")
