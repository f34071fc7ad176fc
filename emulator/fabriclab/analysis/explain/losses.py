"""Finds where a route was lost: at a session between the routers that have it and those that lack it.

Several sessions may keep a route out, and most of them are meant to. The one to blame is, in this order: under a
fault, one whose route is held as invalid; one that is broken; one that carried the route at the baseline; one from
which the route would have gone on to the router that needs it; and one on the shortest way from the origin.
"""

import heapq
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from itertools import count

from ...model.bgp import BgpPath
from ..frr.policy import PolicyResult
from ..frr.routers import router_of
from ..frr.sessions import DownReason, Session
from ..intent.router_graph import default_lines
from .control_plane import ControlPlane, HeldRoute, covering, disputed, length_of, nodes_of, version_of
from .crossing import Crossing
from .model import Event, Hop
from .origination import idle_origin, not_originated, unmade_aggregate
from .policy_text import denies_by_omission, uses_undefined_name, wanted_instead
from .prediction import Obstacle, predict_receiving, predict_sending
from .trail import Stage, originated_default, trail

WhyBroken = Callable[[Session, int], Hop | None]
"""Why a session carries no routes of an IP version. None if it does, or if a fault is bound to keep it down."""

_NEAREST_SESSIONS = 12
_PREDICTED_CROSSINGS = 200
# Work is counted in sessions visited. A large lab may lose thousands of routes at each router, so after the first
# amount an earlier answer is used wherever it still holds; and after the second, findings ask no more.
_THOROUGH_WORK, _ALL_WORK = 60_000, 600_000
_QUESTION_WORK, _CROSSING_WORK = 5, 25
_BY_DESIGN = (Obstacle.SUPPRESSED, Obstacle.AS_LOOP, Obstacle.SENDER_LOOP, Obstacle.NOT_REFLECTED)


@dataclass(frozen=True)
class Loss:
    hop: Hop
    stages: tuple[Stage, ...] = ()
    """The route's way to the last router that has it."""
    on_detour: bool = False
    """At the baseline the route came another way, so this session may be meant to stop it."""


@dataclass(frozen=True)
class _Border:
    """A session from a router that has the route to one that lacks it."""

    holder: str
    lacking: str
    session: Session
    """Usually the lacking router's end. It is the holder's where only that one is configured."""


