from dataclasses import replace

import pytest

from fabriclab.analysis.forwarding.flow import DELIVERED
from fabriclab.model.kernel import HopGroup, NextHop
from fabriclab.model.layer2 import BridgeEntry, BridgePort, NeighborEntry
from tests.builders import Story
from tests.overlay_builders import VRF_RULES, bonded, stretched, two_tenants, underlay, vtep

GATEWAY_MAC = "00:00:5e:00:01:01"


def trace(net, node, address, **options):
    return net.context().forwarding.trace(node, address, **options)


def losses(net, node, address):
    return {(each.outcome, each.node): round(each.share, 6) for each in trace(net, node, address).reasons}


def test_a_tunnel_spreads_over_the_underlay():
    found = trace(stretched(), "host1", "10.9.0.2")
    assert found.delivered == 1
    assert found.nodes == {"host1": 1, "leaf1": 1, "spine1": 0.5, "spine2": 0.5, "leaf2": 1, "host2": 1}
    assert found.links["leaf1:spine2"] == found.links["spine2:leaf2"] == 0.5
    assert [(path.nodes, path.tunnels) for path in found.paths] == [
        (("host1", "leaf1", spine, "leaf2", "host2"), ((1, 3, 10),)) for spine in ("spine1", "spine2")
    ]
    assert [(each.source, each.destination, each.vni, each.share) for each in found.tunnels] == [
        ("leaf1", "leaf2", 10, 1)
    ]


@pytest.mark.parametrize("spines", [["spine2"], ["spine1", "spine2"]])
def test_a_hole_in_the_underlay_loses_its_share(spines):
    net = stretched()
    for spine in spines:
        net.route(spine, "10.0.0.2/32", type="blackhole")
    found = trace(net, "host1", "10.9.0.2")
    assert found.dropped == dict.fromkeys(spines, 0.5)
    assert "in the tunnel to 10.0.0.2" in found.reasons[0].text
    assert found.nodes.get("leaf2", 0) == found.delivered == 1 - len(spines) / 2


@pytest.mark.parametrize(
    ("mistake", "outcome", "node", "words"),
    [
        (lambda net: net.retune("leaf2", "vni10", vni=11), "tunnel-drop", "leaf2", "no VXLAN device for VNI 10"),
        (lambda net: net.retune("leaf2", "vni10", port=8472), "tunnel-drop", "leaf2", "UDP port 4789"),
        (lambda net: net.retune("leaf1", "vni10", local="10.0.0.9"), "tunnel-drop", "leaf1", "not an address of"),
        (lambda net: net.kernel("leaf1", vxlan_fdb=()), "tunnel-drop", "leaf1", "no remote VTEP"),
        (lambda net: net.kernel("leaf2", vxlan_fdb=()), "tunnel-drop", "leaf2", "no remote VTEP"),
        (lambda net: net.interface("leaf2", "vni10", up=False), "link-down", "host1", "leaf2:vni10 is down"),
        (lambda net: net.interface("leaf2", "vni10", master=None), "no-neighbor", "host1", "no neighbour"),
        (lambda net: net.interface("leaf2", "vni10", vxlan=None), "unknown", "host1", "is a vxlan interface"),
    ],
)
def test_mistakes_in_a_stretched_subnet(mistake, outcome, node, words):
    (reason,) = trace(mistake(stretched()), "host1", "10.9.0.2").reasons
    assert (reason.outcome, reason.node, reason.share) == (outcome, node, 1)
    assert words in reason.text


def test_a_broken_tunnel_to_a_third_leaf_harms_nobody():
    net = stretched(3).kernel("leaf1", vxlan_fdb=()).flood("leaf1", "vni10", "leaf3", "leaf2")
    assert trace(net.unroute("leaf1", "10.0.0.3/32"), "host1", "10.9.0.2").delivered == 1


def test_an_evpn_entry_beats_flooding():
    net = stretched(3).l2vni(10, leaf3="")
    net.flood("leaf1", "vni10", "leaf3", mac=net.mac("host2", "leaf2"))
    assert trace(net, "host1", "10.9.0.2").delivered == 0


def test_tenants_with_the_same_addresses_stay_apart():
    net = two_tenants()
    for name in ("red", "blue"):
        found = trace(net, f"host-{name}1", "10.1.2.10")
        assert (found.delivered, found.paths[0].nodes[-1]) == (1, f"host-{name}2")
    assert (net.context().reachability.pairs, net.context().reachability.undelivered) == (4, ())


