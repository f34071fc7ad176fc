"""Tells whether a route is missing only because a BGP session is down, which proves nothing about policy."""

from collections import deque
from collections.abc import Collection, Mapping
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from ...common.prefix_range import PrefixRange
from ...model.recording import Snapshot
from .routers import bgp_of, held_paths
from .sessions import DownReason, Session

_FAULTS = (DownReason.CUT, DownReason.DISTURBED)


def carries(session: Session, family: int) -> bool:
    return session.neighbor.established and family in session.neighbor.negotiated


def why_down(session: Session, family: int) -> str:
    subject = f"the session of {session.node} with {session.peer or session.neighbor.name}"
    if session.neighbor.established:
        return f"{subject} has not negotiated IPv{family}"
    return f"{subject} is {'shut down' if session.down_reason is DownReason.SHUTDOWN else 'down'}"


class DownSessions:
    def __init__(self, snapshot: Snapshot, baseline: Snapshot, sessions: Mapping[str, Mapping[str, Session]]) -> None:
        self._snapshot, self._baseline, self._sessions = snapshot, baseline, sessions
        self._ways: dict[tuple[str, int], dict[str, Session | None]] = {}
        self._longest: dict[str, IPv4Network | IPv6Network | None] = {}

    def is_idle(self, session: Session, family: int) -> bool:
        """Whether a session is configured for the family but does not carry it, and no injected fault explains that."""
        return (
            family in session.neighbor.families and not carries(session, family) and session.down_reason not in _FAULTS
        )

    def was_never_up(self, session: Session, family: int) -> bool:
        """Whether a session is idle now and was not up at the baseline. A step may shut a session on purpose."""
        bgp = bgp_of(self._baseline, session.node)
        before = (each for each in (bgp.neighbors if bgp else ()) if each.name == session.neighbor.name)
        was_up = any(each.established and family in each.negotiated for each in before)
        return self.is_idle(session, family) and not was_up

    def before_prefix(self, node: str, prefix: str) -> str | None:
        """Names the down session that keeps a prefix from the node, if every router that has it is cut off by one."""
        holders = {name for name in self._snapshot.nodes if held_paths(self._snapshot, name, prefix)}
        holders |= {each.injector for each in self._snapshot.conditions.announcements if each.prefix == prefix}
        return self._between(node, holders, ip_network(prefix).version)

    def before_range(self, node: str, prefixes: PrefixRange) -> tuple[str, str] | None:
        """Like `before_prefix`, for each originated prefix in a range. Gives the session's state, and the prefix."""
        for network, holders in self._originators.items() if self._any_never_up else ():
            if str(network) in prefixes and (obstacle := self._between(node, holders, network.version)):
                return obstacle, str(network)
        return None

    def originators(self, prefix: str) -> list[str]:
        return self._originators.get(ip_network(prefix), [])

    def before_address(self, node: str, address: str) -> str | None:
        """Like `before_prefix`, for the longest originated prefix that contains an address."""
        network = self.originated_for(address)
        return self._between(node, self._originators[network], network.version) if network else None

    def originated_for(self, address: str) -> IPv4Network | IPv6Network | None:
        parsed = ip_address(address)
        if address not in self._longest:
            covering = (ip_network((parsed, length), strict=False) for length in range(parsed.max_prefixlen, -1, -1))
            self._longest[address] = next((each for each in covering if each in self._originators), None)
        return self._longest[address]

    @cached_property
    def _originators(self) -> dict[IPv4Network | IPv6Network, list[str]]:
        announced = [(each.injector, each.prefix) for each in self._snapshot.conditions.announcements]
        own = [
            (name, prefix)
            for name in self._snapshot.nodes
            if (bgp := bgp_of(self._snapshot, name))
            for prefix, paths in bgp.paths.items()
            if any(path.neighbor is None for path in paths)
        ]
        originators: dict[IPv4Network | IPv6Network, list[str]] = {}
        for name, prefix in announced + own:
            originators.setdefault(ip_network(prefix), []).append(name)
        return originators

    @cached_property
    def _any_never_up(self) -> bool:
        every = (session for sessions in self._sessions.values() for session in sessions.values())
        return any(self.was_never_up(session, family) for session in every for family in (4, 6))

    def _between(self, node: str, holders: Collection[str], family: int) -> str | None:
        if not self._any_never_up:
            return None
        if (node, family) not in self._ways:
            self._ways[node, family] = self._ways_from(node, family)
        ways = self._ways[node, family]
        obstacles = [ways[holder] for holder in sorted(holders) if holder in ways]
        return None if None in obstacles else next((why_down(each, family) for each in obstacles if each), None)

    def _ways_from(self, node: str, family: int) -> dict[str, Session | None]:
        """For each node that sessions lead to, the first never-up session on the way. None if a way avoids them all."""
        ways: dict[str, Session | None] = {}
        queue: deque[tuple[str, Session | None]] = deque([(node, None)])
        while queue:
            here, obstacle = queue.popleft()
            if here in ways:
                continue
            ways[here] = obstacle
            for session in self._sessions.get(here, {}).values():
                if not session.peer or family not in session.neighbor.families:
                    continue
                if obstacle or self.was_never_up(session, family):
                    queue.append((session.peer, obstacle or session))
                else:
                    queue.appendleft((session.peer, None))
        return ways
