"""Noting what a node's scripts ask of the kernel, even where they hide their errors.

Scripts find a wrapper ahead of each of these programs. It adds its arguments to a log, and runs the real program.
"""

import os
import re
import shlex
from pathlib import Path

from ..pace import SLOWDOWN
from .filesystem import LENT

WRAPPERS, LOG = "/run/watched", "/run/watched.log"
PATH = f"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{LENT}"

# A guest has every device, and a wrapper would double what each `ip` costs there.
_PROGRAMS = ("nft", "iptables", "ip6tables", "ebtables", *(("ip", "bridge", "tc") if SLOWDOWN == 1 else ()))
_NO_SCRIPT = re.compile(r"(ip|bridge|tc|sysctl|vtysh|nft|ip6?tables) ")
_WRAPPER = """#!/bin/sh
printf '%s\\n' "{name} $*" >>{log}
batch=
for word; do
    case $batch:$word in
    yes:-) tee -a {log} | {real} "$@"; exit ;;
    yes:*) [ ! -f "$word" ] || cat "$word" >>{log}; break ;;
    *:-b | *:-batch | *:--batch) batch=yes ;;
    esac
done
exec {real} "$@"
"""


def may_be_script(command: str) -> bool:
    return not _NO_SCRIPT.match(command)


def install_wrappers() -> None:
    """Call this inside the node."""
    Path(WRAPPERS).mkdir()
    for name in _PROGRAMS:
        paths = (f"{folder}/{name}" for folder in PATH.split(":"))
        if real := next((path for path in paths if os.access(path, os.X_OK)), None):
            wrapper = Path(WRAPPERS, name)
            wrapper.write_text(_WRAPPER.format(name=name, log=LOG, real=shlex.quote(real)))
            wrapper.chmod(0o755)
