"""Servers that run FRR: each meets a pair of leaves and announces a route for every GPU."""

from typing import Literal

from ..model.design import Design
from ..model.fabric import Node
from .draft import Draft
from .family import Family
from .parameters import GIGABIT, Bundle, Count, FabricParameters, GpuServers
from .pod import Site
from .size import Size


class RoutedHosts(GpuServers, FabricParameters):
    kind: Literal["routed-hosts"]
    racks: Count = 2
    """Each has two leaves."""
    servers_per_rack: Count = 2
    spines: Count = 2
    server_links: Bundle = (400 * GIGABIT,)
    """The links between a server and each of its two leaves."""
    uplinks: Bundle = (400 * GIGABIT,)
    """The links between each leaf and each spine."""

    def size(self) -> Size:
        servers = Size(1, 2 * len(self.server_links), self.gpus_per_server) * self.servers_per_rack
        return (servers + Size(2, 2 * self.spines * len(self.uplinks))) * self.racks + Size(self.spines)


def build(name: str, fabric: RoutedHosts) -> Design:
    draft = Draft(name, fabric)
    site = Site(draft)
    leaves = site.add_leaves(2 * fabric.racks)
    draft.connect(leaves, site.add_spines(fabric.spines), fabric.uplinks)
    for rack in range(fabric.racks):
        first = rack * fabric.servers_per_rack + 1
        servers = [_add_server(draft, number, fabric) for number in range(first, first + fabric.servers_per_rack)]
        pair = leaves[2 * rack : 2 * rack + 2]
        draft.connect(servers, pair, fabric.server_links)
        draft.add_domain(f"rack{rack + 1}", (*servers, *pair))
    return draft.finish()


def _add_server(draft: Draft, number: int, fabric: RoutedHosts) -> str:
    server = draft.add_router(Node(f"server{number}", role="server", tier=0))
    for index in range(1, fabric.gpus_per_server + 1):
        draft.add_nic(server, server, index, fabric.gpu_speed)
    return server


FAMILY = Family(RoutedHosts, build)
