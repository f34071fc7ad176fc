"""However a command ends, `--out` holds no verdict but its own."""

import pytest
from typer.testing import CliRunner

from fabriclab.checks.registry import Checks
from fabriclab.cli.app import app
from fabriclab.store.folder import RECORDING, REPORTS
from fabriclab.workflows.base import RunReport
from tests.diff_builders import fabric, run_of
from tests.scripted_lab import Script, raising


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = run_of(fabric())
    RunReport(run, Checks()).store(tmp_path / "out")
    return tmp_path / "out"


def invoke(words):
    return CliRunner().invoke(app, words.split()).exit_code


def left(folder):
    return {path.name for path in folder.iterdir()} - {".fabriclab-files.json"}


@pytest.mark.parametrize(
    "words",
    [
        "run absent.yml --out out",
        "run --out=out",
        "run leaf-spine --no-such-option --out out",
        "run leaf-spine --scenario absent --out other --out out",
        "run out --out out",
        "sweep leaf-spine --depth 0 --out out",
        "rollout leaf-spine leaf-spine --out out",
        "diff absent.yml --out out",
        "check never-deployed --out out",
        "report absent --out out",
    ],
)
def test_a_refused_command_leaves_no_earlier_verdict(out, words):
    assert invoke(words) != 0
    assert left(out) == set()


def test_nor_does_an_interrupted_one(out, monkeypatch):
    monkeypatch.setattr("fabriclab.workflows.base.load_lab", lambda *_: raising(KeyboardInterrupt)(None))
    assert invoke("sweep leaf-spine --out out") != 0
    assert left(out) == set()


def test_a_users_files_stay(out):
    (out / "notes.txt").write_text("mine")
    (out / "summary.md").write_text("edited")
    (out / "junit.xml").rename("kept.xml")
    (out / "junit.xml").symlink_to("../kept.xml")
    assert invoke("run absent.yml --out out") != 0
    assert left(out) == {"notes.txt", "summary.md", "junit.xml"}


def test_a_folder_that_fabriclab_never_wrote_to_is_not_touched(out):
    (out / ".fabriclab-files.json").unlink()
    assert invoke("run absent.yml --out out") != 0
    assert {path.name for path in out.iterdir()} == {RECORDING, *REPORTS}


@pytest.mark.parametrize("words", ["run --out out --help", "report out --out ./out/", "generate leaf-spine --out out"])
def test_a_command_that_gives_no_other_verdict_removes_nothing(out, words):
    assert invoke(words) == 0
    assert left(out) >= {RECORDING, *REPORTS}


def test_a_diff_can_read_the_folder_that_it_writes_to(out):
    assert invoke("diff out absent.yml --out out") != 0
    assert left(out) == {RECORDING}
    assert invoke("diff out out --out out") == 0


def test_a_sweep_still_resumes(out):
    Script().sweep(folder=out)
    assert invoke("sweep absent.yml --out out") != 0
    assert left(out) == {"failures"}
    script = Script()
    assert (script.sweep(folder=out).status, script.failed) == ("passed", [])
