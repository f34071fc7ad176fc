"""What one node's kernel holds: its FIB, policy rules, interfaces and settings."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from .firewall import Ruleset
from .layer2 import BridgeEntry, BridgePort, NeighborEntry, Vxlan, VxlanEntry

MAIN_TABLE = 254
LOCAL_TABLE = 255
MANAGEMENT_INTERFACE = "eth0"
ENCRYPTED_PORT = "macsec-port"
"""The interface kind of a MACsec port that the lab set up. A MACsec device that a node creates is not modelled."""


@dataclass(frozen=True, order=True)
class NextHop:
    interface: str
    gateway: str = ""
    """Empty on a connected route. FRR writes 169.254.0.1 for an unnumbered neighbour."""
    weight: int = 1
    dead: bool = False
    """The kernel skips it. A hop that only lost its carrier is not dead, and still draws traffic."""
    vni: int = 0
    vtep: str = ""
    """With `vni`, the tunnel that the route itself chooses on an `external` VXLAN device."""


@dataclass(frozen=True)
class HopGroup:
    """What a route does with a packet. Routes that do the same share one group."""

    hops: tuple[NextHop, ...] = ()
    """Sorted, so that equal sets compare equal."""
    type: str = "unicast"
    """As `ip route` names it: unicast, local, blackhole, unreachable, prohibit, throw and so on."""
    protocol: str = "bgp"
    metric: int = 0
    mtu: int = 0
    """The route's own MTU. Zero means that the interface's MTU applies."""


@dataclass(frozen=True)
class RouteTable:
    """The routes of one table in both families, in columns so that a million of them stay small."""

    prefixes: tuple[str, ...] = ()
    """Each has a prefix length. A prefix appears once for each metric at which it has a route."""
    group_indexes: tuple[int, ...] = ()
    groups: tuple[HopGroup, ...] = ()

    @classmethod
    def of(cls, routes: Iterable[tuple[str, HopGroup]]) -> "RouteTable":
        ordered = sorted(routes, key=lambda route: (route[0], route[1].metric))
        groups: dict[HopGroup, int] = {}
        indexes = tuple(groups.setdefault(group, len(groups)) for _, group in ordered)
        return cls(tuple(prefix for prefix, _ in ordered), indexes, tuple(groups))

    def routes(self) -> Iterator[tuple[str, HopGroup]]:
        return zip(self.prefixes, (self.groups[index] for index in self.group_indexes), strict=True)


@dataclass(frozen=True)
class Rule:
    """A policy routing rule."""

    family: int
    """4 or 6."""
    priority: int
    action: str = "lookup"
    """One of lookup, blackhole, unreachable, prohibit, goto and nop."""
    table: int | None = None
    source: str | None = None
    destination: str | None = None
    incoming: str | None = None
    inverted: bool = False
    other_selectors: tuple[str, ...] = ()
    """Names of any further selectors, such as fwmark. Traffic that meets such a rule is not modelled."""


@dataclass(frozen=True)
class Interface:
    name: str
    up: bool = True
    carrier: bool = True
    mtu: int = 1500
    kind: str = "veth"
    master: str | None = None
    addresses: tuple[str, ...] = ()
    """With prefix lengths, link-local ones included."""
    parent: str | None = None
    """The device under a VLAN, a macvlan or a VXLAN device; or a veth's other end, if that is in the same node."""
    vlan: int | None = None
    """The ID of a VLAN interface."""
    table: int | None = None
    """The routing table of a VRF."""
    bond_mode: str | None = None
    """As `ip link` names it, such as 802.3ad."""
    bond_hash: str | None = None
    """The bond's `xmit_hash_policy`, such as layer3+4. With layer2, all flows between two MACs take one member."""
    bond_active: bool | None = None
    """For a member of a bond, whether the bond sends through it and takes its frames."""
    vlan_aware: bool = False
    """For a bridge."""
    bridging: BridgePort | None = None
    """None where a port has no VLANs and no special setting."""
    vxlan: Vxlan | None = None

    @property
    def has_subnet(self) -> bool:
        """Whether it has more than its automatic link-local address."""
        return any(not each.startswith("fe80:") for each in self.addresses)


@dataclass(frozen=True, order=True)
class StaticNeighbor:
    interface: str
    address: str
    mac: str


class Scope(StrEnum):
    """Which traffic an unmodelled feature, such as a tc filter, can affect."""

    INTERFACE = "interface"
    """Only what is sent through one interface."""
    TRANSIT = "transit"
    """Only what the node forwards."""
    TRAFFIC = "traffic"
    """What the node forwards, sends and receives."""
    SESSIONS = "sessions"
    """All of the node's traffic, including its routing sessions."""


