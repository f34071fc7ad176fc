"""Every format of cabling gives the same cables, or an error that names the place."""

import datetime
import io
import json
import os
import zipfile
from pathlib import Path

import openpyxl
import pydot
import pytest

from fabriclab.importers.switch_configs.cabling import read_cables
from fabriclab.inputs.folders import read_path
from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import InputError
from fabriclab.model.topology import NodeFile
from tests.labfile.labs import write

G = 10**9
CABLES = [("leaf-1:swp1", "spine1:Ethernet1/1", 400 * G), ("leaf-1:swp2", "gpu1:eth1", None)]
DOT = """\
# A comment with a { and a -- in it
graph "dc1" {
  LLDP="match_type=ifname"
  "leaf-1" [function="leaf" memory="2048"]
  /* "leaf-1":"swp9" -- "spine1":"swp9" */

  "leaf-1":"swp1" -- "spine1":"Ethernet1/1" [left_mac="02:00:00:00:00:01"][speed="400G"]
  // the servers
  "leaf-1":swp2 -- gpu1:eth1 [label="rack 4"];
  "leaf-1":"swp3" -- "unconnected"
}
"""
AIR = [
    [{"node": "leaf-1", "interface": "swp1", "speed": "400G"}, {"node": "spine1", "interface": "Ethernet1/1"}],
    [{"node": "leaf-1", "interface": "swp2", "mac": None}, {"node": "gpu1", "interface": "eth1"}],
    ["unconnected", {"node": "leaf-1", "interface": "swp3"}],
    [{"node": "gpu1", "interface": "eth0"}, "outbound"],
]
HEADINGS = ["From", "From port", "To", "To port", "Speed (Gb/s)"]
ROWS = [["leaf-1", "swp1", "spine1", "Ethernet1/1", 400.0], ["leaf-1", "swp2", "gpu1", "eth1"]]


def is_switch(name):
    return name in ("leaf-1", "spine1")


def read(content, name="links", notes=None):
    file = NodeFile(content if isinstance(content, bytes) else content.encode(), name)
    return read_cables(file, is_switch, [] if notes is None else notes)


def plain(cables):
    return [(*map(str, each.ends), each.speed) for each in cables]


def workbook(hidden=(), **sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def repacked(content, change):
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith("sheet2.xml") else old.read(name))
    return saved.getvalue()


def batfish(*pairs):
    ends = ([dict(zip(("hostname", "interfaceName"), end.split(":"), strict=True)) for end in pair] for pair in pairs)
    return json.dumps({"edges": [{"node1": near, "node2": far} for near, far in ends]}, indent="\t")


