import json

import pytest

from fabriclab import api
from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import InputError
from fabriclab.workflows.sweep.symmetry.classes import failures
from fabriclab.workflows.sweep.views import sweep_view
from tests.live.cli import invoke
from tests.scripted_lab import Script

LEAF1 = ["link leaf1:eth1 spine1:eth1", "link leaf1:eth2 spine2:eth1"]
SPINE2 = ["link leaf1:eth2 spine2:eth1", "link leaf2:eth2 spine2:eth2"]


@pytest.fixture(scope="module")
def intent():
    return load_lab("rename-before").intent


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        (["leaf1"], [*LEAF1, "node leaf1"]),
        (["sp*2"], [*SPINE2, "node spine2"]),
        (["node spine?"], ["node spine1", "node spine2"]),
        (["role leaf", "node leaf1"], ["node leaf1", "node leaf2"]),
        (["link leaf1"], LEAF1),
        (["link spine* leaf1"], LEAF1),
        (["leaf*:eth2"], SPINE2),
        (["spine1 leaf1:eth1", "node spine2"], [LEAF1[0], "node spine2"]),
    ],
)
def test_patterns(intent, patterns, names):
    assert [each.name for each in failures(intent, 1, patterns)] == names


def test_a_role_brings_its_nodes_and_their_links(intent):
    assert failures(intent, 1, ["spine"]) == failures(intent, 1, ["spine1", "spine2"])


def test_every_fault_of_a_combination_matches(intent):
    assert [each.name for each in failures(intent, 2, ["leaf1"])] == [*LEAF1, "node leaf1", " + ".join(LEAF1)]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("spien1", "did you mean 'spine1'"),
        ("spien*", r"did you mean 'spine\*'"),
        ("role spines", "did you mean 'spine'"),
        ("leaf1:eth9", "no cabled port is called"),
        ("link leaf1 leaf2", "no link joins leaf1 and leaf2"),
        ("spine[12]", r"only \* and \? are special"),
        ("", "is not a pattern"),
        ("node a b", "is not a pattern"),
    ],
)
def test_a_pattern_that_matches_nothing_is_refused_before_the_lab_starts(pattern, message):
    with pytest.raises(InputError, match=message):
        api.sweep("rename-before", only=["leaf1", pattern])


def test_only_chosen_failures_are_run_or_inferred():
    script = Script()
    result = script.sweep(only=["link leaf2 spine2", "link leaf1 spine1"])
    assert (len(script.failed), len(result.outcomes)) == (1, 2)
    assert all("leaf1" in each.failure.name or "spine2" in each.failure.name for each in result.outcomes)
    assert "narrowed to 'link leaf2 spine2', 'link leaf1 spine1', so 6 of the 8" in str(sweep_view(result).verdict)


def test_a_narrowed_folder_says_so_until_the_rest_is_run(tmp_path):
    Script().sweep(only=["node spine1"], folder=tmp_path, symmetry=False)
    stored = api.load(tmp_path, out=tmp_path)
    assert "narrowed to 'node spine1'" in str(stored)
    assert (stored.data["sweep"]["only"], stored.data["sweep"]["left_out"]) == (["node spine1"], 7)
    assert all("7 of the 8" in (tmp_path / name).read_text() for name in ("report.html", "junit.xml"))
    with pytest.raises(InputError, match="sweep again without --only"):
        api.diff(tmp_path, tmp_path)
    script = Script()
    script.sweep(folder=tmp_path, symmetry=False)
    assert len(script.failed) == 7 and "node spine1" not in script.failed
    assert api.load(tmp_path).data["sweep"]["left_out"] == 0


def test_a_dry_run_lists_the_failures_and_keeps_the_folder(tmp_path):
    Script().sweep(folder=tmp_path)
    listed = invoke("sweep", "rename-before", "--only", "link leaf1", "--dry-run", "--out", tmp_path)
    assert listed["failures"] == LEAF1
    assert json.loads((tmp_path / "result.json").read_text())["sweep"]["only"] == []
