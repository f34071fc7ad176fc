"""A node's settings after its group, its kind and the defaults have had their say."""

from dataclasses import dataclass
from typing import Any

from ...model.errors import InputError
from ...model.recording import Problem
from ..document import Place
from .schema import Definition, Graph


@dataclass(frozen=True)
class Setting:
    text: str
    place: Place


@dataclass(frozen=True)
class InheritedNode:
    name: str
    lab: str
    kind: str
    layers: tuple[tuple[Definition, Place], ...]
    """From the defaults to the node itself."""

    @property
    def place(self) -> Place:
        return self.layers[-1][1]

    @property
    def size(self) -> int:
        """How many settings it has, counting those that it overrides."""
        return sum(
            sum(map(len, (each.binds, each.exec, each.sysctls, each.env, each.env_files)))
            + sum(len(stage.exec) for stage in each.stages.values())
            for each, _ in self.layers
        )

    def single(self, field: str) -> Setting:
        for definition, place in reversed(self.layers):
            if text := getattr(definition, field):
                return Setting(text, place / field.replace("_", "-"))
        return Setting("", self.place)

    def listed(self, field: str) -> list[Setting]:
        """Like containerlab, keep only the first of identical entries."""
        settings: dict[str, Setting] = {}
        for definition, place in self.layers:
            for index, text in enumerate(getattr(definition, field)):
                settings.setdefault(text, Setting(text, place / field.replace("_", "-") / index))
        return list(settings.values())

    def merged(self, field: str) -> dict[str, Any]:
        return {key: value for definition, _ in self.layers for key, value in getattr(definition, field).items()}

    def expand(self, text: str) -> str:
        folder = f"clab-{self.lab}"
        magic = {"NodeName": self.name, "NodeDir": f"{folder}/{self.name}", "Dir": folder, "LabName": folder}
        for variable, value in magic.items():
            text = text.replace(f"__clab{variable}__", value)
        return text

    def note(self, cause: str, setting: Setting) -> Problem:
        return Problem("not-emulated", self.name, cause, setting.text, setting.place.location)

    def refusal(self, cause: str) -> InputError:
        return InputError(f"node {self.name} {cause}", self.place.location)


def inherit(name: str, lab: str, graph: Graph, place: Place) -> InheritedNode:
    own, defaults = graph.nodes[name], graph.defaults
    givers = (own, graph.groups.get(own.group), graph.groups.get(defaults.group), defaults)
    kind = next((giver.kind for giver in givers if giver and giver.kind), "")
    group = own.group or (graph.kinds[kind].group if kind in graph.kinds else "") or defaults.group
    layers = (
        (defaults, place / "defaults"),
        (graph.kinds.get(kind), place / "kinds" / kind),
        (graph.groups.get(group), place / "groups" / group),
        (own, place / "nodes" / name),
    )
    return InheritedNode(name, lab, kind.lower(), tuple((layer, where) for layer, where in layers if layer))
