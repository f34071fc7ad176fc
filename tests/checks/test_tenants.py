"""Who is in which tenant, and what is said where a mistake could take a host out of the check."""

from dataclasses import replace

import pytest

from fabriclab.checks import endpoints, forwarding, redundancy
from fabriclab.checks.extent import extent_of
from fabriclab.model.bgp import BgpPath, BgpState
from fabriclab.model.intent import Endpoint
from fabriclab.model.layer2 import NeighborEntry
from fabriclab.model.recording import Problem
from fabriclab.model.result import Omission
from fabriclab.model.scenario import Target
from fabriclab.reports.text import extent_text
from tests.bgp_builders import assert_findings
from tests.overlay_builders import bonded
from tests.tenant_builders import (
    ROUTED,
    configure,
    fabric,
    gateway,
    originate,
    routed,
    sealed,
    tenants,
    two_segments,
    two_tenants,
    unconfigure,
    via,
)

UNDERLAY = "leaf1 leaf2"
RED, BLUE = "host1 host2 leaf1@red leaf2@red", "host3 host4 leaf1@blue leaf2@blue"


def found(net, baseline=None):
    context = net.context(baseline)
    checks = endpoints.check, forwarding.check_black_holes, forwarding.check_loops
    assert not context.explanation_errors
    return sorted({f"{each.severity} {each.code}" for check in checks for each in check(context).findings})


def fails(net, baseline=None):
    return any(each.startswith("failure") for each in found(net, baseline))


def anycast(macvlan=False, vrf="red"):
    """Both subnets are on both leaves, and no leaf originates either."""
    net = two_segments()
    for leaf in (1, 2):
        for bridge, subnet in (("br10", "10.9.0"), ("br20", "10.8.0")):
            gateway(net, f"leaf{leaf}", bridge, f"{subnet}.1/24", vrf, f"{subnet}.{leaf + 1}/24" if macvlan else None)
    for number, (bridge, subnet) in enumerate([("br10", "10.9.0")] * 2 + [("br20", "10.8.0")] * 2, 1):
        mac = net.mac(f"host{number}", f"leaf{2 - number % 2}")
        entry = NeighborEntry(bridge + "v" * macvlan, f"{subnet}.1{number}", mac)
        net.entries(f"leaf{1 + number % 2}", "evpn_neighbors", entry)
    return with_gateways(net)


def with_gateways(net):
    for number, subnet in enumerate(("10.9.0", "10.9.0", "10.8.0", "10.8.0"), 1):
        via(net, f"host{number}", f"leaf{2 - number % 2}", f"{subnet}.1")
    return net


def centralised():
    net = two_segments(leaves=3).l2vni(10, leaf3="").l2vni(20, leaf3="")
    for leaf in ("leaf1", "leaf2", "leaf3"):
        others = {"leaf1", "leaf2", "leaf3"} - {leaf}
        net.flood(leaf, "vni10", *sorted(others)).flood(leaf, "vni20", *sorted(others))
    gateway(gateway(net, "leaf3", "br10", "10.9.0.1/24"), "leaf3", "br20", "10.8.0.1/24")
    return with_gateways(net)


def on_a_trunk(blue="10.2"):
    """host1 is in red by VLAN 10, and in blue by VLAN 20."""
    net = fabric("leaf1 host1", "leaf2 host2", "leaf2 host4")
    net.bridge("leaf1", "bridge", "host1", vlan_aware=True).carry("leaf1", "host1", 10, 20)
    net.carry("leaf1", "bridge", 10, 20)
    for vrf, vlan, first, host in (("red", 10, "10.1", "host2"), ("blue", 20, blue, "host4")):
        routed(net, vrf, vlan * 10, leaf1=f"{first}.1.0/24", leaf2=f"{first}.2.0/24")
        net.vlan("leaf1", f"vlan{vlan}", "bridge", vlan).vrf("leaf1", vrf, f"vlan{vlan}")
        net.address("leaf1", f"vlan{vlan}", f"{first}.1.1/24").attach(host, "leaf2", f"{first}.2.10/24", vrf)
        net.vlan("host1", f"v{vlan}", "leaf1", vlan)
        if blue == "10.1":
            net.vrf("host1", f"own{vlan}", f"v{vlan}")
        table = net.table("host1", f"own{vlan}" if blue == "10.1" else "")
        net.address("host1", f"v{vlan}", f"{first}.1.10/24")
        net.route("host1", "0.0.0.0/0" if vlan == 10 else f"{first}.0.0/16", f"v{vlan}@{first}.1.1", table=table)
    return net


