import pytest

from fabriclab.checks.waivers import unused_waivers, waive
from fabriclab.model.intent import Waiver
from fabriclab.model.result import Finding, Severity
from tests.bgp_builders import assert_findings

FINDING = Finding("wrong-as", Severity.FAILURE, ("a", "b"), "message")


@pytest.mark.parametrize("nodes", [(), ("a", "b", "c")])
def test_a_waived_failure_is_a_warning_with_the_reason(nodes):
    waived = waive(FINDING, [Waiver("wrong-as", "Known.", nodes)])
    assert (waived.severity, waived.waived) == (Severity.WARNING, "Known.")


@pytest.mark.parametrize("waiver", [Waiver("loop", "Known."), Waiver("wrong-as", "Known.", ("a",))])
def test_a_waiver_covers_neither_another_code_nor_another_node(waiver):
    assert waive(FINDING, [waiver]) == FINDING


def test_a_waiver_that_matched_nothing_is_a_warning():
    waivers = [Waiver("wrong-as", "Known."), Waiver("loop", "Mended since.", ("a",))]
    assert_findings(unused_waivers(waivers, [waive(FINDING, waivers)]), ("warning unused-waiver", "loop on a"))
