"""A copy of one kernel's interfaces and FIB, kept up to date from its netlink messages.

When a link, an address or a nexthop object goes or comes back, the kernel changes routes and next hops without sending
a message. Those changes are worked out here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

from ...backends import netlink
from ...backends.netlink import Message
from ...model.kernel import HopGroup, Interface, NextHop
from .devices import ACTIVE_BACKUP, Device, MemberLink, parse_link, parse_port
from .parsing import (
    InterfaceAddress,
    NetlinkHop,
    NetlinkRoute,
    NexthopObject,
    RouteKey,
    parse_address,
    parse_nexthop,
    parse_route,
)
from .switching import SwitchingReplica
from .sysctls import skips_hops_without_carrier


class FibReplica:
    def __init__(self, sysctls: Mapping[str, str]) -> None:
        self.links: dict[int, Device] = {}
        self.addresses: dict[int, dict[str, InterfaceAddress]] = defaultdict(dict)
        self.routes: dict[RouteKey, list[NetlinkRoute]] = {}
        self._nexthops: dict[int, NexthopObject] = {}
        self.switching = SwitchingReplica(self.links, self._nexthops)
        self.sysctls = sysctls
        self._greedy: dict[int, int] = {}
        """The parent of each macvlan that takes frames which are not addressed to it."""
        self._lost_ipv4: set[int] = set()
        self._groups: dict[NetlinkRoute, HopGroup] = {}
        """A cache, which is valid until a link or a nexthop object changes."""

    def load(self, dump: Iterable[Message]) -> None:
        """Load a netlink dump exactly as the kernel lists it."""
        for kind, _, body in dump:
            if kind == netlink.NEW_ROUTE and (parsed := parse_route(body)):
                self.routes.setdefault(parsed[0], []).append(parsed[1])
            elif kind == netlink.NEW_LINK and (link := parse_link(body)):
                self._store_link(link)
            elif kind == netlink.NEW_ADDRESS and (address := parse_address(body)):
                self.addresses[address.ifindex][address.text] = address
            elif kind == netlink.NEW_NEXTHOP:
                self._nexthops.update([parse_nexthop(body)])

    def apply(self, message: Message) -> list[RouteKey]:
        """Follow one event, and return the prefixes that it may have changed."""
        kind, flags, body = message
        if kind in (netlink.NEW_ROUTE, netlink.DELETE_ROUTE) and (parsed := parse_route(body)):
            key, route = parsed
            present = self.routes.get(key, [])
            self._store(
                key,
                _after_addition(key, present, route, flags)
                if kind == netlink.NEW_ROUTE
                else _after_removal(present, route),
            )
            return [key]
        self._groups.clear()
        if kind in (netlink.NEW_LINK, netlink.DELETE_LINK) and (link := parse_link(body)):
            return self._link_changed(link) if kind == netlink.NEW_LINK else self._link_removed(link)
        if kind == netlink.NEW_LINK and (port := parse_port(body)) and (link := self.links.get(port[0])):
            self.links[link.ifindex] = link._replace(port=port[1])
            self.switching.link_changed(link, self.links[link.ifindex])
        if kind in (netlink.NEW_ADDRESS, netlink.DELETE_ADDRESS) and (address := parse_address(body)):
            return self._address_added(address) if kind == netlink.NEW_ADDRESS else self._address_removed(address)
        if kind in (netlink.NEW_NEXTHOP, netlink.DELETE_NEXTHOP):
            identifier, nexthop = parse_nexthop(body)
            if kind == netlink.DELETE_NEXTHOP:
                return self._remove_nexthops({identifier})
            known = identifier in self._nexthops
            self._nexthops[identifier] = nexthop
            return self._users_of({identifier}) if known else []
        return []

    def groups(self, key: RouteKey) -> tuple[HopGroup, ...]:
        known = self._groups.get
        groups = [known(route) or self._group(route) for route in self.routes.get(key, ()) if not route.selective]
        return tuple(sorted(groups, key=_preference) if len(groups) > 1 else groups)

    def link_named(self, name: str) -> Device | None:
        return next((link for link in self.links.values() if link.name == name), None)

    def interfaces(self) -> dict[str, Interface]:
        return {link.name: self.interface(link) for link in self.links.values()}

    def interface(self, link: Device) -> Interface:
        master, parent = self.links.get(link.master), self.links.get(link.parent)
        # A link-local address is announced only once it has proved to be unique.
        usable = (
            each.text for each in self.addresses[link.ifindex].values() if not (each.tentative and each.link_local)
        )
        vxlan = link.vxlan
        if vxlan and vxlan.accepted is not None:
            vxlan = replace(vxlan, accepted=self.switching.accepted(link))
        return Interface(
            link.name,
            link.up,
            link.carrier and (link.running or not link.port),  # A bridge waits until its port is running.
            link.mtu,
            self.kind(link),
            master and master.name,
            tuple(sorted(usable)),
            parent=parent and parent.name,
            vlan=link.vlan,
            table=link.table,
            bond_mode=link.bond and link.bond.mode,
            bond_hash=link.bond and link.bond.hash_policy,
            bond_active=_is_active(link, master),
            vlan_aware=link.vlan_aware,
            bridging=self.switching.bridging(link),
            vxlan=vxlan,
        )

    def kind(self, link: Device) -> str:
        """A device's kind, with the prefixes that its bridge, its tables and the devices on top of it add."""
        *own, driver = link.kind.split()
        shared = ["macvlan-captured"] if link.ifindex in self._greedy.values() else []
        prefixes = *own, *(link.port.unmodelled if link.port else ()), *self.switching.unmodelled(link), *shared
        return " ".join((*dict.fromkeys(prefixes), driver))

    def hops(self, route: NetlinkRoute) -> tuple[NetlinkHop, ...]:
        nexthop = self._nexthops.get(route.nexthop_id)
        if nexthop is None:
            return route.hops
        members = [(self._nexthops.get(member), weight) for member, weight in nexthop.members] or [(nexthop, 1)]
        return tuple(member.hop._replace(weight=weight) for member, weight in members if member and member.hop)

    def _group(self, route: NetlinkRoute) -> HopGroup:
        hops = self.hops(route) if route.type in ("unicast", "local") else ()
        names = tuple(self.links[hop.ifindex].name if hop.ifindex in self.links else "" for hop in hops)
        group = self._groups[route] = _interned_group(hops, names, route.type, route.protocol, route.metric, route.mtu)
        return group

    def _store(self, key: RouteKey, routes: list[NetlinkRoute]) -> None:
        if routes:
            self.routes[key] = routes
        else:
            self.routes.pop(key, None)

    def _store_link(self, link: Device) -> None:
        self.links[link.ifindex] = link
        self._greedy.pop(link.ifindex, None)
        if link.greedy and link.up:
            self._greedy[link.ifindex] = link.parent
        # The first end of a veth pair is announced before it has a peer.
        if link.driver == "veth" and (peer := self.links.get(link.parent)):
            self.links[peer.ifindex] = peer._replace(parent=link.ifindex)

    def _link_changed(self, link: Device) -> list[RouteKey]:
        before = self.links.get(link.ifindex)
        self._store_link(link)
        if before is None or before == link:
            return []
        self.switching.link_changed(before, link)
        if before.port and before.master != link.master:
            self._forget_backup(link.ifindex)
        if link.up and not before.up:
            self._lost_ipv4.discard(link.ifindex)
        changed = self._refresh_hops(link.ifindex)
        if self._vrf_of(before) != self._vrf_of(link):
            changed += self._rewrite(link.ifindex, _after_vrf_change)
        if not (link.carrier or link.running):
            changed += self._remove_nexthops(self._nexthops_on(link.ifindex))
        return changed if before.name == link.name else [*changed, *self.routes]

    def _vrf_of(self, link: Device) -> int:
        master = self.links.get(link.master)
        return link.master if master and master.table is not None else 0

    def _forget_backup(self, ifindex: int) -> None:
        """A port that leaves its bridge is no longer any other's backup."""
        for link in list(self.links.values()):
            if link.port and link.port.backup == ifindex:
                self.links[link.ifindex] = link._replace(port=link.port._replace(backup=0))

    def _link_removed(self, link: Device) -> list[RouteKey]:
        def without_link(version: int, route: NetlinkRoute) -> NetlinkRoute | None:
            hops = tuple(hop for hop in route.hops if hop.ifindex != link.ifindex)
            return route._replace(hops=hops) if hops and version == 6 else None

        changed = self._rewrite(link.ifindex, without_link) + self._remove_nexthops(self._nexthops_on(link.ifindex))
        self.links.pop(link.ifindex, None)
        self._greedy.pop(link.ifindex, None)
        self.switching.link_changed(link, None)
        self.addresses.pop(link.ifindex, None)
        return changed

    def _address_added(self, address: InterfaceAddress) -> list[RouteKey]:
        self.addresses[address.ifindex][address.text] = address
        if not (address.ipv4 and address.ifindex in self._lost_ipv4):
            return []
        self._lost_ipv4.remove(address.ifindex)
        return self._refresh_hops(address.ifindex)

    def _address_removed(self, address: InterfaceAddress) -> list[RouteKey]:
        remaining = self.addresses[address.ifindex]
        remaining.pop(address.text, None)
        if not address.ipv4 or any(each.ipv4 for each in remaining.values()):
            return []
        self._lost_ipv4.add(address.ifindex)
        return self._refresh_hops(address.ifindex)

    def _refresh_hops(self, ifindex: int) -> list[RouteKey]:
        def refreshed(version: int, route: NetlinkRoute) -> NetlinkRoute | None:
            if route.type != "unicast":
                return route
            if all(self._disabled(version, hop.ifindex) for hop in route.hops):
                return None
            link = self.links[ifindex]
            skipped = not link.carrier and skips_hops_without_carrier(self.sysctls, version, link.name)
            dead = skipped or self._disabled(version, ifindex)
            return route._replace(hops=tuple(h._replace(dead=dead) if h.ifindex == ifindex else h for h in route.hops))

        return self._rewrite(ifindex, refreshed)

    def _disabled(self, version: int, ifindex: int) -> bool:
        link = self.links.get(ifindex)
        return not (link and link.up) or (version == 4 and ifindex in self._lost_ipv4)

    def _rewrite(self, ifindex: int, change: Callable[[int, NetlinkRoute], NetlinkRoute | None]) -> list[RouteKey]:
        """Change or remove each route that has a hop on an interface."""
        rewrite = lru_cache(maxsize=None)(
            lambda version, route: change(version, route) if any(h.ifindex == ifindex for h in route.hops) else route
        )
        changed = []
        for key, routes in list(self.routes.items()):
            rewritten = [new for route in routes if (new := rewrite(ip_version(key), route))]
            if rewritten != routes:
                self._store(key, rewritten)
                changed.append(key)
        return changed

    def _nexthops_on(self, ifindex: int) -> set[int]:
        return {identifier for identifier, each in self._nexthops.items() if each.hop and each.hop.ifindex == ifindex}

    def _groups_with(self, identifiers: set[int]) -> set[int]:
        return {group for group, each in self._nexthops.items() if any(id_ in identifiers for id_, _ in each.members)}

    def _users_of(self, identifiers: set[int]) -> list[RouteKey]:
        used = identifiers | self._groups_with(identifiers)
        return [key for key, routes in self.routes.items() if any(route.nexthop_id in used for route in routes)]

    def _remove_nexthops(self, identifiers: set[int]) -> list[RouteKey]:
        """Remove nexthop objects as the kernel does: from their groups, with emptied groups and with their routes."""
        if not identifiers:
            return []
        users, gone = self._users_of(identifiers), set(identifiers)
        for group in self._groups_with(identifiers):
            members = tuple(member for member in self._nexthops[group].members if member[0] not in identifiers)
            self._nexthops[group] = NexthopObject(None, members)
            if not members:
                gone.add(group)
        self.switching.nexthops_removed(gone)
        for identifier in gone:
            self._nexthops.pop(identifier, None)
        for key in users:
            self._store(key, [route for route in self.routes[key] if route.nexthop_id not in gone])
        return users