def test_arriving_in_another_tenant_is_not_delivery():
    net = two_tenants().retune("leaf2", "vni100", vni=200).retune("leaf2", "vni200", vni=100)
    net.mac("leaf2", "br200", net.mac("leaf2", "br100"))
    assert losses(net, "host-red1", "10.1.2.10") == {("misdelivered", "host-blue2"): 1}


@pytest.mark.parametrize("interface", ["red", "host-red2"])
def test_a_route_leaks_through_a_vrf_or_its_port(interface):
    net = two_tenants("10.2")
    assert losses(net, "host-blue2", "10.1.2.10") == {("no-route", "leaf2"): 1}
    net.route("leaf2", "10.1.2.0/24", f"{interface}@", table=net.table("leaf2", "blue"))
    assert trace(net, "host-blue1", "10.1.2.10").delivered == 0
    assert trace(net, "host-blue2", "10.1.2.10").paths[0].nodes == ("host-blue2", "leaf2", "host-red2")
    assert trace(net, "host-red2", "10.2.2.10").delivered == 0


def test_vrfs_that_leak_to_each_other_loop():
    net = two_tenants("10.2")
    for vrf, other in (("red", "blue"), ("blue", "red")):
        net.route("leaf1", "10.7.0.0/16", f"{other}@", table=net.table("leaf1", vrf))
    assert trace(net, "host-red1", "10.7.0.1").looped == 1


def test_a_vrf_falls_through_to_the_main_table_unless_it_has_a_default():
    net = two_tenants()
    assert trace(net, "host-red1", "10.0.0.2").delivered == 1
    net.route("leaf1", "0.0.0.0/0", type="unreachable", table=net.table("leaf1", "red"))
    assert losses(net, "host-red1", "10.0.0.2") == {("discard-route", "leaf1"): 1}


def test_a_bond_spreads_over_its_active_members():
    net = bonded()
    assert trace(net, "host1", "10.2.0.10").links == {"host1:a": 0.5, "host1:b": 0.5, "leaf1:host2": 1}
    assert losses(net.cut("host1:a"), "host2", "10.1.0.10") == {("link-down", "leaf1"): 0.5}
    net.interface("leaf1", "a", bond_active=False).interface("host1", "a", bond_active=False)
    assert trace(net, "host2", "10.1.0.10").links == {"host2:leaf1": 1, "leaf1:b": 1}


def test_a_wrong_tag_is_dropped_both_ways():
    assert losses(bonded(20), "host1", "10.2.0.10") == {("vlan-drop", "leaf1"): 1}
    assert losses(bonded(20), "host2", "10.1.0.10") == {("vlan-drop", "host1"): 1}


def test_a_vlan_that_works_one_way_answers_no_arp():
    net = bonded().carry("leaf1", "bond0", access=10)
    assert losses(net, "host1", "10.2.0.10") == {("no-neighbor", "host1"): 1}


def one_device():
    net = underlay(2, 2, "leaf1 host1", "leaf2 host2")
    for number, vlan, other in ((1, 10, "leaf2"), (2, 20, "leaf1")):
        leaf, host = f"leaf{number}", f"host{number}"
        net.bridge(leaf, "br", host, vlan_aware=True).vxlan(leaf, "vx", 0, "br").carry(leaf, host, access=vlan)
        net.carry(leaf, "vx", vlan, vnis=[(vlan, 1000)]).flood(leaf, "vx", other, vni=1000)
        net.host(host, leaf, f"10.9.0.{number}/24", False)
    return net


def test_one_device_maps_vlans_to_vnis():
    assert trace(one_device(), "host1", "10.9.0.2").delivered == 1
    for net in (one_device().carry("leaf2", "vx", 20), one_device().retune("leaf2", "vx", accepted=(7,))):
        assert losses(net, "host1", "10.9.0.2") == {("tunnel-drop", "leaf2"): 1}


def test_an_untagged_vlan_is_not_mapped_to_its_vni():
    net = one_device().carry("leaf1", "vx", access=10, vnis=[(10, 1000)])
    assert losses(net, "host1", "10.9.0.2") == {("tunnel-drop", "leaf1"): 1}


