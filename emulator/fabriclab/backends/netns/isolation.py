"""Moving the supervisor into the lab's own namespaces.

caller              stays outside, maps the lab's user IDs, and waits
  maker             makes the namespaces, which a process with threads could not, and waits
    cat             the lab's process 1. It reads from the caller, so the lab ends however the caller does
    supervisor      the one in which `isolate` returns
"""

import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from .. import linux
from ..linux import Namespace

_KINDS = Namespace.USER | Namespace.MOUNT | Namespace.PID | Namespace.NETWORK | Namespace.IPC
_TCP_BUCKETS = 256
_FORWARDED = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def isolate() -> None:
    outside, inside = socket.socketpair()
    signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
    if maker := os.fork():
        inside.close()
        try:
            if outside.recv(1):
                outside.send(bytes([_map_ids(maker)]))
        finally:
            os._exit(_wait_for(maker))
    outside.close()
    with inside:
        first = _make_namespaces(inside)
    if supervisor := os.fork():
        status = _wait_for(supervisor)
        first.kill()
        first.wait()  # Returns only when every process of the lab is gone.
        os._exit(status)
    first.returncode = 0  # It is not this process's child.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
    linux.mount_kernel_view("proc", Path("/proc"))
    # This limit belongs to the lab's user namespace. Without it, a node could mount the machine's cgroups.
    Path("/proc/sys/user/max_cgroup_namespaces").write_text("0")
    # Without a table of its own, a node lists its connections by walking the whole machine's. Linux 6.1 brought this.
    with suppress(OSError):
        Path("/proc/sys/net/ipv4/tcp_child_ehash_entries").write_text(str(_TCP_BUCKETS))


def adopt_orphans() -> None:
    """With SIGCHLD ignored the kernel reaps children, so any idle program can be a process 1."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def _make_namespaces(caller: socket.socket) -> subprocess.Popen[bytes]:
    linux.unshare(_KINDS)
    caller.send(b"!")
    if number := ord(caller.recv(1)):
        raise OSError(number, f"mapping user IDs: {os.strerror(number)}")
    linux.make_mounts_private()
    linux.make_read_only(Path("/"), recursive=True)
    return subprocess.Popen(["cat"], stdin=caller.fileno(), preexec_fn=adopt_orphans, start_new_session=True)


def _map_ids(maker: int) -> int:
    """Map the lab's user and group IDs, and return an errno or 0.

    Root keeps every ID, because it may have to read an installation in another user's home.
    """
    try:
        if os.geteuid():
            Path(f"/proc/{maker}/setgroups").write_text("deny")
        for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
            ranges = map(str.split, Path("/proc/self", name).read_text().splitlines())
            identity = "".join(f"{low} {low} {size}\n" for low, _, size in ranges)
            Path(f"/proc/{maker}", name).write_text(f"0 {own} 1" if os.geteuid() else identity)
    except OSError as error:
        return error.errno or 1
    return 0


def _wait_for(child: int) -> int:
    """Forward signals to the child until it ends, and return its status as a shell would."""
    for number in _FORWARDED:
        signal.signal(number, lambda received, _: os.kill(child, received))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # Not yet reaped, so its number cannot pass to another.
    for number in _FORWARDED:
        signal.signal(number, signal.SIG_IGN)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else 128 - status
