"""Waiting for BGP sessions that will come up or go down, and not for those that never will."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from ...analysis.frr.sessions import DownReason, Session, sessions
from ...model.kernel import vrf_of
from ...model.recording import Activity, Snapshot
from ..frr.bgp import Json, clear_session, neighbor_name
from ..kernel.reading import bgp_in_flight, still_sending
from ..kernel.sysctls import read_sysctls
from .poll import Poll

# Longer than the 10 s between router advertisements, and between the datacenter profile's connection attempts.
ATTEMPT_S = 11.0
_OPEN_ERROR = "02"
_HANDSHAKE = ("OpenSent", "OpenConfirm")
_MAX_TTL = 255


@dataclass
class _Attempts:
    """What is known about a session that is down. It is kept from step to step, until either end changes."""

    ends: object
    notifications: int
    prompted: float | None = None
    failed: bool = False


class BgpSessions:
    def __init__(self) -> None:
        self._attempts: dict[tuple[str, str], _Attempts] = {}

    def pending(self, poll: Poll, baseline: Snapshot | None, quiet_s: float) -> Iterator[Activity]:
        """Describe each session that is still changing. `quiet_s` is the time since any kernel last changed."""
        # ExaBGP leaves Nagle's algorithm on, so what it has written may wait for bgpd's delayed acknowledgement.
        sending = {node: still_sending(poll.nodes[node].network) for node in poll.running("exabgp")}
        in_flight = {node: bgp_in_flight(poll.nodes[node].network) for node in poll.running("bgpd")}
        ends = sessions(poll.intent.fabric, poll.outline, baseline, vrf=None)
        for end in ends:
            address = end.neighbor.address or end.neighbor.name
            if address in in_flight[end.node] and _runs_out_of_ttl(poll, end):
                in_flight[end.node].remove(address)
        yield from (Activity(node, "BGP messages are on their way") for node, peers in in_flight.items() if peers)
        for session in ends:
            key = session.node, neighbor_name(session.vrf, session.neighbor.name)
            described = f"the BGP session with {session.peer} ({key[1]})"
            known = self._attempts.pop(key, None)
            if session.neighbor.established:
                if _will_time_out(poll, session):
                    hold_s = poll.detecting[key] = _entry(poll, session)["bgpTimerHoldTimeMsecs"] // 1000
                    yield Activity(session.node, f"{described} has yet to notice a fault; its hold time is {hold_s} s")
                elif session.peer in sending and _will_deliver(poll, session, sending[session.peer]):
                    yield Activity(session.node, f"{described} has messages from ExaBGP on their way")
            elif session.down_reason in (None, DownReason.DISTURBED) and not _is_blocked(poll, session):
                attempts = self._attempts[key] = _attempts(poll, session, known)
                attempts.failed = attempts.failed or _has_failed(poll, session, attempts, quiet_s)
                if not attempts.failed or (session.mirror and session.mirror.established):
                    state = f"{session.neighbor.state}: {session.neighbor.last_reset}".rstrip(": ")
                    yield Activity(session.node, f"{described} is {state}")


def _entry(poll: Poll, session: Session) -> Json:
    return poll.neighbors(session.node, session.vrf)[session.neighbor.name]


def _entries(poll: Poll, session: Session) -> list[Json]:
    """bgpd's JSON for the session at this end, and at the far end if that is FRR too."""
    far = (
        [poll.neighbors(session.peer, session.peer_vrf)[session.mirror.name]] if session.peer and session.mirror else []
    )
    return [_entry(poll, session), *far]


def _will_deliver(poll: Poll, session: Session, sending: set[tuple[int, int]]) -> bool:
    """Whether ExaBGP has data on its way. Nothing arrives on a connection that is cut, or that bgpd has dropped."""
    entry = _entry(poll, session)
    return session.down_reason is not DownReason.CUT and (entry["portForeign"], entry["portLocal"]) in sending


def _is_routed(session: Session) -> bool:
    """Whether it takes the forwarding model to tell if the two ends hear each other."""
    is_own_exabgp = (session.peer, session.peer_vrf) == (session.node, session.vrf)
    return session.port is None and session.peer is not None and not is_own_exabgp and not session.neighbor.interface


def _will_time_out(poll: Poll, session: Session) -> bool:
    entry = _entry(poll, session)
    if not entry["bgpTimerHoldTimeMsecs"] and "peerBfdInfo" not in entry:
        return False
    if session.down_reason in (DownReason.CUT, DownReason.SHUTDOWN):
        return True
    if not (session.peer and _is_routed(session)):
        return False
    there = poll.reaches(session.node, session.neighbor.name, session.vrf)
    return not (there and poll.reaches(session.peer, entry["hostLocal"], session.peer_vrf)) or _lacks_ttl(poll, session)


