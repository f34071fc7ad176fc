from math import perm

import pytest

from fabriclab.analysis.forwarding.trace import trace
from fabriclab.model.errors import InputError
from fabriclab.model.intent import Announcement
from fabriclab.model.kernel import LOCAL_TABLE, MAIN_TABLE, Rule
from tests.builders import Net, clos, port

RACK, SERVER = "10.1.2.0/24", "10.1.2.77"


def ends(net, node="leaf1", address=SERVER, source=None):
    """The share of each ending, written as its outcome and the last node."""
    found = {}
    for path in net.context().forwarding.trace(node, address, source).paths:
        key = f"{path.outcome} {path.nodes[-1]}"
        found[key] = round(found.get(key, 0) + path.share, 9)
    return found


def rules(*added, family=4):
    return (Rule(family, 0, table=LOCAL_TABLE), *added, Rule(family, 32766, table=MAIN_TABLE))


def sysctl(net, node, name, value):
    return net.kernel(node, sysctls={name: value})


ALL, HALF = {"delivered leaf2": 1}, {"delivered leaf2": 0.5}
CHANGES = {
    "healthy": (lambda net: net, ALL),
    "no route": (lambda net: net.unroute("spine1", RACK), HALF | {"no-route spine1": 0.5}),
    "weights": (
        lambda net: net.unroute("spine1", RACK).route("leaf1", RACK, "spine1*1", "spine2*3"),
        {"delivered leaf2": 0.75, "no-route spine1": 0.25},
    ),
    "a default route": (lambda net: net.unroute("spine1", RACK).route("spine1", "0.0.0.0/0", "leaf2"), ALL),
    "a longer discard": (
        lambda net: net.route("spine1", "10.1.2.64/26", type="blackhole"),
        HALF | {"discard-route spine1": 0.5},
    ),
    "a shorter reject": (lambda net: net.route("spine1", "10.1.0.0/16", type="prohibit"), ALL),
    "a floating discard": (lambda net: net.route("spine1", RACK, type="unreachable", metric=250), ALL),
    "a dead route gives way to the next metric": (
        lambda net: net.route("spine1", RACK, "leaf2!").route("spine1", RACK, type="unreachable", metric=250),
        HALF | {"discard-route spine1": 0.5},
    ),
    "a dead route gives way to a shorter prefix": (
        lambda net: net.route("leaf1", RACK, "spine1!").route("leaf1", "10.0.0.0/8", "spine2"),
        ALL,
    ),
    "a dead hop is skipped": (lambda net: net.cut("leaf1:spine1").route("leaf1", RACK, "spine1!", "spine2"), ALL),
    "a hop without carrier is not": (
        lambda net: net.interface("leaf1", "spine1", carrier=False),
        HALF | {"link-down leaf1": 0.5},
    ),
    "a powered-off neighbour": (lambda net: net.power_off("spine1"), HALF | {"link-down leaf1": 0.5}),
    "a partial drop": (
        lambda net: net.drop("leaf2:spine1", 0.2),
        {"delivered leaf2": 0.9, "injected-drop spine1": 0.1},
    ),
    "a drop the other way": (lambda net: net.drop("spine1:leaf2"), ALL),
    "forwarding off on the way in": (
        lambda net: sysctl(net, "spine1", "ipv4/conf/leaf1/forwarding", "0"),
        HALF | {"forwarding-off spine1": 0.5},
    ),
    "forwarding off on the way out": (lambda net: sysctl(net, "spine1", "ipv4/conf/leaf2/forwarding", "0"), ALL),
    "forwarding off at the owner": (lambda net: sysctl(net, "leaf2", "ipv4/conf/all/forwarding", "0"), ALL),
    "forwarding off in the other family": (lambda net: sysctl(net, "spine1", "ipv6/conf/all/forwarding", "0"), ALL),
    "the wrong owner": (lambda net: net.address("spine1", "lo", "10.1.2.77/32"), HALF | {"misdelivered spine1": 0.5}),
    "a longer route beats a local one": (
        lambda net: net.route("leaf2", "10.1.2.64/26", type="blackhole"),
        {"discard-route leaf2": 1},
    ),
    "but not once there are rules": (
        lambda net: net.route("leaf2", "10.1.2.64/26", type="blackhole").kernel("leaf2", rules=rules()),
        ALL,
    ),
    "the owner's own discard route": (
        lambda net: net.unroute("leaf2", RACK).route("leaf2", RACK, type="blackhole"),
        ALL,
    ),
    "the owner's wider discard route": (
        lambda net: net.unroute("leaf2", RACK).route("leaf2", "10.0.0.0/8", type="blackhole"),
        {"discard-route leaf2": 1},
    ),
    "a rule to another table": (
        lambda net: net.kernel("spine1", rules=rules(Rule(4, 9, table=7))).route(
            "spine1", "0.0.0.0/0", "leaf1", table=7
        ),
        HALF | {"looped leaf1": 0.5},
    ),
    "a throw route": (
        lambda net: (
            net.kernel("spine1", rules=rules(Rule(4, 9, table=7)))
            .route("spine1", "0.0.0.0/0", "leaf1", table=7)
            .route("spine1", RACK, type="throw", table=7)
        ),
        ALL,
    ),
    "a rule on the incoming interface": (
        lambda net: net.kernel("spine1", rules=rules(Rule(4, 9, "prohibit", incoming="leaf1"))),
        HALF | {"discard-rule spine1": 0.5},
    ),
    "a rule on the node's own traffic": (
        lambda net: net.kernel("leaf1", rules=rules(Rule(4, 9, "prohibit", incoming="lo"))),
        {"discard-rule leaf1": 1},
    ),
    "a rule on the source": (
        lambda net: net.kernel("spine1", rules=rules(Rule(4, 9, "blackhole", source="10.1.1.0/24"))),
        HALF | {"discard-rule spine1": 0.5},
    ),
    "an inverted rule": (
        lambda net: net.kernel("spine1", rules=rules(Rule(4, 9, "blackhole", destination=RACK, inverted=True))),
        ALL,
    ),
    "a rule on a mark": (
        lambda net: net.kernel("spine1", rules=rules(Rule(4, 9, table=7, other_selectors=("fwmark",)))),
        HALF | {"unknown spine1": 0.5},
    ),
    "a rule on a mark for other traffic": (
        lambda net: net.kernel("spine1", rules=rules(Rule(4, 9, destination="10.9.0.0/16", other_selectors=("tos",)))),
        ALL,
    ),
    "a firewall": (lambda net: net.kernel("spine1", unmodelled=("a firewall",)), HALF | {"unknown spine1": 0.5}),
    "swapped cables": (
        lambda net: net.condition(
            rewired=((port("spine1:leaf2"), port("leaf1:spine2")), (port("spine2:leaf1"), port("leaf2:spine1")))
        ),
        {"looped leaf1": 1},
    ),
}


