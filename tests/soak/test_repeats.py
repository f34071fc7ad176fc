"""The same lab gives the same verdicts, on a quiet machine and on a saturated one."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.live.cli import document

# A run mostly waits for FRR's timers, and runs side by side must succeed too.
AT_ONCE = 2


def verdicts(_=None):
    result = document("run", "bag")
    return {
        (scenario["name"], step["name"], check["name"]): (
            check["status"],
            sorted((each["code"], each["nodes"]) for each in check["findings"] if each["severity"] != "warning"),
        )
        for scenario in result["scenarios"]
        for step in scenario["steps"] or [scenario]
        for check in step["checks"]
    }


@contextmanager
def busy_processes(count):
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


@pytest.fixture(scope="module")
def first():
    return verdicts()


def test_twenty_runs_agree(first):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        assert list(pool.map(verdicts, range(19))) == [first] * 19


def test_ten_more_agree_while_every_core_is_saturated(first):
    with busy_processes(len(os.sched_getaffinity(0))), ThreadPoolExecutor(AT_ONCE) as pool:
        assert list(pool.map(verdicts, range(10))) == [first] * 10
