"""Against the real program."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from fabriclab.harness.folder import LabFolder, deployed_path
from fabriclab.harness.processes import peer_process
from fabriclab.labfile.load import bundled_labs
from tests.containers.labs import SMALL_BAG, SMALL_LEAF_SPINE, verdicts
from tests.live.cli import document, fabriclab

BACKEND = ("--backend", "containerlab")


def containerlab_succeeds(verb, topology, *options):
    done = subprocess.run(["containerlab", verb, "-t", topology, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def written(folder, text):
    (folder / "lab.yml").write_text(text)
    return folder / "lab.yml"


@pytest.mark.usefixtures("containerlab")
@pytest.mark.parametrize("lab", bundled_labs())
def test_it_accepts_every_generated_topology(lab, tmp_path):
    fabriclab("generate", lab, "--out", tmp_path)
    containerlab_succeeds("validate", tmp_path / f"{lab}.clab.yml")


@pytest.mark.usefixtures("containerlab_deploys", "image")
def test_a_bag_lab_gives_the_same_verdicts_on_both_backends(client, rootfs, tmp_path):
    file = written(tmp_path, SMALL_BAG)
    in_containers = document("run", file, *BACKEND, status=1)
    assert [each["status"] for each in in_containers["scenarios"]] == ["passed", "passed", "failed"]
    assert verdicts(in_containers) == verdicts(document("run", file, "--frr", rootfs, status=1))
    assert not client.containers.list(all=True)


@pytest.mark.usefixtures("containerlab_deploys", "image")
def test_a_generated_topology_runs_by_itself_and_is_left_running(client, tmp_path):
    file = written(tmp_path, SMALL_LEAF_SPINE)
    fabriclab("generate", file, "--out", tmp_path / "out")
    containerlab_succeeds("deploy", tmp_path / "out/small.clab.yml")
    try:
        assert document("run", file, *BACKEND, "--attach")["status"] == "passed"
        assert [each.attrs["HostConfig"]["Privileged"] for each in client.containers.list()] == [False] * 5
        assert not client.networks.list(names=["clab"])
    finally:
        containerlab_succeeds("destroy", tmp_path / "out/small.clab.yml", "--cleanup")


@pytest.mark.usefixtures("containerlab_deploys", "image")
def test_destroy_removes_the_containers_of_a_killed_supervisor(client, tmp_path):
    file = written(tmp_path, SMALL_LEAF_SPINE)
    fabriclab("deploy", file, *BACKEND)
    with LabFolder(deployed_path("small")) as folder, folder.connect() as connection:
        os.kill(peer_process(connection), signal.SIGKILL)
    assert len(client.containers.list()) == 5
    fabriclab("destroy", file)
    assert not client.containers.list(all=True)
    assert not list(Path("/run/netns").glob("clab-*"))
