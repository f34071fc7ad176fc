"""The causes that `why` and `trace` give. They agree with the findings, which also look outside BGP."""

from dataclasses import replace

from ...analysis.explain.control_plane import covering, covers, length_of, version_of
from ...analysis.explain.model import Event, Explanation, Hop
from ...analysis.explain.scopes import Instance, internal_name
from ...analysis.forwarding.flow import Reason
from ...analysis.forwarding.prefixes import parse_network
from ...analysis.targets import require_known
from ...common.text import listed
from ...model.errors import InputError
from ..context import Cause, StepContext
from .drops import Drop, drop_cause
from .explained import explain_route, route_causes
from .faults import taken_by_fault, unless_cut_off
from .firewalls import by_rule
from .imports import way_to_loss, with_imports
from .missing_routes import drawn_by_default, explain
from .overlay import Overlay, host_route
from .tenants import Tenants
from .tunnels import Tunnels


def why(context: StepContext, node: str, target: str, vrf: str | None = None) -> Explanation:
    """Why a node has the route that it has, or none. Without `vrf`, in the VRF that fits the target."""
    require_known("node", node, context.intent.fabric.nodes)
    state, tenants = context.snapshot.nodes.get(node), context.shared(Tenants)
    own = ["default", *(state.kernel.vrfs if state else ())]
    if state and vrf is not None and not any(each.node == node and each.tenant == vrf for each in context.endpoints):
        require_known(f"VRF of {node}", vrf, own)
    chosen = _fitting_vrf(context, node, target, own) if vrf is None else vrf if vrf in own else "default"
    start = Instance(node, internal_name(chosen))
    if (scoped := tenants.context_in(start)) is context and not context.shared(Tunnels).l3vni(*start):
        return _after_fault(context, _as_in_findings(context, explain_route(context, node, target)))
    return _in_vrf(context, start, replace(explain_route(scoped, node, target), vrf=chosen))


def _fitting_vrf(context: StepContext, node: str, target: str, own: list[str]) -> str:
    """The VRF of the target's tenant, or else the one with a route to it. The default VRF wins a tie."""
    if len(own) == 1:
        return own[0]
    tenants = context.shared(Tenants)
    if target in context.intent.fabric.nodes:
        fitting = [each.tenant or "default" for each in context.endpoints if each.node == target]
    else:
        destination = explain_route(context, node, target).destination
        routes = ((vrf, context.snapshot.nodes[node].kernel.table_of(internal_name(vrf))) for vrf in own)
        around = [each for each in covering(destination) if length_of(each) or each == destination]
        fitting = [vrf for vrf, table in routes if not set(around).isdisjoint(table.prefixes)]
        fitting += (each.vrf or "default" for each in tenants.holders(around))
    fitting = [vrf for vrf in own if vrf in fitting]
    if fitting[1:] and "default" not in fitting:
        raise InputError(f"{target} could be in VRF {listed(fitting, limit=8)} on {node}; choose one with --vrf")
    return next(iter(fitting), "default")


def _in_vrf(context: StepContext, start: Instance, explanation: Explanation) -> Explanation:
    tenants, node, destination = context.shared(Tenants), start.node, explanation.destination
    summary = f"in VRF {start.vrf}, {explanation.summary}" if start.vrf else explanation.summary
    explanation = replace(explanation, summary=summary, hops=with_imports(context, start, explanation.hops))
    match = tenants.explainer(start).plane.longest_match(node, destination)
    if node not in context.snapshot.nodes or (explanation.route and (not match or match[1].type == "unicast")):
        return explanation
    shortest = length_of(match[0]) + 1 if match else 0
    tenant = next((each.tenant for each in context.endpoints if each.node == explanation.target), None)
    cause = None
    if shortest <= length_of(destination):
        cause = tenants.explain(start, destination, shortest, tenant, always=True)
    if explanation.cause and (not cause or cause.code == explanation.cause.code) and tenants.scopes.joined(start)[1:]:
        return explanation
    # The engine saw only this VRF's sessions, so its guess at why there is no route does not hold.
    summary = explanation.summary if match else f"{summary.partition(destination)[0]}{destination}"
    found = [_hop(context, node, destination, cause)] if cause else []
    hops = (*way_to_loss(context, start, destination), *found)
    return replace(explanation, summary=summary, hops=hops, others=(), cause=next(iter(found), None))


def why_lost(context: StepContext, drop: Drop) -> Hop | None:
    """Why traffic ends as it does, where more can be said than where."""
    if (is_filtered := drop.end.reason is Reason.FILTERED) or drop.is_beyond_plain_routing(context):
        cause = by_rule(context, drop.end) if is_filtered else drop_cause(context, drop)
        return _hop(context, drop.end.node, host_route(drop.end.tunnel or drop.address), cause) if cause else None
    is_routed = drop.end.reason in (Reason.NO_ROUTE, Reason.DISCARD_ROUTE)
    return why_dropped(context, drop.end.node, drop.address) if is_routed else None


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
    hop = _hop(context, node, destination, cut_off or fault)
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
    return _hop(context, node, destination, cause)


def _endpoint_prefix(context: StepContext, destination: str) -> str:
    """A finding is about the endpoint's prefix that holds the destination, if there is one."""
    owned = (str(parse_network(prefix)) for each in context.endpoints for prefix in each.prefixes)
    return max(
        (each for each in owned if length_of(each) and covers(each, destination)), key=length_of, default=destination
    )


def _hop(context: StepContext, node: str, prefix: str, cause: Cause) -> Hop:
    hop = Hop(
        node, Event.NO_ROUTE, context.shared(Overlay).told(cause), prefix, lines=cause.locations, advice=cause.advice
    )
    return replace(hop, code=cause.code, blamed=cause.nodes)
