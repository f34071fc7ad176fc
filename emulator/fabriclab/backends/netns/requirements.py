"""What the embedded backend needs from the machine."""

import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from .. import processes
from ..node import FRR_PROGRAMS, PATIENCE_SECONDS
from ..requirement import Requirement

NAMESPACES = "user namespaces"
_OLDEST_LINUX, _OLDEST_FRR = (5, 12), (8, 4)
_PROGRAMS = {"nsenter": "util-linux", "unshare": "util-linux", "ip": "iproute2"}
SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
_AS_ROOT = "or run fabriclab with sudo"


def installed_software(frr_root: Path) -> list[Requirement]:
    """What can be told without starting anything."""
    return [_linux(), *map(_program, _PROGRAMS), _frr(frr_root)]


def probe_namespaces() -> Requirement:
    if not shutil.which("unshare"):
        return Requirement(NAMESPACES, "not tried", "install unshare first")
    probe = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "true"]
    try:
        status, output = processes.run(probe, PATIENCE_SECONDS)  # As a lab runs each of its commands.
    except OSError as error:
        advice = "leave the sandbox that refuses this call, or start the container with --privileged"
        return Requirement(NAMESPACES, f"no command can be run in them ({error.strerror or 'timed out'})", advice)
    return refused_namespaces(output.strip()) if status else Requirement(NAMESPACES, "allowed")


def refused_namespaces(error: str, sysctls: Path = Path("/proc/sys")) -> Requirement:
    """Name the setting behind a refusal."""

    def holds(key: str, value: str) -> bool:
        with suppress(OSError):
            return (sysctls / key.replace(".", "/")).read_text().strip() == value
        return False

    def refused(cause: str, advice: str) -> Requirement:
        return Requirement(NAMESPACES, f"{cause} ({error})", advice)

    for key in (f"user.max_{kind}_namespaces" for kind in ("user", "net", "mnt", "pid")):
        if holds(key, "0"):
            return refused(f"{key} is 0", f"`sudo sysctl -w {key}=15000`")
    if "No space left" in error:
        return refused("too many are in use", "raise user.max_user_namespaces and user.max_net_namespaces with sysctl")
    if holds(key := "kernel.unprivileged_userns_clone", "0"):
        return refused("only root may make them", f"`sudo sysctl -w {key}=1`, {_AS_ROOT}")
    if holds(key := "kernel.apparmor_restrict_unprivileged_userns", "1"):
        profile = f"give {Path(sys.executable).resolve()} an AppArmor profile with the rule `userns,`"
        return refused("AppArmor restricts them", f"`sudo sysctl -w {key}=0`, or {profile}, {_AS_ROOT}")
    return refused(
        "refused, as they are inside a container or a chroot",
        "leave the chroot, or start the container with --privileged",
    )


def _linux() -> Requirement:
    release = platform.release()
    return Requirement("Linux", release, None if _numbers(release) >= _OLDEST_LINUX else "use Linux 5.12 or later")


def _program(name: str) -> Requirement:
    path = shutil.which(name, path=SEARCH_PATH)
    return Requirement(name, path or "not installed", None if path else f"`sudo apt-get install {_PROGRAMS[name]}`")


def _frr(root: Path) -> Requirement:
    folder = root / FRR_PROGRAMS
    if not (folder / "zebra").exists():
        advice = "give --frr the top of a root file system that has FRR installed"
        return Requirement("FRR", f"not in {folder}", "`sudo apt-get install frr`" if root == Path("/") else advice)
    if root != Path("/"):
        return Requirement("FRR", str(folder))  # Its programs run only inside it.
    said = subprocess.run([folder / "zebra", "-v"], capture_output=True, text=True, check=False).stdout
    version = said.partition("\n")[0].removeprefix("zebra version ")
    advice = "install FRR 8.4 or later, or give --frr a root file system that has it"
    return Requirement("FRR", version or "does not run", None if _numbers(version) >= _OLDEST_FRR else advice)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