def multihomed():
    net = fabric("leaf1 host1", "leaf2 host1", "leaf3 host2", leaves=3).bond("host1", "bond0", "leaf1", "leaf2")
    net.bond("leaf1", "bond1", "host1").bond("leaf2", "bond1", "host1")
    net.l2vni(10, leaf1="bond1", leaf2="bond1", leaf3="host2").flood("leaf1", "vni10", "leaf3")
    net.flood("leaf2", "vni10", "leaf3").flood("leaf3", "vni10", "leaf1", "leaf2", mac=net.mac("host1", "bond0"))
    return net.host("host1", "bond0", "10.9.0.11/24", False).host("host2", "leaf3", "10.9.0.12/24", False)


def with_outside_router(*further):
    """`edge` peers into red at leaf1, and serves host5."""
    net = two_tenants("leaf1 edge", "edge host5", *further).vrf("leaf1", "red", "edge")
    net.address("leaf1", "edge", "172.16.0.0/31").address("edge", "leaf1", "172.16.0.1/31")
    net.attach("host5", "edge", "10.5.0.10/24").address("edge", "lo", "192.0.2.9/32")
    configure(net, "edge", "router bgp 64999", " neighbor 172.16.0.0 remote-as 65000", " network 10.5.0.0/24")
    net.route("edge", "10.1.0.0/16", "leaf1@172.16.0.0").l3vni("red", 100, leaf1="10.5.0.0/24", leaf2="")
    return net.route("leaf1", "10.5.0.0/24", "edge@172.16.0.1", table=net.table("leaf1", "red"))


def racks_only():
    net = routed(fabric(), "red", 100, leaf1="10.1.1.0/24 10.1.9.1/32", leaf2="10.1.2.0/24 10.1.9.2/32")
    for number in (1, 2):
        leaf = f"leaf{number}"
        net.interface(leaf, "rack", kind="dummy").vrf(leaf, "red", "rack").address(leaf, "rack", f"10.1.{number}.1/24")
        net.address(leaf, "red", f"10.1.9.{number}/32")
    return net


def with_management():
    net = two_tenants(*(f"{name} bridge1" for name in ("leaf1", "leaf2", "spine1", "host9")))
    for number, name in enumerate(("leaf1", "leaf2", "spine1"), 1):
        net.vrf(name, "mgmt", "bridge1").address(name, "bridge1", f"192.168.0.{number}/24")
    return net.host("host9", "bridge1", "192.168.0.9/24")


def anycast_vtep():
    net = two_tenants()
    for leaf in ("leaf1", "leaf2"):
        originate(net.address(leaf, "lo", "10.0.0.99/32"), leaf, "10.0.0.99/32")
    return net


def servers_from_the_frr_image():
    net = routed(fabric("leaf1 a", "leaf2 b"), "red", 100, leaf1="10.1.1.0/24", leaf2="10.1.2.0/24")
    return net.attach("a", "leaf1", "10.1.1.10/24", "red").attach("b", "leaf2", "10.1.2.10/24", "red").router("a")


def unrouted_bridges_in_a_vrf():
    net = two_segments()
    for leaf in ("leaf1", "leaf2"):
        net.vrf(leaf, "red", "br10", "br20")
    return net


def addressed_bridges():
    """The leaves have addresses in a subnet that no host routes out of, and originate it."""
    net = two_segments()
    for number in (1, 2):
        leaf = f"leaf{number}"
        originate(net.address(leaf, "br10", f"10.9.0.{number}/24"), leaf, "10.9.0.0/24")
    return net


