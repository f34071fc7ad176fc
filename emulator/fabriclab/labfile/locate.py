"""Finding the lab that a command's LAB argument names. `exec` uses this, so it imports nothing heavy."""

import os
import re
from pathlib import Path

from ..common.text import suggestion
from ..importers.containerlab.preprocess import substitute
from ..inputs.folders import read_path, text_of
from ..model.errors import InputError
from ..resources import LABS

LAB_FILE_SUFFIX = ".lab.yml"
STARTER_FILE = "lab.yml"


def lab_name(reference: str) -> str:
    """The name that a lab's file gives it. An argument that is not a path is taken for the name itself."""
    if not os.path.isfile(reference) and not _labs_in(Path(reference)):  # noqa: PTH113  Path raises on a long name
        return reference
    from ..inputs.document import read_yaml

    file = read_path(find_lab(reference))
    text = text_of(file)
    line = re.search(r"^name *:[ \t]+[^\s*#>|].*", text, re.MULTILINE)
    name = read_yaml(substitute(line[0] if line else text, os.environ), file.source) / "name"
    if not name.keys or not isinstance(name.value, str | int):
        raise name.error("this file gives the lab no name")
    return str(name.value)


def bundled_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(LABS.glob("*.yml"))}


def find_lab(reference: str) -> Path:
    path = Path(reference)
    if found := _labs_in(path):
        if len(found) > 1:
            raise InputError(f"{reference} holds several labs; name one of {', '.join(map(str, found))}")
        return found[0]
    is_folder = os.path.isdir(path)  # noqa: PTH112
    if os.path.lexists(path) and not is_folder:
        return path
    bundled = bundled_paths()
    if reference in bundled:
        return bundled[reference]
    if is_folder:
        raise InputError(
            f"{reference!r} is a folder without a {STARTER_FILE}, a *{LAB_FILE_SUFFIX} or a *.clab.yml; name a file"
        )
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"there is no file {reference}")
    raise InputError(f"{reference!r} is neither a file nor a bundled lab; {suggestion(reference, bundled)}")


def _labs_in(folder: Path) -> list[Path]:
    if not os.path.isdir(folder):  # noqa: PTH112
        return []
    lab_files = [*folder.glob(STARTER_FILE), *folder.glob(f"*{LAB_FILE_SUFFIX}")]
    return sorted(lab_files or [*folder.glob("*.clab.y*ml")] or folder.glob("clab.yml"))
