"""On stored runs and baseline files, which need no routers."""

import json
import subprocess
from pathlib import Path

import pytest

from fabriclab.checks.registry import Checks
from fabriclab.labfile.revision import load_lab_at
from fabriclab.model.errors import InputError
from fabriclab.model.recording import Activity
from fabriclab.model.topology import FRR_CONF
from fabriclab.workflows.base import Options, RunReport
from fabriclab.workflows.diff.workflow import Operand, read_operand
from tests.diff_builders import fabric, filtered, run_of
from tests.forked_cli import document, fabriclab

LAB = "version: 1\nname: small\nfabric: {kind: leaf-spine, leaves: %s}\n"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = {
        "old": run_of(fabric()),
        "new": run_of(filtered()),
        "moving": run_of(fabric(), unsettled=(Activity("leaf1", "busy"),)),
    }
    for name, run in runs.items():
        RunReport(run, Checks()).store(tmp_path / name)


def test_two_stored_runs_and_their_folder_rebuilt(tmp_path):
    table = fabriclab("diff", "old", "new", "--out", "out", "--expect", "weights", status=1).stdout
    assert "Starts at spine1" in table and "+ neighbor leaf1 filter-list X out" in table
    assert "'weights' matched no change" in table and table.splitlines()[-1].startswith("lab diff failed: 1 regression")
    reports = {name: (tmp_path / "out" / name) for name in ("result.json", "junit.xml", "summary.md", "report.html")}
    written = {name: path.read_text() for name, path in reports.items()}
    for path in reports.values():
        path.unlink()
    result = document("report", "out", status=1)
    assert {name: path.read_text() for name, path in reports.items()} == written
    assert result == json.loads(written["result.json"])
    assert (result["format_version"], result["status"], result["unused_declarations"]) == (1, "failed", ["weights"])
    assert "out holds a diff" in fabriclab("diff", "out", "new", status=2).stderr
    assert result["causes"][0]["changes"][0]["prefixes"] == ["10.1.2.0/24"]

    reports["summary.md"].write_text("mine")
    done = fabriclab("report", "out", status=1)
    assert "edited by someone else" in done.stderr and "1 regression" in done.stdout


def test_a_baseline_file_is_written_through_a_link_and_never_over_a_script():
    Path("update.sh").write_text("fabriclab baseline lab.yml real.baseline\n")
    assert "left alone" in fabriclab("baseline", "old", "update.sh", status=2).stderr
    Path("link.baseline").symlink_to("real.baseline")
    fabriclab("baseline", "old", "link.baseline")
    assert Path("link.baseline").is_symlink() and Path("real.baseline").read_text().endswith("\nend\n")


def test_a_baseline_file_is_written_and_compared():
    fabriclab("baseline", "old", "lab.baseline")
    assert document("diff", "lab.baseline", "new", "--expect", "paths spine1")["causes"][0]["rating"] == "expected"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("baseline moving lab.baseline", "lab.baseline was not written: in baseline, the lab did not settle"),
        ("baseline old old/summary.md", "not a baseline file, so it is left alone"),
        ("baseline old notes.baseline", "not a baseline file, so it is left alone"),
        ("diff missing.baseline old", "cannot read missing.baseline: No such file"),
        ("diff old new --set fabric.leaves=3", "old has already run"),
        ("diff old bag --before-frr /", "old has already run"),
        ("diff old bag --scenario lost-pot", "did you mean 'lost-pod'"),
    ],
)
def test_refusals(words, message, tmp_path):
    (tmp_path / "notes.baseline").write_text("mine")
    assert message in fabriclab(*words.split(), status=2).stderr
    assert not (tmp_path / "lab.baseline").exists()


def git(*words):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    return subprocess.run(["git", *identity, *words], check=True, capture_output=True, text=True).stdout


def lab_at(reference):
    return read_operand(Operand(reference), Options()).content


def test_a_lab_at_a_git_revision(tmp_path):
    git("init")
    for leaves in ("many", 2, 3):
        (tmp_path / "a@b.yml").write_text(LAB % leaves)
        git("add", "a@b.yml")
        git("commit", "-m", "Resize")
    (tmp_path / "a@b.yml").write_text(LAB % 4)
    status = git("status", "--short")
    assert [len(lab_at(f"a@b.yml{at}").topology.nodes) for at in ("@HEAD@{1}", "@HEAD", "")] == [4, 5, 6]
    for reference, message in {
        "a@b.yml@HEAD~2": "^HEAD~2:a@b.yml:3: ",
        "a@b.yml@nowhere": "git knows no revision 'nowhere'",
        "a@b.yml@--help": "git knows no revision",
        "other.yml@HEAD": "revision HEAD has no other.yml",
    }.items():
        with pytest.raises(InputError, match=message):
            lab_at(reference)
    assert git("status", "--short") == status


def test_bound_files_come_from_the_revision_too(tmp_path):
    (tmp_path / "lab.yml").write_text(LAB % 2)
    fabriclab("generate", "lab.yml", "--out", "own")
    git("init")
    git("add", "own")
    git("commit", "-m", "Start")
    (tmp_path / "own/leaf1/frr.conf").write_text("hostname changed\n")
    assert load_lab_at("own@HEAD", ()).topology.nodes["leaf1"] == lab_at("own@HEAD").topology.nodes["leaf1"]
    config = lab_at("own@HEAD").topology.nodes["leaf1"].files[FRR_CONF]
    assert (config.source, b"hostname leaf1" in config.content) == ("HEAD:own/leaf1/frr.conf", True)

    topology = tmp_path / "own/small.clab.yml"
    topology.write_text(topology.read_text().replace("leaf1/frr.conf:", f"{tmp_path}/own/leaf1/frr.conf:"))
    git("commit", "-m", "Bind by an absolute path", topology)
    with pytest.raises(InputError, match=r"reads .*/own/leaf1/frr.conf from the work tree"):
        lab_at("own@HEAD")


def test_templates_in_the_work_tree_are_refused_at_a_revision(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "lab.yml").write_text(LAB % 2 + f"policy:\n  templates: {tmp_path}/own\n")
    git("init")
    git("add", "lab.yml")
    git("commit", "-m", "Start")
    with pytest.raises(InputError, match=r"reads .*/own from the work tree"):
        load_lab_at("lab.yml@HEAD", ())
