"""From a lab file's sections to an `Intent`."""

from dataclasses import replace
from ipaddress import ip_network
from typing import Any

from ..common.schema import Section
from ..model.fabric import Fabric, Node, NodeKind
from ..model.intent import Aggregate, Endpoint, HardwareBudget, Intent, Reduction, Ucmp, Waiver, by_role
from ..model.packets import Probing
from ..model.topology import Topology
from .document import Place
from .names import endpoint_names, known, known_router, matching_links, matching_nodes
from .sections.intent import AggregateSection, ProbesSection
from .sections.lab import LabFile
from .sections.reduction import ReductionSection


def given(section: Section, **resolved: Any) -> dict[str, Any]:
    """The fields that the file sets, and those that the caller has worked out."""
    return {name: value for name, value in section if name in section.model_fields_set} | resolved


def topology_intent(file: LabFile, topology: Topology, place: Place) -> Intent:
    """What a lab file says about a topology, and a generated fabric works out for itself."""
    fabric = _described_fabric(file, topology, place)
    endpoints = None
    if file.endpoints is not None:
        endpoints = tuple(Endpoint(name, **given(section)) for name, section in file.endpoints.items())
        for endpoint in endpoints:
            known("node", endpoint.node, fabric.nodes, place / "endpoints" / endpoint.name / "node")
    return Intent(
        fabric,
        endpoints,
        aggregates=tuple(_aggregate(each, fabric, place / "aggregates" / n) for n, each in enumerate(file.aggregates)),
        ucmp=declared_ucmp(file),
        detours=tuple(matching_nodes(group, fabric, place / "detours" / n) for n, group in enumerate(file.detours)),
        reduction=_reduction(file.reduction, fabric, place / "reduction") if file.reduction else None,
    )


def _reduction(section: ReductionSection, fabric: Fabric, place: Place) -> Reduction:
    speakers = [name for name, node in fabric.nodes.items() if node.kind is NodeKind.INJECTOR]
    for name in section.stand_ins:
        known("ExaBGP node", name, speakers, place / "stand_ins" / name)
    return Reduction(by_role(node for node in fabric.nodes.values() if node.kind is NodeKind.ROUTER), **dict(section))


def declared_ucmp(file: LabFile) -> Ucmp:
    has_speeds = any(section.speed for section in file.links.values())
    default = Ucmp("link-speed" if has_speeds else "received")
    return Ucmp(file.ucmp.rule or default.rule, file.ucmp.scale) if file.ucmp else default


def with_additions(intent: Intent, file: LabFile, place: Place) -> Intent:
    """Adds the sections that both forms of lab file have."""
    fabric = intent.fabric
    endpoints = endpoint_names(intent)
    for index, pair in enumerate(file.isolated):
        for name in pair:
            known("endpoint", name, endpoints, place / "isolated" / index)
    for role in file.hardware:
        known(
            "role", role, sorted({node.role for node in fabric.nodes.values() if node.role}), place / "hardware" / role
        )
    domains = {name: matching_nodes(nodes, fabric, place / "domains" / name) for name, nodes in file.domains.items()}
    hardware = {budget.role: budget for budget in intent.hardware}
    hardware |= {role: HardwareBudget(role, **given(section)) for role, section in file.hardware.items()}
    waivers = tuple(
        Waiver(**given(each, nodes=matching_nodes(each.nodes, fabric, place / "waivers" / index / "nodes")))
        for index, each in enumerate(file.waivers)
    )
    return replace(
        intent,
        isolated=intent.isolated + file.isolated,
        domains=intent.domains | domains,
        hardware=tuple(hardware.values()),
        waivers=intent.waivers + waivers,
        probing=_probing(file.probes, intent, place / "probes") if file.probes else intent.probing,
    )


def _described_fabric(file: LabFile, topology: Topology, place: Place) -> Fabric:
    bare = Fabric({name: Node(name, spec.kind) for name, spec in topology.nodes.items()}, topology.links)
    nodes = dict(bare.nodes)
    for pattern, node_section in file.nodes.items():
        for name in matching_nodes([pattern], bare, place / "nodes" / pattern):
            nodes[name] = replace(nodes[name], **given(node_section))
    links = {link.a: link for link in bare.links}
    for ends, link_section in file.links.items():
        with (place / "links" / ends).blamed():
            for link in matching_links(ends, bare):
                links[link.a] = replace(links[link.a], **given(link_section))
    return Fabric(nodes, tuple(links.values()))


def _aggregate(section: AggregateSection, fabric: Fabric, place: Place) -> Aggregate:
    known_router(section.node, fabric, place / "node")
    whole: Any = ip_network(section.prefix)
    for index, contributor in enumerate(section.contributors):
        part = ip_network(contributor)
        if part.version != whole.version or not part.subnet_of(whole):
            raise (place / "contributors" / index).error(f"{contributor} is not within {section.prefix}")
    return Aggregate(**given(section, towards=matching_nodes(section.towards, fabric, place / "towards")))


def _probing(section: ProbesSection, intent: Intent, place: Place) -> Probing:
    names = [*intent.fabric.nodes, *endpoint_names(intent)]
    watch = tuple(
        (
            known("node or endpoint", pair.source, names, place / "watch" / index / "from"),
            known("node or endpoint", pair.destination, names, place / "watch" / index / "to"),
        )
        for index, pair in enumerate(section.watch)
    )
    return replace(intent.probing, **given(section, watch=watch))
