"""What the configs say should happen to a route on one session, in the order in which bgpd applies its rules."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto

from ..frr.config import Statement
from ..frr.policy import PolicyResult, PolicyRoute, apply_filters, apply_route_map
from ..frr.releases import parse_version
from ..frr.sessions import Session
from .control_plane import ControlPlane, HeldRoute, Peering, covers, length_of, written_prefix

_FIRST_AS_ENFORCED_FROM = 10
_PRIVATE_ASNS = (range(64512, 65536), range(4_200_000_000, 2**32))
_STRIPPED = {
    "communities": {"standard", "both", "all", "send-community"},
    "extended_communities": {"extended", "both", "all", "send-community"},
    "large_communities": {"large", "all", "send-community"},
}


class Obstacle(Enum):
    SUPPRESSED = auto()
    CONDITIONAL_DEFAULT = auto()
    COMMUNITY = auto()
    NOT_REFLECTED = auto()
    CLIENT_TO_CLIENT = auto()
    SENDER_LOOP = auto()
    ROLE = auto()
    CONDITION = auto()
    AS_SET = auto()
    POLICY = auto()
    FIRST_AS = auto()
    AS_LOOP = auto()
    ORIGINATOR = auto()
    CLUSTER = auto()
    OWN_NEXT_HOP = auto()


@dataclass(frozen=True)
class Prediction:
    held: HeldRoute
    """The route as it leaves or is accepted, or as it met the obstacle."""
    obstacle: Obstacle | None = None
    line: Statement | None = None
    detail: str = ""
    """The community, ASN or address that the obstacle is about."""
    policy: PolicyResult | None = None
    sets: tuple[tuple[Statement, str], ...] = ()
    """Each line that changed an attribute, and the attribute."""

    @property
    def is_unknown(self) -> bool:
        return bool(self.policy and self.policy.permitted is None)


def predict_sending(plane: ControlPlane, session: Session, held: HeldRoute) -> Prediction:
    """`session` is the sender's end."""
    node, route = session.node, replace(held.route, peer=None)
    config, version = plane.config(node), route.version
    suppressor = suppressed_by(plane, node, route)
    if suppressor and not plane.setting(session, version, "unsuppress-map"):
        return Prediction(held, Obstacle.SUPPRESSED, suppressor)
    if not length_of(route.prefix) and (line := plane.setting(session, version, "default-originate")):
        return Prediction(held, Obstacle.CONDITIONAL_DEFAULT, line)
    if stopped := _kept_by_protocol(plane, session, held):
        return stopped
    keyword = "unsuppress-map" if suppressor else "route-map"
    if conditional := plane.setting(session, version, "advertise-map"):
        chosen = apply_route_map(config, conditional.words[3], route, conditional)
        holds = condition_holds(plane, node, conditional, version) if chosen.permitted else None
        if chosen.permitted and holds is False:
            return Prediction(held, Obstacle.CONDITION, conditional, policy=chosen)
        if chosen.permitted is None or (chosen.permitted and holds is None):
            return Prediction(held, Obstacle.POLICY, policy=replace(chosen, permitted=None))
        if chosen.permitted:  # Such a route does not meet the outbound route-map.
            return _as_sent(plane, session, held, chosen)
    if _drops_med(plane, session, held):
        route = replace(route, med=None)
    result = apply_filters(config, plane.neighbor_name(session), "out", route, map_keyword=keyword)
    if not result.permitted:
        return Prediction(held, Obstacle.POLICY, suppressor, policy=result)
    return _as_sent(plane, session, held, result)


def _drops_med(plane: ControlPlane, session: Session, held: HeldRoute) -> bool:
    external = plane.peering(session) is Peering.EXTERNAL and held.source is not None
    return external and not _keeps(plane, session, held.route.version, "med")


