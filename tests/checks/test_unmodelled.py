"""What is not modelled spoils only the traffic that it can act on."""

import pytest

from fabriclab.checks import packets
from fabriclab.checks.forwarding import check_black_holes
from fabriclab.model.kernel import Effect, Scope
from tests.builders import clos


def having(net, node, *effect):
    return net.kernel(node, unmodelled=("something",), effects={"something": Effect(*effect)})


@pytest.mark.parametrize(
    ("node", "effect", "prefixes"),
    [
        ("spine1", (Scope.INTERFACE,), set()),
        ("leaf1", (Scope.TRANSIT,), set()),
        ("spine1", (Scope.TRANSIT, 6), {"fd00:1::/64", "fd00:2::/64"}),
        ("leaf1", (Scope.TRAFFIC, 4), {"10.1.1.0/24", "10.1.2.0/24"}),
    ],
)
def test_the_traffic_that_is_in_doubt(node, effect, prefixes):
    findings = check_black_holes(having(clos(), node, *effect).context()).findings
    assert {prefix for each in findings for prefix in each.prefixes} == prefixes
    assert all((each.code, each.severity) == ("unmodelled", "error") and "waive" in each.advice for each in findings)


@pytest.mark.parametrize(("scope", "codes"), [(Scope.SESSIONS, ["unmodelled"]), (Scope.TRANSIT, [])])
def test_a_filter_on_a_router_that_carries_no_traffic(scope, codes):
    net = having(clos(2, 2, "spine1 reflector"), "reflector", scope).router("reflector")
    assert [each.code for each in packets.check(net.context()).findings] == codes
