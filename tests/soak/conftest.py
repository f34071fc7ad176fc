"""Long runs, for `make soak`. `pytest` alone does not collect them."""

from tests.live.conftest import frr, machine_frr, other_frr  # noqa: F401
