from dataclasses import replace

import pytest

from fabriclab.analysis.probes import forwarded_bursts, full_size_bursts, small_bursts, watched_routes
from fabriclab.checks import packets
from fabriclab.checks.context import StepContext
from fabriclab.model.kernel import MAIN_TABLE
from fabriclab.model.packets import SMALL_PACKET, Burst, BurstResult, PacketRecord, ProbePair, Probing, StreamResult
from fabriclab.model.recording import Conditions, ConditionsEvent, RouteEvent, Transition
from tests.builders import Net, port

ROUTE = ProbePair("a", "10.0.1.1", "z", "10.0.2.1")
MS = 10**6
HASHING = {"ipv4/fib_multipath_hash_policy": "3", "ipv4/fib_multipath_hash_fields": "55"}


def two_tiers(seeds=None, **intent):
    """a chooses between b and c, and b between two links to z."""
    net = Net("a b", "a c", "b:one z:one", "b:two z:two", "c z", **intent)
    net.rack("a", "10.0.1.0/24").rack("z", "10.0.2.0/24").converge()
    for node, seed in zip("ab", seeds or (None, None), strict=True):
        net.kernel(node, sysctls=HASHING | ({"ipv4/fib_multipath_hash_seed": seed} if seed else {}))
    return net


def outcome(delivered=1000, size=SMALL_PACKET, lost_at=(), **sent_from):
    ports = tuple((port(name.replace("_", ":")), count) for name, count in sent_from.items())
    return BurstResult(Burst(ROUTE, 1000, size), delivered, ports, tuple((port(name), n) for name, n in lost_at))


def verdict(net, *bursts, forwarded=()):
    context, sent = net.context(), PacketRecord(bursts, forwarded=forwarded)
    return packets.check(replace(context, record=replace(context.record, packets=sent)))


def found(verdict):
    return [(finding.code, finding.severity, finding.nodes) for finding in verdict.findings]


def test_packets_that_follow_the_tables_pass():
    result = verdict(two_tiers(("1", "2")), outcome(a_b=480, a_c=520, b_one=250, b_two=230, c_z=520))
    assert (found(result), result.summary) == ([], "1,000 flows on 1 route; 2 splits")


def test_without_probes_nothing_is_checked():
    assert packets.check(two_tiers().context()).checked == 0


def test_one_lost_packet_that_the_tables_deliver_is_a_disagreement():
    assert found(verdict(two_tiers(), outcome(999, lost_at=[("c:", 1)]))) == [("packets-disagree", "error", ("c",))]


def test_packets_that_arrive_though_the_tables_drop_them_are_a_disagreement():
    net = two_tiers().route("c", "10.0.2.0/24", type="blackhole")
    assert found(verdict(net, outcome(510, lost_at=[("c:", 490)]))) == []
    assert found(verdict(net, outcome(1000))) == [("packets-disagree", "error", ("a",))]


def test_a_split_far_from_the_weights_is_a_disagreement():
    assert found(verdict(two_tiers(("1", "2")), outcome(a_b=750, a_c=250))) == [("packets-disagree", "error", ("a",))]


POLARISED = outcome(a_b=500, a_c=500, b_one=500)
SPREAD = outcome(a_b=480, a_c=520, b_one=250, b_two=230, c_z=520)


def test_equal_seeds_are_named_as_polarisation():
    assert found(verdict(two_tiers(("7", "7")), POLARISED)) == [("polarisation", "failure", ("b", "a"))]


@pytest.mark.parametrize(
    ("forwarded", "findings"),
    [
        (POLARISED, [("polarisation", "failure", ("b", "a"))]),
        (SPREAD, []),
        (outcome(0), [("polarisation", "warning", ("b", "a"))]),
    ],
)
def test_packets_that_the_source_forwards_decide_what_its_own_cannot_show(forwarded, findings):
    assert found(verdict(two_tiers(("7", "7")), SPREAD, forwarded=(forwarded,))) == findings


@pytest.mark.parametrize(("seeds", "senders"), [(("7", "7"), ["198.18.0.1"]), (("7", "8"), []), (None, [])])
def test_the_source_is_given_packets_to_forward_only_where_seeds_are_equal(seeds, senders):
    context = two_tiers(seeds).context()
    bursts = forwarded_bursts(context.intent, context.snapshot, [SPREAD, SPREAD])
    assert [burst.route.source_address for burst in bursts if burst.forwarded] == senders


def test_a_kernel_without_seeds_is_compared_at_the_first_tier_only():
    result = verdict(two_tiers(), POLARISED)
    assert found(result) == []
    assert "1 split; splits not compared beyond the first tier, since this kernel has no hash seed" in result.summary


