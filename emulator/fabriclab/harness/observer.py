"""Taking a snapshot of every node. The nodes of a large lab are shared out among the cores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple, cast

from ..backends.base import RunningNode
from ..common.forks import spread
from ..model.bgp import BgpState, Paths
from ..model.evpn import EvpnState
from ..model.kernel import KernelState
from ..model.recording import Conditions, NodeState, RouterState, Snapshot, StuckNeighbor, VrfRouting
from .faults.configs import Configs
from .frr.adjacencies import IGPS, read_bfd
from .frr.bgp import (
    EVPN_FAMILY,
    Json,
    bgp_state,
    penalised_prefixes,
    read_instances,
    read_neighbors,
    table_versions,
    traffic_so_far,
    unresolved_next_hops,
    with_last_logs,
)
from .frr.daemons import Daemons, NoAnswer
from .frr.evpn import Imports, read_evpn
from .frr.tables import BgpTable, read_table
from .frr.zebra import namespace_vrfs, read_routes, route_updates, uninstalled_routes, unsynced_prefixes
from .kernel.reading import read_kernel
from .packed_paths import PackedPaths

# With any other daemon, or these words in its config, bgpd's table can change in ways that no counter shows.
_COUNTED_DAEMONS = frozenset(("zebra", "mgmtd", "staticd", "bgpd", "bfdd", "exabgp"))
_UNCOUNTED_WORDS = (b"damp", b"rpki", b"vpn", b"long-lived")


class _Table(NamedTuple):
    """A BGP table whose paths are packed."""

    rest: BgpTable
    paths: bytes
    has_invalid_paths: bool

    @classmethod
    def of(cls, table: BgpTable) -> "_Table":
        return cls(table._replace(paths={}), PackedPaths.pack(table.paths), table.has_invalid_paths)


@dataclass
class _Reading:
    """What a snapshot found on one node."""

    state: NodeState = field(default_factory=lambda: NodeState(KernelState()))
    """Without its BGP paths."""
    tentative_addresses: tuple[str, ...] = ()
    bgpd: int = 0
    route_updates: str | None = None
    routing: dict[str, VrfRouting] = field(default_factory=dict)
    tables: dict[str, _Table] = field(default_factory=dict)
    table_inputs: object = None
    """All that the default VRF's table depends on, where that can be told. It is read before the table."""

    @property
    def updates_sent(self) -> dict[tuple[str, str], int]:
        instances = self.state.router.bgp_instances if self.state.router else {}
        return {(vrf, each.name): each.updates_sent for vrf, bgp in instances.items() for each in bgp.neighbors}

    def with_paths(self) -> NodeState:
        if not (router := self.state.router):
            return self.state
        instances = {
            vrf: replace(bgp, paths=cast(Paths, PackedPaths(self.tables[vrf].paths)))
            for vrf, bgp in router.bgp_instances.items()
        }
        return replace(self.state, router=replace(router, bgp=instances.pop("", None), vrf_bgp=instances))


