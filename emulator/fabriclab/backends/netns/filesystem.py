"""A node's file system: a private tmpfs, with the programs of the machine or of a root file system read-only in it."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from ...model.topology import EXABGP_CONF, NodeSpec
from .. import linux
from ..base import exabgp_package

MACHINE = Path("/")
_STAGE = Path("/dev/shm")  # Any folder would do: it is covered only in the node's mount namespace.
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
_PROGRAMS = ("usr/local/sbin", "usr/local/bin", "usr/sbin", "usr/bin", "sbin", "bin")
_PRIVATE = (
    "etc/frr",
    "etc/iproute2",
    *(f"etc/network/if-{stage}.d" for stage in ("pre-up", "up", "down", "post-down")),
    "run/network",
    "run/frr",
    "root",
    "tmp",
    "var/tmp",
    "var/log/frr",
    "var/lib/frr",
    "proc",
    "sys",
    "dev/shm",
)
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_BOUND_FROM_ETC = ("alternatives", "ld.so.cache", "terminfo")
_COPIED_FROM_ETC = ("protocols", "services", "iproute2/rt_*", "ld-musl-*.path")
_LINKS = {
    "var/run": "../run",
    "dev/fd": "/proc/self/fd",
    "dev/stdin": "/proc/self/fd/0",
    "dev/stdout": "/proc/self/fd/1",
    "dev/stderr": "/proc/self/fd/2",
}
_FILES = {
    # FRR insists on becoming user frr, and a node has only one user ID.
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nfrr:x:0:0::/root:/bin/false\n",
    "etc/group": "root:x:0:\nfrr:x:0:\nfrrvty:x:0:frr\n",
    "etc/hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "etc/pam.d/frr": "auth sufficient pam_permit.so\naccount sufficient pam_permit.so\n",
    "etc/frr/vtysh.conf": "service integrated-vtysh-config\n",
}

_PYTHON = "/run/python"
_MACHINE_VIEW = "/run/python/machine"

LENT = "/run/lent/bin"
"""The machine's firewall and network tools, where a root file system lacks its own."""
_LENDABLE = ("nft", "iptables*", "ip6tables*", "brctl", "route", "ifconfig", "arp")
_IN_BUSYBOX = ("route", "ifconfig", "arp", "vconfig", "ifup", "ifdown")
# Debian's BusyBox has a brctl that only adds and deletes. `ip` counts these times in hundredths of a second.
_BRCTL = b"""#!/bin/sh
verb=$1 bridge=$2
set_bridge() { exec ip link set dev "$bridge" type bridge "$@"; }
case $verb in
addbr) exec ip link add name "$bridge" type bridge ;;
delbr) exec ip link del dev "$bridge" type bridge ;;
addif) shift 2; for port; do ip link set dev "$port" master "$bridge" || exit; done ;;
delif) shift 2; for port; do ip link set dev "$port" nomaster || exit; done ;;
stp) case $3 in on | yes | 1) set_bridge stp_state 1 ;; off | no | 0) set_bridge stp_state 0 ;; esac; set_bridge "$3" ;;
setfd) set_bridge forward_delay "$(($3 * 100))" ;;
sethello) set_bridge hello_time "$(($3 * 100))" ;;
setmaxage) set_bridge max_age "$(($3 * 100))" ;;
setageing) set_bridge ageing_time "$(($3 * 100))" ;;
setbridgeprio) set_bridge priority "$3" ;;
setportprio) exec bridge link set dev "$3" priority "$4" ;;
setpathcost) exec bridge link set dev "$3" cost "$4" ;;
hairpin) exec bridge link set dev "$3" hairpin "$4" ;;
show | showstp) exec bridge link show ;;
showmacs) exec bridge fdb show br "$bridge" ;;
*) echo "brctl: unknown command $verb" >&2; exit 1 ;;
esac
"""


def enter_node_root(node: NodeSpec, system: Path) -> None:
    """Build the node's file system and enter it. Call this in the node's process 1, in its own mount namespace."""
    linux.mount("tmpfs", _STAGE, "mode=755,size=512m")
    for folder in _PRIVATE:
        (_STAGE / folder).mkdir(parents=True)
    for folder in ("tmp", "var/tmp"):
        (_STAGE / folder).chmod(0o1777)
    for path, target in _LINKS.items():
        (_STAGE / path).symlink_to(target)
    for path, text in _FILES.items():
        _write(_STAGE / path, text.encode())
    _mount_kernel_views()
    _mount_system(system, _STAGE)
    _populate_etc(system)
    if EXABGP_CONF in node.files:
        _mount_python(system)
    if system != MACHINE:
        _lend_programs(system)
    _lend_old_tools(system)
    linux.change_root(_STAGE)
    # Only now, so that no path or symbolic link can lead out of the node.
    _copy_binds(node)


def python_launcher(system: Path) -> list[str]:
    """A command prefix that makes `python3` mean our own interpreter, in a node that runs ExaBGP."""
    chroot = [] if system == MACHINE else ["chroot", _MACHINE_VIEW]
    path = f"{_PYTHON}/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    return [*chroot, "env", f"PATH={path}", f"PYTHONPATH={_PYTHON}/packages"]


