"""One node's kernel, as it is now."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ...backends import netlink
from ...backends.netlink import LINK, Netlink
from ...model.kernel import HopGroup, KernelState, RouteTable, StaticNeighbor
from .mirror import Mirror
from .parsing import ADDRESS, NEIGHBOR, NEXTHOP, ROUTE, RouteKey, parse_rule, parse_static_neighbor
from .sysctls import carrier_sysctls, steering_sysctls, unusual_sysctls
from .unmodelled import unmodelled

Routes = dict[RouteKey, tuple[HopGroup, ...]]

_GET_NEIGHBOR = 30


@dataclass(frozen=True)
class Reading:
    state: KernelState
    testing_addresses: tuple[str, ...]
    """Those that wait for duplicate address detection, which sends no event until it ends."""


def read_mirror(network: int, sysctls: Callable[[int, Iterable[str]], dict[str, str]] = carrier_sysctls) -> Mirror:
    with Netlink(network) as kernel:
        mirror = Mirror({})
        mirror.load(kernel.dump(netlink.GET_LINK, bytes(LINK.size)))
        mirror.sysctls = sysctls(network, [link.name for link in mirror.links.values()])
        mirror.load(kernel.dump(netlink.GET_ADDRESS, bytes(ADDRESS.size)))
        mirror.load(kernel.dump(netlink.GET_NEXTHOP, bytes(NEXTHOP.size)))
        mirror.load(kernel.dump(netlink.GET_ROUTE, bytes(ROUTE.size)))
    return mirror


def read_kernel(network: int) -> Reading:
    mirror = read_mirror(network, steering_sysctls)
    with Netlink(network) as kernel:
        rules = [parse_rule(message.body) for message in kernel.dump(netlink.GET_RULE, bytes(ROUTE.size))]
        entries = [parse_static_neighbor(message.body) for message in kernel.dump(_GET_NEIGHBOR, bytes(NEIGHBOR.size))]
    links = mirror.links
    ethernet = [link for link in links.values() if link.kind not in ("loopback", "dummy")]
    neighbors = (
        StaticNeighbor(links[index].name, address, mac.hex(":"))
        for index, address, mac in filter(None, entries)
        if index in links
    )
    sysctls = {**mirror.sysctls, **unusual_sysctls(network, {link.name: link.mtu for link in ethernet})}
    found = unmodelled(network, mirror, sysctls)
    tables: dict[int, list[tuple[str, HopGroup]]] = defaultdict(list)
    for table, prefix in mirror.routes:
        tables[table] += [(prefix, group) for group in mirror.groups((table, prefix))]
    state = KernelState(
        interfaces=mirror.interfaces(),
        tables={table: RouteTable.of(routes) for table, routes in sorted(tables.items())},
        rules=tuple(rule for rule in rules if rule),
        sysctls=sysctls,
        unmodelled=tuple(found),
        effects=found,
        macs={link.name: link.mac.hex(":") for link in ethernet},
        static_neighbors=tuple(sorted(neighbors)),
        arp_off=tuple(link.name for link in ethernet if not link.arp),
    )
    live = (mirror.addresses[link.ifindex] for link in mirror.links.values() if link.carrier)
    return Reading(state, tuple(each.text for addresses in live for each in addresses.values() if each.tentative))


def routes_of(state: KernelState) -> Routes:
    routes: Routes = {}
    for table, listed in state.tables.items():
        for prefix, group in listed.routes():
            routes[table, prefix] = (*routes.get((table, prefix), ()), group)
    return routes
