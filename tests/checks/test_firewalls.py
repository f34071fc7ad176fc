from dataclasses import replace

import pytest

from fabriclab.checks import expectations, isolation, sessions
from fabriclab.checks.forwarding import check_black_holes
from fabriclab.model.bgp import BgpNeighbor
from fabriclab.model.errors import Location
from fabriclab.model.expectation import Reach
from fabriclab.model.recording import BfdPeer
from fabriclab.model.topology import ExecLine
from tests.bgp_builders import BgpNet, assert_findings
from tests.builders import clos
from tests.firewall_builders import ACL, ESTABLISHED, guard, rule, tcp, udp
from tests.overlay_builders import Overlay, stretched

TRANSIT = {
    "RoCE": ([udp("drop", dport=4791)], {}, ("failure filtered", "rule 1 of chain forward in table inet guard")),
    "a policy": ([], {"policy": "drop"}, ("failure filtered", "`policy drop` of chain forward")),
    "telnet": ([tcp("drop", dport=23)], {}, ("warning services-filtered", "only tcp port 23", "`tcp dport 23 drop`")),
    "ping": ([rule("drop", protocol=1)], {}, ("warning services-filtered", "only icmp")),
    "all of TCP": ([tcp("reject")], {}, ("failure tcp-filtered", "on every port")),
    "all but RoCE": ([udp("accept", dport=4791)], {"policy": "drop"}, ("failure tcp-filtered", "accepts TCP")),
    "a list of services": (
        [udp("accept", dport=4791), tcp("accept", dport=22)],
        {"policy": "drop"},
        ("warning services-filtered", "tcp ports 1-21"),
    ),
    "a limit on TCP": ([tcp("drop", limit="*")], {}, ("error unmodelled", "a match on limit is not modelled")),
    "other addresses": ([tcp("drop", daddr="192.0.2.0/24")], {}),
}


@pytest.mark.parametrize("name", TRANSIT)
def test_rules_on_the_path(name):
    rules, fields, *expected = TRANSIT[name]
    assert_findings(check_black_holes(guard(clos(), "spine1", "forward", *rules, **fields).context()), *expected)


def test_tcp_is_lost_although_no_one_rule_drops_all_of_it():
    net = guard(clos(), "spine1", "forward", tcp("drop", dport="0-1023"), tcp("drop", dport="1024-65535"))
    assert_findings(
        check_black_holes(net.context()), ("failure tcp-filtered", "rule 1"), ("failure tcp-filtered", "rule 2")
    )


def hosts():
    net = Overlay("host1 leaf1", "host2 leaf1")
    for number in (1, 2):
        net.attach(f"host{number}", "leaf1", f"10.{number}.0.10/24").attach(
            f"host{number}", "leaf1", f"fd00:{number}::10/64"
        )
    return net


RESOLUTION = {
    "a sound ACL": (guard(hosts(), "leaf1", "input", *ACL, policy="drop"),),
    "a host's own affair": (guard(hosts(), "host1", "input", tcp("drop")),),
    "no ICMPv6": (
        guard(hosts(), "leaf1", "input", *ACL[:2], policy="drop"),
        ("failure arp-filtered", "neighbour discovery between host1 and leaf1, and 1 other pair"),
    ),
    "no ICMPv6 without IPv6": (
        guard(
            Overlay("host1 leaf1", "host2 leaf1")
            .attach("host1", "leaf1", "10.1.0.10/24")
            .attach("host2", "leaf1", "10.2.0.10/24"),
            "leaf1",
            "input",
            policy="drop",
        ),
    ),
    "arptables": (guard(hosts(), "host1", "output", family="arp", policy="drop"), ("failure arp-filtered", "ARP")),
}


@pytest.mark.parametrize("name", RESOLUTION)
def test_arp_and_neighbour_discovery(name):
    net, *expected = RESOLUTION[name]
    assert_findings(check_black_holes(net.context()), *expected)


