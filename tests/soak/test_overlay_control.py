"""The control plane of VRFs and of EVPN multihoming on real FRR."""

import time

from fabriclab.analysis.frr.routers import bgp_of, evpn_of, router_of
from fabriclab.checks.judge import judge
from fabriclab.model.evpn import MAC_IP
from fabriclab.model.scenario import Fail, StepSpec
from tests.live.cases import findings_of
from tests.live.harness.labs import Driver, make_lab, target
from tests.live.harness.test_evpn import run
from tests.machine import require_kernel

PREFIX = "10.50.0.0/24"


def speaker(number, ports, top="", vrfs=""):
    neighbors = "".join(f" neighbor {port} interface peer-group FABRIC\n" for port in ports)
    return f"""frr defaults datacenter
bgp route-map delay-timer 1
ipv6 forwarding
no zebra nexthop kernel enable
{top}
interface lo
 ip address 10.0.0.{number}/32
router bgp {65000 + number}
 bgp router-id 10.0.0.{number}
 bgp bestpath as-path multipath-relax
 neighbor FABRIC peer-group
 neighbor FABRIC remote-as external
{neighbors} address-family ipv4 unicast
  network 10.0.0.{number}/32
 address-family l2vpn evpn
  neighbor FABRIC activate
  advertise-all-vni
 exit-address-family
exit
{vrfs}"""


def l3vni(number):
    return [
        "ip link add red up type vrf table 100",
        f"ip link add br100 address 02:00:00:00:01:0{number} type bridge",
        f"ip link add vni100 type vxlan id 100 local 10.0.0.{number} dstport 4789 nolearning",
        *(f"ip link set {each}" for each in ("br100 master red", "vni100 master br100", "vni100 up", "br100 up")),
    ]


def red(number, lines="", unicast="", policy=""):
    return f"""router bgp {65000 + number} vrf red
 bgp router-id 10.0.0.{number}
 bgp bestpath as-path multipath-relax
{lines}
 address-family ipv4 unicast
  redistribute connected
  {unicast}
 address-family l2vpn evpn
  advertise ipv4 unicast {policy}
 exit-address-family
exit
"""


def border(number, megabits):
    top = f"vrf red\n vni 100\nexit-vrf\nroute-map WEIGH permit 10\n set extcommunity bandwidth {megabits}\nexit"
    return speaker(number, ["eth1"], top, red(number, policy="route-map WEIGH"))


def vlans(last):
    """The same subnet in the VRFs red and blue, on two VLANs of eth3."""
    return [
        line
        for vrf, vlan in (("red", 10), ("blue", 20))
        for line in (
            f"ip link add eth3.{vlan} link eth3 type vlan id {vlan}",
            f"ip link set eth3.{vlan} master {vrf}",
            f"ip link set eth3.{vlan} up",
            f"ip addr add 10.9.0.{last}/31 dev eth3.{vlan}",
        )
    ]


OSPF = """interface eth3.20
 ip ospf area 0
 ip ospf network point-to-point
 ip ospf hello-interval 1
router ospf vrf blue
 ospf router-id 10.0.0.{}
"""


