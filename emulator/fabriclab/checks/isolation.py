"""`isolation`: endpoints and tenants that are declared isolated do not reach each other, with any service."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain

from ..analysis.endpoints import default_intent
from ..analysis.forwarding.fib import FibEntry
from ..analysis.forwarding.firewall import service_name
from ..analysis.forwarding.flow import DELIVERED, Disposition, Reason
from ..analysis.forwarding.header import Header
from ..analysis.forwarding.leaks import Leak, SharedSegment, TenantTraffic
from ..analysis.forwarding.plan import TrafficSource
from ..analysis.forwarding.reachability import Undelivered
from ..analysis.frr.routers import evpn_of
from ..analysis.intent.isolation import Separation
from ..common.text import counted, listed, suggestion
from ..model.evpn import Vni
from ..model.fabric import Port
from ..model.intent import tenant_label
from ..model.kernel import vrf_of
from ..model.result import Finding, Severity, TenantLeak
from . import registry
from .affected_traffic import AffectedTraffic, group_traffic
from .causes.leaks import Opening, opening_between, opening_for
from .causes.overlay import Overlay
from .context import Cause, StepContext, Verdict, explaining
from .rules.accidental import AccidentalLosses

_UNEXPLAINED = Opening(
    "routes",
    Cause(
        "not-isolated",
        "they are declared isolated, but routes lead from one to the other",
        "filter each side's prefixes from the other, aggregates and default routes too",
    ),
)


def tenant_traffic(context: StepContext) -> TenantTraffic:
    tenancy = default_intent(context.intent, context.baseline).tenancy
    return TenantTraffic(context.snapshot, context.forwarding, context.reachability, tenancy)


def tenant_leaks(context: StepContext) -> Iterator[TenantLeak]:
    """The traffic between tenants, declared isolated or not."""
    if len(context.forwarding.plan.tenants) < 2:
        return
    traffic, seen = context.shared(tenant_traffic), set()
    for leak in traffic.leaks:
        delivered = (
            (each, source) for each in leak.traffic for source, ends in each.by_source.items() if DELIVERED in ends
        )
        if example := next(delivered, None):
            opening = _opening(context, example[1], example[0].classes[0], leak.source)
            seen.add((leak.source, leak.destination))
            yield _listed(leak, opening, example[1].name, example[0].owners[0].name)
    for each in traffic.shared_segments:
        if (each.source, each.destination) not in seen:
            seen.add((each.source, each.destination))
            yield _listed(each, _segment_opening(context, each), each.sender.node, each.receiver.node)


def _listed(leak: Leak | SharedSegment, opening: Opening, sender: str, receiver: str) -> TenantLeak:
    names = tenant_label(leak.source), tenant_label(leak.destination)
    return TenantLeak(*names, opening.kind, opening.cause.cause, sender, receiver)


@registry.check("isolation", codes=["not-isolated", "imports-isolated", "expectation-not-judged", "unmodelled"])
def check(context: StepContext) -> Verdict:
    if not context.intent.isolated and not context.intent.isolated_tenants:
        return Verdict(0, "no endpoints are declared isolated")
    isolation = _Isolation(context)
    findings = (*isolation.leaks(), *isolation.shared_segments(), *isolation.not_judged())
    if not any(each.severity is Severity.FAILURE for each in findings):
        findings += tuple(isolation.imported_targets())
    pairs = isolation.pairs
    # Tenants with no family in common could still have shared a segment.
    checked = pairs or len(isolation.apart.tenants)
    return Verdict(checked, f"every path of {counted(pairs, 'isolated pair')} of source and prefix", findings)


class _Isolation:
    def __init__(self, context: StepContext) -> None:
        self._context, self._plan, self._traffic = context, context.forwarding.plan, context.shared(tenant_traffic)
        self.apart = Separation(context.intent, context.endpoints)

    @property
    def pairs(self) -> int:
        sizes: dict[tuple[str, int], int] = defaultdict(int)
        for family, claims in self._plan.destinations.items():
            for claim, classes in claims.items():
                sizes[claim.tenant, family] += len(classes)
        between = (
            len(self._plan.sources_in(tenant, family)) * sizes[other, family]
            for tenant, others in self.apart.tenants.items()
            for other in others
            for family in (4, 6)
        )
        return sum(between) + sum(len(each.by_source) for each in self._between_endpoints)

    def leaks(self) -> Iterator[Finding]:
        context, tenant_of = self._context, {each.name: each.tenant for each in self._context.endpoints}
        forbidden = (
            [leak for leak in self._traffic.leaks if self.apart.holds(leak.source, leak.destination)]
            if self.apart.tenants
            else []
        )
        causes: dict[tuple[str, str | None, str], Cause] = {}

        def key_of(each: Undelivered, source: TrafficSource, end: Disposition) -> Cause | Reason | None:
            if end.reason is not Reason.DELIVERED:
                return None if end.lost else end.reason
            tenant, other = tenant_of[source.name], source.header.tenant
            opening = _UNEXPLAINED if tenant == other else _opening(context, source, each.classes[0], tenant)
            return causes.setdefault((tenant, other, opening.kind), opening.cause)

        found = chain(self._between_endpoints, *(leak.traffic for leak in forbidden))
        cut_short = {(leak.source, leak.destination) for leak in forbidden if not leak.complete}
        for key, affected in group_traffic(context, found, key_of).items():
            source = affected.example[0]
            tenants = tenant_of[source.name], source.header.tenant or ""
            yield (
                _leak(key, affected, tenants, tenants in cut_short) if isinstance(key, Cause) else _unmodelled(affected)
            )

    def shared_segments(self) -> Iterator[Finding]:
        if len(self._plan.tenants) < 2:
            return
        groups: dict[tuple[frozenset[str], str], tuple[Cause, list[SharedSegment]]] = {}
        filtered = []
        for each in self._traffic.shared_segments:
            if self.apart.holds(each.source, each.destination) or self.apart.holds_between(
                (each.sender.node, each.source), (each.receiver.node, each.destination)
            ):
                if self._is_filtered(each):
                    filtered.append(each)
                    continue
                opening = _segment_opening(self._context, each)
                key = frozenset((each.source, each.destination)), opening.kind
                groups.setdefault(key, (opening.cause, []))[1].append(each)
        for cause, own in groups.values():
            first = own[0]
            alike = [each for each in own if each.source == first.source]
            senders = listed(each.sender for each in alike)
            receivers = listed(Port(*each.receiver[:2]) for each in alike)
            message = (
                f"{senders} in tenant {tenant_label(first.source)} can send frames to {receivers} "
                f"in tenant {tenant_label(first.destination)}"
            )
            nodes = tuple(sorted({node for each in own for node in (each.sender.node, each.receiver.node)}))
            yield Finding(
                cause.code, Severity.FAILURE, nodes, message, (), cause.cause, cause.advice, locations=cause.locations
            )
        unknown = {
            sender: end.detail for own, sender, end in self._traffic.unknown_segments if self.apart.tenants.keys() & own
        }
        unknown |= {each.sender: "only a bridge's filter keeps them from another tenant" for each in filtered}
        if unknown:
            message = f"the frames from {listed(unknown)} must not leave their tenant, and cannot be followed"
            nodes = tuple(dict.fromkeys(port.node for port in unknown))
            yield Finding("unmodelled", Severity.ERROR, nodes, message, cause=listed(unknown.values()))

    def imported_targets(self) -> Iterator[Finding]:
        """Linux keeps such routes from working on a device for one VNI. A switch may send to the route's own VNI."""
        snapshot = self._context.snapshot
        tables = ((node, evpn_of(snapshot, node)) for node in (snapshot.nodes if self.apart.tenants else ()))
        vnis = [(node, vni) for node, evpn in tables if evpn for vni in evpn.vnis.values() if vni.layer == 3]
        # An automatic target, or one with `*`, matches by its number alone.
        exported: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for _, vni in vnis:
            for target in vni.export_targets:
                exported[target.rpartition(":")[2]][vni.vrf].add(target)
        found: dict[tuple[str, str], dict[str, tuple[Vni, str]]] = defaultdict(dict)
        for node, vni in vnis:
            alike = (exported.get(each.rpartition(":")[2], {}) for each in vni.import_targets)
            for other, targets in (item for each in alike for item in each.items()):
                forbidden = targets if self.apart.holds(vni.vrf, other) else ()
                if taken := [each for each in forbidden if vni.imports([each])]:
                    found[vni.vrf, other][node] = vni, min(taken)
        for (vrf, other), importers in found.items():
            node, (vni, target) = next(iter(importers.items()))
            lines = self._context.shared(Overlay).target_lines(node, vni, "import")
            yield Finding(
                "imports-isolated",
                Severity.WARNING,
                tuple(importers),
                f"tenant {tenant_label(vrf)} on {listed(importers)} imports the route target {target} "
                f"of tenant {tenant_label(other)}, from which it is isolated",
                cause="no packets get through here, but they would on a switch that sends to a route's own VNI",
                advice="import only the tenant's own route targets",
                locations=tuple(line for line in lines if f":{target.rpartition(':')[2]}" in line.text) or lines,
            )

    def not_judged(self) -> Iterator[Finding]:
        return chain(self._unknown_names(), self._without_traffic(), self._by_accident())

    def _is_filtered(self, shared: SharedSegment) -> bool:
        """The rules of a bridge are modelled for IP packets, and not for every frame."""
        firewalls, passage = self._context.forwarding.firewalls, shared.receiver.passage
        return any(
            each.node in firewalls and firewalls[each.node].filters_frames
            for each in (passage.bridges if passage else ())
        )

    @cached_property
    def _between_endpoints(self) -> list[Undelivered]:
        """All traffic between the endpoints that are isolated by name."""
        found = []
        for family, claims in self._plan.destinations.items() if self.apart.endpoints else ():
            by_name = defaultdict(list)
            for source in self._plan.sources[family]:
                by_name[source.name].append(source)
            for claim, classes in claims.items():
                names = self.apart.from_all(owner.name for owner in claim.owners)
                sources = [source for name in names for source in by_name.get(name, ())]
                for number in classes if sources else ():
                    own = [source for source in sources if not self._traffic.is_own(source, number, claim)]
                    found += [self._traffic.followed(own, number, claim.tenant)] if own else []
        return found

    def _unknown_names(self) -> Iterator[Finding]:
        """Only the running lab shows which nodes are endpoints, and which tenants have any."""
        context = self._context
        nodes = tuple(name for name in self.apart.unknown if name in context.intent.fabric.nodes)
        if nodes:
            yield Finding(
                "expectation-not-judged",
                Severity.ERROR,
                nodes,
                f"the isolation of {listed(nodes)} could not be judged",
                cause="only endpoints can be isolated: a host that has an address, "
                "or a router that originates a prefix",
                advice="declare `endpoints`, or expect `unreachable`",
            )
        names = [*map(tenant_label, self._plan.tenants), *(each.name for each in context.endpoints)]
        for name in (tenant_label(name) for name in self.apart.unknown if name not in nodes):
            message = f"the isolation of {name} could not be judged"
            cause = f"no endpoint is called {name!r}, and none is in such a tenant; {suggestion(name, names)}"
            yield Finding("expectation-not-judged", Severity.ERROR, (), message, cause=cause)
        if self.apart.too_few:
            cause = f"the lab has no other tenant than {listed(map(tenant_label, self._plan.tenants)) or 'the default'}"
            yield Finding("expectation-not-judged", Severity.ERROR, (), "no tenants could be isolated", cause=cause)

    def _without_traffic(self) -> Iterator[Finding]:
        """Isolated pairs that cannot be judged, because no traffic can be sent between them in either direction."""
        judged = {
            frozenset((source.name, owner.name))
            for each in self._between_endpoints
            for source in each.by_source
            for owner in each.owners
        }
        intent = self._context.intent
        node_of = {each.name: each.node for each in self._context.endpoints if each.node not in intent.stand_ins}
        pairs = [pair for pair in intent.isolated if node_of.keys() >= set(pair) and frozenset(pair) not in judged]
        if pairs:
            yield Finding(
                "expectation-not-judged",
                Severity.ERROR,
                tuple(dict.fromkeys(node_of[name] for pair in pairs for name in pair)),
                f"the isolation of {listed(f'{first} from {second}' for first, second in pairs)} could not be judged",
                cause="neither has a prefix of its own in a family that the other has",
                advice="give them prefixes in one family, or remove the pair",
            )

    def _by_accident(self) -> Iterator[Finding]:
        """Isolated traffic that is lost to a gap in the lab, and not stopped by policy; or that cannot be followed."""
        context, tree = self._context, self._plan.tree
        accidental, tenant_of = AccidentalLosses(context), {each.name: each.tenant for each in context.endpoints}

        @cache
        def explain(end: Disposition, number: int) -> str | None:
            return accidental.explain(end, str(tree.address_in(number)))

        def key_of(each: Undelivered, source: TrafficSource, end: Disposition) -> Reason | None:
            tenant = tenant_of[source.name]
            if end.reason is Reason.UNKNOWN:
                return end.reason if each not in exact else None
            if not explain(end, *each.classes):
                return None
            at_home = tenant != source.header.tenant and self._stays_at_home(source, tenant, each.classes[0], end)
            return None if at_home else end.reason

        exact = set(self._between_endpoints)
        samples = (self._traffic.obstructed(tenant, others) for tenant, others in self.apart.tenants.items())
        for reason, affected in group_traffic(context, chain(self._between_endpoints, *samples), key_of).items():
            if reason is Reason.UNKNOWN:
                yield _unmodelled(affected)
                continue
            _, number, disposition = affected.example
            advice = "bring up or add what is missing, so that routing policy alone has to keep them apart"
            cause = Cause("expectation-not-judged", explain(disposition, number) or "", advice)
            message = f"the isolation of {affected.senders} from {affected.receivers} could not be judged"
            yield affected.finding(cause, Severity.ERROR, message)

    def _stays_at_home(self, source: TrafficSource, tenant: str, number: int, end: Disposition) -> bool:
        """Whether the address is in a subnet of the source's own tenant, where the other tenant's host is not heard."""
        if end.reason in (Reason.LINK_DOWN, Reason.LEFT_LAB) or end.node not in self._context.forwarding.fibs:
            return False
        forwarding = self._context.forwarding
        flow = forwarding.flow(number, source.header)
        hops = (hop for part in flow.components(forwarding.origin(source.node, source.vrf)) for hop in part)
        for node, incoming, vrf in (hop for hop in hops if end in flow.decision(hop).ends):
            route = forwarding.fibs[node].look_up(number, incoming, source.header.sources, vrf)
            if isinstance(route, FibEntry) and route.group.hops and tenant in self._traffic.tenants_at(node, vrf):
                interfaces = forwarding.interfaces[node]
                return all(not each.gateway and vrf_of(interfaces, each.interface) == vrf for each in route.group.hops)
        return False


