import pytest

from fabriclab.analysis.explain.questions import why_unwanted
from fabriclab.checks.causes.explained import explain_route, route_causes
from fabriclab.checks.causes.missing_routes import explain
from fabriclab.checks.causes.queries import why, why_dropped
from fabriclab.checks.forwarding import check_black_holes
from fabriclab.checks.judge import judge_step
from fabriclab.model.bgp import PathDetails
from fabriclab.model.intent import Waiver
from fabriclab.model.kernel import LOCAL_TABLE, MAIN_TABLE, Rule
from fabriclab.model.recording import Problem, Uninstalled
from fabriclab.model.result import Status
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
    assert not cause.nodes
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


def lost_traffic(net, baseline=None):
    findings = check_black_holes(net.context(baseline)).findings
    return [each for each in findings if any(prefix.startswith("10.2.") for prefix in each.prefixes)]


def test_prefixes_that_are_dropped_alike_keep_their_own_causes():
    prefixes = [f"10.2.{number}.0/24" for number in range(3)]
    net = BgpNet("source origin").rack("source", "10.1.0.0/24").rack("origin", *prefixes)
    for prefix in prefixes:
        net.path("origin", prefix)
    net.configure("origin", "neighbor source prefix-list L out", f"ip prefix-list L seq 1 deny {prefixes[1]}")
    net.configure("origin", "ip prefix-list L seq 2 deny 10.2.0.0/16 le 24")
    found = {each.locations[0].text.split()[4]: list(each.prefixes) for each in lost_traffic(net)}
    assert found == {"1": [prefixes[1]], "2": [prefixes[0], prefixes[2]]}


@pytest.mark.parametrize(("waivers", "status"), [((), Status.FAILED), (("no-route",), Status.ERROR)])
def test_a_bug_in_the_engine_costs_only_the_cause_and_never_gives_a_pass(monkeypatch, waivers, status):
    def broken(*_, **__):
        raise KeyError("a password")

    net = BgpNet("source origin", waivers=tuple(Waiver(code, "known") for code in waivers))
    context = net.rack("source", "10.1.0.0/24").rack("origin", P).path("origin", P).context()
    monkeypatch.setattr("fabriclab.analysis.explain.engine.Explainer.lost", broken)
    result = judge_step(context.recording, None, context.record)
    findings = {each.code: each for check in result.checks for each in check.findings}
    assert result.status is status and "no-route" in findings
    assert findings["explanation-failed"].cause.startswith("KeyError in ") and "password" not in repr(result)


def valley(**options):
    """`spine` had the route from `origin`. It could have it from `leaf` too, but for a filter."""
    net = BgpNet("spine origin", "spine leaf", "leaf other", "other origin", **options).rack("origin", P)
    net.path("origin", P).learn("other", P, {"origin": None}).learn("leaf", P, {"other": None})
    net.configure("leaf", "neighbor spine route-map UP out", "route-map UP deny 1")
    return net, net.copy().learn("spine", P, {"origin": None})


TIERS = {"origin": 1, "leaf": 1, "spine": 2, "other": 2}


@pytest.mark.parametrize(
    ("tiers", "fault", "phrase"),
    [
        (TIERS, lambda net: net.cut("spine:origin"), "the link from spine:origin to origin is down"),
        (TIERS, lambda net: net.power_off("origin"), "origin is powered off"),
        (None, lambda net: net.cut("spine:origin"), "route-map UP deny 1"),
    ],
)
def test_a_fault_is_the_cause_unless_it_leaves_a_path_that_routing_may_use(tiers, fault, phrase):
    net, before = valley(tiers=tiers)
    context = fault(net).down("spine", "origin").context(before)
    explanation = why(context, "spine", "10.2.0.9")
    assert explanation.hops[0].text.startswith("a fault took the route that spine had")
    assert phrase in explanation.cause.text and phrase in why_dropped(context, "spine", "10.2.0.9").text


def test_a_default_route_that_draws_traffic_is_blamed_and_not_the_loop_that_keeps_another_default_out():
    default = "0.0.0.0/0"
    net = BgpNet("leaf border", "border origin", "leaf twin", "twin origin").rack("origin", P).path("origin", P)
    net.learn("twin", P, {"origin": None})
    for border in ("border", "twin"):
        net.configure(border, "neighbor leaf default-originate").send(border, "leaf", default)
    net.path("leaf", default, "twin", as_path=(65002,)).send("leaf", "border", default)
    net.configure("twin", "neighbor leaf route-map NONE out", "route-map NONE deny 1")
    before = net.copy().learn("border", P, {"origin": None})
    context = net.cut("border:origin").down("border", "origin").context(before)
    assert "default-originate" in explain(context, "border", P).cause


