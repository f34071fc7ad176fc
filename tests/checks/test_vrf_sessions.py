"""`sessions`, `config` and `ucmp` in VRFs and in the EVPN family."""

from dataclasses import replace

import pytest

from fabriclab.analysis.frr.config import parse_config
from fabriclab.analysis.restart import differences
from fabriclab.checks import config, hardware, sessions, ucmp
from fabriclab.checks.judge import judge
from fabriclab.model.bgp import BgpNeighbor, BgpPath, BgpState, PathDetails
from fabriclab.model.intent import HardwareBudget, Waiver
from fabriclab.model.kernel import HopGroup, NextHop
from fabriclab.model.recording import BfdPeer, Environment, FrrRun
from tests.bgp_builders import BgpNet, M, assert_findings
from tests.builders import recording
from tests.evpn_builders import fabric
from tests.overlay_builders import Overlay, underlay

PREFIX = "10.50.0.0/24"
BY_ID = "router bgp 65001 vrf red\n bgp bestpath compare-routerid\n"


class Tenants(Overlay, BgpNet):
    def peer(self, node, vrf, name, state="Established", *lines, **fields):
        """Add a neighbour, with its lines in the config."""
        numbered = name[0].isdigit()
        up = (4,) if state == "Established" else ()
        fields = {"families": (4,), "negotiated": up, **fields}
        neighbor = BgpNeighbor(name, state, None, name if numbered else None, None if numbered else name, **fields)
        router = self.routers[node]
        bgp = router.bgp_instances.get(vrf) or replace(router.bgp, neighbors=())
        bgp = replace(bgp, neighbors=(*bgp.neighbors, neighbor))
        self.state(node, **({"vrf_bgp": router.vrf_bgp | {vrf: bgp}} if vrf else {"bgp": bgp}))
        opening = f"router bgp {bgp.asn}{f' vrf {vrf}' if vrf else ''}"
        return self.configure(node, opening, *(f"neighbor {name} {each}" for each in ("remote-as external", *lines)))


def bare(*links):
    net = Tenants(*links)
    for node in net.routers:
        net.bgp(node, neighbors=()).state(node, covers_vrfs=True)
    return net


def subinterfaces(blue="Established", vlan=20, far="10.9.0.1"):
    """pe and ce use one subnet in red and in blue, on two VLANs. They are also joined by way of p."""
    net = bare("pe:eth1 ce:eth1", "pe p", "p ce")
    for node, own, other in (("pe", 0, far), ("ce", 1, "10.9.0.0")):
        for vrf, tag in (("red", 10), ("blue", vlan if node == "ce" else 20)):
            name = f"eth1.{tag}"
            net.vlan(node, name, "eth1", tag).vrf(node, vrf, name).address(node, name, f"10.9.0.{own}/29")
            net.peer(
                node, vrf, other if vrf == "blue" else f"10.9.0.{1 - own}", blue if vrf == "blue" else "Established"
            )
    return net


def customers(vrf="blue", state="Established"):
    """Two customers with the same address, each in its own default VRF. The neighbour for ce2 is in `vrf`."""
    net = bare("pe ce1", "pe ce2").vrf("pe", "red", "ce1").vrf("pe", "blue", "ce2")
    for ce, own, now in (("ce1", "red", "Established"), ("ce2", vrf, state)):
        net.address("pe", ce, "10.9.0.0/31").address(ce, "pe", "10.9.0.1/31")
        net.peer("pe", own, "10.9.0.1", now).peer(ce, "", "10.9.0.0", now)
    return net


def bonded(state="Established"):
    net = bare("a:eth1 b:eth1", "a:eth2 b:eth2")
    for node in "ab":
        net.bond(node, "bond0", "eth1", "eth2").interface(node, "bond0", addresses=(f"fe80::{node}/64",))
        net.peer(node, "", "bond0", state)
    return net


def between_vrfs(state):
    net = bare("a b")
    for vrf, name, other, last in (("red", "r", "b0", 0), ("blue", "b0", "r", 1)):
        net.interface("a", name, parent=other).vrf("a", vrf, name).address("a", name, f"10.9.0.{last}/31")
        net.peer("a", vrf, f"10.9.0.{1 - last}", state)
    return net


