"""Draining with BGP graceful shutdown (RFC 8326).

FRR 8 cannot do that for one neighbour. So on every version, each end of a drained link gets an inbound
route-map that calls the user's own and then adds the community, which lowers the local preference to 0.
A dynamic neighbour takes no settings. Its peer group gets the route-map, which picks it out by its address.
"""

from collections.abc import Collection, Iterator
from ipaddress import ip_address, ip_interface, ip_network
from zlib import crc32

from ...analysis.frr.config import FrrConfig, Statement, parse_asn, parse_config
from ...model.bgp import BgpNeighbor
from ...model.kernel import Interface
from ..frr.bgp import FAMILIES, families, lacks_policy, parse_neighbor, read_neighbors
from ..frr.daemons import Daemons

_WRAPPER = "FABRICLAB-DRAIN"
_GROUP_WRAPPER = "FABRICLAB-GROUP-DRAIN"
_INBOUND_FILTERS = ("route-map", "prefix-list", "filter-list", "distribute-list")
_GRACEFUL_SHUTDOWN = "bgp graceful-shutdown"


def drain_node(daemons: Daemons, config: FrrConfig, *, drained: bool) -> None:
    """Drain or undrain a whole router. A router whose own config has graceful shutdown is left alone."""
    if config.asn is not None and not config.find(*_GRACEFUL_SHUTDOWN.split()):
        daemons.configure("bgpd", [f"router bgp {config.asn}", f"{'' if drained else 'no '}{_GRACEFUL_SHUTDOWN}"])


def neighbors_on(daemons: Daemons, interfaces: Collection[Interface]) -> set[str]:
    neighbors = (parse_neighbor(name, entry) for name, entry in read_neighbors(daemons).items())
    return {neighbor.name for neighbor in neighbors if any(_is_on(neighbor, each) for each in interfaces)}


def drain_neighbors(daemons: Daemons, config: FrrConfig, drained: Collection[str]) -> None:
    """Drain exactly these neighbours, and give every other neighbour its own policy back."""
    lines: list[str] = []
    old_wrappers: set[str] = set()
    wrappers: dict[str, str | None] = {}
    for name, entry in read_neighbors(daemons).items():
        if "peerSubnetRangeGroup" in entry and name not in config.neighbors:
            continue
        for version, settings in families(entry).items():
            present = settings.get("routeMapForIncomingAdvertisements", "")
            wrapped, configured = present.startswith(_WRAPPER), _inbound_map(config, name, version)
            context = [f"router bgp {config.asn}", f"address-family ipv{version} unicast"]
            if wrapped:
                old_wrappers.add(present)
            if name in drained and not lacks_policy(settings, "in"):  # A route-map would let routes in.
                ours = wrapped or present.startswith(_GROUP_WRAPPER)
                original = (configured.words[3] if configured else None) if ours else present
                wrapper = f"{_WRAPPER}-{original}" if original else _WRAPPER
                wrappers[wrapper] = original
                lines += [*context, f"neighbor {name} route-map {wrapper} in"] if wrapper != present else []
            elif wrapped:
                own = configured and configured.words[1] == name
                lines += [
                    *context,
                    configured.text if configured and own else f"no neighbor {name} route-map {present} in",
                ]
    new = (line for name in wrappers.keys() - old_wrappers for line in _wrapper(name, wrappers[name]))
    unused = (f"no route-map {name}" for name in old_wrappers - wrappers.keys())
    if lines:
        daemons.configure("bgpd", [*new, *lines, *unused])


def drain_dynamic_neighbors(daemons: Daemons, config: FrrConfig, addresses: Collection[str]) -> None:
    """Drain exactly the dynamic neighbours that connect from these addresses, now or later."""
    running = parse_config(daemons.running_config("bgpd"))
    ranges: dict[str, list[str]] = {}
    for line in running.bgp.find("bgp", "listen", "range"):
        ranges.setdefault(line.words[-1], []).append(line.words[3])
    old_wrappers = {line.words[1] for line in running.find("route-map") if line.words[1].startswith(_GROUP_WRAPPER)}
    wrappers: dict[str, Iterator[str]] = {}
    lines: list[str] = []
    for group, prefixes in ranges.items():
        peers = sorted(each for each in addresses if any(ip_address(each) in ip_network(p, False) for p in prefixes))
        for version in FAMILIES.values():
            present = _group_filters(running, group, version).get("route-map", "")
            wrapped = present.startswith(_GROUP_WRAPPER)
            wanted = original = _group_filters(config, group, version).get("route-map", "") if wrapped else present
            if peers and not _group_lacks_policy(running, group, version):  # A route-map would let routes in.
                # FRR applies a new route-map at once, and an edited one only after its delay.
                wanted = f"{_GROUP_WRAPPER}-{crc32(' '.join((original, *peers)).encode()):08x}"
                wrappers[wanted] = _wrapper(wanted, original, peers)
            if wanted != present:
                line_text = (
                    f"neighbor {group} route-map {wanted} in"
                    if wanted
                    else f"no neighbor {group} route-map {present} in"
                )
                lines += [f"router bgp {config.asn}", f"address-family ipv{version} unicast", line_text]
    new = (line for name in wrappers.keys() - old_wrappers for line in wrappers[name])
    if lines:
        daemons.configure("bgpd", [*new, *lines, *(f"no route-map {name}" for name in old_wrappers - wrappers.keys())])


def _wrapper(name: str, original: str | None, peers: Collection[str] = ()) -> Iterator[str]:
    """A route-map that calls the original and then marks routes as drained. With `peers`, it marks only theirs."""
    drain = ("set community graceful-shutdown additive", "set local-preference 0")
    if original:
        yield from (f"route-map {name} permit 10", f"call {original}", "on-match next")
    for sequence, peer in enumerate(peers, 20):
        yield from (f"route-map {name} permit {sequence}", f"match peer {peer}", *drain)
    yield from (f"route-map {name} permit {20 + len(peers)}", *(() if peers else drain))


def _group_filters(config: FrrConfig, group: str, version: int) -> dict[str, str]:
    """The names of a peer group's inbound filters, by kind of filter."""
    lines = (line for line in config.bgp.find("neighbor", group) if line.family[1:] in ((), ("unicast",)))
    inbound = (line.words for line in lines if line.ip_version == version and line.words[-1] == "in")
    return {words[2]: words[3] for words in inbound if words[2] in _INBOUND_FILTERS}


def _group_lacks_policy(running: FrrConfig, group: str, version: int) -> bool:
    """Whether RFC 8212 blocks the group's routes. This reads the config, as no neighbour may be connected."""
    by_default = not running.find("frr", "defaults", "datacenter") and not running.bgp.find(
        "no", "bgp", "ebgp-requires-policy"
    )
    required = by_default or running.bgp.find("bgp", "ebgp-requires-policy")
    remote = (line.words[3] for line in running.bgp.find("neighbor", group, "remote-as"))
    internal = any(each == "internal" or parse_asn(each) == running.asn for each in remote)
    return bool(required) and not internal and not _group_filters(running, group, version)


def _inbound_map(config: FrrConfig, neighbor: str, version: int) -> Statement | None:
    lines = (line for line in config.neighbors.get(neighbor, ()) if line.ip_version == version)
    return next((line for line in lines if line.words[2] == "route-map" and line.words[-1] == "in"), None)


def _is_on(neighbor: BgpNeighbor, interface: Interface) -> bool:
    if neighbor.interface:
        return neighbor.interface == interface.name
    subnets = (ip_interface(address).network for address in interface.addresses if not address.startswith("fe80:"))
    return any(ip_address(neighbor.name) in subnet for subnet in subnets)
