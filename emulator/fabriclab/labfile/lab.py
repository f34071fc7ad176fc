"""The top level of a lab file: its schema, parsing it, and assembling a `LabSpec` from its sections."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from ipaddress import ip_interface
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..common.schema import Duration, KeyProblem, Name, Prefix, Section
from ..importers.containerlab.reader import read_topology
from ..inputs.document import LocatedDict, Place, apply_overrides, located_dict, read_yaml
from ..inputs.folders import DiskFolder, Folder, text_of
from ..inputs.validation import given, validate
from ..model.errors import Location
from ..model.expectation import Budget
from ..model.fabric import TEST_SERVER, NodeKind
from ..model.lab import LabSpec
from ..model.recording import Problem
from ..model.topology import NodeFile, Topology
from .expectations import BudgetSection, ExpectationSection, read_expectations
from .injectors import InjectorSection, first_announcements, new_injectors, with_injectors
from .intent import (
    AggregateSection,
    CoverageSection,
    EndpointSection,
    HardwareBudgetSection,
    LinkSection,
    NodeSection,
    ProbesSection,
    ReductionSection,
    UcmpSection,
    WaiverSection,
    declared_ucmp,
    topology_intent,
    with_shared_sections,
)
from .isolation import IsolatedEntry
from .lossless import LosslessSection, with_lossless
from .reduction import refuse_if_reduced
from .scenarios import FaultSection, ScenarioContext, ScenarioSection, read_scenarios, read_start
from .stored_qos import with_stored_qos
from .traffic import LoadSection, TrafficSection, with_traffic

VERSION = 1
_WORKED_OUT_BY_A_FABRIC = ("nodes", "links", "ucmp", "endpoints", "aggregates", "detours", "reserved", "reduction")

Nodes = Annotated[tuple[str, ...], Field(min_length=1)]

_INLINE_TOPOLOGY = re.compile(r"""(?:^|[{,]) *["']?topology["']? *:[ \t]*(?:#.*)?(?:$|\{)""", re.MULTILINE)


def _host_address(text: str) -> str:
    try:
        address = ip_interface(text)
    except ValueError:
        address = None
    if not address or "/" not in text or "%" in text:
        raise ValueError(f"{text!r} is not an address with the length of its subnet, such as 10.1.0.5/24")
    return str(address)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


HostAddress = Annotated[str, AfterValidator(_host_address)]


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
    setup: str | None = None
    """The path of a script that sets the topology's nodes up with `docker exec`. It runs inside the lab's sandbox."""
    qos: str | None = None
    """The path of the file in which `generate` stored the QoS settings of a topology's switches."""
    configs: str | None = None
    """The folder of your switches' own files, in place of a fabric or a topology. It may end in a pattern: `*.yaml`."""
    cabling: str | None = None
    """The file that lists the cables between the switches of `configs`."""
    servers: dict[str, Annotated[tuple[HostAddress, ...], BeforeValidator(_as_list)]] = Field(default_factory=dict)
    """The addresses of servers that have no config, by SERVER, SERVER:PORT or SWITCH:PORT."""
    nodes: dict[str, NodeSection] = Field(default_factory=dict)
    """By name. * and ? match parts of names, and later entries override earlier ones."""
    links: dict[str, LinkSection] = Field(default_factory=dict)
    """By their ends, as `A[:IF] B[:IF]`. * and ? match parts of names, and later entries override earlier ones."""
    ucmp: UcmpSection | None = None
    endpoints: dict[Name, EndpointSection] | None = None
    """Every pair must reach each other. Unless set: the hosts, or else the routers that originate prefixes."""
    isolated: tuple[IsolatedEntry, ...] = ()
    """Lists of endpoints or tenants, none of which may reach another of its list. `{tenants: all}` has every tenant."""
    aggregates: tuple[AggregateSection, ...] = ()
    domains: dict[Name, Nodes] = Field(default_factory=dict)
    """The nodes of each failure domain."""
    detours: tuple[Nodes, ...] = ()
    """Groups of nodes within which a backup path may go down and up again, once."""
    reserved: tuple[Prefix, ...] = ()
    """Prefixes that the routing policy keeps for itself. They need no endpoint, and an injector does not own them."""
    reduction: ReductionSection | None = None
    """What the topology leaves out of the design that it was generated from."""
    hardware: dict[Name, HardwareBudgetSection] = Field(default_factory=dict)
    """Table sizes, by role."""
    injectors: dict[Name, InjectorSection] = Field(default_factory=dict)
    probes: ProbesSection | None = None
    traffic: TrafficSection | None = None
    """What the fabric must carry."""
    load: LoadSection = Field(default_factory=LoadSection)
    """Limits on how it is carried, at the baseline and on every step."""
    lossless: LosslessSection | None = None
    """What RoCE needs of the fabric. `{}` means DSCP 26 in priority 3 on every link."""
    coverage: CoverageSection | None = None
    """How much of the routing policy a run of all scenarios must exercise."""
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
        forms = [key for key in ("fabric", "topology", "configs") if getattr(self, key) is not None]
        if not forms:
            own = "`topology` or `configs`, the path of your own"
            raise ValueError(f"a lab needs either `fabric`, to generate one, or {own}")
        if len(forms) > 1:
            raise KeyProblem(f"a lab has either `{forms[0]}` or `{forms[1]}`, not both", forms[1])
        for key in ("cabling", "servers"):
            if self.configs is None and getattr(self, key):
                raise KeyProblem(f"{key} goes with `configs`, the folder of your switches' files", key)
        if self.setup is not None and self.topology is None:
            raise KeyProblem("setup goes with `topology`, whose containers the script names", "setup")
        if self.qos is not None and self.topology is None:
            raise KeyProblem("qos goes with `topology`; give your own settings under `lossless`", "qos")
        if self.fabric is None and self.policy:
            raise KeyProblem("policy goes with `fabric`; the routers of a topology have their own configs", "policy")
        if self.fabric is None and self.real:
            raise KeyProblem("real goes with `fabric`; every node of a topology runs", "real")
        for key in _WORKED_OUT_BY_A_FABRIC:
            if self.fabric is not None and getattr(self, key):
                raise KeyProblem(f"{key} goes with `topology`; a fabric works this out for itself", key)
        return self


@dataclass(frozen=True)
class ParsedLabFile:
    file: LabFile
    place: Place


def is_topology(file: NodeFile) -> bool:
    """Whether a file is a containerlab topology. This reads the text, as a template may not be valid YAML."""
    text = text_of(file)
    if re.search(r"^(version|fabric) *:", text, re.MULTILINE):
        return False
    return ".clab." in Path(file.source).name or bool(_INLINE_TOPOLOGY.search(text))


def parse_lab_file(file: NodeFile, overrides: Sequence[str] = ()) -> ParsedLabFile:
    document = read_yaml(text_of(file), file.source)
    if not isinstance(document.value, LocatedDict):
        raise document.error("this is not a lab file or a containerlab topology; `fabriclab init` writes a lab file")
    return _validated(apply_overrides(document, overrides))


def implied_lab_file(name: str, topology: Path, overrides: Sequence[str]) -> ParsedLabFile:
    """The lab file that a topology has when it is used by itself."""
    location = Location(str(topology))
    top = located_dict({"version": VERSION, "name": name, "topology": topology.name}, location)
    return _validated(apply_overrides(Place(top, location), overrides))


def _validated(document: Place) -> ParsedLabFile:
    version = document / "version"
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", str(version.value)) and float(version.value) > VERSION:
        raise version.error(
            f"this file is of version {version.value}, and this fabriclab reads version {VERSION}; upgrade fabriclab"
        )
    if "version" not in document.value and not any(key.lower().startswith("ver") for key in document.value):
        raise document.error(f"the key 'version' is missing; start the file with `version: {VERSION}`")
    return ParsedLabFile(validate(LabFile, document), document)


def lab_at_path(source: ParsedLabFile, path: str, folder: Folder, to_run: bool = True) -> LabSpec:
    """Assemble the lab of a file whose `topology` is `path`."""
    with (source.place / "topology").blamed():
        file = folder.read(path)
    topology, notes = read_topology(file, folder.beside(path), to_run, has_setup=source.file.setup is not None)
    if source.file.qos is not None:
        with (source.place / "qos").blamed():
            topology = with_stored_qos(topology, folder.read(source.file.qos))
    return lab_with_topology(source, topology, notes, folder)


def lab_of_switches(source: ParsedLabFile, root: Path, to_run: bool = True) -> LabSpec:
    """Assemble the lab of a file that has `configs`. `root` is its folder."""
    from ..importers.switch_configs.topology import SwitchConfigs

    file, place = source.file, source.place
    with (place / "configs").blamed():
        switches = SwitchConfigs(root / os.path.expanduser(str(file.configs)))  # noqa: PTH111  Path raises on ~nobody
    with (place / "cabling" if file.cabling else place / "configs").blamed():
        cables = switches.cables(DiskFolder(root).read(file.cabling) if file.cabling else None)
    with place.blamed():
        topology, notes = switches.topology(file.name, cables, file.servers, to_run)
    hosts = [
        name
        for name, node in topology.nodes.items()
        if node.kind is NodeKind.HOST and not any(line.origin for line in node.exec)
    ]
    roles = dict.fromkeys(hosts if to_run else (), NodeSection(role=TEST_SERVER))
    source = replace(source, file=file.model_copy(update={"nodes": roles | file.nodes}))
    return lab_with_topology(source, topology, notes, DiskFolder(root))


def lab_with_topology(source: ParsedLabFile, plain: Topology, notes: tuple[Problem, ...], folder: Folder) -> LabSpec:
    file, place = source.file, source.place
    scale = declared_ucmp(file).scale
    routers = [name for name, spec in plain.nodes.items() if spec.kind is NodeKind.ROUTER]
    injectors = new_injectors(file, plain.nodes, routers, place)
    topology = with_injectors(plain, injectors, scale, place)
    intent = replace(
        topology_intent(file, topology, place), announcements=first_announcements(file, topology, scale, place)
    )
    return replace(assemble_lab(source, ScenarioContext(topology, intent, folder)), notes=notes)


def assemble_lab(source: ParsedLabFile, context: ScenarioContext) -> LabSpec:
    """Assemble the lab, adding the sections that both `fabric` and `topology` labs have."""
    file, place = source.file, source.place
    refuse_if_reduced(file, context.intent, place)
    intent = with_traffic(
        with_shared_sections(context.intent, context.topology, file, place), file, context.folder, place
    )
    intent = with_lossless(intent, context.topology, file.lossless, place / "lossless")
    return LabSpec(
        file.name,
        context.topology,
        intent,
        initial=read_start(file.start, intent, place / "start"),
        expectations=read_expectations(file.expect, intent, place / "expect"),
        scenarios=read_scenarios(file, replace(context, intent=intent), place / "scenarios"),
        deadline_s=file.deadline_ms / 1000,
        description=file.description,
        budget=Budget(**given(file.budget)),
    )
