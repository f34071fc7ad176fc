"""Waiting until a lab has settled.

A lab has settled when two rounds of polling find no pending work and equal counters, and zebra agrees with the kernel.
Pending work is a thread that wants to run, a timer that will change routes, or a queued message.
"""

import socket
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from ...backends.base import RunningNode
from ...backends.pace import SLOWDOWN
from ...common.forks import in_shares
from ...model.fabric import Port
from ...model.intent import Intent
from ...model.recording import HARMLESS_WAIT_SHARE, Activity, Conditions, FrrRun, RouteEvent, Snapshot
from ..frr.bgp import neighbor_name
from ..frr.daemons import Daemons, NoAnswer
from ..frr.zebra import client_messages, route_updates
from ..injectors import Injectors
from ..kernel.devices import Device
from ..kernel.monitor import FibMonitor
from ..kernel.pending import PendingDevices
from ..kernel.reading import read_devices
from ..observer import Observer
from .addresses import MissedAddresses
from .adjacencies import Adjacencies
from .bgp_sessions import BgpSessions
from .deadline import Deadline, Flapping, Starvation
from .hosts import HostChatter
from .next_hops import MultihopTracking
from .poll import Poll
from .router_macs import RouterMacs
from .timers import Scanners, pending_timers
from .warm_starts import WarmStarts

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 1.0
_RECENT_NS = 3_000_000_000
# How long zebra and the kernel may differ once every daemon is idle. After that, the snapshot records the difference.
_DISAGREEMENT_S = 2.0
_ASKS_A_ROUND = 3
# A host finds its gateway with the first. Two hosts with one address would make changes for ever.
_FEWEST_ANNOUNCEMENTS, _MOST_ANNOUNCEMENTS = 2, 6
_LAST_ROUNDS_APART_S = 0.5

_CONTROLLER_SOCKET = "run/fabriclab/idle.sock"
_CONTROLLER_TIMEOUT_S = 30 * SLOWDOWN

_PAUSE_S = 0.05


class Settlement(NamedTuple):
    snapshot: Snapshot
    unsettled: tuple[Activity, ...]
    lost_events: dict[str, str]
    """For each node whose kernel events are incomplete, the reason."""
    waited_s: float = 0.0
    """How long the routers waited for a processor, up to the last change."""
    starved: bool = False
    restored_macs: tuple[str, ...] = ()


