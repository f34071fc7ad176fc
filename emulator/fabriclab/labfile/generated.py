"""A lab file's `fabric` and `policy`, handed to the families and the renderer."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..common.text import suggestion
from ..model.design import Design
from ..model.errors import InputError, SettingError
from ..model.fabric import Fabric, Node, NodeKind
from ..model.lab import LabSpec
from ..render.policy import Policy
from ..topologies.registry import installed_families, load_family
from ..topologies.size import refuse_oversize
from .assembly import finished_lab
from .document import Place
from .folders import DiskFolder
from .injectors import first_announcements, new_injectors
from .names import matching_nodes
from .reduced import read_reduced, refuse_unshown_policy
from .scenarios import Stage
from .source import Source
from .traffic import with_racks
from .validation import validate

# Keeps the generated files within the limits of the reader that reads them back.
MAX_LINKS_TO_RUN = 16_384


def read_design(source: Source, to_run: bool = False) -> tuple[Design, Policy]:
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
    with place.blamed():
        refuse_oversize(size := parameters.size())
        if to_run and source.file.real is None:
            _refuse_too_many_links(size.links, "this fabric has", place)
        return chosen.build(source.file.name, parameters), policy


def design_with_domains(source: Source) -> Design:
    """The family's failure domains, and the file's own without their injectors."""
    design, place = read_design(source)[0], source.place / "domains"
    routers = design.fabric.nodes
    everyone = Fabric({name: Node(name, NodeKind.INJECTOR) for name in source.file.injectors} | dict(routers), ())
    own = {
        name: tuple(node for node in matching_nodes(patterns, everyone, place / name) if node in routers)
        for name, patterns in source.file.domains.items()
    }
    return replace(design, domains=design.domains | own)


def generated_lab(source: Source, folder: Path, to_run: bool = False) -> LabSpec:
    design, policy = read_design(source, to_run)
    from ..render.build import build  # Neither a plan nor a refusal needs Jinja.

    reduced = read_reduced(source, design, policy)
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
    stage = Stage(topology, with_racks(intent, design), DiskFolder(folder))
    if not reduced:
        return finished_lab(source, stage)
    refuse_unshown_policy(policy, folder, topology, intent.fabric, _policy_place(source))
    # The reduction has already taken in the file's own domains.
    return finished_lab(replace(source, file=source.file.model_copy(update={"domains": {}})), stage)


def _refuse_too_many_links(links: int, subject: str, place: Place) -> None:
    if links > MAX_LINKS_TO_RUN:
        raise place.error(
            f"{subject} {links:,} links, and at most {MAX_LINKS_TO_RUN:,} can run; "
            "`fabriclab plan` sizes it, and with a few leaves under `real` ExaBGP stands in for the others"
        )


def _policy_place(source: Source) -> Place:
    if source.file.policy:
        return source.place / "policy"
    return Place({}, (source.place / "fabric").location, ("policy",))
