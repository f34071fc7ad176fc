"""Random rule sets in a real kernel. Each packet must meet the fate that the model gives it.

It runs as a program, in a network namespace of its own: `TOOL FIRST_SEED COUNT [vrf]`. That namespace is the router's,
and a second one holds the far end of each cable.
"""

import os
import random
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6

from fabriclab.analysis.forwarding.firewall import Firewall, Traffic, firewall_prefixes
from fabriclab.analysis.forwarding.header import Ends, Header
from fabriclab.analysis.forwarding.prefixes import PrefixTree
from fabriclab.backends.linux import in_network, new_network, open_socket
from fabriclab.common.codec import decode, encode
from fabriclab.harness.kernel.reading import read_kernel
from fabriclab.model.fabric import Node
from fabriclab.model.kernel import KernelState

ROUTER, FAR = os.open("/proc/self/ns/net", os.O_RDONLY), new_network()
ROUTED, PORTS = ("eth1", "eth2", "lan1"), ("p1", "p2")
OWN_MAC, FAR_MAC, SENDER_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:00:00:03"
OWN = {4: "10.0.0.1", 6: "fd00::1"}
SERVICE_PORTS, SOURCE_PORTS = (22, 23, 53, 179, 4791, 4792, 5000), (10000, 20000, 20001, 40000, 65535)
PROTOCOLS = {"udp": 17, "tcp": 6, "icmp": 1, "253": 253}
PACKETS_A_RULESET = 60


def address(version, net, host):
    """Senders are in the nets 8 and 9. The net of a destination says which interface it lies behind."""
    return f"10.{net}.{host // 100}.{host % 100}" if version == 4 else f"fd00:{net}::{host // 100}:{host % 100}"


def run(*command, lines=""):
    done = subprocess.run(command, input=lines, text=True, capture_output=True)
    assert done.returncode == 0, f"{lines}\n{done.stderr}"


def build(vrf):
    inside, table = ("master red", "vrf red") if vrf else ("", "")
    lines = ["link set lo up", *["link add red up type vrf table 5"] * vrf]
    lines += [f"link add br0 address {OWN_MAC} {inside} up type bridge mcast_snooping 0"]
    for name in (*ROUTED, *PORTS):
        own = f"address {OWN_MAC}" if name in ROUTED else ""
        lines += [f"link add {name} {own} type veth peer name {name} netns /proc/{os.getpid()}/fd/{FAR}"]
        lines += [f"link set {name} {inside if name in ROUTED else 'master br0'} up"]
    for net, name in enumerate((*ROUTED, "br0"), 1):
        for gateway, prefix in ((f"192.0.2.{net}", f"10.{net}.0.0/16"), ("fe80::2", f"fd00:{net}::/32")):
            lines += [f"neighbour add {gateway} dev {name} lladdr {FAR_MAC}"]
            lines += [f"route add {prefix} via {gateway} dev {name} onlink {table}"]
    lines += [f"address add {OWN[4]} dev eth1", f"address add {OWN[6]} dev eth1 nodad"]
    run("sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1", "net.ipv6.conf.default.accept_dad=0")
    run("sysctl", "net.ipv4.conf.all.rp_filter=0", "net.ipv4.conf.default.rp_filter=0")
    run("ip", "-batch", "-", lines="\n".join(lines))
    with in_network(FAR):
        run("ip", "-batch", "-", lines="\n".join(f"link set {name} up" for name in (*ROUTED, *PORTS)))
    while not all(each.carrier for each in read_kernel(ROUTER).state.interfaces.values()):
        time.sleep(0.01)
    run("bridge", "fdb", "add", FAR_MAC, "dev", "p2", "master", "static")


