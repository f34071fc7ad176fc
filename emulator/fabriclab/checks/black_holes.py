"""Traffic between endpoints that is dropped although a path is left, or that has no path."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from ..analysis.forwarding.flow import Disposition, Reason
from ..analysis.forwarding.partition import Connectivity
from ..analysis.forwarding.plan import TrafficSource
from ..analysis.forwarding.reachability import Undelivered
from ..analysis.frr.routers import cite, config_of
from ..analysis.intent.router_graph import default_lines
from ..common.text import listed
from ..model.result import Finding, Severity
from . import registry
from .base import StepContext, Verdict
from .causes.cause import Cause
from .causes.drops import STALE_AGGREGATE, DropCauses
from .endpoints import with_derived_intent_named
from .harm import Harm, gather, surveyed
from .unmodelled import Probes, unmodelled_finding

_Partition = tuple[frozenset[str], Severity]


CODES = (
    "stale-aggregate", "not-originated", "route-filtered", "as-path-loop", "ibgp-not-reflected", "next-hop-unreachable",
    "kernel-out-of-sync", "no-route", "discard-route", "discard-rule", "forwarding-off", "link-down", "injected-drop",
    "no-neighbor", "rp-filter", "misdelivered", "partition", "left-lab", "unmodelled", "probes-lost",
    "partly-delivered",
)  # fmt: skip


@registry.check("black-holes", codes=CODES)
def check(context: StepContext) -> Verdict:
    causes = DropCauses(context)
    findings = list(_findings(context, causes)) if context.reachability.undelivered else []
    known = {(each.code, each.nodes) for each in findings if each.severity is Severity.FAILURE}
    if context.intent.endpoints is None:
        findings = [with_derived_intent_named(each) for each in findings]
    return surveyed(context, [*findings, *_partly_delivered(context, causes, known)])


def _partly_delivered(
    context: StepContext, causes: DropCauses, known: set[tuple[str, tuple[str, ...]]]
) -> Iterator[Finding]:
    """Outside the intent. A cause that has failed the intent already is not repeated."""
    harms = gather(context, context.anomalies.partial, lambda shortfall, _, outcome: causes.of(shortfall, outcome))
    for root, harm in harms.items():
        if (root.code, root.nodes or harm.places) in known:
            continue
        found = _black_hole(root, harm, causes)
        cause, advice = _attracted(context, harm) or (found.cause, found.advice)
        message = f"{found.message}, while its other paths deliver it"
        yield replace(found, code="partly-delivered", nodes=harm.places, message=message, cause=cause, advice=advice)


def _attracted(context: StepContext, harm: Harm) -> tuple[str, str] | None:
    _, number, outcome = harm.example
    node, family = outcome.node, context.forwarding.plan.tree.families[number]
    lines = default_lines(config_of(context.snapshot, node), family)
    if not lines or outcome.reason is not Reason.NO_ROUTE:
        return None
    cause = f"{node} draws the traffic with {cite(context.snapshot, node, lines[0])}, and has no route for it"
    return cause, f"remove that line, or give {node} a route to those addresses"


def _findings(context: StepContext, causes: DropCauses) -> Iterator[Finding]:
    partitions, probes = _Partitions(context), Probes(context)

    def key_of(
        shortfall: Undelivered, source: TrafficSource, outcome: Disposition
    ) -> Cause | _Partition | Severity | None:
        if outcome.reason is Reason.UNKNOWN:
            partition = partitions.of(shortfall, source)
            # What is not modelled cannot mend a cut, but may be the very thing that joins two nodes.
            return partition if partition and partition[1] is Severity.WARNING else probes.severity(shortfall, source)
        if not outcome.lost or outcome.reason is Reason.LOOPED:
            return None
        return partitions.of(shortfall, source) or causes.of(shortfall, outcome)

    for key, harm in gather(context, context.reachability.undelivered, key_of).items():
        if isinstance(key, Cause):
            yield _black_hole(key, harm, causes)
        elif isinstance(key, Severity):
            yield unmodelled_finding(key, harm)
        else:
            yield _partition(key[1], harm)


def cut_off_pairs(context: StepContext) -> Iterator[tuple[Undelivered, TrafficSource]]:
    """Those that are excused, because a fault has left them no path."""
    partitions = _Partitions(context)
    for shortfall in context.reachability.undelivered:
        for source in shortfall.by_source:
            if (partition := partitions.of(shortfall, source)) and partition[1] is Severity.WARNING:
                yield shortfall, source


class _Partitions:
    def __init__(self, context: StepContext) -> None:
        self._context = context
        self._connectivity = cache(self._connectivity_at)
        self._cut_off = cache(self._cut_off_from)

    def of(self, shortfall: Undelivered, source: TrafficSource) -> _Partition | None:
        """The sources that share this one's plight, and how grave it is: no fault excuses what was always so."""
        cut_off = self._cut_off(shortfall, False)
        if source.node not in cut_off:
            return None
        return cut_off, Severity.FAILURE if source.node in self._cut_off(shortfall, True) else Severity.WARNING

    def _cut_off_from(self, shortfall: Undelivered, at_baseline: bool) -> frozenset[str]:
        connectivity, tree = self._connectivity(at_baseline), self._context.forwarding.plan.tree
        addresses = list(filter(None, map(tree.address_in, shortfall.classes)))
        owners = (
            owner for owner in shortfall.owners if not all(connectivity.unplugged(owner.node, a) for a in addresses)
        )
        return frozenset(connectivity.cut_off(owners) - set(self._context.snapshot.conditions.powered_off))

    def _connectivity_at(self, at_baseline: bool) -> Connectivity:
        context = self._context
        snapshot = context.baseline if at_baseline else context.snapshot
        return Connectivity(context.intent, snapshot, context.baseline, (each.node for each in context.endpoints))


def _black_hole(cause: Cause, harm: Harm, causes: DropCauses) -> Finding:
    if cause.code == STALE_AGGREGATE:
        (node,), prefixes = cause.nodes, harm.prefixes
        aggregates = listed(filter(None, (causes.aggregate_over(node, prefix) for prefix in prefixes)))
        text = f"{node} advertises {aggregates or 'an aggregate'} but has no route to {listed(prefixes)}"
        cause = replace(cause, cause=text)
    return harm.finding(cause, Severity.FAILURE, f"{harm.traffic} is dropped at {listed(harm.places)}")


def _partition(severity: Severity, harm: Harm) -> Finding:
    owners = sorted({owner.node for owner in harm.owners})
    sources = sorted({source.node for source in harm.sources})
    if set(owners) <= set(harm.context.snapshot.conditions.powered_off):
        cause = Cause("partition", f"{listed(owners)} lost power", None, tuple(owners))
    else:
        advice = "add a link, or declare the pair isolated" if severity is Severity.FAILURE else None
        smaller_side = min(owners, sources, key=len)
        cause = Cause("partition", "no path that routing may use is left between them", advice, tuple(smaller_side))
    finding = harm.finding(cause, severity, f"{harm.senders} cannot reach {harm.receivers}")
    return replace(finding, path=())
