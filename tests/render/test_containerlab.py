import json
import subprocess
import sys

import jsonschema
import pytest
from yaml import safe_load

from fabriclab.labfile.load import load_lab
from fabriclab.model.fabric import Link, NodeKind, Port
from fabriclab.model.intent import Injector
from fabriclab.model.topology import FRR_CONF, ExecLine, NodeFile, NodeSpec, Topology
from fabriclab.render.containerlab import topology_files
from tests.render.designs import built

AWKWARD = Topology(
    "test",
    {
        "no": NodeSpec(
            "no",
            NodeKind.HOST,
            files={"/a/conf": NodeFile(b"a", "a"), "/b/conf": NodeFile(b"b", "b")},
            exec=(ExecLine("echo $HOME ${PATH:-x} {{{ .x }}} 'a: b' #c"),),
            env={"ON": "on", "COST": "$$5", "MODE": "0o17"},
        ),
        "007": NodeSpec("007", NodeKind.HOST, image="alpine:3", sysctls={"net.ipv4.ip_forward": "0"}),
        "r1": NodeSpec("r1", NodeKind.ROUTER, files={FRR_CONF: NodeFile(b"!", "frr.conf")}),
        "host": NodeSpec("host", NodeKind.HOST),
        "switch": NodeSpec("switch", NodeKind.BRIDGE),
    },
    (
        Link(Port("no", "eth1"), Port("007", "eth1"), mtu=1500),
        Link(Port("host", "eth1"), Port("switch", "p1")),
        Link(Port("r1", "eth1"), Port("switch", "p2")),
    ),
)


@pytest.fixture(scope="module")
def generated():
    return built(injectors=[Injector("wan", ("east-bag1",), 64512)], aggregation={"min_pods": 1})[0]


def document(topology):
    return safe_load(topology_files(topology)["test.clab.yml"])  # YAML 1.1, as containerlab reads it


def test_it_is_valid_against_containerlabs_schema(shared, generated):
    validator = jsonschema.Draft7Validator(json.loads((shared / "containerlab/clab.schema.json").read_text()))
    for topology in (generated, AWKWARD):
        assert [error.message for error in validator.iter_errors(document(topology))] == []


def test_it_needs_no_management_network_and_no_privilege(generated):
    written = document(generated)
    assert written["mgmt"] == {"skip-when-unused": True}
    assert written["topology"]["defaults"].items() >= {"network-mode": "none", "privileged": False}.items()


def test_each_bind_is_one_file_by_relative_path(generated):
    files = topology_files(generated)
    for name, node in document(generated)["topology"]["nodes"].items():
        bound = {target: files[source] for source, target in (bind.split(":") for bind in node["binds"])}
        assert bound == {target: file.content for target, file in generated.nodes[name].files.items()}


def test_awkward_text_is_read_back_unchanged(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/expanded")
    for name, content in topology_files(AWKWARD).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert "{{" not in (tmp_path / "test.clab.yml").read_text()
    read = load_lab(str(tmp_path / "test.clab.yml")).topology
    assert read.links == AWKWARD.links
    assert [line.command for line in read.nodes["no"].exec] == [line.command for line in AWKWARD.nodes["no"].exec]
    assert read.nodes["no"].env == AWKWARD.nodes["no"].env
    assert {path: file.content for path, file in read.nodes["no"].files.items()} == {"/a/conf": b"a", "/b/conf": b"b"}
    assert (read.nodes["007"].image, read.nodes["007"].sysctls) == ("alpine:3", {"net.ipv4.ip_forward": "0"})


def test_the_output_does_not_depend_on_the_hash_seed():
    script = "from fabriclab.labfile.load import generate_files; print(generate_files('bag-hub', ()))"
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env={"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert b"router bgp" in first
    assert first == second
