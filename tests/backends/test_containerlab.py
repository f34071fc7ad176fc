import os
import socketserver
import tempfile
from http.server import BaseHTTPRequestHandler
from threading import Thread
from types import SimpleNamespace

import pytest
from yaml import safe_load

from fabriclab.backends.containerlab.backend import IDLE_ENTRYPOINT, idle_topology
from fabriclab.backends.containerlab.deployment import Deployment, remove_abandoned_labs
from fabriclab.backends.containerlab.engine import engine, lab_containers
from fabriclab.backends.containerlab.node import AttachedNode
from fabriclab.model.errors import FabriclabError
from fabriclab.model.fabric import NodeKind
from fabriclab.model.topology import IMAGE, ExecLine, NodeSpec, Topology
from fabriclab.render.containerlab import topology_files

NODES = [
    NodeSpec("r", NodeKind.ROUTER, "frr:8", exec=(ExecLine("true"),)),
    NodeSpec("h", NodeKind.HOST, "alpine"),
    NodeSpec("x", NodeKind.INJECTOR),
    NodeSpec("b", NodeKind.BRIDGE),
]


def written_nodes(frr):
    topology = idle_topology(Topology("t", {node.name: node for node in NODES}, ()), frr, IMAGE)
    document = safe_load(topology_files(topology)["t.clab.yml"])["topology"]
    return {name: document["defaults"] | node for name, node in document["nodes"].items()}


def test_private_containers_idle_unprivileged_and_none_is_a_bridge_of_the_machine():
    for node in written_nodes(None).values():
        assert (node["kind"], node["privileged"], node["network-mode"]) == ("linux", False, "none")
        assert node["entrypoint"] == IDLE_ENTRYPOINT
        assert "exec" not in node


@pytest.mark.parametrize(("frr", "router"), [(None, "frr:8"), ("frr:10", "frr:10")])
def test_another_frr_replaces_only_the_routers_image(frr, router):
    images = {name: node["image"] for name, node in written_nodes(frr).items()}
    assert images == {"r": router, "h": "alpine", "x": IMAGE, "b": IMAGE}


def test_only_the_users_own_images_may_be_pulled():
    pulled = {name for name, node in written_nodes(None).items() if node["image-pull-policy"] != "Never"}
    assert pulled == {"r", "h"}


def test_only_a_lab_without_a_live_owner_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    live = Deployment.create()
    (tmp_path / "fabriclab-clab-0123abcd").mkdir()
    remove_abandoned_labs()
    assert [path.name for path in tmp_path.iterdir()] == [live.name]
    live.destroy()
    assert not any(tmp_path.iterdir())


def test_the_users_options_for_containerlab_do_not_reach_it(tmp_path, monkeypatch):
    stub, heard = tmp_path / "containerlab", tmp_path / "heard"
    stub.write_text(f'#!/bin/sh\necho "$1" $(env | grep ^CLAB_ | sort) >>"{heard}"\n')
    stub.chmod(0o755)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    for name, value in {"CLAB_NAME": "mine", "CLAB_DESTROY_ALL": "true", "CLAB_TIMEOUT": "9m"}.items():
        monkeypatch.setenv(name, value)
    deployment = Deployment.create()
    deployment.deploy(Topology("t", {"h": NODES[1]}, ()))
    with pytest.raises(FabriclabError, match="does not answer"):
        deployment.destroy()
    kept = "CLAB_TIMEOUT=9m CLAB_VERSION_CHECK=disable"
    assert heard.read_text().splitlines() == [f"deploy {kept}", f"destroy {kept}"]


def test_a_container_of_another_machine_is_not_taken_for_a_process_of_this_one():
    container = SimpleNamespace(name="far", id="c0ffee" * 10, status="running", attrs={"State": {"Pid": os.getpid()}})
    with pytest.raises(FabriclabError, match="far has no process here"):
        AttachedNode(NODES[1], [], container)


class DyingEngine(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/version":
            self.wfile.write(b'HTTP/1.0 200 OK\r\nContent-Length: 21\r\n\r\n{"ApiVersion":"1.41"}')


def test_an_engine_that_dies_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/socket")
    with socketserver.UnixStreamServer(f"{tmp_path}/socket", DyingEngine) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(FabriclabError, match="stopped answering"), engine() as client:
            lab_containers(client, "t")
        server.shutdown()
