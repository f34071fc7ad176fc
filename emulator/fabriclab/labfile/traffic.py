"""Between a lab file's `traffic` and `load`, and the model."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from ..analysis.load.demands import Groups, senders
from ..model.design import Design, Nic
from ..model.intent import Endpoint, Intent
from ..model.load import Demand, Hashing, LoadLimits, Rack, Traffic
from .document import Place
from .folders import Folder
from .intent_reader import given
from .sections.lab import LabFile
from .sections.traffic import DemandSection, LoadSection, RackSection
from .sheets.matrix import matrix_text, read_matrix


def with_racks(intent: Intent, design: Design) -> Intent:
    """A design names each endpoint after its node."""
    by_node: dict[str, list[Nic]] = defaultdict(list)
    for nic in design.nics:
        by_node[nic.node].append(nic)
    racks = {}
    for node, nics in by_node.items():
        servers = len({nic.server for nic in nics})
        racks[node] = Rack(servers, len(nics) // servers, nics[0].index, nics[0].speed, nics[0].use)
    return replace(intent, traffic=Traffic(racks=racks))


def with_traffic(intent: Intent, file: LabFile, folder: Folder, place: Place) -> Intent:
    """`intent` may bring a fabric's racks, which matter only if there is traffic."""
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
    """The section as it was written, with every rack spelt out, and the copies of its matrices that it points at."""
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
