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
from dataclasses import replace
from pathlib import Path

from fabriclab.backends.network_state import clear_network
from fabriclab.backends.processes import children
from fabriclab.harness.faults.ports import read_ports
from fabriclab.harness.faults.rewiring import exchange
from fabriclab.harness.kernel.monitor import FibMonitor
from fabriclab.harness.kernel.reading import bgp_in_flight, read_fib, read_kernel
from fabriclab.model.fabric import Port
from fabriclab.model.kernel import HopGroup, NextHop, Rule, Scope
from fabriclab.model.layer2 import FLOOD_MAC, BridgePort, Vtep, Vxlan

NETWORK = os.open("/proc/self/ns/net", os.O_RDONLY)
PORTS = (1, 2, 3)
LIFETIMES = ("static", "permanent", "dynamic", "dynamic extern_learn")
SWITCHES = [
    "ip link add br0 up type bridge",
    "ip link add br1 up type bridge vlan_filtering 1",
    "ip link add red up type vrf table 10",
    "ip link add bond0 up type bond mode balance-xor",
    "ip link add vx1 up type vxlan id 1 dstport 4789 local 10.0.1.1 remote 10.0.1.2 dev p1",
    "ip link add vx2 up type vxlan external dstport 4790 local 10.0.1.1 nolearning",
    "ip link add vx3 up type vxlan external vnifilter dstport 4791 local 10.0.1.1",
]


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
        quiet = not watch.advance() and not reading.tentative_addresses
        told = {each.name: each.carrier for each in watch.fib("node").links.values()}
        if quiet and all(each.running == each.carrier == told.get(each.name) for each in links):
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


def random_switching_change(chance):
    n, vlan, host = chance.choice(PORTS), chance.choice((10, 11, 12)), chance.randint(2, 4)
    bridge, tunnel, port = f"br{chance.randint(0, 1)}", f"vx{n}", chance.choice((f"p{n}", f"vx{n}", "bond0"))
    mac, vtep = f"02:00:00:00:00:0{host}", f"10.0.1.{host}"
    anything = chance.choice((bridge, tunnel, port, f"far{n}", f"v{vlan}", "red", "mv"))
    in_vlan, own_vni = chance.choice(("", f"vlan {vlan}")), f"src_vni {vlan}" if n > 1 else ""
    on_or_off, verb = chance.choice(("on", "off")), chance.choice(("replace", "replace", "delete"))
    by_evpn = chance.choice(("nud noarp extern_learn", ""))
    return chance.choice(
        [
            *[SWITCHES] * 2,
            [f"ip {line}" for line in cable(n)],
            *[[f"ip link set {port} master {bridge}"]] * 4,
            [f"ip link set p{n} down", f"ip link set p{n} master bond0"],
            [f"ip link set {anything} master red"],
            [f"ip link set {anything} nomaster"],
            [f"ip link set {anything} down"],
            *[[f"ip link set {anything} up"]] * 2,
            [f"ip link delete {anything}"],
            [f"ip link set {anything} address 02:00:00:00:01:0{host}"],
            [
                f"ip link set {tunnel} down",
                f"ip link set {tunnel} name renamed",
                f"ip link set renamed name {tunnel} up",
            ],
            [f"ip link add v{vlan} up link {chance.choice((bridge, port))} type vlan id {vlan}"],
            [f"ip link add mv up link {port} type macvlan mode {chance.choice(('private', 'source'))}"],
            [f"ip link set {bridge} type bridge vlan_filtering {chance.randint(0, 1)}"],
            [f"ip link set {bridge} type bridge vlan_default_pvid {chance.choice((0, 1, 10))}"],
            [f"bridge link set dev {port} {chance.choice(('isolated', 'vlan_tunnel', 'flood'))} {on_or_off}"],
            [f"bridge link set dev p{n} backup_port {tunnel}"],
            [f"bridge vlan add dev {port} vid {chance.choice(('10-12', f'{vlan} pvid', f'{vlan} untagged'))}"],
            [f"bridge vlan add dev {bridge} vid {vlan} self"],
            [f"bridge vlan delete dev {port} vid {vlan}"],
            [
                f"bridge link set dev {tunnel} vlan_tunnel on",
                f"bridge vlan add dev {tunnel} vid 10-12",
                f"bridge vlan add dev {tunnel} vid 10-11 tunnel_info id 110-111",
            ],
            [f"bridge vni {chance.choice(('add', 'delete'))} dev vx3 vni {vlan}"],
            [f"bridge fdb {verb} {mac} dev {port} {in_vlan} master {chance.choice(LIFETIMES)}"],
            [f"bridge fdb {verb} {mac} dev {tunnel} dst {vtep} {own_vni} self {chance.choice(LIFETIMES)}"],
            [f"bridge fdb {chance.choice(('append', 'delete'))} {FLOOD_MAC} dev {tunnel} dst {vtep} {own_vni}"],
            [
                *(f"ip nexthop replace id {each} via 10.0.1.{each} fdb" for each in (host, 9)),
                f"ip nexthop replace id 50 group {host}/9 fdb",
                f"bridge fdb replace 02:00:00:00:00:50 dev {tunnel} nhid 50 {own_vni} self static",
            ],
            [f"ip nexthop delete id {chance.choice((host, 9, 50))}"],
            [f"ip neighbor {verb} 10.5.0.{host} lladdr {mac} dev {bridge} {by_evpn}"],
            [f"ip route replace 10.6.{n}.0/24 table 10 encap ip id {vlan} dst {vtep} dev {anything}"],
        ]
    )


