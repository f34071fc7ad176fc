"""MTUs, load, probes, traces and the timeline, through tunnels and bonds."""

from dataclasses import replace

import pytest

from fabriclab.analysis.forwarding.trace import trace
from fabriclab.analysis.probes import expected_share, small_bursts
from fabriclab.checks import packets
from fabriclab.checks.mtu import compare_sizes
from fabriclab.model.errors import InputError
from fabriclab.model.fabric import Port
from fabriclab.model.load import Demand, Hashing, Traffic
from fabriclab.model.packets import Burst, BurstResult, ProbePair, Probing
from fabriclab.model.recording import FdbEvent
from tests.builders import Story
from tests.load_builders import G, gigabits, load_of
from tests.overlay_builders import bonded, stretched, two_tenants

FABRIC = "leaf1", "leaf2", "spine1", "spine2"


def jumbo_hosts(net):
    return net.mtu(8000, "leaf1", "host1").mtu(8000, "leaf2", "host2")


def wide_devices(net, size=8000):
    return net.interface("leaf1", "vni10", mtu=size).interface("leaf2", "vni10", mtu=size)


@pytest.mark.parametrize(
    ("net", "code", "words"),
    [
        (stretched, None, ""),
        (two_tenants, None, ""),
        (bonded, None, ""),
        (lambda: stretched().mtu(1550, *FABRIC), None, ""),
        (lambda: wide_devices(stretched(), 9000).mtu(1550, *FABRIC), None, ""),
        (lambda: wide_devices(jumbo_hosts(stretched())), None, ""),
        (lambda: stretched().mtu(1549, *FABRIC), "small-mtu", "VXLAN adds 50 bytes"),
        (lambda: two_tenants().mtu(1500, *FABRIC), "small-mtu", "VXLAN adds 50 bytes"),
        (lambda: two_tenants().mtu(1500, "spine2", "leaf2"), "small-mtu", "spine2:leaf2 has an MTU of 1500"),
        (lambda: jumbo_hosts(stretched()), "mtu-mismatch", "leaf1:vni10 of 1500"),
        (lambda: bonded().interface("leaf1", "vlan10", mtu=1400), "mtu-mismatch", "leaf1:vlan10 of 1400"),
        (lambda: stretched(probing=Probing(mtu=1500)).mtu(1500, *FABRIC), "small-mtu", "VXLAN adds 50"),
    ],
)
def test_tunnels_and_devices_count_against_the_mtu(net, code, words):
    findings = packets.check(net().context()).findings
    assert {(each.code, each.severity) for each in findings} == ({(code, "failure")} if code else set())
    assert words in " ".join(f"{each.message} {each.cause}" for each in findings)


def loaded(thin=400):
    demand = Demand("job", "all-to-all", ("host-red1",), ("host-red2",), total=400 * G)
    net = two_tenants(traffic=Traffic((demand,), {}, Hashing(4)))
    speeds = (thin if "spine2" in str(link) else 400 for link in net.fabric.links)
    links = tuple(replace(link, speed=speed * G) for link, speed in zip(net.fabric.links, speeds, strict=True))
    net.fabric = replace(net.fabric, links=links)
    return net


def test_a_tenant_loads_the_underlay():
    load = load_of(loaded())
    through = {f"{near}:{far}": 200 for spine in FABRIC[2:] for near, far in (("leaf1", spine), (spine, "leaf2"))}
    assert gigabits(load) == {"host-red1:leaf1": 400, **through, "leaf2:host-red2": 400}
    assert load.collisions.hashed.most >= load.collisions.pinned.most >= load.collisions.sprayed.most >= 1


def test_the_underlay_s_weights_are_blamed():
    load = load_of(loaded(thin=100))
    assert (load.throughput / G, round(load.optimum / G)) == (200, 400)
    assert [(each.code, each.node) for each in load.shortfalls] == [("equal-weights", "leaf1")]


def test_each_tenant_is_probed_within_itself():
    context = two_tenants().context()
    routes = [each.route for each in small_bursts(context.intent, context.endpoints, context.snapshot)]
    assert {(each.source, each.destination) for each in routes} == {
        (f"host-{name}{near}", f"host-{name}{3 - near}") for name in ("red", "blue") for near in (1, 2)
    }


def test_probes_cannot_confirm_a_tunnel_s_shares():
    context = stretched().route("spine2", "10.0.0.2/32", type="blackhole").context()
    routes = {
        each.route.source: each.route for each in small_bursts(context.intent, context.endpoints, context.snapshot)
    }
    assert expected_share(context.forwarding, routes["host1"]) == (0, 1)
    assert expected_share(context.forwarding, routes["host2"]) == (1, 1)


@pytest.mark.parametrize(("vni", "shares"), [(100, (1, 1)), (101, (0, 1))])
def test_a_probe_to_a_rack_need_not_arrive_if_it_is_dropped_as_it_leaves_the_tunnel(vni, shares):
    context = two_tenants().retune("leaf2", "vni100", vni=vni).context()
    route = ProbePair("host-red1", "10.1.1.10", "leaf2", "10.1.2.10", listening=False, vrf="red")
    assert expected_share(context.forwarding, route) == shares


@pytest.mark.parametrize(("source", "codes"), [(1, []), (2, ["mtu-black-hole"])])
def test_large_probes_that_a_broken_underlay_loses_are_no_matter_of_size(source, codes):
    context = stretched().route("spine2", "10.0.0.2/32", type="blackhole").context()
    route = ProbePair(f"host{source}", f"10.9.0.{source}", f"host{3 - source}", f"10.9.0.{3 - source}")
    lost = BurstResult(Burst(route, 8, 1500), 0, lost_at=((Port("spine2", ""), 8),))
    findings = compare_sizes(context, [lost]).findings
    assert [each.code for each in findings] == codes


def test_a_trace_to_a_node_means_that_node_and_not_its_address():
    net = two_tenants()
    shares = [trace(net.intent(), net.snapshot(), "host-red1", f"host-{each}2").delivered for each in ("red", "blue")]
    assert shares == [1, 0]


def test_a_trace_from_a_router_starts_in_a_vrf():
    net = two_tenants()
    assert trace(net.intent(), net.snapshot(), "leaf1", "10.1.2.10", vrf="blue").paths[0].nodes[-1] == "host-blue2"
    assert trace(net.intent(), net.snapshot(), "leaf1", "10.1.2.10", vrf="default").delivered == 0
    with pytest.raises(InputError, match="did you mean 'blue'"):
        trace(net.intent(), net.snapshot(), "leaf1", "10.1.2.10", vrf="blu")


def test_the_timeline_follows_the_underlay():
    story = Story(net := two_tenants())
    net.cut("spine2:leaf2").unroute("spine2", "10.0.0.2/32").route("leaf2", "10.0.0.1/32", "spine1")
    story.at(0)
    net.route("leaf1", "10.0.0.2/32", "spine1")
    losses = story.at(120).context().convergence.losses
    assert {(each.sources, each.share, each.start_ms, each.end_ms, each.nodes) for each in losses} >= {
        (("host-blue1", "host-red1"), 0.5, 0, 120, ("spine2",))
    }


def test_the_timeline_follows_the_fdb():
    net = stretched()
    (entry,) = net.kernel_fields["leaf1"]["vxlan_fdb"]
    context = Story(net).context()
    events = [FdbEvent(Story.STARTED + ms * 10**6, "leaf1", vxlan=entry, removed=ms == 10) for ms in (10, 40)]
    record = replace(context.record, transition=replace(context.record.transition, events=tuple(events)))
    assert replace(context, record=record).convergence.loss_ms == 30
