"""Draining with BGP graceful shutdown (RFC 8326).

FRR 8 cannot do that for one neighbour. So on every version, each end of a drained link gets an inbound
route-map that calls the user's own and then adds the community, which lowers the local preference to 0.
A dynamic neighbour takes no settings. Its peer group gets the route-map, which picks it out by its address.
"""

from collections.abc import Collection, Iterator, Mapping
from ipaddress import ip_address, ip_interface, ip_network
from typing import NamedTuple
from zlib import crc32

from ...analysis.frr.config import EVPN, FrrConfig, Statement, Words, parse_asn, parse_config
from ...model.bgp import BgpNeighbor
from ...model.kernel import Interface, vrf_of
from ..frr.bgp import EVPN_FAMILY, Json, lacks_policy, parse_neighbor, read_neighbors
from ..frr.daemons import Daemons

_WRAPPER = "FABRICLAB-DRAIN"
_GROUP_WRAPPER = "FABRICLAB-GROUP-DRAIN"
_INBOUND_FILTERS = ("route-map", "prefix-list", "filter-list", "distribute-list")
_GRACEFUL_SHUTDOWN = "bgp graceful-shutdown"
_FAMILIES = {"ipv4Unicast": ("ipv4", "unicast"), "ipv6Unicast": ("ipv6", "unicast"), EVPN_FAMILY: EVPN}


class Peer(NamedTuple):
    vrf: str
    name: str
    """An address, or the interface of an unnumbered neighbour."""


def drain_node(daemons: Daemons, config: FrrConfig, *, drained: bool) -> None:
    """Drain or undrain every BGP instance. One that the router's own config already drains is left alone."""
    own = {line.vrf or "" if line.block else None for line in config.find(*_GRACEFUL_SHUTDOWN.split())}
    instances = [each for each in _instances(config) if each.vrf not in own and None not in own]
    command = f"{'' if drained else 'no '}{_GRACEFUL_SHUTDOWN}"
    if instances:
        daemons.configure("bgpd", [line for each in instances for line in (_opening(each), command)])


def carried_by(ports: Collection[str], interfaces: Mapping[str, Interface]) -> set[str]:
    """The ports, and the interfaces that have no other way out: VLANs on them, and bonds and bridges of only them."""
    below: dict[str, set[str]] = {name: set() for name in interfaces}
    for each in interfaces.values():
        if each.master and each.master in interfaces and interfaces[each.master].table is None:
            below[each.master].add(each.name)
        if each.parent and each.kind != "veth" and not each.vxlan:
            below[each.name].add(each.parent)
    carried = set(ports)
    while more := {name for name, lower in below.items() if lower and lower <= carried} - carried:
        carried |= more
    return carried


def neighbors_on(
    daemons: Daemons, config: FrrConfig, ports: Collection[str], interfaces: Mapping[str, Interface]
) -> set[Peer]:
    by_vrf: dict[str, list[Interface]] = {}
    for name in carried_by(ports, interfaces):
        by_vrf.setdefault(vrf_of(interfaces, name), []).append(interfaces[name])
    return {
        Peer(vrf, name)
        for vrf, own in by_vrf.items()
        if not vrf or vrf in config.instances
        for name, entry in read_neighbors(daemons, vrf).items()
        if any(_is_on(parse_neighbor(name, entry), each) for each in own)
    }


def drain_neighbors(daemons: Daemons, config: FrrConfig, drained: Collection[Peer]) -> None:
    """Drain exactly these neighbours, and give every other neighbour its own policy back."""
    lines: list[str] = []
    old_wrappers: set[str] = set()
    wrappers: dict[str, str | None] = {}
    for instance, name, family, settings in _sessions(daemons, config):
        present = settings.get("routeMapForIncomingAdvertisements", "")
        wrapped, configured = present.startswith(_WRAPPER), _inbound_map(instance, name, family)
        context = _context(instance, family)
        if wrapped:
            old_wrappers.add(present)
        if (instance.vrf, name) in drained and not lacks_policy(settings, "in"):  # A route-map would let routes in.
            ours = wrapped or present.startswith(_GROUP_WRAPPER)
            original = (configured.words[3] if configured else None) if ours else present
            wrapper = f"{_WRAPPER}-{original}" if original else _WRAPPER
            wrappers[wrapper] = original
            lines += [*context, f"neighbor {name} route-map {wrapper} in"] if wrapper != present else []
        elif wrapped:
            own = configured and configured.words[1] == name
            lines += [*context, configured.text if configured and own else f"no neighbor {name} route-map {present} in"]
    new = (line for name in wrappers.keys() - old_wrappers for line in _wrapper(name, wrappers[name]))
    unused = (f"no route-map {name}" for name in old_wrappers - wrappers.keys())
    if lines:
        daemons.configure("bgpd", [*new, *lines, *unused])


