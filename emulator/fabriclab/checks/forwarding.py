"""`black-holes` and `loops`: traffic between endpoints is delivered on every path, and no traffic circles."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from ipaddress import ip_address
from itertools import chain

from ..analysis.forwarding.flow import Disposition, Reason
from ..analysis.forwarding.partition import Connectivity
from ..analysis.forwarding.plan import TrafficSource
from ..analysis.forwarding.reachability import Undelivered
from ..common.text import listed
from ..model.kernel import Scope
from ..model.packets import SMALL_PACKET
from ..model.result import Finding, Severity
from . import firewalls, registry
from .affected_traffic import AffectedTraffic, group_traffic, pairs_verdict
from .causes.addresses import static_loop
from .causes.drops import STALE_AGGREGATE, DropCauses
from .causes.missing_routes import drawn_by_default
from .causes.overlay import Overlay
from .context import Cause, StepContext, Verdict
from .endpoints import suggesting_endpoints

_Partition = tuple[frozenset[str], Severity]


_BLACK_HOLE_CODES = (
    "stale-aggregate", "not-originated", "route-filtered", "as-path-loop", "ibgp-not-reflected", "next-hop-unreachable",
    "reflection-loop",
    "kernel-out-of-sync", "no-route", "discard-route", "discard-rule", "forwarding-off", "link-down", "injected-drop",
    "no-neighbor", "rp-filter", "misdelivered", "partition", "left-lab", "unmodelled", "probes-lost",
    "partly-delivered", "not-installed", "kernel-refused", "vlan-drop", "tunnel-drop", "vlan-mismatch", "wrong-bridge",
    "bond-mismatch", "vni-mismatch", "vtep-mismatch", "wrong-vrf", "route-target-mismatch", "not-imported",
)  # fmt: skip
_NEVER_MEANT = ("bond-mismatch", "vtep-mismatch")
_ADVICE = "take it out of the lab; or test it yourself with `fabriclab exec`, and waive `unmodelled` for that node"


@registry.check("black-holes", codes=(*_BLACK_HOLE_CODES, *firewalls.TRAFFIC_CODES))
def check_black_holes(context: StepContext) -> Verdict:
    causes = context.shared(DropCauses)
    findings = list(_findings(context, causes)) if context.reachability.undelivered else []
    known = {(each.code, each.nodes) for each in findings if each.severity is Severity.FAILURE}
    if context.intent.endpoints is None:
        findings = [each if each.code in _NEVER_MEANT else suggesting_endpoints(each) for each in findings]
    findings += firewalls.filtered_traffic(context)
    return pairs_verdict(context, [*findings, *_partly_delivered(context, causes, known)])


def _partly_delivered(
    context: StepContext, causes: DropCauses, known: set[tuple[str, tuple[str, ...]]]
) -> Iterator[Finding]:
    """Addresses outside the intent that only some paths deliver. Causes that are already reported are skipped."""
    partial = (
        part for each in context.anomalies.partial for part in causes.split(each, chain(*each.by_source.values()))
    )
    flux = context.in_flux.nodes

    def cause_of(part: Undelivered, source: TrafficSource, disposition: Disposition) -> Cause | None:
        is_unfinished = source.node in flux or all(owner.node in flux for owner in part.owners)
        return None if is_unfinished else causes.of(part, source, disposition)

    groups = group_traffic(context, partial, cause_of)
    for root, affected in groups.items():
        if (root.code, root.nodes or affected.places) in known:
            continue
        found = _black_hole(root, affected, causes)
        if drawn := _drawn_by_default_route(context, affected):
            found = replace(found, cause=drawn.cause, advice=drawn.advice, locations=drawn.locations)
        message = f"{found.message}, while its other paths deliver it"
        yield replace(found, code="partly-delivered", nodes=affected.places, message=message)


def _drawn_by_default_route(context: StepContext, affected: AffectedTraffic) -> Cause | None:
    _, number, disposition = affected.example
    node, family = disposition.node, context.forwarding.plan.tree.families[number]
    return (
        drawn_by_default(context, node, family)
        if disposition.reason is Reason.NO_ROUTE and not disposition.vrf
        else None
    )


def _findings(context: StepContext, causes: DropCauses) -> Iterator[Finding]:
    partitions, probes = _Partitions(context), Probes(context)
    whole: dict[Undelivered, Undelivered] = {}
    for each in context.reachability.undelivered:
        joined = (shares for source, shares in each.by_source.items() if not partitions.of(each, source))
        whole |= dict.fromkeys(causes.split(each, chain.from_iterable(joined)), each)

    def key_of(
        part: Undelivered, source: TrafficSource, disposition: Disposition
    ) -> Cause | _Partition | Severity | None:
        undelivered = whole[part]
        if disposition.reason is Reason.UNKNOWN:
            partition = partitions.of(undelivered, source)
            # A feature that is not modelled cannot repair a cut cable, but it may be what joins two nodes.
            return partition if partition and partition[1] is Severity.WARNING else probes.severity(undelivered, source)
        if not disposition.lost or disposition.reason is Reason.LOOPED:
            return None
        return partitions.of(undelivered, source) or causes.of(part, source, disposition)

    for key, affected in group_traffic(context, whole, key_of).items():
        if isinstance(key, Cause):
            yield _black_hole(key, affected, causes)
        elif isinstance(key, Severity):
            yield _unmodelled_finding(key, affected)
        else:
            yield _partition(key[1], affected)


def cut_off_pairs(context: StepContext) -> Iterator[tuple[Undelivered, TrafficSource]]:
    """The pairs that need not be delivered, because an injected fault has left them no path."""
    partitions = _Partitions(context)
    for undelivered in context.reachability.undelivered:
        for source in undelivered.by_source:
            if (partition := partitions.of(undelivered, source)) and partition[1] is Severity.WARNING:
                yield undelivered, source


class _Partitions:
    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._connectivity = cache(self._connectivity_at)
        self._cut_off = cache(self._cut_off_from)

    def of(self, undelivered: Undelivered, source: TrafficSource) -> _Partition | None:
        """The sources that are cut off with this one. It is a failure if they were already cut off at the baseline."""
        cut_off = self._cut_off(undelivered, False)
        if source.node not in cut_off:
            return None
        return cut_off, Severity.FAILURE if source.node in self._cut_off(undelivered, True) else Severity.WARNING

    def _cut_off_from(self, undelivered: Undelivered, at_baseline: bool) -> frozenset[str]:
        connectivity, tree = self._connectivity(at_baseline), self._context.forwarding.plan.tree
        addresses = list(filter(None, map(tree.address_in, undelivered.classes)))
        owners = (
            owner
            for owner in undelivered.owners
            if not all(connectivity.unplugged(owner.node, a, owner.vrf) for a in addresses)
        )
        return frozenset(connectivity.cut_off(owners) - set(self._context.snapshot.conditions.powered_off))

    def _connectivity_at(self, at_baseline: bool) -> Connectivity:
        context = self._context
        snapshot = context.baseline if at_baseline else context.snapshot
        return Connectivity(context.intent, snapshot, context.baseline, (each.node for each in context.endpoints))


def _black_hole(cause: Cause, affected: AffectedTraffic, causes: DropCauses) -> Finding:
    if cause.code == STALE_AGGREGATE:
        (node,), prefixes = cause.nodes, affected.prefixes
        aggregates = listed(filter(None, (causes.aggregate_over(node, prefix) for prefix in prefixes)))
        text = f"{node} advertises {aggregates or 'an aggregate'} but has no route to {listed(prefixes)}"
        cause = replace(cause, cause=text)
    cause = replace(cause, cause=affected.context.shared(Overlay).told(cause))
    vrfs = sorted({each.vrf for each in affected.dispositions if each.vrf})
    where = listed(affected.places) + (f", in VRF {listed(vrfs)}" if vrfs else "")
    return affected.finding(cause, Severity.FAILURE, f"{affected.description} is dropped at {where}")


def _partition(severity: Severity, affected: AffectedTraffic) -> Finding:
    owners = sorted({owner.node for owner in affected.owners})
    sources = sorted({source.node for source in affected.sources})
    if set(owners) <= set(affected.context.snapshot.conditions.powered_off):
        cause = Cause("partition", f"{listed(owners)} lost power", None, tuple(owners))
    else:
        advice = "add a link, or declare the pair isolated" if severity is Severity.FAILURE else None
        smaller_side = min(owners, sources, key=len)
        cause = Cause("partition", "no path that routing may use is left between them", advice, tuple(smaller_side))
    finding = affected.finding(cause, severity, f"{affected.senders} cannot reach {affected.receivers}")
    return replace(finding, path=())


@registry.check("loops", codes=["loop"])
def check_loops(context: StepContext) -> Verdict:
    all_undelivered = context.reachability.undelivered
    findings = [
        _loop(affected)
        for affected in group_traffic(context, (*all_undelivered, *context.anomalies.looping), _cycle).values()
    ]
    all_shares = (shares for undelivered in all_undelivered for shares in undelivered.by_source.values())
    if not findings and any(disposition.reason is Reason.UNKNOWN for shares in all_shares for disposition in shares):
        return Verdict(0, "no loop was found, but some paths are not modelled; see black-holes")
    return pairs_verdict(context, findings)


def _cycle(undelivered: Undelivered, source: TrafficSource, disposition: Disposition) -> tuple[str, ...] | None:
    return disposition.cycle or None


def _loop(affected: AffectedTraffic) -> Finding:
    source, number, disposition = affected.example
    routes = (
        affected.context.forwarding.describe_route(node, number, source.header, disposition.vrf)
        for node in disposition.cycle
    )
    advice = "correct one of these routes, or back a shorter prefix with a discard route"
    cause = Cause("loop", f"it follows {listed(routes)}", advice)
    is_plain = not (disposition.vrf or disposition.tunnel)
    if is_plain and (static := static_loop(affected.context, disposition.cycle, number, source.header.sources)):
        cause = replace(cause, cause="; ".join(filter(None, [cause.cause, static.cause])), locations=static.locations)
    return affected.finding(cause, Severity.FAILURE, f"{affected.description} loops between {listed(affected.places)}")


class Probes:
    def __init__(self, context: StepContext) -> None:
        results = context.record.packets.bursts if context.record.packets else ()
        self._lost = {
            (each.burst.route.source, context.forwarding.plan.tree.class_of(ip_address(each.burst.route.address)))
            for each in results
            if each.burst.size == SMALL_PACKET and each.delivered < each.burst.flows
        }

    def severity(self, undelivered: Undelivered, source: TrafficSource) -> Severity:
        lost = any((source.node, number) in self._lost for number in undelivered.classes)
        return Severity.FAILURE if lost else Severity.ERROR


def _unmodelled_finding(severity: Severity, affected: AffectedTraffic) -> Finding:
    details = listed(disposition.detail for disposition in affected.dispositions)
    message = f"{affected.description} cannot be followed past {listed(affected.places)}"
    if severity is Severity.FAILURE:
        cause = Cause("probes-lost", details, "see where they end with `fabriclab capture`")
        return affected.finding(cause, severity, f"{message}; probe packets were lost")
    return affected.finding(Cause("unmodelled", details, _ADVICE), severity, message)


def filtered_sessions(context: StepContext) -> Iterator[Finding]:
    """A filter may end a session long after the run. Where traffic meets it too, `black-holes` has said so."""
    filters = {
        name: phrases
        for name, state in context.snapshot.nodes.items()
        if state.router and (phrases := state.kernel.unmodelled_in((Scope.SESSIONS,)))
    }
    if not filters:
        return
    all_shares = (
        shares for undelivered in context.reachability.undelivered for shares in undelivered.by_source.values()
    )
    met = {disposition.node for shares in all_shares for disposition in shares if disposition.reason is Reason.UNKNOWN}
    if nodes := tuple(name for name in filters if name not in met):
        cause = listed(f"{name} has {', '.join(filters[name])}" for name in nodes)
        message = f"the routing sessions of {listed(nodes)} pass a filter that is not modelled, and may not stay up"
        yield Finding("unmodelled", Severity.ERROR, nodes, message, cause=cause, advice=_ADVICE)
