"""Applying configs and draining, in VRFs and in the EVPN family."""

import re

from fabriclab.model.scenario import Apply, Drain
from fabriclab.model.topology import NodeFile
from tests.live.harness.labs import Driver, make_lab, target


def devices(number):
    lines = [f"ip address add 10.0.0.{number}/32 dev lo"]
    for vrf, vni in (("red", 100), ("blue", 200)):
        lines += [
            f"ip link add name {vrf} up type vrf table {vni}",
            f"ip link add name br{vni} master {vrf} up type bridge",
            f"ip link add name vni{vni} master br{vni} up type vxlan id {vni} local 10.0.0.{number} dstport 4789",
        ]
    return [
        *lines,
        "ip link add name br10 up type bridge",
        f"ip link add name vni10 master br10 up type vxlan id 10 local 10.0.0.{number} dstport 4789",
        "ip link add link eth1 name eth1.5 master red up type vlan id 5",
        f"ip address add 10.5.0.{number}/24 dev eth1.5",
    ]


def config(number, asn=None, *, red_vrf="vni 100", evpn="", red="", blue=None):
    asn, other = asn or 65000 + number, 3 - number
    blue_lines = f"vrf blue\n vni 200\nexit-vrf\nrouter bgp {asn} vrf blue\n address-family l2vpn evpn\n{blue}\n"
    return f"""frr defaults datacenter
bgp route-map delay-timer 1
route-map M permit 10
exit
vrf red
 {red_vrf}
exit-vrf
router bgp {asn}
 bgp router-id 10.0.0.{number}
 neighbor eth1 interface remote-as external
 neighbor eth1 timers connect 1
 network 10.0.0.{number}/32
 address-family l2vpn evpn
  neighbor eth1 activate
  neighbor eth1 route-map M in
  advertise-all-vni
{evpn}
 exit-address-family
exit
router bgp {asn} vrf red
 bgp router-id 10.5.0.{number}
 no bgp network import-check
 neighbor 10.5.0.{other} remote-as external
 neighbor 10.5.0.{other} timers connect 1
 neighbor 10.5.0.{other} weight 10
 network 10.{number}.0.0/24
 address-family l2vpn evpn
{red}
 exit-address-family
exit
{"" if blue is None else blue_lines}"""


def targets(both):
    """FRR 8.4 frees the target of a VRF's `route-target both` twice, and crashes."""
    return f"route-target import {both}\nroute-target export {both}"


RED = f"{targets('1:100')}\nroute-target import 1:7\nadvertise ipv4 unicast"
L2VNI = "vni 10\nrd 1:10\nroute-target import 1:10\nadvertise-svi-ip\nexit-vni"
FIRST = {"evpn": f"neighbor eth1 attribute-unchanged next-hop\n{L2VNI}", "red": RED, "blue": targets("1:200")}
CHANGED = {
    "red_vrf": "vni 200\nip route 10.9.0.0/24 blackhole\nip protocol bgp route-map M",
    "evpn": "advertise-svi-ip\nvni 10\nrd 1:11\nroute-target export 1:10\nexit-vni\nvni 11\nrd 1:10\nexit-vni",
    "red": f"rd 1:100\n{targets('1:100')}\nroute-target import 1:8\nadvertise ipv4 unicast route-map M",
}
R2_AS_R1 = {
    "65002": "65001",
    "10.0.0.2": "10.0.0.1",
    "10.5.0.1": "10.5.0.2",
    "10.5.0.2": "10.5.0.1",
    "10.2.0": "10.1.0",
}


def test_changes_and_drains_reach_every_vrf_and_family_and_are_undone(tmp_path, frr, vrf_kernel):
    configs = {"r1": config(1, **FIRST), "r2": config(2, **CHANGED)}
    commands = {"r1": devices(1), "r2": devices(2)}
    with Driver(make_lab(tmp_path, ["r1:eth1 r2:eth1"], configs, commands=commands), frr) as lab:

        def running(node, renamed=None):
            """Its blocks in any order, since FRR lists BGP instances as they were made."""
            text = lab.run(node, "vtysh -c 'show running-config' | grep -v ^hostname")
            text = re.sub("|".join(renamed), lambda match: renamed[match[0]], text) if renamed else text
            return sorted(block for block in text.split("\n!\n") if block != "vrf blue\nexit-vrf")

        def apply(text):
            snapshot = lab.do(Apply({"r1": NodeFile(text.encode(), "new.conf")}))
            assert not snapshot.nodes["r1"].problems
            return running("r1")

        def drained():
            shown = ("vrf red ipv4 unicast 10.1.0.0/24", "l2vpn evpn route detail type prefix")
            return ["graceful-shutdown" in lab.run("r2", f"vtysh -c 'show bgp {each}'") for each in shown]

        at_boot = running("r1")
        assert drained() == [False, False]
        for what in ("node r1", "link r1 r2"):
            lab.do(Drain(target(what)))
            assert drained() == [True, True]
            lab.restore()
            assert (drained(), running("r1")) == ([False, False], at_boot)

        assert apply(config(1, **CHANGED)) == running("r2", R2_AS_R1)
        assert apply(config(1, 65009, **FIRST)) == sorted(block.replace("65001", "65009") for block in at_boot)
        lab.restore()
        assert running("r1") == at_boot