class Observer:
    def __init__(self, nodes: Mapping[str, RunningNode], routers: Mapping[str, Daemons], configs: Configs) -> None:
        self.updates_sent = 0
        """BGP updates sent by all routers up to the last snapshot, counted across restarts."""
        self.tentative_addresses: dict[str, tuple[str, ...]] = {}
        """For each node, the addresses that were in duplicate address detection at the last snapshot."""
        self.entered: set[str] = set()
        """The nodes in which a user may run commands. Their BGP tables are read in every snapshot."""
        self._nodes, self._routers, self._configs = nodes, routers, configs
        self._last: dict[str, _Reading] = {}
        self._counted: dict[str, _Reading] = {}
        """Each router's last reading with a bgpd."""

    def snapshot(self, conditions: Conditions) -> Snapshot:
        snapshot = Snapshot({}, conditions)
        self.tentative_addresses = {}
        names = [name for name in self._nodes if name not in conditions.powered_off]
        for name, reading in zip(names, spread(self._read, names), strict=True):
            if isinstance(reading, str):
                snapshot.unobserved[name] = reading
                continue
            if reading.tentative_addresses:
                self.tentative_addresses[name] = reading.tentative_addresses
            if reading.bgpd:
                self._count_updates(name, reading)
            self._last[name], snapshot.nodes[name] = reading, reading.with_paths()
        snapshot.deaths.update(self.deaths(conditions))
        return snapshot

    def deaths(self, conditions: Conditions) -> dict[str, str]:
        """For each node, the logs of daemons that have died without a fault killing them."""
        deaths = {}
        for name, node in self._nodes.items():
            if name in conditions.powered_off:
                continue
            dead = [*(daemon for daemon, alive in node.daemons().items() if not alive), *node.restarted_by_watchfrr()]
            if unexpected := [daemon for daemon in dead if (name, daemon) not in conditions.crashed]:
                deaths[name] = "\n".join(f"{daemon} died\n{node.log(daemon)}".strip() for daemon in unexpected)
        return deaths

    def _count_updates(self, name: str, now: _Reading) -> None:
        last = self._counted.get(name)
        earlier = last.updates_sent if last and last.bgpd == now.bgpd else {}
        for neighbor, count in now.updates_sent.items():
            before = earlier.get(neighbor, 0)
            self.updates_sent += count - before if count >= before else count
        self._counted[name] = now

    def _read(self, name: str) -> _Reading | str:
        """A text says why the node could not be read. This may run in a fork, so it remembers nothing itself."""
        try:
            daemons, (kernel, tentative) = self._nodes[name].daemons(), read_kernel(self._nodes[name].network)
            now = _Reading(NodeState(kernel), tentative)
            router = self._read_router(name, daemons, now) if "zebra" in daemons else None
        except NoAnswer as error:
            return error.cause
        except OSError as error:
            return f"its kernel cannot be read: {error}"
        lines = self._configs.network_commands(name), self._configs.firewall_lines(name) if kernel.firewall else ()
        return replace(now, state=NodeState(kernel, router, self._configs.problems(name), *lines))

    def _read_router(self, name: str, daemons: dict[str, bool], now: _Reading) -> RouterState:
        router, config, kernel = self._routers[name], self._configs.in_force(name), now.state.kernel
        running = tuple(daemon for daemon, alive in daemons.items() if alive)
        has_vrfs = bool(kernel.vrfs) or b"vrf" in config.content
        if "zebra" in running:
            self._compare(name, now)
        vrfs = ["", *(read_instances(router) if has_vrfs else ())] if "bgpd" in running else []
        neighbors = {vrf: read_neighbors(router, vrf) for vrf in vrfs}
        has_evpn = _has_evpn(kernel, (each for own in neighbors.values() for each in own.values()))
        has_evpn |= b"vni" in config.content
        if vrfs:
            now.bgpd = router.process("bgpd")
            if not (has_vrfs or has_evpn):
                now.table_inputs = self._table_inputs(name, running, now, neighbors[""])
        evpn, last = None, self._last.get(name)
        if last and now.table_inputs and (now.table_inputs, kernel) == (last.table_inputs, last.state.kernel):
            now.tables = last.tables
        else:
            tables = {vrf: table for vrf in vrfs if (table := read_table(router, vrf))}
            if has_evpn:
                evpn = read_evpn(router, [daemon for daemon in running if daemon != "bgpd" or tables])
                imports = Imports(evpn)
                tables = {vrf: table._replace(paths=imports.marked(table.paths)) for vrf, table in tables.items()}
            now.tables = {vrf: _Table.of(table) for vrf, table in tables.items()}
        instances, routing = self._instances(name, now, neighbors), dict(now.routing)
        for vrf, bgp in instances.items():
            has_invalid_paths = now.tables[vrf].has_invalid_paths or (not vrf and _has_invalid_paths(evpn))
            routing[vrf] = replace(
                routing.get(vrf, VrfRouting()),
                penalised=penalised_prefixes(router, vrf) if b"damp" in config.content else (),
                unresolved=unresolved_next_hops(router, bgp, vrf, has_invalid_paths),
            )
        default, bgp_in_default = routing.pop("", VrfRouting()), instances.pop("", None)
        igps = {protocol: read(router, kernel.vrfs) for daemon, (protocol, read) in IGPS.items() if daemon in running}
        return RouterState(
            config=config.content.decode(errors="replace"),
            config_source=config.source,
            origins=config.origins,
            daemons=running,
            bgp=bgp_in_default,
            unsynced=default.unsynced,
            adjacencies={
                protocol: {port: len(each.adjacent) for port, each in interfaces.items()}
                for protocol, interfaces in igps.items()
            },
            stuck_neighbors=tuple(
                StuckNeighbor(protocol, port, router_id, state)
                for protocol, interfaces in igps.items()
                for port, each in interfaces.items()
                for router_id, state in each.exchanging.items()
            ),
            bfd=read_bfd(router) if "bfdd" in running else None,
            penalised=default.penalised,
            uninstalled=default.uninstalled,
            unresolved=default.unresolved,
            vrf_bgp=instances,
            vrf_routing=routing,
            evpn=evpn,
            namespace_vrfs=namespace_vrfs(router) if has_vrfs and "zebra" in running else (),
            covers_vrfs=True,
        )

    def _table_inputs(self, name: str, running: Iterable[str], now: _Reading, neighbors: dict[str, Json]) -> object:
        """Table versions alone would miss a change to a path that is not the best."""
        router, config = self._routers[name], self._configs.in_force(name).content
        is_counted = _COUNTED_DAEMONS.issuperset(running) and not any(word in config for word in _UNCOUNTED_WORDS)
        if name in self.entered or not is_counted:
            return None
        traffic = {neighbor: traffic_so_far(entry) for neighbor, entry in neighbors.items()}
        return (
            now.bgpd,
            now.route_updates,
            traffic,
            table_versions(router),
            hash((config, router.running_config("bgpd"))),
        )

    def _instances(self, name: str, now: _Reading, neighbors: dict[str, dict[str, Json]]) -> dict[str, BgpState]:
        log = cache(partial(self._nodes[name].log, "bgpd"))
        found = {vrf: bgp_state(self._routers[name], table.rest, neighbors[vrf]) for vrf, table in now.tables.items()}
        return {
            vrf: bgp if all(each.established for each in bgp.neighbors) else with_last_logs(bgp, log())
            for vrf, bgp in found.items()
        }

    def _compare(self, name: str, now: _Reading) -> None:
        """Find by VRF the prefixes on which zebra and the kernel differ, and the routes that zebra did not install.

        Zebra's table is large, so it is read only after a change.
        """
        router, kernel, last = self._routers[name], now.state.kernel, self._last.get(name, _Reading())
        now.route_updates = route_updates(router)
        is_alike = (now.route_updates, kernel) == (last.route_updates, last.state.kernel)
        if is_alike and not any(each.unsynced for each in last.routing.values()):
            now.routing = last.routing
            return
        log = cache(partial(self._nodes[name].log, "zebra"))
        for vrf in ("", *kernel.vrfs):
            table = read_routes(router, vrf)
            now.routing[vrf] = VrfRouting(
                unsynced_prefixes(table, kernel, vrf), uninstalled=uninstalled_routes(table, log)
            )


def _has_evpn(kernel: KernelState, neighbors: Iterable[Json]) -> bool:
    activated = (EVPN_FAMILY in each.get("addressFamilyInfo", ()) for each in neighbors)
    return any(activated) or any(each.vxlan for each in kernel.interfaces.values())


def _has_invalid_paths(evpn: EvpnState | None) -> bool:
    return evpn is not None and not all(path.valid for route in evpn.routes for path in route.paths)
