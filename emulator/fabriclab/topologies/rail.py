"""Rail-optimised: within a stripe, GPU i of every server is on leaf i."""

from typing import Literal, Self

from pydantic import model_validator

from ..common.schema import KeyProblem
from ..model.design import Design
from .draft import Draft
from .family import Family
from .parameters import GIGABIT, Bundle, Count, CountOrZero, FabricParameters, GpuServers
from .pod import CoreWiring, Site, join_pods
from .size import Size


class Rail(CoreWiring, GpuServers, FabricParameters):
    kind: Literal["rail"]
    stripes: Count = 1
    """Each has a leaf for every GPU of a server. Under cores, a stripe with its spines is a scalable unit."""
    servers: Count = 2
    """In the whole fabric, shared equally among the stripes."""
    spines: Count = 2
    """Without cores all stripes share them. With cores, each stripe has this many."""
    uplinks: Bundle = (400 * GIGABIT,)
    """The links between each leaf and each spine."""
    cores: CountOrZero = 0

    @model_validator(mode="after")
    def _equal_stripes(self) -> Self:
        if self.servers % self.stripes:
            raise KeyProblem(f"{self.servers} servers cannot be shared equally among {self.stripes} stripes", "servers")
        return self

    def size(self) -> Size:
        leaves = self.stripes * self.gpus_per_server
        spines = self.spines * (self.stripes if self.cores else 1)
        below = Size(leaves + spines, leaves * self.spines * len(self.uplinks), self.servers * self.gpus_per_server)
        return below + self.core_size(self.cores, self.stripes, self.spines)


def build(name: str, fabric: Rail) -> Design:
    draft = Draft(name, fabric)
    sites = [Site(draft, f"stripe{number}") for number in range(1, fabric.stripes + 1)]
    stripes = [(site, _add_stripe(site, fabric)) for site in sites]
    if fabric.cores:
        units = [(site, leaves, site.add_spines(fabric.spines)) for site, leaves in stripes]
        for _, leaves, spines in units:
            draft.connect(leaves, spines, fabric.uplinks)
        join_pods(draft, units, fabric.cores, fabric)
    else:
        spines = Site(draft).add_spines(fabric.spines)
        for site, leaves in stripes:
            draft.connect(leaves, spines, fabric.uplinks)
            draft.add_domain(str(site.pod), leaves)
    return draft.finish()


def _add_stripe(site: Site, fabric: Rail) -> list[str]:
    leaves = site.add_leaves(fabric.gpus_per_server)
    for rail, leaf in enumerate(leaves, 1):
        for number in range(1, fabric.servers // fabric.stripes + 1):
            site.draft.add_nic(leaf, f"{site.pod}-server{number}", rail, fabric.gpu_speed)
    return leaves


FAMILY = Family(Rail, build)