def drain_dynamic_neighbors(daemons: Daemons, config: FrrConfig, addresses: Collection[Peer]) -> None:
    """Drain exactly the dynamic neighbours that connect from these addresses, now or later."""
    running = parse_config(daemons.running_config("bgpd"))
    ranges: dict[tuple[FrrConfig, str], list[str]] = {}
    for instance in _instances(running):
        for line in instance.bgp.find("bgp", "listen", "range"):
            ranges.setdefault((instance, line.words[-1]), []).append(line.words[3])
    old_wrappers = {line.words[1] for line in running.find("route-map") if line.words[1].startswith(_GROUP_WRAPPER)}
    wrappers: dict[str, Iterator[str]] = {}
    lines: list[str] = []
    for (instance, group), prefixes in ranges.items():
        near = (name for vrf, name in addresses if vrf == instance.vrf and name not in instance.neighbors)
        peers = sorted(each for each in near if any(ip_address(each) in ip_network(p, False) for p in prefixes))
        in_evpn = instance.evpn.find("neighbor", group, "activate")
        for family in (each for each in _FAMILIES.values() if each != EVPN or in_evpn):
            present = _group_filters(instance, group, family).get("route-map", "")
            own = _group_filters(config.in_vrf(instance.vrf), group, family).get("route-map", "")
            wanted = original = own if present.startswith(_GROUP_WRAPPER) else present
            if peers and not _group_lacks_policy(instance, group, family):  # A route-map would let routes in.
                # FRR applies a new route-map at once, and an edited one only after its delay.
                wanted = f"{_GROUP_WRAPPER}-{crc32(' '.join((original, *peers)).encode()):08x}"
                wrappers[wanted] = _wrapper(wanted, original, peers)
            if wanted != present:
                command = f"neighbor {group} route-map {wanted or present} in"
                lines += [*_context(instance, family), command if wanted else f"no {command}"]
    new = (line for name in wrappers.keys() - old_wrappers for line in wrappers[name])
    if lines:
        daemons.configure("bgpd", [*new, *lines, *(f"no route-map {name}" for name in old_wrappers - wrappers.keys())])


def _instances(config: FrrConfig) -> list[FrrConfig]:
    return [each for each in map(config.in_vrf, config.instances) if each.asn is not None]


def _opening(instance: FrrConfig) -> str:
    return f"router bgp {instance.asn}" + f" vrf {instance.vrf}" * bool(instance.vrf)


def _context(instance: FrrConfig, family: Words) -> list[str]:
    return [_opening(instance), " ".join(("address-family", *family))]


def _sessions(daemons: Daemons, config: FrrConfig) -> Iterator[tuple[FrrConfig, str, Words, Json]]:
    """Each configured neighbour's settings in each family that it has. A tenant's VRF often has no neighbour."""
    for instance in (each for each in _instances(config) if each.neighbors or not each.vrf):
        for name, entry in read_neighbors(daemons, instance.vrf).items():
            if "peerSubnetRangeGroup" not in entry or name in instance.neighbors:
                activated = entry.get("addressFamilyInfo", {})
                yield from (
                    (instance, name, words, activated[key]) for key, words in _FAMILIES.items() if key in activated
                )


def _wrapper(name: str, original: str | None, peers: Collection[str] = ()) -> Iterator[str]:
    """A route-map that calls the original and then marks routes as drained. With `peers`, it marks only theirs."""
    drain = ("set community graceful-shutdown additive", "set local-preference 0")
    if original:
        yield from (f"route-map {name} permit 10", f"call {original}", "on-match next")
    for sequence, peer in enumerate(peers, 20):
        yield from (f"route-map {name} permit {sequence}", f"match peer {peer}", *drain)
    yield from (f"route-map {name} permit {20 + len(peers)}", *(() if peers else drain))


def _family(line: Statement) -> Words:
    return (*(line.family or ("ipv4",)), "unicast")[:2]


def _group_filters(config: FrrConfig, group: str, family: Words) -> dict[str, str]:
    """The names of a peer group's inbound filters, by kind of filter."""
    lines = config.bgp.find("neighbor", group)
    inbound = (line.words for line in lines if _family(line) == family and line.words[-1] == "in")
    return {words[2]: words[3] for words in inbound if words[2] in _INBOUND_FILTERS}


def _group_lacks_policy(running: FrrConfig, group: str, family: Words) -> bool:
    """Whether RFC 8212 blocks the group's routes. This reads the config, as no neighbour may be connected."""
    by_default = not running.find("frr", "defaults", "datacenter") and not running.bgp.find(
        "no", "bgp", "ebgp-requires-policy"
    )
    required = by_default or running.bgp.find("bgp", "ebgp-requires-policy")
    remote = (line.words[3] for line in running.bgp.find("neighbor", group, "remote-as"))
    internal = any(each == "internal" or parse_asn(each) == running.asn for each in remote)
    return bool(required) and not internal and not _group_filters(running, group, family)


def _inbound_map(config: FrrConfig, neighbor: str, family: Words) -> Statement | None:
    lines = (line for line in config.neighbors.get(neighbor, ()) if _family(line) == family)
    return next((line for line in lines if line.words[2] == "route-map" and line.words[-1] == "in"), None)


def _is_on(neighbor: BgpNeighbor, interface: Interface) -> bool:
    if neighbor.interface:
        return neighbor.interface == interface.name
    subnets = (ip_interface(address).network for address in interface.addresses if not address.startswith("fe80:"))
    return any(ip_address(neighbor.name) in subnet for subnet in subnets)
