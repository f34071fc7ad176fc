"""Taking a snapshot of every node."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

from ..backends.base import RunningNode
from ..model.bgp import BgpState
from ..model.evpn import EvpnState
from ..model.kernel import KernelState
from ..model.recording import Conditions, NodeState, RouterState, Snapshot, StuckNeighbor, VrfRouting
from .faults.configs import Configs
from .frr.adjacencies import IGPS, read_bfd
from .frr.bgp import penalised_prefixes, prepare_bgp, read_bgp, read_instances, unresolved_next_hops, with_last_logs
from .frr.daemons import Daemons, NoAnswer
from .frr.evpn import Imports, read_evpn
from .frr.zebra import namespace_vrfs, read_routes, route_updates, uninstalled_routes, unsynced_prefixes
from .kernel.reading import read_kernel

_ROUTERS_AHEAD = 2


@dataclass
class _Remembered:
    """What the observer remembers of one router from the last snapshot."""

    bgpd: int = 0
    updates_sent: dict[tuple[str, str], int] = field(default_factory=dict)
    compared: tuple[KernelState, str] | None = None
    routing: dict[str, VrfRouting] = field(default_factory=dict)


class Observer:
    def __init__(self, nodes: Mapping[str, RunningNode], routers: Mapping[str, Daemons], configs: Configs) -> None:
        self.updates_sent = 0
        """BGP updates sent by all routers up to the last snapshot, counted across restarts."""
        self.tentative_addresses: dict[str, tuple[str, ...]] = {}
        """For each node, the addresses that were in duplicate address detection at the last snapshot."""
        self._nodes, self._routers, self._configs = nodes, routers, configs
        self._remembered: dict[str, _Remembered] = defaultdict(_Remembered)

    def snapshot(self, conditions: Conditions) -> Snapshot:
        snapshot = Snapshot({}, conditions)
        self.tentative_addresses = {}
        for name, daemons in self._prepared(name for name in self._nodes if name not in conditions.powered_off):
            try:
                snapshot.nodes[name] = self._read(name, daemons)
            except NoAnswer as error:
                snapshot.unobserved[name] = error.cause
            except OSError as error:
                snapshot.unobserved[name] = f"its kernel cannot be read: {error}"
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

    def _prepared(self, names: Iterable[str]) -> Iterator[tuple[str, dict[str, bool]]]:
        """Yield each node with its daemons. While one is read, the next routers prepare their answers."""
        waiting: deque[tuple[str, dict[str, bool]]] = deque()
        try:
            for name in names:
                waiting.append((name, daemons := self._nodes[name].daemons()))
                if daemons.get("bgpd"):
                    prepare_bgp(self._routers[name])
                if len(waiting) > _ROUTERS_AHEAD:
                    yield waiting.popleft()
            yield from waiting
        finally:
            for router in self._routers.values():
                router.drop_answers()

    def _read(self, name: str, daemons: dict[str, bool]) -> NodeState:
        reading = read_kernel(self._nodes[name].network)
        if reading.tentative_addresses:
            self.tentative_addresses[name] = reading.tentative_addresses
        router = self._read_router(name, daemons, reading.state)
        lines = (
            self._configs.network_commands(name),
            self._configs.firewall_lines(name) if reading.state.firewall else (),
        )
        return NodeState(reading.state, router, self._configs.problems(name), *lines)

    def _read_router(self, name: str, daemons: dict[str, bool], kernel: KernelState) -> RouterState | None:
        if "zebra" not in daemons:
            return None
        router, config = self._routers[name], self._configs.in_force(name)
        running = tuple(daemon for daemon, alive in daemons.items() if alive)
        has_vrfs = bool(kernel.vrfs) or b"vrf" in config.content
        instances = self._read_instances(name, has_vrfs) if "bgpd" in running else {}
        evpn = None
        if _has_evpn(kernel, instances) or b"vni" in config.content:
            evpn = read_evpn(router, [daemon for daemon in running if daemon != "bgpd" or instances])
            instances = dict(zip(instances, map(Imports(evpn).marked, instances.values()), strict=True))
        routing = self._compare(name, kernel) if "zebra" in running else {}
        for vrf, bgp in instances.items():
            routing[vrf] = replace(
                routing.get(vrf, VrfRouting()),
                penalised=penalised_prefixes(router, vrf) if b"damp" in config.content else (),
                unresolved=unresolved_next_hops(router, bgp, vrf, invalid_evpn=not vrf and _has_invalid_paths(evpn)),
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

    def _read_instances(self, name: str, has_vrfs: bool) -> dict[str, BgpState]:
        router, log = self._routers[name], cache(partial(self._nodes[name].log, "bgpd"))
        vrfs = ["", *(read_instances(router) if has_vrfs else ())]
        instances = {vrf: bgp for vrf in vrfs if (bgp := read_bgp(router, vrf))}
        sent = {(vrf, each.name): each.updates_sent for vrf, bgp in instances.items() for each in bgp.neighbors}
        self._count_updates(name, sent)
        return {
            vrf: bgp if all(each.established for each in bgp.neighbors) else with_last_logs(bgp, log())
            for vrf, bgp in instances.items()
        }

    def _count_updates(self, name: str, sent: dict[tuple[str, str], int]) -> None:
        last, bgpd = self._remembered[name], self._routers[name].process("bgpd")
        for neighbor, count in sent.items():
            before = last.updates_sent.get(neighbor, 0) if bgpd == last.bgpd else 0
            self.updates_sent += count - before if count >= before else count
        last.bgpd, last.updates_sent = bgpd, sent

    def _compare(self, name: str, kernel: KernelState) -> dict[str, VrfRouting]:
        """By VRF, the prefixes on which zebra and the kernel differ, and the routes that zebra did not install.

        Zebra's table is large, so it is read only after a change.
        """
        last, compared = self._remembered[name], (kernel, route_updates(self._routers[name]))
        if compared != last.compared or any(each.unsynced for each in last.routing.values()):
            log, routing = cache(partial(self._nodes[name].log, "zebra")), {}
            for vrf in ("", *kernel.vrfs):
                table = read_routes(self._routers[name], vrf)
                unsynced = unsynced_prefixes(table, kernel, vrf)
                routing[vrf] = VrfRouting(unsynced, uninstalled=uninstalled_routes(table, log))
            last.compared, last.routing = compared, routing
        return dict(last.routing)


def _has_evpn(kernel: KernelState, instances: Mapping[str, BgpState]) -> bool:
    activated = (each.evpn_activated for bgp in instances.values() for each in bgp.neighbors)
    return any(activated) or any(each.vxlan for each in kernel.interfaces.values())


def _has_invalid_paths(evpn: EvpnState | None) -> bool:
    return evpn is not None and not all(path.valid for route in evpn.routes for path in route.paths)
