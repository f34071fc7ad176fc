"""These tests need a kernel with MACsec and netem, and root. `make test-guest` runs them in a QEMU guest."""

import os

import pytest

from tests.machine import require


@pytest.fixture(scope="session", autouse=True)
def guest():
    require(os.environ.get("FABRICLAB_TEST_GUEST") == "true", "Debian's own kernel: use `make test-guest`")