def _is_blocked(poll: Poll, session: Session) -> bool:
    """Whether the current state of the two routers rules the session out."""
    assert session.peer
    entries = _entries(poll, session)
    if any(entry["localRouterId"] == "0.0.0.0" or not entry.get("addressFamilyInfo") for entry in entries):
        return True
    if any(entry.get("prefixesConfigExceedMax") for entry in entries):
        return True
    if any("bgpd" in alive and "zebra" not in alive for alive in map(poll.alive, (session.node, session.peer))):
        return True
    if session.interfaces:
        ends = [poll.monitor.interfaces(port.node).get(port.interface) for port in session.interfaces]
        if not all(end and end.carrier for end in ends) or (session.neighbor.interface and _lacks_ipv6(poll, session)):
            return True
    if (
        session.neighbor.interface
        and vrf_of(poll.monitor.interfaces(session.node), session.neighbor.interface) != session.vrf
    ):
        return True
    if _is_routed(session) and not poll.reaches(session.node, session.neighbor.name, session.vrf):
        return True
    if session.mirror:
        return _settings_clash(poll, session) or _runs_out_of_ttl(poll, session)
    listens = "bgpd" in poll.alive(session.peer) and poll.bgp_config(session.peer, session.peer_vrf).bgp.find(
        "bgp", "listen", "range"
    )
    return not listens and "exabgp" not in poll.alive(session.peer)


def _lacks_ipv6(poll: Poll, session: Session) -> bool:
    """An unnumbered session needs link-local addresses, unless it runs over an IPv4 point-to-point subnet."""
    if session.neighbor.address and ":" not in session.neighbor.address:
        return False
    return any(
        read_sysctls(poll.nodes[port.node].network, [path]).get(path) != "0"
        for port in session.interfaces or ()
        if (path := f"ipv6/conf/{port.interface}/disable_ipv6")
    )


def _settings_clash(poll: Poll, session: Session) -> bool:
    assert session.peer and session.mirror
    ends = (session.node, session.vrf, session.neighbor.name), (session.peer, session.peer_vrf, session.mirror.name)
    passive = [poll.bgp_config(node, vrf).neighbor_setting(name, "passive") for node, vrf, name in ends]
    passwords = [poll.bgp_config(node, vrf).neighbor_setting(name, "password") for node, vrf, name in ends]
    return all(passive) or len({line and line.after("password") for line in passwords}) > 1


def _runs_out_of_ttl(poll: Poll, session: Session) -> bool:
    """Whether one end's messages arrive with too low a TTL, or not at all.

    bgpd's listening socket ignores the TTL settings. So TCP connects, and the handshake hangs, again and again.
    """
    is_up = session.neighbor.established and session.mirror and session.mirror.established
    return not is_up and _lacks_ttl(poll, session)


def _lacks_ttl(poll: Poll, session: Session) -> bool:
    """A fault can also move a session that is up to a path that is too long for it."""
    if not session.peer or not session.mirror:
        return False
    ends = (session.node, session.vrf, session.neighbor.name), (session.peer, session.peer_vrf, session.mirror.name)
    is_far = _is_routed(session) and not session.link and not session.mirror.interface
    for (sender, vrf, address), receiver in (ends, ends[::-1]):
        (sent, _), (_, least) = _ttls(poll, sender, vrf, address), _ttls(poll, *receiver)
        if (sent, least) != (_MAX_TTL, 1) and sent - (
            poll.fewest_hops(sender, address, vrf) - 1 if is_far else 0
        ) < least:
            return True
    return False


def _ttls(poll: Poll, node: str, vrf: str, neighbor: str) -> tuple[int, int]:
    """The TTL with which a router sends to a neighbour, and the least that it accepts."""
    entry, config = poll.neighbors(node, vrf)[neighbor], poll.bgp_config(node, vrf)
    hops = entry.get("externalBgpNbrMaxHopsAway") or entry.get("internalBgpNbrMaxHopsAway") or _MAX_TTL
    # A neighbour from a listen range has only its peer group's lines.
    secured = any(config.bgp.find("neighbor", name, "ttl-security") for name in (neighbor, entry.get("peerGroup", "")))
    return (_MAX_TTL, _MAX_TTL + 1 - hops) if secured else (hops, 1)


def _notifications(poll: Poll, session: Session) -> int:
    stats = [entry["messageStats"] for entry in _entries(poll, session)]
    return sum(each["notificationsSent"] + each["notificationsRecv"] for each in stats)


def _attempts(poll: Poll, session: Session, known: _Attempts | None) -> _Attempts:
    nodes = [node for node in (session.node, session.peer) if node and "bgpd" in poll.alive(node)]
    routers = [(poll.routers[node].process("bgpd"), poll.bgp_config(node)) for node in nodes]
    ends = routers, session.peer, session.peer_port, session.down_reason, session.neighbor.drops
    return known if known and known.ends == ends else _Attempts(ends, _notifications(poll, session))


def _has_failed(poll: Poll, session: Session, attempts: _Attempts, quiet_s: float) -> bool:
    """Whether one end has just refused the other's OPEN, or a new attempt in a quiet lab has timed out."""
    entries = _entries(poll, session)
    refused = any(entry.get("lastErrorCodeSubcode", "").startswith(_OPEN_ERROR) for entry in entries)
    if refused and _notifications(poll, session) > attempts.notifications:
        return True
    if quiet_s < ATTEMPT_S or any(entry["bgpState"] in _HANDSHAKE for entry in entries):
        return False
    if attempts.prompted is None:
        # FRR's own next attempt may be two minutes away.
        clear_session(poll.routers[session.node], session.vrf, session.neighbor.name)
        attempts.prompted = time.monotonic()
    return time.monotonic() - attempts.prompted > ATTEMPT_S