@pytest.mark.parametrize(("entry", "aggregate"), [("10.0.0.0/8", True), ("10.0.0.0/8 le 16", False)])
def test_only_an_entry_for_one_prefix_asks_for_an_aggregate(entry, aggregate):
    net = chain().configure("origin", "neighbor middle prefix-list L out", f"ip prefix-list L permit {entry}")
    assert ("aggregate-address" in explain(net.context(), "source", P).advice) == aggregate


def test_a_lost_aggregate_is_explained_like_any_route():
    net = chain().path("origin", "10.2.0.0/16", aggregate=True)
    net.configure("origin", "neighbor middle route-map F out", "route-map F deny 1")
    assert "route-map F deny 1" in explain_route(net.context(), "source", "10.2.0.0/16").cause.text
    assert "no working session" not in explain_route(net.context(), "source", "10.2.9.9").summary


def test_a_route_that_arrives_unusable_comes_before_a_filtered_aggregate():
    net = kept_next_hop().path("origin", "10.2.0.0/16", aggregate=True)
    net.configure("origin", "neighbor middle prefix-list L out", "ip prefix-list L permit 0.0.0.0/0 ge 24")
    assert explain(net.context(), "middle", P).code == "next-hop-unreachable"


def test_a_network_line_around_another_subnet_is_not_taken_for_a_mistyped_one():
    net = unoriginated().address("origin", "middle", "10.9.1.1/24").configure("origin", "network 10.9.0.0/16")
    assert explain(net.context(), "source", P).advice == f"add `network {P}` on origin"


def test_a_static_route_that_is_not_active_meets_no_route_map():
    net = BgpNet("source origin").configure("origin", "redistribute static route-map S", "route-map S deny 1")
    assert "not active" in explain(net.configure("origin", f"ip route {P} 192.0.2.77").context(), "source", P).cause


def test_a_confederation_leaves_local_as_out_of_the_path():
    net = sent().configure("origin", "bgp confederation identifier 500", "neighbor middle local-as 65003")
    cause = explain(net.configure("middle", "neighbor origin enforce-first-as").context(), "source", P)
    assert "not 500" in cause.cause and "local-as 65003" in cause.cause


def test_the_router_that_keeps_a_next_hop_between_members_of_a_confederation_is_named():
    net = unoriginated().path("origin", P).neighbor("middle", "origin", address="10.9.0.1")
    net.path("middle", P, "origin", next_hop="10.9.0.1").send("middle", "source", P)
    net.path("source", P, "middle", used=False, valid=False, next_hop="10.9.0.1")
    net.address("origin", "middle", "10.9.0.1/31").address("middle", "origin", "10.9.0.0/31")
    for node in ("source", "middle", "origin"):
        net.configure(node, "bgp confederation identifier 500", "bgp confederation peers 65001 65002 65003")
    assert "`next-hop-self` on middle" in explain(net.context(), "source", P).advice


def test_bgp_is_not_blamed_for_traffic_that_a_policy_rule_sends_to_a_discard_route():
    net = chain().endpoint("origin", P).rack("source", "10.1.0.0/24")
    net.configure("origin", "neighbor middle route-map F out", *FILTER)
    net.route("source", "0.0.0.0/0", table=100, type="unreachable")
    net.kernel("source", rules=(Rule(4, 0, table=LOCAL_TABLE), Rule(4, 5, table=100), Rule(4, 9, table=MAIN_TABLE)))
    assert [(each.code, "table 100" in each.cause) for each in lost_traffic(net)] == [("discard-route", True)]


def test_next_hop_self_needs_force_for_a_reflected_route():
    net = in_one_as(sent().path("middle", P, "origin", next_hop="10.9.0.1").send("middle", "source", P))
    reflected = PathDetails(cluster_list=("192.0.2.2",))
    net.path("source", P, "middle", used=False, valid=False, next_hop="10.9.0.1", details=reflected)
    net.configure("middle", "neighbor source route-reflector-client", "neighbor source next-hop-self")
    assert explain(net.context(), "source", P).advice.startswith("add `force` to that line on middle")


def test_an_unwanted_aggregate_is_blamed_on_its_line_and_not_on_a_filter_for_other_routes():
    net = chain().path("origin", "10.2.0.0/16", aggregate=True).send("origin", "middle", "10.2.0.0/16")
    net.configure("origin", "aggregate-address 10.2.0.0/16", "neighbor middle route-map F out", "route-map F deny 1")
    net.configure("origin", "match community C", "route-map F permit 2", "bgp community-list standard C permit 1:1")
    hop = why_unwanted(route_causes(net.context()).explainer.plane, "origin", "10.2.0.0/16", to="middle")
    assert [line.text for line in hop.lines] == ["aggregate-address 10.2.0.0/16", "route-map F permit 2"]
