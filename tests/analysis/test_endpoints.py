"""Who must reach whom where a lab declares nothing."""

import pytest

from fabriclab.analysis.endpoints import endpoints, endpoints_at
from fabriclab.model.expectation import Reach
from fabriclab.model.recording import Problem
from tests.bgp_builders import BgpNet

RACK_A, RACK_B = ["10.1.0.1/32", "10.1.0.0/24"], ["10.2.0.1/32", "10.2.0.0/24"]


def derived(net):
    return {endpoint.name: list(endpoint.prefixes) for endpoint in endpoints(net.intent(), net.snapshot())}


def exempt(net, node, prefix, expectations=()):
    found = endpoints(net.intent(), net.snapshot(), net.conditions, expectations)
    (endpoint,) = (each for each in found if each.name == node)
    return set(endpoint.exempt[endpoint.prefixes.index(prefix)])


def routers():
    net = BgpNet("a b").address("a", "lo", "10.1.0.1/24").address("b", "lo", "10.2.0.1/32")
    return net.address("a", "b", "172.16.0.0/31").address("b", "a", "172.16.0.1/31")


def fabric(*further, spine_asn=65100):
    """leafN originates 10.N.0.0/24 and 10.255.0.N, and spineN 10.255.1.N."""
    net = BgpNet(*(f"leaf{n} spine{m}" for n in (1, 2, 3) for m in (1, 2)), *further)
    for n in (1, 2, 3):
        net.address(f"leaf{n}", "lo", f"10.255.0.{n}/32").interface(f"leaf{n}", "rack", kind="dummy")
        net.address(f"leaf{n}", "rack", f"10.{n}.0.1/24")
        net.configure(f"leaf{n}", f"network 10.{n}.0.0/24", f"network 10.255.0.{n}/32")
    for m in (1, 2):
        net.address(f"spine{m}", "lo", f"10.255.1.{m}/32")
        net.state(f"spine{m}", config=f"router bgp {spine_asn}\nnetwork 10.255.1.{m}/32\n")
    return net


def without(net, node, line):
    assert line in net.routers[node].config
    return net.state(node, config=net.routers[node].config.replace(f"{line}\n", ""))


def test_declared_endpoints_win():
    assert derived(routers().endpoint("a", "10.9.0.0/16", name="rack")) == {"rack": ["10.9.0.0/16"]}


def test_hosts_count_beside_routers_without_their_management_and_link_local_addresses():
    net = BgpNet("host1 a", "host2 a").address("a", "lo", "10.9.0.1/32").configure("a", "network 10.9.0.1/32")
    net.address("host1", "a", "10.1.0.10/24").address("host1", "a", "fd00:1::10/64")
    net.address("host2", "a", "10.2.0.10/24").interface("host1", "eth0", addresses=("172.20.20.2/24",))
    assert derived(net) == {
        "host1": ["10.1.0.10/32", "fd00:1::10/128"],
        "host2": ["10.2.0.10/32"],
        "a": ["10.9.0.1/32"],
    }


def test_a_host_whose_exec_line_failed_keeps_the_address_that_it_was_meant_to_have():
    net = BgpNet("host1 a", "host2 a").address("host1", "a", "10.1.0.10/24")
    net.problems["host2"] = (Problem("failed-exec", "host2", "no device", "ip addr add 10.2.0.10/24 dev eht1"),)
    assert derived(net) == {"host1": ["10.1.0.10/32"], "host2": ["10.2.0.10/32"]}


def test_routers_count_by_what_they_originate_and_never_by_what_they_learn():
    net = routers().configure("a", "network 10.1.0.0 mask 255.255.255.0").learn("b", "10.1.0.0/24", {"a": None})
    assert derived(net) == {"a": RACK_A}


def test_a_router_whose_bgpd_is_off_stays_in_the_intent():
    net = routers().configure("a", "network 10.1.0.0/24").configure("b", "redistribute connected route-map X")
    assert derived(net.stop_bgpd("b")) == {"a": RACK_A, "b": ["10.2.0.1/32"]}


def test_redistribution_leaves_out_transit_links_and_what_its_route_map_refuses():
    net = routers().address("b", "lo", "10.3.0.1/32").path("b", "10.2.0.1/32")
    net.configure("a", "redistribute connected").configure("b", "redistribute connected route-map X")
    assert derived(net) == {"a": RACK_A, "b": ["10.2.0.1/32"]}


def test_an_address_that_never_reached_the_kernel_is_still_meant():
    net = BgpNet("a b").configure("a", "network 10.1.0.0/24", "interface eht3", "ip address 10.1.0.1/24")
    assert derived(net) == {"a": RACK_A}


