import pytest

from fabriclab.checks.aggregation import check
from fabriclab.model.intent import Aggregate, Announcement
from tests.bgp_builders import BgpNet, G, assert_findings
from tests.builders import link

ALL, A, B, C = "10.1.0.0/16", "10.1.1.0/24", "10.1.2.0/24", "10.1.3.0/24"
PODS = {"pod-a": A, "pod-b": B}


def region(condition="all", threshold=None, lost=(), bag1=(ALL,), bag2=(ALL,), towards="far"):
    """Two planes over two pods, whose links are 300G and 100G. `lost` names links; the rest is what is advertised."""
    bags = ("bag1", "bag2")
    links = [link(f"{bag} {pod}", speed=speed * G) for bag in bags for pod, speed in zip(PODS, (300, 100), strict=True)]
    links += [link("bag1 bag2", backup=True), "bag1 far", "bag2 far"]
    aggregates = tuple(Aggregate(bag, ALL, (A, B), (towards,), condition, threshold) for bag in bags)
    net = BgpNet(*links, tiers={"pod": 2, "bag": 3, "far": 3}, aggregates=aggregates)
    for pod, prefix in PODS.items():
        net.path(pod, prefix, aggregate=True)
        for bag in bags:
            if f"{bag} {pod}" in lost:
                net.down(bag, pod).cut(f"{bag}:{pod}")
            else:
                net.learn(bag, prefix, {pod: None})
    return net.send("bag1", "far", *bag1).send("bag2", "far", *bag2)


def lacking_a(*rule, **sent):
    return region(*rule, lost=["bag1 pod-a"], **sent)


def lacking_b(*rule, **sent):
    return region(*rule, lost=["bag1 pod-b"], **sent)


def crossed(**sent):
    return region(lost=["bag1 pod-a", "bag2 pod-b"], **sent)


def sentinel(net):
    return net.path("bag1", A, origin="incomplete").route("bag1", A, type="blackhole", protocol="static")


def drained(**sent):
    return region(**sent).forget("bag1", A).path("bag1", A, "pod-a", local_preference=0)


def valley():
    net = lacking_a().learn("bag1", A, {"pod-b": None})
    return net.learn("pod-b", A, {"bag2": None})


NOT_WITHDRAWN = ("failure aggregate-not-withdrawn", f"bag1 still advertises {ALL} to far")
DETOUR = {"bag2": None}

CASES = {
    "healthy": (region(), []),
    "withdrawn": (lacking_a(bag1=()), []),
    "kept": (lacking_a(), [(*NOT_WITHDRAWN, "1 of 2 contributors", "condition is all")]),
    "a plain exist-map": (
        lacking_a().configure("bag1", "neighbor far advertise-map AGG exist-map PODS"),
        [(*NOT_WITHDRAWN, "bag1/frr.conf:2", "ANY")],
    ),
    "a sentinel is no contributor": (sentinel(lacking_a()), [NOT_WITHDRAWN]),
    "nor is a backup path": (lacking_a().learn("bag1", A, DETOUR), [NOT_WITHDRAWN]),
    "nor a path from the far region": (lacking_a().learn("bag1", A, {"far": None}), [NOT_WITHDRAWN]),
    "nor one that goes down and up again": (valley(), [NOT_WITHDRAWN]),
    "nor an invalid path": (region().forget("bag1", A).path("bag1", A, "pod-a", False, valid=False), [NOT_WITHDRAWN]),
    "not back after repair": (region(bag1=()), [("failure aggregate-missing", "bag1 does not", "2 of 2")]),
    "a sentinel stuck in use": (
        sentinel(region(bag1=()).forget("bag1", A)).path("bag1", A, "pod-a", used=False),
        [("failure aggregate-missing",)],
    ),
    "a drained contributor may count": (drained(), []),
    "or not": (drained(bag1=()), []),
    "specifics while healthy": (region(bag2=(ALL, A)), [("failure specifics-leaked", "bag2", A)]),
    "an injected specific": (region(bag2=(ALL, C)).condition(announcements=(Announcement("injector", C),)), []),
    "specifics while damaged": (lacking_a(bag1=(B,), bag2=(ALL, A, B)), []),
    "static": (lacking_a("any"), [("failure stale-aggregate", f"bag1 advertises {ALL}", A, "conditional")]),
    "static with a detour": (lacking_a("any").learn("bag1", A, DETOUR), []),
    "static with the specific from the other plane": (lacking_a("any", bag2=(ALL, A)), []),
    "a pod that is dead everywhere": (region("any", lost=["bag1 pod-a", "bag2 pod-a"]), []),
    "crossed, with specifics": (crossed(bag1=(B,), bag2=(A,)), []),
    "crossed, without": (crossed(bag1=(B,), bag2=()), [("failure specifics-missing", "bag2", A)]),
    "count met": (lacking_a("count", 1, bag2=(ALL, A)), []),
    "count met, yet withdrawn": (lacking_a("count", 1, bag1=()), [("failure aggregate-missing", "at least 1")]),
    "count not met": (lacking_a("count", 2), [(*NOT_WITHDRAWN, "at least 2")]),
    "capacity exactly met": (lacking_b("capacity", 0.75, bag2=(ALL, B)), []),
    "capacity met, yet withdrawn": (lacking_b("capacity", 0.75, bag1=()), [("failure aggregate-missing", "75%")]),
    "capacity not met": (lacking_a("capacity", 0.5), [(*NOT_WITHDRAWN, "25% of its capacity")]),
    "a dead controller means all": (
        lacking_a("count", 1, bag2=(ALL, A)).condition(crashed=(("bag1", "exabgp"),)),
        [(*NOT_WITHDRAWN, "condition is all")],
    ),
    "a session that is down is not the aggregate's fault": (region(bag1=()).down("bag1", "far"), []),
    "towards a node that is no neighbour": (
        region(towards="nobody"),
        [("failure aggregate-missing", "no BGP session"), ("failure aggregate-missing", "bag2")],
    ),
}


@pytest.mark.parametrize(("net", "expected"), CASES.values(), ids=CASES)
def test_aggregation(net, expected):
    assert_findings(check(net.context()), *expected)


def test_both_families_are_one_finding():
    pairs = ((ALL, A), ("fd00::/16", "fd00:1::/32"))
    net = BgpNet("bag far", aggregates=tuple(Aggregate("bag", whole, (part,), ("far",)) for whole, part in pairs))
    verdict = check(net.send("bag", "far", ALL, "fd00::/16").context())
    assert_findings(verdict, ("failure aggregate-not-withdrawn", f"{ALL} and fd00::/16"))


def test_an_aggregate_on_a_router_without_bgp_is_missing():
    net = BgpNet("bag far", aggregates=(Aggregate("bag", ALL, (A,), ("far",)),)).stop_bgpd("bag")
    assert_findings(check(net.condition(crashed=(("bag", "bgpd"),)).context()))
    net.condition(crashed=()).state("bag", config="hostname bag\n")
    assert_findings(check(net.context()), ("failure aggregate-missing", "no BGP session"))
