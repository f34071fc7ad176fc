"""The parts of containerlab's topology format that decide how a lab routes.

A node inherits settings from its group, its kind and the defaults. `InheritedNode` combines them.
"""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from ...common.schema import FailingFast, KeyProblem, Name
from ...inputs.document import Place
from ...model.errors import InputError
from ...model.fabric import DEFAULT_MTU
from ...model.recording import Problem

# More than containerlab has in any one mapping. Each unknown key takes a while to compare.
_KEYS_SPELL_CHECKED = 200

Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class TopologySection(FailingFast):
    """A section of a topology. Unknown keys are ignored, unless they look like a misspelling of a key that we use."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        for key in islice(data, _KEYS_SPELL_CHECKED):
            if nearest := _misspelt(cls, key):
                raise KeyProblem(f"unknown key {key!r}; did you mean {nearest!r}?", key)
        return {key: value for key, value in data.items() if value is not None}


@lru_cache
def _misspelt(part: type[TopologySection], key: str) -> str | None:
    known = [str(field.alias) for field in part.model_fields.values()]
    return None if key in known else next(iter(get_close_matches(key[:100].lower(), known, n=1, cutoff=0.75)), None)


class StageCommand(TopologySection):
    command: str
    target: str = "container"


class LifecycleStage(TopologySection):
    exec: list[StageCommand] = Field(default_factory=list)


class FrrExtras(TopologySection):
    daemons: list[str] = Field(default_factory=list)


class Extras(TopologySection):
    frr: FrrExtras = Field(default_factory=FrrExtras)


class NodeDefinition(TopologySection):
    """A node, or what a group, a kind or the defaults give to nodes."""

    kind: str = ""
    group: str = ""
    image: str = ""
    image_pull_policy: str = ""
    entrypoint: str = ""
    cmd: str = ""
    network_mode: str = ""
    startup_config: str = ""
    binds: list[str] = Field(default_factory=list)
    exec: list[Text] = Field(default_factory=list)
    sysctls: dict[str, Text] = Field(default_factory=dict)
    env: dict[str, Text] = Field(default_factory=dict)
    labels: dict[str, Any] = Field(default_factory=dict)
    env_files: list[str] = Field(default_factory=list)
    stages: dict[str, LifecycleStage] = Field(default_factory=dict)
    extras: Extras = Field(default_factory=Extras)
    # Real keys that would otherwise pass for misspellings.
    startup_delay: Any = None
    enforce_startup_config: Any = None
    suppress_startup_config: Any = None


class LinkEnd(TopologySection):
    node: str
    interface: str
    mac: str = ""

    @model_validator(mode="before")
    @classmethod
    def _brief(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        node, colon, interface = data.partition(":")
        if not colon:
            raise ValueError(f"{data!r} is not a link's end; write NODE:INTERFACE")
        return {"node": node, "interface": interface}


class LinkDefinition(TopologySection):
    type: str = "veth"
    endpoints: list[LinkEnd] = Field(default_factory=list)
    endpoint: LinkEnd | None = None
    mtu: int = Field(DEFAULT_MTU, ge=68, le=65535)


class TopologyBody(TopologySection):
    defaults: NodeDefinition = Field(default_factory=NodeDefinition)
    kinds: dict[str, NodeDefinition] = Field(default_factory=dict)
    groups: dict[str, NodeDefinition] = Field(default_factory=dict)
    nodes: dict[str, NodeDefinition]
    links: list[LinkDefinition] = Field(default_factory=list)


class TopologyFile(TopologySection):
    name: Name
    prefix: str = "clab"
    topology: TopologyBody

    @property
    def container_prefix(self) -> str:
        return {"": "", "__lab-name": f"{self.name}-"}.get(self.prefix, f"{self.prefix}-{self.name}-")


@dataclass(frozen=True)
class NodeSetting:
    text: str
    place: Place


@dataclass(frozen=True)
class InheritedNode:
    name: str
    lab: str
    kind: str
    layers: tuple[tuple[NodeDefinition, Place], ...]
    """The definitions that apply to the node, from the defaults to its own. Later ones win."""

    @property
    def place(self) -> Place:
        return self.layers[-1][1]

    @property
    def size(self) -> int:
        """How many settings it has, counting those that it overrides."""
        return sum(
            sum(map(len, (each.binds, each.exec, each.sysctls, each.env, each.env_files, each.labels)))
            + sum(len(stage.exec) for stage in each.stages.values())
            for each, _ in self.layers
        )

    def single(self, field: str) -> NodeSetting:
        for definition, place in reversed(self.layers):
            if text := getattr(definition, field):
                return NodeSetting(text, place / field.replace("_", "-"))
        return NodeSetting("", self.place)

    def listed(self, field: str) -> list[NodeSetting]:
        """Like containerlab, keep only the first of identical entries."""
        settings: dict[str, NodeSetting] = {}
        for definition, place in self.layers:
            for index, text in enumerate(getattr(definition, field)):
                settings.setdefault(text, NodeSetting(text, place / field.replace("_", "-") / index))
        return list(settings.values())

    def merged(self, field: str) -> dict[str, Any]:
        return {key: value for definition, _ in self.layers for key, value in getattr(definition, field).items()}

    def expand(self, text: str) -> str:
        folder = f"clab-{self.lab}"
        magic = {"NodeName": self.name, "NodeDir": f"{folder}/{self.name}", "Dir": folder, "LabName": folder}
        for variable, value in magic.items():
            text = text.replace(f"__clab{variable}__", value)
        return text

    def note(self, cause: str, setting: NodeSetting) -> Problem:
        return Problem("not-emulated", self.name, cause, setting.text, setting.place.location)

    def refusal(self, cause: str) -> InputError:
        return InputError(f"node {self.name} {cause}", self.place.location)


def inherit(name: str, lab: str, graph: TopologyBody, place: Place) -> InheritedNode:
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
