import pytest

from fabriclab.checks.causes.drops import explain
from fabriclab.checks.forwarding import check_black_holes
from fabriclab.model.recording import Problem, Uninstalled
from tests.bgp_builders import BgpNet

P = "10.2.0.0/24"


def chain():
    """`origin` has the route. It has got no further, so `source` and `middle` lack it."""
    return unoriginated().path("origin", P)


def unoriginated():
    return BgpNet("source middle", "middle origin", "origin host").address("origin", "host", "10.2.0.1/24")


def sent():
    return chain().send("origin", "middle", P)


def ibgp():
    net = sent().path("middle", P, "origin")
    return net.neighbor("middle", "source", remote_asn=65002).neighbor("middle", "origin", remote_asn=65002)


def in_one_as(net):
    for node in ("source", "middle", "origin"):
        net.bgp(node, asn=65002)
        for neighbor in net.routers[node].bgp.neighbors:
            net.neighbor(node, neighbor.name, remote_asn=65002)
    return net


def kept_next_hop():
    net = in_one_as(unoriginated().path("origin", P, next_hop="10.9.0.1").send("origin", "middle", P))
    return net.path("middle", P, "origin", used=False, valid=False, next_hop="10.9.0.1")


def shared_cluster():
    net = in_one_as(sent().path("middle", P, "origin").send("middle", "source", P))
    net.configure("middle", "bgp cluster-id 0.0.0.1", "neighbor origin route-reflector-client")
    return net.configure("source", "bgp cluster-id 1")


def unaddressed():
    net = BgpNet("source middle").state("source", config="", bgp=None)
    net.problems["source"] = (Problem("failed-exec", "source", "invalid gateway", "ip route add default via 10.9.9.9"),)
    return net


def managed():
    net = unaddressed().interface("source", "eth0")
    return net.route("source", "0.0.0.0/0", "eth0@172.20.20.1", protocol="boot")


def chosen(*lines, **zebra):
    """BGP on `source` has the route, and its kernel has not."""
    net = chain().path("source", P, "middle").configure("source", *lines)
    return net.state("source", uninstalled=Uninstalled(**zebra))


ZEBRA_MAP = "ip protocol bgp route-map F"
FILTER = ("route-map F permit 1", "match ip address prefix-list L", "ip prefix-list L permit 10.9.0.0/16")

CASES = {
    "not-originated": (unoriginated(), "origin", "network 10.2.0.0/24"),
    "network-without-route": (unoriginated().configure("origin", "network 10.2.0.0/16"), "origin", "frr.conf:2"),
    "daemon-not-running": (
        chain().down("middle", "origin").state("origin", bgp=None, daemons=()),
        "origin",
        "bgpd=yes",
    ),
    "wrong-as": (chain().down("middle", "origin").configure("middle", "neighbor origin remote-as 9"), "middle", "as 9"),
    "neighbor-shutdown": (
        chain().down("middle", "origin").neighbor("origin", "middle", shutdown=True),
        "middle",
        "shut",
    ),
    "missing-policy": (chain().neighbor("origin", "middle", lacks_policy=("out",)), "origin", "no policy"),
    "family-not-negotiated": (chain().neighbor("middle", "origin", families=(6,), negotiated=(6,)), "middle", "IPv4"),
    "undefined-policy": (sent().configure("middle", "neighbor origin route-map F in", *FILTER[:2]), "middle", "list L"),
    "route-filtered": (
        sent().configure("middle", "neighbor origin route-map F in", *FILTER),
        "middle",
        "route-map F in",
    ),
    "route-filtered out": (chain().configure("origin", "neighbor middle route-map F out", *FILTER), "origin", ":2"),
    "as-path-loop": (sent().forget("origin", P).path("origin", P, as_path=(65002,)), "middle", "AS 65002"),
    "next-hop-unreachable": (kept_next_hop(), "origin", "next-hop-self"),
    "reflection-loop": (shared_cluster(), "source", "bgp cluster-id 1"),
    "ibgp-not-reflected": (ibgp(), "middle", "route reflector"),
    "kernel-out-of-sync": (chain().path("source", P, "middle").state("source", unsynced=(P,)), "source", "kernel"),
    "not-installed table-map": (chosen("table-map F", *FILTER), "source", "`table-map F` on source keeps"),
    "not-installed distance": (chosen("distance bgp 255 200 200"), "source", "a distance of 255"),
    "not-installed zebra": (chosen(*FILTER, ZEBRA_MAP, inactive=(P,)), "source", f"`{ZEBRA_MAP}` on source keeps"),
    "kernel-refused": (
        chosen("route-map F permit 1", "set src 192.0.2.9", ZEBRA_MAP, refused=(P,), error="Invalid prefsrc address"),
        "source",
        "(Invalid prefsrc address): `set src 192.0.2.9` names an address that source does not have",
    ),
    "failed-exec": (unaddressed(), "source", "invalid gateway"),
    "management-default-route": (managed(), "source", "eth0"),
}


