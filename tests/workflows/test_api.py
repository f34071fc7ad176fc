"""The Python API and users' checks, on stored results and scripted labs."""

import inspect
import json
import shutil
from pathlib import Path

import pytest

from fabriclab import api
from fabriclab.checks.registry import load_checks
from fabriclab.labfile import scenarios
from fabriclab.workflows.base import RunReport
from tests.diff_builders import RACK2, fabric, filtered, run_of
from tests.forked_cli import document, fabriclab
from tests.scripted_lab import Script

CHECK = """
from fabriclab.api import check

@check("two-uplinks")
def two_uplinks(step):
    for route in step.routes("leaf1"):
        if route.protocol == "bgp" and len(route.next_hops) < 2:
            yield step.failure("too-narrow", f"{route.prefix} is too narrow", nodes=["leaf1"])
"""
CHECKS = ["uplinks.py"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("uplinks.py").write_text(CHECK)
    store("wide", run_of(fabric()))
    store("narrow", run_of(filtered()))


def store(folder, run, checks=()):
    RunReport(run, load_checks(checks)).store(Path(folder))


def failures(result):
    return {finding.code for finding in result.findings if finding.severity is api.Severity.FAILURE}


def test_a_stored_run_shows_its_steps_and_its_verdict():
    store("out", run_of(fabric(), filtered()))
    run = api.load("out")
    ((step,),) = run.scenarios.values()
    widths = [
        len(next(r for r in each.routes("leaf1") if r.prefix == RACK2).next_hops) for each in (run.baseline, step)
    ]
    assert widths == [2, 1] and step.previous.name == run.baseline.name
    assert run.data == document("report", "out", status=0 if run else 1)


def test_a_check_fails_a_stored_run_and_is_not_demanded_afterwards():
    result = api.load("narrow", checks=CHECKS, out="narrow")
    assert not result and failures(result) == {"too-narrow"}
    with pytest.raises(AssertionError, match=f"(?s)lab: failed.*{RACK2} is too narrow"):
        result.assert_passed()
    assert json.loads(Path("narrow/result.json").read_text())["status"] == "failed"
    api.load("narrow").assert_passed()


@pytest.mark.parametrize("words", ["report out", "diff wide out", "baseline out lab.baseline"])
def test_a_run_is_not_judged_without_a_check_that_it_used(words):
    store("out", run_of(filtered()), CHECKS)
    assert "not loaded now: 'two-uplinks'" in fabriclab(*words.split(), status=2).stderr
    assert json.loads(Path("out/result.json").read_text())["status"] == "failed"


def test_its_steps_can_still_be_read():
    store("out", run_of(filtered()), CHECKS)
    run = api.load("out")
    assert run.baseline.routes("leaf1")
    with pytest.raises(api.InputError, match="two-uplinks"):
        bool(run)
    assert failures(api.load("out", checks=CHECKS)) == {"too-narrow"}


def test_a_diff_counts_a_checks_new_failure():
    assert api.diff("wide", "narrow", expect=["paths"])
    result = api.diff("wide", "narrow", expect=["paths"], checks=CHECKS, out="out")
    assert not result and failures(result) == {"too-narrow"}
    assert api.load("out").data == result.data


@pytest.mark.parametrize("before", ["wide", "lab.baseline"])
def test_a_diff_counts_a_further_failure_with_the_same_code_and_node(before):
    Path("three.py").write_text(
        CHECK.replace("< 2", "< 3").replace("is too narrow", "has {len(route.next_hops)}, 100% + x=y")
    )
    fabriclab("baseline", "wide", "lab.baseline", "--check", "three.py")
    same = api.diff(before, "wide", checks=["three.py"])
    assert same and same.data["standing_failures"] == ["too-narrow"]
    assert failures(api.diff(before, "narrow", expect=["paths"], checks=["three.py"])) == {"too-narrow"}


def test_nothing_that_a_check_writes_gets_into_the_json():
    noise = """
import ctypes, os, subprocess, sys

def talk():
    subprocess.run(["echo", "child"])
    os.write(1, b"descriptor")
    ctypes.CDLL(None).printf(b"library")
    print("original", file=sys.__stdout__)

talk()

@check("talkative")
def talkative(step):
    talk()
    return []
"""
    Path("noisy.py").write_text(CHECK + noise)
    done = fabriclab("report", "wide", "--check", "noisy.py", "--format", "json")
    assert json.loads(done.stdout)["status"] == "passed"
    assert [done.stderr.count(word) for word in ("child", "descriptor", "library", "original")] == [2] * 4


def test_a_diff_has_no_steps_and_takes_no_further_check():
    api.diff("wide", out="out").assert_passed()
    for name in ("baseline", "scenarios"):
        with pytest.raises(api.InputError, match="no steps"):
            getattr(api.load("out"), name)
    with pytest.raises(api.InputError, match="made without the check 'two-uplinks'"):
        api.load("out", checks=CHECKS)


def test_a_baseline_file_names_its_checks():
    fabriclab("baseline", "wide", "lab.baseline", "--check", *CHECKS)
    assert "made without the check" in fabriclab("diff", "lab.baseline", "narrow", status=2).stderr
    assert "not loaded now" in fabriclab("diff", "lab.baseline", "leaf-spine", status=2).stderr
    assert "too-narrow" in failures(api.diff("lab.baseline", "narrow", checks=CHECKS))


@api.check("leaf2-stays-up")
def leaf2_stays_up(step):
    if "leaf2" in step.powered_off:
        yield step.failure("leaf2-down", "leaf2 is down", nodes=["leaf2"])


def test_a_sweep_infers_nothing_for_a_check_and_resumes_with_it(tmp_path):
    first = Script()
    assert first.sweep(folder=tmp_path / "out").status == "passed" and "node leaf2" not in first.failed

    stored = api.load("out", checks=[leaf2_stays_up])
    assert stored.status is api.Status.ERROR and stored.data["sweep"]["inferred"] == 0
    assert "sweep again with the check" in str(stored)

    second = Script()
    result = second.sweep(checks=[leaf2_stays_up], folder=tmp_path / "out")
    assert [each.failure.name for each in result.outcomes if each.status != "passed"] == ["node leaf2"]
    assert len(first.failed) + len(second.failed) == len(result.outcomes)
    assert failures(api.load("out", checks=[leaf2_stays_up])) == {"leaf2-down"}
    with pytest.raises(api.InputError, match="not loaded now"):
        api.load("out")


def test_a_stored_sweep_has_the_steps_of_each_failure_that_it_ran(tmp_path):
    script = Script()
    script.sweep(folder=tmp_path / "out")
    stored = api.load("out")
    assert "leaf1" in stored.baseline.nodes
    assert sorted(stored.scenarios) == sorted(script.failed) and "node leaf2" not in stored.scenarios
    step = stored.scenarios["node leaf1"][0]
    assert (step.name, step.powered_off, step.previous.powered_off) == ("fail node leaf1", {"leaf1"}, set())
    shutil.rmtree("out/failures")
    with pytest.raises(api.InputError, match="no longer holds the failure 'node leaf1'"):
        stored.scenarios["node leaf1"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: api.run("absent.yml", out="wide"), "absent.yml"),
        (lambda: api.run("leaf-spine", scenarios="baseline", out="wide"), "takes a list"),
        (lambda: api.run("leaf-spine", checks=["absent.py"], out="wide"), "no such file"),
        (lambda: api.run("leaf-spine", {"waivers": [{"code": "mine", "reason": "Known."}]}, out="wide"), "--check"),
        (lambda: api.sweep("leaf-spine", depth=0, out="wide"), "1 or more"),
        (lambda: api.sweep("leaf-spine", jobs=0, out="wide"), "from 1 to"),
        (lambda: api.diff("narrow", sweep=-1, out="wide"), "cannot be -1"),
        (lambda: api.diff("narrow", expect=["nonsense"], out="wide"), "not a kind of change"),
        (lambda: api.rollout("leaf-spine", "leaf-spine", out="wide"), "nothing to roll out"),
        (lambda: api.load("absent", out="wide"), "holds no stored run"),
    ],
)
def test_a_refused_call_leaves_no_earlier_verdict(call, message):
    with pytest.raises(api.InputError, match=message):
        call()
    assert [path.name for path in Path("wide").iterdir()] == [".fabriclab-files.json"]


def keywords(method):
    return set(list(inspect.signature(method).parameters)[2:])


def test_every_key_of_a_step_is_a_keyword():
    common = {"name", "expect", "budget", "load"}
    actions = {"fail", "drain", "restore", "announce", "withdraw", "apply"}
    assert keywords(api.Lab.fail) == scenarios.StepSection.model_fields.keys() - actions
    assert keywords(api.Lab.drain) == keywords(api.Lab.restore) == keywords(api.Lab.apply) == common
    assert keywords(api.Lab.announce) == scenarios.AnnounceSection.model_fields.keys() - {"prefix"}
    assert keywords(api.Lab.withdraw) == scenarios.WithdrawSection.model_fields.keys() - {"prefix"}
