import io

from fabriclab.backends import create_backend
from fabriclab.backends.base import BackendOptions
from tests.live.cli import fabriclab


def test_the_image_has_frr_and_exabgp_and_leaves_no_base_behind(client, image):
    script = "/usr/lib/frr/bgpd -v; python3 -m exabgp version"
    said = client.containers.run(image, ["-c", script], entrypoint="sh", network_mode="none", remove=True).decode()
    assert "bgpd version 10." in said
    assert "ExaBGP : 5." in said
    assert not client.images.list("fabriclab-base")


def test_an_image_can_be_the_base(client, image):
    assert fabriclab("image", "--frr", image, "--tag", "fabriclab:again").stdout == "fabriclab:again\n"
    assert client.images.get("fabriclab:again").attrs["RootFS"] != client.images.get(image).attrs["RootFS"]


def test_a_base_without_frr_is_refused_by_name(client, image, tmp_path):
    assert "has no usr/lib/frr/zebra" in fabriclab("image", "--frr", tmp_path, status=2).stderr
    recipe = io.BytesIO(f"FROM {image}\nRUN rm /usr/lib/frr/zebra\n".encode())
    client.images.build(fileobj=recipe, tag="fabriclab:broken", network_mode="none", forcerm=True)
    assert "missing /usr/lib/frr/zebra" in fabriclab("image", "--frr", "fabriclab:broken", status=2).stderr


def test_doctor_finds_the_engine_and_the_image(image):
    rows = {each.name: each for each in create_backend(BackendOptions("containerlab")).requirements()}
    assert [rows[name].advice for name in ("root", "Docker", "image")] == [None] * 3
