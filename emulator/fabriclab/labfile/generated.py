"""A lab file's `fabric` and `policy`, handed to the families and the renderer."""

from pathlib import Path
from typing import Any

from ..model.design import Design
from ..model.errors import InputError, SettingError
from ..model.lab import Lab
from ..model.spelling import suggestion
from ..render.build import build
from ..render.policy import Policy
from ..topologies.registry import families
from .assembly import finished_lab
from .document import Mapping, Place
from .folders import DiskFolder
from .injectors import first_announcements, new_injectors
from .scenarios import Stage
from .source import Source
from .traffic import with_racks
from .validation import validate

# Keeps the generated files within the limits of the reader that reads them back.
MAX_LINKS_TO_RUN = 16_384


def read_design(source: Source) -> tuple[Design, Policy]:
    place = source.place / "fabric"
    known = families()
    kind: Any = place.value.get("kind")
    if kind is None:
        raise place.error(f"the key 'kind' is missing; choose from {', '.join(known)}")
    if str(kind) not in known:
        raise (place / "kind").error(f"{str(kind)[:80]!r} is not a family of fabrics; {suggestion(str(kind), known)}")
    parameters = validate(known[kind].parameters, place)
    policy = validate(Policy, _policy_place(source))
    with place.blamed():
        return known[kind].build(source.file.name, parameters), policy


def generated_lab(source: Source, folder: Path, to_run: bool = False) -> Lab:
    design, policy = read_design(source)
    if to_run and (links := len(design.fabric.links)) > MAX_LINKS_TO_RUN:
        raise (source.place / "fabric").error(
            f"this fabric has {links:,} links, and at most {MAX_LINKS_TO_RUN:,} can run; `fabriclab plan` sizes it"
        )
    injectors = new_injectors(source.file, design.fabric.nodes, design.routers, source.place)
    try:
        topology, intent = build(design, policy, injectors, folder)
    except InputError as error:
        about_policy = isinstance(error, SettingError) or not injectors
        with (_policy_place(source) if about_policy else source.place / "injectors").blamed():
            raise
    first_announcements(source.file, topology, intent.ucmp.scale, source.place)
    return finished_lab(source, Stage(topology, with_racks(intent, design), DiskFolder(folder)))


def _policy_place(source: Source) -> Place:
    if source.file.policy:
        return source.place / "policy"
    return Place(Mapping(), (source.place / "fabric").location, ("policy",))
