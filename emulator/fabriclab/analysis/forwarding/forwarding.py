"""The forwarding model: what each node of a snapshot does with each class of addresses. See `Forwarding.decide`."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, lru_cache
from ipaddress import ip_address, ip_network

from ...model.fabric import Fabric, Port
from ...model.intent import Endpoint, Intent
from ...model.kernel import HopGroup, Interface, NextHop, Rule, vrf_of
from ...model.recording import Conditions, Snapshot
from ...model.result import Trace
from .devices import Devices
from .fib import DISCARD_TYPES, LOCAL_TYPES, Fib, FibEntry
from .firewall import Firewall, Service, services
from .flow import DELIVER, DELIVERED, Branch, Decision, Disposition, Dispositions, Flow, Hop, Reason, end
from .frames import Leg
from .header import ROCE_PORT, Ends, Header
from .hooks import Path
from .ingress import ANY_SOURCE, IngressSettings, filtering_interfaces, rp_filter_drop
from .layer2 import Layer2
from .neighbors import Neighbors
from .paths import follow
from .plan import Claim, ReachabilityPlan, interface_prefixes
from .prefixes import Address, Indexes, combined, parse_address
from .routed_vnis import RoutedVnis
from .tunnels import Underlay

# Hops are dictionary keys, and a look-up finds the same object faster than an equal one.
_shared_hop = lru_cache(maxsize=1 << 15)(Hop)


class Forwarding:
    def __init__(self, fabric: Fabric, snapshot: Snapshot, plan: ReachabilityPlan) -> None:
        self.plan = plan
        self.fabric = fabric
        kernels = {name: node.kernel for name, node in snapshot.nodes.items()}
        self.fibs = {name: Fib(plan.tree, kernel) for name, kernel in kernels.items()}
        self.devices = {name: Devices(name, kernel) for name, kernel in kernels.items()}
        self.interfaces = {name: devices.interfaces for name, devices in self.devices.items()}
        self._ingress = {name: IngressSettings(fabric.nodes[name].kind, kernel) for name, kernel in kernels.items()}
        firewalls = {name: Firewall(fabric.nodes[name], kernel, plan.tree) for name, kernel in kernels.items()}
        self.firewalls = {name: each for name, each in firewalls.items() if each.active}
        self._frame_filters = {name: each for name, each in firewalls.items() if each.filters_frames}
        self.filtering = {name for name, kernel in kernels.items() if filtering_interfaces(kernel)}
        """The nodes with rp_filter."""
        self.underlay = Underlay(self._outer_flow)
        self._outer_flows: dict[tuple[int, Header], Flow] = {}
        self._decisions: dict[str, dict[tuple[int, int], Decision]] = {name: {} for name in fabric.nodes}
        self._cabled: dict[str, dict[tuple[str, str, int], tuple[Hop, tuple[Port, ...]]]] = defaultdict(dict)
        """For each gateway that is straight across a cable, its hop and the port."""
        self.conditions = snapshot.conditions
        self.layer2 = self._layer2_under(self.conditions)
        self.neighbors = Neighbors(fabric, plan, self.layer2, self.devices, self._ingress, self.fibs)

    @staticmethod
    def of(intent: Intent, snapshot: Snapshot, endpoints: Sequence[Endpoint]) -> "Forwarding":
        return Forwarding(intent.fabric, snapshot, ReachabilityPlan(intent, endpoints, [snapshot]))

    def trace(
        self,
        node: str,
        address: str,
        source: str | None = None,
        vrf: str | None = None,
        protocol: str | None = None,
        port: int = ROCE_PORT,
        tenant: str | None = None,
        *,
        with_paths: bool = True,
    ) -> Trace:
        """Where traffic from a node to an address goes, and what share of it passes each node and link.

        Rules see the source address; by default, the node's first as an endpoint or on an interface. The VRF is by
        default the one that has the source address, or else that of the node's first endpoint. `tenant` says whose
        address is meant; by default, the node's own tenant's if that has it, and otherwise any tenant's.
        Without a protocol, it is the intended traffic, RoCE.
        """
        parsed = ip_address(address)
        number = self.plan.tree.class_of(parsed)
        vrf = self.own_vrf(node, source) if vrf is None else vrf
        headers = self.headers_of(node, parsed.version, vrf)
        header = self._meaning(headers, number)
        if protocol:
            header = header._replace(protocol=protocol, port=port, ends=Ends.EXACT)
        if tenant is not None:
            header = header._replace(tenant=tenant)
        if source:
            header = header._replace(sources=self.plan.selectors_across(source)[0])
        return follow(self.flow(number, header), self.origin(node, vrf), str(parsed), with_paths=with_paths)

    def flows(
        self, node: str, prefix: str, flow: Callable[[int, Header], Flow] | None = None, vrf: str = ""
    ) -> Iterator[tuple[str, Flow]]:
        """The flows from a node to a prefix: one for each address class in it, and each kind of source address.

        A caller with many sources gives a cached `flow`, so that they share the work.
        """
        network = ip_network(prefix, strict=False)
        headers = self.headers_of(node, network.version, vrf)
        for address in self.plan.tree.addresses_across(network):
            number = self.plan.tree.class_of(address)
            tenant = self._meaning(headers, number).tenant
            for sources in dict.fromkeys(each.sources for each in headers if tenant in (each.tenant, None)):
                yield str(address), (flow or self.flow)(number, Header(sources, tenant))

    @cached_property
    def services(self) -> list[Service]:
        """The classes of services that the lab's firewall rules tell apart, with that of RoCE first."""
        return services(each.kernel for each in self.firewalls.values())

    def every_service(self, header: Header, protocol: str | None = None) -> list[Header]:
        """A header for each class of services, or of one protocol's. Traffic is kept out only if all of them are."""
        if not self.firewalls:
            return [header]
        chosen = (each.example(protocol) for each in self.services)
        return [header._replace(protocol=name, port=port, ends=Ends.EXACT) for name, port in filter(None, chosen)]

    def flow(self, number: int, header: Header) -> Flow:
        return Flow(lambda hop: self.decide(hop, number, header))

    def origin(self, node: str, vrf: str = "") -> Hop:
        """Where a node's own traffic starts."""
        return self._hop(node, 4, "lo", vrf)

    def headers_of(self, node: str, family: int, vrf: str = "") -> list[Header]:
        """The headers of what a node sends in a VRF: as an endpoint, or else from the addresses on its interfaces."""
        found = [source.header for source in self.plan.sources_at(node, family) if source.vrf == vrf]
        if not found:
            interfaces = self.interfaces.get(node, {})
            inside = (each for each in interfaces.values() if vrf_of(interfaces, each.name) == vrf)
            held = (text for text in interface_prefixes(inside) if "/" not in text)
            usable = (each for each in map(parse_address, held) if each.version == family and not each.is_loopback)
            found = [Header(self.plan.selectors_across(str(address))[0], vrf) for address in usable]
        return list(dict.fromkeys(found)) or [Header(tenant=vrf)]

    def decide(self, hop: Hop, number: int, header: Header) -> Decision:
        """The forwarding decision at one hop for one class of destination addresses, whose number is given."""
        if refusal := self._refusal(hop, self.plan.tree.families[number]):
            return refusal
        if hop.node in self.filtering and (refusal := self._rp_filter(hop, number, header.sources)):
            return refusal
        return self._route(hop, number, header, ())

    def signatures(self, hop: Hop, family: int, classes: Indexes) -> Indexes:
        """A number for each address class. The hop treats classes with equal numbers alike, unless it owns them."""
        fib = self.fibs.get(hop.node)
        signatures = fib.signatures(family, classes, hop.vrf) if fib else classes * 0
        own = [self.firewalls[hop.node]] if hop.node in self.firewalls else []
        for firewall in (*own, *self._frame_filters.values()):
            signatures = combined(signatures, firewall.signatures(family, classes))
        return signatures

    def tunnelled(self, hop: Hop, family: int, classes: Indexes) -> list[Decision | None] | None:
        """The decisions of a VRF for the classes that it sends into layer 3 VNIs, unless it owns them.

        They are shared between hops, so their branches name neither ports nor tunnels.
        """
        node, incoming, vrf = hop
        if not vrf or self._refusal(hop, family) or self._frame_filters:
            return None
        if node in self.firewalls and self.firewalls[node].has_rules_on("output" if incoming == "lo" else "forward"):
            return None
        ingress, arrives = self._ingress[node], incoming not in ("", "lo")
        if arrives and (ingress.filters_sources(family, incoming) or not ingress.forwards(family, incoming)):
            return None
        if ingress.unmodelled_transit[family] or (found := self.fibs[node].groups_for(family, classes, vrf)) is None:
            return None
        groups, places = found
        decisions = self._routed_vnis.decisions(node, groups, family)
        return [decisions[place] for place in places.tolist()]

    @cached_property
    def _routed_vnis(self) -> RoutedVnis:
        return RoutedVnis(self.devices, self.layer2, self.underlay, self._receiver)

    def simplified(self, hop: Hop, number: int, header: Header) -> Hashable:
        """Simplifies a hop so that proofs for different sources can share work.

        Returns a decision if the hop refuses the whole address family, or else a key that is the same wherever the
        decisions are. Returns None if there is none.
        """
        ingress = self._ingress.get(hop.node)
        if ingress is None or ingress.has_source_rules or self._frame_filters:
            return None
        family = self.plan.tree.families[number]
        if refusal := self._refusal(hop, family) or self._rp_filter(hop, number, header.sources):
            return refusal
        if hop.node in self.firewalls:
            return hop, self.firewalls[hop.node].source_class(header.sources, family)
        if hop.incoming in ("", "lo") or not ingress.forwards(family, hop.incoming):
            return hop
        return Hop(hop.node, "", hop.vrf)

    def describe_route(self, node: str, number: int, header: Header, vrf: str = "") -> str:
        """Names the route that a node uses, such as `leaf1's static route for 10.2.0.0/24`."""
        route = self.fibs[node].look_up(number, "", header.sources, vrf)
        if not isinstance(route, FibEntry):
            return f"{node}'s policy rules"
        inside = f" in VRF {vrf}" if vrf else ""
        return f"{node}'s {route.group.protocol} route for {self.plan.tree.networks[route.prefix]}{inside}"

    def forget_neighbors(self, node: str) -> None:
        """Drops a node's resolved next hops, after a change to its links."""
        self._decisions[node].clear()
        self._cabled[node].clear()
        self.neighbors.forget(node)

    def forget_tunnels(self) -> None:
        self.underlay.forget()
        self._outer_flows.clear()
        self.layer2.vteps.forget_addresses()

    def set_conditions(self, conditions: Conditions) -> None:
        self.conditions = conditions
        self.layer2 = self.neighbors.layer2 = self._layer2_under(conditions)

    def _layer2_under(self, conditions: Conditions) -> Layer2:
        unmodelled = {name: ingress.unmodelled_bridging for name, ingress in self._ingress.items()}
        return Layer2(self.fabric, conditions, self.devices, unmodelled, self.underlay)

    def own_vrf(self, node: str, source: str | None = None) -> str:
        interfaces = self.interfaces.get(node, {})
        sending = [each.vrf for family in (4, 6) for each in self.plan.sources_at(node, family)]
        holding = [
            vrf_of(interfaces, each.name)
            for each in (interfaces.values() if source else ())
            if any(text.partition("/")[0] == source for text in each.addresses)
        ]
        return min(holding or sending, default="")

    def _meaning(self, headers: list[Header], number: int) -> Header:
        """The header whose tenant has an address. If none has, the address may be another tenant's."""
        own = (header for header in headers if self.plan.claim(number, header.tenant))
        return next(own, None) or headers[0]._replace(tenant=None)

    def _outer_flow(self, node: str, vrf: str, local: str, remote: str, port: int) -> tuple[Flow, Hop]:
        address = parse_address(remote)
        sources = self.plan.selectors_across(local)[0] if local else self.headers_of(node, address.version)[0].sources
        key = self.plan.tree.class_of(address), Header(sources, "", "udp", port, outer=True)
        if key not in self._outer_flows:
            self._outer_flows[key] = self.flow(*key)
        return self._outer_flows[key], self.origin(node, vrf)

    def _route(self, hop: Hop, number: int, header: Header, passed: tuple[str, ...]) -> Decision:
        """`passed` are the VRFs whose routes have handed the packet to this one."""
        (node, incoming, vrf), family = hop, self.plan.tree.families[number]
        claim = None if header.outer else self.plan.claim(number, header.tenant)
        owners = [owner for owner in claim.owners if owner.node == node] if claim else []
        if owners and any(owner.announced_to is not None and owner.vrf == vrf for owner in owners):
            return self._arriving(hop, number, header, DELIVER)
        route = self.fibs[node].look_up(number, incoming, header.sources, vrf)
        if isinstance(route, Rule):
            return self._arriving(hop, number, header, _end_by_rule(node, route, vrf))
        if route and route.group.type in LOCAL_TYPES:
            local = self._deliver_locally(node, route.group, number, claim, header)
            if node not in self.firewalls:
                return local
            return _after(self.firewalls[node].losses("input", number, header, incoming, ""), local)
        owned = {owner.vrf for owner in owners}
        if route and claim and vrf in owned and route.prefix == claim.prefix and _stays(route.group, vrf):
            return self._arriving(hop, number, header, DELIVER)
        if incoming not in ("", "lo") and not self._ingress[node].forwards(family, incoming):
            off = end(Reason.FORWARDING_OFF, node, f"{node} does not forward IPv{family}")
            return self._arriving(hop, number, header, off)
        if route is None:
            return self._arriving(hop, number, header, end(Reason.NO_ROUTE, node, "", vrf))
        unmodelled = self._ingress[node].unmodelled_transit[family]
        if unmodelled and incoming != "lo" and route.group.type not in DISCARD_TYPES:
            return end(Reason.UNKNOWN, node, f"{node} has {', '.join(unmodelled)}")
        return self._follow_route(hop, route, number, header, owned, passed)

    def _arriving(self, hop: Hop, number: int, header: Header, decision: Decision) -> Decision:
        """A decision that ends at the route look-up, after the firewall rules that come before it, such as DNAT."""
        if hop.node not in self.firewalls or hop.incoming == "lo":
            return decision
        return _after(self.firewalls[hop.node].losses("arrival", number, header, hop.incoming, ""), decision)

    def _refusal(self, hop: Hop, family: int) -> Decision | None:
        """The decision that ends a packet before its destination is looked up, if there is one."""
        node, incoming, vrf = hop
        if node in self.conditions.powered_off:
            return end(Reason.POWERED_OFF, node, f"{node} is powered off")
        ingress = self._ingress.get(node)
        if ingress is None:
            return end(Reason.UNKNOWN, node, f"{node} could not be observed")
        if unmodelled := ingress.unmodelled[family]:
            return end(Reason.UNKNOWN, node, f"{node} has {', '.join(unmodelled)}")
        if vrf and not ((device := self.interfaces[node].get(vrf)) and device.table and device.up):
            # Linux goes on routing some of the traffic of a VRF that is down.
            reason, state = (Reason.UNKNOWN, "down") if device else (Reason.LINK_DOWN, "missing")
            return end(reason, node, f"{node}'s VRF {vrf} is {state}", vrf)
        if incoming in ("", "lo"):
            return None
        if ingress.ignores(family, incoming):
            return end(Reason.FORWARDING_OFF, node, f"IPv6 is disabled on {node}:{incoming}")
        return None

    def _rp_filter(self, hop: Hop, number: int, sources: frozenset[str]) -> Decision | None:
        """The decision that rp_filter forces on a packet, or None if it lets the packet in."""
        (node, incoming, vrf), tree = hop, self.plan.tree
        ingress, fib = self._ingress[node], self.fibs[node]
        if incoming in ("", "lo") or not ingress.filters_sources(tree.families[number], incoming):
            return None
        if ANY_SOURCE not in sources:
            return end(Reason.UNKNOWN, node, f"{node} has rp_filter on {incoming}, and the source has no IPv4 address")
        # The reverse look-up is for a reply: from the destination, arriving on the packet's outgoing interface.
        exits: set[str] = {"lo"}
        replying: frozenset[str] = frozenset()
        if ingress.has_source_rules:
            replying = self.plan.selectors_across(str(self._address(number)))[0]
            onward = fib.look_up(number, incoming, sources, vrf)
            if isinstance(onward, FibEntry) and onward.group.type == "unicast":
                exits = {next_hop.interface for next_hop in onward.group.hops if not next_hop.dead} or exits
        source, mode = max(map(tree.number_of.__getitem__, sources)), ingress.setting("rp_filter", incoming)
        interface, drops = self.interfaces[node].get(incoming, Interface(incoming)), set()
        for name in sorted(exits):
            back = fib.look_up(source, name, replying, vrf)
            if isinstance(back, Rule) and (back.other_selectors or back.action not in DISCARD_TYPES):
                return _end_by_rule(node, back, vrf)
            drops.add(rp_filter_drop(mode, interface, back.group if isinstance(back, FibEntry) else None))
        if None not in drops:
            return end(Reason.RP_FILTER, node, f"{node} has {min(filter(None, drops))}", vrf)
        if len(drops) > 1:
            return end(Reason.UNKNOWN, node, f"{node}'s policy rules make rp_filter on {incoming} differ by next hop")
        return None

    def _deliver_locally(
        self, node: str, group: HopGroup, number: int, claim: Claim | None, header: Header
    ) -> Decision:
        """The decision for a local address. It is delivered at an owner, or on a subnet that an owner serves."""
        vrf = vrf_of(self.interfaces[node], group.hops[0].interface) if group.hops else ""
        if header.outer:
            return end(Reason.DELIVERED, node, "", vrf)
        owners = {(owner.node, owner.vrf) for owner in claim.owners} if claim else {(node, vrf)}
        if (node, vrf) in owners:
            return DELIVER
        near = owners.intersection(self.layer2.subnet_neighbors(node, self._address(number)))
        if any(self._serves(*owner, number) for owner in near):
            return DELIVER
        inside = f" in VRF {vrf}" if vrf else ""
        return end(Reason.MISDELIVERED, node, f"{node} has {self.plan.tree.networks[number]} as its own{inside}", vrf)

    def _serves(self, owner: str, vrf: str, number: int) -> bool:
        """Whether the owner has a connected route to the address, and so is its gateway."""
        route = self.fibs[owner].look_up(number, "", frozenset(), vrf)
        return isinstance(route, FibEntry) and _is_connected(route.group)

    def _follow_route(
        self, hop: Hop, route: FibEntry, number: int, header: Header, owned: set[str], passed: tuple[str, ...]
    ) -> Decision:
        node, group = hop.node, route.group
        if group.type in DISCARD_TYPES:
            discard = end(Reason.DISCARD_ROUTE, node, str(self.plan.tree.networks[route.prefix]), hop.vrf)
            return self._arriving(hop, number, header, discard)
        if group.type != "unicast" or not group.hops:
            return end(Reason.UNKNOWN, node, f"{node} has a {group.type} route that names no usable next hop")
        # A group lives as long as its table, so its identity is a safe key, and far cheaper than its hash.
        key = id(group), (family := self.plan.tree.families[number])
        path: Path = "leak" if passed else "output" if hop.incoming == "lo" else "forward"
        if (firewall := self.firewalls.get(node)) and firewall.passes(path, number, header, hop.incoming, group):
            firewall = None
        if firewall or (decision := self._decisions[node].get(key)) is None:
            next_hops = [next_hop for next_hop in group.hops if not next_hop.dead]
            total = sum(next_hop.weight for next_hop in next_hops)
            branches: list[Branch] = []
            cabled = self._cabled[node]
            for next_hop in next_hops:
                share = next_hop.weight / total
                if firewall:
                    losses = firewall.losses(path, number, header, hop.incoming, next_hop.interface)
                    share = _lose(losses, Branch(share, DELIVERED), branches)
                if share > 0 and (known := cabled.get((next_hop.interface, next_hop.gateway, family))):
                    branches.append(Branch(share, *known))
                elif share > 0:
                    self._send(hop, next_hop, share, number, header, owned, passed, branches)
            decision = Decision(branches, group.mtu)
            if not (firewall or self._frame_filters or _is_connected(group) or self._changes_vrf(node, group)):
                self._decisions[node][key] = decision
        return decision

    def _changes_vrf(self, node: str, group: HopGroup) -> bool:
        vrfs = self.fibs[node].vrfs
        return bool(vrfs) and any(each.interface in vrfs for each in group.hops)

    def _send(
        self,
        hop: Hop,
        next_hop: NextHop,
        share: float,
        number: int,
        header: Header,
        owned: set[str],
        passed: tuple[str, ...],
        branches: list[Branch],
    ) -> None:
        """Adds the branches of one next hop. `owned` are the node's VRFs that own the address."""
        node, name = hop.node, next_hop.interface
        if name in self.fibs[node].vrfs:
            branches += (
                each._replace(share=each.share * share) for each in self._leak(hop, name, number, header, passed)
            )
            return
        legs = self.neighbors.resolve(node, next_hop, next_hop.gateway or str(self._address(number)))
        if isinstance(legs, Disposition):
            # The owner's subnet represents a rack, so an address that no lab node has belongs to a server.
            in_rack = not next_hop.gateway and vrf_of(self.interfaces[node], name) in owned
            is_served = in_rack and legs.reason is not Reason.UNKNOWN and self.layer2.is_up(node, name)
            branches.append(Branch(share, DELIVERED if is_served else legs))
            return
        family = self.plan.tree.families[number]
        if len(legs) == 1 and not legs[0].passage and isinstance(legs[0].end, Port) and next_hop.gateway:
            known = self._cabled[node][name, next_hop.gateway, family] = (
                self._receiver(legs[0].end, family),
                legs[0].ports,
            )
            branches.append(Branch(share, *known))
            return
        for leg in legs:
            if part := self._unfiltered(leg, share * leg.share, number, header, branches):
                target = leg.end if isinstance(leg.end, Disposition) else self._receiver(leg.end, family)
                branches.append(Branch(part, target, leg.ports, leg.passage))

    def _leak(self, hop: Hop, vrf: str, number: int, header: Header, passed: tuple[str, ...]) -> tuple[Branch, ...]:
        """A route through a VRF's own device looks the packet up again there, as if the node had sent it."""
        node, passed = hop.node, (*passed, hop.vrf)
        if vrf in passed:
            return (Branch(1.0, Disposition(Reason.LOOPED, node, cycle=(node,), vrf=vrf)),)
        inner = Hop(node, "lo", vrf)
        return (
            self._refusal(inner, self.plan.tree.families[number]) or self._route(inner, number, header, passed)
        ).branches

    def _unfiltered(self, leg: Leg, share: float, number: int, header: Header, branches: list[Branch]) -> float:
        """The share that the bridges on a leg let through. The branches for the rest are added."""
        for each in leg.passage.bridges if leg.passage and self._frame_filters else ():
            if firewall := self._frame_filters.get(each.node):
                losses = firewall.bridged(number, header, each.bridge, each.incoming, each.outgoing)
                share = _lose(losses, Branch(share, DELIVERED, leg.ports, leg.passage), branches)
        return share

    def _receiver(self, receiver: Port, family: int) -> Hop:
        node, name = receiver.node, receiver.interface
        vrf = vrf_of(self.interfaces[node], name) if self.fibs[node].vrfs else ""
        return self._hop(node, family, name, vrf)

    def _hop(self, node: str, family: int, incoming: str, vrf: str) -> Hop:
        ingress = self._ingress.get(node)
        name = ingress.significant_interface(family, incoming) if ingress else ""
        if node in self.firewalls:
            name = incoming if name else self.firewalls[node].significant_interface(family, incoming)
        return _shared_hop(node, name, vrf)

    def _address(self, number: int) -> Address:
        return self.plan.tree.address_in(number) or self.plan.tree.networks[number].network_address


