"""Which run and which step a query is about."""

import gzip
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from fabriclab.common.codec import encode
from fabriclab.harness.folder import deployed_path
from fabriclab.model.errors import FabriclabError, InputError
from fabriclab.model.recording import ScenarioRecord
from fabriclab.store import folder as store
from fabriclab.store.members import members_of
from fabriclab.workflows.query.runs import open_run
from tests.bgp_builders import BgpNet
from tests.builders import clos, recording

STORED = Path(__file__).parents[2] / "compatibility"


def step(name, off):
    record = clos().power_off(off).record()
    return replace(record, step=replace(record.step, name=name))


def speaking_bgp():
    net = BgpNet("paths b", "paths c").learn("paths", "10.1.0.0/16", {"b": 1, "c": None})
    net.path("paths", "::/0", communities=('],"10.9.0.0/16":[',)).path("b", "0.0.0.0/0")
    return net.configure("b", '! {"\\u0000":[]}')


RUN = replace(
    recording(clos().intent(), speaking_bgp().record()),
    scenarios=(
        ScenarioRecord("spines", (step("fail node spine1", "spine1"), step("restore", "spine2"))),
        ScenarioRecord("leaves", (step("fail node leaf1", "leaf1"), step("restore", "leaf2")), "vtysh hung"),
    ),
)


def stored(folder, run=RUN):
    store.write(Path(folder), "run", {store.RECORDING: store.packed_recording(run)}, {})
    return str(folder)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def deploy(name):
    """A lab without a supervisor, so that a query which chooses it says that it is stale."""
    deployed_path(name).mkdir(mode=0o700)


@pytest.mark.parametrize(
    ("name", "off"),
    [
        (None, ()),
        ("baseline", ()),
        ("spines 1: fail node spine1", ("spine1",)),
        ("spines 2", ("spine2",)),
        ("leaves:2", ("leaf2",)),
        ("fail node leaf1", ("leaf1",)),
    ],
)
def test_a_step_is_named_as_in_reports_or_by_scenario_and_number(name, off):
    assert open_run(stored("out")).step(name).record.snapshot.conditions.powered_off == off


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("restore", "names 2 steps.*\n.*'spines 2: restore'\n.*'leaves 2: restore'$"),
        ("spines", "names 2 steps"),
        ("spines 3", "the nearest are:\n.*'spines 1: fail node spine1'\n.*'spines 2: restore'$"),
        ("basline", "did you mean 'baseline'"),
        ("fail node spine9", "did you mean 'spines 1: fail node spine1'"),
        ("", "its steps are:\n  --step baseline"),
        ("leaves 3", "no recording of 'leaves 3: stopped': vtysh hung"),
    ],
)
def test_a_bad_or_ambiguous_step_gets_the_nearest(name, message):
    with pytest.raises(InputError, match=message):
        open_run(stored("out")).step(name)


def test_what_check_stored_is_asked_about_the_lab_as_it_stood():
    current = ScenarioRecord("current", (step("current", "spine1"),))
    assert (
        open_run(stored("out", replace(RUN, scenarios=(current,), reference_baseline=True))).step().title == "current"
    )


def test_a_sweep_has_the_failures_that_it_ran():
    sweep = open_run(str(STORED / "sweep"))
    assert sweep.step("node spine1").record.snapshot.conditions.powered_off == ("spine1",)
    assert len(list(sweep.steps())) == 4
    with pytest.raises(InputError, match="inferred it by symmetry; ask about 'node spine1'"):
        sweep.step("node spine2")


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (STORED / "diff", "holds a diff"),
        (STORED / "lab.baseline", "is a baseline file"),
        (STORED / "diff/diff.json.gz", "only a part of a stored result"),
        (".", "holds no stored run"),
        ("no/such", "there is no folder or file"),
    ],
)
def test_what_has_no_routing_tables_is_refused(reference, message):
    with pytest.raises(InputError, match=message):
        open_run(str(reference))


def test_a_folder_and_a_deployed_lab_of_one_name_are_told_apart():
    deploy(stored("pod"))
    with pytest.raises(InputError, match=r"could mean.*\n.*--name pod\n.*pod/recording.json.gz"):
        open_run("pod")
    assert {open_run(each).source for each in ("./pod", "pod/", "pod/recording.json.gz")} == {"stored"}
    with pytest.raises(FabriclabError, match="'pod' is stale"):
        open_run("pod", "pod")


def test_a_folder_with_a_lab_and_a_run_is_refused_while_the_lab_is_deployed():
    Path(stored("work"), "lab.yml").write_text("name: mine\n")
    assert open_run("work").source == "stored"
    deploy("mine")
    with pytest.raises(InputError, match="could mean the deployed lab 'mine' or the run stored"):
        open_run("work")
    shutil.rmtree("work")
    Path("work").mkdir()
    Path("work/lab.yml").write_text("name: mine\n")
    with pytest.raises(FabriclabError, match="'mine' is stale"):
        open_run("work")
    deploy("work")
    with pytest.raises(InputError, match=r"--name mine\n.*--name work"):
        open_run("work")


def test_a_recording_is_one_json_document_whether_or_not_it_keeps_its_list_of_steps():
    path = Path(stored("out"), store.RECORDING)
    records = [RUN.baseline, *(record for each in RUN.scenarios for record in each.steps)]
    assert gzip.decompress(path.read_bytes()) == encode(RUN)
    assert [each.record for each in open_run("out").steps()] == records
    path.write_bytes(gzip.compress(encode(RUN)))
    assert [each.record for each in open_run("out").steps()] == records


def test_only_the_step_that_is_asked_for_is_unpacked():
    path = Path(stored("out"), store.RECORDING)
    last = bytes(members_of(path.read_bytes())[-2].packed)
    path.write_bytes(path.read_bytes().replace(last, bytes(len(last))))
    assert open_run("out").step("spines 1").record == RUN.scenarios[0].steps[0]
    with pytest.raises(InputError, match="not a whole recording"):
        open_run("out").step("leaves 2")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="not a whole recording"):
        open_run("out")