@pytest.mark.parametrize(("change", "expected"), CHANGES.values(), ids=CHANGES)
def test_ipv4(change, expected):
    assert ends(change(clos())) == expected


@pytest.mark.parametrize(
    ("setting", "value", "expected"),
    [
        ("ipv6/conf/all/forwarding", "0", HALF | {"forwarding-off spine1": 0.5}),
        ("ipv6/conf/leaf1/disable_ipv6", "1", HALF | {"forwarding-off spine1": 0.5}),
        ("ipv6/conf/leaf1/forwarding", "0", ALL),
        ("ipv4/conf/all/rp_filter", "1", ALL),
    ],
)
def test_ipv6(setting, value, expected):
    assert ends(sysctl(clos(), "spine1", setting, value), address="fd00:2::77") == expected


def test_a_trace_has_the_share_at_each_node_and_link():
    net = clos().route("leaf1", RACK, "spine1*3", "spine2").unroute("spine2", RACK)
    found = trace(net.intent(), net.snapshot(), "leaf1", SERVER)
    assert (found.delivered, found.dropped, found.looped, found.unknown) == (0.75, {"spine2": 0.25}, 0, 0)
    assert found.nodes == {"leaf1": 1, "spine1": 0.75, "spine2": 0.25, "leaf2": 0.75}
    assert found.links == {"leaf1:spine1": 0.75, "leaf1:spine2": 0.25, "spine1:leaf2": 0.75}
    assert [path.nodes for path in found.paths] == [("leaf1", "spine1", "leaf2"), ("leaf1", "spine2")]


