import pytest

from tests.live.harness.test_firewall import TOOLS, exercise


@pytest.mark.parametrize("tool", TOOLS)
def test_many_random_rule_sets(tool):
    exercise(tool, 100, 1000)
