"""A private copy of a topology, deployed by containerlab.

Its folder is locked for as long as its supervisor lives, so a later command can tell an abandoned lab and remove it.
"""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from ...model.errors import FabriclabError
from ...model.topology import Topology
from .. import processes

_PREFIX = "fabriclab-clab-"
_SECONDS = 1800.0


class Deployment:
    def __init__(self, folder: Path, lock: int) -> None:
        self.name = folder.name
        self._folder = folder
        self._file = folder / f"{self.name}.clab.yml"
        self._lock = lock

    @classmethod
    def create(cls) -> Self:
        # It gets its real name only once it is locked, or another command could take it for abandoned.
        unnamed = Path(tempfile.mkdtemp())
        lock = _lock(unnamed)
        return cls(unnamed.rename(unnamed.with_name(_PREFIX + os.urandom(4).hex())), lock)

    def deploy(self, topology: Topology) -> None:
        from ...render.containerlab import topology_files

        for name, content in topology_files(replace(topology, name=self.name)).items():
            path = self._folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(0o755)  # Some are scripts, and FRR reads the others as its own user.
        status, output = self._containerlab("deploy", "--skip-labdir-acl")
        if status:
            raise FabriclabError(f"containerlab could not deploy the lab:\n{output.strip()}")

    def destroy(self) -> None:
        from .engine import engine, lab_containers

        try:
            if self._file.exists():
                self._containerlab("destroy", "--cleanup")
                # containerlab gives up half-way at any error, and never knew of a container still being made.
                with engine() as client:
                    for container in lab_containers(client, self.name).values():
                        container.remove(force=True)
            shutil.rmtree(self._folder, ignore_errors=True)
        finally:
            os.close(self._lock)

    def _containerlab(self, *words: str) -> tuple[int, str]:
        # It dies with us, or it would go on making containers after the clean-up.
        launcher = ["setpriv", "--pdeathsig=KILL", *without_user_options()]
        try:
            return processes.run(
                [*launcher, "containerlab", *words, "--log-level=error", "-t", str(self._file)], _SECONDS
            )
        except TimeoutError:
            return 1, f"it did not end within {_SECONDS:g} s"


def without_user_options() -> list[str]:
    """A command prefix that clears the user's CLAB_* variables.

    containerlab reads any option from the environment, such as another lab's name or `destroy --all`.
    """
    options = (name for name in os.environ if name.startswith("CLAB_") and name != "CLAB_TIMEOUT")
    return ["env", *(f"--unset={name}" for name in options), "CLAB_VERSION_CHECK=disable"]


def remove_abandoned_labs() -> None:
    """Remove the containers of supervisors that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(_PREFIX + "*"):
        # Whatever cannot be removed now, as while the engine is down, stays for the next command.
        with suppress(OSError, FabriclabError):
            if folder.lstat().st_uid == os.geteuid():
                Deployment(folder, _lock(folder)).destroy()


def _lock(folder: Path) -> int:
    """Lock a lab's folder. Raise BlockingIOError if its supervisor is still alive."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