def _keeps(plane: ControlPlane, session: Session, version: int, attribute: str) -> Statement | None:
    line = plane.setting(session, version, "attribute-unchanged")
    unchanged = line if line and (len(line.words) == 3 or attribute in line.words[3:]) else None
    return unchanged or plane.setting(session, version, "route-server-client")


def suppressed_by(plane: ControlPlane, node: str, route: PolicyRoute) -> Statement | None:
    for line in plane.config(node).bgp.find("aggregate-address"):
        prefix = written_prefix(line)
        if prefix and prefix != route.prefix and covers(prefix, route.prefix) and plane.paths(node, prefix):
            name = line.after("suppress-map")
            if "summary-only" in line.words or (name and apply_route_map(plane.config(node), name, route).permitted):
                return line
    return None


def condition_holds(plane: ControlPlane, node: str, line: Statement, version: int) -> bool | None:
    """Whether the `exist-map` or `non-exist-map` of an `advertise-map` line is satisfied."""
    exists = rib_matches(plane, node, line.words[-1], version)
    return None if exists is None else exists == ("exist-map" in line.words)


def rib_matches(plane: ControlPlane, node: str, map_name: str, version: int) -> bool | None:
    """Whether a route-map permits any path in a router's RIB."""
    key = node, map_name, version
    if key not in plane.conditions:
        rib, config = plane.speakers[node].paths, plane.config(node)
        routes = (plane.held(node, prefix, path).route for prefix, paths in rib.items() for path in paths)
        answers = {apply_route_map(config, map_name, each).permitted for each in routes if each.version == version}
        plane.conditions[key] = True if True in answers else None if None in answers else False
    return plane.conditions[key]


def _kept_by_protocol(plane: ControlPlane, session: Session, held: HeldRoute) -> Prediction | None:
    route, source, peering = held.route, held.source, plane.peering(session)
    version = route.version
    transparent = source and all(plane.setting(each, version, "route-server-client") for each in (source, session))
    for community, applies in (
        ("no-advertise", True),
        ("no-export", peering is Peering.EXTERNAL),
        ("local-AS", peering is not Peering.INTERNAL),
    ):
        if applies and community in route.communities and not transparent:
            return Prediction(held, Obstacle.COMMUNITY, detail=community)
    line = plane.setting(session, 4, "sender-as-path-loop-detection")
    if line and str(session.neighbor.remote_asn) in asns_of(route):
        return Prediction(held, Obstacle.SENDER_LOOP, line, str(session.neighbor.remote_asn))
    if source and is_reflection(plane, source, session):
        clients = [plane.setting(each, version, "route-reflector-client") for each in (source, session)]
        if not any(clients):
            return Prediction(held, Obstacle.NOT_REFLECTED)
        if all(clients) and (line := plane.option(session.node, "no", "bgp", "client-to-client", "reflection")):
            return Prediction(held, Obstacle.CLIENT_TO_CLIENT, line)
    line = plane.setting(session, 4, "local-role")
    if line and held.only_to_customer and line.after("local-role") in ("customer", "peer", "rs-client"):
        return Prediction(held, Obstacle.ROLE, line)
    return _as_set(plane, session, held)


def _as_set(plane: ControlPlane, session: Session, held: HeldRoute) -> Prediction | None:
    line = plane.option(session.node, "bgp", "reject-as-sets") if "{" in held.route.as_path else None
    return Prediction(held, Obstacle.AS_SET, line) if line else None


def is_reflection(plane: ControlPlane, source: Session, session: Session) -> bool:
    return plane.peering(source) is plane.peering(session) is Peering.INTERNAL


def asns_of(route: PolicyRoute) -> list[str]:
    return re.findall(r"\d+", route.as_path)


