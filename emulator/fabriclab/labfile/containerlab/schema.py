"""The parts of containerlab's topology format that decide how a lab routes."""

from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ...model.fabric import DEFAULT_MTU
from ...model.schema import KeyProblem, Name

Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class Part(BaseModel):
    """Ignores the many keys that are about containers, but not a misspelling of a key that matters."""

    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, alias_generator=lambda name: name.replace("_", "-"), defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        known = [str(field.alias) for field in cls.model_fields.values()]
        for key in data:
            if key not in known and (nearest := get_close_matches(key[:100].lower(), known, n=1, cutoff=0.75)):
                raise KeyProblem(f"unknown key {key!r}; did you mean {nearest[0]!r}?", key)
        return {key: value for key, value in data.items() if value is not None}


class StageCommand(Part):
    command: str
    target: str = "container"


class Stage(Part):
    exec: list[StageCommand] = []


class FrrExtras(Part):
    daemons: list[str] = []


class Extras(Part):
    frr: FrrExtras = Field(default_factory=FrrExtras)


class Definition(Part):
    """A node, or what a group, a kind or the defaults give to nodes."""

    kind: str = ""
    group: str = ""
    image: str = ""
    entrypoint: str = ""
    cmd: str = ""
    network_mode: str = ""
    startup_config: str = ""
    binds: list[str] = []
    exec: list[Text] = []
    sysctls: dict[str, Text] = {}
    env: dict[str, Text] = {}
    env_files: list[str] = []
    stages: dict[str, Stage] = {}
    extras: Extras = Field(default_factory=Extras)
    # Real keys that would otherwise pass for misspellings.
    startup_delay: Any = None
    enforce_startup_config: Any = None
    suppress_startup_config: Any = None


class End(Part):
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


class LinkDefinition(Part):
    type: str = "veth"
    endpoints: list[End] = []
    endpoint: End | None = None
    mtu: int = Field(DEFAULT_MTU, ge=68, le=65535)


class Graph(Part):
    defaults: Definition = Field(default_factory=Definition)
    kinds: dict[str, Definition] = {}
    groups: dict[str, Definition] = {}
    nodes: dict[str, Definition]
    links: list[LinkDefinition] = []


class TopologyFile(Part):
    name: Name
    topology: Graph
