"""The control plane of an overlay on real FRR: what is recorded of it, and that it settles."""

from dataclasses import replace

from fabriclab.analysis.frr.routers import bgp_of, evpn_of
from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge
from fabriclab.harness.runner import Runner
from fabriclab.model.evpn import MAC_IP, MULTICAST
from fabriclab.model.scenario import Fail, Scenario, StepSpec
from tests.live.cases import failures_of, findings_of
from tests.live.harness.labs import Driver, exits, make_lab, target
from tests.machine import require_kernel


def router(asn, address, peers, evpn=""):
    """An unnumbered underlay on eth1 and eth2, and EVPN between loopbacks."""
    overlay = "".join(f" neighbor {peer} peer-group OVERLAY\n" for peer in peers)
    return f"""frr defaults datacenter
ipv6 forwarding
no zebra nexthop kernel enable
interface lo
 ip address {address}/32
router bgp {asn}
 bgp router-id {address}
 bgp bestpath as-path multipath-relax
 no bgp default ipv4-unicast
 coalesce-time 0
 timers bgp 1 5
 neighbor FABRIC peer-group
 neighbor FABRIC remote-as external
 neighbor FABRIC timers connect 1
 neighbor eth1 interface peer-group FABRIC
 neighbor eth2 interface peer-group FABRIC
 neighbor OVERLAY peer-group
 neighbor OVERLAY remote-as external
 neighbor OVERLAY timers connect 1
 neighbor OVERLAY ebgp-multihop 2
 neighbor OVERLAY update-source lo
{overlay} address-family ipv4 unicast
  neighbor FABRIC activate
  network {address}/32
 address-family l2vpn evpn
  neighbor OVERLAY activate
  {evpn}
"""


def leaf_devices(number):
    return [
        "ip link add br10 type bridge",
        f"ip link add vni10 mtu 9000 type vxlan id 10 local 10.0.0.{number} dstport 4789 nolearning",
        "ip link set vni10 master br10 up",
        "ip link set eth3 mtu 9000 master br10",
        f"ip addr add 10.10.0.{number}/24 dev br10",
        f"ip addr add fd10::{number}/64 dev br10 nodad",
        "ip link set br10 up",
    ]


def host(number):
    return [
        "ip link set eth1 mtu 9000",
        f"ip addr add 10.10.0.1{number}/24 dev eth1",
        f"ip addr add fd10::1{number}/64 dev eth1 nodad",
        f"ip route replace default via 10.10.0.{number}",
        f"ip -6 route replace default via fd10::{number}",
    ]


def run(lab, frr, *faults):
    scenarios = tuple(Scenario(each, (StepSpec(each, Fail(target(each))),)) for each in faults)
    with Runner(replace(lab, scenarios=scenarios), BackendOptions(frr=frr), lambda message: None) as runner:
        return runner.run_all(scenarios)


def test_silent_hosts_are_advertised_and_an_overlay_session_ends_with_its_link(tmp_path, frr):
    require_kernel("VXLAN")
    leaves, spines = ("10.0.0.1", "10.0.0.2"), ("10.0.1.1", "10.0.1.2")
    routers = {f"leaf{n}": router(65000 + n, each, spines, "advertise-all-vni") for n, each in enumerate(leaves, 1)}
    routers |= {f"spine{n}": router(65100, each, leaves) for n, each in enumerate(spines, 1)}
    links = [f"leaf{leaf}:eth{spine} spine{spine}:eth{leaf}" for leaf in (1, 2) for spine in (1, 2)]
    links += ["leaf1:eth3 h1:eth1", "leaf2:eth3 h2:eth1"]
    commands = {"leaf1": leaf_devices(1), "leaf2": leaf_devices(2), "h1": host(1), "h2": host(2)}
    recording = run(make_lab(tmp_path, links, routers, ("h1", "h2"), commands=commands), frr, "link leaf1 spine1")

    baseline, (cut, restored) = recording.baseline.snapshot, recording.scenarios[0].steps
    evpn = evpn_of(baseline, "leaf1")
    vni = evpn.vnis[10]
    assert (vni.layer, vni.device, vni.local_vtep, vni.remote_vteps) == (2, "vni10", "10.0.0.1", ("10.0.0.2",))
    assert (evpn.enabled, vni.up, vni.import_targets, vni.export_targets) == (True, True, ("*:10",), ("65001:10",))
    heard = {(each.type, each.address): each for each in evpn.routes if each.paths[0].neighbor}
    assert {(MAC_IP, "10.10.0.12"), (MAC_IP, "fd10::12"), (MULTICAST, "10.0.0.2")} <= heard.keys()
    paths = heard[MAC_IP, "10.10.0.12"].paths
    assert {(each.neighbor, each.next_hop, each.vnis) for each in paths} == {(s, "10.0.0.2", (10,)) for s in spines}
    assert all(vni.imports(each.route_targets) for each in paths)

    assert {each.name for each in bgp_of(cut.snapshot, "leaf1").neighbors if not each.established} == {
        "eth1",
        spines[0],
    }
    for table in ("vxlan_fdb", "evpn_neighbors"):
        assert getattr(restored.snapshot.nodes["leaf1"].kernel, table) == getattr(baseline.nodes["leaf1"].kernel, table)
    steps = [step for scenario in judge(recording).scenarios for step in scenario.steps]
    assert [failures_of(step) for step in steps] == [[], [], []]
    assert {each.code for each in findings_of(steps[1], "sessions")} == {"neighbor-down-by-fault"}


def test_a_multihop_session_whose_connections_collided_carries_routes(tmp_path):
    def config(own, far, more=""):
        return f"""frr defaults datacenter
interface lo
 ip address 10.0.0.{own}/32
router bgp 6500{own}
 no bgp network import-check
 bgp router-id 192.0.2.{far}
 coalesce-time 0
 neighbor 10.0.0.{far} remote-as external
 neighbor 10.0.0.{far} ebgp-multihop 2
 neighbor 10.0.0.{far} update-source lo
 neighbor 10.0.0.{far} timers connect 1
{more}
 address-family ipv4 unicast
  network 10.{own}.0.0/24
"""

    routers = {"a": config(1, 2, " neighbor 10.0.0.2 shutdown"), "b": config(2, 1, " neighbor 10.0.0.1 passive")}
    commands = {
        name: [f"ip addr add 10.9.0.{own}/24 dev eth1", f"ip route add 10.0.0.{far} via 10.9.0.{far}"]
        for name, own, far in (("a", 1, 2), ("b", 2, 1))
    }
    with Driver(make_lab(tmp_path, ["a:eth1 b:eth1"], routers, commands=commands)) as lab:
        # While b's bgpd is stopped, a's own connection waits for an OPEN, and meets a second one. a's higher ID wins.
        lab.run("b", "ip route add 10.9.0.1/32 dev eth1 src 10.0.0.2; kill -STOP $(cat /var/run/frr/bgpd.pid)")
        lab.run("a", "vtysh -c configure -c 'router bgp' -c 'no neighbor 10.0.0.2 shutdown'")
        lab.run("a", "for _ in $(seq 200); do vtysh -c 'show bgp summary' | grep OpenSent && exit; done; exit 1")
        resume = "kill -CONT $(cat /var/run/frr/bgpd.pid)"
        lab.run("b", f"bash -c 'exec </dev/tcp/10.9.0.1/179 >/dev/null; head -c1; {resume}; cat'")
        assert exits(lab.observe().snapshot, "a", "10.2.0.0/24") == {"eth1"}