FORMS = {
    "dot": DOT,
    "dot from Windows": "\ufeff" + DOT.replace("\n", "\r\n").replace("graph", "GRAPH").replace("speed", "Speed"),
    "digraph": DOT.replace("graph", "strict digraph").replace("--", "->"),
    "dot with defaults": """graph { subgraph a { edge [label="400 Gb/s"]; "leaf-1:swp1" -- "spine1:Ethernet1/1" }
        "leaf-1" -- gpu1 [tailport=swp2, headport=eth1]; legend -- title }""",
    "dot with compass points": DOT.replace(":swp2", ":swp2:s"),
    "air": json.dumps({"format": "JSON", "content": {"nodes": {}, "links": AIR}}),
    "air's content alone": "\ufeff" + json.dumps({"Links": AIR}, indent=2).replace("\n", "\r\n"),
    "dot in air": json.dumps({"format": "DOT", "content": DOT}),
    "one sheet": workbook(All=[["Hall 2", datetime.date(2026, 1, 1)], [], HEADINGS, *ROWS]),
    "two sheets": workbook(Up=[HEADINGS, ROWS[0]], Key=[["blue"]], Down=[["A", "B"], ["leaf-1:swp2", "gpu1:eth1"]]),
    "a wrong size": repacked(workbook(All=[HEADINGS, *ROWS]), lambda xml: xml.replace(b"A1:E3", b"A1:A1")),
    "a formula": repacked(
        workbook(All=[HEADINGS, [*ROWS[0][:4], "=4*100"], ROWS[1]]),
        lambda xml: xml.replace(b"<v />", b"<v>400</v>").replace(b"<v></v>", b"<v>400</v>"),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_cables(form):
    notes = []
    assert (plain(read(FORMS[form], notes=notes)), notes) == (CABLES, [])


def test_each_cable_has_its_place():
    assert [str(each.location) for each in read(DOT)] == ["links:7", "links:9"]
    assert [each.location.line for each in read(FORMS["air's content alone"])] == [4, 15]
    assert [each.location.line for each in read(batfish(*(each[:2] for each in CABLES)))] == [3, 13]
    assert [str(each.location) for each in read(FORMS["two sheets"])] == ["links[Up]:2", "links[Down]:2"]


def test_a_switch_s_outbound_port_leads_out_of_the_lab():
    links = [[{"node": "leaf-1", "interface": port}, "outbound"] for port in ("swp1", "swp2")]
    assert [each[1] for each in plain(read(json.dumps({"links": links})))] == [
        "outbound:leaf-1-swp1",
        "outbound:leaf-1-swp2",
    ]


def test_sheets_that_are_left_out_are_named():
    notes = []
    content = workbook(["Old"], New=[HEADINGS, *ROWS], Old=[HEADINGS, *ROWS], Odd=[["x", "y"], ["leaf-1", "swp7"]])
    assert plain(read(content, notes=notes)) == CABLES
    assert [note.partition(", so")[0] for note in notes] == [
        "links[Old]: this sheet is hidden",
        "links[Odd]: this sheet has no headings for both ends of a cable",
    ]


def with_port(cell):
    return workbook(Up=[HEADINGS, ROWS[0], ["leaf-1", cell, "gpu1", "eth1"]])


REFUSALS = {
    "a.dot:9: this is not valid DOT": DOT.replace('"leaf-1":swp2', "leaf-1:swp2"),
    "a.dot:12: this is not valid DOT": DOT + '"leaf-1":"swp4" -- "spine1":"swp4"\n',
    "a.dot:9: this cable lacks the port of gpu1": DOT.replace("gpu1:eth1", "gpu1"),
    "a.dot:9: a cable has one port at each end": DOT.replace("gpu1:eth1", "{gpu1 gpu2}"),
    "a.dot:7: '400' is not a speed": DOT.replace("400G", "400"),
    "a.dot:1: this is nested deeper than the limit": "graph " + "{" * 40 + "}" * 40,
    "a.dot: this is larger than the limit of 1 MiB": DOT + " " * 2**20,
    "a.dot: this file lists no cables": "graph {}",
    "a.dot:1: this is not UTF-8": DOT.encode("utf-16"),
    "a.json:2: this is not valid JSON": '{"links": [\n,]}',
    "a.json:2: cable 1 needs two ends": '{"edges": [\n{"node1": {}}]}',
    "a.json:2: this cable lacks the port of leaf-1": '{"links": [\n[{"node": "leaf-1"}, "outbound"]]}',
    "a.json:1: this object has the key 'links' twice": '{"links": [], "links": []}',
    "a.json: this is nested too deeply": '{"links": ' + "[" * 9000,
    "a.json: this has neither": '{"DEVICE_NEIGHBOR": {}}',
    "a.xlsx[Up]:3: this cable lacks a port": with_port(None),
    "a.xlsx[Up]:3: the spreadsheet has turned a cell": with_port(datetime.date(2026, 1, 2)),
    "a.xlsx[Up]:3: a formula in this row has no stored value": with_port("=B2"),
    "a.xlsx[Up]:3: a formula in this row gives an error": with_port("#REF!"),
    "a.xlsx: in the visible sheets, no row has headings": workbook(Up=[["x"]]),
    "a.xlsx: this is not an .xlsx workbook": with_port("swp2")[:900],
    "a.xlsx: this workbook unpacks to more": repacked(with_port("swp2"), lambda xml: xml + b" " * 2**26),
    "a.xls: this workbook is in the old .xls format": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_an_error_names_the_place_and_the_cause(message):
    with pytest.raises(InputError) as refusal:
        read(REFUSALS[message], message.partition(":")[0].partition("[")[0])
    assert str(refusal.value).startswith(message)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("topology.dot", DOT),
        ("topology.json", FORMS["air"]),
        ("links.xlsx", FORMS["two sheets"]),
        ("batfish/layer1_topology.json", batfish(CABLES[0][:2], ("SPINE1:Ethernet1/1", "leaf-1:swp1"))),
    ],
    ids=["dot", "air", "xlsx", "batfish"],
)
def test_a_lab_finds_its_cabling(tmp_path, name, content):
    configs = {f"configs/{switch}.conf": "router bgp 65001\n" for switch in ("leaf-1", "spine1")}
    write(tmp_path, configs | {name: content, "lab.yml": "version: 1\nname: a\nconfigs: configs\n"})
    (link,) = load_lab(str(tmp_path / "lab.yml")).topology.links
    assert [port.node for port in link.ports] == ["leaf-1", "spine1"]


@pytest.mark.skipif("FABRICLAB_SHARED" not in os.environ, reason="FABRICLAB_SHARED is not set")
def test_nvidia_s_own_topology():
    path = Path(os.environ["FABRICLAB_SHARED"], "vendor-configs/nvidia-2-4-3-200/topology.json")
    links = json.loads(path.read_text())["content"]["links"]
    whole = [[f"{end['node']}:{end['interface']}" for end in link] for link in links if "outbound" not in link]
    assert [[*map(str, each.ends)] for each in read_cables(read_path(path), is_switch, [])] == whole


@pytest.mark.parametrize("opening", ["{", "subgraph rack {", "/* a rack */ SUBGRAPH {"])
def test_a_nested_edge_is_parsed_once(monkeypatch, opening):
    made, edge = [], pydot.core.Edge.__init__
    monkeypatch.setattr(pydot.core.Edge, "__init__", lambda *ends, **rest: made.append(edge(*ends, **rest)))
    text = f"graph {{ {opening * 4}\n// the uplink\nsubgraph1:swp1 -- b:swp1 }}}}}}}}}}"
    (cable,) = read_cables(NodeFile(text.encode(), "a.dot"), lambda _: True, [])
    assert (cable.ends[0].node, cable.location.line, len(made)) == ("subgraph1", 3, 1)