def _after_vrf_change(version: int, route: NetlinkRoute) -> NetlinkRoute | None:
    """A device that enters or leaves a VRF loses its local IPv4 routes. The rest go as it is set down and up."""
    return None if version == 4 and route.type == "local" else route


def _is_active(link: Device, master: Device | None) -> bool | None:
    """Whether a bond uses a member. An active-backup bond keeps to its choice until its link monitor objects."""
    if not (link.member and master and master.bond):
        return None
    usable = master.bond.mode == ACTIVE_BACKUP or (link.member.link is MemberLink.UP and link.up and link.carrier)
    return link.member.selected and usable


def ip_version(key: RouteKey) -> int:
    return 6 if ":" in key[1] else 4


def _preference(group: HopGroup) -> tuple[int, tuple[NextHop, ...]]:
    """A sort key. Within a metric the kernel's order stays, but routes from router advertisements get a fixed one."""
    return group.metric, group.hops if group.protocol == "ra" else ()


@lru_cache(maxsize=1 << 14)
def _interned_group(
    hops: tuple[NetlinkHop, ...], names: tuple[str, ...], kind: str, protocol: str, metric: int, mtu: int
) -> HopGroup:
    named = (
        NextHop(name, hop.gateway, hop.weight if len(hops) > 1 else 1, hop.dead, hop.vni, hop.vtep)
        for hop, name in zip(hops, names, strict=True)
    )
    return HopGroup(tuple(sorted(named)), kind, protocol, metric, mtu)


