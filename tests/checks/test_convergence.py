from dataclasses import replace

import pytest

from fabriclab.checks import convergence
from fabriclab.checks.context import StepContext
from fabriclab.model.expectation import Budget
from fabriclab.model.result import Severity
from fabriclab.model.scenario import Fail, FaultMode, Target
from tests.bgp_builders import BgpNet
from tests.builders import Story, clos, codes

RACK = "10.1.2.0/24"


def lossy():
    """Half of leaf1's traffic is lost from 20 to 100 ms."""
    story = Story(net := clos())
    net.unroute("spine1", RACK)
    story.at(20)
    net.route("leaf1", RACK, "spine2")
    return story.at(100)


def drained(net):
    story = Story(net)
    net.route("leaf1", RACK, "spine2")
    story.at(20)
    net.unroute("spine1", RACK)
    return story.at(100)


def test_without_a_budget_loss_fails_nothing():
    verdict = convergence.check(lossy().context())
    assert (verdict.checked, verdict.findings) == (0, ())


@pytest.mark.parametrize(
    ("name", "measured", "message"),
    [
        ("convergence_ms", 100, "convergence took 100 ms; the budget is 99 ms"),
        ("detection_ms", 20, "detection took 20 ms; the budget is 19 ms"),
        ("loss_ms", 80, "traffic was lost for 80 ms; the budget is 79 ms"),
        ("updates", 6, "6 BGP updates were sent; the budget is 5"),
        ("routers", 2, "2 routers changed their routes; the budget is 1"),
        ("routes", 2, "2 routes changed; the budget is 1"),
    ],
)
def test_each_measure_is_held_to_its_budget(name, measured, message):
    assert convergence.check(lossy().context(Budget(**{name: measured}), updates_sent=6)).findings == ()
    (finding,) = convergence.check(lossy().context(Budget(**{name: measured - 1}), updates_sent=6)).findings
    assert (finding.code, finding.severity, finding.message) == ("over-budget", Severity.FAILURE, message)


def test_zero_loss_passes_a_drain_and_names_the_place_otherwise():
    assert convergence.check(drained(clos()).context(Budget(loss_ms=0))).findings == ()
    (finding,) = convergence.check(lossy().context(Budget(loss_ms=0))).findings
    assert (finding.nodes, finding.share) == (("spine1",), 0.5)
    assert finding.cause.startswith("from 20.0 to 100.0 ms, 50% of traffic from leaf1 to 10.1.2.0/24")


def test_an_overrun_that_late_stamps_could_explain_is_an_error():
    (finding,) = convergence.check(lossy().context(Budget(convergence_ms=90), lateness_ms=15)).findings
    assert (finding.code, finding.severity) == ("unmeasured", Severity.ERROR)


def test_a_fault_that_nobody_detects_is_over_any_budget():
    story = Story(net := clos())
    net.drop("leaf2:spine1")
    assert codes(convergence.check(story.at(0).context(Budget(detection_ms=1000)))) == ["over-budget"]


def test_a_budget_never_passes_on_what_was_not_seen():
    budget = Budget(loss_ms=0)
    contexts = [
        drained(clos()).context(budget, lost_events=("spine1",)),
        drained(clos().kernel("spine2", unmodelled=("a firewall",))).context(budget),
        clos().context(clos(), budget=budget),
        drained(clos(endpoints=())).context(budget),
    ]
    assert [codes(convergence.check(context)) for context in contexts] == [["unmeasured"]] * 4


@pytest.mark.parametrize(
    ("budget", "waited_ms", "code"),
    [
        (Budget(convergence_ms=50), 60, "unmeasured"),
        (Budget(convergence_ms=1), 60, "unmeasured"),
        (Budget(convergence_ms=50), 40, "over-budget"),
        (Budget(loss_ms=0), 500, "over-budget"),
        (Budget(routes=1), 500, "over-budget"),
    ],
)
def test_time_spent_waiting_for_a_processor_is_not_held_against_the_lab(budget, waited_ms, code):
    assert codes(convergence.check(lossy().context(budget, waited_ms=waited_ms))) == [code]


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        (Budget(convergence_ms=5000), ["guest-times"]),
        (Budget(convergence_ms=50), ["unmeasured"]),
        (Budget(loss_ms=0), ["over-budget"]),
        (Budget(routes=1), ["over-budget"]),
        (Budget(routes=100), []),
    ],
)
def test_a_guests_times_neither_fail_a_lab_nor_pass_in_silence(budget, expected):
    on_host = lossy().context(budget)
    recording = replace(on_host.recording, environment=replace(on_host.recording.environment, guest="QEMU"))
    assert codes(convergence.check(StepContext(recording, on_host.previous, on_host.record))) == expected


def test_nor_is_anything_once_a_starved_session_has_dropped():
    story = Story(net := BgpNet("a b"))
    net.neighbor("a", "b", drops=1)
    context = story.context(Budget(updates=1), updates_sent=9, waited_ms=5000)
    assert codes(convergence.check(context)) == ["unmeasured"]


GRACEFUL = "bgp graceful-restart", "bgp graceful-restart preserve-fw-state"


@pytest.mark.parametrize(
    ("lines", "just_started", "dropping", "code"),
    [
        (GRACEFUL, True, "a", "unmeasured"),
        (GRACEFUL, False, "a", "over-budget"),
        (GRACEFUL, True, "ab", "over-budget"),
        (GRACEFUL[:1], True, "a", "over-budget"),
        (GRACEFUL[1:], True, "a", "over-budget"),
    ],
)
def test_a_graceful_restart_is_not_failed_for_the_youth_of_the_lab(lines, just_started, dropping, code):
    net = BgpNet("a b").rack("a", "10.1.1.0/24").rack("b", RACK).configure("a", *lines)
    routes = {"a": (RACK, "b"), "b": ("10.1.1.0/24", "a")}
    for node, route in routes.items():
        net.route(node, *route)
    story = Story(net.neighbor("a", "b", just_started=just_started))
    for node in dropping:
        net.unroute(node, routes[node][0])
    story.at(20)
    for node in dropping:
        net.route(node, *routes[node])
    context = story.at(100).context(Budget(loss_ms=0))
    step = replace(context.record.step, action=Fail(Target("node", ("a",)), FaultMode.RESTART))
    context = StepContext(context.recording, context.recording.baseline, replace(context.record, step=step))
    assert [finding.code for finding in convergence.check(context).findings] == [code]


@pytest.mark.parametrize(
    ("budget", "more"),
    [
        (Budget(), []),
        (Budget(loss_ms=0), ["unmeasured"]),
        (Budget(convergence_ms=50), ["unmeasured"]),
        (Budget(detection_ms=1), ["over-budget"]),
    ],
)
def test_a_router_mac_that_had_to_be_restored_neither_fails_a_budget_nor_passes_in_silence(budget, more):
    assert codes(convergence.check(lossy().context(budget, restored_macs=("leaf1",)))) == sorted(
        [*more, "stand-in-times"]
    )
