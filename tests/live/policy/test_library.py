"""Each policy does what its lab says."""

import pytest

FEW_PROBES = {"probes.flows": 8}


@pytest.mark.parametrize(
    "name", ["policy-filters", "policy-states", pytest.param("policy-count", marks=pytest.mark.soak)]
)
def test_the_lab_passes(fabriclab, name):
    fabriclab(name, FEW_PROBES).run().assert_passed()


def test_the_controller_also_works_with_the_second_frr_version(fabriclab, other_frr):
    fabriclab("policy-capacity", FEW_PROBES, frr=other_frr).run().assert_passed()
