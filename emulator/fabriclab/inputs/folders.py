"""Where a lab's files come from: the disk, or the memory that a generated lab was rendered to."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..model.errors import InputError, Location
from ..model.topology import FilePart, NodeFile

MAX_FILE_BYTES = 4 * 2**20


class Folder(Protocol):
    def read(self, path: str) -> NodeFile: ...

    def is_folder(self, path: str) -> bool: ...

    def walk(self, path: str) -> Iterator[str]:
        """The files below a folder, relative to it, in a fixed order."""

    def beside(self, path: str) -> "Folder":
        """The folder that holds a file."""


@dataclass(frozen=True)
class DiskFolder:
    root: Path

    def read(self, path: str) -> NodeFile:
        file = self._locate(path)
        name = os.path.normpath(file)
        try:
            mode = file.stat().st_mode
            if not stat.S_ISREG(mode):
                raise InputError(f"{name} is {'a folder, not a' if stat.S_ISDIR(mode) else 'not an ordinary'} file")
            with file.open("rb") as stream:
                content = stream.read(MAX_FILE_BYTES + 1)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {name}: {getattr(error, 'strerror', error)}") from error
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{name} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
        tracked = _repository_path(file)
        parts = (FilePart(1, name, tracked),) if tracked else ()
        return NodeFile(content, name, executable=bool(mode & stat.S_IXUSR), parts=parts)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self._locate(path))  # noqa: PTH112  Path.is_dir raises on a name that is too long

    def walk(self, path: str) -> Iterator[str]:
        top = self._locate(path)
        for parent, folders, names in os.walk(top):
            folders.sort()
            files = (Path(parent, name) for name in sorted(names))
            yield from (str(file.relative_to(top)) for file in files if not file.is_socket())

    def beside(self, path: str) -> Folder:
        return DiskFolder(self._locate(path).parent)

    def _locate(self, path: str) -> Path:
        return Path.home() / path[2:] if path.startswith("~/") else self.root / path


def _repository_path(file: Path) -> str | None:
    """The path by which a code host knows the file."""
    real = file.resolve()
    top = next((folder for folder in real.parents if os.path.lexists(folder / ".git")), None)
    return real.relative_to(top).as_posix() if top else None


@dataclass(frozen=True)
class MemoryFolder:
    """Generated files. The topology and the lab file are at the top."""

    files: dict[str, bytes]

    def read(self, path: str) -> NodeFile:
        name = os.path.normpath(path)
        if name not in self.files:
            raise InputError(f"{name} was not generated")
        return NodeFile(self.files[name], name)

    def is_folder(self, path: str) -> bool:
        return os.path.normpath(path) not in self.files and any(self.walk(path))

    def walk(self, path: str) -> Iterator[str]:
        top = f"{os.path.normpath(path)}/"
        return iter(sorted(name.removeprefix(top) for name in self.files if name.startswith(top)))

    def beside(self, path: str) -> Folder:
        return self


def text_of(file: NodeFile) -> str:
    try:
        return file.content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = file.content.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text; save the file as UTF-8", Location(file.source, line)) from error


def read_path(path: Path) -> NodeFile:
    return DiskFolder(Path()).read(str(path))
