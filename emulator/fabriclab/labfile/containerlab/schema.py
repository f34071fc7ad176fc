"""The parts of containerlab's topology format that decide how a lab routes."""

from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from ...common.schema import FailingFast, KeyProblem, Name
from ...model.fabric import DEFAULT_MTU

# More than containerlab has in any one mapping. Each unknown key takes a while to compare.
_KEYS_SPELL_CHECKED = 200

Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class Part(FailingFast):
    """Ignores the many keys that are about containers, but not a misspelling of a key that matters."""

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
def _misspelt(part: type[Part], key: str) -> str | None:
    known = [str(field.alias) for field in part.model_fields.values()]
    return None if key in known else next(iter(get_close_matches(key[:100].lower(), known, n=1, cutoff=0.75)), None)


class StageCommand(Part):
    command: str
    target: str = "container"


class Stage(Part):
    exec: list[StageCommand] = Field(default_factory=list)


class FrrExtras(Part):
    daemons: list[str] = Field(default_factory=list)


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
    binds: list[str] = Field(default_factory=list)
    exec: list[Text] = Field(default_factory=list)
    sysctls: dict[str, Text] = Field(default_factory=dict)
    env: dict[str, Text] = Field(default_factory=dict)
    env_files: list[str] = Field(default_factory=list)
    stages: dict[str, Stage] = Field(default_factory=dict)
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
    endpoints: list[End] = Field(default_factory=list)
    endpoint: End | None = None
    mtu: int = Field(DEFAULT_MTU, ge=68, le=65535)


class Graph(Part):
    defaults: Definition = Field(default_factory=Definition)
    kinds: dict[str, Definition] = Field(default_factory=dict)
    groups: dict[str, Definition] = Field(default_factory=dict)
    nodes: dict[str, Definition]
    links: list[LinkDefinition] = Field(default_factory=list)


class TopologyFile(Part):
    name: Name
    topology: Graph
