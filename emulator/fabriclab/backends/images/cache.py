"""Images' names, and the cache in which the pulled ones are found.

    roots/ARCHITECTURE-DIGEST/    an image's files, which never change once they are there
    names/NAME                    a link to the root that the name meant when it was last pulled

Each comes into being by one rename, so a lab never finds half an image.
"""

import hashlib
import os
import platform
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...analysis.frr.releases import is_our_image_name
from ...common.text import counted
from ...model.errors import FabriclabError
from ...model.fabric import NodeKind
from ...model.topology import Topology
from ..base import PulledImage, Requirement
from ..features import SEARCH_PATH
from .tree import is_intact

_DOCKER_HUB = "docker.io"
_WORD = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    r"(?:(?P<registry>(?=localhost/|[^/]*[.:])(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-fA-F:]+\])(?::\d+)?)/)?"
    rf"(?P<path>{_WORD}(?:/{_WORD})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?(?:@(?P<digest>sha256:[0-9a-f]{{64}}))?",
    re.ASCII,
)
_LONGEST_NAME = 500
TOOLS = ("skopeo", "umoci")


@dataclass(frozen=True)
class Reference:
    """An image's name, completed as Docker does it. The machine's lists of registries to search play no part."""

    registry: str
    path: str
    tag: str
    digest: str | None

    @classmethod
    def parse(cls, name: str) -> "Reference | None":
        if len(name) > _LONGEST_NAME or not (parts := _REFERENCE.fullmatch(name)):
            return None
        registry = (parts["registry"] or _DOCKER_HUB).lower()
        registry = _DOCKER_HUB if registry == f"index.{_DOCKER_HUB}" else registry
        library = "library/" if registry == _DOCKER_HUB and "/" not in parts["path"] else ""
        return cls(registry, library + parts["path"], parts["tag"] or "latest", parts["digest"])

    def __str__(self) -> str:
        return f"{self.registry}/{self.path}" + (f"@{self.digest}" if self.digest else f":{self.tag}")


def cache_folder() -> Path:
    chosen = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (chosen if chosen.is_absolute() else Path(os.path.expanduser("~/.cache"))) / "fabriclab/images"  # noqa: PTH111


def root_of(digest: str) -> Path:
    """One digest may name an image for each architecture, and machines may share a home folder."""
    return cache_folder() / "roots" / f"{platform.machine()}-{digest.removeprefix('sha256:')}"


def link_of(reference: Reference) -> Path:
    name = hashlib.sha256(str(reference).encode()).hexdigest()  # The name itself may be too long for a file.
    return cache_folder() / "names" / f"{platform.machine()}-{name}"


def find_image(name: str) -> PulledImage | None:
    reference = Reference.parse(name)
    if not reference or not os.path.lexists(link := link_of(reference)):
        return None
    if not is_intact(root := link.resolve()):
        raise FabriclabError(
            f"the pulled copy of {name} is damaged; run `fabriclab pull LAB` again, or add `--frr host`"
        )
    return PulledImage(root, f"sha256:{root.name.rpartition('-')[2]}")


def router_images(topology: Topology) -> dict[str, list[str]]:
    """The routers that name each image. Ours is built locally: whatever a registry has under its name is not ours."""
    images: dict[str, list[str]] = {}
    for node in topology.nodes.values():
        if node.kind is NodeKind.ROUTER and node.image and not is_our_image_name(node.image):
            images.setdefault(node.image, []).append(node.name)
    return images


def built_locally(topology: Topology) -> list[str]:
    """The routers' images whose names may mean a stranger's image on Docker Hub, and that the lab says never to pull.

    The policy alone is not enough: a generated topology sets it for every node, whichever image a user then names.
    """
    return [
        name
        for name, nodes in router_images(topology).items()
        if any(topology.nodes[node].never_pull for node in nodes)
        and (reference := Reference.parse(name))
        and not name.lower().startswith((f"{reference.registry}/", "frrouting/"))
    ]


def pulled_images(topology: Topology) -> dict[str, PulledImage]:
    names = [*router_images(topology), *(router_images(topology.later) if topology.later else ())]
    return {name: image for name in names if (image := find_image(name))}


def image_requirements(*, optional: bool) -> Iterator[Requirement]:
    for tool in TOOLS:
        path = shutil.which(tool, path=SEARCH_PATH)
        advice = f"`sudo apt-get install {' '.join(TOOLS)} ca-certificates`, which only `fabriclab pull` needs"
        yield Requirement(tool, path or "not installed", None if path else advice, optional)
    if os.access(cache_folder(), os.R_OK) and (roots := list(cache_folder().glob("roots/*"))):
        yield Requirement("pulled images", f"{counted(len(roots), 'image')} in {cache_folder()}", optional=True)
