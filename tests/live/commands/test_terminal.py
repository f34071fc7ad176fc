"""What long commands show while they run, on a terminal and in a pipe, and what a deployed lab does not repeat."""

import os
import pty
import re
import signal
import subprocess
import termios
from contextlib import suppress

import pytest

from tests.live.cli import COMMAND, fabriclab

LAB = """
version: 1
name: {name}
fabric: {{kind: leaf-spine, leaves: 2, spines: 1}}
probes: {{flows: 0}}
"""
SCENARIO = "scenarios: {cut: {steps: [{fail: link leaf1 spine1}, {fail: node leaf2}]}}\n"
NAME = f"terminal-{os.getpid()}"
CHECKED = re.compile(r"^Checked \d+ pairs among 2 routers \(.*\)\. Left out: .*\.$", re.MULTILINE)
ERASED, CURSOR_OFF, CURSOR_ON = "\x1b[2K", "\x1b[?25l", "\x1b[?25h"


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab.yml").write_text(LAB.format(name=NAME))
    (tmp_path / "cut.yml").write_text(LAB.format(name=NAME) + SCENARIO)
    (tmp_path / "new.yml").write_text(LAB.format(name=NAME) + 'policy: {add: {spine1: "ip prefix-list A permit any"}}')


def on_terminal(*words, status=0, interrupt_at=None, term="xterm"):
    """Standard error is a terminal and standard output a pipe. Returns what each was sent."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    environment = {key: value for key, value in os.environ.items() if key != "COLUMNS"} | {"TERM": term}
    drawn = b""
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with suppress(OSError):  # Linux ends a terminal's output with EIO.
            while chunk := os.read(ours, 4096):
                drawn += chunk
                if interrupt_at and interrupt_at.encode() in drawn:
                    process.send_signal(signal.SIGINT)
                    interrupt_at = None
        printed = process.stdout.read().decode()
    os.close(ours)
    assert process.returncode == status, drawn.decode() + printed
    assert drawn.rfind(CURSOR_ON.encode()) >= drawn.rfind(CURSOR_OFF.encode())
    return drawn.decode(), printed


def left_on_screen(drawn):
    return drawn.rpartition(ERASED)[2].strip()


@pytest.mark.parametrize(
    ("words", "status", "counts"),
    [
        ("run cut.yml", 0, ["3/3 nodes", "0/2 steps", "1/2 steps", "cut: fail node leaf2", "2/2 steps"]),
        ("sweep lab.yml", 1, ["0/3 failures", "3/3 failures"]),
        ("diff cut.yml", 0, ["running cut.yml", "2/2 steps"]),
        ("rollout lab.yml new.yml", 0, ["0/2 steps", "rollout: roll back node spine1", "2/2 steps"]),
    ],
)
def test_a_bar_counts_the_work_and_gives_way_to_a_verdict_that_says_what_was_checked(words, status, counts):
    drawn, printed = on_terminal(*words.split(), status=status)
    assert [count for count in counts if count not in drawn] == []
    assert left_on_screen(drawn) == ""
    assert CHECKED.search(printed) and printed.splitlines()[-1].startswith(NAME) and "\x1b" not in printed


def test_ctrl_c_takes_the_bar_away():
    drawn, printed = on_terminal("run", "cut.yml", interrupt_at="0/2 steps", status=130)
    assert (left_on_screen(drawn), printed) == ("", "")


def test_an_error_stands_alone_where_the_bar_was(tmp_path):
    drawn, _ = on_terminal("run", "lab.yml", "--frr", str(tmp_path), status=2)
    assert ERASED in drawn and left_on_screen(drawn).startswith("error: ")


def test_a_lab_that_is_kept_says_so_after_the_bar_has_gone():
    try:
        drawn, printed = on_terminal("run", "lab.yml", "--keep", "--verbose")
        assert f"{NAME} is still deployed; `fabriclab destroy {NAME}` ends it\r\n" in drawn
        assert "Skipped check" in printed
    finally:
        fabriclab("destroy", "lab.yml")


def test_a_pipe_and_a_dumb_terminal_get_a_line_for_each_sentence():
    for lines in (fabriclab("run", "lab.yml").stderr, on_terminal("run", "lab.yml", term="dumb")[0]):
        sentences = [re.fullmatch(r" *\d+\.\ds  (.*)", line)[1] for line in lines.splitlines()]
        assert sentences == ["starting 3 nodes and 2 links", "waiting for the lab to settle"]


def test_a_deployed_lab_does_not_repeat_its_warnings_after_each_command(tmp_path):
    neighbor = (
        r'policy: {add: {spine1: "router bgp\n neighbor 192.0.2.1 remote-as 9\n neighbor 192.0.2.1 shutdown\nexit"}}'
    )
    (tmp_path / "lab.yml").write_text(LAB.format(name=NAME) + neighbor)
    try:
        assert "3/3 nodes" in on_terminal("deploy", "lab.yml")[0]
        assert "192.0.2.1" in fabriclab("check", "lab.yml").stdout
        failed = fabriclab("fail", "lab.yml", "link", "leaf1", "spine1").stdout
        assert "1 earlier warning" in failed and "expected warning" in failed
        assert "192.0.2.1" not in failed and "partition" not in failed
        assert failed.splitlines()[-1] == "fail link leaf1 spine1: passed"
        assert "192.0.2.1" in fabriclab("restore", "lab.yml", "--verbose").stdout
    finally:
        fabriclab("destroy", "lab.yml")
