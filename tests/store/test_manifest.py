import json
import os

import pytest

from fabriclab import api
from fabriclab.checks.registry import Checks
from fabriclab.store.files import read_manifest, write_files
from fabriclab.store.folder import RECORDING, clear, kind_of
from fabriclab.workflows.base import RunReport
from tests.diff_builders import fabric, run_of
from tests.scripted_lab import Script


@pytest.fixture
def out(tmp_path):
    RunReport(run_of(fabric()), Checks()).store(tmp_path)
    return tmp_path


def edit_manifest(folder, **keys):
    path = folder / ".fabriclab-files.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def test_the_manifest_names_the_workflow_that_wrote_last(out):
    assert read_manifest(out).kind == "run"
    assert api.diff(out, out=out)
    os.utime(out / RECORDING, (2**32, 2**32))
    (out / "result.json").unlink()
    assert kind_of(out) == "diff"
    Script().sweep(folder=out)
    assert kind_of(out) == "sweep"


def test_clearing_leaves_no_result_and_keeps_generated_files(out):
    write_files(out, {"lab.clab.yml": b"name: lab"})
    assert kind_of(out) == "run"
    clear(out)
    assert kind_of(out) is None
    assert {path.name for path in out.iterdir()} == {".fabriclab-files.json", "lab.clab.yml"}


@pytest.mark.parametrize("keys", [{"kind": "soak"}, {"kind": "..cli"}, {"kind": "base"}, {"format_version": 3}])
def test_an_unknown_kind_or_version_asks_for_an_upgrade(out, keys):
    edit_manifest(out, **keys)
    with pytest.raises(api.InputError, match="upgrade fabriclab"):
        api.load(out)


def test_a_sweep_whose_baseline_was_replaced_is_refused(out):
    other = (out / RECORDING).read_bytes()
    Script().sweep(folder=out)
    (out / RECORDING).write_bytes(other)
    with pytest.raises(api.InputError, match="not the baseline of the sweep"):
        api.load(out)
