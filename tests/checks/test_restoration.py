from dataclasses import replace

import pytest

from fabriclab.checks.restoration import check_restoration
from fabriclab.model.kernel import Rule
from tests.builders import clos

RACK = "10.1.2.0/24"


def check(net):
    return check_restoration(net.context(clos()))


def test_it_waits_until_every_fault_is_undone():
    assert check(clos().cut("leaf1:spine1").converge()).checked == 0
    assert check_restoration(clos().context()).checked == 0


def test_equal_forwarding_passes_though_a_link_local_gateway_changed():
    verdict = check(clos().route("spine1", "fd00:2::/64", "leaf2@fe80::99"))
    assert (verdict.checked, verdict.findings) == (4, ())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda net: net.route("leaf1", RACK, "spine2"), "was via spine1 weight 1, spine2 weight 1 and is via spine2"),
        (lambda net: net.route("leaf1", RACK, "spine1*2", "spine2"), "is via spine1 weight 2"),
        (lambda net: net.unroute("leaf1", RACK), "is not routed"),
        (lambda net: net.route("leaf1", "9.0.0.0/8", type="blackhole"), "9.0.0.0/8 was not routed and is blackhole"),
        (lambda net: net.interface("leaf1", "spine1", carrier=False), "spine1 is still down"),
        (lambda net: net.kernel("leaf1", rules=(Rule(4, 5, "prohibit"),)), "rules differ"),
    ],
)
def test_any_difference_fails(change, cause):
    (finding,) = check(change(clos())).findings
    assert (finding.code, finding.nodes) == ("not-restored", ("leaf1",))
    assert cause in finding.cause


def test_a_kernel_that_zebra_has_lost_track_of_is_named():
    net = clos().route("leaf1", RACK, "spine2").router("leaf1")
    net.routers["leaf1"] = replace(net.routers["leaf1"], unsynced=(RACK,))
    (finding,) = check(net).findings
    assert "no zebra nexthop kernel enable" in finding.advice
