"""BGP link bandwidth: what each path should carry under the lab's UCMP rule, and how FRR turns that into weights.

Bandwidths are in bits a second.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from ipaddress import ip_address, ip_network
from math import ceil, floor, isclose
from typing import NamedTuple

from ...model.bgp import BgpPath
from ...model.evpn import unmapped
from ...model.fabric import NodeKind
from ...model.intent import Intent
from ...model.kernel import MAIN_TABLE, HopGroup, NextHop
from ...model.recording import Snapshot
from .contributors import Contributors
from .routers import config_of, paths_in_use
from .sessions import Session

LIMIT = 8 * 2**32
"""FRR keeps a bandwidth in 32 bits of bytes a second: 34.36 Gb/s."""

# The community is a 32-bit float, rounded again by each router that sums.
_FLOAT_ERROR = 2e-6
_ONE_BYTE = 8


def same_bandwidth(first: float, second: float) -> bool:
    return isclose(first, second, rel_tol=_FLOAT_ERROR, abs_tol=_ONE_BYTE)


def overflowed(sent: float, received: int) -> bool:
    """Whether `received` is `sent` after a 32-bit overflow: wrapped, capped, or capped and then read as zero."""
    error = sent * _FLOAT_ERROR
    if sent + error < LIMIT or abs(sent - received) <= error:
        return False
    return any(abs(received - remains) <= error for remains in (sent % LIMIT, LIMIT, 0))


def weights_fit(weights: Sequence[int], bandwidths: Sequence[float], frr_version: str) -> bool:
    """Whether these are the weights that this FRR gives to these bandwidths, or their exact ratio."""
    if not any(bandwidths):
        return len(set(weights)) <= 1
    pairs = list(zip(weights, bandwidths, strict=True))
    exact = all(
        isclose(weight / sum(weights), bandwidth / sum(bandwidths), rel_tol=_FLOAT_ERROR) for weight, bandwidth in pairs
    )
    return exact or any(
        all(_rounds_to(weight, bandwidth * factor) for weight, bandwidth in pairs)
        for factor in _weight_factors(bandwidths, frr_version)
    )


def _rounds_to(weight: int, ideal: float) -> bool:
    return max(1, floor(ideal * (1 - _FLOAT_ERROR))) <= weight <= max(1, floor(ideal * (1 + _FLOAT_ERROR)))


def _weight_factors(bandwidths: Sequence[float], frr_version: str) -> list[float]:
    """Before 10.0 weights are percentages. Since then the widest path gets a top weight that varies by release."""
    percent, widest = 100 / sum(bandwidths), max(bandwidths)
    match = re.search(r"(\d+)\.(\d+)", frr_version)
    if not match:
        return [percent, 254 / widest, 255 / widest]
    release = int(match[1]), int(match[2])
    if release < (10, 0):
        return [percent]
    if release < (10, 2):
        return [255 / widest]
    if release < (10, 5):
        return [254 / widest]
    return [255 / widest, 0xFFFF / widest]  # the latter with zebra's 16-bit weights


_CAPACITY_STEPS = 10


class UsedPath(NamedTuple):
    """A path in use, and the session that brought it."""

    path: BgpPath
    session: Session
    vtep: str = ""
    """For a path imported from EVPN: the node of its next hop, or else that address."""

    @property
    def sender(self) -> str:
        return self.vtep or self.session.peer or self.session.neighbor.name


class Overlay(NamedTuple):
    sessions: dict[str, dict[str, Session]]
    """Those of the default VRF, which bring EVPN routes."""
    vteps: dict[str, str]
    """The node that has each VTEP address."""

    @classmethod
    def of(cls, snapshot: Snapshot, sessions: dict[str, dict[str, Session]]) -> "Overlay":
        devices = ((name, each) for name, node in snapshot.nodes.items() for each in node.kernel.interfaces.values())
        return cls(sessions, {each.vxlan.local: name for name, each in devices if each.vxlan})


class Signalling:
    """The BGP paths that each router uses, and the bandwidth that the lab's UCMP rule gives each of them."""

    def __init__(
        self,
        intent: Intent,
        snapshot: Snapshot,
        sessions: dict[str, dict[str, Session]],
        vrf: str = "",
        overlay: Overlay | None = None,
    ) -> None:
        """`sessions` are those of the VRF. Without `overlay`, routes imported from EVPN are left out."""
        self._vrf, self._overlay = vrf, overlay
        self._intent = intent
        self._snapshot = snapshot
        self._sessions = sessions
        self._announced = {(each.injector, each.to, each.prefix): each for each in snapshot.conditions.announcements}
        self._sums: dict[tuple[str, str], float | None] = {}
        self._routes: dict[str, dict[str, HopGroup]] = {}
        self._used_paths: dict[tuple[str, str], list[UsedPath]] = {}
        self._origins: dict[tuple[str, str], bool] = {}

    def used_paths(self, node: str, prefix: str) -> list[UsedPath]:
        """The paths in use for a prefix. The list is empty for a route that the router originates."""
        used_paths = self._used_paths.get((node, prefix))
        if used_paths is None:
            paths = paths_in_use(self._snapshot, node, prefix, self._vrf)
            sessions = self._sessions.get(node, {})
            if any(path.details and path.is_imported for path in paths):
                used_paths = self._imported(node, paths)
            else:
                used_paths = [
                    UsedPath(path, sessions[path.neighbor])
                    for path in paths
                    if path.neighbor in sessions and path.neighbor
                ]
            self._used_paths[node, prefix] = used_paths
        return used_paths

    def _imported(self, node: str, paths: list[BgpPath]) -> list[UsedPath]:
        """A route that is leaked from another VRF is judged there."""
        if not self._overlay or any(path.details and path.details.from_vrf is not None for path in paths):
            return []
        found = []
        for path in paths:
            vtep = unmapped(path.next_hop) if path.is_imported else ""
            if session := (self._overlay.sessions if vtep else self._sessions)[node].get(path.neighbor or ""):
                found.append(UsedPath(path, session, vtep and self._overlay.vteps.get(vtep, vtep)))
        return found

    def mode(self, node: str) -> str:
        return config_of(self._snapshot, node, self._vrf).bandwidth_mode

    def injected(self, used: UsedPath, prefix: str) -> int | None:
        """The real speed that ExaBGP was told to announce."""
        if not (self._announced or self._intent.stand_ins):
            return None
        if used.sender in self._intent.stand_ins:  # Its routes are the lab's input, and no step changes them.
            return used.path.bandwidth and used.path.bandwidth * self._intent.ucmp.scale
        announcement = self._announced.get((used.sender, used.session.node, prefix))
        return announcement.bandwidth if announcement else None

    def declared(self, used: UsedPath, prefix: str) -> float | None:
        """The unscaled speed that the rule gives the path, whatever FRR signalled. None if the rule gives none."""
        rule, fabric, session = self._intent.ucmp.rule, self._intent.fabric, used.session
        if rule not in ("link-speed", "cumulative") or not session.peer or used.vtep:
            return None
        if fabric.nodes[session.peer].kind is NodeKind.INJECTOR:
            return self.injected(used, prefix)
        if not session.port:
            return None
        link = fabric.link_at[session.port]
        if session.peer_vrf != self._vrf:  # What the sender has in another VRF is not followed.
            return link.speed if rule == "link-speed" else None
        if link.speed and self._originates(session.peer, prefix):
            return link.speed * self._surviving.get((session.peer, prefix), 1)
        restated = link.long_haul and not (link.ucmp == "summed" and self._is_above(session.peer, session.node))
        if rule == "link-speed" or restated or link.backup or self._turns_back(session, prefix):
            return link.speed
        total = self._sum(session.peer, prefix)
        if total and session.peer in self._uncounted and self._is_from_outside(session.peer, prefix):
            return total / len(self.used_paths(session.peer, prefix))
        return total

    @cached_property
    def _uncounted(self) -> set[str]:
        """The routers that do not count their links upward. Templates that predate this leave all of them counting."""
        links = ((link.a.node, link.b.node) for link in self._intent.fabric.links if link.ucmp == "uncounted")
        lower = {b if self._is_above(a, b) else a for a, b in links}
        return lower if any(self.mode(node) == "ignore" for node in lower & self._snapshot.nodes.keys()) else set()

    def _is_from_outside(self, node: str, prefix: str) -> bool:
        """Whether the route came into the router's region from another, or from an injector."""
        fabric, passed = self._intent.fabric, set()
        while node not in passed and (paths := self.used_paths(node, prefix)):
            passed.add(node)
            sender = paths[0].session.peer
            if not sender or sender in self._intent.stand_ins:
                return False
            if fabric.nodes[sender].region != fabric.nodes[node].region:
                return True
            node = sender
        return False

    def _is_above(self, node: str, other: str) -> bool:
        tier, others = (self._intent.fabric.nodes[each].tier for each in (node, other))
        return tier is not None and others is not None and tier > others

    def _turns_back(self, session: Session, prefix: str) -> bool:
        """Whether this is a backup path, on which the sender passes up a route that it learned from above."""
        sender = session.peer or session.node
        return self._is_above(session.node, sender) and any(
            self._is_above(used.session.peer or sender, sender) for used in self.used_paths(sender, prefix)
        )

    def _originates(self, node: str, prefix: str) -> bool:
        """Whether a router originates the prefix, itself or through a controller that runs on it."""
        if (node, prefix) not in self._origins:
            own = any(path.neighbor is None for path in paths_in_use(self._snapshot, node, prefix, self._vrf))
            fed = any(
                not used.path.as_path and used.session.peer in (None, node) for used in self.used_paths(node, prefix)
            )
            self._origins[node, prefix] = own or fed
        return self._origins[node, prefix]

    @cached_property
    def _surviving(self) -> dict[tuple[str, str], float]:
        """The share of a link's speed that an aggregate carries, where its controller makes it follow capacity."""
        contributors = Contributors(self._intent, self._snapshot, self._sessions)
        shares = {}
        for aggregate in self._intent.aggregates:
            if aggregate.follows_capacity and (aggregate.node, "exabgp") not in self._snapshot.conditions.crashed:
                capacity = contributors.live(aggregate, lambda path: path.best or path.multipath).capacity
                shares[aggregate.node, aggregate.prefix] = ceil(round(capacity * _CAPACITY_STEPS, 9)) / _CAPACITY_STEPS
        return shares

    def _sum(self, node: str, prefix: str) -> float | None:
        if (node, prefix) not in self._sums:
            self._sums[node, prefix] = None  # ends a routing loop
            speeds = [self.declared(used, prefix) for used in self.used_paths(node, prefix)]
            if speeds and None not in speeds:
                self._sums[node, prefix] = sum(filter(None, speeds))
        return self._sums[node, prefix]

    def route(self, node: str, prefix: str) -> HopGroup | None:
        """The route in force in the VRF's kernel table."""
        if node not in self._routes:
            kernel = self._snapshot.nodes[node].kernel
            device = kernel.interfaces.get(self._vrf)
            table = kernel.tables.get((device and device.table) or (0 if self._vrf else MAIN_TABLE))
            self._routes[node] = dict(reversed(list(table.routes()))) if table else {}
        return self._routes[node].get(prefix)

    def hops(self, used: UsedPath, group: HopGroup) -> list[NextHop]:
        """The kernel's live next hops for a BGP path. A recursive next hop may resolve to several."""
        live = [hop for hop in group.hops if not hop.dead]
        if used.vtep:
            return [hop for hop in live if unmapped(hop.gateway) == unmapped(used.path.next_hop)]
        if direct := [hop for hop in live if hop.gateway == used.path.next_hop and not hop.gateway.startswith("fe80:")]:
            return direct
        resolvers = self._resolve(used)
        return [
            hop
            for hop in live
            if any(hop.interface == via.interface and via.gateway in ("", hop.gateway) for via in resolvers)
        ]

    def _resolve(self, used: UsedPath) -> tuple[NextHop, ...]:
        neighbor = used.session.neighbor
        address = ip_address(used.path.next_hop) if used.path.next_hop and not neighbor.interface else None
        if address and not address.is_link_local and not address.is_unspecified:
            for length in range(address.max_prefixlen, -1, -1):
                if group := self.route(used.session.node, str(ip_network((address, length), strict=False))):
                    return group.hops
        interface = used.session.interfaces[0].interface if used.session.interfaces else neighbor.interface
        return (NextHop(interface),) if interface else ()
