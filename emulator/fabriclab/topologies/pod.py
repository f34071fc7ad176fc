"""Pods of leaves and spines, which the Clos families repeat, and the core tier that joins them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from ..common.schema import Section
from ..model.errors import SettingError
from ..model.fabric import Node
from .draft import Draft
from .parameters import GIGABIT, Bundle, Count, GpuServers
from .size import Size


class Racks(GpuServers):
    leaves: Count = 2
    servers_per_leaf: Count = 1
    uplinks: Bundle = (400 * GIGABIT,)
    """The links between each leaf and each spine."""

    def pod_size(self, spines: int) -> Size:
        gpus = self.leaves * self.servers_per_leaf * self.gpus_per_server
        return Size(self.leaves + spines, self.leaves * spines * len(self.uplinks), gpus)


@dataclass(frozen=True)
class Site:
    """Where switches stand. Their names begin with the pod's."""

    draft: Draft
    pod: str | None = None
    region: str | None = None

    def add_leaves(self, count: int, role: str = "leaf") -> list[str]:
        return [self.draft.add_router(self._node(role, number, tier=1)) for number in range(1, count + 1)]

    def add_spines(self, planes: int, per_plane: int = 1, role: str = "spine") -> list[str]:
        """Plane by plane. Each has its own ASN, or it would take a backup path through another spine for a loop."""
        spines: list[str] = []
        for plane in range(1, planes + 1):
            for _ in range(per_plane):
                spines.append(self.draft.add_router(self._node(role, len(spines) + 1, tier=2, plane=plane)))
        return spines

    def close_pod(self, leaves: list[str], spines: list[str], above: Callable[[str], Iterable[str]]) -> None:
        """Hide the racks from the nodes above each spine, and let spines reach them through each other."""
        assert self.pod
        for spine in spines:
            self.draft.summarise(spine, "pod", above(spine))
        self.draft.detours.append((*leaves, *spines))
        self.draft.add_domain(self.pod, (*leaves, *spines))

    def _node(self, role: str, number: int, tier: int, plane: int | None = None) -> Node:
        name = f"{self.pod}-{role}{number}" if self.pod else f"{role}{number}"
        return Node(name, role=role, tier=tier, region=self.region, pod=self.pod, plane=plane)


def fill_racks(draft: Draft, leaves: Iterable[str], racks: Racks) -> None:
    for leaf in leaves:
        for number in range(1, racks.servers_per_leaf + 1):
            server = f"{leaf}-server{number}"
            for index in range(1, racks.gpus_per_server + 1):
                draft.add_nic(leaf, server, index, racks.gpu_speed)


class CoreWiring(Section):
    core_links: Bundle = (400 * GIGABIT,)
    """The links between a spine and each core that it meets."""
    core_wiring: Literal["full", "planar"] = "full"
    """`full`: each spine meets every core. `planar`: spine i of every pod meets the i-th equal share of them."""

    def core_size(self, cores: int, pods: int, spines: int) -> Size:
        pairs = pods * cores * (spines if self.core_wiring == "full" else 1)
        return Size(cores, pairs * len(self.core_links))


def join_pods(draft: Draft, pods: list[tuple[Site, list[str], list[str]]], count: int, wiring: CoreWiring) -> None:
    """Add `count` cores above pods, each given with its leaves and spines."""
    planes = len(pods[0][2])
    planar = wiring.core_wiring == "planar"
    if planar and count % planes:
        raise SettingError(f"{count} cores cannot be shared equally among {planes} planes of spines", "cores")
    cores = []
    for index in range(count):
        node = Node(f"core{index + 1}", role="core", tier=3, plane=index * planes // count + 1 if planar else None)
        cores.append(draft.add_router(node, asn_group="cores"))

    def above(spine: str) -> list[str]:
        return [core for core in cores if draft.nodes[core].plane in (None, draft.nodes[spine].plane)]

    for site, leaves, spines in pods:
        for spine in spines:
            draft.connect([spine], above(spine), wiring.core_links)
        site.close_pod(leaves, spines, above)
