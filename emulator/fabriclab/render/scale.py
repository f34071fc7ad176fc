"""Choosing the divisor that brings real speeds within FRR's arithmetic."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import gcd

from ..common.units import format_speed
from ..model.design import Design
from ..model.errors import SettingError
from ..model.fabric import Fabric
from ..model.intent import Injector, Ucmp
from .policy import Policy
from .router import Neighbor

MEGABIT = 10**6
CAPACITY_LEVELS = 10
_LARGEST_IN_A_ROUTE_MAP = 25_600 * MEGABIT  # FRR 8.4
_LARGEST_SIGNALLED = 34_359 * MEGABIT  # Just under 2**32 bytes a second.
_SMALLEST_SIGNALLED = 800  # FRR keeps whole bytes, so a smaller value is more than 1% out.

Neighbors = dict[str, list[Neighbor]]


def choose_ucmp(design: Design, policy: Policy, neighbors: Neighbors, injectors: Sequence[Injector]) -> Ucmp:
    """The scale is the largest at which each link's speed is a whole number of Mb/s, as route-maps need."""
    tiered = all(node.tier is not None for node in design.fabric.nodes.values())
    rule = policy.ucmp or ("cumulative" if tiered else "link-speed")
    speeds = {link.speed or 0 for link in design.fabric.links}
    if 0 in speeds and rule != "none":
        raise SettingError("a link has no speed to weight routes by; give it one, or set ucmp: none", "ucmp")
    levels = CAPACITY_LEVELS if policy.aggregation.bandwidth == "surviving" else 1
    ucmp = Ucmp(rule, scale=max(1, gcd(*speeds) // (MEGABIT * levels)))
    if rule != "none":
        _check_links(speeds, ucmp.scale * levels, ucmp.scale)
    _check_announcements(injectors, ucmp.scale)
    if rule == "cumulative":
        _check_sums(design, policy, neighbors, injectors, ucmp.scale)
    return ucmp


def check_speeds(fabric: Fabric, ucmp: Ucmp) -> None:
    """Checks that FRR can signal the speeds of a reduced lab, whose links are sums of the design's."""
    fastest, most = max((link.speed or 0 for link in fabric.links), default=0), _LARGEST_IN_A_ROUTE_MAP * ucmp.scale
    if ucmp.rule != "none" and fastest > most:
        raise SettingError(
            f"one link of the reduced lab stands for {format_speed(fastest)}, but beside this fabric's link speeds "
            f"FRR can signal only {format_speed(most)}; round them to a coarser step, or set ucmp: none",
            "ucmp",
        )


def _check_links(speeds: set[int], step: int, scale: int) -> None:
    if any(speed % (step * MEGABIT) or speed > scale * _LARGEST_IN_A_ROUTE_MAP for speed in speeds):
        listed = ", ".join(map(format_speed, sorted(speeds)))
        raise SettingError(
            f"no scale turns the link speeds {listed} into whole numbers from 1 to 25600, which is what FRR "
            "can signal; round them to a coarser step, or set ucmp: none",
            "ucmp",
        )


def _check_announcements(injectors: Sequence[Injector], scale: int) -> None:
    least, most = _SMALLEST_SIGNALLED * scale, _LARGEST_SIGNALLED * scale
    for route in (route for injector in injectors for route in injector.announcements):
        if route.bandwidth and not least <= route.bandwidth <= most:
            raise SettingError(
                f"{route.injector} announces {route.prefix} with {format_speed(route.bandwidth)}, but beside "
                f"this fabric's link speeds FRR can hold only {format_speed(least)} to {format_speed(most)}",
                "ucmp",
            )


def _check_sums(
    design: Design, policy: Policy, neighbors: Neighbors, injectors: Sequence[Injector], scale: int
) -> None:
    flood = _Flood(design, neighbors)
    for prefix, held, is_rack in _origins(design, policy, neighbors, injectors):
        for node, total in flood.sums(held, is_rack):
            if total > (most := _LARGEST_SIGNALLED * scale):
                raise SettingError(
                    f"the cumulative bandwidth of {prefix} reaches {format_speed(total)} at {node}, but beside "
                    f"this fabric's link speeds FRR can hold only {format_speed(most)}; set ucmp: link-speed",
                    "ucmp",
                )


def _origins(
    design: Design, policy: Policy, neighbors: Neighbors, injectors: Sequence[Injector]
) -> Iterator[tuple[str, dict[str, int | None], bool]]:
    """One prefix for each shape of origin, with its bandwidth at its first routers: None if they originate it."""
    origins: dict[str, list[str]] = defaultdict(list)
    for name, router in design.routers.items():
        if router.originates:
            origins[router.originates[0]].append(name)
    racks = set(origins)
    for summary in () if policy.aggregation.mode == "none" else design.summaries:
        origins[summary.prefix].append(summary.node)
    shapes = {
        (design.fabric.nodes[nodes[0]].region, len(nodes), *(each.group for each in neighbors[nodes[0]])): prefix
        for prefix, nodes in origins.items()
    }
    for prefix in shapes.values():
        yield prefix, dict.fromkeys(origins[prefix]), prefix in racks
    injected: dict[str, Counter[str]] = defaultdict(Counter)
    for injector in injectors:
        for route in injector.announcements:
            injected[route.prefix].update(
                dict.fromkeys([route.to] if route.to else injector.attach, route.bandwidth or 0)
            )
    for prefix, bandwidths in injected.items():
        yield prefix, dict(bandwidths), False


class _Flood:
    """Follows a route along the shortest paths that policy allows, adding up bandwidth as FRR does."""

    def __init__(self, design: Design, neighbors: Neighbors) -> None:
        self._bundles = {
            name: Counter((each.node, each.group) for each in own if each.group.direction != "backup")
            for name, own in neighbors.items()
        }
        self._servers = {name for name, node in design.fabric.nodes.items() if node.tier == 0}

    def sums(self, first: dict[str, int | None], is_rack: bool) -> Iterator[tuple[str, int]]:
        """Each sum that a router passes on."""
        held, frontier, descending = dict(first), list(first), set()
        while frontier:
            reached: Counter[str] = Counter()
            for node in (node for node in frontier if node in first or node not in self._servers):
                for (peer, group), links in self._bundles[node].items():
                    if node in descending and group.direction != "down":
                        continue
                    if is_rack and group.summarised:
                        continue
                    bandwidth = held[node]
                    if bandwidth is None or group.restates_bandwidth:
                        bandwidth = group.speed or 0
                    yield node, bandwidth
                    if peer not in held:
                        reached[peer] += links * bandwidth
                        if group.direction in ("down", "across"):
                            descending.add(peer)
            held.update(reached)
            frontier = list(reached)
