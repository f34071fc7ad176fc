import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from yaml import CSafeLoader, load

from fabriclab.labfile.lab import LabFile
from fabriclab.labfile.load import bundled_labs, command_step, json_schema, load_cabling, load_lab
from fabriclab.labfile.locate import bundled_paths, lab_name
from fabriclab.model.expectation import Advertises, Budget, HasRoute, Reach, Split
from fabriclab.model.fabric import NodeKind
from fabriclab.model.intent import Announcement, Ucmp
from fabriclab.model.scenario import Announce, Drain, Fail, FaultMode, Restore, Target, Withdraw
from fabriclab.model.topology import FRR_CONF
from tests.labfile.labs import FABRIC_HEAD, HEAD, INJECTOR, TOPOLOGY, load_text, refusal, sample_files, write

LINK = Target("link", ("leaf2", "spine1"))
NODE = Target("node", ("spine1",))
VERSION_1 = Path(__file__).with_name("version-1.lab.yml").read_text()


def steps_of(folder, *steps):
    listed = "".join(f"    - {step}\n" for step in steps)
    return load_text(folder, f"{INJECTOR}scenarios:\n  a:\n    steps:\n{listed}").scenarios[0].steps


@pytest.mark.parametrize(
    ("text", "action", "name"),
    [
        ("fail: node spine1", Fail(NODE), "fail node spine1"),
        ("{fail: link  leaf2 spine1, name: cut}", Fail(LINK), "cut"),
        (
            "{fail: link leaf2 spine1, mode: silent, loss: 30%, one_way: yes}",
            Fail(LINK, FaultMode.SILENT, loss=0.3, one_way=True),
            "fail link leaf2 spine1 (silent)",
        ),
        ("{fail: link leaf2 spine1, mode: flap, flaps: 5, name: x}", Fail(LINK, FaultMode.FLAP, flaps=5), "x"),
        (
            "{fail: link leaf2 spine1, mode: swap, swap_with: link leaf1:eth1 spine1, name: x}",
            Fail(LINK, FaultMode.SWAP, swap_with=Target("link", ("leaf1:eth1", "spine1"))),
            "x",
        ),
        ("{fail: node spine1, mode: crash, daemon: zebra, name: x}", Fail(NODE, FaultMode.CRASH, daemon="zebra"), "x"),
        ("drain: node spine1", Drain(NODE), "drain node spine1"),
        ("restore: node spine1", Restore(NODE), "restore node spine1"),
        ("restore: all", Restore(), "restore all"),
        (
            "announce: {prefix: FD00:0:9::/48, bandwidth: 10 gbps, as_path: [1, 2], communities: [01:2, No-Export]}",
            Announce((Announcement("wan", "fd00:0:9::/48", None, 10**10, (1, 2), ("1:2", "no-export")),)),
            "announce fd00:0:9::/48",
        ),
        ("withdraw: {prefix: 203.0.113.0/24}", Withdraw("wan", "203.0.113.0/24"), "withdraw 203.0.113.0/24"),
        ("expect: [reachable: {from: h1, to: leaf2}]", None, "expect"),
    ],
)
def test_each_kind_of_step(tmp_path, text, action, name):
    (step,) = steps_of(tmp_path, text)
    assert (step.action, step.name) == (action, name)


def test_appended_lines_add_up_until_the_lab_is_restored(tmp_path):
    append = "apply: {leaf2: {append: %s}}"
    steps = steps_of(tmp_path, append % "one", append % "two", "restore: all", append % "three")
    assert steps[1].action.configs["leaf2"].content == b"router bgp 65002\none\ntwo\n"
    assert steps[3].action.configs["leaf2"].content == b"router bgp 65002\nthree\n"


def test_an_applied_config_keeps_the_injector_s_neighbor(tmp_path):
    write(tmp_path, {"new.conf": "hostname new\r\nrouter bgp 65001\r\n"})
    (step,) = steps_of(tmp_path, "apply: {leaf1: new.conf}")
    config = step.action.configs["leaf1"].content
    assert config.startswith(b"hostname new\nrouter bgp 65001\n")
    assert b"neighbor eth4 interface remote-as 64512" in config


def test_budgets_override_one_limit_at_a_time(tmp_path):
    body = """
        budget: {convergence: 2s, loss: 1s, routes: 5}
        scenarios:
          a:
            budget: {loss: 100ms, routes: 6}
            steps:
              - {drain: node spine1, budget: {loss: 0}}
              - {restore: all, budget: {routes: null}}
    """
    first, second = load_text(tmp_path, body).scenarios[0].steps
    assert first.budget == Budget(convergence_ms=2000, loss_ms=0, routes=6)
    assert second.budget == Budget(convergence_ms=2000, loss_ms=100)


