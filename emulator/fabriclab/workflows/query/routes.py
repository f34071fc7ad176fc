"""Lists the kernel routes and BGP paths of some nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...analysis.forwarding.prefixes import parse_network
from ...analysis.frr.sessions import sessions
from ...analysis.intent.addresses import parse_addresses
from ...analysis.route_filter import RouteFilter, looks_like_a_filter
from ...analysis.targets import is_pattern, require_matching
from ...checks.step import BgpPath, Route, Step
from ...model.errors import InputError
from ...model.kernel import LOCAL_TABLE, MAIN_TABLE
from ...model.recording import NodeState
from .runs import RunStep


@dataclass(frozen=True)
class NodeRoutes:
    node: str
    routes: Sequence[Route] = ()
    bgp_paths: Sequence[BgpPath] | None = None
    """None if the node runs no BGP."""
    peers: dict[str, str | None] | None = None
    """The node behind each BGP neighbour."""
    unavailable: str | None = None
    """Why the step has no tables of this node."""
    notes: Sequence[str] = ()


def require_default_vrf(vrf: str) -> None:
    if vrf != "default":
        raise InputError(
            f"only the default VRF is recorded, so the routes of {vrf!r} cannot be shown; on a deployed lab, "
            "`fabriclab exec LAB NODE -- ip route show vrf NAME` lists them"
        )


def list_routes(at: RunStep, words: Sequence[str]) -> list[NodeRoutes]:
    """`words` are NODE and PREFIX. Either may be missing, and a range may be several words."""
    nodes = at.intent.fabric.nodes
    has_node = bool(words) and (words[0] in nodes or not looks_like_a_filter(words[0]))
    pattern, rest = (words[0], words[1:]) if has_node else ("*", words)
    if rest and rest[0] in nodes:
        raise InputError("NODE is one name or pattern; put a pattern in quotes, so that the shell leaves it alone")
    names, prefix = require_matching(pattern, nodes), " ".join(rest) if rest else None
    wanted = None if prefix is None else RouteFilter(prefix)
    step, snapshot = Step(at.recording, None, at.record), at.record.snapshot
    peers: dict[str, dict[str, str | None]] = {name: {} for name in nodes}
    for session in sessions(at.intent.fabric, snapshot, at.recording.baseline.snapshot):
        peers[session.node][session.neighbor.name] = session.peer
    listing = []
    for name in names:
        if why := _unavailable(at, name):
            if not is_pattern(pattern):
                raise InputError(f"{name} {why}, so the step {at.title!r} has no routes of it")
            listing.append(NodeRoutes(name, unavailable=why))
            continue
        state = snapshot.nodes[name]
        routes = sorted(step.routes(name, prefix), key=_position)
        paths = sorted(step.bgp_paths(name, prefix), key=_rank) if state.router and state.router.bgp else None
        notes = [*_notes(state, wanted), *([] if routes or wanted is None else _near_misses(step, name, wanted))]
        listing.append(NodeRoutes(name, routes, paths, peers[name], notes=notes))
    return listing


def _unavailable(at: RunStep, node: str) -> str | None:
    snapshot = at.record.snapshot
    if node in snapshot.conditions.powered_off:
        return "has no power"
    if node not in snapshot.nodes:
        return f"was not observed ({snapshot.unobserved.get(node, 'it is missing from the recording')})"
    return "only stands in for routers that this reduced lab does not run" if node in at.intent.stand_ins else None


def _position(route: Route | BgpPath) -> tuple[int, int, int]:
    network = parse_network(route.prefix)
    return network.version, int(network.network_address), network.prefixlen


def _rank(path: BgpPath) -> tuple[object, ...]:
    return _position(path), not path.best, not path.multipath, not path.valid


def _notes(state: NodeState, wanted: RouteFilter | None) -> Iterator[str]:
    """What else decides where the node sends a packet."""
    for number, table in state.kernel.tables.items():
        if number not in (MAIN_TABLE, LOCAL_TABLE) and (wanted.select(table.prefixes) if wanted else table.prefixes):
            yield f"Table {number} also has routes, which are not shown. `trace` follows policy rules."
    for interface in state.kernel.interfaces.values() if wanted and wanted.address else ():
        if wanted and any(each.ip == wanted.address for each in parse_addresses(interface.addresses)):
            yield f"{wanted.address} is its own address, on {interface.name}."


def _near_misses(step: Step, node: str, wanted: RouteFilter) -> Iterator[str]:
    """For an exact prefix that the kernel lacks: the routes that carry its traffic."""
    if wanted.range is None or not wanted.range.is_exact:
        return
    network = wanted.range.network
    held = {parse_network(route.prefix) for route in step.routes(node)}
    overlapping = [each for each in held if each.version == network.version and each.overlaps(network)]
    if shorter := [each for each in overlapping if each.prefixlen < network.prefixlen]:
        yield f"The shorter route {max(shorter, key=lambda each: each.prefixlen)} covers it."
    if len(overlapping) > len(shorter):
        yield f"It has longer routes, which '{network} le {network.max_prefixlen}' lists."
