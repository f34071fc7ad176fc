"""Traffic outside the intent that some paths deliver and others lose."""

import pytest

from fabriclab.checks.forwarding import check_black_holes
from tests.bgp_builders import BgpNet
from tests.builders import codes

SERVICE = "10.9.0.0/24"


def forked():
    """`source` splits its traffic to SERVICE between `near`, which originates it, and `far`."""
    net = BgpNet("source near", "source far", "far near").rack("source", "10.1.0.0/24").rack("far", "10.2.0.0/24")
    return net.converge().path("near", SERVICE).route("source", SERVICE, "near", "far")


@pytest.mark.parametrize("address", [None, "10.9.0.1/24"], ids=["a discard route", "a loopback"])
def test_it_fails_where_one_of_two_paths_has_no_route(address):
    net = forked().address("near", "lo", address) if address else forked().route("near", SERVICE, type="blackhole")
    (finding,) = check_black_holes(net.context()).findings
    assert (finding.code, finding.severity, finding.nodes) == ("partly-delivered", "failure", ("far",))
    assert finding.share == 0.5
    assert codes(check_black_holes(net.route("far", SERVICE, "near").context())) == []


def test_an_address_that_no_path_delivers_is_outside_the_intent():
    net = forked().route("near", SERVICE, type="blackhole").route("source", SERVICE, "far")
    assert codes(check_black_holes(net.context())) == []


def test_a_part_that_the_originator_cuts_out_is_delivered_by_no_path():
    net = forked().route("near", SERVICE, type="blackhole").route("far", SERVICE, "near")
    for node in ("near", "far"):
        net.route(node, "10.9.0.128/25", type="blackhole")
    assert codes(check_black_holes(net.context())) == []
    net.unroute("near", "10.9.0.128/25")
    assert codes(check_black_holes(net.context())) == ["partly-delivered"]
