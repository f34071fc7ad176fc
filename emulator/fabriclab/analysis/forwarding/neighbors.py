"""ARP and neighbour discovery: which interface gets what a node sends to a next hop, and by which ways."""

from collections import defaultdict
from collections.abc import Mapping

from ...model.fabric import Fabric, NodeKind, Port
from ...model.kernel import NextHop, Rule, vrf_of
from ...model.layer2 import Vtep
from .devices import Devices
from .fib import LOCAL_TYPES, Fib, FibEntry
from .flow import Disposition, Reason
from .frames import Leg, most_telling
from .ingress import IngressSettings, rp_filter_drop
from .layer2 import Layer2, Segment, SegmentNeighbor
from .plan import ReachabilityPlan
from .prefixes import Address, parse_address, parse_interface

UNNUMBERED_GATEWAY = "169.254.0.1"
_OWN_ADDRESS, _OWN_SUBNET, _NEVER = 1, 2, 8  # Values of arp_ignore.
_WRONG_SETTINGS = (Reason.VLAN_DROP, Reason.TUNNEL_DROP, Reason.NO_NEIGHBOR)

Resolution = list[Leg] | Disposition
"""The ways of the frames for a neighbour; or why no neighbour has the address."""


class Neighbors:
    def __init__(
        self,
        fabric: Fabric,
        plan: ReachabilityPlan,
        layer2: Layer2,
        devices: Mapping[str, Devices],
        ingress: Mapping[str, IngressSettings],
        fibs: Mapping[str, Fib],
    ) -> None:
        self._fabric, self._plan, self._devices, self._ingress, self._fibs = fabric, plan, devices, ingress, fibs
        self.layer2 = layer2
        self.far_reaching: set[str] = set()
        """The nodes whose frames pass more than cables and plain bridges, so that a distant change may matter."""
        self._segments: dict[str, dict[str, Segment]] = defaultdict(dict)
        self._resolved: dict[str, dict[tuple[str, str], Resolution]] = defaultdict(dict)

    def forget(self, node: str) -> None:
        self._segments.pop(node, None)
        self._resolved.pop(node, None)

    def resolve(self, node: str, next_hop: NextHop, address: str) -> Resolution:
        """`address` is the gateway, or the destination itself on a connected route."""
        interface, devices = next_hop.interface, self._devices[node]
        if mac := devices.evpn_neighbors.get((interface, address)):
            self.far_reaching.add(node)
            vtep = Vtep(next_hop.vtep, next_hop.vni) if next_hop.vtep else None
            return self.layer2.send(Port(node, interface), mac, vtep=vtep)
        if next_hop.vtep:
            self.far_reaching.add(node)
            return Disposition(Reason.UNKNOWN, node, f"{node} resolves {address} through a tunnel that a route chooses")
        resolved = self._resolved[node]
        if (found := resolved.get((interface, address))) is None:
            found = resolved[interface, address] = self._resolve(node, interface, address)
        return found

    def segment(self, node: str, interface: str) -> Segment:
        if (segment := self._segments[node].get(interface)) is None:
            segment = self._segments[node][interface] = self.layer2.segment(node, interface)
            if not segment.plain:
                self.far_reaching.add(node)
        return segment

    def _resolve(self, node: str, interface: str, address: str) -> Resolution:
        is_unnumbered = address == UNNUMBERED_GATEWAY and not self._devices[node].static_neighbors
        if is_unnumbered and (far := self.layer2.across_cable(near := Port(node, interface))):
            return [Leg(1.0, far, (near,))]
        segment = self.segment(node, interface)
        if segment.stops and (unknown := segment.unknown):
            return unknown
        if (mac := self._devices[node].static_neighbors.get((interface, address))) and (
            segment.neighbors or not segment.plain
        ):
            return self._to_static(Port(node, interface), address, mac)
        holders = self._holders(node, interface, segment, address)
        if segment.proxies and (legs := self._to_proxied(Port(node, interface), segment, address, holders)):
            return legs
        if isinstance(holders, str):
            return self._unanswered(node, segment, address, Disposition(Reason.NO_NEIGHBOR, node, holders))
        if not holders:
            return self._unanswered(node, segment, address, _why_nobody(Port(node, interface), segment, address))
        if len(holders) == 1 and segment.plain:
            holder = holders[0]
            return [Leg(1.0, Port(holder.node, holder.interface), holder.ports, holder.passage)]
        return self._to_holders(Port(node, interface), segment, address, holders)

    def _to_static(self, sender: Port, address: str, mac: str) -> Resolution:
        legs = self.layer2.send(sender, mac)
        if all(isinstance(leg.end, Disposition) and leg.end.reason is Reason.NO_NEIGHBOR for leg in legs):
            entry = f"{sender.node} has a static neighbour entry for {address} on {sender.interface}"
            return Disposition(Reason.NO_NEIGHBOR, sender.node, f"{entry}, and no neighbour there has {mac}")
        return legs

    def _to_proxied(
        self, sender: Port, segment: Segment, address: str, holders: list[SegmentNeighbor] | str
    ) -> list[Leg]:
        """With ARP suppression, a request that the bridge can answer enters no tunnel."""
        if not isinstance(holders, str) and any(not (each.passage and each.passage.tunnels) for each in holders):
            return []
        macs = sorted({mac for each in segment.proxies if (mac := self.layer2.answer_by_proxy(each, address, sender))})
        return [leg._replace(share=leg.share / len(macs)) for mac in macs for leg in self.layer2.send(sender, mac)]

    def _to_holders(self, sender: Port, segment: Segment, address: str, holders: list[SegmentNeighbor]) -> Resolution:
        """The first answer wins. Any of several gateways may give it, so each counts for an equal share."""
        by_mac = defaultdict(list)
        for holder in holders:
            by_mac[self._devices[holder.node].mac(holder.interface)].append(holder)
        gateways = all(self._fabric.nodes[each.node].kind is NodeKind.ROUTER for each in holders)
        if len(holders) > 1 and (segment.plain or not (gateways or len({each.node for each in holders}) == 1)):
            names = " and ".join(holder.node for holder in holders)
            return Disposition(Reason.UNKNOWN, sender.node, f"{names} may each answer {sender} for {address}")
        legs, unheard = [], _unheard(sender, segment, address, holders)
        for mac, alike in by_mac.items():
            ways = self.layer2.send(sender, mac)
            arrives = any(leg.share and isinstance(leg.end, Port) for leg in ways)
            if arrives and address != UNNUMBERED_GATEWAY:
                ways = _unless(self._lost_answers(sender, alike), _unless(unheard, ways))
            legs += [leg._replace(share=leg.share / len(by_mac)) for leg in ways]
        return legs

    def _lost_answers(self, asker: Port, holders: list[SegmentNeighbor]) -> list[Leg]:
        """The share of answers to ARP that does not come back, and why.

        One way that works is enough, unless a VLAN or a VNI is wrong on another: every answer is hashed alike.
        """
        mac, outcomes = self._devices[asker.node].mac(asker.interface), []
        for holder in holders:
            heard = tuple(crossing for _, crossing in holder.passage.tunnels) if holder.passage else ()
            legs = [leg for leg in self.layer2.send(Port(holder.node, holder.interface), mac, heard) if leg.share]
            stops = [(leg.share, leg.end) for leg in legs if isinstance(leg.end, Disposition)]
            # As on a plain link, a drop that was injected in one direction leaves the other direction working.
            if any(leg.end == asker for leg in legs) or any(stop.reason is Reason.INJECTED_DROP for _, stop in stops):
                outcomes.append(
                    [Leg(share, stop) for share, stop in stops if stop.reason in _WRONG_SETTINGS and not stop.tunnel]
                )
            elif stops:
                outcomes.append([Leg(1.0, min((stop for _, stop in stops), key=lambda stop: stop.lost))])
            else:
                answers = f"the answers of {holder.node} to ARP and ND from {asker}"
                text = f"{answers} end at {legs[0].end}, which has the same MAC"
                outcomes.append([Leg(1.0, Disposition(Reason.NO_NEIGHBOR, asker.node, text))])
        return min(outcomes, key=lambda lost: sum(leg.share for leg in lost))

    def _unanswered(self, node: str, segment: Segment, address: str, stop: Disposition) -> Disposition:
        for neighbor in segment.neighbors if stop.reason is Reason.NO_NEIGHBOR else ():
            if self._ingress[neighbor.node].proxies(6 if ":" in address else 4, neighbor.interface):
                return Disposition(Reason.UNKNOWN, node, f"{neighbor.node} may answer as a proxy for {address}")
        return stop

    def _holders(self, node: str, interface: str, segment: Segment, address: str) -> list[SegmentNeighbor] | str:
        """The neighbours that answer first for an address, or the reason that those which have it are silent."""
        if address == UNNUMBERED_GATEWAY and len(segment.neighbors) == 1:
            return segment.neighbors
        holders = [neighbor for neighbor in segment.neighbors if self._has(neighbor, address)]
        if closed := {place for place in segment.proxies if self.layer2.withholds(place, address)}:
            holders = [each for each in holders if not each.passage or closed.isdisjoint(each.passage.bridges)]
        if not holders and address == UNNUMBERED_GATEWAY:
            return [each for each in segment.neighbors if self._fabric.nodes[each.node].kind is not NodeKind.HOST]
        reasons = [self._why_no_answer(node, interface, address, holder) for holder in holders]
        answering = [holder for holder, reason in zip(holders, reasons, strict=True) if not reason]
        if len(answering) < 2:
            return answering or (str(reasons[0]) if reasons else [])
        if not segment.plain:
            distances = [len(each.passage.tunnels) if each.passage else 0 for each in answering]
            nearest = [each for each, distance in zip(answering, distances, strict=True) if distance == min(distances)]
            return self._likeliest(node, interface, address, nearest)
        # A node answers ARP on each of its ports. Which is heard first matters only if it tells them apart.
        alike = {(each.node, self._ingress[each.node].significant_interface(4, each.interface)) for each in answering}
        return answering[:1] if len(alike) == 1 else answering

    def _likeliest(
        self, node: str, interface: str, address: str, holders: list[SegmentNeighbor]
    ) -> list[SegmentNeighbor]:
        """An SVI answers ARP for the address of its macvlan too, and the asker keeps whichever MAC comes first."""
        holders = [each for each in holders if not self._filters_request(node, interface, address, each)] or holders
        alike = {
            (
                each.node,
                vrf_of(self._devices[each.node].interfaces, each.interface),
                self._ingress[each.node].significant_interface(4, each.interface),
            )
            for each in holders
        }
        if len(alike) > 1 or self._ingress[holders[0].node].has_firewall:
            return holders
        return [each for each in holders if self._has_on_itself(each, address)] or holders

    def _filters_request(self, node: str, interface: str, address: str, holder: SegmentNeighbor) -> bool:
        """rp_filter drops ARP requests as it drops packets."""
        mode = self._ingress[holder.node].setting("rp_filter", holder.interface)
        if not mode or not (asker := self._asker(node, interface, address)):
            return False
        interfaces, number = self._devices[holder.node].interfaces, self._plan.tree.class_of(asker)
        back = self._fibs[holder.node].look_up(number, "lo", frozenset(), vrf_of(interfaces, holder.interface))
        group = back.group if isinstance(back, FibEntry) else None
        return rp_filter_drop(mode, interfaces[holder.interface], group) is not None

    def _asker(self, node: str, interface: str, address: str) -> Address | None:
        """The source address of an ARP request."""
        target, asking = (
            parse_address(address),
            map(parse_interface, self._devices[node].interfaces[interface].addresses),
        )
        return next((each.ip for each in asking if each.version == 4 and target in each.network), None)

    def _has_on_itself(self, neighbor: SegmentNeighbor, text: str) -> bool:
        own = self._devices[neighbor.node].interfaces[neighbor.interface].addresses
        return any(held.partition("/")[0] == text for held in own)

    def _has(self, neighbor: SegmentNeighbor, text: str) -> bool:
        """ARP is answered for any address that is local in the VRF; ND only for the interface's own."""
        if self._has_on_itself(neighbor, text):
            return True
        if ":" in text:
            return False
        address, interfaces = parse_address(text), self._devices[neighbor.node].interfaces
        holding = {
            vrf_of(interfaces, interface.name)
            for interface in interfaces.values()
            for held in map(parse_interface, interface.addresses)
            if (address in held.network if interface.name == "lo" else address == held.ip)
        }
        if (vrf := vrf_of(interfaces, neighbor.interface)) in holding or "" not in holding:
            return vrf in holding
        # By default, the rule for the default VRF's local table comes before the rule for VRFs.
        route = self._fibs[neighbor.node].look_up(self._plan.tree.class_of(address), "", frozenset(), vrf)
        return isinstance(route, FibEntry) and route.group.type in LOCAL_TYPES

    def _why_no_answer(self, node: str, interface: str, address: str, holder: SegmentNeighbor) -> str | None:
        """Why a node does not learn the MAC of a neighbour that has an address."""
        if address == UNNUMBERED_GATEWAY:
            return None
        if interface in self._ingress[node].arp_off:
            return f"{node}:{interface} has `arp off`, and no static neighbour entry for {address}"
        ingress, devices, name = self._ingress[holder.node], self._devices[holder.node], holder.interface
        if ":" in address:  # It does answer, but can address the answer only with a static entry.
            mute = name in ingress.arp_off and all(each != name for each, _ in devices.static_neighbors)
            return f"{holder.node}:{name} has `arp off`, and no static neighbour entry" if mute else None
        silent = f"{holder.node}:{name} does not answer ARP for {address}, because of"
        if name in ingress.arp_off:
            return f"{silent} `arp off`"
        ignore, target = ingress.setting("arp_ignore", name), parse_address(address)
        own = [each for each in map(parse_interface, devices.interfaces[name].addresses) if each.ip == target]
        asker = self._asker(node, interface, address)
        other_subnet = asker is not None and not any(asker in each.network for each in own)
        if (
            ignore == _NEVER
            or (ignore in (_OWN_ADDRESS, _OWN_SUBNET) and not own)
            or (ignore == _OWN_SUBNET and other_subnet)
        ):
            return f"{silent} arp_ignore={ignore}"
        if (
            asker
            and holder.node == node
            and self._has(holder, str(asker))
            and not ingress.setting("accept_local", name)
        ):
            return (
                f"{silent} the source {asker}, which is local there too; move the rule for the local table after 1000"
            )
        if asker and ingress.setting("arp_filter", name):
            number, replying = self._plan.tree.class_of(asker), self._plan.selectors_across(address)[0]
            back = self._fibs[holder.node].look_up(number, "lo", replying, vrf_of(devices.interfaces, name))
            if not isinstance(back, Rule) and not (back and any(each.interface == name for each in back.group.hops)):
                return f"{silent} arp_filter: its route back to {asker} does not use {name}"
        return None