def loopbacks(state="Established", spine=None):
    """A leaf and a spine with a session on their cable and one for EVPN between their loopbacks, and a second way."""
    net = Tenants("leaf spine", "leaf other", "other spine")
    evpn = {"families": (), "negotiated": (), "evpn_activated": True, "evpn_negotiated": state == "Established"}
    for node, peer, own, far in (("leaf", "spine", 1, 2), ("spine", "leaf", 2, 1)):
        net.address(node, "lo", f"10.0.0.{own}/32").route(node, f"10.0.0.{far}/32", peer)
        if node == "leaf" or spine != "absent":
            fields = evpn | (spine or {} if node == "spine" else {})
            net.peer(node, "", f"10.0.0.{far}", state, "update-source lo", "ebgp-multihop 2", **fields)
    return net


def wanting_evpn(net, node, peer, *lines):
    return net.neighbor(node, peer, evpn_activated=True).configure(node, "address-family l2vpn evpn", *lines)


def spine_without_evpn():
    net = Tenants("leaf1 spine", "leaf2 spine").vxlan("leaf2", "vni10", 10).address("leaf2", "lo", "10.0.0.2/32")
    net.route("leaf1", "10.0.0.2/32", "spine").route("spine", "10.0.0.2/32", "leaf2")
    return wanting_evpn(net, "leaf1", "spine", "neighbor FABRIC activate")


def ospf_on_vlans():
    net = subinterfaces()
    for node in ("pe", "ce"):
        net.state(node, adjacencies={"OSPF": {"eth1.10": 1, "eth1.20": 0}})
    return net


def bfd_in_blue_at_one_end():
    net = subinterfaces()
    red = {"pe": BfdPeer("10.9.0.1", "up", vrf="red"), "ce": BfdPeer("10.9.0.0", "up", vrf="red")}
    net.state("ce", bfd=(red["ce"],), daemons=("zebra", "bgpd", "bfdd"))
    return net.state("pe", bfd=(red["pe"], BfdPeer("10.9.0.1", "down", vrf="blue")))


SESSIONS = {
    "two tenants on one cable": (subinterfaces(), []),
    "one of them down": (
        subinterfaces("Active"),
        [("failure session-down", "1 BGP session down: ce:eth1.20 (VRF blue) - pe:eth1.20 (VRF blue)", "vrf blue")],
    ),
    "their cable cut": (subinterfaces("Active").cut("pe:eth1"), [("warning neighbor-down-by-fault",)]),
    "another cable cut": (subinterfaces("Active").cut("pe:p"), [("failure session-down",)]),
    "two VLANs": (subinterfaces("Active", vlan=21), [("failure vlan-mismatch", "ce:eth1.21 uses VLAN 21", "VLAN 20")]),
    "a mistyped address on a VLAN": (
        subinterfaces("Active", far="10.9.0.3"),
        [("failure wrong-neighbor-address", "10.9.0.3", "ce:eth1.20 has 10.9.0.1/29")],
    ),
    "two customers with one address": (customers(), []),
    "one customer down": (customers(state="Active"), [("failure session-down", "ce2:pe - pe:ce2 (VRF blue)")]),
    "the neighbour in the default VRF": (
        customers("", "Active"),
        [("failure wrong-vrf", "pe:ce2 is in VRF blue", "configured in VRF default")],
    ),
    "a bond": (bonded(), []),
    "a bond that is down": (bonded("Idle"), [("failure session-down", "a:bond0 - b:bond0")]),
    "a bond with both members cut": (bonded("Idle").cut("a:eth1").cut("a:eth2"), [("warning neighbor-down-by-fault",)]),
    "two VRFs of one router": (between_vrfs("Established"), []),
    "those two down": (between_vrfs("Active"), [("failure wrong-as", "a:b0 (VRF blue) - a:r (VRF red)")]),
    "an overlay session": (loopbacks(), []),
    "IPv4 at one end of it, beside a session on the cable": (
        loopbacks().neighbor("leaf", "10.0.0.2", families=(4,)).configure("leaf", "neighbor 10.0.0.2 activate"),
        [("warning family-not-negotiated",)],
    ),
    "an overlay session at one end": (loopbacks("Active", "absent"), [("failure neighbor-not-configured", "spine")]),
    "no family in common": (
        loopbacks("Active", {"evpn_activated": False, "families": (4,)}),
        [("failure family-not-negotiated", "spine has not activated EVPN")],
    ),
    "EVPN at one end, by name": (
        wanting_evpn(Tenants("a b"), "a", "b", "neighbor b activate"),
        [("failure family-not-negotiated", "up without EVPN", "l2vpn evpn` on b")],
    ),
    "EVPN from a peer group, to a spine": (spine_without_evpn(), [("failure family-not-negotiated", "on spine")]),
    "EVPN from a peer group, to a server": (
        wanting_evpn(Tenants("a b"), "a", "b", "neighbor ALL activate"),
        [("warning family-not-negotiated",)],
    ),
    "OSPF on VLANs": (ospf_on_vlans(), [("failure adjacency-down", "ce:eth1.20 - pe:eth1.20")]),
    "BFD in one of two VRFs": (bfd_in_blue_at_one_end(), [("failure bfd-down", "pe:eth1.20 (VRF blue)")]),
}


