"""A snapshot is taken neither before the last change, nor at the deadline for the sake of a hopeless neighbour."""

from fabriclab.model.scenario import Apply, Fail, FaultMode, Restore, StepSpec
from fabriclab.model.topology import NodeFile
from tests.live.harness.labs import Driver, bgp_router, down_neighbors, exits, make_lab, target
from tests.machine import soak_on_other_frr

CHAIN = ["r1:eth1 r2:eth1", "r2:eth2 r3:eth1"]


def test_hopeless_neighbours_are_given_up_and_slow_ones_are_waited_for(tmp_path):
    spokes = {
        "wrong-as": bgp_router(2, [], bgp=" neighbor eth1 interface remote-as 64999"),
        "unaware": bgp_router(3, []),
        "no-ipv6": bgp_router(4, ["eth1"]),
        "password": bgp_router(5, ["eth1"], bgp=" neighbor eth1 password secret"),
        "filtered": bgp_router(8, ["eth1"]),
        "slow-open": bgp_router(6, ["eth1"], bgp=" neighbor eth1 timers delayopen 2"),
        "slow-updates": bgp_router(7, ["eth1"], bgp=" coalesce-time 3000"),
    }
    links = [f"hub:eth{number} {name}:eth1" for number, name in enumerate(spokes, 2)]
    hub = bgp_router(1, [f"eth{number}" for number in range(2, 9)])
    commands = {
        "no-ipv6": ["sysctl -w net.ipv6.conf.eth1.disable_ipv6=1"],
        "filtered": ["ip -6 rule add ipproto 6 prohibit"],
    }
    with Driver(make_lab(tmp_path, links, {"hub": hub, **spokes}, commands=commands)) as lab:
        assert not lab.first.unsettled
        assert down_neighbors(lab.baseline, "hub") == {"eth2", "eth3", "eth4", "eth5", "eth6"}
        assert exits(lab.baseline, "slow-open", "10.7.0.0/24") and exits(lab.baseline, "slow-updates", "10.6.0.0/24")

        mended = Apply({"wrong-as": NodeFile(bgp_router(2, ["eth1"]).encode(), "mended.conf")})
        assert exits(lab.do(mended), "hub", "10.2.0.0/24") == {"eth2"}


@soak_on_other_frr
def test_a_conditional_advertisement_is_waited_for(tmp_path, frr):
    maps = """ip prefix-list OWN permit 10.2.0.0/24
ip prefix-list FAR permit 10.1.0.0/24
route-map OWN permit 10
 match ip address prefix-list OWN
route-map FAR permit 10
 match ip address prefix-list FAR
route-map NOTHING deny 10"""
    conditional = "  neighbor eth2 advertise-map OWN non-exist-map FAR\n  neighbor eth2 route-map NOTHING out"
    middle = bgp_router(2, ["eth1", "eth2"], top=maps, bgp=" bgp conditional-advertisement timer 5", ipv4=conditional)
    routers = {"r1": bgp_router(1, ["eth1"]), "r2": middle, "r3": bgp_router(3, ["eth1"])}
    with Driver(make_lab(tmp_path, CHAIN, routers), frr) as lab:
        assert lab.baseline.nodes["r2"].router.bgp.advertised["eth2"] == ("fd00:1::/64", "fd00:2::/64", "fd00:3::/64")
        assert exits(lab.do(Fail(target("link r1 r2"))), "r3", "10.2.0.0/24")
        assert "10.2.0.0/24" in lab.snapshot.nodes["r2"].router.bgp.advertised["eth2"]
        lab.restore()


def igp_router(number, interfaces, rest):
    own = "".join(
        f"interface eth{port}\n ip address 10.0.{subnet}.{number}/24\n{interfaces}\n" for port, subnet in PORTS[number]
    )
    return f"no zebra nexthop kernel enable\nipv6 forwarding\n{own}{rest}"


PORTS = {1: [(1, 12), (2, 13)], 2: [(1, 12), (2, 23)], 3: [(1, 13), (2, 23)]}
TRIANGLE = ["r1:eth1 switch:eth1", "switch:eth2 r2:eth1", "r1:eth2 r3:eth1", "r2:eth2 r3:eth2"]


def test_ospf_and_a_session_between_loopbacks_are_waited_for(tmp_path):
    def router(number):
        timers = " ip ospf area 0\n ip ospf hello-interval 1\n ip ospf dead-interval 4\n ip ospf retransmit-interval 1"
        rest = (
            f"interface lo\n ip address 192.0.2.{number}/32\n ip ospf area 0\nrouter ospf\n timers lsa min-arrival 0\n"
        )
        if number < 3:
            peer = f" neighbor 192.0.2.{3 - number}"
            rest += f"router bgp 65000\n no bgp network import-check\n coalesce-time 0\n{peer} remote-as internal\n"
            rest += (
                f"{peer} update-source lo\n{peer} timers 1 8\n{peer} timers connect 1\n network 10.{number}.0.0/24\n"
            )
        return igp_router(number, timers, rest)

    routers = {f"r{number}": router(number) for number in PORTS}
    with Driver(make_lab(tmp_path, TRIANGLE, routers, bridges=["switch"], daemons=("ospfd", "bgpd"))) as lab:
        assert exits(lab.baseline, "r1", "10.2.0.0/24") == {"eth1"}
        assert exits(lab.do(Fail(target("link switch r2"))), "r1", "10.2.0.0/24") == {"eth2"}
        snapshot = lab.do(Fail(target("link r3 r2"), FaultMode.SILENT))
        assert down_neighbors(snapshot, "r1") == {"192.0.2.2"} and not exits(snapshot, "r1", "10.2.0.0/24")
        lab.restore()


