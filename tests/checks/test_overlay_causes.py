"""Causes of lost traffic in VLANs, bonds, tunnels and VRFs. tests/live/verdicts/overlay_mistakes.py has real ones."""

from dataclasses import replace

import pytest

from fabriclab.checks.forwarding import check_black_holes
from fabriclab.model.bgp import BgpNeighbor
from fabriclab.model.errors import Location
from fabriclab.model.evpn import EvpnState, Vni
from fabriclab.model.kernel import HopGroup
from fabriclab.model.layer2 import BridgePort
from fabriclab.model.topology import ExecLine
from tests.evpn_builders import fabric
from tests.overlay_builders import Overlay, two_tenants, underlay


def findings_of(net, **commands):
    context = net.context()
    for node, lines in commands.items():
        located = tuple(ExecLine(line, Location("lab.clab.yml", number)) for number, line in enumerate(lines, 1))
        context.snapshot.nodes[node] = replace(context.snapshot.nodes[node], exec=located)
    findings = check_black_holes(context).findings
    assert context.explanation_errors == []
    return findings


def switched():
    """Three hosts in VLAN 10 of one switch, which is their gateway. host3 is on a tagged bond."""
    net = Overlay("leaf1 host1", "leaf1 host2", "leaf1:a host3:a", "leaf1:b host3:b", "leaf1 host4")
    net.bond("leaf1", "bond0", "a", "b").bond("host3", "bond0", "a", "b").vlan("host3", "tagged", "bond0", 10)
    net.bridge("leaf1", "br", "host1", "host2", "bond0", vlan_aware=True).carry("leaf1", "br", 10, 20)
    net.carry("leaf1", "host1", access=10).carry("leaf1", "host2", access=10).carry("leaf1", "bond0", 10)
    net.vlan("leaf1", "vlan10", "br", 10).address("leaf1", "vlan10", "10.1.0.1/24")
    net.host("host1", "leaf1", "10.1.0.11/24").host("host2", "leaf1", "10.1.0.12/24")
    return net.host("host3", "tagged", "10.1.0.13/24").attach("host4", "leaf1", "10.4.0.10/24")


def stretched():
    """One subnet on three leaves."""
    net = underlay(3, 1, "leaf1 host1", "leaf2 host2", "leaf3 host3").l2vni(
        10, leaf1="host1", leaf2="host2", leaf3="host3"
    )
    for number in (1, 2, 3):
        net.host(f"host{number}", f"leaf{number}", f"10.9.0.{number}/24", gateway=False)
    return net


def without_mapping(net):
    net.bridge("leaf2", "br10", vlan_aware=True).carry("leaf2", "host2", access=10).retune("leaf2", "vni10", vni=0)
    return net.carry("leaf2", "vni10", 10)


def multihomed():
    """As `stretched`, but host1 has a bond to leaf1 and leaf2."""
    net = underlay(3, 1, "leaf1 host1", "leaf2 host1", "leaf3 host3").bond("host1", "bond0", "leaf1", "leaf2")
    net.bond("leaf1", "es", "host1").bond("leaf2", "es", "host1").l2vni(10, leaf1="es", leaf2="es", leaf3="host3")
    net.kernel("leaf1", vxlan_fdb=()).kernel("leaf2", vxlan_fdb=())
    net.flood("leaf1", "vni10", "leaf3").flood("leaf2", "vni10", "leaf3")
    return net.host("host1", "bond0", "10.9.0.1/24", gateway=False).host("host3", "leaf3", "10.9.0.3/24", gateway=False)