def _as_sent(plane: ControlPlane, session: Session, held: HeldRoute, policy: PolicyResult) -> Prediction:
    node, source, peering = session.node, held.source, plane.peering(session)
    route, sets, version = policy.route, list(policy.sets), held.route.version
    if source and is_reflection(plane, source, session):
        if not plane.option(node, "bgp", "route-reflector", "allow-outbound-policy"):
            route, sets = held.route, []
        if not held.originator_id:  # FRR's first reflector also gives a route a MED, if it has none.
            route = replace(route, med=route.med or 0)
        far = plane.bgp(source.peer)
        held = replace(
            held,
            originator_id=held.originator_id or (far.router_id if far else None),
            cluster_list=(plane.cluster_id(node), *held.cluster_list),
        )
    route, rewriting = _with_own_asn(plane, session, route)
    sets += ((line, "as_path") for line in rewriting)
    for line in plane.turned_off(session, "send-community", version):
        for attribute in (name for name, words in _STRIPPED.items() if line.words[-1] in words):
            route = replace(route, **dict.fromkeys([attribute], frozenset()))  # type: ignore[arg-type]
            sets.append((line, attribute))
    external = peering is Peering.EXTERNAL
    route = replace(route, weight=0, tag=0, local_preference=None if external else route.local_preference)
    if drain := plane.option(node, "bgp", "graceful-shutdown"):
        marked = route.communities | {"graceful-shutdown"}
        route = replace(route, communities=marked) if external else replace(route, local_preference=0)
        sets += ((drain, "local_preference"), (drain, "communities"))
    own_next_hop = external or plane.setting(session, version, "next-hop-self")
    if own_next_hop and not any(attribute == "next_hop" for _, attribute in sets):
        route = replace(route, next_hop=None)
    return Prediction(replace(held, route=route), policy=policy, sets=tuple(sets))


def _with_own_asn(plane: ControlPlane, session: Session, route: PolicyRoute) -> tuple[PolicyRoute, list[Statement]]:
    """The AS path as it is sent, and the lines that make it other than usual."""
    peering, own, version = plane.peering(session), plane.speakers[session.node].asn, route.version
    if peering is Peering.INTERNAL:
        return route, []
    if peering is Peering.CONFEDERATION:
        path = f"({own} {route.as_path[1:]}" if route.as_path.startswith("(") else f"({own}) {route.as_path}"
        return replace(route, as_path=path.strip()), []
    path, lines = re.sub(r"^\([\d ]*\) ?", "", route.as_path), []
    keywords = ("remove-private-AS", "as-override", "local-as")
    private, override, local = (plane.setting(session, 4 if k == "local-as" else version, k) for k in keywords)
    if private:
        lines.append(private)
        path = _without_private(path, private, own, str(session.neighbor.remote_asn))
    if override:
        lines.append(override)
        path = re.sub(rf"\b{session.neighbor.remote_asn}\b", str(own), path)
    if path and (unchanged := _keeps(plane, session, version, "as-path")):
        return replace(route, as_path=path), [*lines, unchanged]
    added = [plane.confederation_id(session.node) or own]
    if local and (shown := plane.local_as(session)) and not plane.confederation_id(session.node):
        lines.append(local)
        added = [shown] if "replace-as" in local.words else [shown, own]
    return replace(route, as_path=" ".join((*map(str, added), path)).strip()), lines


def _without_private(path: str, line: Statement, own: int, peer: str) -> str:
    words = path.split()
    private = {word for word in words if word.isdecimal() and any(int(word) in each for each in _PRIVATE_ASNS)}
    if "all" not in line.words[3:] and private != set(words):
        return path
    if "replace-AS" in line.words:
        return " ".join(str(own) if word in private and word != peer else word for word in words)
    return " ".join(word for word in words if word not in private or word == peer)


