"""The core tier that joins pods."""

from typing import Literal

from ..common.schema import Section
from ..model.errors import SettingError
from ..model.fabric import Node
from .bundle import GIGABIT, Bundle
from .draft import Draft
from .pod import Site
from .size import Size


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
