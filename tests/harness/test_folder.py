import subprocess
import sys

import pytest

from fabriclab.harness.client import SupervisorClient
from fabriclab.harness.folder import LabFolder, deployed_path
from fabriclab.model.errors import FabriclabError, InputError


def test_a_folder_tells_whether_its_lab_starts_runs_or_is_stale(tmp_path):
    with LabFolder.claim(tmp_path / "lab") as held, LabFolder(tmp_path / "lab") as seen:
        assert seen.state() == "starting"
        held.mark_ready()
        assert seen.state() == "running" and not seen.remove_if_stale()
        with pytest.raises(BlockingIOError):
            LabFolder.claim(tmp_path / "lab")
    with LabFolder(tmp_path / "lab") as seen:
        assert seen.state() == "stale"
        with LabFolder.claim(tmp_path / "lab"):
            assert seen.state() == "starting"


def test_a_lab_that_another_version_deployed_is_not_spoken_to(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with LabFolder.claim(deployed_path("old")) as folder:
        folder.mark_ready()
        SupervisorClient.attach("old")
        monkeypatch.setattr("fabriclab.harness.folder.__version__", "99.0")
        with pytest.raises(FabriclabError, match="another version of fabriclab deployed 'old'"):
            SupervisorClient.attach("old")


def test_a_folder_that_others_can_enter_is_refused(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab").chmod(0o755)
    with pytest.raises(PermissionError, match="not a private folder"):
        LabFolder.claim(tmp_path / "lab")


def test_a_file_that_we_did_not_write_is_not_removed(tmp_path):
    with LabFolder.claim(tmp_path / "lab") as folder:
        (tmp_path / "lab/notes").touch()
        folder.remove()
    assert (tmp_path / "lab/notes").exists()


@pytest.mark.parametrize("name", ["", "../other", "x" * 300])
def test_a_name_cannot_lead_out_of_its_folder(name):
    with pytest.raises(InputError, match="cannot name a deployed lab"):
        deployed_path(name)


def test_the_client_imports_nothing_heavy():
    program = "import sys, fabriclab.harness.client; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "fabriclab.harness.client" in modules
    assert not {"pydantic", "pyroute2", "numpy", "fabriclab.model.recording"} & set(modules)
