"""Names the injected fault that took a route. A filter that then stops a valley path is doing its job."""

from collections.abc import Iterator
from dataclasses import replace
from ipaddress import ip_network

from ...analysis.explain.control_plane import ControlPlane, covering, version_of
from ...analysis.forwarding.partition import Connectivity
from ...analysis.forwarding.plan import Owner
from ...analysis.frr.sessions import DownReason, Session
from ...common.text import listed
from ..context import Cause, StepContext
from .explained import route_causes
from .missing_routes import drawn_by_default


def taken_by_fault(context: StepContext, node: str, destination: str) -> Cause | None:
    """The faults on the ways by which the node had a route at the baseline."""
    baseline, plane = route_causes(context).baseline, route_causes(context).explainer.plane
    cut = list(_cut_sessions(plane, baseline, node, destination)) if baseline else []
    if not cut:
        return None
    faults = listed(_fault(context, session) for session in cut)
    return Cause("partition", f"a fault took the route that {node} had: {faults}", None, (node,))


def is_cut_off(context: StepContext, node: str, destination: str) -> bool:
    """Whether no path that routing may use is left to the routers that originated the destination."""
    baseline, plane = route_causes(context).baseline, route_causes(context).explainer.plane
    origins = _origins(plane, baseline, destination) if baseline else []
    connectivity = Connectivity(context.intent, context.snapshot, context.baseline, [node])
    return bool(origins) and node in connectivity.cut_off(Owner(name, name) for name in origins)


def unless_cut_off(context: StepContext, node: str, target: str, cause: Cause | None) -> Cause | None:
    """The fault in place of `cause`, if it left the node no path. A default route that draws traffic stays to blame."""
    destination = str(ip_network(target, strict=False))
    fault = taken_by_fault(context, node, destination)
    if not fault or (cause and cause == drawn_by_default(context, node, version_of(destination))):
        return cause
    if not is_cut_off(context, node, destination):
        return cause
    return replace(fault, cause=f"{fault.cause}; no path that routing may use is left")


def _cut_sessions(plane: ControlPlane, baseline: ControlPlane, node: str, destination: str) -> Iterator[Session]:
    """Follows the baseline's paths upstream, through the routers that have lost them."""
    lacking = [node]
    for name in lacking:
        prefix = next((each for each in covering(destination) if baseline.best(name, each)), None)
        if not prefix or plane.best(name, prefix):
            continue
        used = (path for path in baseline.paths(name, prefix) if path.best or path.multipath)
        for session in filter(None, (plane.source_of(name, path) for path in used)):
            if session.down_reason is DownReason.CUT:
                yield session
            elif session.peer and session.peer not in lacking:
                lacking.append(session.peer)


def _origins(plane: ControlPlane, baseline: ControlPlane, destination: str) -> list[str]:
    """The nodes from which the longest route to the destination came at the baseline."""
    for prefix in (each for each in covering(destination) if each in baseline.known_prefixes):
        paths = ((name, path) for name in baseline.speakers for path in baseline.paths(name, prefix) if path.valid)
        senders = ((plane.sender_of(name, path), path) for name, path in paths)
        found = [name for name, path in senders if not path.neighbor or not baseline.bgp(name)]
        if found:
            return [name for name in found if name in plane.fabric.nodes]
    return []


def _fault(context: StepContext, session: Session) -> str:
    conditions = context.snapshot.conditions
    if session.peer in conditions.powered_off:
        return f"{session.peer} is powered off"
    if crashed := [daemon for name, daemon in conditions.crashed if name == session.peer]:
        return f"{listed(crashed)} was killed on {session.peer}"
    if session.port in conditions.down:
        return f"the link from {session.port} to {session.peer} is down"
    return f"{session.node} is cut off from {session.peer}"
