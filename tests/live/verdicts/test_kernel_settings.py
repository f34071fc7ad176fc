"""One running fabric, to which each case makes a change by hand. Real packets must bear the verdict out."""

import pytest

from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge_step
from fabriclab.harness.client import SupervisorClient
from fabriclab.harness.probes.client import ProbeClient
from fabriclab.labfile.load import load_lab
from fabriclab.model.result import Severity
from fabriclab.model.scenario import StepSpec
from tests.live.verdicts.fabric import Fabric


def sysctl(node, name, value, usual=0):
    return node, f"echo {value} > /proc/sys/net/{name}", f"echo {usual} > /proc/sys/net/{name}"


def rp_filter(node, interface, mode):
    return sysctl(node, f"ipv4/conf/{interface}/rp_filter", mode)


def ip(node, thing, arguments):
    return node, f"ip {thing} add {arguments}", f"ip {thing} del {arguments}"


def link(node, name, setting, usual):
    return node, f"ip link set {name} {setting}", f"ip link set {name} {usual}"


def mtu(node, name, size):
    return link(node, name, f"mtu {size}", "mtu 9500")


def nft(node, table):
    return node, f"nft 'table {table}'", "nft flush ruleset"


def firewall(node, hook, rules):
    return nft(node, f"inet t {{ chain {hook.split()[0]} {{ type filter hook {hook} priority 0; {rules}; }}; }}")


def queue(node, kind):
    return node, f"tc qdisc add dev eth1 root {kind}", "tc qdisc del dev eth1 root"


ONE_WAY_BACK = ip("leaf2", "route", "10.1.0.0/25 via 169.254.0.1 dev eth1 onlink")
NUMBERED = ip("leaf2", "address", "192.0.2.1/32 dev eth2")
REPLY_TABLE = ip("leaf2", "route", "10.1.0.0/24 via 169.254.0.1 dev eth1 onlink table 7")
ROUTERS = ("leaf1", "leaf2", "spine1", "spine2")
EVERY_NODE = ("h1", "h2", *ROUTERS)
ESTABLISHED = "ct state established,related accept"
WEAK_GATEWAY = [ip("leaf1", "address", "10.1.0.2/32 dev lo"), ip("h1", "route", "10.2.0.0/24 via 10.1.0.2")]

SOUND = {
    "strict rp_filter everywhere": [rp_filter(node, "all", 1) for node in EVERY_NODE],
    "loose rp_filter on a numbered port": [ONE_WAY_BACK, NUMBERED, rp_filter("leaf2", "eth2", 2)],
    "loose for all beats strict": [ONE_WAY_BACK, NUMBERED, rp_filter("leaf2", "all", 2), rp_filter("leaf2", "eth2", 1)],
    "small hosts": [mtu(node, port, 1500) for n in "12" for node, port in ((f"h{n}", "eth1"), (f"leaf{n}", "rack"))],
    "what cannot act on the traffic": [
        firewall("spine1", "input", "tcp dport { 22, 179 } counter accept"),
        firewall("h1", "forward", "policy drop"),
        ("leaf1", "ip link add tunnel up type vxlan id 1 dstport 4789", "ip link del tunnel"),
        ip("leaf1", "rule", "oif eth1 prohibit"),
        sysctl("leaf1", "ipv4/conf/all/arp_ignore", 2),
        sysctl("leaf2", "ipv4/conf/all/arp_filter", 1),
        queue("h2", "tbf rate 1gbit burst 1mb limit 1mb"),
    ],
    "a gateway on a loopback": WEAK_GATEWAY,
    "NAT and limits for other traffic": [
        nft("leaf1", "ip t { chain c { type nat hook postrouting priority 0; oifname eth0 masquerade; }; }"),
        firewall("spine1", "forward", "limit rate 1/second log; ct state invalid drop; tcp dport 23 reject"),
    ],
}
LOSSY = {
    "strict rp_filter": (
        [ONE_WAY_BACK, NUMBERED, rp_filter("leaf2", "eth2", 1)],
        "rp-filter",
        "strict rp_filter on eth2",
    ),
    "loose rp_filter, unnumbered": ([ONE_WAY_BACK, rp_filter("leaf2", "all", 2)], "rp-filter", "acts as strict"),
    "rp_filter and a rule on the destination's address": (
        [REPLY_TABLE, ip("leaf2", "rule", "from 10.2.0.10 lookup 7"), rp_filter("leaf2", "eth2", 1)],
        "rp-filter",
        "does not use eth2",
    ),
    "rp_filter and a rule on the way out": (
        [REPLY_TABLE, ip("leaf2", "rule", "iif rack lookup 7"), rp_filter("leaf2", "eth2", 1)],
        "rp-filter",
        "does not use eth2",
    ),
    "a narrow path": ([mtu("leaf2", "eth1", 9000), mtu("spine1", "eth2", 9000)], "small-mtu", "MTU of 9000"),
    "a route MTU": (
        [ip("spine1", "route", "10.2.0.0/25 via 169.254.0.1 dev eth2 onlink mtu 1400")],
        "small-mtu",
        "the route through spine1:eth2",
    ),
    "an IPv6 route MTU": (
        [ip("spine1", "route", "fd00:2::/80 via $FAR dev eth2 mtu 1400")],
        "small-mtu",
        "the route through spine1:eth2",
    ),
    "IPv6's own MTU": ([sysctl("spine1", "ipv6/conf/eth2/mtu", 1400, 9500)], "small-mtu", "IPv6 on spine1:eth2"),
    "arp_ignore": ([*WEAK_GATEWAY, sysctl("leaf1", "ipv4/conf/rack/arp_ignore", 1)], "no-neighbor", "arp_ignore=1"),
    "arp off": ([link("h2", "eth1", "arp off", "arp on")], "no-neighbor", "arp off"),
    "a static neighbour": (
        [
            (
                "h1",
                "ip neighbour replace fd00:1::1 dev eth1 lladdr 02:00:00:00:00:99",
                "ip neighbour del fd00:1::1 dev eth1",
            )
        ],
        "no-neighbor",
        "02:00:00:00:00:99",
    ),
    "a low TTL": ([sysctl("h1", "ipv4/ip_default_ttl", 2, 64)], "probes-lost", "hop limit of 2"),
    "a firewall": ([firewall("spine1", "forward", "ip saddr 10.1.0.10 drop")], "filtered", "`ip saddr 10.1.0.10 drop`"),
    "a firewall on source ports": ([firewall("spine1", "forward", "udp sport 49152-49200 drop")], "filtered", "sport"),
    "a host's firewall": ([firewall("h2", "input", "policy drop; icmpv6 type 135-136 accept")], "filtered", "policy"),
    "a port's firewall": ([firewall("leaf2", "ingress device eth1", "udp dport 4791 drop")], "filtered", "4791"),
    "no neighbour discovery": (
        [firewall("leaf2", "input", "iifname rack icmpv6 type nd-neighbor-advert drop")],
        "arp-filtered",
        "icmp type 136",
    ),
    "NAT": (
        [
            nft(
                "spine1",
                "ip t { chain c { type nat hook prerouting priority 0; ip daddr 10.2.0.10 dnat to 10.9.9.9; }; }",
            )
        ],
        "probes-lost",
        "nat is not modelled",
    ),
    "a small bucket": ([queue("spine1", "tbf rate 1gbit burst 4kb limit 1mb")], "unmodelled", "tbf"),
}
UNPROVEN = {
    "only RoCE is forwarded": ([firewall("spine1", "forward", "policy drop; udp dport 4791 accept")], "tcp-filtered"),
    "a rate limit": ([firewall("spine1", "forward", "limit rate over 1000000/second drop")], "unmodelled"),
    "BGP cannot be opened again": (
        [firewall("spine1", hook, "tcp flags == syn tcp dport 179 drop") for hook in ("input", "output")],
        "session-filtered",
    ),
}


