"""The forms of `diff` that the walk-throughs do not run."""

import shutil
from pathlib import Path

from tests.cli.test_diff import git
from tests.live.cli import document

HERE = Path(__file__).parent


def test_a_git_revision_on_one_frr_equals_the_work_tree_on_another(other_frr, tmp_path, monkeypatch):
    """The two releases give the lab's unequal links different kernel weights."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(HERE / "pod.yml", tmp_path)
    git("init")
    git("add", "pod.yml")
    git("commit", "-m", "Start")
    result = document("diff", "pod.yml@HEAD", "pod.yml", "--after-frr", other_frr, "--scenario", "baseline")
    assert result["before"]["frr"] != result["after"]["frr"]
    assert (result["causes"], result["idle_edits"], result["errors"]) == ([], [], [])


def test_an_imported_lab_in_which_the_oldest_path_wins_is_unstable(tmp_path):
    lab = shutil.copytree(HERE.parents[2] / "cases/healthy", tmp_path / "lab")
    for node, old, new in (("leaf1", " bgp bestpath as-path multipath-relax\n", ""), ("spine2", "65100", "65101")):
        config = lab / node / "frr.conf"
        config.write_text(config.read_text().replace(old, new))
    (cause,) = document("diff", lab / "lab.clab.yml", status=2)["causes"]
    assert [(each["kind"], each["nodes"], each["after"]) for each in cause["changes"]] == [
        ("unstable", ["leaf1"], "the oldest of spine1, spine2")
    ]
