"""What `fabriclab init` writes: an example lab, or one made from routers' configs and a cabling sheet."""

import os
import re
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from ..common.schema import NAME_PATTERN
from ..common.units import format_speed
from ..importers.switch_configs.topology import topology_from_configs
from ..model.errors import FabriclabError, InputError
from ..model.fabric import Link
from ..render.yaml_writer import yaml_text
from .lab import VERSION
from .locate import STARTER_FILE

_SCENARIO_HINT = """
# Every pair of routers that originate prefixes must reach each other. Add failures to try:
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


def lab_from_configs(name: str, folder: Path, sheet: Path, out: Path) -> tuple[dict[str, bytes], list[str]]:
    """The files to write into `out`, and what the user should know about them."""
    files, links, notes = topology_from_configs(name, folder, sheet, out)
    return files | {STARTER_FILE: _lab_text(name, links)}, notes


def _lab_text(name: str, links: list[Link]) -> bytes:
    sections: dict[str, Any] = {"version": VERSION, "name": name, "topology": f"{name}.clab.yml"}
    if speeds := {str(link): {"speed": format_speed(link.speed)} for link in links if link.speed}:
        # A sheet's speeds do not say that the routers weight their paths by them.
        sections |= {"ucmp": {"rule": "received"}, "links": speeds}
    return (yaml_text(sections) + _SCENARIO_HINT.format(link=links[0])).encode()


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