def test_a_bridge_that_passes_only_ip_stops_arp():
    net = guard(stretched(), "leaf1", "forward", rule("accept", protocol="0-255"), family="bridge", policy="drop")
    assert_findings(check_black_holes(net.context()), ("failure arp-filtered", "ARP between host1 and host2"))


def pair(*lines):
    net = BgpNet("a b")
    for node, peer in ("ab", "ba"):
        net.configure(node, f" neighbor {peer} interface remote-as external")
    return net.configure("a", *lines)


def multihop():
    net = (
        BgpNet("a spine", "b spine")
        .rack("a", "10.0.0.1/32")
        .rack("b", "10.0.0.2/32")
        .converge()
        .bgp("spine", neighbors=())
    )
    for node, address, asn in (("a", "10.0.0.2", 65003), ("b", "10.0.0.1", 65001)):
        neighbor = BgpNeighbor(address, "Established", asn, address, None, False, (4,), (4,))
        net.bgp(node, neighbors=(neighbor,)).configure(node, f" neighbor {address} remote-as {asn}")
    return net


def with_bfd():
    net = pair()
    for node, peer in ("ab", "ba"):
        address = net.interfaces[peer][node].addresses[0].partition("/")[0]
        net.state(node, bfd=(BfdPeer(address, "up", peer),))
    return net


def with_ospf():
    net = pair().address("a", "b", "10.0.0.0/31").address("b", "a", "10.0.0.1/31")
    return net.state("a", adjacencies={"OSPF": {"b": 1}}).state("b", adjacencies={"OSPF": {"a": 1}})


def denying(net, nodes, *rules, hook="input"):
    for node in nodes.split():
        guard(net, node, hook, *rules, policy="drop")
    return net


ICMP, BGP = ACL[2], ACL[1]
SESSIONS = {
    "the usual ACL": (denying(pair(), "a b", *ACL),),
    "a stateless one": (denying(pair(), "a b", ICMP, BGP, tcp("accept", sport=179)),),
    "established only": (
        denying(pair(), "a b", ESTABLISHED, ICMP),
        ("failure session-filtered", "BGP between a and b is dropped at a and b"),
    ),
    "at one end": (denying(pair(), "a", ESTABLISHED, ICMP), ("warning session-opens-one-way", "`policy drop`")),
    "at the passive end": (denying(pair(" neighbor b passive"), "a", ESTABLISHED, ICMP), ("failure session-filtered",)),
    "only the first packet": (denying(pair(), "a", ICMP, tcp("accept", ct_state="new")), ("failure session-filtered",)),
    "no ICMPv6 for an unnumbered peer": (
        denying(pair(), "a", ESTABLISHED, BGP),
        ("failure session-filtered", "neighbour discovery"),
        ("failure session-filtered", "router advertisement"),
    ),
    "a rate limit": (denying(pair(), "a", ICMP, tcp("accept", limit="*")), ("error unmodelled", "may be dropped")),
    "a spine that forwards BGP": (denying(multihop(), "spine", *ACL, hook="forward"),),
    "one that does not": (
        denying(multihop(), "spine", ESTABLISHED, hook="forward"),
        ("failure session-filtered", "spine"),
    ),
    "BFD is forgotten": (denying(with_bfd(), "a", *ACL), ("failure session-filtered", "BFD between a and b")),
    "BFD is accepted": (denying(with_bfd(), "a", *ACL, udp("accept", dport=3784, ttl=255)),),
    "OSPF is forgotten": (denying(with_ospf(), "a", *ACL), ("failure session-filtered", "OSPF between a and b")),
    "only its hellos": (
        denying(with_ospf(), "a", *ACL, rule("accept", daddr="224.0.0.5")),
        ("failure session-filtered",),
    ),
    "OSPF is accepted": (denying(with_ospf(), "a", *ACL, rule("accept", protocol=89)),),
}


@pytest.mark.parametrize("name", SESSIONS)
def test_sessions_that_are_up_must_be_able_to_stay_up(name):
    net, *expected = SESSIONS[name]
    assert_findings(sessions.check(net.context()), *expected)


