"""A lab file's `fabric`, `policy` and `real`, from which a family and the renderer generate the lab."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..common.text import suggestion
from ..inputs.document import Place
from ..inputs.folders import DiskFolder
from ..inputs.validation import known, validate
from ..model.design import Design
from ..model.errors import FabriclabError, InputError, SettingError
from ..model.fabric import Fabric, Link, Node, NodeKind, Port
from ..model.lab import LabSpec
from ..model.topology import FRR_CONF, Topology
from ..render.policy import Policy
from ..render.reduction import Reduced, reduce
from ..topologies.family import installed_families, load_family, naming_family
from ..topologies.size import refuse_oversize
from .injectors import first_announcements, new_injectors
from .intent import matching_nodes
from .lab import LabFile, ParsedLabFile, assemble_lab
from .reduction import refuse_lost_interface, refuse_renamed_group
from .scenarios import ScenarioContext
from .traffic import with_racks

# Keeps the generated files within the limits of the reader that reads them back.
MAX_LINKS_TO_RUN = 16_384
MAX_VRFS_TO_RUN = 4096


def read_design(source: ParsedLabFile, to_run: bool = False) -> tuple[Design, Policy]:
    place = source.place / "fabric"
    known = installed_families()
    kind: Any = place.value.get("kind")
    if kind is None:
        raise place.error(f"the key 'kind' is missing; choose from {', '.join(known)}")
    if str(kind) not in known:
        raise (place / "kind").error(f"{str(kind)[:80]!r} is not a family of fabrics; {suggestion(str(kind), known)}")
    chosen = load_family(known[str(kind)])
    parameters = validate(chosen.parameters, place)
    policy = validate(Policy, _policy_place(source))
    with place.blamed(), naming_family(str(kind)):
        refuse_oversize(size := parameters.size())
        if to_run and source.file.real is None:
            _refuse_too_many_links(size.links, "this fabric has", place)
        design = chosen.build(source.file.name, parameters)
    if not isinstance(design, Design):
        raise FabriclabError(f"the fabric kind {kind!r} built no Design; its function must return `draft.finish()`")
    if design.tenants and source.file.real is not None:
        raise (source.place / "real").error("a stand-in ends no tunnels, so a fabric with `tenants` must run whole")
    if to_run and (vrfs := sum(len(tenant.racks) for tenant in design.tenants)) > MAX_VRFS_TO_RUN:
        raise (place / "tenants").error(
            f"the routers would have {vrfs:,} VRFs between them, and at most {MAX_VRFS_TO_RUN:,} can run; "
            "`fabriclab plan` sizes it"
        )
    return design, policy


def design_with_domains(source: ParsedLabFile) -> Design:
    """The design, with the file's failure domains added to the family's. Injectors are left out of them."""
    design, place = read_design(source)[0], source.place / "domains"
    routers = design.fabric.nodes
    everyone = Fabric({name: Node(name, NodeKind.INJECTOR) for name in source.file.injectors} | dict(routers), ())
    own = {
        name: tuple(node for node in matching_nodes(patterns, everyone, place / name) if node in routers)
        for name, patterns in source.file.domains.items()
    }
    return replace(design, domains=design.domains | own)


def with_injector_nodes(design: Design, source: ParsedLabFile) -> Fabric:
    """The design's fabric with the file's injectors, each on the next free ports."""
    nodes, links = dict(design.fabric.nodes), list(design.fabric.links)
    added: Counter[str] = Counter()
    for injector in new_injectors(source.file, design.fabric.nodes, design.routers, source.place):
        nodes[injector.name] = Node(injector.name, NodeKind.INJECTOR)
        for number, router in enumerate(injector.attach, start=1):
            added[router] += 1
            port = Port(router, f"eth{len(design.fabric.ports_of[router]) + added[router]}")
            links.append(Link(port, Port(injector.name, f"eth{number}")))
    return Fabric(nodes, tuple(links))


def generated_lab(source: ParsedLabFile, folder: Path, to_run: bool = False) -> LabSpec:
    design, policy = read_design(source, to_run)
    from ..render.build import build  # Neither a plan nor a refusal needs Jinja.

    reduced = _read_reduced(source, design, policy)
    running = reduced.fabric if reduced else design.fabric
    if to_run and reduced:
        _refuse_too_many_links(len(running.links), "this leaves", source.place / "real")
    injectors = new_injectors(source.file, design.fabric.nodes | running.nodes, design.routers, source.place)
    try:
        topology, intent = build(design, policy, injectors, folder, reduced)
    except InputError as error:
        about_policy = isinstance(error, SettingError) or not injectors
        with (_policy_place(source) if about_policy else source.place / "injectors").blamed():
            raise
    first_announcements(source.file, topology, intent.ucmp.scale, source.place)
    context = ScenarioContext(topology, with_racks(intent, design), DiskFolder(folder))
    if not reduced:
        return assemble_lab(source, context)
    _refuse_policy_if_reduced(policy, folder, topology, intent.fabric, _policy_place(source))
    # The reduction has already taken in the file's own domains.
    return assemble_lab(replace(source, file=source.file.model_copy(update={"domains": {}})), context)


def _refuse_too_many_links(links: int, subject: str, place: Place) -> None:
    if links > MAX_LINKS_TO_RUN:
        raise place.error(
            f"{subject} {links:,} links, and at most {MAX_LINKS_TO_RUN:,} can run; "
            "`fabriclab plan` sizes it, and with a few leaves under `real` ExaBGP stands in for the others"
        )


def _policy_place(source: ParsedLabFile) -> Place:
    if source.file.policy:
        return source.place / "policy"
    return Place({}, (source.place / "fabric").location, ("policy",))


def _read_reduced(source: ParsedLabFile, design: Design, policy: Policy) -> Reduced | None:
    """Reduce the design to the `real` nodes. Patterns match against the whole design, so none quietly matches less."""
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


def _refuse_policy_if_reduced(policy: Policy, folder: Path, topology: Topology, fabric: Fabric, place: Place) -> None:
    """Refuse policy text that would do nothing in the reduced lab. `topology` and `fabric` are the reduced ones."""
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
