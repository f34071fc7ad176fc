"""The causes that `why` and `trace` give. They agree with the findings, which also look outside BGP."""

from dataclasses import replace

from ...analysis.explain.control_plane import covers, length_of, version_of
from ...analysis.explain.model import Event, Explanation, Hop
from ...analysis.forwarding.prefixes import parse_network
from ..context import Cause, StepContext
from .explained import explain_route, route_causes
from .faults import taken_by_fault, unless_cut_off
from .missing_routes import drawn_by_default, explain


def why(context: StepContext, node: str, target: str) -> Explanation:
    """Why a node has the route that it has, or none."""
    return _after_fault(context, _as_in_findings(context, explain_route(context, node, target)))


def _as_in_findings(context: StepContext, explanation: Explanation) -> Explanation:
    own, cause = explanation.cause, _cause(context, explanation)
    if cause is own:
        return explanation
    if _is_drawn(context, explanation, cause):
        return explanation  # That says why traffic comes here, and not why the route is missing.
    # The way through BGP still leads to the cause, unless the cause has another code.
    way = explanation.hops[:-1] if own and cause and own.code == cause.code else () if own else explanation.hops
    return replace(explanation, hops=(*way, *filter(None, [cause])), cause=cause)


def why_dropped(context: StepContext, node: str, address: str) -> Hop | None:
    """Why traffic ends at a node that has no route for it, or only a discard route."""
    explanation = explain_route(context, node, address)
    cause = _cause(context, explanation)
    if _is_drawn(context, explanation, cause):
        return cause
    return _after_fault(context, replace(explanation, cause=cause)).cause


def _is_drawn(context: StepContext, explanation: Explanation, cause: Hop | None) -> bool:
    drawn = drawn_by_default(context, explanation.node, version_of(explanation.destination))
    return bool(cause and drawn and cause.text == drawn.cause)


def _after_fault(context: StepContext, explanation: Explanation) -> Explanation:
    """An injected fault is the cause if it left no way round. Otherwise it comes before what stops the way round."""
    node, destination = explanation.node, explanation.destination
    route = route_causes(context).explainer.plane.longest_match(node, destination)
    if (route and route[1].type == "unicast") or not (fault := taken_by_fault(context, node, destination)):
        return explanation
    cut_off = unless_cut_off(context, node, destination, None)
    hop = _hop(node, destination, cut_off or fault)
    if explanation.cause and not cut_off:
        return replace(explanation, hops=(hop, *explanation.hops))
    others = (*filter(None, [explanation.cause]), *explanation.others)
    return replace(explanation, hops=(hop,), others=others, cause=hop)


def _cause(context: StepContext, explanation: Explanation) -> Hop | None:
    """The cause that a finding gives. Where that is the engine's, its own hop is kept, which says more."""
    node, destination, own = explanation.node, explanation.destination, explanation.cause
    if node not in context.snapshot.nodes:
        return own
    wanted, shortest = _endpoint_prefix(context, destination), 0
    if explanation.route:
        match = route_causes(context).explainer.plane.longest_match(node, destination)
        shortest = length_of(explanation.route) + 1
        if not match or match[1].type == "unicast" or explanation.route == destination or shortest > length_of(wanted):
            return own
    cause = explain(context, node, wanted, shortest, always=True)
    if not cause:
        # Findings leave out that a prefix is not originated only if it was never to come by BGP.
        return None if own and own.code == "not-originated" and wanted == destination else own
    if own and route_causes(context).cause(own) == cause:
        return own
    if own and own.code == cause.code and cause.nodes == (own.blamed or (own.node,)):
        return replace(own, text=cause.cause, lines=cause.locations, advice=cause.advice)
    return _hop(node, destination, cause)


def _endpoint_prefix(context: StepContext, destination: str) -> str:
    """A finding is about the endpoint's prefix that holds the destination, if there is one."""
    owned = (str(parse_network(prefix)) for each in context.endpoints for prefix in each.prefixes)
    return max(
        (each for each in owned if length_of(each) and covers(each, destination)), key=length_of, default=destination
    )


def _hop(node: str, prefix: str, cause: Cause) -> Hop:
    hop = Hop(node, Event.NO_ROUTE, cause.cause, prefix, lines=cause.locations, advice=cause.advice)
    return replace(hop, code=cause.code, blamed=cause.nodes)
