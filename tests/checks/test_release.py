"""When another FRR ran than the lab names."""

from dataclasses import replace

import pytest

from fabriclab.analysis.frr.releases import image_release, releases_text, saved_by
from fabriclab.checks.judge import judge
from fabriclab.model.bgp import BgpNeighbor, BgpPath, BgpState
from fabriclab.model.errors import Location, Origin
from fabriclab.model.intent import Waiver
from fabriclab.model.recording import Environment, FrrRun, Problem
from fabriclab.model.result import Severity, Status
from tests.builders import clos, recording
from tests.overlay_builders import two_tenants

NEW = "quay.io/frrouting/frr:10.3.0"
AS_SET = "router bgp 1\n aggregate-address 10.0.0.0/8 as-set\n"
DAEMONS = ("zebra", "staticd")


def judged(net, *runs):
    return judge(replace(recording(net.intent(), net.record()), environment=Environment("netns", {}, runs)))


def run(image=NEW, ran="8.4.4", nodes=("leaf1",), **fields):
    return FrrRun(nodes, image, ran, **fields)


def found(result, check="release"):
    return [each for one in result.scenarios[0].steps[0].checks if one.name == check for each in one.findings]


def rejecting(*lines, nodes=("leaf1",), **intent):
    net = clos(**intent)
    for node in nodes:
        problems = [Problem("rejected-line", node, "unknown command", line) for line in lines]
        net.router(node, daemons=DAEMONS, problems=problems)
    return net


@pytest.mark.parametrize(
    ("image", "release"),
    [
        ("quay.io/frrouting/frr:10.3.0", "10.3.0"),
        ("frrouting/frr:v8.4.1", "8.4.1"),
        ("registry.example:5000/frr:9.1-alpine3.19", "9.1"),
        ("frr:containerlab-10.5.1@sha256:12.3", "10.5.1"),
        ("corp/frr-10.2:latest", "10.2"),
        ("frrouting/frr:latest", None),
        ("frrouting/frr@sha256:8.4", None),
        ("10.3.0.1:5000/frr", None),
        ("corp/my-frr:1.0", None),
        ("ubuntu:22.04", None),
    ],
)
def test_the_release_in_an_image(image, release):
    assert image_release(image) == release


@pytest.mark.parametrize(
    ("config", "release"),
    [("!\nfrr version 7.5+cl5.4.0u4\n", "7.5"), ("frr version 9.0.1_git", "9.0.1"), ("! frr version 8.1", None)],
)
def test_the_release_that_saved_a_config(config, release):
    assert saved_by(config) == release


def test_upstream_stands_in_for_a_vendors_build_without_an_alarm():
    net = clos()
    net.router("leaf1", AS_SET, BgpState(1, "10.0.0.1"))
    result = judged(net, run(None, saved_by="10.5", system="SONiC"), run(nodes=("leaf2",)))
    assert [(each.code, each.severity) for each in found(result)] == [("wrong-release", Severity.WARNING)]
    assert releases_text(result.frr) == (
        "FRR 8.4.4 ran, and the lab names 10.3.0. Upstream FRR 8.4.4 stood in for the vendor's build on SONiC"
    )


@pytest.mark.parametrize(("line", "status"), [("neighbor a oad", Status.ERROR), ("neighbor a odd", Status.FAILED)])
def test_a_translation_that_only_a_later_release_has_is_not_the_users_failure(line, status):
    net, origin = clos(), Origin("leaf1.sh", 3, "nv set something")
    net.router("leaf1", daemons=DAEMONS, problems=[Problem("rejected-line", "leaf1", "unknown", line, origin=origin)])
    result = judged(net, run(None, system="Cumulus Linux"))
    assert result.status is status
    assert "the translation of `nv set something` (leaf1.sh:3)" in found(result, "config")[0].message


def test_a_verdict_states_each_release_that_is_named():
    runs = run(), run("frr:latest", nodes=("leaf2",)), run("fabriclab:latest", nodes=("spine1",), saved_by="9.1")
    result = judged(clos(), *runs)
    assert result.status is Status.PASSED
    assert releases_text(result.frr) == "FRR 8.4.4 ran, and the lab names 10.3.0, frr:latest (release unknown) and 9.1"
    assert judged(clos()).frr == ()


