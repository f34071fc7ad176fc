"""What each of a router's neighbours is to it. Neighbours that get the same policy share a peer group."""

import re
from dataclasses import dataclass
from typing import Literal

from ..model.fabric import Fabric, Link, Node
from ..model.units import format_speed

Direction = Literal["up", "down", "across", "backup", "mesh"]
NAME_WITH_SPEED = re.compile(r"\b(?:UP|DOWN|ACROSS|BACKUP|MESH)(?:-AGG)?(?:-LONG)?-[0-9.]+[KMGTP]\b")


@dataclass(frozen=True)
class Group:
    direction: Direction
    speed: int | None
    long_haul: bool
    summarised: bool
    """Gets the router's aggregate in place of its contributors."""

    @property
    def relation(self) -> str:
        """Names the filters, which do not depend on the speed."""
        return self.direction.upper() + ("-AGG" if self.summarised else "")

    @property
    def name(self) -> str:
        speed = [format_speed(self.speed)] if self.speed else []
        return "-".join([self.relation, *(["LONG"] if self.long_haul else []), *speed])

    @property
    def restates_bandwidth(self) -> bool:
        """Whether every route carries this link's own speed, also under the cumulative rule."""
        return self.long_haul or self.direction == "backup"


@dataclass(frozen=True)
class Neighbor:
    interface: str
    node: str
    group: Group


def neighbors_of(name: str, fabric: Fabric, towards: frozenset[str]) -> list[Neighbor]:
    neighbors = []
    for port in fabric.ports_of[name]:
        link, peer = fabric.link_at[port], fabric.peer_of[port].node
        direction = _direction(fabric.nodes[name], fabric.nodes[peer], link)
        neighbors.append(Neighbor(port.interface, peer, Group(direction, link.speed, link.long_haul, peer in towards)))
    return neighbors


def _direction(near: Node, far: Node, link: Link) -> Direction:
    if link.backup:
        return "backup"
    if near.tier is None or far.tier is None:
        return "mesh"
    if near.tier == far.tier:
        return "across"
    return "up" if far.tier > near.tier else "down"