class Rules:
    """Writes random rules. A few of them have something that is not modelled."""

    def __init__(self, chance, vrf):
        self.chance, self.pick = chance, chance.choice
        self.names = [*ROUTED, *PORTS, "br0", *["red"] * 3 * vrf]

    def some(self, make, most=3):
        return list(dict.fromkeys(make() for _ in range(self.chance.randint(1, most))))

    def addresses(self, version, side, ranges=True):
        net = self.pick((8, 9, 0) if side == "s" else (0, 1, 2, 3, 4))
        one, lengths = (
            address(version, net, self.pick((1, 5, 101))),
            (14, 16, 24, 30) if version == 4 else (31, 32, 112),
        )
        listed = [one, *(str(ip_network(f"{one}/{length}", strict=False)) for length in lengths)]
        return self.pick(listed + [f"{address(version, net, 2)}-{address(version, net, 101)}"] * ranges)

    def ports(self, side, between="-"):
        low, high = sorted(self.chance.sample(SOURCE_PORTS if side == "s" else SERVICE_PORTS, 2))
        return self.pick((str(low), str(high), f"{low}{between}{high}"))

    def nft(self):
        return "flush ruleset\n" + "".join(self.nft_table(number) for number in range(self.chance.randint(1, 3)))

    def nft_table(self, number):
        family = self.pick(("ip", "ip6", "inet", "inet", "inet", "bridge", "netdev"))
        hooks = ["prerouting", "input", "forward", "forward", "output", "postrouting"]
        if family == "netdev":
            hooks = [f"{hook} device {name}" for hook in ("ingress", "egress") for name in (*ROUTED, *PORTS, "br0")]
        hooks += ["ingress device eth1"] * (family == "inet")
        self.sets = []
        chains = [f"chain u{each} {{\n{self.nft_rules(family, range(each))}}}\n" for each in range(2)]
        for each in range(self.chance.randint(1, 3)):
            head = f"type filter hook {self.pick(hooks)} priority {self.pick((-300, -10, 0, 0, 10))}"
            policy = self.pick(("accept", "accept", "drop"))
            chains.append(f"chain b{each} {{ {head}; policy {policy}\n{self.nft_rules(family, range(2))}}}\n")
        text = f"table {family} t{number} {{\n{''.join(self.sets + chains)}}}\n"
        return text.replace("{\n", "{ flags dormant\n", 1) if self.chance.random() < 0.05 else text

    def nft_rules(self, family, targets):
        def verdict():
            jumps = [f"{self.pick(('jump', 'goto'))} u{each}" for each in targets]
            return self.pick(["accept", "accept", "drop", "drop", "return", *jumps])

        lines = []
        for _ in range(self.chance.randint(0, 4)):
            version = {"ip": 4, "ip6": 6}.get(family) or self.pick((4, 6))
            makers = self.chance.sample(self.nft_matches(family, version), self.chance.randint(1, 2))
            ends = [verdict()] * 8 + [f"counter {verdict()}", "meta mark set 1", f"meta mark 1 {verdict()}"]
            ends += [f'iifname vmap {{ "eth1" : {verdict()}, "lan1" : {verdict()}, * : {verdict()} }}']
            ends += [f"limit rate over 1000000/second {verdict()}", *["notrack"] * (family in ("ip", "inet"))]
            lines.append(f"{' '.join(make() for make in makers)} {self.pick(ends)}\n")
        return "".join(lines)

    def nft_matches(self, family, version):
        ip, pick, side = "ip" if version == 4 else "ip6", self.pick, self.pick("sd")
        no, transport = lambda: pick(("", "", "!= ")), pick(("tcp", "udp"))

        def one_or_set(make):
            return pick((make(), f"{{ {', '.join(self.some(make))} }}"))

        def name():
            return f'"{pick((*self.names, "eth*", "p*"))}"'

        def named_set():
            elements = ", ".join(self.some(lambda: self.addresses(version, side)))
            self.sets.append(f"set s{len(self.sets)} {{ type ipv{version}_addr; flags interval; auto-merge\n")
            self.sets[-1] += f"elements = {{ {elements} }}\n}}\n"
            return f"{ip} {side}addr {no()}@s{len(self.sets) - 1}"

        def pairs():
            first, second = pick(
                (
                    ((f"{ip} saddr", self.addresses(version, "s")), (f"{ip} daddr", self.addresses(version, "d"))),
                    (("iifname", f'"{pick(self.names)}"'), (f"{ip} daddr", self.addresses(version, "d"))),
                )
            )
            return f"{first[0]} . {second[0]} {no()}{{ {first[1]} . {second[1]} }}"

        def service():
            icmp = "icmp" if version == 4 else "icmpv6"
            return pick(
                (
                    *[f"{transport} {side}port {no()}{one_or_set(lambda: self.ports(side))}"] * 3,
                    f"{transport} dport {pick(('<', '>', '<=', '>='))} {pick(SERVICE_PORTS)}",
                    f"{transport} sport {pick(SOURCE_PORTS)} {transport} dport {pick(SERVICE_PORTS)}",
                    f"meta l4proto {no()}{one_or_set(lambda: pick(('tcp', 'udp', icmp, '253')))}",
                    f"meta l4proto {{ tcp, udp }} th dport {self.ports('d')}",
                    f"meta l4proto . th dport {{ tcp . {pick(SERVICE_PORTS)}, udp . {self.ports('d')} }}",
                    f"{ip} {'protocol' if version == 4 else 'nexthdr'} {no()}{transport}",
                    "ip6 nexthdr icmpv6 icmpv6 type echo-reply ip6 hoplimit 64"
                    if version == 6
                    else "ip ttl 64 ip protocol icmp icmp type echo-reply",
                    f"{icmp} type {no()}{pick(('echo-request', 'echo-reply'))}",
                    f"tcp flags {pick(('syn', 'ack', '& (syn | ack) == syn', '& (fin | syn | rst | ack) != syn'))}",
                )
            )

        makers = [
            lambda: f"{ip} saddr {no()}{one_or_set(lambda: self.addresses(version, 's'))}",
            lambda: f"{ip} daddr {no()}{one_or_set(lambda: self.addresses(version, 'd'))}",
            lambda: f"{pick('io')}ifname {no()}{one_or_set(name)}",
            lambda: f"{pick('io')}if {no()}{one_or_set(lambda: pick(self.names))}",
            named_set,
            pairs,
            service,
        ]
        if family in ("ip", "ip6", "inet"):
            states = ("new", "invalid", "established,related", "!= new", "{ new, untracked }")
            makers += [lambda: f"ct state {pick(states)}"]
        return makers

    def iptables(self, version):
        lines = []
        for table, chains in (
            ("raw", ("PREROUTING", "OUTPUT")),
            ("mangle", ("PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING")),
            ("filter", ("INPUT", "FORWARD", "OUTPUT")),
        ):
            policies = ["ACCEPT"] * 2 + ["DROP"] * (table == "filter")
            lines += [
                f"*{table}",
                *(f":{each} {self.pick(policies)} [0:0]" for each in chains),
                ":u0 - [0:0]",
                ":u1 - [0:0]",
            ]
            for chain in (*chains, "u0", "u1"):
                count = self.chance.randint(0, 4) if table == "filter" or self.chance.random() < 0.3 else 0
                lines += (self.iptables_rule(version, table, chain) for _ in range(count))
            lines.append("COMMIT\n")
        return "\n".join(lines)

    def iptables_rule(self, version, table, chain):
        pick, side, transport = self.pick, self.pick("sd"), self.pick(("tcp", "udp"))
        icmp, no = "icmp" if version == 4 else "icmpv6", lambda: pick(("", "", "! "))
        listed = ",".join([*self.some(lambda: self.ports(side, ":")), "7"])
        net = pick((8, 9) if side == "s" else (1, 2))
        between = f"{address(version, net, 2)}-{address(version, net, 101)}"
        options = [
            f"{no()}-s {self.addresses(version, 's', False)}",
            f"{no()}-d {self.addresses(version, 'd', False)}",
            f"-m iprange {no()}--{'src' if side == 's' else 'dst'}-range {between}",
            pick((f"-m conntrack {no()}--ctstate", f"-m state {no()}--state"))
            + f" {pick(('NEW', 'INVALID', 'ESTABLISHED,RELATED', 'UNTRACKED'))}",
            pick(
                (
                    f"-p {transport} {no()}--{side}port {self.ports(side, ':')}",
                    f"-p {transport} -m multiport {no()}--{pick((side, ''))}ports {listed}",
                    f"{no()}-p {pick((transport, icmp, '253'))}",
                    f"-p {icmp} {no()}--{icmp}-type {pick(('echo-request', 'echo-reply'))}",
                    f"-p tcp {no()}--syn",
                )
            ),
            pick(("-m comment --comment why", "-m mark --mark 1", f"-m addrtype {no()}--dst-type LOCAL")),
        ]
        options += [f"{no()}-i {pick((*self.names, 'eth+'))}"] * (chain not in ("OUTPUT", "POSTROUTING"))
        options += [f"{no()}-o {pick((*self.names, 'eth+'))}"] * (chain not in ("INPUT", "PREROUTING"))
        options += [f"-m physdev {no()}--physdev-in {pick(PORTS)}"] * (chain == "FORWARD")
        ends = ["-j ACCEPT", "-j ACCEPT", "-j DROP", "-j DROP", "-j RETURN", "-j MARK --set-mark 1", ""]
        ends += {"u0": [], "u1": ["-j u0", "-g u0"]}.get(chain, ["-j u0", "-j u1", "-g u1"])
        ends += {"filter": ["-j REJECT"], "raw": ["-j CT --notrack"]}.get(table, [])
        return f"-A {chain} {' '.join(self.chance.sample(options, self.chance.randint(1, 2)))} {pick(ends)}"


