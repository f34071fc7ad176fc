"""Commit e6660ff wrote with-manifests/ from lab.yml. Its manifests list files, and do not say what a folder holds."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

from fabriclab import api
from fabriclab.common.codec import encode
from fabriclab.store.files import read_manifest
from fabriclab.store.folder import RECORDING, kind_of, read_recording, read_stored
from fabriclab.workflows.base import Options
from fabriclab.workflows.diff.baseline_file import read_baseline
from fabriclab.workflows.diff.model import Comparison
from fabriclab.workflows.diff.workflow import Operand, read_operand
from tests.compatibility.test_stored_files import facts
from tests.forked_cli import document, fabriclab


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("with-manifests"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("kind", "status"), [("run", 1), ("sweep", 0), ("diff", 1)])
def test_each_is_reported_again_in_its_own_folder(kind, status):
    folder = Path(kind)
    assert (read_manifest(folder).kind, kind_of(folder)) == (None, kind)
    printed = document("report", kind, status=status)
    assert printed == json.loads((folder / "result.json").read_text()) == api.load(kind).data
    assert kind_of(folder) == kind


def test_the_run_has_every_step():
    run = api.load("run")
    assert {name: len(steps) for name, steps in run.scenarios.items()} == {"faults": 3, "mistake": 2}
    assert "discard-route" in {finding.code for finding in run.findings}
    assert "203.0.113.0/24" in {route.prefix for route in run.baseline.routes("leaf2")}


def test_the_sweep_has_every_failure():
    counts = api.load("sweep").data["sweep"]
    assert (counts["run"], counts["inferred"], counts["not_run"]) == (11, 7, 0)


def test_the_diff_has_its_regressions():
    assert sum(finding.severity == "failure" for finding in api.load("diff").findings) == 3


def test_the_baseline_file_still_describes_the_run():
    assert document("diff", "lab.baseline", "run")["causes"] == []
    old = read_baseline(Path("lab.baseline")).steps
    new = read_operand(Operand("run"), Options()).content.steps
    assert [(title, step.scenario, step.kind) for title, step in old.items()] == [
        (title, step.scenario, step.kind) for title, step in new.items()
    ]


def test_no_stored_field_is_passed_over():
    diff = Path("diff/diff.json.gz")
    read = {Path("run", RECORDING): read_recording(Path("run")), diff: read_stored(diff, Comparison, 1)}
    for path, value in read.items():
        assert not set(facts(json.loads(gzip.decompress(path.read_bytes())))) - set(facts(json.loads(encode(value))))


@pytest.mark.parametrize("newest", [RECORDING, "diff.json.gz"])
@pytest.mark.parametrize(("result", "kind"), [({"causes": []}, "diff"), ({"scenarios": []}, "run")])
def test_a_folder_that_both_used_holds_what_its_reports_are_about(newest, result, kind):
    folder = Path("diff")
    shutil.copy(Path("run", RECORDING), folder)
    (folder / "result.json").write_text(json.dumps(result))
    os.utime(folder / newest, (2**32, 2**32))
    assert kind_of(folder) == kind


@pytest.mark.parametrize("kind", ["run", "sweep", "diff"])
def test_a_refused_run_removes_the_earlier_verdict(kind):
    fabriclab("run", "absent.yml", "--out", kind, status=2)
    assert {path.name for path in Path(kind).iterdir()} <= {".fabriclab-files.json", "failures"}
