from dataclasses import replace

import pytest

from fabriclab.checks.judge import judge
from fabriclab.model.intent import Waiver
from fabriclab.model.recording import Activity, Transition
from fabriclab.model.result import Severity, Status
from fabriclab.reports.text import distinct_findings
from tests.bgp_builders import BgpNet
from tests.builders import Net, clos, recording
from tests.checks.test_aggregation import ALL, A, lacking_a

RACK = "10.1.2.0/24"


def findings(result):
    steps = (step for scenario in result.scenarios for step in scenario.steps)
    return {finding.code: finding for step in steps for check in step.checks for finding in check.findings}


def run(net, *steps, **fields):
    return judge(recording(net.intent(), net.record(), *steps, **fields))


def test_a_healthy_lab_passes():
    result = run(clos(), clos().record(Transition(0, 1)))
    assert result.status is Status.PASSED
    assert [scenario.name for scenario in result.scenarios] == ["baseline", "scenario"]


def test_a_run_that_checked_nothing_is_no_success():
    net = Net("a b")
    assert run(net).status is Status.ERROR
    assert run(net, net.record(Transition(0, 1))).status is Status.ERROR


def seen(**flaws):
    return replace(clos().record(), snapshot=clos().snapshot(**flaws))


@pytest.mark.parametrize(
    ("record", "code", "status"),
    [
        (seen(unobserved={"spine1": "timed out"}), "unobserved", Status.ERROR),
        (seen(deaths={"spine1": "bgpd: aborted"}), "daemon-died", Status.ERROR),
        (clos().record(Transition(0, 1, lost_events=("spine1",))), "lost-events", Status.ERROR),
        (clos().record(unsettled=(Activity("spine1", "3 updates are queued"),)), "unsettled", Status.FAILED),
    ],
)
def test_what_was_not_seen_at_rest_never_passes_even_with_a_waiver(record, code, status):
    result = run(clos(waivers=(Waiver(code, "known"),)), record)
    assert result.status is status
    assert findings(result)[code].nodes == ("spine1",)


def test_a_scenario_that_stopped_early_is_an_error():
    result = run(clos(), error="the supervisor died")
    assert result.status is Status.ERROR
    assert findings(result)["scenario-error"].cause == "the supervisor died"


def test_a_waiver_turns_a_failure_into_a_warning():
    assert run(clos().unroute("spine1", RACK)).status is Status.FAILED
    result = run(clos(waivers=(Waiver("no-route", "being cabled"), Waiver("loop", "old"))).unroute("spine1", RACK))
    assert result.status is Status.PASSED
    assert (findings(result)["no-route"].severity, findings(result)["no-route"].waived) == (
        Severity.WARNING,
        "being cabled",
    )
    assert "loop" in findings(result)["unused-waiver"].message


def test_a_baseline_kept_only_for_reference_is_not_judged():
    broken = clos().cut("leaf1:spine1")
    result = judge(replace(recording(broken.intent(), broken.record(), clos().record()), reference_baseline=True))
    assert ([scenario.name for scenario in result.scenarios], result.status) == (["scenario"], Status.PASSED)


def test_a_stale_aggregate_fails_two_checks_with_one_finding():
    net = lacking_a("any").rack("far", "10.2.0.0/24").rack("pod-a", A)
    net.route("far", ALL, "bag1").route("bag1", ALL, type="blackhole")
    result = run(net)
    checks = {check.name: check for check in result.scenarios[0].steps[0].checks}
    assert checks["aggregation"].status is checks["black-holes"].status is Status.FAILED
    stale = [(each, places) for each, places in distinct_findings(result).items() if each.code == "stale-aggregate"]
    assert [(each.share, places) for each, places in stale] == [(1.0, ["baseline 1: step"])]


def test_a_lab_that_a_starved_machine_left_half_converged_is_an_error_and_no_failure():
    record = clos().unroute("spine1", RACK).record(unsettled=(Activity("spine1", "bgpd is busy"),))
    result = run(clos(), replace(record, starved=True))
    assert (result.status, list(findings(result))) == (Status.ERROR, ["starved"])


def as_it_stands(net, baseline=None):
    return judge(replace(recording(net.intent(), baseline or net.record(), net.record()), reference_baseline=True))


def test_a_deployed_lab_with_nothing_to_check_does_not_pass_either():
    result = as_it_stands(Net("a b").router("a", "hostname a\n"))
    assert (result.status, list(findings(result))) == (Status.ERROR, ["nothing-to-check"])


def test_neighbours_that_need_not_be_up_are_nothing_to_check():
    net = BgpNet("a b").down("a", "b").neighbor("a", "b", shutdown=True)
    result = run(net)
    assert (result.status, set(findings(result))) == (Status.ERROR, {"neighbor-shutdown", "nothing-to-check"})
    assert {check.name: check.status for check in result.scenarios[0].steps[0].checks}["sessions"] is Status.SKIPPED


def test_a_host_that_the_reference_baseline_missed_does_not_drop_out_of_the_intent():
    net = Net(*(f"host{number} bridge" for number in (1, 2, 3)))
    for number in (1, 2):
        net.address(f"host{number}", "bridge", f"10.0.0.{number}/24")
    net.address("host3", "bridge", "10.9.9.9/24")
    assert as_it_stands(net).status is Status.FAILED
    result = as_it_stands(net, replace(net.record(), snapshot=net.snapshot(unobserved={"host3": "timed out"})))
    assert (result.status, findings(result)["unobserved"].nodes) == (Status.FAILED, ("host3",))