def _lose(losses: Dispositions, branch: Branch, branches: list[Branch]) -> float:
    """Adds a branch for each part of a branch's traffic that a firewall stops, and returns the share that is left."""
    if branch.share > 0:
        branches += (branch._replace(share=branch.share * part, target=stop) for stop, part in losses.items())
    return branch.share * max(0.0, round(1 - sum(losses.values()), 12))


def _after(losses: Dispositions, decision: Decision) -> Decision:
    if not losses:
        return decision
    branches: list[Branch] = []
    left = _lose(losses, Branch(1.0, DELIVERED), branches)
    return Decision([*branches, *(each._replace(share=each.share * left) for each in decision.branches if left)])


def _stays(group: HopGroup, vrf: str) -> bool:
    """Whether an owner's route for its own prefix counts as delivery: it discards, or points at the VRF's loopback."""
    return group.type in DISCARD_TYPES or [next_hop.interface for next_hop in group.hops] == [vrf or "lo"]


def _is_connected(group: HopGroup) -> bool:
    return group.type == "unicast" and any(not next_hop.gateway for next_hop in group.hops)


def _end_by_rule(node: str, rule: Rule, vrf: str) -> Decision:
    name = f"{node}'s IPv{rule.family} policy rule {rule.priority}"
    if rule.other_selectors:
        return end(Reason.UNKNOWN, node, f"{name} selects on {', '.join(rule.other_selectors)}", vrf)
    if rule.action in DISCARD_TYPES:
        return end(Reason.DISCARD_RULE, node, f"{name} is `{rule.action}`", vrf)
    return end(Reason.UNKNOWN, node, f"{name} is `{rule.action}`", vrf)
