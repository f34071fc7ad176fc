"""Holding a changed lab against a fresh boot. tests/live/verdicts/test_verbs.py has the routers."""

from dataclasses import replace

import pytest

from fabriclab.checks.judge import judge
from fabriclab.common.codec import decode, encode
from fabriclab.model.intent import Waiver
from fabriclab.model.recording import Activity, Recording
from fabriclab.model.result import Status
from tests.bgp_builders import BgpNet
from tests.builders import recording

RACK = "10.1.2.0/24"


def fabric(**intent):
    net = BgpNet("leaf1 spine1", "leaf1 spine2", "leaf2 spine1", "leaf2 spine2", "leaf1 edge", **intent)
    return net.rack("leaf1", "10.1.1.0/24").rack("leaf2", RACK).converge()


def judged(changed, booted, **boot):
    run = recording(changed.intent(), changed.record(), replace(changed.record(), fresh_boot=booted.record(**boot)))
    (step,) = judge(decode(Recording, encode(run))).scenarios[1].steps
    return next(check for check in step.checks if check.name == "restart")


def codes(check):
    return [finding.code for finding in check.findings]


def test_the_same_state_passes():
    assert judged(fabric(), fabric()).status is Status.PASSED


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda net: net.route("leaf1", RACK, "spine1"), "via spine1, spine2 now, and via spine1 after a restart"),
        (lambda net: net.route("leaf1", RACK, "spine1*3", "spine2"), "spine1 75%, spine2 25% after"),
        (lambda net: net.route("edge", "fd00:9::/64", "leaf1"), "on edge, the route to fd00:9::/64 is absent now"),
        (lambda net: net.address("spine1", "lo", "10.255.0.1/32"), "the address 10.255.0.1/32 is absent now"),
        (lambda net: net.neighbor("edge", "leaf1", negotiated=(6,)), "IPv4 and IPv6 now, and up for IPv6 after"),
        (lambda net: net.path("leaf1", RACK, "edge", used=False), f"the path to {RACK} from edge is absent now"),
    ],
    ids=["next hop", "weights", "route", "address", "family", "spare path"],
)
def test_a_difference_fails_although_nothing_is_lost(edit, words):
    check = judged(fabric(), edit(fabric()))
    assert check.status is Status.FAILED
    assert (check.findings[-1].code, words in check.findings[-1].cause) == ("differs-after-restart", True)


def test_the_fresh_boot_is_checked_as_any_lab_is():
    check = judged(fabric(), fabric().unroute("spine1", RACK))
    assert codes(check) == ["not-originated", "differs-after-restart"]
    assert check.findings[0].message.startswith("after a restart, 50% of traffic from leaf1")


def test_what_the_changed_lab_fails_too_is_said_once():
    assert codes(judged(fabric().unroute("spine1", RACK), fabric().unroute("spine1", RACK))) == []


def test_a_boot_that_does_not_settle_is_not_compared_and_does_not_pass():
    check = judged(fabric(), fabric().route("leaf1", RACK, "spine1"), unsettled=(Activity("leaf1", "routes change"),))
    assert (check.status, codes(check)) == (Status.FAILED, ["unsettled"])


def test_it_can_be_waived():
    changed = fabric(waivers=(Waiver("differs-after-restart", "a restart follows", ("leaf1",)),))
    assert judged(changed, fabric().route("leaf1", RACK, "spine1")).status is Status.PASSED


def tied(oldest, other, multipath=False):
    """The edge shares an ASN with spine2, so it has the route only if leaf1 heard spine1 first."""
    net = fabric().bgp("edge", asn=65003)
    paths = {"spine1": (65002, 65004), "spine2": (65003, 65004)}
    net.path("leaf1", RACK, oldest, as_path=paths[oldest])
    net.path("leaf1", RACK, other, used=multipath, as_path=paths[other])
    net.route("leaf1", RACK, *((oldest, other) if multipath else (oldest,)))
    if oldest == "spine2":
        return net.unroute("edge", RACK)
    return net.path("edge", RACK, "leaf1", as_path=(65001, *paths[oldest]))


@pytest.mark.parametrize("multipath", [False, True])
def test_a_tie_that_goes_the_other_way_is_no_difference_there_or_downstream(multipath):
    assert codes(judged(tied("spine1", "spine2", multipath), tied("spine2", "spine1", multipath))) == []


def test_a_tie_that_goes_the_same_way_excuses_nothing():
    assert codes(judged(tied("spine1", "spine2"), tied("spine1", "spine2").forget("edge", RACK))) == [
        "differs-after-restart"
    ]


def test_rip_may_keep_either_of_two_next_hops():
    changed, booted = (fabric().route("leaf1", RACK, hop, protocol="rip") for hop in ("spine1", "spine2"))
    assert codes(judged(changed, booted)) == []
