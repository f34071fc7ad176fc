"""public-api.txt is a promise: lines may be added to it, and none may change or go."""

import dataclasses
import inspect
import re
from enum import Enum
from pathlib import Path

import pytest

from fabriclab import api, pytest_plugin
from fabriclab.render.router import Group, Neighbor, RouterView
from fabriclab.resources import POLICIES

PROMISED = Path(__file__).with_name("public-api.txt").read_text().splitlines()
MANUAL = Path(__file__).parents[2] / "docs/python.md"
# Only for annotations: nothing inside them is promised.
OPAQUE = ("Bundle", "Count", "Design")


def signature(name, function):
    """Without the modules in which the types happen to live."""
    text = re.sub(r"\b(?:[a-z_]+\.)+(?=[A-Z])|'(?=Lab)|(?<=Lab)'", "", str(inspect.signature(function)))
    return name + text


def members(name, kind):
    bases = [base.__name__ for base in kind.__bases__ if base is not object]
    yield f"class {name}({', '.join(bases)})"
    if issubclass(kind, Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in kind)
    elif not issubclass(kind, Exception):
        yield from (
            f"{name}.{each.name}" for each in (dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ())
        )
        for key, value in vars(kind).items():
            if not key.startswith("_") and inspect.isfunction(value):
                yield signature(f"{name}.{key}", value)
            elif not key.startswith("_") and isinstance(value, property):
                yield f"{name}.{key}"


def interface():
    for name in api.__all__:
        value = getattr(api, name)
        if name in OPAQUE:
            yield f"type {name}"
        else:
            yield from members(name, value) if inspect.isclass(value) else [signature(name, value)]
    yield signature("fixture fabriclab", pytest_plugin.StartLab.__call__)


def test_the_interface_is_the_one_that_was_promised():
    assert list(interface()) == PROMISED


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            RouterView,
            "name role asn router_id state region pod originates neighbors transit reflects scope blocks echoes "
            "controlled has_injector isolated_from added loopbacks capacity groups relations",
        ),
        (Neighbor, "interface node group"),
        (Group, "direction speed long_haul summarised relation name restates_bandwidth"),
    ],
)
def test_users_templates_keep_what_they_are_told_about_a_router(kind, names):
    assert not set(names.split()) - {*dir(kind), *(field.name for field in dataclasses.fields(kind))}


def test_users_templates_keep_their_names():
    names = "aggregation bandwidth bfd bgp communities controller daemons exabgp.conf filters frr.conf injector"
    assert not {*names.split(), "isolation", "preference"} - {path.stem for path in POLICIES.glob("*.j2")}


def test_the_manual_names_all_of_it():
    code = " ".join(re.findall("`([^`\n]+)`", MANUAL.read_text()))
    names = [
        *api.__all__,
        *(re.match(r"\w+\.(\w+)", line)[1] for line in PROMISED if line.startswith(("Lab.", "Outcome."))),
    ]
    assert [name for name in names if not re.search(rf"\b{name}\b", code)] == []
