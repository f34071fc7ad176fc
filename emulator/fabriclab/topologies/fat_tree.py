"""Three tiers: pods of leaves and spines under a layer of cores."""

from typing import Literal

from ..model.design import Design
from .draft import Draft
from .family import Family
from .parameters import Count, FabricParameters
from .pod import CoreWiring, Racks, Site, fill_racks, join_pods
from .size import Size


class FatTree(CoreWiring, Racks, FabricParameters):
    kind: Literal["fat-tree"]
    pods: Count = 2
    spines: Count = 2
    """In each pod, as `leaves` is."""
    cores: Count = 2

    def size(self) -> Size:
        return self.pod_size(self.spines) * self.pods + self.core_size(self.cores, self.pods, self.spines)


def build(name: str, fabric: FatTree) -> Design:
    draft = Draft(name, fabric)
    pods = []
    for number in range(1, fabric.pods + 1):
        site = Site(draft, f"pod{number}")
        leaves, spines = site.add_leaves(fabric.leaves), site.add_spines(fabric.spines)
        draft.connect(leaves, spines, fabric.uplinks)
        fill_racks(draft, leaves, fabric)
        pods.append((site, leaves, spines))
    join_pods(draft, pods, fabric.cores, fabric)
    return draft.finish()


FAMILY = Family(FatTree, build)