def _write(path: Path, content: bytes, *, executable: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(0o755 if executable else 0o644)


def _bind(source: Path, target: Path) -> None:
    """Bind-mount a path. The mount is read-only, because the supervisor's view of the machine is."""
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.touch()
    linux.bind(source, target)


def _mount_kernel_views() -> None:
    for device in _DEVICES:
        _bind(Path("/dev", device), _STAGE / "dev" / device)
    linux.mount_kernel_view("proc", _STAGE / "proc")
    linux.bind(_STAGE / "proc/sys/net", _STAGE / "proc/sys/net")
    linux.make_read_only(_STAGE / "proc", recursive=False)
    with suppress(PermissionError):  # Refused where the machine hides part of its own. FRR does not need it.
        linux.mount_kernel_view("sysfs", _STAGE / "sys", read_only=True)


def _mount_system(system: Path, root: Path) -> None:
    for name in _SYSTEM:
        if (system / name).is_symlink():
            (root / name).symlink_to((system / name).readlink())
        elif (system / name).is_dir():
            _bind(system / name, root / name)


def _populate_etc(system: Path) -> None:
    for name in _BOUND_FROM_ETC:
        if (system / "etc" / name).exists():
            _bind(system / "etc" / name, _STAGE / "etc" / name)
    for pattern in _COPIED_FROM_ETC:
        for file in filter(Path.is_file, (system / "etc").glob(pattern)):
            _write(_STAGE / file.relative_to(system), file.read_bytes())


def _mount_python(system: Path) -> None:
    """Make our own interpreter and ExaBGP visible in the node, wherever they are installed."""
    python = _STAGE / _PYTHON.lstrip("/")
    _bind(exabgp_package(), python / "packages/exabgp")
    (python / "bin").mkdir()
    prefix = Path(sys.base_prefix).resolve()
    (python / "bin/python3").symlink_to(prefix / f"bin/python{sys.version_info.major}.{sys.version_info.minor}")
    root = _STAGE
    if system != MACHINE:
        # The interpreter needs the machine's libraries, so it gets a second root around the node's own folders.
        root = _STAGE / _MACHINE_VIEW.lstrip("/")
        for name in ("etc", "run", "root", "tmp", "var", "proc", "dev"):
            _bind(_STAGE / name, root / name)
        _mount_system(MACHINE, root)
        if (root / "etc/ld.so.cache").exists():
            _bind(MACHINE / "etc/ld.so.cache", root / "etc/ld.so.cache")
    if not prefix.is_relative_to("/usr"):
        _bind(prefix, root / prefix.relative_to("/"))


def _lend_programs(system: Path) -> None:
    """Each runs with the machine's own loader and libraries, and sees the node's files."""
    offered = (path for pattern in _LENDABLE for path in (MACHINE / "usr/sbin").glob(pattern))
    programs = [path for path in offered if not any(os.path.lexists(system / each / path.name) for each in _PROGRAMS)]
    loader = re.search(r"/\S*/ld-[^/\s]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    if not (programs and loader):
        return
    view = Path(LENT).with_name("machine")
    (_STAGE / view.relative_to("/")).mkdir(parents=True)
    _mount_system(MACHINE, _STAGE / view.relative_to("/"))
    libraries = f"{view}{Path(loader[0]).parent}"
    start = f"XTABLES_LIBDIR={libraries}/xtables exec {view}{loader[0]} --library-path {libraries}"
    for path in programs:
        script = f'#!/bin/sh\n{start} --argv0 {path.name} {view}{path.resolve()} "$@"\n'
        _write(_STAGE / LENT.lstrip("/") / path.name, script.encode(), executable=True)


def _lend_old_tools(system: Path) -> None:
    """Most images for hosts are Alpine's, where these tools are BusyBox."""
    lent = _STAGE / LENT.lstrip("/")
    if not (lent / "brctl").exists():
        _write(lent / "brctl", _BRCTL, executable=True)
    busybox = next((path for each in _PROGRAMS if (path := MACHINE / each / "busybox").is_file()), None)
    if not busybox:
        return
    with busybox.open("rb") as program:
        if system != MACHINE and b"/ld-" in program.read(4096):  # It needs the machine's libraries.
            return
    _bind(busybox, lent.with_name("busybox"))
    for name in _IN_BUSYBOX:
        if not (lent / name).exists():
            (lent / name).symlink_to("../busybox")


def _copy_binds(node: NodeSpec) -> None:
    layers: dict[Path, Path] = {}
    for name, file in node.files.items():
        path = Path(name).resolve()
        folder = next(parent for parent in path.parents if parent.exists())
        if not os.access(folder, os.W_OK):
            layer = layers.setdefault(folder, Path(f"/run/binds/{len(layers)}"))
            path = layer / path.relative_to(folder)
        _write(path, file.content, executable=file.executable)
    for folder in sorted(layers):
        linux.mount("overlay", folder, f"lowerdir={layers[folder]}:{folder}")
