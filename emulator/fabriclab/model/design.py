"""What a family of fabrics builds. Both the routing policy and `fabriclab plan` start from it."""

from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Literal

from .fabric import Fabric
from .intent import Endpoint

IpVersion = Literal[4, 6]
NicUse = Literal["gpu", "storage"]


@dataclass(frozen=True)
class Router:
    asn: int
    """Shared only by routers that never carry each other's routes, such as the spines of one plane in a pod."""
    router_id: str
    originates: tuple[str, ...] = ()
    """Prefixes that sit on its loopback: a rack's, or a host route for each GPU of a routed server."""


@dataclass(frozen=True)
class Summary:
    """`node` may advertise `prefix` to the neighbours in `towards`, in place of the contributors."""

    node: str
    prefix: str
    contributors: tuple[str, ...]
    towards: tuple[str, ...]
    scope: Literal["pod", "region"]
    """A pod's prefix summarises its racks, and stays when one of them fails. A region's prefix summarises its pods."""


@dataclass(frozen=True, slots=True)
class Nic:
    """A server's network card: a source of traffic. Each GPU has its own."""

    server: str
    index: int
    """Its place in the server, from 1. GPUs with the same index form a rail."""
    node: str
    """Where its traffic enters the graph: its leaf, or the server itself if that is a router."""
    speed: int
    prefixes: tuple[str, ...]
    host: int
    """The offset of its address within each of `prefixes`."""
    use: NicUse = "gpu"
    tenant: str = ""

    @property
    def addresses(self) -> tuple[str, ...]:
        return tuple(str(ip_network(prefix)[self.host]) for prefix in self.prefixes)


@dataclass(frozen=True)
class Tenant:
    """A VRF on each of its racks' routers, joined to the others by EVPN type-5 routes over one layer-3 VNI."""

    name: str
    """Also the name of its VRF."""
    number: int
    """From 1."""
    racks: dict[str, tuple[str, ...]]
    """Its prefixes, by the node that has the rack."""

    @property
    def vni(self) -> int:
        return 10_000 + self.number

    @property
    def table(self) -> int:
        return 1000 + self.number

    @property
    def route_target(self) -> str:
        """Spelt out, because the one that FRR derives has each router's own ASN, cut to 16 bits."""
        return f"65000:{self.vni}"


def tenant_endpoint(tenant: str, node: str) -> str:
    """The name of the endpoint for a tenant's part of a rack."""
    return f"{tenant}-{node}" if tenant else node


@dataclass(frozen=True)
class Hardware:
    """The limits of the switches of one role. `fabriclab plan` checks the design against those that are set."""

    ports: int | None = None
    port_speed: int | None = None
    """Slower links share a port by breakout. Without a speed, each link takes a whole port."""
    deep_buffer: bool = False
    shallow_reach_m: float = 2000.0
    """The longest link that a switch without deep buffers may end."""
    max_oversubscription: float | None = None


@dataclass(frozen=True)
class Design:
    name: str
    fabric: Fabric
    routers: dict[str, Router]
    """One for each node."""
    ip_versions: tuple[IpVersion, ...]
    endpoints: tuple[Endpoint, ...]
    summaries: tuple[Summary, ...] = ()
    """One for each summarising node and IP version."""
    isolated: tuple[tuple[str, str], ...] = ()
    """Pairs of endpoint names that must not reach each other."""
    domains: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The nodes of each failure domain."""
    power_feeds: tuple[str, ...] = ()
    """Which of the domains are power feeds."""
    detours: tuple[tuple[str, ...], ...] = ()
    """Groups of nodes within which a backup path may go down and up again, once."""
    nics: tuple[Nic, ...] = ()
    hardware: dict[str, Hardware] = field(default_factory=dict)
    """The switch hardware of each role."""
    tenants: tuple[Tenant, ...] = ()

    @property
    def gpus(self) -> tuple[Nic, ...]:
        return tuple(nic for nic in self.nics if nic.use == "gpu")
