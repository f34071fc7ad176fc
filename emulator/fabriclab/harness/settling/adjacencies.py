"""Waiting for OSPF, IS-IS and BFD to find the neighbours that are there, and to lose those that are not."""

import time
from collections.abc import Hashable, Iterator

from ...analysis.frr.sessions import BfdSession, DownReason, bfd_sessions
from ...model.fabric import Port
from ...model.kernel import vrf_of
from ...model.recording import Activity, Snapshot
from ..frr.adjacencies import IGPS, IgpInterface, isis_databases
from .poll import Poll

# Beyond two hellos: enough for two retransmissions of a database exchange, or for a round of IS-IS CSNPs.
_EXCHANGE_S = 12.0
# BFD sends once a second until it is up.
_BFD_HANDSHAKE_S = 10.0


class Adjacencies:
    """Decides which adjacencies to wait for. One that has not formed after a few hellos never will.

    The hellos count from the last change of a kernel or of the neighbours. Neighbours can change with no kernel change:
    the election of a designated router ends after 40 s, and only then are databases exchanged.
    """

    def __init__(self) -> None:
        self._since: dict[Hashable, tuple[object, float]] = {}

    def pending(self, poll: Poll, baseline: Snapshot | None, quiet_s: float) -> Iterator[Activity]:
        """Describe each adjacency that is still changing. `quiet_s` is the time since any kernel last changed."""
        yield from self._igps(poll, quiet_s)
        if poll.running("bfdd"):
            yield from self._bfd(poll, baseline, quiet_s)

    def _unchanged_s(self, key: Hashable, state: object) -> float:
        now = time.monotonic()
        if key not in self._since or self._since[key][0] != state:
            self._since[key] = state, now
        return now - self._since[key][1]

    def _igps(self, poll: Poll, quiet_s: float) -> Iterator[Activity]:
        for daemon, (protocol, read) in IGPS.items():
            routers = {node: read(poll.routers[node], poll.vrfs(node)) for node in poll.running(daemon)}
            interfaces = {Port(node, name): each for node, listed in routers.items() for name, each in listed.items()}
            for port, interface in interfaces.items():
                poll.counters[port.node, f"{protocol} neighbours on {port.interface} still change"] = interface.adjacent
                heard = _heard(poll, port, interfaces)
                if heard is None and _has_faults(poll) and interface.silent_s > quiet_s:
                    poll.detecting[port.node, f"{protocol} on {port.interface}"] = interface.dead_s
                    yield Activity(port.node, f"{protocol} on {port.interface} has yet to hear its neighbours again")
                states = [(each.electing, each.adjacent, each.forming) for each in (interface, *(heard or ()))]
                if description := _adjacency(
                    interface, heard, min(quiet_s, self._unchanged_s((protocol, port), states))
                ):
                    yield Activity(port.node, f"{protocol} on {port.interface} {description}")
            if daemon == "isisd" and quiet_s < _EXCHANGE_S:
                yield from _isis_flooding(poll, interfaces)

    def _bfd(self, poll: Poll, baseline: Snapshot | None, quiet_s: float) -> Iterator[Activity]:
        for node in poll.running("bfdd"):
            poll.counters[node, "BFD sessions still change"] = poll.bfd(node)
        for session in bfd_sessions(poll.intent.fabric, poll.outline, baseline):
            node, end = session.node, session.end
            key = node, end.vrf, end.address, end.interface, end.local_address, end.multihop
            unchanged_s = self._unchanged_s(key, (end.status == "up", session.mirror is None))
            if end.status == "up":
                if not _is_heard(poll, session) or (
                    session.peer and not session.mirror and unchanged_s < _BFD_HANDSHAKE_S
                ):
                    yield Activity(node, f"BFD has yet to notice that {end.address} has gone")
            elif min(quiet_s, unchanged_s) < _BFD_HANDSHAKE_S and _may_come_up(poll, session):
                yield Activity(node, f"BFD with {end.address} has yet to come up")


def _has_faults(poll: Poll) -> bool:
    now = poll.conditions
    return bool(now.down or now.drops or now.powered_off or now.crashed or now.rewired or now.reconfigured)


def _heard(poll: Poll, port: Port, interfaces: dict[Port, IgpInterface]) -> list[IgpInterface] | None:
    far_ends = _far_ends(poll, port)
    return None if far_ends is None else [interfaces[far] for far in far_ends if far in interfaces]


def _adjacency(interface: IgpInterface, heard: list[IgpInterface] | None, quiet_s: float) -> str | None:
    if heard is not None and len(interface.adjacent) > len(heard):
        return "has yet to notice that a neighbour has gone"
    if interface.unacknowledged:
        return "has link states to flood"
    possible = sum(other.terms == interface.terms for other in heard or ())
    if interface.electing and (possible or interface.adjacent):
        return "has yet to elect a designated router"
    incomplete = len(interface.adjacent) < possible or (interface.forming and (possible or heard is None))
    unheard = heard is None and not interface.adjacent
    if (incomplete or unheard) and quiet_s < 2 * interface.hello_s + _EXCHANGE_S:
        return "has yet to form an adjacency"
    return None


def _isis_flooding(poll: Poll, interfaces: dict[Port, IgpInterface]) -> Iterator[Activity]:
    instances = {port: (port.node, vrf_of(poll.monitor.interfaces(port.node), port.interface)) for port in interfaces}
    wanted = {*instances.values(), *((node, "") for node in poll.running("isisd"))}
    databases = {(node, vrf): dict(isis_databases(poll.routers[node], vrf)) for node, vrf in wanted}
    for (node, vrf), database in databases.items():
        poll.counters[node, f"the IS-IS database{f' of VRF {vrf}' if vrf else ''} still changes"] = database
    for port, interface in interfaces.items():
        for far in _far_ends(poll, port) or ():
            levels = interface.levels & interfaces[far].levels if far in interfaces else set()
            if any(databases[instances[port]].get(level) != databases[instances[far]].get(level) for level in levels):
                yield Activity(port.node, f"the IS-IS database differs from that of {far.node}")


def _is_heard(poll: Poll, session: BfdSession) -> bool:
    far_ends = _far_ends(poll, Port(session.node, session.end.interface))
    if far_ends is None:
        return _is_linked(poll, session)
    return any("bfdd" in poll.alive(far.node) for far in far_ends)


def _may_come_up(poll: Poll, session: BfdSession) -> bool:
    """Whether a BFD session can still come up. The far end creates its session once its routing neighbour is up."""
    return bool(session.mirror) and session.down_reason in (None, DownReason.DISTURBED) and _is_linked(poll, session)


def _is_linked(poll: Poll, session: BfdSession) -> bool:
    if session.down_reason is DownReason.CUT:
        return False
    on_link = session.port or session.end.address.startswith("fe80:")
    return bool(on_link) or poll.reaches(session.node, session.end.address, session.vrf)


def _far_ends(poll: Poll, port: Port) -> list[Port] | None:
    """The interfaces that a port can exchange packets with, or None if the cabling does not tell."""
    interface = poll.monitor.interfaces(port.node).get(port.interface)
    if interface and interface.kind == "dummy":
        return []
    return poll.wiring.reached(port) if poll.wiring.is_closed(port) else None
