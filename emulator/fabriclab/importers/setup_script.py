"""Reading a script that sets a lab's nodes up with `docker exec`, and noticing one that nobody named."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..analysis.shell import changes_network, numbered_lines
from ..inputs.folders import DiskFolder, read_path
from ..model.errors import InputError, Location
from ..model.recording import Problem
from ..model.topology import NodeFile, Setup, Topology
from .frr_files import cleaned

MAX_FILES = 2000
MAX_BYTES = 32 * 2**20

_MOST_SEARCHED = 200
_LONGEST_SCRIPT = 2**18
_SCRIPT_FOLDERS = ("", "scripts", "bin")
# What git, Python, containerlab and fabriclab leave in a folder is no part of the lab.
_MARKS_OF_OUTPUT = {".fabriclab-files.json", "pyvenv.cfg", "topology-data.json"}
_DOCKER = re.compile(r"^[^#]*?\bdocker (?:cp \S+ \S+:|exec (?:-\S+ )*\S+ (?P<command>.+))")


def with_setup(topology: Topology, notes: Iterable[Problem], root: Path, path: Path) -> Topology:
    """The topology with its script. `root` is the lab's folder, which the script gets a copy of."""
    folder = DiskFolder(root)
    name = os.path.relpath(path, root)
    script, name = (read_path(path), path.name) if name.startswith("../") else (folder.read(name), name)
    script = replace(cleaned(script), executable=True)
    files: dict[str, NodeFile] = {}
    size = 0
    for each in _files_below(root):
        with suppress(InputError):  # The script meets a missing file, and says so.
            files[each] = folder.read(each)
            size += len(files[each].content)
        if len(files) > MAX_FILES or size > MAX_BYTES:
            limit = f"{MAX_FILES:,} files or {MAX_BYTES >> 20} MiB"
            raise InputError(
                f"a set-up script gets a copy of the lab's folder, and {root} is over the limit of {limit}; "
                "give the lab a folder of its own"
            )
    skipped = tuple(note.node for note in notes if note.kind == "skipped")
    return replace(topology, setup=Setup(name, files | {name: script}, skipped))


def _files_below(root: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(root):
        if Path(parent) != root and _MARKS_OF_OUTPUT.intersection(names):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (os.path.relpath(Path(parent, name), root) for name in sorted(names))


def scripts_beside(root: Path, topology: Topology) -> Iterator[Problem]:
    """A note for each script in the lab's folder that changes containers, and may mean those of this lab."""
    names = {*topology.nodes, topology.name}
    for path in islice(_candidates(root), _MOST_SEARCHED):
        with suppress(OSError), path.open(errors="replace") as stream:
            text = stream.read(_LONGEST_SCRIPT)
            is_script = "docker" in text and (path.suffix or text.startswith("#!"))
            if is_script and (line := _first_change(text)) and ("$" in text or any(name in text for name in names)):
                name = os.path.normpath(path)
                yield Problem("unused-setup", "", "", name, Location(name, line))


def _candidates(root: Path) -> Iterator[Path]:
    for name in _SCRIPT_FOLDERS:
        with suppress(OSError):
            named = (path for path in sorted((root / name).iterdir()) if path.suffix in ("", ".sh", ".bash"))
            yield from filter(Path.is_file, named)


def _first_change(script: str) -> int | None:
    for number, line in numbered_lines(script):
        if (found := _DOCKER.match(line[:1000])) and not line.startswith(("echo", "printf")):
            command = found["command"]
            if command is None or changes_network(command):
                return number
    return None
