from tests.live.verdicts.fabric import Fabric

IGPS = """\
interface eth1
 ip address 172.16.0.{n}/24
 ip ospf area 0
 ip ospf network point-to-point
 ip ospf hello-interval 1
 ip ospf dead-interval 10
{ospf}exit
router ospf
exit"""


def with_bfdd(fabric):
    fabric.daemons = dict.fromkeys(fabric.daemons, "bgpd=yes\nbfdd=yes\nospfd=yes\n")
    return fabric


def protect(fabric, *routers):
    for router in routers:
        fabric.edit(router, " neighbor FABRIC peer-group\n", " neighbor FABRIC peer-group\n neighbor FABRIC bfd\n")
    return fabric


def test_bfd_at_one_end_fails_for_each_kind_of_peer(tmp_path):
    fabric = protect(with_bfdd(Fabric(loopbacks=True)), "leaf2", "spine1", "spine2")
    fabric.edit("leaf1", " address-family ipv4", " neighbor eth1 bfd\n address-family ipv4")
    fabric.add("leaf1", IGPS.format(n=1, ospf=" ip ospf bfd\n")).add("spine1", IGPS.format(n=2, ospf=""))
    fabric.add("leaf2", "bfd", " peer 10.255.0.1 multihop local-address 10.255.0.2", " exit", " peer fd00:2::10")
    verdict = fabric.run(tmp_path)
    causes = sorted(each["cause"] for each in verdict.findings if each["code"] == "bfd-down")
    assert verdict.status == 1 and len(causes) == 4
    assert causes[0] == "h2 does not run bfdd"
    assert causes[1].startswith("leaf1 sends BFD to 172.16.0.2, but spine1 has no")
    assert causes[2].startswith("leaf2 sends BFD to 10.255.0.1, but leaf1 has no")
    assert causes[3].startswith("spine2 sends BFD to fe80:") and "but leaf1 has no" in causes[3]


def test_sound_bfd_passes_through_faults_and_their_repair(tmp_path, other_frr):
    fabric = protect(with_bfdd(Fabric(loopbacks=True, hosts=True)), "leaf1", "leaf2", "spine1", "spine2")
    for near, far in ((1, 2), (2, 1)):
        fabric.add(f"leaf{near}", "bfd", f" peer 10.255.0.{far} multihop local-address 10.255.0.{near}", " exit")
    fabric.add("leaf1", " peer 10.1.0.99", " exit", " peer 10.1.0.10", "  shutdown")
    steps = [{"fail": "link leaf1 spine1", "mode": "silent"}]
    verdict = fabric.declare(scenarios={"cut": {"steps": steps}}).run(tmp_path, "--frr", other_frr)
    assert (verdict.status, verdict.codes) == (0, [])
