"""Rollouts that change nodes, links and devices, on real FRR."""

from fabriclab import api
from tests.rollout_labs import FABRIC, THIRD_RACK, topology, verdicts, without
from tests.switch_labs import leaf, write_fabric


def roll_out(folder, before, after, **options):
    return api.rollout(topology(folder / "a", **before), topology(folder / "b", **after), out=folder / "out", **options)


def test_a_drained_rack_goes_and_comes_back_without_loss(tmp_path):
    before = {"cables": FABRIC + THIRD_RACK}
    roll_out(tmp_path, before, {}, drain=True, overrides={"budget.loss": "0ms"}).assert_passed()


def test_cables_move_while_devices_change(tmp_path, frr):
    cables = (*without("l2:eth2 s2:eth2", "h1:eth1 l1:eth9"), "l2:eth2 s2:eth5", "h1:eth1 l1:eth8")
    after = {"cables": cables, "run": {"s2": ["ip address add 192.0.2.1/32 dev lo"]}}
    result = roll_out(tmp_path, {}, after, frr=frr, stages=["link *"], overrides={"deadline": "40s"})
    result.assert_passed()
    assert [name for name, _ in verdicts(result)][:2] == ["move link *", "apply node s2"]


def test_a_router_with_a_stolen_prefix_fails(tmp_path):
    after = {
        "cables": FABRIC + THIRD_RACK[:1],
        "bgp": {"l3": "network 10.1.2.128/25"},
        "lines": {"l3": "ip route 10.1.2.128/25 blackhole"},
    }
    assert "hijacked-prefix" in dict(verdicts(roll_out(tmp_path, {}, after)))["apply node s1"]


def test_a_spine_that_does_not_forward_fails_once_it_gets_traffic(tmp_path):
    after = {"cables": (*FABRIC, "l1:eth3 s3:eth1", "l2:eth3 s3:eth2"), "lines": {"s3": "no ip forwarding"}}
    found = dict(verdicts(roll_out(tmp_path, {}, after, stages=["node s3", "node l*"])))
    assert found["add node s3"] == set() and "forwarding-off" in found["apply node l*"]


def test_a_host_that_loses_its_only_link_is_cut_off(tmp_path):
    after = {"cables": without("h2:eth1 l2:eth9"), "configured": FABRIC}
    (_, pulled), (_, back) = verdicts(roll_out(tmp_path, {}, after))
    assert "partition" in pulled and not back


def test_a_leaf_with_tenants_is_added(tmp_path, vrf_kernel):
    for leaves in (2, 3):
        fabric = f"{{kind: leaf-spine, leaves: {leaves}, spines: 1, servers_per_leaf: 2, tenants: [red, blue]}}"
        (tmp_path / f"{leaves}.yml").write_text(f"version: 1\nname: tenants\nfabric: {fabric}\n")
    result = api.rollout(tmp_path / "2.yml", tmp_path / "3.yml", out=tmp_path / "out")
    result.assert_passed()
    assert {*result.scenarios["rollout"][1].vrfs("leaf3")} == {"default", "blue", "red"}


RACK = """
    bridge domain br_default vlan 30
    interface swp3 bridge domain br_default access 30
    interface vlan30 ip address 10.1.30.1/24
    interface vlan30 ip vrf red
"""


def test_switches_with_a_tenant_get_a_cable_and_a_vlan(tmp_path, vrf_kernel):
    switches = {f"leaf{n}": f"{leaf(n)}interface swp1 bridge domain br_default access 10\n" for n in (1, 2)}
    cables = "from,to\nleaf1:swp51,leaf2:swp51\n"
    before = write_fabric(tmp_path / "a", cables=cables, switches=switches)
    switches = {name: text.replace("swp51", "swp51-52") + RACK * (name == "leaf1") for name, text in switches.items()}
    after = write_fabric(tmp_path / "b", cables=f"{cables}leaf1:swp52,leaf2:swp52\n", switches=switches)
    result = api.rollout(before, after, stages=["link *", "node leaf*"], out=tmp_path / "out")
    result.assert_passed()
    changed = result.scenarios["rollout"][1]
    assert changed.routes("leaf2", "10.1.30.0/24", vrf="red")
    assert {hop.interface for hop in changed.routes("leaf2", "10.0.0.1/32")[0].next_hops} == {"swp51", "swp52"}