def test_a_route_may_choose_the_tunnel():
    net = two_tenants().vxlan("leaf1", "vx", 0)
    net.entries("leaf1", "evpn_neighbors", NeighborEntry("vx", "10.0.0.2", net.mac("leaf2", "br100")))
    hop = NextHop("vx", "10.0.0.2", vni=100, vtep="10.0.0.2")
    net.put("leaf1", "10.1.2.0/25", HopGroup((hop,)), net.table("leaf1", "red"))
    assert trace(net.interface("leaf1", "vni100", up=False), "host-red1", "10.1.2.10").delivered == 1


def multihomed():
    net = underlay(3, 2, "host1 leaf1", "host1 leaf2", "host3 leaf3", "host4 leaf1", "host5 leaf2")
    net.bond("host1", "bond0", "leaf1", "leaf2").bond("leaf1", "bond0", "host1").bond("leaf2", "bond0", "host1")
    net.l2vni(10, leaf1="bond0", leaf2="bond0", leaf3="host3")
    return net.host("host1", "bond0", "10.9.0.11/24").host("host3", "leaf3", "10.9.0.13/24")


@pytest.mark.parametrize("learned", [False, True])
def test_a_multihomed_host_is_reached_through_both_leaves(learned):
    net = multihomed()
    if learned:
        net.flood("leaf3", "vni10", "leaf1", "leaf2", mac=net.mac("host1", "bond0"))
    found = trace(net, "host3", "10.9.0.11")
    assert (found.delivered, found.nodes["leaf1"], found.nodes["leaf2"]) == (1, 0.5, 0.5)
    net.cut("leaf1:host1").interface("leaf1", "bond0", carrier=False).interface("host1", "leaf1", bond_active=False)
    assert trace(net, "host3", "10.9.0.11").delivered == (0.5 if learned else 1)


def test_the_nearest_anycast_gateway_routes():
    net = multihomed()
    for leaf, host in (("leaf1", "host4"), ("leaf2", "host5")):
        net.macvlan(leaf, "gateway", "br10", GATEWAY_MAC).address(leaf, "gateway", "10.9.0.1/24")
        net.entries(leaf, "bridge_fdb", BridgeEntry("br10", 0, GATEWAY_MAC, "")).attach(host, leaf, "10.4.0.10/24")
        net.kernel(leaf, sysctls={"ipv4/conf/br10/arp_ignore": "1"})
    found = trace(net, "host1", "10.4.0.10")
    assert (found.nodes["host4"], found.nodes["host5"], found.tunnels) == (0.5, 0.5, ())


def test_a_gateway_that_shares_its_mac_hears_no_answer_from_a_far_host():
    net = underlay(2, 2, "leaf1 host1", "leaf2 host2").l2vni(10, leaf1="", leaf2="host2")
    net.attach("host1", "leaf1", "10.1.0.10/24").host("host2", "leaf2", "10.9.0.2/24")
    for leaf in ("leaf1", "leaf2"):
        net.address(leaf, "br10", "10.9.0.1/24").mac(leaf, "br10", GATEWAY_MAC)
    assert "same MAC" in trace(net, "host1", "10.9.0.2").reasons[0].text
    net.entries("leaf1", "evpn_neighbors", NeighborEntry("br10", "10.9.0.2", net.mac("host2", "leaf2")))
    assert trace(net, "host1", "10.9.0.2").delivered == 1


def three_leaves():
    net = underlay(3, 2, *(f"leaf{number} host{number}" for number in (1, 2, 3)))
    net.l3vni("red", 100, **{f"leaf{number}": f"10.1.{number}.0/24" for number in (1, 2, 3)})
    for number in (1, 2, 3):
        net.attach(f"host{number}", f"leaf{number}", f"10.1.{number}.10/24", "red")
    return net


