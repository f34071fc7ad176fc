"""Leaves with their racks under a layer of spines: the block that the Clos families repeat."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..model.fabric import Node
from .bundle import GIGABIT, Bundle
from .draft import Draft
from .parameters import Count, GpuServers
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