class Losses:
    def __init__(self, plane: ControlPlane, baseline: ControlPlane | None, why_broken: WhyBroken) -> None:
        self.plane, self._baseline, self._why_broken = plane, baseline, why_broken
        self._work = 0
        self._blamed: dict[str, list[tuple[_Border, object, Loss]]] = {}
        self._regions: dict[tuple[str, int], tuple[Container[str], Loss | None]] = {}
        self._unoriginated: dict[tuple[str, int], Hop | None] = {}

    @property
    def is_exhausted(self) -> bool:
        return self._work > _ALL_WORK

    def find(self, node: str, destination: str, *, shortest: int = 0, every: bool = False) -> list[Loss]:
        """Why `node` has no route to the destination that is at least `shortest` bits long, the likeliest first."""
        plane = self.plane
        prefixes = [each for each in covering(destination) if each in plane.known_prefixes]
        prefixes = [each for each in prefixes if length_of(each) >= shortest]
        self._work += _QUESTION_WORK
        if self._work > _THOROUGH_WORK and not every:
            region, loss = self._regions.get((destination, len(prefixes)), ((), None))
            if node in region or (loss := self._as_before(node, destination, prefixes)):
                return [loss] if loss else []
        if (destination, shortest) not in self._unoriginated:
            self._work += len(plane.speakers)
            self._unoriginated[destination, shortest] = self._never_made(destination, prefixes)
        if hop := self._unoriginated[destination, shortest]:
            return [Loss(hop)]
        search = _Search(self, node, destination, prefixes)
        found = search.losses(every) or self._idle(destination, shortest)
        self._regions[destination, len(prefixes)] = search.region, next(iter(found), None)
        return found

    def _never_made(self, destination: str, prefixes: list[str]) -> Hop | None:
        plane = self.plane
        if hop := not_originated(plane, destination):
            return hop
        if any(plane.best(name, each) for each in prefixes if length_of(each) for name in plane.speakers):
            return None
        # An aggregate may lack its parts only because of a loss elsewhere, so it counts where it is itself asked for.
        meant = (destination, *(each for each in prefixes if length_of(each))) if length_of(destination) else ()
        return next(filter(None, (idle_origin(plane, each) for each in meant)), None)

    def _idle(self, destination: str, shortest: int) -> list[Loss]:
        around = (each for each in covering(destination) if length_of(each) >= shortest)
        return [Loss(hop) for each in around if (hop := idle_origin(self.plane, each))][:1]

    def _as_before(self, node: str, destination: str, prefixes: list[str]) -> Loss | None:
        """The loss of one of the node's last routes, if this route is stopped there in the same way."""
        for border, outcome, loss in self._blamed.get(node, ()):
            offered = self.offered(border, destination, prefixes)
            if len(offered) == 1 and not self.leading(border.lacking, destination, prefixes):
                if broken := self.broken(border, destination):
                    return Loss(broken)
                crossing = self.crossing(border, offered[0])
                if crossing and outcome and _outcome(crossing) == outcome:
                    return replace(loss, on_detour=self.is_detour(node, border, offered[0], destination))
        return None

    def remember(self, node: str, border: _Border, loss: Loss, crossing: Crossing | None = None) -> None:
        """A loss that also names another router's lines depends on the route's way, so it is not used again."""
        alone = crossing and loss.hop.event in (Event.NOT_SENT, Event.DENIED) and loss.hop.blamed == (loss.hop.node,)
        outcome = _outcome(crossing) if crossing and alone else None
        self._blamed[node] = [(border, outcome, loss), *self._blamed.get(node, ())][:2]

    def spend(self, work: int) -> None:
        self._work += work

    def leading(self, node: str, destination: str, prefixes: list[str]) -> list[str]:
        """The node's BGP routes that lead to the destination. A discard route of its own leads nowhere."""
        found: list[str] = []
        for prefix in prefixes:
            best = self.plane.best(node, prefix)
            if not best or (not best.neighbor and best.local_preference == 0):
                continue
            leads = bool(found) or not best.aggregate or prefix == destination
            route = None if leads else self.plane.longest_match(node, destination)
            if leads or (route and route[1].hops and length_of(route[0]) > length_of(prefix)):
                found.append(prefix)
        return found

    def offered(self, border: _Border, destination: str, prefixes: list[str]) -> list[str]:
        """What the holder could send, with what it is most plainly meant to send first."""
        plane, own = self.plane, self.sender_end(border)
        found = self.leading(border.holder, destination, prefixes)
        defaults = [each for each in prefixes[-1:] if own and originated_default(plane, own, each)]
        aggregates = [each for each in found if (best := plane.best(border.holder, each)) and best.aggregate]
        return list(dict.fromkeys((*defaults, *aggregates, *found)))

    def sender_end(self, border: _Border) -> Session | None:
        return border.session if border.session.node == border.holder else self.plane.far_end(border.session)

    def broken(self, border: _Border, destination: str) -> Hop | None:
        return self._why_broken(border.session, version_of(destination))

    def crossing(self, border: _Border, prefix: str) -> Crossing | None:
        own = self.sender_end(border)
        self._work += _CROSSING_WORK
        return Crossing(self.plane, own, prefix) if own and own.neighbor.established else None

    def carried_before(self, border: _Border, prefix: str) -> bool:
        paths = self._baseline.paths(border.lacking, prefix) if self._baseline else ()
        return any(path.multipath and path.neighbor == border.session.neighbor.name for path in paths)

    def is_detour(self, node: str, border: _Border, prefix: str, destination: str) -> bool:
        """The prefix may be a shorter one, such as a default route, in place of the one that the node had."""
        longer = (each for each in covering(destination) if length_of(each) >= length_of(prefix))
        had_it = any(self._baseline.best(node, each) for each in longer) if self._baseline else False
        return had_it and not self.carried_before(border, prefix)


