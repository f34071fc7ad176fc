"""A lab file's `traffic` and `load`: what traffic the lab must carry, and how well."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from ..analysis.load.demands import Groups, senders
from ..common.schema import KeyProblem, Name, Section, Share, Speed
from ..common.units import format_share, format_speed, parse_share, parse_speed
from ..importers.traffic_matrix import matrix_text, read_matrix
from ..inputs.document import Place
from ..inputs.folders import Folder
from ..inputs.validation import given
from ..model.design import Design, Nic, tenant_endpoint
from ..model.intent import Endpoint, Intent
from ..model.load import Demand, Hashing, LoadLimits, Pattern, Rack, RackUse, Traffic

if TYPE_CHECKING:
    from .lab import LabFile
GroupNames = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(
        lambda value: [value] if isinstance(value, str | int) else value, json_schema_input_type=str | list[str]
    ),
]


def _utilisation(value: object) -> float:
    """Parse a utilisation. It may be over 100%, because offered load can exceed a link's speed."""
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
    """The queue pairs of each GPU, in each demand."""
    trials: int = Field(200, ge=1, le=2000)
    seed: int = Field(0, ge=0)


class TrafficSection(Section):
    demands: dict[Name, DemandSection] = Field(min_length=1, max_length=100)
    """By name. All flow at once."""
    racks: dict[str, RackSection] = Field(default_factory=dict)
    """By group of endpoints. A fabric knows its own; elsewhere an endpoint counts as one GPU."""
    collisions: CollisionsSection | None = None
    """Seeded trials of how whole queue pairs collide on links: hashed, pinned or sprayed."""


def with_racks(intent: Intent, design: Design) -> Intent:
    """Add the servers behind each endpoint, from the design's NICs."""
    by_endpoint: dict[str, list[Nic]] = defaultdict(list)
    for nic in design.nics:
        by_endpoint[tenant_endpoint(nic.tenant, nic.node)].append(nic)
    racks = {}
    for name, nics in by_endpoint.items():
        servers = len({nic.server for nic in nics})
        racks[name] = Rack(servers, len(nics) // servers, nics[0].index, nics[0].speed, nics[0].use)
    return replace(intent, traffic=Traffic(racks=racks))


def with_traffic(intent: Intent, file: "LabFile", folder: Folder, place: Place) -> Intent:
    """Add the file's traffic and load limits. Racks that `intent` already has are kept only if there is traffic."""
    section = file.traffic
    if section is None:
        read_limits(file.load, replace(intent, traffic=Traffic()), place / "load")
        return replace(intent, traffic=Traffic())
    # Until the lab runs, any node may turn out to be an endpoint.
    possible = [Endpoint(node, node, ()) for node in intent.fabric.nodes]
    endpoints = possible if intent.endpoints is None else intent.endpoints
    groups, racks = Groups(intent, endpoints), dict(intent.traffic.racks)
    for name, rack in section.racks.items():
        with place.below("traffic", "racks", name).blamed():
            for endpoint in groups.members([name]):
                racks[endpoint] = replace(racks.get(endpoint, Rack()), **given(rack))
    groups = Groups(replace(intent, traffic=Traffic(racks=racks)), endpoints)
    demands = tuple(
        _demand(name, each, groups, folder, place.below("traffic", "demands", name))
        for name, each in section.demands.items()
    )
    hashing = Hashing(**dict(section.collisions)) if section.collisions else None
    intent = replace(intent, traffic=Traffic(demands, racks, hashing))
    return replace(intent, load=read_limits(file.load, intent, place / "load"))


def read_limits(section: LoadSection, intent: Intent, place: Place) -> LoadLimits:
    limits = LoadLimits(**dict(section))
    if limits != LoadLimits() and not intent.traffic.demands:
        raise place.error("there is no traffic to limit; declare some under `traffic`")
    return limits


def written_traffic(name: str, traffic: Traffic, written: dict[str, Any]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The `traffic` section to write, with every rack spelt out, and the matrix files that it refers to."""
    if not traffic.demands:
        return {}, {}
    demands, files = dict(written["demands"]), {}
    for demand in traffic.demands:
        if demand.cells:
            path = f"{name}.{demand.name}.csv"
            demands[demand.name], files[path] = {"matrix": path}, matrix_text(demand.cells).encode()
    racks = {
        endpoint: RackSection.model_construct(**vars(rack)).model_dump(mode="json", exclude_defaults=True)
        for endpoint, rack in traffic.racks.items()
    }
    return written | {"demands": demands, "racks": racks}, files


def _demand(name: str, section: DemandSection, groups: Groups, folder: Folder, place: Place) -> Demand:
    demand = Demand(name, section.pattern, section.sources, section.destinations, section.rate, section.total)
    if section.matrix is not None:
        with (place / "matrix").blamed():
            demand = replace(demand, cells=read_matrix(folder.read(section.matrix), groups.by_name))
    with place.blamed():
        senders(demand, groups)
    return demand
