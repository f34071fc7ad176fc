import pytest

from fabriclab.backends.capacity import shortages
from fabriclab.labfile.load import load_lab

MIB = 2**20
GROUP = "sys/fs/cgroup/jobs"
ROOMY = {
    "proc/meminfo": "MemTotal: 9000000 kB\nMemAvailable: 8000000 kB\n",
    "proc/loadavg": "0.1 0.1 0.1 1/1000 77\n",
    "proc/self/cgroup": "4:memory:/old\n0::/jobs/ours\n",
    "proc/sys/kernel/pid_max": 32768,
    f"{GROUP}/ours/memory.max": "max",
    f"{GROUP}/ours/pids.max": "max",
}
NEARLY_FULL = {f"{GROUP}/memory.max": 1000 * MIB, f"{GROUP}/memory.current": 950 * MIB}


@pytest.fixture(scope="module")
def lab():
    return load_lab("leaf-spine")


def machine(root, files):
    for name, content in (ROOMY | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n".rstrip() + "\n")
    return root


@pytest.mark.parametrize(
    ("files", "found", "advice"),
    [
        ({"proc/meminfo": "MemAvailable: 51200 kB"}, "50 MiB is free", "a larger machine"),
        (NEARLY_FULL, "its cgroup has 50 MiB", "raise /sys/fs/cgroup/jobs/memory.max"),
        ({"sys/fs/cgroup/memory/old/memory.limit_in_bytes": 64 * MIB}, "has 64 MiB", "old/memory.limit_in_bytes"),
        ({f"{GROUP}/pids.max": 100, f"{GROUP}/pids.current": 60}, "its cgroup has 40", "jobs/pids.max"),
        ({"proc/sys/kernel/pid_max": 1024}, "needs 1,066, and it is 1,024", "kernel.pid_max=4096"),
        ({"proc/sys/net/ipv6/neigh/default/gc_thresh3": 16}, "it is 16", "net.ipv6.neigh.default.gc_thresh3="),
        ({"proc/sys/net/core/optmem_max": 100}, "it is 100", "net.core.optmem_max="),
        ({"proc/sys/user/max_net_namespaces": 6}, "needs 7", "user.max_net_namespaces="),
    ],
)
def test_a_shortage_names_the_setting_to_raise(lab, tmp_path, files, found, advice):
    (shortage,) = shortages(lab, in_own_group=True, root=machine(tmp_path, files))
    assert shortage.blocks and found in shortage.found and advice in shortage.advice


@pytest.mark.parametrize(
    ("files", "in_own_group"),
    [({}, True), (NEARLY_FULL | {f"{GROUP}/memory.stat": f"inactive_file {500 * MIB}"}, True), (NEARLY_FULL, False)],
    ids=["roomy", "full of cache", "containers have their own groups"],
)
def test_a_lab_that_fits_is_not_refused(lab, tmp_path, files, in_own_group):
    assert shortages(lab, in_own_group=in_own_group, root=machine(tmp_path, files)) == []
