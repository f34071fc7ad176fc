"""One round of polling a lab. Each query is sent at most once, and only if its answer is needed."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...analysis.cabling import Cabling
from ...analysis.frr.config import FrrConfig, parse_config
from ...analysis.frr.transport import fewest_routed_hops, trace_session
from ...analysis.wiring import Wiring
from ...backends.base import RunningNode
from ...model.bgp import BgpState
from ...model.intent import Intent
from ...model.kernel import KernelState
from ...model.recording import Activity, BfdPeer, Conditions, NodeState, RouterState, Snapshot
from ..frr.adjacencies import read_bfd
from ..frr.bgp import EVPN_FAMILY, Json, has_stale_paths, parse_neighbor, read_instances, read_neighbors
from ..frr.daemons import Daemons
from ..kernel.monitor import FibMonitor
from ..kernel.reading import read_kernel

if TYPE_CHECKING:
    from ...analysis.forwarding.forwarding import Forwarding


class Poll:
    def __init__(
        self,
        intent: Intent,
        nodes: Mapping[str, RunningNode],
        routers: Mapping[str, Daemons],
        monitor: FibMonitor,
        conditions: Conditions,
        deadline_s: float,
        skips_warm_starts: bool = False,
    ) -> None:
        self.intent, self.routers, self.monitor, self.conditions = intent, routers, monitor, conditions
        self.deadline_s, self.skips_warm_starts = deadline_s, skips_warm_starts
        self.nodes = {name: node for name, node in nodes.items() if name not in conditions.powered_off}
        self.counters: dict[tuple[str, str], object] = {}
        """Activity counters, by node and description. If two rounds have equal counters, no work was done between."""
        self.detecting: dict[tuple[str, str], float] = {}
        """Seconds left on each timer that has yet to detect a fault, by node and by timer or neighbour."""
        self.beyond_deadline: dict[tuple[str, str], Activity] = {}
        """A description of each timer that will change routes too late to be waited for, by node and timer."""
        self.warm_starts: dict[str, float] = {}
        """When each warm start that may be skipped will end."""
        self._alive: dict[str, set[str]] = {}
        self._instances: dict[str, dict[str, int]] = {}
        self._neighbors: dict[str, dict[str, dict[str, Json]]] = {}
        self._configs: dict[str, FrrConfig] = {}
        self._bfd: dict[str, tuple[BfdPeer, ...]] = {}
        self._stale: dict[str, bool] = {}

    def forget(self, node: str) -> None:
        """Forget a node's answers, so that it is asked again."""
        for answers in (self._alive, self._instances, self._neighbors, self._configs, self._bfd, self._stale):
            answers.pop(node, None)
        self.warm_starts.pop(node, None)

    @property
    def answers(self) -> tuple[dict[Any, Any], ...]:
        """What a fork that has asked some nodes hands back, for `adopt`."""
        timers = self.detecting, self.beyond_deadline, self.warm_starts
        return self.counters, *timers, self._alive, self._instances, self._neighbors, self._bfd

    def adopt(self, answers: tuple[dict[Any, Any], ...]) -> None:
        for own, further in zip(self.answers, answers, strict=True):
            own.update(further)

    def alive(self, node: str) -> set[str]:
        if node not in self._alive:
            self._alive[node] = self.routers[node].alive() if node in self.nodes else set()
        return self._alive[node]

    def running(self, daemon: str) -> list[str]:
        return [node for node in self.nodes if daemon in self.alive(node)]

    def vrfs(self, node: str) -> list[str]:
        return [name for name, each in self.monitor.interfaces(node).items() if each.table is not None]

    def has_overlay(self, node: str) -> bool:
        return any(each.vxlan or each.table is not None for each in self.monitor.interfaces(node).values())

    def instances(self, node: str) -> list[str]:
        """The VRFs that may have a BGP instance at work. One without a device can do nothing."""
        if node not in self._instances:
            has_any = "bgpd" in self.alive(node) and self.vrfs(node)
            self._instances[node] = read_instances(self.routers[node]) if has_any else {}
        return ["", *self._instances[node]]

    def neighbors(self, node: str, vrf: str = "") -> dict[str, Json]:
        return self._neighbors_by_vrf(node).get(vrf, {})

    def every_neighbor(self, node: str) -> Iterator[tuple[str, str, Json]]:
        """Those of all VRFs, each as its VRF, its name and its entry."""
        return ((vrf, *each) for vrf, own in self._neighbors_by_vrf(node).items() for each in own.items())

    def _neighbors_by_vrf(self, node: str) -> dict[str, dict[str, Json]]:
        if node not in self._neighbors:
            vrfs = self.instances(node) if "bgpd" in self.alive(node) else []
            peered = (vrf for vrf in vrfs if not vrf or self._instances[node][vrf])
            self._neighbors[node] = {vrf: read_neighbors(self.routers[node], vrf) for vrf in peered}
        return self._neighbors[node]

    def bfd(self, node: str) -> tuple[BfdPeer, ...]:
        if node not in self._bfd:
            self._bfd[node] = read_bfd(self.routers[node]) if "bfdd" in self.alive(node) else ()
        return self._bfd[node]

    def has_stale_paths(self, node: str) -> bool:
        if node not in self._stale:
            evpn = any(EVPN_FAMILY in each.get("addressFamilyInfo", ()) for each in self.neighbors(node).values())
            self._stale[node] = has_stale_paths(self.routers[node], self.instances(node), evpn)
        return self._stale[node]

    def bgp_config(self, node: str, vrf: str = "") -> FrrConfig:
        """bgpd's running config, which includes anything typed into vtysh."""
        if node not in self._configs:
            text = self.routers[node].running_config("bgpd") if "bgpd" in self.alive(node) else ""
            self._configs[node] = parse_config(text)
        return self._configs[node].in_vrf(vrf)

    @cached_property
    def cabling(self) -> Cabling:
        return Cabling(self.intent.fabric, self.conditions)

    @cached_property
    def outline(self) -> Snapshot:
        """A partial snapshot with only interfaces, BGP neighbours and BFD peers, to tell who peers with whom."""
        return Snapshot({name: self._outline_of(name) for name in self.nodes}, self.conditions)

    @cached_property
    def wiring(self) -> Wiring:
        return Wiring(self.cabling, self.monitor.interfaces)

    def reaches(self, node: str, address: str, vrf: str = "") -> bool:
        """Whether any packet from the node may reach the address, according to the kernels' tables."""
        result = trace_session(self._forwarding, node, address, vrf)
        return result.delivered + result.unknown > 0

    def fewest_hops(self, node: str, address: str, vrf: str = "") -> int:
        return fewest_routed_hops(self._forwarding, node, address, vrf)

    @cached_property
    def _forwarding(self) -> "Forwarding":
        from ...analysis.forwarding.forwarding import Forwarding  # Few labs need it, and it brings NumPy.

        states = {name: NodeState(read_kernel(node.network).state) for name, node in self.nodes.items()}
        return Forwarding.of(self.intent, Snapshot(states, self.conditions), ())

    def _outline_of(self, node: str) -> NodeState:
        instances = {
            vrf: BgpState(0, "", tuple(parse_neighbor(name, entry) for name, entry in own.items()))
            for vrf, own in self._neighbors_by_vrf(node).items()
        }
        default = instances.pop("", None)
        router = RouterState("", "", tuple(self.alive(node)), default, bfd=self.bfd(node), vrf_bgp=instances)
        return NodeState(KernelState(self.monitor.interfaces(node)), router)
