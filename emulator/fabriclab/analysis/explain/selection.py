"""Why a router prefers one path to another, and why a path that is as good is not in the multipath set.

The recording says which path won. The comparison is repeated here only to name the step, and must give the same winner.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...common.text import listed
from ...model.bgp import BgpPath
from ...model.result import SourceLine
from ..frr.routers import local_preference
from ..frr.sessions import Session
from .control_plane import ControlPlane, Peering, as_path_of, details_of, disputed, is_imported, nodes_of, version_of
from .crossing import look_further, unusable
from .model import Event, Hop
from .trail import Setter, setters, trail

_ORIGINS = ("igp", "egp", "incomplete")
_PEERINGS = (Peering.EXTERNAL, Peering.CONFEDERATION, Peering.INTERNAL)
_WORST_MED = 2**32 - 1
_OWN_WEIGHT = 32768


class _Step(NamedTuple):
    name: str
    cost: int
    """The lower one wins."""
    shown: object
    attribute: str = ""


def selection(plane: ControlPlane, node: str, prefix: str, path: BgpPath) -> Hop:
    """What became of one path in a router's RIB."""
    best, sender = plane.best(node, prefix), plane.sender_of(node, path)
    if path.neighbor and (not path.valid or details_of(path).dampened):
        return unusable(plane, node, prefix, path)
    if not best or not path.valid:
        return Hop(node, Event.UNUSABLE, f"{node} cannot use {_name(plane, node, path)}", prefix, sender)
    if path is best:
        return _selected(plane, node, prefix, best)
    if path.multipath:
        text = f"{node} also uses {_name(plane, node, path)}, which is as good as the best one"
        return Hop(node, Event.MULTIPATH, text, prefix, sender)
    return replace(_Comparison(plane, node, prefix, best, path).why_unused(), prefix=prefix, peer=sender)


def _name(plane: ControlPlane, node: str, path: BgpPath) -> str:
    if is_imported(path):
        return f"the path from {plane.sender_of(node, path)}" + (f" by {path.next_hop}" if path.neighbor else "")
    if not path.neighbor:
        return "its own path"
    twins = [each for each in plane.sessions[node].values() if each.peer == plane.sender_of(node, path)]
    way = f" on {path.neighbor}" if len(twins) > 1 else ""
    way += f" with next hop {path.next_hop}" if details_of(path).path_id else ""
    return f"the path from {plane.sender_of(node, path)}{way}"


def _selected(plane: ControlPlane, node: str, prefix: str, best: BgpPath) -> Hop:
    rivals = [path for path in plane.paths(node, prefix) if path.valid and path is not best]
    text = f"{node} selects {_name(plane, node, best)}"
    if not rivals:
        text += ", its only usable one"
    else:
        steps = [_Comparison(plane, node, prefix, best, rival).deciding() for rival in rivals[:8]]
        names = [step[0].name if step else "the tie-breaks" for step in steps]
        agrees = all(not step or step[0].cost < step[1].cost for step in steps)
        text += f"; it wins on {listed(names)}" if agrees else ""
        text += f" (FRR's last step: {best.won_by})" if best.won_by else ""
    return Hop(node, Event.SELECTED, text, prefix, plane.sender_of(node, best) if best.neighbor else None)


