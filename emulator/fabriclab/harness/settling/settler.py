"""A lab has settled when two rounds find nothing pending and equal counters, and zebra agrees with the kernel."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

from ...backends.base import RunningNode
from ...model.intent import Intent
from ...model.recording import HARMLESS_WAIT_SHARE, Conditions, RouteEvent, Snapshot
from ..frr.daemons import Daemons, NoAnswer
from ..injectors import Injectors
from ..kernel.watch import KernelWatch
from ..observer import Observer
from .activity import node_activity
from .adjacencies import Adjacencies
from .bgp_sessions import BgpSessions
from .deadline import Deadline
from .look import Look
from .scanner import Scanners
from .starvation import Starvation

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 1.0
_RECENT_NS = 3_000_000_000
# Every daemon is idle by then. What still differs is a fault of FRR's, which the snapshot shows.
_DISAGREEMENT_S = 2.0
_ASKS_A_ROUND = 3
_LAST_ROUNDS_APART_S = 0.5


class Outcome(NamedTuple):
    snapshot: Snapshot
    unsettled: tuple[str, ...]
    lost_events: dict[str, str]
    """Why, for each node that lost some."""
    waited_s: float = 0.0
    """For how long routers waited for a processor, up to the last change."""
    starved: bool = False


class Settler:
    def __init__(
        self,
        intent: Intent,
        nodes: Mapping[str, RunningNode],
        routers: Mapping[str, Daemons],
        injectors: Injectors,
        observer: Observer,
    ) -> None:
        self._new_look = partial(Look, intent, nodes, routers)
        self._injectors, self._observer = injectors, observer
        self._sessions, self._scanners, self._adjacencies = BgpSessions(), Scanners(), Adjacencies()
        self._baseline: Snapshot | None = None
        self._unsynced: set[tuple[str, str]] = set()
        self._delay_s = max((link.delay_ms for link in intent.fabric.links), default=0) / 1000
        self._last_busy = ""
        self._last_change = self._waited_s = 0.0
        self._starvation = Starvation(())

    def settle(self, watch: KernelWatch, starvation: Starvation, conditions: Conditions, deadline_s: float) -> Outcome:
        self._starvation, self._waited_s = starvation, 0.0
        starvation.find_daemons()
        outcome = self._settle(watch, partial(self._new_look, watch, conditions, deadline_s), deadline_s)
        self._baseline = self._baseline or outcome.snapshot
        self._unsynced = _unsynced(outcome.snapshot)
        return outcome._replace(waited_s=self._waited_s)

    def _settle(self, watch: KernelWatch, new_look: Callable[[], Look], deadline_s: float) -> Outcome:
        started = self._last_change = time.monotonic()
        quiet: Look | None = None
        deadline = Deadline(deadline_s)
        while True:
            began, look = time.monotonic(), new_look()
            pending = self._round(look)
            moving = pending or (_moved_counters(quiet, look) if quiet else [])
            if quiet and not moving:
                snapshot = self._observer.snapshot(look.conditions)
                moving = pending = self._kernel_changes(watch) or list(self._unfinished(look, snapshot))
                if not moving:
                    held = tuple(look.beyond_deadline.values())
                    return Outcome(snapshot, held, _lost_events(watch, snapshot, changing=set()))
            quiet = None if pending else look
            if moving:
                now = time.monotonic()
                waited_s = self._starvation.longest_s
                deadline.await_timers(now - started, look.detecting)
                if deadline.has_passed(now - started, waited_s):
                    # Rounds end at the first busy router, and routes can churn until a hold timer finds the fault.
                    deadline.await_timers(now - started, self._all_timers(new_look()))
                if deadline.has_passed(now - started, waited_s):
                    starved = waited_s > (now - started) * HARMLESS_WAIT_SHARE
                    return self._give_up(new_look, moving)._replace(starved=starved)
                # Polling takes about half of one core, at most, from the routers.
                time.sleep(min(max(_SHORTEST_PAUSE_S, now - began), _LONGEST_PAUSE_S))
            else:
                time.sleep(self._delay_s)  # What is still on a long link arrives before the second round.

    def _round(self, look: Look) -> list[str]:
        """Stops at the first sign of work, so that a busy lab is asked little."""
        return (
            self._kernel_changes(look.watch)
            or self._first_activity(look)
            or self._awaited(look)
            or self._kernel_changes(look.watch)
        )

    def _kernel_changes(self, watch: KernelWatch) -> list[str]:
        changed = watch.advance()
        self._starvation.sample()
        if changed:
            self._last_change, self._waited_s = time.monotonic(), self._starvation.routers_s
        return [f"{node}: its kernel still changes" for node in sorted(changed)]

    def _first_activity(self, look: Look) -> list[str]:
        """A node is asked again before the round is dropped: in a large lab, some node always handles a keepalive."""
        for node in sorted(look.nodes, key=lambda name: name != self._last_busy):
            for _ in range(1 if node == self._last_busy else _ASKS_A_ROUND):
                look.forget(node)
                if not (found := list(islice(_activity(look, node), 1))):
                    break
            if found:
                self._last_busy = node
                return found
        return []

    def _awaited(self, look: Look) -> list[str]:
        """What is bound to happen, although every daemon is idle."""
        still_s = time.monotonic() - self._last_change
        dead = [node for node in look.routers if "exabgp" not in look.alive(node)]
        try:
            return [
                *self._injectors.pending(dead),  # First: a route passes from ExaBGP's queue to the sockets.
                *self._sessions.pending(look, self._baseline, still_s),
                *self._scanners.pending(look),
                *self._adjacencies.pending(look, self._baseline, still_s),
            ]
        except NoAnswer as error:
            return [str(error)]

    def _all_timers(self, look: Look) -> Mapping[tuple[str, str], float]:
        for node in look.nodes:
            list(_activity(look, node))
        self._awaited(look)
        return look.detecting

    def _unfinished(self, look: Look, snapshot: Snapshot) -> Iterator[str]:
        yield from (f"{node}: {why}" for node, why in snapshot.unobserved.items())
        for node, state in snapshot.nodes.items():
            if state.router and (state.router.bfd or ()) != look.bfd(node):
                yield f"{node}: BFD sessions still change"
        for node, addresses in self._observer.testing_addresses.items():
            yield f"{node}: the kernel still tests whether {addresses[0]} is unique"
        if time.monotonic() - self._last_change < _DISAGREEMENT_S:
            for node, prefix in sorted(_unsynced(snapshot) - self._unsynced):
                yield f"{node}: zebra and the kernel differ on {prefix}"

    def _give_up(self, new_look: Callable[[], Look], last_seen: list[str]) -> Outcome:
        """Two whole rounds: an exchange of updates that never ends shows only in the counters."""
        earlier, look = new_look(), new_look()
        activity = [phrase for node in earlier.nodes for phrase in _activity(earlier, node)]
        time.sleep(_LAST_ROUNDS_APART_S)
        later = [phrase for node in look.nodes for phrase in _activity(look, node)]
        counters = _moved_counters(earlier, look)
        moving = [*(later or activity), *counters, *self._awaited(look), *_recent_routes(look.watch)] or last_seen
        moving = [*moving, *look.beyond_deadline.values()]
        look.watch.advance()
        snapshot = self._observer.snapshot(look.conditions)
        changing = look.watch.advance()
        return Outcome(snapshot, tuple(dict.fromkeys(moving)), _lost_events(look.watch, snapshot, changing))


def _activity(look: Look, node: str) -> Iterator[str]:
    try:
        yield from (f"{node}: {phrase}" for phrase in node_activity(look, node))
    except NoAnswer as error:
        yield str(error)


def _moved_counters(earlier: Look, later: Look) -> list[str]:
    return [": ".join(key) for key, count in later.counters.items() if earlier.counters.get(key) != count]


def _unsynced(snapshot: Snapshot) -> set[tuple[str, str]]:
    return {(name, prefix) for name, node in snapshot.nodes.items() if node.router for prefix in node.router.unsynced}


def _recent_routes(watch: KernelWatch) -> Iterator[str]:
    since = time.monotonic_ns() - _RECENT_NS
    latest = {
        event.node: event.prefix for event in watch.events if isinstance(event, RouteEvent) and event.time > since
    }
    return (f"{node}: routes still change, such as {prefix}" for node, prefix in sorted(latest.items()))


def _lost_events(watch: KernelWatch, snapshot: Snapshot, changing: set[str]) -> dict[str, str]:
    """`changing` names the nodes that changed while they were read, whose events go on past the snapshot."""
    lost = {}
    for name, node in snapshot.nodes.items():
        if name in watch.overflowed:
            lost[name] = "events came faster than they could be read; raise the sysctl net.core.rmem_max"
        elif name not in changing and (differences := watch.differences(name, node.kernel)):
            lost[name] = f"its events do not explain the state of {', '.join(differences[:5])}"
    return lost
