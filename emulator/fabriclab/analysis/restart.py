"""How a lab that was changed while it ran differs from a fresh boot, apart from what the order of events decides."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ..common.text import listed
from ..model.bgp import BgpPath
from ..model.fabric import Port
from ..model.intent import Intent
from ..model.kernel import MAIN_TABLE, vrf_of
from ..model.recording import Snapshot
from .frr.routers import bgp_of, evpn_of, local_preference, paths_in_use, valid_paths
from .frr.sessions import Session, sessions
from .frr.ties import deciding_ties
from .intent.addresses import is_management
from .route_summary import RouteReader, RouteSummary, shares_text

_FIRST_HEARD = ("rip", "ripng", "babel")  # These keep the first of equal next hops.
_ABSENT = "absent"


@dataclass(frozen=True)
class Difference:
    node: str
    subject: str
    changed: str
    booted: str
    prefix: str | None = None


def differences(intent: Intent, changed: Snapshot, booted: Snapshot) -> list[Difference]:
    """Settings and sessions first, since they explain the routes."""
    nodes = [name for name in changed.nodes if name in booted.nodes]
    found = [
        Difference(node, *each)
        for node in nodes
        for each in _unequal(*(dict(_settings(intent, side, node)) for side in (changed, booted)))
    ]
    readers = RouteReader(intent, changed), RouteReader(intent, booted)
    routes = [each for node in nodes for each in _routes(node, (changed, booted), readers)]
    known = {(each.node, each.prefix) for each in routes}
    for session in sessions(intent.fabric, changed):
        routes += (each for each in _paths(session, changed, booted) if (each.node, each.prefix) not in known)
    oldest_wins = _decided_by_age(changed, booted) if routes else set()
    return found + [each for each in routes if each.prefix not in oldest_wins]


def _unequal(changed: Mapping[str, str], booted: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    for subject in {**changed, **booted}:
        if changed.get(subject) != booted.get(subject):
            yield subject, changed.get(subject, _ABSENT), booted.get(subject, _ABSENT)


def _settings(intent: Intent, snapshot: Snapshot, node: str) -> Iterator[tuple[str, str]]:
    state = snapshot.nodes[node]
    for name, interface in state.kernel.interfaces.items():
        if not is_management(Port(node, name), intent.fabric):
            yield name, f"up with MTU {interface.mtu}" if interface.up else "down"
            # A host makes its addresses from router advertisements whenever one comes.
            for address in interface.addresses if state.router else ():
                if not address.startswith("fe80:"):
                    yield f"the address {address}{_inside(vrf_of(state.kernel.interfaces, name))}", f"on {name}"
    yield from state.kernel.sysctls.items()
    for vrf, bgp in state.router.bgp_instances.items() if state.router else ():
        if not vrf or bgp.neighbors:  # Any other shows in its routes.
            yield f"BGP{_inside(vrf)}", f"running in AS {bgp.asn}"
        for neighbor in bgp.neighbors:
            names = [*(f"IPv{family}" for family in sorted(neighbor.negotiated)), *["EVPN"] * neighbor.evpn_negotiated]
            up = f"up for {listed(names) or 'no family'}"
            yield f"the session with {neighbor.name}{_inside(vrf)}", up if neighbor.established else "down"
    evpn = evpn_of(snapshot, node)
    for vni in (each for each in evpn.vnis.values() if each.up) if evpn else ():
        # An automatic RD follows the order in which the VNIs came up.
        imports, exports = (" ".join(sorted(each)) or "nothing" for each in (vni.import_targets, vni.export_targets))
        yield f"VNI {vni.number}", f"at layer {vni.layer}{_inside(vni.vrf)}, importing {imports}, exporting {exports}"
        if vni.layer == 2 and vni.remote_vteps:
            yield f"the flood list of VNI {vni.number}", ", ".join(vni.remote_vteps)


def _inside(vrf: str) -> str:
    return f" in VRF {vrf}" if vrf else ""


def _routes(
    node: str, sides: tuple[Snapshot, Snapshot], readers: tuple[RouteReader, RouteReader]
) -> Iterator[Difference]:
    changed, booted = (reader.routes(node) for reader in readers)
    if changed == booted:
        return
    first, second = (_protocols(side, node) for side in sides)
    for prefix in sorted(changed.keys() | booted.keys()):
        protocols = {first.get(prefix), second.get(prefix)}
        if "ra" not in protocols and not (len(protocols) == 1 and protocols <= set(_FIRST_HEARD)):
            now, then = (_route_text(routes.get(prefix)) for routes in (changed, booted))
            if now != then:
                yield Difference(node, f"the route to {prefix}", now, then, prefix.partition("@")[0])


def _protocols(snapshot: Snapshot, node: str) -> dict[str, str]:
    """Of each prefix's route with the lowest metric."""
    table = snapshot.nodes[node].kernel.tables.get(MAIN_TABLE)
    return {prefix: group.protocol for prefix, group in reversed([*table.routes()])} if table else {}


def _route_text(route: RouteSummary | None) -> str:
    if route is None:
        return _ABSENT
    hops = shares_text(route.via) if len(set(route.via.values())) > 1 else ", ".join(route.via)
    paths = (
        f"{sender} ({', '.join(map(' '.join, attributes.items()))})" if attributes else sender
        for sender, attributes in route.paths.items()
    )
    via = f"via {'the oldest of ' if route.oldest_wins else ''}{hops}" if hops else "not installed"
    return f"{via} with BGP paths from {', '.join(paths)}" if route.paths else via


def _paths(session: Session, changed: Snapshot, booted: Snapshot) -> Iterator[Difference]:
    """Spare paths follow their sender's choice of best path, so they are compared where that is the same."""
    first, second = bgp_of(changed, session.node), bgp_of(booted, session.node)
    if not (first and second):
        return
    for prefix in {**first.paths, **second.paths}:
        if first.paths.get(prefix) != second.paths.get(prefix):
            now, then = (_path_text(side, session, prefix) for side in (changed, booted))
            if now != then and _choice(changed, session.peer, prefix) == _choice(booted, session.peer, prefix):
                yield Difference(session.node, f"the path to {prefix} from {session.neighbor.name}", now, then, prefix)


def _path_text(snapshot: Snapshot, session: Session, prefix: str) -> str:
    heard = (path for path in valid_paths(snapshot, session.node, prefix) if path.neighbor == session.neighbor.name)
    texts = {
        f"[AS path length {len(path.as_path)}, local preference {local_preference(path)}, MED {path.med or 0}, "
        f"communities {' '.join(sorted(path.communities)) or 'none'}]"
        for path in heard
    }
    return " ".join(sorted(texts)) or _ABSENT


def _choice(snapshot: Snapshot, node: str | None, prefix: str) -> set[BgpPath]:
    """A link-local next hop may differ between two copies of a lab."""
    return {replace(path, next_hop=None) for path in paths_in_use(snapshot, node, prefix)}


def _decided_by_age(changed: Snapshot, booted: Snapshot) -> set[str]:
    """The prefixes for which a tie that can shape other routers' routes went one way in each lab."""
    oldest_wins = set()
    first, second = ({(node, prefix) for node, prefix, _ in deciding_ties(side)} for side in (changed, booted))
    for node, prefix in first & second:
        sides = [valid_paths(side, node, prefix) for side in (changed, booted)]
        winners = {path.neighbor for paths in sides for path in paths if path.best}
        if len(winners) > 1 and all(winners <= {path.neighbor for path in paths} for paths in sides):
            oldest_wins.add(prefix)
    return oldest_wins
