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
from .flow import Branch, Decision, Hop, Passage
from .forwarding import Forwarding
from .header import Header
from .plan import Claim, TrafficSource
from .reachability import Proof, pack
from .tunnels import Crossing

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
    overhead: int = 0
    """The bytes that a tunnel adds there. They are already taken off `mtu`."""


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
    offered: int = 0
    """The size that the devices let into a tunnel."""


class PathMtus:
    def __init__(self, forwarding: Forwarding, snapshot: Snapshot) -> None:
        self._forwarding, self._fabric, self._layer2 = forwarding, forwarding.fabric, forwarding.layer2
        self._kernels = {name: state.kernel for name, state in snapshot.nodes.items()}
        self._port_limit = cache(self._limit_at)
        self.uneven: dict[Bottleneck, Narrowing] = defaultdict(Narrowing)
        """The bottlenecks that an equal-cost path avoids."""
        self.narrow: dict[Bottleneck, Narrowing] = defaultdict(Narrowing)
        """The bottlenecks that no path avoids, although both endpoints accept larger packets."""
        self.tunnels: dict[Bottleneck, None] = {}
        """The narrowest place under each tunnel that is in use."""
        self._under = cache(self._limit_under)
        self.links = [port for port, far in self._layer2.peer_of.items() if port < far and self._works(port, far)]
        """One end of each link that is up."""
        self.mismatches = list(dict.fromkeys(self._mismatches()))
        if self._may_narrow() or not all(each.plain for each in forwarding.devices.values()):
            self._shared = self._shared_subnets()
            by_tenant: dict[tuple[str, int], dict[Claim, list[int]]] = defaultdict(dict)
            for family, claims in forwarding.plan.destinations.items():
                for claim, classes in claims.items():
                    by_tenant[claim.tenant, family][claim] = classes
            for (tenant, family), claims in by_tenant.items():
                sources = forwarding.plan.sources_in(tenant, family)
                self._search(family, [source for source in sources if source.node in self._kernels], claims)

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

    def _routed(self, port: Port) -> Port:
        """The interface by which a node itself uses a port: the port, or the plain bridge that it is in."""
        interfaces = self._forwarding.interfaces[port.node]
        master = interfaces.get(interfaces[port.interface].master or "")
        return Port(port.node, master.name) if master and master.kind == "bridge" else port

    def _is_switched(self, port: Port) -> bool:
        """Whether a port, or the bond that it is in, hands frames to a bridge, a VLAN interface or a macvlan."""
        if self._is_bridge(port.node):
            return True
        devices = self._forwarding.devices[port.node]
        interface = devices.interfaces[port.interface]
        name = interface.master if interface.bond_active is not None else interface.name
        return name in devices.stacking.stacked

    def _mismatches(self) -> Iterator[Mismatch]:
        """The MTU mismatches on each segment. A bridge may have a larger MTU than its members, but not a smaller."""
        direct: set[Port] = set()
        for near in self.links:
            ends = near, self._layer2.peer_of[near]
            if not any(map(self._is_switched, ends)):
                direct.update(ends)
                if self.mtu(ends[0]) != self.mtu(ends[1]):
                    yield Mismatch(*sorted(ends, key=self.mtu, reverse=True))
        held = (Port(node, name) for node, interfaces in self._forwarding.interfaces.items() for name in interfaces)
        for sender in (port for port in held if port not in direct and self._has_address(port)):
            for neighbor in self._forwarding.neighbors.segment(sender.node, sender.interface).neighbors:
                if self._has_address(receiver := Port(neighbor.node, neighbor.interface)):
                    passed = (*self._passed(neighbor.ports, neighbor.passage), receiver)
                    if narrow := next((port for port in passed if self.mtu(port) < self.mtu(sender)), None):
                        yield Mismatch(sender, narrow)

    def _passed(self, ports: tuple[Port, ...], passage: Passage | None) -> Iterator[Port]:
        """The interfaces whose MTU a frame must fit. A bridge's own does not limit what it switches."""
        interfaces = self._forwarding.interfaces
        yield from (end for port in ports for end in (port, self._layer2.peer_of[port]))
        devices = passage.devices if passage else ()
        yield from (each for each in devices if interfaces[each.node][each.interface].kind != "bridge")

    def _has_address(self, port: Port) -> bool:
        """Whether a node routes through an interface. One with only its link-local address may merely carry others."""
        if self._is_bridge(port.node):
            return False
        devices = self._forwarding.devices[port.node]
        interface = devices.interfaces[port.interface]
        if interface.kind in ("loopback", "dummy", "vrf") or not interface.up:
            return False
        on_bridge = interface.parent in devices.stacking.members and not devices.interfaces[interface.parent].bond_mode
        if (master := devices.interfaces.get(interface.master or "")) and master.kind != "vrf":
            return False
        merely_carries = interface.kind in ("bridge", "macvlan", "vxlan") or port.interface in devices.stacking.stacked
        return interface.has_subnet or not (merely_carries or on_bridge)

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

    def _search(self, family: int, sources: list[TrafficSource], claims: dict[Claim, list[int]]) -> None:
        forwarding = self._forwarding
        classes = [number for numbers in claims.values() for number in numbers]
        alike: dict[Header, dict[Hop, None]] = defaultdict(dict)
        for source in sources if classes else ():
            alike[source.header][forwarding.origin(source.node, source.vrf)] = None
        # Two things make paths differ without fault: anycast hosts that take different sizes, and the way to one
        # router's address on a narrow subnet through another router on it.
        shared, most, least = self._shared, [], []
        for claim, numbers in claims.items():
            owners = [self._own(owner.node) for owner in claim.owners]
            hosts = (each.node for each in claim.owners if self._fabric.nodes[each.node].kind is NodeKind.HOST)
            taken = min([max(map(max, owners)), *(max(self._own(host)) for host in hosts)])
            most += [min(shared.get(number, _UNLIMITED), taken) for number in numbers]
            least += [min(map(min, owners))] * len(numbers)
        for header, origins in alike.items():
            egresses: dict[Hop, list[_Egress]] = defaultdict(list)
            for hop, decision, bits in Proof(
                forwarding, family, classes, header, origins, with_ports=True
            ).delivering():
                egresses[hop] += (
                    self._egress(bits, hop.node, decision, branch, family) for branch in decision.branches
                )
            limited = [egress for each in egresses.values() for egress in each if egress.limit]
            sizes = {egress.limit.mtu for egress in limited if egress.limit} | {egress.offered for egress in limited}
            for size in sorted(sizes - {0})[1:]:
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
        """The sizes that a node sends and takes. A host's VLAN interface may take less than its port."""
        own = (
            self._forwarding.interfaces.get(node, {}).values() if self._fabric.nodes[node].kind is NodeKind.HOST else ()
        )
        stacked = [each.mtu for each in own if each.kind in ("vlan", "macvlan") and each.has_subnet]
        ports = (port for port in self._fabric.ports_of[node] if not (stacked and self._is_switched(port)))
        return [*stacked, *map(self.mtu, ports)] or [0]

    def _egress(self, classes: int, node: str, decision: Decision, branch: Branch, family: int) -> _Egress:
        target = branch.target if isinstance(branch.target, Hop) else None
        if not (branch.ports or branch.passage):
            return _Egress(classes, target, None)
        limit = self._limit_of(node, branch, family)
        if 0 < decision.mtu < limit.mtu:
            first = branch.ports[0] if branch.ports else limit.port
            limit = Bottleneck(first, decision.mtu, "the route through")
        under = [found for _, crossing in branch.tunnels if (found := self._under(crossing))]
        return _Egress(classes, target, min((limit, *under), key=_size), limit.mtu if under else 0)

    def _limit_of(self, node: str, branch: Branch, family: int) -> Bottleneck:
        if branch.passage is None:
            return self._port_limit(branch.ports, family)
        sender = next(each for each in (*branch.passage.devices[:1], *branch.ports) if each.node == node)
        return self._limit_along(sender, self._passed(branch.ports, branch.passage), family)

    def _limit_at(self, ports: tuple[Port, ...], family: int) -> Bottleneck:
        return self._limit_along(self._routed(ports[0]), self._passed(ports, None), family)

    def _limit_along(self, sender: Port, passed: Iterable[Port], family: int) -> Bottleneck:
        limits = [Bottleneck(port, self.mtu(port)) for port in (sender, *passed)]
        if family == 6 and (mtu := self._kernels[sender.node].sysctls.get(f"ipv6/conf/{sender.interface}/mtu")):
            limits.append(Bottleneck(sender, int(mtu), "IPv6 on"))
        return min(limits, key=_size)

    def _limit_under(self, crossing: Crossing) -> Bottleneck | None:
        """The largest packet that every path under a tunnel takes. A switch does not fragment what it encapsulates."""
        family = 6 if ":" in crossing.remote else 4
        decisions = ((hop.node, crossing.flow.decision(hop)) for hop in crossing.hops)
        egresses = (self._egress(0, node, each, branch, family) for node, each in decisions for branch in each.branches)
        narrowest = min((egress.limit for egress in egresses if egress.limit), key=_size, default=None)
        if narrowest is None:
            return None
        left = narrowest._replace(
            mtu=narrowest.mtu - crossing.overhead, overhead=narrowest.overhead + crossing.overhead
        )
        self.tunnels[left] = None
        return left


def _size(bottleneck: Bottleneck) -> int:
    return bottleneck.mtu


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
            sent = [each for each in self._egresses.get(origin, ()) if self._fits(each) or each.offered >= self._size]
            self._blame(origin.node, sent, wanted & ~self._carried[origin], found)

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
