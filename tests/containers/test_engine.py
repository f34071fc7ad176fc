"""Which containers are ours to change."""

import os
import subprocess
from pathlib import Path

import pytest

from fabriclab.backends.containerlab.engine import engine
from fabriclab.backends.containerlab.node import AttachedNode
from fabriclab.model.errors import FabriclabError
from fabriclab.model.fabric import NodeKind
from fabriclab.model.topology import NodeSpec

HOST = NodeSpec("h", NodeKind.HOST)


@pytest.fixture
def container(client, image, request):
    started = client.containers.run(image, ["600"], entrypoint="sleep", network_mode=request.param, detach=True)
    started.reload()
    yield started
    started.remove(force=True)


@pytest.mark.parametrize("container", ["host"], indirect=True)
def test_a_container_on_the_machines_network_is_refused(container):
    with pytest.raises(FabriclabError, match="uses this machine's network"):
        AttachedNode(HOST, [], container)


@pytest.mark.parametrize("container", ["none"], indirect=True)
def test_a_docker_context_is_ignored_as_containerlab_ignores_it(container, tmp_path, monkeypatch):
    assert Path("/var/run/docker.sock").samefile(os.environ["DOCKER_HOST"].removeprefix("unix://"))
    monkeypatch.delenv("DOCKER_HOST")
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for words in (["create", "other", f"--docker=host=unix://{tmp_path}/absent"], ["use", "other"]):
        subprocess.run(["docker", "context", *words], check=True)
    with engine() as client:
        assert AttachedNode(HOST, [], client.containers.get(container.id)).run(["echo", "here"]) == (0, "here\n")
