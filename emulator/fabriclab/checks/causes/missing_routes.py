"""Why a node lacks a route in its default VRF. The engine in analysis/explain answers for BGP."""

from collections.abc import Callable
from functools import cache, partial
from ipaddress import ip_network

from ...analysis.endpoints import default_intent
from ...analysis.explain.control_plane import DEFAULT_ROUTES, version_of
from ...analysis.explain.losses import Loss
from ...analysis.frr.routers import bgp_of
from ...analysis.intent.router_graph import default_lines
from ...model.fabric import Port
from ..config import competing_default_route
from ..context import Cause, StepContext
from .explained import route_causes
from .lines import exec_lines, no_address
from .outside_bgp import after_bgp, before_bgp, beside_bgp
from .sessions import bgpd_off

_ALREADY_THERE = ("File exists", "already assigned")


def explain(context: StepContext, node: str, prefix: str, shortest: int = 0, *, always: bool = False) -> Cause | None:
    """Why a node has no route to a prefix that is at least `shortest` bits long.

    Once the step's work is used up, there is an answer only with `always`.
    """
    if node not in context.snapshot.nodes or (route_causes(context).explainer.losses.is_exhausted and not always):
        return None
    network = str(ip_network(prefix, strict=False))
    return (
        context.shared(_competing_defaults)(node)
        or bgpd_off(context, node)
        or before_bgp(context, node, network)
        or beside_bgp(context, node, network, _lost_in_bgp(context, node, network, shortest))
        or _lost_loopback(context, prefix)
        or (None if bgp_of(context.snapshot, node) else failed_exec(context, node))
        or after_bgp(context, node, network)
    )


def first_loss(context: StepContext, node: str, prefix: str, shortest: int) -> Loss | None:
    return next(iter(route_causes(context).explainer.lost(node, prefix, shortest)), None)


def _lost_in_bgp(context: StepContext, node: str, prefix: str, shortest: int) -> Cause | None:
    loss = first_loss(context, node, prefix, shortest)
    taken_by_fault = loss.on_detour if loss else not context.is_baseline
    if taken_by_fault and not shortest and (drawn := drawn_by_default(context, node, version_of(prefix))):
        return drawn
    return route_causes(context).cause(loss.hop) if loss else None


def drawn_by_default(context: StepContext, node: str, version: int) -> Cause | None:
    """The node sends a default route, and so is sent traffic for which it has no route."""
    plane = route_causes(context).explainer.plane
    lines = default_lines(plane.config(node), version)
    if not lines or not any(DEFAULT_ROUTES[version] in plane.advertised(node, name) for name in plane.sessions[node]):
        return None
    cause = f"{node} draws the traffic with {plane.cite(node, lines[0])}, and has no route for it"
    advice = f"make that default route depend on {node}'s way out, or give {node} a route to those addresses"
    if "default-originate" in lines[0].words:
        condition = "correct its route-map" if lines[0].after("route-map") else "add a `route-map` to that line"
        advice = f"{condition}, so that it needs {node}'s way out; or give {node} a route to those addresses"
    return Cause("no-route", cause, advice, (node,), plane.lines(node, lines[0]))


def failed_exec(context: StepContext, node: str) -> Cause | None:
    """The first `exec` line that was to add an address or a route, and failed."""
    for problem in context.snapshot.nodes[node].problems:
        needless = any(phrase in problem.cause for phrase in _ALREADY_THERE)
        if problem.kind == "failed-exec" and {"add", "replace"} & set(problem.text.split()) and not needless:
            where = f" ({problem.location})" if problem.location else ""
            what = f"`{problem.origin.text}`" if problem.origin else f"the exec line `{problem.text}`"
            cause = f"{what}{where} failed on {node}: {problem.cause}"
            lines = tuple(each for each in exec_lines(context.snapshot, node) if each.text == problem.text)
            return Cause("failed-exec", cause, "correct the line", (node,), lines)
    return None


def _lost_loopback(context: StepContext, prefix: str) -> Cause | None:
    if context.intent.endpoints is None:
        for name, meant in default_intent(context.intent, context.baseline).origination.lost_loopbacks.items():
            if str(meant.address) == prefix:
                cause = f"{meant.address.ip} is {name}'s router ID; its peers have theirs on a loopback, and it has not"
                lines = no_address(context.snapshot, Port(name, "lo"))
                return Cause("not-originated", cause, f"add {prefix} to `lo` on {name}", (name,), lines)
    return None


def _competing_defaults(context: StepContext) -> Callable[[str], Cause | None]:
    return cache(partial(_competing_default, context))


def _competing_default(context: StepContext, node: str) -> Cause | None:
    finding = competing_default_route(context, node)
    return Cause(finding.code, f"on {node}, {finding.message}", finding.advice, (node,)) if finding else None
