"""Where probes alone stand between a lab and a pass."""

from dataclasses import replace
from ipaddress import ip_address, ip_network

import pytest

from fabriclab.analysis.probes import small_bursts
from fabriclab.checks import packets
from fabriclab.model.expectation import Budget
from fabriclab.model.intent import Announcement
from fabriclab.model.packets import PacketRecord, StreamResult
from fabriclab.model.recording import Transition
from tests.builders import Net, clos
from tests.checks.test_packets import MS, ROUTE, found, outcome, two_tiers, verdict


def test_every_class_of_addresses_behind_an_unmodelled_node_is_probed():
    net = Net("a b", "b c", "c d", "d z").rack("a", "10.0.1.0/24").rack("z", "10.0.2.0/24").converge()
    net.route("c", "10.0.2.128/26", type="blackhole")
    for node in "bd":
        net.kernel(node, unmodelled=("a firewall rule",))
    bursts = small_bursts(net.intent(), net.intent().endpoints, net.snapshot())
    assert any(ip_address(burst.route.address) in ip_network("10.0.2.128/26") for burst in bursts)


@pytest.mark.parametrize(
    ("loss_ms", "window", "agrees"), [(0, (100, 100), False), (None, (100, 100), True), (0, (10, 20), True)]
)
def test_one_lost_packet_spoils_a_step_that_must_lose_nothing(loss_ms, window, agrees):
    net = two_tiers()
    stream = StreamResult(ROUTE, 8000, 1, 0, 1000 * MS, ((window[0] * MS, window[1] * MS),), 4.0)
    context = net.context(baseline=net, transition=Transition(50 * MS, 900 * MS), budget=Budget(loss_ms=loss_ms))
    result = packets.check(replace(context, record=replace(context.record, packets=PacketRecord(streams=(stream,)))))
    assert found(result) == ([] if agrees else [("packets-disagree", "error", ("a", "z"))])


@pytest.mark.parametrize(("lossy", "codes"), [(False, ["mtu-black-hole"]), (True, [])])
def test_a_large_packet_that_a_lossy_link_dropped_by_chance_is_no_mtu_black_hole(lossy, codes):
    net = two_tiers().drop("c:a", 0.001) if lossy else two_tiers()
    assert [code for code, _, _ in found(verdict(net, outcome(), outcome(999, 1500, [("a:c", 1)])))] == codes


def test_announced_prefixes_do_not_crowd_the_endpoints_out_of_the_sample():
    announced = tuple(Announcement("injector", f"10.9.{n}.0/24") for n in range(100))
    net = clos(4, 1, "injector spine1", announcements=announced)
    bursts = small_bursts(net.intent(), net.intent().endpoints, net.snapshot())
    between_racks = [burst for burst in bursts if burst.route.destination != "injector"]
    assert len(between_racks) == 2 * 4 * 3
    assert len(bursts) >= len(between_racks) + 32


def test_windows_are_not_compared_across_a_change_of_sysctls():
    before, after = (two_tiers().kernel("c", sysctls={"ipv4/ip_forward": value}) for value in "10")
    stream = StreamResult(ROUTE, 8000, 3600, 0, 1000 * MS, ((100 * MS, 1000 * MS),), 4.0)
    context = after.context(baseline=before, transition=Transition(50 * MS, 900 * MS))
    result = packets.check(replace(context, record=replace(context.record, packets=PacketRecord(streams=(stream,)))))
    assert found(result) == []
    assert "loss windows not compared" in result.summary