class _Comparison:
    def __init__(self, plane: ControlPlane, node: str, prefix: str, best: BgpPath, other: BgpPath) -> None:
        self._plane, self._node, self._prefix, self._best, self._other = plane, node, prefix, best, other
        self._opening = f"{node} prefers {_name(plane, node, best)} to {_name(plane, node, other)}"

    def _option(self, *words: str) -> bool:
        return bool(self._plane.option(self._node, "bgp", *words))

    def _peering(self, path: BgpPath) -> Peering:
        session = self._plane.source_of(self._node, path)
        return self._plane.peering(session) if session else Peering.INTERNAL

    def _steps(self, path: BgpPath) -> Iterator[_Step]:
        weight, length, igp_metric = path.metrics or (0 if path.neighbor else _OWN_WEIGHT, len(path.as_path), 0)
        stale = "llgr-stale" in path.communities
        yield _Step("long-lived staleness", stale, "stale" if stale else "fresh")
        yield _Step("weight", -weight, weight, "weight")
        yield _Step("local preference", -local_preference(path), local_preference(path), "local_preference")
        yield _Step("being its own route", bool(path.neighbor), "learned" if path.neighbor else "own")
        if not self._option("bestpath", "as-path", "ignore"):
            length = len(path.as_path) if self._option("bestpath", "as-path", "confed") else length
            yield _Step("AS path length", length, length, "as_path")
        yield _Step("origin", _ORIGINS.index(path.origin) if path.origin in _ORIGINS else 2, path.origin, "origin")
        if self._best.as_path[:1] == self._other.as_path[:1] or self._option("always-compare-med"):
            lines = self._plane.config(self._node).bgp.find("bgp", "bestpath", "med")
            absent = _WORST_MED if any("missing-as-worst" in line.words for line in lines) else 0
            yield _Step("MED", absent if path.med is None else path.med, path.med or "none", "med")
        if not self._option("bestpath", "peer-type", "multipath-relax"):
            yield _Step("the kind of session", _PEERINGS.index(self._peering(path)), self._peering(path))
        yield _Step("IGP metric", igp_metric, igp_metric)

    def deciding(self) -> tuple[_Step, _Step] | None:
        """The first step, before the tie-breaks, at which the two paths differ."""
        pairs = zip(self._steps(self._best), self._steps(self._other), strict=True)
        return next((pair for pair in pairs if pair[0].cost != pair[1].cost), None)

    def _hop(self, event: Event, text: str, advice: str, lines: tuple[SourceLine, ...] = ()) -> Hop:
        lines = disputed(*lines)
        return Hop(self._node, event, text, lines=lines, advice=advice, code="unused-path", blamed=nodes_of(lines))

    def _unknown(self, event: Event, text: str) -> Hop:
        reason = f"; FRR's last step was {self._best.won_by}" if self._best.won_by else ""
        text = f"the cause is unknown: {text}, and the recorded attributes do not say why{reason}"
        return replace(self._hop(event, text, look_further(self._node, self._prefix)), known=False)

    def why_unused(self) -> Hop:
        pair = self.deciding()
        if not pair:
            return self._not_multipath()
        won, lost = pair
        if won.cost > lost.cost:
            return self._unknown(Event.LOST_SELECTION, self._opening)
        text, lines = f"{self._opening}, on {won.name}: {won.shown} against {lost.shown}", list[SourceLine]()
        plane = self._plane
        found = [
            [
                each
                for each in setters(trail(plane, self._node, self._prefix, path))
                if self._counts(each, won.attribute)
            ]
            for path in (self._best, self._other)
        ]
        # A line that both paths met made no difference.
        for own, others in (found, found[::-1]):
            for each in [each for each in own if each not in others][-1:]:
                text += f"; {each.node} has {plane.cite(each.node, each.line)}"
                lines += plane.lines(each.node, each.line)
        advice = f"to use both, give them the same {won.name}" if won.attribute or "metric" in won.name else ""
        hop = self._hop(Event.LOST_SELECTION, text, advice, tuple(lines))
        return replace(hop, advice=advice or None)

    def _counts(self, setter: Setter, attribute: str) -> bool:
        if setter.attribute != attribute or (attribute == "weight" and setter.node != self._node):
            return False
        speakers = self._plane.speakers
        inside = speakers[setter.node].asn == speakers[self._node].asn or self._plane.confederation_id(self._node)
        return attribute != "local_preference" or bool(inside) or "graceful-shutdown" in setter.line.words

    def _not_multipath(self) -> Hop:
        plane, node, best, other = self._plane, self._node, self._best, self._other
        opening = f"{node} leaves {_name(plane, node, other)} out of its multipath set, although it is as good"
        sessions = [plane.source_of(node, path) for path in (best, other)]
        if not sessions[0] or not sessions[1]:
            return Hop(node, Event.LOST_SELECTION, f"{self._opening}, on a tie-break")
        internal = self._peering(other) is Peering.INTERNAL
        used = [path for path in plane.paths(node, self._prefix) if path.valid and path.multipath]
        limits = [
            line
            for line in plane.config(node).bgp.find("maximum-paths")
            if line.ip_version == version_of(self._prefix) and ("ibgp" in line.words) == internal
        ]
        for line in limits[-1:]:
            number = next((word for word in line.words if word.isdecimal()), "")
            lengths = {len(details_of(path).cluster_list) for path in (best, other)}
            if number and len(used) >= int(number):
                text = f"{opening}: it uses as many paths as {plane.cite(node, line)} allows"
                return self._hop(Event.NOT_MULTIPATH, text, "raise `maximum-paths`", plane.lines(node, line))
            if "equal-cluster-length" in line.words and len(lengths) > 1:
                text = f"{opening}: its cluster list is longer, and {node} has {plane.cite(node, line)}"
                return self._hop(Event.NOT_MULTIPATH, text, "remove `equal-cluster-length`", plane.lines(node, line))
        if not self._option("bestpath", "as-path", "multipath-relax") and self._differ(internal, *sessions):
            what = "their AS paths differ" if internal else "they come from different ASNs"
            text = f"{opening}: {what}, and {node} lacks `multipath-relax`"
            advice = "add `bgp bestpath as-path multipath-relax`; to keep a path idle, lower its local preference"
            return self._hop(Event.NOT_MULTIPATH, text, advice, plane.block(node))
        if not (other.next_hop or "").startswith("fe80:") and any(path.next_hop == other.next_hop for path in used):
            text = f"{opening}: a path in use has the same next hop, {other.next_hop}"
            return self._hop(Event.NOT_MULTIPATH, text, "nothing is lost, unless the next hops are meant to differ")
        return self._unknown(Event.NOT_MULTIPATH, opening)

    def _differ(self, internal: bool, first: Session | None, second: Session | None) -> bool:
        if internal or not first or not second:
            return as_path_of(self._best) != as_path_of(self._other)
        return first.neighbor.remote_asn != second.neighbor.remote_asn
