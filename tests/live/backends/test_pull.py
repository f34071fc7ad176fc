"""`pull` against a real registry on loopback, with images that are too small to run."""

import base64
import json
import os
import stat
import struct
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from fabriclab.backends.images import pull as pulling
from fabriclab.backends.images.cache import cache_folder, find_image
from fabriclab.model.errors import FabriclabError
from tests.images import entry, link, running_registry
from tests.live.backends.labs import router, write_lab
from tests.live.backends.users import as_ordinary_user
from tests.live.cli import COMMAND, document, fabriclab, invoke

ZEBRA = entry("usr/lib/frr/zebra", b"zebra")
PASSWORD = "opens-the-registry"
HTPASSWD = "user:$2b$04$Fgfkp0My.UtRemuJQ5IHbODlZCwg6mwpJKpzl5aF5bA8QCcSDnjX2"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as started:
        yield started


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def lab_of(folder, *images, host="localhost/INVALID"):
    nodes = {f"r{number}": router("frr.conf", image=image) for number, image in enumerate(images, 1)}
    links = [f"{name}:eth1 h:to-{name}" for name in nodes]
    return write_lab(folder, nodes | {"h": {"image": host}}, links, {"frr.conf": "", "daemons": ""})


def pull(folder, *images, status=0):
    return invoke("pull", lab_of(folder, *images), status=status)["images"]


def library(release):
    return entry("usr/lib/libfrr.so.0", f"\0Hello, this is FRRouting (version {release}_git).".encode())


def test_a_tag_is_fetched_again_only_when_it_has_moved(registry, tmp_path):
    image = registry.push("frr:moving", [ZEBRA, library("9.1.2")], options=["--format=v2s2"])
    (first,) = pull(tmp_path, image, image, f"{registry.address}/fabriclab:latest")
    assert (first["status"], first["frr"], first["nodes"]) == ("pulled", "9.1.2", ["r1", "r2"])
    assert pull(tmp_path, image)[0]["status"] == "current"
    registry.push("frr:moving", [ZEBRA, library("10.3")], options=["--dest-compress-format=zstd"])
    moved, pinned = pull(tmp_path, image, f"{image}@{first['digest']}")
    assert (moved["status"], moved["frr"], pinned["frr"]) == ("pulled", "10.3", "9.1.2")
    assert find_image(image).digest == moved["digest"] != first["digest"]


def test_an_image_stays_inside_its_folder(registry, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("the machine's")
    (outside / "kept").chmod(0o400)
    climb = "../" * 20 + str(outside)
    capability = {"SCHILY.xattr.security.capability": struct.pack("<5I", 0x02000001, 2, 0, 0, 0).decode()}
    lower = [
        *(ZEBRA, entry("gone"), entry("emptied/old"), entry(f"{climb}/climbed"), entry(f"{outside}/absolute")),
        *(link("absolute", outside), link("relative", climb), link("etc/services", outside / "kept")),
        *(link("a/b/top", "../.."), link("through", "a/b/top/.."), link("loop", "/loop")),
        *(
            entry("set-uid", mode=0o6777),
            entry("capable", pax_headers=capability),
            entry("pipe", kind=tarfile.FIFOTYPE),
        ),
        entry("null", kind=tarfile.CHRTYPE, devmajor=1, devminor=3),
    ]
    upper = [
        *(entry(".wh.gone"), entry("emptied/.wh..wh..opq"), entry("emptied/new"), entry("absolute/.wh.kept")),
        *(entry("absolute/one"), entry("relative/two")),
    ]
    root = Path(pull(tmp_path, registry.push("frr:odd", lower, upper))[0]["folder"])
    assert [(each.name, each.stat().st_mode & 0o777) for each in outside.iterdir()] == [("kept", 0o400)]
    assert {each.name for each in (root / "absolute").iterdir()} == {"absolute", "climbed", "one", "two"}
    assert [each.name for each in (root / "emptied").iterdir()] == ["new"]
    assert not any(os.path.lexists(root / name) for name in ("gone", "loop", "pipe"))
    assert (root / "through").resolve() == root
    assert "security.capability" not in os.listxattr(root / "capable")
    for path in (Path(parent, name) for parent, folders, files in os.walk(root) for name in folders + files):
        assert path.resolve().is_relative_to(root)
        mode = path.lstat().st_mode
        assert stat.S_ISLNK(mode) or (stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR) and not mode & 0o7022)