class Probe(NamedTuple):
    incoming: str
    """Empty if the router sends it."""
    outgoing: str
    """Empty if it is for the router."""
    source: str
    destination: str
    protocol: str
    source_port: int
    port: int

    @classmethod
    def random(cls, chance):
        version, pick = chance.choice((4, 6)), chance.choice
        incoming = pick((*ROUTED, "p1", "p1", ""))
        outgoing = pick([*ROUTED, "p2", "p2", *[""] * 2 * bool(incoming)])
        net = (*ROUTED, "p2", "").index(outgoing) + 1
        source = address(version, pick((8, 9)), pick((1, 5, 6, 101, 102))) if incoming else OWN[version]
        destination = address(version, net, pick((1, 5, 6, 101, 102))) if outgoing else OWN[version]
        protocol = pick(("udp", "udp", "tcp", "tcp", "icmp", "253"))
        return cls(incoming, outgoing, source, destination, protocol, pick(SOURCE_PORTS), pick(SERVICE_PORTS))

    @property
    def version(self):
        return ip_address(self.source).version

    @property
    def is_bridged(self):
        return (self.incoming, self.outgoing) == PORTS

    def packet(self, number):
        network = (IP if self.version == 4 else IPv6)(src=self.source, dst=self.destination)
        mark = b"probe" + number.to_bytes(3)
        if self.protocol == "icmp":
            echo = (
                ICMP(id=number % 65536) / mark if self.version == 4 else ICMPv6EchoRequest(id=number % 65536, data=mark)
            )
            return bytes(network / echo)
        if self.protocol == "253":
            setattr(network, "proto" if self.version == 4 else "nh", 253)
            return bytes(network / mark)
        return bytes(network / (UDP if self.protocol == "udp" else TCP)(sport=self.source_port, dport=self.port) / mark)


