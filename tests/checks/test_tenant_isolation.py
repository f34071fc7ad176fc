"""Traffic between tenants: it is listed, it fails where they are isolated, and its cause has a line."""

from dataclasses import replace

import pytest

from fabriclab.checks import isolation
from fabriclab.checks.extent import extent_of
from fabriclab.model.evpn import PREFIX, EvpnPath, EvpnRoute, EvpnState, Vni
from fabriclab.model.kernel import HopGroup, NextHop, Rule
from fabriclab.model.layer2 import NeighborEntry
from fabriclab.reports.json_result import extent_json
from fabriclab.reports.text import extent_text
from tests.bgp_builders import assert_findings
from tests.builders import codes
from tests.checks.test_tenants import on_a_trunk, swapped_vlans, with_outside_router
from tests.firewall_builders import guard, rule, tcp
from tests.tenant_builders import configure, sealed, two_segments, two_tenants, with_exec

APART, ALL = (("red", "blue"),), (("*",),)


def isolated(net, groups=APART, pairs=()):
    net.intent_fields |= {"isolated_tenants": groups, "isolated": pairs}
    return net


def check(net, *arguments, **keywords):
    context = isolated(net, *arguments, **keywords).context()
    verdict = isolation.check(context)
    assert not context.explanation_errors
    return verdict


def blamed(verdict):
    return [line.text for finding in verdict.findings for line in finding.locations]


def leak(net, prefix="10.1.2.0/24", hop="host2@", protocol="static"):
    return net.route("leaf2", prefix, hop, protocol=protocol, table=net.table("leaf2", "blue"))


@pytest.mark.parametrize(
    "build",
    [two_tenants, lambda: two_tenants(blue="10.1"), on_a_trunk, lambda: on_a_trunk("10.1"), with_outside_router],
)
@pytest.mark.parametrize("groups", [APART, ALL])
def test_tenants_without_a_leak_pass(build, groups):
    verdict = check(sealed(build()), groups)
    assert verdict.checked
    assert verdict.findings == ()


@pytest.mark.parametrize("blue", ["10.1", "10.2"])
def test_hosts_of_two_tenants_pass_by_name_too(blue):
    assert check(two_tenants(blue=blue), (), (("host1", "host4"), ("host1", "host3"))).findings == ()


@pytest.mark.parametrize(("groups", "pairs"), [(APART, ()), ((), (("host2", "host4"),)), ((("host4", "red"),), ())])
def test_a_static_route_leaks_one_way(groups, pairs):
    line = "ip route 10.1.2.0/24 host2 nexthop-vrf red"
    verdict = check(configure(leak(two_tenants()), "leaf2", "vrf blue", line), groups, pairs)
    assert_findings(
        verdict, ("failure not-isolated", "tenant blue reaches tenant red", "host4", "host2", "static route")
    )
    assert blamed(verdict) == [line]


def test_a_leak_is_listed_where_nothing_is_declared():
    extent = extent_of(sealed(leak(two_tenants())).context())
    assert extent_text(extent).endswith("Traffic between tenants: blue to red (a static route on leaf2).")
    assert [(each["source"], each["destination"]) for each in extent_json(extent)["leaks"]] == [("blue", "red")]


def test_a_leak_of_an_address_that_both_tenants_have_is_found():
    verdict = check(leak(two_tenants(blue="10.1"), "10.1.2.10/32"))
    assert_findings(verdict, ("failure not-isolated", "blue reaches tenant red", "10.1.2.10/32 (host2)"))


def test_a_leak_to_a_part_of_a_rack_with_no_host_is_found():
    assert_findings(check(leak(two_tenants(), "10.1.2.128/25")), ("failure not-isolated", "10.1.2.128/25 (leaf2@red)"))


def test_import_vrf_is_named():
    lines = "router bgp 65000 vrf blue", " address-family ipv4 unicast", "  import vrf red"
    verdict = check(configure(leak(two_tenants(), hop="red@", protocol="bgp"), "leaf2", *lines))
    assert_findings(verdict, ("failure not-isolated", "by `import vrf red`"))
    assert blamed(verdict) == ["import vrf red"]


