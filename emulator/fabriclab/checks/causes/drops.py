"""Why traffic is dropped at a node."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from ...analysis.explain.control_plane import length_of, version_of
from ...analysis.explain.scopes import Instance
from ...analysis.forwarding.fib import DISCARD_TYPES
from ...analysis.forwarding.flow import Disposition, Flow, Hop, Reason, arrivals
from ...analysis.forwarding.plan import TrafficSource
from ...analysis.forwarding.reachability import Undelivered
from ...analysis.frr.routers import bgp_of, evpn_of
from ...common.text import listed
from ...model.kernel import LOCAL_TABLE, MAIN_TABLE, RouteTable
from ..context import Cause, StepContext, explaining
from .explained import route_causes
from .firewalls import by_rule
from .lines import exec_lines
from .missing_routes import failed_exec, first_loss
from .outside_bgp import with_lines
from .overlay import Overlay
from .segments import Segments
from .tenants import Tenants
from .tunnels import lost_router_mac

STALE_AGGREGATE = "stale-aggregate"

_ADVICE = {
    Reason.DISCARD_RULE: "remove the rule, or narrow it",
    Reason.FORWARDING_OFF: "turn forwarding on: `ip forwarding` and `ipv6 forwarding` in frr.conf, or the sysctls",
    Reason.RP_FILTER: "route the source back through that interface, or set rp_filter to 0 there and for `all`",
    Reason.LINK_DOWN: "let a routing protocol withdraw the route, or turn graceful restart off",
    Reason.NO_NEIGHBOR: "check the addresses and ARP settings at both ends, and the cabling",
    Reason.INJECTED_DROP: "drain the link, or let BFD take it down",
    Reason.VLAN_DROP: "compare the VLANs at both ends, with `bridge vlan show`",
    Reason.TUNNEL_DROP: "compare the tunnel's two ends, with `ip -d link show type vxlan` and `show evpn vni`",
    Reason.MISDELIVERED: "give the address to one node only",
}
_NO_ROUTE = Cause(
    "no-route", "there is no route to it there", "look further with `fabriclab why RUN NODE ADDRESS` on that node"
)
_FOR_LACK_OF_A_ROUTE = (Reason.NO_ROUTE, Reason.DISCARD_ROUTE, Reason.LEFT_LAB)
_BETWEEN_HOPS = (Reason.NO_NEIGHBOR, Reason.LINK_DOWN, Reason.VLAN_DROP, Reason.TUNNEL_DROP)
# After so many, traffic that is lost in the same way shares one answer.
_SEGMENTS_EXPLAINED = 500


class Drop(NamedTuple):
    """Some traffic, and one of the ways in which it is lost."""

    flow: Flow
    origin: Hop
    address: str
    tenant: str | None
    end: Disposition

    def is_beyond_plain_routing(self, context: StepContext) -> bool:
        if self.end.reason in _BETWEEN_HOPS:
            return context.shared(Segments).has_devices
        start = Instance(self.end.node, self.end.vrf)
        return bool(self.end.tunnel) or not context.shared(Tenants).is_plain(start, self.tenant)


def drop_cause(context: StepContext, drop: Drop) -> Cause | None:
    """The cause that a finding gives, for any traffic. None if it would only restate where that ends."""
    causes, number = context.shared(DropCauses), context.forwarding.plan.tree.class_of(ip_address(drop.address))
    cause = causes.between_hops(drop) or causes.of_class(drop.end, number, drop.tenant)
    return None if cause == _NO_ROUTE or (cause.cause == drop.end.detail and not cause.locations) else cause


class DropCauses:
    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._known: dict[tuple[Disposition, int, str | None], Cause] = {}
        self._on_segments: dict[tuple[Disposition, int, str | None], Cause | None] = {}

    def of(self, undelivered: Undelivered, source: TrafficSource, disposition: Disposition) -> Cause:
        key = disposition, undelivered.classes[0], _tenant_of(undelivered)
        if disposition.reason in _BETWEEN_HOPS and self._context.shared(Segments).has_devices:
            if len(self._on_segments) >= _SEGMENTS_EXPLAINED and key not in self._on_segments:
                key = disposition, -1, None
            if key not in self._on_segments:
                forwarding, number = self._context.forwarding, undelivered.classes[0]
                flow, origin = forwarding.flow(number, source.header), forwarding.origin(source.node, source.vrf)
                address = forwarding.plan.tree.address_in(number) or forwarding.plan.tree.networks[number][0]
                self._on_segments[key] = self.between_hops(Drop(flow, origin, str(address), key[2], disposition))
            if cause := self._on_segments[key]:
                return cause
        return self.of_class(disposition, undelivered.classes[0], _tenant_of(undelivered))

    def between_hops(self, drop: Drop) -> Cause | None:
        """A flood ends in many places, so the cause is looked for from the last node that routed the packet."""
        context, end = self._context, drop.end
        if end.reason not in _BETWEEN_HOPS or not (segments := context.shared(Segments)).has_devices:
            return None
        with explaining(context):
            if end.tunnel:
                cause = segments.why_lost(end.node, end.vrf, end.tunnel) if end.node in context.snapshot.nodes else None
                return cause and self._in_tunnel(cause, end)
            if end.reason is Reason.TUNNEL_DROP and (cause := lost_router_mac(context, end.node)):
                return cause
            hops = (hop for hop in arrivals(drop.flow, drop.origin) if end in drop.flow.decision(hop).ends)
            causes = (segments.why_lost(hop.node, hop.vrf, drop.address) for hop in hops)
            return _foreign_router_mac(context, end) or next(filter(None, causes), None)
        return None

    def _in_tunnel(self, cause: Cause, disposition: Disposition) -> Cause:
        self._context.shared(Overlay).vteps[cause][disposition.tunnel] = None
        return cause

    def split(self, undelivered: Undelivered, dispositions: Iterable[Disposition]) -> list[Undelivered]:
        """The traffic in parts with equal causes. Prefixes that are dropped alike may be lost by different lines."""
        if len(undelivered.classes) == 1:
            return [undelivered]
        routed = [each for each in dict.fromkeys(dispositions) if each.reason in _FOR_LACK_OF_A_ROUTE]
        first, tenant = dict[int | None, int](), _tenant_of(undelivered)
        parts: dict[tuple[Cause, ...], list[int]] = {}
        for number in undelivered.classes if routed else ():
            # Once the step's work is used up no cause is looked for, so the rest share one answer.
            exhausted = route_causes(self._context).explainer.losses.is_exhausted
            example = first.setdefault(None if exhausted else self._owned(number, tenant), number)
            parts.setdefault(tuple(self.of_class(each, example, tenant) for each in routed), []).append(number)
        if len(parts) < 2:
            return [undelivered]
        return [replace(undelivered, classes=tuple(numbers)) for numbers in parts.values()]

    def of_class(self, disposition: Disposition, number: int, tenant: str | None) -> Cause:
        if disposition.tunnel:
            outer = self._context.forwarding.plan.tree.class_of(ip_address(disposition.tunnel))
            return self._in_tunnel(self.of_class(disposition._replace(tunnel=""), outer, disposition.vrf), disposition)
        key = disposition, number, tenant
        if key not in self._known:
            self._known[key] = Cause(disposition.reason.value, disposition.detail or _NO_ROUTE.cause)
            with explaining(self._context):
                self._known[key] = with_lines(self._context, self._find(*key), disposition, number)
        return self._known[key]

    def _owned(self, number: int, tenant: str | None) -> int:
        """The class of the endpoint's prefix that holds this one."""
        claim = self._context.forwarding.plan.claim(number, tenant)
        return claim.prefix if claim else number

    def aggregate_over(self, node: str, prefix: str) -> str | None:
        """The longest aggregate of a node that holds a prefix."""
        bgp = bgp_of(self._context.snapshot, node)
        declared = {each.prefix for each in self._context.intent.aggregates if each.node == node}
        network = ip_network(prefix)
        for outer in (str(network.supernet(new_prefix=length)) for length in reversed(range(network.prefixlen))):
            if outer in declared or (bgp and any(path.aggregate for path in bgp.paths.get(outer, ()))):
                return outer
        return None

    def _find(self, disposition: Disposition, number: int, tenant: str | None) -> Cause:
        node, plan, tenants = disposition.node, self._context.forwarding.plan, self._context.shared(Tenants)
        claim, start = plan.claim(number, tenant), Instance(node, disposition.vrf)
        owned = plan.tree.networks[self._owned(number, tenant)]
        explain = partial(tenants.explain, start, str(owned), tenant=tenant)
        if disposition.reason is Reason.NO_NEIGHBOR and claim:
            owners = (owner.node for owner in claim.owners if owner.node in self._context.snapshot.nodes)
            if cause := next(filter(None, (failed_exec(self._context, owner) for owner in owners)), None):
                return cause
        if disposition.reason is Reason.FILTERED:
            return by_rule(self._context, disposition)
        if disposition.reason in _ADVICE:
            return Cause(disposition.reason.value, disposition.detail, _ADVICE[disposition.reason], (node,))
        if disposition.reason is Reason.LEFT_LAB:
            return explain() or Cause("left-lab", disposition.detail, None, (node,))
        if disposition.reason is Reason.NO_ROUTE:
            return explain() or _NO_ROUTE
        if not start.vrf and (ruled := _by_policy_rule(self._context, node, disposition.detail)):
            return ruled
        text = f"{node} has a discard route for {disposition.detail}" + (f" in VRF {start.vrf}" if start.vrf else "")
        discard = Cause("discard-route", text, "remove it", (node,))
        if ip_network(disposition.detail).prefixlen > owned.prefixlen:
            return discard
        longer = length_of(disposition.detail) + 1
        if not start.vrf and self.aggregate_over(node, str(owned)):
            return self._behind_aggregate(node, str(owned), longer)
        if disposition.detail == str(owned):
            static = _outranking(tenants.context_in(start), node, str(owned))
            return tenants.in_words(start, static) if static else discard
        if start.vrf and longer == 1:  # Without that route, the tenant's traffic would go on to the main table.
            text = f"{node} has no route to it in VRF {start.vrf}, except the discard route for {disposition.detail}"
            discard = Cause(
                "discard-route", text, "find out why the VRF lacks the route, with `fabriclab why`", (node,)
            )
        return explain(longer) or discard

    def _behind_aggregate(self, node: str, prefix: str, shortest: int) -> Cause:
        """The aggregate is to blame if a fault took the route. If a config did, no way of aggregating would help."""
        context = self._context
        exhausted = route_causes(context).explainer.losses.is_exhausted
        loss = None if exhausted else first_loss(context, node, prefix, min(shortest, length_of(prefix)))
        declared = any(each.node == node for each in context.intent.aggregates)
        if loss and loss.hop.known and (loss.hop.code == "not-originated" or not (declared or loss.on_detour)):
            return route_causes(context).cause(loss.hop)
        plane = route_causes(context).explainer.plane
        lines = plane.config(node).bgp.find("aggregate-address", self.aggregate_over(node, prefix) or "")
        located = () if declared else plane.lines(node, *lines)
        return Cause(STALE_AGGREGATE, "", self._aggregate_advice(node), (node,), located)

    def _aggregate_advice(self, node: str) -> str:
        if any(each.node == node and each.condition == "any" for each in self._context.intent.aggregates):
            return "policy.aggregation.mode: conditional"
        return f"advertise the aggregate only while {node} has all of its parts, or give {node} a backup path"