def between(*rules, **intent):
    net = clos(**intent)
    return guard(guard(net, "spine1", "forward", *rules), "spine2", "forward", *rules)


ONLY_SSH = (tcp("accept", dport=22), rule("drop"))
EXPECTED = [
    ([rule("drop")], Reach("leaf1", "leaf2", False), None),
    ([udp("drop")], Reach("leaf1", "leaf2", False), ("failure expected-unreachable", "on tcp port 1")),
    ([udp("drop")], Reach("leaf1", "leaf2", False, protocol="udp"), None),
    (ONLY_SSH, Reach("leaf1", "leaf2", False), ("failure expected-unreachable", "on tcp port 22")),
    (ONLY_SSH, Reach("leaf1", "leaf2", False, protocol="tcp"), ("failure expected-unreachable", "on tcp port 22")),
    (ONLY_SSH, Reach("leaf1", "leaf2", False, protocol="tcp", port=23), None),
    (ONLY_SSH, Reach("leaf1", "leaf2", protocol="tcp", port=22), None),
    (ONLY_SSH, Reach("leaf1", "leaf2", protocol="tcp"), ("failure expected-reachable", "rule 2 of chain forward")),
    ([udp("accept", sport=53), rule("drop")], Reach("leaf1", "leaf2", False), ("failure expected-unreachable", "0.1%")),
    ([rule("drop", limit="*")], Reach("leaf1", "leaf2", False), ("error expectation-not-judged", "limit")),
]


@pytest.mark.parametrize(("rules", "expectation", "finding"), EXPECTED)
def test_expectations_on_services(rules, expectation, finding):
    assert_findings(expectations.check(between(*rules).context(expectations=(expectation,))), *filter(None, [finding]))


@pytest.mark.parametrize(("rules", "codes"), [([rule("drop")], set()), ([udp("drop")], {"not-isolated"})])
def test_a_firewall_isolates_only_if_it_stops_every_service(rules, codes):
    verdict = isolation.check(between(*rules, isolated=(("leaf1", "leaf2"),)).context())
    assert {each.code for each in verdict.findings} == codes


LINES = {
    "nft": [
        "nft add rule inet guard forward ip daddr 10.9.0.0/24 drop",
        "nft add rule inet guard forward ip daddr 10.1.2.0/24 drop",
    ],
    "iptables": [
        "iptables -A forward -d 10.1.2.0/24 -p tcp --dport 23 -j DROP",
        "iptables -A forward -d 10.1.2.0/24 -j DROP",
    ],
    "a file": ["chain forward {", "ip daddr 10.1.2.0/24 counter drop", "chain input {", "ip daddr 10.1.2.0/24 drop"],
    "none": ["nft add rule inet guard forward ip daddr 10.9.0.0/24 drop"],
}


@pytest.mark.parametrize("name", LINES)
def test_a_finding_has_the_line_of_the_rule(name):
    context = guard(clos(), "spine1", "forward", rule("drop", daddr="10.1.2.0/24")).context()
    lines = tuple(ExecLine(text, Location("rules", number)) for number, text in enumerate(LINES[name], 1))
    context.snapshot.nodes["spine1"] = replace(context.snapshot.nodes["spine1"], firewall_lines=lines)
    (finding,) = check_black_holes(context).findings
    assert [each.line for each in finding.locations] == ([] if name == "none" else [2])


@pytest.mark.parametrize("kind", ["dummy", "bridge"])
def test_a_rule_that_names_a_loopback_counts_whatever_device_holds_it(kind):
    net = clos().interface("leaf2", "lo1", kind=kind).address("leaf2", "lo1", "10.7.0.2/32")
    guard(net.endpoint("leaf2", "10.7.0.2/32").converge(), "leaf2", "prerouting", rule("drop", saddr="10.1.1.0/24"))
    assert net.context().forwarding.trace("leaf1", "10.7.0.2").dropped == {"leaf2": 1}
