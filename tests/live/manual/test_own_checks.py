"""The examples on the page about users' own checks, on real routers."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from fabriclab.api import load
from tests.live.cli import checks_of, document, fabriclab

PAGE = (Path(__file__).parents[3] / "docs/tasks/own-checks.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


UPLINKS, KEEP_ROUTES = blocks("python")
RUN, REPORT = (shlex.split(command)[1:] for command in blocks("sh"))
NARROW = "version: 1\nname: narrow\nfabric: {kind: leaf-spine, leaves: 2, spines: 2, uplinks: 400G}\n"


def statuses(verdict, name):
    """At the baseline, and at each scenario's first step. Its second is the restore."""
    baseline, *scenarios = verdict["scenarios"]
    return [checks_of(step)[name]["status"] for step in (baseline, *(each["steps"][0] for each in scenarios))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has the page's first run in `out`."""
    folder = tmp_path_factory.mktemp("own-checks")
    (folder / "uplinks.py").write_text(UPLINKS)
    fabriclab(*RUN, status=1, cwd=folder)
    return folder


def test_the_check_passes_the_baseline_and_fails_the_scenarios_again_in_a_stored_run(folder):
    assert statuses(document(*REPORT, status=1, cwd=folder), "three-uplinks") == ["passed", "failed", "failed"]


@pytest.mark.parametrize("report", ["junit.xml", "report.html", "result.json", "summary.md"])
def test_every_report_has_its_finding(folder, report):
    assert "is too narrow" in (folder / "out" / report).read_text()


def test_a_step_shows_the_routes_paths_and_faults_of_real_routers(folder):
    stored = load(folder / "out", checks=[folder / "uplinks.py"])
    step, _ = stored.scenarios["spine-death"]
    route = next(each for each in step.routes("leaf1") if each.protocol == "bgp")
    paths = [each for each in step.bgp_paths("leaf1") if each.prefix == route.prefix and each.multipath]
    assert (step.previous.name, [(each.kind, each.nodes) for each in step.faults]) == (
        "baseline",
        [("node-down", ("spine1",))],
    )
    assert [hop.peer for hop in route.next_hops] == ["spine2", "spine2"]
    assert sorted(path.neighbor for path in paths) == [hop.interface for hop in route.next_hops]
    assert step.trace("leaf1", route.prefix.partition("/")[0]).delivered == 1


def test_the_second_check_fails_only_the_loss_of_a_rack_and_runs_from_a_package(tmp_path):
    (tmp_path / "site_checks.py").write_text(KEEP_ROUTES + '\n\nprint("loaded")\n')
    (metadata := tmp_path / "site_checks-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: site-checks\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(blocks("toml")[0].replace("project.entry-points.", "").replace('"', ""))
    scenarios = {"spine": {"steps": [{"fail": "node spine1"}]}, "leaf": {"steps": [{"fail": "node leaf2"}]}}
    (tmp_path / "lab.yml").write_text(f"{NARROW}scenarios: {json.dumps(scenarios)}\n")
    path = os.pathsep.join(filter(None, (str(tmp_path), os.environ.get("PYTHONPATH"))))
    verdict = document("run", "lab.yml", status=1, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
    assert statuses(verdict, "leaves-keep-their-routes") == ["passed", "passed", "failed"]


def test_the_waiver_needs_the_check_only_to_run(folder, tmp_path):
    (tmp_path / "lab.yml").write_text(NARROW + blocks("yaml")[0])
    fabriclab("generate", "lab.yml", "--out", "generated", cwd=tmp_path)
    fabriclab("plan", "lab.yml", cwd=tmp_path)
    assert "lab.yml:5: no check has the code 'too-narrow'" in fabriclab("run", "lab.yml", status=2, cwd=tmp_path).stderr
    verdict = document("run", "lab.yml", "--check", folder / "uplinks.py", cwd=tmp_path)
    assert statuses(verdict, "three-uplinks") == ["passed"]
    assert "The third spine arrives in March." in json.dumps(verdict)
