"""What the templates are told about one router and its neighbours. Users' templates rely on the attribute names."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ..common.text import suggestion
from ..common.units import format_speed
from ..model.design import Design
from ..model.errors import SettingError
from ..model.fabric import Fabric, Link, Node
from .policy import Policy
from .summaries import Block, Echo, SafetyNet, Summaries
from .tenants import Vrf, first_host, overlay_peers, vrfs_by_node, vtep_address

Direction = Literal["up", "down", "across", "backup", "mesh"]
NAME_WITH_SPEED = re.compile(r"\b(?:UP|DOWN|ACROSS|BACKUP|MESH)(?:-AGG)?(?:-LONG)?(?:-SUM)?-[0-9.]+[KMGTP]\b")


@dataclass(frozen=True)
class Group:
    """A peer group. Neighbours that get the same policy share one."""

    direction: Direction
    speed: int | None
    long_haul: bool
    summarised: bool
    """Whether the neighbours get the router's aggregate in place of its contributors."""
    summed: bool = False
    """Whether the neighbours get the router's sums, although their links are long-haul."""
    uncounted: bool = False
    """Whether the router passes on their routes from outside the region without adding up its links to them."""
    has_twin: bool = False
    """Whether another group differs only in not being `summed`, so that the name must say it."""

    @property
    def relation(self) -> str:
        """The name used for the group's filters, which do not depend on the speed."""
        return self.direction.upper() + ("-AGG" if self.summarised else "")

    @property
    def name(self) -> str:
        speed = [format_speed(self.speed)] if self.speed else []
        return "-".join([self.relation, *["LONG"] * self.long_haul, *["SUM"] * self.has_twin, *speed])

    @property
    def restates_bandwidth(self) -> bool:
        """Whether every route carries this link's own speed, also under the cumulative rule."""
        return (self.long_haul and not self.summed) or self.direction == "backup"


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
        summed, uncounted = (link.ucmp, direction) == ("summed", "down"), (link.ucmp, direction) == ("uncounted", "up")
        group = Group(direction, link.speed, link.long_haul, peer in towards, summed, uncounted)
        neighbors.append(Neighbor(port.interface, peer, group))
    restating = {each.group.name for each in neighbors if each.group.long_haul and not each.group.summed}
    return [
        replace(each, group=replace(each.group, has_twin=True))
        if each.group.summed and each.group.name in restating
        else each
        for each in neighbors
    ]


def _direction(near: Node, far: Node, link: Link) -> Direction:
    if link.backup:
        return "backup"
    if near.tier is None or far.tier is None:
        return "mesh"
    if near.tier == far.tier:
        return "across"
    return "up" if far.tier > near.tier else "down"


@dataclass(frozen=True)
class RouterView:
    name: str
    role: str | None
    asn: int
    router_id: str
    state: str
    region: int
    pod: int
    """Regions and pods are numbered from 1 for their communities; 0 is none."""
    originates: tuple[str, ...]
    neighbors: list[Neighbor]
    transit: bool
    reflects: bool
    """Whether it offers its spines a backup path to the other racks of its pod."""
    takes_detours: bool
    """Whether its leaves offer it such paths."""
    scope: Literal["pod", "region"] | None
    blocks: list[Block]
    """The aggregates that it originates."""
    echoes: list[Echo]
    safety_nets: list[SafetyNet]
    controlled: bool
    has_injector: bool
    isolated_from: list[str]
    added: list[str]
    relays_evpn: bool
    """Whether the sessions on its links carry tenants' routes."""
    overlay_peers: dict[str, str]
    """If they do not: the VTEP address of each router with which it has a session for them."""
    vrfs: list[Vrf]

    @property
    def loopbacks(self) -> list[str]:
        """The first host of each prefix."""
        return list(map(first_host, self.originates))

    @property
    def vtep(self) -> str:
        return vtep_address(self.originates)

    @property
    def capacity(self) -> int:
        """The total speed of its links towards the contributors of its aggregates."""
        groups = (neighbor.group for neighbor in self.neighbors)
        return sum(group.speed or 0 for group in groups if group.direction == "down" and not group.summarised)

    @property
    def groups(self) -> list[Group]:
        return list(dict.fromkeys(neighbor.group for neighbor in self.neighbors))

    @property
    def relations(self) -> list[Group]:
        """One group for each pair of filters."""
        return list({group.relation: group for group in self.groups}.values())


def router_views(
    design: Design, policy: Policy, summaries: Summaries, neighbors: dict[str, list[Neighbor]], injected: set[str]
) -> list[RouterView]:
    nodes = design.fabric.nodes.values()
    regions = _numbered([node.region for node in nodes if node.region])
    pods = _numbered([(node.region, node.pod) for node in nodes if node.pod])
    detours = {name: set(group) for group in design.detours for name in group}
    states, added = _by_node(policy.states, design, "states"), _by_node(policy.add, design, "add")
    isolated, vrfs = _isolated_prefixes(design), vrfs_by_node(design)
    direct = overlay_peers(design) if policy.evpn == "direct" else {}

    def has_detour(name: str, direction: Direction) -> bool:
        return any(each.group.direction == direction and each.node in detours.get(name, ()) for each in neighbors[name])

    return [
        RouterView(
            name=node.name,
            role=node.role,
            asn=design.routers[node.name].asn,
            router_id=design.routers[node.name].router_id,
            state=["live", *states[node.name]][-1],
            region=regions.get(node.region, 0),
            pod=pods.get((node.region, node.pod), 0),
            originates=design.routers[node.name].originates,
            neighbors=neighbors[node.name],
            transit=node.tier != 0,
            reflects=has_detour(node.name, "up"),
            takes_detours=has_detour(node.name, "down"),
            scope=summaries.scope(node.name),
            blocks=summaries.blocks(node.name),
            echoes=summaries.echoes(node.name),
            safety_nets=summaries.safety_nets,
            controlled=summaries.controlled(node.name),
            has_injector=node.name in injected,
            isolated_from=isolated[node.name],
            added=added[node.name],
            relays_evpn=bool(design.tenants) and policy.evpn == "relayed",
            overlay_peers=direct.get(node.name, {}),
            vrfs=vrfs[node.name],
        )
        for node in nodes
    ]


def _numbered(keys: list[object]) -> dict[object, int]:
    return {key: number for number, key in enumerate(dict.fromkeys(keys), start=1)}


def _by_node(settings: Mapping[str, str], design: Design, key: str) -> dict[str, list[str]]:
    """Each node's values from a mapping by role, failure domain or node, in that order."""
    roles: dict[str, list[str]] = defaultdict(list)
    for node in design.fabric.nodes.values():
        if node.role:
            roles[node.role].append(node.name)
    selectors: dict[str, Collection[str]] = {**roles, **design.domains, **{name: [name] for name in design.routers}}
    for name in settings:
        if name not in selectors:
            raise SettingError(f"no node, role or domain is called {name!r}; {suggestion(name, selectors)}", key, name)
    values = defaultdict(list)
    for name in (name for name in selectors if name in settings):
        for member in selectors[name]:
            values[member].append(settings[name])
    return values


def _isolated_prefixes(design: Design) -> dict[str, list[str]]:
    endpoints = {endpoint.name: endpoint for endpoint in design.endpoints}
    refused: dict[str, list[str]] = defaultdict(list)
    for pair in design.isolated:
        for near, far in (pair, pair[::-1]):
            prefixes = refused[endpoints[near].node]
            prefixes += [prefix for prefix in endpoints[far].prefixes if prefix not in prefixes]
    return refused
