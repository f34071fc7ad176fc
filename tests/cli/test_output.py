"""What a command prints, and what it does when that cannot be written."""

import os
import resource
import subprocess
from pathlib import Path

import pytest

from fabriclab.checks.registry import Checks
from fabriclab.cli.output import show, tell
from fabriclab.reports.document import Document, escaped
from fabriclab.workflows.base import RunReport
from tests.builders import clos, recording
from tests.live.cli import COMMAND


def stored(folder, net):
    run = recording(net.intent(), net.record())
    RunReport(run, Checks()).store(folder)
    return folder


def report(folder, *words, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([*COMMAND, "report", folder, *words], text=True, check=False, **streams | options)


@pytest.mark.parametrize(("net", "status"), [(clos(), 2), (clos().unroute("spine1", "10.1.2.0/24"), 1)])
def test_a_write_that_fails_keeps_the_earlier_files_and_the_verdict(tmp_path, net, status):
    before = {path: path.read_bytes() for path in stored(tmp_path, net).glob("[!.]*")}
    done = report(tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
    assert (done.returncode, done.stderr) == (status, f"error: cannot write to {tmp_path}: File too large\n")
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == before
    assert "black-holes" in done.stdout
    assert " \n" not in done.stdout


@pytest.mark.parametrize("format", ["table", "json"])
def test_a_full_disk_under_standard_output_is_a_clear_error(tmp_path, format):
    with Path("/dev/full").open("w") as full:
        done = report(stored(tmp_path, clos()), "--format", format, stdout=full)
    assert (done.returncode, done.stderr) == (2, "error: cannot write the results: No space left on device\n")


def test_a_reader_that_leaves_early_does_not_change_the_verdict(tmp_path):
    gone, pipe = os.pipe()
    os.close(gone)
    done = report(stored(tmp_path, clos()), stdout=pipe)
    os.close(pipe)
    assert (done.returncode, done.stderr) == (0, "")


def test_an_error_that_cannot_be_shown_is_still_no_failed_check(tmp_path):
    with Path("/dev/full").open("w") as full:
        assert report(tmp_path, stderr=full).returncode == 2


def test_an_escape_sequence_in_users_text_steers_no_terminal(capsys):
    show(Document([], scope=[text := "a\x1b[2Jb"]))
    tell(text)
    assert capsys.readouterr() == ("a\ufffd[2Jb\n",) * 2
    assert escaped(text) == "a\ufffd&#91;2Jb"
