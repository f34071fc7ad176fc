"""Exercises for the kernel observer, on a real kernel. Each runs as a program, in a network namespace of its own."""

import errno
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from fabriclab.backends.network_state import clear_network
from fabriclab.backends.processes import children
from fabriclab.harness.kernel.monitor import FibMonitor
from fabriclab.harness.kernel.reading import bgp_in_flight, read_fib, read_kernel
from fabriclab.model.kernel import HopGroup, NextHop, Rule

NETWORK = os.open("/proc/self/ns/net", os.O_RDONLY)
PORTS = (1, 2, 3)


def ip(*lines, check=True):
    subprocess.run(["ip", "-force", "-batch", "-"], input="\n".join(lines), text=True, capture_output=True, check=check)


def cable(n):
    return [
        f"link add p{n} type veth peer name far{n}",
        *(f"link set {end}{n} up" for end in ("p", "far")),
        f"address add 10.0.{n}.1/24 dev p{n}",
        f"address add fd00:{n}::1/64 dev p{n} nodad",
    ]


def wait_for_the_kernel(watch):
    """It acts on a carrier, and makes link-local addresses, in its own time."""
    while True:
        links = read_fib(NETWORK).links.values()
        reading = read_kernel(NETWORK)
        if not watch.advance() and not reading.tentative_addresses and all(e.running == e.carrier for e in links):
            return reading.state


def random_change(chance):
    n, ipv6 = chance.choice(PORTS), chance.random() < 0.5
    gateway = "fd00:{0}::{1}" if ipv6 else "10.0.{0}.{1}"
    prefix = (f"fd99:{n}::/64" if ipv6 else f"10.99.{n}.0/24") + f" metric {chance.choice((20, 30))}"
    ports = chance.sample(PORTS, chance.randint(1, 3))
    hops = " ".join(f"nexthop via {gateway.format(port, 2)} weight {chance.randint(1, 3)}" for port in ports)
    base = 20 if ipv6 else 10
    objects = [f"nexthop replace id {base + port} via {gateway.format(port, 2)} dev p{port}" for port in ports]
    group = f"nexthop replace id {base} group {'/'.join(f'{base + port},{port}' for port in ports)}"
    return chance.choice(
        [
            *[[f"route replace {prefix} {hops}"]] * 3,
            *[[*objects, group, f"route replace {prefix} nhid {chance.choice((base, base + ports[0]))}"]] * 2,
            [f"route append {prefix} via {gateway.format(ports[0], 3)}"],
            [f"route delete {prefix} via {gateway.format(ports[0], 2)}"],
            [f"route delete {prefix}"],
            [f"route replace blackhole {prefix}"],
            [f"nexthop delete id {base + n}"],
            [f"link set {chance.choice(('p', 'far'))}{n} down"],
            [f"address delete 10.0.{n}.1/24 dev p{n}"],
            [f"link delete p{n}"],
            *[cable(n)] * 5,
        ]
    )


def replay(seed):
    Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
    ip("link set lo up", *(line for n in PORTS for line in cable(n)))
    for family in ("ipv4", "ipv6"):
        for scope in ("all", "default"):
            Path(f"/proc/sys/net/{family}/conf/{scope}/ignore_routes_with_linkdown").write_text(str(int(seed) % 2))
    chance, history = random.Random(seed), []
    with FibMonitor({"node": NETWORK}, {}) as watch:
        for _ in range(150):
            history += (random_change(chance),)
            for line in history[-1]:
                ip(line, check=False)
                state = wait_for_the_kernel(watch)
            assert not watch.differences("node", state), history[-6:]
        assert len(watch.events) > 200 and not watch.overflowed


def overflow():
    ip("link set lo up")
    with FibMonitor({"node": NETWORK}, {}) as watch:
        (timestamper,) = children(os.getpid())
        os.kill(timestamper, signal.SIGSTOP)
        began = time.monotonic_ns()
        capacity = 2 * min(int(Path("/proc/sys/net/core/rmem_max").read_text()), 1 << 26) // 500
        ip(*(f"route add blackhole 10.{n >> 16}.{n >> 8 & 255}.{n & 255}" for n in range(capacity)))
        stopped_for = time.monotonic_ns() - began
        os.kill(timestamper, signal.SIGCONT)
        watch.advance()
        assert watch.overflowed == {"node"}
        assert watch.lateness_ns >= stopped_for
        assert not watch.differences("node", read_kernel(NETWORK).state)
        ip("route add blackhole 172.16.0.0/12")
        assert watch.differences("node", read_kernel(NETWORK).state) == ["172.16.0.0/12"]


