from dataclasses import replace

import pytest

from fabriclab.checks.ucmp import check
from fabriclab.model.intent import Aggregate, Announcement, Ucmp
from tests.bgp_builders import BgpNet, G, M, assert_findings
from tests.builders import link

P = "10.1.0.0/24"


def fork(bandwidths, weights, rule="received", speeds=(300, 100), mode=None):
    """A leaf that learns a prefix from two spines. 1 Mb/s stands for 1 Gb/s."""
    links = (link(f"leaf spine{n}", speed=speed and speed * G) for n, speed in enumerate(speeds, 1))
    net = BgpNet(*links, ucmp=Ucmp(rule, 1000)).learn(
        "leaf", P, dict(zip(("spine1", "spine2"), bandwidths, strict=True)), weights
    )
    return net.configure("leaf", f"bgp bestpath bandwidth {mode}") if mode else net


def tree(first=400 * M, sums=(800 * M, 400 * M), weights=(66, 33), rule="cumulative", **trunk):
    """Origins a and b under spine1, and c under spine2, on 400G links. The trunks to the leaf are 100G."""
    links = [link(ends, speed=400 * G) for ends in ("spine1 a", "spine1 b", "spine2 c")]
    links += [link(f"leaf spine{n}", speed=100 * G, **trunk) for n in (1, 2)]
    net = BgpNet(*links, ucmp=Ucmp(rule, 1000)).path("a", P).path("b", P).path("c", P)
    net.learn("spine1", P, {"a": first, "b": 400 * M}, [100 * each // (first + 400 * M) for each in (first, 400 * M)])
    return net.learn("spine2", P, {"c": 400 * M}).learn("leaf", P, {"spine1": sums[0], "spine2": sums[1]}, weights)


def saturated():
    net = BgpNet("spine1 a", "spine1 b", "leaf spine1", "leaf spine2", "far leaf")
    net.learn("spine1", P, {"a": 20 * G, "b": 20 * G}).learn("leaf", P, {"spine1": 0, "spine2": 20 * G}, (1, 100))
    return net.learn("far", P, {"leaf": 20 * G})


def injected(speeds, received, weights, scale):
    sent = tuple(Announcement(f"injector{n}", P, "leaf", speed) for n, speed in enumerate(speeds, 1))
    net = BgpNet("leaf injector1", "leaf injector2", announcements=sent, ucmp=Ucmp("link-speed", scale))
    return net.learn("leaf", P, {"injector1": received[0], "injector2": received[1]}, weights)


def lone_path(**fields):
    net = BgpNet(*(link(f"leaf spine{n}", speed=G) for n in (1, 2)), ucmp=Ucmp("link-speed"))
    return net.learn("leaf", P, {"spine1": G}).path("leaf", P, "spine2", used=False, **{"as_path": (1,), **fields})


def no_speeds(*config, **fields):
    net = BgpNet("leaf spine1", "leaf spine2").path("leaf", P, "spine1", as_path=(1,), metrics=(0, 1, 0))
    net.path("leaf", P, "spine2", used=False, **{"as_path": (2,), "metrics": (0, 1, 0), **fields})
    return net.route("leaf", P, "spine1").configure("leaf", *config)


DATACENTER = "frr defaults datacenter"


def recursive(weights):
    net = BgpNet("leaf spine1", "leaf spine2")
    for n, bandwidth in ((1, 300 * M), (2, 100 * M)):
        net.neighbor("leaf", f"spine{n}", name=f"10.9.9.{n}", interface=None)
        net.path("leaf", P, f"10.9.9.{n}", bandwidth=bandwidth, next_hop=f"10.9.9.{n}")
        net.route("leaf", f"10.9.9.{n}/32", f"spine{n}", protocol="ospf")
    return net.route("leaf", P, f"spine1*{weights[0]}", f"spine2*{weights[1]}")


def detour(second, weights):
    """spine1 has lost the origin, and goes down to two leaves. One has two ways up again, the other one."""
    ends = ("spine1 leaf1", "spine1 leaf2", "leaf1 spine2", "leaf1 spine3", "leaf2 spine2")
    links = (link(each, speed=100 * G) for each in ends)
    net = BgpNet(*links, tiers={"leaf": 1, "spine": 2}, ucmp=Ucmp("cumulative", 1000))
    net.path("spine2", P).path("spine3", P).learn("leaf1", P, {"spine2": 100 * M, "spine3": 100 * M})
    return net.learn("leaf2", P, {"spine2": 100 * M}).learn("spine1", P, {"leaf2": 100 * M, "leaf1": second}, weights)


def wrapped(speed):
    return speed % (8 * 2**32)


CASES = {
    "plain ECMP": (fork((None, None), (1, 1)), []),
    "as received": (fork((100 * M, 300 * M), (25, 75)), []),
    "one off": (fork((100 * M, 300 * M), (26, 74)), [("failure wrong-weights", "26%:74%", "should split it 25%:75%")]),
    "shown but not used": (fork((100 * M, 300 * M), (1, 1)), [("failure bandwidth-ignored", "kernel has equal")]),
    "missing": (fork((300 * M, None), (1, 1)), [("failure missing-bandwidth", "from spine2 lack")]),
    "missing although equal weights are right": (
        fork((100 * M, None), (1, 1), "link-speed", (100, 100)),
        [("failure missing-bandwidth",)],
    ),
    "zero is a value": (fork((300 * M, 0), (100, 1)), []),
    "skip-missing": (fork((300 * M, None), (1, 0), mode="skip-missing"), []),
    "skip-missing not applied": (fork((300 * M, None), (1, 1), mode="skip-missing"), [("failure wrong-weights",)]),
    "default weight": (fork((300 * M, None), (100, 1), mode="default-weight-for-missing"), []),
    "ignore": (fork((300 * M, 100 * M), (1, 1), mode="ignore"), []),
    "ignore, against a rule": (
        fork((300 * M, 100 * M), (1, 1), "link-speed", mode="ignore"),
        [("failure bandwidth-ignored", "leaf/frr.conf:2")],
    ),
    "skip-missing, against a rule": (
        fork((300 * M, None), (1, 0), "link-speed", mode="skip-missing"),
        [("failure missing-bandwidth", "100%:0%")],
    ),
    "a next hop that the kernel lost": (
        fork((None, None), (1, 0)).state("leaf", unsynced=(P,)),
        [("failure kernel-out-of-sync", "100%:0%", "nexthop kernel enable")],
    ),
    "link speed": (fork((300 * M, 100 * M), (75, 25), "link-speed"), []),
    "link speed at another scale": (fork((3 * M, 1 * M), (75, 25), "link-speed"), []),
    "true to the communities, false to the speeds": (
        fork((300 * M, 300 * M), (50, 50), "link-speed"),
        [("failure wrong-weights", "should split it 75%:25%", "spine2 signals 300M where the rule gives 100M")],
    ),
    "no communities over unequal links": (fork((None, None), (1, 1), "link-speed"), [("failure missing-bandwidth",)]),
    "no communities over equal links": (fork((None, None), (1, 1), "link-speed", (100, 100)), []),
    "undeclared speeds": (fork((M, 3 * M), (25, 75), "link-speed", (300, None)), []),
    "rule none": (fork((300 * M, None), (1, 1), "none"), []),
    "weights under rule none": (fork((3 * M, M), (75, 25), "none"), [("failure wrong-weights", "equal weights")]),
    "cumulative": (tree(), []),
    "sums under link speed": (tree(rule="link-speed"), [("failure wrong-weights", "should split it 50%:50%")]),
    "a long-haul link resets the sum": (tree(sums=(100 * M, 100 * M), weights=(50, 50), long_haul=True), []),
    "so does a backup link": (tree(sums=(100 * M, 100 * M), weights=(50, 50), backup=True), []),
    "and so does a turn back up": (detour(100 * M, (50, 50)), []),
    "a sum after a turn back up": (detour(200 * M, (33, 66)), [("failure wrong-weights", "leaf1 signals 200M")]),
    "a wrong origin is one finding": (
        tree(100 * M, (500 * M, 400 * M), (55, 44)),
        [("failure wrong-weights", "2 routes in all, on spine1 and leaf", "a signals 100M")],
    ),
    "a sum that arrives as 0": (saturated(), [("failure bandwidth-overflow", "spine1's paths add up")]),
    "a wrapped setting that comes out right": (
        fork((wrapped(800 * G), wrapped(1600 * G)), (33, 66)).configure(
            "spine1", "route-map BW permit 1", "set extcommunity bandwidth 800000"
        ),
        [("failure bandwidth-overflow", "spine1/frr.conf:3")],
    ),
    "extended bandwidth holds a large value": (
        fork((800 * G, 1600 * G), (33, 66)).configure(
            "spine1", "route-map B permit 1", "set extcommunity bandwidth 800000"
        ),
        [],
    ),
    "injected": (injected((400 * G, 800 * G), (400 * M, 800 * M), (33, 66), 1000), []),
    "injected, and stale": (
        injected((400 * G, 400 * G), (400 * M, 800 * M), (33, 66), 1000),
        [("failure wrong-weights", "injector2 signals 800M")],
    ),
    "injected unscaled": (
        injected((400 * G, 800 * G), (wrapped(400 * G), wrapped(800 * G)), (69, 30), 1),
        [("failure bandwidth-overflow", "injector1 announces", "69.7%:30.3%", "ucmp.scale")],
    ),
    "missing from the origin on": (
        tree(sums=(800 * M, None), weights=(1, 1)).forget("spine2", P).learn("spine2", P, {"c": None}),
        [("failure missing-bandwidth", "from c lack")],
    ),
    "an equal path left out": (lone_path(), [("failure unused-path", "to spine2", "multipath-relax")]),
    "although maximum-paths has room": (lone_path().configure("leaf", "maximum-paths 64"), [("failure unused-path",)]),
    "or limits iBGP": (lone_path().configure("leaf", "maximum-paths ibgp 1"), [("failure unused-path",)]),
    "or the other family": (
        lone_path().configure("leaf", "address-family ipv6 unicast", "maximum-paths 1"),
        [("failure unused-path",)],
    ),
    "no speeds, and no sign that paths are to be shared": (no_speeds(), []),
    "no speeds, in a datacenter": (no_speeds(DATACENTER), [("failure unused-path", "multipath-relax")]),
    "no speeds, with maximum-paths": (no_speeds("maximum-paths 2"), [("failure unused-path",)]),
    "a datacenter with one path": (no_speeds("maximum-paths 1", DATACENTER), []),
    "a weight on another route": (no_speeds("neighbor X weight 5", DATACENTER), [("failure unused-path",)]),
    "a farther next hop": (no_speeds(DATACENTER, metrics=(0, 1, 20)), []),
    "a MED that is not compared": (no_speeds(DATACENTER, med=9), [("failure unused-path", "always-compare-med")]),
    "a MED that is": (no_speeds("bgp always-compare-med", DATACENTER, med=9), []),
    "a member of the confederation": (no_speeds("bgp confederation peers 65003", DATACENTER), []),
    "a path beyond maximum-paths": (lone_path().configure("leaf", "maximum-paths 1"), []),
    "a longer path left out": (lone_path(as_path=(1, 2)), []),
    "a drained path left out": (lone_path(local_preference=0), []),
    "recursive": (recursive((75, 25)), []),
    "recursive, and flattened": (recursive((1, 1)), [("failure bandwidth-ignored", "recursive")]),
    "recursive over a shared next hop": (
        recursive((3, 2)).route("leaf", "10.9.9.1/32", "spine1", "spine2", protocol="ospf"),
        [("warning weights-not-judged",)],
    ),
}


@pytest.mark.parametrize(("net", "expected"), CASES.values(), ids=CASES)
def test_ucmp(net, expected):
    assert_findings(check(net.context()), *expected)


def test_rounding_is_that_of_the_recorded_version():
    context = fork((100 * M, 300 * M), (84, 254)).context()
    assert_findings(check(context), ("failure wrong-weights",))
    context.recording.environment.versions["frr"] = "10.3"
    assert_findings(check(replace(context)))


def test_an_aggregate_follows_the_capacity_that_survives():
    def verdict(first, weights):
        links = [link(ends, speed=100 * G) for ends in ("bag1 pod1", "bag1 pod2", "far bag1", "far bag2")]
        aggregate = Aggregate("bag1", "10.0.0.0/8", (P,), ("far",), follows_capacity=True)
        net = BgpNet(*links, ucmp=Ucmp("cumulative", 1000), aggregates=(aggregate,)).learn("bag1", P, {"pod1": 100 * M})
        net.path("bag1", "10.0.0.0/8", aggregate=True).path("bag2", "10.0.0.0/8", aggregate=True)
        return check(net.learn("far", "10.0.0.0/8", {"bag1": first, "bag2": 100 * M}, weights).context())

    assert_findings(verdict(50 * M, (33, 66)))
    assert_findings(verdict(100 * M, (50, 50)), ("failure wrong-weights", "bag1 signals 100M where the rule gives 50M"))