@pytest.mark.parametrize(
    ("frr", "status"),
    [
        (run(), Status.ERROR),
        (run("frr:latest"), Status.ERROR),
        (run(None, saved_by="10.1"), Status.ERROR),
        (run("frr:v8.5.1", saved_by="10.1"), Status.FAILED),
        (run(None), Status.FAILED),
        (run(choice="option"), Status.FAILED),
        (run(choice="image"), Status.FAILED),
    ],
)
def test_a_rejected_line_fails_unless_the_named_release_has_it(frr, status):
    assert judged(rejecting(" neighbor X oad"), frr).status is status


def test_a_typing_mistake_fails_beside_a_newer_line():
    result = judged(rejecting("neighbor X oad", "neighbor X aod"), run())
    assert [(each.code, each.severity) for each in found(result, "config")] == [
        ("wrong-release", Severity.ERROR),
        ("rejected-line", Severity.FAILURE),
    ]


def test_a_line_fails_where_one_of_its_routers_names_a_release_without_it():
    net = rejecting("neighbor X oad", nodes=("leaf1", "leaf2"))
    assert judged(net, run(), run("frr:9.1.0", nodes=("leaf2",))).status is Status.FAILED


def test_a_waived_line_is_no_difference():
    net = rejecting("neighbor X oad", waivers=(Waiver("rejected-line", "Known.", line="neighbor * oad"),))
    assert judged(net, run()).status is Status.PASSED


@pytest.mark.parametrize(
    ("config", "frr", "words"),
    [
        ("bgp network import-check exact", run(), "10.3.0 would not accept"),
        ("neighbor X soo 1:1", run("frr:v8.1.0"), "8.1.0 would not accept"),
        ("neighbor X soo 1:1", run(None, saved_by="8.1"), None),
        ("neighbor X description not remote-as auto", run(), None),
        ("ip route 192.0.2.0/24 10.1.0.9 bfd", run(), "another meaning"),
        (AS_SET, run("frr:10.5.1"), "reject-as-sets"),
        (AS_SET, run("frr:10.4.1"), None),
        (AS_SET + " no bgp reject-as-sets", run("frr:10.5.1"), None),
        ("bgp community-list standard A permit 0:0", run(), None),
        ("bgp community-list standard A permit 0:0\nroute-map M permit 1\n match community A", run(), "0:0"),
        ("", run("frr:11.2.0"), "only from 7.5 to"),
    ],
)
def test_what_a_config_touches(config, frr, words):
    findings = found(judged(clos().router("leaf1", config), frr))
    assert [words in f"{each.message} {each.cause}" for each in findings] == ([True] if words else [])


@pytest.mark.parametrize(
    ("default", "config", "touched"),
    [
        ("0.0.0.0/0", "ip route 192.0.2.0/24 172.16.0.1", True),
        ("0.0.0.0/0", "ip route 192.0.2.0 255.255.255.0 172.16.0.1", True),
        ("::/0", "ipv6 route 2001:db8:9::/48 2001:db8:ff::1", True),
        ("::/0", "ip route 192.0.2.0/24 172.16.0.1", False),
        ("0.0.0.0/0", "ip route 192.0.2.0/24 10.1.2.9", False),
        ("0.0.0.0/0", "ip route 192.0.2.0/24 blackhole", False),
        ("0.0.0.0/0", "ip route 192.0.2.0/24 172.16.0.1\nip nht resolve-via-default", False),
        ("0.0.0.0/0", "frr defaults datacenter\nip route 192.0.2.0/24 172.16.0.1", False),
    ],
)
def test_a_next_hop_behind_the_default_route(default, config, touched):
    net = clos().route("leaf1", default, "spine1").route("leaf1", "10.1.2.0/24", "spine1")
    assert bool(found(judged(net.router("leaf1", config, daemons=DAEMONS), run()))) is touched


