"""Full and read-only disks: each is a small tmpfs in a mount namespace that ends with the command."""

import os
import subprocess

import pytest

from tests.live.cli import COMMAND

LAB = "version: 1\nname: small\nfabric: {kind: leaf-spine, leaves: 2, spines: 1}\nprobes: {flows: 0}\n"


def run_with_disk(folder, options, *words, **environment):
    """`folder/disk` has those mount options. What it holds afterwards is the last line of output."""
    (folder / "disk").mkdir()
    (folder / "lab.yml").write_text(LAB)
    script = f'mount -t tmpfs -o {options} tmpfs disk && "$@"; status=$?; echo left: $(ls -A disk); exit $status'
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    command = [*private, "sh", "-c", script, "sh", *COMMAND, "run", "lab.yml", *words]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def test_a_read_only_output_folder_is_refused_before_anything_starts(tmp_path):
    done = run_with_disk(tmp_path, "ro", "--out", "disk")
    assert done.stderr == "error: cannot write to disk: Read-only file system\n"


def test_a_full_output_folder_costs_the_files_but_not_the_verdict(tmp_path):
    done = run_with_disk(tmp_path, "size=16k", "--out", "disk")
    assert done.stderr.endswith("error: cannot write to disk: No space left on device\n")
    assert "small passed" in done.stdout and done.stdout.endswith("left: .fabriclab-files.json\n")


@pytest.mark.parametrize("inodes", [1, 2])
def test_a_full_temporary_folder_is_named(tmp_path, inodes):
    done = run_with_disk(tmp_path, f"nr_inodes={inodes}", TMPDIR=str(tmp_path / "disk"))
    assert "No space left on device; TMPDIR can name another place" in done.stderr
    assert done.stdout == "left:\n"