def test_sessions_weights_and_captures_in_vrfs(tmp_path, frr):
    require_kernel("VRF", "VLAN", "VXLAN")

    def peering(number, last):
        lines = f" bgp router-id 10.0.0.{number}\n neighbor 10.9.0.{last} remote-as external\n"
        lines += f" neighbor 10.9.0.{last} timers connect 1\n"
        return f"router bgp {65000 + number} vrf blue\n{lines}exit\n", lines

    (leaf_blue, leaf_red), (edge_blue, edge_red) = peering(1, 1), peering(5, 0)
    routers = {
        "leaf": speaker(
            1, ["eth1", "eth2"], "vrf red\n vni 100\nexit-vrf", red(1, leaf_red) + leaf_blue + OSPF.format(1)
        ),
        "spine": speaker(2, ["eth1", "eth2", "eth3", "eth4"]),
        "border1": border(3, 100),
        "border2": border(4, 300),
        "edge": f"frr defaults datacenter\n{edge_blue}router bgp 65005 vrf red\n{edge_red}exit\n{OSPF.format(5)}",
    }
    blue = "ip link add blue up type vrf table 200"
    commands = {
        "leaf": [*l3vni(1), blue, *vlans(0)],
        "edge": ["ip link add red up type vrf table 100", blue, *vlans(1)],
        **{f"border{n}": [*l3vni(n + 2), "ip addr add 10.50.0.1/24 dev red"] for n in (1, 2)},
    }
    links = ["leaf:eth1 spine:eth1", "leaf:eth2 spine:eth2", "border1:eth1 spine:eth3", "border2:eth1 spine:eth4"]
    lab = make_lab(tmp_path, [*links, "leaf:eth3 edge:eth3"], routers, commands=commands, daemons=("bgpd", "ospfd"))
    recording = run(lab, frr, "link leaf edge")

    baseline = recording.baseline.snapshot
    in_red = bgp_of(baseline, "leaf", "red")
    assert {(path.next_hop, path.bandwidth) for path in in_red.paths[PREFIX] if path.details.from_rd} == {
        ("10.0.0.3", 10**8),
        ("10.0.0.4", 3 * 10**8),
    }
    assert PREFIX in {prefix for each in in_red.sent[0].routes for prefix in each.prefixes}
    assert PREFIX not in {
        prefix for each in bgp_of(baseline, "leaf", "blue").sent[0].routes for prefix in each.prefixes
    }
    assert router_of(baseline, "leaf").adjacencies == {"OSPF": {"eth3.20": 1}}
    vni = evpn_of(baseline, "leaf").vnis[100]
    assert (vni.layer, vni.vrf, vni.up, vni.import_targets) == (3, "red", True, ("*:100",))
    assert vni.remote_vteps == ("10.0.0.3", "10.0.0.4")
    first, cut, restored = (step for scenario in judge(recording).scenarios for step in scenario.steps)
    for step in (first, restored):
        assert not findings_of(step, "sessions", "config", "ucmp", "restoration", "observation")
    assert {each.code for each in findings_of(cut, "sessions")} == {"neighbor-down-by-fault"}


SEGMENT = "interface bond1\n evpn mh es-id 1\n evpn mh es-sys-mac 44:38:39:ff:00:01\ninterface eth1\n evpn mh uplink"


def multihomed_leaf(number):
    return [
        "ip link add br10 address 02:00:00:00:10:10 up type bridge ageing_time 1500",
        f"ip link add vni10 master br10 up type vxlan id 10 local 10.0.0.{number} dstport 4789 nolearning",
        "ip link add bond1 type bond mode 802.3ad lacp_rate fast miimon 100 ad_actor_system 44:38:39:ff:00:01",
        "ip link set eth2 down",
        "ip link set eth2 master bond1",
        "ip link set bond1 master br10 up",
        "ip addr add 10.10.0.1/24 dev br10",
        "ip addr add fd10::1/64 dev br10 nodad",
    ]


def test_a_multihomed_host_stays_advertised_while_the_lab_is_idle(tmp_path, frr):
    require_kernel("bond", "VXLAN")
    routers = {f"leaf{number}": speaker(number, ["eth1"], SEGMENT) for number in (1, 2)}
    commands = {f"leaf{number}": multihomed_leaf(number) for number in (1, 2)}
    commands["host"] = [
        "ip link add bond0 type bond mode 802.3ad lacp_rate fast miimon 100",
        *(f"ip link set {port} {setting}" for port in ("eth1", "eth2") for setting in ("down", "master bond0")),
        "ip link set bond0 up",
        "ip addr add 10.10.0.10/24 dev bond0",
        "ip addr add fd10::10/64 dev bond0 nodad",
        "ip route replace default via 10.10.0.1",
        "ip -6 route replace default via fd10::1",
    ]
    links = ["leaf1:eth1 leaf2:eth1", "leaf1:eth2 host:eth1", "leaf2:eth2 host:eth2"]

    def advertised(snapshot):
        routes = (each for each in evpn_of(snapshot, "leaf1").routes if each.type == MAC_IP)
        return {each.address for each in routes if any(path.esi for path in each.paths)} - {""}

    with Driver(make_lab(tmp_path, links, routers, ("host",), commands=commands), frr) as lab:
        assert not lab.first.unsettled
        assert advertised(lab.baseline) >= {"10.10.0.10", "fd10::10"}
        segments = [evpn_of(lab.baseline, leaf).segments[0] for leaf in routers]
        assert [(each.up, each.designated_forwarder) for each in segments] == [(True, True), (True, False)]
        time.sleep(50)  # Longer than the bridge's ageing time, and than a neighbour stays reachable.
        assert advertised(lab.live.perform(StepSpec("idle")).snapshot) == advertised(lab.baseline)
        assert advertised(lab.do(Fail(target("link leaf1 host")))) >= {"10.10.0.10", "fd10::10"}
