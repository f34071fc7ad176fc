"""Why traffic is dropped where it is."""

from ipaddress import ip_network

from ...analysis.forwarding.flow import Disposition, Reason
from ...analysis.forwarding.reachability import Undelivered
from ...analysis.frr.routers import bgp_of
from ..base import StepContext
from .cause import Cause
from .missing_route import explain, failed_exec

STALE_AGGREGATE = "stale-aggregate"

# Each search for a root cause may visit every router. Beyond this many visits, a drop is reported without one.
_VISITS = 100_000
_ADVICE = {
    Reason.DISCARD_RULE: "remove the rule, or narrow it",
    Reason.FORWARDING_OFF: "turn forwarding on: `ip forwarding` and `ipv6 forwarding` in frr.conf, or the sysctls",
    Reason.RP_FILTER: "route the source back through that interface, or set rp_filter to 0 there and for `all`",
    Reason.LINK_DOWN: "let a routing protocol withdraw the route, or turn graceful restart off",
    Reason.NO_NEIGHBOR: "check the addresses and ARP settings at both ends, and the cabling",
    Reason.INJECTED_DROP: "drain the link, or let BFD take it down",
    Reason.MISDELIVERED: "give the address to one node only",
}


class DropCauses:
    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._searches_left = _VISITS // len(context.intent.fabric.nodes)
        self._known: dict[tuple[Disposition, int], Cause] = {}

    def of(self, shortfall: Undelivered, outcome: Disposition) -> Cause:
        key = outcome, shortfall.classes[0]
        if key not in self._known:
            self._known[key] = self._find(*key)
        return self._known[key]

    def aggregate_over(self, node: str, prefix: str) -> str | None:
        """The longest aggregate of a node that holds a prefix."""
        bgp = bgp_of(self._context.snapshot, node)
        declared = {each.prefix for each in self._context.intent.aggregates if each.node == node}
        network = ip_network(prefix)
        for outer in (str(network.supernet(new_prefix=length)) for length in reversed(range(network.prefixlen))):
            if outer in declared or (bgp and any(path.aggregate for path in bgp.paths.get(outer, ()))):
                return outer
        return None

    def _find(self, outcome: Disposition, number: int) -> Cause:
        node, plan = outcome.node, self._context.forwarding.plan
        claim = plan.claims[number]
        owned = plan.tree.networks[claim.prefix if claim else number]
        if outcome.reason is Reason.NO_NEIGHBOR and claim:
            owners = (owner.node for owner in claim.owners if owner.node in self._context.snapshot.nodes)
            if cause := next(filter(None, (failed_exec(self._context, owner) for owner in owners)), None):
                return cause
        if outcome.reason in _ADVICE:
            return Cause(outcome.reason.value, outcome.detail, _ADVICE[outcome.reason], (node,))
        if outcome.reason is Reason.LEFT_LAB:
            return self._search(node, str(owned)) or Cause("left-lab", outcome.detail, None, (node,))
        if outcome.reason is Reason.NO_ROUTE:
            return self._search(node, str(owned)) or Cause("no-route", "there is no route to it there")
        discard = Cause("discard-route", f"{node} has a discard route for {outcome.detail}", "remove it", (node,))
        if ip_network(outcome.detail).prefixlen > owned.prefixlen:
            return discard
        if self.aggregate_over(node, str(owned)):
            root = self._search(node, str(owned))
            if root and root.code == "not-originated":  # No way of aggregating would help.
                return root
            return Cause(STALE_AGGREGATE, "", self._aggregate_advice(node), (node,))
        return discard if outcome.detail == str(owned) else self._search(node, str(owned)) or discard

    def _search(self, node: str, prefix: str) -> Cause | None:
        self._searches_left -= 1
        return explain(self._context, node, prefix) if self._searches_left >= 0 else None

    def _aggregate_advice(self, node: str) -> str:
        if any(each.node == node and each.condition == "any" for each in self._context.intent.aggregates):
            return "policy.aggregation.mode: conditional"
        return f"advertise the aggregate only while {node} has all of its parts, or give {node} a backup path"
