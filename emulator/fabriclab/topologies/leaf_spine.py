"""Two tiers: every leaf meets every spine. Storage and a front-end boundary can sit beside the GPU leaves."""

from itertools import product
from typing import Annotated, Literal

from pydantic import Field

from ..common.schema import Section, Speed
from ..model.design import Design
from .draft import Draft
from .family import Family
from .parameters import GIGABIT, Bundle, Count, FabricParameters
from .pod import Racks, Site, fill_racks
from .size import Size

MAX_FRONT_END_ROUTERS = 32  # Each makes an isolated pair with every leaf.


class Storage(Section):
    leaves: Count = 2
    servers_per_leaf: Count = 4
    server_speed: Speed = 200 * GIGABIT
    uplinks: Bundle = (400 * GIGABIT,)
    """The links between each storage leaf and each spine."""


class FrontEnd(Section):
    routers: Annotated[Count, Field(le=MAX_FRONT_END_ROUTERS)] = 1
    uplinks: Bundle = (100 * GIGABIT,)
    """The links between each boundary router and each spine."""


class LeafSpine(Racks, FabricParameters):
    kind: Literal["leaf-spine"]
    spines: Count = 2
    storage: Storage | None = None
    """Leaves for storage servers, which GPUs and the front end both reach."""
    front_end: FrontEnd | None = None
    """Boundary routers to a network that must not reach the GPUs."""

    def size(self) -> Size:
        size = self.pod_size(self.spines)
        if storage := self.storage:
            size += Size(1, self.spines * len(storage.uplinks), storage.servers_per_leaf) * storage.leaves
        if front_end := self.front_end:
            size += Size(1, self.spines * len(front_end.uplinks)) * front_end.routers
        return size


def build(name: str, fabric: LeafSpine) -> Design:
    draft = Draft(name, fabric)
    site = Site(draft)
    leaves, spines = site.add_leaves(fabric.leaves), site.add_spines(fabric.spines)
    draft.connect(leaves, spines, fabric.uplinks)
    fill_racks(draft, leaves, fabric)
    if storage := fabric.storage:
        storage_leaves = site.add_leaves(storage.leaves, role="storage")
        draft.connect(storage_leaves, spines, storage.uplinks)
        for leaf, number in product(storage_leaves, range(1, storage.servers_per_leaf + 1)):
            draft.add_nic(leaf, f"{leaf}-server{number}", 1, storage.server_speed, use="storage")
    if front_end := fabric.front_end:
        boundary = site.add_leaves(front_end.routers, role="frontend")
        draft.connect(boundary, spines, front_end.uplinks)
        for router in boundary:
            draft.add_rack(router)
        draft.isolated += product(boundary, leaves)
    return draft.finish()


FAMILY = Family(LeafSpine, build)
