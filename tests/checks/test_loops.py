from fabriclab.checks.forwarding import check_black_holes, check_loops
from fabriclab.model.result import Severity
from tests.builders import clos

RACK = "10.1.2.0/24"


def test_a_healthy_fabric_has_none():
    verdict = check_loops(clos().context())
    assert verdict.checked
    assert verdict.findings == ()


def test_a_default_route_that_points_back_is_a_loop_and_no_black_hole():
    context = clos().unroute("spine1", RACK).route("spine1", "0.0.0.0/0", "leaf1", protocol="static").context()
    (finding,) = check_loops(context).findings
    assert (finding.code, finding.severity, finding.nodes) == ("loop", Severity.FAILURE, ("leaf1", "spine1"))
    assert finding.message == "50% of traffic from leaf1 to 10.1.2.0/24 (leaf2) loops between leaf1 and spine1"
    assert finding.path == ("leaf1", "spine1", "leaf1")
    assert "spine1's static route for 0.0.0.0/0" in finding.cause
    assert check_black_holes(context).findings == ()


def test_a_cycle_with_a_wide_way_out_is_still_a_loop():
    (finding,) = check_loops(clos().route("spine1", RACK, "leaf1*1", "leaf2*999").context()).findings
    assert finding.share == 0.0005


def test_a_partition_does_not_excuse_a_loop():
    net = clos().power_off("leaf2").route("spine1", RACK, "leaf1")
    assert [finding.severity for finding in check_loops(net.context(clos())).findings] == [Severity.FAILURE]


def test_paths_that_are_not_modelled_are_not_called_free_of_loops():
    assert check_loops(clos().kernel("spine1", unmodelled=("a tunnel",)).context()).checked == 0


def test_a_loop_of_static_routes_names_their_lines_and_a_subnet_that_is_narrower_than_its_route():
    def loop(protocol):
        net = clos().route("spine1", RACK, "leaf1", protocol="static").unroute("leaf1", RACK)
        net.route("leaf1", "0.0.0.0/0", "spine1", protocol=protocol).interface(
            "leaf1", "lan", addresses=("10.1.2.129/25",)
        )
        net.router("spine1", f"ip route {RACK} leaf1\nip route 10.9.0.0/16 leaf1")
        net.router("leaf1", "ip route 0.0.0.0/0 spine1\ninterface lan\n ip address 10.1.2.129/25")
        return check_loops(net.context()).findings[0]

    finding = loop("static")
    assert f"leaf1:lan has 10.1.2.129/25, which is only a part of {RACK}" in finding.cause
    lines = {(each.node, each.line, each.disputed) for each in finding.locations}
    assert lines == {("spine1", 1, True), ("leaf1", 1, True), ("leaf1", 3, True)}
    assert loop("bgp").locations == ()