class Wires:
    """Sends packets, and sees which of them leave the router or reach its sockets."""

    def __init__(self, vrf):
        self.tap = open_socket(FAR, socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
        self.own, self.receivers, self.arrived, self.sent = {}, [], set(), {}
        for version, family in ((4, socket.AF_INET), (6, socket.AF_INET6)):
            self.own[version] = socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_RAW)
            numbers = (58 if (version, each) == (6, 1) else each for each in PROTOCOLS.values())
            self.receivers += (socket.socket(family, socket.SOCK_RAW, each) for each in numbers)
        for each in (*self.own.values(), *self.receivers) if vrf else ():
            each.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"red")
        self.sender = open_socket(FAR, socket.AF_PACKET, socket.SOCK_RAW)

    def send(self, probe):
        number = len(self.sent)
        self.sent[number], packet = probe, probe.packet(number)
        if probe.incoming:
            macs = (FAR_MAC if probe.is_bridged else OWN_MAC) + SENDER_MAC + ("0800" if probe.version == 4 else "86dd")
            with in_network(FAR):
                self.sender.sendto(bytes.fromhex(macs.replace(":", "")) + packet, (probe.incoming, 0))
        else:
            with suppress(OSError):  # This is how a sender learns of a drop.
                self.own[probe.version].sendto(packet, (probe.destination, 0))
        return number

    def collect(self, timeout_s=0):
        while ready := select.select([self.tap, *self.receivers], [], [], timeout_s)[0]:
            timeout_s = 0
            for each in ready:
                data, origin = each.recvfrom(4096)
                number = int.from_bytes(data[-3:])
                if data[-8:-3] != b"probe" or not (probe := self.sent.get(number)):
                    continue
                if each is self.tap:
                    # An ICMP error quotes the packet, and an echo reply repeats its end.
                    leaves = origin[0] == probe.outgoing and origin[2] != socket.PACKET_OUTGOING
                    from_destination = data[30 if probe.version == 4 else 38 :]
                    is_it = leaves and from_destination.startswith(ip_address(probe.destination).packed)
                else:
                    is_it = not probe.outgoing and ip_address(origin[0]) == ip_address(probe.source)
                if is_it:
                    self.arrived.add(number)


