"""The causes that `why` and `trace` give. They agree with the findings, which also look outside BGP."""

from dataclasses import replace

from ...analysis.explain.control_plane import version_of
from ...analysis.explain.model import Event, Explanation, Hop
from ...analysis.forwarding.prefixes import parse_network
from ..context import Cause, StepContext
from .drops import drawn_by_default, explain
from .explained import explain_route, route_causes


def why(context: StepContext, node: str, target: str) -> Explanation:
    """Why a node has the route that it has, or none."""
    explanation = explain_route(context, node, target)
    if explanation.route or explanation.cause or not (cause := _in_findings(context, explanation)):
        return explanation
    if cause == drawn_by_default(context, node, version_of(explanation.destination)):
        return explanation  # That says why traffic comes here, and not why the route is missing.
    hop = _hop(node, explanation.destination, cause)
    return replace(explanation, hops=(*explanation.hops, hop), cause=hop)


def why_dropped(context: StepContext, node: str, address: str) -> Hop | None:
    """Why traffic ends at a node that has no route for it, or only a discard route."""
    explanation = explain_route(context, node, address)
    cause, own = None if explanation.route else _in_findings(context, explanation), explanation.cause
    if not cause or (own and route_causes(context).cause(own) == cause):
        return own
    return _hop(node, explanation.destination, cause)


def _in_findings(context: StepContext, explanation: Explanation) -> Cause | None:
    """A finding is about the endpoint's prefix that holds the destination."""
    wanted = parse_network(explanation.destination)
    owned = (parse_network(prefix) for each in context.endpoints for prefix in each.prefixes)
    holding = [each for each in owned if wanted.network_address in each and each.prefixlen <= wanted.prefixlen]
    return explain(context, explanation.node, str(max(holding, key=lambda each: each.prefixlen))) if holding else None


def _hop(node: str, prefix: str, cause: Cause) -> Hop:
    hop = Hop(node, Event.NO_ROUTE, cause.cause, prefix, lines=cause.locations, advice=cause.advice)
    return replace(hop, code=cause.code, blamed=cause.nodes)
