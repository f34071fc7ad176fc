"""The links of a reduced lab: parallel ones run as one with their summed speed, where that changes no share."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from math import gcd

from ...model.fabric import Fabric, Link, Port
from .selection import StandIn

Bundle = list[Link]


def bundles_of(fabric: Fabric, absent: Collection[str], apart: Collection[Port], rule: str | None) -> list[Bundle]:
    """The links between real routers, grouped as they are to run. A link with a port in `apart` stays by itself.

    Only like links join. Where a route does not take its weight from the link that it crosses, each link counts
    once, so all bundles at that level of a pod must have equally many members.
    """
    levels: dict[Hashable, dict[Hashable, Bundle]] = defaultdict(lambda: defaultdict(list))
    for link in fabric.links:
        if link.a.node not in absent and link.b.node not in absent:
            lower, upper = sorted((fabric.nodes[port.node] for port in link.ports), key=lambda node: node.tier or 0)
            level = lower.pod, lower.tier, upper.tier, link.long_haul, link.backup
            like = link.speed, link.mtu, link.delay_ms, link.macsec, link.length_m
            alone = link.a if link.a in apart or link.b in apart else None
            levels[level][link.a.node, link.b.node, like, alone].append(link)
    bundles: list[Bundle] = []
    for level_links in levels.values():
        parallel = list(level_links.values())
        if _weighted_by_speed(parallel[0][0], rule):
            bundles += parallel
        else:
            size = gcd(*map(len, parallel))
            bundles += (links[start : start + size] for links in parallel for start in range(0, len(links), size))
    return bundles


def _weighted_by_speed(link: Link, rule: str | None) -> bool:
    return rule == "link-speed" or (rule != "none" and (link.long_haul or link.backup))


def collapsed(bundle: Bundle) -> Link:
    first = bundle[0]
    return replace(first, a=_bond(first.a), b=_bond(first.b), speed=_total(bundle)) if bundle[1:] else first


def stand_in_links(fabric: Fabric, stand_in: StandIn) -> Iterator[Link]:
    """One from each of its routers, in place of all that router's links to its members."""
    members = set(stand_in.members)
    for number, router in enumerate((name for name in fabric.nodes if name in stand_in.routers), start=1):
        ports = [port for port in fabric.ports_of[router] if fabric.peer_of[port].node in members]
        speed = _total([fabric.link_at[port] for port in ports])
        yield Link(Port(stand_in.node.name, f"eth{number}"), _bond(ports[0]), speed)


def _bond(first: Port) -> Port:
    """Under a name of its own, so that nobody takes it for its first member."""
    return Port(first.node, f"bond{first.interface.removeprefix('eth')}")


def _total(links: Sequence[Link]) -> int | None:
    return sum(link.speed or 0 for link in links) or None