def test_a_route_from_an_exec_line_is_named():
    context = isolated(leak(two_tenants(), hop="red@", protocol="boot")).context()
    lines = "ip route add 10.1.2.0/24 dev host2 vrf red", "ip route add 10.1.2.0/24 dev red vrf blue"
    assert blamed(isolation.check(with_exec(context, "leaf2", *lines))) == [lines[1]]


def test_swapped_l3vnis_are_named():
    net = two_tenants(blue="10.1")
    net.retune("leaf2", "vni100", vni=200).retune("leaf2", "vni200", vni=100)
    first, second = net.mac("leaf2", "br100"), net.mac("leaf2", "br200")
    net.mac("leaf2", "br100", second), net.mac("leaf2", "br200", first)
    findings = check(net).findings
    assert {each.code for each in findings} == {"not-isolated"}
    assert any("VNI 100 carries one tenant on leaf1" in each.cause for each in findings)


def test_a_route_target_is_named_where_routes_bring_their_vni():
    net = two_tenants()
    hop = NextHop("all", "10.0.0.2", vni=100, vtep="10.0.0.2")
    net.vxlan("leaf1", "all", 0).vrf("leaf1", "blue", "all")
    net.entries("leaf1", "evpn_neighbors", NeighborEntry("all", "10.0.0.2", net.mac("leaf2", "br100")))
    net.put("leaf1", "10.1.2.0/24", HopGroup((hop,)), net.table("leaf1", "blue"))
    configure(net, "leaf1", "router bgp 65000 vrf blue", " address-family l2vpn evpn", "  route-target import 1:100")
    route = EvpnRoute(PREFIX, "10.0.0.2:1", (EvpnPath("spine1", vnis=(100,), route_targets=("1:100",)),))
    evpn = EvpnState(True, (route,), {200: Vni(200, 3, "blue", import_targets=("1:100", "1:200"))})
    net.routers["leaf1"] = replace(net.routers["leaf1"], evpn=evpn)
    assert "route-target import 1:100" in blamed(check(net))


@pytest.mark.parametrize(
    ("imported", "groups", "warns"),
    [("1:100", APART, True), ("*:100", ALL, True), ("1:300", APART, False), ("1:100", (("red", ""),), False)],
)
def test_importing_an_isolated_tenant_s_target_warns_though_no_packets_leak(imported, groups, warns):
    net = sealed(two_tenants())
    lines = "router bgp 65000 vrf blue", " address-family l2vpn evpn", "  route-target import 1:200"
    configure(net, "leaf1", *lines, f"  route-target import {imported}")
    configure(net, "leaf2", "router bgp 65000")
    blue = Vni(200, 3, "blue", import_targets=("1:200", imported), export_targets=("1:200",))
    red = Vni(100, 3, "red", import_targets=("1:100",), export_targets=("1:100",))
    for node, vni in (("leaf1", blue), ("leaf2", red)):
        net.routers[node] = replace(net.routers[node], evpn=EvpnState(True, (), {vni.number: vni}))
    verdict = check(net, groups)
    assert [(each.code, each.severity) for each in verdict.findings] == [("imports-isolated", "warning")] * warns
    assert blamed(verdict) == [f"route-target import {imported}"] * warns


def test_a_look_up_that_falls_through_reaches_the_underlay():
    assert check(two_tenants()).findings == ()
    verdict = check(two_tenants(), (("red", ""),))
    assert_findings(
        verdict,
        ("failure not-isolated", "its local table"),
        ("failure not-isolated", "falls through to the main table"),
    )
    assert set(blamed(verdict)) == {"vrf red"}


@pytest.mark.parametrize(("blue", "prefix"), [("10.2", "10.1.2.0/24"), ("10.1", "10.1.2.10/32")])
def test_a_firewall_must_stop_every_service(blue, prefix):
    def behind(*rules):
        net = leak(two_tenants(blue=blue), prefix, "red@")
        for hook in ("input", "forward", "output"):
            guard(net, "leaf2", hook, *rules)
        return check(net)

    assert "not-isolated" not in codes(behind(rule("drop", daddr=prefix)))
    verdict = behind(tcp("accept", dport=22), rule("drop", daddr=prefix))
    assert any(each.message.endswith("is delivered, if it is tcp port 22") for each in verdict.findings)


