from collections import Counter

import pytest

from fabriclab.analysis.frr.config import parse_config
from fabriclab.analysis.load.demands import Groups, senders
from fabriclab.labfile.load import load_cabling, load_lab
from fabriclab.model.errors import InputError
from fabriclab.model.topology import FRR_CONF


def lab_file(folder, fabric, rest=""):
    (folder / "lab.yml").write_text(f"version: 1\nname: lab\nfabric: {{{fabric}}}\n{rest}")
    return str(folder / "lab.yml")


def gpus(design):
    return Counter((gpu.tenant, gpu.node) for gpu in design.gpus)


@pytest.mark.parametrize("written", ["2", "[tenant1, tenant2]", "{tenant1: , tenant2: {racks: leaf}}"])
def test_a_number_a_list_and_a_mapping_say_the_same(tmp_path, written):
    design = load_cabling(lab_file(tmp_path, f"kind: leaf-spine, tenants: {written}"))
    assert {each.name: (each.tenant, each.vrf, each.prefixes) for each in design.endpoints if each.node == "leaf2"} == {
        "leaf2": ("", "default", ("10.0.2.0/24", "fd00:0:0:2::/64")),
        "tenant1-leaf2": ("tenant1", "tenant1", ("100.65.2.0/24", "fd01:1:0:2::/64")),
        "tenant2-leaf2": ("tenant2", "tenant2", ("100.66.2.0/24", "fd01:2:0:2::/64")),
    }


@pytest.mark.parametrize("kind", ["leaf-spine", "fat-tree", "rail", "routed-hosts", "bag", "torus"])
def test_every_family_gives_each_gpu_to_a_tenant(tmp_path, kind):
    tenants = '{a: {racks: "node1-*"}, b: {racks: "node[23]-*"}}' if kind == "torus" else "[a, b]"
    file = lab_file(tmp_path, f"kind: {kind}, tenants: {tenants}")
    design, lab = load_cabling(file), load_lab(file)
    assert lab.intent.isolated_tenants == (("*",),)
    assert {gpu.tenant for gpu in design.gpus} == {"a", "b"}
    assert len({gpu.addresses for gpu in design.gpus}) == len(design.gpus)
    assert {name for name, node in lab.topology.nodes.items() if node.exec} == {gpu.node for gpu in design.gpus}


def test_evpn_runs_between_the_routers_that_share_a_tenant_or_else_on_every_link(tmp_path):
    def configs(policy):
        fabric = "kind: leaf-spine, leaves: 3, tenants: {a: {racks: [leaf1, leaf2]}, b: {racks: [leaf2, leaf3]}}"
        nodes = load_lab(lab_file(tmp_path, fabric, policy)).topology.nodes
        return {name: parse_config(node.files[FRR_CONF].content.decode()) for name, node in nodes.items()}

    direct, relayed = configs(""), configs("policy: {evpn: relayed}")
    assert [*direct["leaf1"].neighbors.keys() - {"eth1", "eth2"}] == ["10.0.2.1"]
    assert not direct["spine1"].evpn.statements
    assert relayed["leaf1"].neighbors.keys() == {"eth1", "eth2"}
    assert all(each.evpn.find("neighbor") for each in relayed.values())


def test_tenants_take_whole_servers_and_a_rack_without_one_stays_in_the_underlay(tmp_path):
    tenants = "{a: {racks: [leaf1, leaf2]}, b: {racks: leaf2}}"
    design = load_cabling(lab_file(tmp_path, f"kind: leaf-spine, leaves: 3, servers_per_leaf: 3, tenants: {tenants}"))
    assert gpus(design) == {("a", "leaf1"): 24, ("a", "leaf2"): 16, ("b", "leaf2"): 8, ("", "leaf3"): 24}


@pytest.mark.parametrize(
    ("fabric", "rest", "message"),
    [
        ("tenants: 9", "", "9 tenants cannot share leaf1, which has 1 server with 8 NICs each"),
        ("tenants: 1001", "", "a number up to 1000"),
        ("tenants: [a, a]", "", "'a' is listed twice"),
        ("tenants: [default]", "", "another use for 'default'"),
        ("tenants: [eth1]", "", "another use for 'eth1'"),
        ("tenants: [spine]", "", "already called 'spine'"),
        ("tenants: ['a; reboot']", "", "a tenant's name is its VRF's"),
        ("tenants: [sixteen-letters-x]", "", "at most 14"),
        ("tenants: {a: {racks: spine1}}", "", "'spine1' names no rack"),
        ("tenants: {a: {ipv4_pool: 10.0.0.0/30}}", "", "too small"),
        ("tenants: {a: {ipv4_pool: 'fd00::/16'}}", "", "not an IPv4 prefix"),
        ("ip: ipv4, tenants: {a: {ipv6_pool: 'fd00::/16'}}", "", "does not carry IPv6"),
        ("ip: ipv6, tenants: 2", "", "only at an IPv4 address"),
        ("front_end: {}, tenants: {a: {racks: '*'}}", "", "no tunnel can join them"),
        ("overrides: {spine1: {name: a-leaf1}}, tenants: [a]", "", "'a-leaf1' is taken"),
        ("leaves: 257, tenants: 1", "", "more than 255 EVPN sessions; set evpn: relayed"),
        ("tenants: 2", "real: [leaf1]", "must run whole"),
        ("tenants: [a, b]", "traffic: {demands: {d: {pattern: incast, from: a-leaf1, to: b-leaf2}}}", "of one tenant"),
    ],
)
def test_it_refuses(tmp_path, fabric, rest, message):
    with pytest.raises(InputError, match=message) as refusal:
        load_lab(lab_file(tmp_path, f"kind: leaf-spine, {fabric}", rest))
    assert refusal.value.location.line == (4 if rest else 3)


@pytest.mark.parametrize(
    ("demand", "pairs"),
    [
        ("pattern: all-to-all", "a-leaf1>a-leaf2 a-leaf2>a-leaf1 b-leaf1>b-leaf2 b-leaf2>b-leaf1"),
        ("pattern: all-reduce, from: 'b-*'", "b-leaf1>b-leaf2 b-leaf2>b-leaf1"),
        ("pattern: incast, to: leaf2", "a-leaf1>a-leaf2 b-leaf1>b-leaf2"),
        ("pattern: incast, to: b-leaf2", "b-leaf1>b-leaf2"),
        ("pattern: checkpoint", "a-leaf1>a-storage1 a-leaf2>a-storage1"),
        ("matrix: m.csv", "a-leaf1>a-leaf2 b-leaf1>b-leaf2"),
    ],
)
def test_traffic_stays_inside_each_tenant(tmp_path, demand, pairs):
    (tmp_path / "m.csv").write_text("from,to,rate\nleaf1,leaf2,1G\n")
    fabric = "kind: leaf-spine, storage: {leaves: 1}, tenants: {a: , b: {racks: leaf}}"
    intent = load_lab(lab_file(tmp_path, fabric, f"traffic: {{demands: {{d: {{{demand}}}}}}}")).intent
    found = senders(intent.traffic.demands[0], Groups(intent, intent.endpoints))
    sent = {f"{each.endpoint}>{name}" for each in found for name in each.shares if name != each.endpoint}
    assert sent == set(pairs.split())
