"""fabriclab is killed at random moments, and must leave nothing behind and nothing broken."""

import ctypes
import gzip
import json
import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.live.cli import COMMAND, fabriclab
from tests.live.processes import descendants, eventually, has_ended

KILLS = 50
SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGKILL
PR_SET_CHILD_SUBREAPER = 36
LAB = """
version: 1
name: killed
fabric: {kind: leaf-spine, leaves: 2, spines: 2}
injectors:
  outside: {attach: [leaf1], asn: 64512, announce: [{prefix: 10.9.0.0/16, bandwidth: 400G}]}
scenarios:
  link: {steps: [fail: link leaf2 spine1]}
  node: {steps: [fail: node spine2]}
"""


@pytest.fixture
def orphans_come_here():
    """So that a process which outlives fabriclab is still among our descendants."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    yield
    prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def assert_whole(out):
    """A killed run has removed the earlier files, and may not have written its own."""
    whole = {
        "result.json": lambda path: json.loads(path.read_text())["status"] == "passed",
        "recording.json.gz": lambda path: json.loads(gzip.decompress(path.read_bytes()))["scenarios"],
        "junit.xml": lambda path: ElementTree.parse(path).find(".//testcase") is not None,
        "report.html": lambda path: path.read_text().rstrip().endswith("</html>"),
    }
    assert [name for name, is_whole in whole.items() if (out / name).exists() and not is_whole(out / name)] == []


def test_nothing_is_left_and_every_result_is_whole(tmp_path, orphans_come_here):
    lab, out, temporary = tmp_path / "lab.yml", tmp_path / "out", tmp_path / "temporary"
    lab.write_text(LAB)
    temporary.mkdir()
    words, environment = ["run", lab, "--out", out], os.environ | {"TMPDIR": str(temporary)}
    mounts, others = Path("/proc/self/mountinfo").read_text(), set(descendants(os.getpid()))
    started = time.monotonic()
    fabriclab(*words, env=environment)
    length = time.monotonic() - started

    chance, killed = random.Random(1), 0
    while killed < KILLS:
        number, moment = SIGNALS[killed % len(SIGNALS)], chance.uniform(0, length)
        # A terminal and a CI runner signal the whole group, and `kill` the one process.
        send = chance.choice((os.kill, os.killpg))
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*COMMAND, *words], env=environment, start_new_session=True, **quiet) as run:
            with suppress(subprocess.TimeoutExpired):
                run.communicate(timeout=moment)
            if run.returncode is None:
                send(run.pid, number)
            said = run.communicate(timeout=120)[1]
        case = f"{number.name} by {send.__name__} at {moment:.2f} s of {length:.2f} s\n{said}"
        assert run.returncode in (0, -number, 128 + number), case
        killed += run.returncode != 0
        print(case.partition("\n")[0], "gave", run.returncode)

        # A namespace lasts only while a process or a mount holds it.
        eventually(lambda: all(map(has_ended, set(descendants(os.getpid())) - others)))
        assert Path("/proc/self/mountinfo").read_text() == mounts, case
        assert not list(temporary.iterdir()), case
        assert "Traceback" not in said or "fabriclab/cli/main.py" not in said, case  # Python's own start-up aside.
        assert_whole(out)
    fabriclab(*words, env=environment)
