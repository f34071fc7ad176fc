"""The page, in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import combinations

import pytest

from fabriclab.checks.judge import judge
from fabriclab.labfile.load import load_lab
from fabriclab.model.kernel import MAIN_TABLE
from fabriclab.model.recording import RouteEvent, Transition
from fabriclab.reports.html.layout import lay_out
from fabriclab.reports.html.page import run_page
from tests.builders import Net, recording
from tests.machine import require

TWO_REGIONS = """
version: 1
name: wide
fabric:
  kind: bag
  regions: {east: {buildings: [{pods: 4, leaves: 10}]}, west: {buildings: [{pods: 4, leaves: 10}]}}
"""
HOSTILE = '</script><img src=x onerror="document.title=1">'

LOOK = """
const names = (selector, key) => [...document.querySelectorAll(selector)].map((each) => each.dataset[key]);
const look = () => ({
  step: [...document.querySelectorAll("article:not([hidden]) h2")].map((each) => each.textContent),
  dead: names('.wire[data-mark="dead"]', "wire"),
  path: names(".wire.trail", "wire"),
  culprits: names(".node.trail", "node"),
  signs: [...document.querySelectorAll(".sign")].map((each) => each.textContent),
  keys: document.querySelectorAll(".key:not([hidden])").length,
  charts: document.querySelectorAll("article:not([hidden]) .chart polygon").length,
});
const first = look();
document.querySelector("nav button").click();
const verdict = document.body.firstElementChild.innerText;
const seen = {first, verdict, baseline: look(), images: document.images.length};
document.body.innerHTML = "<pre id=seen></pre>";
document.getElementById("seen").textContent = JSON.stringify(seen);
"""


def seen_in_browser(page, script, folder):
    """What the script, run after the page's own, wrote in `#seen`."""
    require(chromium := shutil.which("chromium"), "Chromium")
    (folder / "report.html").write_text(page.replace("</body>", f"<script>{script}</script></body>"))
    flags = "headless disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder}/profile", "--dump-dom"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    done = subprocess.run([*command, (folder / "report.html").as_uri()], capture_output=True, text=True, timeout=120)
    return json.loads(html.unescape(re.search('<pre id="seen">(.*?)</pre>', done.stdout)[1]))


def stale_route():
    before = Net("leaf1 spine1", "leaf1 spine2", "leaf2 spine1", "leaf2 spine2", tiers={"leaf": 1, "spine": 2})
    before.rack("leaf1", "10.0.1.0/24").rack("leaf2", "10.0.2.0/24").converge()
    after = before.copy().cut("spine1:leaf2").converge().route("leaf1", "10.0.2.0/24", "spine1", "spine2")
    after.unroute("spine1", "10.0.2.0/24")
    back = before.group("spine2", "10.0.1.0/24", "leaf1")
    events = (
        RouteEvent(time, "spine2", MAIN_TABLE, "10.0.1.0/24", groups)
        for time, groups in ((10**7, ()), (10**8, (back,)))
    )
    step = after.record(Transition(0, 10**9, tuple(events)), name=HOSTILE)
    return replace(recording(before.intent(), before.record(name="baseline"), step), inputs={HOSTILE: "ab12"})


def test_choosing_a_step_shows_its_fault_its_finding_and_its_loss(tmp_path):
    run = stale_route()
    page = run_page(run, judge(run))
    seen = seen_in_browser(page, LOOK, tmp_path)
    assert seen["verdict"].startswith("lab failed")
    assert seen["first"] == {
        "step": [f"scenario 1: {HOSTILE} failed"],
        "dead": ["leaf2 spine1"],
        "path": ["leaf1 spine1"],
        "culprits": ["spine1"],
        "signs": ["✕", "▶", "dropped here"],
        "keys": 2,
        "charts": 1,
    }
    assert {name: each for name, each in seen["baseline"].items() if each} == {"step": ["baseline passed"]}
    assert seen["images"] == 0
    assert "ab12" in page
    assert not re.search(r"https?://|(src|href)=\"", page)


@pytest.mark.parametrize("name", ["bag-hub", "fat-tree-1024", "torus", "storage-frontend", "routed-hosts"])
def test_no_two_nodes_overlap(name):
    layout = lay_out(load_lab(name).intent.fabric)
    for a, b in combinations(layout.nodes.values(), 2):
        assert abs(a.x - b.x) >= (a.width + b.width) / 2 or abs(a.y - b.y) >= (a.height + b.height) / 2, (a, b)
    assert all(box.width / 2 <= box.x <= layout.width - box.width / 2 for box in layout.nodes.values())


@pytest.mark.parametrize("overrides", [[], ["fabric={kind: leaf-spine, leaves: 92, spines: 8}"]])
def test_a_hundred_routers_fit_a_screen_at_a_readable_size(overrides, tmp_path):
    (tmp_path / "lab.yml").write_text(TWO_REGIONS)
    layout = lay_out(load_lab(str(tmp_path / "lab.yml"), overrides).intent.fabric)
    assert len(layout.nodes) >= 100 and layout.width < 1500