def predicted(state, probe):
    """Whether the packet arrives, or None: first for the packet itself, and then for its class of traffic."""
    sources, destinations = firewall_prefixes([state])
    tree = PrefixTree(sources | destinations)
    firewall, source, destination = (
        Firewall(Node("r"), state, tree),
        ip_network(probe.source),
        ip_network(probe.destination),
    )
    port = probe.port if probe.protocol in ("udp", "tcp") else 0
    family = "ip" if probe.version == 4 else "ip6"
    traffic = Traffic(family, source, destination, probe.protocol, port, own_ports=(probe.source_port,) * 2)
    holding = frozenset(each for each in sources if ip_address(probe.source) in ip_network(each))
    header, number = Header(holding, "", probe.protocol, port, ends=Ends.EXACT), tree.class_of(destination[0])
    came, leaves = ("br0" if each in PORTS else each for each in (probe.incoming, probe.outgoing))
    path = "output" if not came else "forward" if leaves else "input"
    bridged = [PORTS] if probe.is_bridged else [("p1", "br0")] * (came == "br0") + [("br0", "p2")] * (leaves == "br0")
    exact = [firewall.switch(traffic, "br0", *each) for each in bridged]
    shares = [firewall.bridged(number, header, "br0", *each) for each in bridged]
    if not probe.is_bridged:
        exact.append(firewall.route(traffic, path, came or "lo", leaves))
        shares.append(firewall.losses(path, number, header, came or "lo", leaves))
    outcomes = [outcome for each in exact for outcome in each]
    lost = [sum(share for end, share in each.items() if end.lost) for each in shares]
    return (
        False if any(each.drop for each in outcomes) else None if outcomes else True,
        False if max(lost) > 1 - 1e-9 else None if any(shares) else True,
    )


def load(tool, rules):
    if tool == "nft":
        # Some random rules contradict themselves, and nft refuses those.
        while subprocess.run(
            ["nft", "-f", "-"], input=(text := rules.nft()), text=True, capture_output=True
        ).returncode:
            pass
        return text
    texts = [rules.iptables(version) for version in (4, 6)]
    for name, text in zip((tool, tool.replace("ip", "ip6")), texts, strict=True):
        run(f"{name}-restore", lines=text)
    return "\n".join(texts)


def main(tool, first, count, vrf=""):
    build(bool(vrf))
    wires, verdicts, dropped = Wires(bool(vrf)), Counter(), {}
    for seed in range(int(first), int(first) + int(count)):
        chance = random.Random(seed)
        text = load(tool, Rules(chance, bool(vrf)))
        state = decode(KernelState, encode(read_kernel(ROUTER).state))
        for probe in (Probe.random(chance) for _ in range(PACKETS_A_RULESET)):
            (arrives, as_class), number = predicted(state, probe), wires.send(probe)
            story = f"seed {seed}: {probe}\n{text}"
            assert as_class in (None, arrives), f"its class differs at {story}"
            verdicts[arrives] += 1
            deadline = time.monotonic() + 10
            wires.collect()
            while arrives and number not in wires.arrived:
                assert time.monotonic() < deadline, f"lost at {story}"
                wires.collect(0.1)
            if arrives is False:
                dropped[number] = story
            assert not (late := wires.arrived & dropped.keys()), f"not dropped at {dropped[min(late)]}"
        assert read_kernel(ROUTER).state.firewall == state.firewall, f"packets changed the reading of\n{text}"
    print(verdicts)
    assert min(verdicts[True], verdicts[False]) > verdicts[None], verdicts


if __name__ == "__main__":
    with tempfile.NamedTemporaryFile() as lock:
        os.environ["XTABLES_LOCKFILE"] = lock.name
        main(*sys.argv[1:])
