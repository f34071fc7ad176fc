from fabriclab.checks import isolation
from fabriclab.checks.forwarding import check_black_holes
from fabriclab.model.result import Severity
from tests.builders import clos
from tests.overlay_builders import Overlay


def isolated():
    net = clos(3, isolated=(("leaf1", "leaf2"),))
    for leaf, other in ((1, 2), (2, 1)):
        net.unroute(f"leaf{leaf}", f"10.1.{other}.0/24").unroute(f"leaf{leaf}", f"fd00:{other}::/64")
    return net


def test_without_isolated_pairs_nothing_is_checked():
    assert isolation.check(clos().context()).checked == 0


def test_pairs_without_routes_pass():
    verdict = isolation.check(isolated().context())
    assert (verdict.checked, verdict.findings) == (8, ())


def test_a_default_route_leaks_in_one_direction_and_family():
    (finding,) = isolation.check(isolated().route("leaf2", "::/0", "spine1").context()).findings
    assert (finding.code, finding.severity, finding.nodes) == ("not-isolated", Severity.FAILURE, ("leaf1", "leaf2"))
    assert finding.message == "100% of traffic from leaf2 to fd00:1::/64 (leaf1) is delivered"
    assert finding.path == ("leaf2", "spine1", "leaf1")


def test_a_gateway_that_nobody_answers_for_isolates_nothing():
    (finding,) = isolation.check(isolated().route("leaf2", "::/0", "spine1@fe80::dead").context()).findings
    assert (finding.code, finding.severity) == ("expectation-not-judged", Severity.ERROR)
    assert "only unanswered neighbour discovery" in finding.cause


def test_a_firewall_proves_nothing():
    net = isolated().route("leaf2", "::/0", "spine1").kernel("spine1", unmodelled=("a firewall",))
    (finding,) = isolation.check(net.context()).findings
    assert (finding.code, finding.severity) == ("unmodelled", Severity.ERROR)


def test_a_pair_between_which_no_traffic_could_be_followed_is_not_isolated():
    net = clos(3, isolated=(("leaf1", "leaf2"),)).endpoint("leaf1", "10.1.1.0/24").endpoint("leaf2", "fd00:2::/64")
    (finding,) = isolation.check(net.context()).findings
    assert (finding.code, finding.severity, finding.nodes) == (
        "expectation-not-judged",
        Severity.ERROR,
        ("leaf1", "leaf2"),
    )


def two_bridges(**intent):
    net = Overlay(*(f"leaf1 host{number}" for number in (1, 2, 3, 4)), **intent)
    net.bridge("leaf1", "red", "host1", "host2").bridge("leaf1", "blue", "host3", "host4")
    for number in (1, 2, 3, 4):
        net.host(f"host{number}", "leaf1", f"10.9.0.{number}/24", gateway=False)
    return net


def test_two_bridges_isolate_hosts_of_one_subnet():
    net = two_bridges(isolated=(("host1", "host3"),))
    assert isolation.check(net.context()).findings == ()
    joined = net.copy().bridge("leaf1", "red", "host3")
    assert {each.code for each in isolation.check(joined.context()).findings} == {"not-isolated"}
    adrift = net.interface("leaf1", "host3", master=None)
    assert {each.code for each in isolation.check(adrift.context()).findings} == {"expectation-not-judged"}


def test_a_node_need_reach_only_its_own_island():
    def losses(*islands):
        net = two_bridges(islands=islands)
        net.endpoints.clear()
        return check_black_holes(net.context()).findings

    assert losses(("host1", "host2"), ("host3", "host4")) == ()
    assert losses(("host1", "host2", "host3"), ("host4",))
