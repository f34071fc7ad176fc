"""A sweep's reports: the ranking, what was inferred, and scenarios that can be pasted."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from fabriclab.checks.registry import Checks
from fabriclab.cli.app import app
from fabriclab.cli.options import BackendName
from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import FabriclabError
from fabriclab.model.expectation import Budget
from fabriclab.model.result import Convergence
from fabriclab.workflows.sweep.folder import SweepFolder
from fabriclab.workflows.sweep.symmetry.classes import failures
from fabriclab.workflows.sweep.views import Row, footnotes, scenarios_text
from tests.reports.test_html import seen_in_browser
from tests.scripted_lab import Script, black_hole, raising

LINK = "link leaf1:spine1 spine1:leaf1"

CHOOSE_EACH_ROW = """
const verdict = document.body.firstElementChild.innerText;
const rows = [...document.querySelectorAll(".ranking tr[data-step]")].map((row) => {
  row.querySelector("button").click();
  return {
    name: row.querySelector("button").textContent,
    status: row.cells[2].textContent.trim(),
    step: document.querySelector("article:not([hidden]) h2").textContent,
    dead: [...document.querySelectorAll('.wire[data-mark="dead"]')].map((wire) => wire.dataset.wire),
  };
});
document.body.innerHTML = "<pre id=seen></pre>";
document.getElementById("seen").textContent = JSON.stringify({verdict, rows});
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Its reports, and what `report` printed."""
    folder = tmp_path_factory.mktemp("sweep")
    Script({"node spine1": black_hole, "node leaf1": raising(FabriclabError("bgpd hangs"))}).sweep(folder=folder)
    done = CliRunner().invoke(app, ["report", str(folder)])
    assert done.exit_code == 1, done.output
    return folder, done.output


def test_json_says_what_was_run_and_what_was_inferred_the_worst_first(stored):
    document = json.loads((stored[0] / "result.json").read_text())
    assert document["status"] == "failed"
    assert document["sweep"] == {
        **{"depth": 1, "failures": 8, "run": 4, "inferred": 4, "not_run": 0, "only": [], "left_out": 0},
        "notes": ["Those like node leaf1 were run as well: it could not be judged in full."],
    }
    assert [
        (each["name"], each["status"], each["run"], each["inferred_from"]) for each in document["scenarios"][1:5]
    ] == [
        ("node spine1", "failed", True, None),
        ("node spine2", "failed", False, "node spine1"),
        ("node leaf1", "error", True, None),
        ("node leaf2", "passed", True, None),
    ]


def test_the_terminal_and_markdown_rank_and_offer_a_scenario(stored):
    folder, printed = stored
    for text in (printed, (folder / "summary.md").read_text()):
        assert "4 run, 4 inferred" in text
        assert "  node-spine1:\n    steps:\n      - fail: node spine1\n" in text
        assert "Load that fits" not in text
    ranked = [line.split("  ")[0] for line in printed.splitlines() if line.startswith(("node ", "link "))]
    assert ranked == ["node spine1", "node leaf1", "node leaf2", LINK]


def test_junit_has_every_failure_under_a_name_of_its_own(stored):
    cases = list(ElementTree.parse(stored[0] / "junit.xml").iter("testcase"))
    names = [(case.get("classname"), case.get("name")) for case in cases]
    assert len(set(names)) == len(names)
    failed = " ".join(str(case.attrib) for case in cases if case.find("failure") is not None)
    assert "node spine1" in failed and "node spine2" in failed and "link" not in failed


def test_choosing_a_row_of_the_page_shows_that_failure(stored, tmp_path):
    seen = seen_in_browser((stored[0] / "report.html").read_text(), CHOOSE_EACH_ROW, tmp_path)
    assert seen["verdict"].startswith("lab failed")
    assert [(row["name"], row["status"]) for row in seen["rows"]] == [
        *(("node spine1", "failed"), ("node leaf1", "error")),
        *(("node leaf2", "passed"), (LINK, "passed")),
    ]
    assert all(row["name"] in row["step"] and row["step"].endswith(row["status"]) for row in seen["rows"])
    assert seen["rows"][-1]["dead"] == ["leaf1 spine1"]


def test_every_failure_can_be_pasted_into_its_lab_file(tmp_path):
    head = "version: 1\nname: a\nfabric: {kind: fat-tree, leaves: 1, spines: 1, cores: 1, uplinks: 2 x 400G}\n"
    file = tmp_path / "lab.yml"
    file.write_text(head)
    every = failures(load_lab(str(file)).intent, 2)
    file.write_text(head + scenarios_text(every))
    pasted = [tuple(step.action.target for step in each.steps) for each in load_lab(str(file)).scenarios]
    assert pasted == [failure.targets for failure in every]


@pytest.mark.parametrize(("waited_ms", "shown"), [(0, "120 ms"), (90, "120 ms*")])
def test_times_from_a_starved_machine_are_marked(waited_ms, shown):
    outcome = Script().sweep().outcomes[0]
    step = replace(outcome.result.steps[0], convergence=Convergence(120, 5, 0, 1, 1, 1, 1, starved_ms=waited_ms))
    row = Row(replace(outcome, result=replace(outcome.result, steps=(step,))))
    assert row.figures["Converged"] == shown
    assert bool(footnotes([row])) == bool(waited_ms)


def test_a_stored_sweep_finds_its_failures_although_the_command_named_the_backend_by_an_enum(tmp_path):
    (script := Script()).sweep()
    environment = replace(script.baseline.environment, backend=BackendName.NETNS)
    failure = failures(script.lab.intent, 1)[0]
    SweepFolder(tmp_path, replace(script.baseline, environment=environment), Checks()).write(failure, script.baseline)
    assert SweepFolder(tmp_path, script.baseline, Checks()).recording(failure) == script.baseline


@pytest.mark.parametrize(("limit", "status"), [(0, "failed"), (None, "passed")])
def test_harm_in_a_repair_ranks_first_and_is_named_in_every_report(tmp_path, limit, status):
    script = Script(gaps={"restore node spine1": 70, f"restore {LINK}": 30})
    script.lab = replace(script.lab, budget=Budget(bystander_loss_ms=limit))
    result = script.sweep(folder=tmp_path)
    assert (result.status, result.plan.no_symmetry) == (status, None)
    printed = CliRunner().invoke(app, ["report", str(tmp_path)]).output
    run = [each for each in json.loads((tmp_path / "result.json").read_text())["scenarios"] if each.get("run")]
    assert [(each["name"], each["bystander_loss_ms"]) for each in run[:2]] == [("node spine1", 70), (LINK, 30)]
    for text in (printed, *((tmp_path / name).read_text() for name in ("summary.md", "report.html"))):
        assert "Bystanders" in text
        assert "leaf1 lost 10.1.2.0/24 at 5.0 ms" in " ".join(text.split())