@pytest.mark.parametrize("leaf", ["leaf1", "leaf2", "leaf3"])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda net, leaf: net.retune(leaf, "vni100", vni=101),
        lambda net, leaf: net.retune(leaf, "vni100", port=8472),
        lambda net, leaf: net.retune(leaf, "vni100", local="10.0.0.9"),
        lambda net, leaf: net.kernel(leaf, vxlan_fdb=net.kernel_fields[leaf]["vxlan_fdb"][:1]),
        lambda net, leaf: net.mac(leaf, "vni100", net.mac("leaf1" if leaf == "leaf2" else "leaf2", "br100")),
        lambda net, leaf: net.route("spine1", f"10.0.0.{leaf[-1]}/32", type="blackhole"),
        lambda net, leaf: net.cut(f"{leaf}:spine1"),
        lambda net, leaf: net.interface(leaf, "br100", master=None),
    ],
)
def test_the_proof_shares_no_outcome_between_routes_that_differ(leaf, mistake):
    mistake(net := three_leaves(), leaf)
    context = net.context()
    proved = {
        (source.name, each.owners[0].name): pytest.approx(shares.get(DELIVERED, 0))
        for each in context.reachability.undelivered
        for source, shares in each.by_source.items()
    }
    pairs = [(f"host{near}", far) for near in (1, 2, 3) for far in (1, 2, 3) if near != far]
    traced = {(near, f"host{far}"): trace(net, near, f"10.1.{far}.10").delivered for near, far in pairs}
    assert proved and proved == {pair: share for pair, share in traced.items() if share < 1}


@pytest.mark.parametrize(
    ("sysctls", "delivered"),
    [
        ({}, 1),
        ({"br10/forwarding": "0"}, 0.5),
        ({"br10/forwarding": "0", "br10/arp_ignore": "1"}, 1),
        ({"all/rp_filter": "1"}, 1),
        ({"all/rp_filter": "1", "br10/arp_ignore": "1"}, 0),
    ],
)
def test_an_svi_answers_arp_for_its_macvlan(sysctls, delivered):
    net = underlay(2, 2, "leaf1 host1", "leaf1 host2").l2vni(10, leaf1="host1", leaf2="")
    net.macvlan("leaf1", "gateway", "br10", GATEWAY_MAC).address("leaf1", "gateway", "10.9.0.1/24")
    net.address("leaf1", "br10", "10.9.0.2/24").kernel(
        "leaf1", sysctls={f"ipv4/conf/{k}": v for k, v in sysctls.items()}
    )
    net.host("host1", "leaf1", "10.9.0.11/24").attach("host2", "leaf1", "10.2.0.10/24")
    assert trace(net, "host1", "10.2.0.10").delivered == delivered


@pytest.mark.parametrize(("priority", "delivered"), [(0, 1), (32765, 0)])
def test_a_port_in_a_vrf_answers_for_the_default_vrf_if_the_local_rule_is_first(priority, delivered):
    net = two_tenants().address("leaf1", "lo", "10.1.1.254/32").route("host-red1", "0.0.0.0/0", "leaf1@10.1.1.254")
    net.kernel("leaf1", rules=tuple(replace(each, priority=each.priority or priority) for each in VRF_RULES))
    assert trace(net, "host-red1", "10.1.2.10").delivered == delivered


def test_a_vrf_that_is_down_does_not_count_as_isolating():
    assert losses(two_tenants().interface("leaf1", "red", up=False), "host-red1", "10.1.2.10") == {
        ("unknown", "leaf1"): 1
    }


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (lambda net: net, "delivered"),
        (lambda net: net.kernel("leaf2", vxlan_fdb=()), "delivered"),
        (lambda net: net.retune("leaf1", "vni10", local=""), "delivered"),
        (lambda net: net.retune("leaf2", "vni10", local=""), "delivered"),
        (lambda net: net.address("leaf1", "lo", "10.7.0.1/32").retune("leaf1", "vni10", local="10.7.0.1"), "no-route"),
        (lambda net: net.address("leaf2", "lo", "10.7.0.2/32").retune("leaf2", "vni10", local="10.7.0.2"), "no-route"),
        (lambda net: net.address("leaf2", "spine1", "10.7.0.2/31").retune("leaf2", "vni10", local=""), "unknown"),
    ],
)
def test_a_device_that_learns_sends_to_the_address_that_it_heard(change, outcome):
    net = stretched().retune("leaf1", "vni10", learning=True).retune("leaf2", "vni10", learning=True)
    assert {path.outcome for path in trace(change(net), "host1", "10.9.0.2").paths} == {outcome}


def test_answers_that_a_bond_may_hash_into_a_wrong_vni_are_lost():
    net = multihomed().flood("leaf3", "vni10", "leaf1", mac=multihomed().mac("host1", "bond0"))
    net.mac("host1", "bond0")
    assert losses(net.kernel("leaf2", vxlan_fdb=()), "host3", "10.9.0.11") == {("tunnel-drop", "leaf2"): 0.5}


