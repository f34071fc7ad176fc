"""MTUs, judged from the recording alone."""

import pytest

from fabriclab.checks import packets
from fabriclab.model.packets import Probing
from tests.builders import Net, clos, link, port
from tests.checks.test_packets import found

DATACENTER = "frr defaults datacenter\n"


def sized(net, size, *names):
    """Both ends of the links at these ports, or of all."""
    for near in map(port, names) if names else net.fabric.link_at:
        for end in net.fabric.link_at[near].ports:
            net.interface(end.node, end.interface, mtu=size)
    return net


def jumbo(*further):
    return sized(clos(3, 4, *further), 9000)


def with_hosts():
    net = jumbo("leaf1 host1", "leaf2 host2")
    return net.rack("host1", "10.2.1.1/32").rack("host2", "10.2.2.1/32").converge()


def chain(config="", middle="b c", **intent):
    net = Net("a b", middle, "c d", **intent).rack("a", "10.0.1.0/24").rack("d", "10.0.2.0/24").converge()
    for node in "abcd":
        net.router(node, config)
    return sized(sized(net, 9000), 1500, "b:c")


def switched():
    net = Net("host1 bridge", "host2 bridge")
    for n in "12":
        net.address(f"host{n}", "bridge", f"10.0.0.{n}/24").endpoint(f"host{n}", f"10.0.0.{n}/32")
    return net


def anycast():
    net = with_hosts().rack("host1", "10.9.9.9/32").rack("host2", "10.9.9.9/32").converge()
    for spine in range(1, 5):
        net.route(f"spine{spine}", "10.9.9.9/32", "leaf1", "leaf2")
    return net.route("leaf1", "10.9.9.9/32", "host1")


def rack_on_two_leaves():
    net = jumbo("leaf1 bridge", "leaf2 bridge")
    for n in "12":
        net.address(f"leaf{n}", "bridge", f"10.5.0.{n}/24")
    for spine in range(1, 5):
        net.route(f"spine{spine}", "10.5.0.0/24", "leaf1", "leaf2")
    net.route("leaf3", "10.5.0.0/24", "spine1").endpoint("leaf1", "10.5.0.1/32")
    return sized(net, 1500, "leaf1:bridge", "leaf2:bridge")


def two_borders():
    net = jumbo().rack("leaf2", "203.0.113.0/24").rack("leaf3", "203.0.113.0/24")
    net.route("spine1", "203.0.113.0/24", "leaf2", "leaf3").route("leaf1", "203.0.113.0/24", "spine1")
    return sized(net, 1500, *(f"leaf3:spine{n}" for n in range(1, 5)))


def findings(net):
    return found(packets.check(net.context()))


SOUND = {
    "small hosts on a jumbo fabric": lambda: sized(with_hosts(), 1500, "host1:leaf1", "host2:leaf2"),
    "one small host": lambda: sized(with_hosts(), 1500, "host1:leaf1"),
    "a small rack on two leaves": rack_on_two_leaves,
    "one small rack": lambda: sized(jumbo(), 1500, *(f"leaf1:spine{n}" for n in range(1, 5))),
    "anycast servers that differ": lambda: sized(anycast(), 1500, "host1:leaf1").route(
        "spine1", "10.1.3.0/24", "leaf3", mtu=9000
    ),
    "a link that is down": lambda: jumbo().interface("leaf1", "spine1", mtu=1500).cut("leaf1:spine1").converge(),
    "a narrow link that no path uses": lambda: sized(jumbo("spine1 spine2"), 1500, "spine1:spine2"),
    "small hosts on a jumbo bridge": lambda: switched().interface("bridge", "host1", mtu=9000),
    "a narrow hop that carries the stated size": lambda: chain(DATACENTER, probing=Probing(mtu=1500)),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_designs(name):
    assert findings(SOUND[name]()) == []


FAULTS = {
    "ends that differ": (lambda: jumbo().interface("leaf2", "spine3", mtu=8999), "mtu-mismatch", ("spine3", "leaf2")),
    "a narrow path": (lambda: sized(jumbo(), 1500, "leaf2:spine3"), "small-mtu", ("leaf2", "spine3")),
    "a narrow path behind small hosts": (
        lambda: sized(sized(with_hosts(), 1500, "host1:leaf1", "host2:leaf2"), 4000, "leaf2:spine3"),
        "small-mtu",
        ("leaf2", "spine3"),
    ),
    "a route": (lambda: jumbo().route("spine2", "fd00:3::/64", "leaf3", mtu=1400), "small-mtu", ("spine2",)),
    "IPv6 alone": (lambda: jumbo().kernel("spine2", sysctls={"ipv6/conf/leaf1/mtu": "1400"}), "small-mtu", ("spine2",)),
    "hosts across a bridge": (
        lambda: sized(switched(), 9000, "host1:bridge").interface("bridge", "host2", mtu=9000),
        "mtu-mismatch",
        ("host1", "host2"),
    ),
    "a narrow bridge port": (
        lambda: sized(switched(), 9000).interface("bridge", "host2", mtu=1500),
        "mtu-mismatch",
        ("host1", "bridge"),
    ),
    "one narrow link in a data centre": (lambda: chain(DATACENTER), "small-mtu", ("b", "c")),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faults(name):
    net, code, nodes = FAULTS[name]
    assert [(each, severity, set(named)) for each, severity, named in findings(net())] == [
        (code, "failure", set(nodes))
    ]


@pytest.mark.parametrize(
    "net", [chain(), chain(DATACENTER, link("b c", long_haul=True)), chain(DATACENTER, link("b c", delay_ms=2))]
)
def test_a_narrower_wan_hop_is_a_warning(net):
    assert findings(net) == [("small-mtu", "warning", ("b", "c"))]


def test_each_narrow_link_is_named():
    net = sized(sized(jumbo(), 1500, "leaf1:spine1"), 4000, "leaf3:spine2")
    assert sorted(sorted(nodes) for _, _, nodes in findings(net)) == [["leaf1", "spine1"], ["leaf3", "spine2"]]


def test_a_route_is_held_to_the_stated_size():
    net = clos(2, 1, probing=Probing(mtu=1500)).route("spine1", "10.1.2.0/24", "leaf2", mtu=1400)
    assert findings(net) == [("small-mtu", "failure", ("spine1",))]


def test_equal_paths_to_two_routers_must_be_alike():
    assert findings(two_borders()) == [("small-mtu", "failure", ("spine1", "leaf3"))]