def test_what_only_an_igp_carries_is_meant_for_its_own_domain():
    net = routers().configure("a", "router ospf", "network 10.0.0.0/8 area 0")
    net.configure("b", "interface lo", "ip router isis core")
    assert (exempt(net, "a", "10.1.0.0/24"), exempt(net, "b", "10.2.0.1/32")) == ({"b"}, {"a"})
    net.state("b", config="router isis core\ninterface lo\nip router isis core", bgp=None)
    assert (exempt(net, "a", "10.1.0.0/24"), exempt(net, "b", "10.2.0.1/32")) == (set(), set())


def test_a_prefix_that_only_a_discard_route_holds_is_originated_too():
    net = routers().configure("a", "network 10.8.0.0/16", "ip route 10.8.0.0/16 Null0")
    assert derived(net) == {"a": ["10.8.0.0/16"]}


def test_a_summary_of_other_routers_addresses_is_no_endpoint():
    net = fabric().configure("spine1", "network 10.0.0.0/8", "ip route 10.0.0.0/8 Null0")
    assert derived(net)["spine1"] == ["10.255.1.1/32"]


@pytest.mark.parametrize("line", ["network 10.2.0.0/24", "network 10.255.0.2/32"])
def test_what_a_router_forgot_to_originate_stays_while_its_peers_originate_theirs(line):
    assert derived(without(fabric(), "leaf2", line)) == derived(fabric())


@pytest.mark.parametrize(("own", "meant"), [(None, True), ("10.255.1.1/32", True), ("10.255.9.9/32", False)])
def test_a_router_id_is_meant_to_be_a_loopback_where_the_peers_have_one_and_the_router_has_none_of_its_own(own, meant):
    net = fabric().interface("spine2", "lo", addresses=(own,) if own else ())
    for m in (1, 2):
        net.state(f"spine{m}", config=f"router bgp 65100\nbgp router-id 10.255.1.{m}\nredistribute connected\n")
    assert ("10.255.1.2/32" in derived(net)["spine2"]) == meant


def test_a_rack_that_is_only_a_static_route_stays_too_and_a_discarded_bogon_does_not():
    net = fabric()
    for n in (1, 2, 3):
        net.configure(f"leaf{n}", f"network 10.9.{n}.0/24", f"ip route 10.9.{n}.0/24 Null0")
        net.configure(f"leaf{n}", "ip route 192.168.0.0/16 Null0")
    found = derived(without(net, "leaf2", "network 10.9.2.0/24"))["leaf2"]
    assert ("10.9.2.0/24" in found, "192.168.0.0/16" in found) == (True, False)


def test_what_no_peer_originates_is_left_out():
    net = fabric()
    for n in (1, 2, 3):
        without(net, f"leaf{n}", f"network 10.255.0.{n}/32")
    assert derived(net)["leaf2"] == RACK_B


@pytest.mark.parametrize(("own", "is_rack"), [("192.0.2.1/30", False), ("192.0.2.1/24", True)])
def test_the_ipv6_subnet_of_a_link_to_an_outside_router_is_no_rack(own, is_rack):
    net = fabric().interface("leaf2", "wan", kind="dummy").address("leaf2", "wan", own)
    net.address("leaf2", "wan", "2001:db8::1/64").configure("leaf2", "neighbor 192.0.2.2 remote-as 64500")
    net.configure("leaf2", "address-family ipv6 unicast", "redistribute connected")
    assert ("2001:db8::/64" in derived(net)["leaf2"]) == is_rack


def managed():
    routers = ["leaf1", "leaf2", "leaf3", "spine1", "spine2"]
    net = fabric(*(f"{name} bridge" for name in (*routers, "host")))
    for number, name in enumerate((*routers, "host"), 1):
        net.address(name, "bridge", f"172.31.0.{number}/24")
    return net


def test_a_management_network_is_left_out_and_makes_no_neighbours():
    assert derived(managed()) == derived(fabric())
    assert exempt(managed(), "spine1", "10.255.1.1/32") == {"spine2"}


@pytest.mark.parametrize("line", ["neighbor 172.31.0.2 remote-as 65004", "network 172.31.0.0/24"])
def test_a_segment_that_routing_uses_is_no_management_network(line):
    assert derived(managed().configure("leaf1", line))["host"] == ["172.31.0.6/32"]


