"""What decides a packet's fate beside the routes: a node's own addresses, its gateways, and whether it forwards.

These changes lose traffic to prefixes that need not be any endpoint's, so reachability alone does not show them.
"""

from collections.abc import Iterator
from ipaddress import ip_address

from ...analysis.forwarding.flow import Disposition, Reason
from ...analysis.forwarding.ingress import IngressSettings
from ...analysis.forwarding.neighbors import Neighbors
from ...analysis.intent.addresses import is_management
from ...analysis.route_summary import CONNECTED, RouteSummary, in_vrf
from ...common.text import listed
from ...model.fabric import Fabric, NodeKind, Port
from ...model.kernel import LOCAL_TABLE, MAIN_TABLE, HopGroup, KernelState, RouteTable
from .model import Behaviour, Change, Delivery, Kind, Rating
from .route_changes import RouteChange, covers_in_vrf, longest_match, network_of, route_text

_EVERYTHING = {4: "0.0.0.0/0", 6: "::/0"}


def delivery_of(node: str, kernel: KernelState, fabric: Fabric, wiring: Neighbors) -> Delivery:
    admission, ports = IngressSettings(fabric.nodes[node].kind, kernel), fabric.ports_of[node]
    is_router = fabric.nodes[node].kind is NodeKind.ROUTER
    return Delivery(
        dict(_addresses(node, kernel, fabric)),
        tuple(
            in_vrf(prefix, vrf)
            for vrf, table in _tables(kernel, MAIN_TABLE)
            for prefix in _unanswered(node, table, fabric, wiring)
        ),
        tuple(ip for ip in (4, 6) if is_router and all(admission.forwards(ip, port.interface) for port in ports)),
    )


def _tables(kernel: KernelState, default: int) -> list[tuple[str, RouteTable]]:
    """Each VRF's one table, and the table of the default VRF that has this number."""
    numbers = {"": default} | kernel.vrfs
    return [(vrf, kernel.tables[number]) for vrf, number in sorted(numbers.items()) if number in kernel.tables]


def _addresses(node: str, kernel: KernelState, fabric: Fabric) -> Iterator[tuple[str, str]]:
    routes = ((vrf, *route) for vrf, table in _tables(kernel, LOCAL_TABLE) for route in table.routes())
    for vrf, prefix, group in (route for route in routes if route[2].type == "local"):
        port = Port(node, group.hops[0].interface if group.hops else "lo")
        address = ip_address(prefix.partition("/")[0])
        follows_mac = address.packed[11:13] == b"\xff\xfe"
        if not (address.is_loopback or follows_mac or is_management(port, fabric)):
            yield in_vrf(prefix, vrf), fabric.peer_of[port].node if port in fabric.peer_of else ""


def _unanswered(node: str, table: RouteTable, fabric: Fabric, wiring: Neighbors) -> tuple[str, ...]:
    def is_unanswered(group: HopGroup) -> bool:
        hops = (hop for hop in group.hops if hop.gateway and not hop.dead)
        ends = (
            wiring.resolve(node, hop, hop.gateway)
            for hop in hops
            if not is_management(Port(node, hop.interface), fabric)
        )
        return any(isinstance(end, Disposition) and end.reason is Reason.NO_NEIGHBOR for end in ends)

    verdicts = [is_unanswered(group) for group in table.groups]
    in_force = dict(zip(reversed(table.prefixes), reversed(table.group_indexes), strict=True))
    return tuple(sorted(prefix for prefix, index in in_force.items() if verdicts[index]))


def delivery_changes(before: Behaviour, after: Behaviour) -> Iterator[RouteChange]:
    for name, old in before.nodes.items():
        if (new := after.nodes.get(name)) and new.setup_digest != old.setup_digest:
            yield from _shadows(before, after, name)
        if new and old.delivery and new.delivery:
            for kind, prefix, was, now in _losses(old.delivery, new.delivery, old.routes, new.routes):
                yield Change(kind, Rating.REGRESSION, (name,), (prefix,), was, now), ()


