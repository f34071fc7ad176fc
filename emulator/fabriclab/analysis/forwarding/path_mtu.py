"""Finds MTU problems: mismatches between the interfaces of a segment, and bottlenecks on paths that deliver.

Paths are searched as in `reachability`, with a bit for each address class, once for each MTU in the lab.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from ...model.fabric import NodeKind, Port
from ...model.recording import Snapshot
from .flow import Branch, Decision, Hop
from .forwarding import Forwarding
from .header import Header
from .plan import TrafficSource
from .reachability import Proof, pack

_UNLIMITED = 1 << 20


class Mismatch(NamedTuple):
    """One interface sends frames that another on its segment drops."""

    sender: Port
    receiver: Port


class Bottleneck(NamedTuple):
    port: Port
    mtu: int
    setting: str = ""
    """What sets the limit, if it is not the port's own MTU."""


@dataclass
class Narrowing:
    """The traffic whose packets are too large for a bottleneck."""

    size: int = 0
    nodes: dict[str, None] = field(default_factory=dict)
    """Where the traffic chooses between paths, or where it starts."""
    classes: set[int] = field(default_factory=set)


class _Egress(NamedTuple):
    classes: int
    target: Hop | None
    limit: Bottleneck | None


class PathMtus:
    def __init__(self, forwarding: Forwarding, snapshot: Snapshot) -> None:
        self._forwarding, self._fabric, self._layer2 = forwarding, forwarding.fabric, forwarding.layer2
        self._kernels = {name: state.kernel for name, state in snapshot.nodes.items()}
        self._port_limit = cache(self._limit_at)
        self.uneven: dict[Bottleneck, Narrowing] = defaultdict(Narrowing)
        """The bottlenecks that an equal-cost path avoids."""
        self.narrow: dict[Bottleneck, Narrowing] = defaultdict(Narrowing)
        """The bottlenecks that no path avoids, although both endpoints accept larger packets."""
        self.links = [port for port, far in self._layer2.peer_of.items() if port < far and self._works(port, far)]
        """One end of each link that is up."""
        self.mismatches = list(dict.fromkeys(self._mismatches()))
        if self._may_narrow():
            for family, sources in forwarding.plan.sources.items():
                self._search(family, [source for source in sources if source.node in self._kernels])

    def mtu(self, port: Port) -> int:
        interface = self._forwarding.interfaces.get(port.node, {}).get(port.interface)
        return interface.mtu if interface else self._fabric.link_at[port].mtu

    def settings(self, node: str) -> Iterator[tuple[str, int]]:
        """The MTUs that a node has apart from its interfaces' own."""
        kernel = self._kernels[node]
        for table in kernel.tables.values():
            if any(group.mtu for group in table.groups):
                yield from ((f"{node}'s route to {prefix}", group.mtu) for prefix, group in table.routes() if group.mtu)
        for name in kernel.interfaces:
            if mtu := kernel.sysctls.get(f"ipv6/conf/{name}/mtu"):
                yield f"IPv6 on {node}:{name}", int(mtu)

    def _works(self, *ports: Port) -> bool:
        return all(
            self._layer2.is_up(port.node, port.interface) if port.node in self._kernels else self._is_bridge(port.node)
            for port in ports
        )

    def _is_bridge(self, node: str) -> bool:
        return self._fabric.nodes[node].kind is NodeKind.BRIDGE and node not in self._forwarding.conditions.powered_off

    def _routed(self, port: Port) -> Port | None:
        """The interface by which a node itself uses a port: the port, or the bridge that it is in."""
        if self._is_bridge(port.node):
            return None
        interfaces = self._forwarding.interfaces[port.node]
        master = interfaces.get(interfaces[port.interface].master or "")
        return Port(port.node, master.name) if master and master.kind == "bridge" else port

    def _mismatches(self) -> Iterator[Mismatch]:
        """The MTU mismatches on each segment. A bridge may have a larger MTU than its members, but not a smaller."""
        bridged: dict[Port, None] = {}
        for near in self.links:
            ends = near, self._layer2.peer_of[near]
            routed = tuple(map(self._routed, ends))
            if routed != ends:
                bridged |= dict.fromkeys(filter(None, routed))
            elif self.mtu(ends[0]) != self.mtu(ends[1]):
                yield Mismatch(*sorted(ends, key=self.mtu, reverse=True))
        for sender in filter(self._has_address, bridged):
            for neighbor in self._layer2.segment(sender.node, sender.interface).neighbors:
                if self._has_address(receiver := Port(neighbor.node, neighbor.interface)):
                    passed = [end for port in neighbor.ports for end in (port, self._layer2.peer_of[port])]
                    if narrow := next(
                        (port for port in (*passed, receiver) if self.mtu(port) < self.mtu(sender)), None
                    ):
                        yield Mismatch(sender, narrow)

    def _has_address(self, port: Port) -> bool:
        """Whether a port has an address. A bridge with only its automatic link-local address merely switches."""
        interface = self._forwarding.interfaces[port.node][port.interface]
        return interface.kind != "bridge" or any(not each.startswith("fe80:") for each in interface.addresses)

    def _may_narrow(self) -> bool:
        """Whether any path can have a bottleneck. None can if all links have one MTU, or only stub links have less."""
        inner: set[int] = set()
        outer: set[int] = set()
        for near in self.links:
            ends = near, self._layer2.peer_of[near]
            stub = any(len(self._fabric.ports_of[end.node]) == 1 for end in ends)
            (outer if stub else inner).update(map(self.mtu, ends))
        inner.update(
            each.mtu
            for kernel in self._kernels.values()
            for each in kernel.interfaces.values()
            if each.kind == "bridge"
        )
        has_settings = any(any(self.settings(node)) for node in self._kernels)
        return has_settings or len(inner) > 1 or max(outer, default=0) > min(inner, default=_UNLIMITED)

    def _search(self, family: int, sources: list[TrafficSource]) -> None:
        forwarding = self._forwarding
        claims = forwarding.plan.destinations[family]
        classes = [number for numbers in claims.values() for number in numbers]
        alike: dict[Header, dict[Hop, None]] = defaultdict(dict)
        for source in sources if classes else ():
            alike[source.header][forwarding.origin(source.node, source.vrf)] = None
        # Two things make paths differ without fault: anycast hosts that take different sizes, and the way to one
        # router's address on a narrow subnet through another router on it.
        shared, most, least = self._shared_subnets(), [], []
        for claim, numbers in claims.items():
            owners = [self._own(owner.node) for owner in claim.owners]
            hosts = (each.node for each in claim.owners if self._fabric.nodes[each.node].kind is NodeKind.HOST)
            taken = min([max(map(max, owners)), *(max(self._own(host)) for host in hosts)])
            most += [min(shared.get(number, _UNLIMITED), taken) for number in numbers]
            least += [min(map(min, owners))] * len(numbers)
        for selectors, origins in alike.items():
            egresses: dict[Hop, list[_Egress]] = defaultdict(list)
            for hop, decision, bits in Proof(forwarding, family, classes, selectors, origins).delivering():
                egresses[hop] += (self._egress(bits, decision, branch, family) for branch in decision.branches)
            for size in sorted({egress.limit.mtu for each in egresses.values() for egress in each if egress.limit})[1:]:
                search = _SizeSearch(egresses, size, classes)
                search.blame_uneven(_at_least(most, size), self.uneven)
                senders = (origin for origin in origins if min(self._own(origin.node)) >= size)
                search.blame_narrow(senders, _at_least(least, size), self.narrow)

    def _shared_subnets(self) -> dict[int, int]:
        """The MTU of each class on a subnet that several routers are on."""
        tree, mtus = self._forwarding.plan.tree, defaultdict(list)
        for name, kernel in self._kernels.items():
            for interface in kernel.interfaces.values() if self._fabric.nodes[name].kind is NodeKind.ROUTER else ():
                for subnet in {tree.number_of[each] for each in interface.addresses if each in tree.number_of}:
                    mtus[subnet].append(interface.mtu if interface.name != "lo" else _UNLIMITED)
        return {number: min(each) for subnet, each in mtus.items() if len(each) > 1 for number in tree.within(subnet)}

    def _own(self, node: str) -> list[int]:
        return [self.mtu(port) for port in self._fabric.ports_of[node]] or [0]

    def _egress(self, classes: int, decision: Decision, branch: Branch, family: int) -> _Egress:
        limit = self._port_limit(branch.ports, family) if branch.ports else None
        if limit and 0 < decision.mtu < limit.mtu:
            limit = Bottleneck(branch.ports[0], decision.mtu, "the route through")
        return _Egress(classes, branch.target if isinstance(branch.target, Hop) else None, limit)

    def _limit_at(self, ports: tuple[Port, ...], family: int) -> Bottleneck:
        routed = self._routed(ports[0]) or ports[0]
        passed = (routed, *(end for port in ports for end in (port, self._layer2.peer_of[port])))
        limits = [Bottleneck(port, self.mtu(port)) for port in passed]
        if family == 6 and (mtu := self._kernels[routed.node].sysctls.get(f"ipv6/conf/{routed.interface}/mtu")):
            limits.append(Bottleneck(routed, int(mtu), "IPv6 on"))
        return min(limits, key=lambda limit: limit.mtu)


