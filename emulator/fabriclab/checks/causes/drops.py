"""Why traffic is dropped at a node."""

from collections.abc import Iterable
from dataclasses import replace
from ipaddress import ip_network

from ...analysis.explain.control_plane import length_of, version_of
from ...analysis.forwarding.fib import DISCARD_TYPES
from ...analysis.forwarding.flow import Disposition, Reason
from ...analysis.forwarding.reachability import Undelivered
from ...analysis.frr.routers import bgp_of
from ...common.text import listed
from ...model.kernel import LOCAL_TABLE, MAIN_TABLE, RouteTable
from ..context import Cause, StepContext, explaining
from .explained import route_causes
from .lines import exec_lines
from .missing_routes import explain, failed_exec, first_loss
from .outside_bgp import with_lines

STALE_AGGREGATE = "stale-aggregate"

_ADVICE = {
    Reason.DISCARD_RULE: "remove the rule, or narrow it",
    Reason.FORWARDING_OFF: "turn forwarding on: `ip forwarding` and `ipv6 forwarding` in frr.conf, or the sysctls",
    Reason.RP_FILTER: "route the source back through that interface, or set rp_filter to 0 there and for `all`",
    Reason.LINK_DOWN: "let a routing protocol withdraw the route, or turn graceful restart off",
    Reason.NO_NEIGHBOR: "check the addresses and ARP settings at both ends, and the cabling",
    Reason.INJECTED_DROP: "drain the link, or let BFD take it down",
    Reason.MISDELIVERED: "give the address to one node only",
}
_NO_ROUTE = Cause(
    "no-route", "there is no route to it there", "look further with `fabriclab why RUN NODE ADDRESS` on that node"
)
_FOR_LACK_OF_A_ROUTE = (Reason.NO_ROUTE, Reason.DISCARD_ROUTE, Reason.LEFT_LAB)


class DropCauses:
    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._known: dict[tuple[Disposition, int], Cause] = {}

    def of(self, undelivered: Undelivered, disposition: Disposition) -> Cause:
        return self._of_class(disposition, undelivered.classes[0])

    def split(self, undelivered: Undelivered, dispositions: Iterable[Disposition]) -> list[Undelivered]:
        """The traffic in parts with equal causes. Prefixes that are dropped alike may be lost by different lines."""
        if len(undelivered.classes) == 1:
            return [undelivered]
        routed = [each for each in dict.fromkeys(dispositions) if each.reason in _FOR_LACK_OF_A_ROUTE]
        first: dict[int | None, int] = {}
        parts: dict[tuple[Cause, ...], list[int]] = {}
        for number in undelivered.classes if routed else ():
            # Once the step's work is used up no cause is looked for, so the rest share one answer.
            exhausted = route_causes(self._context).explainer.losses.is_exhausted
            example = first.setdefault(None if exhausted else self._owned(number), number)
            parts.setdefault(tuple(self._of_class(each, example) for each in routed), []).append(number)
        if len(parts) < 2:
            return [undelivered]
        return [replace(undelivered, classes=tuple(numbers)) for numbers in parts.values()]

    def _of_class(self, disposition: Disposition, number: int) -> Cause:
        key = disposition, number
        if key not in self._known:
            self._known[key] = Cause(disposition.reason.value, disposition.detail or _NO_ROUTE.cause)
            with explaining(self._context):
                self._known[key] = with_lines(self._context, self._find(*key), *key)
        return self._known[key]

    def _owned(self, number: int) -> int:
        """The class of the endpoint's prefix that holds this one."""
        claim = self._context.forwarding.plan.claims[number]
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

    def _find(self, disposition: Disposition, number: int) -> Cause:
        node, plan = disposition.node, self._context.forwarding.plan
        claim = plan.claims[number]
        owned = plan.tree.networks[self._owned(number)]
        if disposition.reason is Reason.NO_NEIGHBOR and claim:
            owners = (owner.node for owner in claim.owners if owner.node in self._context.snapshot.nodes)
            if cause := next(filter(None, (failed_exec(self._context, owner) for owner in owners)), None):
                return cause
        if disposition.reason in _ADVICE:
            return Cause(disposition.reason.value, disposition.detail, _ADVICE[disposition.reason], (node,))
        if disposition.reason is Reason.LEFT_LAB:
            return explain(self._context, node, str(owned)) or Cause("left-lab", disposition.detail, None, (node,))
        if disposition.reason is Reason.NO_ROUTE:
            return explain(self._context, node, str(owned)) or _NO_ROUTE
        if ruled := _by_policy_rule(self._context, node, disposition.detail):
            return ruled
        discard = Cause("discard-route", f"{node} has a discard route for {disposition.detail}", "remove it", (node,))
        if ip_network(disposition.detail).prefixlen > owned.prefixlen:
            return discard
        longer = length_of(disposition.detail) + 1
        if self.aggregate_over(node, str(owned)):
            return self._behind_aggregate(node, str(owned), longer)
        if disposition.detail == str(owned):
            return _outranking(self._context, node, str(owned)) or discard
        return explain(self._context, node, str(owned), longer) or discard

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