def test_a_version_1_file_with_every_section(tmp_path):
    lab = load_text(tmp_path, "", head=VERSION_1)
    intent = lab.intent
    assert lab.expectations == (
        Reach("h1", "rack2"),
        Reach("h1", "192.0.2.0/24", reachable=False),
        Split("h1", "10.2.0.1", {"spine1": 1.0}, 0.05),
        HasRoute("leaf1", "203.0.113.0/24", True, "wan", (64512, 64600), ("65000:100",), 100, 0, 4 * 10**11),
        HasRoute("leaf1", "10.0.0.0/8", present=False),
        Advertises("leaf1", "203.0.113.0/24", "spine1"),
        Advertises("leaf1", "10.2.0.0/24", "spine1", present=False),
    )
    assert lab.initial == (Fail(Target("link", ("leaf1:eth2", "spine1"))), Drain(Target("node", ("leaf2",))))
    assert (lab.deadline_s, intent.ucmp, intent.probing.watch) == (90, Ucmp("cumulative", 1000), (("h1", "rack2"),))
    assert [link.speed for link in intent.fabric.links] == [4 * 10**11, 10**11, 4 * 10**11, None, None]
    assert [(node.role, node.tier) for node in intent.fabric.nodes.values()][:3] == [
        ("leaf", 1),
        ("border", 1),
        ("spine", 2),
    ]
    assert intent.domains == {"feed-a": ("leaf1", "leaf2")}
    assert intent.aggregates[0].threshold == 0.5
    assert intent.fabric.nodes["wan"].kind is NodeKind.INJECTOR
    of_other_forms = {"fabric", "policy", "real", "reduction", "configs", "cabling", "servers", "setup", "qos"}
    of_other_forms |= {"lossless", "reserved"}  # They are newer than that file, and the `bag` lab has them.
    assert set(re.findall(r"^(\w+):", VERSION_1, re.MULTILINE)) | of_other_forms >= {
        field.alias or name for name, field in LabFile.model_fields.items()
    }


def test_declared_speeds_are_held_against_the_weights(tmp_path):
    assert load_text(tmp_path, "").intent.ucmp.rule == "received"
    assert load_text(tmp_path, "links: {leaf1 spine1: {speed: 1G}}").intent.ucmp.rule == "link-speed"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "---\n" + text.replace("\n", " \t# note\n").rstrip(),
        lambda text: (
            text.replace("400G", "400 gb/s")
            .replace("90s", "1.5 MIN")
            .replace("n: 1\n", "n: '1'\n")
            .replace(": ", ":   ")
        ),
    ],
    ids=["windows", "carriage-returns", "comments", "spacing-and-units"],
)
def test_files_as_people_save_them(tmp_path, save):
    folder = tmp_path / "mes réseaux"
    clean = load_text(folder, "", head=VERSION_1)
    write(folder, {"lab.yml": save(VERSION_1), "leaf2.conf": "\ufeffrouter bgp 65002\r\n"})
    assert load_lab(str(folder / "lab.yml")) == clean


def test_names_that_look_like_other_things(tmp_path):
    names = {"leaf1": "no", "leaf2": "007", "spine1": "12", "h1": "a-very-long-name-indeed"}
    rename = lambda text: re.sub(rf"\b({'|'.join(names)})\b", lambda match: names[match[0]], text)  # noqa: E731
    files = sample_files() | {"lab.yml": HEAD + "domains: {on: [leaf1, leaf2, spine1]}\nnodes: {leaf2: {role: 1.10}}"}
    write(tmp_path, {rename(name): rename(text) for name, text in files.items()})
    intent = load_lab(str(tmp_path)).intent
    assert list(intent.fabric.nodes) == list(names.values())
    assert (intent.domains, intent.fabric.nodes["007"].role) == ({"on": ("no", "007", "12")}, "1.10")


def test_regions_may_have_numbers_for_names(tmp_path):
    lab = load_text(tmp_path, "", "fabric={kind: bag, regions: [1, 007]}", head=FABRIC_HEAD)
    assert {node.region for node in lab.intent.fabric.nodes.values()} == {"1", "007"}


def test_a_step_with_a_blank_name_is_named_by_its_action(tmp_path):
    assert steps_of(tmp_path, "{drain: node spine1, name: ' '}")[0].name == "drain node spine1"


