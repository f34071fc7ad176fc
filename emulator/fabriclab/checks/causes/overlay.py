"""Why an EVPN route does not get from the VNI that exports it to the one that should import it."""

from collections import defaultdict
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from ipaddress import ip_address

from ...analysis.explain.control_plane import details_of, length_of
from ...analysis.explain.engine import Explainer
from ...analysis.explain.evpn import EvpnPlanes, EvpnTables, RouteKey, key_of
from ...analysis.explain.fib import longest_route, unresolved
from ...analysis.explain.model import Event, Hop
from ...analysis.explain.trail import setters, trail
from ...analysis.frr.routers import bgp_of, config_of
from ...analysis.frr.sessions import Session
from ...common.text import listed
from ...model.bgp import BgpPath
from ...model.evpn import MULTICAST, EvpnPath, Vni
from ...model.layer2 import FLOOD_MAC
from ..context import Cause, StepContext
from .explained import route_causes, why_broken
from .frames import Frames
from .lines import Lines, config_lines, either
from .missing_routes import explain
from .sessions import bgpd_off, family_not_activated, missing_policy
from .tunnels import TunnelEnd, Tunnels, vrf_name

_PLANES_KEPT = 64
# Counted in routers visited. A large lab may lose a route for each tenant and each pair of leaves.
_ALL_WORK = 100_000


def host_route(address: str) -> str:
    return f"{address}/{128 if ':' in address else 32}"


def unmapped(address: str) -> str:
    """An IPv6 route names an IPv4 VTEP by its mapped address."""
    return str(getattr(parsed := ip_address(address), "ipv4_mapped", None) or parsed)


def in_evpn(hop: Hop) -> Hop:
    return replace(hop, text=hop.text.replace("the route", "the EVPN route", 1))


def owner_of(vni: Vni) -> str:
    return vrf_name(vni.vrf) if vni.layer == 3 else f"VNI {vni.number}"


