import pytest

from fabriclab.analysis.frr.releases import mixed_releases
from fabriclab.backends.images.cache import Reference, built_locally, image_requirements
from fabriclab.backends.images.pull import complaint
from fabriclab.labfile.load import load_lab
from fabriclab.model.recording import Environment, FrrRun
from tests.live.backends.labs import router, write_lab

DIGEST = "sha256:" + "0" * 64


@pytest.mark.parametrize(
    ("name", "complete"),
    [
        ("frr", "docker.io/library/frr:latest"),
        ("frrouting/frr:v8.4.1", "docker.io/frrouting/frr:v8.4.1"),
        ("index.docker.io/frr:10.3", "docker.io/library/frr:10.3"),
        ("localhost/frr", "localhost/frr:latest"),
        ("Mirror.example:5000/a/b-c:1", "mirror.example:5000/a/b-c:1"),
        ("[::1]:5000/frr", "[::1]:5000/frr:latest"),
        (f"mirror.example/frr:10.3@{DIGEST}", f"mirror.example/frr@{DIGEST}"),
    ],
)
def test_a_name_is_completed_as_docker_does_it(name, complete):
    assert str(Reference.parse(name)) == complete


@pytest.mark.parametrize(
    "name", ["../frr", "/frr", "--help", "oci:/tmp/frr", "docker://frr", "$IMAGE", "frr\n", "a" * 600]
)
def test_paths_options_and_transports_are_no_names(name):
    assert Reference.parse(name) is None


def test_an_image_that_is_built_locally_is_not_looked_for_on_docker_hub(tmp_path):
    images = {"a": "team/frr", "b": "frrouting/frr:v8.4.1", "c": "mirror.example/frr"}
    nodes = {name: router("empty", image=image, **{"image-pull-policy": "Never"}) for name, image in images.items()}
    nodes["d"] = router("empty", image="public/frr")
    lab = write_lab(tmp_path, nodes, ["a:eth1 b:eth1", "c:eth1 d:eth1"], {"empty": "", "daemons": ""})
    assert built_locally(load_lab(str(lab)).topology) == ["team/frr"]


def test_a_tools_complaint_loses_the_secrets_in_its_urls():
    log = rb'time="1" level=fatal msg="Get \"https://me:pw@cdn.example/blob?Signature=abc\": EOF"'
    assert complaint(b"a warning\n" + log) == 'Get "https://cdn.example/blob": EOF'


def test_only_pull_needs_the_tools(monkeypatch, tmp_path):
    monkeypatch.setattr("fabriclab.backends.images.cache.SEARCH_PATH", str(tmp_path))
    assert [each.name for each in image_requirements(optional=False) if each.blocks] == ["skopeo", "umoci"]
    assert not any(each.blocks for each in image_requirements(optional=True))


def test_a_mixed_lab_has_a_release_for_each_router():
    runs = FrrRun(("b", "c"), "old", "8.4.4"), FrrRun(("a",), "new", "10.3"), FrrRun(("d",), "dead", "unknown")
    assert mixed_releases(runs) == "8.4.4, with 10.3 on a"
    assert mixed_releases(runs[1:]) is None
    assert [*map(Environment("netns", {}, runs).frr_releases(), "abd")] == ["10.3", "8.4.4", ""]
    assert Environment("netns", {"frr": "9.1"}).frr_releases()("a") == "9.1"