def test_a_section_whose_entries_are_commented_out_is_empty(tmp_path):
    assert load_text(tmp_path, "scenarios:\n#  a:\nexpect:\n") == load_text(tmp_path, "")


def test_an_override_changes_one_use_of_an_anchor(tmp_path):
    body = "scenarios:\n  a.1: &a {steps: [drain: node leaf1]}\n  b: *a"
    first, second = load_text(tmp_path, body, "scenarios.a.1.steps.0.drain=node leaf2").scenarios
    assert (first.steps[0].name, second.steps[0].name) == ("drain node leaf2", "drain node leaf1")


def test_overrides_reach_a_fabric_and_a_bare_topology(tmp_path):
    lab = load_text(tmp_path, "", "fabric.leaves=3", head=FABRIC_HEAD)
    assert "leaf3" in lab.topology.nodes
    assert "leaf4" in load_cabling(str(tmp_path / "lab.yml"), ["fabric.leaves=4"]).routers
    assert load_lab(str(tmp_path / "sample.clab.yml"), ["deadline=5s"]).deadline_s == 5


def test_an_existing_path_wins_over_a_bundled_lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bag").mkdir()
    assert load_lab("bag").name == lab_name("bag") == "bag"
    write(tmp_path / "bag", sample_files())
    write(tmp_path, sample_files() | {"leaf-spine": TOPOLOGY})
    assert {load_lab("bag").name, lab_name("bag"), load_lab("leaf-spine").name, lab_name("leaf-spine")} == {"sample"}


def test_a_lab_s_name_is_found_without_the_heavy_libraries(tmp_path):
    write(tmp_path, {"lab.yml": "\ufeffversion: 1\r\nname: '007' # mine\r\n"})
    program = "import sys; from fabriclab.labfile.locate import lab_name; print(lab_name(sys.argv[1]), *sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", program, tmp_path / "lab.yml"], text=True).split()
    assert words[0] == "007"
    assert not {"pydantic", "jinja2"}.intersection(words)


def test_a_command_is_read_as_a_step(tmp_path, monkeypatch):
    lab = load_text(tmp_path, INJECTOR)
    monkeypatch.chdir(tmp_path)
    silent = command_step(lab, {"fail": "link leaf2 spine1", "mode": "silent", "loss": "30%"})
    assert silent.action == Fail(LINK, FaultMode.SILENT, loss=0.3)
    assert command_step(lab, {"withdraw": {"prefix": "10.0.0.0/8"}}).action == Withdraw("wan", "10.0.0.0/8")
    assert b"remote-as 64512" in command_step(lab, {"apply": {"leaf1": "leaf1.conf"}}).action.configs["leaf1"].content
    applied = command_step(lab, {"apply": {"leaf2": "leaf2.conf"}}).action.configs["leaf2"]
    assert applied == replace(lab.topology.nodes["leaf2"].files[FRR_CONF], source="leaf2.conf")
    assert (
        str(refusal(command_step, lab, {"drain": "node laef1"})) == "no node is called 'laef1'; did you mean 'leaf1'?"
    )


def test_the_json_schema_accepts_real_files_and_refuses_wrong_ones():
    schema = json_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for text in (VERSION_1, *(path.read_text() for path in bundled_paths().values())):
        validator.validate(load(text, CSafeLoader))
    for text in (HEAD + "scenarois: {}", FABRIC_HEAD.replace("leaves", "leafs"), FABRIC_HEAD + "policy: {colour: 1}"):
        assert not validator.is_valid(load(text, CSafeLoader))


def test_the_json_schema_describes_keys_by_their_docstrings():
    schema = json_schema()
    assert schema["properties"]["deadline"]["description"] == "How long the start, and each step, may take to settle."
    assert schema["$defs"]["LeafSpine"]["properties"]["ip"]["description"] == "The IP versions that the fabric carries."


def test_every_bundled_lab_has_its_file_s_name_and_a_description():
    for name, description in bundled_labs().items():
        assert description
        assert lab_name(str(bundled_paths()[name])) == name


def test_a_mapped_next_hop_is_the_ipv4_address_that_updates_show(tmp_path):
    rule = "{from: leaf1, to: spine1, prefix: 'fd00::/8 le 128', next_hop: '::ffff:10.0.0.1'}"
    assert load_text(tmp_path, f"expect: [not_advertised: {rule}]").expectations[0].next_hop == "10.0.0.1"
