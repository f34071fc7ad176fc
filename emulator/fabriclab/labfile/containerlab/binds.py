"""A node's binds, read as copies."""

import posixpath
from itertools import islice

from ...model.errors import InputError
from ...model.recording import Problem
from ...model.topology import EXABGP_CONF, NodeFile
from ..folders import Folder
from ..frr_files import FRR_FOLDER, cleaned
from .inheritance import InheritedNode, Setting

MAX_FOLDER_FILES = 1000
MAX_FOLDER_BYTES = 16 * 2**20

_KERNEL_FOLDERS = ("/dev", "/proc", "/sys", "/lib/modules", "/usr/lib/modules", "/boot")


def read_binds(node: InheritedNode, folder: Folder, notes: list[Problem]) -> dict[str, NodeFile]:
    by_target = {_split(bind)[1]: bind for bind in node.listed("binds")}
    files: dict[str, NodeFile] = {}
    # A bind inside a bound folder covers what the folder has there.
    for target, bind in sorted(by_target.items(), key=lambda item: item[0].count("/")):
        try:
            copies = _copy(node.expand(_split(bind)[0]), target, folder)
        except InputError as error:
            if _within(target, FRR_FOLDER) or _within(EXABGP_CONF, target):
                raise InputError(f"node {node.name}: {error.cause}", bind.place.location) from error
            notes.append(node.note(f"a bind was left out: {error.cause}", bind))
        else:
            files = {path: file for path, file in files.items() if not _within(path, target)} | copies
    return {path: cleaned(file) if _is_routing_file(path) else file for path, file in files.items()}


def _split(bind: Setting) -> tuple[str, str]:
    parts = bind.text.split(":")
    if len(parts) not in (2, 3) or not parts[0] or not parts[1].startswith("/") or "\0" in bind.text:
        raise bind.place.error(f"{bind.text!r} is not a bind; write SOURCE:/ABSOLUTE/TARGET")
    return parts[0], posixpath.normpath("/" + parts[1].lstrip("/"))


def _copy(source: str, target: str, folder: Folder) -> dict[str, NodeFile]:
    if target == "/" or any(_within(path, top) for path in (source, target) for top in _KERNEL_FOLDERS):
        raise InputError(f"{source} belongs to the machine")
    if not folder.is_folder(source):
        return {target: folder.read(source)}
    files, size = {}, 0
    for name in islice(folder.walk(source), MAX_FOLDER_FILES + 1):
        files[f"{target}/{name}"] = file = folder.read(f"{source}/{name}")
        size += len(file.content)
        if len(files) > MAX_FOLDER_FILES or size > MAX_FOLDER_BYTES:
            raise InputError(f"{source} is over the limit of {MAX_FOLDER_FILES} files or {MAX_FOLDER_BYTES >> 20} MiB")
    return files


def _within(path: str, top: str) -> bool:
    return path == top or path.startswith(f"{top}/")


def _is_routing_file(path: str) -> bool:
    return path == EXABGP_CONF or (_within(path, FRR_FOLDER) and path.endswith((".conf", "/daemons")))
