"""On both releases of FRR, each mistake is named, and its repair passes."""

import pytest

from tests.live.verdicts.mistakes import AT_BASELINE, MISTAKES, assert_named, findings_in

LABS = {"baseline": AT_BASELINE} | {name: [name] for name in MISTAKES if name not in AT_BASELINE}


@pytest.mark.parametrize("names", LABS.values(), ids=LABS)
def test_the_mistakes_are_named(tmp_path, frr, names):
    findings = findings_in(tmp_path, False, names, frr)
    for name in names:
        assert_named(name, findings)


@pytest.mark.parametrize("names", LABS.values(), ids=LABS)
def test_the_repairs_pass(tmp_path, frr, names):
    assert findings_in(tmp_path, True, names, frr) == []
