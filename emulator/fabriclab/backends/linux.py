"""The system calls that Python 3.11 lacks, and those that a Python built for an old C library leaves out."""

import ctypes
import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntFlag
from pathlib import Path

_MS_BIND, _MS_REC, _MS_PRIVATE, _MNT_DETACH = 0x1000, 0x4000, 0x40000, 2
_MS_RDONLY, _MS_NOSUID, _MS_NODEV, _MS_NOEXEC = 1, 2, 4, 8
_AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = -100, 0x8000, 1
# The same on every architecture; glibc has wrappers only from 2.36.
_SYS_PIDFD_SEND_SIGNAL, _SYS_PIDFD_OPEN, _SYS_MOUNT_SETATTR = 424, 434, 442
_MFD_CLOEXEC, _MFD_ALLOW_SEALING, _F_ADD_SEALS, _F_SEAL_GROW = 1, 2, 1033, 4

_OWN_NETWORK = Path("/proc/thread-self/ns/net")

_libc = ctypes.CDLL(None, use_errno=True)


class Namespace(IntFlag):
    MOUNT = 0x00020000
    UTS = 0x04000000
    IPC = 0x08000000
    USER = 0x10000000
    PID = 0x20000000
    NETWORK = 0x40000000


def _check(result: int, action: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{action}: {os.strerror(number)}")
    return result


def memory_file(name: str) -> int:
    """Create an empty file in memory, and return its descriptor."""
    return _check(_libc.memfd_create(name.encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING), "creating a file in memory")


def forbid_growth(memory_file: int) -> None:
    fcntl.fcntl(memory_file, _F_ADD_SEALS, _F_SEAL_GROW)


def peek_at_pipe(pipe: int, size: int) -> bytes:
    """Read from a pipe, and leave the bytes in it."""
    copy, its_input = os.pipe()
    try:
        return os.read(copy, _check(_libc.tee(pipe, its_input, ctypes.c_size_t(size), 0), "copying a pipe"))
    finally:
        os.close(copy)
        os.close(its_input)


def open_process(pid: int) -> int:
    """A descriptor that becomes readable when the process ends."""
    return _check(_libc.syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0))), "opening a process")


def signal_process(descriptor: int, number: int) -> None:
    """Send a signal. `descriptor` is from `open_process`, or is the process's open folder in any /proc."""
    arguments = _SYS_PIDFD_SEND_SIGNAL, descriptor, number, 0, 0
    _check(_libc.syscall(*map(ctypes.c_long, arguments)), "signalling a process")


def unshare(kinds: Namespace) -> None:
    _check(_libc.unshare(int(kinds)), "creating namespaces")


def enter(descriptor: int, kind: Namespace) -> None:
    _check(_libc.setns(descriptor, int(kind)), "entering a namespace")


@contextmanager
def in_network(descriptor: int) -> Iterator[None]:
    """Move this thread into a network namespace, and back."""
    home = os.open(_OWN_NETWORK, os.O_RDONLY)
    try:
        enter(descriptor, Namespace.NETWORK)
        try:
            yield
        finally:
            enter(home, Namespace.NETWORK)
    finally:
        os.close(home)


def open_socket(network: int, family: int, kind: int, protocol: int = 0) -> socket.socket:
    with in_network(network):
        return socket.socket(family, kind, protocol)


def ask_socket(opened: socket.socket, level: int, option: int, request: bytes) -> bytes:
    """`getsockopt` for an option that reads a request from the buffer that it answers in."""
    buffer, size = ctypes.create_string_buffer(request, len(request)), ctypes.c_uint32(len(request))
    _check(_libc.getsockopt(opened.fileno(), level, option, buffer, ctypes.byref(size)), "reading a socket option")
    return buffer.raw


def new_network() -> int:
    """Create a network namespace and return its descriptor. Closing the descriptor removes the namespace."""
    with _OWN_NETWORK.open("rb") as own, in_network(own.fileno()):  # Only for the way back.
        unshare(Namespace.NETWORK)
        return os.open(_OWN_NETWORK, os.O_RDONLY)


@contextmanager
def new_pid_namespace() -> Iterator[None]:
    """This thread's next child becomes process 1 of a new PID namespace."""
    with Path("/proc/thread-self/ns/pid").open("rb") as home:
        unshare(Namespace.PID)
        try:
            yield
        finally:
            enter(home.fileno(), Namespace.PID)


def _mount(source: Path | str, target: Path, kind: str, flags: int, options: str = "") -> None:
    arguments = os.fsencode(source), bytes(target), kind.encode(), ctypes.c_ulong(flags), os.fsencode(options)
    _check(_libc.mount(*arguments), f"mounting {source} on {target}")


def mount(kind: str, target: Path, options: str = "") -> None:
    _mount(kind, target, kind, _MS_NOSUID, options)


def mount_kernel_view(kind: str, target: Path, *, read_only: bool = False) -> None:
    """Mount proc or sysfs. A user namespace may do so only with flags as strict as the machine's own."""
    _mount(kind, target, kind, _MS_NOSUID | _MS_NODEV | _MS_NOEXEC | (_MS_RDONLY if read_only else 0))


def bind(source: Path, target: Path) -> None:
    _mount(source, target, "", _MS_BIND | _MS_REC)


def make_mounts_private() -> None:
    _mount("none", Path("/"), "", _MS_REC | _MS_PRIVATE)


def make_read_only(target: Path, *, recursive: bool) -> None:
    _change_mount(target, _MOUNT_ATTR_RDONLY, 0, recursive=recursive)


def make_writable(target: Path) -> None:
    _change_mount(target, 0, _MOUNT_ATTR_RDONLY, recursive=False)


def _change_mount(target: Path, to_set: int, to_clear: int, *, recursive: bool) -> None:
    attributes = (ctypes.c_uint64 * 4)(to_set, to_clear, 0, 0)
    result = _libc.syscall(
        ctypes.c_long(_SYS_MOUNT_SETATTR),
        ctypes.c_long(_AT_FDCWD),
        bytes(target),
        ctypes.c_long(_AT_RECURSIVE if recursive else 0),
        attributes,
        ctypes.c_size_t(ctypes.sizeof(attributes)),
    )
    _check(result, f"changing the mount {target}")


def change_root(root: Path) -> None:
    """Make `root` the root directory. Unlike chroot, this unmounts the old tree, so there is no way back."""
    os.chdir(root)
    _check(_libc.pivot_root(b".", b"."), "changing the root")
    _check(_libc.umount2(b".", _MNT_DETACH), "detaching the old root")
    os.chdir("/")
