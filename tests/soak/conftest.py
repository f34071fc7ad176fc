"""Long runs, for `make soak`. `pytest` alone does not collect them."""

from tests.live.conftest import frr, machine_frr, other_frr, vrf_kernel  # noqa: F401
