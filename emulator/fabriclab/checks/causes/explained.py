"""The engine that explains routes, as the checks and `fabriclab why` use it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from ...analysis.explain.control_plane import ControlPlane
from ...analysis.explain.engine import Explainer
from ...analysis.explain.model import Event, Explanation, Hop
from ...analysis.explain.scopes import Views, VrfScope
from ...analysis.frr.references import undefined_references
from ...analysis.frr.sessions import DownReason, Session
from ..context import Cause, StepContext
from .sessions import family_not_activated, missing_policy, shutdown_lines, why_down


@dataclass(frozen=True)
class VrfContext(StepContext):
    """A step in which each router shows one of its VRFs as the default one. Traffic cannot be followed in it."""

    whole: StepContext
    scope: VrfScope

    def vrf_of(self, node: str) -> str:
        return self._others.get(node, self.scope.vrf)

    @cached_property
    def _others(self) -> dict[str, str]:
        return dict(self.scope.others)

    @cached_property
    def all_sessions(self) -> list[Session]:
        """A session whose far end is out of sight has no mirror."""
        return [
            replace(
                each, vrf="", peer_vrf="", mirror=each.mirror if each.peer_vrf == self.vrf_of(each.peer or "") else None
            )
            for each in self.whole.all_sessions
            if each.vrf == self.vrf_of(each.node)
        ]


class RouteCauses:
    """One step's engine. Hops that blame one line give one cause, in the words of the first of them."""

    def __init__(self, context: StepContext) -> None:
        self._context = context
        release = context.recording.environment.frr_releases()
        fabric, default = context.intent.fabric, VrfScope("")
        plane = ControlPlane(fabric, Views(context.snapshot).of(default), context.sessions, release)
        baseline = (
            None if context.is_baseline else ControlPlane(fabric, Views(context.baseline).of(default), {}, release)
        )
        self.baseline = baseline
        self._causes: dict[object, Cause] = {}
        self._of_sessions: dict[Hop, Cause] = {}
        broken = cache(self._why_broken)
        self.explainer = Explainer(plane, baseline, lambda end, version: broken(end.node, end.neighbor.name, version))

    def cause(self, hop: Hop) -> Cause:
        if hop in self._of_sessions:
            return self._of_sessions[hop]
        nodes = hop.blamed or (hop.node,)
        places = {(line.node, line.line, line.text) for line in (hop.lines if len(nodes) > 1 else hop.lines[:1])}
        key: object = hop.code, frozenset(nodes), frozenset(places) or hop.text
        if hop.code == "undefined-policy":  # Several lines may use the one name.
            key = hop.code, frozenset(nodes), frozenset(_undefined_names(self.explainer.plane, hop)) or hop.text
        if not hop.known:  # No node is to blame, so the finding names those that drop the traffic.
            nodes = ()
        return self._causes.setdefault(key, Cause(hop.code or "no-route", hop.text, hop.advice, nodes, hop.lines))

    def _why_broken(self, node: str, neighbor: str, version: int) -> Hop | None:
        session = self._context.sessions[node][neighbor]
        cause = why_broken(self._context, session, version)
        if not cause:
            return None
        hop = Hop(node, Event.SESSION_DOWN, cause.cause, peer=session.peer, lines=cause.locations, advice=cause.advice)
        hop = replace(hop, code=cause.code, blamed=cause.nodes)
        self._of_sessions[hop] = cause
        return hop


def _undefined_names(plane: ControlPlane, hop: Hop) -> Iterator[tuple[str, str]]:
    blamed = {(line.line, line.text) for line in hop.lines}
    for each in undefined_references(plane.config(hop.node)):
        if any((line.line, line.text) in blamed for line in plane.lines(hop.node, each.statement)):
            yield each.kind, each.name


def route_causes(context: StepContext) -> RouteCauses:
    return context.shared(RouteCauses)


def explain_route(context: StepContext, node: str, target: str) -> Explanation:
    """Why a node has the route that it has to an address, a prefix or a node; or why it has none."""
    return route_causes(context).explainer.explain(node, target)


def why_broken(context: StepContext, session: Session, family: int) -> Cause | None:
    """Why a session carries no routes of a family at all."""
    if isinstance(context, VrfContext):
        own = context.whole.sessions_in(context.vrf_of(session.node))[session.node][session.neighbor.name]
        return why_broken(context.whole, own, family)
    neighbor, peer = session.neighbor, session.peer or ""
    if not neighbor.established:
        if session.down_reason is DownReason.SHUTDOWN:
            cause = f"the session between {session.node} and {peer} is shut down"
            return Cause(
                "neighbor-shutdown",
                cause,
                "remove the `shutdown`",
                (session.node, peer),
                shutdown_lines(context, session),
            )
        return why_down(context, session) if session.should_be_up else None
    if not session.mirror:
        return None
    if family not in neighbor.negotiated:
        node, vrf = (peer, session.peer_vrf) if family in neighbor.families else (session.node, session.vrf)
        return family_not_activated(context, node, family, vrf)
    if "out" in session.mirror.lacks_policy:
        return missing_policy(context, peer, family, session.peer_vrf)
    return missing_policy(context, session.node, family, session.vrf) if "in" in neighbor.lacks_policy else None