@pytest.mark.parametrize(
    ("as_path", "line", "frr", "touched"),
    [
        ((3,), "", run(), True),
        ((2, 3), "", run(), False),
        ((3,), "", run("frr:9.1.0"), False),
        ((3,), "", run(saved_by="8.4"), False),
        ((3,), "no neighbor 192.0.2.1 enforce-first-as", run(), False),
        ((3,), "bgp confederation peers 2", run(), False),
        ((7, 2), "neighbor 192.0.2.1 local-as 7", run(), False),
        ((7, 2), "neighbor 192.0.2.1 route-map M in\nroute-map M permit 1\n set as-path prepend 7", run(), False),
    ],
)
def test_a_path_that_begins_with_another_as(as_path, line, frr, touched):
    paths = {"203.0.113.0/24": (BgpPath("192.0.2.1", as_path=as_path),)}
    bgp = BgpState(1, "1.1.1.1", (BgpNeighbor("192.0.2.1", "Established", 2, "192.0.2.1"),), paths)
    net = clos().router("leaf1", f"router bgp 1\n neighbor 192.0.2.1 remote-as 2\n {line}", bgp)
    assert bool(found(judged(net, frr))) is touched


def test_graceful_restart_differs_only_under_a_silent_failure():
    net = clos().router("leaf1", "router bgp 1\n bgp graceful-restart")
    assert not found(judged(net, run("frr:v8.1.0")))
    net.drop(str(net.fabric.ports_of["leaf1"][0]))
    assert "hold timer" in found(judged(net, run("frr:v8.1.0")))[0].message


def test_lost_traffic_is_a_failure_unless_a_difference_may_have_caused_it():
    net = clos().unroute("spine1", "10.1.2.0/24").router("leaf1", "bgp network import-check exact")
    assert [each.code for each in found(judged(net, run("frr:10.2.1")), "black-holes")] == ["no-route"]
    assert [each.code for each in found(judged(net, run()), "black-holes")] == ["wrong-release"]


def test_a_waived_block_does_not_hide_a_typing_mistake_after_it():
    lines = "interface bond1 lacp", " lacp rate fast", "ip prefix-lst X deny any"
    problems = [Problem("rejected-line", "leaf1", "unknown", each, Location("a", n)) for n, each in enumerate(lines, 1)]
    net = clos(waivers=(Waiver("rejected-line", "Known.", line="interface * lacp"),))
    net.router("leaf1", config="\n".join(lines), daemons=(*DAEMONS, "bgpd"), problems=problems)
    assert [each.lines for each in found(judged(net), "config") if not each.waived] == [lines[2:]]


@pytest.mark.parametrize(
    ("address", "config", "named", "touched"),
    [
        ("240.0.0.1", "", "10.4.1", True),
        ("240.0.0.1", "", "10.3.1", False),
        ("240.0.0.1", "allow-reserved-ranges", "10.4.1", False),
        ("24.0.0.1", "", "10.4.1", False),
    ],
)
def test_a_class_e_next_hop_is_a_difference(address, config, named, touched):
    net = clos()
    neighbor = BgpNeighbor(address, "Established", 2, address, families=(4,), negotiated=(4,))
    net.router("leaf1", config=config, bgp=BgpState(asn=1, router_id="1.1.1.1", neighbors=(neighbor,)))
    assert ["240.0.0.0/4" in each.message for each in found(judged(net, run(f"frr:{named}")))] == [True] * touched


@pytest.mark.parametrize(
    ("image", "ran", "code", "is_named"),
    [(NEW, "8.4.4", "wrong-release", True), (None, "8.4.4", "tunnel-drop", True), (None, "10.3", "tunnel-drop", False)],
)
def test_a_lost_router_mac_is_blamed_on_the_releases_that_lose_it(image, ran, code, is_named):
    net = two_tenants().router("leaf1", daemons=DAEMONS)
    assert found(judged(net, run(image, ran)), "release") == []
    losses = found(judged(net.kernel("leaf1", vxlan_fdb=(), evpn_neighbors=()), run(image, ran)), "black-holes")
    assert {(each.code, "deletes a VTEP's router MAC" in each.cause) for each in losses} == {(code, is_named)}