@pytest.mark.parametrize(
    ("small", "lost_at", "required", "expected"),
    [
        (["z:c"], "c:z", None, [("mtu-black-hole", "failure", ("c", "z"))]),
        (["z:c", "c:z"], "c:", None, [("small-mtu", "failure", ("c", "z"))]),
        (["z:c"], None, None, [("mtu-mismatch", "failure", ("c", "z"))]),
        ([], "c:z", None, [("mtu-black-hole", "failure", ("c", "z"))]),
        ([], "c:", 1500, [("mtu-black-hole", "failure", ("c",))]),
    ],
)
def test_large_packets(small, lost_at, required, expected):
    net = two_tiers(probing=Probing(mtu=required))
    for name in small:
        net.interface(*name.split(":"), mtu=1300)
    large = outcome(500, 1500, [(lost_at, 500)]) if lost_at else outcome(size=1500)
    assert found(verdict(net, outcome(), large)) == expected


@pytest.mark.parametrize(("probed_ms", "agrees"), [(200, True), (235, True), (250, False), (150, False), (0, False)])
def test_a_streams_loss_is_held_against_the_timeline(probed_ms, agrees):
    net = two_tiers()
    group = net.group("c", "10.0.2.0/24", "z")
    events = (
        RouteEvent(100 * MS, "c", MAIN_TABLE, "10.0.2.0/24", ()),
        RouteEvent(300 * MS, "c", MAIN_TABLE, "10.0.2.0/24", (group,)),
    )
    stream = StreamResult(ROUTE, 8000, 800, 0, 1000 * MS, ((100 * MS, (100 + probed_ms) * MS),), 4.0)
    context = net.context(baseline=net, transition=Transition(50 * MS, 900 * MS, events))
    record = replace(context.record, packets=PacketRecord(streams=(stream,)))
    result = packets.check(StepContext(context.recording, context.previous, record))
    assert found(result) == ([] if agrees else [("packets-disagree", "error", ("a", "z"))])


@pytest.mark.parametrize(("start_ms", "end_ms", "agrees"), [(0, 900, True), (0, 1300, False), (100, 900, False)])
def test_a_stream_that_was_cut_off_may_wait_a_second_for_arp(start_ms, end_ms, agrees):
    before = two_tiers().condition(down=(port("c:z"), port("z:c")))
    events = (ConditionsEvent(50 * MS, Conditions()),)
    stream = StreamResult(ROUTE, 8000, 800, 0, 2000 * MS, ((start_ms * MS, end_ms * MS),), 4.0)
    context = two_tiers().context(baseline=before, transition=Transition(50 * MS, 1900 * MS, events))
    record = replace(context.record, packets=PacketRecord(streams=(stream,)))
    result = packets.check(StepContext(context.recording, context.previous, record))
    assert found(result) == ([] if agrees else [("packets-disagree", "error", ("a", "z"))])


def test_a_large_lab_is_sampled_but_every_unmodelled_pair_is_probed():
    net = Net(*(f"leaf{n} spine" for n in range(40)))
    for n in range(40):
        net.rack(f"leaf{n}", f"10.0.{n}.0/24")
    net.converge()
    assert len(small_bursts(net.intent(), net.intent().endpoints, net.snapshot())) == 32
    net.kernel("leaf7", unmodelled=("a firewall rule",))
    routes = {
        (b.route.source, b.route.destination)
        for b in small_bursts(net.intent(), net.intent().endpoints, net.snapshot())
    }
    others = [f"leaf{n}" for n in range(40) if n != 7]
    assert routes >= {pair for other in others for pair in (("leaf7", other), (other, "leaf7"))}


def test_large_packets_go_only_where_the_small_ones_arrived():
    net = two_tiers(probing=Probing(watch=(("a", "z"),)))
    assert watched_routes(net.intent(), net.intent().endpoints, net.snapshot()) == (ROUTE,)
    assert [burst.size for burst in full_size_bursts(net.intent(), net.snapshot(), [outcome(), outcome(3)])] == [1500]


def test_a_required_mtu_is_held_against_the_links_although_no_packet_was_sent():
    net = two_tiers(probing=Probing(flows=0, mtu=1500))
    assert (found(verdict(net)), verdict(net).checked) == ([], 5)
    assert ("small-mtu", "failure", ("c",)) in found(verdict(net.interface("c", "z", mtu=1400)))


@pytest.mark.parametrize(("destination", "expected"), [("z", []), ("b", [("unmeasured", "error", ("a", "b"))])])
def test_a_watched_pair_must_have_addresses_for_a_stream(destination, expected):
    assert found(packets.check(two_tiers(probing=Probing(watch=(("a", destination),))).context())) == expected
