"""rp_filter and ARP settings. tests/live/verdicts/test_kernel_settings.py holds them against real packets."""

import pytest

from fabriclab.analysis.probes import small_bursts
from fabriclab.checks.forwarding import check_black_holes
from fabriclab.model.kernel import Rule, StaticNeighbor
from tests.analysis.forwarding.test_forwarding import ALL, HALF, ends, rules
from tests.builders import Net, Story, clos

SOURCE = "10.1.1.0/24"
DROPPED = HALF | {"rp-filter leaf2": 0.5}


def filtering(net, node="leaf2", **modes):
    return net.kernel(node, sysctls={f"ipv4/conf/{name}/rp_filter": str(mode) for name, mode in modes.items()})


def asymmetric():
    return clos().route("leaf2", SOURCE, "spine1")


def numbered(net):
    return net.address("leaf2", "spine2", "192.0.2.1/31")


CASES = {
    "any next hop will do": (lambda: filtering(clos(), all=1), ALL),
    "even a dead one": (lambda: filtering(clos().route("leaf2", SOURCE, "spine1", "spine2!"), all=1), ALL),
    "strict": (lambda: filtering(numbered(asymmetric()), spine2=1), DROPPED),
    "on another port": (lambda: filtering(asymmetric(), spine1=1), ALL),
    "loose": (lambda: filtering(numbered(asymmetric()), all=2), ALL),
    "loose without an address": (lambda: filtering(asymmetric(), all=2), DROPPED),
    "the higher setting counts": (lambda: filtering(numbered(asymmetric()), all=1, spine2=2), ALL),
    "no way back": (lambda: filtering(numbered(clos()).unroute("leaf2", SOURCE), spine2=2), DROPPED),
    "a discard route back": (
        lambda: filtering(numbered(clos()).route("leaf2", SOURCE, type="blackhole"), spine2=2),
        DROPPED,
    ),
    "a default route back": (
        lambda: filtering(clos().unroute("leaf2", SOURCE).route("leaf2", "0.0.0.0/0", "spine1", "spine2"), all=1),
        ALL,
    ),
    "a rule for replies": (
        lambda: (
            filtering(asymmetric(), all=1)
            .route("leaf2", SOURCE, "spine1", "spine2", table=7)
            .kernel("leaf2", rules=rules(Rule(4, 9, table=7, source="10.1.2.0/24")))
        ),
        ALL,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_rp_filter(name):
    net, expected = CASES[name]
    assert ends(net()) == expected


def test_each_source_address_has_its_own_way_back():
    net = filtering(clos().route("leaf2", "10.1.1.128/25", "spine1"), all=1)
    assert (ends(net, source="10.1.1.1"), ends(net, source="10.1.1.200")) == (ALL, DROPPED)
    (finding,) = check_black_holes(net.context()).findings
    assert (finding.code, finding.nodes, finding.share) == ("rp-filter", ("leaf2",), 0.5)
    assert "strict rp_filter on spine2" in finding.cause


def test_nothing_is_sent_from_a_shared_address():
    net = clos(3, 2)
    for n in "23":
        net.address(f"leaf{n}", "lo", "10.0.0.9/32").endpoint(f"leaf{n}", "10.0.0.9/32", f"10.1.{n}.0/24")
    net.address("leaf1", "lo", "10.1.1.2/32").converge().unroute("leaf2", "10.0.0.9/32")
    for n in "23":
        net.address(f"leaf{n}", "lo", "10.0.0.9/32")
    for node in net.routes:
        filtering(net, node, all=1)
    assert check_black_holes(net.context()).findings == ()
    senders = {each.route.source_address for each in small_bursts(net.intent(), net.intent().endpoints, net.snapshot())}
    assert senders == {"10.1.1.1", "10.1.1.2", "10.1.2.1", "10.1.3.1"}


def test_hosts_with_a_default_route_need_no_proof_each():
    net = clos(2, 2, "leaf1 host1", "leaf2 host2")
    for n in "12":
        net.address(f"host{n}", f"leaf{n}", f"10.2.{n}.10/24").endpoint(f"host{n}", f"10.2.{n}.10/32")
        filtering(net, f"host{n}", all=1).route(f"host{n}", "0.0.0.0/0", f"leaf{n}", protocol="boot")
        net.unroute(f"host{n}", "10.1.1.0/24").unroute(f"host{n}", "10.1.2.0/24")
    assert len({source.header for source in net.context().forwarding.plan.sources[4]}) == 1


def test_the_timeline_follows_the_way_back():
    net = filtering(clos(), all=1)
    story = Story(net)
    net.route("leaf2", SOURCE, "spine1")
    story.at(10)
    net.converge()
    (loss,) = story.at(50).context().timeline.losses
    assert (loss.sources, loss.start_ms, loss.end_ms, loss.share) == (("leaf1",), 10, 50, 0.5)


def segment():
    """The server has two ports on one subnet."""
    net = Net("host bridge", "server:a bridge:a", "server:b bridge:b").address("host", "bridge", "10.0.0.1/24")
    net.address("server", "a", "10.0.0.2/24").address("server", "b", "10.0.0.3/24")
    return net.endpoint("server", "10.0.0.2/32").kernel("server", macs={"a": "02:00:00:00:00:0a"})


def static(mac):
    return {"static_neighbors": (StaticNeighbor("bridge", "10.0.0.2", mac),)}


@pytest.mark.parametrize(
    ("node", "settings", "expected"),
    [
        ("server", {}, "delivered server"),
        ("server", {"sysctls": {"ipv4/conf/b/rp_filter": "1"}}, "unknown host"),
        ("server", {"sysctls": {"ipv4/conf/b/rp_filter": "1", "ipv4/conf/all/arp_ignore": "1"}}, "delivered server"),
        ("server", {"sysctls": {"ipv4/conf/b/rp_filter": "1", "ipv4/conf/all/arp_filter": "1"}}, "delivered server"),
        ("server", {"sysctls": {"ipv4/conf/all/arp_ignore": "8"}}, "no-neighbor host"),
        ("server", {"arp_off": ("a", "b")}, "no-neighbor host"),
        ("host", {"arp_off": ("bridge",)}, "no-neighbor host"),
        ("host", {"arp_off": ("bridge",)} | static("02:00:00:00:00:0a"), "delivered server"),
        ("host", static("02:00:00:00:00:99"), "no-neighbor host"),
    ],
)
def test_who_answers_for_an_address(node, settings, expected):
    assert ends(segment().kernel(node, **settings), "host", "10.0.0.2") == {expected: 1}