def _tenant_of(undelivered: Undelivered) -> str | None:
    return undelivered.owners[0].tenant if undelivered.owners else None


def _foreign_router_mac(context: StepContext, end: Disposition) -> Cause | None:
    """An L3VNI keeps one MAC for each far VTEP, so a route from another VRF there can overwrite the right one."""
    if end.reason is not Reason.NO_NEIGHBOR or not (evpn := evpn_of(context.snapshot, end.node)):
        return None
    overlay, mac = context.shared(Overlay), end.detail.rpartition(" ")[2]
    own = next((each for each in evpn.vnis.values() if f" {end.node}:{each.svi} " in end.detail), None)
    if not own or own.layer != 3:
        return None
    for node in context.snapshot.nodes:
        right = overlay.tables.l3vni(node, own.vrf)
        other = next((each for each in overlay.tables.vnis(node) if each.router_mac == mac), None)
        if right and other and right.router_mac != mac and other.number != own.number == right.number:
            text = (
                f"{end.node} sends VNI {own.number} to {mac}, which is the router MAC of VRF {other.vrf} on {node}; "
                f"FRR takes it from routes that VRF {own.vrf} imports from there"
            )
            advice = f"remove the import, or give all L3VNIs of {node} one router MAC; then clear the EVPN sessions"
            return Cause(end.reason.value, text, advice, (end.node, node))
    return None


