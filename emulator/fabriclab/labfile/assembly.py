"""Putting a `LabSpec` together from a lab file and its topology."""

from dataclasses import replace

from ..model.expectation import Budget
from ..model.fabric import NodeKind
from ..model.lab import LabSpec
from ..model.recording import Problem
from ..model.topology import Topology
from .containerlab.reader import read_topology
from .expectations import read_expectations
from .faults import read_start
from .folders import Folder
from .injectors import first_announcements, new_injectors, with_injectors
from .intent_reader import declared_ucmp, given, topology_intent, with_additions
from .scenarios import Stage, read_scenarios
from .source import Source
from .traffic import with_traffic
from .unshown import refuse_unshown


def lab_at_path(source: Source, path: str, folder: Folder) -> LabSpec:
    """The lab of a file whose `topology` is `path`."""
    with (source.place / "topology").blamed():
        file = folder.read(path)
    return lab_around(source, *read_topology(file, folder.beside(path)), folder)


def lab_around(source: Source, plain: Topology, notes: tuple[Problem, ...], folder: Folder) -> LabSpec:
    file, place = source.file, source.place
    scale = declared_ucmp(file).scale
    routers = [name for name, spec in plain.nodes.items() if spec.kind is NodeKind.ROUTER]
    injectors = new_injectors(file, plain.nodes, routers, place)
    topology = with_injectors(plain, injectors, scale, place)
    intent = replace(
        topology_intent(file, topology, place), announcements=first_announcements(file, topology, scale, place)
    )
    return replace(finished_lab(source, Stage(topology, intent, folder)), notes=notes)


def finished_lab(source: Source, stage: Stage) -> LabSpec:
    """Adds what both forms of lab file have."""
    file, place = source.file, source.place
    refuse_unshown(file, stage.intent, place)
    intent = with_traffic(with_additions(stage.intent, file, place), file, stage.folder, place)
    return LabSpec(
        file.name,
        stage.topology,
        intent,
        initial=read_start(file.start, intent, place / "start"),
        expectations=read_expectations(file.expect, intent, place / "expect"),
        scenarios=read_scenarios(file, replace(stage, intent=intent), place / "scenarios"),
        deadline_s=file.deadline_ms / 1000,
        description=file.description,
        budget=Budget(**given(file.budget)),
    )
