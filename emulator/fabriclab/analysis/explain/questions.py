"""What an expectation asks of the engine: why a route is missing, unwanted, changed or unused."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ...common.text import listed
from ...model.bgp import BgpPath
from ...model.result import SourceLine
from ..frr.sessions import Session
from .control_plane import (
    ControlPlane,
    covering,
    covers,
    details_of,
    disputed,
    length_of,
    nodes_of,
    version_of,
    written_prefix,
)
from .crossing import Crossing, look_further, unusable
from .engine import Explainer, is_as_predicted
from .model import Event, Hop
from .origination import originated, unmade_aggregate, why_not_originated
from .policy_text import ATTRIBUTE_NAMES, failed_denial, permission
from .prediction import Prediction
from .selection import selection
from .trail import Stage, setters, trail

_MOST_ROUTERS = 200


def _sessions(plane: ControlPlane, node: str, peer: str, prefix: str) -> list[Session]:
    """The node's sessions with a peer, those that can carry the prefix first."""
    found = (session for session in plane.sessions[node].values() if session.peer == peer)
    return sorted(
        found, key=lambda each: (version_of(prefix) not in each.neighbor.negotiated, not each.neighbor.established)
    )


def why_missing(explainer: Explainer, node: str, prefix: str, via: str | None = None) -> Hop | None:
    """Why a router has no usable path for exactly this prefix, or none from one neighbour."""
    plane = explainer.plane
    if via and via != node:
        return why_not_sent(explainer, via, node, prefix) if plane.bgp(via) else None
    if refused := [path for path in plane.paths(node, prefix) if path.neighbor and not path.valid]:
        return unusable(plane, node, prefix, refused[0])
    if losses := explainer.lost(node, prefix, length_of(prefix)):
        return losses[0].hop
    route = plane.kernel_routes(node).get(prefix)
    if plane.bgp(node) and route and route.protocol != "bgp" and not plane.best(node, prefix):
        return why_not_originated(plane, node, prefix)
    if plane.bgp(node) and not any(plane.best(name, prefix) for name in plane.speakers):
        made = unmade_aggregate(plane, node, prefix)
        return replace(made, text=f"no router originates {prefix}", lines=(), advice="add a `network` line for it")
    return None


def why_not_sent(explainer: Explainer, node: str, peer: str, prefix: str) -> Hop | None:
    plane = explainer.plane
    for session in _sessions(plane, node, peer, prefix)[:1]:
        if broken := explainer.why_broken(session, version_of(prefix)):
            return broken
        crossing = Crossing(plane, session, prefix)
        if crossing.sending:
            return crossing.loss() if session.neighbor.established else None
        hop = why_missing(explainer, node, prefix)
        has_parts = any(covers(prefix, each) and plane.best(node, each) for each in plane.speakers[node].paths)
        nowhere = hop and hop.event is Event.NOT_ORIGINATED and not hop.lines
        return unmade_aggregate(plane, node, prefix) if nowhere and has_parts else hop
    return None


def _stages(plane: ControlPlane, node: str, prefix: str, via: str | None, to: str | None) -> list[Stage]:
    """A route's way to the node; or on from there to a neighbour, as far as the wire."""
    if to:
        for session in _sessions(plane, node, to, prefix):
            if (crossing := Crossing(plane, session, prefix)).was_sent and crossing.sending:
                return [*crossing.stages(), Stage(to, None, None, crossing.sending, Prediction(crossing.sending.held))]
        return []
    paths = [path for path in plane.paths(node, prefix) if via in (None, plane.sender_of(node, path))]
    return trail(plane, node, prefix, max(paths, key=lambda path: path.best)) if paths else []


