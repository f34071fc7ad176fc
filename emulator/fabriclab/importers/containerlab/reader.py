"""Reading a containerlab topology file into a `Topology`."""

import os
import re
from collections import Counter
from dataclasses import replace

from ...common.schema import NAME_PATTERN
from ...inputs.document import read_yaml
from ...inputs.folders import Folder, text_of
from ...inputs.validation import validate
from ...model.errors import InputError
from ...model.fabric import NodeKind
from ...model.recording import Problem
from ...model.topology import NodeFile, NodeSpec, Topology
from ..frr_files import FRR_FOLDER
from .labels import with_labels
from .links import read_links
from .nodes import FRR_KINDS, SWITCH_KINDS, management_route_notes, node_spec, refuse_vendor_kind
from .preprocess import refuse_template, refuse_too_many_variables, substitute
from .schema import InheritedNode, TopologyFile, inherit

MAX_NODES = 10_000
MAX_SETTINGS = 1_000_000
MAX_BOUND_BYTES = 128 * 2**20


def read_topology(
    file: NodeFile, folder: Folder, to_run: bool = True, *, has_setup: bool = False
) -> tuple[Topology, tuple[Problem, ...]]:
    """The topology, and notes on what was left out. `folder` is the one that holds the file.

    A topology that is only drawn or sized keeps every node: also those without links, and those that could not run.
    With `has_setup`, a script will configure the nodes, so one with FRR's image is a router even without any file.
    """
    text = text_of(file)
    refuse_template(text, file.source)
    refuse_too_many_variables(text, file.source)
    document = read_yaml(substitute(text, os.environ), file.source)
    listed = document.below("topology", "nodes")
    if isinstance(listed.value, dict) and len(listed.value) > MAX_NODES:
        raise listed.error(f"this topology has {len(listed.value):,} nodes, and the limit is {MAX_NODES:,}")
    parsed = validate(TopologyFile, document)
    graph, place = parsed.topology, document / "topology"
    nodes = {name: inherit(name, parsed.name, graph, place) for name in graph.nodes}
    if sum(node.size for node in nodes.values()) > MAX_SETTINGS:
        raise listed.error(f"with what they inherit, the nodes have more than the limit of {MAX_SETTINGS:,} settings")
    wiring = read_links(graph.links, nodes, place / "links")
    link_counts = Counter(port.node for link in wiring.links for port in link.ports)
    notes = list(wiring.notes)
    if not to_run:
        drawn = {
            name: _drawn(node, link_counts[name], folder, notes) for name, node in nodes.items() if node.kind != "host"
        }
        return Topology(parsed.name, drawn, tuple(wiring.links), file.source), tuple(notes)
    specs: dict[str, NodeSpec] = {}
    copied = 0
    translated = {}
    if switches := [node for name, node in nodes.items() if link_counts[name] and node.kind in SWITCH_KINDS]:
        from .switches import switch_specs  # The dialects are many modules, and few topologies need them.

        translated = switch_specs(switches, wiring, folder, notes)
    for name, node in nodes.items():
        if link_counts[name] and name not in translated:
            refuse_vendor_kind(node)
        _refuse_shared_network(node, nodes, link_counts)
        if not link_counts[name]:
            notes.append(Problem("skipped", name, "it has no links in the lab", location=node.place.location))
            continue
        if not re.fullmatch(NAME_PATTERN, name) or len(name) > 63:
            raise node.refusal("needs another name: at most 63 letters, digits, '-', '_' and '.'")
        if name in translated:
            specs[name] = translated[name]
            continue
        spec = node_spec(node, link_counts[name], folder, notes, has_setup=has_setup)
        copied += sum(len(each.content) for each in spec.files.values())
        if copied > MAX_BOUND_BYTES:
            raise node.refusal(f"takes the lab's bound files past the limit of {MAX_BOUND_BYTES >> 20} MiB")
        specs[name] = with_labels(replace(spec, exec=(*wiring.setup[name], *spec.exec)), node, notes)
    wiring.refuse_impossible_ports()
    if not any(spec.kind is NodeKind.ROUTER for spec in specs.values()):
        raise InputError(
            f"no node with a link is an FRR router; bind an frr.conf and a daemons file into {FRR_FOLDER}"
            + ("" if has_setup else ", or name the script that sets the nodes up with --setup"),
            (place / "nodes").location,
        )
    notes += management_route_notes(nodes, [spec for name, spec in specs.items() if name not in translated])
    topology = Topology(parsed.name, specs, tuple(wiring.links), file.source, container_prefix=parsed.container_prefix)
    return topology, tuple(notes)


def _drawn(node: InheritedNode, links: int, folder: Folder, notes: list[Problem]) -> NodeSpec:
    if not links:
        notes.append(Problem("skipped", node.name, "it has no links, so a run leaves it out"))
    if node.kind in SWITCH_KINDS and (node.single("startup_config").text or node.listed("binds")):
        return NodeSpec(node.name, NodeKind.ROUTER)
    try:
        refuse_vendor_kind(node)
        return node_spec(node, links, folder, [])
    except InputError as error:
        if links:
            cause = f"it counts as a router here, but cannot run: {error.cause}"
            notes.append(Problem("not-emulated", node.name, cause, location=error.location))
        return NodeSpec(node.name, NodeKind.ROUTER)


def _refuse_shared_network(node: InheritedNode, nodes: dict[str, InheritedNode], link_counts: Counter[str]) -> None:
    mode, _, owner = node.single("network_mode").text.partition(":")
    routes = node.kind in FRR_KINDS or any(FRR_FOLDER in bind.text for bind in node.listed("binds"))
    if mode == "container" and owner in nodes and (link_counts[node.name] or (routes and link_counts[owner])):
        raise node.refusal(f"shares the network of {owner}, which fabriclab cannot do; make the two one node")
