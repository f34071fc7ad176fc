"""What a test needs from the machine."""

import os

import pytest

from fabriclab.backends.features import lacking
from fabriclab.backends.guest.choice import installed_guests


def require(present, what):
    """Skip without it, except in CI, where a missing tool must not look like a pass."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def require_kernel(*features):
    """For a lab that needs these, such as "VRF" or "bond". `--kernel auto` then finds the kernel that has them."""
    able = not lacking(features) or any(all(map(guest.has, features)) for guest in installed_guests())
    require(able, f"a kernel with {', '.join(features)}; `make test` installs a guest that has most")


def _soak_on(release):
    """A long test runs on one FRR release in `make test`, and on the other in `make soak`."""
    values = [pytest.param(each, marks=[pytest.mark.soak] * (each == release)) for each in ("machine", "rootfs")]
    return pytest.mark.parametrize("frr", values, indirect=True)


soak_on_machine_frr, soak_on_other_frr = _soak_on("machine"), _soak_on("rootfs")
