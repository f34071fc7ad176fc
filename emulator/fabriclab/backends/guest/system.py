"""Inside a guest: setting up what an operating system would, before the lab starts."""

import os
import resource
import shlex
import subprocess
import tty
from contextlib import suppress
from pathlib import Path

from .. import linux
from ..base import BackendOptions

SCRATCH = Path("/dev/scratch")
"""The guest's only writable folder. Under /dev it hides none of the machine's files, which the lab may need."""

# The kernel does not load these when a program first uses their sysctls or socket options.
_PRELOADED = ("ipv6", "veth", "vrf", "ip_tables", "ip6_tables")
_ANY_PRIORITY = 40  # The limit counts down from a niceness of 20.
_SYSCTLS = {
    # A daemon that the kernel killed would look like a fault of the lab.
    "vm/panic_on_oom": "1",
    "kernel/hotplug": "\n",  # Or the kernel starts a process for every new interface and queue.
    "net/core/fb_tunnels_only_for_init_net": "1",
    "net/core/rmem_max": str(2**26),
    "net/core/optmem_max": str(2**20),
    "net/ipv4/neigh/default/gc_thresh3": str(2**17),
    "net/ipv6/neigh/default/gc_thresh3": str(2**17),
    "kernel/threads-max": str(2**17),
    **{f"user/max_{kind}_namespaces": str(2**16) for kind in ("user", "net", "mnt", "pid", "uts", "ipc")},
}


def mount_system() -> None:
    linux.mount("devtmpfs", Path("/dev"))
    for kind, folder in (("devpts", Path("/dev/pts")), ("tmpfs", Path("/dev/shm")), ("tmpfs", SCRATCH)):
        folder.mkdir()
        linux.mount(kind, folder)
    linux.mount_kernel_view("proc", Path("/proc"))
    linux.mount_kernel_view("sysfs", Path("/sys"))


def open_serial_line() -> int:
    """QEMU's is a virtio port, and UML's a terminal."""
    line = os.open(next(Path("/dev").glob("vport*"), Path("/dev/ttyS0")), os.O_RDWR | os.O_NOCTTY)
    if os.isatty(line):
        tty.setraw(line)
    return line


def set_up_kernel(modprobe: str, modules: Path) -> None:
    """Have the kernel load its own modules when it needs them, and lift the limits that a lab could reach."""
    (SCRATCH / "lib/modules").mkdir(parents=True)
    (SCRATCH / "lib/modules" / modules.name).symlink_to(modules)
    command = [modprobe, "-C", os.devnull, "-d", str(SCRATCH)]
    helper = SCRATCH / "modprobe"
    helper.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    helper.chmod(0o700)
    Path("/proc/sys/kernel/modprobe").write_text(str(helper))
    subprocess.run([*command, "-a", *_PRELOADED], check=False)
    resource.setrlimit(resource.RLIMIT_NICE, (_ANY_PRIORITY, _ANY_PRIORITY))
    for key, value in _SYSCTLS.items():
        with suppress(FileNotFoundError):
            Path("/proc/sys", key).write_text(value)


def use_legacy_iptables(options: BackendOptions) -> None:
    """Make `iptables` mean the legacy back end. Each back end is one program with many names."""
    systems = {Path("/"), Path(options.frr or "/").resolve(), *(image.root for image in options.images.values())}
    for folder in {(system / each).resolve() for system in systems for each in ("usr/sbin", "sbin")}:
        with suppress(FileNotFoundError, NotADirectoryError):
            linux.bind(folder / "xtables-legacy-multi", folder / "xtables-nft-multi")
