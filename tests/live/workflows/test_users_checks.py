"""Users' checks and the workflows of the Python API, on real routers."""

import os
import runpy
import subprocess
from pathlib import Path

import pytest

from fabriclab import api
from tests.live.cli import document, fabriclab, findings_of
from tests.live.workflows.test_sweep import cluster  # noqa: F401

LAB = "version: 1\nname: small\nfabric: {kind: leaf-spine, leaves: 2, spines: %d}\n"

EXAMPLE = """
from fabriclab.api import check, diff, load, rollout, sweep

@check("three-uplinks")
def three_uplinks(step):
    for route in step.routes("leaf1"):
        if route.protocol == "bgp" and len(route.next_hops) < 3:
            yield step.failure("too-narrow", f"{route.prefix} is too narrow", nodes=["leaf1"])

step = load("out").baseline          # also .nodes, .links, .bgp_paths(node), .trace(node, address)
assert diff("lab.yml@main", "lab.yml")  # true only if it passed, as an Outcome is
"""
UPLINKS = EXAMPLE.partition("step = ")[0]

# With symmetry, leaf1's failure would stand for leaf2's.
LEAF2_STAYS_UP = """
from fabriclab.api import check

@check("leaf2-stays-up")
def leaf2_stays_up(step):
    if "leaf2" in step.powered_off:
        yield step.failure("leaf2-down", "leaf2 is down", nodes=["leaf2"])
"""


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lab.yml").write_text(LAB % 2)
    Path("uplinks.py").write_text(UPLINKS)


def installed(source):
    """An environment in which a package with this module is installed."""
    metadata = Path("site/site_checks-1.dist-info").resolve()
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: site-checks\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[fabriclab.checks]\nsite = site_checks\n")
    Path("site/site_checks.py").write_text(source)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(metadata.parent), os.environ.get("PYTHONPATH", "")])}


def failures(*parts):
    found = ((part["name"], each) for part in parts for each in findings_of(part))
    return {(name, each["code"]) for name, each in found if each["severity"] == "failure"}


def test_a_script_reads_a_stored_run_and_compares_with_a_branch():
    Path("example.py").write_text(EXAMPLE)
    for words in ("init -q -b main", "add lab.yml", "-c user.name=test -c user.email=test@example.com commit -qm lab"):
        subprocess.run(["git", *words.split()], check=True)
    api.run("lab.yml", out="out").assert_passed()

    names = runpy.run_path("example.py")

    assert names["step"].trace("leaf1", "10.0.2.1").delivered == 1
    assert "too-narrow" in str(api.load("out", checks=[names["three_uplinks"]]))
    assert not api.diff("out", "lab.yml", after_overrides={"fabric.spines": 1})


def test_a_packages_check_fails_a_run_and_its_stored_report():
    env = installed(UPLINKS)
    result = document("run", "lab.yml", "--out", "out", status=1, env=env)
    assert failures(*result["scenarios"]) == {("baseline", "too-narrow")}
    assert document("report", "out", status=1, env=env) == result
    assert "not loaded now: 'three-uplinks'" in fabriclab("report", "out", status=2).stderr


@pytest.mark.soak
def test_a_packages_check_fails_a_parallel_sweep_that_resumes_one_with_symmetry():
    assert document("sweep", "lab.yml", "--out", "out")["sweep"]["inferred"] == 5
    env = installed(LEAF2_STAYS_UP)
    assert document("report", "out", status=2, env=env)["sweep"]["not_run"] == 5
    done = fabriclab("sweep", "lab.yml", "--out", "out", "--jobs", 2, status=1, env=env)
    assert "resuming: 3 failures" in done.stderr
    assert failures(*document("report", "out", status=1, env=env)["scenarios"]) == {("node leaf2", "leaf2-down")}


def test_a_packages_check_fails_a_sweep_on_workers_that_lack_it(cluster):  # noqa: F811
    result = document("sweep", "lab.yml", "--scheduler", cluster[0], status=1, env=installed(LEAF2_STAYS_UP))
    assert failures(*result["scenarios"]) == {("node leaf2", "leaf2-down")}


def test_a_file_of_checks_judges_a_deployed_lab():
    Path("lab.yml").write_text(LAB % 3)
    named = "lab.yml", "--name", f"checks-{os.getpid()}"
    checked = *named, "--check", "uplinks.py"
    fabriclab("deploy", *named)
    try:
        fabriclab("check", *checked)
        assert {code for _, code in failures(document("fail", *checked, "node", "spine1"))} == {"too-narrow"}
        assert failures(*document("check", *checked, "--out", "out", status=1)["scenarios"]) == {
            ("current", "too-narrow")
        }
    finally:
        fabriclab("destroy", *named)
    ((step,),) = api.load("out").scenarios.values()
    assert step.powered_off == {"spine1"} and step.previous is None


def test_a_check_fails_a_rollout_that_drains():
    Path("lab.yml").write_text(LAB % 3)
    Path("after.yml").write_text(LAB % 3 + "policy: {add: {spine1: ip prefix-list UNUSED permit 192.0.2.0/24}}\n")
    result = api.rollout("lab.yml", "after.yml", drain=True, checks=["uplinks.py"], out="out")
    assert {each.code for each in result.findings if each.severity is api.Severity.FAILURE} == {"too-narrow"}
    assert not result and result.scenarios["rollout"][0].name == "drain node spine1"
    assert api.load("out", checks=["uplinks.py"]).data == result.data


def test_a_sweep_from_python_passes_and_is_stored():
    result = api.sweep("lab.yml", out="out")
    result.assert_passed()
    assert result.data == api.load("out").data and result.data["sweep"]["failures"] == 8
