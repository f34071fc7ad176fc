"""Moving the supervisor into the lab's own namespaces.

Three processes come out of it. The caller stays outside and waits. Process 1 of the lab is a `cat` that
reads a pipe from the caller, so the kernel ends the whole lab however the caller dies. The supervisor goes on inside.
"""

import os
import resource
import signal
import subprocess
from pathlib import Path
from typing import NoReturn

from .. import linux
from ..linux import Namespace

_KINDS = Namespace.USER | Namespace.MOUNT | Namespace.PID | Namespace.NETWORK | Namespace.IPC
_FORWARDED = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def isolate() -> None:
    if os.geteuid() == 0:
        _unshare_keeping_ids()
    else:
        _unshare_as_root()
    linux.make_mounts_private()
    linux.make_read_only(Path("/"), recursive=True)
    first = subprocess.Popen(["cat"], stdin=subprocess.PIPE, preexec_fn=adopt_orphans, start_new_session=True)
    assert first.stdin
    signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
    if supervisor := os.fork():
        _wait_for(supervisor, first)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
    first.stdin.close()
    first.returncode = 0  # It is not this process's child.
    linux.mount_kernel_view("proc", Path("/proc"))
    # This limit belongs to the lab's user namespace. Without it, a node could mount the machine's cgroups.
    Path("/proc/sys/user/max_cgroup_namespaces").write_text("0")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def adopt_orphans() -> None:
    """With SIGCHLD ignored the kernel reaps children, so any idle program can be a process 1."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def _unshare_as_root() -> None:
    user, group = os.geteuid(), os.getegid()
    linux.unshare(_KINDS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def _unshare_keeping_ids() -> None:
    """Root must still read an installation in someone's home. Only a process left outside can map every ID."""
    caller = os.getpid()
    wait, release = os.pipe()
    if not (mapper := os.fork()):
        status = 1
        try:
            os.close(release)
            os.read(wait, 1)
            for name in ("uid_map", "gid_map"):
                ranges = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
                Path(f"/proc/{caller}", name).write_text("".join(f"{low} {low} {size}\n" for low, _, size in ranges))
            status = 0
        finally:
            os._exit(status)
    try:
        linux.unshare(_KINDS)
    finally:
        os.close(wait)
        os.close(release)
        _, status = os.waitpid(mapper, 0)
    if status:
        raise PermissionError("mapping user IDs: Operation not permitted")


def _wait_for(supervisor: int, first: subprocess.Popen[bytes]) -> NoReturn:
    for number in _FORWARDED:
        signal.signal(number, lambda received, _: os.kill(supervisor, received))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
    os.waitid(os.P_PID, supervisor, os.WEXITED | os.WNOWAIT)
    signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
    status = os.waitstatus_to_exitcode(os.waitpid(supervisor, 0)[1])
    first.kill()
    first.wait()  # Returns only when every process of the lab is gone.
    os._exit(status if status >= 0 else 128 - status)
