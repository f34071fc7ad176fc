"""Fetching images with skopeo, and unpacking them with umoci.

skopeo finds the user's credentials itself, so they never pass through fabriclab.
"""

import fcntl
import hashlib
import ipaddress
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ...analysis.frr.releases import dotted, parse_version
from ...common.progress import Progress
from ...model.errors import FabriclabError
from ...model.topology import Topology
from ..base import require_all
from ..features import SEARCH_PATH
from ..node import FRR_PROGRAMS, OLDEST_FRR
from . import tree
from .cache import Reference, built_locally, cache_folder, image_requirements, link_of, root_of, router_images

MAX_BYTES = 4 * 2**30
"""Of an image's layers and files together."""
_MANIFEST_TIME, _LAYERS_TIME = "2m", "60m"
_SAFE_UMOCI = (0, 4, 7)  # An image can make earlier ones write outside its folder.
_IN_A_URL = re.compile(r"(?<=://)[^/\s]*@|(?<=[\w/])\?[^\s\"]+")  # A proxy's password, or a download's token.


@dataclass(frozen=True)
class Pull:
    """What came of one image that a lab names."""

    image: str
    nodes: Sequence[str]
    status: Literal["pulled", "current", "skipped", "failed"]
    digest: str | None = None
    frr: str | None = None
    folder: str | None = None
    error: str | None = None


def pull_images(topology: Topology, progress: Progress) -> list[Pull]:
    """An image that fails does not keep the others from being pulled, and its earlier copy stays in use."""
    images = router_images(topology)
    skipped = [Pull(name, images.pop(name), "skipped") for name in built_locally(topology)]
    if not images:
        return skipped
    require_all(image_requirements(optional=False))
    try:
        with _locked_cache(progress) as lock:
            puller = _Puller(lock, progress)
            return [puller.pull(name, nodes) for name, nodes in images.items()] + skipped
    except OSError as error:
        raise FabriclabError(
            f"cannot use the cache {cache_folder()}: {error.strerror}; XDG_CACHE_HOME can name another place"
        ) from error


@contextmanager
def _locked_cache(progress: Progress) -> Iterator[int]:
    # Private, because a file is set-uid for a moment while it is unpacked, and an image may not be for everyone.
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    cache_folder().chmod(0o700)
    with (cache_folder() / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress("waiting for another pull")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()


class _Puller:
    def __init__(self, lock: int, progress: Progress) -> None:
        self._lock, self._progress = lock, progress
        self._work = cache_folder() / "partial"

    def pull(self, name: str, nodes: Sequence[str]) -> Pull:
        tree.remove(self._work)  # A pull that was killed leaves it.
        self._work.mkdir()
        try:
            if not (reference := Reference.parse(name)):
                raise FabriclabError("it is not the name of an image; write REGISTRY/PATH:TAG, the path in lower case")
            digest = reference.digest or self._digest(reference)
            root = root_of(digest)
            if is_new := not tree.is_intact(root):
                self._progress(f"pulling {name}")
                self._fetch(replace(reference, digest=digest), root)
            self._name(reference, root)
        except FabriclabError as error:
            return Pull(name, nodes, "failed", error=str(error))
        finally:
            tree.remove(self._work)
        return Pull(name, nodes, "pulled" if is_new else "current", digest, tree.frr_release(root), str(root))

    def _digest(self, reference: Reference) -> str:
        """What the tag means now. The layers are then fetched by this digest, which skopeo verifies."""
        verify = ["--tls-verify=false"] if _is_loopback(reference) else []
        manifest = self._skopeo(reference, _MANIFEST_TIME, "inspect", "--raw", *verify, f"docker://{reference}")
        return f"sha256:{hashlib.sha256(manifest).hexdigest()}"

    def _fetch(self, reference: Reference, root: Path) -> None:
        version = self._run("umoci", "--version").decode()
        if tuple(map(int, re.findall(r"\d+", version)[:3])) < _SAFE_UMOCI:
            raise FabriclabError(f"{version.strip()} cannot unpack it safely; install {dotted(_SAFE_UMOCI)} or later")
        verify = ["--src-tls-verify=false"] if _is_loopback(reference) else []
        options = "--quiet", "--remove-signatures", "--dest-compress-format=gzip", *verify  # umoci 0.4 lacks zstd.
        self._skopeo(reference, _LAYERS_TIME, "copy", *options, f"docker://{reference}", "oci:layers:image")
        self._run("umoci", "raw", "unpack", "--rootless", "--image", "layers:image", "root")
        unpacked = self._work / "root"
        tree.confine(unpacked)
        _require_usable_frr(unpacked)
        tree.seal(unpacked)
        self._run("sync", "--file-system", ".")  # Or a power loss could leave empty files under the final name.
        root.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            root.rename(self._work / "damaged")
        unpacked.rename(root)

    def _name(self, reference: Reference, root: Path) -> None:
        link, new = link_of(reference), self._work / "name"
        link.parent.mkdir(exist_ok=True)
        new.symlink_to(os.path.relpath(root, link.parent))
        new.replace(link)

    def _skopeo(self, reference: Reference, timeout: str, *words: str) -> bytes:
        try:
            return self._run("skopeo", f"--command-timeout={timeout}", f"--tmpdir={self._work}", *words)
        except FabriclabError as error:
            if re.search(r"unauthorized|denied:|authentication required|invalid username", str(error), re.IGNORECASE):
                advice = f"`skopeo login {reference.registry}` if it is private; push it if you built it yourself"
                raise FabriclabError(f"{error}\n  try: {advice}") from None
            raise

    def _run(self, program: str, *words: str) -> bytes:
        """The program holds the lock too, so that if it outlives us, the next pull waits for it."""
        with tempfile.TemporaryFile(dir=self._work) as output, tempfile.TemporaryFile(dir=self._work) as errors:
            process = subprocess.Popen(
                [program, *words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                cwd=self._work,
                env=os.environ | {"PATH": SEARCH_PATH},
                pass_fds=[self._lock],
            )
            try:
                while process.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(1)
                    if tree.size_of(self._work) > MAX_BYTES:
                        raise FabriclabError(f"its layers and files are over the limit of {MAX_BYTES >> 30} GiB")
            finally:
                process.kill()
                process.wait()
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                raise FabriclabError(f"{program}: {complaint(errors.read()) or f'exit status {process.returncode}'}")
            return output.read()


def complaint(errors: bytes) -> str:
    """The message with which a tool ended, without its log's decoration and without the secrets that a URL can hold."""
    last = errors.decode(errors="replace").strip().rpartition("\n")[2]
    logged = re.search(r' msg="(.*)"', last)
    return _IN_A_URL.sub("", logged[1].replace('\\"', '"') if logged else last.lstrip(" \u2a2f"))[:1000]


def _is_loopback(reference: Reference) -> bool:
    """As with Docker, a registry on this machine needs no certificate."""
    host = re.sub(r":\d+$", "", reference.registry).strip("[]")
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


def _require_usable_frr(root: Path) -> None:
    if not (root / FRR_PROGRAMS / "zebra").is_file():
        raise FabriclabError(f"it has no FRR in /{FRR_PROGRAMS}")
    if tree.is_for_another_processor(root):
        raise FabriclabError("its FRR is built for another kind of processor than this machine's")
    release = tree.frr_release(root)
    if release and (parse_version(release) or OLDEST_FRR) < OLDEST_FRR:
        raise FabriclabError(f"it has FRR {release}, and fabriclab needs {dotted(OLDEST_FRR)} or later")