def _by_policy_rule(context: StepContext, node: str, prefix: str) -> Cause | None:
    """A discard route that is not in the main table. The traffic met it whatever routes BGP has."""
    kernel = context.snapshot.nodes[node].kernel
    looked_up = {rule.table for rule in kernel.rules} - {MAIN_TABLE, LOCAL_TABLE}
    ruled = [number for number in kernel.tables if number in looked_up]
    if not ruled:
        return None
    discarding = {
        number
        for number in (*ruled, MAIN_TABLE)
        for each, group in kernel.tables.get(number, RouteTable()).routes()
        if each == prefix and group.type in DISCARD_TYPES
    }
    if not discarding or MAIN_TABLE in discarding:
        return None
    tables = [str(number) for number in sorted(discarding)]
    cause = f"a policy rule on {node} looks it up in table {listed(tables)}, which has a discard route for {prefix}"
    lines = (line for table in tables for line in exec_lines(context.snapshot, node, "rule", table))
    return Cause("discard-route", cause, "narrow the rule, or add a route to that table", (node,), tuple(lines))


def _outranking(context: StepContext, node: str, prefix: str) -> Cause | None:
    """A discard route for the very prefix, with its line if it is a static one."""
    plane = route_causes(context).explainer.plane
    for line in plane.config(node).find("ip" if version_of(prefix) == 4 else "ipv6", "route", prefix):
        if {"blackhole", "reject", "null0"} & {word.lower() for word in line.words}:
            cause = f"{node} has a discard route for {prefix}, from {plane.cite(node, line)}"
            return Cause("discard-route", cause, "remove it", (node,), plane.lines(node, line))
    return None
