"""Writing into a user's folder without harming what is there."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..common.codec import decode
from ..model.errors import FabriclabError

# The digests of what we wrote. A file that has none of its listed digests is somebody else's, or was edited.
_MANIFEST = ".fabriclab-files.json"

Digests = dict[str, list[str]]


def require_writable(folder: Path, names: Iterable[str]) -> None:
    """Fail before a long run, rather than after it."""
    with _locked(folder):
        digests = _read_manifest(folder)
        for name in names:
            _require_ours(folder / name, digests.get(name, []))
        _write_manifest(folder, digests)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Each file is replaced whole, and none is touched if any of them is not ours to replace, or does not fit."""
    with _locked(folder):
        digests = _read_manifest(folder)
        new = {name: [_digest(content)] for name, content in files.items()}
        either = {name: digests.get(name, []) + new[name] for name in files}
        for name in files:
            _require_ours(folder / name, either[name])
        # Listing both the old and the new keeps the folder ours if we are killed half way.
        _write_manifest(folder, digests | either)
        _replace_together({folder / name: content for name, content in files.items()})
        _write_manifest(folder, digests | new)


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Only those that are ours. It writes nothing, so it also works on a full disk."""
    if os.path.lexists(folder / _MANIFEST):
        with _locked(folder):
            digests = _read_manifest(folder)
            for name in names:
                if _is_ours(folder / name, digests.get(name, [])):
                    (folder / name).unlink()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
    except OSError as error:
        raise FabriclabError(f"cannot write to {folder}: {error.strerror}") from error


def _is_ours(path: Path, digests: list[str]) -> bool:
    return not path.is_symlink() and path.is_file() and _digest(path.read_bytes()) in digests


def _require_ours(path: Path, digests: list[str]) -> None:
    if os.path.lexists(path) and not _is_ours(path, digests):
        raise FabriclabError(f"{path} was written or edited by someone else; move it, or choose another --out")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_manifest(folder: Path) -> Digests:
    path = folder / _MANIFEST
    try:
        return decode(Digests, path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise FabriclabError(f"{path} is damaged; empty the folder, or choose another --out") from error


def _write_manifest(folder: Path, digests: Digests) -> None:
    replace_file(folder / _MANIFEST, json.dumps(digests, indent=1, sort_keys=True).encode())


def replace_file(path: Path, content: bytes) -> None:
    _replace_together({path: content})


def _replace_together(files: Mapping[Path, bytes]) -> None:
    """All are written before any is renamed, so a full disk cannot leave one run's reports beside another's."""
    partials = {path: path.with_name(f".{path.name}.fabriclab-partial") for path in files}
    try:
        for path, partial in partials.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(files[path])
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)