def predict_receiving(plane: ControlPlane, session: Session, sent: HeldRoute) -> Prediction:
    """`session` is the receiver's end."""
    node, peering, version = session.node, plane.peering(session), sent.route.version
    route = replace(sent.route, peer=(*plane.names_of(session), session.neighbor.address or ""), protocol="bgp")
    held, sets = replace(sent, route=route, source=session), []
    if peering is Peering.EXTERNAL:
        held = replace(held, originator_id=None, cluster_list=())
        if stopped := _wrong_first_as(plane, session, held):
            return stopped
        if (local := plane.setting(session, 4, "local-as")) and "no-prepend" not in local.words:
            route = replace(route, as_path=f"{plane.local_as(session)} {route.as_path}")
            sets.append((local, "as_path"))
    if stopped := _looped(plane, session, held) or _as_set(plane, session, held):
        return stopped
    if (line := plane.setting(session, version, "weight")) and line.words[-1].isdecimal():
        route = replace(route, weight=int(line.words[-1]))
        sets.append((line, "weight"))
    if route.local_preference is None and (line := plane.option(node, "bgp", "default", "local-preference")):
        route = replace(route, local_preference=int(line.words[-1]) if line.words[-1].isdecimal() else None)
        sets.append((line, "local_preference"))
    result = apply_filters(plane.config(node), plane.neighbor_name(session), "in", route)
    if not result.permitted:
        return Prediction(held, Obstacle.POLICY, policy=result)
    route = result.route
    if "blackhole" in route.communities:
        route = replace(route, communities=route.communities | {"no-export"})
    if peering is Peering.EXTERNAL and "graceful-shutdown" in route.communities:
        route = replace(route, local_preference=0)
    held = replace(held, route=route)
    if route.next_hop and "next_hop" not in route.unknown and _has_address(plane, node, route.next_hop):
        return Prediction(held, Obstacle.OWN_NEXT_HOP, detail=route.next_hop, policy=result, sets=result.sets)
    if line := plane.setting(session, 4, "local-role"):
        if held.only_to_customer and line.after("local-role") in ("provider", "rs-server"):
            return Prediction(held, Obstacle.ROLE, line)
        held = replace(held, only_to_customer=line.after("local-role") in ("customer", "peer", "rs-client"))
    return Prediction(held, policy=result, sets=(*sets, *result.sets))


def _has_address(plane: ControlPlane, node: str, address: str) -> bool:
    interfaces = plane.snapshot.nodes[node].kernel.interfaces.values()
    held = (each.partition("/")[0] for interface in interfaces for each in interface.addresses)
    return not address.startswith("fe80:") and address in held


def _wrong_first_as(plane: ControlPlane, session: Session, held: HeldRoute) -> Prediction | None:
    first = "".join(asns_of(held.route)[:1])
    if first == str(session.neighbor.remote_asn) or "as_path" in held.route.unknown:
        return None
    line = plane.setting(session, 4, "enforce-first-as")
    off = any(plane.turned_off(session, "enforce-first-as")) or plane.option(
        session.node, "no", "bgp", "enforce-first-as"
    )
    release = parse_version(plane.release_of(session.node)) or (0,)
    enforced = line or (release[0] >= _FIRST_AS_ENFORCED_FROM and not off)
    return Prediction(held, Obstacle.FIRST_AS, line, first) if enforced else None


def _looped(plane: ControlPlane, session: Session, held: HeldRoute) -> Prediction | None:
    node, asns = session.node, asns_of(held.route)
    bgp, allowance = plane.speakers[node], plane.setting(session, held.route.version, "allowas-in")
    word = allowance.words[-1] if allowance else "0"
    allowed = int(word) if word.isdecimal() else 0 if word == "origin" else 3
    for own in filter(None, (plane.local_as(session), bgp.asn, plane.confederation_id(node))):
        if asns.count(str(own)) > allowed and not (word == "origin" and asns[-1] == str(bgp.asn)):
            return Prediction(held, Obstacle.AS_LOOP, allowance, str(own))
    if held.originator_id == bgp.router_id:
        return Prediction(held, Obstacle.ORIGINATOR, detail=bgp.router_id)
    if held.cluster_list and plane.cluster_id(node) in held.cluster_list:
        return Prediction(held, Obstacle.CLUSTER, detail=plane.cluster_id(node))
    return None
