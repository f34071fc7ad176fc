"""Booting a guest kernel. It sees the machine's files read-only, has no network, and talks over one serial line."""

import lzma
import os
import resource
import shlex
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import IO

from .. import linux, pace
from .choice import UML, Guest, program
from .system import SCRATCH

_STAGE = Path("/dev/shm")  # Covered only in the lab's mount namespace, so that nothing is left of what is put there.
_INIT, _INPUT = _STAGE / "init", _STAGE / "input"
# Without a locale, a program that starts opens a dozen files fewer.
_ENVIRONMENT = {"LC_ALL": "C", "TMPDIR": str(SCRATCH), pace.VARIABLE: str(pace.IN_A_GUEST)}

# A guest lives for minutes and has one user. Its self-tests and defences would only cost time.
_ARGUMENTS = (
    *("quiet", "panic=-1", "mitigations=off", "init_on_alloc=0", "cryptomgr.notests", "audit=0", "lsm=none"),
    "pty.legacy_count=0",
    "initcall_blacklist=raid6_select_algo,calibrate_xor_blocks",
)
_MOST_TURNS = 64
_INITRAMFS_INIT = """#!/busybox sh
for module in /*.ko; do /busybox insmod $module; done
/busybox mkdir /machine
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=524288 machine /machine
exec /busybox switch_root /machine {init}
"""


@contextmanager
def on_one_processor() -> Iterator[None]:
    """Keep this process and its children on one processor. Call this before entering the lab's namespaces.

    UML passes each system call and page fault between two processes, which is quicker on one processor. Guests take
    turns at the processors by binding a socket's name, which is free again however the guest ends.
    """
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as claim:
        for turn, processor in product(range(_MOST_TURNS), sorted(os.sched_getaffinity(0), reverse=True)):
            with suppress(OSError):
                claim.bind(f"\0fabriclab-guest-{processor}-{turn}")
                os.sched_setaffinity(0, {processor})
                break
        yield


def boot(guest: Guest, memory: int, command: Sequence[str], stdin: bytes, console: IO[bytes]) -> socket.socket:
    """Run `command` as the guest's process 1, and return our end of its serial line, which closes when it ends.

    Call this inside the lab's namespaces. The guest ends with them.
    """
    linux.mount("tmpfs", _STAGE, f"mode=700,size={2 * memory}")
    _INPUT.write_bytes(stdin)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # UML ends a panic by dumping its whole memory.
    ours, theirs = socket.socketpair()
    # UML wants a descriptor of its own for each direction.
    with theirs, theirs.dup() as copy:
        line = theirs.fileno(), copy.fileno()
        words = (_uml if guest.name == UML else _qemu)(guest, memory // 2**20, line)
        environment = shlex.join(f"{key}={value}" for key, value in (os.environ | _ENVIRONMENT).items())
        start = f"exec /usr/bin/env -i -- {environment} {shlex.join(command)} <{_INPUT}"
        _INIT.write_bytes(os.fsencode(f"#!/bin/sh\ncd {shlex.quote(_working_folder())}\n{start}\n"))
        _INIT.chmod(0o700)
        subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=console,
            pass_fds=line,
            env={"TMPDIR": str(_STAGE), "HOME": str(_STAGE)},
            start_new_session=True,  # UML signals its whole process group when it ends.
        )
    return ours


def _working_folder() -> str:
    """PYTHONPATH may be relative to it."""
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        return "/"


def _uml(guest: Guest, megabytes: int, line: tuple[int, int]) -> list[str]:
    return [
        *(str(guest.kernel), f"mem={megabytes}M", f"uml_dir={_STAGE}", *_ARGUMENTS, "lpj=1000000"),
        *("rootfstype=hostfs", "rootflags=/", "ro", "devtmpfs.mount=0", f"init={_INIT}"),
        *("con=null", "con0=null,fd:1", "ssl=null", f"ssl0=fd:{line[0]},fd:{line[1]}"),
    ]


def _qemu(guest: Guest, megabytes: int, line: tuple[int, int]) -> list[str]:
    initramfs = _STAGE / "initramfs"
    initramfs.write_bytes(_archive(_initramfs_files(guest)))
    processors = min(len(os.sched_getaffinity(0)), 8)
    return [
        *(str(program("qemu-system-x86_64")), "-accel", "tcg", "-cpu", "Nehalem", "-smp", str(processors)),
        *("-m", f"{megabytes}M", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-kernel", str(guest.kernel), "-initrd", str(initramfs), "-serial", "file:/dev/stdout"),
        *("-append", " ".join(["console=ttyS0", "norandmaps", *_ARGUMENTS])),
        *("-virtfs", "local,path=/,mount_tag=machine,security_model=none,multidevs=remap,readonly=on"),
        *("-chardev", f"socket,id=line,fd={line[0]}", "-device", "virtio-serial-pci"),
        *("-device", "virtserialport,chardev=line"),
    ]


def _initramfs_files(guest: Guest) -> dict[str, bytes]:
    """Just enough to mount the machine's files."""
    (_STAGE / "lib/modules").mkdir(parents=True)
    (_STAGE / "lib/modules" / guest.modules.name).symlink_to(guest.modules)
    ask = [str(program("modprobe")), "-C", os.devnull, "-d", str(_STAGE), "-S", guest.modules.name, "--show-depends"]
    wanted = ["-a", "virtio_pci", "virtio_console", "9pnet_virtio", "9p"]
    lines = subprocess.run([*ask, *wanted], capture_output=True, text=True, check=False).stdout.splitlines()
    modules = dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod "))
    files = {
        f"{order:02}.ko": lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
        for order, module in enumerate(modules)
    }
    busybox = Path(str(program("busybox"))).read_bytes()
    return files | {"busybox": busybox, "init": _INITRAMFS_INIT.format(init=_INIT).encode()}


def _archive(executables: Mapping[str, bytes]) -> bytes:
    """A cpio archive in the `newc` format."""
    archive = bytearray()
    for inode, (name, content) in enumerate({**executables, "TRAILER!!!": b""}.items(), 1):
        fields = inode, 0o100755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0
        for part in (f"070701{''.join(f'{each:08x}' for each in fields)}{name}\0".encode(), content):
            archive += part + bytes(-len(part) % 4)
    return bytes(archive)
