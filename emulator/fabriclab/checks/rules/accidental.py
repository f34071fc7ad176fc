"""Losses that prove no isolation, because a gap in the lab causes them and no policy does."""

from functools import cached_property
from ipaddress import ip_address, ip_network

from ...analysis.forwarding.fib import FibEntry
from ...analysis.forwarding.flow import Disposition, Reason
from ...analysis.forwarding.prefixes import parse_address
from ...analysis.intent.addresses import is_management, kernel_addresses, parse_addresses
from ...model.fabric import NodeKind, Port
from ...model.kernel import MANAGEMENT_INTERFACE
from ..causes.tunnels import Tunnels
from ..context import StepContext
from .evpn import why_no_evpn
from .scope import Scope


class AccidentalLosses:
    """Finds traffic that is lost to a gap in the lab, such as a missing host, and not stopped by routing policy."""

    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._scope = Scope(context)
        self._down = self._scope.down

    def explain(self, disposition: Disposition, address: str) -> str | None:
        node, conditions = disposition.node, self._context.snapshot.conditions
        if disposition.tunnel and disposition.reason not in (Reason.FILTERED, Reason.INJECTED_DROP):
            return f"routing puts the traffic for {address} in a tunnel, and only the underlay loses it, at {node}"
        if disposition.vrf and disposition.reason in (Reason.NO_ROUTE, Reason.DISCARD_ROUTE):
            return self._in_vrf(disposition, address)
        if disposition.reason in (Reason.NO_ROUTE, Reason.LEFT_LAB) and (
            router := self._unused_gateway(disposition, address)
        ):
            return f"{node} has no route through {router}, so its traffic for {address} never comes to a router"
        match disposition.reason:
            case Reason.NO_NEIGHBOR if not self._is_on_another_segment(node, address):
                unanswered = "neighbour discovery" if ":" in address else "ARP"
                return f"{node} routes the traffic for {address} on, and only unanswered {unanswered} stops it"
            case Reason.LEFT_LAB if not self._leaves_by_management(node, address):
                return f"nothing stops the traffic: {disposition.detail}"
            case Reason.LINK_DOWN if not (conditions.down or conditions.powered_off):
                return f"routing takes the traffic to {node}, where it is lost only because {disposition.detail}"
            case Reason.NO_ROUTE | Reason.DISCARD_ROUTE if not self._is_discarded_by_hand(disposition, address):
                obstacle = self._down.before_address(node, address)
                return obstacle and f"{obstacle}, so {node} could learn no route to {address}"
        return None

    def _is_on_another_segment(self, asker: str, address: str) -> bool:
        """Whether two hosts of one subnet each have working neighbours, and bridging keeps them from each other."""
        context, ip = self._context, parse_address(address)
        fabric, layer2 = context.intent.fabric, context.forwarding.layer2
        if fabric.nodes[asker].kind is not NodeKind.HOST:
            return False
        in_subnet = {
            Port(name, interface): own.ip
            for name, state in context.snapshot.nodes.items()
            for interface, own in kernel_addresses(name, state, fabric)
            if ip in own.network
        }
        askers = [port for port in in_subnet if port.node == asker]
        holders = [port for port, own in in_subnet.items() if own == ip]
        reached = {
            port: {Port(each.node, each.interface) for each in layer2.segment(port.node, port.interface).neighbors}
            for port in (*askers, *holders)
        }
        are_live = all(not own.isdisjoint(in_subnet) for own in reached.values())
        return bool(askers and holders) and are_live and all(reached[each].isdisjoint(holders) for each in askers)

    def _in_vrf(self, disposition: Disposition, address: str) -> str | None:
        node, vrf = disposition.node, disposition.vrf
        is_by_hand, obstacle = disposition.detail.rpartition("/")[2] not in ("", "0"), None
        if not is_by_hand and self._has_idle_sessions:
            obstacle = self._scope.in_vrf(node, vrf).down.before_address(node, address)
        if not is_by_hand and self._context.shared(Tunnels).l3vni(node, vrf):
            obstacle = obstacle or why_no_evpn(self._scope, node)
        return obstacle and f"{obstacle}, so VRF {vrf} on {node} could learn no route to {address}"

    @cached_property
    def _has_idle_sessions(self) -> bool:
        """A view of each VRF takes time, and is needed only to find the way past such a session."""
        routers = (state.router for state in self._context.snapshot.nodes.values() if state.router)
        neighbors = (each for router in routers for bgp in router.bgp_instances.values() for each in bgp.neighbors)
        return any(not each.established or not set(each.families) <= set(each.negotiated) for each in neighbors)

    def _unused_gateway(self, disposition: Disposition, address: str) -> str | None:
        """A router on the subnet of a host that has no gateway at all in the address's family."""
        host, fabric, forwarding = disposition.node, self._context.intent.fabric, self._context.forwarding
        if fabric.nodes[host].kind is not NodeKind.HOST:
            return None
        state, version = self._context.snapshot.nodes[host], ip_address(address).version
        hops = (
            hop
            for table in state.kernel.tables.values()
            for prefix, group in table.routes()
            if (":" in prefix) == (version == 6)
            for hop in group.hops
        )
        if any(hop.gateway and not is_management(Port(host, hop.interface), fabric) for hop in hops):
            return None
        routers = (
            each.node
            for interface, own in kernel_addresses(host, state, fabric)
            if own.version == version
            for each in forwarding.layer2.segment(host, interface).neighbors
            if fabric.nodes[each.node].kind is NodeKind.ROUTER
            for held in parse_addresses(forwarding.interfaces[each.node][each.interface].addresses)
            if held.ip in own.network
        )
        return next(routers, None)

    def _is_discarded_by_hand(self, disposition: Disposition, address: str) -> bool:
        """Whether a discard route drops the traffic, and would still do so if the route were learned."""
        origin = self._down.originated_for(address)
        is_discard = disposition.reason is Reason.DISCARD_ROUTE
        return is_discard and origin is not None and ip_network(disposition.detail).prefixlen >= origin.prefixlen

    def _leaves_by_management(self, node: str, address: str) -> bool:
        """Whether the traffic takes the container's management route, which counts as having no route."""
        forwarding = self._context.forwarding
        route = forwarding.fibs[node].look_up(forwarding.plan.tree.class_of(ip_address(address)), "", frozenset())
        return isinstance(route, FibEntry) and all(hop.interface == MANAGEMENT_INTERFACE for hop in route.group.hops)
