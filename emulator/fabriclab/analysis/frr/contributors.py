"""Which of an aggregate's contributors its router has a real route to, rather than a sentinel or a backup path."""

from collections.abc import Callable
from dataclasses import dataclass

from ...model.bgp import BgpPath
from ...model.fabric import NodeKind, Port
from ...model.intent import Aggregate, Intent
from ...model.kernel import LOCAL_TABLE
from ...model.recording import Snapshot
from .routers import DEFAULT_LOCAL_PREFERENCE, config_of, local_preference, paths_in_use, valid_paths
from .sessions import Session

_ROUNDING = 1e-9


@dataclass(frozen=True)
class LiveContributors:
    """The contributors that an aggregating router learns directly."""

    contributors: tuple[str, ...]
    capacity: float
    """The share, by speed, of the router's links downward that bring a contributor."""

    def satisfies(self, aggregate: Aggregate, condition: str) -> bool:
        if not self.contributors:
            return False
        if condition == "count":
            return len(self.contributors) >= (aggregate.threshold or 1)
        if condition == "capacity":
            return self.capacity >= (aggregate.threshold or 0) - _ROUNDING
        return condition == "any" or len(self.contributors) == len(aggregate.contributors)


def is_demoted(path: BgpPath) -> bool:
    """Whether a path is drained, or otherwise made a last resort."""
    return local_preference(path) < DEFAULT_LOCAL_PREFERENCE or "graceful-shutdown" in path.communities


class Contributors:
    def __init__(self, intent: Intent, snapshot: Snapshot, sessions: dict[str, dict[str, Session]]) -> None:
        self._fabric = intent.fabric
        self._snapshot = snapshot
        self._sessions = sessions

    def live(self, aggregate: Aggregate, counts: Callable[[BgpPath], bool]) -> LiveContributors:
        """The contributors that the router has through direct paths that `counts` accepts."""
        sessions = self._sessions[aggregate.node]
        direct = [
            (prefix, path)
            for prefix in aggregate.contributors
            for path in valid_paths(self._snapshot, aggregate.node, prefix)
            if counts(path) and self._direct(aggregate.node, prefix, path, aggregate.towards)
        ]
        live = {sessions[path.neighbor].port for _, path in direct if path.neighbor}
        speeds = {
            port: self._fabric.link_at[port].speed or 1
            for port in self._fabric.ports_of[aggregate.node]
            if port in live or self._is_downlink(port, aggregate)
        }
        capacity = sum(speed for port, speed in speeds.items() if port in live) / (sum(speeds.values()) or 1)
        return LiveContributors(tuple(dict.fromkeys(prefix for prefix, _ in direct)), capacity)

    def _is_downlink(self, port: Port, aggregate: Aggregate) -> bool:
        far = self._fabric.nodes[self._fabric.peer_of[port].node]
        return far.kind is NodeKind.ROUTER and self._leads_down(port.node, port, far.name, aggregate.towards)

    def _leads_down(self, node: str, port: Port | None, peer: str, towards: tuple[str, ...]) -> bool:
        if peer in towards or (port and self._fabric.link_at[port].backup):
            return False
        here, there = self._fabric.nodes[node].tier, self._fabric.nodes[peer].tier
        return here is None or there is None or there < here

    def _direct(self, node: str, prefix: str, path: BgpPath, towards: tuple[str, ...]) -> bool:
        if path.neighbor is None:
            return path.aggregate or self._really_originates(node, prefix)
        session = self._sessions[node].get(path.neighbor)
        if not session or not session.peer or not self._leads_down(node, session.port, session.peer, towards):
            return False
        if None in (self._fabric.nodes[node].tier, self._fabric.nodes[session.peer].tier):
            return True
        onward = paths_in_use(self._snapshot, session.peer, prefix)
        return not onward or any(self._direct(session.peer, prefix, each, ()) for each in onward)

    def _really_originates(self, node: str, prefix: str) -> bool:
        """Whether the router really has the prefix. A redistributed discard route is only a sentinel."""
        if config_of(self._snapshot, node).bgp.find("network", prefix):
            return True
        tables = self._snapshot.nodes[node].kernel.tables
        return any(
            found == prefix and (number == LOCAL_TABLE or group.type == "unicast")
            for number, table in tables.items()
            for found, group in table.routes()
        )
