"""What `generate` writes reads back as the same lab, and no damage to a file gives anything but an input error."""

from dataclasses import fields, replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fabriclab.inputs.document import read_yaml
from fabriclab.inputs.folders import read_path
from fabriclab.labfile import intent as sections
from fabriclab.labfile.generated import generated_lab
from fabriclab.labfile.injectors import RouteSection
from fabriclab.labfile.lab import parse_lab_file
from fabriclab.labfile.load import generate_files, load_lab
from fabriclab.labfile.locate import find_lab
from fabriclab.model.errors import InputError, Location
from fabriclab.model.fabric import Link, Node
from fabriclab.model.intent import Aggregate, Announcement, Endpoint, HardwareBudget, Intent, Ucmp, Waiver
from fabriclab.model.packets import Probing
from fabriclab.model.scenario import Apply
from fabriclab.render.yaml_writer import yaml_text
from tests.labfile.labs import FABRIC_HEAD, INJECTOR, TOPOLOGY, load_text, refusal, sample_files, write

VERSION_1 = Path(__file__).with_name("version-1.lab.yml").read_text()
FABRIC = f"{FABRIC_HEAD}policy: {{aggregation: {{mode: none}}}}\n{INJECTOR}start: [drain: node spine1]\n"


def meaning(lab):
    """All but where its files came from."""

    def step_meaning(step):
        if not isinstance(step.action, Apply):
            return step
        return replace(step, action={name: file.content for name, file in step.action.configs.items()})

    scenarios = [replace(each, steps=list(map(step_meaning, each.steps))) for each in lab.scenarios]
    files = {
        name: {path: file.content for path, file in node.files.items()} for name, node in lab.topology.nodes.items()
    }
    return replace(lab, topology=None, scenarios=scenarios), files


def regenerated(reference, folder):
    write(folder, generate_files(str(reference)))
    return load_lab(str(folder))


def test_every_section_survives(tmp_path):
    lab = load_text(tmp_path, "", head=VERSION_1)
    assert meaning(regenerated(tmp_path / "lab.yml", tmp_path / "out")) == meaning(lab)


def test_every_field_of_the_intent_has_a_place_in_the_file(tmp_path):
    intent = load_text(tmp_path, "", head=VERSION_1).intent
    bare = Intent(intent.fabric)
    assert [each.name for each in fields(Intent) if getattr(intent, each.name) == getattr(bare, each.name)] == [
        "fabric",
        "reduction",  # It rules out `traffic`, so test_reduced.py has it.
        "undecided",  # Only a rollout sets it, between two labs.
        "isolated_tenants",  # It needs VRFs, so test_isolation.py has it.
        "reserved",  # The generated `bag` lab has it, and is read back below.
        "lossless",  # It is newer than that file, and the bundled labs have it.
        "islands",  # Only netlab's inventory gives them.
    ]


@pytest.mark.parametrize(
    ("model", "section", "given_elsewhere"),
    [
        (Node, sections.NodeSection, {"name", "kind"}),
        (Link, sections.LinkSection, {"a", "b", "mtu", "macs"}),
        (Endpoint, sections.EndpointSection, {"name"}),
        (Announcement, RouteSection, {"injector"}),
        (HardwareBudget, sections.HardwareBudgetSection, {"role"}),
        (Aggregate, sections.AggregateSection, set()),
        (Ucmp, sections.UcmpSection, set()),
        (Waiver, sections.WaiverSection, {"location"}),
        (Probing, sections.ProbesSection, set()),
    ],
)
def test_every_field_of_the_intent_s_parts_has_a_key(model, section, given_elsewhere):
    assert {each.name for each in fields(model)} ^ set(section.model_fields) == given_elsewhere


def test_the_bag_lab_that_runs_is_the_one_that_was_built_and_the_one_that_is_written(tmp_path):
    path = find_lab("bag")
    built = generated_lab(parse_lab_file(read_path(path)), path.parent)
    assert meaning(load_lab("bag")) == meaning(built) == meaning(regenerated("bag", tmp_path))
    assert generate_files("bag") == generate_files("bag") == generate_files(str(tmp_path))


