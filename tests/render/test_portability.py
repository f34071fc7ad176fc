"""Any generated topology is valid for containerlab, and keeps to the part of its format that clabernetes carries."""

import json
import os
import re
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from yaml import CSafeLoader, load

from fabriclab.labfile.load import generate_files, load_lab
from fabriclab.render.yaml_writer import yaml_text
from tests.topologies.test_every_family import SHAPES, common

DNS_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
LARGEST_FILE = 950_000
CARRIED = {"kind", "image", "image-pull-policy", "network-mode", "binds", "sysctls", "exec", "env"}
# Without these a container is privileged and restarts by itself, and the lab still runs.
MAY_BE_DROPPED = {"privileged", "cap-add", "restart-policy"}


def topology_of(files):
    (text,) = (content for name, content in files.items() if name.endswith(".clab.yml"))
    return load(text, CSafeLoader)


def broken_rules(files):
    graph = topology_of(files)["topology"]
    broken = graph.keys() - {"defaults", "nodes", "links"}
    broken |= {name for name in graph["nodes"] if not DNS_NAME.fullmatch(name)}
    for node in (graph["defaults"], *graph["nodes"].values()):
        broken |= node.keys() - CARRIED - MAY_BE_DROPPED
        broken |= {node.get("kind", "linux")} - {"linux"}
        for source in (bind.partition(":")[0] for bind in node.get("binds", ())):
            if source not in files or len(files[source]) > LARGEST_FILE or not files[source].isascii():
                broken.add(source)
    for link in graph.get("links", ()):
        broken |= link.keys() - {"endpoints", "mtu"}
        if [str(end).partition(":")[0] in graph["nodes"] for end in link["endpoints"]] != [True, True]:
            broken.add("endpoints")
    return broken


@pytest.mark.parametrize("kind", SHAPES)
@settings(max_examples=3)
@given(data=st.data())
def test_any_fabric_gives_a_valid_topology(tmp_path_factory, kind, data):
    file = tmp_path_factory.mktemp(kind) / "lab.yml"
    fabric = {"kind": kind} | data.draw(SHAPES[kind]) | data.draw(common)
    file.write_text(yaml_text({"version": 1, "name": "any", "fabric": fabric}))
    files = generate_files(str(file))
    assert broken_rules(files) == set()
    assert load_lab(str(file)).topology.nodes.keys() == topology_of(files)["topology"]["nodes"].keys()
    if shared := os.environ.get("FABRICLAB_SHARED"):
        schema = json.loads(Path(shared, "containerlab/clab.schema.json").read_text())
        jsonschema.Draft7Validator(schema).validate(topology_of(files))


@pytest.mark.parametrize("lab", ["bag-hub", "policy-count", "policy-filters"])
def test_injectors_and_controllers_keep_to_the_rules(lab):
    assert broken_rules(generate_files(lab)) == set()


def test_each_rule_can_be_broken():
    nodes = {"Leaf_1": {"binds": ["/abs:/a", "folder:/b", "big:/c"], "stages": {}}, "switch": {"kind": "bridge"}}
    links = [{"endpoints": ["switch:eth1", "host:eth9"], "vars": {}}]
    text = yaml_text({"topology": {"defaults": {}, "groups": {}, "nodes": nodes, "links": links}})
    files = {"a.clab.yml": text, "folder/file": b"", "big": b"x" * (LARGEST_FILE + 1)}
    assert broken_rules(files) == {"groups", "Leaf_1", "/abs", "folder", "big", "stages", "bridge", "vars", "endpoints"}
