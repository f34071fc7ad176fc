"""The forwarding model: what each node of a snapshot does with each class of addresses. See `Forwarding.decide`."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from ipaddress import ip_address, ip_network

from ...model.fabric import Fabric
from ...model.intent import Endpoint, Intent
from ...model.kernel import HopGroup, Interface, NextHop, Rule
from ...model.recording import Snapshot
from ...model.result import Trace
from .fib import DISCARD_TYPES, LOCAL_TYPES, Fib, FibEntry
from .flow import DELIVER, DELIVERED, Branch, Decision, Disposition, Flow, Hop, Reason, end, follow
from .ingress import ANY_SOURCE, IngressSettings, filtering_interfaces, rp_filter_drop
from .layer2 import UNNUMBERED_GATEWAY, Layer2, Segment, SegmentNeighbor
from .plan import ReachabilityPlan, interface_prefixes
from .prefixes import Address, parse_address, parse_interface

# Hops are dictionary keys, and a look-up finds the same object faster than an equal one.
_shared_hop = lru_cache(maxsize=1 << 14)(Hop)
_OWN_ADDRESS, _OWN_SUBNET, _NEVER = 1, 2, 8  # Values of arp_ignore.


class Forwarding:
    def __init__(self, fabric: Fabric, snapshot: Snapshot, plan: ReachabilityPlan) -> None:
        self.plan = plan
        self.fabric = fabric
        kernels = {name: node.kernel for name, node in snapshot.nodes.items()}
        self.fibs = {name: Fib(plan.tree, kernel) for name, kernel in kernels.items()}
        self.interfaces = {name: dict(kernel.interfaces) for name, kernel in kernels.items()}
        self.conditions = snapshot.conditions
        self._ingress = {name: IngressSettings(fabric.nodes[name].kind, kernel) for name, kernel in kernels.items()}
        self.unmodelled = {name: ingress.unmodelled_bridging for name, ingress in self._ingress.items()}
        self.layer2 = Layer2(fabric, self.conditions, self.interfaces, self.unmodelled)
        self.filtering = {name for name, kernel in kernels.items() if filtering_interfaces(kernel)}
        """The nodes with rp_filter."""
        self._decisions: dict[str, dict[tuple[int, int], Decision]] = {name: {} for name in fabric.nodes}
        self._segments: dict[str, dict[str, Segment]] = {name: {} for name in fabric.nodes}
        self._neighbors: dict[str, dict[tuple[str, str], SegmentNeighbor | Disposition]] = {
            name: {} for name in fabric.nodes
        }

    @staticmethod
    def of(intent: Intent, snapshot: Snapshot, endpoints: Sequence[Endpoint]) -> "Forwarding":
        return Forwarding(intent.fabric, snapshot, ReachabilityPlan(intent, endpoints, [snapshot]))

    def trace(self, node: str, address: str, source: str | None = None) -> Trace:
        """Where traffic from a node to an address goes, and what share of it passes each node and link.

        Policy rules see the source address; by default, the node's first as an endpoint or on an interface.
        """
        parsed = ip_address(address)
        selectors = self.plan.selectors_across(source) if source else self._selectors_of(node, parsed.version)
        return follow(self.flow(self.plan.tree.class_of(parsed), selectors[0]), self.origin(node), str(parsed))

    def flows(
        self, node: str, prefix: str, flow: Callable[[int, frozenset[str]], Flow] | None = None
    ) -> Iterator[tuple[str, Flow]]:
        """The flows from a node to a prefix: one for each address class in it, and each kind of source address.

        A caller with many sources gives a cached `flow`, so that they share the work.
        """
        network = ip_network(prefix, strict=False)
        for address in self.plan.tree.addresses_across(network):
            for selectors in self._selectors_of(node, network.version):
                yield str(address), (flow or self.flow)(self.plan.tree.class_of(address), selectors)

    def flow(self, number: int, selectors: frozenset[str]) -> Flow:
        return Flow(lambda hop: self.decide(hop, number, selectors))

    def origin(self, node: str) -> Hop:
        """Where a node's own traffic starts."""
        return self._hop(node, 4, "lo")

    def decide(self, hop: Hop, number: int, selectors: frozenset[str]) -> Decision:
        """The forwarding decision at one hop for one class of destination addresses.

        `number` is the address class. `selectors` are the source prefixes of policy rules that match the sender.
        """
        node, family = hop.node, self.plan.tree.families[number]
        if refusal := self._refusal(hop, family):
            return refusal
        if node in self.filtering and (refusal := self._rp_filter(hop, number, selectors)):
            return refusal
        claim = self.plan.claims[number]
        owners = [owner for owner in claim.owners if owner.node == node] if claim else []
        if owners and any(owner.announced_to is not None for owner in owners):
            return DELIVER
        route = self.fibs[node].look_up(number, hop.incoming, selectors)
        if isinstance(route, Rule):
            return _end_by_rule(node, route)
        if route and route.group.type in LOCAL_TYPES:
            return self._deliver_locally(node, number)
        if route and owners and claim and route.prefix == claim.prefix and self._stays_at_owner(route.group):
            return DELIVER
        if hop.incoming not in ("", "lo") and not self._ingress[node].forwards(family, hop.incoming):
            return end(Reason.FORWARDING_OFF, node, f"{node} does not forward IPv{family}")
        if route is None:
            return end(Reason.NO_ROUTE, node, "")
        firewalls = self._ingress[node].unmodelled_transit[family]
        if firewalls and hop.incoming != "lo" and route.group.type not in DISCARD_TYPES:
            return end(Reason.UNKNOWN, node, f"{node} has {', '.join(firewalls)}")
        return self._follow_route(node, route, number, owned=bool(owners))

    def simplified(self, hop: Hop, number: int, selectors: frozenset[str]) -> Hop | Decision | None:
        """Simplifies a hop so that proofs for different sources can share work.

        Returns a decision if the hop refuses the whole address family, or a hop that decides in the same way for any
        source. Returns None if the source matters.
        """
        ingress = self._ingress.get(hop.node)
        if ingress is None or ingress.has_source_rules:
            return None
        family = self.plan.tree.families[number]
        if refusal := self._refusal(hop, family) or self._rp_filter(hop, number, selectors):
            return refusal
        return hop if hop.incoming in ("", "lo") or not ingress.forwards(family, hop.incoming) else Hop(hop.node)

    def describe_route(self, node: str, number: int, selectors: frozenset[str]) -> str:
        """Names the route that a node uses, such as `leaf1's static route for 10.2.0.0/24`."""
        route = self.fibs[node].look_up(number, "", selectors)
        if not isinstance(route, FibEntry):
            return f"{node}'s policy rules"
        return f"{node}'s {route.group.protocol} route for {self.plan.tree.networks[route.prefix]}"

    def forget_neighbors(self, node: str) -> None:
        """Drops a node's resolved next hops, after a change to its links."""
        self._decisions[node].clear()
        self._neighbors[node].clear()
        self._segments[node].clear()

    def _selectors_of(self, node: str, family: int) -> list[frozenset[str]]:
        """The source selectors that match a node's endpoints, or else the addresses on its interfaces."""
        found = [source.selectors for source in self.plan.sources[family] if source.node == node]
        if not found:
            held = (text for text in interface_prefixes(self.interfaces.get(node, {}).values()) if "/" not in text)
            usable = (each for each in map(parse_address, held) if each.version == family and not each.is_loopback)
            found = [self.plan.selectors_across(str(address))[0] for address in usable]
        return list(dict.fromkeys(found)) or [frozenset()]

    def _refusal(self, hop: Hop, family: int) -> Decision | None:
        """The decision that ends a packet before its destination is looked up, if there is one."""
        node, incoming = hop
        if node in self.conditions.powered_off:
            return end(Reason.POWERED_OFF, node, f"{node} is powered off")
        ingress = self._ingress.get(node)
        if ingress is None:
            return end(Reason.UNKNOWN, node, f"{node} could not be observed")
        if unmodelled := ingress.unmodelled[family]:
            return end(Reason.UNKNOWN, node, f"{node} has {', '.join(unmodelled)}")
        if incoming in ("", "lo"):
            return None
        if ingress.ignores(family, incoming):
            return end(Reason.FORWARDING_OFF, node, f"IPv6 is disabled on {node}:{incoming}")
        return None

    def _rp_filter(self, hop: Hop, number: int, selectors: frozenset[str]) -> Decision | None:
        """The decision that rp_filter forces on a packet, or None if it lets the packet in."""
        (node, incoming), tree = hop, self.plan.tree
        ingress, fib = self._ingress[node], self.fibs[node]
        if incoming in ("", "lo") or not ingress.filters_sources(tree.families[number], incoming):
            return None
        if ANY_SOURCE not in selectors:
            return end(Reason.UNKNOWN, node, f"{node} has rp_filter on {incoming}, and the source has no IPv4 address")
        # The reverse look-up is for a reply: from the destination, arriving on the packet's outgoing interface.
        exits: set[str] = {"lo"}
        replying: frozenset[str] = frozenset()
        if ingress.has_source_rules:
            replying = self.plan.selectors_across(str(self._address(number)))[0]
            onward = fib.look_up(number, incoming, selectors)
            if isinstance(onward, FibEntry) and onward.group.type == "unicast":
                exits = {next_hop.interface for next_hop in onward.group.hops if not next_hop.dead} or exits
        source, mode = max(map(tree.number_of.__getitem__, selectors)), ingress.setting("rp_filter", incoming)
        interface, drops = self.interfaces[node].get(incoming, Interface(incoming)), set()
        for name in sorted(exits):
            back = fib.look_up(source, name, replying)
            if isinstance(back, Rule) and (back.other_selectors or back.action not in DISCARD_TYPES):
                return _end_by_rule(node, back)
            drops.add(rp_filter_drop(mode, interface, back.group if isinstance(back, FibEntry) else None))
        if None not in drops:
            return end(Reason.RP_FILTER, node, f"{node} has {min(filter(None, drops))}")
        if len(drops) > 1:
            return end(Reason.UNKNOWN, node, f"{node}'s policy rules make rp_filter on {incoming} differ by next hop")
        return None

    @staticmethod
    def _stays_at_owner(group: HopGroup) -> bool:
        """Whether an owner's route for its own prefix counts as delivery: it discards, or points at the loopback."""
        return group.type in DISCARD_TYPES or [next_hop.interface for next_hop in group.hops] == ["lo"]

    def _deliver_locally(self, node: str, number: int) -> Decision:
        """The decision for a local address. It is delivered at an owner, or on a subnet that an owner serves."""
        claim, address = self.plan.claims[number], self._address(number)
        owners = {owner.node for owner in claim.owners} if claim else {node}
        if node in owners or any(self._serves(each, number) for each in owners & self._subnet_neighbors(node, address)):
            return DELIVER
        return end(Reason.MISDELIVERED, node, f"{node} has {self.plan.tree.networks[number]} as its own")

    def _subnet_neighbors(self, node: str, address: Address) -> set[str]:
        return set(self.layer2.subnet_neighbors(node, address))

    def _serves(self, owner: str, number: int) -> bool:
        """Whether the owner has a connected route to the address, and so is its gateway."""
        route = self.fibs[owner].look_up(number, "", frozenset())
        return isinstance(route, FibEntry) and _is_connected(route.group)

    def _follow_route(self, node: str, route: FibEntry, number: int, owned: bool) -> Decision:
        group, family = route.group, self.plan.tree.families[number]
        if group.type in DISCARD_TYPES:
            return end(Reason.DISCARD_ROUTE, node, str(self.plan.tree.networks[route.prefix]))
        if group.type != "unicast" or not group.hops:
            return end(Reason.UNKNOWN, node, f"{node} has a {group.type} route that names no usable next hop")
        # A group lives as long as its table, so its identity is a safe key, and far cheaper than its hash.
        key = id(group), family
        if (decision := self._decisions[node].get(key)) is None:
            next_hops = [next_hop for next_hop in group.hops if not next_hop.dead]
            total = sum(next_hop.weight for next_hop in next_hops)
            branches = (
                branch
                for next_hop in next_hops
                for branch in self._send(node, next_hop, next_hop.weight / total, number, owned)
            )
            decision = Decision(branches, group.mtu)
            if not _is_connected(group):
                self._decisions[node][key] = decision
        return decision

    def _send(self, node: str, next_hop: NextHop, share: float, number: int, owned: bool) -> Iterator[Branch]:
        family = self.plan.tree.families[number]
        receiver = self._neighbor_for(node, next_hop.interface, next_hop.gateway or str(self._address(number)), family)
        if isinstance(receiver, Disposition):
            # The owner's subnet represents a rack, so an address that no lab node has belongs to a server.
            in_rack = owned and not next_hop.gateway and receiver.reason is not Reason.UNKNOWN
            yield Branch(share, DELIVERED if in_rack and self.layer2.is_up(node, next_hop.interface) else receiver)
            return
        for crossed, port in enumerate(receiver.ports if self.layer2.drops else (), 1):
            far = self.layer2.peer_of[port]
            if dropped := self.layer2.drops.get(far):
                disposition = Disposition(Reason.INJECTED_DROP, node, f"the link from {port} to {far} drops packets")
                yield Branch(share * dropped, disposition, receiver.ports[:crossed])
                share *= 1 - dropped
        if share > 0:
            yield Branch(share, self._hop(receiver.node, family, receiver.interface), receiver.ports)

    def _neighbor_for(self, node: str, interface: str, address: str, family: int) -> SegmentNeighbor | Disposition:
        receiver = self._neighbors[node].get((interface, address))
        if receiver is None:
            segment = self._segments[node].get(interface) or self.layer2.segment(node, interface)
            self._segments[node][interface] = segment
            receiver = self._resolve(node, interface, segment, address)
            if isinstance(receiver, Disposition) and receiver.reason is Reason.NO_NEIGHBOR:
                for neighbor in segment.neighbors:
                    if self._ingress[neighbor.node].proxies(family, neighbor.interface):
                        receiver = Disposition(
                            Reason.UNKNOWN, node, f"{neighbor.node} may answer as a proxy for {address}"
                        )
            self._neighbors[node][interface, address] = receiver
        return receiver

    def _resolve(self, node: str, interface: str, segment: Segment, address: str) -> SegmentNeighbor | Disposition:
        mac = self._ingress[node].static_neighbors.get((interface, address))
        if mac is None or segment.unknown or not segment.neighbors:
            return self.layer2.resolve(
                node, interface, segment, address, partial(self._answering, node, interface, address)
            )
        stray = f"{node} has a static neighbour entry for {address} on {interface}, and no neighbour there has {mac}"
        named = (each for each in segment.neighbors if self._ingress[each.node].macs.get(each.interface) == mac)
        return next(named, Disposition(Reason.NO_NEIGHBOR, node, stray))

    def _answering(
        self, node: str, interface: str, address: str, holders: list[SegmentNeighbor]
    ) -> list[SegmentNeighbor] | str:
        """The neighbours with the address that answer ARP or ND for it, or the reason that none does."""
        reasons = [self._why_no_answer(node, interface, address, holder) for holder in holders]
        answering = [holder for holder, reason in zip(holders, reasons, strict=True) if not reason]
        if len(answering) < 2:
            return answering or str(reasons[0])
        # A node answers ARP on each of its ports. Which is heard first matters only if it tells them apart.
        alike = len({self._hop(each.node, 4, each.interface) for each in answering}) == 1
        return answering[:1] if alike and not self.layer2.drops else answering

    def _why_no_answer(self, node: str, interface: str, address: str, holder: SegmentNeighbor) -> str | None:
        """Why a node does not learn the MAC of a neighbour that has an address."""
        if address == UNNUMBERED_GATEWAY:
            return None
        if interface in self._ingress[node].arp_off:
            return f"{node}:{interface} has `arp off`, and no static neighbour entry for {address}"
        ingress, name = self._ingress[holder.node], holder.interface
        if ":" in address:  # It does answer, but can address the answer only with a static entry.
            mute = name in ingress.arp_off and all(each != name for each, _ in ingress.static_neighbors)
            return f"{holder.node}:{name} has `arp off`, and no static neighbour entry" if mute else None
        silent = f"{holder.node}:{name} does not answer ARP for {address}, because of"
        if name in ingress.arp_off:
            return f"{silent} `arp off`"
        ignore, target = ingress.setting("arp_ignore", name), parse_address(address)
        own = [each for each in map(parse_interface, self.interfaces[holder.node][name].addresses) if each.ip == target]
        asking = [
            each for each in map(parse_interface, self.interfaces[node][interface].addresses) if each.version == 4
        ]
        asker = next((each.ip for each in asking if target in each.network), None)
        other_subnet = asker is not None and not any(asker in each.network for each in own)
        if (
            ignore == _NEVER
            or (ignore in (_OWN_ADDRESS, _OWN_SUBNET) and not own)
            or (ignore == _OWN_SUBNET and other_subnet)
        ):
            return f"{silent} arp_ignore={ignore}"
        if asker and ingress.setting("arp_filter", name):
            replying = self.plan.selectors_across(address)[0]
            back = self.fibs[holder.node].look_up(self.plan.tree.class_of(asker), "lo", replying)
            if not isinstance(back, Rule) and not (
                back and any(next_hop.interface == name for next_hop in back.group.hops)
            ):
                return f"{silent} arp_filter: its route back to {asker} does not use {name}"
        return None

    def _hop(self, node: str, family: int, incoming: str) -> Hop:
        ingress = self._ingress.get(node)
        return _shared_hop(node, ingress.significant_interface(family, incoming) if ingress else "")

    def _address(self, number: int) -> Address:
        return self.plan.tree.address_in(number) or self.plan.tree.networks[number].network_address


def _is_connected(group: HopGroup) -> bool:
    return group.type == "unicast" and any(not next_hop.gateway for next_hop in group.hops)


def _end_by_rule(node: str, rule: Rule) -> Decision:
    name = f"{node}'s IPv{rule.family} policy rule {rule.priority}"
    if rule.other_selectors:
        return end(Reason.UNKNOWN, node, f"{name} selects on {', '.join(rule.other_selectors)}")
    if rule.action in DISCARD_TYPES:
        return end(Reason.DISCARD_RULE, node, f"{name} is `{rule.action}`")
    return end(Reason.UNKNOWN, node, f"{name} is `{rule.action}`")
