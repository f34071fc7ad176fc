"""Sizes an imported lab as far as its tiers and speeds are known. A figure that needs more is None, and never zero."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ..model.design import Design, Nic
from ..model.fabric import Fabric, Link, Node, NodeKind
from .cabling import distances, neighbours_of
from .sizing import (
    SERVER,
    Capacities,
    NamePair,
    PathLength,
    RolePorts,
    bisection,
    emulation_memory_mib,
    longest_paths,
    ports_by_role,
    ports_used,
)


@dataclass(frozen=True)
class Layer:
    """The links between two roles of different tiers, or between two regions."""

    ends: NamePair
    links: int
    capacity: int | None
    at_least: int
    """The sum of the speeds that are known."""
    oversubscription: float | None = None
    has_ratio: bool = True
    """False for the links of servers, which have nothing below them."""


@dataclass(frozen=True)
class DomainLayers:
    """What is left after the loss of a failure domain."""

    domain: str
    tiers: list[Layer]
    region_pairs: list[Layer]


@dataclass(frozen=True)
class ImportedPlan:
    name: str
    switches: int
    links: int
    """The links between switches."""
    capacity: int | None
    """That of the links between switches."""
    servers: int
    server_links: int
    tiers: list[Layer]
    region_pairs: list[Layer]
    bisection: int | None
    longest_path: PathLength | None
    """None if two of its ends have no path."""
    path_ends: Literal["servers", "switches"]
    ports: list[RolePorts]
    domains: list[DomainLayers]
    memory_mib: int
    tiers_derived: bool
    """The lab declares none, and the cabling forms layers above its hosts."""
    without_tier: tuple[str, ...]
    without_speed: tuple[Link, ...]
    injectors: tuple[str, ...]
    """They are part of the test, so no figure includes them."""


def plan_imported(name: str, declared: Fabric, domains: Mapping[str, Collection[str]]) -> ImportedPlan:
    injectors = tuple(node.name for node in declared.nodes.values() if node.kind is NodeKind.INJECTOR)
    cabled = _without(declared, {*injectors, *(node for node, ports in declared.ports_of.items() if not ports)})
    derived = _derived_tiers(cabled)
    fabric = Fabric({node.name: _described(node, derived) for node in cabled.nodes.values()}, cabled.links)
    servers = {node.name for node in fabric.nodes.values() if node.tier == 0}
    between_switches = [link for link in fabric.links if servers.isdisjoint(port.node for port in link.ports)]
    without_speed = tuple(link for link in fabric.links if link.speed is None and not link.backup)
    design = _design(name, fabric, servers)
    between = Capacities(replace(design, nics=())).between
    routers = {node.name: node for node in declared.nodes.values() if node.kind is NodeKind.ROUTER}
    layers = _Layers(fabric)
    return ImportedPlan(
        name=name,
        switches=len(fabric.nodes) - len(servers),
        links=len(between_switches),
        capacity=_total(link for link in between_switches if not link.backup),
        servers=len(servers),
        server_links=len(fabric.links) - len(between_switches),
        tiers=list(layers.tiers()),
        region_pairs=list(layers.region_pairs()),
        bisection=bisection(design, between) if len(servers) > 1 and not without_speed else None,
        longest_path=longest_paths(design, between)[0],
        path_ends="servers" if len(servers) > 1 else "switches",
        ports=ports_by_role(design, ports_used(replace(design, nics=()))),
        domains=[
            DomainLayers(domain, list(layers.tiers(dead)), list(layers.region_pairs(dead)))
            for domain, dead in domains.items()
        ],
        memory_mib=emulation_memory_mib(Fabric({n: routers[n] for n in fabric.nodes if n in routers}, fabric.links)),
        tiers_derived=bool(derived),
        without_tier=tuple(node.name for node in fabric.nodes.values() if node.tier is None),
        without_speed=without_speed,
        injectors=injectors,
    )


def _without(fabric: Fabric, names: Collection[str]) -> Fabric:
    links = tuple(link for link in fabric.links if link.a.node not in names and link.b.node not in names)
    return Fabric({name: node for name, node in fabric.nodes.items() if name not in names}, links)


def _derived_tiers(fabric: Fabric) -> dict[str, int]:
    """Each node's distance from the hosts, if no switch has a tier and every link joins one layer to the next."""
    hosts = [node.name for node in fabric.nodes.values() if node.kind is NodeKind.HOST and not node.tier]
    if any(node.tier is not None and node.name not in hosts for node in fabric.nodes.values()):
        return {}
    neighbours = neighbours_of(fabric)
    found = distances(neighbours, hosts)
    if len(found) < len(fabric.nodes) or any(found[link.a.node] == found[link.b.node] for link in fabric.links):
        return {}
    # A leaf without hosts lies above its spines by this measure, and so does a core. Only the user can tell them apart.
    top = max(found.values(), default=0)
    return found if top <= 2 else {}


