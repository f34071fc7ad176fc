"""What `fabriclab init` writes: an example lab, or one made from switches' configs and their cabling."""

import os
import re
from importlib.resources import files as package_files
from pathlib import Path

from ..common.schema import NAME_PATTERN
from ..common.text import listed
from ..importers.switch_configs.files import TwoFormsError
from ..importers.switch_configs.topology import SwitchConfigs
from ..inputs.folders import read_path
from ..model.errors import FabriclabError, InputError
from ..render.yaml_writer import yaml_text
from ..reports.text import import_notes
from .lab import VERSION
from .locate import STARTER_FILE

_SCENARIO_HINT = """
# The subnets and loopbacks that the switches originate must reach each other. Add failures to try:
# scenarios:
#   link-failure:
#     steps:
#       - fail: link {link}
"""


def checked_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name) or len(name) > 60:
        raise InputError(f"{name!r} cannot name a lab; use at most 60 letters, digits, '-', '_' and '.'")
    return name


def example_lab(name: str) -> dict[str, bytes]:
    text = package_files(__package__).joinpath("starter.yml").read_text(encoding="utf-8")
    return {STARTER_FILE: text.replace("name: starter\n", yaml_text({"name": name})).encode()}


def lab_from_configs(name: str, folder: Path, cabling: Path | None, out: Path) -> tuple[dict[str, bytes], list[str]]:
    """The lab file to write into `out`, and what the user should know about it. Files that cannot run are refused."""
    notes, named = [], folder if folder.is_dir() else folder.parent
    try:
        switches = SwitchConfigs(folder)
    except TwoFormsError as error:
        if not error.choices:
            raise
        folder, *others = error.choices
        switches = SwitchConfigs(folder)
        notes.append(f"the switches have several forms, and the lab reads {folder}")
        notes[-1] += f"; for {listed(others)}, change `configs` in the lab file" if others else ""
    if not cabling and (cabling := switches.cabling_beside(named)):
        notes.append(f"the cables are read from {cabling}")
    topology, problems = switches.topology(name, switches.cables(read_path(cabling) if cabling else None), {})
    paths = {key: _relative(path, out) for key, path in (("configs", folder), ("cabling", cabling)) if path}
    text = yaml_text({"version": VERSION, "name": name, **paths}) + _SCENARIO_HINT.format(link=topology.links[0])
    return {STARTER_FILE: text.encode()}, notes + import_notes(problems)


def _relative(path: Path, out: Path) -> str:
    return os.path.relpath(path.parent.resolve() / path.name, out.resolve())


def write_new(files: dict[str, bytes], folder: Path) -> None:
    """Write all of the files or none of them, and never overwrite a file."""
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise InputError(f"{folder / taken[-1]} already exists; move it away, or choose another folder with --out")
    written = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with (folder / name).open("xb") as stream:
                written.append(folder / name)
                stream.write(content)
    except OSError as error:
        for path in written:
            path.unlink()
        raise FabriclabError(f"cannot write to {folder}: {error.strerror}") from error
