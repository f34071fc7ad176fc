"""An unpacked image's files: making them harmless on the machine, and telling their FRR without running it."""

import hashlib
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..node import FRR_PROGRAMS

_MOST_LINKS = 40  # As in the kernel.
_LIBRARIES = ("usr/lib*", "usr/lib/frr", "usr/lib*/frr", "usr/lib/*/frr", "usr/local/lib", "usr/lib*/frr/lib")
_GREETING = re.compile(rb"Hello, this is FRRouting \(version (\d+\.\d+(?:\.\d+)?)")
_SEAL = ".fabriclab-seal"
_ELF_MACHINE = slice(18, 20)


def confine(root: Path) -> None:
    """Leave only folders, plain files without privileges, and links that stay inside `root` wherever it is mounted."""
    links = []
    for path, mode in _opened(root):
        if stat.S_ISLNK(mode):
            links.append(path)
        elif stat.S_ISREG(mode):
            path.chmod(mode & 0o755 | 0o600)
            with suppress(OSError):
                os.removexattr(path, "security.capability")
        else:
            path.unlink()
    # A link that only descends is safe once those that it passes through are.
    risky = (link for link in links if (target := link.readlink()).is_absolute() or ".." in target.parts)
    for link, inside in {link: _resolved(root, link) for link in risky}.items():
        link.unlink()
        if inside:
            link.symlink_to(os.path.relpath(inside, link.parent))


def seal(root: Path) -> None:
    (root / _SEAL).unlink(missing_ok=True)
    (root / _SEAL).write_bytes(_fingerprint(root))


def is_intact(root: Path) -> bool:
    """Whether it has the files that it was sealed with. A cache that CI has restored may lack some."""
    try:
        return (root / _SEAL).read_bytes() == _fingerprint(root)
    except OSError:
        return False


def _fingerprint(root: Path) -> bytes:
    """Of each file's name, size and kind. To read them all would slow each start."""
    files = []
    for parent, folders, names in os.walk(root):
        for name in {*folders, *names} - {_SEAL}:
            found = os.lstat(f"{parent}/{name}")
            if not stat.S_ISDIR(found.st_mode):
                kind = stat.S_IFMT(found.st_mode) | found.st_mode & stat.S_IXUSR
                files.append((parent.removeprefix(str(root)), name, kind, found.st_size))
    return hashlib.sha256(ascii(sorted(files)).encode()).hexdigest().encode()


def remove(folder: Path) -> None:
    """An image may have folders that even their owner cannot enter."""
    if folder.exists():
        for _ in _opened(folder):
            pass
        shutil.rmtree(folder)


def _opened(top: Path) -> Iterator[tuple[Path, int]]:
    """Everything but the folders, with its mode. Each folder gets an ordinary mode, and no link is followed."""
    waiting = [top]
    while waiting:
        path = waiting.pop()
        if stat.S_ISDIR(mode := path.lstat().st_mode):
            path.chmod(0o755)
            waiting += path.iterdir()
        else:
            yield path, mode


def _resolved(root: Path, link: Path) -> Path | None:
    """Where a link leads for a process whose root folder is `root`. None for a loop."""
    at, waiting, followed = link.parent, [link.name], 0
    while waiting:
        part = waiting.pop()
        if part.startswith("/"):
            at = root
        elif part == "..":
            at = at if at == root else at.parent
        elif not (at / part).is_symlink():
            at /= part
        elif (followed := followed + 1) > _MOST_LINKS:
            return None
        else:
            waiting += reversed((at / part).readlink().parts)
    return at


def size_of(folder: Path) -> int:
    """Of a folder that another program is still filling. Each file counts as at least one block."""
    size = 0
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with suppress(OSError):
                size += max(os.lstat(f"{parent}/{name}").st_size, 4096)
    return size


def frr_release(root: Path) -> str | None:
    """From the greeting that FRR's library holds."""
    libraries = (file for folder in _LIBRARIES for file in root.glob(f"{folder}/libfrr.so.0") if file.is_file())
    found = next((match for file in libraries if (match := _GREETING.search(file.read_bytes()))), None)
    return found[1].decode() if found else None


def is_for_another_processor(root: Path) -> bool:
    with (root / FRR_PROGRAMS / "zebra").open("rb") as zebra, Path(sys.executable).open("rb") as python:
        theirs, ours = zebra.read(_ELF_MACHINE.stop), python.read(_ELF_MACHINE.stop)
    return theirs[:4] == ours[:4] and theirs[_ELF_MACHINE] != ours[_ELF_MACHINE]
