"""Writing into a user's folder without harming what is there, and the manifest that lists what we wrote."""

import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..common.codec import decode
from ..model.errors import FabriclabError, InputError

_MANIFEST = ".fabriclab-files.json"
_MANIFEST_VERSION = 2
_SEAL = b"<!-- Written by fabriclab. SHA-256 of the lines above: "

Digests = dict[str, list[str]]


@dataclass(frozen=True)
class Manifest:
    files: Digests = field(default_factory=dict)
    """What we wrote. A file that has none of its listed digests is somebody else's, or was edited."""
    kind: str | None = None
    """The workflow whose result the folder holds."""
    format_version: int = _MANIFEST_VERSION


def require_writable(folder: Path, names: Iterable[str]) -> None:
    with _locked(folder):
        manifest = read_manifest(folder)
        for name in names:
            _require_ours(folder / name, manifest.files.get(name, []))
        _write_manifest(folder, manifest)


def write_files(folder: Path, files: Mapping[str, bytes], kind: str | None = None) -> None:
    """Each file is replaced whole, and none is touched if any of them is not ours to replace, or does not fit."""
    with _locked(folder):
        old = read_manifest(folder)
        new = {name: [digest(content)] for name, content in files.items()}
        either = {name: old.files.get(name, []) + new[name] for name in files}
        for name in files:
            _require_ours(folder / name, either[name])
        # If we are killed half way, both the old and the new files are ours, and the old kind may no longer be true.
        _write_manifest(folder, Manifest(old.files | either, old.kind if kind in (None, old.kind) else None))
        _replace_together({folder / name: content for name, content in files.items()})
        _write_manifest(folder, Manifest(old.files | new, kind or old.kind))


def write_markup(path: Path, text: str) -> None:
    """Write one SVG or HTML file. Its last line has the digest of the rest, so it needs no manifest to stay ours."""
    try:
        if os.path.lexists(path):
            old = b"" if path.is_symlink() or not path.is_file() else path.read_bytes()
            if old != _sealed(old.rpartition(_SEAL)[0]):
                raise _not_ours(path)
        replace_file(path, _sealed(f"{text.strip()}\n".encode()))
    except OSError as error:
        raise FabriclabError(f"cannot write {path}: {error.strerror}") from error


def _sealed(content: bytes) -> bytes:
    return content + _SEAL + f"{digest(content)} -->\n".encode()


def remove_files(folder: Path, chosen: Callable[[str], bool]) -> None:
    """Only those that are ours. It writes nothing, so it also works on a full disk."""
    if os.path.lexists(folder / _MANIFEST):
        with _locked(folder):
            for name, digests in read_manifest(folder).files.items():
                if chosen(name) and _is_ours(folder / name, digests):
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
    return not path.is_symlink() and path.is_file() and digest(path.read_bytes()) in digests


def _require_ours(path: Path, digests: list[str]) -> None:
    if os.path.lexists(path) and not _is_ours(path, digests):
        raise _not_ours(path)


def _not_ours(path: Path) -> FabriclabError:
    return FabriclabError(f"{path} was written or edited by someone else; move it, or choose another --out")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_manifest(folder: Path) -> Manifest:
    path = folder / _MANIFEST
    try:
        text = path.read_bytes()
        match json.loads(text):
            case {"format_version": int(version)} if version > _MANIFEST_VERSION:
                raise InputError(f"{path} has format version {version}; upgrade fabriclab")
            case {"format_version": int()}:
                return decode(Manifest, text)
            case _:  # Version 1 has only the digests.
                return Manifest(decode(Digests, text))
    except FileNotFoundError:
        return Manifest()
    except OSError as error:
        raise FabriclabError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise FabriclabError(f"{path} is damaged; empty the folder, or choose another --out") from error


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    replace_file(folder / _MANIFEST, json.dumps(asdict(manifest), indent=1, sort_keys=True).encode())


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
