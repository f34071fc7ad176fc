"""Why two interfaces of one subnet do not hear each other: VLANs, bridges, bonds and layer-2 VNIs.

A cause is worded from the subnet's side and not from one pair's, so that every pair that it hurts gets the same one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from ipaddress import ip_address

from ...analysis.explain.control_plane import covering
from ...analysis.forwarding.prefixes import parse_network
from ...analysis.intent.addresses import InterfaceAddress, parse_addresses
from ...common.text import listed
from ...model.fabric import NodeKind, Port
from ...model.intent import Endpoint
from ...model.kernel import MAIN_TABLE, HopGroup, Interface, NextHop, RouteTable, vrf_of
from ..context import Cause, StepContext
from .frames import Arrival, Broadcast, Domain, Frames
from .lines import Lines, either
from .overlay import Overlay, host_route, unmapped
from .tunnels import TunnelEnd, Tunnels

_MOST_MEMBERS = 256
_MOST_HOLDERS = 4


class Segments:
    def __init__(self, context: StepContext) -> None:
        self._context, self._snapshot = context, context.snapshot
        self.frames = context.shared(Frames)
        self._tunnels = context.shared(Tunnels)
        self._subnet, self._routes = cache(self._subnet_of), cache(self._routes_of)

    @cached_property
    def has_devices(self) -> bool:
        """Whether any node has more than ports, bridges that ignore VLANs, and VRFs."""
        interfaces = (each for state in self._snapshot.nodes.values() for each in state.kernel.interfaces.values())
        return any(each.vlan or each.vxlan or each.bond_mode or each.vlan_aware for each in interfaces)

    def why_lost(self, node: str, vrf: str, address: str, passed: tuple[str, ...] = ()) -> Cause | None:
        """Why what a VRF routes towards an address does not come to the next hop."""
        routes = self._routes(node, vrf)
        prefix = next((each for each in covering(host_route(address)) if each in routes), None)
        for hop in routes[prefix].hops if prefix else ():
            asker = Port(node, hop.interface)
            if hop.interface in self._snapshot.nodes[node].kernel.vrfs:
                cause = None if vrf in passed else self.why_lost(node, hop.interface, address, (*passed, vrf))
            elif hop.gateway and not (ip_address(hop.gateway).is_link_local or self._address_of(asker, hop.gateway)):
                cause = self._to_vtep(asker, hop, vrf, prefix or "")
            else:
                cause = self.why_unanswered(asker, hop.gateway or address)
            if cause:
                return cause
        return None

    def _routes_of(self, node: str, vrf: str) -> dict[str, HopGroup]:
        return dict(reversed(list(self._snapshot.nodes[node].kernel.table_of(vrf).routes())))

    def _to_vtep(self, svi: Port, hop: NextHop, vrf: str, prefix: str) -> Cause | None:
        """For a route through an L3VNI, whose gateway is the far end of the tunnel."""
        near, tunnels = self.frames.broadcast(svi), self._tunnels
        ends = self._ends(near) or list(filter(None, [tunnels.end(svi.node, hop.vni)]))
        if not ends or near.problem:
            return near.problem
        if cause := self._context.shared(Overlay).rewritten_for(svi.node, vrf, prefix):
            return cause
        own_vrf = vrf_of(self._snapshot.nodes[svi.node].kernel.interfaces, svi.interface)
        for node in tunnels.holders.get(hop.vtep or unmapped(hop.gateway), ()):
            if far := tunnels.end(node, hop.vni or ends[0].vni):
                return tunnels.ends_disagree(ends[0], far)
            return tunnels.l3vnis_differ(own_vrf, svi.node, node)
        return None

    def why_unanswered(self, asker: Port, address: str) -> Cause | None:
        """Why ARP or neighbour discovery from an interface does not find the holder of an address."""
        own, near = self._address_of(asker, address), self.frames.broadcast(asker)
        if near.own_problem or not own:
            return near.own_problem
        members = self._subnet(str(own.network), self._tenant_of(asker, own))
        holders = self._holders(near, address, members)
        for far in holders[:_MOST_HOLDERS]:
            first, second = sorted((near, far), key=lambda each: each.origin)
            if cause := self._between(first, second, members):
                return cause
        return None

    def gateways(self, host: Endpoint) -> Iterator[tuple[Port, str]]:
        """The interfaces of routers that answer for a host's gateways, each with its subnet."""
        state = self._snapshot.nodes.get(host.node)
        groups = state.kernel.tables.get(MAIN_TABLE, RouteTable()).groups if state else ()
        for hop in dict.fromkeys(hop for group in groups for hop in group.hops if hop.gateway):
            port = Port(host.node, hop.interface)
            own, near = self._address_of(port, hop.gateway), self.frames.broadcast(port)
            if not own or not any(own.ip in parse_network(prefix) for prefix in host.prefixes):
                continue
            for far in (each for node in near.arrivals for each in self._by_address[hop.gateway].get(node, ())):
                arrival = near.arrivals[far.node]
                if arrival.port == far or arrival.domain in self.frames.broadcast(far).domains:
                    yield far, str(own.network)

    def _address_of(self, port: Port, wanted: str) -> InterfaceAddress | None:
        interface = self.frames.interface(port)
        own = parse_addresses(interface.addresses) if interface else []
        return next((each for each in own if ip_address(wanted) in each.network), None)

    @cached_property
    def _addresses(self) -> list[tuple[Port, InterfaceAddress]]:
        return [
            (Port(name, interface.name), own)
            for name, state in self._snapshot.nodes.items()
            for interface in state.kernel.interfaces.values()
            if interface.kind not in ("loopback", "vrf", "dummy")
            for own in parse_addresses(interface.addresses)
        ]

    @cached_property
    def _by_subnet(self) -> dict[tuple[str, str], list[Port]]:
        found = defaultdict(list)
        for port, own in self._addresses:
            found[str(own.network), self._tenant_of(port, own)].append(port)
        return found

    @cached_property
    def _by_address(self) -> dict[str, dict[str, list[Port]]]:
        found: dict[str, dict[str, list[Port]]] = defaultdict(dict)
        for port, own in self._addresses:
            found[str(own.ip)].setdefault(port.node, []).append(port)
        return found

    @cached_property
    def _tenants(self) -> dict[str, list[tuple[str, str]]]:
        found: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for each in self._context.endpoints:
            found[each.node] += ((prefix, each.tenant) for prefix in each.prefixes)
        return found

    def _tenant_of(self, port: Port, own: InterfaceAddress) -> str:
        if self._context.intent.fabric.nodes[port.node].kind is not NodeKind.HOST:
            return vrf_of(self._snapshot.nodes[port.node].kernel.interfaces, port.interface)
        return next((tenant for prefix, tenant in self._tenants[port.node] if own.ip in parse_network(prefix)), "")

    def _subnet_of(self, subnet: str, tenant: str) -> list[Broadcast]:
        return [self.frames.broadcast(port) for port in self._by_subnet.get((subnet, tenant), [])[:_MOST_MEMBERS]]

    def _holders(self, near: Broadcast, address: str, members: Sequence[Broadcast]) -> list[Broadcast]:
        """The interfaces that were meant to answer. Other tenants, and other leaves, may have the address too."""
        ports = [port for node, own in self._by_address[address].items() if node != near.origin.node for port in own]
        of_tenant = {each.origin for each in members}
        ports = [port for port in ports if port in of_tenant] or ports
        local = [port for port in ports if port.node in near.arrivals]
        if (local or ports)[1:] and not of_tenant.issuperset(local or ports):
            return []
        return [self.frames.broadcast(port) for port in local or ports]

    def _between(self, first: Broadcast, second: Broadcast, members: Sequence[Broadcast]) -> Cause | None:
        for side in (first, second):
            if cause := side.own_problem or self._apart_at_home(side, members):
                return cause
        for side, other in ((first, second), (second, first)):
            if cause := self._in_no_bridge(side, other):
                return cause
        common = sorted(first.arrivals.keys() & second.arrivals.keys())
        if not common:
            return self._on_a_trunk(first, second) or self._across_tunnel(first, second, members)
        pairs = [(first.arrivals[node], second.arrivals[node]) for node in common]
        if bridged := [(a, b) for a, b in pairs if a.domain or b.domain]:
            cause = next(filter(None, (self._on_one_switch(a, b) for a, b in bridged)), None)
            # A multihomed host also sends to its other leaf, and that traffic needs the tunnel.
            is_multihomed = any(len({each.port.node for each in side.bonded}) > 1 for side in (first, second))
            return cause or (self._across_tunnel(first, second, members) if is_multihomed else None)
        return self._on_one_cable(first, second)

    def _apart_at_home(self, side: Broadcast, members: Sequence[Broadcast]) -> Cause | None:
        """The interface is in another VLAN or bridge than most of its subnet on the same switch."""
        if not (home := side.home) or not home.domain:
            return None
        groups: dict[Domain, list[Arrival]] = defaultdict(list)
        for arrival in (each.home for each in members):
            if arrival and arrival.domain and arrival.domain.node == home.domain.node and not arrival.problem:
                groups[arrival.domain].append(arrival)
        # A tunnel that the subnet uses on other switches is on its side too.
        elsewhere = {end.vni for each in members for end in self._ends(each) if end.port.node != home.domain.node}
        votes = {
            domain: len(group) + any(end.vni in elsewhere for end in self._tunnels.ends_of(domain))
            for domain, group in groups.items()
        }
        rival = max(sorted(groups.keys() - {home.domain}), key=votes.__getitem__, default=None)
        if rival is None or home.domain not in groups or votes[rival] < votes[home.domain]:
            return None
        if set(side.domains) & {rival} or any(
            home.domain in each.domains and rival in each.domains for each in members
        ):
            return None
        return self._apart(groups[home.domain], groups[rival], is_outvoted=votes[rival] > votes[home.domain])

    def _apart(self, odd: list[Arrival], rest: list[Arrival], is_outvoted: bool = False) -> Cause | None:
        if not is_outvoted:
            odd, rest = sorted((odd, rest), key=lambda group: group[0].port)
        here, there = odd[0].domain, rest[0].domain
        if not here or not there or here == there:
            return None
        by_vlan = here.bridge == there.bridge
        where = [f"{self._named(group)} in {group[0].domain}" for group in (odd, rest)]
        text = f"on {here.node}, {where[0]}, but {where[1]}, although they serve one subnet"
        lines = [self._membership(group[0], by_vlan) for group in (odd, rest)]
        advice = f"put {listed(each.port.interface for each in odd)} in {there}"
        if not is_outvoted:
            advice = f"put them in one {'VLAN' if by_vlan else 'bridge'}"
        located = lines[0] if is_outvoted else either(*lines)
        nodes = tuple(dict.fromkeys((here.node, *(line.node for line in located))))
        return Cause("vlan-mismatch" if by_vlan else "wrong-bridge", text, advice, nodes, located)

    @staticmethod
    def _named(group: Sequence[Arrival]) -> str:
        names = [f"{each.port.interface}{f' ({each.frame.sender.node})' if each.frame else ''}" for each in group]
        return f"{listed(names)} {'is' if len(set(names)) == 1 else 'are'}"

    def _membership(self, arrival: Arrival, by_vlan: bool) -> Lines:
        """The line that puts frames in their VLAN, or in their bridge."""
        frames, frame = self.frames, arrival.frame
        if not by_vlan or not arrival.domain:
            return frames.lines(arrival.port, "master" if frame else "add")
        return frames.tag_lines(frame) if frame and frame.tag else frames.vlan_lines(arrival.port, arrival.domain.vlan)

    def _in_no_bridge(self, side: Broadcast, other: Broadcast) -> Cause | None:
        """A switch port that leads nowhere, while the rest of the subnet is bridged."""
        home = side.home
        interface = self.frames.interface(home.port) if home and home.frame else None
        if not home or not interface or home.domain or not other.domains or parse_addresses(interface.addresses):
            return None
        master = self.frames.interface(Port(home.port.node, interface.master or ""))
        has_bridge = any(each.kind == "bridge" for each in self._interfaces_of(home.port.node))
        if (master and master.kind == "bridge") or not has_bridge:
            return None
        text = f"{home.port}, the port of {side.origin.node}, is in no bridge and has no address"
        advice = f"add `ip link set {home.port.interface} master BRIDGE` on {home.port.node}"
        return Cause("wrong-bridge", text, advice, (home.port.node,), self.frames.lines(home.port, "master"))

    def _interfaces_of(self, node: str) -> Iterator[Interface]:
        return iter(self._snapshot.nodes[node].kernel.interfaces.values())

    def _on_one_switch(self, first: Arrival, second: Arrival) -> Cause | None:
        return first.problem or second.problem or self._apart([first], [second])

    def _on_one_cable(self, first: Broadcast, second: Broadcast) -> Cause | None:
        """Two routed interfaces, of which one at least is a VLAN interface or a bond."""
        there, back = first.arrivals.get(second.origin.node), second.arrivals.get(first.origin.node)
        if not there or not back or not there.frame or not back.frame:
            return None
        if cause := there.problem or back.problem:
            return cause
        if there.frame.tag == back.frame.tag:
            return None
        text = f"{self.frames.sends(there.frame)}, but {self.frames.sends(back.frame)}, in the same subnet"
        lines = either(self.frames.tag_lines(there.frame), self.frames.tag_lines(back.frame))
        return Cause("vlan-mismatch", text, "use one VLAN at both ends", (first.origin.node, second.origin.node), lines)

    def _on_a_trunk(self, first: Broadcast, second: Broadcast) -> Cause | None:
        """A cable joins the two bridges, and neither of its ends carries the VLAN."""
        theirs, peer_of = {(each.node, each.bridge): each for each in second.domains}, self._context.cabling.peer_of
        for domain in first.domains:
            for near in (Port(domain.node, each.name) for each in self.frames.members(Port(*domain[:2]))):
                far = peer_of.get(near)
                interface = self.frames.interface(far) if far else None
                if far and interface and (other := theirs.get((far.node, interface.master or ""))):
                    text = f"{near} does not carry VLAN {domain.vlan}, and {far} does not carry VLAN {other.vlan}"
                    lines = (*self.frames.vlan_lines(near, domain.vlan), *self.frames.vlan_lines(far, other.vlan))
                    return Cause("vlan-mismatch", text, "add the VLAN to both ports", (near.node, far.node), lines)
        return None

    def _ends(self, side: Broadcast) -> list[TunnelEnd]:
        return [end for domain in side.domains for end in self._tunnels.ends_of(domain)]

    def _across_tunnel(self, first: Broadcast, second: Broadcast, members: Sequence[Broadcast]) -> Cause | None:
        used = sorted({end for each in (first, second, *members) for end in self._ends(each)})
        if not first.domains or not second.domains or not used:
            return None
        votes = Counter(vni for vni, _ in {(end.vni, end.port.node) for end in used})
        for side in (first, second):
            # A host with several leaves needs the VNI on each of them.
            bare = [each.domain for each in side.bonded if each.domain and not self._tunnels.ends_of(each.domain)]
            if not self._ends(side) or (bare and len(bare) < len(side.bonded)):
                return self._tunnels.not_mapped(
                    (bare or side.domains)[0], max(sorted(votes), key=votes.__getitem__), used
                )
        pairs = [(a, b) for a in self._ends(first) for b in self._ends(second) if a.port.node != b.port.node]
        joined = {(a.port.node, b.port.node) for a, b in pairs if a.vni == b.vni}
        for pair in (each for each in pairs if (each[0].port.node, each[1].port.node) not in joined):
            odd, usual = sorted(pair, key=lambda end: (votes[end.vni], end.port))
            others = [end for end in used if end.vni == usual.vni]
            return self._tunnels.vnis_differ(odd, others, votes[usual.vni] > votes[odd.vni], "the subnet")
        overlay = self._context.shared(Overlay)
        return next(filter(None, (overlay.why_not_joined(a, b) for a, b in pairs if a.vni == b.vni)), None)
