from dataclasses import replace
from xml.etree.ElementTree import fromstring

from fabriclab.model.result import ScenarioResult
from fabriclab.model.scenario import Target
from fabriclab.reports.document import as_markdown
from fabriclab.workflows.diff.behaviour import with_sweep
from fabriclab.workflows.diff.views import diff_junit, diff_page, diff_view
from fabriclab.workflows.sweep.plan import Failure, FailureResult, SweepPlan, SweepResult
from tests.diff_builders import RACK2, diff_of, fabric, filtered, side
from tests.reports.test_html import HOSTILE, seen_in_browser

LOOK = """
const names = (side, selector, key) => [...side.querySelectorAll(selector)].map((each) => each.dataset[key]);
const sides = [...document.querySelectorAll(".side")].map((side) => ({
  start: names(side, '.node[data-mark="changed"]', "node"),
  shows: names(side, ".node.trail", "node"),
  links: names(side, ".wire.trail", "wire").sort(),
}));
const [verdict, lines] = ["header", "pre"].map((tag) => document.querySelector(tag).innerText);
const seen = {sides, verdict, lines};
document.body.innerHTML = "<pre id=seen></pre>";
document.getElementById("seen").textContent = JSON.stringify(seen);
"""


def cases(diff):
    return {case.get("name"): [part.tag for part in case] for case in fromstring(diff_junit(diff)).iter("testcase")}


def test_junit_has_the_same_cases_whatever_changed():
    passed, failed = cases(diff_of(fabric(), fabric())), cases(diff_of(fabric(), filtered()))
    assert list(passed) == list(failed) and not any(passed.values())
    assert {name: parts for name, parts in failed.items() if parts} == {"diff: paths": ["failure"]}


def test_a_config_line_cannot_leave_its_markdown_fence():
    text = as_markdown(diff_view(diff_of(fabric(), filtered().configure("spine1", " ``` @everyone"))))
    assert "````diff\n@ spine1\n+ neighbor leaf1 filter-list X out" in text
    assert "| **regression** | paths | 10.1.2.0/24 on leaf1 | via spine1, spine2 | via spine2 |" in text


def test_the_page_shows_the_paths_before_and_after(tmp_path):
    seen = seen_in_browser(diff_page(diff_of(fabric(), filtered().configure("spine1", HOSTILE))), LOOK, tmp_path)
    assert seen["verdict"].startswith("lab diff failed") and HOSTILE in seen["lines"]
    marks = {"start": ["spine1"], "shows": ["leaf1"]}
    assert seen["sides"] == [
        marks | {"links": ["leaf1 spine1", "leaf1 spine2", "leaf2 spine1", "leaf2 spine2"]},
        marks | {"links": ["leaf1 spine2", "leaf2 spine2"]},
    ]


FAULTS = """
const dead = [...document.querySelectorAll(".side")].map((side) =>
  [...side.querySelectorAll('[data-mark="dead"]')].map((each) => each.dataset.wire ?? each.dataset.node));
const seen = {dead, step: document.getElementById("step").textContent};
document.body.innerHTML = "<pre id=seen></pre>";
document.getElementById("seen").textContent = JSON.stringify(seen);
"""


def test_the_page_draws_the_fault_of_the_step_in_which_a_regression_shows(tmp_path):
    def cut():
        return fabric().cut("leaf1:spine2").converge()

    before, after = side(fabric(), cut()), side(fabric(), cut().unroute("leaf1", RACK2))
    seen = seen_in_browser(diff_page(diff_of(before, after)), FAULTS, tmp_path)
    assert seen["dead"] == [["leaf1 spine2"]] * 2 and seen["step"].startswith("Step: scenario 1")
    older = diff_of(replace(before, faults={}), replace(after, faults={}))
    seen = seen_in_browser(diff_page(older), FAULTS, tmp_path)
    assert seen["dead"] == [[], []] and "not recorded" in seen["step"]


def test_a_swept_failure_has_its_faults_without_a_recording():
    failure = Failure((Target("link", ("leaf1", "spine1")), Target("domain", ("feed",))))
    outcome = FailureResult(failure, ScenarioResult("", ()))
    sweep = SweepResult("lab", SweepPlan(2, ()), ScenarioResult("", ()), (outcome,))
    faults = with_sweep(side(fabric(domains={"feed": ("spine2",)})), sweep).faults[f"sweep: {failure.name}"]
    assert ([port.node for port in faults.down], faults.powered_off) == (["leaf1", "spine1"], ("spine2",))
