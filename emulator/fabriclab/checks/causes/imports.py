"""The way of a route that a VRF imported: from the VRF that originates it, through EVPN or `import vrf`."""

from collections.abc import Iterator
from dataclasses import replace

from ...analysis.explain.control_plane import covering, details_of, is_imported, length_of, version_of
from ...analysis.explain.evpn import RouteKey, key_of
from ...analysis.explain.model import Event, Hop
from ...analysis.explain.scopes import Instance
from ...analysis.explain.trail import trail
from ...analysis.frr.routers import cite, config_of
from ...common.text import listed
from ...model.bgp import BgpPath
from ...model.evpn import PREFIX, Vni
from ..context import Cause, StepContext
from .lines import config_lines
from .overlay import Overlay, in_evpn, owner_of
from .tenants import Tenants
from .tunnels import vrf_name

_MOST_IMPORTS = 8


def with_imports(context: StepContext, start: Instance, hops: tuple[Hop, ...], depth: int = 0) -> tuple[Hop, ...]:
    """Hops that begin where a VRF imported the route, with what came before that."""
    if not hops or hops[0].event is not Event.IMPORTED or depth > _MOST_IMPORTS:
        return hops
    tenants, prefix = context.shared(Tenants), hops[0].prefix
    at = Instance(hops[0].node, dict(tenants.scopes.of(start).others).get(hops[0].node, start.vrf))
    path = tenants.explainer(start).plane.best(at.node, prefix)
    before = tuple(_way_in(context, at, prefix, path, depth + 1)) if path else ()
    return (*before, *hops[1:]) if before else hops


def why_imported(context: StepContext, at: Instance, prefix: str) -> Cause | None:
    """For a route that a VRF should not have."""
    path = context.shared(Tenants).explainer(at).plane.best(at.node, prefix)
    hops = list(_way_in(context, at, prefix, path, 0)) if path and is_imported(path) else []
    if not hops:
        return None
    exported = [hop for hop in hops if hop.event is Event.EXPORTED][-1:]
    text, lines = "; ".join(hop.text for hop in (*exported, hops[-1])), hops[-1].lines
    return Cause("", text, "remove that import, or filter the route", (at.node,), lines)


def way_to_loss(context: StepContext, start: Instance, destination: str) -> tuple[Hop, ...]:
    """For a VRF that lacks a route: how near to it the type-5 route comes."""
    tenants, overlay = context.shared(Tenants), context.shared(Overlay)
    prefixes = [each for each in covering(destination) if length_of(each) or each == destination]
    for origin, prefix in tenants.origins(start, prefixes, start.vrf)[:1]:
        vni = overlay.tables.l3vni(*origin)
        if not vni or not (route := overlay.tables.originated(origin.node, vni, PREFIX, prefix)):
            return _own_way(context, origin, prefix, 0)
        peers = (each.peer or "" for each in context.sessions[start.node].values())
        last = next(name for name in (start.node, *peers, origin.node) if overlay.tables.route(name, key_of(route)))
        return tuple(_through_evpn(context, last, key_of(route), origin.node, vni, 0))
    return ()


def _own_way(context: StepContext, at: Instance, prefix: str, depth: int) -> tuple[Hop, ...]:
    hops = with_imports(context, at, tuple(context.shared(Tenants).explainer(at).best_path(at.node, prefix)), depth)
    named = (replace(hop, text=f"in {vrf_name(at.vrf)}, {hop.text}") for hop in hops[:1] if hop.node == at.node)
    return (*named, *hops[1:]) if hops and hops[0].node == at.node and not hops[0].text.startswith("in ") else hops


def _way_in(context: StepContext, at: Instance, prefix: str, path: BgpPath, depth: int) -> Iterator[Hop]:
    node, snapshot, overlay = at.node, context.snapshot, context.shared(Overlay)
    subject = f"{vrf_name(at.vrf)} on {node}"
    if (source := details_of(path).from_vrf) is not None:
        yield from _own_way(context, Instance(node, source), prefix, depth)
        lines = config_of(snapshot, *at).bgp.find("import", "vrf", source or "default")
        lines = [line for line in lines if line.ip_version == version_of(prefix)][:1]
        text = f"{subject} imports it from {vrf_name(source)}" + "".join(
            f" with {cite(snapshot, node, x)}" for x in lines
        )
        yield Hop(node, Event.IMPORTED, text, prefix, lines=config_lines(snapshot, node, lines))
    elif (found := overlay.source_of(node, prefix, path)) and (own := overlay.tables.l3vni(*at)):
        key, origin, vni = found
        yield from _through_evpn(context, node, key, origin, vni, depth)
        route = overlay.tables.route(node, key)
        targets = [
            each for path in (route.paths if route else ()) for each in path.route_targets if own.imports([each])
        ]
        stated = [line for line in overlay.target_lines(node, own, "import") if not line.missing]
        numbers = {target.rpartition(":")[2] for target in targets}
        stated = [line for line in stated if any(word.rpartition(":")[2] in numbers for word in line.text.split())]
        how = "".join(f", with `{line.text}` ({line.file}:{line.line})" for line in stated[:1]) or ", automatically"
        text = f"{subject} imports it by the route target {listed(targets)}{how}"
        yield Hop(node, Event.IMPORTED, text, prefix, origin, tuple(stated[:1]))


def _through_evpn(context: StepContext, node: str, key: RouteKey, origin: str, vni: Vni, depth: int) -> Iterator[Hop]:
    overlay, snapshot, prefix = context.shared(Overlay), context.snapshot, key.prefix
    route, lines = overlay.tables.route(origin, key), []
    if key.type == PREFIX:
        yield from _own_way(context, Instance(origin, vni.vrf), prefix, depth)
        lines = config_of(snapshot, origin, vni.vrf).evpn.find("advertise", f"ipv{version_of(prefix)}", "unicast")[-1:]
    made = (
        f"{owner_of(vni)} on {origin} exports it"
        if key.type == PREFIX
        else f"{origin} has learned the host in {owner_of(vni)}, and exports it"
    )
    text = f"{made} as an EVPN type-{key.type} route" + "".join(f" with {cite(snapshot, origin, x)}" for x in lines)
    for path in [path for path in (route.paths if route else ()) if path.neighbor is None][:1]:
        marks = f"VNI {listed(path.vnis or [vni.number])}, route target {listed(path.route_targets)}"
        text += f": RD {key.rd}, {marks}, VTEP {path.next_hop}"
    yield Hop(origin, Event.EXPORTED, text, prefix, lines=config_lines(snapshot, origin, lines))
    explainer = overlay.explainer(key)
    if paths := explainer.plane.paths(node, prefix):
        stages = trail(explainer.plane, node, prefix, max(paths, key=lambda path: path.best))
        hops = explainer.along(stages, prefix)[1:]
        # The attributes by which one of several EVPN paths wins are not recorded.
        yield from (in_evpn(hop) for hop in hops if hop.event in (Event.SENT, Event.RECEIVED))
