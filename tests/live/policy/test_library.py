"""Each policy does what its lab says."""

import pytest

from fabriclab.labfile.load import load_lab
from fabriclab.model.result import Status
from tests.live.policy.runs import failures, run


def assert_passes(name, frr=None):
    lab = load_lab(name)
    result = run(lab, lab.scenarios, frr)
    assert failures(result) == []
    assert result.status is Status.PASSED


@pytest.mark.parametrize("name", ["policy-filters", "policy-states", "policy-count"])
def test_the_lab_passes(name):
    assert_passes(name)


def test_the_controller_works_with_both_frr_versions(frr):
    assert_passes("policy-capacity", frr)
