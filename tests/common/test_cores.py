import os

import pytest

from fabriclab.common.cores import allowed_cores, idle_cores


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 cores, of which we may use 16."""
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))

    def with_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return with_files


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        ({"sys/fs/cgroup/ci/job/cpu.max": "max 100000\n"}, 16),
        ({"sys/fs/cgroup/ci/job/cpu.max": "150000 100000\n"}, 2),
        ({"sys/fs/cgroup/ci/job/cpu.max": "800000 100000\n", "sys/fs/cgroup/ci/cpu.max": "300000 100000\n"}, 3),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000\n", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_a_containers_quota_counts(machine, files, cores):
    assert allowed_cores(machine({"proc/self/cgroup": "1:cpu:/\n0::/ci/job\n", **files})) == cores


@pytest.mark.parametrize(("running", "idle"), [(1, 16), (62, 4), (200, 0)])
def test_other_programs_take_idle_cores_away(machine, running, idle):
    assert idle_cores(2, machine({"proc/loadavg": f"0.1 0.1 0.1 {running}/900 12345\n"})) == idle
