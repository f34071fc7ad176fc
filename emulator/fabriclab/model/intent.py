"""What a lab is meant to do. The checks compare what its routing did with this."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ..common.text import counted
from .errors import Location
from .fabric import Fabric, Node
from .load import LoadLimits, Traffic
from .lossless import Lossless
from .packets import Probing

Roles = dict[str, tuple[str, ...]]
"""Names of routers, by role."""

DEFAULT_TENANT = "default"
ALL_TENANTS = "*"


def tenant_label(tenant: str) -> str:
    """A tenant or a VRF as users write it."""
    return tenant or DEFAULT_TENANT


def tenant_named(label: str) -> str:
    return "" if label == DEFAULT_TENANT else label


def by_role(nodes: Iterable[Node]) -> Roles:
    names = defaultdict(list)
    for node in nodes:
        names[node.role or "router"].append(node.name)
    return {role: tuple(own) for role, own in names.items()}


@dataclass(frozen=True)
class Reduction:
    """What a reduced lab leaves out of its design."""

    real: Roles
    stand_ins: dict[str, Roles]
    """For each stand-in, which is an ExaBGP node, the routers that it replaces."""
    bundles: int = 0
    """How many links between real routers each replace several parallel links."""
    bundled_links: int = 0
    """How many links of the design those bundles replace."""
    split_domains: tuple[str, ...] = ()
    """The failure domains that cannot be failed, because a stand-in hides some of their members."""

    @cached_property
    def stand_in_for(self) -> dict[str, str]:
        """For each router that does not run, the name of its stand-in."""
        groups = ((name, routers) for name, roles in self.stand_ins.items() for routers in roles.values())
        return {router: name for name, routers in groups for router in routers}

    @property
    def real_routers(self) -> int:
        return sum(map(len, self.real.values()))

    @property
    def summary(self) -> str:
        total = self.real_routers + len(self.stand_in_for)
        bundled = ", with their parallel links bundled" if total == self.real_routers else ""
        return f"{self.real_routers:,} of {counted(total, 'router')} were real{bundled}"


@dataclass(frozen=True)
class Endpoint:
    """A source and destination of traffic. Those of one tenant must reach each other in each family that both have."""

    name: str
    node: str
    prefixes: tuple[str, ...]
    tenant: str = field(default="", kw_only=True)
    """Each tenant has addresses of its own. The default VRF's tenant has no name."""
    vrf: str = field(default="", kw_only=True)
    """The VRF of `node` in which the endpoint sends and receives.

    In `Intent.endpoints`, an empty tenant or VRF is one that the lab file leaves to be inferred, and `default` is one
    that it names. `analysis.endpoints.endpoints` resolves both.
    """


@dataclass(frozen=True)
class Announcement:
    """A route that ExaBGP sends."""

    injector: str
    prefix: str
    to: str | None = None
    """The attached router that gets the route. If None, all of them do."""
    bandwidth: int | None = None
    """The real speed, before scaling."""
    as_path: tuple[int, ...] = ()
    """The ASNs that follow the injector's own."""
    communities: tuple[str, ...] = ()
    reachable: bool = True
    """Whether endpoints must reach it. Traffic counts as delivered once it arrives at the injector."""


@dataclass(frozen=True)
class Injector:
    """An ExaBGP node to add to a topology, with a link to each router in `attach`."""

    name: str
    attach: tuple[str, ...]
    asn: int
    announcements: tuple[Announcement, ...] = ()
    peer_group: str | None = None
    """The peer group of the injector's session. It and the route-maps must exist on each attached router."""
    route_map_in: str | None = None
    route_map_out: str | None = None


@dataclass(frozen=True)
class Aggregate:
    """An aggregate that `node` advertises to the nodes in `towards`, in place of its contributors."""

    node: str
    prefix: str
    contributors: tuple[str, ...]
    towards: tuple[str, ...]
    condition: Literal["any", "all", "count", "capacity"] = "all"
    """When the aggregate is advertised. Only contributors that `node` learns directly count, not backup paths.

    A static aggregate has the condition `any`.
    """
    threshold: float | None = None
    """The least number of contributors for `count`; the least fraction of their link capacity for `capacity`."""
    follows_capacity: bool = False
    """Whether its bandwidth is the link's speed times the share of capacity that is left, rounded up to tenths."""


