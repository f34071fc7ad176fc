"""The graph of a fabric: nodes, and the links between their ports."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Literal

DEFAULT_MTU = 9500  # containerlab's default for a veth
TEST_SERVER = "test-server"
"""The role of a host that was made up for a server which has no config. Its MTU is that of the switch's port."""
_DELAYED_HOPS = 4  # No path that policy allows crosses more delayed links than this.


class NodeKind(StrEnum):
    ROUTER = "router"
    HOST = "host"
    INJECTOR = "injector"
    BRIDGE = "bridge"


@dataclass(frozen=True, order=True)
class Port:
    node: str
    interface: str

    def __str__(self) -> str:
        return f"{self.node}:{self.interface}"


@dataclass(frozen=True)
class Node:
    name: str
    kind: NodeKind = NodeKind.ROUTER
    role: str | None = None
    tier: int | None = None
    """Height in the fabric: 0 for servers, 1 for leaves. Without tiers, any router may carry transit."""
    region: str | None = None
    pod: str | None = None
    plane: int | None = None


LinkUcmp = Literal["summed", "uncounted"]
"""An exception to the cumulative rule, for the routes that come down over a link.

`summed`: although the link is long-haul, they carry the sender's sum.

`uncounted`: parallel links are alike, and wider than what lies beyond the region. The receiver passes on a route from
outside the region with the bandwidth that it has on one of them.
"""


@dataclass(frozen=True)
class Link:
    a: Port
    b: Port
    speed: int | None = None
    mtu: int = DEFAULT_MTU
    long_haul: bool = False
    """The link joins two regions. Routes that cross it carry its speed, even under the cumulative UCMP rule."""
    backup: bool = False
    """The link carries only aggregation signals and backup paths."""
    delay_ms: float = 0.0
    macsec: bool = False
    length_m: float = 0.0
    macs: tuple[str | None, str | None] = (None, None)
    """The MAC addresses of `a` and `b`, where the topology sets them."""
    ucmp: LinkUcmp | None = None

    @property
    def ports(self) -> tuple[Port, Port]:
        return self.a, self.b

    def mac_at(self, port: Port) -> str | None:
        return self.macs[self.ports.index(port)]

    def __str__(self) -> str:
        return f"{self.a} {self.b}"


@dataclass(frozen=True)
class Fabric:
    nodes: dict[str, Node]
    links: tuple[Link, ...]

    @cached_property
    def link_at(self) -> dict[Port, Link]:
        return {port: link for link in self.links for port in link.ports}

    @cached_property
    def peer_of(self) -> dict[Port, Port]:
        return {near: far for link in self.links for near, far in (link.ports, link.ports[::-1])}

    @cached_property
    def path_delay_ms(self) -> float:
        """An upper bound on the delay that links add to any one path."""
        return sum(sorted(link.delay_ms for link in self.links)[-_DELAYED_HOPS:])

    @cached_property
    def ports_of(self) -> dict[str, list[Port]]:
        ports: dict[str, list[Port]] = {name: [] for name in self.nodes}
        for port in self.link_at:
            ports[port.node].append(port)
        return ports
