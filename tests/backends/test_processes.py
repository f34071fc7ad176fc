import os
from pathlib import Path

import pytest

from fabriclab.backends import processes


def test_both_streams_come_in_order_with_the_status():
    assert processes.run(["sh", "-c", "echo a; echo b >&2; echo c; exit 3"], 60) == (3, "a\nb\nc\n")


def test_a_command_past_its_deadline_is_ended_with_its_children(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(TimeoutError):
        processes.run(["sh", "-c", f"sleep 600 >{pipe} & wait"], 0.2)
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_endless_output_is_an_error_for_the_command():
    status, output = processes.run(["yes"], 60)
    assert status == 1
    assert len(output) <= 16 * 2**20


def test_a_zombie_is_not_running():
    child = os.posix_spawnp("true", ["true"], os.environ)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    assert not processes.is_running(Path(f"/proc/{child}"))
    assert processes.is_running(Path("/proc/self"))
    os.waitpid(child, 0)
