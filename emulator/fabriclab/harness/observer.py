"""Taking a snapshot of every node."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ..backends.base import RunningNode
from ..model.kernel import KernelState
from ..model.recording import Conditions, NodeState, RouterState, Snapshot, StuckNeighbor, Uninstalled
from .faults.configs import Configs
from .frr.adjacencies import IGPS, read_bfd
from .frr.bgp import penalised_prefixes, prepare_bgp, read_bgp, unresolved_next_hops, with_last_logs
from .frr.daemons import Daemons, NoAnswer
from .frr.zebra import read_routes, route_updates, uninstalled_routes, unsynced_prefixes
from .kernel.reading import read_kernel

_ROUTERS_AHEAD = 2


@dataclass
class _Remembered:
    """What the observer remembers of one router from the last snapshot."""

    bgpd: int = 0
    updates_sent: dict[str, int] = field(default_factory=dict)
    compared: tuple[KernelState, str] | None = None
    unsynced: tuple[str, ...] = ()
    uninstalled: Uninstalled | None = None


class Observer:
    def __init__(self, nodes: Mapping[str, RunningNode], routers: Mapping[str, Daemons], configs: Configs) -> None:
        self.updates_sent = 0
        """BGP updates sent by all routers up to the last snapshot, counted across restarts."""
        self.tentative_addresses: dict[str, tuple[str, ...]] = {}
        """For each node, the addresses that were in duplicate address detection at the last snapshot."""
        self._nodes, self._routers, self._configs = nodes, routers, configs
        self._remembered = {name: _Remembered() for name in nodes}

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
        return NodeState(reading.state, router, self._configs.problems(name), self._configs.network_commands(name))

    def _read_router(self, name: str, daemons: dict[str, bool], kernel: KernelState) -> RouterState | None:
        if "zebra" not in daemons:
            return None
        config = self._configs.in_force(name)
        bgp = read_bgp(self._routers[name]) if daemons.get("bgpd") else None
        if bgp:
            self._count_updates(name, {neighbor.name: neighbor.updates_sent for neighbor in bgp.neighbors})
            if not all(neighbor.established for neighbor in bgp.neighbors):
                bgp = with_last_logs(bgp, self._nodes[name].log("bgpd"))
        unsynced, uninstalled = self._compare(name, kernel) if daemons["zebra"] else ((), None)
        igps = {protocol: read(self._routers[name]) for daemon, (protocol, read) in IGPS.items() if daemons.get(daemon)}
        return RouterState(
            config=config.content.decode(errors="replace"),
            config_source=config.source,
            daemons=tuple(daemon for daemon, alive in daemons.items() if alive),
            bgp=bgp,
            unsynced=unsynced,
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
            bfd=read_bfd(self._routers[name]) if daemons.get("bfdd") else None,
            penalised=penalised_prefixes(self._routers[name]) if bgp and b"damp" in config.content else (),
            uninstalled=uninstalled,
            unresolved=unresolved_next_hops(self._routers[name], bgp) if bgp else None,
        )

    def _count_updates(self, name: str, sent: dict[str, int]) -> None:
        last, bgpd = self._remembered[name], self._routers[name].process("bgpd")
        for neighbor, count in sent.items():
            before = last.updates_sent.get(neighbor, 0) if bgpd == last.bgpd else 0
            self.updates_sent += count - before if count >= before else count
        last.bgpd, last.updates_sent = bgpd, sent

    def _compare(self, name: str, kernel: KernelState) -> tuple[tuple[str, ...], Uninstalled | None]:
        """The prefixes on which zebra and the kernel differ, and the routes that zebra did not install.

        Zebra's table is large, so it is read only after a change.
        """
        last, compared = self._remembered[name], (kernel, route_updates(self._routers[name]))
        if compared != last.compared or last.unsynced:
            table = read_routes(self._routers[name])
            last.unsynced, last.compared = unsynced_prefixes(table, kernel), compared
            last.uninstalled = uninstalled_routes(table, lambda: self._nodes[name].log("zebra"))
        return last.unsynced, last.uninstalled
