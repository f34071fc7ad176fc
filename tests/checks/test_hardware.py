import pytest

from fabriclab.checks.hardware import check
from fabriclab.model.fabric import Node
from fabriclab.model.intent import HardwareBudget
from tests.bgp_builders import assert_findings
from tests.builders import Net


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"routes": 4, "ecmp_width": 3, "next_hop_groups": 2}, []),
        ({"routes": 3}, [("failure too-many-routes", "room for 3 routes", "leaf needs 4")]),
        ({"ecmp_width": 2}, [("failure ecmp-too-wide", "leaf needs 3")]),
        ({"next_hop_groups": 1}, [("failure too-many-next-hop-groups", "leaf needs 2")]),
    ],
)
def test_budget_of_a_role(limits, expected):
    net = Net("leaf a", "leaf b", "leaf c", hardware=(HardwareBudget("tor", **limits),))
    net.fabric.nodes["leaf"] = Node("leaf", role="tor")
    net.route("leaf", "10.1.0.0/24", "a", "b", "c").route("leaf", "10.2.0.0/24", "a", "b", "c", protocol="static")
    net.route("leaf", "10.3.0.0/24", "a*2", "b", "c").route("leaf", "10.4.0.0/24", "a").address(
        "leaf", "lo", "10.0.0.1/32"
    )
    for number in range(9):
        net.route("a", f"10.{number}.0.0/24", "leaf")
    verdict = check(net.context())
    assert verdict.checked == 1
    assert_findings(verdict, *expected)


def test_a_budget_without_a_limit_checks_nothing():
    net = Net("leaf a", hardware=(HardwareBudget("tor"),))
    net.fabric.nodes["leaf"] = Node("leaf", role="tor")
    assert check(net.context()).checked == 0