def test_each_image_that_cannot_be_used_is_named_and_the_rest_are_pulled(registry, tmp_path):
    foreign = bytearray(Path(sys.executable).read_bytes()[:64])
    foreign[18] ^= 1
    (tmp_path / "file").touch()
    hard = entry("hard", kind=tarfile.LNKTYPE, linkname="../" * 20 + str(tmp_path / "file"))
    causes = {
        f"{registry.address}/frr:absent": "manifest unknown",
        f"{registry.address}/FRR": "not the name of an image",
        registry.push("frr:none", [link("usr/lib/frr", "/usr/lib/frr/.")]): "no FRR in /usr/lib/frr",
        registry.push("frr:old", [ZEBRA, library("7.5.1")]): "FRR 7.5.1, and fabriclab needs 8.4",
        registry.push("frr:foreign", [entry("usr/lib/frr/zebra", foreign)]): "another kind of processor",
        registry.push("frr:hard-link", [ZEBRA, hard]): "umoci: ",
    }
    *failed, sound = pull(tmp_path, *causes, registry.push("frr:sound", [ZEBRA]), status=2)
    for each, (image, cause) in zip(failed, causes.items(), strict=True):
        assert cause in each["error"]
        assert not find_image(image)
    assert [str(each) for each in cache_folder().glob("roots/*")] == [sound["folder"]]
    said = fabriclab("run", lab_of(tmp_path, sound["image"]), status=2).stderr
    assert "has no sh, vtysh, /bin/sleep and /usr/bin/env" in said


def test_a_damaged_or_oversized_image_leaves_the_earlier_one_in_use(registry, tmp_path, monkeypatch):
    image = registry.push("frr:kept", [ZEBRA])
    (earlier,) = pull(tmp_path, image)
    known = set(registry.storage.rglob("data"))
    registry.push("frr:kept", [ZEBRA, entry("zeros", bytes(2**21))])
    with monkeypatch.context() as patch:
        patch.setattr(pulling, "MAX_BYTES", 2**20)
        assert "over the limit" in pull(tmp_path, image, status=2)[0]["error"]
    layer = max(set(registry.storage.rglob("data")) - known, key=lambda each: each.stat().st_size)
    layer.write_bytes(layer.read_bytes()[:-1] + b"\xff")
    assert "Digest did not match" in pull(tmp_path, image, status=2)[0]["error"]
    assert find_image(image).digest == earlier["digest"]
    assert not (cache_folder() / "partial").exists()


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b""), lambda file: file.chmod(0o644)])
def test_a_damaged_copy_is_refused_until_it_is_pulled_again(registry, tmp_path, damage):
    image = registry.push("frr:damaged", [ZEBRA, entry("usr/lib/frr/bgpd", b"bgpd")])
    bgpd = Path(pull(tmp_path, image)[0]["folder"], "usr/lib/frr/bgpd")
    damage(bgpd)
    with pytest.raises(FabriclabError, match="is damaged; run `fabriclab pull"):
        find_image(image)
    assert pull(tmp_path, image)[0]["status"] == "pulled"
    assert (find_image(image).root / "usr/lib/frr/bgpd").read_bytes() == b"bgpd"


def test_a_pull_that_is_killed_leaves_no_image(registry, tmp_path):
    image = registry.push("frr:killed", [ZEBRA])
    # `sync` runs when the files are all there.
    (tmp_path / "sync").write_text("#!/bin/sh\nkill -9 $PPID\n")
    (tmp_path / "sync").chmod(0o755)
    fabriclab("pull", lab_of(tmp_path, image), status=-9, env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert (cache_folder() / "partial/root/usr/lib/frr/zebra").exists()
    assert not find_image(image)
    assert pull(tmp_path, image)[0]["status"] == "pulled"
    assert not (cache_folder() / "partial").exists()


def test_an_ordinary_user_can_pull_folders_that_are_closed(registry):
    closed = [entry("closed", mode=0, kind=tarfile.DIRTYPE, uid=100), entry("closed/file", mode=0, uid=100)]
    images = registry.push("frr:closed", [ZEBRA, *closed]), registry.push("frr:closed-without", closed)
    with as_ordinary_user() as user:
        del user["env"]["XDG_CACHE_HOME"]
        user["env"]["XDG_RUNTIME_DIR"] = str(user["cwd"])
        pulled, failed = document("pull", lab_of(user["cwd"], *images), status=2, **user)["images"]
        assert Path(pulled["folder"]).is_relative_to(user["cwd"] / ".cache/fabriclab")
        assert "no FRR" in failed["error"]


def test_credentials_open_a_registry_and_go_nowhere(tmp_path, monkeypatch):
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))
    with running_registry(
        tmp_path, auth={"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    ) as private:
        image = private.push("frr:private", [ZEBRA], options=[f"--dest-creds=user:{PASSWORD}"])
        assert f"skopeo login {private.address}" in pull(tmp_path, image, status=2)[0]["error"]
        token = base64.b64encode(f"user:{PASSWORD}".encode()).decode()
        (tmp_path / "auth.json").write_text(json.dumps({"auths": {private.address: {"auth": token}}}))
        said = str(pull(tmp_path, image))
        in_name = [*COMMAND, "pull", lab_of(tmp_path, f"user:{PASSWORD}@{image}")]
        refused = subprocess.run(in_name, capture_output=True, text=True)
    assert "credentials in its image's name" in refused.stderr
    stored = "".join(each.read_text() for each in cache_folder().rglob("*") if each.is_file())
    assert not any(secret in said + stored + refused.stdout + refused.stderr for secret in (PASSWORD, token))
