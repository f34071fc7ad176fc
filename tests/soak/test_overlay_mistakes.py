"""On both releases of FRR, each mistake of an EVPN fabric is named, and its repair passes."""

import pytest

from tests.live.verdicts.overlay_mistakes import MISTAKES, NEEDS_FRR_10, assert_named, findings_in

# A guest kernel has one processor, so each lab holds only a few.
NAMES = list(MISTAKES)
LABS = {NAMES[first]: NAMES[first : first + 6] for first in range(0, len(NAMES), 6)}


@pytest.fixture(params=LABS.values(), ids=LABS)
def names(request, frr, vrf_kernel):
    return [name for name in request.param if frr or name not in NEEDS_FRR_10]


def test_the_mistakes_are_named(tmp_path, frr, names):
    findings = findings_in(tmp_path, False, names, frr)
    for name in names:
        assert_named(name, findings)


def test_the_repairs_pass(tmp_path, frr, names):
    assert findings_in(tmp_path, True, names, frr) == []
