"""What a sweep runs, infers, stores and starts afresh. tests/live/workflows/test_sweep.py has the routers."""

import json
from dataclasses import replace

import pytest

from fabriclab.checks.registry import Checks
from fabriclab.model.bgp import BgpNeighbor, BgpPath, BgpState
from fabriclab.model.errors import FabriclabError, InputError
from fabriclab.model.recording import Activity
from fabriclab.model.result import Status
from fabriclab.workflows.sweep.folder import read_sweep
from fabriclab.workflows.sweep.verdict import result_findings
from tests.scripted_lab import Script, black_hole, raising

LINK = "link leaf1:spine1 spine1:leaf1"
FIRSTS = [LINK, "node leaf1", "node spine1"]


def by_name(result):
    return {each.failure.name: each for each in result.outcomes}


def codes(outcome):
    return {finding.code for finding in result_findings(outcome.result)}


def test_one_of_each_class_is_run_on_one_lab():
    script = Script()
    result = script.sweep()
    assert (result.status, len(result.outcomes), script.failed) == (Status.PASSED, 8, FIRSTS)
    assert [copy.destroyed for copy in script.copies] == [True]


def test_a_twin_has_the_verdict_with_its_own_nodes_and_is_ranked_beside_the_one_that_was_run():
    run, twin, *rest = Script({"node spine1": black_hole}).sweep().outcomes
    assert (run.failure.name, run.status, run.was_run) == ("node spine1", Status.FAILED, True)
    assert (twin.failure.name, twin.status, twin.inferred_from) == ("node spine2", Status.FAILED, "node spine1")
    assert [result_findings(each.result)[0].nodes for each in (run, twin)] == [("spine2",), ("spine1",)]
    assert {each.status for each in rest} == {Status.PASSED}


def tie(net):
    paths = BgpPath("spine2", best=True, multipath=True), BgpPath("spine1")
    net.router("leaf2", "router bgp 1", BgpState(1, "192.0.2.1", paths={"10.1.1.0/24": paths}))


@pytest.mark.parametrize("event", [tie, raising(FabriclabError("bgpd hangs"))], ids=["a tie", "an error"])
def test_twins_are_run_if_the_first_cannot_speak_for_them(event):
    script = Script({"node spine1": event, "node spine2": lambda net: net.unroute("leaf1", "10.1.2.0/24")})
    twin = by_name(script.sweep())["node spine2"]
    assert script.failed == [*FIRSTS, "node spine2"]
    assert (twin.was_run, twin.status) == (True, Status.FAILED)


@pytest.mark.parametrize(
    ("moment", "event", "code"),
    [
        (f"restore {LINK}", lambda net: net.route("leaf1", "10.1.2.0/24", "spine2"), "not-restored"),
        (f"restore {LINK}", raising(FabriclabError("the lab ended")), "scenario-error"),
        (LINK, raising(FabriclabError("the lab ended")), "scenario-error"),
    ],
)
def test_a_lab_that_does_not_return_is_reported_and_replaced(moment, event, code):
    script = Script({moment: event})
    worst, *rest = script.sweep(symmetry=False).outcomes
    assert worst.failure.name == LINK and worst.status is not Status.PASSED and code in codes(worst)
    assert [each.status for each in rest] == [Status.PASSED] * 7
    assert [copy.destroyed for copy in script.copies] == [True, True]


@pytest.mark.parametrize(("copy", "run", "reason"), [(0, 0, "the baseline"), (1, 1, "a fresh copy of the lab")])
def test_a_lab_that_does_not_settle_stops_the_sweep_and_what_was_found_stands(copy, run, reason):
    busy = (Activity("leaf1", "routes change"),)
    script = Script({f"restore {LINK}": black_hole}, lambda number: busy * (number >= copy))
    result = script.sweep(symmetry=False)
    assert result.stopped_by.startswith(f"{reason} did not settle")
    assert result.status is Status.FAILED
    assert [codes(each) for each in result.outcomes[run:]] == [{"not-run"}] * (8 - run)
    assert all(copy.destroyed for copy in script.copies)


def test_parallel_copies_run_each_failure_once():
    script = Script({"node spine1": black_hole})
    result = script.sweep(symmetry=False, jobs=3)
    assert sorted(script.failed) == sorted(by_name(result))
    assert result == Script({"node spine1": black_hole}).sweep(symmetry=False)
    assert all(copy.destroyed for copy in script.copies)


def test_an_interrupted_sweep_does_not_pass_and_resumes_where_it_was(tmp_path):
    Script().sweep(folder=tmp_path)
    stored = sorted(tmp_path.glob("failures/*/*.json.gz"))
    assert len(stored) == 3

    script = Script({"node leaf2": raising(KeyboardInterrupt)})
    with pytest.raises(KeyboardInterrupt):
        script.sweep(folder=tmp_path, symmetry=False)
    assert all(copy.destroyed for copy in script.copies)
    assert json.loads((tmp_path / "result.json").read_text())["status"] == "error"
    partial = read_sweep(tmp_path, Checks())[1]
    missing = {each.failure.name for each in partial.outcomes if not each.was_run}
    assert partial.status is Status.ERROR and "node leaf2" in missing and missing.isdisjoint(FIRSTS)

    script = Script()
    result = script.sweep(folder=tmp_path, symmetry=False)
    assert sorted(script.failed) == sorted(missing)
    assert result == Script().sweep(symmetry=False) == read_sweep(tmp_path, Checks())[1]


def test_a_resumed_sweep_keeps_failures_and_tries_errors_again(tmp_path):
    Script({"node spine1": black_hole, "node leaf1": raising(FabriclabError("hung"))}).sweep(folder=tmp_path)
    script = Script()
    outcomes = by_name(script.sweep(folder=tmp_path))
    assert script.failed == ["node leaf1"]
    assert (outcomes["node leaf1"].status, outcomes["node spine1"].status) == (Status.PASSED, Status.FAILED)


def test_nothing_is_resumed_once_the_lab_has_changed(tmp_path):
    Script().sweep(folder=tmp_path)
    script = Script({"node spine1": black_hole})
    script.lab = replace(script.lab, deadline_s=60)
    assert script.sweep(folder=tmp_path).status is Status.FAILED
    assert script.failed == FIRSTS


def test_a_damaged_recording_is_named(tmp_path):
    Script().sweep(folder=tmp_path)
    damaged = next(tmp_path.glob("failures/*/*.json.gz"))
    damaged.write_bytes(damaged.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{damaged.name}: not a whole recording"):
        Script().sweep(folder=tmp_path)


def test_a_session_that_stays_down_is_not_the_baseline_although_no_route_changed():
    def session(state):
        neighbor = BgpNeighbor("spine1", state, interface="spine1")
        return lambda net: net.router("leaf1", "", BgpState(1, "192.0.2.1", (neighbor,)))

    script = Script({f"restore {LINK}": session("Idle")})
    session("Established")(script.net)
    script.sweep(symmetry=False)
    assert len(script.copies) == 2