def why_unwanted(
    plane: ControlPlane, node: str, prefix: str, via: str | None = None, to: str | None = None
) -> Hop | None:
    """Why a router has a route, or sends it to a neighbour. Any router on the way could have been meant to stop it."""
    stages = _stages(plane, node, prefix, via, to)
    if not stages:
        return None
    start = originated(plane, stages[0], prefix)
    if len(stages) == 1 or (to and not stages[-2].path):
        return replace(start, advice="remove or narrow that line" if start.lines else None)
    before, last = stages[-2:]
    ends = [(before.node, f"sends it to {last.node}", last.sending, stages[:-1])]
    if not to:
        ends.append((node, f"accepts it from {before.node}", last.receiving, stages))
    said, lines, suspects = [], list[SourceLine](), list[SourceLine]()
    # A router makes an aggregate in order to send it, so a `deny` entry that it passes was not meant for it.
    own_aggregate = bool(before.path and before.path.aggregate)
    for name, action, predicted, earlier in ends:
        if not predicted or predicted.obstacle:
            text = f"the cause is unknown: {name} {action}, and its config does not say why"
            return Hop(name, Event.SENT, text, prefix, advice=look_further(node, prefix), known=False)
        permit = permission(plane, name, predicted.policy) if predicted.policy else None
        said.append(f"{name} {action}, {permit.text}" if permit and permit.text else f"{name} {action} unfiltered")
        lines += permit.lines if permit else ()
        missed = failed_denial(plane, name, predicted.policy, earlier) if predicted.policy else None
        if missed and (missed.code == "undefined-policy" or not (own_aggregate and name == before.node)):
            said.append(missed.text)
            suspects += missed.lines
    for line in plane.config(before.node).bgp.find("aggregate-address"):
        around = written_prefix(line)
        if around and around != prefix and covers(around, prefix) and "summary-only" not in line.words:
            said.append(f"{plane.cite(before.node, line)} does not suppress it")
            suspects += plane.lines(before.node, line)
    # Where no policy is attached, either end may be the one that lacks it.
    for name in {before.node: None, node: None}.keys() - {line.node for line in lines}:
        lines += plane.block(name, version_of(prefix))
    suspects += start.lines[:1] if own_aggregate else ()
    located = disputed(*suspects, *sorted(lines, key=lambda line: line.node != node))
    advice = f"deny it on {listed(dict.fromkeys((before.node, node))).replace(' and ', ' or ')}"
    advice = f"make the aggregate conditional, or {advice}" if own_aggregate else advice
    source = start.text if own_aggregate else f"the route comes from {start.node}"
    text = f"{source}; {'; '.join(said)}"
    return Hop(node, Event.SENT if to else Event.RECEIVED, text, prefix, lines=located, advice=advice)


def why_changed(
    plane: ControlPlane, node: str, prefix: str, attributes: Sequence[str], via: str | None, to: str | None
) -> Hop | None:
    """The lines that gave a route these attributes of `PolicyRoute`, or where it would have to get them."""
    stages = _stages(plane, node, prefix, via, to)
    if not stages or not attributes:
        return None
    said, lines = list[str](), list[SourceLine]()
    for attribute in attributes:
        name = ATTRIBUTE_NAMES[attribute]
        recorded = (stage for stage in stages[1:] if stage.path)
        if not all(is_as_predicted(plane, stage, prefix, attribute) for stage in list(recorded)[-1:]):
            text = f"the cause is unknown: the configs do not give the route the {name} that it has"
            return Hop(node, Event.RECEIVED, text, prefix, advice=look_further(node, prefix), known=False)
        found = [each for each in setters(stages) if each.attribute == attribute][-3:]
        said += (f"{each.node} sets its {name} with {plane.cite(each.node, each.line)}" for each in found)
        lines += (line for each in found for line in plane.lines(each.node, each.line))
        said += [] if found else [f"no line on its way sets its {name}"]
    way = " > ".join(stage.node for stage in stages)
    located = disputed(*(lines or _places_to_set(plane, stages)))
    advice = f"correct or add a `set` line on {listed(nodes_of(located))}" if located else None
    return Hop(node, Event.RECEIVED, f"the route goes {way}; {'; '.join(said)}", prefix, lines=located, advice=advice)


def _places_to_set(plane: ControlPlane, stages: list[Stage]) -> Iterator[SourceLine]:
    """The route-map entries that the route passed, any of which may lack a `set` line."""
    for before, stage in zip([stages[0], *stages], stages, strict=False):
        steps = (stage.node, stage.origin), (before.node, stage.sending), (stage.node, stage.receiving)
        for node, step in steps:
            tried = step.policy.tried if step and step.policy else ()
            yield from plane.lines(node, *[each.entry.statement for each in tried if each.matched][-1:], missing=True)