class Settler:
    def __init__(
        self,
        intent: Intent,
        nodes: Mapping[str, RunningNode],
        routers: Mapping[str, Daemons],
        injectors: Injectors,
        observer: Observer,
        networks: Mapping[str, int],
        switches: Collection[str] = (),
        frr: Callable[[], Iterable[FrrRun]] = tuple,
    ) -> None:
        self._nodes, self._routers = nodes, routers
        self._new_poll = partial(Poll, intent, nodes, routers)
        self._injectors, self._observer = injectors, observer
        self._sessions, self._scanners, self._adjacencies = BgpSessions(), Scanners(), Adjacencies()
        self._devices = PendingDevices()
        self._addresses, self._tracking, self._macs = MissedAddresses(), MultihopTracking(), RouterMacs(frr)
        # A switch's SVIs are told of the hosts after they have spoken, which can take one more round.
        self._fewest_announcements = _FEWEST_ANNOUNCEMENTS + bool(switches)
        self._hosts = HostChatter(networks, switches)
        self._baseline: Snapshot | None = None
        self._unsynced: set[tuple[str, str]] = set()
        self._delay_s = max((link.delay_ms for link in intent.fabric.links), default=0) / 1000
        self._last_busy = ""
        self._last_change = self._waited_s = 0.0
        self._starvation, self._warm_starts = Starvation(()), WarmStarts(routers, may_skip=False)

    def follow(self, intent: Intent) -> None:
        """A rollout has altered the lab, so the addresses of the baseline no longer say who peers with whom."""
        self._new_poll, self._baseline = partial(Poll, intent, self._nodes, self._routers), None

    def settle(
        self,
        monitor: FibMonitor,
        starvation: Starvation,
        warm_starts: WarmStarts,
        conditions: Conditions,
        deadline_s: float,
    ) -> Settlement:
        self._starvation, self._warm_starts, self._waited_s = starvation, warm_starts, 0.0
        starvation.find_daemons()
        new_poll = partial(self._new_poll, monitor, conditions, deadline_s)
        outcome = self._settle(monitor, lambda: new_poll(warm_starts.may_skip), deadline_s)
        self._baseline = self._baseline or outcome.snapshot
        self._unsynced = _unsynced(outcome.snapshot)
        return outcome._replace(waited_s=self._waited_s, restored_macs=self._macs.end_step())

    def _settle(self, monitor: FibMonitor, new_poll: Callable[[], Poll], deadline_s: float) -> Settlement:
        started = self._last_change = time.monotonic()
        quiet: Poll | None = None
        deadline, flapping = Deadline(deadline_s), Flapping(deadline_s)
        announced: list[float] = []
        while True:
            self._warm_starts.end_those_due()
            began, poll = time.monotonic(), new_poll()
            pending = self._round(poll)
            if not pending and _should_announce(announced, self._last_change, self._fewest_announcements):
                announced.append(time.monotonic())
                if self._hosts.announce(poll):
                    quiet = None
                    time.sleep(2 * self._delay_s)
                    continue
            moving = pending or (_moved_counters(quiet, poll) if quiet else [])
            if quiet and not moving and (quiet.warm_starts or poll.warm_starts):
                self._warm_starts.skip(poll)
                quiet = None
                continue
            if quiet and not moving:
                snapshot = self._observer.snapshot(poll.conditions)
                moving = pending = self._kernel_changes(monitor) or list(self._unfinished(poll, snapshot))
                if not moving:
                    held = tuple(poll.beyond_deadline.values())
                    return Settlement(snapshot, held, _lost_events(monitor, snapshot, changing=set()))
            quiet = None if pending else poll
            if moving:
                now = time.monotonic()
                waited_s = self._starvation.longest_s
                deadline.await_timers(now - started, poll.detecting)
                if deadline.has_passed(now - started, waited_s):
                    # Rounds end at the first busy router, and routes can churn until a hold timer finds the fault.
                    deadline.await_timers(now - started, self._all_timers(new_poll()))
                starved = waited_s > (now - started) * HARMLESS_WAIT_SHARE
                if deadline.has_passed(now - started, waited_s):
                    return self._give_up(new_poll, moving)._replace(starved=starved)
                if starved and (drops := flapping.without_end(poll, now - started)):
                    outcome = self._give_up(new_poll, moving)
                    return outcome._replace(unsettled=(*drops, *outcome.unsettled), starved=True)
                # Polling takes about half of one core, at most, from the routers.
                pause_s = min(max(_SHORTEST_PAUSE_S, now - began), _LONGEST_PAUSE_S)
                time.sleep(max(0.0, min(pause_s, self._warm_starts.next_due_s)))
            else:
                time.sleep(self._delay_s)  # What is still on a long link arrives before the second round.

    def _round(self, poll: Poll) -> list[Activity]:
        """Poll the lab once. Stop at the first sign of work, so that a busy lab is disturbed little."""
        return (
            self._kernel_changes(poll.monitor)
            or self._first_activity(poll)
            or self._awaited(poll)
            or self._kernel_changes(poll.monitor)
        )

    def _kernel_changes(self, monitor: FibMonitor) -> list[Activity]:
        changed = monitor.advance()
        self._starvation.sample()
        if changed:
            self._last_change, self._waited_s = time.monotonic(), self._starvation.routers_s
        return [Activity(node, "its kernel still changes") for node in sorted(changed)]

    def _first_activity(self, poll: Poll) -> list[Activity]:
        """Find a node with pending work. A busy node is asked again, as some node is always handling a keepalive."""

        def first_among(nodes: Sequence[str]) -> tuple[list[Activity], tuple[dict[Any, Any], ...]]:
            found = next(filter(None, (_still_busy(poll, node, _ASKS_A_ROUND) for node in nodes)), [])
            return found, poll.answers

        if self._last_busy in poll.nodes and (found := _still_busy(poll, self._last_busy, 1)):
            return found
        found = []
        for busy, answers in in_shares(first_among, [node for node in poll.nodes if node != self._last_busy]):
            poll.adopt(answers)
            found = found or busy
        self._last_busy = found[0].node if found else self._last_busy
        return found

    def _awaited(self, poll: Poll) -> list[Activity]:
        """The changes that are still bound to happen, although every daemon is idle."""
        quiet_s = time.monotonic() - self._last_change
        dead = [node for node in poll.routers if "exabgp" not in poll.alive(node)]
        try:
            return [*self._addresses.repeat(poll), *self._tracking.repair(poll), *self._macs.restore(poll)] or [
                *self._injectors.pending(dead),  # First: a route passes from ExaBGP's queue to the sockets.
                *self._stacked_devices(poll),
                *self._sessions.pending(poll, self._baseline, quiet_s),
                *self._scanners.pending(poll),
                *self._adjacencies.pending(poll, self._baseline, quiet_s),
            ]
        except NoAnswer as error:
            return [Activity(error.node, error.cause)]

    def _stacked_devices(self, poll: Poll) -> Iterator[Activity]:
        announced = {node: poll.monitor.fib(node).links for node in poll.nodes}
        stacked = (node for node, links in announced.items() if any(e.master or e.parent for e in links.values()))
        if devices := {node: read_devices(poll.nodes[node].network) for node in stacked}:
            for port, description, seconds in self._devices.pending(
                devices, announced, poll.cabling.peer_of, poll.conditions
            ):
                poll.detecting[port.node, description] = seconds
                yield Activity(port.node, description)

    def _all_timers(self, poll: Poll) -> Mapping[tuple[str, str], float]:
        for node in poll.nodes:
            list(_activity(poll, node))
        self._awaited(poll)
        return poll.detecting

    def _unfinished(self, poll: Poll, snapshot: Snapshot) -> Iterator[Activity]:
        yield from (Activity(node, why) for node, why in snapshot.unobserved.items())
        for node, state in snapshot.nodes.items():
            if state.router and (state.router.bfd or ()) != poll.bfd(node):
                yield Activity(node, "BFD sessions still change")
        for node, addresses in self._observer.tentative_addresses.items():
            yield Activity(node, f"the kernel still tests whether {addresses[0]} is unique")
        if time.monotonic() - self._last_change < _DISAGREEMENT_S:
            for node, prefix in sorted(_unsynced(snapshot) - self._unsynced):
                yield Activity(node, f"zebra and the kernel differ on {prefix}")

    def _give_up(self, new_poll: Callable[[], Poll], last_seen: list[Activity]) -> Settlement:
        """Report what still changes. This takes two full rounds, as endless updates show only in the counters."""
        earlier, poll = new_poll(), new_poll()
        activity = [description for node in earlier.nodes for description in _activity(earlier, node)]
        time.sleep(_LAST_ROUNDS_APART_S)
        later = [description for node in poll.nodes for description in _activity(poll, node)]
        counters = _moved_counters(earlier, poll)
        moving = [*(later or activity), *counters, *self._awaited(poll), *_recent_routes(poll.monitor)] or last_seen
        moving = [*moving, *poll.beyond_deadline.values()]
        poll.monitor.advance()
        snapshot = self._observer.snapshot(poll.conditions)
        changing = poll.monitor.advance()
        return Settlement(snapshot, tuple(dict.fromkeys(moving)), _lost_events(poll.monitor, snapshot, changing))


