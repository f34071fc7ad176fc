"""Answers `trace` and `why`. Each uses the other: a drop has a cause, and a route may lead to a drop further on."""

from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_address

from ...analysis.endpoints import endpoints
from ...analysis.explain.model import Explanation, Hop
from ...analysis.explain.scopes import internal_name
from ...analysis.forwarding.flow import Reason
from ...analysis.forwarding.forwarding import Forwarding
from ...analysis.forwarding.prefixes import parse_network
from ...analysis.forwarding.trace import trace_target, worst_trace
from ...checks.causes.drops import Drop
from ...checks.causes.queries import why, why_lost
from ...checks.context import StepContext
from ...checks.translated import explanation_in_users_words, hop_in_users_words
from ...model.result import Trace
from .runs import RunStep

_EXPLAINED = (
    Reason.NO_ROUTE, Reason.DISCARD_ROUTE, Reason.NO_NEIGHBOR, Reason.LINK_DOWN, Reason.VLAN_DROP, Reason.TUNNEL_DROP,
)  # fmt: skip
_DROPS_EXPLAINED = 4
_ADDRESSES_TRACED = 64


@dataclass(frozen=True)
class Why:
    explanation: Explanation
    trace: Trace | None = None
    """What becomes of the node's traffic, if it has a route. Of several addresses, the one that fares worst."""
    causes: tuple[Hop, ...] = ()
    """Why nodes further on lack the route."""


class Answers:
    def __init__(self, at: RunStep) -> None:
        self._context = StepContext(at.recording, None, at.record)

    def trace(
        self, node: str, target: str, vrf: str | None = None, protocol: str | None = None, port: int | None = None
    ) -> Trace:
        context = self._context
        return trace_target(
            self._forwarding, context.intent, context.snapshot, context.baseline, node, target, vrf, protocol, port
        )

    def causes_of(self, trace: Trace) -> tuple[Hop, ...]:
        """For the places that drop the most. Those that share a cause give it once."""
        if not trace.reasons or not trace.paths:
            return ()
        node, forwarding = trace.paths[0].nodes[0], self._forwarding
        origin, number = forwarding.origin(node, trace.vrf), forwarding.plan.tree.class_of(ip_address(trace.address))
        headers = forwarding.headers_of(node, forwarding.plan.tree.families[number], trace.vrf)
        header = next(
            (each for each in headers if forwarding.plan.claim(number, each.tenant)), headers[0]._replace(tenant=None)
        )
        flow, traced = forwarding.flow(number, header), [(each.node, each.outcome) for each in trace.reasons]
        ends = [
            end for end in flow.dispositions(origin) if (end.node, end.reason) in traced and end.reason in _EXPLAINED
        ]
        ends.sort(key=lambda end: traced.index((end.node, end.reason)))
        drops = (Drop(flow, origin, trace.address, header.tenant, end) for end in ends[:_DROPS_EXPLAINED])
        causes = filter(None, (why_lost(self._context, each) for each in drops))
        return tuple(dict.fromkeys(hop_in_users_words(self._context.snapshot, each) for each in causes))

    def why(self, node: str, target: str, vrf: str | None = None) -> Why:
        explanation = explanation_in_users_words(self._context.snapshot, why(self._context, node, target, vrf))
        if explanation.route is None or explanation.cause:
            return Why(explanation)
        if any(each.node == target and each.tenant for each in self._forwarding.plan.endpoints):
            # Another tenant may have the same addresses, so only a trace to the node itself shows who gets the traffic.
            trace = self.trace(node, target, explanation.vrf)
            return Why(explanation, trace, self.causes_of(trace))
        destinations = map(parse_network, (explanation.destination, *explanation.other_destinations))
        addresses = [each for prefix in destinations for each in self._forwarding.plan.tree.addresses_across(prefix)]
        if len(addresses) > _ADDRESSES_TRACED:
            return Why(explanation)
        start = internal_name(explanation.vrf)
        trace = worst_trace(self._forwarding.trace(node, str(address), vrf=start) for address in addresses)
        return Why(explanation, trace, self.causes_of(trace))

    @cached_property
    def _forwarding(self) -> Forwarding:
        intent, snapshot = self._context.intent, self._context.snapshot
        return Forwarding.of(intent, snapshot, endpoints(intent, snapshot))