ISOLATED = BridgePort(isolated=True)
# The lab, its mistake, and the one finding's code, nodes and words.
MISTAKES = {
    "access port": (
        switched,
        lambda net: net.carry("leaf1", "host2", access=20),
        "vlan-mismatch",
        ["leaf1"],
        "host2 (host2) is in VLAN 20",
    ),
    "host's tag": (
        switched,
        lambda net: net.vlan("host3", "tagged", "bond0", 30),
        "vlan-mismatch",
        ["host3", "leaf1"],
        "sends VLAN 30",
    ),
    "port lacks it": (
        switched,
        lambda net: net.carry("leaf1", "bond0", access=1),
        "vlan-mismatch",
        ["leaf1"],
        "carries only VLAN 1",
    ),
    "bridge lacks it": (
        switched,
        lambda net: net.carry("leaf1", "br", 20),
        "vlan-mismatch",
        ["leaf1"],
        "not itself in VLAN 10",
    ),
    "SVI's VLAN": (
        switched,
        lambda net: net.vlan("leaf1", "vlan10", "br", 20),
        "vlan-mismatch",
        ["leaf1"],
        "vlan10 is in VLAN 20",
    ),
    "untagged back": (
        switched,
        lambda net: net.carry("leaf1", "bond0", access=10),
        "vlan-mismatch",
        ["leaf1", "host3"],
        "back untagged",
    ),
    "no bridge": (
        switched,
        lambda net: net.interface("leaf1", "host2", master=None),
        "wrong-bridge",
        ["leaf1"],
        "is in no bridge",
    ),
    "other bridge": (switched, lambda net: net.bridge("leaf1", "br2", "host2"), "wrong-bridge", ["leaf1"], "is in br2"),
    "one member": (
        switched,
        lambda net: net.interface("leaf1", "b", master=None),
        "bond-mismatch",
        ["host3", "leaf1"],
        "leaf1:b is in no bond",
    ),
    "VNI": (
        stretched,
        lambda net: net.retune("leaf2", "vni10", vni=11),
        "vni-mismatch",
        ["leaf2"],
        "VNI 11 on leaf2, but in VNI 10 on leaf1 and leaf3",
    ),
    "one of two leaves": (
        multihomed,
        lambda net: net.retune("leaf2", "vni10", vni=11),
        "vni-mismatch",
        ["leaf2"],
        "VNI 11 on leaf2",
    ),
    "no mapping": (stretched, without_mapping, "vni-mismatch", ["leaf2"], "VLAN 10 of br10 on leaf2 has no VNI"),
    "UDP port": (
        stretched,
        lambda net: net.retune("leaf2", "vni10", port=8472),
        "vtep-mismatch",
        ["leaf2"],
        "UDP port 8472",
    ),
    "local": (
        stretched,
        lambda net: net.retune("leaf2", "vni10", local="10.0.0.9"),
        "vtep-mismatch",
        ["leaf2"],
        "10.0.0.9",
    ),
    "device down": (stretched, lambda net: net.interface("leaf2", "vni10", up=False), "link-down", ["leaf2"], "VNI 10"),
    "underlay": (
        stretched,
        lambda net: net.route("spine1", "10.0.0.2/32", type="blackhole"),
        "discard-route",
        ["spine1"],
        "tunnel to 10.0.0.2 (leaf2)",
    ),
    "isolated": (
        stretched,
        lambda net: [net.interface("leaf2", each, bridging=ISOLATED) for each in ("host2", "vni10")],
        "vlan-drop",
        ["leaf2"],
        "isolated ports",
    ),
    "same MAC": (
        stretched,
        lambda net: net.mac("leaf2", "vni10", net.mac("host1", "leaf1")),
        "tunnel-drop",
        ["leaf2"],
        "same MAC",
    ),
    "import": (
        lambda: fabric(leaf2={"imports": "9:9"}),
        None,
        "route-target-mismatch",
        ["leaf2"],
        "imports only 9:9, and leaf1 and leaf3 export 1:100",
    ),
    "both targets": (
        lambda: fabric(leaf2={"imports": "9:9", "exports": "9:9"}),
        None,
        "route-target-mismatch",
        ["leaf2"],
        "; it exports 9:9",
    ),
    "not exported": (
        lambda: fabric(leaf2={"advertises": False}),
        None,
        "not-originated",
        ["leaf2"],
        "no `advertise ipv4 unicast`",
    ),
    "gateway's VRF": (
        lambda: fabric(leaf2={"gateway_vrf": "blue"}),
        None,
        "wrong-vrf",
        ["leaf2"],
        "is in VRF blue and not in VRF red",
    ),
}