@pytest.fixture(scope="module")
def verdict_after(tmp_path_factory):
    folder = Fabric().write(tmp_path_factory.mktemp("settings"))
    with SupervisorClient.start(load_lab(str(folder)), BackendOptions()) as live:
        recording = live.recording()
        far = next(each for each in recording.baseline.snapshot.nodes["leaf2"].kernel.interfaces["eth1"].addresses)

        def shell(node, line):
            done = live.run(node, ["sh", "-ec", line.replace("$FAR", far.partition("/")[0])])
            assert done.returncode == 0, done.stderr

        def verdict(changes):
            for node, line, _ in changes:
                shell(node, line)
            shell("h1", "ip -4 neighbour flush all")
            shell("leaf2", "ip neighbour flush dev rack")
            record = probes.probe(live.perform(StepSpec("check")))
            for node, _, undo in reversed(changes):
                shell(node, undo)
            checks = (each for each in judge_step(recording, None, record).checks if each.name != "restoration")
            grave = [each for check in checks for each in check.findings if each.severity is not Severity.WARNING]
            return grave, any(each.delivered < each.burst.flows for each in record.packets.bursts)

        with ProbeClient(live, recording) as probes:
            yield verdict


@pytest.mark.parametrize("name", SOUND)
def test_what_loses_nothing_passes(verdict_after, name):
    assert verdict_after(SOUND[name]) == ([], False)


def test_a_control_plane_acl_passes_although_it_refuses_probes_to_the_routers_themselves(verdict_after):
    rules = f"policy drop; {ESTABLISHED}; tcp dport 179 accept; meta l4proto {{ icmp, icmpv6 }} accept"
    assert verdict_after([firewall(node, hook, rules) for node in ROUTERS for hook in ("input", "output")]) == (
        [],
        True,
    )


@pytest.mark.parametrize("name", UNPROVEN)
def test_probes_that_arrive_prove_nothing(verdict_after, name):
    changes, code = UNPROVEN[name]
    findings, lost = verdict_after(changes)
    assert ({(each.code, each.nodes) for each in findings}, lost) == ({(code, ("spine1",))}, False)


@pytest.mark.parametrize("name", LOSSY)
def test_what_loses_packets_is_named(verdict_after, name):
    changes, code, phrase = LOSSY[name]
    findings, lost = verdict_after(changes)
    assert lost
    assert any(each.code == code and phrase in each.cause for each in findings), findings
    assert "packets-disagree" not in {each.code for each in findings}, findings
