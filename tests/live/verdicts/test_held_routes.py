"""Routes that bgpd holds on to, or holds back, long after the last message."""

from fabriclab.model.scenario import Fail, FaultMode, StepSpec
from tests.live.harness.labs import Driver, bgp_router, exits, make_lab, target

CHAIN = ["r1:eth1 r2:eth1", "r2:eth2 r3:eth1"]


def towards_r3(snapshot):
    return exits(snapshot, "r1", "10.3.0.0/24") | exits(snapshot, "r1", "fd00:3::/64")


def test_long_lived_stale_routes_are_waited_out(tmp_path):
    graceful = "".join(
        f" bgp {line}\n"
        for line in (
            "graceful-restart",
            "graceful-restart preserve-fw-state",
            "graceful-restart restart-time 1",
            "graceful-restart rib-stale-time 1",
            "long-lived-graceful-restart stale-time 5",
        )
    )
    routers = {f"r{number}": bgp_router(number, ["eth1"], bgp=graceful) for number in (1, 3)}
    with Driver(make_lab(tmp_path, ["r1:eth1 r3:eth1"], routers)) as lab:
        assert towards_r3(lab.baseline)
        assert not towards_r3(lab.do(Fail(target("node r3"), FaultMode.CRASH)))


def test_dampening_is_reported_and_a_restore_forgets_its_penalties(tmp_path, frr):
    """One withdrawal stays under the threshold, and a second has the route suppressed for a quarter of an hour."""
    dampening = "  bgp dampening 15 750 1800 60\n"
    r1 = bgp_router(1, ["eth1"]).replace(" exit-address-family", f"{dampening} exit-address-family")
    routers = {"r1": r1, "r2": bgp_router(2, ["eth1", "eth2"]), "r3": bgp_router(3, ["eth1"])}
    flap = Fail(target("link r2 r3"), FaultMode.FLAP, flaps=1)
    with Driver(make_lab(tmp_path, CHAIN, routers), frr) as lab:
        assert lab.do(flap).nodes["r1"].router.penalised == ("10.3.0.0/24", "fd00:3::/64")
        lab.restore()
        assert not lab.snapshot.nodes["r1"].router.penalised
        assert towards_r3(lab.do(flap))
        record = lab.live.perform(StepSpec("again", flap))
        lab.snapshot = record.snapshot
        assert not towards_r3(record.snapshot)
        assert [str(each).partition(", for")[0] for each in record.unsettled] == [
            "r1: bgpd suppresses routes by flap dampening"
        ]
        lab.restore()
        assert lab.run("r1", "vtysh -c 'show running-config'").count("bgp dampening 15 750 1800 60") == 2