@pytest.mark.parametrize(("node", "address", "words"), [("laef1", SERVER, "did you mean"), ("leaf1", "10.1", "not an")])
def test_a_trace_refuses_bad_arguments(node, address, words):
    with pytest.raises(InputError, match=words):
        trace(clos().intent(), clos().snapshot(), node, address)


def test_a_prefix_is_traced_class_by_class():
    forwarding = clos().route("spine1", "10.1.2.200/32", type="blackhole").context().forwarding
    assert {
        address: forwarding.trace("leaf1", address).delivered for address, _ in forwarding.flows("leaf1", RACK)
    } == {
        "10.1.2.1": 1,
        "10.1.2.2": 1,
        "10.1.2.200": 0.5,
    }


def test_a_flow_that_comes_back_never_leaves():
    net = clos().route("spine1", RACK, "leaf1", "leaf2")
    assert ends(net) == {"delivered leaf2": 0.75, "looped leaf1": 0.25}


def test_a_tangle_too_large_to_count_is_bounded_from_above():
    names = [f"r{number}" for number in range(14)]
    net = Net(*(f"{a} {b}" for a in names for b in names if a < b)).rack("r0", RACK)
    for name in names[1:]:
        net.route(name, RACK, *(other for other in names if other != name))
    found = net.context().forwarding.trace("r1", SERVER)
    assert found.delivered + found.looped == pytest.approx(1)
    exact = sum(perm(12, detours) / 13 ** (detours + 1) for detours in range(13))
    assert exact / 2 < found.delivered < exact


def test_a_long_chain_needs_no_deep_recursion():
    net = Net(*(f"r{number} r{number + 1}" for number in range(1500))).rack("r0", RACK).converge()
    assert net.context().forwarding.trace("r1500", SERVER).delivered == 1


def lan(*further):
    """Two hosts and a router on a bridge, and a third host behind the router."""
    net = Net("host1 bridge", "host2 bridge", "r bridge", "r host3", *further)
    for node, name, address in [
        ("host1", "bridge", "10.0.0.11"),
        ("host2", "bridge", "10.0.0.12"),
        ("r", "bridge", "10.0.0.1"),
        ("r", "host3", "10.0.3.1"),
        ("host3", "r", "10.0.3.13"),
    ]:
        net.address(node, name, f"{address}/24")
    return net.route("host1", "0.0.0.0/0", "bridge@10.0.0.1").endpoint("host3", "10.0.3.13/32")


SEGMENTS = {
    "through a bridge": (lambda net: net, {"delivered host3": 1}),
    "a gateway that nobody has": (
        lambda net: net.route("host1", "0.0.0.0/0", "bridge@10.0.0.9"),
        {"no-neighbor host1": 1},
    ),
    "a host as gateway": (
        lambda net: net.route("host1", "0.0.0.0/0", "bridge@10.0.0.12"),
        {"forwarding-off host2": 1},
    ),
    "ARP for an address of another interface": (
        lambda net: net.route("host1", "0.0.0.0/0", "bridge@10.0.3.1"),
        {"delivered host3": 1},
    ),
    "two nodes with the gateway's address": (
        lambda net: net.address("host2", "bridge", "10.0.0.1/24"),
        {"unknown host1": 1},
    ),
    "a cut behind the bridge": (lambda net: net.cut("r:bridge"), {"link-down host1": 1}),
    "a cut elsewhere on the bridge": (lambda net: net.cut("host2:bridge"), {"delivered host3": 1}),
    "a drop behind the bridge": (
        lambda net: net.drop("r:bridge", 0.5),
        {"delivered host3": 0.5, "injected-drop host1": 0.5},
    ),
    "a host without its address": (lambda net: net.interface("host3", "r", addresses=()), {"no-neighbor r": 1}),
    "proxy ARP": (
        lambda net: sysctl(net.route("host1", "0.0.0.0/0", "bridge@"), "r", "ipv4/conf/bridge/proxy_arp", "1"),
        {"unknown host1": 1},
    ),
    "the management network": (
        lambda net: net.interface("host1", "eth0").route("host1", "0.0.0.0/0", "eth0@172.20.20.1"),
        {"left-lab host1": 1},
    ),
    "a tunnel": (
        lambda net: net.interface("host1", "gre1", kind="gre").route("host1", "0.0.0.0/0", "gre1@"),
        {"unknown host1": 1},
    ),
}


