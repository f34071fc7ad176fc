"""Real packets between all hosts of a random fabric, compared with the model. It runs as a tool beside a lab.

Each line of its input is a seed, and it answers with a line of JSON. Without arguments, it builds that fabric in
network namespaces of its own. With a major version of FRR as its argument, the lab itself is that fabric.
"""

import json
import os
import select
import socket
import struct
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace

from fabriclab.analysis.forwarding.forwarding import Forwarding
from fabriclab.analysis.forwarding.header import ROCE_PORT
from fabriclab.backends import netlink
from fabriclab.backends.linux import in_network, new_network, open_socket
from fabriclab.backends.netlink import Message, Netlink
from fabriclab.harness.kernel.parsing import NEIGHBOR
from fabriclab.harness.kernel.reading import read_devices, read_kernel
from fabriclab.model.kernel import StaticNeighbor
from fabriclab.model.recording import NodeState, Snapshot
from tests.live.forwarding.overlay_scripts import script
from tests.random_overlays import LEAVES, ONE_DEVICE, RandomOverlay, firewall_rule

FLOWS, MANY_FLOWS = 8, 200
_MOST_SHARES = 4
_PACKET = struct.Struct("HHH")
_STATIC = 0xC0
_PATIENCE_S = 3
"""ARP and ND ask three times, a second apart."""


class Hosts(ExitStack):
    """Every node listens, in all its VRFs. A packet says which pair and which flow it belongs to."""

    def __init__(self, networks):
        super().__init__()
        self._networks, self._listeners, self._senders, self._round = networks, {}, {}, 0
        for node, network in networks.items():
            listener = self.enter_context(open_socket(network, socket.AF_INET6, socket.SOCK_DGRAM))
            listener.bind(("::", ROCE_PORT))
            listener.setblocking(False)
            self._listeners[listener] = node

    def send(self, pairs, flows, expected=()):
        """The flows of each pair that each node got. It waits for those of the expected pairs."""
        self._round += 1
        got = [defaultdict(set) for _ in pairs]
        for index, (node, address) in enumerate(pairs):
            for flow in range(flows):
                with suppress(OSError):
                    packet = _PACKET.pack(self._round, index, flow)
                    self._sender(node, ":" in address, flow).sendto(packet, (address, ROCE_PORT))
                if flow % 32 == 31 or flow == flows - 1:
                    self._receive(got, 0)
        results, deadline = dict(zip(pairs, got, strict=True)), time.monotonic() + _PATIENCE_S
        while self._receive(got, 0.05) or (
            time.monotonic() < deadline and any(_arrived(results[pair]) < flows for pair in expected)
        ):
            pass
        return results

    def forget_neighbors(self, nodes):
        """A node also learns from the requests of others. The model asks whether a silent host is reached."""
        for node in nodes:
            with Netlink(self._networks[node]) as kernel:
                for entry in kernel.dump(netlink.GET_NEIGHBOR, bytes(NEIGHBOR.size)):
                    family, _, state, _, _ = NEIGHBOR.unpack_from(entry.body)
                    if family != socket.AF_BRIDGE and not state & _STATIC:
                        with suppress(FileNotFoundError):
                            kernel.change(Message(netlink.DELETE_NEIGHBOR, netlink.ACKNOWLEDGE, entry.body))

    def _sender(self, node, ipv6, flow):
        if (key := (node, ipv6, flow)) not in self._senders:
            family, kind = socket.AF_INET6 if ipv6 else socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
            self._senders[key] = self.enter_context(open_socket(self._networks[node], family, kind))
        return self._senders[key]

    def _receive(self, got, seconds):
        ready = select.select(list(self._listeners), [], [], seconds)[0]
        for listener in ready:
            with suppress(BlockingIOError):
                while True:
                    number, index, flow = _PACKET.unpack(listener.recv(64))
                    if number == self._round:
                        got[index][self._listeners[listener]].add(flow)
        return bool(ready)


def _arrived(receivers):
    return len(set().union(*receivers.values()))


def look(networks):
    """The kernels, once they have acted on every carrier."""
    while True:
        devices = [each for network in networks.values() for each in read_devices(network).values()]
        if all(each.running == each.carrier for each in devices) and all(
            each.carrier == (not each.member.link) for each in devices if each.member
        ):
            readings = {node: read_kernel(network) for node, network in networks.items()}
            if not any(each.tentative_addresses for each in readings.values()):
                return Snapshot({node: NodeState(each.state) for node, each in readings.items()})
        time.sleep(0.1)


def receivers(trace):
    shares = Counter()
    for path in trace.paths:
        if path.outcome in ("delivered", "misdelivered"):
            shares[path.nodes[-1]] += path.share
    return shares


