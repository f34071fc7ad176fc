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
from .validation import validate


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


def generated_lab(source: Source, folder: Path) -> Lab:
    design, policy = read_design(source)
    injectors = new_injectors(source.file, design.fabric.nodes, design.routers, source.place)
    try:
        topology, intent = build(design, policy, injectors, folder)
    except InputError as error:
        about_policy = isinstance(error, SettingError) or not injectors
        with (_policy_place(source) if about_policy else source.place / "injectors").blamed():
            raise
    first_announcements(source.file, topology, intent.ucmp.scale, source.place)
    return finished_lab(source, Stage(topology, intent, DiskFolder(folder)))


def _policy_place(source: Source) -> Place:
    if source.file.policy:
        return source.place / "policy"
    return Place(Mapping(), (source.place / "fabric").location, ("policy",))