def _should_announce(announced: list[float], last_change: float, fewest: int) -> bool:
    """Hosts speak once the lab is quiet, and again until that changes no kernel."""
    return len(announced) < fewest or (len(announced) < _MOST_ANNOUNCEMENTS and last_change > announced[-1])


def _still_busy(poll: Poll, node: str, asks: int) -> list[Activity]:
    for _ in range(asks):
        poll.forget(node)
        if not (found := list(islice(_activity(poll, node), 1))):
            break
    return found


def _activity(poll: Poll, node: str) -> Iterator[Activity]:
    try:
        yield from (Activity(node, description) for description in node_activity(poll, node))
    except NoAnswer as error:
        yield Activity(error.node, error.cause)


def _moved_counters(earlier: Poll, later: Poll) -> list[Activity]:
    return [Activity(*key) for key, count in later.counters.items() if earlier.counters.get(key) != count]


def _unsynced(snapshot: Snapshot) -> set[tuple[str, str]]:
    routers = {name: node.router for name, node in snapshot.nodes.items() if node.router}
    return {(name, prefix) for name, router in routers.items() for prefix in router.unsynced} | {
        (name, f"{prefix} in VRF {vrf}")
        for name, router in routers.items()
        for vrf, routing in router.vrf_routing.items()
        for prefix in routing.unsynced
    }


