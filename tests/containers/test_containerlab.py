"""Against the real program."""

import os
import select
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from fabriclab.backends.processes import becomes_true, peer_process
from fabriclab.harness.folder import LabFolder, deployed_path
from fabriclab.labfile.load import bundled_labs
from fabriclab.model.fabric import NodeKind
from fabriclab.model.topology import NodeSpec
from fabriclab.render.containerlab import topology_files
from tests.containers.labs import SMALL_BAG, SMALL_LEAF_SPINE, verdicts
from tests.importers.test_switch_configs import made
from tests.labfile.labs import write
from tests.live.cli import COMMAND, document, fabriclab
from tests.render.test_containerlab import AWKWARD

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


@pytest.mark.usefixtures("containerlab")
def test_it_accepts_awkward_names_and_text_and_what_init_writes(tmp_path):
    write(
        tmp_path, topology_files(replace(AWKWARD, nodes=AWKWARD.nodes | {"switch": NodeSpec("switch", NodeKind.HOST)}))
    )
    containerlab_succeeds("validate", tmp_path / "test.clab.yml")
    made(tmp_path)
    containerlab_succeeds("validate", tmp_path / "lab/007.clab.yml")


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
    assert_nothing_is_left(client)


@pytest.mark.usefixtures("containerlab_deploys", "image")
@pytest.mark.parametrize(
    ("blow", "supervisor_too"),
    [("SIGINT", False), ("SIGTERM", False), ("SIGKILL", False), ("SIGKILL", True)],
)
def test_a_run_killed_while_it_deploys_leaves_no_container(client, tmp_path, blow, supervisor_too):
    file = written(tmp_path, SMALL_LEAF_SPINE)
    with subprocess.Popen([*COMMAND, "run", file, *BACKEND]) as run:
        assert becomes_true(lambda: client.containers.list(all=True, sparse=True), 300)
        (child,) = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        supervisor = os.pidfd_open(int(child))
        if supervisor_too:
            signal.pidfd_send_signal(supervisor, signal.SIGKILL)
        run.send_signal(signal.Signals[blow])
    assert select.select([supervisor], [], [], 300)[0]
    os.close(supervisor)
    if supervisor_too:
        assert client.containers.list(all=True, sparse=True)
        assert "not deployed" in fabriclab("destroy", file, status=2).stderr
    assert_nothing_is_left(client)


def assert_nothing_is_left(client):
    assert not client.containers.list(all=True)
    assert not list(Path("/run/netns").glob("clab-*"))
