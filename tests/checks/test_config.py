from dataclasses import replace

import pytest

from fabriclab.checks.config import check
from fabriclab.checks.judge import judge_step
from fabriclab.model.errors import Location
from fabriclab.model.recording import Problem
from tests.bgp_builders import BgpNet, assert_findings


def pair():
    return BgpNet("a b")


def with_problem(net, kind, text, *nodes):
    for node in nodes:
        net.problems[node] = (Problem(kind, node, "it went wrong", text, Location(f"{node}.file", 7)),)
    return net


def managed(net):
    return net.interface("a", "eth0").route("a", "0.0.0.0/0", "eth0@172.20.20.1", protocol="boot")


CASES = {
    "healthy": (pair().configure("a", "neighbor b interface remote-as external"), []),
    "one rejected line on two nodes": (
        with_problem(pair(), "rejected-line", " bgp nonsense", "a", "b"),
        [("failure rejected-line", "a and b: FRR rejected `bgp nonsense`", "a.file:7 and b.file:7", "went wrong")],
    ),
    "a command that was left out": (
        with_problem(pair(), "not-emulated", "sh /start.sh", "a"),
        [("warning not-emulated", "`sh /start.sh` is not emulated", "a.file:7")],
    ),
    "an idle network line, with declared endpoints": (
        pair().rack("a", "10.1.0.0/24").configure("a", "network 10.9.0.0/16"),
        [("warning network-without-route", "`network 10.9.0.0/16` originates nothing")],
    ),
    "braces stay text": (with_problem(pair(), "failed-exec", "echo {x}", "a"), [("warning failed-exec", "echo {x}")]),
    "bgpd off": (pair().stop_bgpd("b"), [("failure daemon-not-running", "b: bgpd is not running", "b/frr.conf:1")]),
    "bgpd killed on purpose": (BgpNet("a b", "a c").stop_bgpd("b").condition(crashed=(("b", "bgpd"),)), []),
    "BFD without bfdd": (pair().configure("a", "neighbor b bfd"), [("failure daemon-not-running", "bfdd=yes")]),
    "a protocol that settling does not know": (
        pair().configure("a", "router rip").state("a", daemons=("zebra", "bgpd", "ripd")),
        [("error protocol-not-awaited", "a: ", "ripd", "a/frr.conf:2")],
    ),
    "its daemon without a config": (pair().state("a", daemons=("zebra", "bgpd", "ripd", "ldpd")), []),
    "undefined route-map": (
        pair().configure("a", "neighbor b route-map IN in"),
        [("failure undefined-policy", "route-map IN", "a/frr.conf:2")],
    ),
    "undefined list": (
        pair().configure("a", "neighbor b route-map IN in", "route-map IN permit 1", "match community C"),
        [("failure undefined-policy", "community-list C", "a/frr.conf:4")],
    ),
    "undefined list in an unused route-map": (
        pair().configure("a", "route-map IN permit 1", "match community C"),
        [("warning undefined-policy", "nothing uses route-map IN")],
    ),
    "bgpd missed the config": (pair().state("a", bgp=None), [("failure config-not-loaded", "before bgpd was ready")]),
    "bgpd missed a neighbour": (
        pair().configure("a", "neighbor 10.0.0.9 remote-as 9"),
        [("failure config-not-loaded", "a/frr.conf:2")],
    ),
    "an address spelled another way": (
        pair().configure("a", "neighbor FD00:0::1 remote-as 9").neighbor("a", "b", name="fd00::1", interface=None),
        [],
    ),
    "VRF in the config of an earlier release's run": (
        pair().configure("a", "router bgp 65001 vrf red", "neighbor x remote-as 1"),
        [("error not-recorded", "VRF red", "a/frr.conf:2")],
    ),
    "VRF in the kernel of such a run": (
        pair().interface("a", "blue", kind="vrf"),
        [("error not-recorded", "VRF blue")],
    ),
    "VRRP": (
        pair().router("a", "interface b\n vrrp 1\n", daemons=("zebra", "vrrpd")),
        [("error protocol-not-awaited", "vrrpd")],
    ),
    "management VRF": (pair().configure("a", "vrf mgmt"), []),
    "default VRF": (pair().configure("a", "interface b vrf default"), []),
    "EVPN in such a run": (
        pair().configure("a", "address-family l2vpn evpn"),
        [("error not-recorded", "a/frr.conf:2")],
    ),
    "management default alone": (managed(pair()), []),
    "competing defaults": (
        managed(pair()).route("a", "0.0.0.0/0", "b", metric=20),
        [("warning management-default-route", "0.0.0.0/0")],
    ),
}


