"""How a route got into BGP, or why the router that has the addresses did not put it there."""

from collections.abc import Iterator
from dataclasses import replace

from ...common.text import listed
from ...model.fabric import NodeKind
from ...model.result import SourceLine
from ..frr.config import Statement
from ..frr.policy import PolicyRoute, apply_route_map
from ..frr.policy_lists import prefix_numbers
from .control_plane import ControlPlane, covering, covers, is_imported, length_of, version_of, written_prefix
from .crossing import look_further
from .model import Event, Hop
from .policy_text import denial, permission, unknown_clause
from .trail import Stage, local_route, redistribution


def originated(plane: ControlPlane, stage: Stage, prefix: str) -> Hop:
    node, origin, path = stage.node, stage.origin, stage.path
    if not origin and path:
        sender = plane.sender_of(node, path)
        if is_imported(path):
            return Hop(node, Event.IMPORTED, f"{node} imports the route from {sender}", prefix)
        if path.stale:
            return Hop(sender, Event.ORIGINATED, f"{sender} sent the route before its session ended", prefix, node)
        kind = plane.fabric.nodes[sender].kind if sender in plane.fabric.nodes else None
        known = kind is NodeKind.INJECTOR or sender == node
        text = f"{sender} announces the route" if known else f"{sender} sent the route; its own path was not recorded"
        return Hop(sender, Event.ORIGINATED, text, prefix, node, known=known)
    if not origin or not origin.line:
        return Hop(node, Event.ORIGINATED, f"{node} originates the route; the line is unknown", prefix, known=False)
    text, lines = f"{node} originates the route with {plane.cite(node, origin.line)}", plane.lines(node, origin.line)
    if origin.policy and origin.policy.permitted and (permit := permission(plane, node, origin.policy)).text:
        text, lines = f"{text}, {permit.text}", (*lines, *permit.lines)
    if path and path.aggregate:
        parts = [each for each in plane.speakers[node].paths if each != prefix and covers(prefix, each)]
        text += f", because it has {listed(parts)}" if parts else ""
    elif not path and not origin.line.after("route-map"):
        text += ", whatever routes it has"
    return Hop(node, Event.ORIGINATED, text, prefix, lines=lines)


def owners(plane: ControlPlane, destination: str) -> Iterator[tuple[str, str]]:
    """The BGP routers that are attached to the destination, or else have a static route for it, with that prefix."""
    for subnet in covering(destination):
        if found := [node for node, _ in plane.attached.get(subnet, ()) if plane.bgp(node)]:
            yield from ((node, subnet) for node in found)
            return
    ip = "ip" if version_of(destination) == 4 else "ipv6"
    around = {prefix for prefix in covering(destination) if length_of(prefix) or prefix == destination}
    for node in plane.speakers:
        for line in plane.config(node).find(ip, "route"):
            prefix = "".join(line.words[2:3])
            route = plane.kernel_routes(node).get(prefix) if prefix in around else None
            if prefix == destination or (route and route.type == "unicast"):
                yield node, prefix


def not_originated(plane: ControlPlane, destination: str) -> Hop | None:
    """None if a router has a BGP route as long as the owner's, or the owner originates a shorter one."""
    found = list(owners(plane, destination))
    known = [prefix for prefix in covering(destination) if prefix in plane.known_prefixes and length_of(prefix)]
    for node, subnet in found:
        exact = (prefix for prefix in known if length_of(prefix) >= length_of(subnet))
        if any(plane.best(name, prefix) for prefix in exact for name in plane.speakers):
            return None
        if any(path.valid and not path.neighbor for prefix in known for path in plane.paths(node, prefix)):
            return None
    hops = [replace(why_not_originated(plane, node, subnet), prefix=subnet) for node, subnet in found[:8]]
    # Of a link's two ends, one that has a line for the subnet meant to originate it.
    return min(hops, key=lambda hop: all(line.missing for line in hop.lines), default=None)


def why_not_originated(plane: ControlPlane, node: str, prefix: str) -> Hop:
    """For a router that has a connected, static or IGP route, and no BGP path of its own for it."""
    config, version = plane.config(node), version_of(prefix)
    route = local_route(plane, node, prefix, plane.kernel_routes(node).get(prefix))
    networks = [line for line in config.bgp.find("network") if line.ip_version == version]
    exact = next((line for line in reversed(networks) if written_prefix(line) == prefix), None)
    if exact and any(not path.neighbor and not path.valid for path in plane.paths(node, prefix)):
        return why_idle(plane, node, exact)
    if line := exact or redistribution(plane, node, route):
        return _filtered(plane, node, line, PolicyRoute(prefix, med=0) if exact else route)
    if idle := _nearest_idle(plane, node, networks, prefix):
        return _idle_network(plane, node, idle, prefix)
    for other, bgp in plane.speakers.items():
        lines = plane.config(other).bgp.find("network") if bgp.asn == plane.speakers[node].asn else ()
        if around := next((each for each in _idle(plane, other, list(lines)) if _holds(each, prefix)), None):
            return _idle_network(plane, other, around)
    has = f"is attached to {prefix}" if route.protocol == "connected" else f"has a {route.protocol} route for {prefix}"
    text, advice = f"{node} {has}, but does not originate it in BGP", f"add `network {prefix}` on {node}"
    return _hop(node, text, advice, plane.block(node, version))


def _hop(node: str, text: str, advice: str, lines: tuple[SourceLine, ...], code: str = "not-originated") -> Hop:
    return Hop(node, Event.NOT_ORIGINATED, text, lines=lines, advice=advice, code=code)


