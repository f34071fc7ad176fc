"""Sections that say what traffic a lab must carry, and how well."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from ...common.schema import KeyProblem, Name, Section, Share, Speed
from ...common.units import format_share, format_speed, parse_share, parse_speed
from ...model.load import Pattern, RackUse


def _utilisation(value: object) -> float:
    """Offered load can be more than a link's speed."""
    percent = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*%", str(value).strip())
    return float(f"{percent[1]}e-2") if percent else parse_share(str(value))


def _speed_or_share(value: object) -> float:
    text = str(value)
    if re.search("[A-Za-z]", text) and (speed := parse_speed(text)) > 1:
        return speed
    try:
        return parse_share(text)
    except ValueError:
        raise ValueError("write a speed such as 800G, or a share of the baseline's such as 50%") from None


Utilisation = Annotated[
    float,
    BeforeValidator(_utilisation),
    PlainSerializer(format_share),
    WithJsonSchema({"type": ["string", "number"], "examples": ["90%"]}),
]
SpeedOrShare = Annotated[
    float,
    BeforeValidator(_speed_or_share),
    PlainSerializer(lambda value: format_speed(value) if value > 1 else format_share(value)),
    WithJsonSchema({"type": ["string", "number"], "examples": ["800G", "50%"]}),
]
GroupNames = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(
        lambda value: [value] if isinstance(value, str | int) else value, json_schema_input_type=str | list[str]
    ),
]


class LoadSection(Section):
    max_utilisation: Utilisation | None = None
    """The most that any link may be offered, as a share of its speed."""
    min_bandwidth: SpeedOrShare | None = None
    """The least load that must fit: a speed, or a share of what fits at the baseline."""
    min_of_optimum: Share | None = None
    """The least share of the throughput that the surviving links could give."""


class DemandSection(Section):
    """A pattern, or a matrix. A group is an endpoint, node, domain, region, pod or role, or a name with * or ?."""

    pattern: Pattern | None = None
    sources: GroupNames = Field((), alias="from")
    """The groups that send. Every GPU unless set."""
    destinations: GroupNames = Field((), alias="to")
    """The groups that receive."""
    rate: Speed | None = None
    """What each GPU sends. Its NIC's speed unless set."""
    total: Speed | None = None
    """What all send together, in place of a rate."""
    matrix: str | None = None
    """The path of a CSV file, in place of a pattern."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.matrix is not None:
            keys = {"pattern": self.pattern, "from": self.sources, "to": self.destinations}
            for key, value in (keys | {"rate": self.rate, "total": self.total}).items():
                if value:
                    raise KeyProblem(f"a matrix says who sends how much to whom, so it takes no `{key}`", key)
        elif self.pattern is None:
            raise ValueError("a demand needs either `pattern`, such as all-to-all, or `matrix`, the path of a CSV file")
        if self.rate and self.total:
            raise KeyProblem("give the `rate` of each GPU or the `total`, not both", "total")
        if self.pattern == "all-reduce" and self.destinations:
            raise KeyProblem("an all-reduce runs among the GPUs in `from`, so it takes no `to`", "to")
        if self.pattern == "incast" and not self.destinations:
            raise KeyProblem("an incast needs `to`, the endpoint that receives it", "pattern")
        return self


class RackSection(Section):
    """The servers behind an endpoint."""

    servers: int = Field(1, ge=1, le=1_000_000)
    nics: int = Field(1, ge=1, le=4096)
    """How many of each server's NICs are cabled here. Each GPU has its own."""
    rail: int = Field(1, ge=1)
    """The rail of the first of them."""
    speed: Speed | None = None
    """Of each NIC."""
    use: RackUse = "gpu"


class CollisionsSection(Section):
    flows_per_gpu: int = Field(ge=1, le=100_000)
    """In each demand."""
    trials: int = Field(200, ge=1, le=2000)
    seed: int = Field(0, ge=0)


class TrafficSection(Section):
    demands: dict[Name, DemandSection] = Field(min_length=1, max_length=100)
    """By name. All flow at once."""
    racks: dict[str, RackSection] = Field(default_factory=dict)
    """By group of endpoints. A fabric knows its own; elsewhere an endpoint counts as one GPU."""
    collisions: CollisionsSection | None = None
    """Seeded trials of how whole flows collide on links."""