@pytest.mark.parametrize(
    ("suppresses", "floods", "stale", "delivered"),
    [(True, False, False, 1), (False, False, False, 0), (True, True, True, 0), (False, True, True, 1)],
)
def test_a_bridge_that_suppresses_arp_answers_from_its_own_table(suppresses, floods, stale, delivered):
    net = stretched().interface("leaf1", "vni10", bridging=BridgePort(suppresses=suppresses))
    if not floods:
        net.kernel("leaf1", vxlan_fdb=())
    mac = "02:00:00:00:00:99" if stale else net.mac("host2", "leaf2")
    net.flood("leaf1", "vni10", "leaf2", mac=mac).entries("leaf1", "bridge_fdb", BridgeEntry("br10", 0, mac, "vni10"))
    net.entries("leaf1", "evpn_neighbors", NeighborEntry("br10", "10.9.0.2", mac))
    assert trace(net, "host1", "10.9.0.2").delivered == delivered


def test_a_vtep_drops_a_tunnel_from_an_address_that_it_has_itself():
    net = two_tenants().address("leaf2", "lo", "10.0.0.1/32")
    assert losses(net, "host-red1", "10.1.2.10") == {("tunnel-drop", "leaf2"): 1}


def test_requests_that_a_bond_may_hash_to_a_leaf_that_does_not_flood_are_lost():
    net = multihomed().kernel("leaf2", vxlan_fdb=())
    net.flood("leaf2", "vni10", "leaf3", mac=net.mac("host3", "leaf3"))
    assert losses(net, "host1", "10.9.0.13") == {("no-neighbor", "host1"): 0.5}


@pytest.mark.parametrize(("near", "priority", "delivered"), [("blue", 0, 1), (None, 0, 0), (None, 32765, 1)])
def test_a_veth_pair_joins_two_vrfs_unless_the_askers_address_is_local_in_both(near, priority, delivered):
    net = two_tenants("10.2").interface("leaf2", "near", parent="far", master=near)
    net.interface("leaf2", "far", parent="near", master="red")
    net.address("leaf2", "near", "10.99.0.1/30").address("leaf2", "far", "10.99.0.2/30")
    net.route("leaf2", "10.1.2.0/24", "near@10.99.0.2", table=net.table("leaf2", near))
    net.kernel("leaf2", rules=tuple(replace(each, priority=each.priority or priority) for each in VRF_RULES))
    assert trace(net, "host-blue2", "10.1.2.10").delivered == delivered


def test_the_timeline_sees_a_change_to_nothing_but_the_route_of_a_tunnel():
    story = Story(net := stretched())
    net.unroute("spine1", "10.0.0.2/32")
    story.at(0)
    net.route("spine1", "10.0.0.2/32", "leaf2")
    (loss,) = story.at(40).context().timeline.losses
    assert (loss.sources, loss.share, loss.end_ms) == (("host1",), 0.5, 40)


@pytest.mark.parametrize(("suppresses", "delivered"), [(False, 1), (True, 0)])
def test_a_bridge_that_suppresses_arp_lets_no_far_gateway_stand_in_for_its_own(suppresses, delivered):
    net = underlay(2, 2, "leaf1 host1", "leaf2 host2").l2vni(10, leaf1="host1", leaf2="")
    net.host("host1", "leaf1", "10.9.0.11/24").attach("host2", "leaf2", "10.2.0.10/24")
    net.address("leaf2", "br10", "10.9.0.1/24").macvlan("leaf1", "gateway", "br10", GATEWAY_MAC)
    net.interface("leaf1", "gateway", up=False, addresses=("10.9.0.1/24",))
    net.kernel("leaf1", sysctls={"ipv4/conf/all/arp_ignore": "1"})
    net.interface("leaf1", "vni10", bridging=BridgePort(suppresses=suppresses))
    assert trace(net, "host1", "10.2.0.10").delivered == delivered


def test_a_vxlan_device_with_an_address_of_its_own_reaches_each_port_of_a_far_bridge():
    net = underlay(2, 2, "leaf2 host1", "leaf2 host2").l2vni(10, leaf1="", leaf2="host1 host2")
    net.interface("leaf1", "vni10", master=None).address("leaf1", "vni10", "10.9.0.1/24")
    assert trace(net.host("host1", "leaf2", "10.9.0.11/24"), "leaf1", "10.9.0.11").delivered == 1


