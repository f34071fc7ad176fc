"""Draining with BGP graceful shutdown (RFC 8326).

FRR 8 cannot do that for one neighbour. So on every version, each end of a drained link gets an inbound
route-map that calls the user's own and then adds the community, which lowers the local preference to 0.
"""

from collections.abc import Collection, Iterator
from ipaddress import ip_address, ip_interface

from ...analysis.frr.config import FrrConfig, Statement
from ...model.bgp import BgpNeighbor
from ...model.kernel import Interface
from ..frr.bgp import families, lacks_policy, parse_neighbor, read_neighbors
from ..frr.daemons import Daemons

_WRAPPER = "FABRICLAB-DRAIN"
_GRACEFUL_SHUTDOWN = "bgp graceful-shutdown"


def drain_node(daemons: Daemons, config: FrrConfig, *, drained: bool) -> None:
    """A config that asks for graceful shutdown itself is left as it is."""
    if config.asn is not None and not config.find(*_GRACEFUL_SHUTDOWN.split()):
        daemons.configure("bgpd", [f"router bgp {config.asn}", f"{'' if drained else 'no '}{_GRACEFUL_SHUTDOWN}"])


def neighbors_on(daemons: Daemons, interfaces: Collection[Interface]) -> set[str]:
    neighbors = (parse_neighbor(name, entry) for name, entry in read_neighbors(daemons).items())
    return {neighbor.name for neighbor in neighbors if any(_is_on(neighbor, each) for each in interfaces)}


def drain_neighbors(daemons: Daemons, config: FrrConfig, drained: Collection[str]) -> None:
    """Drain exactly these, and give every other neighbour its own policy back."""
    lines: list[str] = []
    old_wrappers: set[str] = set()
    wrappers: dict[str, str | None] = {}
    for name, entry in read_neighbors(daemons).items():
        for version, settings in families(entry).items():
            present = settings.get("routeMapForIncomingAdvertisements", "")
            wrapped, configured = present.startswith(_WRAPPER), _inbound_map(config, name, version)
            context = [f"router bgp {config.asn}", f"address-family ipv{version} unicast"]
            if wrapped:
                old_wrappers.add(present)
            if name in drained and not lacks_policy(settings, "in"):  # A route-map would let routes in.
                original = (configured.words[3] if configured else None) if wrapped else present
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


def _wrapper(name: str, original: str | None) -> Iterator[str]:
    if original:
        yield from (f"route-map {name} permit 10", f"call {original}", "on-match next")
    yield from (f"route-map {name} permit 20", "set community graceful-shutdown additive", "set local-preference 0")


def _inbound_map(config: FrrConfig, neighbor: str, version: int) -> Statement | None:
    lines = (line for line in config.neighbors.get(neighbor, ()) if line.ip_version == version)
    return next((line for line in lines if line.words[2] == "route-map" and line.words[-1] == "in"), None)


def _is_on(neighbor: BgpNeighbor, interface: Interface) -> bool:
    if neighbor.interface:
        return neighbor.interface == interface.name
    subnets = (ip_interface(address).network for address in interface.addresses if not address.startswith("fe80:"))
    return any(ip_address(neighbor.name) in subnet for subnet in subnets)
