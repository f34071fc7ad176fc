"""The private folder through which a lab is found. Its supervisor holds a lock on it for as long as it lives."""

import fcntl
import os
import socket
import stat
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from .. import __version__
from ..model.errors import FabriclabError, InputError

State = Literal["running", "starting", "stale"]

_SOCKET, _READY, _GUEST = "socket", "ready", "guest"
_LONGEST_NAME = 200


def _home() -> Path:
    """Where lab folders are kept. `tempfile` would pick another place when the disk is full, and lose the labs."""
    return Path(os.environ.get("TMPDIR") or "/tmp").absolute()


def _prefix(deployed: bool) -> str:
    return f"fabriclab-{os.getuid()}{'-' if deployed else '.'}"


def deployed_path(name: str) -> Path:
    if not name or "/" in name or "\0" in name or len(name.encode()) > _LONGEST_NAME:
        raise InputError(f"{name!r} cannot name a deployed lab; use at most {_LONGEST_NAME} bytes, and no slash")
    return _home() / (_prefix(deployed=True) + name)


def private_path() -> Path:
    return _home() / (_prefix(deployed=False) + os.urandom(8).hex())


def paths(*, deployed: bool) -> dict[str, Path]:
    """The folders of this user's labs, by name."""
    prefix = _prefix(deployed)
    found = sorted(_home().glob(prefix + "*"))
    return {path.name.removeprefix(prefix): path for path in found}


class LabFolder:
    """A lab's folder. It is used through descriptors, which stay writable after the supervisor isolates itself."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        self._folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        self._parent = os.open(path.parent, os.O_PATH)
        status = os.fstat(self._folder)
        if status.st_uid != os.getuid() or stat.S_IMODE(status.st_mode) & 0o077:
            self.close()
            raise PermissionError(f"{path} is not a private folder of yours")

    @classmethod
    def claim(cls, path: Path) -> Self:
        """Make the folder, or take over a stale one. Raises BlockingIOError if a supervisor holds it."""
        while True:
            path.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileNotFoundError):
                folder = cls(path)
                if folder.state() != "stale":
                    folder.close()
                    raise BlockingIOError
                # Never wait for the lock: another supervisor would keep it. If a client has it for a moment, retry.
                if folder._lock(fcntl.LOCK_EX) and os.fstat(folder._folder).st_nlink:
                    folder._empty()
                    return folder
                folder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self._folder)
        os.close(self._parent)

    def state(self) -> State:
        if self._lock(fcntl.LOCK_SH):
            fcntl.flock(self._folder, fcntl.LOCK_UN)
            return "stale"
        return "running" if os.access(_READY, os.F_OK, dir_fd=self._folder, follow_symlinks=False) else "starting"

    def listen(self) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._socket_path)
        listener.listen()
        return listener

    def connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self._socket_path)
        except (FileNotFoundError, ConnectionRefusedError):
            connection.close()
            raise FabriclabError("the lab's supervisor has gone") from None
        return connection

    def mark_ready(self) -> None:
        os.symlink(__version__, _READY, dir_fd=self._folder)  # Unlike a file, a link appears whole.

    def mark_guest(self) -> None:
        os.symlink(_SOCKET, _GUEST, dir_fd=self._folder)

    def has_guest(self) -> bool:
        return os.access(_GUEST, os.F_OK, dir_fd=self._folder, follow_symlinks=False)

    def is_of_this_version(self) -> bool:
        return os.readlink(_READY, dir_fd=self._folder) == __version__

    def remove(self) -> None:
        """Remove the folder, unless it has a file that is not ours. The caller must hold the lock."""
        self._empty()
        if os.fstat(self._folder).st_nlink:
            with suppress(OSError):
                os.rmdir(self._name, dir_fd=self._parent)

    def remove_if_stale(self) -> bool:
        stale = self._lock(fcntl.LOCK_EX)
        if stale:
            self.remove()
            fcntl.flock(self._folder, fcntl.LOCK_UN)
        return stale

    @property
    def _socket_path(self) -> str:
        """A short path to the socket, because a socket's path is limited to 107 bytes."""
        return f"/proc/self/fd/{self._folder}/{_SOCKET}"

    def _lock(self, kind: int) -> bool:
        try:
            fcntl.flock(self._folder, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _empty(self) -> None:
        for name in (_SOCKET, _READY, _GUEST):
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self._folder)