@dataclass(frozen=True)
class Ucmp:
    """How next hops should be weighted.

    `link-speed`: a route carries the speed of the last link that it crossed.

    `cumulative`: a router passes on the sum of its own next hops' bandwidths. A route carries the link's speed instead
    when it leaves its originator, crosses a long-haul or backup link, or goes back up as a backup path. A link's
    own `ucmp` makes an exception.

    Under both rules, a route from ExaBGP arrives with its announced bandwidth.

    `none`: weights must be equal.

    `received`: the lab declares no rule, so weights are compared with the bandwidth communities that arrived.
    """

    rule: Literal["link-speed", "cumulative", "none", "received"] = "received"
    scale: int = 1
    """A real speed is divided by this before it is signalled, because FRR overflows at 34.36 Gb/s."""


@dataclass(frozen=True)
class HardwareBudget:
    """What the forwarding chip of each router with this role can hold, both families together."""

    role: str
    routes: int | None = None
    ecmp_width: int | None = None
    next_hop_groups: int | None = None


@dataclass(frozen=True)
class Waiver:
    code: str
    reason: str
    nodes: tuple[str, ...] = ()
    """The waiver covers a finding only if all its nodes are listed here. An empty list covers any nodes."""
    line: str | None = None
    """A pattern, with `*` and `?`, that must match the whole of each config or `exec` line in the finding."""
    location: Location | None = field(default=None, compare=False)
    """Only for a code that is not fabriclab's own, which cannot be verified until the users' checks are loaded."""


@dataclass(frozen=True)
class Intent:
    fabric: Fabric
    endpoints: tuple[Endpoint, ...] | None = None
    """If none are declared, they come from the baseline's configured addresses and origination."""
    isolated: tuple[tuple[str, str], ...] = ()
    """Pairs of endpoint names that must not reach each other, in either direction."""
    announcements: tuple[Announcement, ...] = ()
    """What the injectors announce at the start."""
    aggregates: tuple[Aggregate, ...] = ()
    ucmp: Ucmp = Ucmp()
    domains: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The nodes of each failure domain."""
    detours: tuple[tuple[str, ...], ...] = ()
    """Groups of nodes within which a backup path may go down and up again, once."""
    waivers: tuple[Waiver, ...] = ()
    hardware: tuple[HardwareBudget, ...] = ()
    probing: Probing = field(default_factory=Probing)
    traffic: Traffic = field(default_factory=Traffic)
    load: LoadLimits = field(default_factory=LoadLimits)
    """Limits at the baseline and on every step."""
    reduction: Reduction | None = None
    """Set if only part of the design runs. The endpoints of a stand-in receive traffic, and send none."""
    undecided: tuple[tuple[str, str], ...] = ()
    """Pairs of endpoints that need neither reach nor be isolated from each other, as in the middle of a rollout."""
    min_coverage: float | None = None
    """The least share of route-map entries and list entries that a route must match in a run."""
    isolated_tenants: tuple[tuple[str, ...], ...] = ()
    """Groups of tenants. No member of a group may reach another. `(ALL_TENANTS,)` holds all, the default one too.

    A name that no tenant has is an endpoint's.
    """
    reserved: tuple[str, ...] = ()
    """Prefixes that the routing policy keeps for itself. They need no endpoint, and an injector does not own them."""
    lossless: Lossless | None = None
    """None if neither the lab file nor a switch's config speaks of lossless traffic."""
    islands: tuple[tuple[str, ...], ...] = ()
    """Groups of nodes that no subnet joins, by design. A node need not reach those of another group."""

    @property
    def stand_ins(self) -> Collection[str]:
        return self.reduction.stand_ins if self.reduction else ()