class _Search:
    def __init__(self, losses: Losses, node: str, destination: str, prefixes: list[str]) -> None:
        self._losses, self._plane = losses, losses.plane
        self._node, self._destination, self._prefixes = node, destination, prefixes
        specific = [each for each in prefixes if length_of(each)]
        held = any(self._plane.best(name, each) for each in specific for name in self._plane.speakers)
        # A default route only takes the traffic to another router, so it counts where there is nothing longer.
        self._telling = specific if held else prefixes
        self._distance = {node: 0}
        self._served: dict[str, bool] = {}
        """For routers that have only a default route, whether it leads to one that has the route."""
        self._borders = list(self._walk())

    @property
    def region(self) -> Container[str]:
        """The routers around the first one that also lack the route."""
        return self._distance

    def _walk(self) -> Iterator[_Border]:
        """Spreads over the routers that lack the route, and gives their sessions to those that have it."""
        plane, lacking, holds = self._plane, [self._node], dict[str, bool]()
        for node in lacking:
            self._losses.spend(len(plane.peers(node)))
            for peer, session in plane.peers(node):
                if session.down_reason is DownReason.CUT or peer == self._node:
                    continue
                if peer not in holds:
                    holds[peer] = self._has_route(peer)
                border = _Border(peer, node, session)
                if holds[peer] or self._withholds_default(border):
                    yield border
                if not holds[peer] and peer not in self._distance and peer in plane.snapshot.nodes:
                    self._distance[peer] = self._distance[node] + 1
                    lacking.append(peer)

    def _has_route(self, node: str) -> bool:
        plane = self._plane
        if plane.bgp(node):
            return bool(self._losses.leading(node, self._destination, self._telling))
        attached = (owner for subnet in covering(self._destination) for owner, _ in plane.attached.get(subnet, ()))
        return bool(router_of(plane.snapshot, node)) and node in attached

    def _withholds_default(self, border: _Border) -> bool:
        """Whether the lacking router has no default route, and could have one on this session that would serve."""
        if not self._prefixes or length_of(default := self._prefixes[-1]) or self._plane.best(border.lacking, default):
            return False
        own = self._losses.sender_end(border)
        if own and originated_default(self._plane, own, default):
            return True
        if border.holder not in self._served and (path := self._plane.best(border.holder, default)):
            upstream = trail(self._plane, border.holder, default, path)[:-1]
            self._served[border.holder] = any(self._has_route(stage.node) for stage in upstream)
        return self._served.get(border.holder, False)

    def losses(self, every: bool) -> list[Loss]:
        losses, destination, found = self._losses, self._destination, []
        if not every and (refused := self._refused_under_fault()):
            return [refused]
        for border in self._borders:
            if hop := losses.broken(border, destination):
                losses.remember(self._node, border, Loss(hop))
                held = losses.leading(border.holder, destination, self._prefixes)
                crossing = held and (own := losses.sender_end(border)) and Crossing(self._plane, own, held[0])
                found.append(Loss(hop, tuple(crossing.stages()) if crossing else ()))
                if not every or len(found) >= _NEAREST_SESSIONS:
                    return found
        ranked = sorted(self._candidates(), key=lambda each: each[0])
        for _, border, crossing, blocked in ranked if every else ranked[:1]:
            loss = self._meant_instead(border, crossing, blocked) or Loss(crossing.loss(), tuple(crossing.stages()))
            if not found:
                losses.remember(self._node, border, loss, crossing)
            found.append(replace(loss, on_detour=losses.is_detour(self._node, border, crossing.prefix, destination)))
        return found

    def _refused_under_fault(self) -> Loss | None:
        """A fault is meant to bring sessions down. A router that holds the route as invalid is not meant to."""
        plane, now = self._plane, self._plane.snapshot.conditions
        for border in self._borders if now.down or now.powered_off or now.drops or now.crashed else ():
            paths = (path for prefix in self._telling for path in plane.paths(border.lacking, prefix))
            if any(not path.valid and path.neighbor == border.session.neighbor.name for path in paths):
                for crossing in self._crossings(border):
                    if crossing.arrived and not self._blocked_onward(border, crossing):
                        return Loss(crossing.loss(), tuple(crossing.stages()))
        return None

    def _candidates(self) -> Iterator[tuple[tuple[int, ...], _Border, Crossing, "_Blocked | None"]]:
        losses, plane = self._losses, self._plane

        def length(border: _Border) -> int:
            paths = filter(None, (plane.best(border.holder, each) for each in self._prefixes))
            return self._distance[border.lacking] + next((_hops_from_origin(path) for path in paths), 0)

        for border in sorted(self._borders, key=length)[:_NEAREST_SESSIONS]:
            for order, crossing in enumerate(self._crossings(border)):
                stop = crossing.obstacle
                blocked = self._blocked_onward(border, crossing)
                policy = stop.policy if stop else None
                undefined = policy and uses_undefined_name(policy)
                before = losses.carried_before(border, crossing.prefix)
                by_design = bool(stop and stop.obstacle in _BY_DESIGN)
                rank = not undefined, not before, bool(blocked), length(border), order, by_design
                yield rank, border, crossing, blocked

    def _crossings(self, border: _Border) -> list[Crossing]:
        """The routes that do not cross. A default route comes first only if the others seem meant to stay."""
        offered = self._losses.offered(border, self._destination, self._prefixes)[:3]
        missing = (prefix for prefix in offered if not self._plane.best(border.lacking, prefix))
        found = [each for prefix in missing if (each := self._losses.crossing(border, prefix)) and each.sending]
        # A route that came from the lacking router is of no use to it.
        found = [each for each in found if not self._came_from(border, each)]
        stops = (each.obstacle for each in found if length_of(each.prefix))
        meant = all(
            stop
            and (
                stop.obstacle is Obstacle.SUPPRESSED
                or (stop.obstacle is Obstacle.POLICY and stop.policy and denies_by_omission(stop.policy))
            )
            for stop in stops
        )
        # A route that arrives and cannot be used was let through on purpose, so it comes before any that is filtered.
        return sorted(found, key=lambda each: (not each.arrived, bool(length_of(each.prefix)) == meant))

    def _came_from(self, border: _Border, crossing: Crossing) -> bool:
        could_have = not length_of(crossing.prefix) or self._plane.paths(border.lacking, crossing.prefix)
        return bool(could_have) and any(stage.node == border.lacking for stage in crossing.stages())

    def _blocked_onward(self, border: _Border, crossing: Crossing) -> "_Blocked | None":
        """Predicts the route's way on, had it crossed. None if it would have come to the router that needs it."""
        plane, own = self._plane, self._losses.sender_end(border)
        far = plane.far_end(own) if own else None
        if not far or not crossing.sending:
            return None
        blocked = _Blocked()
        arrived = crossing.receiving or predict_receiving(plane, far, crossing.sending.held)
        if not crossing.was_sent and arrived.obstacle not in (None, Obstacle.FIRST_AS) and not arrived.is_unknown:
            return _Blocked(far, arrived.policy)
        order, reached = count(), {border.lacking}
        waiting: list[tuple[int, int, str, HeldRoute]] = [(0, 0, border.lacking, arrived.held)]
        left = _PREDICTED_CROSSINGS
        while waiting:
            *_, node, held = heapq.heappop(waiting)
            if node == self._node or left <= 0:
                return None
            onward = [each for each in plane.sessions[node].values() if each.peer in self._distance]
            for session in sorted(onward, key=lambda each: self._distance[each.peer or ""]):
                far = plane.far_end(session)
                if not far or far.node in reached or not session.neighbor.established or self._node in reached:
                    continue
                left -= 1
                self._losses.spend(_CROSSING_WORK // 2)
                sent = predict_sending(plane, session, held)
                got = sent if sent.obstacle else predict_receiving(plane, far, sent.held)
                if got.obstacle and not got.is_unknown:
                    blocked = blocked if blocked.policy else _Blocked(session if got is sent else far, got.policy)
                else:
                    reached.add(far.node)
                    heapq.heappush(waiting, (self._distance[far.node], next(order), far.node, got.held))
        return blocked

    def _meant_instead(self, border: _Border, crossing: Crossing, blocked: "_Blocked | None") -> Loss | None:
        """A filter that permits only a shorter prefix is as meant, if that prefix is what went missing."""
        plane, stop = self._plane, crossing.obstacle
        own = self._losses.sender_end(border)
        here = _Blocked(own and (plane.far_end(own) if crossing.was_sent else own), stop.policy if stop else None)
        for place in (here, blocked):
            if not place or not place.session or not place.policy or not place.policy.applied_by:
                continue
            inbound = place.policy.applied_by.words[-1] == "in"
            sender = (place.session.peer if inbound else None) or place.session.node
            for prefix, line in wanted_instead(place.policy):
                if plane.best(sender, prefix) or length_of(prefix) >= length_of(self._destination):
                    continue
                if any(plane.best(name, prefix) for name in plane.speakers):
                    found = self._losses.find(sender, prefix, shortest=length_of(prefix))
                    return found[0] if found else None
                if hop := idle_origin(plane, prefix):
                    return Loss(hop)
                if "le" in line.words:  # It permits a range of lengths, and so asks for no aggregate.
                    continue
                if not length_of(prefix) and default_lines(plane.config(sender), version_of(prefix)):
                    continue
                made, filtering = unmade_aggregate(plane, sender, prefix), place.session.node
                wanted = f"{filtering} permits {prefix} with {plane.cite(filtering, line)}, but {made.text}"
                lines = (*made.lines, *plane.lines(filtering, line))
                hop = replace(made, text=wanted, advice=f"{made.advice}, or permit the longer prefixes on {filtering}")
                if place is here:
                    hop = crossing.loss()
                    advice = f"{hop.advice}; or, to send {prefix} in its place, {made.advice}"
                    hop, lines = replace(hop, text=f"{hop.text}; {made.text}", advice=advice), (*hop.lines, *lines)
                hop = replace(hop, lines=disputed(*lines), blamed=nodes_of(lines))
                return Loss(hop, tuple(crossing.stages()))
        return None


@dataclass(frozen=True)
class _Blocked:
    """Where a route would be stopped, and by which policy."""

    session: Session | None = None
    policy: PolicyResult | None = None


def _hops_from_origin(path: BgpPath) -> int:
    """An estimate that needs no walk along the path."""
    reflected = len(path.details.cluster_list) if path.details else 0
    return max(len(set(path.as_path)), bool(path.neighbor)) + reflected


def _outcome(crossing: Crossing) -> object:
    """What is equal for two routes that the same rules stop in the same way."""
    stop = crossing.obstacle
    policy = stop.policy if stop else None
    clauses = (*policy.lists, *(clause for each in policy.tried for clause in each.clauses)) if policy else ()
    answers = [(each.statement, each.matched, each.entry) for each in clauses]
    return stop and (crossing.was_sent, stop.obstacle, stop.line, stop.detail, policy and policy.applied_by, answers)