def _joins_multipath(route: NetlinkRoute) -> bool:
    """IPv6 merges the routes of one metric that have gateways, unless router advertisements made them."""
    return route.protocol != "ra" and any(hop.gateway for hop in route.hops)


def _identity(route: NetlinkRoute) -> tuple[object, ...]:
    return route.metric, route.selective, route.nexthop_id, {(hop.ifindex, hop.gateway) for hop in route.hops}


def _after_addition(key: RouteKey, present: list[NetlinkRoute], new: NetlinkRoute, flags: int) -> list[NetlinkRoute]:
    same_metric = [route for route in present if (route.metric, route.selective) == (new.metric, new.selective)]
    replaced = [route for route in same_metric if _identity(route) == _identity(new)]
    if ip_version(key) == 6:
        alike = [route for route in same_metric if _joins_multipath(route) == _joins_multipath(new)]
        if flags & netlink.REPLACE or _joins_multipath(new):  # The message lists the whole resulting set.
            replaced += alike
    if flags & netlink.REPLACE:
        replaced += same_metric
    if replaced:
        return [new if route is replaced[0] else route for route in present]
    return [*present, new] if flags & netlink.APPEND or ip_version(key) == 6 else [new, *present]


def _after_removal(present: list[NetlinkRoute], removed: NetlinkRoute) -> list[NetlinkRoute]:
    """The routes that remain after a deletion. For IPv6, the message lists only the next hops that were removed."""
    gone = {(hop.ifindex, hop.gateway) for hop in removed.hops}
    remaining = []
    for route in present:
        if (route.metric, route.selective, route.nexthop_id) != (removed.metric, removed.selective, removed.nexthop_id):
            remaining.append(route)
        elif hops := tuple(hop for hop in route.hops if (hop.ifindex, hop.gateway) not in gone):
            remaining.append(route._replace(hops=hops))
        elif not route.nexthop_id and route.type != removed.type:
            remaining.append(route)
    return remaining
