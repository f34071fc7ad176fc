"""The top of a lab file."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...common.schema import Duration, KeyProblem, Name, Section
from .expectations import BudgetSection, ExpectationSection
from .intent import (
    AggregateSection,
    EndpointSection,
    HardwareSection,
    InjectorSection,
    LinkSection,
    NodeSection,
    ProbesSection,
    UcmpSection,
    WaiverSection,
)
from .reduction import ReductionSection
from .scenarios import FaultSection, ScenarioSection
from .traffic import LoadSection, TrafficSection

VERSION = 1
_WORKED_OUT_BY_A_FABRIC = ("nodes", "links", "ucmp", "endpoints", "aggregates", "detours", "reduction")

Nodes = Annotated[tuple[str, ...], Field(min_length=1)]


class LabFile(Section):
    """A fabriclab lab: what to run, what it is meant to do, and what to try on it."""

    version: Annotated[Literal[1], BeforeValidator(lambda value: VERSION if value == str(VERSION) else value)]
    name: Name
    description: str = ""
    fabric: dict[str, Any] | None = None
    """The family of fabric to generate, and its size."""
    policy: dict[str, Any] = Field(default_factory=dict)
    """The routing policy of a generated fabric."""
    real: Nodes | None = None
    """The leaves and pods of a generated fabric that run. ExaBGP stands in for the others, and bundles collapse."""
    topology: str | None = None
    """The path of a containerlab topology, in place of a fabric."""
    nodes: dict[str, NodeSection] = Field(default_factory=dict)
    """By name. * and ? match parts of names, and later entries override earlier ones."""
    links: dict[str, LinkSection] = Field(default_factory=dict)
    """By their ends, as `A[:IF] B[:IF]`. * and ? match parts of names, and later entries override earlier ones."""
    ucmp: UcmpSection | None = None
    endpoints: dict[Name, EndpointSection] | None = None
    """Every pair must reach each other. Unless set: the hosts, or else the routers that originate prefixes."""
    isolated: tuple[tuple[str, str], ...] = ()
    """Pairs of endpoints that must not reach each other."""
    aggregates: tuple[AggregateSection, ...] = ()
    domains: dict[Name, Nodes] = Field(default_factory=dict)
    """The nodes of each failure domain."""
    detours: tuple[Nodes, ...] = ()
    """Groups of nodes within which a backup path may go down and up again, once."""
    reduction: ReductionSection | None = None
    """What the topology leaves out of the design that it was generated from."""
    hardware: dict[Name, HardwareSection] = Field(default_factory=dict)
    """Table sizes, by role."""
    injectors: dict[Name, InjectorSection] = Field(default_factory=dict)
    probes: ProbesSection | None = None
    traffic: TrafficSection | None = None
    """What the fabric must carry."""
    load: LoadSection = Field(default_factory=LoadSection)
    """Limits on how it is carried, at the baseline and on every step."""
    waivers: tuple[WaiverSection, ...] = ()
    """Failures to show as warnings."""
    deadline_ms: Annotated[Duration, Field(gt=0)] = Field(120_000.0, alias="deadline")
    """How long the start, and each step, may take to settle."""
    budget: BudgetSection = Field(default_factory=BudgetSection)
    """Limits on every step."""
    start: tuple[FaultSection, ...] = ()
    """Faults and drains that are part of the baseline."""
    expect: tuple[ExpectationSection, ...] = ()
    """What must hold at the baseline."""
    scenarios: dict[Name, ScenarioSection] = Field(default_factory=dict)
    """Each starts from the baseline."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.fabric is None and self.topology is None:
            raise ValueError("a lab needs either `fabric`, to generate one, or `topology`, the path of your own")
        if self.fabric is not None and self.topology is not None:
            raise KeyProblem("a lab has either `fabric` or `topology`, not both", "topology")
        if self.topology is not None and self.policy:
            raise KeyProblem("policy goes with `fabric`; the routers of a topology have their own configs", "policy")
        if self.topology is not None and self.real:
            raise KeyProblem("real goes with `fabric`; every node of a topology runs", "real")
        for key in _WORKED_OUT_BY_A_FABRIC:
            if self.fabric is not None and getattr(self, key):
                raise KeyProblem(f"{key} goes with `topology`; a fabric works this out for itself", key)
        return self
