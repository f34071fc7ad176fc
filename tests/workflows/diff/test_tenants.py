"""red and blue have the same addresses. red is on leaf1 and leaf2, and blue on leaf1 and leaf3."""

from dataclasses import replace

import pytest

from fabriclab.model.bgp import BgpPath, BgpState, PathDetails
from fabriclab.model.evpn import MAC_IP, EvpnRoute, EvpnState, Vni
from fabriclab.model.firewall import Chain, FirewallRule, FirewallTable, Match, Ruleset
from fabriclab.model.kernel import HopGroup, NextHop
from fabriclab.workflows.diff.baseline_file import baseline_text, parse_baseline
from fabriclab.workflows.diff.views import notes
from tests.diff_builders import diff_of, side
from tests.overlay_builders import underlay

NEAR, FAR = "10.1.1.0/24", "10.1.2.0/24"
EDITED = "log stdout"


def tenants(blue_far=FAR, **macs):
    net = underlay(3, 2, "leaf1 host1", "leaf1 host2", "leaf2 host3", "leaf3 host4")
    for leaf, mac in macs.items():
        net.mac(leaf, "br100", mac)
    net.l3vni("red", 100, leaf1=NEAR, leaf2=FAR).l3vni("blue", 200, leaf1=NEAR, leaf3=blue_far)
    net.attach("host1", "leaf1", "10.1.1.10/24", "red").attach("host3", "leaf2", "10.1.2.10/24", "red")
    net.attach("host2", "leaf1", "10.1.1.10/24", "blue")
    net.attach("host4", "leaf3", blue_far.replace(".0/", ".10/"), "blue")
    return leaf1(net)


def leaf1(net, config="", **state):
    net.router("leaf1", config)
    net.routers["leaf1"] = replace(net.routers["leaf1"], covers_vrfs=True, **state)
    return net


def without_route(net, vrf):
    del net.routes["leaf1"][net.table("leaf1", vrf), FAR, 20]
    return leaf1(net, f"vrf {vrf}")


def regressions(before, after, *expected):
    """The same from the sides themselves, and from their baseline files."""
    sides = side(before), side(after)
    files = [parse_baseline(baseline_text(each), "file") for each in sides]
    assert list(map(baseline_text, files)) == list(map(baseline_text, sides))
    found = []
    for diff in (diff_of(*sides, *expected), diff_of(*files, *expected)):
        assert not diff.errors
        grave = (each for each in diff.changes if each.rating in ("regression", "unstable") and not each.finding)
        found.append({" ".join((each.kind, *(each.prefixes or (each.before, "->", each.after)))) for each in grave})
    assert found[0] == found[1]
    return found[0]


LOST_IN_RED = {f"withdrawn {FAR}@red", "unreachable 10.1.2.10/32@red"}


def test_one_tenant_s_route_does_not_hide_the_loss_of_another_s():
    assert regressions(tenants(), without_route(tenants(), "red")) == LOST_IN_RED


def test_mending_one_tenant_does_not_excuse_breaking_another():
    assert regressions(without_route(tenants(), "blue"), without_route(tenants(), "red")) == LOST_IN_RED


@pytest.mark.parametrize(("prefix", "left"), [("10.1.0.0/16", 1), ("10.1.0.0/16@red", 1), ("10.1.0.0/16@blue", 2)])
def test_a_declaration_may_name_the_vrf(prefix, left):
    assert len(regressions(tenants(), without_route(tenants(), "red"), f"routes {prefix}")) == left


def test_a_new_leak_is_a_regression_although_nothing_is_declared():
    before, after = tenants("10.2.0.0/24"), leaf1(tenants("10.2.0.0/24"), EDITED)
    after.put("leaf1", "10.2.0.0/24", HopGroup((NextHop("blue"),)), after.table("leaf1", "red"))
    crossing = "crossing red does not reach blue -> red reaches blue"
    assert regressions(before, after) == {crossing, "leaked 10.2.0.0/24@red"}


def test_macs_type_2_routes_and_the_spine_that_came_first_are_no_change():
    def imported(spine, best):
        return BgpPath(spine, best=best, multipath=best, next_hop="10.0.0.2", details=PathDetails(from_rd="1:1"))

    def learned(net, first, second, *hosts):
        paths = dict.fromkeys(
            (FAR, *(f"{host}/32" for host in hosts)), (imported(first, True), imported(second, False))
        )
        for host in hosts:
            net.put("leaf1", f"{host}/32", HopGroup((NextHop("br100", "10.0.0.2"),)), net.table("leaf1", "red"))
        evpn = EvpnState(True, tuple(EvpnRoute(MAC_IP, "1:1", address=host) for host in hosts))
        return leaf1(net, vrf_bgp={"red": BgpState(65001, "10.0.0.1", paths=paths)}, evpn=evpn)

    first = learned(tenants(), "spine1", "spine2")
    second = learned(tenants(leaf2="02:00:00:00:00:99"), "spine2", "spine1", "10.1.2.10")
    assert baseline_text(side(first)) == baseline_text(side(second))
    assert f"route leaf1 {FAR}@red via=leaf2(vxlan)" in baseline_text(side(first))


def firewall(net, *ports):
    rules = tuple(FirewallRule(1, (Match.of("protocol", "6"), Match.of("dport", port)), "drop") for port in ports)
    return net.kernel("leaf1", firewall=Ruleset((FirewallTable("inet", "guard", (Chain("in", rules, "input"),)),)))


def importing(net, *targets):
    return leaf1(net, evpn=EvpnState(True, vnis={100: Vni(100, 3, "red", import_targets=targets)}))


def spare_bond(net, *members):
    for name in members:
        net.interface("leaf1", name, kind="dummy")
    return net.bond("leaf1", "bond0", *members)


@pytest.mark.parametrize(
    ("change", "old", "new", "found"),
    [
        (firewall, ["22"], ["22", "23"], "without it -> firewall inet guard in: protocol 6 dport 23 drop"),
        (firewall, ["22", "23"], ["23", "22"], "firewall inet guard in: its rules -> in another order"),
        (importing, ["1:100"], ["1:100", "1:200"], "without it -> VRF red imports 1:200"),
        (spare_bond, ["a", "b"], ["a"], "bond bond0: b -> without it"),
        (spare_bond, ["a"], ["a", "b"], None),
        (
            lambda net, vlan: net.vlan("leaf1", "v", "spine1", vlan),
            [5],
            [6],
            "vlan v: VLAN 5 on spine1 -> vlan v: VLAN 6 on spine1",
        ),
        (lambda net, vni: net.vxlan("leaf1", "x", vni), [5], [6], "vxlan x: VNI 5 -> vxlan x: VNI 6"),
    ],
)
def test_a_setting_that_changes_no_route(change, old, new, found):
    assert regressions(change(tenants(), *old), change(tenants(), *new)) == ({f"settings {found}"} if found else set())


def test_a_file_without_settings_says_that_they_were_not_compared():
    lines = baseline_text(side(tenants())).replace(" settings=recorded", "").splitlines()
    earlier = parse_baseline("\n".join(line for line in lines if not line.startswith("setting")), "file")
    diff = diff_of(earlier, firewall(tenants(), "22"))
    assert not diff.changes
    assert any("firewall rules. Store that side again" in note for note in notes(diff))
