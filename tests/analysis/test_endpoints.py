from fabriclab.analysis.endpoints import endpoints
from fabriclab.model.recording import Problem
from tests.bgp_builders import BgpNet


def derived(net):
    return {endpoint.name: list(endpoint.prefixes) for endpoint in endpoints(net.intent(), net.snapshot())}


def routers():
    net = BgpNet("a b").address("a", "lo", "10.1.0.1/24").address("b", "lo", "10.2.0.1/32")
    return net.address("a", "b", "172.16.0.0/31").address("b", "a", "172.16.0.1/31")


def test_declared_endpoints_win():
    assert derived(routers().endpoint("a", "10.9.0.0/16", name="rack")) == {"rack": ["10.9.0.0/16"]}


def test_hosts_without_their_management_and_link_local_addresses():
    net = BgpNet("host1 a", "host2 a").address("a", "lo", "10.9.0.1/32").configure("a", "network 10.9.0.1/32")
    net.address("host1", "a", "10.1.0.10/24").address("host1", "a", "fd00:1::10/64").address(
        "host2", "a", "10.2.0.10/24"
    )
    net.interface("host1", "eth0", addresses=("172.20.20.2/24",))
    assert derived(net) == {"host1": ["10.1.0.10/32", "fd00:1::10/128"], "host2": ["10.2.0.10/32"]}


def test_a_host_whose_exec_line_failed_keeps_the_address_that_it_was_meant_to_have():
    net = BgpNet("host1 a", "host2 a").address("host1", "a", "10.1.0.10/24")
    net.problems["host2"] = (Problem("failed-exec", "host2", "no device", "ip addr add 10.2.0.10/24 dev eht1"),)
    assert derived(net) == {"host1": ["10.1.0.10/32"], "host2": ["10.2.0.10/32"]}


def test_routers_join_hosts_that_have_no_family_in_common():
    net = BgpNet("host1 a", "host2 a").address("a", "lo", "10.9.0.1/32").configure("a", "network 10.9.0.1/32")
    net.address("host1", "a", "10.1.0.10/24").address("host2", "a", "fd00:2::10/64")
    assert list(derived(net)) == ["host1", "host2", "a"]


def test_routers_count_by_what_they_originate_and_never_by_what_they_learn():
    net = routers().configure("a", "network 10.1.0.0 mask 255.255.255.0").learn("b", "10.1.0.0/24", {"a": None})
    assert derived(net) == {"a": ["10.1.0.1/32"]}


def test_a_router_whose_bgpd_is_off_stays_in_the_intent():
    net = routers().configure("a", "network 10.1.0.0/24").configure("b", "redistribute connected route-map X")
    assert derived(net.stop_bgpd("b")) == {"a": ["10.1.0.1/32"], "b": ["10.2.0.1/32"]}


def test_redistribution_leaves_out_transit_links_and_what_its_route_map_refuses():
    net = routers().address("b", "lo", "10.3.0.1/32").path("b", "10.2.0.1/32")
    net.configure("a", "redistribute connected").configure("b", "redistribute connected route-map X")
    assert derived(net) == {"a": ["10.1.0.1/32"], "b": ["10.2.0.1/32"]}


def test_an_address_that_never_reached_the_kernel_is_still_meant():
    net = BgpNet("a b").configure("a", "network 10.1.0.0/24", "interface eht3", "ip address 10.1.0.1/24")
    assert derived(net) == {"a": ["10.1.0.1/32"]}


def test_an_igp_counts_within_one_as_only():
    net = routers().configure("a", "router ospf", "network 10.0.0.0/8 area 0")
    net.configure("b", "interface lo", "ip router isis core")
    assert derived(net) == {}
    net.state("b", config="interface lo\nip router isis core", bgp=None)
    assert derived(net) == {"a": ["10.1.0.1/32"], "b": ["10.2.0.1/32"]}


def test_a_prefix_that_only_a_discard_route_holds_is_originated_too():
    net = routers().configure("a", "network 10.8.0.0/16", "network 10.7.0.0/16", "ip route 10.8.0.0/16 Null0")
    net.configure("b", "network 10.2.0.1/32", "network 10.9.0.0/16", "ip route 10.9.0.0/16 blackhole")
    assert derived(net) == {"a": ["10.8.0.1/32"], "b": ["10.2.0.1/32"]}