SEGMENTS = {"10.9.0.0/24": "host1 host2", "10.8.0.0/24": "host3 host4"}
HOSTS = "host1 host2 host3 host4"
SOUND = {
    "two tenants": (two_tenants, {"red": RED, "blue": BLUE}),
    "the same addresses": (lambda: two_tenants(blue="10.1"), {"red": RED, "blue": BLUE}),
    "no gateways": (two_segments, SEGMENTS),
    "no gateways, in a VRF": (unrouted_bridges_in_a_vrf, SEGMENTS),
    "no gateways in use": (addressed_bridges, {"": f"host1 host2 {UNDERLAY}", "10.8.0.0/24": "host3 host4"}),
    "anycast on SVIs": (anycast, {"red": f"{HOSTS} leaf1@red leaf2@red"}),
    "anycast on macvlans": (lambda: anycast(macvlan=True), {"red": f"{HOSTS} leaf1@red leaf2@red"}),
    "anycast in the default VRF": (lambda: anycast(vrf=""), {"": f"{HOSTS} {UNDERLAY}"}),
    "a central gateway": (centralised, {"red": f"{HOSTS} leaf3@red", "": f"{UNDERLAY} leaf3"}),
    "a host in two tenants": (
        on_a_trunk,
        {"red": "host1@red host2 leaf1@red leaf2@red", "blue": "host1@blue host4 leaf1@blue leaf2@blue"},
    ),
    "a host with one address in two tenants": (
        lambda: on_a_trunk(blue="10.1"),
        {"red": "host1@red host2 leaf1@red leaf2@red", "blue": "host1@blue host4 leaf1@blue leaf2@blue"},
    ),
    "a multihomed host": (multihomed, {"10.9.0.0/24": "host1 host2", "": f"{UNDERLAY} leaf3"}),
    "an outside router": (with_outside_router, {"red": "edge host1 host2 host5 leaf1@red leaf2@red", "blue": BLUE}),
    "no hosts": (racks_only, {"red": "leaf1@red leaf2@red"}),
    "a management VRF": (with_management, {"red": RED, "blue": BLUE}),
    "an anycast VTEP": (anycast_vtep, {"red": RED, "blue": BLUE}),
    "servers from the FRR image": (servers_from_the_frr_image, {"red": "a b leaf1@red leaf2@red"}),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_lab_has_its_tenants_and_no_finding(name):
    build, expected = SOUND[name]
    assert (tenants(build()), found(build())) == ({"": UNDERLAY} | expected, [])


def without_routes(net, leaf, prefix, vrf):
    table = net.table(leaf, vrf)
    net.routes[leaf] = {key: group for key, group in net.routes[leaf].items() if key[:2] != (table, prefix)}
    return net


def without_address(net, node, name):
    net.routes[node] = {k: each for k, each in net.routes[node].items() if all(h.interface != name for h in each.hops)}
    return net.interface(node, name, addresses=())


def readdressed(net, node, name, address):
    return without_address(net, node, name).address(node, name, address)


def in_a_bridge_of_blue(net):
    return net.bridge("leaf1", "br30", "host1").vrf("leaf1", "blue", "br30")


def swapped_vlans(net):
    return net.interface("host1", "v10", vlan=20).interface("host1", "v20", vlan=10)


BROKEN = {
    "a wrong L3VNI": (two_tenants, lambda net: net.retune("leaf2", "vni100", vni=101)),
    "a wrong L2VNI": (two_segments, lambda net: net.retune("leaf2", "vni10", vni=11)),
    "a route that is not imported": (two_tenants, lambda net: without_routes(net, "leaf2", "10.1.1.0/24", "red")),
    "a rack that is not imported": (racks_only, lambda net: without_routes(net, "leaf2", "10.1.1.0/24", "red")),
    "a loopback that is not imported": (racks_only, lambda net: without_routes(net, "leaf2", "10.1.9.1/32", "red")),
    "a wrong VLAN": (on_a_trunk, lambda net: net.interface("host1", "v10", vlan=30)),
    "another tenant's VLAN": (on_a_trunk, swapped_vlans),
    "a port outside its bridge": (two_segments, lambda net: net.enslave("leaf2", None, "host2")),
    "a wrong mask": (two_segments, lambda net: readdressed(net, "host2", "leaf2", "10.9.0.12/30")),
    "another tenant's bridge": (centralised, in_a_bridge_of_blue),
    "a tunnel that is down": (two_segments, lambda net: net.interface("leaf2", "vni10", up=False)),
    "an outside router without a route": (with_outside_router, lambda net: net.unroute("edge", "10.1.0.0/16")),
    "a central gateway that is not flooded to": (centralised, lambda net: net.flood("leaf1", "vni10", "leaf2")),
}  # fmt: skip


@pytest.mark.parametrize("name", BROKEN)
def test_a_mistake_moves_nobody_to_another_tenant_and_fails(name):
    build, spoil = BROKEN[name]
    assert tenants(spoil(build())) == tenants(build())
    assert fails(spoil(build()))


def test_a_vrf_that_is_down_keeps_its_hosts():
    net = two_tenants().interface("leaf2", "red", up=False)
    assert (tenants(net)["red"], found(net)) == (RED, ["error unmodelled"])


def test_a_host_stays_with_the_vrf_of_a_port_that_has_lost_its_address():
    net = without_address(two_tenants(blue="10.1"), "leaf2", "host2")
    assert (tenants(net)["red"], fails(net)) == ("host1 host2 leaf1@red", True)


def test_a_rack_that_one_leaf_forgot_to_originate_stays():
    net = unconfigure(without_routes(racks_only(), "leaf1", "10.1.2.0/24", "red"), "leaf2", "redistribute connected")
    assert fails(net)


def test_static_routes_say_which_racks_of_a_vrf_are_meant():
    net = racks_only()
    for leaf in ("leaf1", "leaf2"):
        unconfigure(net, leaf, ROUTED.format(vrf="red", vni=100))
    without_routes(net, "leaf2", "10.1.1.0/24", "red")
    assert not fails(net)
    assert fails(configure(net, "leaf1", "ip route 10.1.2.0/24 10.0.0.2 br100 onlink vrf red"))


def test_subnets_that_no_leaf_exports_are_left_out_and_counted():
    assert extent_of(anycast().context()).left_out[Omission.UNORIGINATED]
    assert extent_of(anycast(vrf="").context()).left_out[Omission.OVERLAY]


def left_out_of_red(net):
    net = without_address(net, "leaf2", "host2").enslave("leaf2", None, "host2")
    return net.address("leaf2", "host2", "10.1.2.1/24")


@pytest.mark.parametrize("evidence", ["interface host2 vrf red", "router bgp 65000 vrf red\nnetwork 10.1.2.0/24", ""])
def test_a_gateway_port_that_was_meant_for_a_vrf_counts_in_it(evidence):
    net = configure(left_out_of_red(two_tenants()), "leaf2", evidence)
    if not evidence:
        net.problems["leaf2"] = (Problem("failed-exec", "leaf2", "no device", "ip link set host2 master red"),)
    assert tenants(net)["red"] == RED
    assert "warning outside-vrf" in found(net)
    assert fails(net)


def test_a_gateway_port_outside_any_vrf_is_said_where_nothing_shows_which_was_meant():
    assert_findings(
        endpoints.check(left_out_of_red(two_tenants()).context()),
        ("warning outside-vrf", "leaf2:host2 is in the default VRF", "part of red"),
        ("warning left-alone", "host1 is the only host of tenant red"),
        ("warning left-alone", "host2 is the only host of tenant default"),
    )


def test_an_anycast_gateway_outside_its_vrf_keeps_its_hosts_in_the_tenant():
    net = without_address(anycast(), "leaf2", "br10").enslave("leaf2", None, "br10")
    net.address("leaf2", "br10", "10.9.0.1/24")
    assert (tenants(net), fails(net)) == (tenants(anycast()), True)


def test_a_misspelt_vrf_and_a_mistyped_address_leave_somebody_alone():
    net = fabric("leaf1 host1", "leaf2 host2")
    for number, vrf in enumerate(("red", "RED"), 1):
        leaf = f"leaf{number}"
        routed(net, vrf, 100, **{leaf: ""}).attach(f"host{number}", leaf, f"10.1.{number}.10/24", vrf)
    assert_findings(endpoints.check(net.context()), *[("warning left-alone", f"host{n} is the only") for n in (1, 2)])
    net = without_address(two_segments(), "host2", "leaf2").address("host2", "leaf2", "10.90.0.12/24")
    assert found(net) == ["warning left-alone"]


def test_a_missing_gateway_fails_unless_the_lab_routes_for_no_host():
    net = without_address(centralised(), "leaf3", "br20").enslave("leaf3", None, "br20")
    assert_findings(endpoints.check(net.context()), ("failure no-gateway", "host3 and host4 is 10.8.0.1"))
    assert found(with_gateways(two_segments())) == ["warning no-gateway"]


def test_a_vlan_that_fits_neither_of_two_tenants_with_one_subnet_is_an_error():
    assert "error tenant-unclear" in found(on_a_trunk(blue="10.1").interface("host1", "v10", vlan=30))


def test_an_address_is_a_duplicate_only_within_its_tenant():
    net = without_address(two_segments(), "host2", "leaf2").address("host2", "leaf2", "10.9.0.11/24")
    assert_findings(endpoints.check(net.context()), ("failure duplicate-address", "10.9.0.11 in tenant 10.9.0.0/24"))
    net = without_address(racks_only(), "leaf2", "rack").address("leaf2", "rack", "10.1.1.2/24")
    assert_findings(endpoints.check(net.context()), ("failure duplicate-address", "10.1.1.0/24 in tenant red"))


def test_a_stretched_subnet_is_no_duplicate_and_must_have_one_vni():
    net = anycast(macvlan=True)
    routed(net, "red", 100, leaf1="", leaf2="")
    assert found(net) == []
    verdict = endpoints.check(net.retune("leaf2", "vni10", vni=11).context())
    assert_findings(verdict, ("failure split-subnet", "10.9.0.0/24 in tenant red", "VNI 10", "VNI 11"))


def test_a_default_route_in_evpn_must_come_to_the_tenants_routers():
    lines = "router bgp 65000 vrf red", " address-family l2vpn evpn", "  default-originate ipv4"
    net = sealed(configure(two_tenants(), "leaf1", *lines))
    assert_findings(endpoints.check(net.context()), ("failure no-default-route", "tenant red", "leaf2"))
    assert found(net.l3vni("red", 100, leaf1="0.0.0.0/0", leaf2="")) == []


def originating(net, leaf, vrf, *prefixes):
    bgp = BgpState(65000, "10.0.0.1", (), paths={prefix: (BgpPath(None, best=True),) for prefix in prefixes})
    net.routers[leaf] = replace(net.routers[leaf], vrf_bgp={vrf: bgp})
    return net


def test_a_network_line_in_a_vrf_needs_a_route_there():
    net = configure(two_tenants(), "leaf1", "router bgp 65000 vrf red", " network 10.1.7.0/24")
    verdict = endpoints.check(originating(net, "leaf1", "red").context())
    assert_findings(verdict, ("failure network-without-route", "its VRF red"))


def test_a_loop_outside_the_intent_is_found_in_a_vrf():
    net = two_tenants().l3vni("red", 100, leaf1="10.7.0.0/16", leaf2="10.7.0.0/16")
    assert found(net) == []
    assert found(originating(net, "leaf1", "red", "10.7.0.0/16")) == ["failure loop"]


def declared(net, **sections):
    own = (Endpoint(name, node, (prefix,), **more) for name, (node, prefix, more) in sections.items())
    net.intent_fields["endpoints"] = tuple(own)
    return net


def test_declared_endpoints_are_placed_in_their_tenants():
    hosts = {f"h{n}": (f"host{n}", f"10.1.{2 - n % 2}.10/32", {}) for n in (1, 2, 3, 4)}
    net = declared(two_tenants(blue="10.1"), **hosts)
    assert (tenants(net), found(net)) == ({"red": "h1 h2", "blue": "h3 h4"}, [])
    assert fails(without_routes(net, "leaf2", "10.1.1.0/24", "blue"))
    net = declared(two_tenants(), a=("leaf1", "10.2.1.0/24", {}), b=("leaf2", "10.2.2.0/24", {}))
    assert (tenants(net), found(net)) == ({"blue": "a b"}, [])


def test_a_declared_tenant_or_vrf_settles_what_addresses_do_not():
    net = two_tenants(blue="10.1")
    declared(net, a=("leaf1", "10.1.1.0/24", {"vrf": "red"}), b=("leaf2", "10.1.2.0/24", {"tenant": "red"}))
    assert (tenants(net), found(net)) == ({"red": "a b"}, [])
    declared(net, a=("leaf1", "10.1.1.0/24", {}), b=("leaf2", "10.1.2.0/24", {"vrf": "bleu", "tenant": "blue"}))
    assert_findings(
        endpoints.check(net.context()),
        ("error tenant-unclear", "blue and red", "give it a `vrf`"),
        ("error tenant-unclear", "did you mean 'blue'"),
    )


def test_two_segments_with_one_subnet_are_told_apart_by_declaring_tenants():
    net = two_segments(second="10.9.0")
    assert fails(net)
    hosts = {f"h{n}": (f"host{n}", f"10.9.0.1{n}/32", {"tenant": "ab"[n > 2]}) for n in (1, 2, 3, 4)}
    assert found(declared(net, **hosts)) == []
    assert extent_of(net.context()).leaks == ()


def test_a_declared_endpoint_that_inference_leaves_alone_is_an_error():
    hosts = {"a": ("host1", "10.1.1.10/32", {}), "b": ("host2", "10.1.2.10/32", {}), "c": ("host3", "10.2.1.10/32", {})}
    assert found(declared(two_tenants(), **hosts)) == ["error left-alone"]
    assert fails(declared(two_tenants(), **hosts | {"c": ("host3", "10.2.1.10/32", {"tenant": "red"})}))


def test_the_extent_has_each_tenant_and_no_management_network():
    extent = extent_of(sealed(with_management()).context())
    assert sum(each.pairs for each in extent.tenants) == extent.pairs
    assert extent_text(extent).endswith(
        "Left out: 1 host in a management VRF. Tenants: blue (16 pairs), red (16 pairs) and default (2 pairs). "
        "Traffic between tenants: none found."
    )


def cut_off(net, leaf):
    for spine in ("spine1", "spine2"):
        net.cut(f"{leaf}:{spine}")
    return net


def test_a_cut_port_excuses_only_its_own_tenants_rack():
    def after(*unrouted):
        net = two_tenants(blue="10.1").cut("leaf2:host2")
        for vrf in unrouted:
            without_routes(net, "leaf1", "10.1.2.0/24", vrf)
        return found(net, two_tenants(blue="10.1"))

    assert after("red") == ["warning partition"]
    assert "failure no-route" in after("red", "blue")


def test_a_cut_off_vtep_is_not_joined_by_an_outside_router():
    def build():
        return with_outside_router("leaf2 edge").vrf("leaf2", "red", "edge")

    findings = forwarding.check_black_holes(cut_off(build(), "leaf2").context(build())).findings
    # The outside router has a way of its own to each leaf, and must use it.
    assert {(each.code == "partition", "edge" in each.message) for each in findings} == {(True, False), (False, True)}


def test_a_bond_must_survive_a_member_and_does_not_join_its_leaves():
    assert fails(multihomed().cut("leaf1:host1"), multihomed())
    context = cut_off(multihomed(), "leaf1").context(multihomed())
    by_severity = {each.severity: each for each in forwarding.check_black_holes(context).findings}
    assert "leaf1" in by_severity["warning"].nodes
    assert "host" in by_severity["failure"].message


def test_a_host_does_not_reach_one_tenant_by_its_port_in_another():
    def build():
        net = two_tenants("leaf2 host1").vrf("leaf2", "blue", "host1").address("leaf2", "host1", "10.2.3.1/24")
        net.address("host1", "leaf2", "10.2.3.10/24").route("host1", "10.2.0.0/16", "leaf2@10.2.3.1")
        return net.l3vni("blue", 200, leaf1="", leaf2="10.2.3.0/24")

    assert found(build()) == []
    assert found(build().cut("host1:leaf2"), build()) == ["warning partition"]


def test_a_central_gateway_is_a_single_point_of_failure():
    net = centralised().power_off("leaf3")
    assert found(net, centralised()) == ["warning partition"]
    verdict = redundancy.check(net.context(centralised()), Target("node", ("leaf3",)))
    assert_findings(verdict, ("failure single-point-of-failure", "node leaf3"))
    assert fails(net.retune("leaf2", "vni10", vni=11), centralised())


def test_a_server_from_the_frr_image_may_depend_on_its_own_leaf():
    net = servers_from_the_frr_image().power_off("leaf1")
    assert redundancy.check(net.context(servers_from_the_frr_image()), Target("node", ("leaf1",))).findings == ()


def test_a_switch_that_shares_no_subnet_with_the_fabric_is_named_with_its_address():
    net = two_segments("leaf1 edge").enslave("leaf1", "br10", "edge")
    net.router("edge", bgp=BgpState(1, "", ())).address("edge", "leaf1", "192.168.0.2/24")
    originate(net.address("edge", "lo", "192.168.1.1/32"), "edge", "192.168.1.1/32")
    (finding,) = (each for each in endpoints.check(net.context()).findings if each.code == "left-alone")
    assert "edge shares no subnet" in finding.message and "192.168.0.0/24" in finding.cause


def test_a_loopback_in_a_subnet_that_arp_ignore_hides_is_one_finding():
    net = bonded().address("leaf1", "lo", "10.1.0.5/32").endpoint("leaf1", "10.1.0.5/32")
    assert not forwarding.check_black_holes(net.context()).findings
    net.kernel("leaf1", sysctls={"ipv4/conf/all/arp_ignore": "1"})
    (finding,) = forwarding.check_black_holes(net.context()).findings
    assert (finding.code, finding.nodes) == ("no-neighbor", ("leaf1",))
    assert finding.cause.startswith("the loopback 10.1.0.5 lies in 10.1.0.0/24")