@pytest.mark.parametrize(("net", "expected"), CASES.values(), ids=CASES)
def test_config(net, expected):
    assert_findings(check(net.context()), *expected)


def test_what_the_reader_left_out_is_said():
    context = pair().context()
    noted = replace(context.recording, notes=(Problem("skipped", "grafana", "it has no links"),))
    assert_findings(check(replace(context, recording=noted)), ("warning skipped-node", "grafana", "no links"))


def test_a_rejected_block_is_one_finding():
    lines = ("address-family ipv9", "network 10.0.0.0/8", "exit-address-family", "bgp nonsense")
    net = pair().configure("a", *lines).path("a", "10.0.0.0/8")
    net.problems["a"] = tuple(
        Problem("rejected-line", "a", "unknown", text, Location("a/frr.conf", line))
        for line, text in enumerate(lines, 2)
    )
    assert_findings(check(net.context()), ("failure rejected-line", "ipv9"), ("failure rejected-line", "nonsense"))


def test_later_steps_repeat_failures_and_only_new_warnings():
    before = with_problem(with_problem(pair(), "failed-exec", "old", "a"), "rejected-line", "bad", "b")
    assert_findings(check(before.context(baseline=before)), ("failure rejected-line",))
    after = with_problem(pair(), "failed-exec", "new", "a")
    assert_findings(check(after.context(baseline=before)), ("warning failed-exec", "new"))


def test_a_failed_exec_line_is_an_error_unless_the_node_booted_with_its_effect():
    line = "ip route add default via 172.20.20.1"
    without = with_problem(pair(), "failed-exec", line, "a")
    assert_findings(check(without.context()), ("error failed-exec", line, "a.file:7"))
    booted = with_problem(pair(), "failed-exec", line, "a").route("a", "0.0.0.0/0", "b@172.20.20.1")
    assert_findings(check(booted.context()), ("warning failed-exec", line))
    assert_findings(check(without.context(baseline=booted)))


def with_note(net, kind, text):
    recording = net.context().recording
    return replace(recording, notes=(Problem(kind, "", "", text, Location("setup.sh", 3)),))


def test_a_set_up_scripts_failed_command_is_an_error():
    recording = with_note(pair(), "failed-setup", "docker cp {x} a:/")
    assert_findings(check(replace(pair().context(), recording=recording)), ("error failed-setup", "{x}", "setup.sh:3"))


def test_a_script_that_was_not_run_is_named_only_if_the_lab_fails():
    def hints(net, *notes):
        recording = with_note(net, "unused-setup", "setup.sh")
        recording = replace(recording, notes=(*recording.notes, *notes))
        checks = judge_step(recording, None, recording.baseline).checks
        return [each.advice for check in checks for each in check.findings if each.code == "unused-setup"]

    sound = pair().rack("a", "10.1.0.0/24").rack("b", "10.2.0.0/24")
    assert hints(sound.route("b", "10.1.0.0/24", "a").route("a", "10.2.0.0/24", "b")) == []
    assert hints(sound, *with_note(sound, "untranslated", "a line").notes)
    assert hints(pair().rack("a", "10.1.0.0/24").rack("b", "10.2.0.0/24")) == [
        "if the lab needs it, add `--setup setup.sh`"
    ]
