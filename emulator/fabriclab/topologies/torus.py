"""A wrapped three-dimensional grid with no switches: every node holds a GPU, and routes."""

from itertools import product
from math import prod
from typing import Annotated, Literal

from pydantic import Field

from ..model.design import Design
from ..model.fabric import Node
from .draft import Draft
from .family import Family
from .parameters import GIGABIT, Bundle, FabricParameters
from .size import Size

Ring = Annotated[int, Field(ge=2)]


class Torus(FabricParameters):
    kind: Literal["torus"]
    x: Ring = 3
    y: Ring = 3
    z: Ring = 3
    links: Bundle = (400 * GIGABIT,)
    """The links from a node to the next one along each axis."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.x, self.y, self.z

    def size(self) -> Size:
        return Size(1, 3 * len(self.links), 1) * prod(self.shape)


def build(name: str, fabric: Torus) -> Design:
    draft = Draft(name, fabric)
    # A plan bisects the nodes in their order, and the narrowest cut crosses the longest axis.
    longest = fabric.shape.index(max(fabric.shape))
    points = sorted(product(*map(range, fabric.shape)), key=lambda point: point[longest])
    nodes = {(x, y, z): draft.add_router(Node(f"node{x + 1}-{y + 1}-{z + 1}", role="node")) for x, y, z in points}
    for (x, y, z), node in nodes.items():
        draft.add_nic(node, node, 1, 6 * sum(fabric.links))
        onward = [((x + 1) % fabric.x, y, z), (x, (y + 1) % fabric.y, z), (x, y, (z + 1) % fabric.z)]
        draft.connect([node], [nodes[point] for point in onward], fabric.links)
    return draft.finish()


FAMILY = Family(Torus, build)