def test_is_is_and_ospfv3_are_waited_for(tmp_path):
    def router(number):
        interfaces = """ ip router isis core
 isis network point-to-point
 isis hello-interval 1
 isis hello-multiplier 4
 ipv6 ospf6 area 0
 ipv6 ospf6 network point-to-point
 ipv6 ospf6 hello-interval 1
 ipv6 ospf6 dead-interval 4
 ipv6 ospf6 retransmit-interval 1"""
        return f"""router isis core
 lsp-gen-interval 1
 is-type level-2-only
 net 49.0001.0000.0000.000{number}.00
router ospf6
 ospf6 router-id 192.0.2.{number}
exit
interface lo
 ip address 192.0.2.{number}/32
 ipv6 address fd00::{number}/128
 ip router isis core
 isis passive
 ipv6 ospf6 area 0
{igp_router(number, interfaces, "")}"""

    def towards_r3(snapshot):
        return exits(snapshot, "r1", "192.0.2.3/32"), exits(snapshot, "r1", "fd00::3/128")

    routers = {f"r{number}": router(number) for number in PORTS}
    with Driver(make_lab(tmp_path, TRIANGLE, routers, bridges=["switch"], daemons=("isisd", "ospf6d"))) as lab:
        assert towards_r3(lab.baseline) == ({"eth2"}, {"eth2"})
        assert towards_r3(lab.do(Fail(target("link r1 r3"), FaultMode.SILENT))) == ({"eth1"}, {"eth1"})
        lab.restore()


def test_bfd_is_up_before_a_silent_drop_tests_it(tmp_path):
    bfd = " neighbor FABRIC bfd profile CALM\n neighbor FABRIC timers 60 180"
    profile = "bfd\n profile CALM\n  detect-multiplier 8\n exit\nexit"
    routers = {f"r{number}": bgp_router(number, ["eth1"], top=profile, bgp=bfd) for number in (1, 2)}
    with Driver(make_lab(tmp_path, CHAIN[:1], routers, daemons=("bgpd", "bfdd"), deadline_s=60)) as lab:
        snapshot = lab.do(Fail(target("link r1 r2"), FaultMode.SILENT, one_way=True))
        assert down_neighbors(snapshot, "r1") == down_neighbors(snapshot, "r2") == {"eth1"}
        lab.restore()


def test_a_lab_that_never_settles_comes_back_naming_what_moves(tmp_path):
    limited = bgp_router(1, ["eth1"], ipv4="  neighbor eth1 maximum-prefix 1 restart 1")
    routers = {"r1": limited, "r2": bgp_router(2, ["eth1"], ipv4="  network 10.22.0.0/24\n  network 10.23.0.0/24")}
    with Driver(make_lab(tmp_path, CHAIN[:1], routers, deadline_s=5)) as lab:
        assert lab.first.unsettled
        assert all(each.node in ("r1", "r2") for each in lab.first.unsettled)
        phrases = list(map(str, lab.live.perform(StepSpec("again", Restore())).unsettled))
        assert any("r1: bgpd will retry a neighbour that sent too many prefixes" in each for each in phrases)


def test_timers_that_have_yet_to_find_a_fault_are_added_to_the_deadline(tmp_path):
    graceful = " bgp graceful-restart\n bgp graceful-restart restart-time 7\n bgp graceful-restart rib-stale-time 7"
    routers = {"r1": bgp_router(1, ["eth1"]), "r2": bgp_router(2, ["eth1"], bgp=graceful)}
    with Driver(make_lab(tmp_path, CHAIN[:1], routers, deadline_s=5)) as lab:
        assert exits(lab.observe().snapshot, "r1", "10.2.0.0/24")
        snapshot = lab.do(Fail(target("node r2"), FaultMode.CRASH))
        assert not exits(snapshot, "r1", "10.2.0.0/24") and not exits(snapshot, "r2", "10.1.0.0/24")


def test_a_daemon_that_dies_unasked_is_reported_with_its_log(tmp_path):
    routers = {f"r{number}": bgp_router(number, ["eth1"]) for number in (1, 2)}
    with Driver(make_lab(tmp_path, CHAIN[:1], routers)) as lab:
        lab.run("r2", "kill -SEGV $(cat /run/frr/bgpd.pid)")
        record = lab.observe()
        assert not record.unsettled
        assert list(record.snapshot.deaths) == ["r2"]
        assert record.snapshot.deaths["r2"].startswith("bgpd died\n")
        assert not exits(record.snapshot, "r1", "10.2.0.0/24")
        assert list(lab.live.perform(StepSpec("power off", Fail(target("node r2")))).snapshot.deaths) == ["r2"]
        assert not lab.live.perform(StepSpec("power on", Restore())).snapshot.deaths
