"""Sizing a design from its graph, without starting anything."""

from collections import defaultdict
from dataclasses import dataclass

from ...model.design import Design
from ...model.fabric import Fabric
from .capacity import Capacities, DomainLoss, RegionPair, Tier
from .paths import PathLength, bisection, longest_paths, server_nodes
from .rules import BrokenRule, broken_rules, hardware_of, ports_used

# Fitted to leaf-spine labs of 20 to 500 routers on FRR 8.4.
_MIB_A_ROUTER = 16
_MIB_A_LINK = 1.4


@dataclass(frozen=True)
class RolePorts:
    role: str
    nodes: int
    most_used: int
    available: int | None


@dataclass(frozen=True)
class Plan:
    name: str
    switches: int
    links: int
    """Between switches."""
    servers: int
    server_links: int
    gpus: int
    tiers: list[Tier]
    region_pairs: list[RegionPair]
    bisection: int
    longest_path: PathLength | None
    longest_rail_path: PathLength | None
    ports: list[RolePorts]
    domains: list[DomainLoss]
    memory_mib: int
    broken_rules: list[BrokenRule]


def make_plan(design: Design) -> Plan:
    capacities = Capacities(design)
    servers = server_nodes(design)
    links = design.fabric.links
    switch_links = sum(link.a.node not in servers and link.b.node not in servers for link in links)
    longest_path, longest_rail_path = longest_paths(design, capacities.between)
    ports = ports_used(design)
    return Plan(
        name=design.name,
        switches=len(design.fabric.nodes) - len(servers),
        links=switch_links,
        servers=len({nic.server for nic in design.nics}),
        server_links=len(links) - switch_links + sum(nic.server != nic.node for nic in design.nics),
        gpus=len(design.gpus),
        tiers=capacities.tiers(),
        region_pairs=capacities.region_pairs(),
        bisection=bisection(design, capacities.between),
        longest_path=longest_path,
        longest_rail_path=longest_rail_path,
        ports=_ports_by_role(design, ports),
        domains=[capacities.after_losing(domain, nodes) for domain, nodes in design.domains.items()],
        memory_mib=emulation_memory_mib(design.fabric),
        broken_rules=broken_rules(design, capacities, ports),
    )


def emulation_memory_mib(fabric: Fabric) -> int:
    """An estimate for running every node as real FRR."""
    return round(_MIB_A_ROUTER * len(fabric.nodes) + _MIB_A_LINK * len(fabric.links))


def _ports_by_role(design: Design, ports: dict[str, int]) -> list[RolePorts]:
    by_role: defaultdict[str, list[str]] = defaultdict(list)
    for node in sorted(design.fabric.nodes.values(), key=lambda node: node.tier or 0):
        by_role[node.role or "switch"].append(node.name)
    return [
        RolePorts(role, len(nodes), max(ports[node] for node in nodes), hardware_of(design, nodes[0]).ports)
        for role, nodes in by_role.items()
    ]