@pytest.mark.parametrize(("net", "expected"), SESSIONS.values(), ids=SESSIONS)
def test_sessions(net, expected):
    assert_findings(sessions.check(net.context()), *expected)


def test_a_neighbour_in_a_vrf_without_a_device():
    net = bare("a b").peer("a", "red", "b", "Idle").peer("b", "", "a", "Idle")
    assert_findings(sessions.check(net.context()), ("failure missing-vrf", "a has no VRF device called red"))


@pytest.mark.parametrize(
    ("before", "code"), [("Established", "warning neighbor-down-by-fault"), ("Active", "failure peer-unreachable")]
)
def test_a_fault_excuses_an_overlay_session_that_was_up(before, code):
    cut = loopbacks("Active").cut("leaf:spine").unroute("leaf", "10.0.0.2/32").unroute("spine", "10.0.0.1/32")
    found = sessions.check(cut.context(baseline=loopbacks(before))).findings
    assert {f"{each.severity} {each.code}" for each in found} == {code}


def test_tenants_that_share_addresses_peer_within_their_own_tenant():
    net = bare("red1 pe", "blue1 pe", "red2 pe", "blue2 pe")
    for vrf in ("red", "blue"):
        for own, other in ((1, 2), (2, 1)):
            name = f"{vrf}{own}"
            net.vrf("pe", vrf, name).address(name, "pe", f"10.1.{own}.10/24").peer(name, "", f"10.1.{other}.10")
    peers = {each.node: each.peer for each in net.context().all_sessions if each.mirror}
    assert peers == {"red1": "red2", "red2": "red1", "blue1": "blue2", "blue2": "blue1"}


def leaf1(net=None, lines="", **fields):
    net = net or fabric()
    router = net.routers["leaf1"]
    net.routers["leaf1"] = replace(router, config=router.config + lines, **fields)
    return net


def vni_down(change):
    net = fabric()
    evpn = net.routers["leaf1"].evpn
    change(net)
    return leaf1(net, evpn=replace(evpn, vnis={100: replace(evpn.vnis[100], up=False)}))


def not_enabled():
    net = fabric().kernel("leaf1", vxlan_fdb=())
    return leaf1(net, evpn=replace(net.routers["leaf1"].evpn, enabled=False))