def _filtered(plane: ControlPlane, node: str, line: Statement, route: PolicyRoute) -> Hop:
    if route.protocol == "static" and route.prefix not in plane.kernel_routes(node):
        statics = plane.config(node).find("ip" if route.version == 4 else "ipv6", "route", route.prefix)
        text = f"{node} does not redistribute {plane.cite(node, statics[0])}, since that route is not active"
        return _hop(node, text, "correct its next hop or interface", plane.lines(node, statics[0]))
    name = line.after("route-map")
    result = apply_route_map(plane.config(node), name, route, line) if name else None
    if result and result.permitted is False:
        hop = denial(plane, node, Event.NOT_ORIGINATED, f"{node} keeps the route out of BGP", result)
        return replace(hop, code="not-originated") if hop.code == "route-filtered" else hop
    clause = unknown_clause(result) if result else None
    why = f"fabriclab cannot evaluate `{clause.text}` for it" if clause else "the config does not say why"
    text = f"the cause is unknown: {node} has `{line.text}` and does not originate the route, and {why}"
    return replace(_hop(node, text, look_further(node, route.prefix), ()), known=False)


def _idle(plane: ControlPlane, node: str, lines: list[Statement]) -> Iterator[Statement]:
    """The `network` or `aggregate-address` lines of which the router has made no valid path."""
    for line in lines:
        prefix = written_prefix(line)
        if prefix and not any(path.valid and not path.neighbor for path in plane.paths(node, prefix)):
            yield line


def _holds(line: Statement, prefix: str) -> bool:
    return covers(written_prefix(line) or prefix, prefix)


def _nearest_idle(plane: ControlPlane, node: str, lines: list[Statement], prefix: str) -> Statement | None:
    _, first, length = prefix_numbers(prefix)

    def distance(line: Statement) -> tuple[bool, int]:
        _, other, other_length = prefix_numbers(written_prefix(line) or prefix)
        return not _holds(line, prefix) and other_length != length, first ^ other

    # A line whose own interface is down is idle for a reason, and is no mistyped line for this prefix.
    own = {address for each in plane.snapshot.nodes[node].kernel.interfaces.values() for address in each.addresses}
    subnets = {covering(address)[0] for address in own}
    idle = [line for line in _idle(plane, node, lines) if written_prefix(line) not in subnets]
    # Nor is a line around another of the router's subnets: it was written for that one.
    fitting = (line for line in idle if _holds(line, prefix) or not any(_holds(line, each) for each in subnets))
    return min(fitting, key=distance, default=None)


def _idle_network(plane: ControlPlane, node: str, line: Statement, has: str | None = None) -> Hop:
    text = f"{plane.cite(node, line)} originates nothing, since {node} has no such route"
    advice = f"add a discard route for it on {node}"
    if has:
        text += f", and no line originates its {has}"
        advice = f"write `network {has}`" + (f", or {advice}" if _holds(line, has) else "")
    return _hop(node, text, advice, plane.lines(node, line), "network-without-route")


def idle_origin(plane: ControlPlane, prefix: str) -> Hop | None:
    """Why a `network` or `aggregate-address` line for exactly this prefix has made no route."""
    stated = plane.stated.get(prefix)
    if not stated or not all(any(_idle(plane, node, [line])) for node, line in stated):
        return None
    node, line = stated[0]
    is_aggregate = line.starts("aggregate-address")
    return replace(
        _idle_aggregate(plane, node, line, prefix) if is_aggregate else why_idle(plane, node, line), prefix=prefix
    )


def why_idle(plane: ControlPlane, node: str, line: Statement) -> Hop:
    """Why a `network` line has made no valid path. Without a route for the prefix, FRR keeps an invalid one."""
    prefix = written_prefix(line) or ""
    if line.after("route-map") and all(path.neighbor for path in plane.paths(node, prefix)):
        return _filtered(plane, node, line, PolicyRoute(prefix, med=0))
    return _idle_network(plane, node, line)


def _idle_aggregate(plane: ControlPlane, node: str, line: Statement, prefix: str) -> Hop:
    rib = plane.speakers[node].paths
    parts = [path for each in rib if each != prefix and covers(prefix, each) for path in rib[each] if path.valid]
    opening = f"{plane.cite(node, line)} makes no aggregate, since"
    if not parts:
        advice = f"give {node} a route inside it, or use `network` with a discard route"
        return _hop(node, f"{opening} {node} has no BGP route inside it", advice, plane.lines(node, line))
    if "matching-MED-only" in line.words and len({path.med or 0 for path in parts}) > 1:
        advice = "remove `matching-MED-only`, or give the routes one MED"
        return _hop(node, f"{opening} the routes inside it have different MEDs", advice, plane.lines(node, line))
    return _filtered(plane, node, line, PolicyRoute(prefix))


def unmade_aggregate(plane: ControlPlane, node: str, prefix: str) -> Hop:
    """For a router that was expected to send a prefix that no router originates."""
    version = version_of(prefix)
    aggregates = [line for line in plane.config(node).bgp.find("aggregate-address") if line.ip_version == version]
    text = f"no router originates {prefix}"
    if near := _nearest_idle(plane, node, aggregates, prefix) or next(iter(aggregates), None):
        text, lines = f"{text}, and {node} has {plane.cite(node, near)}", plane.lines(node, near)
        return replace(_hop(node, text, f"write `aggregate-address {prefix}` on {node}", lines), prefix=prefix)
    command = f"aggregate-address {prefix}" if length_of(prefix) else "neighbor ... default-originate"
    text, advice = f"{text}: {node} has no `{command}`", f"add `{command}` on {node}"
    return replace(_hop(node, text, advice, plane.block(node, version)), prefix=prefix)
