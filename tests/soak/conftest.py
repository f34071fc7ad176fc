"""Long runs, for `make soak`. `pytest` alone does not collect them."""

from tests.live.conftest import frr, machine_frr, no_pulled_images, other_frr, vrf_kernel  # noqa: F401