@pytest.mark.parametrize(("routes", "meant"), [("", False), ("ip route 10.255.0.0/24 172.16.0.1", True)])
def test_with_static_routes_alone_a_loopback_counts_if_a_route_names_it(routes, meant):
    net = routers().address("b", "lo", "10.255.0.2/32").router("a", routes).router("b")
    assert ("10.255.0.2/32" in derived(net).get("b", ())) == meant


def test_a_host_need_not_reach_absent_servers_on_its_own_link():
    net = fabric("host leaf1").address("host", "leaf1", "10.9.0.10/24").address("leaf1", "host", "10.9.0.1/28")
    assert exempt(net.configure("leaf1", "network 10.9.0.0/28"), "leaf1", "10.9.0.0/28") == {"host"}


def test_spines_need_not_reach_each_other():
    for net in fabric(), fabric().state("spine2", config="router bgp 65101\nnetwork 10.255.1.2/32\n"):
        assert exempt(net, "spine1", "10.255.1.1/32") == {"spine2"}
        assert exempt(net, "leaf1", "10.1.0.0/24") == set()


def test_a_leaf_that_lost_its_link_to_a_spine_need_not_reach_that_spine():
    assert exempt(fabric().cut("leaf1:spine1"), "spine1", "10.255.1.1/32") == {"spine2", "leaf1"}


def test_leaves_that_share_an_asn_by_mistake_must_still_reach_each_other():
    net = fabric()
    net.state("leaf2", config=net.routers["leaf2"].config.replace("65004", "65001"))
    assert net.routers["leaf2"].config.startswith(net.routers["leaf1"].config.splitlines()[0])
    assert exempt(net, "leaf1", "10.1.0.0/24") == set()


def test_routed_servers_whose_leaves_filter_need_not_reach_the_switches():
    servers = {"server1": (1, 2), "server2": (1, 2), "server3": (3, 4), "server4": (3, 4)}
    uplinks = [f"leaf{n} spine{m}" for n in range(1, 5) for m in (1, 2)]
    net = BgpNet(*uplinks, *(f"{name} leaf{n}" for name, leaves in servers.items() for n in leaves))
    for number, name in enumerate(net.fabric.nodes, 1):
        net.address(name, "lo", f"10.255.0.{number}/32").configure(name, "redistribute connected")
    for name, leaves in servers.items():
        for n in leaves:
            net.configure(f"leaf{n}", f"neighbor {name} route-map DOWN out")
    assert servers.keys() <= exempt(net, "spine1", *derived(net)["spine1"])
    assert not servers.keys() & exempt(net, "server1", *derived(net)["server1"])


def test_a_provider_need_reach_the_racks_and_not_the_loopbacks():
    net = fabric("border spine1", "border spine2", "border provider").address("provider", "lo", "198.51.100.1/32")
    net.configure("provider", "network 198.51.100.1/32", "neighbor border default-originate")
    assert "provider" in exempt(net, "leaf1", "10.255.0.1/32")
    assert "provider" not in exempt(net, "leaf1", "10.1.0.0/24")


def test_what_is_expected_to_be_unreachable_need_not_be_reached():
    assert exempt(fabric(), "leaf1", "10.1.0.0/24", [Reach("leaf2", "leaf1", reachable=False)]) == {"leaf2"}


def later(before, after, grow=True):
    found = endpoints_at(before.intent(), before.snapshot(), after.snapshot(), (), grow)
    return {endpoint.name: set(endpoint.prefixes) for endpoint in found}


def test_a_prefix_that_a_new_config_adds_joins_unless_its_rollout_is_under_way():
    added = fabric().configure("leaf1", "network 10.9.0.0/24", "ip route 10.9.0.0/24 Null0")
    assert "10.9.0.0/24" in later(fabric(), added)["leaf1"]
    assert later(fabric(), added, grow=False) == later(fabric(), fabric())


def test_a_prefix_leaves_with_its_route_and_not_with_its_network_line():
    def before():
        return fabric().configure("leaf1", "network 10.9.0.0/24", "ip route 10.9.0.0/24 Null0")

    unadvertised = without(before(), "leaf1", "network 10.9.0.0/24")
    assert "10.9.0.0/24" in later(before(), unadvertised)["leaf1"]
    assert "10.9.0.0/24" not in later(before(), fabric())["leaf1"]


def test_an_address_that_a_host_gains_joins_and_one_that_it_loses_stays():
    before, after = (fabric("host1 leaf1").address("host1", "leaf1", f"10.1.0.{n}/24") for n in (10, 11))
    assert later(before, after)["host1"] == {"10.1.0.10/32", "10.1.0.11/32"}