@dataclass(frozen=True)
class Effect:
    scope: Scope = Scope.TRAFFIC
    family: int | None = None
    """4 or 6 if only that address family is affected."""


@dataclass(frozen=True)
class KernelState:
    interfaces: dict[str, Interface] = field(default_factory=dict)
    tables: dict[int, RouteTable] = field(default_factory=dict)
    """The routing tables by number, without link-local, multicast and broadcast routes."""
    rules: tuple[Rule, ...] = ()
    sysctls: dict[str, str] = field(default_factory=dict)
    """The sysctls that affect forwarding, by their path under /proc/sys/net, such as ipv4/conf/eth1/forwarding."""
    unmodelled: tuple[str, ...] = ()
    """A description of each feature that may affect packets but is not modelled, such as a tc filter."""
    effects: dict[str, Effect] = field(default_factory=dict)
    """The effect of each entry of `unmodelled`. An entry that is missing here may affect all of the node's traffic."""
    macs: dict[str, str] = field(default_factory=dict)
    """The MAC address of each interface."""
    static_neighbors: tuple[StaticNeighbor, ...] = ()
    """Static ARP and ND entries, except those that zebra keeps for unnumbered neighbours."""
    arp_off: tuple[str, ...] = ()
    """The Ethernet interfaces that resolve no neighbours."""
    bridge_fdb: tuple[BridgeEntry, ...] = ()
    vxlan_fdb: tuple[VxlanEntry, ...] = ()
    evpn_neighbors: tuple[NeighborEntry, ...] = ()
    firewall: Ruleset | None = None
    """None if no rule can drop or change a packet. Earlier versions listed such rules in `unmodelled`."""
    split_horizon: tuple[tuple[str, str], ...] = ()
    """Each pair of a bridge's ports between which a tc filter drops all frames, from the first to the second."""

    @cached_property
    def vrfs(self) -> dict[str, int]:
        """The routing table of each VRF."""
        return {name: each.table for name, each in self.interfaces.items() if each.table is not None}

    @cached_property
    def members(self) -> dict[str, list[Interface]]:
        """The members of each bridge, bond and VRF that has any."""
        return _grouped((each.master, each) for each in self.interfaces.values())

    @cached_property
    def stacked(self) -> dict[str, list[Interface]]:
        """The VLAN interfaces and macvlans on each device that has any."""
        return _grouped((each.parent, each) for each in self.interfaces.values() if each.kind in ("vlan", "macvlan"))

    @cached_property
    def tunnel_bridges(self) -> frozenset[str]:
        """The bridges that have a VXLAN device."""
        masters = (self.interfaces.get(each.master or "") for each in self.interfaces.values() if each.vxlan)
        return frozenset(each.name for each in masters if each and each.table is None)

    def unmodelled_in(self, scopes: Container[Scope], family: int | None = None) -> tuple[str, ...]:
        effects = {phrase: self.effects.get(phrase, Effect()) for phrase in self.unmodelled}
        return tuple(
            phrase
            for phrase, effect in effects.items()
            if effect.scope in scopes and (family is None or effect.family in (None, family))
        )

    def table_of(self, vrf: str) -> RouteTable:
        """A VRF's routes. Its table also has its own addresses, which the main table has not, so those are left out."""
        if not vrf:
            return self.tables.get(MAIN_TABLE, RouteTable())
        routes = self.tables.get(self.vrfs.get(vrf, 0), RouteTable()).routes()
        return RouteTable.of(route for route in routes if route[1].type != "local")

    def routes_to(self, prefix: str, vrf: str = "") -> list[HopGroup]:
        """A VRF's routes for exactly this prefix, the lowest metric first. The default VRF has no name."""
        table = self.tables.get(self.vrfs.get(vrf, 0) if vrf else MAIN_TABLE, RouteTable())
        return [group for found, group in table.routes() if found == prefix]


def _grouped(interfaces: Iterable[tuple[str | None, Interface]]) -> dict[str, list[Interface]]:
    groups: dict[str, list[Interface]] = {}
    for name, interface in interfaces:
        if name:
            groups.setdefault(name, []).append(interface)
    return groups


def vrf_of(interfaces: Mapping[str, Interface], name: str) -> str:
    """The VRF that an interface is in, or is. The default VRF has no name."""
    if (interface := interfaces.get(name)) is None:
        return ""
    if interface.table is not None:
        return name
    master = interfaces.get(interface.master) if interface.master else None
    return master.name if master and master.table is not None else ""
