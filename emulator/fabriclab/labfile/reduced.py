"""A lab file's `real`, and what else in the file decides how its fabric is reduced."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..model.design import Design
from ..model.fabric import Port
from ..model.lab import Lab
from ..model.scenario import Apply
from ..model.topology import FRR_CONF
from ..render.policy import Policy
from ..render.reduction.reduced import Reduced, reduce
from .document import Place
from .names import known, matching_nodes
from .sections.lab import LabFile
from .source import Source
from .unshown import REGROUPED, refuse_renamed_group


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


def refuse_lost_interfaces(lab: Lab, design: Design, source: Source) -> None:
    """FRR accepts settings for an interface that does not exist, and they would do nothing."""
    configs = [
        (name, node.files[FRR_CONF], "policy") for name, node in lab.topology.nodes.items() if name in design.routers
    ]
    for action in (step.action for scenario in lab.scenarios for step in scenario.steps):
        if isinstance(action, Apply):
            configs += ((name, config, "scenarios") for name, config in action.configs.items())
    for name, config, key in configs:
        for word in re.findall(rb"\beth[0-9]+\b", config.content):
            if (port := Port(name, word.decode())) in design.fabric.link_at and port not in lab.intent.fabric.link_at:
                raise (source.place / key).error(
                    f"a config names {port}, which the reduced lab has merged into a bundle; {REGROUPED}"
                )


def refuse_renamed_groups(policy: Policy, folder: Path, place: Place) -> None:
    texts = [(text, place / "add" / name) for name, text in policy.add.items()]
    templates = sorted((folder / policy.templates).rglob("[!.]*.j2")) if policy.templates else []
    texts += ((path.read_text("utf-8", "replace"), place / "templates") for path in templates)
    for text, where in texts:
        with where.blamed():
            refuse_renamed_group(text)
