from dataclasses import replace

import pytest

from fabriclab.checks import endpoints
from fabriclab.model.expectation import HasRoute, Reach
from fabriclab.model.recording import Problem
from tests.bgp_builders import BgpNet, assert_findings
from tests.builders import Net

NOTHING = ("error nothing-to-check", "no forwarding was checked")


def racks(*further):
    """hostN is 10.N.0.10 and fd00:N::10, behind a or b."""
    net = BgpNet("a b", "host1 a", "host2 b", *further)
    for n, router in ((1, "a"), (2, "b")):
        for gateway, host in ((f"10.{n}.0.1/24", f"10.{n}.0.10/24"), (f"fd00:{n}::1/64", f"fd00:{n}::10/64")):
            net.address(router, f"host{n}", gateway).address(f"host{n}", router, host)
        net.configure(router, f"network 10.{n}.0.0/24").path(router, f"10.{n}.0.0/24")
    return net


def third_host(*addresses):
    net = racks("host3 b")
    for address in addresses:
        net.address("host3", "b", address)
    return net


def served(net):
    return net.address("b", "host3", "10.3.0.1/24").address("b", "host3", "fd00:3::1/64")


def failed_script(net):
    net.problems["host3"] = (Problem("failed-exec", "host3", "exit status 1", "sh /setup.sh"),)
    return net


CASES = {
    "sound": (racks(), []),
    "network without a route": (
        racks().configure("a", "network 10.11.0.0/24"),
        [("failure network-without-route", "10.11.0.0/24", "a/frr.conf:3", "declare `endpoints`")],
    ),
    "one address on two hosts": (
        third_host("10.1.0.10/24"),
        [("failure duplicate-address", "host1:a", "host3:b", "10.1.0.10")],
    ),
    "anycast on loopbacks": (
        racks().address("host1", "lo", "10.9.9.9/32").address("host2", "lo", "10.9.9.9/32"),
        [],
    ),
    "declared anycast": (
        third_host("10.1.0.10/24")
        .endpoint("host1", "10.1.0.10/32")
        .endpoint("host3", "10.1.0.10/32")
        .endpoint("host2", "10.2.0.10/32"),
        [],
    ),
    "one subnet in two racks": (
        third_host("10.1.0.11/24").address("b", "host3", "10.1.0.2/24"),
        [("failure duplicate-address", "the same subnet, 10.1.0.0/24")],
    ),
    "host that nothing serves": (third_host(), [("warning host-without-address", "host3")]),
    "host whose script failed": (failed_script(third_host()), [("error host-without-address", "host3")]),
    "host without its address": (served(third_host()), [("failure host-without-address", "host3")]),
    "host without its IPv6": (served(third_host("10.3.0.10/24")), [("failure host-without-address", "no IPv6")]),
    "default route that does not arrive": (
        racks().configure("a", "neighbor b default-originate"),
        [("failure no-default-route", "a originates 0.0.0.0/0", "to b")],
    ),
    "default route that arrives": (
        racks().configure("a", "neighbor b default-originate").route("b", "0.0.0.0/0", "a"),
        [],
    ),
    "sessions alone": (BgpNet("a b"), [NOTHING]),
}


@pytest.mark.parametrize(("net", "expected"), CASES.values(), ids=CASES)
def test_endpoints(net, expected):
    assert_findings(endpoints.check(net.context()), *expected)


def test_a_fault_may_take_a_network_or_a_default_route_away():
    def net():
        return racks().configure("a", "neighbor b default-originate", "network 10.11.0.0/24")

    assert_findings(endpoints.check(net().cut("a:b").context(net())))


def test_only_an_expectation_about_traffic_checks_forwarding():
    net = Net("a b").router("a", "hostname a\n").router("b", "hostname b\n")
    assert_findings(endpoints.check(net.context(expectations=(HasRoute("a", "10.2.0.0/24"),))), NOTHING)
    assert_findings(endpoints.check(net.context(expectations=(Reach("a", "10.2.0.1"),))))


def test_a_host_whose_address_may_come_from_a_command_that_was_not_run():
    context = third_host().context()
    note = Problem("not-emulated", "host3", "its cmd was not run", "sh /start.sh")
    context = replace(context, recording=replace(context.recording, notes=(note,)))
    assert_findings(endpoints.check(context), ("error host-without-address", "left out"))
