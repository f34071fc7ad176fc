"""The workflows on pulled images of two releases, during an upgrade. The registry is gone before any lab starts."""

import pytest
import yaml

from tests.images import frr_layers, running_registry
from tests.live.backends import guest_lab
from tests.live.backends.labs import router, write_lab
from tests.live.cli import document, fabriclab

DESIGN = """
version: 1
name: small
fabric: {kind: leaf-spine, leaves: 2, spines: 2}
probes: {flows: 0}
scenarios:
  power: {steps: [{fail: node spine1}]}
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory, other_frr):
    """The name and the release of the machine's FRR as an image, and of the second version."""
    folder = tmp_path_factory.mktemp("images")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        with running_registry(folder) as registry:
            names = registry.push("frr:old", *frr_layers()), registry.push("frr:new", *frr_layers(other_frr))
            nodes = {f"r{number}": router("empty", "empty", image=name) for number, name in enumerate(names)}
            pulled = document("pull", write_lab(folder, nodes, ["r0:eth1 r1:eth1"], {"empty": ""}))["images"]
        yield [(each["image"], each["frr"]) for each in pulled]


def fabric(folder, images, *upgraded):
    folder.mkdir()
    (folder / "design.yml").write_text(DESIGN)
    fabriclab("generate", folder / "design.yml", "--out", folder)
    file = folder / "small.clab.yml"
    topology = yaml.safe_load(file.read_text())
    for name in ("leaf1", "leaf2", "spine1", "spine2"):
        topology["topology"]["nodes"][name]["image"] = images[name in upgraded][0]
    file.write_text(yaml.safe_dump(topology, sort_keys=False))
    return folder / "small.lab.yml"


def test_a_diff_of_an_upgrade_says_which_release_ran_where(tmp_path, images):
    (old, older), (new, newer) = images
    said = fabriclab("diff", fabric(tmp_path / "a", images), fabric(tmp_path / "b", images, "leaf1", "spine1")).stdout
    where = f"FRR {newer} ran on leaf1 and spine1, from {new}; FRR {older} ran on leaf2 and spine2, from {old}"
    assert where in " ".join(said.split())


def test_a_sweep_does_not_take_routers_of_two_releases_for_alike(tmp_path, images):
    lab = fabric(tmp_path / "lab", images, "spine1")
    result = document("sweep", lab, "--jobs", 1, "--out", tmp_path / "out")
    assert result["versions"]["frr"] == f"{images[0][1]}, with {images[1][1]} on spine1"
    assert (result["sweep"]["failures"], result["sweep"]["run"]) == (8, 5)  # A leaf, each spine, and a link of each.


def test_an_image_runs_in_a_guest(tmp_path, images, vrf_kernel):
    name, release = images[1]
    lab = guest_lab.write_lab(tmp_path)
    topology = tmp_path / "lab.clab.yml"
    topology.write_text(topology.read_text().replace("    r1:\n", f"    r1:\n      image: {name}\n"))
    result = document("run", lab, "--kernel", "guest")
    assert result["guest"]
    assert [(each["ran"], each["choice"]) for each in result["frr"]] == [(release, "image")]
