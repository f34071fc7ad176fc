"""What the containerlab backend needs from the machine."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from ...model.errors import FabriclabError
from ..requirement import Requirement
from .deployment import without_user_options
from .engine import engine, is_our_image

_OLDEST = (0, 78)  # The first with `privileged: false`.


def to_attach() -> list[Requirement]:
    advice = "run fabriclab with sudo: it enters the containers' network namespaces"
    root = Requirement("root", "no", advice) if os.geteuid() else Requirement("root", "yes")
    return [root, _engine()]


def to_deploy() -> list[Requirement]:
    modules = Requirement("kernel modules", "supported")
    if not Path("/proc/modules").exists():
        found = "this kernel has no /proc/modules, without which containerlab does not deploy"
        modules = Requirement(modules.name, found, "use the netns backend, or a distribution's kernel")
    return [_containerlab(), modules]


def image(name: str) -> Requirement:
    """Optional, as a user's own lab names its own images."""
    with suppress(FabriclabError), engine() as client:
        if is_our_image(client, name):
            return Requirement("image", name)
    return Requirement("image", f"{name} is not built", "`fabriclab image`", optional=True)


def _engine() -> Requirement:
    if not shutil.which("docker"):
        return Requirement("Docker", "not installed", "`sudo apt-get install docker.io`")
    try:
        with engine() as client:
            return Requirement("Docker", client.version()["Version"])
    except FabriclabError:
        return Requirement("Docker", "the engine does not answer", "start it, or set DOCKER_HOST to its socket")


def _containerlab() -> Requirement:
    advice = "install containerlab 0.78 or later: https://containerlab.dev/install/"
    if not shutil.which("containerlab"):
        return Requirement("containerlab", "not installed", advice)
    command = [*without_user_options(), "containerlab", "version"]
    said = subprocess.run(command, capture_output=True, text=True, check=False)
    if not (version := re.search(r"version: *((\d+)\.(\d+)\S*)", said.stdout)):
        return Requirement("containerlab", "does not tell its version", advice)
    return Requirement("containerlab", version[1], None if (int(version[2]), int(version[3])) >= _OLDEST else advice)