def run(line):
    return subprocess.run(line.split(), capture_output=True, check=False).returncode == 0


def replay_switching(seed, changes):
    """Whatever devices this kernel lacks, their commands just fail."""
    Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
    ip("link set lo up", *(line for n in PORTS for line in cable(n)))
    chance, history = random.Random(seed), []
    with FibMonitor({"node": NETWORK}, {}) as watch:
        for _ in range(int(changes)):
            history += (random_switching_change(chance) if history else SWITCHES,)
            for line in history[-1]:
                run(line)
            differences = watch.differences("node", state := wait_for_the_kernel(watch))
            assert not differences, (differences, history[-4:], state.interfaces.get(differences[0]))
        assert sum(event.kind == "fdb" for event in watch.events) > 10 and not watch.overflowed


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


def tunnels():
    ip("link set lo up", *cable(1), *cable(2), "link add br0 up type bridge")
    kinds = {
        "local 10.0.1.1 nolearning udpcsum ttl 64 l2miss": "vxlan",
        "local fd00:1::1 remote fd00:1::2": "vxlan",
        "remote 10.0.1.2 dev p1 tos 4": "vxlan",
        "group 239.1.1.1 dev p1": "multicast vxlan",
        "gbp": "GBP vxlan",
        "ttl 2": "low-TTL vxlan",
        "proxy rsc": "ARP-proxying route-short-circuiting vxlan",
        "local fd00:1::1 udp6zerocsumtx": "zero-checksum vxlan",
    }
    ip(*(f"link add t{n} up type vxlan id {n + 1} dstport {5000 + n} {words}" for n, words in enumerate(kinds)))
    ip("link set t0 master br0", "link add svd up type vxlan external vnifilter dstport 4789")
    ip("route add 10.8.0.0/16 encap ip id 70 dst 10.0.1.2 dev svd")
    ip("nexthop add id 1 via 10.0.1.2 fdb", "nexthop add id 2 via 10.0.1.3 fdb", "nexthop add id 3 group 1/2 fdb")
    for line in (
        "link set dev t0 neigh_suppress on learning off isolated on",
        "vni add dev svd vni 70-71",
        "fdb add 02:00:00:00:00:01 dev t0 self nhid 3 static",
        "fdb add 02:00:00:00:00:01 dev t0 master extern_learn dynamic",
        "fdb add 02:00:00:00:00:02 dev t0 master dynamic",
        "fdb add 02:00:00:00:00:03 dev svd src_vni 70 vni 80 port 99 dst 10.0.1.2",
    ):
        assert run(f"bridge {line}"), line
    state = read_kernel(NETWORK).state
    assert [state.interfaces[f"t{n}"].kind for n in range(len(kinds))] == list(kinds.values())
    assert [effect.scope for effect in state.effects.values()] == [Scope.INTERFACE] * 5
    assert state.interfaces["t0"].bridging == BridgePort(isolated=True, suppresses=True)
    assert state.interfaces["t2"].vxlan == Vxlan(3, "", 5002, learning=True, spreads=True)
    assert state.interfaces["svd"].vxlan.accepted == (70, 71)
    assert (state.interfaces["p1"].parent, state.interfaces["t2"].parent) == ("far1", "p1")
    assert state.routes_to("10.8.0.0/16")[0].hops == (NextHop("svd", vni=70, vtep="10.0.1.2"),)
    assert [each for each in state.bridge_fdb if each.port] == [("br0", 0, "02:00:00:00:00:01", "t0")]
    assert {
        ("t0", 0, "02:00:00:00:00:01", (Vtep("10.0.1.2"), Vtep("10.0.1.3"))),
        ("t1", 0, FLOOD_MAC, (Vtep("fd00:1::2"),)),
        ("svd", 70, "02:00:00:00:00:03", (Vtep("10.0.1.2", 80, 99),)),
    } <= set(state.vxlan_fdb)

    assert run("bridge fdb add 02:00:00:00:00:04 dev t1 dst fd00:1::2 via p2")
    assert run("bridge link set dev t0 state 0")
    ip("route add 10.0.1.2/32 via 10.0.2.2")
    assert set(read_kernel(NETWORK).state.unmodelled) - set(state.unmodelled) == {
        "the interface-pinned vxlan interface t1",
        "the tunnel t2, which is bound to p1 although 10.0.1.2 is routed elsewhere too",
        "the bridge port t0, whose state is not `forwarding`",
    }