def reading():
    ip(
        "link set lo up",
        *cable(1),
        *cable(2),
        "route add 10.9.0.0/16 proto bgp metric 20 nexthop via inet6 fe80::1 dev p1 weight 3 nexthop via 10.0.2.2",
        "route add prohibit fd09::/32 table 1000",
        "rule add priority 7 from 10.1.0.0/16 iif p1 lookup 1000",
        "rule add priority 8 not to 10.2.0.0/16 fwmark 5 blackhole",
    )
    state = read_kernel(NETWORK).state
    hops = NextHop("p1", "fe80::1", 3), NextHop("p2", "10.0.2.2")
    assert dict(state.tables[254].routes())["10.9.0.0/16"] == HopGroup(hops, "unicast", "bgp", 20)
    assert list(state.tables[1000].routes()) == [("fd09::/32", HopGroup((), "prohibit", "boot", 1024))]
    assert Rule(4, 7, "lookup", 1000, source="10.1.0.0/16", incoming="p1") in state.rules
    assert Rule(4, 8, "blackhole", None, None, "10.2.0.0/16", None, True, ("fwmark",)) in state.rules
    assert Rule(6, 32766, "lookup", 254) in state.rules
    assert "10.0.1.1/24" in state.interfaces["p1"].addresses and "ipv4/conf/p1/rp_filter" in state.sysctls
    assert state.unmodelled == ()

    ip(
        "link add tunnel up type vxlan id 1 dstport 4789",
        "route add 10.8.0.0/16 encap ip id 1 ttl 2 dst 10.0.1.2 dev tunnel",
    )
    ip("route add fd08::/32 from fd07::/32 dev p1")
    for line in (
        "tc qdisc add dev p1 clsact",
        "tc filter add dev p1 ingress u32 match u32 0 0",
        "nft add table inet guard { chain forward { type filter hook forward priority 0 ; policy drop ; } ; }",
    ):
        subprocess.run(line.split(), check=True)
    assert set(read_kernel(NETWORK).state.unmodelled) == {
        "a route that encapsulates packets",
        "a route that matches on source address or type of service",
        "a tc filter on p1",
    }
    assert [table.name for table in read_kernel(NETWORK).state.firewall.tables] == ["guard"]


def filtering():
    ip("link set lo up", *(line for n in PORTS for line in cable(n)), "link add br0 up type bridge")
    ip("link set p1 master br0", "link set p2 master br0")
    subprocess.run(["tc", "qdisc", "add", "dev", "p1", "root", "pfifo", "limit", "10"], check=True)
    assert read_kernel(NETWORK).state.unmodelled == ()
    ip("link set p2 type bridge_slave hairpin on", "link set br0 type bridge stp_state 1")
    subprocess.run(["tc", "qdisc", "add", "dev", "p3", "root", "pfifo", "limit", "0"], check=True)
    assert set(read_kernel(NETWORK).state.unmodelled) == {
        "the hairpin veth interface p2",
        "the spanning-tree bridge interface br0",
        "packet loss by pfifo on p3",
    }


def short_of_descriptors():
    ip("link set lo up")
    whole, outcomes = read_kernel(NETWORK), []
    for limit in range(NETWORK + 1, NETWORK + 8):
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, NETWORK + 8))
        try:
            outcomes.append(read_kernel(NETWORK) == whole)
        except OSError as error:
            outcomes.append(errno.errorcode[error.errno])
    assert set(outcomes) == {"EMFILE", True}, outcomes


def clearing():
    ip("link set lo up")
    clean = read_kernel(NETWORK).state
    ip(
        "address add 10.1.0.1 peer 10.1.0.2/32 dev lo",
        "address add fd01::1 peer fd01::2/128 dev lo",
        "route add blackhole 10.2.0.0/16 tos 0x10",
        "route add blackhole fd02::/32 from fd03::/32",
    )
    clear_network(NETWORK, [])
    assert (left := read_kernel(NETWORK).state) == clean, (left.interfaces, left.tables, left.unmodelled)


def unread_update():
    ip("link set lo up")
    server, client = socket.create_server(("127.0.0.1", 179)), socket.create_connection(("127.0.0.1", 179))
    with server, client, server.accept()[0] as bgpd:
        for length, is_update in ((19, False), (38, True)):
            client.sendall(bytes(length))
            bgpd.recv(length, socket.MSG_PEEK | socket.MSG_WAITALL)
            assert bgp_in_flight(NETWORK) == ({"127.0.0.1"} if is_update else set())
            bgpd.recv(length)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
