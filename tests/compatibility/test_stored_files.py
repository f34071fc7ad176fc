"""Files of version 1 keep opening, and those of a later version ask for an upgrade."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from fabriclab.common.codec import encode
from fabriclab.labfile.load import load_lab
from fabriclab.store.folder import RECORDING, read_recording
from tests.forked_cli import document, fabriclab
from tests.live.cli import findings_of

HERE = Path(__file__).parent


def test_the_lab_file_still_means_the_fabric_and_steps_that_were_recorded():
    lab, recording = load_lab(str(HERE / "lab.yml")), read_recording(HERE)
    assert lab.intent.fabric.links == recording.intent.fabric.links
    assert lab.intent.endpoints == recording.intent.endpoints
    for scenario, record in zip(lab.scenarios, recording.scenarios, strict=True):
        assert [step.name for step in scenario.steps] == [each.step.name for each in record.steps[:-1]]


def test_the_stored_run_is_judged_as_it_was(tmp_path):
    scenarios = document("report", HERE, "--out", tmp_path, status=1)["scenarios"]
    assert [(each["name"], each["status"], [step["status"] for step in each["steps"]]) for each in scenarios] == [
        ("baseline", "passed", []),
        ("faults", "passed", ["passed", "passed", "passed"]),
        ("mistake", "failed", ["failed", "passed"]),
    ]
    failures = [each for each in findings_of(scenarios[2]) if each["severity"] == "failure"]
    assert ("discard-route", ["spine2"]) in [(each["code"], each["nodes"]) for each in failures]
    assert (tmp_path / "report.html").exists()


def test_the_baseline_file_still_describes_the_stored_run(tmp_path):
    shutil.copy(HERE / RECORDING, tmp_path)
    assert document("diff", HERE / "lab.baseline", tmp_path)["causes"] == []


def test_the_stored_sweep_is_judged_as_it_was(tmp_path):
    scenarios = document("report", HERE / "sweep", "--out", tmp_path)["scenarios"]
    assert [each["status"] for each in scenarios] == ["passed"] * 9


def test_the_stored_diff_is_judged_as_it_was(tmp_path):
    (cause,) = document("report", HERE / "diff", "--out", tmp_path, status=1)["causes"]
    assert (cause["nodes"], cause["rating"]) == (["spine2"], "regression")
    assert [change["kind"] for change in cause["changes"]] == ["unreachable", "failure", "leaked"]


def facts(value, place=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from facts(inner, (*place, key))
    else:
        yield place, value


def test_nothing_in_the_stored_run_is_passed_over():
    """A field that was renamed would silently take its default."""
    stored = json.loads(gzip.decompress((HERE / RECORDING).read_bytes()))
    assert not set(facts(stored)) - set(facts(json.loads(encode(read_recording(HERE)))))


NEWER = gzip.compress(json.dumps({"format_version": 2, "unheard_of": True}).encode())


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("lab.yml", b"version: 2\nunheard_of: true\n", "run lab.yml"),
        ("lab.baseline", b"fabriclab baseline 2\nunheard of\n", "diff lab.baseline ."),
        (RECORDING, NEWER, "report ."),
        ("sweep.json.gz", NEWER, "report ."),
        ("diff.json.gz", NEWER, "report ."),
    ],
    ids=["lab", "baseline", "run", "sweep", "diff"],
)
def test_a_newer_file_asks_for_an_upgrade(name, content, words, tmp_path):
    shutil.copy2(HERE / RECORDING, tmp_path)
    (tmp_path / name).write_bytes(content)
    (line,) = fabriclab(*words.split(), status=2, cwd=tmp_path).stderr.splitlines()
    assert name in line and "version 2" in line and line.endswith("upgrade fabriclab")
