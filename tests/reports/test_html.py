"""The page, in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from fabriclab.checks.judge import judge
from fabriclab.labfile.load import load_lab
from fabriclab.model.kernel import MAIN_TABLE
from fabriclab.model.recording import RouteEvent, Transition
from fabriclab.reports.html import routes
from fabriclab.reports.html.layout import lay_out
from fabriclab.reports.html.page import run_page
from tests.builders import Net, clos, recording
from tests.machine import require
from tests.overlay_builders import underlay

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


ROUTES = """
const node = (name) => document.querySelector(`[data-node="${name}"]`);
const rowText = (row) => [...row.cells].map((cell) => cell.textContent).join("|");
const shown = () => [
  document.querySelector("#routes .tally").textContent,
  ...[...document.querySelectorAll("#routes tbody tr")].map(rowText),
];
function filtered(text) {
  const input = document.querySelector("#routes [type=search]");
  input.value = text;
  input.dispatchEvent(new Event("input"));
  return shown().slice(1).map((row) => row.split("|")[0]);
}
const seen = {};
document.querySelectorAll("nav button")[1].click();
node("leaf1").focus();
document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
seen.changed = shown();
seen.filters = ["10.0.2.77", "10.0.0.0/16", "2001:DB8:0::5", "weight spine2", "10.9.9.9", ""].map(filtered);
document.querySelector("#routes [type=checkbox]").click();
seen.onlyChanges = filtered("");
document.querySelectorAll("nav button")[2].click();
seen.same = shown();
node("spine1").dispatchEvent(new MouseEvent("click"));
seen.off = shown();
node("leaf2").dispatchEvent(new MouseEvent("click"));
seen.large = shown();
document.querySelector("nav button").click();
node("leaf1").dispatchEvent(new MouseEvent("click"));
seen.baseline = shown()[0];
document.body.innerHTML = "<pre id=seen></pre>";
document.getElementById("seen").textContent = JSON.stringify(seen);
"""


VRFS = """
const chooser = document.getElementById("vrf");
const rowText = (row) => row.cells[0].textContent + row.cells[2].textContent;
const rows = () => [...document.querySelectorAll("#routes tbody tr")].map(rowText);
document.querySelector('[data-node="leaf1"]').onclick();
const seen = { every: rows(), title: document.querySelector('[data-node="leaf1"] title').textContent };
chooser.value = "blue";
chooser.onchange();
seen.blue = rows();
seen.faded = [...document.querySelectorAll(".outside")].map((node) => node.dataset.node).sort();
document.body.innerHTML = "<pre id=seen></pre>";
document.getElementById("seen").textContent = JSON.stringify(seen);
"""


def test_routes_and_the_picture_show_vrfs(tmp_path):
    net = underlay(3, 1, "leaf1 red1", "leaf1 blue1")
    net.l3vni("red", 100, leaf1="10.1.1.0/24", leaf2="10.1.2.0/24")
    net.l3vni("blue", 200, leaf1="10.1.1.0/24", leaf3="10.1.2.0/24")
    net.attach("red1", "leaf1", "10.1.1.10/24", "red").attach("blue1", "leaf1", "10.1.1.10/24", "blue")
    run = recording(net.intent(), net.record())
    seen = seen_in_browser(run_page(run, judge(run)), VRFS, tmp_path)
    assert "10.1.2.0/24 vrf red  br100 VNI 100 to leaf2 via 10.0.0.2" in seen["every"]
    assert seen["blue"] == [
        "10.1.1.0/24 vrf blue  blue1 to blue1 connected",
        "10.1.2.0/24 vrf blue  br200 VNI 200 to leaf3 via 10.0.0.3",
    ]
    assert seen["faded"] == ["leaf2", "red1", "spine1"]
    assert seen["title"] == "leaf1, in VRF red, blue"


def test_choosing_a_node_shows_its_routes_and_what_the_step_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "MOST_ROUTES_A_NODE", 8)
    before = clos()
    before.route("leaf1", "10.0.9.0/24", "spine1").route("leaf1", "10.0.2.0/24", "spine1", "spine2")
    after = before.copy().unroute("leaf1", "10.0.9.0/24").route("leaf1", "10.0.2.0/24", "spine1*3", "spine2")
    after.route("leaf1", "2001:db8::/48", type="blackhole", protocol=HOSTILE, table=7)
    last = after.copy().power_off("spine1")
    for number in range(9):
        last.route("leaf2", f"10.7.{number}.0/24", "spine2")
    run = recording(before.intent(), before.record(), after.record(), last.record())
    seen = seen_in_browser(run_page(run, judge(run)), ROUTES, tmp_path)
    first, second = (f"{spine} to {spine} via 169.254.0.1" for spine in ("spine1", "spine2"))
    assert seen["changed"][:3] == [
        "leaf1 has 5 routes. Since the step before: 1 added, 1 changed, 1 removed.",
        f"10.0.2.0/24|bgp, metric 0|- {first} weight 1\n+ {first} weight 3\n  {second} weight 1|changed",
        f"10.0.9.0/24|bgp, metric 0|- {first}|removed",
    ]
    assert seen["changed"][-1] == f"2001:db8::/48 table 7|{HOSTILE}, metric 0|+ blackhole|added"
    assert seen["filters"] == [
        ["10.0.2.0/24"],
        ["10.0.2.0/24", "10.0.9.0/24"],
        ["2001:db8::/48 table 7"],
        ["10.0.2.0/24", "10.1.2.0/24", "fd00:2::/64"],
        [],
        [row.partition("|")[0] for row in seen["changed"][1:]],
    ]
    assert seen["onlyChanges"] == ["10.0.2.0/24", "10.0.9.0/24", "2001:db8::/48 table 7"]
    assert seen["same"] == ["leaf1 has 5 routes. Since the step before: no change."]
    assert seen["off"] == ["No routes are shown for spine1, because it is powered off."]
    assert len(seen["large"]) == 1 and "too many routes for this page" in seen["large"][0]
    assert seen["baseline"] == "leaf1 has 5 routes."


def test_steps_and_nodes_share_their_tables_until_the_page_is_full(monkeypatch):
    net = clos(4, 2)
    changed = net.copy().route("leaf1", "10.7.0.0/24", "spine1")
    run = recording(net.intent(), net.record(), changed.record(), changed.record(), net.record())
    data = routes.PackedRoutes(run).data
    assert [list(step["nodes"]) for step in data["steps"][1:]] == [["leaf1"], [], ["leaf1"]]
    assert data["steps"][3]["nodes"]["leaf1"] == data["steps"][0]["nodes"]["leaf1"]
    monkeypatch.setattr(routes, "MOST_BYTES", 1)
    assert routes.PackedRoutes(run).data["steps"][1]["nodes"] == {"leaf1": "full"}


@pytest.mark.parametrize("overrides", [[], ["fabric={kind: leaf-spine, leaves: 92, spines: 8}"]])
def test_a_hundred_routers_fit_a_screen_at_a_readable_size(overrides, tmp_path):
    (tmp_path / "lab.yml").write_text(TWO_REGIONS)
    layout = lay_out(load_lab(str(tmp_path / "lab.yml"), overrides).intent.fabric)
    assert len(layout.nodes) >= 100 and layout.width < 1500