@pytest.mark.parametrize(("name", "case"), CASES.items(), ids=CASES)
def test_the_root_cause_is_found_however_far_away(name, case):
    net, culprit, phrase = case
    cause = explain(net.context(), "source", "10.2.0.10/32")
    assert (cause.code, cause.nodes[0]) == (name.split()[0], culprit)
    assert phrase in f"{cause.cause} {cause.advice}"


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("failed-exec", "management-default-route")])
def test_lost_traffic_takes_the_code_of_its_root_cause(name):
    net = CASES[name][0].copy().endpoint("origin", P).rack("source", "10.1.0.0/24")
    assert {each.code for each in check_black_holes(net.context()).findings if P in each.prefixes} == {name.split()[0]}


def test_a_broken_session_explains_more_than_a_nearer_filter():
    net = BgpNet("source near", "source middle", "middle origin").path("near", P).path("origin", P)
    net.configure("near", "neighbor source route-map F out", *FILTER).neighbor("middle", "origin", lacks_policy=("in",))
    assert explain(net.context(), "source", P).code == "missing-policy"


def test_a_broken_router_is_blamed_only_if_the_route_could_have_come_through_it():
    def cause(*links):
        net = BgpNet("source broken", "source origin", *links).path("origin", P).stop_bgpd("broken")
        return explain(net.configure("origin", "neighbor source route-map F out", *FILTER).context(), "source", P).code

    assert cause() == "route-filtered"
    assert cause("broken origin") == "daemon-not-running"


def test_no_cause_is_made_up():
    cause = explain(chain().context(), "source", P)
    assert cause.cause.startswith("the cause is unknown: origin has the route") and not cause.locations
    assert f"fabriclab why RUN middle {P}" in cause.advice


def test_a_filter_is_not_blamed_for_a_route_that_frr_sent_or_that_it_permits():
    denying = sent().configure("origin", "neighbor middle route-map F out", *FILTER)
    permitting = chain().configure("origin", "neighbor middle route-map F out", "route-map F permit 1")
    unreadable = chain().configure("origin", "neighbor middle route-map F out", *FILTER[:1], "match probability 5")
    for net in (denying, permitting, unreadable):
        cause = explain(net.context(), "source", P)
        assert cause.cause.startswith("the cause is unknown") and not cause.locations
    assert "cannot evaluate `match probability 5`" in cause.cause


def test_an_aggregate_is_not_blamed_for_a_prefix_that_nobody_originates():
    net = unoriginated().endpoint("origin", P).rack("source", "10.1.0.0/24").route("source", "10.2.0.0/16", "middle")
    net.path("middle", "10.2.0.0/16", aggregate=True).route("middle", "10.2.0.0/16", type="blackhole")
    assert [each.code for each in check_black_holes(net.context()).findings if P in each.prefixes] == ["not-originated"]


@pytest.mark.parametrize("thorough_work", [10**6, 0], ids=["small lab", "large lab"])
def test_routes_that_one_line_stops_have_one_cause_and_others_their_own(monkeypatch, thorough_work):
    monkeypatch.setattr("fabriclab.analysis.explain.losses._THOROUGH_WORK", thorough_work)
    prefixes = [f"10.2.{number}.0/24" for number in range(4)]
    net = BgpNet("a origin", "b origin", "behind a")
    for prefix in prefixes:
        net.path("origin", prefix)
    net.configure("origin", "neighbor a route-map F out", "neighbor b route-map F out", *FILTER)
    context = net.configure("origin", f"ip prefix-list L deny {prefixes[2]}", "route-map F deny 2").context()
    causes = {explain(context, node, prefix) for prefix in prefixes for node in ("a", "b", "behind")}
    assert [cause.locations[0].text for cause in causes] == ["route-map F deny 2"]
    context = net.configure("origin", "route-map F deny 0", "match ip address A", f"access-list A permit {P}").context()
    lines = [explain(context, "a", prefix).locations[0].text for prefix in reversed(prefixes)]
    assert lines == [*["route-map F deny 2"] * 3, "route-map F deny 0"]


def test_ipv6_routes_on_an_ipv4_session_need_an_ipv6_address_at_its_source():
    def cause(*more_addresses):
        net = chain().down("middle", "origin")
        for node, peer, own, far in (("middle", "origin", 0, 1), ("origin", "middle", 1, 0)):
            fields = {"name": f"10.9.0.{far}", "address": f"10.9.0.{far}", "interface": None}
            net.neighbor(node, peer, last_reset="BGP Notification send: Cease/Unspecific", **fields)
            net.interface(node, peer, addresses=(f"10.9.0.{own}/31", *more_addresses))
            net.route(node, "10.9.0.0/31", peer, protocol="kernel")
        return explain(net.context(), "source", P).cause

    assert "middle is to send IPv6 routes on its IPv4 session with 10.9.0.1" in cause()
    assert cause("fe80::1/64").startswith("the cause is unknown")