def _opening(context: StepContext, source: TrafficSource, number: int, tenant: str) -> Opening:
    with explaining(context):
        return opening_for(context, context.shared(tenant_traffic), source, number, tenant)
    return _UNEXPLAINED


def _segment_opening(context: StepContext, shared: SharedSegment) -> Opening:
    with explaining(context):
        return opening_between(context, shared)
    return _UNEXPLAINED


def _leak(cause: Cause, affected: AffectedTraffic, tenants: tuple[str, str], cut_short: bool) -> Finding:
    header, message = affected.example[0].header, f"{affected.description} is delivered"
    if (header.protocol, header.port) != (Header().protocol, Header().port):
        message += f", if it is {service_name(header.protocol, header.port)}"
    if tenants[0] != tenants[1]:
        message = f"tenant {tenant_label(tenants[0])} reaches tenant {tenant_label(tenants[1])}: {message}"
    finding = affected.finding(cause, Severity.FAILURE, message + "; there may be more" * cut_short)
    ends = {source.node for source in affected.sources} | {owner.node for owner in affected.owners}
    return replace(finding, nodes=tuple(sorted(ends)))


def _unmodelled(affected: AffectedTraffic) -> Finding:
    cause = Cause("unmodelled", listed(disposition.detail for disposition in affected.dispositions))
    message = f"{affected.description} must not arrive, and cannot be followed past {listed(affected.places)}"
    return affected.finding(cause, Severity.ERROR, message)
