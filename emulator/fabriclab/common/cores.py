"""How many cores this process may use, and how many of those have nothing else to do."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_QUOTA_FILES = {"": ("cpu.max",), "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}


def allowed_cores(root: Path = Path("/")) -> int:
    """A container with a quota, such as `--cpus 2`, still sees every core of its host."""
    return min((len(os.sched_getaffinity(0)), *_quotas(root)))


def idle_cores(own_threads: int, root: Path = Path("/")) -> int:
    """At this instant. Up to `own_threads` of the running threads are the caller's."""
    words = kernel_text(root / "proc/loadavg").split()
    running = int(words[3].partition("/")[0]) if words else 0
    return max(0, min(allowed_cores(root), (os.cpu_count() or 1) - max(0, running - own_threads)))


def _quotas(root: Path) -> Iterator[int]:
    for controller, files in _QUOTA_FILES.items():
        for group in control_groups(root, controller):
            words = " ".join(kernel_text(group / name) for name in files).split()
            if len(words) == 2 and all(map(str.isdigit, words)):
                yield math.ceil(int(words[0]) / int(words[1]))


def control_groups(root: Path, controller: str) -> Iterator[Path]:
    """Our cgroup and its ancestors. For cgroup v2, `controller` is the empty string."""
    for line in kernel_text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / group for group in (own, *own.parents))


def kernel_text(file: Path) -> str:
    """The file's text, or an empty string if this kernel or namespace does not show the file."""
    with suppress(OSError):
        return file.read_text()
    return ""
