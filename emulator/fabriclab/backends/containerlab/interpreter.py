"""A copy of our own Python that runs in any root file system. ExaBGP needs one, and FRR's package brings none."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

_UNUSED = shutil.ignore_patterns(
    "*-packages", "__pycache__", "config-*", "ensurepip", "idlelib", "sitecustomize.py", "test", "_test*", "*tkinter*"
)
_LAUNCHER = """\
#!/bin/sh
export PYTHONHOME={home} PYTHONEXECUTABLE="$0"
exec {home}/shared/{loader} --library-path {home}/shared {home}/python3 "$@"
"""


def copy_interpreter(root: Path) -> None:
    """As `python3` below `root`, with this machine's C library and loader."""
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
