"""Telling from a script's trace that it has done its work."""

import subprocess

import pytest

from fabriclab.backends.exec_lines import idling
from fabriclab.model.topology import NodeFile


@pytest.mark.parametrize(
    ("script", "is_idle"),
    [
        ("sleep infinity", True),
        ("while true; do sleep 5; done", True),
        ("while :\ndo\n  echo alive\n  sleep 1m\ndone\n", True),
        ("while sleep 60; do :; done", True),
        ("sleep 5; ip link set eth1 up; while true; do sleep 5; done", False),
        ("while true; do sleep 1; ip link set eth1 up && break; done", False),
        ("while true; do sleep 1; echo again; break; done", False),
    ],
)
def test_the_first_sleep_of_a_script(script, is_idle):
    traced = subprocess.run(["sh", "-c", f"sleep() {{ exit; }} 2>/dev/null; set -x; {script}"], capture_output=True)
    assert b"+ sleep " in traced.stderr
    assert idling("sh /start.sh", [NodeFile(script.encode(), "start.sh")])(traced.stderr) is is_idle


def test_a_loop_in_the_background_is_not_the_end():
    assert not idling("while true; do sleep 5; done & ip link set eth1 up", [])(b"+ true\n+ sleep 5\n")