def test_a_device_that_learns_hears_the_one_holder_of_an_anycast_vtep_that_has_the_host():
    net = stretched(3).l2vni(10, leaf3="").retune("leaf1", "vni10", learning=True)
    net.address("leaf3", "lo", "10.0.0.2/32").route("spine1", "10.0.0.2/32", "leaf3")
    assert trace(net, "host1", "10.9.0.2").delivered == 0.5


def two_pairs():
    """Leaves 1 and 2 are one VTEP, and so are 3 and 4. The underlay leads to 1 and 3, and the hosts are on 2 and 4."""
    net = underlay(4, 1, "leaf1 leaf2", "leaf3 leaf4", "leaf2 host1", "leaf4 host2")
    for first, second, host, far in (("leaf1", "leaf2", "host1", "leaf3"), ("leaf3", "leaf4", "host2", "leaf1")):
        net.address(second, "lo", f"{vtep(first)}/32")
        for leaf, ports in ((first, [second]), (second, [first, host])):
            net.bridge(leaf, "br", *ports).vxlan(leaf, "vni", 10, "br", local=vtep(first)).flood(leaf, "vni", far)
            net.kernel(leaf, split_horizon=((ports[0], "vni"),))
    return net.host("host1", "leaf2", "10.9.0.1/24", False).host("host2", "leaf4", "10.9.0.2/24", False)


def test_a_split_horizon_stops_frames_in_one_direction():
    found = trace(two_pairs(), "host1", "10.9.0.2")
    assert (found.delivered, found.links["leaf3:leaf4"]) == (1, 1)
    net = two_pairs().kernel("leaf4", split_horizon=())
    assert losses(net, "host1", "10.9.0.2") == {("unknown", "host1"): 1}


@pytest.mark.parametrize(("accepts", "delivered"), [("0", 0), ("1", 1)])
def test_a_vtep_takes_a_tunnel_from_its_own_address_only_with_accept_local(accepts, delivered):
    net = two_tenants().address("leaf2", "lo", "10.0.0.1/32")
    net.kernel("leaf2", sysctls={"ipv4/conf/all/accept_local": accepts})
    assert trace(net, "host-red1", "10.1.2.10").delivered == delivered


def below_pairs(*bonds, quiet=()):
    """The switch leaf9 has a bond to each of these pairs of leaves, and leaf8 below it. Each pair has its own VNI."""
    net = underlay(
        4, 1, *(f"leaf9 {leaf}" for pair in bonds for leaf in pair), "leaf9 leaf8", "leaf8 host1", "leaf1 host2"
    )
    net.bridge("leaf8", "br", "leaf9", "host1").bridge("leaf9", "br", "leaf8")
    for vni, pair in enumerate(bonds, 10):
        net.bond("leaf9", f"up{vni}", *pair).enslave("leaf9", "br", f"up{vni}")
        net.l2vni(vni, **dict.fromkeys(pair, "leaf9"))
    for node, name in quiet:
        net.interface(node, name, bridging=BridgePort(ignores_echoes=True))
    net.enslave("leaf1", "br10", "host2")
    return net.host("host1", "leaf8", "10.9.0.1/24", False).host("host2", "leaf1", "10.9.0.2/24", False)


QUIET = ("leaf9", "up10"), ("leaf8", "leaf9")


@pytest.mark.parametrize(
    ("net", "is_ring"),
    [
        (below_pairs(("leaf1", "leaf2"), quiet=QUIET), False),
        (below_pairs(("leaf1", "leaf2"), quiet=QUIET[1:]), True),
        (below_pairs(("leaf1", "leaf2"), quiet=QUIET[:1]), True),
        (below_pairs(("leaf1", "leaf2"), ("leaf3", "leaf4"), quiet=(*QUIET, ("leaf9", "up11"))), True),
    ],
    ids=["harmless", "the bond learns", "a switch below learns", "two bonds pass it to and fro"],
)
def test_the_echo_of_a_flood_is_a_ring_unless_it_ends_and_misleads_nobody(net, is_ring):
    found = trace(net, "host1", "10.9.0.2")
    assert (found.unknown, found.delivered) == ((1, 0) if is_ring else (0, 1))