@pytest.mark.parametrize("build", [switched, stretched, multihomed, fabric])
def test_the_labs_are_sound(build):
    assert findings_of(build()) == ()


@pytest.mark.parametrize(("build", "spoil", "code", "nodes", "words"), MISTAKES.values(), ids=MISTAKES)
def test_one_mistake_gives_one_finding_that_blames_no_other_node(build, spoil, code, nodes, words):
    net = build()
    if spoil:
        spoil(net)
    findings = findings_of(net)
    assert [(each.code, list(each.nodes)) for each in findings] == [(code, nodes)], [each.cause for each in findings]
    assert words in findings[0].cause


def test_two_leaves_that_disagree_are_both_named_with_their_lines():
    net = underlay(2, 1, "leaf1 host1", "leaf2 host2").l2vni(10, leaf1="host1", leaf2="host2")
    net.host("host1", "leaf1", "10.9.0.1/24", gateway=False).host("host2", "leaf2", "10.9.0.2/24", gateway=False)
    lines = {f"leaf{n}": [f"ip link add vni10 type vxlan id {9 + n}", "ip link set vni10 master br10"] for n in (1, 2)}
    (finding,) = findings_of(net.retune("leaf2", "vni10", vni=11), **lines)
    assert [(each.node, each.line, each.disputed) for each in finding.locations] == [
        ("leaf1", 1, True),
        ("leaf2", 1, True),
    ]


def test_a_cut_cable_is_not_taken_for_a_mistake():
    net, before = switched(), switched()
    for name in "ab":
        net.cut(f"leaf1:{name}").interface("leaf1", name, bond_active=False).interface("host3", name, bond_active=False)
    assert {each.code for each in check_black_holes(net.context(before)).findings} <= {"partition", "link-down"}


def test_the_default_vrf_does_not_explain_a_drop_in_another():
    net = fabric(leaf2={"imports": "9:9"})
    net.routers["leaf2"] = replace(
        net.routers["leaf2"], config=f"ip route 10.1.0.0/16 192.0.2.1\n{net.routers['leaf2'].config}"
    )
    assert [each.code for each in findings_of(net)] == ["route-target-mismatch"]


def test_an_earlier_recording_gives_no_cause_for_a_vrf():
    net = fabric(leaf2={"imports": "9:9"})
    net.routers = {name: replace(each, vrf_bgp={}, evpn=None, covers_vrfs=False) for name, each in net.routers.items()}
    assert [(each.code, each.locations) for each in findings_of(net)] == [("no-route", ())]


@pytest.mark.parametrize(
    ("mac", "cause"),
    [
        ("02:00:00:00:00:aa", "it carries the MAC 02:00:00:00:00:aa, which leaf2:br100 has too"),
        ("02:00:00:00:00:bb", "the cause is unknown"),
    ],
)
def test_a_leaf_refuses_routes_with_its_own_router_mac(mac, cause):
    net = fabric(leaf2={"imports": "1:101"})
    net.mac("leaf2", "br100", "02:00:00:00:00:aa")
    for node, router in net.routers.items():
        routes = tuple(
            replace(route, paths=(replace(route.paths[0], router_mac=mac),))
            for route in router.evpn.routes
            if node != "leaf2" or route.paths[0].neighbor is None
        )
        net.routers[node] = replace(router, evpn=replace(router.evpn, routes=routes))
    causes = [each.cause for each in findings_of(net) if "dropped at leaf2" in each.message]
    assert causes
    assert all(cause in each for each in causes)