_NAMES = st.sampled_from(["no", "007", "12", "null", "1.0", "a-very-long-name-indeed", "on"])
_TIMES = st.integers(0, 10**7).map(lambda microseconds: f"{microseconds}us")
_SHARES = st.integers(1, 1000).map(lambda tenths: f"{tenths / 10}%")
_TARGETS = st.sampled_from(["node leaf1", "link leaf1 spine1", "link spine1:eth1 leaf1"])
_BUDGETS = st.fixed_dictionaries({}, optional={"loss": _TIMES, "convergence": _TIMES, "routes": st.integers(0, 9)})
_ROUTES = st.fixed_dictionaries(
    {"prefix": st.sampled_from(["0.0.0.0/0", "::/0", "fd00:9::/32", "198.51.100.0/24"])},
    optional={
        "bandwidth": st.integers(1, 800).map(lambda gigabits: f"{gigabits}G"),
        "as_path": st.lists(st.integers(1, 2**32 - 1), max_size=3),
        "communities": st.lists(st.sampled_from(["1:2", "1:2:3", "no-export"]), max_size=2),
        "reachable": st.booleans(),
    },
)
_SPLITS = st.builds(lambda share: [{"split": {"from": "leaf1", "to": "leaf2", "shares": {"spine1": share}}}], _SHARES)
_STEPS = st.builds(
    lambda action, extras: action | extras,
    st.dictionaries(st.sampled_from(["fail", "drain", "restore"]), _TARGETS, min_size=1, max_size=1)
    | st.fixed_dictionaries({"fail": st.just("link leaf1 spine1"), "mode": st.just("silent"), "loss": _SHARES})
    | st.fixed_dictionaries({"announce": _ROUTES | st.lists(_ROUTES, min_size=1, max_size=2)})
    | st.builds(lambda text: {"apply": {"leaf1": {"append": text}}}, st.text(min_size=1, max_size=9)),
    st.fixed_dictionaries({}, optional={"name": st.text(max_size=9), "budget": _BUDGETS, "expect": _SPLITS}),
)
_SIZES = {"leaves": st.integers(2, 4), "spines": st.integers(1, 3)}
_LAB_FILES = st.fixed_dictionaries(
    {
        "version": st.just(1),
        "name": _NAMES,
        "description": st.text(max_size=20),
        "fabric": st.fixed_dictionaries({"kind": st.just("leaf-spine"), **_SIZES}),
        "injectors": st.builds(
            lambda name, routes: {name: {"attach": ["leaf1"], "asn": 64512, "announce": routes}},
            _NAMES,
            st.lists(_ROUTES, max_size=2),
        ),
        "domains": st.dictionaries(_NAMES, st.just(["leaf*"]), max_size=2),
        "budget": _BUDGETS,
        "scenarios": st.dictionaries(
            _NAMES, st.fixed_dictionaries({"steps": st.lists(_STEPS, min_size=1, max_size=3)}), max_size=2
        ),
    }
)


@settings(max_examples=30)
@given(_LAB_FILES)
def test_any_valid_lab_file_survives(tmp_path_factory, content):
    folder = tmp_path_factory.mktemp("valid")
    write(folder, {"lab.yml": yaml_text(content)})
    built = generated_lab(parse_lab_file(read_path(folder / "lab.yml")), folder)
    assert meaning(load_lab(str(folder))) == meaning(built)


_SPLINTERS = st.sampled_from([*"[]{}:,-&*!|>'\"%@#?$\\ \n\t\0", "<<", "---\n", "{{", "é", "9" * 5000, "null"])
_ODD_VALUES = st.sampled_from([None, "", "x", "*", "\0", "a b", "/", -1, 0, 10**18, [], [[]], ["x"], {}, {"x": None}])
DAMAGED = pytest.mark.parametrize(
    ("name", "text"),
    [("lab.yml", VERSION_1), ("lab.yml", FABRIC), ("sample.clab.yml", TOPOLOGY)],
    ids=["intent", "fabric", "topology"],
)


def load_damaged(folder, name, text):
    write(folder, {name: text})
    return load_lab(str(folder / name))


def _slots(container):
    """Every key of every mapping and every position of every list, with its container."""
    for key in container.places:
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _slots(container[key])


@DAMAGED
@pytest.mark.parametrize("junk", ["]", "```", "@x", "\0"])
def test_mangled_text_is_an_input_error(tmp_path, name, text, junk):
    write(tmp_path, sample_files())
    lines = text.splitlines()
    for index in range(len(lines) + 1):
        error = refusal(load_damaged, tmp_path, name, "\n".join([*lines[:index], junk, *lines[index:]]))
        assert error.location == Location(str(tmp_path / name), index + 1), error


@DAMAGED
def test_a_value_of_the_wrong_shape_is_an_input_error(tmp_path, name, text):
    write(tmp_path, sample_files())
    content = read_yaml(text, name).value
    assert load_damaged(tmp_path, name, yaml_text(content)).topology.links
    for container, key in list(_slots(content)):
        sound = container[key]
        container[key] = {"x": [["x"]]} if isinstance(sound, list) else [["x"]]
        error = refusal(load_damaged, tmp_path, name, yaml_text(content))
        assert error.location.file == str(tmp_path / name) and error.location.line, (key, error)
        container[key] = sound


def assert_no_crash(folder, name, text):
    """Random damage may leave a valid file. Any exception other than an input error fails the test."""
    write(folder, sample_files())
    try:
        lab = load_damaged(folder, name, text)
    except InputError as error:
        assert error.location and error.cause
    else:
        assert {port.node for link in lab.topology.links for port in link.ports} == set(lab.topology.nodes)


@DAMAGED
@given(data=st.data())
def test_random_text_never_crashes_the_reader(tmp_path_factory, name, text, data):
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        text = text[:start] + data.draw(_SPLINTERS) + text[start + data.draw(st.integers(0, 12)) :]
    assert_no_crash(tmp_path_factory.mktemp("text"), name, text)


@DAMAGED
@given(data=st.data())
def test_a_random_value_never_crashes_the_reader(tmp_path_factory, name, text, data):
    content = read_yaml(text, name).value
    slots = list(_slots(content))
    container, key = slots[data.draw(st.integers(0, len(slots) - 1))]
    container[key] = data.draw(_ODD_VALUES)
    assert_no_crash(tmp_path_factory.mktemp("value"), name, yaml_text(content))
