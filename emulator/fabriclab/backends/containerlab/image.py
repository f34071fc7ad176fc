"""Building the container image that has FRR and ExaBGP."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import docker
from docker.errors import BuildError

from ...model.errors import FabriclabError, InputError
from ...resources import IMAGES
from ..base import exabgp_package
from ..node import FRR_PROGRAMS
from .engine import OUR_IMAGE_LABEL, engine

_UNUSED = shutil.ignore_patterns(
    "*-packages", "__pycache__", "config-*", "ensurepip", "idlelib", "sitecustomize.py", "test", "_test*", "*tkinter*"
)
_LAUNCHER = """\
#!/bin/sh
export PYTHONHOME={home} PYTHONEXECUTABLE="$0"
exec {home}/shared/{loader} --library-path {home}/shared {home}/python3 "$@"
"""


def build_image(frr: str, tag: str, progress: Callable[[str], None]) -> None:
    """Build the image on top of `frr`, which is a root file system or another image."""
    with engine() as client, _base(client, frr, progress) as base, tempfile.TemporaryDirectory() as context:
        shutil.copytree(IMAGES, context, dirs_exist_ok=True)
        added = Path(context, "added")
        shutil.copytree(exabgp_package(), added / "opt/fabriclab/exabgp", ignore=shutil.ignore_patterns("__pycache__"))
        if Path(frr).is_dir() and not os.path.lexists(Path(frr, "usr/bin/python3")):
            copy_interpreter(added)
        progress(f"building on {frr}")
        try:
            client.images.build(
                path=context,
                tag=tag,
                buildargs={"BASE": base},
                labels={OUR_IMAGE_LABEL: "1"},
                forcerm=True,
            )
        except BuildError as error:
            said = [line for entry in error.build_log if (line := entry.get("stream", "")).startswith("missing ")]
            raise FabriclabError(f"cannot build on {frr}: {''.join(said).strip() or error.msg}") from error


@contextmanager
def _base(client: docker.DockerClient, frr: str, progress: Callable[[str], None]) -> Iterator[str]:
    if not (Path(frr).is_dir() or frr.startswith(("/", "."))):
        yield frr
        return
    if not Path(frr, FRR_PROGRAMS, "zebra").exists():
        raise InputError(f"{frr} has no {FRR_PROGRAMS}/zebra; give --frr the top of a root file system with FRR")
    progress(f"importing {frr}")
    with tempfile.NamedTemporaryFile() as archive:
        pack = ["tar", "--create", "--numeric-owner", "--one-file-system", "--file", archive.name, "-C", frr, "."]
        if (packed := subprocess.run(pack, capture_output=True, text=True, check=False)).returncode:
            raise FabriclabError(f"cannot read all of {frr}: {packed.stderr.strip()}")
        name = "fabriclab-base:" + Path(archive.name).name
        client.api.import_image_from_file(archive.name, *name.split(":"))
    try:
        yield name
    finally:
        client.images.remove(name)


def copy_interpreter(root: Path) -> None:
    """Install a copy of our own Python as `python3` below `root`.

    ExaBGP needs Python, and FRR's package does not bring one. The copy has this machine's C library and loader, so it
    runs in any root file system.
    """
    home = root / "opt/fabriclab/python"
    library = home / sys.platlibdir / f"python{sysconfig.get_python_version()}"
    shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=_UNUSED)
    shutil.copy(sys.executable, home / "python3")
    binaries = [Path(sys.executable), *library.glob("lib-dynload/*.so")]
    linked = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=False).stdout
    (home / "shared").mkdir()
    for shared in set(re.findall(r"^\t(?:\S+ => )?(/.*) \(0x", linked, re.MULTILINE)):
        shutil.copy(shared, home / "shared")
    loader = next((home / "shared").glob("ld*.so*"))
    launcher = root / "usr/local/bin/python3"
    launcher.parent.mkdir(parents=True)
    launcher.write_text(_LAUNCHER.format(home=f"/{home.relative_to(root)}", loader=loader.name))
    launcher.chmod(0o755)
