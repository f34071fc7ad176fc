"""Writing a new lab's files, and never over anything."""

import os
import re
from importlib.resources import files as package_files
from pathlib import Path

from ...common.schema import NAME_PATTERN
from ...model.errors import FabriclabError, InputError
from ...render.yaml_writer import yaml_text
from ..name import STARTER_FILE


def checked_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name) or len(name) > 60:
        raise InputError(f"{name!r} cannot name a lab; use at most 60 letters, digits, '-', '_' and '.'")
    return name


def example_lab(name: str) -> dict[str, bytes]:
    text = package_files(__package__).joinpath("example.yml").read_text(encoding="utf-8")
    return {STARTER_FILE: text.replace("name: starter\n", yaml_text({"name": name})).encode()}


def write_new(files: dict[str, bytes], folder: Path) -> None:
    """All of the files, or none."""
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