def swapping():
    """Whatever devices this kernel lacks, their commands just fail."""
    Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
    ip("link set lo up", *(line for n in (1, 2, 3, 4) for line in cable(n)[:3]))
    for line in (
        *SWITCHES[:4],
        "ip link set p1 master br0",
        "ip link set p1 master br1",
        "bridge link set dev p1 isolated on neigh_suppress on flood off",
        "bridge vlan add dev p1 vid 10-12",
        "bridge vlan add dev p1 vid 20 pvid untagged",
        "bridge vlan delete dev p1 vid 1",
        "bridge fdb add 02:00:00:00:00:01 dev p1 master static",
        "ip link set p2 down",
        "ip link set p2 master bond0",
        "ip link set p2 up",
        "ip link add v3 up link p3 master red type vlan id 3",
        "ip link add spare link p3 type vlan id 4",
        "ip link add mv up link v3 address 02:00:00:00:00:02 type macvlan mode private",
        "ip address add 10.3.0.1/24 dev v3",
        "ip address add fd03::1/64 dev v3",
        "ip route add 10.33.0.0/16 via 10.3.0.2 vrf red",
        "ip route add fd33::/64 via fd03::2 vrf red",
        "ip neighbor add 10.3.0.2 lladdr 02:00:00:00:00:03 dev v3",
        "ip link set p4 master red",
        "ip address add fd04::1/64 dev p4",
    ):
        run(line)
    with FibMonitor({"node": NETWORK}, {}) as watch:
        before = wait_for_the_kernel(watch)
        for pair in ("p1", "p2"), ("p3", "p4"):
            saved = list(read_ports((Port("node", name) for name in pair), NETWORK))
            for port in saved:
                port.shut_down()
            exchange(*saved)
            for port in saved:
                port.bring_back()
        after = wait_for_the_kernel(watch)
        assert not (differences := watch.differences("node", after)), differences
    assert [after.interfaces[f"p{n}"].parent for n in (1, 2, 3, 4)] == ["far2", "far1", "far4", "far3"]
    for name, interface in before.interfaces.items():
        parent = interface.parent if name.startswith(("p", "far")) else after.interfaces[name].parent
        assert replace(after.interfaces[name], parent=parent) == interface, (interface, after.interfaces[name])
    for part in "tables", "macs", "static_neighbors", "bridge_fdb", "sysctls":
        assert getattr(after, part) == getattr(before, part), (getattr(before, part), getattr(after, part))


def learning():
    Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
    ip(*cable(1)[:3], "link add br0 up type bridge", "link set p1 master br0", "address add 10.0.1.1/24 dev br0")
    with FibMonitor({"node": NETWORK}, {}) as watch:
        wait_for_the_kernel(watch)
        for line in (
            "bridge fdb add 02:00:00:00:00:01 dev p1 master dynamic",
            "ip neighbor add 10.0.1.2 lladdr 02:00:00:00:00:01 dev br0 nud reachable",
            "ip neighbor flush dev br0",
        ):
            assert run(line) and not watch.advance(), line
        assert run("bridge fdb replace 02:00:00:00:00:01 dev p1 master static") and watch.advance()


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
        "rule add priority 2000 table local",
        "rule delete priority 0",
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