def _described(node: Node, derived: Mapping[str, int]) -> Node:
    tier = node.tier if node.tier is not None else 0 if node.kind is NodeKind.HOST else derived.get(node.name)
    role = SERVER if tier == 0 else "switch" if tier is None else f"tier {tier}"
    return replace(node, tier=tier, role=node.role or role)


def _design(name: str, fabric: Fabric, servers: set[str]) -> Design:
    """With a NIC at each end of the paths that are measured: the servers, or the switches of a lab without two."""
    if len(servers) < 2:
        nics = [Nic("", 1, node, 0, (), 0) for node in fabric.nodes if node not in servers]
    else:
        speeds = {node: sum(fabric.link_at[port].speed or 0 for port in fabric.ports_of[node]) for node in servers}
        nics = [Nic(node, 1, node, speeds[node], (), 0) for node in fabric.nodes if node in servers]
    return Design(name, fabric, {}, (), (), nics=tuple(nics))


def _total(links: Iterable[Link]) -> int | None:
    speeds = [link.speed for link in links]
    return None if None in speeds else sum(filter(None, speeds))


class _Layers:
    def __init__(self, fabric: Fabric) -> None:
        self._nodes = fabric.nodes
        self._tiers: dict[tuple[int, int, str, str], list[Link]] = defaultdict(list)
        self._region_pairs: dict[NamePair, list[Link]] = defaultdict(list)
        self._downlinks: dict[str, list[Link]] = defaultdict(list)
        self._uncertain: set[str] = set()
        """Nodes with a link that may lead up or down, because one of its ends has no tier."""
        for link in fabric.links:
            if not link.backup:
                self._add(link)

    def _add(self, link: Link) -> None:
        lower, upper = sorted((self._nodes[port.node] for port in link.ports), key=lambda node: node.tier or 0)
        if lower.region and upper.region and lower.region != upper.region:
            self._region_pairs[min(lower.region, upper.region), max(lower.region, upper.region)].append(link)
        if lower.tier is None or upper.tier is None:
            self._uncertain |= {lower.name, upper.name}
        elif lower.tier != upper.tier:
            self._tiers[lower.tier, upper.tier, str(lower.role), str(upper.role)].append(link)
            self._downlinks[upper.name].append(link)

    def tiers(self, dead: Collection[str] = ()) -> Iterator[Layer]:
        for (tier, _, lower_role, upper_role), links in sorted(self._tiers.items(), key=lambda item: item[0][:2]):
            ends = self._ends(links)
            certain = self._uncertain.isdisjoint(ends)
            lower = (name for name in ends if self._nodes[name].tier == tier)
            offered = _total(link for name in lower for link in self._downlinks[name])
            layer = _layer((lower_role, upper_role), links, dead, offered)
            yield replace(
                layer if certain else replace(layer, capacity=None, oversubscription=None), has_ratio=tier > 0
            )

    def region_pairs(self, dead: Collection[str] = ()) -> Iterator[Layer]:
        for regions, links in self._region_pairs.items():
            ends = self._ends(links)
            own = [link for name in ends for link in self._downlinks[name] if link not in links]
            sides = [_total(link for link in own if self._regions(link) == {region}) for region in regions]
            known = None not in sides and self._uncertain.isdisjoint(ends)
            yield _layer(regions, links, dead, min(filter(None, sides), default=None) if known else None)

    def _regions(self, link: Link) -> set[str]:
        """A host is seldom given a region, and is in its switch's."""
        return {region for port in link.ports if (region := self._nodes[port.node].region)}

    @staticmethod
    def _ends(links: list[Link]) -> set[str]:
        return {port.node for link in links for port in link.ports}


def _layer(ends: NamePair, links: list[Link], dead: Collection[str], offered: int | None) -> Layer:
    left = [link for link in links if link.a.node not in dead and link.b.node not in dead]
    capacity = _total(left)
    ratio = offered / capacity if offered and capacity else None
    return Layer(ends, len(left), capacity, sum(link.speed or 0 for link in left), ratio)
