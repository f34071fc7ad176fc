"""A lab file's `real`, and what else in the file decides how its fabric is reduced."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..model.design import Design
from ..model.fabric import Fabric, Port
from ..model.topology import FRR_CONF, Topology
from ..render.policy import Policy
from ..render.reduction import Reduced, reduce
from .document import Place
from .names import known, matching_nodes
from .sections.lab import LabFile
from .source import Source
from .unshown import refuse_lost_interface, refuse_renamed_group


def read_reduced(source: Source, design: Design, policy: Policy) -> Reduced | None:
    """Patterns are matched against the whole design, so that none of them quietly means less."""
    file, place, fabric = source.file, source.place, design.fabric
    if file.real is None:
        return None
    own = {name: matching_nodes(nodes, fabric, place / "domains" / name) for name, nodes in file.domains.items()}
    domains = design.domains | own
    chosen: set[str] = set()
    for index, name in enumerate(file.real):
        if not re.search(r"[*?]", name):
            known("node or domain", name, [*domains, *fabric.nodes], place / "real" / index)
        chosen.update(domains.get(name) or matching_nodes([name], fabric, place / "real" / index))
    with (place / "real").blamed():
        reduced = reduce(design, policy, chosen, set(_named_ports(file)), domains)
    absent = reduced.reduction.stand_in_for
    for injector, section in file.injectors.items():
        for name in filter(absent.__contains__, section.attach):
            where = place.below("injectors", injector, "attach")
            raise where.error(f"{name} is stood in for by {absent[name]}; name it under `real`")
    return reduced


def _named_ports(file: LabFile) -> Iterator[Port]:
    steps = [step for scenario in file.scenarios.values() for step in scenario.steps]
    faults = (text for each in (*file.start, *steps) for text in (each.fail, each.drain, each.swap_with))
    for target in filter(None, (*faults, *(step.restore for step in steps))):
        yield from (Port(*end.split(":", 1)) for end in target.split() if ":" in end)


def refuse_unshown_policy(policy: Policy, folder: Path, topology: Topology, fabric: Fabric, place: Place) -> None:
    """`topology` and `fabric` are the reduced lab's."""
    texts = [(text, place / "add" / name) for name, text in policy.add.items()]
    templates = sorted((folder / policy.templates).rglob("[!.]*.j2")) if policy.templates else []
    texts += ((path.read_text("utf-8", "replace"), place / "templates") for path in templates)
    for text, where in texts:
        with where.blamed():
            refuse_renamed_group(text)
    with place.blamed():
        for name, node in topology.nodes.items():
            if FRR_CONF in node.files:
                refuse_lost_interface(name, node.files[FRR_CONF].content, fabric)