class Overlay:
    def __init__(self, context: StepContext) -> None:
        self._context, self._snapshot, self._tunnels = context, context.snapshot, context.shared(Tunnels)
        self.tables = EvpnTables(context.snapshot)
        self.explainer = lru_cache(_PLANES_KEPT)(self._explainer)
        self._broken, self._odd_targets = cache(self._why_broken), cache(self._odd_targets_of)
        self._oddness, self.in_underlay = cache(self._oddness_of), cache(self._in_underlay)
        self._of_sessions: dict[Hop, Cause] = {}
        self._cut: dict[tuple[str, str], Cause] = {}
        self._work = 0
        self.vteps: dict[Cause, dict[str, None]] = defaultdict(dict)
        """For a cause in the underlay, the tunnel addresses that it keeps out of reach."""

    @cached_property
    def _planes(self) -> EvpnPlanes:
        context, release = self._context, self._context.recording.environment.frr_releases()
        return EvpnPlanes(context.intent.fabric, context.snapshot, context.sessions, release, self.tables)

    def _explainer(self, key: RouteKey) -> Explainer:
        self._work += len(self._snapshot.nodes)
        return Explainer(self._planes.plane(key), None, lambda end, _: self._broken(end.node, end.neighbor.name))

    def _why_broken(self, node: str, neighbor: str) -> Hop | None:
        session = self._planes.sessions[node][neighbor]
        if not (cause := self._carries_no_evpn(session)):
            return None
        hop = Hop(node, Event.SESSION_DOWN, cause.cause, peer=session.peer, lines=cause.locations, advice=cause.advice)
        hop = replace(hop, code=cause.code, blamed=cause.nodes)
        self._of_sessions[hop] = cause
        return hop

    def _carries_no_evpn(self, session: Session) -> Cause | None:
        neighbor = session.neighbor
        if not neighbor.established:
            return why_broken(self._context, session, 4)
        for node, end, way in ((session.peer, session.mirror, "out"), (session.node, neighbor, "in")):
            if node and end and end.evpn_negotiated and way in end.lacks_policy and not self._has_policy(node, way):
                return missing_policy(self._context, node, min(end.negotiated, default=None))
        if session.peer and session.mirror and not neighbor.evpn_negotiated:
            return family_not_activated(self._context, session.peer if neighbor.evpn_activated else session.node, None)
        return None

    def _has_policy(self, node: str, way: str) -> bool:
        """bgpd says that a neighbour lacks one if any of its families does."""
        return any(line.words[-1] == way for line in config_of(self._snapshot, node).evpn.find("neighbor"))

    def why_not_received(self, node: str, origin: str, key: RouteKey) -> Cause | None:
        """Why a router has no usable path for an EVPN route. None if it has one, or if the cause is not known."""
        route = self.tables.route(node, key)
        if paths := route.paths if route else ():
            if any(path.valid for path in paths):
                return self.rewritten(node, origin, key)
            return self.rewritten(node, origin, key) or self._why_invalid(node, origin, paths[0])
        if (node, origin) in self._cut or self._work > _ALL_WORK:
            return self._cut.get((node, origin))
        self._work += len(self._snapshot.nodes)
        losses = self.explainer(key).losses.find(node, key.prefix, shortest=length_of(key.prefix))
        if not losses:
            return self._no_session(node, origin)
        stop = losses[0].hop
        if stop in self._of_sessions:
            return self._cut.setdefault((node, origin), self._of_sessions[stop])
        if stop.event is Event.UNUSABLE and stop.node != node:
            return self.why_not_received(stop.node, origin, key)
        return route_causes(self._context).cause(in_evpn(stop))

    def _why_invalid(self, node: str, origin: str, path: EvpnPath) -> Cause | None:
        if not (vtep := path.next_hop and unmapped(path.next_hop)):
            return None
        route = longest_route(self._snapshot.nodes[node].kernel, vtep)
        if not route or not route[1].hops:
            return self.in_underlay(node, vtep)
        start = f"{node} holds the EVPN routes of {origin} as invalid"
        if hop := unresolved(self._snapshot, node, vtep, path.neighbor or ""):
            return Cause("next-hop-unreachable", f"{start}: {hop.text}", hop.advice, (node,), hop.lines)
        text = f"{start}: next-hop tracking refuses {vtep}, although the kernel has a route to it"
        return Cause("next-hop-unreachable", text, f"look at `show bgp nexthop` on {node}", (node,))

    def _no_session(self, node: str, origin: str) -> Cause | None:
        def activates(name: str) -> bool:
            return any(each.neighbor.evpn_activated for each in self._planes.sessions[name].values())

        lacking = [name for name in sorted((node, origin)) if not activates(name)]
        return family_not_activated(self._context, lacking[0], None) if lacking else None

    def _in_underlay(self, node: str, vtep: str) -> Cause | None:
        """Why a router has no route to a tunnel address."""
        vtep = unmapped(vtep)
        cause = explain(self._context, node, host_route(vtep), always=True)
        if not cause and not route_causes(self._context).explainer.plane.longest_match(node, host_route(vtep)):
            text = f"{node} has no route to {vtep}, the next hop of its EVPN routes"
            cause = Cause("next-hop-unreachable", text, f"look further with `fabriclab why RUN {node} {vtep}`", (node,))
        if cause:
            self.vteps[cause][vtep] = None
        return cause

    def told(self, cause: Cause) -> str:
        """A cause's text, with the tunnels that it breaks. The cause lacks them, since other traffic shares it."""
        if not (vteps := sorted(self.vteps.get(cause, ()))):
            return cause.cause
        holders = self._tunnels.holders
        named = (f"{each} ({listed(holders[each])})" if each in holders else each for each in vteps)
        return f"{cause.cause}; that breaks the VXLAN {'tunnels' if vteps[1:] else 'tunnel'} to {listed(named)}"

    def source_of(self, node: str, prefix: str, path: BgpPath) -> tuple[RouteKey, str, Vni] | None:
        """The EVPN route that a VRF imported a path from, with the node and the VNI that made it."""
        rd = details_of(path).from_rd
        for route in (each for each in self.tables.by_prefix(node).get(prefix, ()) if each.rd == rd):
            for origin, vni in self.tables.makers.get(route.rd, ()):
                if self.tables.originated(origin, vni, route.type, prefix):
                    return key_of(route), origin, vni
        return None

    def rewritten_for(self, node: str, vrf: str, prefix: str) -> Cause | None:
        bgp = bgp_of(self._snapshot, node, vrf)
        sources = (self.source_of(node, prefix, path) for path in (bgp.paths.get(prefix, ()) if bgp else ()))
        return next(filter(None, (self.rewritten(node, each[1], each[0]) for each in sources if each)), None)

    def rewritten(self, node: str, origin: str, key: RouteKey) -> Cause | None:
        """A router on the way gave the route another next hop, and so draws the tunnel to itself."""
        ends = [self.tables.route(name, key) for name in (origin, node)]
        if not ends[0] or not ends[1] or {each.next_hop for each in ends[1].paths} <= {ends[0].paths[0].next_hop}:
            return None
        plane, vtep = self.explainer(key).plane, ends[0].paths[0].next_hop
        stages = trail(plane, node, key.prefix, next(p for p in plane.paths(node, key.prefix) if p.next_hop != vtep))
        index = next(number for number, each in enumerate(stages) if each.path and each.path.next_hop != vtep)
        stage = stages[index]
        session = plane.source_of(stage.node, stage.path) if index and stage.path else None
        if not session or not (far := plane.far_end(session)):
            return None
        version = 6 if ":" in key.prefix else 4
        found = [
            (each.node, each.line) for each in setters(stages[index - 1 : index + 1]) if each.attribute == "next_hop"
        ]
        found += ((far.node, line) for line in filter(None, [plane.setting(far, version, "next-hop-self")]))
        found += ((far.node, line) for line in plane.turned_off(far, "attribute-unchanged", version))
        if not found:
            return None
        name, line = found[0]
        text = f"{name} changes the next hop of EVPN routes with {plane.cite(name, line)}, so their tunnels do not end"
        text += " at the routers that originate them"
        return Cause("vtep-mismatch", text, "remove that line", (name,), plane.lines(name, line))

    def why_not_imported(self, node: str, own: Vni, origin: str, theirs: Vni, key: RouteKey) -> Cause | None:
        """None if the route targets fit."""
        route = self.tables.route(node, key)
        carried = next((path.route_targets for path in (route.paths if route else ()) if path.best), None)
        if carried is None or own.imports(carried):
            return None
        if own.imports(theirs.export_targets):
            return self._targets_changed(node, key)
        if own.number != theirs.number and own.vrf == theirs.vrf and self._has_automatic((node, own), (origin, theirs)):
            return self._tunnels.l3vnis_differ(own.vrf, node, origin)
        if own.layer == 3 and own.vrf != theirs.vrf:
            return None
        ends = sorted([(node, own), (origin, theirs)], key=lambda end: end[0])
        ranks = [self._oddness(*end) for end in ends]
        if ranks[0] != ranks[1]:
            return self._odd_targets(*ends[ranks.index(max(ranks))])
        text = ", but ".join(f"{owner_of(vni)} on {name} {self._targets(vni)}" for name, vni in ends)
        sides = (self.target_lines(*end, "import", "export") for end in ends)
        advice = "make each import the route target that the other exports"
        return Cause("route-target-mismatch", text, advice, (ends[0][0], ends[1][0]), either(*sides))

    def _targets_changed(self, node: str, key: RouteKey) -> Cause | None:
        plane = self.explainer(key).plane
        best = plane.best(node, key.prefix)
        stages = trail(plane, node, key.prefix, best) if best else []
        for each in [each for each in setters(stages) if each.attribute == "extended_communities"][-1:]:
            text = f"{each.node} takes the route targets off EVPN routes with {plane.cite(each.node, each.line)}"
            lines = plane.lines(each.node, each.line)
            return Cause("route-target-mismatch", text, "remove that line", (each.node,), lines)
        return None

    def _has_automatic(self, *ends: tuple[str, Vni]) -> bool:
        return any(
            line.missing for end in ends for way in ("import", "export") for line in self.target_lines(*end, way)
        )

    def _alike(self, node: str, vni: Vni) -> list[tuple[str, Vni]]:
        """The same VRF, or the same L2VNI, on the other routers."""
        return [(name, each) for name, each in self._by_owner[owner_of(vni)] if name != node]

    @cached_property
    def _by_owner(self) -> dict[str, list[tuple[str, Vni]]]:
        found = defaultdict(list)
        for name in self._snapshot.nodes:
            for each in (each for each in self.tables.vnis(name) if each.in_bgp):
                found[owner_of(each)].append((name, each))
        return found

    def _oddness_of(self, node: str, vni: Vni) -> tuple[int, bool]:
        """With how many routers it fails to exchange routes, and whether it would refuse its own."""
        others = [each for _, each in self._alike(node, vni)]
        failures = sum(not (vni.imports(each.export_targets) and each.imports(vni.export_targets)) for each in others)
        return failures, not vni.imports(vni.export_targets)

    def _odd_targets_of(self, node: str, vni: Vni) -> Cause:
        others, said, ways, wanted = self._alike(node, vni), [], [], []
        if refused := [(name, each) for name, each in others if not vni.imports(each.export_targets)]:
            targets = [target for _, each in refused for target in each.export_targets]
            names = listed(name for name, _ in refused)
            said.append(
                f"imports only {self._shown(vni.import_targets)}, and {names} {_s('export', refused)} {listed(targets)}"
            )
            ways.append("import")
            wanted.append(f"`route-target import {targets[0]}`")
        if refusing := [(name, each) for name, each in others if not each.imports(vni.export_targets)]:
            targets = [target for _, each in refusing for target in each.import_targets]
            names = listed(name for name, _ in refusing)
            theirs = f"{names} {_s('import', refusing)} only {self._shown(targets)}"
            said.append(f"exports {listed(vni.export_targets)}, and {theirs}")
            ways.append("export")
            wanted.append(f"`route-target export {targets[0].replace('*', 'ASN')}`")
        text, advice = f"{owner_of(vni)} on {node} {'; it '.join(said)}", f"write {listed(wanted)} on {node}"
        return Cause("route-target-mismatch", text, advice, (node,), self.target_lines(node, vni, *ways))

    def _targets(self, vni: Vni) -> str:
        return f"imports {self._shown(vni.import_targets)} and exports {listed(vni.export_targets)}"

    @staticmethod
    def _shown(targets: tuple[str, ...] | list[str]) -> str:
        return listed(f"{each} (of any ASN)" if each.startswith("*") else each for each in targets) or "no route target"

    def target_lines(self, node: str, vni: Vni, *ways: str) -> Lines:
        """The lines that set the targets. For an automatic one, the block that has none."""
        vrf, number = (vni.vrf, None) if vni.layer == 3 else ("", vni.number)
        config = config_of(self._snapshot, node, vrf)
        lines = config_lines(self._snapshot, node, (each for way in ways for each in config.route_targets(way, number)))
        return tuple(dict.fromkeys(lines)) or self._tunnels.evpn_block(node, vrf)

    def why_not_joined(self, first: TunnelEnd, second: TunnelEnd) -> Cause | None:
        """Why two ends of one L2VNI do not flood to each other."""
        return (
            self._tunnels.ends_disagree(first, second)
            or self._why_not_flooded(first, second)
            or self._why_not_flooded(second, first)
        )

    def _why_not_flooded(self, near: TunnelEnd, far: TunnelEnd) -> Cause | None:
        tunnels, node, origin = self._tunnels, near.port.node, far.port.node
        vtep, entries = tunnels.device(far).local, self._snapshot.nodes[node].kernel.vxlan_fdb
        floods = (each for each in entries if (each.interface, each.mac) == (near.port.interface, FLOOD_MAC))
        targets = [each.address for entry in floods if entry.vni in (0, near.vni) for each in entry.vteps]
        if any(each == vtep or (not vtep and origin in tunnels.holders.get(each, ())) for each in targets):
            return None
        if not any(config_of(self._snapshot, name).evpn.statements for name in (node, origin)):
            return tunnels.no_flood_entry(near, vtep or origin)
        for name in sorted((node, origin)):
            if cause := bgpd_off(self._context, name) or (bgp_of(self._snapshot, name) and tunnels.evpn_off(name)):
                return cause
        if not vtep:
            text, advice = (
                f"{far.port} has no `local` address for EVPN to advertise",
                "add `local` with a loopback address",
            )
            return Cause(
                "vtep-mismatch", text, advice, (origin,), self._context.shared(Frames).lines(far.port, "vxlan")
            )
        for name in (origin, node):
            if off := config_of(self._snapshot, name).evpn.find("flooding", "disable"):
                text, lines = (
                    f"{name} floods no broadcasts through its tunnels",
                    config_lines(self._snapshot, name, off),
                )
                return Cause("not-originated", text, "remove `flooding disable`", (name,), lines)
        own, theirs = tunnels.vni_state(node, near.vni), tunnels.vni_state(origin, far.vni)
        route = theirs and self.tables.originated(origin, theirs, MULTICAST, host_route(vtep))
        if not own or not theirs or not route:
            return None
        key = key_of(route)
        return self.why_not_received(node, origin, key) or self.why_not_imported(node, own, origin, theirs, key)


def _s(verb: str, subjects: list[tuple[str, Vni]]) -> str:
    return verb if subjects[1:] else f"{verb}s"
