"""Lists the kernel routes, BGP paths and EVPN routes of some nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...analysis.explain.scopes import internal_name, vrf_names
from ...analysis.forwarding.prefixes import parse_network
from ...analysis.intent.addresses import parse_addresses
from ...analysis.route_filter import RouteFilter, looks_like_a_filter
from ...analysis.targets import is_pattern, require_matching
from ...checks.context import StepContext
from ...checks.step import BgpPath, EvpnPath, Route, Step
from ...model.errors import InputError
from ...model.kernel import LOCAL_TABLE, MAIN_TABLE, vrf_of
from ...model.recording import NodeState
from .runs import RunStep


@dataclass(frozen=True)
class NodeRoutes:
    node: str
    routes: Sequence[Route] = ()
    bgp_paths: Sequence[BgpPath] | None = None
    """None if the node runs no BGP."""
    peers: dict[tuple[str, str], str | None] | None = None
    """The node behind each BGP neighbour, by the VRF of its session and its name."""
    unavailable: str | None = None
    """Why the step has no tables of this node."""
    notes: Sequence[str] = ()
    vrfs: Sequence[str] = ("default",)
    """Those that were looked in."""
    evpn_paths: Sequence[EvpnPath] = ()


def list_routes(at: RunStep, words: Sequence[str], vrf: str | None = None) -> list[NodeRoutes]:
    """`words` are NODE and PREFIX. Either may be missing, and a range may be several words."""
    nodes = at.intent.fabric.nodes
    has_node = bool(words) and (words[0] in nodes or not looks_like_a_filter(words[0]))
    pattern, rest = (words[0], words[1:]) if has_node else ("*", words)
    if rest and rest[0] in nodes:
        raise InputError("NODE is one name or pattern; put a pattern in quotes, so that the shell leaves it alone")
    names, prefix = require_matching(pattern, nodes), " ".join(rest) if rest else None
    wanted = None if prefix is None else RouteFilter(prefix)
    step, snapshot = Step(at.recording, None, at.record), at.record.snapshot
    peers: dict[str, dict[tuple[str, str], str | None]] = {name: {} for name in nodes}
    for session in StepContext(at.recording, None, at.record).all_sessions:
        peers[session.node][session.vrf or "default", session.neighbor.name] = session.peer
    vrfs = require_matching(vrf or "*", vrf_names(snapshot), "VRF")
    listing = []
    for name in names:
        if why := _unavailable(at, name):
            if not is_pattern(pattern):
                raise InputError(f"{name} {why}, so the step {at.title!r} has no routes of it")
            listing.append(NodeRoutes(name, unavailable=why))
            continue
        state, own = snapshot.nodes[name], [each for each in step.vrfs(name) if each in vrfs]
        evpn = _evpn_paths(step, state, name, prefix, vrfs if vrf else [None])
        if not own and not evpn:
            if not is_pattern(pattern):
                require_matching(vrf or "*", step.vrfs(name), f"VRF of {name}")
            continue
        routes = [route for each in own for route in sorted(step.routes(name, prefix, vrf=each), key=_position)]
        speaking = [each for each in own if state.router and internal_name(each) in state.router.bgp_instances]
        paths = [path for each in speaking for path in sorted(step.bgp_paths(name, prefix, vrf=each), key=_rank)]
        notes = list(_notes(state, wanted, own))
        notes += (note for each in own if wanted and not routes for note in _near_misses(step, name, each, wanted))
        listing.append(NodeRoutes(name, routes, paths if speaking else None, peers[name], None, notes, own, evpn))
    return listing


def _evpn_paths(
    step: Step, state: NodeState, node: str, prefix: str | None, vrfs: Sequence[str | None]
) -> list[EvpnPath]:
    if not state.router or not state.router.evpn:
        return []
    paths = dict.fromkeys(path for vrf in vrfs for path in step.evpn_paths(node, prefix, vrf=vrf))
    return sorted(paths, key=lambda path: (-path.type, path.rd, path.prefix or "", path.mac or "", not path.best))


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


def _notes(state: NodeState, wanted: RouteFilter | None, vrfs: Sequence[str]) -> Iterator[str]:
    """What else decides where the node sends a packet."""
    kernel, shown = state.kernel, (MAIN_TABLE, LOCAL_TABLE, *state.kernel.vrfs.values())
    if state.router and state.router.bgp and not state.router.covers_vrfs and kernel.vrfs:
        yield "BGP in VRFs and EVPN were not recorded."
    for number, table in kernel.tables.items():
        if number not in shown and (wanted.select(table.prefixes) if wanted else table.prefixes):
            yield f"Table {number} also has routes, which are not shown. `trace` follows policy rules."
    for interface in state.kernel.interfaces.values() if wanted and wanted.address else ():
        if (vrf_of(kernel.interfaces, interface.name) or "default") not in vrfs:
            continue
        if wanted and any(each.ip == wanted.address for each in parse_addresses(interface.addresses)):
            yield f"{wanted.address} is its own address, on {interface.name}."


def _near_misses(step: Step, node: str, vrf: str, wanted: RouteFilter) -> Iterator[str]:
    """For an exact prefix that the kernel lacks: the routes that carry its traffic."""
    if wanted.range is None or not wanted.range.is_exact:
        return
    network = wanted.range.network
    held = {parse_network(route.prefix) for route in step.routes(node, vrf=vrf)}
    where = "" if vrf == "default" else f" in VRF {vrf}"
    overlapping = [each for each in held if each.version == network.version and each.overlaps(network)]
    if shorter := [each for each in overlapping if each.prefixlen < network.prefixlen]:
        yield f"The shorter route {max(shorter, key=lambda each: each.prefixlen)} covers it{where}."
    if len(overlapping) > len(shorter):
        yield f"It has longer routes{where}, which '{network} le {network.max_prefixlen}' lists."