class _SizeSearch:
    """Finds the paths that carry packets of one size, and the bottlenecks on the others."""

    def __init__(self, egresses: dict[Hop, list[_Egress]], size: int, classes: list[int]) -> None:
        self._egresses, self._size, self._classes = egresses, size, classes
        self._carried: dict[Hop | None, int] = defaultdict(int, {None: -1})
        """For each hop, the address classes that some path from it carries at this size."""
        hops, grew = list(egresses), True
        while grew:
            grew = False
            for hop in hops:
                bits = 0
                for egress in egresses[hop]:
                    bits |= self._carries(egress)
                grew |= bits != self._carried[hop]
                self._carried[hop] = bits
            hops.reverse()

    def blame_uneven(self, wanted: int, found: dict[Bottleneck, Narrowing]) -> None:
        for hop, egresses in self._egresses.items():
            self._blame(hop.node, egresses, wanted & self._carried[hop], found)

    def blame_narrow(self, origins: Iterable[Hop], wanted: int, found: dict[Bottleneck, Narrowing]) -> None:
        for origin in origins:
            # A source that is held to less by its own route sends less.
            self._blame(
                origin.node,
                list(filter(self._fits, self._egresses.get(origin, ()))),
                wanted & ~self._carried[origin],
                found,
            )

    def _fits(self, egress: _Egress) -> bool:
        return egress.limit is None or egress.limit.mtu >= self._size

    def _carries(self, egress: _Egress) -> int:
        return egress.classes & self._carried[egress.target] if self._fits(egress) else 0

    def _blame(self, node: str, first: list[_Egress], wanted: int, found: dict[Bottleneck, Narrowing]) -> None:
        """Follows the traffic that no path can carry to its first bottleneck, and records that in `found`."""
        queue = [(first, wanted)] if wanted else []
        followed: dict[Hop, int] = defaultdict(int)
        for egresses, classes in queue:
            for egress in egresses:
                if not (bits := classes & egress.classes & ~self._carries(egress)):
                    continue
                if egress.limit and not self._fits(egress):
                    narrowing = found[egress.limit]
                    narrowing.size = max(narrowing.size, self._size)
                    narrowing.nodes[node] = None
                    narrowing.classes.add(self._classes[(bits & -bits).bit_length() - 1])
                elif egress.target and (bits := bits & ~followed[egress.target]):
                    followed[egress.target] |= bits
                    queue.append((self._egresses[egress.target], bits))


def _at_least(sizes: list[int], size: int) -> int:
    return pack(np.array(sizes) >= size)