def _recent_routes(monitor: FibMonitor) -> Iterator[Activity]:
    since = time.monotonic_ns() - _RECENT_NS
    latest = {
        event.node: event.prefix for event in monitor.events if isinstance(event, RouteEvent) and event.time > since
    }
    return (Activity(node, f"routes still change, such as {prefix}") for node, prefix in sorted(latest.items()))


def _lost_events(monitor: FibMonitor, snapshot: Snapshot, changing: set[str]) -> dict[str, str]:
    """The nodes whose events are incomplete, with the reason.

    The nodes in `changing` changed while they were read, so their events need not match the snapshot.
    """
    lost = {}
    for name, node in snapshot.nodes.items():
        if name in monitor.overflowed:
            lost[name] = "events came faster than they could be read; raise the sysctl net.core.rmem_max"
        elif name not in changing and (differences := monitor.differences(name, node.kernel)):
            lost[name] = f"its events do not explain the state of {', '.join(differences[:5])}"
    return lost


def node_activity(poll: Poll, node: str) -> Iterator[str]:
    yield from _carriers(poll, node)
    daemons = poll.alive(node)
    if busy := poll.routers[node].busy(daemons):
        yield f"{busy} is busy"
    yield from pending_timers(poll, node)
    if "zebra" in daemons:
        poll.counters[node, "zebra still changes routes"] = route_updates(poll.routers[node])
        if poll.has_overlay(node):
            poll.counters[node, "zebra and bgpd still exchange routes, VNIs or hosts"] = client_messages(
                poll.routers[node]
            )
    if "bgpd" in daemons:
        yield from _bgp_messages(poll, node)
    if "exabgp" in daemons:
        yield from _controller(poll, node)


def _carriers(poll: Poll, node: str) -> Iterator[str]:
    """Describe each carrier change that the kernel has not yet reported to FRR."""
    for port in poll.intent.fabric.ports_of[node]:
        near, far = _link(poll, port), _link(poll, poll.cabling.peer_of[port])
        if near and far and not near.running == near.carrier == (near.up and far.up):
            yield f"the carrier of {port.interface} is changing"


def _link(poll: Poll, port: Port) -> Device | None:
    return poll.monitor.fib(port.node).link_named(port.interface)


def _bgp_messages(poll: Poll, node: str) -> Iterator[str]:
    for vrf, neighbor, entry in poll.every_neighbor(node):
        name, stats = neighbor_name(vrf, neighbor), entry["messageStats"]
        counts = [stats[f"{kind}{way}"] for kind in ("updates", "routeRefresh") for way in ("Sent", "Recv")]
        poll.counters[node, f"BGP updates still pass to or from {name}"] = counts, entry["connectionsEstablished"]
        unsent = any(settings.get("packetQueueLength") for settings in entry.get("addressFamilyInfo", {}).values())
        # A router with many neighbours always has some keepalive queued. If it is an update, a counter will move.
        if entry["bgpState"] == "Clearing" or stats["depthInq"] > 1 or stats["depthOutq"] > 1 or unsent:
            yield f"bgpd has messages queued for {name}"


def _controller(poll: Poll, node: str) -> Iterator[str]:
    """Ask a node's aggregation controller what it still has to do. It answers with an empty line if it is idle."""
    with socket.socket(socket.AF_UNIX) as controller:
        controller.settimeout(_CONTROLLER_TIMEOUT_S)
        try:
            controller.connect(str(poll.nodes[node].root / _CONTROLLER_SOCKET))
            with controller.makefile() as answer:
                line = answer.readline()
        except FileNotFoundError:
            return
        except OSError:
            line = ""
    if line != "\n":
        yield line.strip() or "the aggregation controller does not answer"


def wait_until_idle(routers: Iterable[Daemons], patience_s: float) -> None:
    """Wait until each router has been idle for a moment after booting.

    This only saves work, because a large lab rewrites its tables many times before then. It proves nothing.
    """
    end = time.monotonic() + patience_s
    for router in routers:
        with suppress(NoAnswer):
            while (router.busy(alive := router.alive()) or _is_starting(router, alive)) and time.monotonic() < end:
                time.sleep(_PAUSE_S)


def _is_starting(router: Daemons, alive: Collection[str]) -> bool:
    """bgpd starts its sessions a second after the end of its config."""
    timers = router.timers("bgpd") if "bgpd" in alive else ()
    return any(function == "bgp_config_finish" and left_s <= 1 for function, left_s in timers)
