"""Compares what the configs predict for every route on every session with what FRR did."""

from collections import Counter

from fabriclab.analysis.explain.crossing import Crossing
from fabriclab.analysis.explain.policy_text import shown
from fabriclab.checks.causes.explained import route_causes
from fabriclab.checks.context import StepContext

ATTRIBUTES = ("as_path", "communities", "large_communities", "extended_communities", "origin", "med")


def compare(recording):
    """How often each outcome came, and a line for each disagreement."""
    explainer = route_causes(StepContext(recording, None, recording.baseline)).explainer
    plane, outcomes, wrong = explainer.plane, Counter(), []
    for session in (session for own in plane.sessions.values() for session in own.values()):
        far = plane.far_end(session)
        for prefix in plane.speakers[session.node].paths if far else ():
            best, broken = plane.best(session.node, prefix), explainer.why_broken(far, 6 if ":" in prefix else 4)
            # Whether a route is sent back to where it came from depends on FRR's update groups.
            if best and best.neighbor != session.neighbor.name and session.neighbor.established and not broken:
                outcome, detail = _outcome(plane, Crossing(plane, session, prefix), far)
                outcomes[outcome] += 1
                wrong += [f"{session.node} to {session.neighbor.name}, {prefix}: {detail}"] * (outcome == "wrong")
    return outcomes, wrong


def _outcome(plane, crossing, far):
    last = crossing.receiving or crossing.sending
    if last.is_unknown:
        return "unknown", ""
    paths = [path for path in plane.paths(far.node, crossing.prefix) if path.neighbor == far.neighbor.name]
    if not paths:
        return ("denied", crossing.loss().text) if crossing.obstacle else ("wrong", crossing.loss().text)
    if last.obstacle:
        return "wrong", f"it came, and {last.obstacle} was predicted"
    predicted, names = last.held.route, [name for name in ATTRIBUTES if name not in last.held.route.unknown]
    recorded = [plane.held(far.node, crossing.prefix, path).route for path in paths]
    if any(all(shown(predicted, name) == shown(each, name) for name in names) for each in recorded):
        return "permitted", ""
    pairs = ((name, shown(predicted, name), shown(recorded[0], name)) for name in names)
    return "wrong", [pair for pair in pairs if pair[1] != pair[2]]
