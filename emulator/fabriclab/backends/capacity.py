"""Whether a lab fits the machine's memory and the kernel's limits.

The needs are low estimates, so that no lab is refused that would have run. docs/performance.md lists them.
"""

import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

from ..common.cores import control_groups, kernel_text
from ..model.errors import InputError
from ..model.fabric import NodeKind
from ..model.lab import LabSpec
from ..model.topology import EXABGP_CONF
from .base import Requirement

_MIB = 2**20
_ROUTER_BYTES, _EXABGP_BYTES, _PORT_BYTES, _ROUTE_BYTES = 16 * _MIB, 30 * _MIB, 700 * 1024, 4096
_GUEST_BYTES, _GUEST_ROOM, _GUEST_MARGIN, _GUEST_GIB = 250 * _MIB, 2048 * _MIB, 6, "FABRICLAB_GUEST_GIB"
_ROUTER_THREADS = 10
_NODE_DESCRIPTORS, _OWN_DESCRIPTORS = 6, 64
_NEIGHBOUR_ENTRIES_A_PORT = 2
_MULTICAST_BYTES_A_PORT = 56
_NAMESPACES = ("user", "net", "mnt", "pid", "uts", "ipc")
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", ("inactive_file", "active_file")),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file")),
}


def shortages(lab: LabSpec, *, in_own_group: bool, copies: int = 1, root: Path = Path("/")) -> list[Requirement]:
    """The limits that the lab would exceed.

    `in_own_group` means that the nodes are descendants of this process, and so share its cgroup limits.
    """
    nodes, ports = lab.topology.nodes.values(), lab.topology.interfaces
    routers = [node.name for node in nodes if node.kind is NodeKind.ROUTER]
    memory = copies * _memory(lab)
    threads = copies * (len(nodes) + _ROUTER_THREADS * len(routers))
    router_ports = [len(ports[name]) for name in routers]
    sysctls = {
        "net.ipv6.neigh.default.gc_thresh3": _NEIGHBOUR_ENTRIES_A_PORT * sum(router_ports) * copies,
        "net.core.optmem_max": _MULTICAST_BYTES_A_PORT * max(router_ports, default=0),
        **dict.fromkeys(("kernel.pid_max", "kernel.threads-max"), threads + _running_threads(root)),
        **{f"user.max_{kind}_namespaces": copies * (len(nodes) + 1) for kind in _NAMESPACES},
    }
    found = [*_machine_memory(root, memory), *_sysctls(root, sysctls)]
    found += _process_limit(
        resource.RLIMIT_NOFILE, "-n", "open files", _OWN_DESCRIPTORS + _NODE_DESCRIPTORS * len(nodes)
    )
    if in_own_group:
        found += [*_group_memory(root, memory), *_group_threads(root, threads)]
        found += _process_limit(resource.RLIMIT_NPROC, "-u", "processes", threads) if os.geteuid() else ()
    return found


def guest_shortages(lab: LabSpec, copies: int = 1, root: Path = Path("/")) -> list[Requirement]:
    """As `shortages`, for a lab in a guest kernel, which has limits of its own for all but memory."""
    memory = copies * (_GUEST_BYTES + _memory(lab))
    return [*_machine_memory(root, memory), *_group_memory(root, memory)]


def guest_memory(lab: LabSpec) -> int:
    """The bytes that the lab's guest may use. The machine gives up only those that the guest touches."""
    if not (asked := os.environ.get(_GUEST_GIB)):
        return _GUEST_ROOM + _GUEST_MARGIN * _memory(lab)
    if not re.fullmatch(r"\d{1,4}(\.\d+)?", asked) or float(asked) < 0.1:
        raise InputError(f"{_GUEST_GIB} is {asked!r}; give a number of GiB, such as 8")
    return int(float(asked) * 2**30)


def _memory(lab: LabSpec) -> int:
    nodes, ports = lab.topology.nodes.values(), lab.topology.interfaces
    # Where aggregates hide prefixes, the size of the tables is not known beforehand.
    prefixes = 0 if lab.intent.aggregates else sum(len(each.prefixes) for each in lab.intent.endpoints or ())
    routers = (node.name for node in nodes if node.kind is NodeKind.ROUTER)
    memory = sum(_ROUTER_BYTES + _PORT_BYTES * len(ports[name]) + _ROUTE_BYTES * prefixes for name in routers)
    return memory + _EXABGP_BYTES * sum(EXABGP_CONF in node.files for node in nodes)


def _machine_memory(root: Path, needed: int) -> Iterator[Requirement]:
    available = _table(root / "proc/meminfo").get("MemAvailable:")
    if available is not None and available * 1024 < needed:
        advice = "end other programs, use a larger machine, or emulate a part of the design"
        yield Requirement("memory", f"the lab needs {_size(needed)}, and {_size(available * 1024)} is free", advice)


def _group_memory(root: Path, needed: int) -> Iterator[Requirement]:
    for controller, (limit_file, usage_file, reclaimable) in _MEMORY_FILES.items():
        for group in control_groups(root, controller):
            if (limit := _number(group / limit_file)) is None:
                continue
            cache = sum(_table(group / "memory.stat").get(key, 0) for key in reclaimable)
            free = max(0, limit - (_number(group / usage_file) or 0) + cache)
            if free < needed:
                advice = f"raise {_shown(root, group / limit_file)} (a container's --memory, or systemd's MemoryMax)"
                yield Requirement("memory", f"the lab needs {_size(needed)}, and its cgroup has {_size(free)}", advice)


def _group_threads(root: Path, needed: int) -> Iterator[Requirement]:
    for group in (*control_groups(root, ""), *control_groups(root, "pids")):
        limit = _number(group / "pids.max")
        if limit is not None and (free := limit - (_number(group / "pids.current") or 0)) < needed:
            advice = f"raise {_shown(root, group / 'pids.max')} (a container's --pids-limit, or systemd's TasksMax)"
            yield Requirement("threads", f"the lab needs {needed:,}, and its cgroup has {free:,}", advice)


def _sysctls(root: Path, needs: dict[str, int]) -> Iterator[Requirement]:
    for key, needed in needs.items():
        limit = _number(root / "proc/sys" / key.replace(".", "/"))
        if limit and limit < needed:  # A limit of 0 forbids any lab, which the backend explains.
            advice = f"`sudo sysctl -w {key}={1 << (2 * needed).bit_length()}`"
            yield Requirement(key, f"the lab needs {needed:,}, and it is {limit:,}", advice)


def _process_limit(kind: int, option: str, name: str, needed: int) -> Iterator[Requirement]:
    """Only the hard limit matters, because the supervisor raises its soft limits to it."""
    limit = resource.getrlimit(kind)[1]
    if 0 <= limit < needed:
        advice = f"raise the hard limit, `ulimit -H {option}`, to {2 * needed} in /etc/security/limits.conf"
        yield Requirement(name, f"the lab needs {needed:,}, and the limit is {limit:,}", advice)


def _running_threads(root: Path) -> int:
    words = kernel_text(root / "proc/loadavg").split()
    return int(words[3].partition("/")[2]) if words else 0


def _number(file: Path) -> int | None:
    text = kernel_text(file).strip()
    return int(text) if text.isdigit() else None


def _table(file: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, kernel_text(file).splitlines())}


def _shown(root: Path, file: Path) -> Path:
    return "/" / file.relative_to(root)


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / _MIB:.0f} MiB"