def test_a_policy_rule_leaks():
    net = sealed(two_tenants())
    steering = Rule(4, 500, table=net.table("leaf2", "red"), destination="10.1.2.0/24")
    net.kernel("leaf2", rules=(*net.kernel_fields["leaf2"]["rules"], steering))
    assert_findings(check(net), ("failure not-isolated", "a policy rule"))


def test_an_outside_router_in_both_tenants_leaks_only_if_routes_lead_through_it():
    net = with_outside_router("leaf2 edge").vrf("leaf2", "blue", "edge").address("leaf2", "edge", "172.16.0.2/31")
    net.address("edge", "leaf2", "172.16.0.3/31").route("edge", "10.2.0.0/16", "leaf2@172.16.0.2")
    assert check(leak(net, "10.5.0.0/24", "edge@172.16.0.3")).findings == ()
    verdict = check(leak(net, "0.0.0.0/0", "edge@172.16.0.3"))
    assert_findings(verdict, ("failure not-isolated", "blue reaches tenant red", "edge serves both tenants"))


SEGMENTS = (("10.9.0.0/24", "10.8.0.0/24"),)


@pytest.mark.parametrize(("groups", "pairs"), [(SEGMENTS, ()), (ALL, ()), ((), (("host1", "host4"),))])
def test_a_port_in_another_tenants_bridge_leaks_although_no_route_does(groups, pairs):
    assert check(two_segments(), groups, pairs).findings == ()
    context = isolated(two_segments().enslave("leaf2", "br10", "host4"), groups, pairs).context()
    verdict = isolation.check(with_exec(context, "leaf2", "ip link set host4 master br10"))
    assert {each.code for each in verdict.findings} == {"not-isolated"}
    assert any("VNI 10" in each.cause for each in verdict.findings)
    assert "ip link set host4 master br10" in blamed(verdict)


def test_a_leak_at_layer_2_counts_in_one_direction():
    net = two_segments().flood("leaf1", "vni10", "leaf2")
    (entry,) = net.kernel_fields["leaf1"]["vxlan_fdb"][-1:]
    net.entries("leaf1", "vxlan_fdb", entry._replace(vteps=(*entry.vteps, entry.vteps[0]._replace(vni=20))))
    assert_findings(check(net, SEGMENTS), ("failure not-isolated", "host1:leaf1 in tenant 10.9.0.0/24", "host4:leaf2"))


def test_a_vlan_is_named():
    net = swapped_vlans(on_a_trunk())
    assert any("VLAN 20 of the bridge leaf1:bridge" in (each.cause or "") for each in check(net).findings)


def without_evpn(net):
    net.routers["leaf2"] = replace(net.routers["leaf2"], bgp=None)
    return net


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda net: leak(net, hop="host2@10.1.2.99"), "expectation-not-judged"),
        (lambda net: leak(net).interface("leaf2", "host2", carrier=False), "expectation-not-judged"),
        (lambda net: net.unroute("host4", "0.0.0.0/0"), "expectation-not-judged"),
        (without_evpn, "expectation-not-judged"),
        (lambda net: net.kernel("leaf2", unmodelled=("NAT",)), "unmodelled"),
        (lambda net: net.interface("leaf2", "host2", kind="ipvlan"), "unmodelled"),
    ],
)
def test_what_is_broken_or_unknown_proves_no_isolation(spoil, code):
    net = spoil(two_tenants())
    net.unroute("leaf2", "10.1.2.1/32")
    assert {(each.severity, each.code) for each in check(net).findings} == {("error", code)}


def test_a_name_that_fits_nothing_is_an_error_with_the_nearest():
    assert_findings(check(two_tenants(), (("red", "bleu"),)), ("error expectation-not-judged", "did you mean 'blue'"))
