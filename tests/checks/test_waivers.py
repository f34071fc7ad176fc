import pytest

from fabriclab.checks.registry import Checks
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
    assert_findings(
        unused_waivers(waivers, [waive(FINDING, waivers)], Checks()), ("warning unused-waiver", "loop on a")
    )


def about(code, *lines):
    return Finding(code, Severity.FAILURE, ("a",), "message", lines=lines)


@pytest.mark.parametrize("code", ["rejected-line", "failed-exec", "undefined-policy"])
@pytest.mark.parametrize("line", [None, "", "*", "* ?*"])
def test_a_waiver_that_must_name_a_line_covers_nothing_without_one(code, line):
    waivers, finding = [Waiver(code, "Known.", line=line)], about(code, "vendor knob")
    assert waive(finding, waivers) == finding
    assert_findings(unused_waivers(waivers, [finding], Checks()), ("warning unused-waiver", "names no line"))


@pytest.mark.parametrize(
    ("patterns", "lines", "covered"),
    [
        (["ethtool  -K *"], ["ethtool -K eth1 tx off"], True),
        (["sh -c '[ -f a ]'"], ["sh -c '[ -f a ]'"], True),
        (["ethtool"], ["ethtool -K eth1 tx off"], False),
        (["ethtool *"], ["ip route add default"], False),
        (["ethtool *"], [], False),
        (["a *"], ["a 1", "b 1"], False),
        (["a *", "b ?"], ["a 1", "b 1"], True),
    ],
)
def test_a_waiver_covers_only_its_lines(patterns, lines, covered):
    waivers = [Waiver("failed-exec", "Known.", line=pattern) for pattern in patterns]
    assert waive(about("failed-exec", *lines), waivers).waived == ("Known." if covered else None)