def _losses(
    old: Delivery, new: Delivery, routes: dict[str, RouteSummary], new_routes: dict[str, RouteSummary]
) -> Iterator[tuple[Kind, str, str, str]]:
    for prefix, towards in old.addresses.items():
        subnet = longest_match(routes, prefix) if new.addresses.get(prefix) != towards else None
        if subnet and CONNECTED in routes[subnet].via and routes[subnet] != new_routes.get(subnet):
            continue  # It went with its subnet, which is a change of its own.
        if prefix not in new.addresses:
            yield Kind.WITHDRAWN, prefix, "a local address", "none"
        elif new.addresses[prefix] != towards:
            was, now = (f"on the link to {far}" if far else "on no link" for far in (towards, new.addresses[prefix]))
            yield Kind.PATHS, prefix, was, now
    for prefix in new.unanswered:
        if prefix not in old.unanswered:
            yield Kind.UNREACHABLE, prefix, route_text(routes.get(prefix)), "via a gateway that no neighbour has"
    for family in sorted({*old.forwards} - {*new.forwards}):
        if any(network_of(prefix).version == family for prefix in new_routes):
            yield Kind.PATHS, _EVERYTHING[family], f"forwards IPv{family}", "does not"


def _shadows(before: Behaviour, after: Behaviour, name: str) -> Iterator[RouteChange]:
    """New addresses and subnets of a node that take traffic which it used to pass on to their holder."""
    old, new = before.nodes[name], after.nodes[name]
    subnets = [prefix for prefix, route in new.routes.items() if CONNECTED in route.via and prefix not in old.routes]
    addresses = [
        prefix
        for prefix in (new.delivery.addresses if new.delivery else ())
        if prefix not in (old.delivery.addresses if old.delivery else old.routes)
    ]
    held = list(_held_elsewhere(before, name)) if subnets or addresses else []
    joined = [prefix for prefix in subnets if any(prefix == far and _adjacent(after, name, at) for far, at in held)]
    reported: list[str] = []
    for prefix in (*subnets, *addresses):
        if any(covers_in_vrf(each, prefix) for each in (*joined, *reported)):
            continue
        for far, _ in held:
            part = prefix if covers_in_vrf(far, prefix) else far if covers_in_vrf(prefix, far) else None
            if not part or not (way := longest_match(old.routes, part)) or not _passes_on(old.routes[way]):
                continue
            # The kernel looks at its own addresses first, and only then for the longest route.
            if prefix in addresses or longest_match(new.routes, part) == prefix:
                what = "a local address" if prefix in addresses else "a connected subnet"
                now = f"{what} that shadows {far} of {listed(at for each, at in held if each == far)}"
                yield (
                    Change(Kind.UNREACHABLE, Rating.REGRESSION, (name,), (prefix,), route_text(old.routes[way]), now),
                    (),
                )
                reported.append(prefix)
                break


def _held_elsewhere(side: Behaviour, name: str) -> Iterator[tuple[str, str]]:
    """With their holders. Aggregates and default routes only say where to look, and hold nothing."""
    for other, node in side.nodes.items():
        if other != name:
            yield from (
                (prefix, other) for prefix, route in node.routes.items() if CONNECTED in route.via if _is_subnet(prefix)
            )
            yield from ((prefix, other) for prefix in (node.delivery.addresses if node.delivery else ()))
    for prefix, destination in side.destinations.items():
        if name not in destination.owners and _is_subnet(prefix):
            yield from ((prefix, owner) for owner in destination.owners)


def _is_subnet(prefix: str) -> bool:
    return not prefix.partition("@")[2].isdecimal() and network_of(prefix).prefixlen > 0


def _passes_on(route: RouteSummary) -> bool:
    return any(not hop.startswith("[") for hop in route.via)


def _adjacent(side: Behaviour, name: str, other: str) -> bool:
    """By a cable, or through a node without routes, which is a bridge."""
    peers = side.nodes[name].peers
    return other in peers or any(other in side.nodes[peer].peers for peer in peers if not side.nodes[peer].routes)
