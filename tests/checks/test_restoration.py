from dataclasses import replace

import pytest

from fabriclab.analysis.route_summary import RouteReader
from fabriclab.checks.restoration import check_restoration
from fabriclab.model.bgp import BgpPath, BgpState, PathDetails
from fabriclab.model.evpn import PREFIX, EvpnPath, EvpnRoute, EvpnState
from fabriclab.model.kernel import HopGroup, NextHop, Rule
from fabriclab.model.layer2 import NeighborEntry
from tests.builders import clos
from tests.overlay_builders import two_tenants, vtep

RACK = "10.1.2.0/24"


def check(net):
    return check_restoration(net.context(clos()))


def test_it_waits_until_every_fault_is_undone():
    assert check(clos().cut("leaf1:spine1").converge()).checked == 0
    assert check_restoration(clos().context()).checked == 0


def test_equal_forwarding_passes_though_a_link_local_gateway_changed():
    verdict = check(clos().route("spine1", "fd00:2::/64", "leaf2@fe80::99"))
    assert (verdict.checked, verdict.findings) == (4, ())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda net: net.route("leaf1", RACK, "spine2"), "was via spine1 weight 1, spine2 weight 1 and is via spine2"),
        (lambda net: net.route("leaf1", RACK, "spine1*2", "spine2"), "is via spine1 weight 2"),
        (lambda net: net.unroute("leaf1", RACK), "is not routed"),
        (lambda net: net.route("leaf1", "9.0.0.0/8", type="blackhole"), "9.0.0.0/8 was not routed and is blackhole"),
        (lambda net: net.interface("leaf1", "spine1", carrier=False), "spine1 is still down"),
        (lambda net: net.kernel("leaf1", rules=(Rule(4, 5, "prohibit"),)), "rules differ"),
    ],
)
def test_any_difference_fails(change, cause):
    (finding,) = check(change(clos())).findings
    assert (finding.code, finding.nodes) == ("not-restored", ("leaf1",))
    assert cause in finding.cause


def test_a_kernel_that_zebra_has_lost_track_of_is_named():
    net = clos().route("leaf1", RACK, "spine2").router("leaf1")
    net.routers["leaf1"] = replace(net.routers["leaf1"], unsynced=(RACK,))
    (finding,) = check(net).findings
    assert "no zebra nexthop kernel enable" in finding.advice


def tenants():
    net = two_tenants().l2vni(10, leaf1="", leaf2="").address("leaf1", "br10", "10.9.0.1/24")
    return net.bond("leaf1", "bond0", "host-red1", mode="active-backup")


def host_route(net, prefix, protocol="bgp"):
    group = HopGroup((NextHop("br100", vtep("leaf1")),), protocol=protocol, metric=20)
    return net.put("leaf2", prefix, group, net.table("leaf2", "red"))


def test_what_evpn_learns_from_traffic_is_no_difference():
    net = host_route(tenants(), "10.9.0.7/32").flood("leaf2", "vni10", "leaf1", mac="02:00:00:00:00:07")
    net.entries("leaf2", "evpn_neighbors", NeighborEntry("br10", "10.9.0.7", "02:00:00:00:00:07"))
    assert not check_restoration(net.context(tenants())).findings


def test_a_bgp_route_behind_a_connected_one_is_no_difference():
    net = host_route(tenants(), "10.1.2.0/24")
    assert len(net.snapshot().nodes["leaf2"].kernel.routes_to("10.1.2.0/24", "red")) == 2
    assert not check_restoration(net.context(tenants())).findings


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda net: host_route(net, "10.8.0.7/32"), "10.8.0.7/32 in the VRF red was not routed"),
        (lambda net: host_route(net, "10.9.0.0/25"), "10.9.0.0/25 in the VRF red"),
        (lambda net: host_route(net, "10.9.0.7/32", "static"), "10.9.0.7/32 in the VRF red"),
        (lambda net: net.retune("leaf2", "vni10", vni=11), "vni10 differs in its VXLAN settings"),
        (lambda net: net.enslave("leaf2", "red", "host-blue2"), "host-blue2 differs in its bridge, bond or VRF"),
        (lambda net: net.interface("leaf1", "host-red1", bond_active=False), "bond0 used 1 member and uses 0"),
        (lambda net: net.kernel("leaf2", vxlan_fdb=()), "and floods to no VTEP"),
        (lambda net: net.kernel("leaf2", evpn_neighbors=()), "on br100 no longer has its EVPN neighbour"),
    ],
)
def test_a_difference_in_a_vrf_or_the_overlay_fails(change, cause):
    (finding,) = check_restoration(change(tenants()).context(tenants())).findings
    assert cause in finding.cause


def leaking(svi, preference):
    """leaf1 has a prefix of leaf2's twice in red: from EVPN, and leaked from blue. It uses the one through `svi`."""
    net, far = two_tenants(), vtep("leaf2")
    net.put("leaf1", RACK, HopGroup((NextHop(svi, far),), metric=20), net.table("leaf1", "red"))
    direct = BgpPath("spine1", best=svi == "br100", next_hop=far, details=PathDetails(from_rd="1:1"))
    leaked = BgpPath(
        None, best=svi == "br200", next_hop=far, local_preference=preference, details=PathDetails(from_vrf="blue")
    )
    evpn = EvpnState(True, (EvpnRoute(PREFIX, "1:1", (EvpnPath("spine1", far),), prefix=RACK),))
    red = BgpState(1, "", (), {RACK: (direct, leaked)})
    net.routers["leaf1"] = replace(net.router("leaf1").routers["leaf1"], vrf_bgp={"red": red}, evpn=evpn)
    return net


@pytest.mark.parametrize(("preference", "is_tie"), [(100, True), (200, False)])
def test_which_vni_wins_a_tie_on_the_way_to_one_vtep_is_no_change(preference, is_tie):
    context = leaking("br200", preference).context(leaking("br100", 100))
    before, now = (RouteReader(context.intent, each).routes("leaf1") for each in (context.baseline, context.snapshot))
    assert (not check_restoration(context).findings, before == now) == (is_tie, is_tie)
