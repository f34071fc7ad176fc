"""Running a command without root, wherever root has put the checkout."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from fabriclab.backends import linux

NOBODY = 65534


@contextmanager
def as_ordinary_user(*also_readable):
    """Options for `subprocess.run`, with a home of its own as `cwd`."""
    with tempfile.TemporaryDirectory() as home:
        options = {"cwd": Path(home), "env": os.environ | {"HOME": home, "TMPDIR": home}}
        if os.geteuid() == 0:
            os.chown(home, NOBODY, NOBODY)
            needed = (Path(__file__).parents[3], sys.prefix, sys.base_prefix, home, *filter(None, also_readable))
            options["preexec_fn"] = lambda: _become_nobody([Path(path).resolve() for path in needed])
        yield options


def _become_nobody(needed):
    """In a private view, each closed folder on the way to a needed one is replaced by an open one."""
    linux.unshare(linux.Namespace.MOUNT)
    linux.make_mounts_private()
    originals = {path: os.open(path, os.O_PATH) for path in sorted(needed)}
    for path, original in originals.items():
        for parent in reversed(path.parents):
            if parent.exists() and not parent.stat().st_mode & 0o001:
                linux.mount("tmpfs", parent, "mode=755")
        if not path.exists():
            path.mkdir(parents=True)
            linux.bind(Path(f"/proc/self/fd/{original}"), path)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