@pytest.mark.parametrize(("prefix", "is_to_blame"), [("0.0.0.0/0", False), ("10.1.0.0/16", True)])
def test_a_vrf_s_unreachable_default_route_is_not_to_be_removed(prefix, is_to_blame):
    net = two_tenants(blue="10.2").unroute("leaf1", "10.1.2.0/24")
    net.put("leaf1", prefix, HopGroup((), type="unreachable"), net.table("leaf1", "red"))
    (finding,) = findings_of(net)
    assert (finding.code, "remove it" in finding.advice) == ("discard-route", is_to_blame)


@pytest.mark.parametrize(("holder", "is_named"), [("br200", True), ("spine1", False)])
def test_a_router_mac_from_another_vrf_is_named(holder, is_named):
    net = two_tenants(blue="10.2")
    right, wrong = net.mac("leaf2", "br100"), net.mac("leaf2", holder)
    for table in ("evpn_neighbors", "bridge_fdb", "vxlan_fdb"):
        entries = net.kernel_fields["leaf1"][table]
        net.kernel(
            "leaf1", **{table: tuple(each._replace(mac=wrong) if each.mac == right else each for each in entries)}
        )
    for leaf in ("leaf1", "leaf2"):
        vnis = {
            vni: Vni(vni, 3, vrf, f"vni{vni}", f"br{vni}", router_mac=net.mac(leaf, f"br{vni}"))
            for vrf, vni in (("red", 100), ("blue", 200))
        }
        net.router(leaf, "router bgp 65000")
        net.routers[leaf] = replace(net.routers[leaf], evpn=EvpnState(True, (), vnis))
    (finding,) = findings_of(net)
    assert ("the router MAC of VRF blue on leaf2" in finding.cause) == is_named


@pytest.mark.parametrize(
    ("line", "tracked", "words"),
    [
        ("", {"10.0.0.1": True}, "a single-hop eBGP session accepts no other address"),
        ("neighbor leaf1 ebgp-multihop 2", {"10.0.0.1": True}, "in spite of `neighbor leaf1 ebgp-multihop 2`"),
        ("", {}, "although the kernel has a route"),
    ],
)
def test_a_relay_that_holds_a_route_as_invalid_comes_before_a_session_that_a_fault_took(line, tracked, words):
    net = fabric().condition(crashed=(("host9", "zebra"),))
    for leaf in ("leaf2", "leaf3"):
        net.unroute(leaf, "10.1.1.0/24")
        own = net.routers[leaf]
        routes = tuple(each for each in own.evpn.routes if each.prefix != "10.1.1.0/24")
        paths = {prefix: each for prefix, each in own.vrf_bgp["red"].paths.items() if prefix != "10.1.1.0/24"}
        red = replace(own.vrf_bgp["red"], paths=paths)
        net.routers[leaf] = replace(own, evpn=replace(own.evpn, routes=routes), vrf_bgp={"red": red})
    for node, far in (("leaf1", "10.0.0.2"), ("leaf2", "10.0.0.1")):
        down = BgpNeighbor(far, "Active", 65000 + int(far[-1]), address=far, evpn_activated=True)
        bgp = net.routers[node].bgp
        net.routers[node] = replace(net.routers[node], bgp=replace(bgp, neighbors=(down, *bgp.neighbors)))
    spine = net.routers["spine1"]
    first, *rest = spine.evpn.routes
    invalid = replace(first, paths=(replace(first.paths[0], valid=False, best=False),), sent_to=())
    evpn = replace(spine.evpn, routes=(invalid, *rest))
    net.routers["spine1"] = replace(spine, config=f"router bgp 65000\n {line}", evpn=evpn, unresolved=tracked)
    (finding,) = findings_of(net)
    assert finding.code == "next-hop-unreachable"
    assert finding.cause.startswith("spine1 holds the EVPN routes of leaf1 as invalid")
    assert words in finding.cause
