"""On real shells, with an `ip` that only pretends."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from fabriclab.backends.exec_lines import run_exec_line

IP = """#!/bin/sh
case "$*" in *eht1*) echo 'Cannot find device "eht1"' >&2; exit 1;; *310*) echo 'Error: bad prefix' >&2; exit 1;; esac
"""
BAD, GOOD = "ip link set eht1 up", "ip link set eth1 up"
NO_SETTING = "echo 1 > /proc/sys/net/ipv4/no-such-folder/setting"
SCRIPTS = {
    "sound": (f"{GOOD}; echo error: none; {GOOD}", []),
    "hidden by a later command": (f"{BAD}; {GOOD}", [BAD]),
    "in a loop": (
        "for n in 31 310; do ip addr add 10.0.0.$n dev eth1; done; true",
        ["ip addr add 10.0.0.310 dev eth1"],
    ),
    "a mistyped program": (f"ipp link set eth1 up\n{GOOD}", ["ipp link set eth1 up"]),
    "silenced": (f"{BAD} || true; {GOOD}", []),
    "only one is silenced": (f"{BAD} || :; ip link set eht1 down; {GOOD}", ["ip link set eht1 down"]),
    "never reached": (f"false && {GOOD}", ["false", GOOD]),
    "reached before the failure": ("port=eth1; ip link set $port up; false", ["false"]),
    "a setting that does not exist": (f"{NO_SETTING}; {GOOD}", [NO_SETTING]),
}


@pytest.fixture
def failures(tmp_path):
    (tmp_path / "ip").write_text(IP)
    (tmp_path / "ip").chmod(0o755)

    def run(words):
        env = {"PATH": f"{tmp_path}:{os.defpath}"}
        done = subprocess.run(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
        return done.returncode, done.stdout

    return lambda line: [each.command for each in run_exec_line(line, run, lambda path: Path(path).read_text())]


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(("script", "expected"), SCRIPTS.values(), ids=SCRIPTS)
def test_each_command_that_fails_in_a_script_is_found(failures, tmp_path, shell, script, expected):
    file = tmp_path / "setup"
    file.write_text(f"#!{shutil.which(shell)}\n# It's a comment.\n{script}\n")
    file.chmod(0o755)
    for line in (f"{shell} -c {shlex.quote(script)}", f"{shell} {file}", str(file)):
        assert failures(line) == expected


def test_a_script_that_may_not_be_executed_fails(failures, tmp_path):
    (tmp_path / "setup").write_text(f"#!/bin/sh\n{GOOD}\n")
    assert failures(str(tmp_path / "setup")) == [str(tmp_path / "setup")]
