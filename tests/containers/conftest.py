"""These tests run under `.ci/with-docker`, and never against an engine that someone uses."""

import os
import shutil

import pytest

from tests.live.cli import fabriclab
from tests.machine import require


@pytest.fixture(scope="session", autouse=True)
def private_engine():
    require(os.environ.get("FABRICLAB_TEST_DOCKER") == "private", "a Docker engine of its own: use .ci/with-docker")


@pytest.fixture(scope="session")
def client():
    from fabriclab.backends.containerlab.engine import engine

    with engine() as client:
        yield client


@pytest.fixture(scope="session")
def rootfs():
    root = os.environ.get("FABRICLAB_TEST_ROOTFS")
    require(root, "FABRICLAB_TEST_ROOTFS to name a root file system with FRR 10")
    return root


@pytest.fixture(scope="session")
def image(rootfs):
    return fabriclab("image", "--frr", rootfs).stdout.strip()


def _need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("FABRICLAB_TEST_CONTAINERLAB") == "required" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def containerlab():
    _need(shutil.which("containerlab"), "needs containerlab")


@pytest.fixture(scope="session")
def containerlab_deploys(containerlab):
    from fabriclab.backends.containerlab.backend import to_deploy

    lacking = [each.found for each in to_deploy() if each.blocks]
    _need(not lacking, f"containerlab cannot deploy here: {', '.join(lacking)}")
