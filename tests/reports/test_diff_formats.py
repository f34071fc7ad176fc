from xml.etree.ElementTree import fromstring

from fabriclab.reports.document import as_markdown
from fabriclab.workflows.diff.views import diff_junit, diff_page, diff_view
from tests.diff_builders import diff_of, fabric, filtered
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
