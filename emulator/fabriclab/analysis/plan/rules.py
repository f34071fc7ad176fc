"""The design rules that a plan holds a fabric to."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf

from ...model.design import Design, Hardware
from .capacity import Capacities

_BAG_ROLES = ("bag", "hub")


@dataclass(frozen=True)
class BrokenRule:
    code: str
    nodes: tuple[str, ...]
    message: str


def ports_used(design: Design) -> dict[str, int]:
    """By node. Links of one speed share ports by breakout, and a link faster than a port takes several."""
    ends: Counter[tuple[str, int | None]] = Counter(
        (nic.node, nic.speed) for nic in design.nics if nic.server != nic.node
    )
    ends.update((port.node, link.speed) for link in design.fabric.links for port in link.ports)
    used = dict.fromkeys(design.fabric.nodes, 0)
    for (node, speed), count in ends.items():
        port_speed = hardware_of(design, node).port_speed
        if not port_speed or not speed:
            used[node] += count
        elif speed <= port_speed:
            used[node] += _divide_up(count, port_speed // speed)
        else:
            used[node] += count * _divide_up(speed, port_speed)
    return used


def hardware_of(design: Design, node: str) -> Hardware:
    return design.hardware.get(design.fabric.nodes[node].role or "") or Hardware()


def broken_rules(design: Design, capacities: Capacities, ports: Mapping[str, int]) -> list[BrokenRule]:
    return [
        *_too_many_ports(design, ports),
        *_oversubscribed(design, capacities),
        *_long_links(design),
        *_unencrypted(design),
        *_shared_feeds(design),
    ]


def _too_many_ports(design: Design, ports: Mapping[str, int]) -> Iterator[BrokenRule]:
    for role, hardware in design.hardware.items():
        if hardware.ports and (nodes := _over(design, role, ports, hardware.ports)):
            problem = f"{nodes[0]} needs {ports[nodes[0]]} ports, and a {role} switch has {hardware.ports}"
            yield _for_nodes("too-many-ports", nodes, problem)


def _oversubscribed(design: Design, capacities: Capacities) -> Iterator[BrokenRule]:
    ratios = {node: capacities.down[node] / up if (up := capacities.up[node]) else inf for node in design.fabric.nodes}
    for role, hardware in design.hardware.items():
        limit = hardware.max_oversubscription
        if limit and (nodes := _over(design, role, ratios, limit)):
            state = "has no uplinks" if ratios[nodes[0]] == inf else f"is oversubscribed {ratios[nodes[0]]:g}:1"
            yield _for_nodes("oversubscribed", nodes, f"{nodes[0]} {state}, and the limit for {role} is {limit:g}:1")


def _long_links(design: Design) -> Iterator[BrokenRule]:
    longest: defaultdict[str, float] = defaultdict(float)
    for link in design.fabric.links:
        if link.length_m:
            for port in link.ports:
                longest[port.node] = max(longest[port.node], link.length_m)
    for role, hardware in design.hardware.items():
        if not hardware.deep_buffer and (nodes := _over(design, role, longest, hardware.shallow_reach_m)):
            problem = (
                f"{nodes[0]} ends a link of {longest[nodes[0]]:,.0f} m, "
                f"and its shallow buffers allow {hardware.shallow_reach_m:,.0f} m"
            )
            yield _for_nodes("long-link-on-shallow-buffer", nodes, problem)


def _unencrypted(design: Design) -> Iterator[BrokenRule]:
    bags = {node.name for node in design.fabric.nodes.values() if node.role in _BAG_ROLES}
    clear = [link for link in design.fabric.links if not link.macsec and link.a.node in bags and link.b.node in bags]
    if clear:
        nodes = tuple(dict.fromkeys(port.node for link in clear for port in link.ports))
        others = f"; {len(clear):,} links break this" if clear[1:] else ""
        yield BrokenRule("missing-macsec", nodes, f"the BAG-to-BAG link {clear[0]} runs without MACsec{others}")


def _shared_feeds(design: Design) -> Iterator[BrokenRule]:
    for feed in design.power_feeds:
        by_region: defaultdict[str | None, dict[str, int]] = defaultdict(dict)
        for node in map(design.fabric.nodes.__getitem__, design.domains[feed]):
            if node.plane is not None:
                by_region[node.region][node.name] = node.plane
        for plane_of in by_region.values():
            *others, last = sorted(set(plane_of.values()))
            if others:
                message = f"planes {', '.join(map(str, others))} and {last} share the power feed {feed}"
                yield BrokenRule("shared-power-feed", tuple(plane_of), message)


def _over(design: Design, role: str, values: Mapping[str, float], limit: float) -> list[str]:
    """The nodes of a role whose value is over the limit, the worst first."""
    nodes = [node for node, value in values.items() if value > limit and design.fabric.nodes[node].role == role]
    return sorted(nodes, key=lambda node: -values[node])


def _for_nodes(code: str, nodes: list[str], problem: str) -> BrokenRule:
    return BrokenRule(code, tuple(nodes), problem + (f"; {len(nodes):,} switches break this" if nodes[1:] else ""))


def _divide_up(count: int, size: int) -> int:
    return -(-count // size)
