"""What a reduced lab leaves out of its design."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from .fabric import Node

Roles = dict[str, tuple[str, ...]]
"""Names of routers, by role."""


def by_role(nodes: Iterable[Node]) -> Roles:
    names = defaultdict(list)
    for node in nodes:
        names[node.role or "router"].append(node.name)
    return {role: tuple(own) for role, own in names.items()}


@dataclass(frozen=True)
class Reduction:
    real: Roles
    stand_ins: dict[str, Roles]
    """For each ExaBGP node, the routers that it speaks for."""
    bundles: int = 0
    """How many links between real routers stand for several."""
    bundled_links: int = 0
    """How many those stand for."""
    split_domains: tuple[str, ...] = ()
    """The design's failure domains whose loss would be a fault inside a stand-in."""

    @cached_property
    def stand_in_for(self) -> dict[str, str]:
        """By the name of a router that does not run."""
        groups = ((name, routers) for name, roles in self.stand_ins.items() for routers in roles.values())
        return {router: name for name, routers in groups for router in routers}

    @property
    def real_routers(self) -> int:
        return sum(map(len, self.real.values()))