@pytest.mark.parametrize(("change", "expected"), SEGMENTS.values(), ids=SEGMENTS)
def test_segments(change, expected):
    assert ends(change(lan()), "host1", "10.0.3.13") == expected


def test_what_is_not_modelled_on_a_node_that_only_switches_leaves_delivery_unknown():
    net = Net("host1 switch", "switch host2").interface("switch", "br0", kind="bridge")
    for number in (1, 2):
        net.interface("switch", f"host{number}", master="br0").address(f"host{number}", "switch", f"10.0.0.{number}/24")
    assert ends(net, "host1", "10.0.0.2") == {"delivered host2": 1}
    assert ends(net.kernel("switch", unmodelled=("a firewall",)), "host1", "10.0.0.2") == {"unknown host1": 1}


def test_a_ring_of_bridges_is_not_modelled():
    assert ends(lan("bridge:a bridge2:a", "bridge:b bridge2:b"), "host1", "10.0.3.13") == {"unknown host1": 1}


def test_a_bridge_inside_a_router_both_switches_and_routes():
    net = Net("host1 r", "host2 r", "r host3").interface("r", "br0", kind="bridge").address("r", "br0", "10.0.0.1/24")
    for number in (1, 2):
        net.interface("r", f"host{number}", master="br0").address(f"host{number}", "r", f"10.0.0.1{number}/24")
    net.address("r", "host3", "10.0.3.1/24").address("host3", "r", "10.0.3.13/24")
    net.route("host1", "0.0.0.0/0", "r@10.0.0.1").route("host3", "0.0.0.0/0", "r@10.0.3.1")
    assert ends(net, "host1", "10.0.3.13") == {"delivered host3": 1}
    assert ends(net, "host3", "10.0.0.12") == {"delivered host2": 1}
    sysctl(net, "r", "ipv4/conf/br0/forwarding", "0")
    assert ends(net, "host1", "10.0.3.13") == {"forwarding-off r": 1}
    assert ends(net, "host1", "10.0.0.12") == {"delivered host2": 1}


def test_an_owner_s_subnet_stands_for_its_rack():
    net = lan().endpoint("r", "10.0.3.0/24")
    del net.endpoints["host3"]
    assert ends(net, "host1", "10.0.3.13") == {"delivered host3": 1}
    assert ends(net, "host1", "10.0.3.99") == {"delivered r": 1}
    assert ends(net.cut("r:host3"), "host1", "10.0.3.99") == {"link-down r": 1}


def test_an_announced_prefix_is_delivered_at_its_own_injector_only():
    net = clos(2, 2, "spine1 injector1", "spine2 injector2", announcements=(Announcement("injector1", "9.0.0.0/8"),))
    net.route("leaf1", "9.0.0.0/8", "spine1", "spine2")
    net.route("spine1", "9.0.0.0/8", "injector1").route("spine2", "9.0.0.0/8", "injector2")
    assert ends(net, address="9.9.9.9") == {"delivered injector1": 0.5, "forwarding-off injector2": 0.5}
