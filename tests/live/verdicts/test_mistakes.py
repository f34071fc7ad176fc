"""Each mistake of one lab is named, with its line. tests/soak runs the repairs, and the mistakes that need a fault."""

import pytest

from .mistakes import AT_BASELINE, assert_named, findings_in


@pytest.fixture(scope="module")
def findings(tmp_path_factory, other_frr):
    return findings_in(tmp_path_factory.mktemp("mistakes"), False, AT_BASELINE, other_frr)


@pytest.mark.parametrize("name", AT_BASELINE)
def test_the_mistake_is_named_with_its_line(findings, name):
    assert_named(name, findings)


def test_the_cure_for_stale_groups_is_offered_for_none_of_them(findings):
    assert [each for each in findings if "nexthop kernel" in (each.advice or "")] == []