def why_few_next_hops(explainer: Explainer, node: str, prefix: str) -> Hop | None:
    """Why the likeliest of a router's other ways to a prefix is not in use."""
    order = Event.NOT_MULTIPATH, Event.SESSION_DOWN, Event.UNUSABLE, Event.DENIED, Event.NOT_SENT, Event.LOST_SELECTION
    others = [hop for hop in explainer.other_paths(node, prefix) if hop.code and hop.event in order]
    return min(others, key=lambda hop: order.index(hop.event), default=None)


def why_bypassed(explainer: Explainer, carriers: Collection[str], bypassed: str, destination: str) -> Hop | None:
    """Why the routers that carry some traffic send none of it by way of one router."""
    plane = explainer.plane
    if not plane.bgp(bypassed):
        return None
    prefix = next((each for each in covering(destination) if any(plane.best(n, each) for n in carriers)), None)
    if not prefix or not plane.best(bypassed, prefix):
        return why_missing(explainer, bypassed, prefix) if prefix else None
    reached, found = [bypassed], list[Hop]()
    for node in reached:
        paths = _paths_through(plane, node, prefix, bypassed)
        if node in carriers and node != bypassed and paths and not any(path.multipath for path in paths):
            return selection(plane, node, prefix, paths[0])
        for session in plane.sessions[node].values():
            peer = session.peer
            if not peer or not plane.bgp(peer) or peer in reached or len(reached) > _MOST_ROUTERS:
                continue
            if _paths_through(plane, peer, prefix, bypassed):
                reached.append(peer)
            elif peer in carriers and not _came_by(plane, node, prefix, paths, peer):
                found += filter(None, [_not_passed_on(explainer, session, prefix, paths)])
    return next(iter(found), None)


def _paths_through(plane: ControlPlane, node: str, prefix: str, router: str) -> list[BgpPath]:
    paths = [path for path in plane.paths(node, prefix) if path.valid]
    found = (path for path in paths if any(stage.node == router for stage in trail(plane, node, prefix, path)))
    return sorted(found, key=lambda path: (not path.best, not path.multipath))


def _came_by(plane: ControlPlane, node: str, prefix: str, paths: list[BgpPath], peer: str) -> bool:
    return all(any(stage.node == peer for stage in trail(plane, node, prefix, path)) for path in paths)


def _not_passed_on(explainer: Explainer, session: Session, prefix: str, paths: list[BgpPath]) -> Hop | None:
    plane, node, version = explainer.plane, session.node, version_of(prefix)
    if broken := explainer.why_broken(session, version):
        return broken
    if not session.neighbor.established:
        return None
    path = paths[0]
    if path.best or session.neighbor.name in (details_of(path).sent_to or ()):
        return Crossing(plane, session, prefix, path).loss()
    if not path.multipath and (lost := selection(plane, node, prefix, path)).event is Event.LOST_SELECTION:
        return lost
    best = plane.best(node, prefix)
    chosen = plane.sender_of(node, best) if best else "another router"
    text = (
        f"{node} has a path from {plane.sender_of(node, path)}, but sends {session.peer} only its best, from {chosen}"
    )
    offers = (plane.setting(session, version, word) for word in ("addpath-tx-all-paths", "addpath-tx-bestpath-per-AS"))
    offer, far = next(filter(None, offers), None), plane.far_end(session)
    if offer and far and (refusal := plane.setting(far, version, "disable-addpath-rx")):
        text += f": {node} has {plane.cite(node, offer)}, but {far.node} has {plane.cite(far.node, refusal)}"
        lines, advice = (
            disputed(*plane.lines(far.node, refusal), *plane.lines(node, offer)),
            "remove `disable-addpath-rx`",
        )
    elif offer and offer.words[2] == "addpath-tx-all-paths":
        return Crossing(plane, session, prefix, path).loss()
    else:
        text += f": it has no `addpath-tx-all-paths` for {session.peer}"
        lines = plane.lines(node, offer) or plane.block(node, version)
        advice = f"add `neighbor {plane.names_of(session)[-1]} addpath-tx-all-paths` on {node}"
    return Hop(node, Event.NOT_SENT, text, prefix, session.peer, lines, (), advice, "unused-path", nodes_of(lines))
