"""Why a VRF lacks a route: it is in another VRF, or is lost on a session of the VRF, in EVPN or in `import vrf`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property

from ...analysis.explain.control_plane import covering, covers, is_imported, length_of, version_of
from ...analysis.explain.engine import Explainer
from ...analysis.explain.evpn import key_of
from ...analysis.explain.model import Event
from ...analysis.explain.origination import why_not_originated
from ...analysis.explain.policy_text import denial
from ...analysis.explain.scopes import Instance, Scopes, Views, VrfScope, internal_name, vrf_names
from ...analysis.frr.config import Statement
from ...analysis.frr.policy import apply_route_map
from ...analysis.frr.routers import bgp_of, config_of, router_of
from ...analysis.intent.addresses import parse_addresses
from ...model.bgp import BgpPath
from ...model.evpn import PREFIX
from ...model.fabric import NodeKind, Port
from ...model.kernel import vrf_of
from ...model.recording import Snapshot
from ..context import Cause, StepContext
from .addresses import unusable_static
from .explained import VrfContext, route_causes
from .lines import Lines, config_lines, either, family_block, lacking
from .missing_routes import explain, first_loss
from .overlay import Overlay
from .segments import Segments
from .sessions import bgpd_off
from .tunnels import Tunnels, vrf_name

_ORIGINS_TRIED = 4
_LINK_ADDRESSES = 4
# One broken leaf among 64, each with 100 tenants, takes about 13,000.
_MOST_QUESTIONS = 20_000


class Tenants:
    """One step, VRF by VRF."""

    def __init__(self, context: StepContext) -> None:
        self._context, self._snapshot = context, context.snapshot
        self._views = Views(context.snapshot), Views(context.baseline)
        self._scoped, self._strays = cache(self._context_of), cache(self._strays_of)
        self._is_default_only, self._questions = cache(self._joins_only_defaults), 0
        self._why_not_exported, self._subnets_in = cache(self._not_exported), cache(self._subnets_of)

    @cached_property
    def has_vrfs(self) -> bool:
        states = self._snapshot.nodes.values()
        return any(
            state.kernel.vrfs or (state.router and (state.router.vrf_bgp or state.router.evpn)) for state in states
        )

    @cached_property
    def scopes(self) -> Scopes:
        return Scopes(self._context.all_sessions)

    def context_in(self, start: Instance) -> StepContext:
        """The step as one VRF sees it, for questions about routes. Traffic must be followed in the whole step."""
        scope = self.scopes.of(start) if self.has_vrfs else VrfScope(start.vrf)
        return self._context if scope == VrfScope("") else self._scoped(scope)

    def _context_of(self, scope: VrfScope) -> StepContext:
        context = self._context
        record = replace(context.record, snapshot=self._views[0].of(scope))
        baseline = record
        if not context.is_baseline:
            baseline = replace(context.recording.baseline, snapshot=self._views[1].of(scope))
        return VrfContext(replace(context.recording, baseline=baseline, scenarios=()), None, record, context, scope)

    def explainer(self, start: Instance) -> Explainer:
        return route_causes(self.context_in(start)).explainer

    def is_plain(self, start: Instance, tenant: str | None = None) -> bool:
        """Whether only default VRFs have to do with a route."""
        if start.vrf or not self.has_vrfs:
            return not start.vrf
        state, tunnels = self._snapshot.nodes.get(start.node), self._context.shared(Tunnels)
        if not state or not state.router:
            return True
        return not (tenant and tenant in self._vrfs and state.kernel.vrfs) and self._is_default_only(start, tunnels)

    def _joins_only_defaults(self, start: Instance, tunnels: Tunnels) -> bool:
        return not any(each.vrf or tunnels.l3vni(*each) for each in self.scopes.joined(start))

    @cached_property
    def _vrfs(self) -> set[str]:
        return set(map(internal_name, vrf_names(self._snapshot)))

    def explain(
        self, start: Instance, prefix: str, shortest: int = 0, tenant: str | None = None, *, always: bool = False
    ) -> Cause | None:
        """Why a VRF has no route to a tenant's prefix that is at least `shortest` bits long."""
        node, tunnels = start.node, self._context.shared(Tunnels)
        if self.is_plain(start, tenant):
            return explain(self._context, node, prefix, shortest, always=always)
        self._questions += 1
        router = router_of(self._snapshot, node)
        if not router or not router.covers_vrfs or (self._questions > _MOST_QUESTIONS and not always):
            return None
        if tenant and (stray := self._stray(tenant, start, prefix)):
            return stray
        # With its L3VNI's SVI in another VRF, a tenant's traffic comes out of the tunnel in that one.
        if tenant and tenant != start.vrf and tunnels.l3vni(node, tenant):
            fault = tunnels.l3vni_fault(node, tenant)
            if fault and fault.code == "wrong-vrf" and tunnels.svi_vrf(node, tenant) == start.vrf:
                return fault
        joined = self.scopes.joined(start)
        gateway = next((each for each in joined if tunnels.l3vni(*each)), None)
        if cause := bgpd_off(self._context, node) or self._unusable_static(start, prefix):
            return cause
        prefixes = [each for each in covering(prefix) if length_of(each) >= max(shortest, 1) or each == prefix]
        if self._is_among(joined, prefixes):
            return self._on_sessions(start, prefix, shortest)
        importer = gateway or next((each for each in joined if each.vrf), start)
        meant = tenant if tenant is not None and tenant in self._vrfs else importer.vrf
        origins = self.origins(importer, prefixes, meant)
        if not origins:
            return self._without_carrier(prefixes, meant)
        causes = (self._between(importer, *each) for each in origins[:_ORIGINS_TRIED])
        return next(filter(None, causes), None)

    def why_not_in_evpn(self, node: str, prefix: str, tenant: str | None) -> Cause | None:
        """Why a router's EVPN table lacks a type-5 route."""
        overlay, tunnels = self._context.shared(Overlay), self._context.shared(Tunnels)
        for origin in (each for each in self.holders([prefix]) if (each.vrf if tenant is None else each.vrf == tenant)):
            if (cause := tunnels.l3vni_fault(*origin)) or not (vni := overlay.tables.l3vni(*origin)):
                return cause
            route = overlay.tables.originated(origin.node, vni, PREFIX, prefix)
            if not route:
                return self._why_not_exported(origin, prefix)
            return overlay.why_not_received(node, origin.node, key_of(route))
        return None

    def _unusable_static(self, start: Instance, prefix: str) -> Cause | None:
        statics = config_of(self._snapshot, start.node).find("ip" if version_of(prefix) == 4 else "ipv6", "route")
        plain = not any("nexthop-vrf" in line.words for line in statics)
        return unusable_static(self.context_in(start), start.node, prefix) if statics and plain else None

    def _is_among(self, joined: list[Instance], prefixes: list[str]) -> bool:
        """Whether the route has only sessions of the VRF left to cross."""
        attached = {each for prefix in prefixes for each in self._attached.get(prefix, ())}
        return any(each in attached or any(self._best(each, prefix) for prefix in prefixes) for each in joined)

    def _best(self, at: Instance, prefix: str) -> BgpPath | None:
        bgp = bgp_of(self._snapshot, *at)
        paths = bgp.paths.get(prefix, ()) if bgp else ()
        return next((path for path in paths if path.best and path.valid and not path.aggregate), None)

    def _on_sessions(self, start: Instance, prefix: str, shortest: int) -> Cause | None:
        scoped = self.context_in(start)
        loss = first_loss(scoped, start.node, prefix, shortest)
        if not loss:
            return None
        cause = route_causes(scoped).cause(loss.hop)
        return cause if loss.hop.event is Event.SESSION_DOWN else self.in_words(start, cause)

    def in_words(self, start: Instance, cause: Cause) -> Cause:
        """The engine does not know which VRF it is looking at."""
        others = dict(self.scopes.of(start).others)
        vrfs = {others.get(node, start.vrf) for node in cause.nodes or (start.node,)} - {""}
        if len(vrfs) != 1 or f"VRF {min(vrfs)}" in cause.cause:
            return cause
        return replace(cause, cause=f"in VRF {min(vrfs)}, {cause.cause}")

    @cached_property
    def _attached(self) -> Mapping[str, dict[Instance, str]]:
        return _subnets(self._snapshot, only_working=True)

    @cached_property
    def _assigned(self) -> Mapping[str, dict[Instance, str]]:
        return _subnets(self._context.baseline, only_working=False)

    def _without_carrier(self, prefixes: list[str], vrf: str) -> Cause | None:
        """The subnet's interface is down, so no router has a route to it."""
        frames = self._context.shared(Segments).frames
        ports = (
            Port(at.node, name)
            for each in prefixes
            for at, name in self._assigned.get(each, {}).items()
            if at.vrf == vrf
        )
        for found in (frames.broadcast(port) for port in ports if port.node in self._snapshot.nodes):
            if cause := found.own_problem:
                return cause
        return None

    @cached_property
    def _in_bgp(self) -> Mapping[str, list[Instance]]:
        """For each prefix, the VRFs whose best path did not come by EVPN or from another VRF."""
        found = defaultdict(list)
        for name, state in self._snapshot.nodes.items():
            for vrf, bgp in state.router.bgp_instances.items() if state.router else ():
                for prefix, paths in bgp.paths.items():
                    if any(path.best and path.valid and not is_imported(path) for path in paths):
                        found[prefix].append(Instance(name, vrf))
        return found

    def holders(self, prefixes: list[str]) -> list[Instance]:
        """The VRFs that have one of these prefixes, other than by importing it."""
        return [
            each for prefix in prefixes for each in (*self._in_bgp.get(prefix, ()), *self._attached.get(prefix, ()))
        ]

    def origins(self, importer: Instance, prefixes: list[str], tenant: str) -> list[tuple[Instance, str]]:
        """Where the route should have come from, the likeliest first, each with the prefix that it has there."""
        found = [(each, prefix) for prefix in prefixes for each in self._in_bgp.get(prefix, ())]
        found += ((each, prefix) for prefix in prefixes for each in self._attached.get(prefix, ()))
        found = [each for each in dict.fromkeys(found) if each[0] != importer]
        if own := [each for each in found if each[0].vrf == tenant]:
            return sorted(own, key=lambda each: each[0].node != importer.node)
        # A router outside the fabric has the route in a VRF of any name, and should have sent it to the tenant's.
        if beyond := [each for each in found if any(far.vrf == tenant for far in self.scopes.joined(each[0]))]:
            return beyond
        if any(each.vrf == tenant for prefix in prefixes for each in self._assigned.get(prefix, ())):
            return []  # The tenant has these addresses itself, so another tenant's are not the same ones.
        # Which of several other tenants was meant, nothing says.
        others = [each for each in found if each[0].vrf] or found
        return (
            sorted(others, key=lambda each: each[0].node != importer.node)
            if len({each.vrf for each, _ in others}) == 1
            else []
        )

    def _between(self, importer: Instance, origin: Instance, prefix: str) -> Cause | None:
        tunnels, overlay = self._context.shared(Tunnels), self._context.shared(Overlay)
        if origin.vrf != importer.vrf:
            border = next((each for each in self.scopes.joined(origin) if each.vrf == importer.vrf), None)
            if border and border != importer:
                return self._on_sessions(border, prefix, 0)
            if importer.node != origin.node and (carrier := self._carrier(origin, prefix)):
                has_it = self._best(carrier, prefix)
                return self._between(importer, carrier, prefix) if has_it else self._not_leaked(carrier, origin, prefix)
            if not self._imports_from(importer, origin):
                return self._not_leaked(importer, origin, prefix)
        if not any(tunnels.l3vni(*each) or self._advertises(each, prefix) for each in (importer, origin)):
            return self._not_connected(importer, origin)
        for each in sorted((importer, origin)):
            if cause := bgpd_off(self._context, each.node) or tunnels.l3vni_fault(*each):
                return cause
        own, theirs = overlay.tables.l3vni(*importer), overlay.tables.l3vni(*origin)
        if not own or not theirs:
            return None
        if not (route := overlay.tables.originated(origin.node, theirs, PREFIX, prefix)):
            return self._why_not_exported(origin, prefix)
        key = key_of(route)
        return overlay.why_not_received(importer.node, origin.node, key) or overlay.why_not_imported(
            importer.node, own, origin.node, theirs, key
        )

    def _carrier(self, origin: Instance, prefix: str) -> Instance | None:
        """For a VRF without an L3VNI: the VRF beside it that imports its routes, and can export them."""
        tunnels, config = self._context.shared(Tunnels), config_of(self._snapshot, origin.node)
        lines = () if tunnels.l3vni(*origin) else config.find("import", "vrf", origin.vrf or "default")
        found = (Instance(origin.node, line.vrf or "") for line in lines if line.ip_version == version_of(prefix))
        return next((each for each in found if tunnels.l3vni(*each)), None)

    def _imports_from(self, importer: Instance, origin: Instance) -> bool:
        tables = self._context.shared(Overlay).tables
        own, theirs = tables.l3vni(*importer), tables.l3vni(*origin)
        return bool(own and theirs and importer.node != origin.node and own.imports(theirs.export_targets))

    def _advertises(self, at: Instance, prefix: str) -> Statement | None:
        lines = config_of(self._snapshot, *at).evpn.find("advertise", f"ipv{version_of(prefix)}", "unicast")
        return lines[-1] if lines else None

    def _not_connected(self, *ends: Instance) -> Cause | None:
        if any(config_of(self._snapshot, *each).neighbors for each in ends):
            return None
        first, second = sorted(ends)
        text = f"nothing carries routes between {vrf_name(first.vrf)} on {first.node} and on {second.node}"
        text += ": neither has an L3VNI, or a BGP session of its own"
        advice = "give the VRF an L3VNI on both; or, for asymmetric IRB, give both an SVI in each subnet"
        return Cause("no-route", text, advice, (first.node, second.node))

    def _not_originated(self, origin: Instance, prefix: str) -> Cause | None:
        """None if the VRF has the route in BGP."""
        node, config = origin.node, config_of(self._snapshot, *origin)
        if self._best(origin, prefix) or origin in self._in_bgp.get(prefix, ()):
            return None
        if not config.bgp.statements or not bgp_of(self._snapshot, *origin):
            text = f"{node} has no BGP instance for {vrf_name(origin.vrf)}, and so originates none of its subnets"
            advice = f"add `router bgp {config.in_vrf('').asn or 'ASN'} vrf {origin.vrf}` with `redistribute connected`"
            lines = lacking(config_lines(self._snapshot, node, config.in_vrf("").bgp.statements[:1]))
            return Cause("not-originated", text, advice, (node,), lines)
        scoped = route_causes(self.context_in(origin))
        hop = why_not_originated(scoped.explainer.plane, node, prefix)
        if hop.known and hop.code == "not-originated" and all(line.missing for line in hop.lines):
            hop = replace(hop, advice=hop.advice and f"{hop.advice}, or `redistribute connected`, in that VRF")
        return self.in_words(origin, scoped.cause(hop))

    def _not_exported(self, origin: Instance, prefix: str) -> Cause | None:
        if cause := self._not_originated(origin, prefix):
            return cause
        node, subject = origin.node, f"{vrf_name(origin.vrf)} on {origin.node}"
        if not (line := self._advertises(origin, prefix)):
            command = f"`advertise ipv{version_of(prefix)} unicast`"
            text = f"{subject} has no {command}, so its routes do not become EVPN routes"
            advice = f"add {command} under `address-family l2vpn evpn` of that VRF"
            return Cause("not-originated", text, advice, (node,), self._context.shared(Tunnels).evpn_block(*origin))
        return self._denied(origin, origin, prefix, line, f"{subject} does not export the route to EVPN")

    def _denied(self, at: Instance, holder: Instance, prefix: str, line: Statement, opening: str) -> Cause | None:
        """By the route-map that a line names, for the path that `holder` has."""
        name, path, causes = line.after("route-map"), self._best(holder, prefix), route_causes(self.context_in(at))
        if not name or not path:
            return None
        plane, route = causes.explainer.plane, self.explainer(holder).plane.held(holder.node, prefix, path).route
        result = apply_route_map(plane.config(at.node), name, route, line)
        return (
            causes.cause(denial(plane, at.node, Event.DENIED, opening, result)) if result.permitted is False else None
        )

    def _not_leaked(self, importer: Instance, origin: Instance, prefix: str) -> Cause | None:
        node, source, version = importer.node, Instance(importer.node, origin.vrf), version_of(prefix)
        subject, config = f"{vrf_name(importer.vrf)} on {node}", config_of(self._snapshot, *importer)
        imports = [line for line in config.bgp.find("import", "vrf") if line.ip_version == version]
        if not any(line.words[2:] == (origin.vrf or "default",) for line in imports):
            return self._not_imported(importer, origin, prefix)
        if source == origin and (cause := self._not_originated(origin, prefix)):
            return cause
        if not self._best(source, prefix):
            return self._between(source, origin, prefix) if source != origin else None
        opening = f"{subject} does not import the route from {vrf_name(origin.vrf)}"
        return next(filter(None, (self._denied(importer, source, prefix, line, opening) for line in imports)), None)

    def _not_imported(self, importer: Instance, origin: Instance, prefix: str) -> Cause:
        node, other, overlay = importer.node, vrf_name(origin.vrf), self._context.shared(Overlay)
        text = f"the route is in {other}, and {vrf_name(importer.vrf)} on {node} does not import from that VRF"
        own, theirs = overlay.tables.l3vni(*importer), overlay.tables.l3vni(*origin)
        is_local = not origin.vrf or origin.vrf in self._snapshot.nodes[node].kernel.vrfs
        lines: Lines = ()
        if own and theirs and theirs.export_targets and not is_local:
            advice = f"add `route-target import {theirs.export_targets[0]}` to that VRF on {node}"
            lines = lacking(overlay.target_lines(node, own, "import"))
        else:
            advice = f"add `import vrf {origin.vrf or 'default'}` to that VRF on {node}"
            lines = lacking(family_block(self.context_in(importer).snapshot, node, version_of(prefix)))
        for port, vrf in self._maybe_misplaced(importer, origin, prefix):
            advice += f"; or put {port} in {vrf_name(vrf)}, which has no subnet on {port.node}"
            lines = either(lines, self._context.shared(Segments).frames.lines(port, "master"))
        return Cause("not-imported", text, advice, tuple(dict.fromkeys(line.node for line in lines)) or (node,), lines)

    def _maybe_misplaced(self, importer: Instance, origin: Instance, prefix: str) -> Iterator[tuple[Port, str]]:
        """An interface at one end whose node also has the other end's VRF, with nothing in it."""
        for at, vrf in ((origin, importer.vrf), (importer, origin.vrf)):
            if vrf in self._snapshot.nodes[at.node].kernel.vrfs and not self._subnets_in(Instance(at.node, vrf)):
                own = {name for subnet, name in self._subnets_in(at) if at is importer or subnet == prefix}
                yield from ((Port(at.node, name), vrf) for name in own if len(own) == 1)

    def _subnets_of(self, at: Instance) -> list[tuple[str, str]]:
        """Those that have room for hosts, each with its interface."""
        interfaces = self._snapshot.nodes[at.node].kernel.interfaces
        inside = (each for each in interfaces.values() if vrf_of(interfaces, each.name) == at.vrf)
        held = ((own.network, each.name) for each in inside for own in parse_addresses(each.addresses))
        return [(str(subnet), name) for subnet, name in held if subnet.num_addresses > _LINK_ADDRESSES]

    def _stray(self, tenant: str, start: Instance, prefix: str) -> Cause | None:
        """The gateway of the sender or of the destination is not in the VRF of the host's tenant."""
        strays = self._strays(tenant)
        senders = (cause for at, _, cause in strays if at == start)
        receivers = (cause for _, subnet, cause in strays if covers(subnet, prefix))
        return next(senders, None) or next(receivers, None)

    def _strays_of(self, tenant: str) -> list[tuple[Instance, str, Cause]]:
        routers = (state.kernel.vrfs for state in self._snapshot.nodes.values() if state.router)
        return list(self._find_strays(tenant)) if any(tenant in each for each in routers) else []

    def _find_strays(self, tenant: str) -> Iterator[tuple[Instance, str, Cause]]:
        segments, nodes = self._context.shared(Segments), self._context.intent.fabric.nodes
        hosts = [each for each in self._context.endpoints if each.tenant == tenant]
        for host in (each for each in hosts if nodes[each.node].kind is NodeKind.HOST):
            for gateway, subnet in segments.gateways(host):
                vrf = vrf_of(self._snapshot.nodes[gateway.node].kernel.interfaces, gateway.interface)
                if vrf != tenant:
                    text = f"{gateway}, the gateway of {subnet}, is in {vrf_name(vrf)} and not in VRF {tenant}"
                    advice = f"write `ip link set {gateway.interface} master {tenant}` on {gateway.node}"
                    cause = Cause("wrong-vrf", text, advice, (gateway.node,), segments.frames.lines(gateway, "master"))
                    yield Instance(gateway.node, vrf), subnet, cause


def _subnets(snapshot: Snapshot, only_working: bool) -> Mapping[str, dict[Instance, str]]:
    """For each subnet, the routers' VRFs that have an interface in it, and the interface."""
    found: dict[str, dict[Instance, str]] = defaultdict(dict)
    for name, state in snapshot.nodes.items():
        interfaces = state.kernel.interfaces if state.router else {}
        for each in interfaces.values():
            for own in parse_addresses(each.addresses) if each.carrier or not only_working else ():
                found[str(own.network)].setdefault(Instance(name, vrf_of(interfaces, each.name)), each.name)
    return found
