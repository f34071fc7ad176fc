"""Follows a recorded path back to its origin, and finds the lines that shaped it on the way."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...model.bgp import BgpPath
from ...model.kernel import HopGroup
from ..frr.config import Statement
from ..frr.policy import PolicyResult, PolicyRoute, apply_route_map
from ..frr.sessions import Session
from .control_plane import (
    ControlPlane,
    HeldRoute,
    details_of,
    is_imported,
    length_of,
    protocol_of,
    version_of,
    written_prefix,
)
from .prediction import Prediction, predict_receiving, predict_sending


@dataclass(frozen=True)
class Origin:
    """The line by which a router puts a route into BGP, and what its route-map made of the route."""

    line: Statement | None
    policy: PolicyResult | None = None


@dataclass(frozen=True)
class Stage:
    """A route at one router. `sending` and `receiving` are of the session on which it came there."""

    node: str
    path: BgpPath | None
    """None for the default route of `default-originate`, which is in no RIB."""
    origin: Origin | None = None
    sending: Prediction | None = None
    receiving: Prediction | None = None


@dataclass(frozen=True)
class Setter:
    node: str
    line: Statement
    attribute: str


def trail(plane: ControlPlane, node: str, prefix: str, path: BgpPath) -> list[Stage]:
    """From the origin to `node`. It starts at the first router that was observed, if the origin was not."""
    stages: list[Stage] = []
    while path.neighbor is not None or is_imported(path):
        session = plane.source_of(node, path)
        far = plane.far_end(session) if session else None
        if not session or not far or path.stale or any(each.path is path and each.node == node for each in stages):
            return [Stage(node, path), *stages]
        if default := originated_default(plane, far, prefix):
            sending = send_default(plane, far, prefix, default)
            receiving = predict_receiving(plane, session, sending.held)
            return [Stage(far.node, None, default), Stage(node, path, None, sending, receiving), *stages]
        upstream = _sent_path(plane, far, prefix, path)
        if not upstream:
            return [Stage(node, path), *stages]
        sending = predict_sending(plane, far, plane.held(far.node, prefix, upstream))
        stages.insert(0, Stage(node, path, None, sending, predict_receiving(plane, session, sending.held)))
        node, path = far.node, upstream
    return [Stage(node, path, origin_of(plane, node, prefix, path)), *stages]


def _sent_path(plane: ControlPlane, session: Session, prefix: str, received: BgpPath) -> BgpPath | None:
    """The sender's path that became the received one. With add-path, that need not be its best."""
    paths = plane.paths(session.node, prefix)
    sent = [path for path in paths if session.neighbor.name in (details_of(path).sent_to or ())]

    def likeness(path: BgpPath) -> tuple[bool, ...]:
        ends_alike = received.as_path[len(received.as_path) - len(path.as_path) :] == path.as_path
        sender = plane.bgp(plane.sender_of(session.node, path))
        originator = details_of(path).originator_id or (sender and sender.router_id)
        return ends_alike, originator == details_of(received).originator_id, path.next_hop == received.next_hop

    return max(sent, key=lambda path: (*likeness(path), path.best), default=plane.best(session.node, prefix))


def originated_default(plane: ControlPlane, session: Session, prefix: str) -> Origin | None:
    line = None if length_of(prefix) else plane.setting(session, version_of(prefix), "default-originate")
    return Origin(line) if line else None


def send_default(plane: ControlPlane, session: Session, prefix: str, origin: Origin) -> Prediction:
    """The route of `default-originate`. It meets no outbound policy, but its own route-map may set anything."""
    conditional = bool(origin.line and origin.line.after("route-map"))
    unknown = ("as_path", "communities", "large_communities", "extended_communities", "med", "local_preference")
    own = plane.local_as(session) or plane.confederation_id(session.node) or plane.speakers[session.node].asn
    as_path = "" if own == session.neighbor.remote_asn else str(own)
    return Prediction(HeldRoute(PolicyRoute(prefix, as_path, med=0, unknown=frozenset(unknown if conditional else ()))))


def origin_of(plane: ControlPlane, node: str, prefix: str, path: BgpPath) -> Origin:
    config, group = plane.config(node), plane.kernel_routes(node).get(prefix)
    keyword = "aggregate-address" if path.aggregate else "network"
    line = next((each for each in config.bgp.find(keyword) if written_prefix(each) == prefix), None)
    redistributed = plane.speakers[node].has_details and not details_of(path).from_network
    if not path.aggregate and (redistributed or not line):
        route = local_route(plane, node, prefix, group)
        line = redistribution(plane, node, route)
    else:
        route = PolicyRoute(prefix, med=None if path.aggregate else 0)
    name = line.after("route-map") if line else None
    return Origin(line, apply_route_map(config, name, route, line) if name else None)


def local_route(plane: ControlPlane, node: str, prefix: str, group: HopGroup | None) -> PolicyRoute:
    """A route that zebra offers for redistribution. A loopback's has no route in the main table."""
    interface = next((name for owner, name in plane.attached.get(prefix, ()) if owner == node), None)
    if interface:
        return PolicyRoute(prefix, origin="incomplete", med=0, protocol="connected", interface=interface)
    statics = plane.config(node).find("ip" if version_of(prefix) == 4 else "ipv6", "route", prefix)
    protocol = protocol_of(group) if group and group.protocol != "bgp" else None
    protocol = "static" if statics and protocol in (None, "static") else protocol
    protocol = "ospf6" if protocol == "ospf" and version_of(prefix) == 6 else protocol
    tags = {line.after("tag") or "0" for line in statics}
    tag = tags.pop() if len(tags) == 1 and protocol == "static" else ""
    return PolicyRoute(
        prefix,
        origin="incomplete",
        tag=int(tag) if tag.isdecimal() else 0,
        protocol=protocol,
        interface=group.hops[0].interface if group and len(group.hops) == 1 else None,
        unknown=frozenset({"med"} if tag.isdecimal() else {"med", "tag"}),
    )


def redistribution(plane: ControlPlane, node: str, route: PolicyRoute) -> Statement | None:
    lines = plane.config(node).bgp.find("redistribute", route.protocol or "")
    return next((line for line in reversed(lines) if line.ip_version == route.version), None)


def setters(stages: list[Stage]) -> Iterator[Setter]:
    """The lines that set attributes along a trail, from the origin on."""
    for before, stage in zip([None, *stages], stages, strict=False):
        if stage.origin and stage.origin.policy:
            yield from (Setter(stage.node, *each) for each in stage.origin.policy.sets)
        if before and stage.sending and stage.receiving:
            yield from (Setter(before.node, *each) for each in stage.sending.sets)
            yield from (Setter(stage.node, *each) for each in stage.receiving.sets)
