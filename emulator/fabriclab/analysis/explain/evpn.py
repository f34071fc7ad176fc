"""The routers' EVPN tables, and one EVPN route shown as a unicast route, so that the engine can follow it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from ...model.bgp import BgpPath
from ...model.evpn import MAC_IP, PREFIX, EvpnPath, EvpnRoute, Vni
from ...model.fabric import Fabric
from ...model.kernel import KernelState
from ...model.recording import NodeState, Snapshot
from ..frr.config import FrrConfig, Statement
from ..frr.routers import ScopedRouter, config_of, evpn_of
from ..frr.sessions import Session
from .control_plane import ControlPlane, HeldRoute, version_of


class RouteKey(NamedTuple):
    """What makes two routers' entries the same EVPN route."""

    type: int
    rd: str
    prefix: str
    mac: str = ""


def prefix_of(route: EvpnRoute) -> str:
    """A type-5 route's prefix, or else the route's address as one. Empty if it has no address."""
    return route.prefix or (route.address and f"{route.address}/{128 if ':' in route.address else 32}")


def routes_traffic(route: EvpnRoute) -> bool:
    """Whether the route is to a prefix or to a host's address."""
    return route.type == PREFIX or (route.type == MAC_IP and bool(route.address))


def key_of(route: EvpnRoute) -> RouteKey:
    return RouteKey(route.type, route.rd, prefix_of(route), route.mac)


def as_unicast(path: EvpnPath) -> BgpPath:
    return BgpPath(
        path.neighbor,
        valid=path.valid,
        best=path.best,
        multipath=path.best,
        stale=path.stale,
        as_path=path.as_path,
        communities=path.communities,
        bandwidth=path.bandwidth,
        next_hop=path.next_hop or None,
        extended_communities=tuple(f"RT:{each}" for each in path.route_targets),
    )


class EvpnTables:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.by_prefix, self.l3vni = cache(self._by_prefix), cache(self._l3vni)

    def _by_prefix(self, node: str) -> Mapping[str, list[EvpnRoute]]:
        found, evpn = defaultdict(list), evpn_of(self._snapshot, node)
        for route in evpn.routes if evpn else ():
            found[prefix_of(route)].append(route)
        return found

    def route(self, node: str, key: RouteKey) -> EvpnRoute | None:
        return next((each for each in self.by_prefix(node).get(key.prefix, ()) if key_of(each) == key), None)

    def originated(self, node: str, vni: Vni, type: int, prefix: str) -> EvpnRoute | None:
        routes = (each for each in self.by_prefix(node).get(prefix, ()) if (each.type, each.rd) == (type, vni.rd))
        return next((each for each in routes if any(path.neighbor is None for path in each.paths)), None)

    def interface_with(self, node: str, mac: str) -> str | None:
        state = self._snapshot.nodes.get(node)
        return next((name for name, own in (state.kernel.macs if state else {}).items() if own == mac), None)

    def vnis(self, node: str) -> Iterable[Vni]:
        evpn = evpn_of(self._snapshot, node)
        return evpn.vnis.values() if evpn else ()

    def _l3vni(self, node: str, vrf: str) -> Vni | None:
        return next((each for each in self.vnis(node) if each.layer == 3 and each.vrf == vrf), None)

    @cached_property
    def makers(self) -> Mapping[str, list[tuple[str, Vni]]]:
        """For each RD, the VNIs that have it, with their nodes."""
        found = defaultdict(list)
        for node in self._snapshot.nodes:
            for vni in (each for each in self.vnis(node) if each.rd):
                found[vni.rd].append((node, vni))
        return found

    def is_of(self, node: str, route: EvpnRoute, vrf: str) -> bool:
        """Whether a VRF of that name made the route on some router, or the node's VRF imports it."""
        if any(vni.vrf == vrf for _, vni in self.makers.get(route.rd, ())):
            return True
        own = self.l3vni(node, vrf)
        return own is not None and any(own.imports(path.route_targets) for path in route.paths)


class EvpnPlanes:
    """Makes a `ControlPlane` in which the EVPN family has taken the place of the unicast one."""

    def __init__(
        self,
        fabric: Fabric,
        snapshot: Snapshot,
        sessions: Mapping[str, Mapping[str, Session]],
        release_of: Callable[[str], str],
        tables: EvpnTables,
    ) -> None:
        self._fabric, self._snapshot, self._release_of = fabric, snapshot, release_of
        self.tables = tables
        self.sessions = {
            node: {name: each for name, each in own.items() if _is_for_evpn(each)} for node, own in sessions.items()
        }
        self._config = cache(self._config_as)

    def plane(self, key: RouteKey) -> ControlPlane:
        nodes = {name: self._node(name, state, key) for name, state in self._snapshot.nodes.items()}
        plane = _RoutePlane(self._fabric, replace(self._snapshot, nodes=nodes), self.sessions, self._release_of)
        plane.key, plane.tables = key, self.tables
        return plane

    def _node(self, name: str, state: NodeState, key: RouteKey) -> NodeState:
        if not state.router or not state.router.bgp:
            return NodeState(KernelState())
        route = self.tables.route(name, key)
        paths = {key.prefix: tuple(map(as_unicast, route.paths))} if route else {}
        bgp = replace(
            state.router.bgp, paths=paths, advertised=dict.fromkeys(route.sent_to if route else (), (key.prefix,))
        )
        fields = vars(replace(state.router, bgp=bgp, vrf_bgp={}, unresolved=None))
        router = ScopedRouter(**fields, view=self._config(name, version_of(key.prefix)))
        return NodeState(KernelState(), router, state.problems)

    def _config_as(self, node: str, version: int) -> FrrConfig:
        lines = (_as_unicast_line(line, version) for line in config_of(self._snapshot, node).statements)
        return FrrConfig(tuple(filter(None, lines)))


def _is_for_evpn(session: Session) -> bool:
    return any(end and end.evpn_activated for end in (session.neighbor, session.mirror))


# These belong to IPv4 unicast also where they stand outside an address family.
_UNICAST_ONLY = {
    "network", "redistribute", "aggregate-address", "route-map", "prefix-list", "distribute-list", "filter-list",
    "route-reflector-client", "allowas-in", "next-hop-self", "default-originate", "as-override", "route",
}  # fmt: skip


def _as_unicast_line(line: Statement, version: int) -> Statement | None:
    if line.vrf or line.starts("ip", "route") or line.starts("ipv6", "route"):
        return None
    if line.in_evpn:
        return replace(line, family=(f"ipv{version}", "unicast"))
    is_unicast = line.family or (line.within("router") and _UNICAST_ONLY & {*line.words[:1], *line.words[2:3]})
    return None if is_unicast else line


class _RoutePlane(ControlPlane):
    key: RouteKey
    tables: EvpnTables

    def shared_mac(self, sender: str, receiver: str) -> tuple[str, str] | None:
        route = self.tables.route(sender, self.key)
        macs = (route.mac, *(path.router_mac for path in route.paths if path.best)) if route else ()
        return next(((mac, name) for mac in macs if mac and (name := self.tables.interface_with(receiver, mac))), None)

    def held(self, node: str, prefix: str, path: BgpPath) -> HeldRoute:
        held, route = super().held(node, prefix, path), self.tables.route(node, self.key)
        vnis = next((each.vnis for each in (route.paths if route else ()) if each.neighbor == path.neighbor), ())
        unknown = held.route.unknown | {"origin", "med", "local_preference", "weight", "tag"}
        return replace(
            held, route=replace(held.route, type=self.key.type, vni=frozenset(map(str, vnis)), unknown=unknown)
        )
