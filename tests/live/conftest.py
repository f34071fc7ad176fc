import os
from pathlib import Path

import pytest

from tests.machine import require, require_kernel

pytest.register_assert_rewrite("tests.live.harness.labs")


@pytest.fixture(scope="session", autouse=True)
def machine_frr():
    require(Path("/usr/lib/frr/bgpd").exists(), "FRR; `make test` installs it")


@pytest.fixture(scope="session", autouse=True)
def no_pulled_images(tmp_path_factory):
    """The images that a developer has pulled would change which FRR the tests' labs run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def other_frr():
    """A root file system with a second FRR version."""
    root = os.environ.get("FABRICLAB_TEST_ROOTFS")
    require(root, "FABRICLAB_TEST_ROOTFS to name a root file system with FRR 10")
    return root


@pytest.fixture(params=["machine", "rootfs"])
def frr(request):
    """Each value for `--frr` in turn: none, then the second version."""
    return request.getfixturevalue("other_frr") if request.param == "rootfs" else None


@pytest.fixture(scope="session")
def vrf_kernel():
    """Labs can have VRFs, VLANs, bonds and VXLAN, in a guest kernel if need be."""
    require_kernel("VRF", "VLAN", "VLAN-aware bridge", "bond", "dummy", "macvlan", "VXLAN")