def _unheard(sender: Port, segment: Segment, address: str, holders: list[SegmentNeighbor]) -> list[Leg]:
    """The members of a bond through which a request reaches no holder. Every request is hashed alike."""
    ports = {Port(each.node, each.interface) for each in holders}
    return [
        Leg(1 / len(segment.members), Disposition(Reason.NO_NEIGHBOR, sender.node, text))
        for member, reached in segment.members.items()
        if reached.isdisjoint(ports)
        for text in [f"ARP and ND for {address} get no answer if {sender} sends them through {member.interface}"]
    ]


def _unless(unresolved: list[Leg], ways: list[Leg]) -> list[Leg]:
    """The ways of the frames, less the chance that the neighbour is not resolved. One partial loss is enough."""
    left = round(1 - sum(leg.share for leg in unresolved), 12)
    if not unresolved or (left and any(leg.share and isinstance(leg.end, Disposition) for leg in ways)):
        return ways
    return [*unresolved, *(leg._replace(share=leg.share * left) for leg in ways if left)]


def _why_nobody(sender: Port, segment: Segment, address: str) -> Disposition:
    if stop := most_telling(segment.stops):
        return stop
    if len(segment.stops) == 1 and segment.stops[0].reason is Reason.LEFT_LAB:
        return segment.stops[0]
    return Disposition(Reason.NO_NEIGHBOR, sender.node, f"no neighbour of {sender} has {address}")
