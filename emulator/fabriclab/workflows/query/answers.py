"""Answers `trace` and `why`. Each uses the other: a drop has a cause, and a route may lead to a drop further on."""

from dataclasses import dataclass
from functools import cached_property

from ...analysis.endpoints import endpoints
from ...analysis.explain.model import Explanation, Hop
from ...analysis.forwarding.flow import Reason
from ...analysis.forwarding.forwarding import Forwarding
from ...analysis.forwarding.prefixes import parse_network
from ...analysis.forwarding.trace import trace_target, worst_trace
from ...checks.causes.queries import why, why_dropped
from ...checks.context import StepContext
from ...model.result import Trace
from .runs import RunStep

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

    def trace(self, node: str, target: str, vrf: str | None = None) -> Trace:
        context = self._context
        return trace_target(self._forwarding, context.intent, context.snapshot, context.baseline, node, target, vrf)

    def causes_of(self, trace: Trace) -> tuple[Hop, ...]:
        """For the nodes that drop the most for want of a route. Nodes that share a cause give it once."""
        lacking = [each.node for each in trace.reasons if each.outcome in (Reason.NO_ROUTE, Reason.DISCARD_ROUTE)]
        found = (why_dropped(self._context, node, trace.address) for node in lacking[:_DROPS_EXPLAINED])
        return tuple(dict.fromkeys(filter(None, found)))

    def why(self, node: str, target: str) -> Why:
        explanation = why(self._context, node, target)
        if explanation.route is None or explanation.cause:
            return Why(explanation)
        destinations = map(parse_network, (explanation.destination, *explanation.other_destinations))
        addresses = [each for prefix in destinations for each in self._forwarding.plan.tree.addresses_across(prefix)]
        if len(addresses) > _ADDRESSES_TRACED:
            return Why(explanation)
        trace = worst_trace(self._forwarding.trace(node, str(address)) for address in addresses)
        return Why(explanation, trace, self.causes_of(trace))

    @cached_property
    def _forwarding(self) -> Forwarding:
        intent, snapshot = self._context.intent, self._context.snapshot
        return Forwarding.of(intent, snapshot, endpoints(intent, snapshot))