CONFIGS = {
    "sound": (fabric(), []),
    "a management VRF with no device": (
        leaf1(lines="vrf mgmt\ninterface eth0 vrf mgmt\nrouter bgp 65001 vrf mgmt\n"),
        [],
    ),
    "a tenant that the router does not have": (
        leaf1(lines="vrf blue\nvrf green\n vni 300\n"),
        [("warning missing-vrf", "green")],
    ),
    "a mistyped VRF": (leaf1(lines="vrf bleu\n vni 300\n"), [("failure missing-vrf", "bleu", "has the VRF blue")]),
    "a VRF whose VNI exists": (
        leaf1(fabric().vxlan("leaf1", "vni300", 300), "vrf blue\nvrf green\n vni 300\n"),
        [("failure missing-vrf", "vni300 has its VNI")],
    ),
    "an L3VNI without a device": (
        vni_down(lambda net: net.retune("leaf1", "vni100", vni=101)),
        [("failure l3vni-down", "L3VNI 100 of VRF red", "no VXLAN device has VNI 100", "leaf1/frr.conf:2")],
    ),
    "an L3VNI whose bridge is down": (
        vni_down(lambda net: net.interface("leaf1", "br100", up=False)),
        [("failure l3vni-down", "br100 is down")],
    ),
    "an L3VNI in another VRF": (
        vni_down(lambda net: net.vrf("leaf1", "blue", "br100")),
        [("failure l3vni-down", "br100 is in VRF blue")],
    ),
    "no advertise-all-vni": (not_enabled(), [("failure evpn-not-enabled", "vni100", "advertise-all-vni")]),
    "a static tunnel": (not_enabled().flood("leaf1", "vni100", "leaf2"), []),
    "a namespace": (leaf1(lines="vrf ns1\n", namespace_vrfs=("ns1",)), [("error not-modelled", "ns1")]),
    "an MPLS VPN": (
        leaf1(lines="router bgp 65001\n address-family ipv4 vpn\n  neighbor spine1 activate\n"),
        [("error not-modelled", "MPLS")],
    ),
    "bgpd missed a VRF": (leaf1(vrf_bgp={}), [("failure config-not-loaded", "vrf red")]),
}


@pytest.mark.parametrize(("net", "expected"), CONFIGS.values(), ids=CONFIGS)
def test_config(net, expected):
    assert_findings(config.check(net.context()), *expected)


def test_a_waiver_of_a_retired_code_is_only_unused():
    net = fabric()
    net.intent_fields["waivers"] = (Waiver("evpn-not-modelled", "old"),)
    steps = [step for each in judge(recording(net.intent(), net.record())).scenarios for step in each.steps]
    assert [
        each.code for step in steps for check in step.checks for each in check.findings if "waiver" in each.code
    ] == ["unused-waiver"]


def weighted(bandwidths, weights, prefix=PREFIX):
    """leaf1 has a route of red from leaf2 and leaf3, each twice. A weight of 0 leaves a next hop out."""
    net, gateway = fabric(), "::ffff:10.0.0.{}" if ":" in prefix else "10.0.0.{}"
    paths = [
        BgpPath(
            "spine1", multipath=True, next_hop=gateway.format(leaf), bandwidth=each, details=PathDetails(from_rd="1:1")
        )
        for leaf, each in enumerate(bandwidths, 2)
    ]
    hops = tuple(NextHop("br100", gateway.format(leaf), weight) for leaf, weight in enumerate(weights, 2) if weight)
    net.put("leaf1", prefix, HopGroup(hops), net.table("leaf1", "red"))
    return leaf1(net, vrf_bgp={"red": BgpState(65001, "10.0.0.1", paths={prefix: (*paths, *paths)})})


WEIGHTS = {
    "equal": (weighted((None, None), (1, 1)), []),
    "in proportion": (weighted((100 * M, 300 * M), (25, 75)), []),
    "percentages of every copy": (weighted((100 * M, 300 * M), (12, 37), "fd00:50::/64"), []),
    "ignored": (
        weighted((100 * M, 300 * M), (1, 1)),
        [("failure bandwidth-ignored", "10.50.0.0/24 in VRF red 50%:50%", "leaf2 (10.0.0.2)", "25%:75%")],
    ),
    "one VTEP without a bandwidth": (weighted((100 * M, None), (1, 1)), [("failure missing-bandwidth", "from leaf3")]),
    "a multihomed host that one VTEP has lost": (weighted((None, None), (1, 0)), []),
    "other next hops than VTEPs": (weighted((100 * M, 300 * M), (1, 0)), [("warning weights-not-judged",)]),
}


