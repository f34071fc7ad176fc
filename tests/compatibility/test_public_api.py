"""public-api.txt is a promise: lines may be added to it, and none may change or go."""

import dataclasses
import inspect
import re
from enum import Enum
from functools import cached_property
from pathlib import Path

import pytest

from fabriclab import api, pytest_plugin
from fabriclab.render.router import Group, Neighbor, RouterView
from fabriclab.resources import POLICIES

PROMISED = Path(__file__).with_name("public-api.txt").read_text().splitlines()
MANUAL = Path(__file__).parents[2] / "docs/reference/python.md"
# Only for annotations: nothing inside them is promised.
OPAQUE = ("Bundle", "Count", "Design")


def signature(name, function):
    """Without the modules in which the types happen to live."""
    text = re.sub(r"\b(?:[a-z_]+\.)+(?=[A-Z])|'(?=Lab)|(?<=Lab)'", "", str(inspect.signature(function)))
    text = re.sub(r"(checks: ).*?( = \(\))", r"\1Iterable[CheckSource]\2", text)  # Python spells the alias out.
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
            elif not key.startswith("_") and isinstance(value, property | cached_property):
                yield f"{name}.{key}"


def interface():
    for name in api.__all__:
        value = getattr(api, name)
        if name in OPAQUE:
            yield f"type {name}"
        else:
            yield from members(name, value) if inspect.isclass(value) else [signature(name, value)]
    yield signature("fixture fabriclab", pytest_plugin.StartLab.__call__)


def test_every_name_and_signature_is_promised():
    assert [line for line in interface() if line not in PROMISED] == []


def is_kept_by(promised, current):
    """A function may gain optional keywords, which may take the place of its `**keywords`."""
    old, _, returned = promised.rpartition(") -> ")
    old = re.sub(r", \*\*\w+: object$", "", old)
    if not (returned and current.startswith(f"{old}, ") and current.endswith(f") -> {returned}")):
        return promised == current
    added = re.sub(r"\[.*?\]", "", current.removeprefix(f"{old}, ").rpartition(") -> ")[0]).split(", ")
    return all(each == "*" or " = " in each for each in added)


def test_every_promise_is_kept():
    current = list(interface())
    assert [line for line in PROMISED if not any(is_kept_by(line, each) for each in current)] == []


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
        *(re.match(r"\w+\.(\w+)", line)[1] for line in PROMISED if line.startswith(("Lab.", "Outcome.", "Result."))),
    ]
    assert [name for name in names if not re.search(rf"\b{name}\b", code)] == []
