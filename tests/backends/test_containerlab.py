import tempfile

import pytest
from yaml import safe_load

from fabriclab.backends.containerlab.backend import IDLE_ENTRYPOINT, idle_topology
from fabriclab.backends.containerlab.deployment import Deployment, remove_abandoned_labs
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