@pytest.mark.parametrize(("net", "expected"), WEIGHTS.values(), ids=WEIGHTS)
def test_weights_over_vteps(net, expected):
    verdict = ucmp.check(net.context())
    assert verdict.checked == 1
    assert_findings(verdict, *expected)


@pytest.mark.parametrize(("routes", "expected"), [(7, []), (6, [("failure too-many-routes", "leaf1 needs 7")])])
def test_a_budget_counts_the_routes_of_every_vrf_but_not_its_addresses(routes, expected):
    net = underlay(1, 1, hardware=(HardwareBudget("leaf", routes=routes),))
    net.fabric.nodes["leaf1"] = replace(net.fabric.nodes["leaf1"], role="leaf")
    for number in range(7):
        net.interface("leaf1", f"port{number}").vrf("leaf1", f"vrf{number}", f"port{number}")
        net.address("leaf1", f"port{number}", "10.1.0.1/24")
    assert_findings(hardware.check(net.context()), *expected)


@pytest.mark.parametrize(("ran", "code"), [("8.4.4", "wrong-release"), ("10.2.1", "l3vni-down")])
def test_one_device_for_all_vnis_needs_frr_9(ran, code):
    net = vni_down(lambda net: net.retune("leaf1", "vni100", vni=0))
    environment = Environment("netns", {}, (FrrRun(("leaf1",), "frr:10.3.0", ran),))
    step = judge(replace(recording(net.intent(), net.record()), environment=environment)).scenarios[0].steps[0]
    assert [each.code for check in step.checks if check.name == "config" for each in check.findings] == [code]


def chosen(vtep, lines=""):
    net = weighted((None, None), (vtep == 2, vtep == 3))
    bgp = net.routers["leaf1"].vrf_bgp["red"]
    paths = [replace(each, multipath=each.next_hop.endswith(str(vtep))) for each in bgp.paths[PREFIX]]
    return leaf1(net, lines, vrf_bgp={"red": replace(bgp, paths={PREFIX: tuple(paths)})})


@pytest.mark.parametrize(
    ("changed", "booted", "subjects"),
    [
        (fabric(), fabric(), []),
        (
            fabric(),
            fabric(leaf3={"imports": "1:101"}),
            ["VNI 100", "the route to 10.1.1.0/24", "the route to 10.1.2.0/24"],
        ),
        (chosen(2), chosen(3), []),
        (chosen(2, BY_ID), chosen(3, BY_ID), [f"the route to {PREFIX}"]),
    ],
)
def test_what_a_restart_would_change_in_an_overlay(changed, booted, subjects):
    found = differences(changed.intent(), changed.snapshot(), booted.snapshot())
    assert len(found) == len(subjects)
    assert all(each.subject.startswith(subject) for each, subject in zip(found, subjects, strict=True))


def test_a_config_answers_for_each_vrf_and_each_vni():
    parsed = parse_config("""vni 50
vrf red
 vni 100
exit-vrf
router bgp 1
 neighbor a remote-as 2
 neighbor a route-map IN in
 address-family l2vpn evpn
  no neighbor a route-map IN in
  vni 10
   route-target both 1:10
  exit-vni
  vni 20
   route-target import 1:20
  advertise-all-vni
  no vni 20
router bgp 3 vrf red
 neighbor b remote-as 4
 address-family l2vpn evpn
  route-target export 1:100
""")
    red = parsed.in_vrf("red")
    assert [(each.asn, list(each.neighbors)) for each in (parsed, red)] == [(1, ["a"]), (3, ["b"])]
    assert {number: line.vrf for number, line in parsed.l3vnis.items()} == {50: None, 100: "red"}
    assert parsed.neighbor_setting("a", "route-map").line == 7
    assert [line.line for line in parsed.route_targets("import", 10)] == [11]
    assert not parsed.route_targets("import", 20) and parsed.evpn.find("advertise-all-vni")
    assert ([line.line for line in red.route_targets("export")], red.route_targets("import")) == ([20], [])
