from fabriclab.model.scenario import Drain, Fail, FaultMode
from tests.live.harness.labs import Driver, make_lab, target

HUB = """\
frr defaults datacenter
bgp route-map delay-timer 1
route-map MINE permit 10
 set local-preference 300
exit
router bgp 65000
 bgp router-id 192.0.2.100
 coalesce-time 0
 neighbor G peer-group
 neighbor G remote-as external
 neighbor 10.9.3.2 peer-group G
 bgp listen range 10.9.0.0/16 peer-group G
 bgp listen range fd09::/16 peer-group G
 address-family ipv4 unicast
  neighbor G route-map MINE in
 exit-address-family
 address-family ipv6 unicast
  neighbor G activate
 exit-address-family
exit
"""
SPOKE = """\
frr defaults datacenter
bgp route-map delay-timer 1
router bgp 6500{n}
 bgp router-id 192.0.2.{n}
 no bgp network import-check
 coalesce-time 0
 neighbor {hub} remote-as 65000
 neighbor {hub} timers connect 1
 address-family ipv{version} unicast
  neighbor {hub} activate
  network {prefix}
 exit-address-family
exit
"""
SPOKES = {1: 4, 2: 4, 3: 4, 4: 6}


def address(n, end):
    return f"10.9.{n}.{end}" if SPOKES[n] == 4 else f"fd09:{n}::{end}"


def prefix(n):
    return f"10.{n}.0.0/24" if SPOKES[n] == 4 else f"fd00:{n}::/64"


def interface(name, n, end):
    line = f"ip address {address(n, end)}/24" if SPOKES[n] == 4 else f"ipv6 address {address(n, end)}/64"
    return f"interface {name}\n {line}\nexit\n"


def preferences(snapshot):
    return [snapshot.nodes["hub"].router.bgp.paths[prefix(n)][0].local_preference for n in SPOKES]


def test_a_drain_picks_its_neighbour_out_of_a_listen_range(tmp_path, frr):
    """r3 is a configured member of the same peer group, and r4 connects over IPv6."""
    routers = {"hub": HUB + "".join(interface(f"eth{n}", n, 1) for n in SPOKES)}
    for n, version in SPOKES.items():
        config = SPOKE.format(n=n, hub=address(n, 1), version=version, prefix=prefix(n))
        routers[f"r{n}"] = config + interface("eth1", n, 2)
    with Driver(make_lab(tmp_path, [f"hub:eth{n} r{n}:eth1" for n in SPOKES], routers), frr) as lab:
        assert preferences(lab.baseline) == [300, 300, 300, None]
        assert preferences(lab.do(Drain(target("link hub r1")))) == [0, 300, 300, None]
        lab.do(Drain(target("link hub r3")))
        assert preferences(lab.do(Drain(target("link hub r4")))) == [0, 300, 0, 0]
        assert preferences(lab.do(Fail(target("node hub"), FaultMode.RESTART))) == [0, 300, 0, 0]
        lab.restore()
        assert preferences(lab.snapshot) == [300, 300, 300, None]
        assert "FABRICLAB" not in lab.run("hub", "vtysh -c 'show running-config'")