def compare(net, snapshot, hosts):
    """How many pairs have each result, and a line for each pair on which the model and the packets differ."""
    forwarding = Forwarding.of(net.intent(), snapshot, tuple(net.endpoints.values()))
    tunnels = (forwarding.trace(leaf, net.vtep(other), vrf="") for leaf in LEAVES for other in LEAVES)
    # With a partly broken underlay, the one ARP request or answer may be lost, and then no flow arrives.
    resolves = all(len(receivers(each)) + bool(each.dropped) == 1 for each in tunnels)
    counts, differences = Counter(), []
    for host in net.hosts:
        traces = {pair: forwarding.trace(*pair, protocol="udp") for pair in net.pairs() if pair[0] == host.name}
        shares = {pair: round(receivers(trace).total(), 6) for pair, trace in traces.items()}
        whole = [pair for pair, share in shares.items() if resolves and share == 1]
        hosts.forget_neighbors(net.endpoints if net.frr else net.fabric.nodes)
        for pair, got in hosts.send(list(traces), FLOWS, whole).items():
            trace, share = traces[pair], shares[pair]
            counts["unknown" if trace.unknown else {0: "lost", 1: "delivered"}.get(share, "partly delivered")] += 1
            agrees = got.keys() <= receivers(trace).keys() and (pair not in whole or _arrived(got) == FLOWS)
            if got and 0 < share < 1 and _is_spread(net, trace) and counts["shares compared"] < _MOST_SHARES:
                counts["shares compared"] += 1
                got = hosts.send([pair], MANY_FLOWS)[pair]
                agrees &= abs(_arrived(got) / MANY_FLOWS - share) < 0.2  # Over five standard deviations.
            if not agrees and not trace.unknown:
                arrived, reasons = {node: len(each) for node, each in got.items()}, [r.text for r in trace.reasons]
                differences.append(f"{pair}: model {dict(receivers(trace))} {reasons}, packets {arrived}")
    return counts, differences


def _is_spread(net, trace):
    """Whether all the loss is in one tunnel, whose flows Linux hashes as a switch does."""
    return (
        len({(each.source, each.address) for each in trace.tunnels}) == 1
        and round(sum(each.share for each in trace.tunnels), 6) == 1
        and net.styles[trace.tunnels[0].source] != ONE_DEVICE
        and all(each.text.startswith("in the tunnel") for each in trace.reasons)
    )


def build(net, cleanup):
    networks = {node: new_network() for node in net.fabric.nodes}
    for network in networks.values():
        cleanup.callback(os.close, network)
    ends = [
        [f"name {end.interface} netns /proc/self/fd/{networks[end.node]}" for end in each.ports]
        for each in net.fabric.links
    ]
    cables = "\n".join(f"link add {near} type veth peer {far}" for near, far in ends)
    subprocess.run(["ip", "-batch", "-"], input=cables, text=True, pass_fds=list(networks.values()), check=True)
    for node, network in networks.items():
        with in_network(network):
            done = subprocess.run(["sh", "-c", script(net, node)], capture_output=True, text=True, check=True)
        assert net.mistakes or not done.stderr, (node, done.stderr)
    return networks


def fabric(seed):
    net = RandomOverlay(seed)
    for _ in range(seed % 4):
        net.plant()
    for _ in range(2 if seed % 3 == 0 else 0):
        net.plant([firewall_rule])
    return net


def try_built(seed):
    net = fabric(seed)
    with ExitStack() as cleanup:
        networks = build(net, cleanup)
        counts, differences = compare(net, look(networks), cleanup.enter_context(Hosts(networks)))
    return {"seed": seed, "mistakes": net.mistakes, "counts": counts, "differences": differences}


def try_running(seed, frr):
    """EVPN learns of a host when it speaks, so the packets may change the tables. A difference then means nothing."""
    networks, net = json.loads(os.environ["FABRICLAB_NETWORKS"]), RandomOverlay(seed, frr=frr)
    with Hosts(networks) as hosts:
        before = _with_caches(net, networks)
        counts, differences = compare(net, before, hosts)
    return {"seed": seed, "steady": _with_caches(net, networks) == before, "counts": counts, "differences": differences}


def _with_caches(net, networks):
    """To empty a leaf's neighbour cache would withdraw routes, so the model is told which hosts the leaf knows."""
    snapshot, addresses = look(networks), {address for host in net.hosts for address in host.addresses}
    for leaf in LEAVES:
        with in_network(networks[leaf]):
            entries = json.loads(subprocess.run(["ip", "-json", "neighbor"], capture_output=True, check=True).stdout)
        known = (each for each in entries if "lladdr" in each and each["dst"] in addresses)
        cached = sorted(StaticNeighbor(each["dev"], each["dst"], each["lladdr"]) for each in known)
        snapshot.nodes[leaf] = NodeState(replace(snapshot.nodes[leaf].kernel, static_neighbors=tuple(cached)))
    return snapshot


if __name__ == "__main__":
    for line in sys.stdin:
        result = try_running(int(line), int(sys.argv[1])) if sys.argv[1:] else try_built(int(line))
        print(json.dumps(result), flush=True)
